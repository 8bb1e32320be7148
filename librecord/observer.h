/*
 * An observer watches a recording and adds blocks of its own to each window. libtrace's tracer is
 * one. Every function is called on the recorder's thread, and all but `start` take the state that
 * `start` returned.
 */
#pragma once

#include "librecord/source/source.h"
#include "librecord/tally/counter.h"

enum op_watch_change { OP_WATCH_RESUME, OP_WATCH_PAUSE, OP_WATCH_STOP };

struct op_observer {
	void *settings; /* For `start`. */
	/* The parts of the recorder, and the notes, are borrowed until `finish`. */
	void *(*start)(void *settings, const struct op_counting *parts,
		       const struct op_notes *notes);
	void (*finish)(void *state);

	/* Gets the records of probes, and those of forks, execs, exits and user mappings. */
	void (*record)(void *state, const struct op_record *record);
	/* Some of those are missing, from `now_ns` on. */
	void (*loss)(void *state, const struct op_loss *loss, uint64_t now_ns);
	/* The records of probes start or stop coming. */
	void (*watch)(void *state, enum op_watch_change change, uint64_t now_ns);
	void (*mark)(void *state, const char *bookmark, uint64_t now_ns);

	bool (*is_window_full)(const void *state);
	/* Returns the window's blocks, which the recorder frees. They may refer to the tally's
	 * nodes. */
	struct op_buffer (*close_window)(void *state);
};
