/* From a stored profile to what a compiler, a linker or BOLT reads. */
#include "tools/opfdo/opfdo.h"

#include "libcli/cli.h"
#include "libfdo/feedback.h"
#include "libpp/load/load.h"
#include "libpp/views/amounts.h"
#include "libpp/views/caveats.h"

#define FEW_SAMPLES 1000

struct op_error *load_usage(struct op_usage *usage, struct op_query *query,
			    struct op_profile **profile)
{
	query->group.depth = OP_DEPTH_STACKS;
	query->group.is_by_address = true;
	query->naming.frames = OP_FRAMES_NATIVE;
	query->select.with_branches = true;
	OP_TRY(op_profile_load(query, profile));
	op_even_out_samples(*profile);
	return op_usage_from_profile(usage, *profile);
}

static void explain(const struct op_usage *usage, const struct op_profile *profile, bool is_order)
{
	uint64_t samples = 0;

	OP_EACH (flow, usage->samples)
		samples += flow->count;
	op_profile_explain_span(profile, &op_to_stderr);
	op_say(stderr, "Exported %" PRIu64 " samples%s%s", samples,
	       usage->edges.len ? ", with branch records" : "",
	       samples < FEW_SAMPLES ? "; that is few, so record for longer if you can" : "");
	if (is_order && !usage->calls.len)
		op_say(stderr, "note: there are no call stacks, so the order is by samples alone; "
			       "record with --callgraph");
	else if (!is_order && !usage->edges.len)
		op_say(stderr, "note: with no branch records the result can be slower, so time it");
}

struct op_error *export_profile(const struct job *job, unsigned kind, struct op_query *query)
{
	static struct op_error *(*const writers[])(FILE *, const struct op_usage *) = {
		op_write_sample_profile, op_write_fdata, op_write_function_order
	};
	OP_AUTO(op_binary_close) struct op_binary binary = { 0 };
	OP_AUTO(op_usage_deinit) struct op_usage usage = { .binary = &binary };
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	OP_AUTO_FREE char *text = NULL;
	size_t size = 0;

	OP_TRY(op_binary_open(&binary, job->binary_path, &op_to_stderr));
	OP_TRY(op_binary_list_routines(&binary));
	if (job->output) {
		OP_TRY(check_output(job->output, &binary));
		OP_TRY(op_cli_spare_programs(job->output));
	}
	OP_TRY(load_usage(&usage, query, &profile));
	FILE *out = open_memstream(&text, &size);

	if (!out)
		op_out_of_memory();
	struct op_error *err = writers[kind](out, &usage);

	fclose(out);
	OP_TRY(err);
	if (job->output)
		OP_TRY(install_bytes(op_cursor_over(text, size), job->output, 0666));
	else
		fwrite(text, 1, size, stdout);
	explain(&usage, profile, writers[kind] == op_write_function_order);
	return op_profile_check_whole(profile);
}
