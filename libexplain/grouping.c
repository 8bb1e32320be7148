#include "libexplain/grouping.h"

#include "libexplain/weighing.h"
#include "libutil/text.h"

#include <math.h>

#define LEAST_LONE_WAIT 0.3	/* A wait with no cause is a finding from this many threads on. */
#define LEAST_RUN_SECONDS 0.008 /* A quicker run that fails is most likely a test in a script. */
#define MOST_CPU_WHEN_STUCK 0.05
#define USES_CPU                                                                                   \
	(OP_BIT(OP_M_CPU) | OP_BIT(OP_M_STEAL) | OP_BIT(OP_M_INTERRUPTS) | OP_BIT(OP_M_CPU_BUSY))
#define USES_DISK (OP_TRANSFERS | OP_BIT(OP_M_SWAPPING) | OP_BIT(OP_M_DISK_BUSY))

/* What the functions here work on. */
struct inquiry {
	const struct op_evidence *evidence;
	const struct op_question *question;
	struct op_findings *findings;
};

static bool is_mostly_kernel(const struct op_evidence *evidence, const struct op_episode *cpu)
{
	struct op_episode system = op_measure_beside(evidence, cpu, OP_M_SYSTEM);

	return op_rise_of(&system) >= op_rise_of(cpu) / 2;
}

/* Of one culprit's episodes, the one with the greatest claim is the cause. */
static double claim_of(const struct op_evidence *evidence, const struct op_episode *episode)
{
	enum op_measure measure = op_measure_of(episode);
	double claim = op_intensity_of(evidence, episode);

	/* Transfers and growth cost time in the kernel, which is then no cause of its own. */
	if (measure == OP_M_CPU && op_actor_of(evidence, episode)->name &&
	    is_mostly_kernel(evidence, episode))
		return claim / 5;
	return measure == OP_M_FUNCTION || measure == OP_M_THROTTLED ? claim / 20 : claim;
}

/* Whether two episodes are at the same time, and begin at about the same time. */
static bool coincide(const struct op_episode *a, const struct op_episode *b)
{
	uint32_t one = a->steps.end - a->steps.first, other = b->steps.end - b->steps.first;
	bool has_level = op_is_level(op_measure_of(a)) || op_is_level(op_measure_of(b));

	return 2 * op_overlap(a->steps, b->steps) >= OP_MIN(one, other) &&
	       ((has_level &&
		 4 * OP_MIN(one, other) >= (op_is_level(op_measure_of(a)) ? one : other)) ||
		op_distance(a->steps.first, b->steps.first) <= OP_MAX(OP_MAX(one, other) / 4, 2));
}

static bool is_same_job(const struct op_actor *a, const struct op_actor *b)
{
	return a->job == b->job && a->user == b->user && a->cgroup == b->cgroup;
}

static bool is_new_job(const struct op_evidence *evidence, const struct op_episode *episode)
{
	OP_EACH (actor, evidence->actors)
		if (is_same_job(actor, op_actor_of(evidence, episode)) &&
		    !op_is_newcomer(evidence, actor, episode->steps))
			return false;
	return true;
}

/*
 * Whether the episodes of two actors may share a finding for their job's sake. A wait for a lock
 * may not, since only its waker can tell who caused it. A wait for a peer explains nothing that the
 * rest of the job did, and a program that the user asked about keeps its own finding.
 */
static bool may_join(const struct op_evidence *evidence, const struct op_episode *cause,
		     const struct op_episode *episode)
{
	const struct op_actor *one = op_actor_of(evidence, cause),
			      *other = op_actor_of(evidence, episode);

	return one && other && is_same_job(one, other) && one->is_selected == other->is_selected &&
	       op_measure_of(episode) != OP_M_LOCK && op_measure_of(cause) != OP_M_LOCK &&
	       op_measure_of(cause) != OP_M_NETWORK;
}

/* The programs of a job that has just begun act as one, and so do a script and its swarm. */
static bool act_as_one(const struct op_evidence *evidence, const struct op_episode *a,
		       const struct op_episode *b)
{
	const struct op_actor *one = op_actor_of(evidence, a), *other = op_actor_of(evidence, b);

	if (one == other || !may_join(evidence, a, b))
		return one == other;
	if (one->name && other->name)
		return is_new_job(evidence, a);
	const struct op_episode *named = one->name ? a : b;
	OP_AUTO_FREE char *script = op_memdup(one->job, strcspn(one->job, "("));

	return op_measure_of(named) == OP_M_FAILURES || is_new_job(evidence, a) ||
	       strstr(op_actor_of(evidence, named)->name, op_trim(script));
}

/*
 * Whether a program ran during a job's swarm, and was started by that job: a compiler in a build.
 */
static bool is_part_of_job(const struct op_evidence *evidence, const struct op_episode *part,
			   const struct op_episode *swarm)
{
	const struct op_actor *actor = op_actor_of(evidence, part),
			      *whole = op_actor_of(evidence, swarm);

	return actor && whole && !whole->name && is_same_job(actor, whole) &&
	       op_covers(swarm->steps, part) && op_is_newcomer(evidence, actor, swarm->steps) &&
	       is_new_job(evidence, swarm);
}

static bool joins_swarm(const struct op_evidence *evidence, const struct op_episode *part,
			const struct op_episode *swarm)
{
	return is_part_of_job(evidence, part, swarm) &&
	       (part->series->actor == swarm->series->actor || may_join(evidence, swarm, part));
}

static struct op_finding *open_finding(const struct inquiry *inquiry,
				       const struct op_episode *cause, uint32_t culprit)
{
	OP_PUSH(*inquiry->findings, { .steps = cause->steps, .culprit = culprit });
	op_finding_attach(&inquiry->findings->at[inquiry->findings->len - 1], cause);
	return &inquiry->findings->at[inquiry->findings->len - 1];
}

static double cpu_for_each_failure(const struct op_evidence *evidence,
				   const struct op_episode *failures)
{
	double cpus = op_measure_beside(evidence, failures, OP_M_CPU).value;

	OP_EACH (series, evidence->series)
		if (series->measure == OP_M_MEMBER &&
		    series->name == op_actor_of(evidence, failures)->name)
			cpus += op_rate_in(evidence, series, failures->steps);
	return cpus / failures->value;
}

static bool is_news(const struct op_evidence *evidence, const struct op_episode *episode)
{
	struct op_episode cpu = op_measure_beside(evidence, episode, OP_M_CPU);

	/* A function counts by itself only if it took time from the others. */
	if (op_measure_of(episode) == OP_M_FUNCTION)
		return cpu.usual > cpu.value / 2 &&
		       episode->value / cpu.value - episode->usual / cpu.usual >= 0.25;
	/* Failures that have gone on all along are usual, unless they are crashes. */
	if (op_measure_of(episode) == OP_M_FAILURES)
		return op_has_crashed(evidence, episode) ||
		       (episode->steps.first > 2 && episode->seconds >= 10 &&
			op_excess_of(episode) >= 5 &&
			cpu_for_each_failure(evidence, episode) >= LEAST_RUN_SECONDS &&
			op_seconds_in(evidence, (struct op_steps){ 0, episode->steps.first }) >=
				3 / episode->value);
	/* The recorder's threads wait for its helpers by design, and hold nobody up. */
	if (op_measure_of(episode) >= OP_M_LOCK && op_measure_of(episode) <= OP_M_NETWORK &&
	    !strcmp(op_actor_name(op_actor_of(evidence, episode)), "opscoped"))
		return false;
	/* A new program that is at work may well keep a spare thread parked on a futex. */
	if (op_measure_of(episode) == OP_M_LOCK)
		return !op_is_newcomer(evidence, op_actor_of(evidence, episode), episode->steps) ||
		       cpu.value < MOST_CPU_WHEN_STUCK;
	/* A new client that only listens to its server is not being kept waiting. */
	return op_measure_of(episode) != OP_M_NETWORK ||
	       !op_is_newcomer(evidence, op_actor_of(evidence, episode), episode->steps) ||
	       op_measure_beside(evidence, episode, OP_M_SWITCHES).value >= 1;
}

/* Places what an actor did, or a wait that may be a cause. They come in order of their claims. */
static void place_deed(const struct inquiry *inquiry, const struct op_episode *episode)
{
	if (!is_news(inquiry->evidence, episode))
		return;
	OP_EACH (finding, *inquiry->findings) {
		const struct op_episode *cause = op_cause_of(finding);

		if (joins_swarm(inquiry->evidence, episode, cause) ||
		    (coincide(cause, episode) && act_as_one(inquiry->evidence, cause, episode))) {
			OP_PUSH(finding->clues,
				{ *episode, .is_of_same_job = episode->series->actor !=
							      cause->series->actor });
			return;
		}
	}
	open_finding(inquiry, episode, episode->series->actor);
}

static bool manages_memory(const struct op_actor *actor)
{
	return strstr(actor->name, "kswapd") || strstr(actor->name, "kcompactd") ||
	       strstr(actor->name, "khugepaged");
}

/*
 * A cause must be large enough for its effect. A kernel thread that is only a symptom is no cause.
 */
static bool may_explain(const struct op_evidence *evidence, const struct op_finding *finding,
			const struct op_clue *clue, const struct op_episode *effect)
{
	const struct op_episode *cause = &clue->episode;
	const struct op_actor *actor = op_actor_of(evidence, cause),
			      *affected = op_actor_of(evidence, effect);

	/* Time in syncs may be only a wait, so it is a cause only in the culprit itself. */
	if (op_measure_of(cause) == OP_M_SYNC && clue->is_of_same_job)
		return false;
	if (op_measure_of(cause) == OP_M_MEMORY && affected)
		return affected->is_kernel && manages_memory(affected);
	if (op_measure_of(cause) == OP_M_MEMORY)
		return op_rise_of(cause) >=
		       fmin(evidence->memory_bytes / 5, op_excess_of(effect) / 5);
	return cause->share >= OP_LEAST_SHARE &&
	       (!actor || !actor->is_kernel || clue == finding->clues.at);
}

/* Returns the finding with the strongest episode of these measures that covers an effect. */
static struct op_finding *find_cause(const struct inquiry *inquiry, unsigned measures,
				     const struct op_episode *effect)
{
	struct op_finding *best = NULL;
	double strongest = 0;

	OP_EACH (finding, *inquiry->findings)
		OP_EACH (clue, finding->clues) {
			const struct op_episode *cause = &clue->episode;
			struct op_steps steps = cause->steps;
			double strength = op_intensity_of(inquiry->evidence, cause) *
					  (op_overlap(steps, effect->steps) + 0.5) /
					  fmax(steps.end - steps.first,
					       effect->steps.end - effect->steps.first);

			/* Memory that has grown goes on being short. */
			bool is_timely = op_measure_of(cause) == OP_M_MEMORY
						 ? effect->steps.first <= steps.end + 2 &&
							   effect->steps.end > steps.first
						 : op_covers(steps, effect);

			if (measures & OP_BIT(op_measure_of(cause)) && is_timely &&
			    strength > strongest && cause->series != effect->series &&
			    !op_is_effect(finding, clue) &&
			    may_explain(inquiry->evidence, finding, clue, effect)) {
				strongest = strength;
				best = finding;
			}
		}
	return best;
}

/*
 * Returns the one actor's writes that are between these multiples of a disk's growth, if there is
 * one.
 */
static struct op_episode only_writes(const struct op_evidence *evidence,
				     const struct op_episode *filling, double least, double most)
{
	struct op_episode found = { 0 };

	OP_EACH (series, evidence->series) {
		/* A kernel thread only passes on what others have written, as for a loop device. */
		if (series->measure != OP_M_WRITTEN || evidence->actors.at[series->actor].is_kernel)
			continue;
		struct op_episode own = op_measure_episode(evidence, series, filling->steps);
		double share = op_excess_of(&own) / op_excess_of(filling);

		if (share >= least && share <= most && found.series)
			return (struct op_episode){ 0 };
		found = share >= least && share <= most ? own : found;
	}
	return found;
}

/* The writer's file is checked against the file system later, when the stacks have been read. */
static struct op_finding *find_writer(const struct inquiry *inquiry,
				      const struct op_episode *filling)
{
	struct op_episode writes = only_writes(inquiry->evidence, filling, 0.6, 1.5);

	writes = writes.series ? writes : only_writes(inquiry->evidence, filling, 0.6, INFINITY);
	OP_EACH (finding, *inquiry->findings)
		if (writes.series && finding->culprit == writes.series->actor &&
		    op_overlap(finding->steps, writes.steps) &&
		    op_finding_has(finding, OP_BIT(OP_M_WRITTEN)))
			return finding;
	return writes.series ? open_finding(inquiry, &writes, writes.series->actor) : NULL;
}

/* Places the state of a part of the machine, or the work of a kernel thread. */
static void place_symptom(const struct inquiry *inquiry, const struct op_episode *episode)
{
	enum op_measure measure = op_measure_of(episode);
	unsigned causes = measure == OP_M_SWAPPING	     ? OP_BIT(OP_M_MEMORY)
			  : measure == OP_M_CGROUP_THROTTLED ? OP_BIT(OP_M_THROTTLED)
			  : measure == OP_M_CPU_BUSY	     ? USES_CPU
			  : measure == OP_M_DISK_BUSY	     ? USES_DISK
			  : measure == OP_M_STEAL	     ? 0
			  : measure == OP_M_INTERRUPTS
				  ? OP_TRANSFERS
				  : USES_DISK | OP_BIT(OP_M_MEMORY) | OP_BIT(OP_M_INTERRUPTS);
	struct op_finding *finding = measure == OP_M_FILLING ? find_writer(inquiry, episode)
							     : find_cause(inquiry, causes, episode);

	/* A program that keeps the kernel busy also makes work for its threads and interrupts. */
	if (!finding && (measure == OP_M_INTERRUPTS || measure < OP_M_STEAL)) {
		finding = find_cause(inquiry, OP_BIT(OP_M_CPU), episode);
		if (finding &&
		    !is_mostly_kernel(inquiry->evidence, op_finding_has(finding, OP_BIT(OP_M_CPU))))
			finding = NULL;
	}
	if (finding)
		op_finding_attach(finding, episode);
	else if (measure < OP_M_STEAL ? measure == OP_M_CPU
				      : measure < OP_M_CPU_BUSY || episode->value >= OP_SATURATED)
		open_finding(inquiry, episode, episode->series->actor);
}

/* Places a wait for a CPU or for the disk. */
static void place_victim(const struct inquiry *inquiry, const struct op_episode *episode)
{
	const struct op_actor *actor = op_actor_of(inquiry->evidence, episode);
	bool is_for_cpu = op_measure_of(episode) == OP_M_CPU_WAIT;
	struct op_finding *finding = NULL;

	OP_EACH (own, *inquiry->findings)
		if (own->culprit == episode->series->actor && op_covers(own->steps, episode) &&
		    op_finding_has(own, is_for_cpu ? OP_BIT(OP_M_CPU) | OP_BIT(OP_M_THROTTLED)
						   : OP_TRANSFERS))
			return;
	finding = find_cause(inquiry, is_for_cpu ? USES_CPU : USES_DISK, episode);
	if (!finding)
		finding = find_cause(inquiry, is_for_cpu ? OP_BIT(OP_M_CGROUP_THROTTLED) : 0,
				     episode);
	OP_EACH (lone, *inquiry->findings)
		if (!finding && op_measure_of(op_cause_of(lone)) == op_measure_of(episode) &&
		    op_covers(lone->steps, episode))
			finding = lone;
	if (actor->is_kernel || op_is_newcomer(inquiry->evidence, actor, episode->steps) ||
	    (finding && is_part_of_job(inquiry->evidence, episode, op_cause_of(finding))))
		return;
	if (finding)
		op_finding_attach(finding, episode);
	else if (op_rise_of(episode) >= LEAST_LONE_WAIT ||
		 (inquiry->question->is_narrowed && actor->is_selected))
		open_finding(inquiry, episode, OP_MACHINE);
}

/* Returns the rise of the waits that a finding has caused: those of one actor, or of the others. */
static double waits_caused(const struct op_finding *finding, uint32_t actor, bool are_own)
{
	double sum = 0;

	OP_EACH (clue, finding->clues)
		if (op_is_effect(finding, clue) &&
		    (clue->episode.series->actor == actor) == are_own)
			sum += op_rise_of(&clue->episode);
	return sum;
}

/* Whether one finding is only a consequence of another, whose time covers it. */
static bool follows_from(const struct op_evidence *evidence, const struct op_finding *effect,
			 const struct op_finding *cause)
{
	const struct op_episode *own = op_cause_of(effect), *other = op_cause_of(cause);
	const struct op_episode *swapping = op_finding_has(cause, OP_BIT(OP_M_SWAPPING));
	struct op_episode switches = op_measure_beside(evidence, own, OP_M_SWITCHES);
	bool is_newcomer = op_is_newcomer(evidence, op_actor_of(evidence, own), own->steps);

	switch (op_measure_of(own)) {
	case OP_M_READ: /* What is swapped in counts as read. */
		return swapping && op_covers(swapping->steps, own) &&
		       op_rise_of(own) <= 2 * swapping->value;
	case OP_M_SYNC: /* It syncs no more than usual, but each sync takes longer. */
		return !is_newcomer && op_covers(cause->steps, own) &&
		       op_finding_has(cause, USES_DISK) && switches.value < 1.5 * switches.usual &&
		       !op_finding_has(effect, OP_BIT(OP_M_WRITTEN));
	case OP_M_NETWORK: /* A server that was there before got slower at just that time. */
		if (cause->culprit != OP_MACHINE && op_measure_of(other) != OP_M_NETWORK &&
		    op_covers(own->steps, other) && op_covers(other->steps, own) &&
		    op_measure_beside(evidence, other, OP_M_SWITCHES).usual >=
			    fmax(switches.usual / 4, 1) &&
		    !op_is_newcomer(evidence, op_actor_of(evidence, other), other->steps))
			return true;
		if (op_covers(cause->steps, own) &&
		    waits_caused(cause, effect->culprit, false) >= op_rise_of(own))
			return true;
		/* fall through */
	case OP_M_LOCK: /* The thread that the others wait for is itself kept waiting. */
		return op_covers(cause->steps, own) &&
		       waits_caused(cause, effect->culprit, true) >= op_rise_of(own) / 2;
	default:
		return false;
	}
}

static void absorb_consequences(const struct op_evidence *evidence, struct op_findings *findings)
{
	for (size_t i = findings->len; i--;)
		OP_EACH (cause, *findings) {
			struct op_finding *effect = &findings->at[i];

			if (cause == effect || !cause->clues.len || !effect->clues.len ||
			    effect->culprit == OP_MACHINE || effect->oom_kill)
				continue;
			bool is_part =
				joins_swarm(evidence, op_cause_of(effect), op_cause_of(cause));

			if (is_part || follows_from(evidence, effect, cause))
				op_finding_absorb(cause, effect, is_part);
		}
}

static void lead_with(struct op_finding *finding, const struct op_episode *episode)
{
	struct op_clue *clue = (struct op_clue *)episode;

	OP_EACH (former, finding->clues)
		if (former->episode.series->actor == finding->culprit)
			former->is_of_same_job = clue->is_of_same_job;
	struct op_clue first = *finding->clues.at;

	*finding->clues.at = *clue;
	*clue = first;
	finding->steps = op_cause_of(finding)->steps;
	finding->culprit = op_cause_of(finding)->series->actor;
}

/* Another process's growth explains a kill in the same service, or on a machine that was full. */
static bool is_to_blame_for_kill(const struct op_evidence *evidence,
				 const struct op_episode *growth, const struct op_change *kill)
{
	const struct op_actor *actor = op_actor_of(evidence, growth);
	OP_AUTO_FREE char *place = op_format(", in %s)", actor->container ? actor->container
							 : actor->unit	  ? actor->unit
									  : "");
	double held = 0;

	OP_EACH (series, evidence->series)
		held += series->measure == OP_M_MEMORY ? op_value_at(series, growth->steps.end - 1)
						       : 0;
	return strstr(kill->text, place) || (op_rise_of(growth) >= evidence->memory_bytes / 5 &&
					     held >= 0.7 * evidence->memory_bytes);
}

/* The process that the kernel kills need not be the one that took the memory. */
static void place_oom_kill(const struct inquiry *inquiry, const struct op_change *kill)
{
	static const struct op_series unexplained = { .measure = OP_M_MEMORY, .actor = OP_MACHINE };
	const struct op_evidence *evidence = inquiry->evidence;
	const struct op_episode *best = NULL;
	struct op_finding *cause = NULL;
	uint32_t step = inquiry->question->period.first;

	while (step + 1 < inquiry->question->period.end &&
	       evidence->steps.at[step].until_wall_ns < kill->wall_ns)
		step++;
	OP_EACH (finding, *inquiry->findings) {
		const struct op_episode *growth = op_finding_has(finding, OP_BIT(OP_M_MEMORY));

		if (growth && step >= growth->steps.first &&
		    step <= OP_MAX(growth->steps.end, finding->steps.end) + 1 +
				    (growth->steps.end - growth->steps.first) / 10 &&
		    (!op_actor_of(evidence, growth) ||
		     op_change_is_about(kill, op_actor_of(evidence, growth)) ||
		     is_to_blame_for_kill(evidence, growth, kill)) &&
		    (!best || op_rise_of(growth) > op_rise_of(best))) {
			best = growth;
			cause = finding;
		}
	}
	if (cause)
		lead_with(cause, best);
	else
		cause = open_finding(
			inquiry,
			&(struct op_episode){ &unexplained,
					      { step, step + 1 },
					      .seconds = evidence->steps.at[step].seconds },
			OP_MACHINE);
	cause->oom_kill = cause->oom_kill ? cause->oom_kill : kill;
	cause->steps.end = OP_MAX(cause->steps.end, step + 1);
}

static bool concerns_selection(const struct op_evidence *evidence, const struct op_finding *finding)
{
	OP_EACH (clue, finding->clues)
		if (op_actor_of(evidence, &clue->episode) &&
		    op_actor_of(evidence, &clue->episode)->is_selected)
			return true;
	OP_EACH (actor, evidence->actors)
		if (actor->is_selected && finding->oom_kill &&
		    op_change_is_about(finding->oom_kill, actor))
			return true;
	return false;
}

/* What lies mostly outside the user's period is less likely to be what they noticed. */
static double fit_of(struct op_steps steps, struct op_steps period)
{
	double inside = (op_overlap(steps, period) + 1.0) / (steps.end - steps.first + 1);

	return fmax(inside * inside, 0.1);
}

struct claimed {
	double claim;
	const struct op_episode *episode;
};

/* Deeds come first, then symptoms in the order of their measures, and then the victims. */
static int stage_of(const struct op_evidence *evidence, const struct op_episode *episode)
{
	enum op_measure measure = op_measure_of(episode);

	if (measure == OP_M_DISK_WAIT || measure == OP_M_CPU_WAIT)
		return 4;
	if (measure >= OP_M_STEAL)
		return measure >= OP_M_CPU_BUSY ? 3 : 1;
	return op_actor_of(evidence, episode)->is_kernel ? 2 : 0;
}

static int greatest_claim_first(const void *a, const void *b)
{
	return OP_COMPARE(((const struct claimed *)b)->claim, ((const struct claimed *)a)->claim);
}

void op_make_findings(const struct op_evidence *evidence, const struct op_question *question,
		      struct op_findings *findings)
{
	static void (*const placers[])(const struct inquiry *, const struct op_episode *) = {
		place_deed, place_symptom, place_symptom, place_symptom, place_victim
	};
	const struct inquiry inquiry = { evidence, question, findings };
	OP_AUTO_FREE struct op_episodes episodes = { 0 };
	OP_AUTO_FREE OP_VEC(struct claimed) order = { 0 };

	op_find_episodes(evidence, question, &episodes);
	OP_EACH (episode, episodes)
		OP_PUSH(order, { claim_of(evidence, episode), episode });
	OP_SORT(order, greatest_claim_first);
	for (int stage = 0; stage < (int)OP_LEN(placers); stage++)
		OP_EACH (next, order)
			if (stage_of(evidence, next->episode) == stage)
				placers[stage](&inquiry, next->episode);
	OP_EACH (change, evidence->changes)
		if (change->type == OP_CHANGE_OOM_KILL &&
		    op_is_near(evidence, change, question->period, 0))
			place_oom_kill(&inquiry, change);
	absorb_consequences(evidence, findings);
	OP_EACH (finding, *findings) {
		finding->fit = question->is_pointed ? fit_of(finding->steps, question->period) : 1;
		if (question->is_narrowed && !concerns_selection(evidence, finding))
			op_finding_deinit(finding);
	}
	op_rank_findings(evidence, findings);
}
