#include "libdb/retention/cache.h"

#include "libdb/images/binary.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

#define EARNED_SHARE 4	 /* With `earns_copies`, the cache has this fraction of the limit. */
#define CLEARLY_BETTER 2 /* A copy replaces only those that are worth this many times less. */

/* Copies are evicted in this order, and within a rank by their worth. */
enum rank {
	EXCESS, /* The part of one user's copies that exceeds half of the cache. */
	ORDINARY,
	SAVED, /* A saved session needs it. */
};

enum reason { FOR_MAX_SIZE, FOR_KEEP_FREE, FOR_SHARE, FOR_BETTER_COPY };

static const char *const reasons[] = {
	[FOR_MAX_SIZE] = "to fit max-size",
	[FOR_KEEP_FREE] = "to keep to keep-free",
	[FOR_SHARE] = "to keep the cache to its share",
	[FOR_BETTER_COPY] = "to make room for a more useful one",
};

struct candidate {
	size_t at; /* Its position among the census's images. */
	uint64_t bytes;
	uint32_t owner_uid;
	enum rank rank;
	double worth;
};

struct candidates {
	struct candidate *at;
	size_t len, cap;
};

static int by_owner_then_best(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	return a->owner_uid != b->owner_uid ? OP_COMPARE(a->owner_uid, b->owner_uid)
					    : OP_COMPARE(b->worth, a->worth);
}

static int by_eviction_order(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	if (a->rank != b->rank)
		return OP_COMPARE(a->rank, b->rank);
	return a->worth != b->worth ? OP_COMPARE(a->worth, b->worth)
				    : OP_COMPARE(b->bytes, a->bytes);
}

static bool is_excess(uint32_t owner_uid, uint64_t owned_bytes, uint64_t most_bytes)
{
	return owner_uid && owned_bytes > most_bytes / 2;
}

static void list_candidates(const struct op_census *census, const struct op_tidying *how,
			    uint64_t most_bytes, struct candidates *list)
{
	uint64_t owned = 0;

	for (size_t i = 0; i < census->images.len; i++) {
		const struct op_census_image *image = &census->images.at[i];

		if (!image->is_cache || !image->disk_bytes || *image->name == '.')
			continue;
		OP_AUTO_FREE char *name = op_kept_name_of(image->name);

		OP_PUSH(*list, { i, image->disk_bytes, op_kept_owner(name),
				 image->needed_until == OP_NEEDED_FOREVER ? SAVED : ORDINARY,
				 op_ledger_worth(how->ledger, name) });
	}
	OP_SORT(*list, by_owner_then_best);
	OP_EACH (copy, *list) {
		owned = (copy > list->at && copy[-1].owner_uid == copy->owner_uid ? owned : 0) +
			copy->bytes;
		if (copy->rank == ORDINARY && is_excess(copy->owner_uid, owned, most_bytes))
			copy->rank = EXCESS;
	}
	OP_SORT(*list, by_eviction_order);
}

/*
 * Indexes a copy, and returns whether it may now be evicted. A copy that can never be indexed is
 * counted as names from then on. After any other failure it stays cache, and a later pass retries.
 */
static bool secure_names(struct op_census *census, struct op_tidying *how, size_t at,
			 bool is_evicted)
{
	struct op_census_image copy = census->images.at[at];
	OP_AUTO_FREE char *name = op_kept_name_of(copy.name);
	OP_AUTO_FREE char *index = op_format("%s" OP_NAMES_SUFFIX, name);
	int images_dir = how->session->images;
	bool had_index = op_kept_exists(images_dir, index, "");

	if (op_kept_exists(images_dir, name, OP_DROPPED_SUFFIX))
		return true;
	struct op_error *err = op_index_copy(how->session, copy.name, is_evicted);

	if (!err && !had_index)
		op_census_add_image(census, how->session, index, copy.needed_until);
	if (err && err->errnum == ENODATA) {
		op_ledger_set_copy(how->ledger, name, false);
		op_census_discount(census, &census->images.at[at]);
		op_note_error(how->notes,
			      op_wrap(err, "warning: the names of images/%s are lost", copy.name));
		return false;
	}
	/* A copy that is damaged or gone has no names to lose. */
	if (!err || err->errnum == EBADMSG || !op_kept_exists(images_dir, copy.name, "")) {
		op_error_free(err);
		return true;
	}
	if (op_ledger_is_unindexable(how->ledger, name)) {
		census->images.at[at].is_cache = false;
		census->cache_bytes -= copy.disk_bytes;
		census->total_bytes += copy.disk_bytes;
	} else {
		how->has_unindexed_copies = true;
	}
	/* A failure that is only being waited out has been logged already. */
	op_note_error(err->errnum == EAGAIN ? NULL : how->notes,
		      op_wrap(err, "warning: images/%s cannot be evicted", copy.name));
	return false;
}

void op_cache_index_all(struct op_census *census, struct op_tidying *how)
{
	for (size_t i = 0; i < census->images.len && !how->must_stop(how->context); i++) {
		const struct op_census_image *image = &census->images.at[i];
		OP_AUTO_FREE char *name = op_kept_name_of(image->name);

		if (image->is_cache && image->disk_bytes && *name != '.' &&
		    !op_kept_exists(how->session->images, name, OP_NAMES_SUFFIX))
			secure_names(census, how, i, false);
	}
}

/* Evicts the first candidates until the cache has lost `bytes`, and logs that. */
static void evict(struct op_census *census, struct op_tidying *how, const struct candidates *list,
		  uint64_t bytes, enum reason why)
{
	uint64_t before = census->cache_bytes, evicted_bytes = 0;
	size_t count = 0;

	OP_EACH (copy, *list) {
		if (before - census->cache_bytes >= bytes || how->must_stop(how->context))
			break;
		if (!secure_names(census, how, copy->at, true))
			continue;
		struct op_census_image *image = &census->images.at[copy->at];
		OP_AUTO_FREE char *name = op_kept_name_of(image->name);

		if (why == FOR_BETTER_COPY)
			op_ledger_note_displaced(how->ledger, name, copy->bytes, op_now_ns());
		op_ledger_set_copy(how->ledger, name, false);
		if (unlinkat(how->session->images, image->name, 0) && errno != ENOENT)
			continue;
		evicted_bytes += image->disk_bytes;
		count++;
		op_census_discount(census, image);
	}
	OP_AUTO_FREE char *size = op_format_size(evicted_bytes);

	op_ledger_save(how->ledger, how->session->images);
	if (count)
		op_note(how->notes, "evicted copies of binaries, whose names stay: %zu, %s: %s",
			count, size, reasons[why]);
}

/* Returns EXCESS if the wanted copy would take its owner past half of the cache. */
static enum rank rank_of_wanted(const struct candidates *list, const struct op_tidying *how,
				const struct op_copy_request *wanted, uint64_t most_bytes)
{
	uint64_t owned = op_ledger_copy_bytes(how->ledger, wanted->name);

	OP_EACH (copy, *list)
		owned += copy->owner_uid == wanted->owner_uid ? copy->bytes : 0;
	return is_excess(wanted->owner_uid, owned, most_bytes) ? EXCESS : ORDINARY;
}

/*
 * Returns whether `copy` may be evicted for the wanted one. If their owners differ, rank counts
 * before worth, or else each of two copies could evict the other.
 */
static bool gives_way(const struct candidate *copy, const struct op_copy_request *wanted,
		      enum rank wanted_rank)
{
	if (copy->rank == SAVED)
		return false;
	if (copy->owner_uid != wanted->owner_uid && copy->rank != wanted_rank)
		return copy->rank < wanted_rank;
	return copy->worth * CLEARLY_BETTER < wanted->worth;
}

/* Evicts copies for the wanted one, but only if that makes enough room for it. */
static void displace(struct op_census *census, struct op_tidying *how,
		     const struct op_copy_request *wanted, uint64_t most_bytes)
{
	OP_AUTO_FREE struct candidates all = { 0 };
	OP_AUTO_FREE struct candidates worse = { 0 };
	uint64_t lacking = census->cache_bytes + wanted->bytes - most_bytes, worse_bytes = 0;

	list_candidates(census, how, most_bytes, &all);
	enum rank wanted_rank = rank_of_wanted(&all, how, wanted, most_bytes);

	OP_EACH (copy, all)
		if (gives_way(copy, wanted, wanted_rank)) {
			worse_bytes += copy->bytes;
			OP_PUSH(worse, *copy);
		}
	if (worse_bytes >= lacking)
		evict(census, how, &worse, lacking, FOR_BETTER_COPY);
	else
		op_ledger_note_refused(how->ledger, wanted->name, op_now_ns());
}

uint64_t op_cache_fit(struct op_census *census, struct op_tidying *how, uint64_t most_bytes)
{
	const struct op_copy_request wanted = how->wanted_copy;
	OP_AUTO_FREE struct candidates list = { 0 };
	uint64_t share = how->limits->bytes / EARNED_SHARE, room_bytes = most_bytes;
	enum reason why = how->limits->is_set_by_disk ? FOR_KEEP_FREE : FOR_MAX_SIZE;

	OP_EACH (image, census->images)
		share += image->is_cache && image->needed_until == OP_NEEDED_FOREVER
				 ? image->disk_bytes
				 : 0;
	if (how->limits->earns_copies && share < most_bytes) {
		most_bytes = share;
		why = FOR_SHARE;
	}
	/* A snapshot is gone in seconds, so no copy is evicted for it. */
	OP_EACH (image, census->images)
		if (op_starts_with(image->name, OP_SNAPSHOT_PREFIX))
			most_bytes += image->disk_bytes;
	if (census->cache_bytes > most_bytes) {
		list_candidates(census, how, most_bytes, &list);
		evict(census, how, &list, census->cache_bytes - most_bytes, why);
	}
	how->wanted_copy.worth = 0;
	if (wanted.worth > 0 && census->cache_bytes + wanted.bytes > most_bytes)
		displace(census, how, &wanted, most_bytes);
	most_bytes = OP_MIN(most_bytes, room_bytes);
	return most_bytes - OP_MIN(most_bytes, census->cache_bytes);
}
