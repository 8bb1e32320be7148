#include "librecord/unwind/rules.h"

#include "librecord/unwind/publisher.h"
#include "libutil/clock.h"
#include "libutil/map.h"

#include <poll.h>

#define RECENT_COUNT 16384
#define MOST_CACHED_BYTES (12 * OP_MIB)
#define ENTRY_OVERHEAD 64 /* About what malloc and a map add to each entry, in bytes. */
/* A lookup that waits pays a whole round trip, so it asks for this many aligned bytes of code. */
#define WAITED_BYTES 4096
#define NEARBY_BYTES (64 * OP_KIB)
#define NEARBY_BYTES_ON_BUDGET (4 * OP_KIB)
#define MOST_COMPARED_BYTES (16 * OP_KIB)
#define LIMITED_WAIT_NS (OP_CFI_CHECK_MS * OP_MS)

/* The rules of OP_RULE_SPAN bytes of a file. A span with no rows is pending. */
struct span {
	uint64_t file_serial, offset;
	size_t row_count;
	struct op_rule_row rows[];
};

/* Finding a rule in its span misses the CPU's caches several times. This table misses them once. */
struct recent {
	uint64_t offset;
	uint32_t file_serial, rule;
};

struct op_rules {
	struct op_cfi_client *client;
	uint64_t last_serial, asked;
	struct op_map spans;
	struct op_map number_by_hash; /* It maps the hash of an encoded rule to the rule's index. */
	OP_VEC(struct op_rule) distinct; /* Each rule once. The first two are those named below. */
	size_t cached_bytes;
	struct op_publisher publisher;
	bool limits_waits, has_timed_out; /* See `op_rules_limit_waits`. */
	struct recent recent[RECENT_COUNT];
};

enum { RULE_NONE, RULE_UNUSABLE };

void op_rules_forget(struct op_rules *rules)
{
	op_map_destroy(&rules->spans, free);
	op_map_destroy(&rules->number_by_hash, free);
	memset(rules->recent, 0, sizeof rules->recent);
	rules->cached_bytes = rules->distinct.len = rules->publisher.positions.len = 0;
	OP_PUSH(rules->distinct, { .kind = OP_RULE_NONE });
	OP_PUSH(rules->distinct, { .kind = OP_RULE_UNUSABLE });
}

static uint16_t number_rule(struct op_rules *rules, struct op_cursor encoded)
{
	uint64_t hash = op_hash_bytes(encoded.at, encoded.left);
	uint16_t *number = op_map_get(&rules->number_by_hash, hash);
	struct op_rule rule;

	if (number)
		return *number;
	if (rules->distinct.len > UINT16_MAX || !op_take_rule(encoded, &rule))
		return RULE_UNUSABLE;
	number = OP_NEW(uint16_t);
	*number = (uint16_t)rules->distinct.len;
	op_map_put(&rules->number_by_hash, hash, number);
	OP_PUSH(rules->distinct, rule);
	rules->cached_bytes += sizeof rule + ENTRY_OVERHEAD;
	return *number;
}

static uint64_t key_of(const struct op_object *object, uint64_t offset)
{
	return object->serial << 32 ^ offset / OP_RULE_SPAN;
}

static struct span *find_span(const struct op_rules *rules, const struct op_object *object,
			      uint64_t offset)
{
	struct span *span = op_map_get(&rules->spans, key_of(object, offset));

	return span && span->file_serial == object->serial && offset - span->offset < OP_RULE_SPAN
		       ? span
		       : NULL;
}

/* Caches the span's encoded rules or, if there are none, marks the span as pending. */
static void put_span(struct op_rules *rules, const struct op_object *object, uint64_t offset,
		     struct op_cursor in)
{
	struct span *span =
		op_resize(NULL, 1, sizeof *span + (in.left / 3 + 1) * sizeof *span->rows);

	*span = (struct span){ .file_serial = object->serial, .offset = offset };
	while (in.left) {
		uint16_t start = op_take_u16(&in);

		span->rows[span->row_count++] =
			(struct op_rule_row){ start, number_rule(rules, op_take_sized(&in)) };
	}
	size_t size = sizeof *span + span->row_count * sizeof *span->rows;

	rules->cached_bytes += span->row_count ? size + ENTRY_OVERHEAD : 0;
	free(op_map_put(&rules->spans, key_of(object, offset), op_resize(span, 1, size)));
}

void op_rules_publish_to(struct op_rules *rules, struct op_rule_table *table,
			 const struct op_arch *arch)
{
	rules->publisher = (struct op_publisher){ table, .arch = arch };
}

void op_rules_publish(struct op_rules *rules, const struct op_object *object, uint64_t offset)
{
	const struct span *span = object->kernel_key ? find_span(rules, object, offset) : NULL;

	if (span)
		op_publish(&rules->publisher, op_span_key(object->kernel_key, offset), span->rows,
			   span->row_count, rules->distinct.at);
}

void op_rules_publish_generated(struct op_rules *rules, uint64_t key)
{
	op_publish(&rules->publisher, key, &(struct op_rule_row){ 0, RULE_NONE }, 1,
		   rules->distinct.at);
}

static void take_answer(void *context, const struct op_object *object, uint64_t offset,
			struct op_cursor in)
{
	struct op_rules *rules = context;
	struct span *pending = find_span(rules, object, offset);

	rules->has_timed_out = false;
	if (in.left)
		put_span(rules, object, offset, in);
	else if (pending) /* No object has this serial, so the next lookup asks again. */
		pending->file_serial = 0;
	op_rules_publish(rules, object, offset);
}

struct op_rules *op_rules_new(int images_dir, const struct op_notes *notes)
{
	struct op_rules *rules = OP_NEW(struct op_rules);

	rules->client = op_cfi_new(images_dir, notes, take_answer, rules);
	op_rules_forget(rules);
	return rules;
}

void op_rules_free(struct op_rules *rules)
{
	op_cfi_free(rules->client);
	op_rules_forget(rules);
	free(rules->distinct.at);
	free(rules->publisher.positions.at);
	free(rules);
}

struct op_cfi_client *op_rules_client(struct op_rules *rules)
{
	return rules->client;
}

void op_rules_limit_waits(struct op_rules *rules)
{
	rules->limits_waits = true;
}

uint64_t op_rules_asked(const struct op_rules *rules)
{
	return rules->asked;
}

bool op_rules_is_pending(const struct op_rules *rules, const struct op_frame *frame)
{
	const struct span *span = find_span(rules, frame->object, frame->offset);

	return span && !span->row_count;
}

/* Asks for the span that holds `offset`, unless it is cached or pending. */
static enum op_cut ask(struct op_rules *rules, struct op_object *object, uint64_t offset)
{
	offset -= offset % OP_RULE_SPAN;
	if (find_span(rules, object, offset))
		return OP_WHOLE;
	enum op_cut cut = op_cfi_ask(rules->client, object, offset);

	rules->asked += !cut;
	if (!cut)
		put_span(rules, object, offset, (struct op_cursor){ 0 });
	return cut;
}

void op_rules_publish_around(struct op_rules *rules, struct op_frame frame)
{
	uint64_t size = rules->limits_waits ? NEARBY_BYTES_ON_BUDGET : NEARBY_BYTES;
	uint64_t start = frame.offset - frame.offset % size;

	for (uint64_t at = start; frame.object->kernel_key && at < start + size; at += OP_RULE_SPAN)
		if (!ask(rules, frame.object, at))
			op_rules_publish(rules, frame.object, at);
}

static void wait_for(struct op_rules *rules, const struct op_frame *frame)
{
	uint64_t until_ns = rules->limits_waits ? op_now_ns() + LIMITED_WAIT_NS : UINT64_MAX;

	for (uint64_t at = 0; at < WAITED_BYTES; at += OP_RULE_SPAN)
		ask(rules, frame->object, frame->offset - frame->offset % WAITED_BYTES + at);
	op_cfi_exchange(rules->client);
	while (op_rules_is_pending(rules, frame) && !rules->has_timed_out) {
		poll(&(struct pollfd){ op_cfi_socket(rules->client), POLLIN, 0 }, 1,
		     OP_CFI_CHECK_MS);
		op_cfi_exchange(rules->client);
		rules->has_timed_out = op_now_ns() >= until_ns && op_rules_is_pending(rules, frame);
	}
}

/* Deals with a span that is not cached. It returns the span only if waiting has brought it. */
static struct span *fetch(struct op_rules *rules, const struct op_frame *frame,
			  enum op_on_miss on_miss, enum op_cut *cut)
{
	*cut = OP_WHOLE;
	if (on_miss == OP_MISS_GIVES_UP)
		return NULL;
	if (rules->cached_bytes > MOST_CACHED_BYTES)
		op_rules_forget(rules);
	*cut = ask(rules, frame->object, frame->offset);
	if (*cut || on_miss == OP_MISS_ASKS)
		return NULL;
	wait_for(rules, frame);
	*cut = frame->object->rule_failures ? OP_CUT_NO_RULE : OP_CUT_NO_ANSWER;
	return op_rules_is_pending(rules, frame) ? NULL
						 : find_span(rules, frame->object, frame->offset);
}

struct op_rule *op_rules_find(struct op_rules *rules, const struct op_frame *frame,
			      enum op_on_miss on_miss, enum op_cut *cut)
{
	struct op_object *object = frame->object;

	if (object->kind == OP_IMAGE_JIT)
		return &rules->distinct.at[RULE_NONE];
	if (object->kind != OP_IMAGE_ELF)
		return &rules->distinct.at[RULE_UNUSABLE];
	if (!object->serial)
		object->serial = ++rules->last_serial;

	struct recent *recent =
		&rules->recent[op_mix(object->serial << 40, frame->offset) % RECENT_COUNT];

	if (recent->file_serial == object->serial && recent->offset == frame->offset)
		return &rules->distinct.at[recent->rule];

	const struct span *span = find_span(rules, object, frame->offset);

	if (!span || !span->row_count)
		span = fetch(rules, frame, on_miss, cut);
	if (!span)
		return NULL;
	size_t low = 0;

	for (size_t high = span->row_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (span->rows[middle].start % OP_RULE_SPAN <= frame->offset - span->offset)
			low = middle + 1;
		else
			high = middle;
	}
	*recent = (struct recent){ frame->offset, (uint32_t)object->serial,
				   low ? span->rows[low - 1].rule : RULE_UNUSABLE };
	return &rules->distinct.at[recent->rule];
}

bool op_rules_in_one_function(struct op_rules *rules, struct op_frame a, struct op_frame b,
			      bool asks)
{
	uint64_t low = OP_MIN(a.offset, b.offset), high = OP_MAX(a.offset, b.offset);
	bool is_one = a.object && a.object == b.object && a.object->kind == OP_IMAGE_ELF &&
		      high - low <= MOST_COMPARED_BYTES;

	if (is_one && !a.object->serial)
		a.object->serial = ++rules->last_serial;
	for (uint64_t at = low - low % OP_RULE_SPAN; is_one && at <= high; at += OP_RULE_SPAN) {
		const struct span *span = find_span(rules, a.object, at);

		if (!span && asks)
			ask(rules, a.object, at);
		is_one = span && span->row_count;
		for (size_t i = 0; is_one && i < span->row_count; i++) {
			const struct op_rule_row *row = &span->rows[i];
			uint64_t start = at + row->start % OP_RULE_SPAN;
			uint64_t end = at + (i + 1 < span->row_count ? row[1].start % OP_RULE_SPAN
								     : OP_RULE_SPAN);

			/* Where there is no rule, the bounds of functions are not known either. */
			is_one = start > high || end <= low ||
				 (rules->distinct.at[row->rule].cfa_step_count &&
				  (start <= low || !(row->start & OP_ROW_STARTS_FUNCTION)));
		}
	}
	return is_one;
}
