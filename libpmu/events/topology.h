/*
 * The machine's CPUs, cores and sockets, and which PMU serves each. OPSCOPE_SYSFS names a tree to
 * read in place of /sys, so that tests can make up a machine.
 */
#pragma once

#include "libpmu/events/machine.h"

#include <linux/perf_event.h>

struct op_cpu_place {
	uint32_t cpu, socket;
	uint32_t core; /* the lowest CPU among its hardware threads */
};

/* A PMU that counts on only some CPUs. */
struct op_pmu {
	char *name;
	uint32_t type;
	struct op_cpus cpus;
	bool is_core; /* otherwise it is shared, and is read through those CPUs */
};

struct op_topology {
	OP_VEC(struct op_pmu) pmus;
	size_t core_types; /* more than one on a hybrid CPU */
};

const char *op_sysfs(void);
char *op_sysfs_pmus(void); /* The folder of PMUs. The caller frees it. */
struct op_cpu_place op_cpu_place(uint32_t cpu);
void op_topology_read(struct op_topology *topology);
void op_topology_deinit(struct op_topology *topology);

/* Whether the event must be opened once for each type of core. */
bool op_is_for_each_core_type(const struct op_topology *topology,
			      const struct perf_event_attr *attr);
bool op_can_aim_at(const struct op_pmu *pmu);
void op_aim_at_core_type(struct perf_event_attr *attr, const struct op_pmu *pmu);
/* Whether it is counted by the cores' own counters. */
bool op_is_core_event(const struct op_topology *topology, const struct perf_event_attr *attr);
/* Fits an event to the PMU of one CPU. False if that CPU does not count it. */
bool op_aim_at_cpu(const struct op_topology *topology, struct perf_event_attr *attr, uint32_t cpu);

/* Tells whether the event opens on every type of core that it is for. Sets errno if it does not. */
bool op_event_opens(const struct op_topology *topology, struct perf_event_attr attr,
		    bool system_wide);

/* "PEBS" or "IBS", or NULL. Other PMUs accept a request for precision, and ignore it. */
const char *op_precise_mechanism(void);
/* For a group on the calling thread. `pmu` is a hybrid CPU's type of core, or 0. */
bool op_fits_beside_watchdog(int leader_fd, int cpu, uint32_t pmu);
/* How many hardware events can be counted at once, besides those on fixed counters. */
unsigned op_count_counters(void);
