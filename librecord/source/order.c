#include "librecord/source/order.h"

struct op_order_head {
	struct op_record record; /* The run's next record. */
	uint64_t arrival;	 /* How many runs were added before this one. */
	struct op_run run;
};

static bool is_before(const struct op_order_head *a, const struct op_order_head *b)
{
	return a->record.time_ns != b->record.time_ns ? a->record.time_ns < b->record.time_ns
						      : a->arrival < b->arrival;
}

static void drop(struct op_order_head *head)
{
	if (head->run.release)
		head->run.release(head->run.owner);
	free(head);
}

/* Decodes the run's next record. At the end of the run, frees the head and returns false. */
static bool advance(struct op_order *order, struct op_order_head *head)
{
	while (head->run.bytes.left) {
		struct op_cursor bytes = op_take_record(&head->run.bytes);

		if (op_decode_record(head->run.stream, bytes, &head->record))
			return true;
		order->damaged++;
	}
	drop(head);
	return false;
}

void op_order_add(struct op_order *order, const struct op_run *run)
{
	struct op_order_head *head = OP_NEW(struct op_order_head);

	head->run = *run;
	head->arrival = order->arrivals++;
	if (!advance(order, head))
		return;
	size_t at = order->heap.len;

	OP_PUSH(order->heap, head);
	for (; at && is_before(head, order->heap.at[(at - 1) / 2]); at = (at - 1) / 2)
		order->heap.at[at] = order->heap.at[(at - 1) / 2];
	order->heap.at[at] = head;
}

static void sift_down(struct op_order *order)
{
	struct op_order_head **heap = order->heap.at, *head = heap[0];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < order->heap.len; at = child) {
		child += child + 1 < order->heap.len && is_before(heap[child + 1], heap[child]);
		if (!is_before(heap[child], head))
			break;
		heap[at] = heap[child];
	}
	heap[at] = head;
}

void op_order_deliver(struct op_order *order, uint64_t until_ns,
		      void (*deliver)(void *context, const struct op_record *record), void *context)
{
	while (order->heap.len && order->heap.at[0]->record.time_ns <= until_ns) {
		deliver(context, &order->heap.at[0]->record);
		if (!advance(order, order->heap.at[0]))
			order->heap.at[0] = order->heap.at[--order->heap.len];
		if (order->heap.len)
			sift_down(order);
	}
}

void op_order_deinit(struct op_order *order)
{
	OP_EACH (head, order->heap)
		drop(*head);
	free(order->heap.at);
	*order = (struct op_order){ 0 };
}
