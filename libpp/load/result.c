#include "libpp/load/result.h"

#include "libpp/load/sources.h"
#include "libpp/query/resources.h"

static struct op_error *check_processes(const struct op_profile *profile)
{
	enum op_group_key key = profile->query->group.key;
	bool is_known = profile->has_processes ||
			(key != OP_KEY_PROCESS && key != OP_KEY_USER && key != OP_KEY_JOB);

	OP_EACH (context, profile->contexts)
		is_known |= key == OP_KEY_PROCESS && context->tgid != OP_MERGED;
	return is_known ? NULL
			: op_remedy(op_fail("these samples were recorded without their processes, "
					    "so they have no %s",
					    op_group_keys[key]),
				    OP_NO_PROCESSES_REMEDY);
}

struct op_error *op_explain_no_amounts(const struct op_profile *profile)
{
	if (!profile->events.len || !op_is_resource(profile->events.at->info.kind))
		return NULL;
	enum op_event_kind kind = profile->events.at->info.kind;

	return op_remedy(op_fail("no sample files found: %s",
				 kind == OP_EVENT_MEMORY ? "no memory was seen to grow and be kept"
				 : kind == OP_EVENT_IO
					 ? "nothing was seen to reach or come from storage"
				 : kind == OP_EVENT_SYNC ? "no sync was seen to block"
							 : "no wait was seen"),
			 "choose another period or other terms; opctl --status says if the kernel "
			 "cannot watch %s",
			 profile->events.at->info.name);
}

struct op_error *op_check_result(struct op_profile *profile, struct op_holdings *holdings,
				 struct op_period *period)
{
	const struct op_query *query = profile->query;

	if (query->group.samples != OP_SAMPLES_NEEDED && profile->history.measured_ns)
		return NULL;
	if ((query->group.samples == OP_SAMPLES_UNREAD || query->survey) &&
	    profile->coverage.recorded_ns)
		return query->group.metrics ? op_remedy(op_fail("%s recorded without metrics",
								profile->coverage.is_limited
									? "that period was"
									: "this session was"),
							OP_NO_PROCESSES_REMEDY)
					    : NULL;
	if (profile->rows.len)
		return check_processes(profile);
	if (query->tap.event || (profile->intervals.len && !holdings->samples))
		return NULL;
	if (profile->asides.idle_ns)
		return op_remedy(op_fail("no sample files found: the selected threads only waited "
					 "for new work"),
				 "give reason:idle to see those waits");
	if (!profile->coverage.samples_left_out && !(holdings->satisfied & 1U << OP_TAG_EVENT))
		OP_TRY(op_explain_no_amounts(profile));
	if (profile->coverage.samples_left_out)
		return op_remedy(op_fail("the selected samples are old history, which keeps "
					 "functions and no addresses"),
				 "choose a later period (opreport --sessions shows where that "
				 "history ends), or report by function with opreport --symbols; a "
				 "larger --max-size keeps addresses longer");
	if (holdings->samples)
		return op_sources_hint_at_previous(profile, op_holdings_explain(holdings, query));
	return profile->coverage.is_limited && period->has_refused && !profile->damage.len
		       ? op_period_explain_empty(period, profile)
		       : op_sources_explain_empty(profile);
}
