/* Imports a perf.data recording into a session directory, by feeding it to the recorder. */
#pragma once

#include "libdb/format/model.h"
#include "libdb/session.h"

struct import_job {
	int fd;		  /* The recording, which may be a pipe. */
	const char *name; /* The recording's name in messages. */
	const char *session_dir;
	unsigned separate; /* A set of enum op_separate. */
	bool append; /* Add to the current samples, instead of making those the previous set. */
};

/*
 * Imports the recording, and prints the outcome. If the file is cut short, what could be read is
 * stored, and an error may still be returned.
 */
struct op_error *import_recording(const struct import_job *job);
