/* The daemon's log: time-stamped lines in the session directory. Any thread may write to it. */
#pragma once

#include "libdb/session.h"

#include <pthread.h>

struct log {
	int fd;
	pthread_mutex_t lock;
	struct op_notes notes; /* A note that is sent here becomes a line of the log. */
};

/*
 * Opens the log for appending. The caller has initialized `lock`, and later closes `fd`. Whenever
 * the log passes 1 MB, its older half is dropped.
 */
struct op_error *log_open(struct log *log, const struct op_session *session);
