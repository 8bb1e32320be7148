/*
 * Repairs the session directory when parts of it are deleted under the daemon. The folders, the log
 * and the control socket are made again, and lost segments are reported. The writer restores its
 * own journal (libdb/segment/writer.h). Each repair is told in the log, and in the status.
 */
#pragma once

#include "daemon/log.h"
#include "libctl/control.h"
#include "libdb/keeper.h"

#include <pthread.h>

/* A sealed segment of the current set. */
struct known_segment {
	uint64_t first, last; /* Its sequence numbers. */
	uint64_t start_wall_ns, end_wall_ns, samples;
};

struct repairs {
	struct op_session *session;
	struct log *log;
	struct op_notes notes; /* A note that is sent here is logged, and kept for the status. */

	pthread_mutex_t lines_lock; /* It guards the next two fields. */
	struct op_list lines;	    /* The latest repairs, with their times. */
	char *problem;		    /* Why the last attempt failed, or NULL. */

	pthread_mutex_t lock; /* It is held during a repair, and guards the next three fields. */
	int listener;	      /* The newest listening socket, which is borrowed. */
	struct stat socket;   /* Its file. */
	int new_listener;     /* A socket that the main thread has yet to take, or -1. Atomic. */

	/* It is held while the daemon itself removes segments, and guards `segments`. */
	pthread_mutex_t segments_lock;
	OP_VEC(struct known_segment) segments;
};

/* The session, the log and the server are open, and outlive the repairs. */
void repairs_init(struct repairs *repairs, struct op_session *session, struct log *log,
		  const struct op_control_server *server);
void repairs_deinit(struct repairs *repairs);

/* Makes again what is missing. It waits for the disk, so the main thread must not call it. */
void repairs_run(struct repairs *repairs);
/* Does the same, unless someone is changing the directory, and perhaps removing all of it. */
void repairs_tick(struct repairs *repairs);
/* On the main thread: has the server listen on the socket that a repair has made, if any. */
void repairs_update_server(struct repairs *repairs, struct op_control_server *server);

/* The segments that go between these two calls are not reported as lost. */
void repairs_begin_removals(struct repairs *repairs);
void repairs_end_removals(struct repairs *repairs);

/* Appends the lines for the status. */
void repairs_describe(struct repairs *repairs, struct op_buffer *text);
