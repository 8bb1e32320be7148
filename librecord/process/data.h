/*
 * Turns a sample's data address into a place that a report can name. No address itself is stored.
 */
#pragma once

#include "librecord/process/processes.h"
#include "librecord/tally/tally.h"

/* An earlier sample at one of its addresses than `since_ns` may be of something else. */
void op_data_map(struct op_processes *all, struct op_process *process, const struct op_mmap *map,
		 uint64_t since_ns);
void op_data_read_anew(struct op_processes *all, struct op_process *process);
/* The node for the sample's access, above its `caller`. */
uint32_t op_data_node(struct op_processes *all, struct op_tally *tally, struct op_process *process,
		      const struct op_record *record, uint32_t caller);
/* The place of some data: beside an ELF file's code, or a mapping's name. Its object is NULL if
 * none. */
struct op_frame op_data_frame(struct op_processes *all, struct op_process *process, uint32_t tid,
			      uint64_t address, uint64_t time_ns, bool *is_anonymous);
