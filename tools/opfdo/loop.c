/* The phases: instrument, train, optimise, check, time. */
#include "tools/opfdo/opfdo.h"

#include "libcli/setup.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

#define MOST_PREFIX_BYTES 200 /* BOLT's runtime has a buffer of its own for the file's name */

struct loop {
	const struct job *job;
	struct op_binary binary;
	char *bolt;
	struct stage stage;
	struct op_fdata fdata;
	OP_VEC(struct op_run) expected; /* of each check */
	char *original, *result;
	mode_t mode;
};

static void loop_deinit(struct loop *loop)
{
	OP_EACH (run, loop->expected)
		op_run_deinit(run);
	free(loop->expected.at);
	op_fdata_deinit(&loop->fdata);
	stage_close(&loop->stage);
	op_binary_close(&loop->binary);
	free(loop->bolt);
	free(loop->original);
	free(loop->result);
}

static struct op_error *begin(struct loop *loop, const char *result)
{
	const struct job *job = loop->job;
	struct stat info;

	OP_TRY(op_binary_open(&loop->binary, job->binary_path, &op_to_stderr));
	OP_TRY(op_binary_list_routines(&loop->binary));
	OP_TRY(bolt_check_input(&loop->binary));
	fstat(loop->binary.file->fd, &info);
	loop->mode = info.st_mode & 0777;
	OP_TRY(check_output(job->output, &loop->binary));
	if (job->training.len)
		OP_TRY(check_output(job->counts.at[0], &loop->binary));
	OP_TRY(bolt_find(&loop->bolt));
	OP_TRY(stage_open(&loop->stage, &loop->binary, job->binary_path));
	loop->original = stage_file(&loop->stage, "original");
	loop->result = stage_file(&loop->stage, result);
	return NULL;
}

static struct op_error *instrument_into(struct loop *loop, const char *folder, const char *output)
{
	if (!loop->job->dump_seconds && !op_elf_has_contents(loop->binary.file, ".dynsym"))
		return op_remedy(
			op_fail("BOLT cannot have a static binary write its counts as it exits"),
			"link it dynamically; or use --instrument --dump-every=1, run that, and "
			"then use --optimize");
	OP_TRY(op_remedy(op_make_dirs(folder, 0777), "choose another directory with --counts"));
	OP_AUTO_FREE char *whole = op_absolute_path(folder);
	OP_AUTO_FREE char *prefix = op_format("%s/counts", whole);

	if (strlen(prefix) > MOST_PREFIX_BYTES)
		return op_remedy(op_fail("the path of %s is too long for BOLT", whole),
				 "choose one of less than %d bytes", MOST_PREFIX_BYTES - 7);
	return bolt_instrument(loop->bolt, loop->job, loop->original, prefix, output);
}

/* The first file in the directory says which build the others are of. */
struct op_error *instrument(const struct job *job)
{
	OP_AUTO(loop_deinit) struct loop loop = { .job = job };
	OP_AUTO_FREE struct op_buffer text = { 0 };
	const char *folder = job->counts.at[0];
	OP_AUTO_FREE char *origin = op_format("%s/binary.fdata", folder);
	OP_AUTO(op_usage_deinit) struct op_usage usage = { .binary = &loop.binary };

	OP_TRY(begin(&loop, "instrumented"));
	if (!access(origin, F_OK)) {
		OP_TRY(op_fdata_read(&loop.fdata, origin));
		OP_TRY(op_remedy(op_wrap(op_fdata_to_usage(&loop.fdata, &usage), "%s", folder),
				 "remove that directory, or give another with --counts"));
	}
	OP_TRY(instrument_into(&loop, folder, loop.result));
	op_fdata_name_binary(&loop.fdata, &loop.binary);
	op_fdata_put(&text, &loop.fdata);
	OP_TRY(install_bytes(op_buffer_cursor(&text), origin, 0666));
	OP_TRY(install_file(loop.result, job->output, loop.mode));
	op_say(stdout, "Wrote %s. It writes its counts into %s %s.", job->output, folder,
	       job->dump_seconds ? "as it runs" : "when it exits");
	op_say(stdout, "Its user must be able to write there. Then give that directory to opfdo "
		       "--optimize, as --counts.");
	return NULL;
}

static struct op_error *run_training(struct loop *loop, const char *candidate,
				     const char *const *prefix)
{
	OP_EACH (command, loop->job->training) {
		OP_AUTO_RUN struct op_run run = { .limit_ns = NO_LIMIT };

		op_say(stderr, "Training: %s", *command);
		OP_TRY(op_wrap(stage_run(&loop->stage, candidate, *command, prefix, &run),
			       "the training command '%s'", *command));
		if (run.status)
			return op_remedy(
				op_wrap(op_explain_run(&run, "it"),
					"the training command '%s' failed", *command),
				"mend it, or if that status is right, end it with '|| true'");
	}
	return NULL;
}

static struct op_error *train_with_counters(struct loop *loop)
{
	OP_AUTO_FREE char *folder = stage_file(&loop->stage, "counts");
	OP_AUTO_FREE char *instrumented = stage_file(&loop->stage, "instrumented");

	op_say(stderr, "Instrumenting a copy of %s", loop->job->binary_path);
	OP_TRY(instrument_into(loop, folder, instrumented));
	OP_TRY(run_training(loop, "instrumented", NULL));
	OP_TRY(op_fdata_read(&loop->fdata, folder));
	return loop->fdata.lines.len
		       ? NULL
		       : op_remedy(op_fail("the training left no counts: it never ran the binary, "
					   "or that did not exit normally"),
				   "run {} to its end, as your own user; for a service, use "
				   "--instrument with --dump-every");
}

static struct op_error *train_with_branches(struct loop *loop)
{
	OP_AUTO_FREE char *operf = op_sibling_program("operf");
	OP_AUTO_FREE char *session = stage_file(&loop->stage, "session");
	OP_AUTO(op_usage_deinit) struct op_usage usage = { .binary = &loop->binary };
	struct op_query query = { .origin.session_dir = session, .notes = &op_to_stderr };
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;

	op_say(stderr, "Sampling branch records");
	OP_TRY(run_training(loop, "original",
			    (const char *[]){ operf, "--branches", "--events=cycles:u",
					      "--frequency=4999", "--append", "-d", session, "--",
					      NULL }));
	OP_TRY(load_usage(&usage, &query, &profile));
	if (!usage.edges.len)
		return op_remedy(op_fail("the training gave no branch records in the binary"),
				 "train for longer, or give --profiler=counters");
	op_fdata_from_usage(&loop->fdata, &usage);
	return NULL;
}

static struct op_error *try_branches(void)
{
	OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };
	struct op_setup setup;

	op_settings_set(&settings, OP_SET_EVENT, "cycles:u");
	op_settings_set(&settings, OP_SET_BRANCHES, "yes");
	struct op_error *err = op_setup_init(&setup, &settings, 0);

	op_setup_deinit(&setup);
	return op_remedy(err, "give --profiler=counters");
}

static struct op_error *train(struct loop *loop)
{
	enum profiler profiler = loop->job->profiler;

	if (profiler == PROFILER_BRANCHES) {
		OP_TRY(try_branches());
		return train_with_branches(loop);
	}
	if (profiler == PROFILER_AUTO && !op_failed(try_branches())) {
		struct op_error *err = train_with_branches(loop);

		if (!err || err->errnum == EINTR)
			return err;
		op_note_error(&op_to_stderr, op_wrap(err, "warning: counting instead"));
	}
	return train_with_counters(loop);
}

static struct op_error *read_counts(struct loop *loop)
{
	OP_AUTO(op_usage_deinit) struct op_usage usage = { .binary = &loop->binary };

	OP_EACH (path, loop->job->counts)
		OP_TRY(op_fdata_read(&loop->fdata, *path));
	OP_TRY(op_fdata_to_usage(&loop->fdata, &usage));
	if (loop->fdata.event)
		op_say(stderr, "warning: these are samples with no branch records, which can make "
			       "a program slower");
	return loop->fdata.lines.len
		       ? NULL
		       : op_remedy(op_fail("%s holds no counts", loop->job->counts.at[0]),
				   "run the instrumented binary to its end first");
}

struct op_error *optimize(const struct job *job)
{
	OP_AUTO(loop_deinit) struct loop loop = { .job = job };
	OP_AUTO_FREE struct op_buffer text = { 0 };

	OP_TRY(begin(&loop, "optimised"));
	OP_TRY(job->training.len ? train(&loop) : read_counts(&loop));
	OP_EXTEND(loop.expected, job->checks.len);
	OP_TRY(check_original(&loop.stage, &job->checks, loop.expected.at));

	OP_AUTO_FREE char *counts = stage_file(&loop.stage, "all.fdata");

	op_fdata_name_binary(&loop.fdata, &loop.binary);
	op_fdata_put(&text, &loop.fdata);
	OP_TRY(install_bytes(op_buffer_cursor(&text), counts, 0666));
	op_say(stderr, "Optimising, at level %" PRIu64, job->level);
	OP_TRY(bolt_optimize(loop.bolt, job, loop.original, counts, loop.result));
	OP_TRY(check_optimised(&loop.stage, &job->checks, loop.expected.at));
	puts(job->checks.len ? "Check: the output and the exit status are the same"
			     : "Check: none was run");
	fflush(stdout);
	if (job->runs && job->measures.len)
		OP_TRY(time_both(&loop.stage, &job->measures, job->runs, job->measures_checks));
	if (job->training.len)
		OP_TRY(install_bytes(op_buffer_cursor(&text), job->counts.at[0], 0666));
	OP_TRY(install_file(loop.result, job->output, loop.mode));
	op_say(stdout, "Wrote %s%s%s", job->output, job->training.len ? ", and the counts to " : "",
	       job->training.len ? job->counts.at[0] : "");
	return NULL;
}
