/*
 * A recording of this machine, on threads of its own: one drains the rings, one runs the
 * recorder, and two write. The calls here are for one controlling thread, and each waits.
 */
#pragma once

#include "librecord/recorder.h"

struct op_live;

/*
 * `queue_samples` sizes the queue behind the rings; 0 chooses. Starts paused, with nothing written.
 */
struct op_error *op_live_open(const struct op_sampling *sampling,
			      const struct op_recording *recording, uint64_t queue_samples,
			      struct op_live **out);
/* Pauses, and frees the recording. Accepts NULL. */
struct op_error *op_live_close(struct op_live *live);

/* Returns when sampling is live. With `from_exec` the exec starts it, and this must follow soon. */
void op_live_resume(struct op_live *live);
struct op_error *op_live_pause(struct op_live *live);
/* Stops or restarts just the samples, at once. Processes are still followed, and windows go on. */
void op_live_hold(struct op_live *live, bool is_held);
bool op_live_is_sampling(const struct op_live *live);

/*
 * Returns when everything sampled so far is on disk. `between`, unless NULL, runs before anything
 * more is written, and gets the running totals, which it may reset.
 */
typedef struct op_error *op_between_windows(void *context, struct op_counts *totals);
struct op_error *op_live_flush(struct op_live *live, enum op_flush how, op_between_windows *between,
			       void *context);
/* Ends the window with a bookmark, also while it is paused, and returns when that is on disk. */
struct op_error *op_live_mark(struct op_live *live, const char *text);
/* How many samples have come out of the rings. Does not wait. */
uint64_t op_live_progress(const struct op_live *live);
