/*
 * The machine's CPUs, cores and sockets, and which PMU (performance monitoring unit) serves each.
 *
 * A CPU is one hardware thread. A core PMU counts what its own CPUs execute; an uncore PMU serves
 * something shared, such as a memory controller. A hybrid processor has several core types, each
 * with its own core PMU. A generic event, such as cycles, exists on all of them, and is aimed at
 * one by putting that PMU's type into the event's config.
 *
 * OPSCOPE_SYSFS names a tree to read in place of /sys, so that tests can make up a machine.
 */
#pragma once

#include "libpmu/events/machine.h"

#include <linux/perf_event.h>

struct op_cpu_place {
	uint32_t cpu, socket;
	uint32_t core; /* The lowest CPU number among the core's hardware threads. */
};

/* A PMU for which sysfs lists CPUs. The core PMU of an ordinary x86 processor has no such list. */
struct op_pmu {
	char *name;
	uint32_t type;	     /* The PMU's number, for perf_event_attr.type. */
	struct op_cpus cpus; /* The CPUs that it counts or, if it is uncore, is read through. */
	bool is_core;	     /* False for an uncore PMU. */
};

struct op_topology {
	OP_VEC(struct op_pmu) pmus;
	/* How many of those are core PMUs; more than one on a hybrid processor. */
	size_t core_types;
};

/* Returns "/sys", or the value of OPSCOPE_SYSFS. */
const char *op_sysfs(void);
/* Returns the path of sysfs's directory of PMUs. The caller frees it. */
char *op_sysfs_pmus(void);
/* Where sysfs does not say, the CPU is taken to be a core of its own in socket 0. */
struct op_cpu_place op_cpu_place(uint32_t cpu);
/* Overwrites `topology`, which the caller releases with `op_topology_deinit`. */
void op_topology_read(struct op_topology *topology);
void op_topology_deinit(struct op_topology *topology);

/* Tells whether the event must be opened once for each core type. */
bool op_is_for_each_core_type(const struct op_topology *topology,
			      const struct perf_event_attr *attr);
/* Tells whether the kernel lets a generic event be aimed at this PMU. */
bool op_can_aim_at(const struct op_pmu *pmu);
/* Makes a generic event count only on the cores of this PMU. */
void op_aim_at_core_type(struct perf_event_attr *attr, const struct op_pmu *pmu);
/* Tells whether the event needs one of a core's hardware counters. */
bool op_is_core_event(const struct op_topology *topology, const struct perf_event_attr *attr);
/* Aims an event at the PMU of one CPU, if need be. Returns false if that CPU does not count it. */
bool op_aim_at_cpu(const struct op_topology *topology, struct perf_event_attr *attr, uint32_t cpu);

/* Tells whether the event opens on every type of core that it is for. Sets errno if it does not. */
bool op_event_opens(const struct op_topology *topology, struct perf_event_attr attr,
		    bool system_wide);

/*
 * Returns the hardware that makes samples precise here: "PEBS", "IBS" or NULL. Other PMUs accept a
 * request for precision, and ignore it.
 */
const char *op_precise_mechanism(void);
/*
 * Tells whether a group of events on the calling thread leaves a counter free for the NMI watchdog,
 * if that is on. `pmu` is the group's PMU type on a hybrid processor, and otherwise 0.
 */
bool op_fits_beside_watchdog(int leader_fd, int cpu, uint32_t pmu);
/* Returns how many hardware events can be counted at once, besides those on fixed counters. */
unsigned op_count_counters(void);
