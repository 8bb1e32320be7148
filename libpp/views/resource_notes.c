#include "libpp/views/resource_notes.h"

#include "libpp/query/resources.h"

/* The measured growth is that of whole processes, so it cannot be set against a part of them. */
static bool has_whole_processes(const struct op_selection *select)
{
	return !select->include_symbols.len && !select->exclude_symbols.len &&
	       !select->exclude_dependent && !select->spec.terms[OP_TAG_TID].text &&
	       !select->spec.terms[OP_TAG_LIB_IMAGE_EXCLUDE].text;
}

static void explain_memory(const struct op_profile *profile, uint64_t bytes,
			   const struct op_notes *notes)
{
	uint64_t measured = profile->asides.measured_bytes;
	OP_AUTO_FREE char *size = op_format_size(bytes);
	OP_AUTO_FREE char *whole = op_format_size(measured);
	OP_AUTO_FREE char *cancelled = op_format_size(profile->asides.cancelled_bytes);

	/* A timeline also has what was given back later, which the measured growth lacks. */
	if (measured && has_whole_processes(&profile->query->select) &&
	    !profile->query->group.has_timeline)
		op_note(notes, "note: these stacks explain %s (%.0f%%) of a measured growth of %s",
			size, op_percent(bytes, measured), whole);
	if (profile->asides.cancelled_bytes > OP_MAX(bytes / 4, OP_MIB))
		op_note(notes,
			"note: another %s was held for a while and given back; --timeline shows "
			"when",
			cancelled);
	op_note(notes,
		"note: memory is charged to the code that first touched it, which may not be "
		"the code that keeps it");
}

static void explain_other(const struct op_profile *profile, const struct op_notes *notes)
{
	enum op_group_key key = profile->query->group.key;

	OP_EACH (context, profile->contexts)
		if (key > OP_KEY_REASON && op_same_text(context->owner, OP_OTHER_GROUP)) {
			op_note(notes, "note: " OP_OTHER_GROUP " is %s",
				key == OP_KEY_FILE
					? "what has no file, or one whose name was not stored; an "
					  "archive has names only with --command-lines"
					: "a wait that an interrupt ended, or that has not ended, "
					  "or one at a time of very many switches or of a tight "
					  "--max-cpu");
			return;
		}
}

void op_profile_explain_resources(const struct op_profile *profile, const struct op_notes *notes)
{
	const struct op_asides *asides = &profile->asides;
	bool shows_syncs = false;

	OP_EACH (event, profile->events) {
		shows_syncs |= event->info.kind == OP_EVENT_SYNC;
		if (event->info.kind == OP_EVENT_MEMORY)
			explain_memory(profile, event->weight, notes);
		if (event->info.kind == OP_EVENT_SAMPLED_WAIT && asides->idle_ns)
			op_note(notes,
				"note: %.1f s of idle waits for new work are left out, %.0f%% of "
				"all "
				"the waiting; reason:idle shows them",
				(double)asides->idle_ns / OP_SECOND,
				op_percent(asides->idle_ns, asides->idle_ns + event->weight));
	}
	explain_other(profile, notes);
	if (asides->syncs)
		op_note(notes, "note: %" PRIu64 " sync%s blocked for %.3f s%s", asides->syncs,
			asides->syncs == 1 ? "" : "s", (double)asides->sync_ns / OP_SECOND,
			shows_syncs ? "" : "; event:" OP_SYNC_EVENT " shows where");
}
