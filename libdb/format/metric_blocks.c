#include "libdb/format/metric_blocks.h"

#include "libdb/format/encode.h"

#define BLOCKS_PER_KEY 64
#define MOST_SUBJECTS (1U << 20) /* It bounds what a crafted block can make a reader allocate. */

/* An edit turns subjects of the previous block into those of this one. The numbers are stored. */
enum edit { KEEP, DROP, CHANGE, ADD, EDITS };
/* These flags take the place of a count in CHANGE and ADD. */
enum { HAS_PRESENT = 1, HAS_RANGES = 2 };

/* A run of a set's subjects, all of one kind. */
struct run {
	const struct op_metrics *metrics;
	size_t at, end;
};

static struct run run_of(const struct op_metrics *metrics, unsigned kind)
{
	struct run run = { metrics, 0, 0 };

	while (run.at < metrics->subjects.len && metrics->subjects.at[run.at].key.kind < kind)
		run.at++;
	for (run.end = run.at;
	     run.end < metrics->subjects.len && metrics->subjects.at[run.end].key.kind == kind;)
		run.end++;
	return run;
}

static bool is_counter(unsigned kind, unsigned metric)
{
	return op_subject_kinds[kind].metrics[metric].type == OP_COUNTER;
}

static int compare_subjects(const void *first, const void *second)
{
	const struct op_subject_key *a = first, *b = second;

	return a->kind != b->kind	? OP_COMPARE(a->kind, b->kind)
	       : a->number != b->number ? OP_COMPARE(a->number, b->number)
					: strcmp(a->name ? a->name : "", b->name ? b->name : "");
}

/* How one subject differs from what it was. */
struct change {
	const struct op_subject *subject;
	const struct op_value *values, *before; /* `before` is NULL for a new subject. */
	uint64_t changed, ranged;		/* These have a bit for each metric. */
	unsigned flags;
};

static uint64_t base_of(const struct change *change, unsigned metric)
{
	return change->before && !is_counter(change->subject->key.kind, metric)
		       ? change->before[metric].value
		       : 0;
}

static struct change find_change(struct run now, struct run last, bool is_new)
{
	const struct op_subject *subject = &now.metrics->subjects.at[now.at],
				*before = is_new ? NULL : &last.metrics->subjects.at[last.at];
	struct change change = { subject, op_values_of(now.metrics, subject),
				 .before = before ? op_values_of(last.metrics, before) : NULL };

	for (uint64_t left = subject->present; left && change.values; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);
		const struct op_value *value = &change.values[metric];

		change.changed |= (uint64_t)(value->value != base_of(&change, metric)) << metric;
		if (is_counter(subject->key.kind, metric)
			    ? value->most != 0
			    : value->least != value->value || value->most != value->value)
			change.ranged |= 1ULL << metric;
	}
	change.flags = (subject->present != (before ? before->present : 0) ? HAS_PRESENT : 0) |
		       (change.ranged ? HAS_RANGES : 0);
	return change;
}

static void put_change(struct op_buffer *out, const struct change *change)
{
	unsigned kind = change->subject->key.kind;

	if (change->flags & HAS_PRESENT)
		op_put_varint(out, change->subject->present);
	op_put_varint(out, change->changed);
	for (uint64_t left = change->changed; left; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);

		if (is_counter(kind, metric))
			op_put_varint(out, change->values[metric].value);
		else
			op_put_delta(out, change->values[metric].value - base_of(change, metric));
	}
	if (change->ranged)
		op_put_varint(out, change->ranged);
	for (uint64_t left = change->ranged; left; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);
		const struct op_value *value = &change->values[metric];

		if (is_counter(kind, metric))
			op_put_varint(out, value->most << 1);
		else
			OP_PUT_NUMBERS(out, (value->most - value->value) << 1 | 1,
				       value->value - value->least);
	}
}

/* Writes the edit for a run of `*count` subjects, if there are any, and ends that run. */
static void put_run(struct op_buffer *out, enum edit edit, uint64_t *count)
{
	if (*count)
		op_put_varint(out, *count * EDITS + edit);
	*count = 0;
}

static void put_edits(struct op_buffer *out, struct run now, struct run last)
{
	uint64_t kept = 0, dropped = 0;

	for (; now.at < now.end; now.at++) {
		const struct op_subject *subject = &now.metrics->subjects.at[now.at];
		int order = 1;

		while (last.at < last.end &&
		       (order = compare_subjects(&last.metrics->subjects.at[last.at], subject)) <
			       0) {
			last.at++;
			dropped++;
		}
		struct change change = find_change(now, last, order != 0);
		bool is_same = !order && !change.changed && !change.flags;

		if (dropped || !is_same)
			put_run(out, KEEP, &kept);
		put_run(out, DROP, &dropped);
		last.at += !order;
		kept += is_same;
		if (is_same)
			continue;
		op_put_varint(out, change.flags * EDITS + (order ? ADD : CHANGE));
		if (order) {
			op_put_varint(out, subject->key.number);
			op_put_cstring(out, subject->key.name);
		}
		put_change(out, &change);
	}
	put_run(out, KEEP, &kept);
}

void op_metric_encoder_deinit(struct op_metric_encoder *encoder)
{
	op_metrics_deinit(&encoder->last);
	op_strings_deinit(&encoder->strings);
	*encoder = (struct op_metric_encoder){ 0 };
}

/* Returns a copy of the set, in the stored order and with names that the encoder owns. */
static struct op_metrics sorted_copy(struct op_metric_encoder *encoder,
				     const struct op_metrics *metrics)
{
	struct op_metrics copy = { .values = {
					   op_memdup(metrics->values.at,
						     metrics->values.len * sizeof(struct op_value)),
					   metrics->values.len, metrics->values.len } };

	OP_EACH (subject, metrics->subjects) {
		OP_PUSH(copy.subjects, *subject);
		if (subject->key.name)
			copy.subjects.at[copy.subjects.len - 1].key.name =
				op_strings_add(&encoder->strings, subject->key.name);
	}
	OP_SORT(copy.subjects, compare_subjects);
	return copy;
}

void op_put_metrics_block(struct op_metric_encoder *encoder, struct op_codec *codec,
			  struct op_buffer *out, uint32_t window, const struct op_metrics *metrics)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };
	OP_AUTO_FREE struct op_buffer edits = { 0 };

	if (!metrics->measured_ns)
		return;
	if (encoder->step == BLOCKS_PER_KEY)
		op_metric_encoder_deinit(encoder);
	struct op_metrics now = sorted_copy(encoder, metrics);

	OP_PUT_NUMBERS(&payload, window, encoder->step++, (metrics->measured_ns + 999) / 1000);
	for (unsigned kind = 0; kind < OP_SUBJECT_KINDS; kind++, edits.len = 0) {
		put_edits(&edits, run_of(&now, kind), run_of(&encoder->last, kind));
		op_put_sized(&payload, edits.at, edits.len);
	}
	op_block_put(codec, out, OP_BLOCK_METRICS, &payload, 1);
	op_metrics_deinit(&encoder->last);
	encoder->last = now;
}

/* Appends the next subject of `last` as it would be if nothing had happened to it. */
static struct op_subject *carry_over(struct op_metrics *metrics, struct run *last)
{
	const struct op_subject *before = &last->metrics->subjects.at[last->at++];
	struct op_subject *subject = op_metrics_append(metrics, before->key);

	subject->present = before->present;
	for (uint64_t left = before->present; left; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);
		uint64_t level = last->metrics->values.at[before->first + metric].value;

		if (!is_counter(before->key.kind, metric))
			metrics->values.at[subject->first + metric] =
				(struct op_value){ level, level, level };
	}
	return subject;
}

static void take_change(struct op_cursor *in, struct op_metric_walk *walk,
			struct op_subject *subject, uint64_t flags)
{
	unsigned kind = subject->key.kind, count = op_subject_kinds[kind].metric_count;
	struct op_value *values = op_values_of(&walk->metrics, subject);

	if (flags & HAS_PRESENT) {
		subject->present = op_take_varint(in);
		walk->has_unknown |= subject->present >> count != 0;
		subject->present &= (1ULL << count) - 1;
		for (unsigned metric = 0; metric < count; metric++)
			if (!op_subject_has(subject, metric))
				values[metric] = (struct op_value){ 0 };
	}
	for (uint64_t left = op_take_varint(in); left; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);

		if (!op_subject_has(subject, metric))
			op_take_varint(in);
		else
			op_metrics_set(&walk->metrics, subject, metric,
				       is_counter(kind, metric)
					       ? op_take_varint(in)
					       : values[metric].value + op_take_delta(in));
	}
	for (uint64_t left = flags & HAS_RANGES ? op_take_varint(in) : 0; left; left &= left - 1) {
		unsigned metric = (unsigned)__builtin_ctzll(left);
		uint64_t above = op_take_varint(in), below = above & 1 ? op_take_varint(in) : 0;

		if (!op_subject_has(subject, metric))
			continue;
		struct op_value *value = &values[metric];

		value->most = (above >> 1) + (above & 1 ? value->value : 0);
		value->least = above & 1 ? value->value - below : 0;
	}
}

static struct op_subject *take_new(struct op_cursor *in, struct op_metric_walk *walk, unsigned kind)
{
	uint32_t number = (uint32_t)op_take_varint(in);
	const char *name = op_take_cstring(in);

	return op_metrics_append(
		&walk->metrics,
		(struct op_subject_key){ *name ? op_strings_add(walk->strings, name) : NULL, kind,
					 number });
}

static bool take_edits(struct op_cursor in, struct op_metric_walk *walk, unsigned kind)
{
	struct run last = run_of(&walk->last, kind);

	while (in.left && walk->metrics.subjects.len < MOST_SUBJECTS) {
		uint64_t word = op_take_varint(&in), count = word / EDITS;
		enum edit edit = word % EDITS;

		if ((edit == CHANGE ? 1 : edit == ADD ? 0 : count) > last.end - last.at)
			return false;
		if (edit == DROP)
			last.at += count;
		for (; edit == KEEP && count; count--)
			carry_over(&walk->metrics, &last);
		if (edit == CHANGE || edit == ADD)
			take_change(&in, walk,
				    edit == ADD ? take_new(&in, walk, kind)
						: carry_over(&walk->metrics, &last),
				    count);
	}
	return !in.overrun && !in.left;
}

/* Returns false if the block is damaged, or builds on one that was. */
static bool take_metrics(struct op_cursor in, struct op_metric_walk *walk)
{
	struct op_metrics spare = walk->last;
	uint32_t window = (uint32_t)op_take_varint(&in);
	uint64_t step = op_take_varint(&in);

	if (step && step != walk->next_step)
		return false;
	walk->last = walk->metrics;
	walk->metrics = spare;
	op_metrics_clear(&walk->metrics);
	if (!step)
		op_metrics_clear(&walk->last);
	walk->next_step = step + 1;
	walk->metrics.measured_ns = op_take_varint(&in) * 1000;
	walk->window = op_window_of(walk->segment, &(struct op_group){ .window = window });
	for (unsigned kind = 0; in.left; kind++) {
		struct op_cursor edits = op_take_sized(&in);

		if (kind >= OP_SUBJECT_KINDS)
			walk->has_unknown |= edits.left != 0;
		else if (walk->kinds >> kind & 1 && !take_edits(edits, walk, kind))
			return false;
	}
	return !in.overrun;
}

bool op_metric_walk_next(struct op_metric_walk *walk)
{
	while (walk->next_block < walk->segment->metric_blocks.len) {
		struct op_block_walk blocks = {
			.in = walk->segment->metric_blocks.at[walk->next_block++]
		};
		struct op_block block;

		if (!op_block_next(&blocks, &block) ||
		    !take_metrics(op_block_payload(&walk->codec, &block), walk)) {
			walk->is_damaged = true;
			walk->next_step = 0;
		} else if (walk->window != SIZE_MAX) { /* The window's block commits it. */
			return true;
		}
	}
	return false;
}

void op_metric_walk_deinit(struct op_metric_walk *walk)
{
	op_metrics_deinit(&walk->metrics);
	op_metrics_deinit(&walk->last);
	op_codec_deinit(&walk->codec);
}
