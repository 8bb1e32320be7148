/*
 * An observer watches a recording, and adds blocks of its own (libdb/format/block.h) to each
 * window. libtrace's tracer is an observer. Every function is called on the recorder's thread, and
 * all but `start` take the state that `start` returned.
 */
#pragma once

#include "librecord/source/source.h"
#include "librecord/tally/counter.h"

/*
 * The records of probes start, stop while the recording is held, or stop as its last window ends.
 */
enum op_watch_change { OP_WATCH_RESUME, OP_WATCH_PAUSE, OP_WATCH_STOP };

struct op_observer {
	void *settings; /* It is passed to `start`. */
	/*
	 * Returns the observer's state, which must not be NULL. The structure `parts` is borrowed
	 * for the call. What it points to, and the notes, are borrowed until `finish`.
	 */
	void *(*start)(void *settings, const struct op_counting *parts,
		       const struct op_notes *notes);
	void (*finish)(void *state); /* Frees the state. */

	/* Takes a record of a probe, or of a fork, exec, exit or user mapping. */
	void (*record)(void *state, const struct op_record *record);
	/* Says that some such records are missing, from `now_ns` on. */
	void (*loss)(void *state, const struct op_loss *loss, uint64_t now_ns);
	/* Says that the records of probes start or stop arriving. */
	void (*watch)(void *state, enum op_watch_change change, uint64_t now_ns);
	/* Says that the user has set a bookmark. The text is borrowed for the call. */
	void (*mark)(void *state, const char *bookmark, uint64_t now_ns);

	/* Returns true to have the recorder end the window early. */
	bool (*is_window_full)(const void *state);
	/*
	 * Returns the blocks for the window that is ending, and the recorder frees them. They may
	 * refer to the tally's nodes.
	 */
	struct op_buffer (*close_window)(void *state);
};
