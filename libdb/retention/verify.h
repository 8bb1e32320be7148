/* Reads every byte of a session directory, and checks it against its checksums. */
#pragma once

#include "libdb/session.h"

/* Zeroed is empty. */
struct op_verdict {
	uint64_t segments, windows, samples, images;
	struct op_list damage;	/* a line for each file */
	struct op_list remarks; /* what is worth knowing, but is no damage */
};

struct op_error *op_verify(const struct op_session *session, struct op_verdict *verdict);
void op_verdict_deinit(struct op_verdict *verdict);
