/* What a session directory holds, and how much of it the limits on size and age can take away. */
#pragma once

#include "libdb/keeper.h"
#include "libdb/segment/outline.h"

/* A file in images/. */
struct op_census_image {
	const char *name;
	uint64_t disk_bytes;
	/*
	 * One more than the last sequence number that needs it: 0 if none does, or OP_NEEDED_EVER.
	 */
	uint64_t needed_until;
};

#define OP_NEEDED_EVER UINT64_MAX

/* Zeroed is empty. */
struct op_census {
	struct op_outlines current; /* without those that the limits spare */
	OP_VEC(struct op_census_image) images;
	bool has_unread_files;
	uint64_t total_bytes, image_bytes;
	uint64_t saved_bytes; /* saved and spared samples, and their images */
};

struct op_error *op_census_take(struct op_census *census, const struct op_session *session,
				const struct op_limits *limits);
void op_census_deinit(struct op_census *census);

/* Saved sessions count for at most half of the limit, so that there is always room to record. */
static inline uint64_t op_census_limit(const struct op_census *census,
				       const struct op_limits *limits)
{
	return OP_MAX(limits->bytes, census->saved_bytes + limits->bytes / 2);
}

/* What is aimed at. The rest is for the journal, and for sealing and merging. */
static inline uint64_t op_census_goal(const struct op_census *census,
				      const struct op_limits *limits)
{
	return op_census_limit(census, limits) - limits->bytes / 8;
}

/* When room is short, each grain but the last keeps this much before it is made coarser. */
uint64_t op_census_grain_share(const struct op_census *census, const struct op_limits *limits);

/* How much history the limit on size will hold, at the rate so far. Zeros if nothing is known. */
struct op_forecast {
	uint64_t as_recorded_ns, in_all_ns;
	bool is_least; /* nothing has reached the last grain yet, so its rate is unknown */
};

struct op_forecast op_census_forecast(const struct op_census *census,
				      const struct op_limits *limits);
