/* opfdo: makes a program faster with its profile, and checks that it did. */
#include "tools/opfdo/opfdo.h"

#include "libutil/file.h"
#include "libutil/when.h"

#define DEFAULT_RUNS 12

static const struct op_tool tool = {
	.name = "opfdo",
	.synopsis =
		"BINARY --train='COMMAND {}' -o OUT | --instrument | --optimize | --export=KIND",
	.examples = "  opfdo ./db --train='{} <train.sql' --check='{} <test.sql' -o db.fast\n"
		    "  opfdo ./server --instrument -o server.counting      and run that; then:\n"
		    "  opfdo ./server --optimize --counts=server.counting.counts --check='{} "
		    "--selftest' -o server.fast\n"
		    "  sudo opfdo --export=llvm ./server --history --since=1d -o server.prof\n",
};

struct flags {
	int instrument, optimize, no_check, verbose;
	char **train, **check, **measure, **level, **runs, **profiler, **counts, **dump, **export,
		**output;
};

static struct op_error *take_commands(const char *flag, char **values, struct op_list *commands)
{
	for (; values && *values; values++) {
		if (!strstr(*values, "{}"))
			return op_remedy(op_fail("--%s='%s' never runs the binary", flag, *values),
					 "write {} where the command names the binary");
		char *command = op_strdup(*values);

		/* {} becomes a whole path, which ./ before it would spoil. */
		for (char *at = command; (at = strstr(at, "./{}")); at++)
			if (at == command || strchr(" \t;&|(", at[-1]))
				memmove(at, at + 2, strlen(at + 2) + 1);
		OP_PUSH(*commands, command);
	}
	return NULL;
}

static struct op_error *take_numbers(const struct flags *flags, struct job *job)
{
	static const char *const profilers[] = { "auto", "counters", "branches", NULL };
	const char *dump = op_last_value(flags->dump);
	unsigned profiler = PROFILER_AUTO;

	if (flags->level)
		OP_TRY(op_cli_number("level", op_last_value(flags->level), 1, 3, &job->level));
	if (flags->runs)
		OP_TRY(op_cli_number("runs", op_last_value(flags->runs), 0, 10000, &job->runs));
	if (job->runs == 1)
		return op_remedy(op_fail("one run gives no confidence interval"),
				 "give --runs=2 or more, or 0 for no timing");
	if (dump && (!op_parse_duration(dump, OP_SECOND, &job->dump_seconds) ||
		     !(job->dump_seconds /= OP_SECOND)))
		return op_remedy(op_fail("--dump-every does not take '%s'", dump),
				 "give a second or more");
	if (flags->profiler)
		OP_TRY(op_cli_choose("profiler", op_last_value(flags->profiler), profilers,
				     &profiler));
	job->profiler = profiler;
	return NULL;
}

static struct op_error *check_combinations(const struct flags *flags,
					   const struct op_query_args *args,
					   const struct op_list *words)
{
	bool makes = flags->train || flags->optimize;
	const struct {
		bool is_wrong;
		const char *flag, *needs;
	} uses[] = {
		{ (flags->check || flags->no_check || flags->measure || flags->runs ||
		   flags->level) &&
			  !makes,
		  "a check, a timing or a level", "--train or --optimize" },
		{ flags->profiler && !flags->train, "--profiler", "--train" },
		{ flags->dump && !flags->instrument, "--dump-every", "--instrument" },
		{ flags->counts && flags->export, "--counts",
		  "--train, --instrument or --optimize" },
		{ (words->len > 1 || args->since || args->until || args->place.session_dir ||
		   args->place.history) &&
			  !flags->export,
		  "a session, a time or a second word", "--export" },
		{ flags->optimize && !flags->counts, "--optimize", "--counts" },
		{ flags->optimize && !flags->check && !flags->no_check, "--optimize",
		  "--check, or else --no-check" },
		{ !flags->output && !flags->export, "the result", "a name: -o OUT" },
		{ !words->len, "opfdo", "the path of a binary" },
	};

	if (!!flags->train + flags->instrument + flags->optimize + !!flags->export != 1)
		return op_remedy(op_fail("it does one thing at a time"),
				 "give one of --train, --instrument, --optimize and --export");
	for (size_t i = 0; i < OP_LEN(uses); i++)
		if (uses[i].is_wrong)
			return op_remedy(op_fail("%s needs %s", uses[i].flag, uses[i].needs),
					 "opfdo --help has examples; put a command in quotes");
	if (flags->counts && flags->counts[1] && !flags->optimize)
		return op_cli_conflict("a second --counts",
				       flags->train ? "--train" : "--instrument");
	return flags->check && flags->no_check ? op_cli_conflict("--check", "--no-check") : NULL;
}

static bool is_same_place(const char *a, const char *b)
{
	OP_AUTO_FREE char *first = op_format("%.*s.", (int)(op_base_name(a) - a), a);
	OP_AUTO_FREE char *second = op_format("%.*s.", (int)(op_base_name(b) - b), b);
	struct stat x, y;

	return !strcmp(op_base_name(a), op_base_name(b)) && !stat(first, &x) && !stat(second, &y) &&
	       x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static struct op_error *run_export(const struct flags *flags, struct job *job,
				   struct op_query_args *args, const struct op_list *words)
{
	static const char *const kinds[] = { "llvm", "bolt", "order", NULL };
	struct op_list terms = { words->at + 1, words->len - 1, 0 };
	unsigned kind;

	OP_TRY(op_cli_choose("export", op_last_value(flags->export), kinds, &kind));
	OP_TRY(op_query_make(args, &terms));
	OP_TRY(op_query_refuse_comparison(args));
	job->output = op_same_text(job->output, "-") ? NULL : job->output;
	return export_profile(job, kind, &args->query);
}

static struct op_error *run(const struct flags *flags, struct job *job, struct op_query_args *args,
			    const struct op_list *words)
{
	OP_TRY(check_combinations(flags, args, words));
	OP_TRY(take_numbers(flags, job));
	job->binary_path = words->at[0];
	job->output = op_last_value(flags->output);
	job->verbose = flags->verbose;
	if (flags->export)
		return run_export(flags, job, args, words);

	char **checks = flags->check || flags->no_check ? flags->check : flags->train;

	OP_TRY(take_commands("train", flags->train, &job->training));
	OP_TRY(take_commands("check", checks, &job->checks));
	OP_TRY(take_commands("measure", flags->measure ? flags->measure : checks, &job->measures));
	for (char **path = flags->counts; path && *path; path++)
		op_list_add(&job->counts, *path);
	if (!job->counts.len)
		OP_PUSH(job->counts,
			op_format("%s.%s", job->output, flags->train ? "fdata" : "counts"));
	OP_EACH (path, job->counts)
		if (is_same_place(*path, job->output))
			return op_cli_conflict("-o", "--counts of the same name");
	job->measures_checks = !flags->measure;
	op_block_exit_signals(true);
	struct op_error *err = flags->instrument ? instrument(job) : optimize(job);

	op_block_exit_signals(false);
	return err;
}

int main(int argc, char **argv)
{
	OP_AUTO(op_query_args_deinit) struct op_query_args args = { 0 };
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("train", '\0', flags.train, "COMMAND",
			 "a typical use, with {} for the binary; may be repeated"),
		OP_VALUE("check", '\0', flags.check, "COMMAND",
			 "must give the same output with both; default: the training"),
		OP_VALUE("measure", '\0', flags.measure, "COMMAND",
			 "what is timed; default: the check"),
		OP_VALUE("level", 'O', flags.level, "N",
			 "1 orders, 2 also splits and aligns, 3 also inlines (2)"),
		OP_VALUE("runs", '\0', flags.runs, "N",
			 "how often each is timed (12); 0 for never"),
		OP_VALUE("profiler", '\0', flags.profiler, "HOW", "auto, counters or branches"),
		OP_VALUE("output-file", 'o', flags.output, "OUT", "the result"),
		OP_VALUE("counts", '\0', flags.counts, "PATH", "where the counts go, or come from"),
		OP_SWITCH("instrument", '\0', flags.instrument, "only make a copy that counts"),
		OP_VALUE("dump-every", '\0', flags.dump, "SECONDS",
			 "have it write its counts as it runs"),
		OP_SWITCH("optimize", '\0', flags.optimize,
			  "only optimise, check and time, with --counts"),
		OP_ALIAS("optimise", POPT_ARG_NONE, flags.optimize),
		OP_SWITCH("no-check", '\0', flags.no_check, "write the result unchecked"),
		OP_SWITCH("verbose", 'V', flags.verbose, "show what BOLT says"),
		OP_VALUE("export", '\0', flags.export, "KIND",
			 "a stored profile as llvm, bolt or order"),
		OP_VALUE("since", '\0', args.since, "TIME", "of that, from this time"),
		OP_VALUE("until", '\0', args.until, "TIME", "and up to this one"),
		OP_PLACE_OPTIONS(args.place, OP_REPORT_PLACES),
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };
	struct job job = { .level = 2, .runs = DEFAULT_RUNS };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err)
		err = run(&flags, &job, &args, &words);
	op_list_deinit(&job.training);
	op_list_deinit(&job.checks);
	op_list_deinit(&job.measures);
	op_list_deinit(&job.counts);
	op_cli_free_values(options);
	return op_cli_finish(&tool, err);
}
