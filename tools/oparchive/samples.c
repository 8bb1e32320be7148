#include "tools/oparchive/archive.h"

#include "libdb/format/metric_blocks.h"
#include "libpp/query/select.h"

struct copied_group {
	uint64_t window; /* first, to sort by */
	struct op_group group;
};

static void take_group(void *context, const struct op_group *group)
{
	struct sample_copier *copier = context;
	struct copied_group copy = { group->window, *group };

	copy.group.rows = op_memdup(group->rows, group->row_count * sizeof *group->rows);
	OP_PUSH(copier->groups, copy);
}

/* Samples that were not selected count as filtered, so that the window still adds up. */
static struct op_error *write_window(struct op_writer *writer, const struct op_segment *segment,
				     const struct op_window *window,
				     const struct op_metrics *metrics,
				     const struct copied_group **next,
				     const struct copied_group *end)
{
	struct op_commit commit = { .window = *window, .metrics = metrics };
	bool is_last = window + 1 == segment->windows.at + segment->windows.len;

	if (window == segment->windows.at)
		commit.fresh = segment->tables;
	for (size_t i = 0; i < segment->header.event_count; i++) {
		commit.window.counts[i].filtered += commit.window.counts[i].samples;
		commit.window.counts[i].samples = 0;
	}
	for (; *next != end && (is_last || segment->header.first_sequence + (*next)->window <=
						   window->last_sequence);
	     ++*next) {
		const struct op_group *group = &(*next)->group;
		struct op_counts *counts =
			&commit.window.counts[segment->tables.contexts.at[group->context].event];
		uint64_t samples = op_group_samples(&segment->tables, group);

		counts->samples += samples;
		counts->filtered -= OP_MIN(counts->filtered, samples);
		OP_PUSH(commit.groups, *group);
	}
	struct op_error *err = op_writer_append(writer, &commit);

	free(commit.groups.at);
	return err;
}

static struct op_error *write_segment(struct sample_copier *copier, const char *set,
				      const struct op_segment *segment)
{
	OP_SORT_BY_KEY(copier->groups);

	const struct copied_group *next = copier->groups.at,
				  *end = next ? next + copier->groups.len : NULL;
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_METRIC_WALK struct op_metric_walk walk = { segment, OP_ALL_SUBJECTS,
							   .strings = &strings };
	bool has_metrics = op_metric_walk_next(&walk);
	struct op_writer *writer;
	struct op_error *err = NULL;

	OP_TRY(op_writer_open(copier->to, set, &segment->header, &writer));
	for (size_t i = 0; i < segment->windows.len && !err; i++) {
		bool is_of_window = has_metrics && walk.window == i;

		err = write_window(writer, segment, &segment->windows.at[i],
				   is_of_window ? &walk.metrics : NULL, &next, end);
		has_metrics = is_of_window ? op_metric_walk_next(&walk) : has_metrics;
	}
	if (walk.has_unknown && !copier->left_out)
		copier->left_out = "metrics that only a newer opscope understands";
	if (!err)
		err = op_writer_seal(writer);
	op_writer_free(writer);
	return err;
}

/* The processes that were not selected become one nameless pool, so that totals still add up. */
static void withhold_processes(const struct sample_copier *copier, struct op_segment *segment)
{
	const struct op_spec *spec = copier->spec;
	size_t count = segment->tables.processes.len;
	OP_AUTO_FREE bool *is_selected = op_alloc(count + 1, sizeof *is_selected);
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_METRIC_WALK struct op_metric_walk walk = { segment, 1U << OP_OF_PROCESS,
							   .strings = &strings };

	while (op_metric_walk_next(&walk))
		OP_EACH (subject, walk.metrics.subjects)
			is_selected[OP_MIN(subject->key.number, count)] = true;
	for (size_t i = 0; i < count; i++) {
		const struct op_process_info *process = &segment->tables.processes.at[i];

		is_selected[i] &= !op_select_process(spec, process) &&
				  op_term_has_cgroup(&spec->terms[OP_TAG_CGROUP], process->cgroup);
	}
	OP_EACH (copied, copier->groups)
		is_selected[OP_MIN(segment->tables.contexts.at[copied->group.context].process - 1,
				   count)] = true;
	for (size_t i = 0; i < count; i++)
		if (!is_selected[i])
			segment->tables.processes.at[i] = op_other_processes;
		else if (!copier->keeps_command_lines)
			segment->tables.processes.at[i].command_line = "";
}

/* Names of files are as private as command lines. Those of rows that are left out always go. */
static void withhold_files(const struct sample_copier *copier, struct op_segment *segment)
{
	const struct op_tables *tables = &segment->tables;
	OP_AUTO_FREE bool *stays = op_alloc(tables->texts.len + 1, sizeof *stays);

	OP_EACH (context, tables->contexts) {
		stays[OP_MIN(context->cgroup, tables->texts.len)] = true;
		stays[OP_MIN(context->waker - 1, tables->texts.len)] = true;
	}
	OP_EACH (copied, copier->groups)
		stays[OP_MIN(tables->contexts.at[copied->group.context].file - 1,
			     tables->texts.len)] |= copier->keeps_command_lines;
	for (size_t i = 0; i < tables->texts.len; i++)
		if (!stays[i])
			tables->texts.at[i] = "";
}

/* Notes what the segment needs of each symbol list, and makes its images refer to the excerpts. */
static void use_excerpts(const struct sample_copier *copier, struct op_tables *tables)
{
	OP_EACH (node, tables->nodes)
		excerpts_add(copier->excerpts, op_image_of(tables, node->code), node->offset);
	OP_EACH (copied, copier->groups)
		for (size_t i = 0; i < copied->group.row_count; i++)
			excerpts_add(copier->excerpts, op_image_of(tables, copied->group.code),
				     copied->group.rows[i].offset);
	OP_EACH (image, tables->images)
		if (excerpt_name(copier->excerpts, image))
			image->kept = excerpt_name(copier->excerpts, image);
}

static void end_segment(void *context, const char *set, const struct op_segment *segment)
{
	struct sample_copier *copier = context;

	copier->left_out = copier->left_out ? copier->left_out
					    : op_segment_would_drop(segment, OP_FOR_ARCHIVING);
	struct op_segment copy = *segment;
	OP_AUTO_FREE struct op_process_info *processes = copy.tables.processes.at = op_memdup(
		segment->tables.processes.at, segment->tables.processes.len * sizeof *processes);

	OP_AUTO_FREE const char **texts = copy.tables.texts.at =
		op_memdup(segment->tables.texts.at, segment->tables.texts.len * sizeof *texts);

	OP_AUTO_FREE struct op_image_info *images = copy.tables.images.at =
		op_memdup(segment->tables.images.at, segment->tables.images.len * sizeof *images);

	if (copier->excerpts)
		use_excerpts(copier, &copy.tables);
	withhold_files(copier, &copy);
	withhold_processes(copier, &copy);
	if (!copier->failure)
		copier->failure = write_segment(copier, set, &copy);
	OP_EACH (copied, copier->groups)
		free((void *)copied->group.rows);
	free(copier->groups.at);
	memset(&copier->groups, 0, sizeof copier->groups);
}

struct op_tap sample_copier_tap(struct sample_copier *copier)
{
	return (struct op_tap){ take_group, end_segment, copier, NULL };
}
