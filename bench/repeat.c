/*
 * Makes a long history from a short one, for the benchmark. It appends copies of a session's
 * segments to another session, at later and later times, while a keeper holds that one to its limit
 * as the daemon's would. With "folded", the first session is folded beforehand, in place, which
 * spares the keeper from folding each copy. The caller copies the images.
 *
 *   repeat FROM TO START-SECONDS TIMES MAX-SIZE recorded|folded
 */
#include "libdb/retention/coarsen.h"
#include "libdb/segment/builder.h"
#include "libdb/segment/reader.h"
#include "libimage/bounds.h"
#include "libutil/file.h"

#include "bench/require.h"

struct copying {
	int to;
	uint64_t next_sequence, next_wall_ns;
	struct op_segment copy; /* It borrows the tables. */
	struct op_builder *builder;
	struct op_keeper *keeper;
};

static bool begin_copy(void *context, const struct op_segment *segment)
{
	struct copying *copying = context;
	uint64_t shift = copying->next_sequence - segment->header.first_sequence;

	copying->copy = (struct op_segment){ .header = segment->header,
					     .tables = segment->tables,
					     .metric_blocks = segment->metric_blocks };
	copying->copy.header.first_sequence += shift;
	OP_EACH (from, segment->windows) {
		struct op_window window = *from;

		window.first_sequence += shift;
		window.last_sequence += shift;
		window.start_wall_ns = copying->next_wall_ns;
		copying->next_wall_ns += window.length_ns;
		copying->next_sequence = window.last_sequence + 1;
		OP_PUSH(copying->copy.windows, window);
	}
	copying->builder = op_builder_new(&copying->copy);
	return true;
}

static void copy_group(void *context, const struct op_segment *segment,
		       const struct op_group *group)
{
	(void)segment;
	op_builder_add(((struct copying *)context)->builder, group);
}

static void end_copy(void *context, const struct op_segment *segment)
{
	OP_AUTO_FREE struct op_buffer tables = { 0 };
	struct copying *copying = context;

	(void)segment;
	op_put_segment_blocks(&tables, &copying->copy);
	op_keeper_hold(copying->keeper);
	require(op_builder_write(copying->builder, copying->to, ".sealing", &tables));
	op_keeper_release(copying->keeper);
	op_keeper_wait(copying->keeper);
	op_builder_free(copying->builder);
	free(copying->copy.windows.at);
}

/* In runs of the length that the keeper would choose. */
static void fold_all(const struct op_session *session, int set_dir)
{
	const struct op_limits limits = { .bytes = OP_GIB };

	for (bool is_done = false; !is_done;) {
		OP_AUTO(op_census_deinit) struct op_census census = { 0 };
		struct op_coarsening job = { .new_finder = op_bounds_finder_new,
					     .images_dir = session->images };
		struct op_segment_name made;
		size_t used;

		require(op_census_take(&census, session, &limits));
		OP_EACH (outline, census.current) {
			if (op_grain_info(outline->name.grain)->is_folded)
				continue;
			if (!job.run || outline->name.grain < job.run->name.grain)
				job = (struct op_coarsening){ outline, .new_finder = job.new_finder,
							      .images_dir = job.images_dir };
			job.count +=
				outline == job.run + job.count &&
				outline->name.grain == job.run->name.grain &&
				outline->end_wall_ns - job.run->start_wall_ns <= 40 * OP_MINUTE;
		}
		is_done = !job.run;
		if (!is_done)
			require(op_coarsen(set_dir, &job, &used, &made));
	}
}

int main(int argc, char **argv)
{
	require(argc == 7 ? NULL : op_fail("see bench/repeat.c"));
	OP_AUTO_SESSION struct op_session from = OP_SESSION_CLOSED;
	OP_AUTO_SESSION struct op_session to = OP_SESSION_CLOSED;
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_FREE struct op_segment_names names = { 0 };
	OP_AUTO_LIST struct op_list damage = { 0 };
	struct copying copying = { .next_wall_ns = number_from(argv[3]) * OP_SECOND };

	require(op_session_create(&from, argv[1]));
	require(op_session_create(&to, argv[2]));
	require(op_session_lock(&to));
	require(op_session_make_set(&to, OP_CURRENT, &copying.to));
	require(op_segments_list(copying.to, &names, NULL));
	OP_AUTO_CLOSE int set_dir = op_open_dir(from.samples, OP_CURRENT);

	if (!strcmp(argv[6], "folded"))
		fold_all(&from, set_dir);
	copying.next_sequence = names.len ? names.at[names.len - 1].last + 1 : 0;
	/*
	 * A keeper removes the images that no segment refers to, so it starts after the first copy.
	 */
	for (uint64_t times = number_from(argv[4]); times; times--) {
		require(op_samples_read(set_dir, argv[1],
					&(struct op_reading){ begin_copy, copy_group, &copying,
							      true, &strings, end_copy, &damage,
							      .copies = true }));
		if (!copying.keeper)
			copying.keeper = to.keeper = op_keeper_start(
				&to, (struct op_limits){ .bytes = number_from(argv[5]) },
				op_tidy_by_function, &to_stderr);
	}
	op_keeper_wait(copying.keeper);
	op_keeper_stop(copying.keeper);
	op_close_at(&copying.to);
	return damage.len ? EXIT_FAILURE : EXIT_SUCCESS;
}
