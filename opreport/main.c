/* opreport: which programs and functions the samples fell in. */
#include "opreport/request.h"

static void say_of_older(void *unused, const char *text)
{
	(void)unused;
	op_note(&op_to_stderr, "in the first group: %s", text);
}

static struct op_error *run(struct request *request)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	const struct op_query *query = &request->args.query;

	OP_AUTO(op_profile_free_at) struct op_profile *older = NULL;
	struct op_query older_query = op_query_older(&request->args);

	if (request->args.compares)
		OP_TRY(op_wrap(op_profile_load(&older_query, &older), "the first group"));
	request->report.older = older;
	OP_TRY(op_profile_load(query, &profile));
	if (query->depth == OP_DEPTH_STACKS && !profile->stack_depth)
		op_say(stderr, "note: the session has no call stacks; record with opctl "
			       "--callgraph=DEPTH or operf --callgraph");
	request->report.profile = profile;
	OP_TRY(op_cli_redirect(request->output_file));
	OP_TRY(request->write(&request->report));
	if (!request->names_events)
		op_profile_explain_stand_ins(profile, query->notes);
	op_profile_explain(profile, query->notes);
	if (older) {
		op_profile_explain(older, &(struct op_notes){ say_of_older, NULL });
		OP_TRY(op_profile_check_whole(older));
	}
	return op_profile_check_whole(profile);
}

int main(int argc, char **argv)
{
	OP_AUTO(request_deinit) struct request request = { 0 };
	struct op_error *err = request_parse(&request, argc, argv);

	return op_cli_finish(&opreport_tool, err ? err : run(&request));
}
