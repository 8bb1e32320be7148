#include "libcli/query.h"

#include "libfdo/executions.h"
#include "libfleet/ask.h"
#include "libpp/load/load.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <fnmatch.h>
#include <unistd.h>

void op_query_options(struct op_query_args *args)
{
	const struct poptOption session[] = {
		OP_VALUE("since", '\0', args->since, "TIME",
			 "from 03:00, 'yesterday 03:00', 10m, mark:TEXT..."),
		OP_VALUE("until", '\0', args->until, "TIME", "and up to this time"),
		OP_PLACE_OPTIONS(args->place, OP_REPORT_PLACES),
		args->takes_fleet ? (struct poptOption)OP_FROM_OPTION(*args)
				  : (struct poptOption)OP_ALIAS("from", POPT_ARG_ARGV, args->from),
		OP_VALUE("event", '\0', args->events, "LIST",
			 "the same as event:LIST; also --events"),
		OP_ALIAS("events", POPT_ARG_ARGV, args->events),
		OP_ALIAS("pid", POPT_ARG_ARGV, args->pids),
		OP_ALIAS("session", POPT_ARG_ARGV, args->sets),
		OP_VALUE("image-path", 'p', args->image_path, "LIST",
			 "search here for binaries and debug files"),
		OP_VALUE("root", 'R', args->root, "DIR", "look for recorded paths under DIR first"),
		OP_VALUE("verbose", 'V', args->verbose, "LIST", "say what is read; LIST is 'all'"),
		POPT_TABLEEND
	};
	const struct poptOption symbols[] = {
		OP_VALUE("threshold", 't', args->threshold, "PERCENT",
			 "hide what has a smaller share"),
		OP_VALUE("include-symbols", 'i', args->include, "LIST", "count only these symbols"),
		OP_VALUE("exclude-symbols", 'e', args->exclude, "LIST", "leave these symbols out"),
		OP_SWITCH("exclude-dependent", 'x', args->exclude_dependent,
			  "leave libraries and the kernel out"),
		OP_VALUE("merge", 'm', args->merge, "LIST", "cpu, tid, tgid, lib, unitmask or all"),
		OP_VALUE("demangle", 'D', args->demangle, "HOW", "none, normal or smart"),
		OP_VALUE("frames", '\0', args->frames, "WHICH",
			 "of scripts: mixed, all, script or native"),
		OP_VALUE("counts", '\0', args->counts, "FILE",
			 "opfdo's execution counts, in place of samples"),
		POPT_TABLEEND
	};

	_Static_assert(sizeof session == sizeof args->session_options &&
			       sizeof symbols == sizeof args->symbol_options,
		       "the tables must fit");
	memcpy(args->session_options, session, sizeof session);
	memcpy(args->symbol_options, symbols, sizeof symbols);
}

static struct op_error *parse_merge(char **values, unsigned *merge)
{
	static const char *const words[] = { "cpu", "tid", "tgid", "lib", "unitmask", "all", NULL };
	static const unsigned flags[] = { OP_MERGE_CPU, OP_MERGE_TID,	    OP_MERGE_TGID,
					  OP_MERGE_LIB, OP_MERGE_UNIT_MASK, ~0U };
	OP_AUTO_LIST struct op_list list = { 0 };
	unsigned chosen;

	op_split_values(values, &list);
	OP_EACH (word, list) {
		OP_TRY(op_cli_choose("merge", *word, words, &chosen));
		*merge |= flags[chosen];
	}
	return NULL;
}

/* Accepts "5", "0.5%" and "0,5". */
static struct op_error *parse_threshold(const char *text, double *percent)
{
	OP_AUTO_FREE char *copy = op_strdup(text);
	char *comma = strchr(copy, ','), *end;

	if (comma)
		*comma = '.';
	*percent = strtod(copy, &end);
	if (end != copy && !end[strspn(end, " %\r")] && *percent >= 0 && *percent <= 100)
		return NULL;
	return op_remedy(op_fail("--threshold does not take '%s'", text),
			 "give a percentage from 0 to 100");
}

/* Splits lists of symbols at commas, except for a comma inside the brackets of a C++ name. */
static void split_symbols(char **values, struct op_list *list)
{
	for (; values && *values; values++) {
		OP_AUTO_FREE struct op_buffer escaped = { 0 };
		int depth = 0;

		for (const char *at = *values; *at; at++) {
			size_t token =
				op_starts_with(at, "operator") ? 8 + strspn(at + 8, "<>=-") : 0;

			op_put(&escaped, at, token);
			at += token;
			if (!*at)
				break;
			depth += (*at == '(' || *at == '<') - (depth && (*at == ')' || *at == '>'));
			op_put(&escaped, "\\", *at == ',' && depth > 0 && at[-1] != '\\');
			op_put(&escaped, at, 1);
		}
		op_list_split(list, op_buffer_text(&escaped), ',');
	}
}

static struct op_error *check_directory(const char *flag, const char *path)
{
	OP_AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 ? NULL
		       : op_remedy(op_fail_errno("--%s=%s", flag, path),
				   "give a directory that exists");
}

static struct op_error *parse_flags(struct op_query_args *args)
{
	static const char *const manners[] = { "normal", "none", "smart", NULL };
	static const char *const views[] = { "mixed", "all", "script", "native", NULL };
	struct op_query *query = &args->query;
	unsigned demangle = OP_DEMANGLE_NORMAL, frames = OP_FRAMES_MIXED;

	OP_TRY(op_check_topics(args->verbose));
	OP_TRY(parse_merge(args->merge, &query->group.merge));
	if (args->demangle)
		OP_TRY(op_cli_choose("demangle", op_last_value(args->demangle), manners,
				     &demangle));
	if (args->threshold)
		OP_TRY(parse_threshold(op_last_value(args->threshold), &args->least_percent));
	if (args->frames)
		OP_TRY(op_cli_choose("frames", op_last_value(args->frames), views, &frames));
	query->naming.demangle = demangle;
	query->naming.frames = frames;
	query->verbose = args->verbose;
	query->naming.names_packages = isatty(STDERR_FILENO);
	query->select.exclude_dependent = args->exclude_dependent;
	query->naming.root = op_last_value(args->root);
	split_symbols(args->include, &query->select.include_symbols);
	split_symbols(args->exclude, &query->select.exclude_symbols);
	op_split_values(args->image_path, &query->naming.image_path);
	OP_EACH (folder, query->naming.image_path)
		OP_TRY(check_directory("image-path", *folder));
	return query->naming.root ? check_directory("root", query->naming.root) : NULL;
}

/*
 * Draws a progress line once the work has taken a second. A `total` of 0 erases the line, and
 * SIZE_MAX means that the total is unknown.
 */
static void show_progress(void *context, const char *what, size_t done, size_t total)
{
	struct op_query_args *args = context;
	uint64_t now_ns = op_now_ns();

	if (total ? now_ns < args->next_progress_ns : !args->shows_progress)
		return;
	OP_AUTO_FREE char *text = total == SIZE_MAX
					  ? op_format("%s: %zu", what, done)
					  : op_format("%s: %.0f%%", what, op_percent(done, total));

	fprintf(stderr, "%-40s\r", total ? text : "");
	args->shows_progress = total;
	args->next_progress_ns = now_ns + OP_SECOND / 5;
}

struct op_query op_query_older(const struct op_query_args *args)
{
	struct op_query older = args->query;

	older.select.spec = args->older;
	return older;
}

static struct op_error *choose_counts(struct op_query_args *args)
{
	struct op_query *query = &args->query;

	if (query->origin.session_dir || args->compares)
		return op_cli_conflict("--counts", args->compares ? "a comparison" : "a session");
	for (enum op_tag tag = OP_TAG_IMAGE + 1; tag < OP_TAG_KINDS; tag++)
		if (query->select.spec.terms[tag].text)
			return op_cli_conflict("--counts", query->select.spec.terms[tag].text);
	for (char **path = args->counts; *path; path++)
		op_list_add(&query->origin.counts, *path);
	query->origin.load = op_load_executions;
	return NULL;
}

static struct op_error *choose_fleet(struct op_query_args *args)
{
	static const enum op_tag refused[] = {
		OP_TAG_CPU,	OP_TAG_TGID,	OP_TAG_TID, OP_TAG_SESSION, OP_TAG_SESSION_EXCLUDE,
		OP_TAG_ARCHIVE, OP_TAG_PROCESS,

		OP_TAG_FILE,	OP_TAG_WAKER
	};
	struct op_query *query = &args->query;

	if (!args->takes_fleet)
		return op_remedy(op_fail("only opreport, opstat and opwhy take --from"),
				 OP_FLEET_HAS_NO_CODE);
	if (query->origin.session_dir || args->counts)
		return op_cli_conflict("--from", args->counts ? "--counts" : "a session directory");
	if (query->naming.frames)
		return op_remedy(op_fail("a fleet's profile has only the default frames"),
				 "leave --frames out, or run opreport on the host");
	for (size_t i = 0; i < OP_LEN(refused); i++) {
		const char *text = query->select.spec.terms[refused[i]].text
					   ? query->select.spec.terms[refused[i]].text
					   : args->older.terms[refused[i]].text;

		if (text)
			return op_remedy(op_fail("a fleet's profile has no %s", text),
					 "select by host:, label:, unit:, job:, command:, user:, "
					 "container: or cgroup:; or ask the host itself");
	}
	query->origin.fleet_url = op_last_value(args->from);
#ifdef HAVE_FLEET
	query->origin.load = op_fleet_load;
	return NULL;
#else
	return op_remedy(op_fail("this opscope was built without libcurl, so it takes no --from"),
			 "install libcurl's development package, and build it again");
#endif
}

struct op_error *op_query_make(struct op_query_args *args, const struct op_list *words)
{
	OP_AUTO_LIST struct op_list terms = { 0 };
	struct op_query *query = &args->query;

	for (char **event = args->events; event && *event; event++)
		OP_PUSH(terms, op_format("event:%s", *event));
	for (char **pid = args->pids; pid && *pid; pid++)
		OP_PUSH(terms, op_format("pid:%s", *pid));
	for (char **set = args->sets; set && *set; set++)
		OP_PUSH(terms, op_format("session:%s", *set));
	OP_EACH (word, *words)
		if (op_looks_like_session(*word))
			return op_remedy(
				op_fail("%s is a session directory, and no program", *word),
				"write --session-dir=%s", *word);
	if (args->since)
		OP_PUSH(terms, op_format("since:%s", op_last_value(args->since)));
	if (args->until)
		OP_PUSH(terms, op_format("until:%s", op_last_value(args->until)));
	OP_EACH (word, *words) {
		if (!fnmatch("[0-9]*:[0-9][0-9]", *word, 0) && access(*word, F_OK))
			return op_remedy(
				op_fail("'%s' stands by itself, and looks like a time", *word),
				"give it with --since or --until, and quote a time that has a "
				"space in it: --since='yesterday 03:00'");
		op_list_add(&terms, *word);
	}
	OP_TRY(parse_flags(args));
	OP_TRY(op_spec_parse(&terms, &query->select.spec, &args->older, &args->compares));
	query->progress = isatty(STDERR_FILENO) ? show_progress : NULL;
	query->progress_context = args;
	args->next_progress_ns = op_now_ns() + OP_SECOND;
	query->notes = &op_to_stderr;
	query->select.now_wall_ns = op_clock_ns(CLOCK_REALTIME);
	op_raise_limits();
	OP_TRY(op_cli_session_dir(&args->place, &query->origin.session_dir));
	if (args->from)
		return choose_fleet(args);
	if (query->select.spec.terms[OP_TAG_LABEL].text || args->older.terms[OP_TAG_LABEL].text)
		return op_remedy(op_fail("only a fleet's samples have labels"),
				 "give opreport --from=URL");
	if (args->counts)
		return choose_counts(args);
	if (query->origin.session_dir)
		return NULL;
	const char *usual = op_default_session_dir(
		args->older.terms[OP_TAG_SESSION].text ? &args->older : &query->select.spec);

	/* If no directory exists, choose the service's: its error says how to start the service.
	 */
	query->origin.session_dir =
		args->prefers_history && !query->select.spec.terms[OP_TAG_SESSION].text &&
				(!access(OP_HISTORY_SESSION_DIR, F_OK) || access(usual, F_OK))
			? OP_HISTORY_SESSION_DIR
			: usual;
	if (!args->is_quiet && (!query->select.spec.terms[OP_TAG_ARCHIVE].text ||
				(args->compares && !args->older.terms[OP_TAG_ARCHIVE].text))) {
		OP_AUTO_FREE char *path = op_absolute_path(query->origin.session_dir);

		op_say(stderr, "Using %s/samples/ for samples directory.", path);
		if ((args->since || args->until) && op_has_history_besides(path))
			op_say(stderr, "note: for what the service recorded, give --history");
	}
	return NULL;
}

void op_query_args_deinit(struct op_query_args *args)
{
	op_cli_free_values(args->session_options);
	op_cli_free_values(args->symbol_options);
	op_spec_deinit(&args->query.select.spec);
	op_spec_deinit(&args->older);
	op_list_deinit(&args->query.select.include_symbols);
	op_list_deinit(&args->query.select.exclude_symbols);
	op_list_deinit(&args->query.naming.image_path);
	op_list_deinit(&args->query.origin.counts);
}

struct op_error *op_query_refuse_comparison(const struct op_query_args *args)
{
	return args->compares ? op_remedy(op_fail("this tool cannot compare two profiles"),
					  "use opreport --symbols { OLD } { NEW }")
			      : NULL;
}

struct op_error *op_cli_color(char **values, bool is_to_stdout, bool *color)
{
	static const char *const choices[] = { "auto", "always", "never", NULL };
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	unsigned choice = 0;

	if (values)
		OP_TRY(op_cli_choose("color", op_last_value(values), choices, &choice));
	*color =
		choice == 1 || (!choice && is_to_stdout && isatty(STDOUT_FILENO) &&
				!(refusal && *refusal) && !(terminal && !strcmp(terminal, "dumb")));
	return NULL;
}
