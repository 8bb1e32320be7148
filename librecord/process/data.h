/*
 * Turns a data address into a place that a report can name: an offset beside the code of the ELF
 * file that holds the data, or else just the name of the mapping. No address itself is stored.
 */
#pragma once

#include "librecord/process/processes.h"

/* The data that a sample touched. */
struct op_data {
	struct op_frame place;
	struct op_access access;
};

/* For a sample that has a data address. The caller releases the place's object. */
struct op_data op_data_of_sample(struct op_processes *all, struct op_process *process,
				 const struct op_record *record);
/* The place of any address. Its object is borrowed, and is NULL if nothing was mapped there. */
struct op_frame op_data_frame(struct op_processes *all, struct op_process *process, uint32_t tid,
			      uint64_t address, uint64_t time_ns, bool *is_anonymous);
