#include "libpmu/events/isolation.h"

#include "libpmu/events/topology.h"
#include "libutil/file.h"

#include <sched.h>

/* With no such CPUs, the file is missing, is empty or says "(null)". */
static void read_list(const char *name, struct op_cpus *cpus)
{
	OP_AUTO_FREE char *text = op_read_text("%s/devices/system/cpu/%s", op_sysfs(), name);

	if (text)
		op_cpus_parse(text, cpus);
}

void op_cpus_isolated(struct op_cpus *cpus)
{
	read_list("isolated", cpus);
	read_list("nohz_full", cpus);
	op_cpus_sort(cpus);
}

bool op_has_tickless_cpus(void)
{
	OP_AUTO_FREE struct op_cpus cpus = { 0 };

	read_list("nohz_full", &cpus);
	return cpus.len;
}

void op_avoid_isolated_cpus(void)
{
	OP_AUTO_FREE struct op_cpus isolated = { 0 };
	cpu_set_t allowed[OP_MOST_CPUS / CPU_SETSIZE];

	op_cpus_isolated(&isolated);
	if (!isolated.len || sched_getaffinity(0, sizeof allowed, allowed))
		return;
	OP_EACH (cpu, isolated)
		CPU_CLR_S(*cpu, sizeof allowed, allowed);
	sched_setaffinity(0, sizeof allowed, allowed); /* The kernel refuses an empty set. */
}

/* The kernel removes this directory when the CPU goes offline, and makes a new one later. */
uint64_t op_cpu_generation(uint32_t cpu)
{
	OP_AUTO_FREE char *path =
		op_format("%s/devices/system/cpu/cpu%u/topology", op_sysfs(), cpu);
	struct stat info;

	return stat(path, &info) ? 0 : info.st_ino;
}
