/*
 * The unwind rule for a place in a file. Rules come from a helper process without privileges,
 * which is the only one to run libdw on the file, and are cached for all processes that map it.
 * If the helper crashes or hangs, that file loses its rules and the next question starts another.
 */
#pragma once

#include "librecord/capture/object.h"
#include "librecord/unwind/rule.h"

struct op_rules;

struct op_rules *op_rules_new(int images_dir, const struct op_notes *notes);
void op_rules_free(struct op_rules *rules);
/* Borrowed until the next call. */
struct op_rule *op_rules_find(struct op_rules *rules, const struct op_frame *frame);
/* Fails if the helper is not installed beside this program. */
struct op_error *op_rules_check_helper(void);
