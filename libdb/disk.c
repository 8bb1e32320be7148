#include "libdb/disk.h"

#include <sys/statvfs.h>

#define ENDLESS_BYTES (OP_GIB * OP_GIB)

struct op_disk op_disk_measure(int dir, struct op_keep_free keep_free)
{
	struct statvfs info;

	if (fstatvfs(dir, &info) || !info.f_blocks)
		return (struct op_disk){ ENDLESS_BYTES, ENDLESS_BYTES, 0 };
	uint64_t size = info.f_blocks * info.f_frsize;
	uint64_t share = (uint64_t)((double)size * keep_free.percent / 100);

	return (struct op_disk){ size, OP_MIN(info.f_bavail * info.f_frsize, ENDLESS_BYTES),
				 OP_MIN(share, keep_free.most_bytes) };
}
