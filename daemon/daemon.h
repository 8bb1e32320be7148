/*
 * The state of opscoped, which records the whole machine into one session directory.
 *
 * The main thread never waits for the disk or the recorder. It receives requests, answers those for
 * the status, and runs the governor. All other requests run in turn on the "controller" thread.
 */
#pragma once

#include "daemon/flushes.h"
#include "daemon/log.h"
#include "daemon/repairs.h"
#include "daemon/shift.h"
#include "daemon/supervisor.h"
#include "libctl/control.h"

struct daemon {
	struct op_session session;
	struct log log;
	struct op_control_server control;
	struct repairs repairs;
	struct supervisor supervisor;
	uint64_t started_ns; /* On the clock of `op_now_ns`. */

	/* The controller changes the next two fields under this lock, and the others read them
	 * under it. */
	pthread_mutex_t shift_lock;
	struct shift *shift;
	uint64_t past_bpf_ns; /* What the BPF programs of earlier shifts cost. */

	struct op_worker *controller;
	struct flushes flushes;
	uint64_t flush_ticket; /* The controller's latest job for the readers' flushes. */

	struct op_worker *prober; /* It reads the parts of the status that need the disk. */
	struct op_buffer probed;  /* The lines that it found, which are its own while it runs. */
};

/* Takes over a call from the control socket, and sees that it is answered. */
void daemon_dispatch(struct daemon *daemon, const struct op_control_call *call);
/* Changes to the settings that are stored now. After an error, the old ones stay in force. */
struct op_error *daemon_reload(struct daemon *daemon, bool *has_changed);
/* Starts a flush for the waiting readers if one is due. Returns how soon to call this again. */
uint64_t daemon_serve_readers(struct daemon *daemon);
/*
 * Returns the reply to a status request, which the caller frees. Its first line is "running" or
 * "paused", and opctl prints the other lines as they are.
 */
char *daemon_describe(struct daemon *daemon);
