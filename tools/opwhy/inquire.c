/* Chooses what to read for a question, and takes it from evidence to findings. */
#include "libexplain/grouping.h"
#include "libexplain/revision.h"
#include "libutil/when.h"
#include "tools/opwhy/opwhy.h"

#define LEAST_BASELINE_NS (30 * OP_MINUTE)
#define BASELINE_LENGTHS 4
#define EARLIER_DAYS 3
#define ROUTINE_SLACK_NS (15 * OP_MINUTE) /* A nightly job may be this early or late. */
#define LONGEST_ROUTINE_NS (4 * OP_HOUR)
#define SHORTEST_NS (20 * OP_SECOND)
#define MOST_SAMPLES 2e7
#define STEADILY_SHORT 0.9 /* CPUs or a disk that are always this busy get a note. */

void answer_deinit(struct answer *answer)
{
	op_findings_deinit(&answer->findings);
	op_findings_deinit(&answer->usual);
	op_evidence_deinit(&answer->evidence);
	op_list_deinit(&answer->notes);
	op_profile_free(answer->profile);
	*answer = (struct answer){ 0 };
}

static uint64_t earlier(uint64_t wall_ns, uint64_t by_ns)
{
	return wall_ns - OP_MIN(wall_ns, by_ns);
}

/* A step that only touches the period is outside it. */
static struct op_steps steps_in(const struct op_evidence *evidence, struct op_time_range period)
{
	struct op_steps steps = { 0 };

	for (uint32_t i = 0; i < evidence->steps.len; i++)
		if (evidence->steps.at[i].until_wall_ns > period.from_wall_ns + OP_SEAMLESS_NS &&
		    evidence->steps.at[i].from_wall_ns + OP_SEAMLESS_NS < period.until_wall_ns)
			steps = (struct op_steps){ steps.end ? steps.first : i, i + 1 };
	return steps;
}

/* What one look at the history covers. */
struct look {
	struct op_time_range period, stored;
	uint64_t lead_ns; /* So much is read before the period, and a quarter of that after it. */
	bool is_pointed;
	double samples_a_second;
};

static struct op_error *take_look(const struct subject *subject, struct look look,
				  struct answer *answer)
{
	struct op_time_range read = { OP_MAX(earlier(look.period.from_wall_ns, look.lead_ns),
					     look.stored.from_wall_ns),
				      OP_MIN(look.period.until_wall_ns + look.lead_ns / 4,
					     look.stored.until_wall_ns + OP_SECOND) };

	answer->lacks_functions = look.samples_a_second *
					  (double)(read.until_wall_ns - read.from_wall_ns) /
					  OP_SECOND >
				  MOST_SAMPLES;
	OP_TRY(gather(subject, read, answer));
	answer->question = (struct op_question){ steps_in(&answer->evidence, look.period),
						 look.is_pointed, subject->is_narrowed };
	if (!answer->question.period.end)
		return op_remedy(op_fail("no metrics were recorded from %s to %s",
					 op_time_text(look.period.from_wall_ns).text,
					 op_time_text(look.period.until_wall_ns).text),
				 "opreport%s --sessions shows what is stored", subject->arguments);
	op_make_findings(&answer->evidence, &answer->question, &answer->findings);
	return NULL;
}

static bool is_alike(const struct answer *answer, const struct op_finding *finding,
		     const struct answer *past)
{
	const struct op_episode *cause = op_cause_of(finding);

	OP_EACH (other, past->findings) {
		const struct op_episode *same = op_finding_has(other, OP_BIT(op_measure_of(cause)));

		if (!same || op_excess_of(same) < op_excess_of(cause) / 2 ||
		    (other->culprit == OP_MACHINE) != (finding->culprit == OP_MACHINE))
			continue;
		if (finding->culprit == OP_MACHINE ||
		    !strcmp(op_actor_name(&answer->evidence.actors.at[finding->culprit]),
			    op_actor_name(&past->evidence.actors.at[other->culprit])))
			return true;
	}
	return false;
}

/* Asks the same question about the same time of day, on each of the days before. */
static void compare_days(const struct subject *subject, struct op_time_range stored,
			 const struct answer *answer, struct op_finding *finding)
{
	struct op_time_range span = time_of(&answer->evidence, finding->steps);

	for (uint64_t day = 1;
	     day <= EARLIER_DAYS && span.until_wall_ns - span.from_wall_ns <= LONGEST_ROUTINE_NS &&
	     finding->days_known - finding->days_alike < 2 && finding->days_alike < 2;
	     day++) {
		OP_AUTO(answer_deinit) struct answer past = { 0 };
		/* Clocks may have been changed for the summer meanwhile. */
		uint64_t back_ns =
			day * OP_DAY +
			(uint64_t)(op_zone_offset_ns(earlier(span.from_wall_ns, day * OP_DAY)) -
				   op_zone_offset_ns(span.from_wall_ns));
		struct look look = { { earlier(span.from_wall_ns, back_ns + ROUTINE_SLACK_NS),
				       earlier(span.until_wall_ns + ROUTINE_SLACK_NS, back_ns) },
				     stored,
				     LEAST_BASELINE_NS,
				     true,
				     op_measure_of(op_cause_of(finding)) == OP_M_FUNCTION
					     ? 0
					     : MOST_SAMPLES };

		if (look.period.until_wall_ns <= stored.from_wall_ns ||
		    op_failed(take_look(subject, look, &past)))
			continue;
		finding->days_known++;
		finding->days_alike += is_alike(answer, finding, &past);
	}
}

static bool lists_series(const struct op_findings *findings, const struct op_series *series)
{
	OP_EACH (finding, *findings)
		if (op_cause_of(finding)->series == series)
			return true;
	return false;
}

/* Moves what is usual out of the findings, and keeps only the first of each. */
static void set_usual_apart(struct answer *answer)
{
	OP_EACH (finding, answer->findings) {
		if (!op_is_usual(finding))
			continue;
		if (lists_series(&answer->usual, op_cause_of(finding)->series))
			op_finding_deinit(finding);
		else
			OP_PUSH(answer->usual, *finding);
		*finding = (struct op_finding){ 0 };
	}
	op_revise_findings(&answer->evidence, &answer->findings);
}

/* Only the findings that will be shown are worth reading stacks for. Some may then be dropped. */
static void complete(const struct subject *subject, struct op_time_range stored, size_t most,
		     struct answer *answer)
{
	struct op_findings *findings = &answer->findings;

	for (size_t i = 0; i < findings->len && i < most;) {
		if (findings->at[i++].is_examined)
			continue;
		findings->at[i - 1].is_examined = true;
		read_stacks(subject, answer, &findings->at[i - 1]);
		compare_days(subject, stored, answer, &findings->at[i - 1]);
		op_revise_findings(&answer->evidence, findings);
		i = 0;
	}
	for (; findings->len > most; answer->left_out++)
		op_finding_deinit(&findings->at[--findings->len]);
}

static void note_steady_shortage(struct answer *answer)
{
	OP_EACH (series, answer->evidence.series) {
		double busy = op_rate_in(&answer->evidence, series, answer->question.period);

		if (series->measure >= OP_M_CPU_BUSY && series->measure <= OP_M_DISK_BUSY &&
		    busy >= STEADILY_SHORT)
			OP_PUSH(answer->notes,
				op_format("%s %s %.0f%% busy, but no more so than before; opstat "
					  "--by=job shows who used %s.",
					  series->name ? series->name : "The CPUs",
					  series->name ? "was" : "were", OP_MIN(100 * busy, 100),
					  series->name ? "it" : "them"));
	}
}

static bool is_too_short(const struct op_evidence *evidence)
{
	struct op_steps all = { 0, (uint32_t)evidence->steps.len };

	return all.end < 3 || op_seconds_in(evidence, all) * OP_SECOND < SHORTEST_NS;
}

/* The milder economies take nothing from a finding, so they get no note. */
static void note_economies(struct answer *answer)
{
	static const struct {
		uint32_t economies;
		const char *loss;
	} losses[] = {
		{ OP_ECONOMY_NO_NEW_RULES | OP_ECONOMY_SHORT_STACKS | OP_ECONOMY_SOME_STACKS,
		  "Some stacks are cut." },
		{ OP_ECONOMY_LOWER_RATE, "There are fewer samples." },
		{ OP_ECONOMY_PART_TIME, "Memory, I/O or waits were watched only now and then, so "
					"their functions, their shares and the times of waits are "
					"rough estimates." },
	};
	struct op_buffer text = { 0 };

	for (size_t i = 0; i < OP_LEN(losses); i++)
		if (answer->profile->economies & losses[i].economies)
			op_put_format(&text, "%s %s",
				      text.len ? ""
					       : "For a part of this time the recording gave up "
						 "detail to keep to its budget.",
				      losses[i].loss);
	if (text.len)
		OP_PUSH(answer->notes, op_buffer_text(&text));
}

static void add_notes(struct answer *answer, struct op_time_range period)
{
	const struct op_profile *profile = answer->profile;
	bool has_waits = false;

	OP_EACH (event, profile->events)
		has_waits |= event->info.kind == OP_EVENT_SAMPLED_WAIT;
	if (!has_waits)
		op_list_add(&answer->notes, "Waits were not recorded, so a lock or a slow peer "
					    "cannot be seen; opctl --status says what is watched.");
	if (profile->skipped_cpus)
		OP_PUSH(answer->notes,
			op_format("No samples were taken on CPU %s, so what ran there has no "
				  "functions; the setting cpus chooses them.",
				  profile->skipped_cpus));
	if (answer->lacks_functions)
		op_list_add(&answer->notes,
			    "This period has too many samples to look for time that only moved "
			    "between a program's functions; a shorter one has that too.");
	if (is_too_short(&answer->evidence))
		op_list_add(&answer->notes, "There is too little history to know what is usual; "
					    "ask again in a minute.");
	if (answer->findings.len)
		note_economies(answer);
	OP_EACH (gap, profile->coverage.gaps)
		if (gap->until_wall_ns > period.from_wall_ns &&
		    gap->from_wall_ns < period.until_wall_ns &&
		    gap->until_wall_ns - gap->from_wall_ns >= SHORTEST_NS && answer->notes.len < 8)
			OP_PUSH(answer->notes, op_format("Nothing was recorded from %s to %s.",
							 op_time_text(gap->from_wall_ns).text,
							 op_time_text(gap->until_wall_ns).text));
	OP_EACH (line, profile->damage)
		OP_PUSH(answer->notes, op_format("Some of the history is damaged: %s", *line));
	if (!answer->findings.len)
		note_steady_shortage(answer);
}

static struct op_error *check_selection(const struct subject *subject, const struct answer *answer)
{
	OP_EACH (actor, answer->evidence.actors)
		if (actor->is_selected)
			return NULL;
	for (enum op_tag tag = 0; subject->is_narrowed && tag < OP_TAG_SESSION; tag++)
		if (subject->narrowing.terms[tag].text)
			return op_remedy(
				op_fail("no process of that time matches '%s'",
					subject->narrowing.terms[tag].text),
				"opstat%s --by=command shows what there is, and so does --by=unit",
				subject->arguments);
	return NULL;
}

static struct op_error *choose_period(const struct subject *subject, struct asking asking,
				      struct look *look)
{
	const struct op_term *terms = subject->query.select.spec.terms;
	uint64_t now_ns = subject->query.select.now_wall_ns;
	struct op_extent_in_time extent;

	OP_TRY(op_query_extent(&subject->query, &extent));
	uint64_t end_ns = OP_MIN(extent.asked.until_wall_ns, extent.stored.until_wall_ns);
	uint64_t start_ns = extent.asked.from_wall_ns
				    ? extent.asked.from_wall_ns
				    : earlier(end_ns, asking.is_check ? CHECK_NS : OP_DAY);

	if (end_ns <= OP_MAX(start_ns, extent.stored.from_wall_ns) ||
	    (asking.is_check && !terms[OP_TAG_UNTIL].text && !terms[OP_TAG_ARCHIVE].text &&
	     !terms[OP_TAG_SESSION].text && end_ns + CHECK_NS < now_ns))
		return op_remedy(op_fail("nothing was recorded in that period: the history runs "
					 "from %s to %s",
					 op_time_text(extent.stored.from_wall_ns).text,
					 op_time_text(extent.stored.until_wall_ns).text),
				 "choose a time within it, or start the recording");
	start_ns = OP_MAX(start_ns, extent.stored.from_wall_ns);
	uint64_t length_ns = end_ns - start_ns;

	*look = (struct look){
		{ start_ns, end_ns },
		extent.stored,
		OP_MAX(OP_MIN(BASELINE_LENGTHS * length_ns, OP_MAX(OP_HOUR, length_ns / 32)),
		       LEAST_BASELINE_NS),
		extent.asked.from_wall_ns && length_ns <= 2 * OP_HOUR && !subject->is_for_fleet,
		extent.samples_a_second
	};
	return NULL;
}

struct op_error *inquire(const struct subject *subject, struct asking asking, struct answer *answer)
{
	struct look look;

	OP_TRY(choose_period(subject, asking, &look));
	OP_TRY(take_look(subject, look, answer));
	/* What began long before the period looks usual from close by. */
	if (!answer->findings.len && look.is_pointed && !asking.is_check &&
	    look.stored.from_wall_ns + look.lead_ns < look.period.from_wall_ns) {
		look.lead_ns = OP_DAY / 2;
		look.is_pointed = false;
		answer_deinit(answer);
		OP_TRY(take_look(subject, look, answer));
	}
	OP_TRY(check_selection(subject, answer));
	if (asking.is_check && !answer->findings.len && is_too_short(&answer->evidence))
		return op_remedy(op_fail("there is too little history to know what is usual"),
				 "ask again in a minute");
	set_usual_apart(answer);
	complete(subject, look.stored, asking.most_findings, answer);
	add_notes(answer, look.period);
	return NULL;
}
