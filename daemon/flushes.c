#include "daemon/flushes.h"

#include "libutil/clock.h"

#include <unistd.h>

#define INTERVAL_NS (5 * OP_SECOND) /* In the long run, readers get one flush in this time. */
#define MOST_AT_ONCE 10
#define MOST_WAITING 256
#define MOST_WAITING_PER_USER 16

uint64_t flushes_wait_ns(const struct flushes *flushes)
{
	uint64_t horizon_ns = op_now_ns() + (MOST_AT_ONCE - 1) * INTERVAL_NS;

	return !flushes->waiting.len		 ? UINT64_MAX
	       : flushes->rested_ns > horizon_ns ? flushes->rested_ns - horizon_ns
						 : 0;
}

/* Forgets the clients that have hung up, and returns how many of the others belong to `uid`. */
static size_t count_waiting(struct flush_clients *waiting, uint32_t uid)
{
	size_t left = 0, count = 0;

	OP_EACH (client, *waiting) {
		if (poll(&(struct pollfd){ client->fd, 0, 0 }, 1, 0) > 0) {
			close(client->fd);
			continue;
		}
		count += client->uid == uid;
		waiting->at[left++] = *client;
	}
	waiting->len = left;
	return count;
}

void flushes_add(struct flushes *flushes, struct flush_client client)
{
	if (count_waiting(&flushes->waiting, client.uid) >= MOST_WAITING_PER_USER ||
	    flushes->waiting.len >= MOST_WAITING) {
		op_control_refuse(client.fd,
				  op_remedy(op_fail("too many reports are waiting for the daemon"),
					    "run fewer at once"));
		return;
	}
	OP_PUSH(flushes->waiting, client);
	if (flushes_wait_ns(flushes))
		op_control_ask_patience(client.fd);
}

struct flush_clients flushes_take(struct flushes *flushes)
{
	struct flush_clients clients = flushes->waiting;
	uint64_t now_ns = op_now_ns();

	flushes->waiting = (struct flush_clients){ 0 };
	flushes->rested_ns = OP_MAX(flushes->rested_ns, now_ns) + INTERVAL_NS;
	return clients;
}

void flush_clients_answer(struct flush_clients *clients, const struct op_error *err)
{
	OP_EACH (client, *clients) {
		op_control_send(client->fd, err, "");
		close(client->fd);
	}
	free(clients->at);
}
