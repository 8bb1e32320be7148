#include "libfleet/send.h"

#include "libfleet/names.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

/* A row of `samples` or `amounts`; or of `totals`, with no stack and its batch's first window. */
struct sum {
	uint64_t window, event, application, cgroup, symbol, stack, reason, is_given_back;
	uint64_t samples, weight;
};

enum table { SAMPLES, TOTALS, AMOUNTS, TABLES };

struct sums {
	struct sum *at;
	size_t len, cap;
	struct op_index index;
};

struct batch {
	uint64_t id;
	size_t first, end;
};

struct packing {
	struct op_sender *sender;
	const struct op_round *round;
	const char *host;
	struct op_entries entries;
	struct batch *batch_of;		   /* by window */
	uint64_t (*found)[OP_MOST_EVENTS]; /* likewise: the samples that could be read */
	struct sums sums[TABLES];
	struct op_ids replaced;
};

static void packing_deinit(struct packing *packing)
{
	op_entries_deinit(&packing->entries);
	free(packing->batch_of);
	free(packing->found);
	for (enum table table = 0; table < TABLES; table++) {
		free(packing->sums[table].at);
		free(packing->sums[table].index.slots);
	}
	free(packing->replaced.at);
}

struct op_error *op_sender_ask(struct op_sender *sender, struct op_queue *queue,
			       struct op_receipt *receipt)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	OP_AUTO_FREE struct op_buffer sessions = { 0 };
	uint64_t today = op_clock_ns(CLOCK_REALTIME) / OP_DAY, furthest = 0;

	OP_TRY(op_server_check(sender->server));
	queue->cargo = sender->server->schema > OP_FLEET_LEAST_SCHEMA
			       ? OP_CARRIES_RESOURCES | OP_CARRIES_PROCESSES | OP_CARRIES_METRICS
			       : OP_CARRIES_PROCESSES;
	queue->oldest_wall_ns = (today - OP_MIN(today, sender->server->ttl_days)) * OP_DAY;
	OP_EACH (session, queue->sessions)
		op_put_format(&sessions, ",%" PRIu64, *session);
	OP_TRY(op_server_ask(sender->server, &answer, 5,
			     "SELECT boot, max(last_window) + 1, argMax(end_ns, last_window), "
			     "sum(missed), session FROM $batches "
			     "WHERE session IN (0%s) GROUP BY session, boot",
			     op_buffer_text(&sessions)));
	*receipt = (struct op_receipt){ 0 };
	OP_EACH_ROW (row, answer) {
		OP_PUSH(queue->sent,
			{ op_cell_number(row[4]), op_cell_number(row[0]), op_cell_number(row[1]) });
		receipt->until_wall_ns = op_cell_number(row[1]) > furthest ? op_cell_number(row[2])
									   : receipt->until_wall_ns;
		receipt->missed += op_cell_number(row[3]);
		furthest = OP_MAX(furthest, op_cell_number(row[1]));
	}
	if (furthest < sender->known_next) /* the server has lost something */
		sender->known.day = 0;
	return NULL;
}

/*
 * A batch is always sent from its first window, so that every try at it has one key, however late
 * it arrives. After a merge that may span several: the round goes back to where both an old batch
 * and a new one begin, and replaces every batch from there on.
 */
static struct op_error *take_back(struct packing *packing, struct op_round *round)
{
	OP_AUTO_ANSWER struct op_answer answer = { 0 };
	const struct op_window *windows = round->windows.at;

	round->first = op_round_batch_start(round, round->first);
	if (windows[round->first].first_sequence >= round->before.next)
		return NULL;
	OP_TRY(op_server_ask(
		packing->sender->server, &answer, 3,
		"SELECT batch, first_window, last_window FROM $batches WHERE session = %" PRIu64
		" AND boot = %" PRIu64 " AND last_window >= %" PRIu64 " ORDER BY last_window DESC",
		round->before.session, round->before.boot, windows->first_sequence));
	OP_EACH_ROW (row, answer) {
		if (op_cell_number(row[2]) < windows[round->first].first_sequence)
			break;
		OP_PUSH(packing->replaced, op_cell_number(row[0]));
		while (round->first &&
		       windows[round->first].first_sequence > op_cell_number(row[1]))
			round->first = op_round_batch_start(round, round->first - 1);
	}
	return NULL;
}

static struct op_error *cut_batches(struct packing *packing)
{
	const struct op_round *round = packing->round;

	packing->batch_of = op_alloc(round->end, sizeof *packing->batch_of);
	for (struct batch batch = { .end = round->first };
	     (batch.first = batch.end) < round->end;) {
		if (getrandom(&batch.id, sizeof batch.id, 0) != sizeof batch.id)
			return op_fail_errno("cannot get random numbers");
		batch.id =
			(round->windows.at[batch.first].start_wall_ns + OP_SEAMLESS_NS) / OP_SLOT_NS
				<< OP_BATCH_SLOT_SHIFT |
			batch.id >> OP_BATCH_SLOT_SHIFT << 16 | (round->before.session & 0xffff);
		batch.end = op_round_batch_end(round, batch.first);
		for (size_t i = batch.first; i < batch.end; i++)
			packing->batch_of[i] = batch;
	}
	return NULL;
}

static void add_sum(struct sums *sums, struct sum key, const struct op_profile_row *row)
{
	uint32_t number = OP_INTERN(sums->index, *sums, &key, offsetof(struct sum, samples));

	sums->at[number].samples += row->samples;
	sums->at[number].weight += row->weight;
}

static void sum_up(struct packing *packing)
{
	struct op_entries *entries = &packing->entries;
	const struct op_profile *profile = entries->profile;
	OP_AUTO_FREE struct sum *keys = op_alloc(profile->contexts.len, sizeof *keys);

	packing->found = op_alloc(packing->round->end, sizeof *packing->found);
	OP_EACH (context, profile->contexts)
		keys[context - profile->contexts.at] =
			(struct sum){ packing->round->first + context->interval,
				      op_event_id(entries, &profile->events.at[context->event].info,
						  context->event),
				      op_application_id(entries, context),
				      .cgroup = op_cgroup_id(entries, context->cgroup) };
	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		struct sum key = keys[row->context];

		packing->found[key.window][context->event % OP_MOST_EVENTS] += row->samples;
		key.symbol = op_symbol_id(entries, op_profile_flat_symbol(entries->profile, row));
		key.stack = op_stack_id(entries, profile->row_frames[row - profile->rows.at]);
		if (op_is_resource(profile->events.at[context->event].info.kind)) {
			key.reason = context->reason;
			key.is_given_back = context->is_given_back;
			add_sum(&packing->sums[AMOUNTS], key, row);
			continue;
		}
		add_sum(&packing->sums[SAMPLES], key, row);
		key.window = packing->batch_of[key.window].first;
		key.stack = 0;
		add_sum(&packing->sums[TOTALS], key, row);
	}
}

static void put_start(struct op_buffer *out, const struct packing *packing, size_t window)
{
	uint64_t batch = packing->batch_of[window].id;

	op_put_uint(out, (batch >> OP_BATCH_SLOT_SHIFT) * OP_SLOT_NS / OP_DAY, 2);
	op_put_uint(out, batch, 8);
	op_put_row_text(out, packing->host);
}

static void put_words(struct op_buffer *out, const uint64_t *words, size_t count)
{
	op_put(out, words,
	       count * sizeof *words); /* RowBinary is little-endian, as is every CPU here */
}

#define PUT_WORDS(out, ...)                                                                        \
	put_words(out, (const uint64_t[]){ __VA_ARGS__ },                                          \
		  OP_LEN(((const uint64_t[]){ __VA_ARGS__ })))

static int compare_sums(const void *a, const void *b)
{
	const uint64_t *x = a, *y = b;
	size_t i = 0;

	while (i + 1 < offsetof(struct sum, samples) / sizeof *x && x[i] == y[i])
		i++;
	return OP_COMPARE(x[i], y[i]);
}

/* Like rows lie together, on the wire and on the server's disk, so that they compress. */
static struct op_error *send_sums(struct packing *packing, enum table table)
{
	static const char *const names[TABLES] = { "samples", "totals", "amounts" };
	struct sums *sums = &packing->sums[table];
	bool are_totals = table == TOTALS;
	OP_AUTO_FREE struct op_buffer out = { 0 };

	OP_SORT(*sums, compare_sums);
	OP_EACH (sum, *sums) {
		const struct op_window *window = &packing->round->windows.at[sum->window];

		put_start(&out, packing, sum->window);
		put_words(&out, (const uint64_t[]){ window->start_wall_ns, window->length_ns },
			  are_totals ? 1 : 2);
		put_words(&out,
			  (const uint64_t[]){ sum->event, sum->cgroup, sum->application,
					      sum->symbol, sum->stack },
			  are_totals ? 4 : 5);
		PUT_WORDS(&out, sum->samples, sum->weight);
		if (table == AMOUNTS)
			op_put(&out,
			       (const uint8_t[]){ (uint8_t)sum->reason,
						  (uint8_t)sum->is_given_back },
			       2);
	}
	return op_server_insert(packing->sender->server, names[table], &out);
}

static void put_machine(struct op_buffer *out, const struct op_metrics *metrics)
{
	const struct op_subject *machine = metrics->subjects.len ? metrics->subjects.at : NULL;
	size_t count = machine ? OP_MACHINE_METRICS : 0;
	uint64_t figures[OP_MACHINE_METRICS], peaks[OP_MACHINE_METRICS];

	for (size_t i = 0; i < count; i++) {
		const struct op_value *value = &op_values_of(metrics, machine)[i];

		figures[i] = value->value;
		peaks[i] = op_subject_kinds[OP_OF_MACHINE].metrics[i].type == OP_COUNTER
				   ? op_peak_of(value, metrics->measured_ns)
				   : value->most;
	}
	PUT_WORDS(out, machine ? metrics->measured_ns : 0, machine ? machine->present : 0);
	op_put_row_numbers(out, figures, count);
	op_put_row_numbers(out, peaks, count);
}

static struct op_error *send_metrics(const struct packing *packing)
{
	const struct op_round *round = packing->round;
	OP_AUTO_FREE struct op_buffer out = { 0 };

	for (size_t i = round->first; i < round->end; i++) {
		const struct op_metrics *metrics =
			op_history_at(&round->profile->history, i - round->first);
		const struct op_window *window = &round->windows.at[i];

		if (!metrics->subjects.len && !op_is_measured(window->speed))
			continue;
		packing->sender->has_metrics |= metrics->subjects.len != 0;
		put_start(&out, packing, i);
		PUT_WORDS(&out, window->start_wall_ns, window->length_ns, window->speed.cycles,
			  window->speed.busy_ns);
		put_machine(&out, metrics);
	}
	return op_server_insert(packing->sender->server, "metrics", &out);
}

/* A column that is an array. */
struct array {
	struct op_buffer bytes;
	size_t count;
};

static void add_word(struct array *array, uint64_t word)
{
	op_put_uint(&array->bytes, word, 8);
	array->count++;
}

static void put_windows(struct op_buffer *out, struct packing *packing, struct batch batch)
{
	enum { STARTS, LENGTHS, MARKS, MARK_TIMES, LOSS_STARTS, LOSS_EVENTS, LOSSES, ARRAYS };
	const struct op_header *header = &packing->round->header;
	struct array arrays[ARRAYS] = { 0 };

	for (const struct op_window *window = packing->round->windows.at + batch.first;
	     window < packing->round->windows.at + batch.end; window++) {
		add_word(&arrays[STARTS], window->start_wall_ns);
		add_word(&arrays[LENGTHS], window->length_ns);
		if (window->mark) {
			op_put_row_text(&arrays[MARKS].bytes, window->mark);
			arrays[MARKS].count++;
			add_word(&arrays[MARK_TIMES], window->start_wall_ns + window->length_ns);
		}
		for (size_t i = 0; i < header->event_count; i++) {
			uint64_t stored = header->events[i].kind == OP_EVENT_BRANCH
						  ? 0
						  : window->counts[i].samples;
			uint64_t lost =
				window->counts[i].lost + stored -
				OP_MIN(stored,
				       packing->found[window - packing->round->windows.at][i]);

			if (!lost || op_is_resource(header->events[i].kind))
				continue;
			add_word(&arrays[LOSS_STARTS], window->start_wall_ns);
			add_word(&arrays[LOSS_EVENTS],
				 op_event_id(&packing->entries, &header->events[i], i));
			add_word(&arrays[LOSSES], lost);
		}
	}
	for (size_t i = 0; i < ARRAYS; i++) {
		op_put_varint(out, arrays[i].count);
		op_put(out, arrays[i].bytes.at, arrays[i].bytes.len);
		free(arrays[i].bytes.at);
	}
}

/* The last row does the replacing, in case only some arrive. */
static void put_batch(struct op_buffer *out, struct packing *packing, struct batch batch)
{
	const struct op_round *round = packing->round;
	const struct op_window *first = &round->windows.at[batch.first],
			       *last = &round->windows.at[batch.end - 1];
	const struct op_machine *machine = &round->header.machine;
	size_t replaced = batch.end == round->end ? packing->replaced.len : 0;

	put_start(out, packing, batch.first);
	PUT_WORDS(out, round->before.session, round->before.boot, first->first_sequence,
		  last->last_sequence, first->start_wall_ns, last->start_wall_ns + last->length_ns);
	op_put_row_texts(out, packing->sender->labels);
	op_put_row_text(out, machine->cpu_model);
	op_put_uint(out, machine->cpu_count, 4);
	op_put_uint(out, machine->cpu_khz, 4);
	op_put_uint(out, round->header.stack_depth, 4);
	op_put_uint(out, round->header.grain, 1);
	put_windows(out, packing, batch);
	op_put_uint(out, batch.first == round->first ? round->missed : 0, 8);
	op_put_row_numbers(out, packing->replaced.at, replaced);
}

/* Or it would be sent again without end. */
static struct op_error *confirm(const struct packing *packing)
{
	struct op_server *server = packing->sender->server;
	OP_AUTO_ANSWER struct op_answer answer = { 0 };

	OP_TRY(op_server_ask(
		server, &answer, 1,
		"SELECT count() FROM $batches WHERE session = %" PRIu64 " AND batch = %" PRIu64,
		packing->round->before.session, packing->batch_of[packing->round->end - 1].id));
	return answer.cells.len && op_cell_number(*answer.cells.at)
		       ? NULL
		       : op_remedy(op_fail_as(EAGAIN, "%s took a batch, and does not have it",
					      server->http.url),
				   "have inserts waited for, and let the URL lead to one set of "
				   "tables");
}

struct op_error *op_sender_send(struct op_sender *sender, const struct op_queue *queue,
				struct op_round *round)
{
	OP_AUTO(packing_deinit)
	struct packing packing = { sender, round,
				   .host = sender->host ? sender->host
							: round->header.machine.host };
	OP_AUTO_FREE struct op_buffer batches = { 0 };

	OP_TRY(take_back(&packing, round));
	OP_TRY(op_round_load(round, queue));
	OP_TRY(cut_batches(&packing));
	packing.entries.profile = round->profile;
	sum_up(&packing);
	for (size_t i = round->first; i < round->end; i = packing.batch_of[i].end)
		put_batch(&batches, &packing, packing.batch_of[i]);
	OP_TRY(op_entries_send(&packing.entries, sender->server, &sender->known));
	for (enum table table = 0; table < TABLES; table++)
		OP_TRY(send_sums(&packing, table));
	OP_TRY(queue->cargo & OP_CARRIES_METRICS ? send_metrics(&packing) : NULL);
	OP_TRY(op_server_insert(sender->server, "batches", &batches));
	snprintf(sender->sent_host, sizeof sender->sent_host, "%s", round->header.machine.host);
	sender->known_next = round->windows.at[round->end - 1].last_sequence + 1;
	return confirm(&packing);
}

void op_sender_deinit(struct op_sender *sender)
{
	free(sender->known.ids.slots);
}
