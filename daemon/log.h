/* The daemon's log: time-stamped lines in the session directory. Any thread may write to it. */
#pragma once

#include "libdb/session.h"

#include <pthread.h>

struct log {
	int fd;
	pthread_mutex_t lock;
	struct op_notes notes;
};

struct op_error *log_open(struct log *log, const struct op_session *session);
