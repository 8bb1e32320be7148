/* Feeds a perf recording to the recorder. */
#pragma once

#include "libdb/format/model.h"
#include "libdb/session.h"

struct import_job {
	int fd;
	const char *name; /* for messages */
	const char *session_dir;
	unsigned separate; /* enum op_separate */
	bool append;
};

/* If the file is damaged, what could be read is stored, and there is an error all the same. */
struct op_error *import_recording(const struct import_job *job);
