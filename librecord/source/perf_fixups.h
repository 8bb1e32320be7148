/* Internal to the perf.data source: turns perf's own ways of recording into plain records. */
#pragma once

#include "libpmu/perfdata/perf_header.h"
#include "librecord/source/source.h"

/* Zeroed is ready. */
struct op_perf_fixups {
	struct op_map last_counts; /* By event ID, for the samples that read a whole group. */
	uint64_t lost_in_rings;	   /* The sum of the kernel's LOST records. */
	uint64_t lost_in_summary;  /* The total that perf ends with, which includes that sum. */
};

/* Delivers what the record stands for: itself, one sample for each member of a group, or nothing.
 */
void op_perf_fixups_pass(struct op_perf_fixups *fixups, const struct op_perf_header *header,
			 const struct op_record *record, const struct op_sink *sink);
/* Reports the losses that only perf's summary tells of. */
void op_perf_fixups_finish(const struct op_perf_fixups *fixups, const struct op_sink *sink);
void op_perf_fixups_deinit(struct op_perf_fixups *fixups);
