#include "libpp/views/caveats.h"

#include "libdb/segment/fold.h"
#include "libpp/views/resource_notes.h"
#include "libpp/views/unnamed.h"
#include "libutil/when.h"

/* About this many frames of a sleeping thread's stack lie in the kernel and the C library. */
#define FRAMES_OF_A_SLEEP 16

void op_profile_explain_basis(const struct op_profile *profile, const struct op_notes *notes)
{
	OP_EACH (event, profile->events)
		/* There is no single period if the hosts of a fleet differ in it. */
		if (*event->info.stand_in && !event->info.period)
			op_note(notes,
				"note: there was no hardware counter, so %s stands in for %s",
				event->info.stand_in, event->info.name);
		else if (*event->info.stand_in)
			op_note(notes,
				"note: there was no hardware counter, so %s stands in for %s, with "
				"a sample every %" PRIu64 " %s",
				event->info.stand_in, event->info.name, event->info.period,
				op_unit_name(event->info.unit));
	if (op_profile_is_about_time(profile))
		op_profile_explain_span(profile, notes);
}

static void explain_speed(const struct op_profile *profile, const struct op_notes *notes)
{
	const struct op_event_info *shown =
		profile->intervals.len ? &profile->events.at[profile->intervals.at->event].info
				       : NULL;

	if (shown && shown->unit == OP_UNIT_CYCLES && !op_is_measured(profile->speed))
		op_note(notes,
			"note: the time that these cycles took was not measured, so the load "
			"is an estimate");
}

static void explain_losses(const struct op_profile *profile, const struct op_notes *notes)
{
	OP_EACH (event, profile->events) {
		const struct op_counts *counts = &event->counts;
		uint64_t taken = counts->samples + counts->lost + counts->filtered;

		if (counts->lost && event->info.kind == OP_EVENT_WAIT)
			op_note(notes, "warning: records of switches were lost, or the disk was "
				       "full, so some off-CPU time is missing");
		else if (counts->lost && op_is_resource(event->info.kind))
			op_note(notes,
				"warning: samples of %s for %" PRIu64 " %s were lost, because the "
				"recorder was behind or the disk was full",
				event->info.name, counts->lost, op_word_for_samples(&event->info));
		else if (counts->lost)
			op_note(notes,
				"warning: %" PRIu64 " of %" PRIu64
				" %s samples (%.2f%%) were lost; a lower rate or larger buffers "
				"would avoid that, unless the disk was full",
				counts->lost, taken, event->info.name,
				op_percent(counts->lost, taken));
		if (counts->throttled)
			op_note(notes,
				"warning: the kernel throttled %s %" PRIu64
				" times, and took no samples meanwhile; a lower rate would avoid "
				"that",
				event->info.name, counts->throttled);
	}
	if (profile->lost_side_band)
		op_note(notes,
			"warning: %" PRIu64 " records of processes and mappings were lost; samples "
			"from that time may show as [unmapped]",
			profile->lost_side_band);
	OP_EACH (line, profile->damage)
		op_note(notes, "warning: %s", *line);
}

static void explain_economies(const struct op_profile *profile, const struct op_notes *notes)
{
	uint32_t shown = profile->economies & ~OP_ECONOMY_PART_TIME;

	OP_EACH (event, profile->events)
		shown = op_is_resource(event->info.kind) ? profile->economies : shown;
	if (!shown)
		return;
	OP_AUTO_FREE char *economies = op_describe_economies(shown);

	op_note(notes,
		"note: for %s the daemon gave up detail to stay within --max-cpu or --max-memory: "
		"%s",
		op_duration_text(OP_MAX(profile->economy_ns, OP_SECOND)).text, economies);
	if (profile->economies & OP_ECONOMY_LOWER_RATE)
		op_note(notes, "  a sample taken at a lower rate counts as several, so totals are "
			       "estimates for the full rate");
	if (shown & OP_ECONOMY_PART_TIME)
		op_note(notes,
			"  what was watched is scaled up to the whole time, so an amount in a "
			"short period may be missing or far too large");
}

struct op_error *op_profile_check_whole(const struct op_profile *profile)
{
	if (!profile->damage.len)
		return NULL;
	return op_remedy(
		op_fail("the session is damaged, so the report lacks what could not be read"),
		"restore the files named above from a backup, or choose a period without them; "
		"opctl --verify lists all the damage");
}

/* Says how to do without copies of stacks, or returns NULL if the unwinder was not recorded. */
static const char *remedy_for_copies(const struct op_profile *profile)
{
	return profile->unwinder == OP_UNWINDER_BPF
		       ? "the BPF unwinder needs a copy only for code that it has yet to learn, so "
			 "a longer recording has fewer of these"
	       : profile->unwinder ? "as root on Linux 6.1 or later, --unwind=bpf needs no copy"
				   : NULL;
}

/* Says why stacks were cut in this way, and how to avoid it. The caller frees the text. */
static char *remedy_for_cut(const struct op_profile *profile, enum op_cut cut)
{
	const char *without_copies = remedy_for_copies(profile);
	bool is_bpf = profile->unwinder == OP_UNWINDER_BPF;

	switch (cut) {
	case OP_CUT_STACK_SIZE:
		return op_format("the stack was deeper than its copy of %u bytes; %s%s",
				 profile->stack_size,
				 without_copies ? without_copies
				 : profile->stack_size < 65000
					 ? "record with a larger --stack-size, up to 64K"
					 : "that is the most that --stack-size allows; build with "
					   "frame pointers and use --unwind=fp",
				 without_copies ? "; --stack-size allows up to 64K" : "");
	case OP_CUT_DEPTH:
		if (is_bpf && profile->stack_depth >= OP_LEAST_DEPTH_WITH_GAP)
			return op_strdup("there were too many frames to walk between two samples; "
					 "record with a lower --frequency");
		return op_format(
			"there were too many frames; record with a larger --callgraph=DEPTH%s",
			profile->stack_size ? "" : " and kernel.perf_event_max_stack");
	case OP_CUT_OVERLOAD:
		return op_strdup(
			"the recorder shortened them to keep up; record with a lower --frequency");
	case OP_CUT_BUDGET:
		return op_strdup("the daemon gave them up to stay within its budget; a larger "
				 "--max-cpu or --max-memory keeps them");
	case OP_CUT_NO_ANSWER:
		return op_strdup("opscope-cfi, which reads unwind information, had failed or was "
				 "too far behind; the log names any failure");
	case OP_CUT_AGED:
		return op_strdup("old stacks were cut to the leaf to make room; a larger "
				 "--max-size keeps them longer");
	case OP_CUT_NOT_TAKEN:
		return op_strdup("these waits have no copy of their stack: a new thread had yet to "
				 "run, an old one's memory could not be read, or threads switched "
				 "too often; for the last, record with a higher --frequency");
	case OP_CUT_NO_STACK:
		if (without_copies)
			return op_format("the callers were on another stack, or beyond a page that "
					 "could not be copied; %s",
					 without_copies);
		return op_strdup("the callers were on another stack, or beyond a page of a large "
				 "local buffer that was never touched; build with frame pointers "
				 "and use --unwind=fp");
	default:
		if (profile->unwinder)
			return op_format("some code had neither unwind information nor a frame "
					 "pointer, was landing an exception, or could not be read; "
					 "build with -fasynchronous-unwind-tables%s",
					 is_bpf ? ""
						: ", and run Java with -XX:+PreserveFramePointer");
		return op_strdup(
			profile->stack_size
				? "some code had neither unwind information nor a frame pointer, "
				  "was a coroutine's entry, or could not be read; for the first, "
				  "build with -fasynchronous-unwind-tables"
				: "some code had no frame pointer; record with --unwind=dwarf");
	}
}

struct cuts {
	uint64_t samples, by_cut[OP_CUT_COUNT]; /* `by_cut[OP_WHOLE]` counts the uncut stacks. */
};

/*
 * Counts the cuts of each event apart, since their samples may differ in unit. The caller frees the
 * array.
 */
static struct cuts *count_cuts(const struct op_profile *profile)
{
	struct cuts *by_event = op_alloc(profile->events.len, sizeof *by_event);

	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		struct cuts *cuts = &by_event[context->event];

		cuts->by_cut[context->cut < OP_CUT_COUNT ? context->cut : OP_CUT_NO_RULE] +=
			row->samples;
		cuts->samples += row->samples;
	}
	return by_event;
}

double *op_profile_cut_percents(const struct op_profile *profile)
{
	OP_AUTO_FREE struct cuts *cuts = count_cuts(profile);
	double *percents = op_alloc(profile->events.len, sizeof *percents);

	for (size_t i = 0; i < profile->events.len; i++)
		percents[i] = op_percent(cuts[i].samples - cuts[i].by_cut[0], cuts[i].samples);
	return percents;
}

static void explain_cuts_of(const struct op_profile *profile, const struct op_event_info *event,
			    const struct cuts *cuts, const struct op_notes *notes)
{
	uint64_t all_cut = cuts->samples - cuts->by_cut[0];
	bool has_several = profile->events.len > 1;

	if (!all_cut)
		return;
	op_note(notes,
		"note: %.2f%% of the stacks%s%s (%" PRIu64 " of %" PRIu64
		"%s%s) are cut, and hang under [truncated]:",
		op_percent(all_cut, cuts->samples), has_several ? " of " : "",
		has_several ? event->name : "", all_cut, cuts->samples,
		op_counts_amounts(event->kind) ? " " : "",
		op_counts_amounts(event->kind) ? op_word_for_samples(event) : "");
	if (profile->is_named)
		op_note(notes, "  opreport --tree on a host says why");
	for (enum op_cut cut = 1; cut < OP_CUT_COUNT && !profile->is_named; cut++) {
		OP_AUTO_FREE char *remedy = remedy_for_cut(profile, cut);

		if (cuts->by_cut[cut])
			op_note(notes, "  %6.2f%%  %s",
				op_percent(cuts->by_cut[cut], cuts->samples), remedy);
	}
}

static void explain_cuts(const struct op_profile *profile, const struct op_notes *notes)
{
	OP_AUTO_FREE struct cuts *by_event = count_cuts(profile);

	for (size_t i = 0; i < profile->events.len; i++)
		explain_cuts_of(profile, &profile->events.at[i].info, &by_event[i], notes);
}

static void explain_pools(const struct op_profile *profile, const struct op_notes *notes)
{
	bool has_pools = false;

	OP_EACH (context, profile->contexts)
		has_pools |= profile->query->group.key == OP_KEY_PROCESS &&
			     op_ends_with(context->owner, OP_POOL_SUFFIX);
	if (has_pools)
		op_note(notes,
			"note: NAME" OP_POOL_SUFFIX
			" stands for several processes, or for one whose PID is unknown%s",
			profile->coverage.has_rollups ? "; --exact keeps more of them apart" : "");
}

static void explain_folding(const struct op_profile *profile, const struct op_notes *notes)
{
	const struct op_coverage *coverage = &profile->coverage;
	const struct op_query *query = profile->query;
	const char *remedy =
		coverage->has_rollups || coverage->thinned_below > 0
			? "a shorter period or --exact gives all the detail that is stored"
			: "a larger --max-size keeps the detail longer";
	OP_AUTO_FREE uint64_t *folded = op_alloc(profile->events.len, sizeof *folded);
	double percent = 0;

	if (!coverage->lacks_addresses)
		return;
	OP_EACH (row, profile->rows)
		if (profile->contexts.at[row->context].is_folded)
			folded[profile->contexts.at[row->context].event] += row->samples;
	for (size_t i = 0; i < profile->events.len; i++)
		percent = OP_MAX(percent, op_percent(folded[i], profile->events.at[i].samples));
	if (percent > 0)
		op_note(notes,
			"note: %.1f%% of the samples are on call paths that had under %g%% of "
			"the machine's samples at the time, and are shown as [folded] under their "
			"nearest common caller; "
			"%s",
			percent,
			100 * OP_MAX(op_is_resource(profile->events.at->info.kind)
					     ? OP_RESOURCE_FOLD_SHARE
					     : OP_FOLD_SHARE,
				     coverage->thinned_below),
			remedy);
	if (coverage->lacks_frames)
		op_note(notes, "note: old history keeps only the default frames of scripts, so "
			       "--frames does not apply to it");
	if (coverage->samples_left_out)
		op_note(notes,
			"warning: %" PRIu64
			" samples are left out, because old history keeps functions and no "
			"addresses; opreport --symbols has them",
			coverage->samples_left_out);
	else if (query->group.depth != OP_DEPTH_IMAGES && !query->group.ignores_places &&
		 !query->group.is_by_address && !op_query_is_brief_timeline(query))
		op_note(notes,
			"note: some samples are known only by function, so they have no "
			"instruction, line or inlined call; %s",
			remedy);
}

/* Notes the first path, if any, under which several different builds are shown. */
static void explain_rebuilds(const struct op_profile *profile, const struct op_notes *notes)
{
	OP_AUTO_FREE OP_VEC(const char *) paths = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_EACH (image, profile->images) {
		size_t before = paths.len;

		if (image->info.kind != OP_IMAGE_ELF || *image->info.path != '/' ||
		    image->shown_as != image - profile->images.at ||
		    OP_INTERN(index, paths, &image->info.path, sizeof image->info.path) == before)
			continue;
		op_note(notes,
			"note: more than one build ran as %s (and perhaps as others); each has "
			"rows of its own",
			image->info.path);
		return;
	}
}

void op_profile_explain_one_event(const struct op_profile *profile, uint32_t event,
				  const struct op_notes *notes)
{
	op_note(notes, "note: this shows one event, %s; choose another with event:NAME",
		profile->events.at[event].info.name);
}

static void explain_events(const struct op_profile *profile, const struct op_notes *notes)
{
	if (profile->has_unshown_events)
		op_profile_explain_one_event(profile, 0, notes);
	OP_EACH (event, profile->events)
		if (op_counts_amounts(event->info.kind) && profile->stack_depth &&
		    profile->stack_depth < FRAMES_OF_A_SLEEP)
			op_note(notes,
				"note: stacks of %u frames may end before the function that "
				"waited; record with a larger --callgraph=DEPTH",
				profile->stack_depth);
}

void op_profile_explain(struct op_profile *profile, const struct op_notes *notes)
{
	if (!op_profile_is_about_time(profile) && profile->coverage.grain)
		op_profile_explain_span(profile, notes);
	else if (!op_profile_is_about_time(profile) && profile->coverage.gaps.len)
		op_note(notes, "note: the recording has gaps; opreport --timeline shows them");
	if (profile->matches_loosely)
		op_note(notes,
			"note: no image has the exact name '%s', so the closest matches are shown",
			profile->query->select.spec.terms[OP_TAG_IMAGE].text);
	explain_events(profile, notes);
	op_profile_explain_resources(profile, notes);
	explain_speed(profile, notes);
	if (profile->skipped_cpus)
		op_note(notes,
			"note: CPU %s was left out of all or part of this recording; see --cpus in "
			"opctl(1)",
			profile->skipped_cpus);
	explain_losses(profile, notes);
	explain_economies(profile, notes);
	explain_folding(profile, notes);
	explain_pools(profile, notes);
	explain_rebuilds(profile, notes);
	if (profile->query->group.depth == OP_DEPTH_STACKS)
		explain_cuts(profile, notes);
	if (profile->query->group.depth != OP_DEPTH_IMAGES)
		op_profile_explain_unnamed(profile, notes);
}
