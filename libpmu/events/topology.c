#include "libpmu/events/topology.h"

#include "libpmu/events/open.h"
#include "libutil/file.h"

#include <unistd.h>

#define PMU_TYPE_SHIFT 32 /* Where a generic event's config holds the PMU's type. */
#define MOST_COUNTERS 32

const char *op_sysfs(void)
{
	const char *made_up = secure_getenv("OPSCOPE_SYSFS");

	return made_up && *made_up ? made_up : "/sys";
}

char *op_sysfs_pmus(void)
{
	return op_format("%s/bus/event_source/devices", op_sysfs());
}

/* Returns the number at the start of `text`, which may be NULL, and frees `text`. */
static uint32_t first_number(char *text, uint32_t fallback)
{
	OP_AUTO_FREE char *owned = text;

	return owned && *owned >= '0' && *owned <= '9' ? (uint32_t)strtoul(owned, NULL, 0)
						       : fallback;
}

/* The kernel's core IDs repeat across sockets and dies, so a core is known by its first CPU. */
struct op_cpu_place op_cpu_place(uint32_t cpu)
{
	OP_AUTO_FREE char *folder =
		op_format("%s/devices/system/cpu/cpu%u/topology", op_sysfs(), cpu);

	return (struct op_cpu_place){
		cpu, first_number(op_read_text("%s/physical_package_id", folder), 0),
		first_number(op_read_text("%s/thread_siblings_list", folder), cpu)
	};
}

void op_topology_read(struct op_topology *topology)
{
	OP_AUTO_FREE char *pmus = op_sysfs_pmus();
	OP_AUTO_LIST struct op_list names = { 0 };

	*topology = (struct op_topology){ 0 };
	op_failed(op_list_dir(AT_FDCWD, pmus, &names));
	OP_EACH (name, names) {
		OP_AUTO_FREE char *own = op_read_text("%s/%s/cpus", pmus, *name);
		OP_AUTO_FREE char *shared = own ? NULL : op_read_text("%s/%s/cpumask", pmus, *name);
		struct op_pmu pmu = { .is_core = own };

		if (!own && !shared)
			continue;
		pmu.name = op_strdup(*name);
		pmu.type = first_number(op_read_text("%s/%s/type", pmus, *name), UINT32_MAX);
		op_cpus_parse(own ? own : shared, &pmu.cpus);
		topology->core_types += pmu.is_core;
		OP_PUSH(topology->pmus, pmu);
	}
}

void op_topology_deinit(struct op_topology *topology)
{
	OP_EACH (pmu, topology->pmus) {
		free(pmu->name);
		free(pmu->cpus.at);
	}
	free(topology->pmus.at);
	*topology = (struct op_topology){ 0 };
}

static bool is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

bool op_is_for_each_core_type(const struct op_topology *topology,
			      const struct perf_event_attr *attr)
{
	return topology->core_types > 1 && is_generic(attr);
}

/* On Arm the kernel finds a CPU's PMU by itself, and before Linux 6.6 it refuses an aimed event. */
bool op_can_aim_at(const struct op_pmu *pmu)
{
	return !op_starts_with(pmu->name, "arm");
}

void op_aim_at_core_type(struct perf_event_attr *attr, const struct op_pmu *pmu)
{
	attr->config |= (uint64_t)pmu->type << PMU_TYPE_SHIFT;
}

bool op_is_core_event(const struct op_topology *topology, const struct perf_event_attr *attr)
{
	OP_EACH (pmu, topology->pmus)
		if (pmu->type == attr->type)
			return pmu->is_core;
	return is_generic(attr) || attr->type == PERF_TYPE_RAW;
}

bool op_aim_at_cpu(const struct op_topology *topology, struct perf_event_attr *attr, uint32_t cpu)
{
	OP_EACH (pmu, topology->pmus) {
		bool has_cpu = op_cpus_have(&pmu->cpus, cpu);

		/* With one core type, the PMU's list may lack a CPU that came online later. */
		if (pmu->type == attr->type)
			return has_cpu || (pmu->is_core && topology->core_types == 1);

		if (has_cpu && pmu->is_core && op_is_for_each_core_type(topology, attr) &&
		    op_can_aim_at(pmu)) {
			op_aim_at_core_type(attr, pmu);
			return true;
		}
	}
	return true;
}

bool op_event_opens(const struct op_topology *topology, struct perf_event_attr attr,
		    bool system_wide)
{
	OP_AUTO_FREE struct op_cpus cpus = { 0 };
	bool is_for_each = op_is_for_each_core_type(topology, &attr), has_tried = false;

	OP_EACH (pmu, topology->pmus) {
		struct perf_event_attr aimed = attr;

		if (!pmu->cpus.len || !(is_for_each ? pmu->is_core : pmu->type == attr.type))
			continue;
		op_aim_at_cpu(topology, &aimed, *pmu->cpus.at);
		if (!op_opens_on_cpu(aimed, system_wide, (int)*pmu->cpus.at))
			return false;
		has_tried = true;
	}
	if (system_wide && !has_tried)
		op_cpus_online(&cpus);
	return has_tried || op_opens_on_cpu(attr, system_wide, cpus.len ? (int)*cpus.at : -1);
}

const char *op_precise_mechanism(void)
{
	OP_AUTO_FREE char *pmus = op_sysfs_pmus();

	if (first_number(op_read_text("%s/ibs_op/type", pmus), 0))
		return "IBS";
	if (first_number(op_read_text("%s/cpu/caps/max_precise", pmus), 0) ||
	    first_number(op_read_text("%s/cpu_core/caps/max_precise", pmus), 0))
		return "PEBS";
	return NULL;
}

/* The kernel's own check of a group does not know of the counter that the watchdog holds. */
bool op_fits_beside_watchdog(int leader_fd, int cpu, uint32_t pmu)
{
	struct perf_event_attr cycles = { .type = PERF_TYPE_HARDWARE,
					  .config = (uint64_t)pmu << PMU_TYPE_SHIFT,
					  .exclude_kernel = 1,
					  .exclude_hv = 1 };

	if (!op_kernel_setting("nmi_watchdog", 0))
		return true;
	OP_AUTO_CLOSE int fd = op_perf_event_open_in(&cycles, 0, cpu, leader_fd);

	return fd >= 0;
}

/*
 * Finds the largest group of one event that opens. The kernel refuses a group that could never fit
 * on the counters. The leader is enabled, because that check leaves out a disabled one.
 */
static unsigned largest_group_of(uint64_t config)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE, .config = config, .exclude_kernel = 1, .exclude_hv = 1
	};
	int fds[MOST_COUNTERS];
	unsigned count = 0, fitting = 0;

	while (count < MOST_COUNTERS &&
	       (fds[count] = op_perf_event_open_in(&attr, 0, -1, count ? fds[0] : -1)) >= 0) {
		count++;
		fitting += op_fits_beside_watchdog(fds[0], -1, 0);
	}
	for (unsigned i = count; i--;)
		close(fds[i]);
	return fitting;
}

unsigned op_count_counters(void)
{
	unsigned count = largest_group_of(PERF_COUNT_HW_BRANCH_MISSES);

	return count ? count : largest_group_of(PERF_COUNT_HW_INSTRUCTIONS);
}
