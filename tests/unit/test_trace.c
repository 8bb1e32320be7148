/* The trace block: what is encoded comes back, and no bytes lead the decoder out of bounds. */
#include "tests/unit/support.h"

#include "libdb/format/trace.h"

struct events {
	struct op_trace_event *at;
	size_t len, cap, seen;
};

static void make_events(uint64_t *seed, struct events *events)
{
	static const char *const texts[] = { NULL, "", "/dev/null", "pipe:[7]", "\xff\n<" };
	struct op_trace_event event = { 0 };

	for (size_t count = 1 + random_below(seed, 300); events->len < count;) {
		event.time_ns += random_next(seed) >> (16 + random_below(seed, 48));
		event.kind = (enum op_trace_kind)random_below(seed, OP_TRACE_KINDS);
		event.text = texts[random_below(seed, OP_LEN(texts))];
		event.fields[random_below(seed, OP_TRACE_FIELDS)] =
			random_next(seed) >> random_below(seed, 64);
		if (op_trace_kinds[event.kind].name)
			OP_PUSH(*events, event);
	}
}

static struct op_cursor payload_of(struct op_codec *codec, struct op_buffer *file,
				   const struct events *events)
{
	struct op_trace_encoder encoder = { 0 };
	struct op_block block;

	OP_EACH (event, *events)
		op_trace_encode(&encoder, event);
	op_trace_put_block(codec, file, &encoder);
	assert_true(op_block_next(&(struct op_block_walk){ .in = op_buffer_cursor(file) }, &block));
	return op_block_payload(codec, &block);
}

static void expect_next(void *context, struct op_trace_event *event)
{
	struct events *events = context;

	assert_true(events->seen < events->len);
	const struct op_trace_event *expected = &events->at[events->seen++];

	assert_int_equal(event->time_ns, expected->time_ns);
	assert_int_equal(event->kind, expected->kind);
	assert_true(op_same_text(event->text, expected->text));
	assert_memory_equal(event->fields, expected->fields, sizeof event->fields);
}

static void touch(void *bytes, struct op_trace_event *event)
{
	*(size_t *)bytes += strlen(event->text ? event->text : op_trace_kinds[event->kind].name);
}

static void events_come_back_and_damage_stays_in_bounds(void **state)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	size_t refused = 0, bytes = 0;

	(void)state;
	for (uint64_t round = 1; round <= 300; round++) {
		OP_AUTO_FREE struct events events = { 0 };
		OP_AUTO_FREE struct op_buffer file = { 0 };
		uint64_t seed = round;

		make_events(&seed, &events);
		struct op_cursor payload = payload_of(&codec, &file, &events);

		assert_true(op_trace_take(payload, expect_next, &events));
		assert_int_equal(events.seen, events.len);
		for (int i = 0; i < 30; i++) {
			OP_AUTO_FREE struct op_buffer damaged = mutated(&seed, payload);

			refused += !op_trace_take(op_buffer_cursor(&damaged), touch, &bytes);
		}
	}
	assert_true(refused > 1000 && bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		events_come_back_and_damage_stays_in_bounds) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
