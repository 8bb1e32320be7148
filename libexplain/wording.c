#include "libexplain/wording.h"

#include "libexplain/weighing.h"
#include "libutil/when.h"

#include <math.h>
#include <stdio.h>

#define CHANGE_LEAD_NS (10 * OP_MINUTE)
#define MOST_CHANGES 4
#define SHOWN_CALLERS 3
#define SHOWN_CALLEES 2

static const struct {
	const char *name, *unit;
	const char *object; /* What a wait was for. */
} measures[OP_M_SYSTEM] = {
	[OP_M_CPU] = { "cpu", "cpus", "" },
	[OP_M_FUNCTION] = { "function", "cpus", "" },
	[OP_M_READ] = { "read", "bytes per second", "" },
	[OP_M_WRITTEN] = { "write", "bytes per second", "" },
	[OP_M_SYNC] = { "sync", "threads", "in syncs" },
	[OP_M_MEMORY] = { "memory", "bytes", "" },
	[OP_M_FAILURES] = { "failures", "per second", "" },
	[OP_M_LOCK] = { "lock", "threads", "for a lock" },
	[OP_M_NETWORK] = { "network", "threads", "for a peer" },
	[OP_M_THROTTLED] = { "throttling", "threads", "for its CPU quota" },
	[OP_M_DISK_WAIT] = { "disk-wait", "threads", "for the disk" },
	[OP_M_CPU_WAIT] = { "cpu-wait", "threads", "for a CPU" },
	[OP_M_STEAL] = { "steal", "share", "" },
	[OP_M_INTERRUPTS] = { "interrupts", "share", "" },
	[OP_M_SWAPPING] = { "swapping", "bytes per second", "" },
	[OP_M_FILLING] = { "disk-space", "bytes", "" },
	[OP_M_CGROUP_THROTTLED] = { "throttling", "share", "" },
	[OP_M_CPU_BUSY] = { "cpu-busy", "share", "" },
	[OP_M_DISK_BUSY] = { "disk-busy", "share", "" },
};

const char *op_measure_name(enum op_measure measure)
{
	return measures[measure].name;
}

const char *op_measure_unit(enum op_measure measure)
{
	return measures[measure].unit;
}

const char *op_kind_of(const struct op_finding *finding)
{
	const struct op_episode *symptom = op_finding_has(
		finding, OP_BIT(OP_M_FILLING) | OP_BIT(OP_M_SWAPPING) | OP_BIT(OP_M_THROTTLED));

	return finding->oom_kill
		       ? "oom-kill"
		       : op_measure_name(op_measure_of(symptom ? symptom : op_cause_of(finding)));
}

/* The text is returned by value, so that a call can stand in an argument list. */
struct words {
	char text[48];
};

static struct words size_of(double bytes)
{
	OP_AUTO_FREE char *size = op_format_size((uint64_t)fmax(bytes, 0));
	struct words words;

	snprintf(words.text, sizeof words.text, "%s", size);
	return words;
}

static struct words seconds_of(double seconds)
{
	struct words words;

	snprintf(words.text, sizeof words.text, "%.*f s", seconds < 9.95 && seconds >= 0.05,
		 seconds);
	return words;
}

/* Returns the machine's busiest CPU or disk during a finding, which may have no episode for it. */
static struct op_episode busiest(const struct op_evidence *evidence,
				 const struct op_finding *finding, enum op_measure measure)
{
	const struct op_episode *known = op_finding_has(finding, OP_BIT(measure));
	struct op_episode best = { 0 };

	OP_EACH (series, evidence->series) {
		if (series->measure != measure)
			continue;
		struct op_episode own = op_measure_episode(evidence, series, finding->steps);

		best = own.value > best.value ? own : best;
	}
	best.usual = known && known->series == best.series ? known->usual : best.usual;
	return best;
}

struct op_episode op_symptom_of(const struct op_evidence *evidence,
				const struct op_finding *finding)
{
	static const enum op_measure first[] = { OP_M_FILLING, OP_M_SWAPPING, OP_M_THROTTLED };
	const struct op_episode *cause = op_cause_of(finding);
	bool is_transfer = OP_BIT(op_measure_of(cause)) & OP_TRANSFERS;

	for (size_t i = 0; i < OP_LEN(first) && !finding->oom_kill; i++)
		if (op_finding_has(finding, OP_BIT(first[i])))
			return *op_finding_has(finding, OP_BIT(first[i]));
	if (!is_transfer && op_measure_of(cause) != OP_M_CPU)
		return *cause;
	struct op_episode busy =
		busiest(evidence, finding, is_transfer ? OP_M_DISK_BUSY : OP_M_CPU_BUSY);

	return busy.series && op_share_of_rise(evidence, cause) >= OP_LEAST_SHARE &&
			       busy.value >= OP_SATURATED && op_rise_of(&busy) >= 0.1
		       ? busy
		       : *cause;
}

static char *describe_actors_symptom(const struct op_evidence *evidence,
				     const struct op_episode *episode)
{
	const struct op_actor *actor = op_actor_of(evidence, episode);
	const char *name = op_actor_name(actor);
	double value = episode->value, usual = episode->usual;
	enum op_measure measure = op_measure_of(episode);

	if (op_is_newcomer(evidence, actor, episode->steps) && measure == OP_M_CPU && usual < 0.005)
		return op_format("%s started, and used %.0f%% of a CPU.", name, 100 * value);
	if (op_is_newcomer(evidence, actor, episode->steps) && measure == OP_M_MEMORY) {
		/* The cause states the growth, so a total that reads otherwise needs its start. */
		if (strcmp(size_of(value).text, size_of(op_rise_of(episode)).text) != 0)
			return op_format("%s started, and grew from %s to %s of memory.", name,
					 size_of(usual).text, size_of(value).text);
		return op_format("%s started, and took %s of memory.", name, size_of(value).text);
	}
	switch (measure) {
	case OP_M_CPU:
		return op_format("%s used %.0f%% of a CPU, and usually uses %.0f%%.", name,
				 100 * value, 100 * usual);
	case OP_M_FUNCTION:
		return op_format("%s spent %.0f%% of a CPU in %s, and usually spends %.0f%%.", name,
				 100 * value, episode->series->name, 100 * usual);
	case OP_M_READ:
	case OP_M_WRITTEN:
		return op_format("%s %s %s a second, and usually %s %s.", name,
				 measure == OP_M_READ ? "read" : "wrote", size_of(value).text,
				 measure == OP_M_READ ? "reads" : "writes", size_of(usual).text);
	case OP_M_MEMORY:
		return op_format("%s grew from %s to %s of memory.", name, size_of(usual).text,
				 size_of(value).text);
	case OP_M_FAILURES:
		return op_format("%s failed %.0f times in a row, and usually does not.", name,
				 op_excess_of(episode));
	default:
		return op_format(
			"%s was %s: on average %.1f threads were waiting %s, against a usual %.1f.",
			name, measure == OP_M_THROTTLED ? "throttled" : "held up", value,
			measures[measure].object, usual);
	}
}

char *op_describe_symptom(const struct op_evidence *evidence, const struct op_finding *finding)
{
	struct op_episode symptom = op_symptom_of(evidence, finding);
	const struct op_series *series = symptom.series;
	double value = 100 * symptom.value, usual = 100 * symptom.usual;

	if (finding->oom_kill)
		return op_format("Memory ran out: %s.", finding->oom_kill->text);
	switch (series->measure) {
	case OP_M_STEAL:
		return op_format(
			"The hypervisor took %.0f%% of the CPUs' time, and usually takes %.0f%%.",
			value, usual);
	case OP_M_INTERRUPTS:
		return op_format(
			"Interrupts took %.0f%% of the CPUs' time, and usually take %.0f%%.", value,
			usual);
	case OP_M_SWAPPING:
		return op_format("The machine was swapping %s a second, and usually swaps %s.",
				 size_of(symptom.value).text, size_of(symptom.usual).text);
	case OP_M_FILLING:
		return op_format(
			"A disk was filling up: %s grew by %s, from %.0f%% to %.0f%% full.",
			series->name, size_of(op_rise_of(&symptom)).text, usual / series->capacity,
			value / series->capacity);
	case OP_M_CGROUP_THROTTLED:
		return op_format("The cgroup %s was throttled for %.0f%% of the time, and usually "
				 "is for %.0f%%.",
				 series->name, value, usual);
	case OP_M_CPU_BUSY:
		return op_format(
			"The CPUs were saturated: they were %.0f%% busy, and are usually %.0f%%.",
			value, usual);
	case OP_M_DISK_BUSY:
		return op_format(
			"The disk was saturated: %s was %.0f%% busy, and is usually %.0f%%.",
			series->name, fmin(value, 100), usual);
	default:
		return describe_actors_symptom(evidence, &symptom);
	}
}

static char *describe_actor(const struct op_actor *actor)
{
	struct op_buffer text = { 0 };

	if (actor->is_kernel)
		return op_format("the kernel thread %s", actor->name);
	op_put_format(&text, "%s%s (", actor->name ? "" : "the short processes of ",
		      op_actor_name(actor));
	if (actor->pid && actor->name)
		op_put_format(&text, "PID %u, ", actor->pid);
	if (actor->name && !strstr(actor->name, actor->job))
		op_put_format(&text, "job %s, ", actor->job);
	if (actor->container || actor->unit)
		op_put_format(&text, "in %s, ", actor->container ? actor->container : actor->unit);
	op_put_format(&text, "user %s)", actor->user);
	return op_buffer_text(&text);
}

char *op_describe_deed(const struct op_clue *clue)
{
	const struct op_episode *episode = &clue->episode;
	double amount = episode->value * episode->seconds,
	       usual = episode->usual * episode->seconds;
	enum op_measure measure = op_measure_of(episode);

	switch (measure) {
	case OP_M_CPU:
	case OP_M_FUNCTION:
		return op_format("used %s of CPU time%s%s, against a usual %s",
				 seconds_of(amount).text, episode->series->name ? " in " : "",
				 episode->series->name ? episode->series->name : "",
				 seconds_of(usual).text);
	case OP_M_READ:
	case OP_M_WRITTEN:
		return op_format("%s %s, against a usual %s",
				 measure == OP_M_READ ? "read" : "wrote", size_of(amount).text,
				 size_of(usual).text);
	case OP_M_MEMORY:
		return op_format("grew by %s", size_of(op_rise_of(episode)).text);
	case OP_M_FAILURES:
		return op_format("failed %.0f times", amount);
	default:
		return op_format("waited %s %s, against a usual %s", seconds_of(amount).text,
				 measures[measure].object, seconds_of(usual).text);
	}
}

/* Returns the program that has most of a swarm's rise in CPU time, or NULL. */
static const char *main_member(const struct op_evidence *evidence, const struct op_episode *cause)
{
	OP_EACH (series, evidence->series) {
		if (series->measure != OP_M_MEMBER || series->actor != cause->series->actor ||
		    op_measure_of(cause) != OP_M_CPU)
			continue;
		struct op_episode own = op_measure_episode(evidence, series, cause->steps);

		if (op_rise_of(&own) >= 0.6 * op_rise_of(cause))
			return series->name;
	}
	return NULL;
}

/*
 * Programs that have just ended can hide the rise of others among the actors, so a share of CPU
 * time is also held to the rise that the machine's own gauge shows.
 */
static double share_to_show(const struct op_evidence *evidence, const struct op_finding *finding)
{
	const struct op_episode *cause = op_cause_of(finding);
	struct op_episode busy = busiest(evidence, finding, OP_M_CPU_BUSY);
	double share = op_share_of_rise(evidence, cause), cpus = op_rise_of(&busy) * evidence->cpus;

	return op_measure_of(cause) == OP_M_CPU && cpus > 0 ? fmin(share, op_rise_of(cause) / cpus)
							    : share;
}

char *op_describe_cause(const struct op_evidence *evidence, const struct op_finding *finding)
{
	const struct op_episode *cause = op_cause_of(finding);
	struct op_buffer text = { 0 };

	if (finding->culprit == OP_MACHINE)
		return NULL;
	const struct op_actor *actor = &evidence->actors.at[finding->culprit];
	OP_AUTO_FREE char *who = describe_actor(actor);
	OP_AUTO_FREE char *deed = op_describe_deed(finding->clues.at);
	bool has_share = op_measure_of(cause) <= OP_M_WRITTEN && !cause->series->name;
	double exits =
		op_rate_in(evidence, op_evidence_find(evidence, OP_M_EXITS, finding->culprit, NULL),
			   cause->steps);

	if (finding->culprit != cause->series->actor)
		return op_format("%s held the lock.", who);
	op_put_format(&text, "%s %s", who, deed);
	if (has_share)
		op_put_format(&text, ": %.0f%% of the machine's rise",
			      100 * share_to_show(evidence, finding));
	if (!actor->name)
		op_put_format(&text, ". There were %.0f of them", exits * cause->seconds);
	if (main_member(evidence, cause))
		op_put_format(&text, ", and most of the time was in %s",
			      main_member(evidence, cause));
	op_put_format(&text, ".");
	return op_buffer_text(&text);
}

char *op_describe_path(const struct op_clue *clue)
{
	const struct op_whereabouts *where = &clue->where;
	struct op_buffer text = { 0 };

	for (size_t i = where->function_at - OP_MIN(where->function_at, SHOWN_CALLERS);
	     i < where->path.len; i++) {
		const char *name = where->path.at[i] ? where->path.at[i] : "[unnamed]";

		if (i < where->function_at && !text.len &&
		    (*name == '_' || !where->path.at[i] || op_starts_with(name, "clone") ||
		     !strcmp(name, "start_thread")))
			continue;
		if (i && !where->path.at[i] && !where->path.at[i - 1])
			continue;
		if (i <= where->function_at + SHOWN_CALLEES || i + 1 == where->path.len)
			op_put_format(&text, "%s%s", text.len ? " > " : "", name);
		else if (i == where->function_at + SHOWN_CALLEES + 1)
			op_put_format(&text, " > ...");
	}
	if (text.len)
		op_put_format(&text, "; %.0f%% is in %s", 100 * where->share, where->function);
	if (clue->source)
		op_put_format(&text, " (%s)", clue->source);
	if (clue->label && OP_BIT(op_measure_of(&clue->episode)) & OP_TRANSFERS)
		op_put_format(&text, "%s file is %s", text.len ? "; the" : "The", clue->label);
	return text.len ? op_buffer_text(&text) : NULL;
}

static const char *limit_without_culprit(const struct op_finding *finding)
{
	switch (op_measure_of(op_cause_of(finding))) {
	case OP_M_STEAL:
		return "The cause is outside this machine: its host ran something else.";
	case OP_M_INTERRUPTS:
		return "Interrupts belong to no process; look at the network's and the disks' "
		       "traffic.";
	case OP_M_MEMORY:
	case OP_M_SWAPPING:
		return "No process was seen to grow then. A limit may have been lowered, or the "
		       "memory was taken too quickly or by the kernel.";
	case OP_M_FILLING:
		return "No one program was seen to write that much.";
	case OP_M_CGROUP_THROTTLED:
		return "The cgroup used up its CPU quota, and no one process in it stands out.";
	case OP_M_DISK_WAIT:
	case OP_M_DISK_BUSY:
		return "No program here used the disk much more than usual, so the device itself "
		       "may have been slow.";
	default:
		return "No one program that was recorded used much more CPU time than usual.";
	}
}

char *op_describe_limit(const struct op_evidence *evidence, const struct op_finding *finding)
{
	static const char *const ends[] = {
		[OP_NOT_DESCENDED] = "Its stacks were not read.",
		[OP_NO_PROFILE] =
			"No stacks were recorded for this; opctl --status says what is watched.",
		[OP_TOO_FEW_SAMPLES] = "Its samples are too few to name a function.",
		[OP_SPREAD_OUT] = "No one function has most of the rise.",
		[OP_UNNAMED_CODE] = "The code has no names; install its debugging symbols.",
	};
	const struct op_clue *cause = finding->clues.at;
	enum op_measure measure = op_measure_of(&cause->episode);

	if (finding->culprit == OP_MACHINE)
		return op_strdup(limit_without_culprit(finding));
	if (finding->culprit != cause->episode.series->actor)
		return op_strdup("What it did meanwhile does not stand out.");
	if (measure == OP_M_NETWORK)
		return op_strdup("The evidence ends at the socket: the peer or the network was "
				 "slow, or it was asked more.");
	if (measure == OP_M_FAILURES)
		return op_strdup(
			"No stack is recorded when a process fails; see its log or its core dump.");
	if (cause->sleeper && cause->sleeper != cause->where.function)
		return op_format(
			"The lock's holder is not recorded. Meanwhile the program also began "
			"to wait in %s%s%s%s, so look there first.",
			cause->sleeper, cause->sleeper_source ? " (" : "",
			cause->sleeper_source ? cause->sleeper_source : "",
			cause->sleeper_source ? ")" : "");
	if (cause->where.end == OP_FUNCTION_FOUND)
		return NULL;
	if (!evidence->actors.at[finding->culprit].name && measure == OP_M_CPU &&
	    !main_member(evidence, &cause->episode))
		return op_strdup("The time is spread over several short programs.");
	return op_strdup(ends[cause->where.end]);
}

static bool concerns(const struct op_evidence *evidence, const struct op_finding *finding,
		     const struct op_change *change)
{
	if (change->type == OP_CHANGE_GENERAL)
		return true;
	OP_EACH (clue, finding->clues)
		if (clue->episode.series->actor != OP_MACHINE &&
		    op_change_is_about(change, op_actor_of(evidence, &clue->episode)))
			return change != finding->oom_kill;
	return false;
}

static char *describe_change(uint64_t wall_ns, const char *text)
{
	return op_format("%.8s %s", op_time_text(wall_ns).text + strlen("2026-12-25 "), text);
}

void op_describe_changes(const struct op_evidence *evidence, const struct op_finding *finding,
			 struct op_list *lines)
{
	size_t start = 0, found = 0;

	if (finding->culprit != OP_MACHINE && op_first_step_of(evidence, finding->culprit) &&
	    evidence->actors.at[finding->culprit].since_wall_ns + CHANGE_LEAD_NS >=
		    evidence->steps.at[finding->steps.first].from_wall_ns) {
		const struct op_actor *actor = &evidence->actors.at[finding->culprit];
		OP_AUTO_FREE char *text = op_format("%s started", op_actor_name(actor));

		OP_PUSH(*lines, describe_change(actor->since_wall_ns, text));
	}
	/* Those that are nearest to the start are kept. */
	for (size_t i = evidence->changes.len; i-- && found < MOST_CHANGES / 2;) {
		const struct op_change *change = &evidence->changes.at[i];

		start = i;
		found += change->wall_ns < evidence->steps.at[finding->steps.first].from_wall_ns &&
			 concerns(evidence, finding, change);
	}
	for (size_t i = start; i < evidence->changes.len && lines->len < MOST_CHANGES; i++) {
		const struct op_change *change = &evidence->changes.at[i];

		if (op_is_near(evidence, change, finding->steps, CHANGE_LEAD_NS) &&
		    concerns(evidence, finding, change))
			OP_PUSH(*lines, describe_change(change->wall_ns, change->text));
	}
}

bool op_is_confident(const struct op_finding *finding)
{
	return finding->culprit != OP_MACHINE &&
	       op_measure_of(op_cause_of(finding)) != OP_M_NETWORK;
}

bool op_is_critical(const struct op_evidence *evidence, const struct op_finding *finding)
{
	struct op_episode symptom = op_symptom_of(evidence, finding);
	enum op_measure measure = op_measure_of(&symptom);

	return finding->is_grave ||
	       (measure >= OP_M_STEAL && measure != OP_M_FILLING && symptom.seconds >= 300);
}
