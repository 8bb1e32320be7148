/*
 * The source (source.h) for a perf.data file or pipe. It reads from start to end, and delivers the
 * kernel's records in time order. perf ends each pass over its rings with a FINISHED_ROUND marker.
 * A record can be overtaken only by records of the next pass, so little more than two passes are
 * held in memory.
 */
#pragma once

#include "libpmu/perfdata/perf_header.h"
#include "librecord/source/source.h"

/* A zeroed structure is a closed file. Do not move the structure once the file is open. */
struct op_perf_file {
	struct op_record_source source;
	struct op_perf_header header;
	bool has_samples;	/* Without samples, the source is over as soon as it is open. */
	uint64_t first_time_ns; /* The time of the earliest record. */

	/* These fields say what was wrong with the file. The intact records are still delivered. */
	bool was_killed;	  /* perf was killed before it could finish the file. */
	bool is_cut_short;	  /* The file ends early, or cannot be parsed beyond some point. */
	uint64_t bytes_read;	  /* How many bytes of records have been read so far. */
	uint64_t damaged_records; /* How many records could not be decoded. */

	struct op_perf_reader *reader; /* It is private to perf_file.c. */
};

/*
 * Reads until `header` is complete, which in a pipe is after the first sample. `fd` is borrowed.
 * Call `op_perf_file_close` even if this fails.
 */
struct op_error *op_perf_file_open(struct op_perf_file *file, int fd);
void op_perf_file_close(struct op_perf_file *file);
