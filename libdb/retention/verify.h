/* Reads all the samples and kept images of a session directory, and verifies their checksums. */
#pragma once

#include "libdb/session.h"

/* The result of a verification. A zeroed structure is empty. */
struct op_verify_result {
	uint64_t segments, windows, samples, images; /* How many of each were checked. */
	struct op_list damage;			     /* A line for each damaged or missing file. */
	struct op_list remarks; /* Lines about what is worth knowing, but is not damage. */
};

/* Fills a zeroed result. Damage is not an error; the call fails only if it cannot read a set. */
struct op_error *op_verify(const struct op_session *session, struct op_verify_result *result);
void op_verify_result_deinit(struct op_verify_result *result);
