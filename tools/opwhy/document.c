/* Makes the JSON document of an answer. doc/why.md describes its members. */
#include "libformat/export/json_stream.h"
#include "libpp/query/resources.h"
#include "libutil/when.h"
#include "tools/opwhy/opwhy.h"

#define MOST_EFFECTS 5

static json_t *owned(char *text)
{
	json_t *value = op_json_text(text);

	free(text);
	return value;
}

json_t *texts_of(const struct op_list *list)
{
	json_t *texts = json_array();

	OP_EACH (text, *list)
		json_array_append_new(texts, op_json_text(*text));
	return texts;
}

static json_t *actor_json(const struct op_actor *actor)
{
	return json_pack("{so so so so so so so}", "process", op_json_text(actor->name), "pid",
			 actor->pid && actor->name ? json_integer(actor->pid) : json_null(), "job",
			 op_json_text(actor->job), "user", op_json_text(actor->user), "unit",
			 op_json_text(actor->unit), "container", op_json_text(actor->container),
			 "cgroup", op_json_text(actor->cgroup));
}

static json_t *figures_of(const struct op_episode *episode)
{
	enum op_measure measure = op_measure_of(episode);

	return json_pack("{ss sf sf ss}", "metric", op_measure_name(measure), "value",
			 episode->value, "usual", episode->usual, "measured_in",
			 op_measure_unit(measure));
}

static json_t *side_clue(const struct op_evidence *evidence, const struct op_clue *clue)
{
	const struct op_actor *actor = &evidence->actors.at[clue->episode.series->actor];
	const char *function = clue->where.function;
	bool is_in_service = actor->unit && op_ends_with(actor->unit, ".service");
	OP_AUTO_FREE char *who = op_format("%s%s%s%s", actor->name ? "" : "the short processes of ",
					   op_actor_name(actor), is_in_service ? " in " : "",
					   is_in_service ? actor->unit : "");
	OP_AUTO_FREE char *deed = op_describe_deed(clue);

	return op_json_joined(op_json_joined(json_pack("{so so}", "text",
						       owned(op_format("%s %s%s%s.", who, deed,
								       function ? ", in " : "",
								       function ? function : "")),
						       "function", op_json_text(function)),
					     actor_json(actor)),
			      figures_of(&clue->episode));
}

static int greatest_first(const void *a, const void *b)
{
	return OP_COMPARE(op_excess_of(*(const struct op_episode *const *)b),
			  op_excess_of(*(const struct op_episode *const *)a));
}

/* Lists either the effects on others, or what else the culprit did. */
static json_t *side_clues(const struct op_evidence *evidence, const struct op_finding *finding,
			  bool are_effects)
{
	OP_AUTO_FREE OP_VEC(const struct op_clue *) chosen = { 0 };
	json_t *list = json_array();

	OP_EACH (clue, finding->clues)
		if (clue->episode.series->actor != OP_MACHINE &&
		    op_is_effect(finding, clue) == are_effects &&
		    (are_effects || clue != finding->clues.at) &&
		    op_measure_of(&clue->episode) != OP_M_FUNCTION)
			OP_PUSH(chosen, clue);
	if (are_effects)
		OP_SORT(chosen, greatest_first);
	for (size_t i = 0; i < chosen.len && i < MOST_EFFECTS; i++)
		json_array_append_new(list, side_clue(evidence, chosen.at[i]));
	return list;
}

static void put_term(struct op_buffer *command, const char *tag, const char *value)
{
	OP_AUTO_FREE struct op_buffer term = { 0 };

	op_put_format(&term, "%s:", tag);
	for (; *value; value++) {
		op_put(&term, "\\", !!strchr(",*?[\\", *value));
		op_put(&term, value, 1);
	}
	op_put(command, " ", 1);
	op_put_shell_word(command, op_buffer_text(&term));
}

static char *command_for(const struct subject *subject, const struct op_evidence *evidence,
			 const struct op_finding *finding)
{
	const struct op_series *series = op_cause_of(finding)->series;
	const struct op_actor *actor =
		series->actor == OP_MACHINE ? NULL : &evidence->actors.at[series->actor];
	struct op_time_range span = time_of(evidence, finding->steps);
	bool has_tree = finding->clues.at->where.end == OP_FUNCTION_FOUND ||
			finding->clues.at->where.end > OP_TOO_FEW_SAMPLES;
	struct shown_by rows = shown_by(series->measure);
	struct op_buffer command = { 0 };

	has_tree &= !actor || actor->name;
	op_put_format(&command, "%s%s --since='%.19s' --until='%.19s'",
		      has_tree ? "opreport" : "opstat", subject->arguments,
		      op_time_text(span.from_wall_ns + OP_SEAMLESS_NS).text,
		      op_time_text(span.until_wall_ns + OP_SECOND - OP_SEAMLESS_NS).text);
	op_put_format(&command, "%s",
		      has_tree					 ? " --tree -t 2"
		      : actor					 ? " --by=command"
		      : series->measure == OP_M_FILLING		 ? " --by=filesystem"
		      : series->measure == OP_M_CGROUP_THROTTLED ? " --by=cgroup"
								 : "");
	if (has_tree && rows.kind == OP_EVENT_SAMPLED_WAIT)
		put_term(&command, "reason", op_reason_word(rows.reason));
	else if (has_tree && rows.event)
		put_term(&command, "event", rows.event);
	if (actor)
		put_term(&command, actor->name ? "command" : "job", op_actor_name(actor));
	return op_buffer_text(&command);
}

static json_t *finding_json(const struct subject *subject, const struct op_evidence *evidence,
			    const struct op_finding *finding)
{
	/* Where the culprit only made another wait, the stacks are the other's. */
	static const struct op_clue none;
	const struct op_clue *cause =
		op_is_effect(finding, finding->clues.at) ? &none : finding->clues.at;
	struct op_episode symptom = op_symptom_of(evidence, finding);
	OP_AUTO_LIST struct op_list changes = { 0 };
	enum op_measure measure = op_measure_of(op_cause_of(finding));
	json_t *path = json_array();

	op_describe_changes(evidence, finding, &changes);
	OP_EACH (name, cause->where.path)
		json_array_append_new(path, op_json_text(*name));
	return op_json_joined(
		op_json_stretch(time_of(evidence, finding->steps)),
		json_pack("{ss ss sb so so so so so so so so so so so so sb ss* so}", "kind",
			  op_kind_of(finding), "severity",
			  op_is_routine(finding)	      ? "routine"
			  : op_is_critical(evidence, finding) ? "critical"
							      : "warning",
			  "confident", op_is_confident(finding), "symptom",
			  op_json_joined(json_pack("{so}", "text",
						   owned(op_describe_symptom(evidence, finding))),
					 figures_of(&symptom)),
			  "cause", owned(op_describe_cause(evidence, finding)), "culprit",
			  finding->culprit == OP_MACHINE
				  ? json_null()
				  : actor_json(&evidence->actors.at[finding->culprit]),
			  "function", op_json_text(cause->where.function), "source",
			  op_json_text(cause->source), "path", path, "file",
			  op_json_text(OP_BIT(measure) & OP_TRANSFERS ? cause->label : NULL),
			  "where", owned(cause == &none ? NULL : op_describe_path(cause)), "limit",
			  owned(op_describe_limit(evidence, finding)), "also",
			  side_clues(evidence, finding, false), "victims",
			  side_clues(evidence, finding, true), "changes", texts_of(&changes),
			  "routine", op_is_routine(finding), "event", shown_by(measure).event,
			  "command", owned(command_for(subject, evidence, finding))));
}

json_t *make_document(const struct subject *subject, const struct answer *answer)
{
	const struct op_evidence *evidence = &answer->evidence;
	json_t *findings = json_array(), *usual = json_array();

	OP_EACH (finding, answer->findings) {
		struct op_time_range span = time_of(evidence, finding->steps);
		json_t *item = finding_json(subject, evidence, finding);

		if (subject->is_for_fleet)
			op_json_joined(item, json_pack("{sI sI}", "start_ns",
						       op_json_int(span.from_wall_ns), "end_ns",
						       op_json_int(span.until_wall_ns)));
		json_array_append_new(findings, item);
	}
	OP_EACH (finding, answer->usual) {
		OP_AUTO_FREE char *symptom = op_describe_symptom(evidence, finding);
		const char *culprit =
			finding->culprit == OP_MACHINE
				? NULL
				: op_actor_name(&evidence->actors.at[finding->culprit]);

		json_array_append_new(usual, owned(op_format("%s That happened %u times%s%s.",
							     symptom, op_cause_of(finding)->repeats,
							     culprit ? ", because of " : "",
							     culprit ? culprit : "")));
	}
	return json_pack("{si so so so sI so so}", "schema", 1, "host",
			 op_json_text(answer->profile->machine.host), "span",
			 op_json_stretch(time_of(evidence, answer->question.period)), "findings",
			 findings, "findings_left_out", op_json_int(answer->left_out), "usual",
			 usual, "notes", texts_of(&answer->notes));
}
