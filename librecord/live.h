/*
 * A live recording of this machine or of one process. It opens the events and runs a recorder
 * (recorder.h) on threads of its own: one drains the kernel's rings, one runs the recorder, and two
 * write to the disk. One controlling thread makes all the calls here.
 *
 * A recording can be stopped in two ways. While it is "paused", it takes no records and has no open
 * window. While it is "held", it takes no samples, but it still follows processes and writes
 * windows.
 */
#pragma once

#include "librecord/equipment.h"

struct op_live;

/*
 * Opens a recording, which starts paused and has written nothing. `queue_samples` is how many
 * samples the queue behind the rings holds, or 0 for the default. What `sampling` and `recording`
 * point to is borrowed until `op_live_close`.
 */
struct op_error *op_live_open(const struct op_sampling *sampling,
			      const struct op_recording *recording, uint64_t queue_samples,
			      struct op_live **out);
/* Pauses the recording and frees it, even if it returns a failure to write. Accepts NULL. */
struct op_error *op_live_close(struct op_live *live);

/*
 * Ends a pause, and returns once sampling has started. With `from_exec` in the struct op_sampling,
 * the exec starts the sampling instead, and this call must follow soon, before the rings fill.
 */
void op_live_resume(struct op_live *live);
/* Stops sampling, seals the segment, and returns when everything is on disk. */
struct op_error *op_live_pause(struct op_live *live);
/*
 * Replaces `old` by a paused recording that was opened with `takes_over`. If `old` was sampling,
 * the new one's first window starts where its last ends. `old` is left paused, and its totals carry
 * over. An error is a failure to write its last samples, and the change is made in any case.
 */
struct op_error *op_live_take_over(struct op_live *live, struct op_live *old);
/* Holds the recording or ends the hold. It takes effect at once. */
void op_live_hold(struct op_live *live, bool is_held);
/* Tells whether the recording is not paused. It may still be held. */
bool op_live_is_sampling(const struct op_live *live);

/* Runs on the store's thread while nothing is being written. It may reset the running totals. */
typedef struct op_error *op_between_windows(void *context, struct op_counts *totals);
/*
 * Ends the window, and returns when everything sampled so far is on disk. `between`, unless it is
 * NULL, is called with `context` before anything more is written, and its error is returned.
 */
struct op_error *op_live_flush(struct op_live *live, enum op_flush how, op_between_windows *between,
			       void *context);
/* Ends the window with a bookmark, and returns when that is on disk. It also works in a pause. */
struct op_error *op_live_mark(struct op_live *live, const char *text);
/* Returns how many samples the recorder has read so far. It does not wait. */
uint64_t op_live_progress(const struct op_live *live);

/* Any thread may make the following calls, also while the controlling thread is in another. */

/*
 * Does what `op_recorder_status` does, for everything sampled so far, and ends no window. If the
 * recorder takes longer than `patience_ns`, the previous answer is given, with a line that says so.
 */
struct op_counts op_live_status(struct op_live *live, uint64_t patience_ns, struct op_list *lines);

/* Tells whether the recorder has got to the previous call's question. It does not wait. */
bool op_live_responds(struct op_live *live);
struct op_kernel_cost op_live_kernel_cost(struct op_live *live);
/* Changes the detail at once. */
void op_live_set_detail(struct op_live *live, struct op_detail detail);
/* Frees the memory that can be done without. It ends the segment, and does not wait. */
void op_live_drop_caches(struct op_live *live);
