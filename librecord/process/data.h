/*
 * Turns a data address into a place that a report can name, so that no run-time address is stored.
 * For a variable of an ELF file, the place is that file's object, with the offset that the address
 * would have if the file's code mapping reached that far. For other memory, the place is an object
 * that has only the mapping's name, such as "[heap]", with offset 0.
 */
#pragma once

#include "librecord/process/processes.h"

/* The data that a sample touched. */
struct op_data {
	struct op_frame place; /* Its object is never NULL. */
	struct op_access access;
};

/* Describes the data address of a sample that has one. The caller releases the place's object. */
struct op_data op_data_of_sample(struct op_processes *all, struct op_process *process,
				 const struct op_record *record);
/*
 * Returns the place of a user address at `time_ns`. Its object is borrowed, and is NULL if no
 * mapping is known there. `*is_anonymous` is set to whether the mapping has no file.
 */
struct op_frame op_data_frame(struct op_processes *all, struct op_process *process, uint32_t tid,
			      uint64_t address, uint64_t time_ns, bool *is_anonymous);
