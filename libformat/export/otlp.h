/* OpenTelemetry's protocol for profiles, in the one release that otlp.proto follows. */
#pragma once

#include "libpp/model/profile.h"

#define OP_OTLP_PATH "/v1development/profiles"

/*
 * Appends an export request with a profile for each event that has rows. `resource` has the
 * attributes of the whole, each as KEY=VALUE. `id` is the same whenever the same rows are sent. The
 * profile needs OP_DEPTH_STACKS.
 */
void op_put_otlp(struct op_buffer *out, struct op_profile *profile, const struct op_list *resource,
		 uint64_t id);
/*
 * Returns what a reply says is wrong, or NULL if it accepts everything. `is_error` tells whether
 * its HTTP status was one of failure. The caller frees the text.
 */
char *op_otlp_complaint(struct op_cursor reply, bool is_error);
