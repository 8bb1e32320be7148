/*
 * Internal to libpp: load.c selects a segment's rows, sum_rows.c adds them up, and numbers.c turns
 * the segment's numbers for events, images and nodes into the profile's.
 */
#pragma once

#include "libdb/segment/reader.h"
#include "libpp/load/period.h"
#include "libpp/load/sources.h"
#include "libpp/query/select.h"
#include "libutil/forks.h"

#define UNSET UINT32_MAX

struct local_image {
	uint32_t number;
	op_term_set matches;
	bool is_matched;
};

struct local_context {
	op_term_set refused;
	bool is_checked;
};

struct named {
	const char *key; /* interned */
	uint32_t number;
};

struct op_loader {
	struct op_profile *profile;
	struct op_source *source;
	struct op_holdings holdings;
	struct op_period period;
	OP_VEC(struct named) named;
	struct op_index named_index, context_index, row_index;
	struct op_forks node_forks;

	/* From the numbers of the current segment to the profile's. */
	uint32_t events[OP_MOST_EVENTS];
	op_term_set events_refused[OP_MOST_EVENTS];
	OP_VEC(struct local_image) images;
	OP_VEC(struct local_context) contexts;
	OP_VEC(uint32_t) nodes, path;
	OP_VEC(uint32_t) intervals; /* of each window: UNSET if it is not selected */
	const char *host, *set;
	size_t segments;
};

/* `key` has the profile's numbers for the group's image and context. */
void op_sum_rows(struct op_loader *loader, struct op_profile_row key,
		 const struct op_segment *segment, const struct op_group *group);

/* Each returns the profile's number, and adds what the profile lacks. */
uint32_t op_number_event(struct op_loader *loader, struct op_event_info event);
uint32_t op_number_info(struct op_loader *loader, const struct op_image_info *info);
uint32_t op_number_image(struct op_loader *loader, const struct op_segment *segment,
			 uint32_t local);
uint32_t op_number_node(struct op_loader *loader, const struct op_segment *segment, uint32_t local);
/* If the query ignores places, moves one of a stack's to where its symbol was first met. */
void op_settle_place(struct op_profile *profile, uint32_t *image, uint64_t *offset);
/* The place of a row's data, or NULL. */
const struct op_node *op_data_of(const struct op_tables *tables, uint32_t node);
