#include "libexplain/episodes.h"

#include "libutil/clock.h"

#include <math.h>

#define MB ((double)OP_MIB)
/* What is usual is judged by so many of the latest steps outside episodes. */
#define CALM_STEPS 60
#define LEAST_CALM_STEPS 2
#define SPREADS 5 /* A rise must be this many standard deviations of the calm steps. */
#define LEAST_SECONDS 5
/* An episode must have as much excess as one that stays at its floor for so many seconds. */
#define FLOOR_SECONDS 25
#define POINTED_FLOOR_SECONDS 12
#define LONGEST_GAP_NS (5 * OP_MINUTE) /* A longer gap in the recording ends an episode. */
#define LEAST_FAILURES 3
#define FAILURE_GAP_SECONDS 90
#define MOST_NESTING 3

/* A rise must be at least `floor` in each second, and at least `share` of the usual rate. */
static const struct rule {
	double floor, share;
} rules[OP_M_SYSTEM] = {
	[OP_M_CPU] = { 0.08, 0.5 },	  [OP_M_FUNCTION] = { 0.15, 1 },
	[OP_M_READ] = { 4 * MB, 1 },	  [OP_M_WRITTEN] = { 4 * MB, 1 },
	[OP_M_SYNC] = { 0.12, 1 },	  [OP_M_LOCK] = { 0.2, 0.6 },
	[OP_M_NETWORK] = { 0.2, 0.6 },	  [OP_M_THROTTLED] = { 0.1, 0.6 },
	[OP_M_DISK_WAIT] = { 0.04, 0.6 }, [OP_M_CPU_WAIT] = { 0.04, 0.6 },
	[OP_M_STEAL] = { 0.1, 1 },	  [OP_M_INTERRUPTS] = { 0.1, 1 },
	[OP_M_SWAPPING] = { MB, 1 },	  [OP_M_CGROUP_THROTTLED] = { 0.1, 0.6 },
	[OP_M_CPU_BUSY] = { 0.15, 0 },	  [OP_M_DISK_BUSY] = { 0.25, 0 },
};

struct search {
	const struct op_evidence *evidence;
	const struct op_question *question;
	const struct op_series *series;
	struct op_episodes *out;
	double *rates;
};

/* A program that usually does nothing has to do more before that is news. */
static double floor_of(const struct search *search, double usual)
{
	const struct op_series *series = search->series;
	const struct op_evidence *evidence = search->evidence;
	double floor = rules[series->measure].floor;

	if (series->measure == OP_M_CPU && usual < 0.02)
		floor = OP_MIN(0.25 * sqrt(OP_MAX(evidence->cpus / 2, 1)), 0.8);
	if (search->question->is_narrowed && series->actor != OP_MACHINE &&
	    evidence->actors.at[series->actor].is_selected)
		floor /= 2;
	return floor;
}

static double bar_of(const struct search *search, double usual, double spread)
{
	return fmax(fmax(floor_of(search, usual), rules[search->series->measure].share * usual),
		    SPREADS * spread);
}

static bool is_large(const struct search *search, const struct op_episode *episode)
{
	return episode->seconds >= LEAST_SECONDS &&
	       op_excess_of(episode) >=
		       floor_of(search, episode->usual) * (search->question->is_pointed
								   ? POINTED_FLOOR_SECONDS
								   : FLOOR_SECONDS);
}

static int lowest_first(const void *a, const void *b)
{
	return OP_COMPARE(*(const double *)a, *(const double *)b);
}

static double median_of(double *values, size_t count)
{
	qsort(values, count, sizeof *values, lowest_first);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/*
 * The latest calm steps. The spread is the standard deviation that their median deviation implies.
 */
struct calm {
	double rates[CALM_STEPS], seconds, usual, spread;
	size_t count, judged;
};

static void judge(struct calm *calm)
{
	size_t count = OP_MIN(calm->count, CALM_STEPS);
	double values[CALM_STEPS];

	if (calm->judged && calm->count - calm->judged <= count / 12)
		return;
	memcpy(values, calm->rates, sizeof values);
	calm->usual = median_of(values, count);
	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] - calm->usual);
	calm->spread = 1.48 * median_of(values, count);
	calm->judged = calm->count;
}

static bool follows_gap(const struct op_evidence *evidence, size_t step)
{
	return op_distance(evidence->steps.at[step - 1].until_wall_ns,
			   evidence->steps.at[step].from_wall_ns) > LONGEST_GAP_NS;
}

/* An episode goes on through a lull, which may be longer the longer it has lasted. */
static struct op_steps extend(const struct search *search, uint32_t first, struct op_steps within,
			      double level)
{
	struct op_steps run = { first, first + 1 };

	for (uint32_t i = run.end; i < within.end && !follows_gap(search->evidence, i) &&
				   i - run.end <= OP_MIN(1 + (run.end - first) / 5, 4);
	     i++)
		run.end = search->rates[i] >= level ? i + 1 : run.end;
	run.first -= first > within.first && search->rates[first - 1] >= level &&
		     !follows_gap(search->evidence, first);
	return run;
}

static struct op_episode episode_of(const struct op_evidence *evidence,
				    const struct op_series *series, struct op_steps steps,
				    double usual)
{
	return (struct op_episode){ series, steps, op_seconds_in(evidence, steps),
				    op_rate_in(evidence, series, steps), .usual = usual };
}

/* Finds the rises above the median of the calm steps, and then the further rises within those. */
static void scan(const struct search *search, struct op_steps within, unsigned depth)
{
	const struct op_evidence *evidence = search->evidence;
	double least = floor_of(search, 1);
	uint32_t born = op_first_step_of(evidence, search->series->actor);
	struct calm calm = { 0 };

	for (uint32_t i = within.first; i < within.end; i++) {
		if (born > within.first && i == born + OP_SETTLING_STEPS) {
			memcpy(calm.rates, search->rates + born,
			       OP_SETTLING_STEPS * sizeof *calm.rates);
			calm.count = OP_SETTLING_STEPS;
			calm.judged = 0;
		}
		if (calm.count >= LEAST_CALM_STEPS && search->rates[i] >= least)
			judge(&calm);
		double bar = bar_of(search, calm.usual, calm.spread);

		if (calm.judged && search->rates[i] >= calm.usual + bar) {
			struct op_episode episode = episode_of(
				evidence, search->series,
				extend(search, i, within, calm.usual + bar / 2), calm.usual);

			/* A short calm before a long rise may itself have been the exception. */
			if (op_rise_of(&episode) >= 0.75 * bar && is_large(search, &episode) &&
			    calm.seconds >= fmax(fmin(episode.seconds / 5, 600), 8) &&
			    (!depth || calm.count > OP_SETTLING_STEPS)) {
				OP_PUSH(*search->out, episode);
				if (depth < MOST_NESTING)
					scan(search, (struct op_steps){ i + 1, episode.steps.end },
					     depth + 1);
				i = episode.steps.end - 1;
				continue;
			}
		}
		calm.rates[calm.count++ % CALM_STEPS] = search->rates[i];
		calm.seconds += evidence->steps.at[i].seconds;
	}
}

static uint32_t first_measured(const struct search *search)
{
	enum op_measure measure = search->series->measure;
	uint64_t since_ns = search->evidence->waits_since_wall_ns;

	return since_ns && (measure == OP_M_SYNC ||
			    (measure >= OP_M_LOCK && measure <= OP_M_DISK_WAIT))
		       ? (uint32_t)OP_COUNT_UP_TO(search->evidence->steps, since_ns - 1)
		       : 0;
}

static double variance_of_mean(const struct search *search, struct op_steps steps, double mean)
{
	double sum = 0, count = steps.end - steps.first;

	for (size_t i = steps.first; i < steps.end; i++)
		sum += (search->rates[i] - mean) * (search->rates[i] - mean);
	return sum / count / fmax(count - 1, 1);
}

/*
 * Compares the user's period as a whole with the time before it, or else after it. That finds a
 * rise that comes in bursts, or that is small beside the noise of single steps.
 */
static void compare_period(const struct search *search)
{
	struct op_steps period = search->question->period, other = { 0, period.first };
	uint32_t born = op_first_step_of(search->evidence, search->series->actor);

	if (born + OP_SETTLING_STEPS <= period.first)
		other.first = born;
	other.first = OP_MAX(other.first, first_measured(search));
	if (period.first < other.first + LEAST_CALM_STEPS)
		other = (struct op_steps){ period.end, (uint32_t)search->evidence->steps.len };
	if (other.end - other.first < LEAST_CALM_STEPS)
		return;
	struct op_episode episode = episode_of(search->evidence, search->series, period,
					       op_rate_in(search->evidence, search->series, other));
	double spread = sqrt(variance_of_mean(search, period, episode.value) +
			     variance_of_mean(search, other, episode.usual));

	if (op_rise_of(&episode) >= bar_of(search, episode.usual, spread) &&
	    is_large(search, &episode))
		OP_PUSH(*search->out, episode);
}

/* Failures are few and far between, so those that follow each other are taken together. */
static void find_failures(const struct search *search)
{
	const struct op_evidence *evidence = search->evidence;
	const struct op_series *exits =
		op_evidence_find(evidence, OP_M_EXITS, search->series->actor, NULL);

	for (uint32_t i = 0; i < evidence->steps.len; i++) {
		struct op_steps run = { i, i + 1 };

		if (search->rates[i] <= 0)
			continue;
		for (uint32_t next = run.end;
		     next < evidence->steps.len &&
		     op_seconds_in(evidence, (struct op_steps){ run.end, next }) <=
			     FAILURE_GAP_SECONDS;
		     next++)
			run.end = search->rates[next] > 0 ? next + 1 : run.end;
		struct op_episode episode = episode_of(evidence, search->series, run, 0);

		if (op_excess_of(&episode) > LEAST_FAILURES - 0.5 &&
		    episode.value * 4 * FAILURE_GAP_SECONDS >= 1 &&
		    episode.value >= 0.8 * op_rate_in(evidence, exits, run))
			OP_PUSH(*search->out, episode);
		i = run.end;
	}
}

static bool was_killed(const struct op_evidence *evidence, uint32_t actor)
{
	OP_EACH (change, evidence->changes)
		if (change->type == OP_CHANGE_OOM_KILL &&
		    op_change_is_about(change, &evidence->actors.at[actor]))
			return true;
	return false;
}

static double least_growth(const struct search *search, double from, double to)
{
	const struct op_series *series = search->series;
	double size = series->capacity;

	if (series->measure == OP_M_FILLING)
		return size * (to >= 0.8 * size ? 0.03 : 0.15);
	double least = fmin(fmax(0.02 * search->evidence->memory_bytes, 32 * MB), 96 * MB);

	return fmax(to - from < least && was_killed(search->evidence, series->actor) ? 8 * MB
										     : least,
		    from / 4);
}

/* Finds the greatest climb of a level, and then those before and after it. */
static void find_climbs(const struct search *search, struct op_steps within, unsigned depth)
{
	const struct op_series *series = search->series;
	uint32_t low = within.first, first = low, top = low;
	uint32_t born = op_first_step_of(search->evidence, series->actor);

	for (uint32_t i = within.first; i < within.end; i++) {
		/* A file system has no level while it is not mounted. */
		if (op_value_at(series, i) <= op_value_at(series, low) ||
		    (series->measure == OP_M_FILLING && op_value_at(series, low) <= 0))
			low = i;
		if (op_value_at(series, i) - op_value_at(series, low) >
		    op_value_at(series, top) - op_value_at(series, first))
			first = low, top = i;
	}
	double from = op_value_at(series, first), to = op_value_at(series, top);

	if (top == first || to - from < least_growth(search, from, to))
		return;
	struct op_steps earlier = { within.first, first + 1 }, later = { top + 1, within.end };

	/* What a program takes as it starts is not a part of a later leak. */
	if (born > first && born + 1 < top &&
	    op_value_at(series, born) <= from + 0.3 * (to - from)) {
		first = born;
		from = op_value_at(series, born);
	}
	while (op_value_at(series, first + 1) <= from + 0.03 * (to - from))
		first++;
	while (top > first + 1 && op_value_at(series, top - 1) >= to - 0.02 * (to - from))
		top--;
	struct op_steps steps = { first + 1, top + 1 };

	OP_PUSH(*search->out, { series, steps, op_seconds_in(search->evidence, steps), to,
				.usual = op_value_at(series, first) });
	if (depth == 2 * MOST_NESTING)
		return;
	find_climbs(search, earlier, depth + 1);
	find_climbs(search, later, depth + 1);
}

static int earliest_first(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_episode *)a)->steps.first,
			  ((const struct op_episode *)b)->steps.first);
}

/* Episodes are usual if eight are as large, or four that come at regular times. */
static unsigned count_repeats(const struct op_evidence *evidence, const struct op_episode *own,
			      const struct op_episode *all, size_t count)
{
	double shortest = INFINITY, longest = 0;
	const struct op_episode *last = NULL;
	unsigned alike = 0;

	for (const struct op_episode *other = all; other < all + count; other++) {
		if (op_excess_of(other) < op_excess_of(own) / 2)
			continue;
		if (last) {
			double gap =
				op_seconds_in(evidence, (struct op_steps){ last->steps.first,
									   other->steps.first });

			shortest = fmin(shortest, gap);
			longest = fmax(longest, gap);
		}
		last = other;
		alike++;
	}
	return alike >= 8 || (alike >= 4 && longest <= 1.3 * shortest) ? alike : 0;
}

/* An episode that only grazes the period is not in it. */
static bool is_in(struct op_steps steps, struct op_steps period)
{
	uint32_t overlap = op_overlap(steps, period);

	return overlap > 1 ||
	       4 * overlap >= OP_MIN(steps.end - steps.first, period.end - period.first);
}

static bool any_overlaps(const struct op_episodes *episodes, struct op_steps period)
{
	OP_EACH (episode, *episodes)
		if (is_in(episode->steps, period))
			return true;
	return false;
}

/*
 * Whether a program only took up where it or its namesake left off, as after a restart or in a new
 * container. If it does much more than that, the episode's usual value becomes the namesake's.
 */
static bool is_takeover(const struct op_evidence *evidence, struct op_episode *episode)
{
	const struct op_series *own = episode->series;
	bool is_memory = own->measure == OP_M_MEMORY;
	double before = 0;

	if (own->actor == OP_MACHINE || own->measure == OP_M_FAILURES ||
	    episode->usual > episode->value / 5 || (is_memory && was_killed(evidence, own->actor)))
		return false;
	const struct op_actor *actor = &evidence->actors.at[own->actor];

	for (uint32_t i = 0; i < evidence->actors.len; i++) {
		const struct op_actor *other = &evidence->actors.at[i];
		const struct op_series *series =
			op_actor_name(other) == op_actor_name(actor) && other->user == actor->user
				? op_evidence_find(evidence, own->measure, i, own->name)
				: NULL;

		for (size_t step = 0; series && is_memory && step < episode->steps.first; step++)
			before = fmax(before, op_value_at(series, step));
		if (!series || series == own || is_memory)
			continue;
		struct op_episode theirs = op_measure_episode(evidence, series, episode->steps);

		before += theirs.value < theirs.usual / 2 ? -op_rise_of(&theirs) : 0;
	}
	episode->usual += is_memory ? 0 : before;
	return episode->value < (is_memory ? 1.25 : 1.5) * before;
}

double op_share_of_rise(const struct op_evidence *evidence, const struct op_episode *episode)
{
	enum op_measure measure = op_measure_of(episode);
	bool is_transfer = measure == OP_M_READ || measure == OP_M_WRITTEN;
	double others = 0;

	if (measure != OP_M_CPU && !is_transfer)
		return 1;
	OP_EACH (series, evidence->series)
		if (series != episode->series &&
		    (is_transfer ? series->measure == OP_M_READ || series->measure == OP_M_WRITTEN
				 : series->measure == measure)) {
			struct op_episode other =
				op_measure_episode(evidence, series, episode->steps);

			others += op_rise_of(&other);
		}
	return op_rise_of(episode) / (op_rise_of(episode) + fmax(others, 0));
}

void op_find_episodes(const struct op_evidence *evidence, const struct op_question *question,
		      struct op_episodes *out)
{
	struct op_steps all = { 0, (uint32_t)evidence->steps.len };
	OP_AUTO_FREE double *rates = op_alloc(all.end + 1, sizeof *rates);
	OP_AUTO_FREE struct op_episodes own = { 0 };

	OP_EACH (series, evidence->series) {
		const struct search search = { evidence, question, series, &own, rates };

		own.len = 0;
		if (series->measure >= OP_M_SYSTEM)
			continue;
		for (size_t i = 0; i < all.end; i++)
			rates[i] = op_value_at(series, i) / evidence->steps.at[i].seconds;
		if (op_is_level(series->measure)) {
			find_climbs(&search, all, 0);
		} else if (series->measure == OP_M_FAILURES) {
			find_failures(&search);
		} else {
			scan(&search, (struct op_steps){ first_measured(&search), all.end }, 0);
			if (question->is_pointed && !any_overlaps(&own, question->period))
				compare_period(&search);
		}
		OP_SORT(own, earliest_first);
		OP_EACH (episode, own) {
			episode->repeats = count_repeats(evidence, episode, own.at, own.len);
			if (!is_in(episode->steps, question->period) ||
			    is_takeover(evidence, episode))
				continue;
			episode->share = op_share_of_rise(evidence, episode);
			OP_PUSH(*out, *episode);
		}
	}
}

struct op_episode op_measure_episode(const struct op_evidence *evidence,
				     const struct op_series *series, struct op_steps steps)
{
	return episode_of(
		evidence, series, steps,
		op_rate_in(evidence, series,
			   op_steps_before(evidence, series ? series->actor : OP_MACHINE, steps)));
}
