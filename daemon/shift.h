/*
 * A shift is the daemon's work under one set of settings: the recording, and what keeps it to its
 * budget. A reload opens the next shift, which takes over from the running one without a gap.
 */
#pragma once

#include "daemon/governor.h"

struct shift {
	struct op_settings settings;
	struct op_setup setup;
	struct op_monitor *monitor; /* It is NULL unless metrics are watched. */
	struct op_live *live;	    /* It is NULL until the shift is open. */
	struct governor governor;
};

/* Reads and checks a session's settings. The caller closes `*out`, even after an error. */
struct op_error *shift_load(const char *session_dir, struct shift **out);
/* Opens the recording, paused. `recording` gives its session, its notes and its two switches. */
struct op_error *shift_open(struct shift *shift, const struct op_recording *recording);
/* Ends the recording and frees the shift. An error is a failure to write. Accepts NULL. */
struct op_error *shift_close(struct shift *shift);
