/*
 * Remembers each thread's counters, to tell how much it has used since its last record. The kernel
 * keeps some of them only by thread, so a process's use is the sum of these rises.
 */
#pragma once

#include "bpf/programs/task_record.h"
#include "libutil/map.h"

/* A zeroed structure knows no thread. */
struct op_threads {
	struct op_map by_key;
	/*
	 * An unknown thread that started after this time, on CLOCK_BOOTTIME, counts from zero. What
	 * an older one has used so far belongs to no known window, and is left out.
	 */
	uint64_t new_since_ns;
};

/* Adds the rises of the record's counters to `used`, which may be NULL. */
void op_threads_count(struct op_threads *threads, const struct op_task_record *record,
		      uint64_t *used);
/* Forgets the threads that are gone, and those that have had no record since `time_ns`. */
void op_threads_forget(struct op_threads *threads, uint64_t time_ns);
void op_threads_deinit(struct op_threads *threads);
