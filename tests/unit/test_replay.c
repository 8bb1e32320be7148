/* Records are replayed through the recorder and the store with no kernel, and then read back. */
#include "tests/unit/support.h"

#include "libpp/load/load.h"
#include "libpp/model/profile.h"
#include "librecord/capture/space.h"
#include "librecord/process/map_lines.h"
#include "librecord/process/pruning.h"
#include "librecord/recorder.h"
#include "librecord/source/order.h"

#include <stdio.h>
#include <unistd.h>

#define RINGS 2

static const struct op_stream stream = {
	.first = { .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		   .period = 1,
		   .sample_id_all = true },
};

/* "CPU TIME KIND PID [NUMBER [PATH]]". A mapping is 0x1000 bytes long. */
static void encode(const char *text, struct op_buffer rings[RINGS])
{
	OP_AUTO_LIST struct op_list words = { 0 };
	OP_AUTO_FREE struct op_buffer body = { 0 };
	uint64_t cpu = 0, time_ns = 0, pid = 0, number = 0;
	uint32_t type = PERF_RECORD_SAMPLE;
	uint16_t misc = PERF_RECORD_MISC_USER;

	op_list_split(&words, text, ' ');
	assert_true(op_parse_u64(words.at[0], &cpu) && op_parse_u64(words.at[1], &time_ns) &&
		    op_parse_u64(words.at[3], &pid));
	assert_true(words.len < 5 || op_parse_u64(words.at[4], &number));
	const char *kind = words.at[2];
	uint64_t task = pid << 32 | pid;

	if (!strcmp(kind, "mmap")) {
		type = PERF_RECORD_MMAP;
		op_put(&body, (uint64_t[]){ task, number, 0x1000, 0 }, 32);
		op_put_cstring(&body, words.at[5]);
	} else if (!strcmp(kind, "exec")) {
		type = PERF_RECORD_COMM;
		misc = PERF_RECORD_MISC_COMM_EXEC;
		op_put(&body, (uint64_t[]){ task, 'x' }, 16);
	} else if (!strcmp(kind, "fork") || !strcmp(kind, "exit")) {
		type = *kind == 'f' ? PERF_RECORD_FORK : PERF_RECORD_EXIT;
		misc = 0;
		op_put(&body, (uint64_t[]){ number << 32 | pid, number << 32 | pid, time_ns }, 24);
	} else {
		op_put_uint(&body, number, 8);
	}
	OP_EXTEND(body, (body.len + 7) / 8 * 8);
	op_put(&body, (uint64_t[]){ task, time_ns }, 16);
	op_put(&rings[cpu], &(struct perf_event_header){ type, misc, (uint16_t)(body.len + 8) }, 8);
	op_put(&rings[cpu], body.at, body.len);
}

/* A source that delivers all the records of some made-up rings in one read. */
struct replay {
	struct op_record_source source;
	const struct op_buffer *rings;
};

static struct op_error *read_rings(struct op_record_source *source, const struct op_sink *sink)
{
	OP_AUTO(op_order_deinit) struct op_order order = { 0 };
	const struct op_buffer *rings = ((struct replay *)source)->rings;

	for (size_t i = 0; i < RINGS; i++)
		op_order_add(&order,
			     &(struct op_run){ op_buffer_cursor(&rings[i]), &stream, NULL, NULL });
	op_order_deliver(&order, UINT64_MAX, sink->record, sink->context);
	source->is_over = true;
	return NULL;
}

static void record(const char *folder, const struct op_buffer rings[RINGS])
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	struct replay replay = { .source.read = read_rings, .rings = rings };
	struct op_import import = { .foreign = true };
	struct op_recorder *recorder;

	assert_ok(op_session_create(&session, folder));
	assert_ok(op_session_remove_set(&session, OP_CURRENT));
	assert_ok(
		op_recorder_open(&(struct op_recording){ &session,
							 OP_CURRENT,
							 { .separate = OP_SEPARATE_LIB,
							   .event_count = 1,
							   .events = { { .name = "cpu-clock" } } },
							 .import = &import },
				 &recorder));
	op_recorder_begin(recorder, 0, 0);
	assert_ok(op_recorder_read(recorder, &replay.source));
	assert_ok(op_recorder_close(recorder));
}

static char *replay(const char *folder, const char *records)
{
	OP_AUTO_LIST struct op_list lines = { 0 };
	OP_AUTO_LIST struct op_list found = { 0 };
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	struct op_query query = { .origin.session_dir = folder, .group.depth = OP_DEPTH_SYMBOLS };
	struct op_buffer rings[RINGS] = { 0 };

	op_list_split(&lines, records, ';');
	OP_EACH (line, lines)
		encode(*line, rings);
	record(folder, rings);
	for (size_t i = 0; i < RINGS; i++)
		free(rings[i].at);
	assert_ok(op_profile_load(&query, &profile));
	OP_EACH (row, profile->rows)
		OP_PUSH(found,
			op_format("%s:%s+%" PRIx64 "*%" PRIu64,
				  op_profile_image_name(
					  profile, profile->contexts.at[row->context].application,
					  false),
				  op_profile_image_name(profile, row->image, false), row->offset,
				  row->samples));
	op_list_sort(&found);
	return op_list_join(&found, " ");
}

static void samples_are_placed(void **state)
{
	static const char *const cases[][2] = {
		{ "0 2 sample 7 0x1010; 1 1 mmap 7 0x1000 /a", "a:a+10*1" },
		{ "0 1 sample 7 0x1010; 1 2 mmap 7 0x1000 /a", "[unknown]:[unknown]+0*1" },
		{ "0 1 mmap 7 0x1000 /a; 0 2 mmap 7 0x1800 /b; 1 3 sample 7 0x17ff; 1 4 sample 7 "
		  "0x1800",
		  "a:a+7ff*1 a:b+0*1" },
		{ "0 1 mmap 7 0x1000 /a; 0 2 fork 8 7; 0 3 mmap 7 0x1000 /b; 1 4 sample 8 0x1001; "
		  "1 5 sample 7 0x1002",
		  "a:a+1*1 a:b+2*1" },
		{ "0 1 mmap 7 0x1000 /a; 1 2 exec 7; 1 3 mmap 7 0x5000 /b; 0 4 sample 7 0x1000",
		  "b:[unknown]+0*1" },
		{ "0 1 exec 7; 0 2 mmap 7 0x1000 /a; 0 3 exit 7 1; 0 4 sample 7 0x1004; 1 5 fork 7 "
		  "9; 0 6 sample 7 0x1004",
		  "[unknown]:[unknown]+0*1 a:a+4*1" },
		/* Two windows, and then a segment that is an hour later. */
		{ "0 1 mmap 7 0x1000 /a; 0 2 sample 7 0x1000; 0 20000000000 sample 7 0x1000; 0 "
		  "4000000000000 sample 7 0x1000; 0 4020000000000 sample 7 0x1000",
		  "a:a+0*4" },
	};

	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO_FREE char *found = replay(*state, cases[i][0]);

		assert_string_equal(found, cases[i][1]);
	}
}

static void decoding_stays_in_bounds(void **state)
{
	struct op_buffer rings[RINGS] = { 0 };
	uint64_t seed = 8, decoded = 0;

	(void)state;
	encode("0 1 mmap 7 0x1000 /some/path", rings);
	for (int i = 0; i < 100000; i++) {
		OP_AUTO_FREE struct op_buffer bytes = mutated(&seed, op_buffer_cursor(rings));
		uint64_t fields = random_next(&seed);
		struct op_stream any = { .first = { fields & random_next(&seed), random_next(&seed),
						    random_next(&seed), 3, 1, 0, i % 2, i % 3 == 0,
						    .probe = NULL } };
		struct op_record record;

		if (bytes.len)
			bytes.at[0] =
				(uint8_t)(i % 3 ? PERF_RECORD_SAMPLE : random_below(&seed, 21));
		if (!op_decode_record(&any, op_buffer_cursor(&bytes), &record) ||
		    record.type != PERF_RECORD_SAMPLE)
			continue;
		decoded++;
		assert_true(record.sample.chain.left + record.sample.user_stack.left +
				    record.sample.user_regs.left <=
			    bytes.len);
	}
	assert_true(decoded > 1000);
	free(rings[0].at);
}

static void a_space_agrees_with_a_table_of_pages(void **state)
{
	OP_AUTO(op_space_deinit) struct op_space space = { 0 };
	uint64_t offsets[64] = { 0 }, seed = 9; /* 0 where nothing is mapped */

	(void)state;
	for (uint64_t round = 1; round < 20000; round++) {
		uint64_t start = random_below(&seed, OP_LEN(offsets)),
			 end = start + 1 + random_below(&seed, (OP_LEN(offsets) - start) / 3);
		bool maps = random_below(&seed, 4);

		if (maps)
			op_space_map(&space, &(struct op_mapping){ start, end,
								   .file_offset = 100 * round });
		else
			op_space_unmap(&space, start, end);
		for (uint64_t at = 0; at < OP_LEN(offsets); at++) {
			const struct op_mapping *found = op_space_find(&space, at);

			if (at >= start && at < end)
				offsets[at] = maps ? 100 * round + at - start : 0;
			assert_int_equal(found ? op_mapping_offset(found, at) : 0, offsets[at]);
		}
	}
}

/* Enough mappings for a tree of three levels, in spaces that are forked from one another. */
static void forked_spaces_change_apart(void **state)
{
	enum { SPACES = 4, PAGES = 16384 };
	struct op_space spaces[SPACES] = { 0 };
	OP_AUTO_FREE uint64_t(*offsets)[PAGES] = op_alloc(SPACES, sizeof *offsets);
	struct op_object *object = op_object_new(OP_IMAGE_ELF, "/a");
	uint64_t seed = 10;
	unsigned height = 0;

	(void)state;
	for (uint64_t round = 1; round < 120000; round++) {
		uint64_t one = random_below(&seed, SPACES), other = (one + 1) % SPACES;
		bool is_wide = round > 80000 && round % 500 == 1, maps = !is_wide && round % 7;
		uint64_t start = random_below(&seed, PAGES),
			 length = 1 + random_below(&seed, is_wide ? PAGES : 4),
			 end = OP_MIN(start + length, PAGES);

		if (maps)
			op_space_map(&spaces[one], &(struct op_mapping){ start, end, 100 * round,
									 .object = object });
		else
			op_space_unmap(&spaces[one], start, end);
		for (uint64_t at = start; at < end; at++)
			offsets[one][at] = maps ? 100 * round + at - start : 0;
		if (round % 5000)
			continue;
		if (round % 10000)
			op_space_deinit(&spaces[other]),
				op_space_copy(&spaces[other], &spaces[one]);
		else
			op_space_update(&spaces[other], &spaces[one]);
		memcpy(offsets[other], offsets[one], sizeof *offsets);
		for (size_t i = 0; i < SPACES; i++) {
			size_t count = 0;

			for (uint64_t at = 0; at < PAGES; at++) {
				const struct op_mapping *found = op_space_find(&spaces[i], at);

				assert_int_equal(found ? op_mapping_offset(found, at) : 0,
						 offsets[i][at]);
			}
			OP_EACH_MAPPING (mapping, &spaces[i])
				count++;
			assert_int_equal(count, spaces[i].len);
			height = OP_MAX(height, count ? spaces[i].root->height : 0U);
		}
	}
	assert_int_equal(height, 2);
	for (size_t i = 0; i < SPACES; i++)
		op_space_deinit(&spaces[i]);
	assert_int_equal(object->references, 1);
	op_object_release(object);
}

/*
 * This process has nothing mapped in the lowest pages, so /proc shows all those mappings as dead.
 */
static void pruning_waits_for_the_queue(void **state)
{
	OP_AUTO(op_space_deinit) struct op_space space = { 0 };
	OP_AUTO(op_pruning_deinit) struct op_pruning pruning = { 0 };
	uint64_t code = (uintptr_t)pruning_waits_for_the_queue, queued_ns = op_now_ns();
	uint32_t pid = (uint32_t)getpid();

	(void)state;
	op_pruning_map(&pruning, &space, &(struct op_mapping){ .start = code, code + 1 }, 1);
	for (uint64_t at = 0; at < 2000; at++)
		op_pruning_map(&pruning, &space, &(struct op_mapping){ .start = at, at + 1 }, 1);
	op_pruning_step(&pruning, &space, pid, true, queued_ns);
	op_pruning_step(&pruning, &space, pid, true, queued_ns);
	assert_int_equal(space.len, 2001);
	op_pruning_map(&pruning, &space, &(struct op_mapping){ .start = 7, 8 }, op_now_ns());
	op_pruning_step(&pruning, &space, pid, true, op_now_ns());
	assert_int_equal(space.len, 2);
	assert_true(op_space_find(&space, 7) && op_space_find(&space, code));
}

/* Gives each address of `names` the first letter of the name in the last line that covers it. */
static void paint(char *names, const char *map)
{
	for (char *at = (char *)map; *at; at += 3) {
		uint64_t start = strtoull(at, &at, 16), size = strtoull(at, &at, 16);

		memset(names + start, at[1], size);
	}
}

static void a_log_of_rewritten_maps_names_as_the_last_map_does(void **state)
{
	OP_AUTO(op_map_lines_deinit) struct op_map_lines lines = { 0 };
	char by_log[64] = { 0 }, pool[24][16];
	uint64_t seed = 11;

	(void)state;
	for (size_t i = 0; i < OP_LEN(pool); i++)
		snprintf(pool[i], sizeof *pool, "%x %x %c\n", (unsigned)random_below(&seed, 48),
			 1 + (unsigned)random_below(&seed, 15), (char)('a' + i));
	for (int round = 0; round < 5000; round++) {
		OP_AUTO_FREE struct op_buffer map = { 0 };
		char by_map[sizeof by_log] = { 0 };

		for (uint64_t count = random_below(&seed, 12); count--;)
			op_put_format(&map, "%s", pool[random_below(&seed, OP_LEN(pool))]);
		paint(by_map, op_buffer_text(&map));
		for (int repeat = 0; repeat < 2; repeat++) {
			OP_AUTO_FREE struct op_buffer text = { 0 };
			OP_AUTO_FREE struct op_buffer needed = { 0 };

			op_put(&text, map.at, map.len);
			op_map_lines_take(&lines, &text, &needed);
			paint(by_log, op_buffer_text(&needed));
			assert_true(!repeat || !needed.len);
			for (size_t at = 0; at < sizeof by_map; at++)
				assert_true(!by_map[at] || by_map[at] == by_log[at]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(samples_are_placed),
		cmocka_unit_test(decoding_stays_in_bounds),
		cmocka_unit_test(a_space_agrees_with_a_table_of_pages),
		cmocka_unit_test(forked_spaces_change_apart),
		cmocka_unit_test(pruning_waits_for_the_queue),
		cmocka_unit_test(a_log_of_rewritten_maps_names_as_the_last_map_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
