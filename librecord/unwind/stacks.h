/*
 * Builds the call stack of a sample, as one list of frames (librecord/capture/object.h). The
 * kernel's frames come from the sample's call chain. The user's frames follow: first those that the
 * BPF unwinder found, and then those that are unwound from the sample's copy of the stack. A sample
 * with neither has them in its chain too. Not thread-safe.
 */
#pragma once

#include "librecord/process/processes.h"
#include "librecord/unwind/callers.h"
#include "librecord/unwind/detail.h"
#include "librecord/unwind/rules.h"
#include "librecord/unwind/unfinished.h"

struct op_stacks;

/* `header` gives the architecture and the limit on depth. The other arguments are borrowed. */
struct op_stacks *op_stacks_new(struct op_processes *processes, const struct op_header *header,
				const struct op_notes *notes);
/* Teaches the BPF unwinder the rules that it misses. The table is borrowed. */
void op_stacks_publish_to(struct op_stacks *stacks, struct op_rule_table *table);
void op_stacks_free(struct op_stacks *stacks); /* Accepts NULL. */
/*
 * Returns the callers of a sample of `process`, without the frame of the sampled address itself.
 * The frames are borrowed until the next call. It waits for any unwind rule that is not cached.
 */
struct op_callers op_stacks_callers(struct op_stacks *stacks, struct op_process *process,
				    const struct op_record *record);

/*
 * Does what `op_stacks_callers` does, but if a rule is pending, it sets `*unfinished` and returns
 * the callers so far as cut. If the copies do not fit in `room` bytes, it waits for the rule
 * instead.
 */
struct op_callers op_stacks_begin(struct op_stacks *stacks, struct op_process *process,
				  const struct op_record *record, size_t room,
				  struct op_unfinished **unfinished);
/*
 * Unwinds as far as the cached rules allow, and returns false if another is pending. With
 * `gives_up`, the stack is cut there instead.
 */
bool op_stacks_finish(struct op_stacks *stacks, struct op_unfinished *unfinished, bool gives_up,
		      struct op_callers *callers);

/*
 * From now on `op_stacks_begin` never waits, and `op_stacks_callers` waits only as long as
 * `op_rules_limit_waits` allows. A stack whose rule has not come is cut.
 */
void op_stacks_limit_waits(struct op_stacks *stacks);
void op_stacks_set_detail(struct op_stacks *stacks, struct op_detail detail);
struct op_rules *op_stacks_rules(struct op_stacks *stacks); /* The result is borrowed. */
/*
 * Tells whether, since the last call, a stack was cut that the BPF unwinder could have finished
 * with more rules. It learns them sooner if the rings are read often. With a budget this is never
 * true.
 */
bool op_stacks_need_haste(struct op_stacks *stacks);
