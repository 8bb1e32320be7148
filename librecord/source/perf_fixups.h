/*
 * Turns perf's own conventions into the plain records that the recorder expects. It splits a sample
 * that reads a whole group of events, and avoids counting losses twice. Only perf_file.c uses it.
 */
#pragma once

#include "libpmu/perfdata/perf_header.h"
#include "librecord/source/source.h"

/* A zeroed structure is ready to use. */
struct op_perf_fixups {
	struct op_map last_counts; /* Maps the ID of a group's member to its last count. */
	uint64_t lost_in_rings;	   /* The sum of the kernel's LOST records. */
	/* The total that perf writes at the end of a recording. It includes that sum. */
	uint64_t lost_in_summary;
};

/*
 * Delivers to `sink` what the record stands for: the record itself, one sample for each member of a
 * group, or nothing.
 */
void op_perf_fixups_pass(struct op_perf_fixups *fixups, const struct op_perf_header *header,
			 const struct op_record *record, const struct op_sink *sink);
/* Call it after the last record. It reports the losses that appear only in perf's total. */
void op_perf_fixups_finish(const struct op_perf_fixups *fixups, const struct op_sink *sink);
void op_perf_fixups_deinit(struct op_perf_fixups *fixups);
