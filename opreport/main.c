/* opreport: which programs and functions the samples fell in. */
#include "opreport/flags.h"

#include "libpp/load/load.h"
#include "libpp/views/amounts.h"
#include "libpp/views/caveats.h"
#include "opreport/fetch.h"

#include <unistd.h>

static void say_of_older(void *unused, const char *text)
{
	(void)unused;
	op_note(&op_to_stderr, "in the first group: %s", text);
}

/* If no directory is given, this lists the directories of operf, opctl and the service. */
static struct op_error *list_sessions(struct request *request)
{
	static const char *const usual[] = { OP_LOCAL_SESSION_DIR, OP_DAEMON_SESSION_DIR,
					     OP_HISTORY_SESSION_DIR };
	OP_AUTO(op_inventory_deinit) struct op_inventory inventory = { 0 };
	const struct op_place_args *place = &request->args.place;
	struct op_query query = request->args.query;

	if (place->session_dir || place->history || query.select.spec.terms[OP_TAG_ARCHIVE].text ||
	    query.select.spec.terms[OP_TAG_SESSION].text) {
		OP_TRY(op_inventory_add(&inventory, &query));
	} else {
		for (size_t i = 0; i < OP_LEN(usual); i++)
			if (!access(query.origin.session_dir = usual[i], F_OK))
				op_note_error(
					query.notes,
					op_wrap(op_inventory_add(&inventory, &query), "warning"));
	}
	if (!inventory.len)
		return op_remedy(
			op_fail("no sample files found"),
			"record with opctl --start or operf, or give another --session-dir");
	struct op_report report = request->report;

	report.inventory = &inventory;
	OP_TRY(op_cli_redirect(request->output_file));
	return request->write(&report);
}

/* Set against exact stacks, folded ones would seem to have lost all their rare paths. */
static struct op_error *fold_alike(struct op_query *query, struct op_profile **profile,
				   const struct op_profile *other)
{
	if (query->group.depth != OP_DEPTH_STACKS || query->group.folding == OP_FOLD_NEVER ||
	    (*profile)->coverage.lacks_addresses || !other->coverage.lacks_addresses)
		return NULL;
	op_profile_free(*profile);
	*profile = NULL;
	query->group.folding = OP_FOLD_ALWAYS;
	return op_profile_load(query, profile);
}

static struct op_error *run(struct request *request)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	struct op_query *query = &request->args.query;

	OP_AUTO(op_profile_free_at) struct op_profile *older = NULL;
	struct op_query older_query = op_query_older(&request->args);

	if (request->args.compares)
		OP_TRY(op_wrap(op_profile_load(&older_query, &older), "the first group"));
	OP_TRY(op_profile_load(query, &profile));
	if (older) {
		OP_TRY(fold_alike(&older_query, &older, profile));
		OP_TRY(fold_alike(query, &profile, older));
	}
	if (request->fetches_symbols)
		return fetch_symbols(profile);
	request->report.older = older;
	if (query->group.depth == OP_DEPTH_STACKS && !profile->stack_depth &&
	    !query->origin.counts.len)
		op_say(stderr, "note: the session has no call stacks; record with opctl "
			       "--callgraph=DEPTH or operf --callgraph");
	if (request->has_only_counts)
		op_even_out_samples(profile);
	request->report.profile = profile;
	OP_TRY(op_cli_redirect(request->output_file));
	OP_TRY(request->write(&request->report));
	if (!request->names_events)
		op_profile_explain_basis(profile, query->notes);
	op_profile_explain(profile, query->notes);
	if (older) {
		if (!request->names_events)
			op_profile_explain_basis(older, &(struct op_notes){ say_of_older, NULL });
		op_profile_explain(older, &(struct op_notes){ say_of_older, NULL });
		OP_TRY(op_profile_check_whole(older));
	}
	return op_profile_check_whole(profile);
}

int main(int argc, char **argv)
{
	OP_AUTO(request_deinit) struct request request = { 0 };
	struct op_error *err = flags_parse(&request, argc, argv);

	if (!err)
		err = request.lists_sessions ? list_sessions(&request) : run(&request);
	return op_cli_finish(&opreport_tool, err);
}
