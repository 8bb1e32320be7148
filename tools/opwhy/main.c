/* opwhy: why the machine was slow. */
#include "libcli/query.h"
#include "libformat/html/writers.h"
#include "libutil/file.h"
#include "tools/opwhy/opwhy.h"

#define USUAL_FINDINGS 5
#define UNKNOWN_STATE 3 /* The exit status of a monitoring plugin that could not check. */

static const struct op_tool tool = {
	.name = "opwhy",
	.synopsis = "[FLAG]... [PROGRAM] [TAG:VALUE]...\n"
		    "Tags: process command user unit container job cgroup\n"
		    "      session archive since until; with --from, host label",
	.examples = "  opwhy                                  what went wrong in the last day\n"
		    "  opwhy --since=03:00 --until=03:10      why it was slow then\n"
		    "  opwhy --since=1h unit:postgresql       why this service was slow\n"
		    "  opwhy --format=html -o incident.html   one file for a ticket\n"
		    "  opwhy --from=URL                       what went wrong across the fleet\n",
};

struct flags {
	char **format, **output_file, **top;
	int check, no_source, for_fleet;
};

enum format { TEXT, JSON, HTML, PROMETHEUS };

static bool narrows(enum op_tag tag)
{
	return tag == OP_TAG_TGID || tag == OP_TAG_CGROUP ||
	       (tag >= OP_TAG_PROCESS && tag <= OP_TAG_JOB);
}

/* Separates the terms that choose processes from the others. A bare word is a command's name. */
static struct op_error *make_subject(const struct op_query_args *args, struct subject *subject)
{
	struct op_term *terms = subject->query.select.spec.terms;
	struct op_buffer arguments = { 0 };
	const char *dir = args->query.origin.session_dir;

	subject->query = args->query;
	subject->query.select.is_flushed |= subject->is_for_fleet;
	for (enum op_tag tag = 0; tag < OP_TAG_SESSION; tag++) {
		if (!terms[tag].text || (args->from && (tag == OP_TAG_HOST || tag == OP_TAG_LABEL)))
			continue;
		if (!narrows(tag) && (tag != OP_TAG_IMAGE || terms[OP_TAG_COMMAND].text))
			return op_remedy(op_fail("opwhy does not take '%s'", terms[tag].text),
					 "choose processes by process:, command:, user:, unit:, "
					 "container:, job: or cgroup:");
		subject->narrowing.terms[narrows(tag) ? tag : OP_TAG_COMMAND] = terms[tag];
		subject->is_narrowed = true;
		terms[tag] = (struct op_term){ 0 };
	}
	if (args->compares || terms[OP_TAG_ARCHIVE].values.len > 1)
		return op_remedy(op_fail("opwhy reads one history, and finds out by itself what is "
					 "usual in it"),
				 "give one session or archive, and the period that was slow");
	if (!terms[OP_TAG_ARCHIVE].text && !args->from) {
		OP_AUTO_FREE char *path = op_absolute_path(dir);
		OP_AUTO_FREE char *flag = op_format("--session-dir=%s", path);

		op_put(&arguments, " ", 1);
		op_put_shell_word(&arguments,
				  strcmp(dir, OP_HISTORY_SESSION_DIR) ? flag : "--history");
	}
	for (enum op_tag tag = OP_TAG_SESSION; tag <= OP_TAG_ARCHIVE; tag++)
		if (terms[tag].text) {
			op_put(&arguments, " ", 1);
			op_put_shell_word(&arguments, terms[tag].text);
		}
	subject->arguments = op_buffer_text(&arguments);
	return NULL;
}

/* The page covers the findings and some time before them, or else the whole period. */
static struct op_error *write_page(const struct subject *subject, const struct answer *answer,
				   struct op_report report)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	struct op_steps steps =
		answer->findings.len ? answer->findings.at->steps : answer->question.period;
	struct timed_query timed;

	OP_EACH (finding, answer->findings)
		steps = (struct op_steps){ OP_MIN(steps.first,
						  op_steps_before(&answer->evidence, OP_MACHINE,
								  finding->steps)
							  .first),
					   OP_MAX(steps.end, finding->steps.end) };
	limit_query(&timed, &subject->query, time_of(&answer->evidence, steps));
	timed.query.select.with_resources = true;
	timed.query.group =
		(struct op_grouping){ OP_DEPTH_STACKS,
				      OP_MERGE_CPU | OP_MERGE_TID,
				      .folding = OP_FOLD_IF_LONG,
				      .has_timeline = true,
				      .key = OP_KEY_COMMAND,
				      .samples = OP_SAMPLES_OPTIONAL,
				      .metrics = 1U << OP_OF_MACHINE | 1U << OP_OF_PROCESS |
						 1U << OP_OF_HAPPENING | 1U << OP_OF_ABSENCE };
	OP_TRY(op_profile_load(&timed.query, &profile));
	report.profile = profile;
	return op_write_html(&report);
}

static struct op_error *run(const struct flags *flags, const struct subject *subject,
			    const char *command_line, int *status)
{
	static const char *const formats[] = { "text", "json", "html", "prometheus", NULL };
	OP_AUTO(answer_deinit) struct answer answer = { 0 };
	uint64_t top = USUAL_FINDINGS;
	unsigned format = TEXT;

	if (flags->format)
		OP_TRY(op_cli_choose("format", op_last_value(flags->format), formats, &format));
	if (flags->check && (flags->format || flags->output_file))
		return op_cli_conflict("--check", flags->format ? "--format" : "--output-file");
	bool is_check = flags->check || format == PROMETHEUS;

	if (flags->top)
		OP_TRY(op_cli_number("top", op_last_value(flags->top), 0, UINT32_MAX, &top));
	struct asking asking = { is_check, top && !is_check ? top : SIZE_MAX };
	json_auto_t *document = NULL;

	if (subject->query.origin.fleet_url && format == HTML)
		return op_remedy(op_cli_conflict("--from", "--format=html"),
				 "make the page on a host that the text names");
	OP_TRY(subject->query.origin.fleet_url ? ask_fleet(subject, asking, &document)
					       : inquire(subject, asking, &answer));
	if (!document)
		document = make_document(subject, &answer);
	OP_TRY(op_cli_redirect(op_last_value(flags->output_file)));
	if (format == HTML)
		return write_page(subject, &answer,
				  (struct op_report){ .out = stdout,
						      .command_line = command_line,
						      .findings = document,
						      .no_source = flags->no_source });
	if (flags->check)
		*status = write_check(document);
	else if (format == TEXT)
		write_text(document);
	else if (format == PROMETHEUS)
		write_prometheus(document);
	else if (!json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(6)))
		putchar('\n');
	return NULL;
}

int main(int argc, char **argv)
{
	struct op_query_args args = { .takes_fleet = true,
				      .prefers_history = true,
				      .is_quiet = true };
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("since", '\0', args.since, "TIME",
			 "from 03:00, 'yesterday 03:00', 10m, mark:TEXT..."),
		OP_VALUE("until", '\0', args.until, "TIME", "and up to this time"),
		OP_VALUE("top", '\0', flags.top, "N",
			 "show so many findings (default 5); 0 shows all"),
		OP_VALUE("format", '\0', flags.format, "FORMAT", "text, json, html or prometheus"),
		OP_SWITCH("check", '\0', flags.check,
			  "act as a monitoring plugin, on the last 15 minutes"),
		OP_SWITCH("no-source", '\0', flags.no_source, "leave source text out of the HTML"),
		OP_VALUE("output-file", 'o', flags.output_file, "FILE", "write the answer here"),
		OP_PLACE_OPTIONS(args.place, "the service's, or else as for opreport"),
		OP_FROM_OPTION(args),
		OP_ALIAS("for-fleet", POPT_ARG_NONE, flags.for_fleet), /* oppush gives it. */
		POPT_TABLEEND
	};
	OP_AUTO_FREE char *command_line = op_cli_command_line(&tool, argc, argv);
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);
	struct subject subject = { .is_for_fleet = flags.for_fleet };
	int status = EXIT_SUCCESS;

	if (!err)
		err = op_query_make(&args, &words);
	if (!err)
		err = make_subject(&args, &subject);
	if (!err)
		err = run(&flags, &subject, command_line, &status);
	/* The flags after a wrong one have not been parsed. */
	for (int i = 1; i < argc; i++)
		flags.check |= !strcmp(argv[i], "--check");
	if (err && flags.check)
		op_say(stdout, "OPWHY UNKNOWN - %s", err->message);
	free(subject.arguments);
	op_cli_free_values(options);
	op_query_args_deinit(&args);
	if (op_cli_finish(&tool, err))
		return flags.check ? UNKNOWN_STATE : EXIT_FAILURE;
	return status;
}
