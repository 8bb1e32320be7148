#include "libpp/load/netting.h"

/* A row of memory. Rows with the same `key` cancel each other. */
struct entry {
	uint64_t key;
	uint32_t interval, row;
	bool is_given_back;
};

static int latest_first(const void *a, const void *b)
{
	const struct entry *first = a, *second = b;

	if (first->key != second->key)
		return OP_COMPARE(first->key, second->key);
	return first->interval != second->interval
		       ? OP_COMPARE(second->interval, first->interval)
		       : OP_COMPARE(second->is_given_back, first->is_given_back);
}

/* Functions are compared, not places, because old history has only those. */
static uint32_t code_of(const struct op_profile *profile, size_t row)
{
	if (profile->row_frames)
		return profile->row_frames[row];
	return profile->query->group.depth == OP_DEPTH_IMAGES
		       ? profile->images.at[profile->rows.at[row].image].shown_as
		       : profile->rows.at[row].symbol;
}

static void drop_cancelled(struct op_profile *profile)
{
	size_t left = 0;

	for (size_t i = 0; i < profile->rows.len; i++) {
		if (!profile->rows.at[i].samples)
			continue;
		if (profile->row_frames)
			profile->row_frames[left] = profile->row_frames[i];
		profile->rows.at[left++] = profile->rows.at[i];
	}
	profile->rows.len = left;
}

void op_net_memory(struct op_profile *profile)
{
	OP_AUTO_FREE OP_VEC(struct entry) entries = { 0 };
	OP_AUTO_FREE OP_VEC(struct op_profile_context) contexts = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	uint64_t owed = 0;

	for (uint32_t i = 0; i < profile->rows.len; i++) {
		const struct op_profile_context *own =
			&profile->contexts.at[profile->rows.at[i].context];

		if (profile->events.at[own->event].info.kind != OP_EVENT_MEMORY)
			continue;
		struct op_profile_context shared = *own;

		shared.is_given_back = shared.is_folded = 0;
		/* A page adds its intervals up, but each row of a timeline stands by itself. */
		shared.interval = op_query_is_brief_timeline(profile->query) ? own->interval : 0;
		uint64_t context = OP_INTERN(index, contexts, &shared, sizeof shared);

		OP_PUSH(entries, { context * (UINT32_MAX + 1ULL) + code_of(profile, i),
				   own->interval, i, own->is_given_back });
	}
	OP_SORT(entries, latest_first);
	OP_EACH (entry, entries) {
		struct op_profile_row *row = &profile->rows.at[entry->row];

		if (entry > entries.at && entry[-1].key != entry->key)
			owed = 0;
		uint64_t taken = entry->is_given_back ? row->samples : OP_MIN(owed, row->samples);

		owed = entry->is_given_back ? owed + taken : owed - taken;
		row->weight = row->samples -= taken;
		profile->asides.cancelled_bytes += entry->is_given_back ? 0 : taken;
	}
	if (entries.len)
		drop_cancelled(profile);
}
