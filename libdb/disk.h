/* The free space of a session's file system, and how much of it the setting keep-free protects. */
#pragma once

#include "libutil/base.h"

/* The smaller of a share of the file system and a size. A zeroed one protects nothing. */
struct op_keep_free {
	double percent;
	uint64_t most_bytes;
};

struct op_disk {
	uint64_t size;
	uint64_t free;	    /* What a user without privileges could still write. */
	uint64_t keep_free; /* How much opscope must leave free. */
};

/* A file system that reports no size, or cannot be asked, is taken to have endless room. */
struct op_disk op_disk_measure(int dir, struct op_keep_free keep_free);

/* Returns how much can be written before the free space falls to `keep_free`. */
static inline uint64_t op_disk_room(struct op_disk disk)
{
	return disk.free - OP_MIN(disk.free, disk.keep_free);
}
