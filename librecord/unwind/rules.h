/*
 * A cache of unwind rules (rule.h), which all the processes that map a file share. On a miss it
 * asks a helper process without privileges, so the recorder itself never runs libdw on an untrusted
 * file. If the helper crashes or hangs on a file, that file is not asked about again, and the next
 * request starts a new helper. Not thread-safe.
 */
#pragma once

#include "librecord/capture/object.h"
#include "librecord/unwind/rule.h"

struct op_rules;

/* `images_dir` is the session's images/ directory. It and the notes are borrowed. */
struct op_rules *op_rules_new(int images_dir, const struct op_notes *notes);
/* Stops the helper, and frees the cache. */
void op_rules_free(struct op_rules *rules);
/*
 * Returns the rule for a frame, and may wait for the helper to do so. The result is never NULL, and
 * is borrowed until the next call.
 */
struct op_rule *op_rules_find(struct op_rules *rules, const struct op_frame *frame);
/* Returns an error if the helper is not installed beside this program. */
struct op_error *op_rules_check_helper(void);
