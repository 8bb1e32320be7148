/*
 * Prunes dead mappings from a process's address space. The kernel sends no record for munmap, so a
 * space that has grown large is compared with /proc/PID/maps.
 *
 * /proc shows the present, and the records that are still queued are from the past, when a mapping
 * that is now dead may have been in use. Pruning therefore has two steps. The first takes a
 * snapshot of what is mapped. The second, once the records have caught up with the snapshot,
 * removes what was neither in the snapshot nor mapped after it.
 */
#pragma once

#include "librecord/capture/space.h"

/* The state of pruning for one space. Zeroed is ready. */
struct op_pruning {
	struct op_space live;	     /* The snapshot, with what has been mapped since. */
	uint64_t begun_ns, taken_ns; /* When reading the snapshot began and ended; 0 with none. */
	size_t settled_len;	     /* The size of the space after its fork or its last pruning. */
	uint64_t next_ns,
		interval_ns; /* When a large space is checked again, or 0; and the wait. */
	size_t overflows;    /* How many mappings have found the space full. */
};

/* Adds a mapping that was made at `time_ns` to the space. A space has a limit on its size. */
void op_pruning_map(struct op_pruning *pruning, struct op_space *space,
		    const struct op_mapping *mapping, uint64_t time_ns);
/*
 * Takes the next step, if one is due. All records from before `now_ns` must have been applied. With
 * `is_code`, only executable mappings count as live.
 */
void op_pruning_step(struct op_pruning *pruning, struct op_space *space, uint32_t pid, bool is_code,
		     uint64_t now_ns);
void op_pruning_deinit(struct op_pruning *pruning);
