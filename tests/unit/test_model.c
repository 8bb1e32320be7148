/* Labels, typed frames and block types, from the writer through downsampling to a profile. */
#include "tests/unit/support.h"

#include "libdb/retention/coarsen.h"
#include "libdb/segment/file.h"
#include "libdb/segment/writer.h"
#include "libpp/load/load.h"
#include "libpp/model/profile.h"

#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { PROGRAM, LIBC, KERNEL };
enum { CPU, WAIT, BRANCH };

static void contexts_come_back_as_they_were(void **state)
{
	uint64_t seed = 11;

	(void)state;
	for (int round = 0; round < 20000; round++) {
		OP_AUTO_FREE struct op_buffer bytes = { 0 };
		struct op_context context, back;
		bool has_unknown = false;

		for (size_t i = 0; i < sizeof context; i++)
			((uint8_t *)&context)[i] = random_below(&seed, 3)
							   ? (uint8_t) - (round % 2)
							   : (uint8_t)random_next(&seed);
		context.access = (struct op_access){ context.access.latency, context.access.level,
						     round % 3 == 0, round % 5 == 0, 0 };
		context.padding = 0;
		context.is_given_back = round % 7 == 0;
		op_put_context(&bytes, &context);
		assert_true(op_take_context(op_buffer_cursor(&bytes), &back, &has_unknown));
		assert_memory_equal(&context, &back, sizeof back);
		assert_false(has_unknown);

		OP_PUT_NUMBERS(&bytes, 1000, 7);
		assert_true(op_take_context(op_buffer_cursor(&bytes), &back, &has_unknown));
		assert_memory_equal(&context, &back, sizeof back);
		assert_true(has_unknown);
	}
}

static struct op_code_id script(uint32_t function)
{
	return (struct op_code_id){ function, OP_FRAME_SCRIPT };
}

static void add_row(struct op_commit *commit, struct op_context labels, struct op_code_id code,
		    const struct op_row *row)
{
	labels.cpu = labels.tgid = labels.tid = OP_MERGED;
	OP_PUSH(commit->groups, { 0, (uint32_t)commit->fresh.contexts.len, code, 1, row });
	OP_PUSH(commit->fresh.contexts, labels);
	commit->window.counts[labels.event].samples += row->samples;
}

/*
 * Beside 100,000 samples of each event in the outermost function, the other call paths are rare.
 * Its two runs number the script's functions differently. `extra` is more blocks for the window.
 */
static void write_segment(const struct op_session *session, uint32_t run, struct op_buffer extra)
{
	static const struct op_header header = {
		.separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL | OP_SEPARATE_DATA,
		.stack_depth = 8,
		.event_count = 3,
		.events = { { "cpu", .kind = OP_EVENT_CPU },
			    { "naps", .kind = OP_EVENT_WAIT },
			    { "jumps", .kind = OP_EVENT_BRANCH } }
	};
	static const struct op_function_info functions[] = { { "serve", "/app.py", 0 },
							     { "parse", "/app.py", 0 } };
	/* The callers are numbered as they are pushed below. */
	static const struct op_row rows[] = {
		{ 12, 2, 0, 3, 3 }, { 0x70, 1, 0, 5, 5 }, { 0x900, 4, 0, 7, 7 },
		{ 0, 0, 0, 2, 2 },  { 0x50, 1, 0, 1, 1 }, { 0x60, 5, 0, 100000, 100000 }
	};
	struct op_commit commit = { .window = { .start_wall_ns = run * OP_SECOND,
						.length_ns = OP_SECOND,
						.mark = run ? "end" : NULL,
						.economies = run ? OP_ECONOMY_LOWER_RATE
								 : OP_ECONOMY_NO_COPIES,
						.economy_ns = (run + 1) * OP_MS },
				    .trace = extra };
	struct op_tables *fresh = &commit.fresh;
	struct op_writer *writer;

	OP_PUSH(fresh->images, { OP_IMAGE_UNNAMED, "/program", .owner_uid = 0 });
	OP_PUSH(fresh->images, { OP_IMAGE_UNNAMED, "/libc.so.6", .owner_uid = 0 });
	OP_PUSH(fresh->images, { OP_IMAGE_KERNEL, "/kernel", .owner_uid = 0 });
	OP_PUSH(fresh->texts, "/");
	OP_PUSH(fresh->functions, functions[run]);
	OP_PUSH(fresh->functions, functions[!run]);
	OP_PUSH(fresh->nodes, { 0x10, op_native_code_id(PROGRAM), 0 });
	OP_PUSH(fresh->nodes, { 40, script(run), 1 });
	OP_PUSH(fresh->nodes, { 0x20, op_native_code_id(PROGRAM), 1 });
	OP_PUSH(fresh->nodes, { 0x30, op_native_code_id(LIBC), 3 });
	OP_PUSH(fresh->nodes, { 0x15, { PROGRAM, OP_FRAME_DISPATCH }, 1 }); /* It is never shown. */
	add_row(&commit, (struct op_context){ .event = CPU }, script(!run), &rows[0]);
	add_row(&commit,
		(struct op_context){ CPU, .cut = OP_CUT_DEPTH, .data_image = LIBC + 1,
				     .data_offset = 0x88,
				     .access = { .latency = 300, .level = OP_FROM_RAM } },
		op_native_code_id(PROGRAM), &rows[1]);
	add_row(&commit, (struct op_context){ WAIT, .reason = OP_REASON_ASLEEP },
		op_native_code_id(KERNEL), &rows[2]);
	add_row(&commit, (struct op_context){ WAIT, .reason = OP_REASON_RUN_QUEUE },
		(struct op_code_id){ .type = OP_FRAME_NONE }, &rows[3]);
	add_row(&commit, (struct op_context){ .event = BRANCH }, op_native_code_id(PROGRAM),
		&rows[4]);
	add_row(&commit, (struct op_context){ .event = CPU }, op_native_code_id(PROGRAM), &rows[5]);
	add_row(&commit, (struct op_context){ WAIT, .reason = OP_REASON_ASLEEP },
		op_native_code_id(PROGRAM), &rows[5]);
	assert_ok(op_writer_open(session, OP_CURRENT, &header, &writer));
	assert_ok(op_writer_append(writer, &commit));
	op_failed(op_writer_seal(writer));
	op_writer_free(writer);
	op_tables_deinit(fresh);
	free(commit.groups.at);
}

static struct op_error *coarsen_all(const struct op_session *session)
{
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, OP_CURRENT);
	OP_AUTO(op_outlines_deinit) struct op_outlines outlines = { 0 };
	struct op_segment_name made;
	size_t used;

	assert_ok(op_outlines_read(dir, &outlines));
	return op_coarsen(dir, &(struct op_coarsening){ outlines.at, .count = outlines.len }, &used,
			  &made);
}

static void put_frame(struct op_buffer *line, struct op_profile *profile, uint32_t image,
		      uint64_t offset)
{
	if (profile->images.at[image].role == OP_NATIVE_CODE) {
		op_put_format(line, " %s+%" PRIx64, op_profile_image_name(profile, image, false),
			      offset);
		return;
	}
	uint32_t symbol = op_profile_span_at(profile, image, offset)->symbol;
	struct op_location at = op_profile_location(profile, symbol, offset);

	op_put_format(line, " %s", op_profile_symbol_name(profile, symbol));
	if (at.file)
		op_put_format(line, "(%s:%u)", at.file, at.line);
}

/* `expected` has each row as its event, its samples and its frames from the leaf. */
static void expect_rows(const char *folder, struct op_grouping grouping, const char *expected)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	OP_AUTO_LIST struct op_list lines = { 0 };
	struct op_query query = { .origin.session_dir = folder,
				  .select.with_branches = true,
				  .group = grouping };

	assert_ok(op_profile_load(&query, &profile));
	assert_int_equal(profile->damage.len, 0);
	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		struct op_buffer line = { 0 };

		op_put_format(&line, "%s %" PRIu64, profile->events.at[context->event].info.name,
			      row->samples);
		put_frame(&line, profile, row->image, row->offset);
		for (uint32_t node = row->caller; node; node = profile->nodes.at[node - 1].parent)
			put_frame(&line, profile, profile->nodes.at[node - 1].image,
				  profile->nodes.at[node - 1].offset);
		if (context->access.latency)
			op_put_format(&line, " %u cycles", context->access.latency);
		OP_PUSH(lines, op_buffer_text(&line));
	}
	op_list_sort(&lines);
	OP_AUTO_FREE char *found = op_list_join(&lines, "; ");

	assert_string_equal(found, expected);
}

static void expect_both_economies(const char *folder)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	struct op_query query = { .origin.session_dir = folder };

	assert_ok(op_profile_load(&query, &profile));
	assert_int_equal(profile->economies, OP_ECONOMY_NO_COPIES | OP_ECONOMY_LOWER_RATE);
	assert_int_equal(profile->economy_ns, 3 * OP_MS);
}

static void labels_and_frames_outlast_downsampling(void **state)
{
	static const char whole[] =
		"cpu 10 program+70 program+10 [truncated]; "
		"cpu 200000 program+60 program+10; "
		"cpu 6 parse(/app.py:12) serve(/app.py:40) program+10; "
		"jumps 2 program+50 program+10; "
		"naps 14 [sleeping] kernel+900 libc.so.6+30 program+20 program+10; "
		"naps 200000 [sleeping] program+60 program+10; "
		"naps 4 [waiting for a CPU]";
	static const char folded[] =
		"cpu 10 program+70 program+10 [truncated]; "
		"cpu 200000 program+60 program+10; cpu 6 [folded] program+10; "
		"jumps 2 program+50 program+10; naps 14 [sleeping] [folded] program+10; "
		"naps 200000 [sleeping] program+60 program+10; naps 4 [waiting for a CPU]";
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;

	assert_ok(op_session_create(&session, *state));
	write_segment(&session, 0, (struct op_buffer){ 0 });
	write_segment(&session, 1, (struct op_buffer){ 0 });
	for (unsigned tier = 0; tier < OP_TIERS; tier++) {
		OP_AUTO_FREE char *flat =
			op_format("cpu 10 program+70; cpu 200000 program+60; cpu 6 "
				  "parse(/app.py:%d); jumps 2 program+50; naps 14 program+20; naps "
				  "200000 program+60; naps 4 [waiting for a CPU]",
				  tier < 2 ? 12 : 0);

		if (tier)
			assert_ok(coarsen_all(&session));
		expect_both_economies(*state);
		expect_rows(*state, (struct op_grouping){ .depth = OP_DEPTH_STACKS },
			    tier < 2 ? whole : folded);
		expect_rows(*state, (struct op_grouping){ .depth = OP_DEPTH_SYMBOLS }, flat);
		expect_rows(*state, (struct op_grouping){ .is_by_data = true },
			    "cpu 10 libc.so.6+88 300 cycles; cpu 200006 [no address]+0; jumps 2 "
			    "[no address]+0; naps 200018 [no address]+0");
	}
}

/* A block as a later release would write it, of a type that this one does not know. */
static struct op_buffer unknown_block(bool may_skip)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	struct op_buffer block = { 0 };

	op_block_put(&codec, &block, may_skip ? OP_BLOCK_TRACE : OP_BLOCK_ROWS, NULL, 0);
	block.at[13] = 200;
	uint64_t checksum = XXH3_64bits(block.at + 12, block.len - 12);

	memcpy(block.at + 4, &checksum, sizeof checksum);
	return block;
}

static void a_skippable_block_is_read_past_but_never_merged_away(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE struct op_buffer block = unknown_block(true);

	assert_ok(op_session_create(&session, *state));
	write_segment(&session, 0, block);
	expect_error(coarsen_all(&session), "only a newer opscope");
	expect_rows(*state, (struct op_grouping){ .depth = OP_DEPTH_SYMBOLS },
		    "cpu 100000 program+60; cpu 3 parse(/app.py:12); cpu 5 program+70; jumps 1 "
		    "program+50; naps 100000 program+60; naps 2 [waiting for a CPU]; naps 7 "
		    "program+20");
}

static void a_required_block_stops_the_reader(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE struct op_buffer block = unknown_block(false);
	struct op_profile *profile;

	assert_ok(op_session_create(&session, *state));
	write_segment(&session, 0, block);
	expect_error(op_profile_load(&(struct op_query){ .origin.session_dir = *state }, &profile),
		     "type 200");
}

static void every_block_type_has_its_rules(void **state)
{
	const struct op_segment trace = { .block_types =
						  1 << OP_BLOCK_TRACE | 1 << OP_BLOCK_FILES };

	(void)state;
	for (unsigned type = 1; type < OP_BLOCK_TYPES; type++)
		assert_non_null(op_block_rules(type)->contents);
	for (enum op_segment_use use = OP_FOR_MERGING; use <= OP_FOR_PUSHING; use++) {
		assert_string_equal(op_segment_would_drop(&trace, use), "a trace");
		assert_string_equal(
			op_segment_would_drop(&(struct op_segment){ .has_unknown = true }, use),
			"data that only a newer opscope understands");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(contexts_come_back_as_they_were),
		IN_FOLDER(labels_and_frames_outlast_downsampling),
		IN_FOLDER(a_skippable_block_is_read_past_but_never_merged_away),
		IN_FOLDER(a_required_block_stops_the_reader),
		cmocka_unit_test(every_block_type_has_its_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
