/* Reads the selected rows of each segment into one profile. */
#include "libpp/load/load.h"

#include "libpp/load/asides.h"
#include "libpp/load/frames.h"
#include "libpp/load/intervals.h"
#include "libpp/load/netting.h"
#include "libpp/load/period.h"
#include "libpp/load/result.h"
#include "libpp/load/rollups.h"
#include "libpp/load/sources.h"
#include "libpp/load/sum_metrics.h"
#include "libpp/load/survey.h"
#include "libpp/load/thinning.h"
#include "libpp/query/resources.h"
#include "libutil/file.h"

#include <errno.h>

/* How often loading starts again because segments were merged, saved or reset meanwhile. */
#define MOST_TRIES 20

/* The state of one attempt to load a profile. */
struct loader {
	struct op_profile *profile;
	struct op_period period;
	struct op_rollup_plan rollups;
	struct op_filter filter;
	struct op_numbering *numbering;
	struct op_row_sums sums;
	struct op_thinning thinning;
	struct op_metric_sums metrics;
	struct op_aside_sums asides;
	struct op_surveyor surveyor;
	struct op_index context_index;
	size_t segments; /* How many segments have been read, for showing progress. */

	/* The rest describes the segment that is being read. */
	struct op_source *source;
	const char *set, *host;
	bool lacks_addresses;		 /* The segment is folded. */
	uint32_t events[OP_MOST_EVENTS]; /* The profile's number for each selected event. */
	/* Each window's interval, or OP_UNSELECTED if it is not selected. */
	OP_VEC(uint32_t) intervals;
};

static void loader_deinit(struct loader *loader)
{
	op_period_deinit(&loader->period);
	op_filter_deinit(&loader->filter);
	op_numbering_free(loader->numbering);
	free(loader->sums.index.slots);
	free(loader->thinning.done.at);
	op_metric_sums_deinit(&loader->metrics);
	op_aside_sums_deinit(&loader->asides);
	op_surveyor_deinit(&loader->surveyor);
	free(loader->context_index.slots);
	free(loader->intervals.at);
}

/*
 * Marks the segment's selected windows in `loader->intervals`. Returns whether to read the segment.
 */
static bool select_windows(struct loader *loader, const struct op_segment *segment)
{
	bool any = !loader->profile->coverage.is_limited;

	loader->intervals.len = 0;
	OP_EACH (window, segment->windows) {
		bool is_wanted = op_period_take_window(&loader->period, loader->profile,
						       &segment->header, window);

		OP_PUSH(loader->intervals, is_wanted ? 0 : OP_UNSELECTED);
		any |= is_wanted;
	}
	return any;
}

/* Adds the selected windows' counts to the profile, and gives each window its interval. */
static void add_windows(struct loader *loader, const struct op_segment *segment, size_t first_event)
{
	struct op_profile *profile = loader->profile;

	OP_EACH (interval, loader->intervals) {
		const struct op_window *window =
			&segment->windows.at[interval - loader->intervals.at];

		if (*interval == OP_UNSELECTED)
			continue;
		profile->lost_side_band += window->lost_side_band;
		profile->economies |= window->economies;
		profile->economy_ns += window->economy_ns;
		op_speed_add(&profile->speed, window->speed);
		for (size_t i = first_event; i < segment->header.event_count; i++)
			if (!loader->filter.events_refused[i])
				op_counts_add(&profile->events.at[loader->events[i]].counts,
					      &window->counts[i]);
		if (profile->query->group.has_timeline &&
		    first_event < segment->header.event_count &&
		    (window->length_ns || window->mark || window->counts[first_event].samples ||
		     !profile->intervals.len || profile->query->select.windows.session_uuid))
			*interval = op_timeline_add(profile, &segment->header, window, first_event,
						    loader->events[first_event]);
		else if (profile->intervals.len)
			*interval = (uint32_t)profile->intervals.len - 1;
	}
}

static bool wants_segment(void *loader, const struct op_outline *outline)
{
	/*
	 * A segment whose tables are lost has no times. It is read so that its damage is reported.
	 */
	return !outline->end_wall_ns ||
	       op_period_wants_segment(&((struct loader *)loader)->period, outline);
}

static unsigned usable_rollups(void *loader, const struct op_outline *outline)
{
	return op_rollup_plan_usable(&((struct loader *)loader)->rollups, outline);
}

static bool takes_long_rollup(void *loader, const struct op_segment *rollup)
{
	return op_rollup_plan_takes(&((struct loader *)loader)->rollups, rollup);
}

static bool begin_segment(void *context, const struct op_segment *segment)
{
	struct loader *loader = context;
	struct op_profile *profile = loader->profile;
	const struct op_header *header = &segment->header;

	op_progress(profile->query, "reading segments", ++loader->segments, SIZE_MAX);
	if (!select_windows(loader, segment))
		return false;
	if (!loader->host)
		profile->machine = header->machine;
	loader->host = op_strings_add(&profile->strings, header->machine.host);
	if (header->skipped_count)
		profile->skipped_cpus = header->skipped_cpus;
	profile->cpus_were_forced |= !!(header->separate & OP_SEPARATE_CPU_FORCED);
	profile->has_data_addresses |= !!(header->separate & OP_SEPARATE_DATA);
	profile->stack_depth = OP_MAX(profile->stack_depth, header->stack_depth);
	profile->stack_size = OP_MAX(profile->stack_size, header->stack_size);
	profile->unwinder = OP_MAX(profile->unwinder, header->unwinder);
	loader->lacks_addresses = op_segment_is_folded(segment);
	profile->coverage.lacks_addresses |= loader->lacks_addresses;
	profile->coverage.lacks_frames |=
		op_frames_for(profile->query, segment) != profile->query->naming.frames;
	profile->coverage.has_rollups |=
		segment->is_summary && !op_grain_info(header->grain)->is_folded;
	size_t first_event = op_filter_begin(&loader->filter, segment);

	op_numbering_begin(loader->numbering, loader->source, segment);
	for (size_t i = first_event; i < header->event_count; i++)
		if (!loader->filter.events_refused[i])
			loader->events[i] = op_number_event(loader->numbering, header->events[i]);
	/* This segment's first window may continue the last interval, but no earlier one. */
	op_thin_until(&loader->thinning, (uint32_t)OP_MAX(profile->intervals.len, 1) - 1);
	add_windows(loader, segment, first_event);
	profile->has_processes |= segment->tables.processes.len != 0;
	if (first_event < header->event_count)
		op_sum_metrics(&loader->metrics, segment, loader->intervals.at);
	return true;
}

/*
 * Returns what a leaf is selected and shown under: its application if --separate said so for such
 * code or the leaf is a script's, and otherwise the leaf itself.
 */
static struct op_code_id owner_of(const struct op_segment *segment, const struct op_context *labels,
				  struct op_code_id leaf)
{
	const struct op_image_info *image = op_image_of(&segment->tables, leaf);
	bool is_kernel =
		image && (image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE);

	return leaf.type == OP_FRAME_SCRIPT || leaf.type == OP_FRAME_GAP ||
			       segment->header.separate &
				       (is_kernel ? OP_SEPARATE_KERNEL : OP_SEPARATE_LIB)
		       ? op_native_code_id(labels->application)
		       : leaf;
}

/*
 * Returns the profile's context for a stored one. Only the labels that the query asks for are kept,
 * so that rows which differ in other labels add up.
 */
static uint32_t number_context(struct loader *loader, const struct op_segment *segment,
			       const struct op_context *labels, struct op_code_id leaf,
			       uint32_t interval)
{
	struct op_profile *profile = loader->profile;
	const struct op_grouping *by = &profile->query->group;
	bool has_stacks = by->depth == OP_DEPTH_STACKS;
	/* A stack always starts from its program. */
	struct op_code_id owner = has_stacks || by->has_timeline || by->is_by_data
					  ? op_native_code_id(labels->application)
				  : by->merge & OP_MERGE_LIB ? leaf
							     : owner_of(segment, labels, leaf);
	uint32_t application = op_number_code(loader->numbering, owner);
	struct op_profile_context context = {
		.host = loader->host,
		.cgroup = segment->tables.texts.at[labels->cgroup],
		.event = loader->events[labels->event],
		.application = profile->images.at[application].shown_as,
		.cpu = by->merge & OP_MERGE_CPU ? OP_MERGED : labels->cpu,
		.tgid = by->merge & OP_MERGE_TGID ? OP_MERGED : labels->tgid,
		.tid = by->merge & (OP_MERGE_TGID | OP_MERGE_TID) ? OP_MERGED : labels->tid,
		.interval = interval,
		.is_given_back = labels->is_given_back,
		.reason = has_stacks ? labels->reason : OP_NO_REASON,
		.cut = has_stacks ? labels->cut : OP_WHOLE,
		.is_folded = has_stacks && labels->fold,
		.access = by->is_by_data ? labels->access : (struct op_access){ 0 },
		.owner = by->key >= OP_KEY_PROCESS
				 ? op_filter_owner(&loader->filter, segment,
						   (uint32_t)(labels - segment->tables.contexts.at))
				 : NULL,
	};

	return OP_INTERN(loader->context_index, profile->contexts, &context, sizeof context);
}

/*
 * Returns the interval of a group's window, or OP_UNSELECTED if the window is outside the period. A
 * window whose block was damaged has no known time, so it is left out whenever time matters.
 */
static uint32_t interval_of(const struct loader *loader, const struct op_segment *segment,
			    const struct op_group *group)
{
	const struct op_profile *profile = loader->profile;

	if (!profile->coverage.is_limited && !profile->query->group.has_timeline)
		return 0;
	size_t window = op_window_of(segment, group);

	return window == SIZE_MAX ? OP_UNSELECTED : loader->intervals.at[window];
}

/*
 * Adds a group's rows to the profile if they are selected. `leaf` is the code that they are shown
 * in.
 */
static void add_group(struct loader *loader, const struct op_segment *segment,
		      const struct op_group *group, struct op_code_id leaf)
{
	const struct op_tap *tap = &loader->profile->query->tap;
	const struct op_context *labels = &segment->tables.contexts.at[group->context];
	uint32_t interval = interval_of(loader, segment, group);

	if (labels->reason && loader->profile->query->group.depth == OP_DEPTH_STACKS)
		leaf = op_marker_code(labels->reason);
	if (interval == OP_UNSELECTED ||
	    !op_filter_selects(&loader->filter, segment, group->context,
			       owner_of(segment, labels, leaf), leaf))
		return;
	if (tap->group)
		tap->group(tap->context, group);
	if (loader->lacks_addresses && loader->profile->query->group.is_by_address &&
	    segment->header.events[labels->event].kind != OP_EVENT_BRANCH) {
		for (size_t i = 0; i < group->row_count; i++)
			loader->profile->coverage.samples_left_out += group->rows[i].samples;
		return;
	}
	struct op_profile_row key = { .image = labels->fold == OP_FOLD_PATH && !labels->reason
						       ? op_number_fold_marker(loader->numbering)
						       : op_number_code(loader->numbering, leaf) };

	/* Only a tap gets both copies of the samples, and the profile must count them once. */
	if (labels->fold == OP_FOLD_LEAF && tap->group) {
		op_number_code(loader->numbering, group->code); /* An archive needs its image. */
		return;
	}
	key.context = number_context(loader, segment, labels, leaf, interval);
	op_sum_rows(&loader->sums, key, labels, group);
}

/* Returns the frame that waited, wrote or grew, among those that the query shows. */
static struct op_node frame_to_blame(enum op_frames view, const struct op_tables *tables,
				     struct op_node leaf)
{
	struct op_node frame = view == OP_FRAMES_SCRIPT ? op_frames_leaf(view, tables, leaf)
							: op_waiting_frame(tables, leaf);

	if (view != OP_FRAMES_NATIVE || frame.code.type != OP_FRAME_SCRIPT)
		return frame;
	frame = op_frames_leaf(view, tables, leaf);
	frame.code.type = op_is_dispatch(frame.code) ? OP_FRAME_NATIVE : frame.code.type;
	return frame;
}

/*
 * Adds a row with a reason to a report without stacks. It is charged to the innermost script
 * function, or else to that of the program. A wait for a CPU, or a row with no user frames, is
 * charged to a marker.
 */
static void add_flat_amount(struct loader *loader, const struct op_segment *segment,
			    const struct op_group *group, const struct op_row *row)
{
	enum op_reason reason = segment->tables.contexts.at[group->context].reason;
	struct op_node frame = { .code.type = OP_FRAME_NONE };

	if (!op_is_charged_to_marker(reason))
		frame = frame_to_blame(op_frames_for(loader->profile->query, segment),
				       &segment->tables,
				       (struct op_node){ row->offset, group->code, row->caller });
	if (frame.code.type == OP_FRAME_NONE)
		frame.code = op_marker_code(reason);
	struct op_row moved = { frame.code.type == OP_FRAME_NONE ? reason - 1 : frame.offset, 0, 0,
				row->samples, row->weight };

	add_group(loader, segment,
		  &(struct op_group){ group->window, group->context, frame.code, 1, &moved },
		  frame.code);
}

/* Adds a row under the leaf that the query's choice of frames gives it. */
static void add_in_view(struct loader *loader, const struct op_segment *segment,
			const struct op_group *group, struct op_row row, enum op_frames view)
{
	struct op_node stored = { row.offset, group->code, row.caller };
	struct op_node leaf = view ? op_frames_leaf(view, &segment->tables, stored) : stored;

	if (view == OP_FRAMES_ALL && op_is_dispatch(leaf.code) && segment->header.stack_depth)
		loader->sums.stored_leaf = stored;
	if (op_is_dispatch(leaf.code))
		leaf.code.type = OP_FRAME_NATIVE;
	/* A flat profile has nodes only so that each view finds its leaf. */
	row.caller = segment->header.stack_depth ? leaf.parent : 0;
	row.offset = leaf.offset;
	add_group(loader, segment,
		  &(struct op_group){ group->window, group->context, leaf.code, 1, &row },
		  leaf.code);
	loader->sums.stored_leaf = (struct op_node){ 0 };
}

static void take_running(struct loader *loader, const struct op_segment *segment,
			 const struct op_group *group)
{
	const struct op_query *query = loader->profile->query;
	enum op_frames view = op_frames_for(query, segment);
	bool is_flat_script = segment->tables.functions.len && !segment->header.stack_depth &&
			      query->group.depth == OP_DEPTH_STACKS;

	if (query->tap.group ||
	    segment->header.events[segment->tables.contexts.at[group->context].event].kind ==
		    OP_EVENT_BRANCH ||
	    (view != OP_FRAMES_SCRIPT && !is_flat_script &&
	     (!view || group->code.type != OP_FRAME_SCRIPT)))
		add_group(loader, segment, group, group->code);
	else
		for (size_t i = 0; i < group->row_count; i++)
			add_in_view(loader, segment, group, group->rows[i], view);
}

static void take_group(void *context, const struct op_segment *segment,
		       const struct op_group *group)
{
	struct loader *loader = context;

	const struct op_query *query = loader->profile->query;
	const struct op_context *labels = &segment->tables.contexts.at[group->context];

	if (query->survey) {
		if (interval_of(loader, segment, group) != OP_UNSELECTED)
			op_survey_group(&loader->surveyor, segment, group,
					interval_of(loader, segment, group));
		return;
	}
	if (labels->reason && !query->tap.group &&
	    (interval_of(loader, segment, group) == OP_UNSELECTED ||
	     op_take_aside(&loader->asides, &loader->filter, segment, group)))
		return;
	/* The nodes of an event that is not selected may not have been read. */
	if (labels->reason && loader->filter.events_refused[labels->event])
		add_group(loader, segment, group, op_marker_code(labels->reason));
	else if (!labels->reason || query->group.depth == OP_DEPTH_STACKS)
		take_running(loader, segment, group);
	else
		for (size_t i = 0; i < group->row_count; i++)
			add_flat_amount(loader, segment, group, &group->rows[i]);
}

/* Passes a trace event to the query's tap, with its nodes renumbered as the profile's. */
static void take_event(void *context, const struct op_segment *segment,
		       struct op_trace_event *event)
{
	struct loader *loader = context;
	const struct op_tap *tap = &loader->profile->query->tap;

	event->stack = op_number_node(loader->numbering, (uint32_t)event->stack,
				      (enum op_cut)OP_MIN(event->cut, OP_CUT_COUNT));
	event->place = op_number_node(loader->numbering, (uint32_t)event->place, OP_WHOLE);
	tap->event(tap->context, loader->profile, segment, event);
}

/* Passes the segment to the query's tap, with only its selected windows. */
static void end_segment(void *context, const struct op_segment *segment)
{
	struct loader *loader = context;
	const struct op_tap *tap = &loader->profile->query->tap;
	struct op_segment selected = *segment;

	op_survey_end_segment(&loader->surveyor);
	if (!tap->segment)
		return;
	memset(&selected.windows, 0, sizeof selected.windows);
	for (size_t i = 0; i < loader->intervals.len; i++)
		if (loader->intervals.at[i] != OP_UNSELECTED)
			OP_PUSH(selected.windows, segment->windows.at[i]);
	tap->segment(tap->context, loader->set, &selected);
	free(selected.windows.at);
}

/*
 * Reads one set of samples. The error's errnum is ESTALE if the set changed meanwhile, so that what
 * was read may be incomplete.
 */
static struct op_error *read_set(struct loader *loader, const char *set)
{
	const struct op_session *session = &loader->source->session;
	struct op_profile *profile = loader->profile;
	OP_AUTO_FREE char *path = op_format("%s/samples/%s", session->path, set);
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, set);
	struct op_reading reading = {
		.segment = begin_segment,
		.group = profile->query->group.samples == OP_SAMPLES_UNREAD ? NULL : take_group,
		.context = loader,
		.with_stacks = profile->query->group.depth == OP_DEPTH_STACKS,
		.with_nodes =
			profile->query->naming.frames || op_may_select_resources(profile->query),
		.strings = &profile->strings,
		.segment_end = end_segment,
		.damage = &profile->damage,
		.wants = profile->coverage.is_limited ? wants_segment : NULL,
		.event = profile->query->tap.event ? take_event : NULL,
		.copies = profile->query->tap.group,
		.rollups = loader->rollups.is_on ? usable_rollups : NULL,
		.takes_long_rollup = takes_long_rollup,
		.unneeded_kinds = op_kinds_unsurveyed(profile->query->survey)
	};
	struct op_error *err = dir < 0 ? op_fail_errno("cannot read %s", path)
				       : op_rollup_plan_read(&loader->rollups, session->images, dir,
							     path, &reading);
	struct stat opened, named;

	if (profile->query->verbose)
		op_note(profile->query->notes, "read %s: %zu rows so far", path, profile->rows.len);
	/* Check that the set's name still leads to the directory that was read. */
	if (fstatat(session->samples, set, &named, 0)
		    ? errno != ENOENT
		    : dir < 0 || fstat(dir, &opened) || opened.st_ino == named.st_ino)
		return err;
	op_error_free(err);
	return op_remedy(op_fail_as(ESTALE, "%s was reset or saved while it was being read", path),
			 "try again");
}

static struct op_error *load(struct op_profile *profile, bool is_exact)
{
	struct op_numbering *numbering = op_numbering_new(profile);
	OP_AUTO(loader_deinit)
	struct loader loader = { .profile = profile,
				 .filter.profile = profile,
				 .metrics.profile = profile,
				 .numbering = numbering,
				 .surveyor = { .profile = profile, .numbering = numbering },
				 .sums = { .profile = profile, .numbering = numbering } };

	OP_TRY(op_sources_open(profile));
	OP_TRY(op_period_init(&loader.period, profile));
	if (!is_exact)
		OP_TRY(op_rollup_plan_make(&loader.rollups, &loader.period, profile));
	profile->interval_ns = loader.period.interval_ns;
	loader.thinning = (struct op_thinning){ &loader.sums, &loader.context_index,
						.most_rows = loader.rollups.most_interval_rows };
	OP_EACH (source, profile->sources) {
		loader.source = *source;
		OP_EACH (set, (*source)->sets)
			OP_TRY(read_set(&loader, loader.set = *set));
	}
	op_thinning_finish(&loader.thinning);
	op_metric_sums_finish(&loader.metrics);
	op_asides_finish(&loader.asides, profile);
	op_period_finish(&loader.period, profile);
	return op_check_result(profile, &loader.filter.holdings, &loader.period);
}

struct op_error *op_profile_load(const struct op_query *query, struct op_profile **out)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	/* What a tap has seen cannot be taken back, so loading with a tap is tried only once. */
	int tries = query->tap.group || query->tap.event || query->survey ? 1 : MOST_TRIES;
	struct op_error *err = NULL;
	bool is_exact = false, is_loose = false, goes_again;

	do {
		op_error_free(err);
		op_profile_free(profile);
		profile = OP_NEW(struct op_profile);
		profile->query = query;
		profile->matches_loosely = is_loose;
		err = query->origin.load ? query->origin.load(profile) : load(profile, is_exact);
		op_progress(query, "", 0, 0);
		goes_again =
			err ? err->errnum == ESTALE && --tries : op_deserves_exact_reading(profile);
		is_exact |= goes_again && !err;
		if (err && err->errnum == ENOMSG && !is_loose && !query->tap.group &&
		    !query->tap.event && !query->survey)
			goes_again = is_loose = true;
	} while (goes_again);
	OP_TRY(err);
	if (query->group.depth != OP_DEPTH_IMAGES && !query->survey)
		OP_TRY(op_profile_symbolize(profile));
	size_t rows = profile->rows.len;

	if (!query->select.keeps_given_back)
		op_net_memory(profile);
	if (rows && !profile->rows.len && query->group.samples == OP_SAMPLES_NEEDED &&
	    !query->tap.group)
		OP_TRY(op_explain_no_amounts(profile));
	OP_EACH (row, profile->rows) {
		struct op_profile_event *event =
			&profile->events.at[profile->contexts.at[row->context].event];

		event->samples += row->samples;
		event->weight += row->weight;
	}
	*out = profile;
	profile = NULL;
	return NULL;
}
