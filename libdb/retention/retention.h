/*
 * Internal to libdb: brings a session directory within its limits. History gets coarser before it
 * gets shorter. Each step is one rename, so that a crash or a reader sees it done or not done.
 */
#pragma once

#include "libdb/retention/census.h"

struct op_tidying {
	const struct op_session *session;
	const struct op_limits *limits;
	const struct op_notes *notes; /* is told of each step */
	uint64_t wanted_bytes;	      /* room to make, if that can be done at all */
	struct op_list *damaged;      /* segments that cannot be merged; it is added to */
	/*
	 * Whether the recorder has the image in hand. If not, and with `remove`, this removes it.
	 */
	bool (*is_pinned)(void *context, const char *name, bool remove);
	bool (*must_stop)(void *context);
	void *context;

	uint64_t free_bytes; /* set: what may be added before the next tidying is due */
};

struct op_error *op_tidy(struct op_tidying *tidying);
