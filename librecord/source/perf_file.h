/*
 * Reads a perf.data file or pipe from start to end, and delivers the kernel's records in time
 * order. perf ends each pass over its rings with a marker; a record can be overtaken only by those
 * of the next pass, so no more than two passes are held in memory.
 */
#pragma once

#include "libpmu/perfdata/perf_header.h"

struct op_perf_reading {
	/* Called once, when the header is complete, before any record. */
	struct op_error *(*begin)(void *context, const struct op_perf_header *header,
				  uint64_t first_time_ns);
	void (*deliver)(void *context, const struct op_record *record);
	void *context;

	/* What was wrong with the file, though the rest was delivered. */
	bool was_killed;   /* perf never finished it */
	bool is_cut_short; /* it ends, or stops making sense, before it should */
	uint64_t bytes_read, damaged_records;
};

/* The header is filled in as the file is read, and the caller frees it. */
struct op_error *op_perf_file_read(int fd, struct op_perf_header *header,
				   struct op_perf_reading *reading);
