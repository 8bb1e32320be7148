/* Reads the stacks behind a finding's episodes, and has libexplain descend them. */
#include "libpp/query/resources.h"
#include "libpp/views/amounts.h"
#include "tools/opwhy/opwhy.h"

#include <math.h>

/* Stacks are read for at most this much of an episode, and of the time before it. */
#define LONGEST_NS (5 * OP_MINUTE)
#define MOST_CLUES 8
#define LABEL_SHARE 0.6

/* The actor and the file or waker of a group of samples. The group is named by this entry's index.
 */
struct owner {
	const char *label;
	uint32_t actor, swarm;
};

struct reading {
	struct op_evidence *evidence;
	OP_VEC(struct owner) owners;
	struct op_index index;
	struct timed_query queries[OP_SIDES];
	struct op_profile *profiles[OP_SIDES]; /* One is NULL if it has no samples. */
};

#define ALL_REASONS (~0U)
/* The waits during which a thread may keep others from a lock. */
#define HOLDERS_WAITS                                                                              \
	(OP_BIT(OP_REASON_DISK) | OP_BIT(OP_REASON_NETWORK) | OP_BIT(OP_REASON_PIPE) |             \
	 OP_BIT(OP_REASON_CHILD) | OP_BIT(OP_REASON_TIMER) | OP_BIT(OP_REASON_OTHER))

static char *name_owner(void *context, const struct op_process_info *process, const char *label)
{
	struct reading *reading = context;
	struct op_evidence *evidence = reading->evidence;
	struct owner owner = { label && *label ? op_strings_add(&evidence->strings, label) : NULL,
			       actor_of_process(evidence, process, false),
			       process->pid ? OP_MACHINE
					    : actor_of_process(evidence, process, true) };

	return op_format("%u", OP_INTERN(reading->index, reading->owners, &owner, sizeof owner));
}

static void load(struct reading *reading, const struct subject *subject, enum op_side side,
		 struct op_time_range period)
{
	struct op_query *query = &reading->queries[side].query;

	limit_query(&reading->queries[side], &subject->query, period);
	query->select.with_resources = true;
	query->notes = NULL;
	query->group = (struct op_grouping){
		OP_DEPTH_STACKS,	  OP_MERGE_CPU | OP_MERGE_TID | OP_MERGE_TGID,
		.ignores_places = true,	  .folding = OP_FOLD_IF_LONG,
		.key = OP_KEY_COMMAND,	  .name_group = name_owner,
		.naming_context = reading
	};
	op_failed(op_profile_load(query, &reading->profiles[side]));
}

static enum op_code_rank rank_of(const struct op_profile_image *image)
{
	enum op_wait_rank rank =
		op_wait_rank_of(image->role == OP_SCRIPT_FUNCTION ? NULL : &image->info);

	return rank == OP_RANK_KERNEL	? OP_CODE_KERNEL
	       : rank == OP_RANK_SCRIPT ? OP_CODE_SCRIPT
	       : rank == OP_RANK_C_LIBRARY || !strcmp(image->info.path, "[vdso]") ||
			       op_starts_with(op_base_name(image->info.path), "ld-")
		       ? OP_CODE_LIBRARY
		       : OP_CODE_PROGRAM;
}

static bool begins_interrupt(const char *name)
{
	return op_ends_with(name, "do_softirq") || !strcmp(name, "handle_softirqs") ||
	       !strcmp(name, "handle_irq_event") || !strcmp(name, "hrtimer_interrupt");
}

/*
 * Adds a stack's frames, without its markers. For interrupt time the stack ends at the interrupt's
 * entry, and a stack with no such entry is dropped.
 */
static void add_frames(struct reading *reading, struct op_profile *profile, uint32_t frame,
		       bool is_of_interrupts, struct op_descent *descent)
{
	for (; frame; frame = profile->frames.at[frame - 1].parent) {
		uint32_t number = profile->frames.at[frame - 1].symbol;
		const struct op_profile_symbol *symbol = &profile->symbols.at[number];
		const struct op_profile_image *image = &profile->images.at[symbol->image];
		bool is_code = image->role == OP_NATIVE_CODE || image->role == OP_SCRIPT_FUNCTION ||
			       image->role == OP_WHOLE_FUNCTIONS;
		const char *name = symbol->is.name && is_code
					   ? op_strings_add(&reading->evidence->strings,
							    op_profile_symbol_name(profile, number))
					   : NULL;

		if (image->role != OP_REASON_MARKER && image->role != OP_CUT_MARKER)
			op_descent_add_frame(
				descent,
				(struct op_descent_function){
					name, name ? rank_of(image) : OP_CODE_PROGRAM, number });
		if (is_of_interrupts && name && begins_interrupt(name))
			return;
	}
	descent->stacks.len -= is_of_interrupts;
}

/* Returns the event's number in the profile, or the number of events if it has no such event. */
static uint32_t find_event(const struct op_profile *profile, enum op_event_kind kind)
{
	uint32_t event = 0;

	while (event < profile->events.len && profile->events.at[event].info.kind != kind)
		event++;
	return event;
}

/* Adds the rows with these reasons. `amounts` gets the episode's amount for each owner. */
static void add_side(struct reading *reading, const struct op_series *series, unsigned reasons,
		     enum op_side side, struct op_descent *descent, double *amounts)
{
	struct op_profile *profile = reading->profiles[side];
	uint32_t event = profile ? find_event(profile, shown_by(series->measure).kind) : 0;

	if (!profile)
		return;
	descent->seconds[side] = (double)profile->coverage.recorded_ns / OP_SECOND;
	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];

		if (context->event != event || !(reasons & OP_BIT(context->reason)))
			continue;
		size_t number = strtoul(context->owner, NULL, 10);
		const struct owner *owner = &reading->owners.at[number];
		double amount = op_amount_of(profile, event, row->weight);

		if (series->actor != OP_MACHINE && owner->actor != series->actor &&
		    owner->swarm != series->actor)
			continue;
		amounts[number] += side == OP_DURING ? amount : 0;
		OP_PUSH(descent->stacks,
			{ (uint32_t)descent->frames.len, 0, side, amount,
			  shown_by(series->measure).event ? 0 : (double)row->samples,
			  context->cut != OP_WHOLE });
		add_frames(reading, profile, profile->row_frames[row - profile->rows.at],
			   series->measure == OP_M_INTERRUPTS, descent);
	}
}

/* A wait that has not ended has no waker yet, so a waker needs most of only those that have one. */
static const char *commonest_label(const struct reading *reading, const double *amounts,
				   bool is_waker)
{
	const char *best = NULL;
	double most = 0, all = 0, labelled = 0;

	for (size_t i = 0; i < reading->owners.len; i++) {
		const char *label = reading->owners.at[i].label;
		double sum = 0;

		all += amounts[i];
		labelled += label ? amounts[i] : 0;
		for (size_t j = i; label && amounts[i] > 0 && j < reading->owners.len; j++)
			sum += reading->owners.at[j].label == label ? amounts[j] : 0;
		best = sum > most ? label : best;
		most = fmax(most, sum);
	}
	return most >= LABEL_SHARE * (is_waker ? fmax(labelled, all / 5) : all) ? best : NULL;
}

static const char *source_of(struct reading *reading, const struct op_descent *descent,
			     const char *function)
{
	OP_EACH (known, descent->functions) {
		struct op_location place =
			known->name == function ? op_profile_symbol_location(
							  reading->profiles[OP_DURING], known->tag)
						: (struct op_location){ 0 };
		OP_AUTO_FREE char *text = place.file
						  ? op_format("%s%s%.0u", op_base_name(place.file),
							      place.line ? ":" : "", place.line)
						  : NULL;

		if (text)
			return op_strings_add(&reading->evidence->strings, text);
	}
	return NULL;
}

/* A lock that is held for long is often held by a thread that itself waits for something else. */
static void find_sleeper(struct reading *reading, struct op_clue *clue)
{
	OP_AUTO(op_descent_deinit)
	struct op_descent descent = { .measured_rise = fmin(op_rise_of(&clue->episode), 1) };
	OP_AUTO_FREE double *amounts = op_alloc(reading->owners.len + 1, sizeof *amounts);

	add_side(reading, clue->episode.series, HOLDERS_WAITS, OP_DURING, &descent, amounts);
	add_side(reading, clue->episode.series, HOLDERS_WAITS, OP_USUALLY, &descent, amounts);
	if (descent.seconds[OP_USUALLY] <= 0)
		return;
	struct op_whereabouts where = op_descend(&descent);

	/* A stack that was cut inside the C library does not say where to look. */
	if (where.function && where.rank >= OP_CODE_PROGRAM) {
		clue->sleeper = where.function;
		clue->sleeper_source = source_of(reading, &descent, where.function);
	}
	free(where.path.at);
}

static void descend(struct reading *reading, const struct subject *subject, struct op_clue *clue)
{
	const struct op_episode *episode = &clue->episode;
	enum op_measure measure = op_measure_of(episode);
	unsigned reasons =
		shown_by(measure).reason ? OP_BIT(shown_by(measure).reason) : ALL_REASONS;
	const struct op_profile *during = reading->profiles[OP_DURING];
	OP_AUTO(op_descent_deinit)
	struct op_descent descent = { .measured_rise = op_excess_of(episode) / episode->seconds };
	OP_AUTO_FREE double *amounts = op_alloc(reading->owners.len + 1, sizeof *amounts);

	if (!during || find_event(during, shown_by(measure).kind) == during->events.len) {
		clue->where.end = OP_NO_PROFILE;
		return;
	}
	/* The episode comes first, so that each function's tag is a symbol of that profile. */
	add_side(reading, episode->series, reasons, OP_DURING, &descent, amounts);
	if (measure != OP_M_MEMORY)
		add_side(reading, episode->series, reasons, OP_USUALLY, &descent, amounts);
	/*
	 * With no stacks to compare, the function that is always hottest would seem to be the
	 * cause.
	 */
	if (measure != OP_M_MEMORY && descent.seconds[OP_USUALLY] <= 0 &&
	    episode->usual > episode->value / 4)
		descent.stacks.len = 0;
	clue->where = op_descend(&descent);
	clue->label =
		commonest_label(reading, amounts, shown_by(measure).kind == OP_EVENT_SAMPLED_WAIT);
	if (subject->is_for_fleet && shown_by(measure).kind != OP_EVENT_SAMPLED_WAIT)
		clue->label = NULL;
	if (clue->where.function)
		clue->source = source_of(reading, &descent, clue->where.function);
	if (measure == OP_M_LOCK)
		find_sleeper(reading, clue);
}

static bool has_stacks(const struct op_episode *episode)
{
	enum op_measure measure = op_measure_of(episode);

	return measure == OP_M_INTERRUPTS || (episode->series->actor != OP_MACHINE &&
					      measure != OP_M_FAILURES && measure != OP_M_CPU_WAIT);
}

void read_stacks(const struct subject *subject, struct answer *answer, struct op_finding *finding)
{
	struct reading reading = { .evidence = &answer->evidence };
	struct op_steps before = op_steps_before(
		&answer->evidence, op_cause_of(finding)->series->actor, finding->steps);
	struct op_time_range during = time_of(&answer->evidence, finding->steps);
	uint64_t spare_ns = during.until_wall_ns - during.from_wall_ns;
	size_t count = 0;

	OP_EACH (clue, finding->clues)
		count += has_stacks(&clue->episode);
	if (!count)
		return;
	/* Growth is read whole, since it comes in lumps. */
	spare_ns = op_finding_has(finding, OP_BIT(OP_M_MEMORY))
			   ? 0
			   : spare_ns - OP_MIN(spare_ns, LONGEST_NS);
	during.from_wall_ns += spare_ns / 2;
	during.until_wall_ns -= spare_ns / 2;
	load(&reading, subject, OP_DURING, during);
	if (before.end == before.first && finding->steps.end < answer->evidence.steps.len)
		before = (struct op_steps){ finding->steps.end,
					    (uint32_t)answer->evidence.steps.len };
	if (before.end > before.first) {
		struct op_time_range usually = time_of(&answer->evidence, before);

		usually.from_wall_ns =
			OP_MAX(usually.from_wall_ns + LONGEST_NS, usually.until_wall_ns) -
			LONGEST_NS;
		load(&reading, subject, OP_USUALLY, usually);
	}
	count = 0;
	OP_EACH (clue, finding->clues)
		if (has_stacks(&clue->episode) && count++ < MOST_CLUES)
			descend(&reading, subject, clue);
	for (int side = 0; side < OP_SIDES; side++)
		op_profile_free(reading.profiles[side]);
	free(reading.owners.at);
	free(reading.index.slots);
}
