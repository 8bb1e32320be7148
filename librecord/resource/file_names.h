/*
 * Turns the description of a file in a sample (bpf/programs/resource_record.h) into a path, and
 * bounds how many different paths a segment gets. A zeroed structure is ready. Not thread-safe.
 */
#pragma once

#include "bpf/programs/resource_record.h"
#include "libutil/intern.h"
#include "libutil/text.h"

struct op_file_names {
	uint64_t
		most_new; /* The owner sets how many small files a window may add to the segment. */
	OP_VEC(struct op_mount) mounts;
	uint64_t mounts_read_ns;
	OP_VEC(struct op_met_file)
	met; /* The files of the segment, and this window's candidates. */
	struct op_index index;
	uint64_t added; /* How many files this window has added. */
};

/*
 * Returns the path, which the caller frees, or NULL if the file is not known or there are too many.
 * A file that has had many `bytes` in the window is named even when smaller ones no longer are.
 */
char *op_file_name(struct op_file_names *names, const struct op_resource_sample *sample,
		   uint64_t bytes);
void op_file_names_end_window(struct op_file_names *names);
void op_file_names_end_segment(struct op_file_names *names);
void op_file_names_deinit(struct op_file_names *names);
