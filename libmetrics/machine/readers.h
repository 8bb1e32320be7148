/*
 * The readers of the machine's own metrics. Each takes its readings from the kernel's files into
 * meters (common/meter.h), and tells the host what it could not read.
 */
#pragma once

#include "libmetrics/common/host.h"
#include "libmetrics/common/meter.h"

/* Reads the CPUs, the load, memory, pressure and TCP. See machine.c. */
void op_read_machine(struct op_host *host, struct op_meters *meters);

/* The numbers of the block devices that are built on other ones, as makedev gives them. */
struct op_stacked_disks {
	uint64_t *at;
	size_t len, cap;
};

/* These two also add their totals to the machine's meter. See devices.c. */
void op_read_disks(struct op_host *host, struct op_meters *meters,
		   struct op_stacked_disks *stacked);
void op_read_interfaces(struct op_host *host, struct op_meters *meters);

/* The mount points of the file systems that are worth following. A zeroed one knows none. */
struct op_mounts {
	struct op_list points;
	bool is_read;
	int fd; /* Once it `is_read`, the mount table. Polling it tells of a change. */
};

/* See filesystems.c. */
void op_read_filesystems(struct op_host *host, struct op_meters *meters, struct op_mounts *mounts);
void op_mounts_deinit(struct op_mounts *mounts);

static inline struct op_meter *op_machine_meter(struct op_meters *meters)
{
	return op_meters_get(meters, OP_OF_MACHINE, 0, NULL);
}

/* The service has a network namespace of its own, so the machine's is read through init. */
static inline char *op_read_network_file(struct op_host *host, const char *name)
{
	char *text = op_host_read(host, "/proc/1/net/%s", name);

	if (!text)
		op_host_lacks(host, "the network: /proc/1/net cannot be read: %m");
	return text;
}
