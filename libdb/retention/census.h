/*
 * A census measures what a session directory holds, and how much of that the limits on size and age
 * may remove. Saved sets are never removed. Neither are "spared" segments, which were stored before
 * there were limits (see `struct op_limits`).
 */
#pragma once

#include "libdb/keeper.h"
#include "libdb/segment/outline.h"

/* A file in images/. */
struct op_census_image {
	const char *name;
	uint64_t disk_bytes;
	/*
	 * One more than the last sequence number in the current set that needs the file. It is 0 if
	 * nothing needs the file, and OP_NEEDED_FOREVER if a saved or spared segment does.
	 */
	uint64_t needed_until;
	bool is_cache; /* It is a copy of a binary, or a temporary file. */
};

#define OP_NEEDED_FOREVER UINT64_MAX

struct op_census {
	struct op_outlines current; /* The current set's segments, except the spared ones. */
	OP_VEC(struct op_census_image) images;
	bool has_unread_files; /* An I/O error hid which images some segment needs. */
	/*
	 * The disk use of the directory without its cache, and that of the cache. Samples are held
	 * to the limit by the first alone, so no copy can displace a sample.
	 */
	uint64_t total_bytes, cache_bytes;
	uint64_t saved_bytes; /* The disk use of saved and spared segments, and their images. */
};

/* Fills a zeroed census. The caller must deinitialise it, even on failure. */
struct op_error *op_census_take(struct op_census *census, const struct op_session *session,
				const struct op_limits *limits);
void op_census_deinit(struct op_census *census);
/* Measures and counts a file in images/. This moves the census's images. */
void op_census_add_image(struct op_census *census, const struct op_session *session,
			 const char *file, uint64_t needed_until);
/* Stops counting a file that was removed, and sets its size to 0. */
void op_census_discount(struct op_census *census, struct op_census_image *image);

/*
 * The size that the directory may reach. Saved sets count for at most half of the user's limit, so
 * that there is always room to record.
 */
static inline uint64_t op_census_limit(const struct op_census *census,
				       const struct op_limits *limits)
{
	return OP_MAX(limits->bytes, census->saved_bytes + limits->bytes / 2);
}

/* The size that tidying aims at. The rest of the limit is for the journal, sealing and merging. */
static inline uint64_t op_census_goal(const struct op_census *census,
				      const struct op_limits *limits)
{
	return op_census_limit(census, limits) - limits->bytes / 8;
}

/*
 * Returns the limits that apply once keep-free is taken into account. keep-free stops the history
 * from growing, but does not shrink it: others may be filling the disk without end. `*held_bytes`
 * remembers the size at which it was stopped, and is 0 at first.
 */
struct op_limits op_census_limits_on(const struct op_census *census, struct op_limits limits,
				     struct op_disk disk, uint64_t *held_bytes);

/* How many bytes each grain but the last may hold before its segments are downsampled. */
uint64_t op_census_tier_share(const struct op_census *census, const struct op_limits *limits);

/* How much history the limit on size will hold at the rate so far. It is zero if unknown. */
struct op_forecast {
	uint64_t as_recorded_ns, in_all_ns; /* In full detail, and with downsampled history too. */
	/* `in_all_ns` is a lower bound, because nothing has the last grain yet. */
	bool is_lower_bound;
};

struct op_forecast op_census_forecast(const struct op_census *census,
				      const struct op_limits *limits);
