/*
 * The source for a perf.data file or pipe. It reads from start to end, and delivers the kernel's
 * records in time order. perf ends each pass over its rings with a marker. A record can be
 * overtaken only by those of the next pass, so little more than two passes are held in memory.
 */
#pragma once

#include "libpmu/perfdata/perf_header.h"
#include "librecord/source/source.h"

/* Zeroed is closed. Do not move it once it is open. */
struct op_perf_file {
	struct op_record_source source;
	struct op_perf_header header;
	bool has_samples;	/* If not, the source is over as soon as it is open. */
	uint64_t first_time_ns; /* The time of the earliest record. */

	/* What was wrong with the file, though the rest was delivered. */
	bool was_killed;   /* perf never finished it. */
	bool is_cut_short; /* It ends, or stops making sense, before it should. */
	uint64_t bytes_read, damaged_records;

	struct op_perf_reader *reader; /* Private. */
};

/*
 * Reads as far as it must for the header to be complete, which in a pipe is past the first sample.
 * `fd` is borrowed. Close the file even if this fails.
 */
struct op_error *op_perf_file_open(struct op_perf_file *file, int fd);
void op_perf_file_close(struct op_perf_file *file);
