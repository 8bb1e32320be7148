/* Reads the selected rows of each segment into one profile. */
#include "libpp/load/loader.h"
#include "libpp/views/timeline.h"
#include "libutil/file.h"

#include <errno.h>

#define MOST_TRIES 20

static void loader_deinit(struct op_loader *loader)
{
	op_holdings_deinit(&loader->holdings);
	free(loader->named.at);
	free(loader->named_index.slots);
	free(loader->context_index.slots);
	free(loader->node_forks.slots);
	free(loader->row_index.slots);
	free(loader->images.at);
	free(loader->contexts.at);
	free(loader->nodes.at);
	free(loader->path.at);
	free(loader->intervals.at);
	op_period_deinit(&loader->period);
}

/* True if any is selected. */
static bool select_windows(struct op_loader *loader, const struct op_segment *segment)
{
	bool any = !loader->profile->coverage.is_limited;

	loader->intervals.len = 0;
	OP_EACH (window, segment->windows) {
		bool is_wanted = op_period_take_window(&loader->period, loader->profile,
						       &segment->header, window);

		OP_PUSH(loader->intervals, is_wanted ? 0 : UNSET);
		any |= is_wanted;
	}
	return any;
}

/* Returns the first that is selected, or the count of them. */
static size_t select_events(struct op_loader *loader, const struct op_header *header)
{
	const struct op_query *query = loader->profile->query;
	size_t first = header->event_count;

	for (size_t i = 0; i < header->event_count; i++) {
		loader->events_refused[i] =
			op_select_event(&query->select.spec, &header->events[i]);
		if (!op_term_has_name(&query->select.spec.terms[OP_TAG_HOST], header->machine.host))
			loader->events_refused[i] |= 1U << OP_TAG_HOST;
		if (header->events[i].kind == OP_EVENT_BRANCH && !query->select.with_branches &&
		    !op_list_has(&query->select.spec.terms[OP_TAG_EVENT].values, OP_BRANCH_EVENT))
			loader->events_refused[i] = 1U << OP_TAG_EVENT;
		if (op_query_is_brief_timeline(query) && first < i) {
			loader->profile->has_unshown_events |= !loader->events_refused[i];
			loader->events_refused[i] |= 1U << OP_TAG_EVENT;
		}
		loader->events[i] = loader->events_refused[i]
					    ? UNSET
					    : op_number_event(loader, header->events[i]);
		first = loader->events_refused[i] ? first : OP_MIN(first, i);
	}
	return first;
}

static void add_windows(struct op_loader *loader, const struct op_segment *segment,
			size_t first_event)
{
	struct op_profile *profile = loader->profile;

	OP_EACH (interval, loader->intervals) {
		const struct op_window *window =
			&segment->windows.at[interval - loader->intervals.at];

		if (*interval == UNSET)
			continue;
		profile->lost_side_band += window->lost_side_band;
		for (size_t i = first_event; i < segment->header.event_count; i++)
			if (!loader->events_refused[i])
				op_counts_add(&profile->events.at[loader->events[i]].counts,
					      &window->counts[i]);
		if (profile->query->group.has_timeline &&
		    first_event < segment->header.event_count &&
		    (window->length_ns || window->mark || window->counts[first_event].samples ||
		     !profile->intervals.len || profile->query->select.windows.session_uuid))
			*interval = op_timeline_add(profile, &segment->header, window, first_event,
						    loader->events[first_event]);
	}
}

static bool wants_segment(void *loader, const struct op_outline *outline)
{
	/* One whose tables are lost is read, so that the damage is told. */
	return !outline->end_wall_ns ||
	       op_period_wants_segment(&((struct op_loader *)loader)->period, outline);
}

static bool begin_segment(void *context, const struct op_segment *segment)
{
	struct op_loader *loader = context;
	struct op_profile *profile = loader->profile;
	const struct op_header *header = &segment->header;

	op_progress(profile->query, "reading segments", ++loader->segments, SIZE_MAX);
	if (!select_windows(loader, segment))
		return false;
	if (!loader->host)
		profile->machine = header->machine;
	loader->host = op_strings_add(&profile->strings, header->machine.host);
	profile->cpus_were_forced |= !!(header->separate & OP_SEPARATE_CPU_FORCED);
	profile->has_data_addresses |= !!(header->separate & OP_SEPARATE_DATA);
	profile->stack_depth = OP_MAX(profile->stack_depth, header->stack_depth);
	profile->stack_size = OP_MAX(profile->stack_size, header->stack_size);
	add_windows(loader, segment, select_events(loader, header));
	loader->images.len = loader->contexts.len = loader->nodes.len = 0;
	OP_EXTEND(loader->images, segment->tables.images.len);
	OP_EXTEND(loader->contexts, segment->tables.contexts.len);
	OP_EXTEND(loader->nodes, segment->tables.nodes.len + 1);
	return true;
}

static op_term_set matches_of(struct op_loader *loader, const struct op_segment *segment,
			      uint32_t local)
{
	struct local_image *image = &loader->images.at[local];

	if (!image->is_matched)
		image->matches = op_select_path_matches(&loader->profile->query->select.spec,
							segment->tables.images.at[local].path);
	image->is_matched = true;
	return image->matches;
}

/* The image that the group is selected and shown under. */
static uint32_t owner_of(const struct op_segment *segment, const struct op_group *group)
{
	uint32_t kind = segment->tables.images.at[group->image].kind;
	uint32_t needed = kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE ? OP_SEPARATE_KERNEL
									     : OP_SEPARATE_LIB;

	return segment->header.separate & needed
		       ? segment->tables.contexts.at[group->context].application
		       : group->image;
}

static bool is_selected(struct op_loader *loader, const struct op_segment *segment,
			const struct op_group *group, uint32_t owner)
{
	const struct op_query *query = loader->profile->query;
	const struct op_tables *tables = &segment->tables;
	const struct op_context *context = &tables->contexts.at[group->context];
	const char *cgroup = tables->cgroups.at[context->cgroup];
	const char *application = tables->images.at[owner].path,
		   *image = tables->images.at[group->image].path;
	struct local_context *local = &loader->contexts.at[group->context];

	if (!local->is_checked)
		*local = (struct local_context){
			op_select_context(&query->select.spec, context, cgroup), true
		};
	op_term_set refused =
		local->refused | loader->events_refused[context->event] |
		op_select_image(query, matches_of(loader, segment, owner),
				matches_of(loader, segment, group->image), application != image);

	loader->holdings.samples++;
	loader->holdings.satisfied |= ~refused;
	if (!(refused & (refused - 1)))
		loader->holdings.lone_refusals |= refused;
	if (refused >> OP_TAG_HOST & 1 &&
	    !op_list_has(&loader->holdings.held[OP_TAG_HOST], loader->host))
		op_list_add(&loader->holdings.held[OP_TAG_HOST], loader->host);
	if (refused && !loader->profile->rows.len)
		op_holdings_add(&loader->holdings, &segment->header.events[context->event], context,
				cgroup, application, image);
	return !refused;
}

static uint32_t number_context(struct op_loader *loader, const struct op_segment *segment,
			       const struct op_group *group, uint32_t owner, uint32_t interval)
{
	struct op_profile *profile = loader->profile;
	const struct op_context *stored = &segment->tables.contexts.at[group->context];
	unsigned merge = profile->query->group.merge;
	/* A stack always starts from its program. */
	if (profile->query->group.depth == OP_DEPTH_STACKS || profile->query->group.has_timeline ||
	    profile->query->group.is_by_data)
		owner = stored->application;
	else if (merge & OP_MERGE_LIB)
		owner = group->image;
	uint32_t application = op_number_image(loader, segment, owner);
	struct op_profile_context context = {
		.host = loader->host,
		.cgroup = op_strings_add(&profile->strings,
					 segment->tables.cgroups.at[stored->cgroup]),
		.event = loader->events[stored->event],
		.application = profile->images.at[application].shown_as,
		.cpu = merge & OP_MERGE_CPU ? OP_MERGED : stored->cpu,
		.tgid = merge & OP_MERGE_TGID ? OP_MERGED : stored->tgid,
		.tid = merge & (OP_MERGE_TGID | OP_MERGE_TID) ? OP_MERGED : stored->tid,
		.interval = interval,
	};

	return OP_INTERN(loader->context_index, profile->contexts, &context, sizeof context);
}

/* UNSET if it is outside the period. Where a window's block was lost, so was its time. */
static uint32_t interval_of(const struct op_loader *loader, const struct op_segment *segment,
			    const struct op_group *group)
{
	const struct op_profile *profile = loader->profile;

	if (!profile->coverage.is_limited && !profile->query->group.has_timeline)
		return 0;
	size_t window = op_window_of(segment, group);

	return window == SIZE_MAX ? UNSET : loader->intervals.at[window];
}

static void add_group(struct op_loader *loader, const struct op_segment *segment,
		      const struct op_group *group)
{
	const struct op_query *query = loader->profile->query;
	uint32_t owner = owner_of(segment, group), interval = interval_of(loader, segment, group);

	if (interval == UNSET || !is_selected(loader, segment, group, owner))
		return;
	if (query->tap.group)
		query->tap.group(query->tap.context, group);
	struct op_profile_row key = { .image = op_number_image(loader, segment, group->image) };

	key.context = number_context(loader, segment, group, owner, interval);
	op_sum_rows(loader, key, segment, group);
}

static const struct op_image_info *image_in(const void *context, uint32_t number)
{
	const struct op_tables *tables = context;

	return number < tables->images.len ? &tables->images.at[number] : NULL;
}

/* With no stacks to show, a sleep goes to the function that slept. */
static void take_group(void *context, const struct op_segment *segment,
		       const struct op_group *group)
{
	struct op_loader *loader = context;
	const struct op_query *query = loader->profile->query;

	if (segment->tables.images.at[group->image].kind != OP_IMAGE_WAIT ||
	    query->group.depth == OP_DEPTH_STACKS || query->tap.group ||
	    !(segment->header.separate & OP_SEPARATE_WAITS)) {
		add_group(loader, segment, group);
		return;
	}
	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		const struct op_node *user =
			row->offset == OP_WAIT_ASLEEP
				? op_sleeper_of(segment->tables.nodes.at, row->caller, image_in,
						&segment->tables)
				: NULL;
		struct op_row moved = { user ? user->offset : row->offset, 0, 0, row->samples,
					row->weight };

		add_group(loader, segment,
			  &(struct op_group){ group->window, group->context,
					      user ? user->image : group->image, 1, &moved });
	}
}

static void take_event(void *context, const struct op_segment *segment,
		       struct op_trace_event *event)
{
	struct op_loader *loader = context;
	const struct op_tap *tap = &loader->profile->query->tap;

	event->stack = op_number_node(loader, segment, (uint32_t)event->stack);
	event->place = op_number_node(loader, segment, (uint32_t)event->place);
	tap->event(tap->context, loader->profile, segment, event);
}

static void end_segment(void *context, const struct op_segment *segment)
{
	const struct op_loader *loader = context;
	const struct op_tap *tap = &loader->profile->query->tap;

	struct op_segment selected = { segment->header, segment->tables, { 0 } };

	if (!tap->segment)
		return;
	for (size_t i = 0; i < loader->intervals.len; i++)
		if (loader->intervals.at[i] != UNSET)
			OP_PUSH(selected.windows, segment->windows.at[i]);
	tap->segment(tap->context, loader->set, &selected);
	free(selected.windows.at);
}

/* The error's errnum is ESTALE if what was read may be only a part. */
static struct op_error *read_set(struct op_loader *loader, const char *set)
{
	const struct op_session *session = &loader->source->session;
	struct op_profile *profile = loader->profile;
	OP_AUTO_FREE char *path = op_format("%s/samples/%s", session->path, set);
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, set);
	struct op_reading reading = { begin_segment,
				      take_group,
				      loader,
				      profile->query->group.depth == OP_DEPTH_STACKS ||
					      profile->query->group.is_by_data,
				      &profile->strings,
				      end_segment,
				      &profile->damage,
				      profile->coverage.is_limited ? wants_segment : NULL,
				      profile->query->tap.event ? take_event : NULL };
	struct op_error *err = dir < 0 ? op_fail_errno("cannot read %s", path)
				       : op_samples_read(dir, path, &reading);
	struct stat opened, named;

	if (profile->query->verbose)
		op_note(profile->query->notes, "read %s: %zu rows so far", path, profile->rows.len);
	if (fstatat(session->samples, set, &named, 0)
		    ? errno != ENOENT
		    : dir < 0 || fstat(dir, &opened) || opened.st_ino == named.st_ino)
		return err;
	op_error_free(err);
	return op_remedy(op_fail_as(ESTALE, "%s was reset or saved while it was being read", path),
			 "try again");
}

static struct op_error *load(struct op_profile *profile)
{
	OP_AUTO(loader_deinit) struct op_loader loader = { .profile = profile };

	OP_TRY(op_sources_open(profile));
	OP_TRY(op_period_init(&loader.period, profile));
	profile->interval_ns = loader.period.interval_ns;
	OP_EACH (source, profile->sources) {
		loader.source = *source;
		OP_EACH (set, (*source)->sets)
			OP_TRY(read_set(&loader, loader.set = *set));
	}
	op_period_finish(&loader.period, profile);
	if (profile->rows.len || profile->query->tap.event ||
	    (profile->intervals.len && !loader.holdings.samples))
		return NULL;
	if (loader.holdings.samples)
		return op_sources_hint_at_previous(
			profile, op_holdings_explain(&loader.holdings, profile->query));
	return profile->coverage.is_limited && loader.period.has_refused && !profile->damage.len
		       ? op_period_explain_empty(&loader.period, profile)
		       : op_sources_explain_empty(profile);
}

struct op_error *op_profile_load(const struct op_query *query, struct op_profile **out)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	int tries = query->tap.group || query->tap.event
			    ? 1
			    : MOST_TRIES; /* what a tap has seen cannot be taken back */
	struct op_error *err = NULL;

	do {
		op_error_free(err);
		op_profile_free(profile);
		profile = OP_NEW(struct op_profile);
		profile->query = query;
		err = query->origin.load ? query->origin.load(profile) : load(profile);
		op_progress(query, "", 0, 0);
	} while (err && err->errnum == ESTALE && --tries);
	OP_TRY(err);
	if (query->group.depth != OP_DEPTH_IMAGES)
		OP_TRY(op_profile_name(profile));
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
