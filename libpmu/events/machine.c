#include "libpmu/events/machine.h"

#include "libutil/file.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

bool op_cpus_parse(const char *text, struct op_cpus *cpus)
{
	OP_AUTO_LIST struct op_list ranges = { 0 };

	op_list_split(&ranges, text, ',');
	OP_EACH (range, ranges) {
		char *dash = strchr(*range, '-');
		uint64_t first, last;

		if (dash)
			*dash = '\0';
		if (!op_parse_u64(*range, &first) ||
		    !op_parse_u64(dash ? dash + 1 : *range, &last) || last < first ||
		    last >= OP_MOST_CPUS)
			return false;
		for (; first <= last; first++)
			OP_PUSH(*cpus, (uint32_t)first);
	}
	return ranges.len;
}

bool op_cpus_have(const struct op_cpus *cpus, uint32_t cpu)
{
	OP_EACH (member, *cpus)
		if (*member == cpu)
			return true;
	return false;
}

static int lowest_first(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void op_cpus_sort(struct op_cpus *cpus)
{
	size_t kept = 0;

	OP_SORT(*cpus, lowest_first);
	OP_EACH (cpu, *cpus)
		if (!kept || cpus->at[kept - 1] != *cpu)
			cpus->at[kept++] = *cpu;
	cpus->len = kept;
}

char *op_cpus_text(const struct op_cpus *cpus)
{
	struct op_buffer text = { 0 };

	for (size_t first = 0, last; first < cpus->len; first = last + 1) {
		for (last = first;
		     last + 1 < cpus->len && cpus->at[last + 1] == cpus->at[last] + 1;)
			last++;
		op_put_format(&text, "%s%u", first ? "," : "", cpus->at[first]);
		if (last > first)
			op_put_format(&text, "-%u", cpus->at[last]);
	}
	return op_buffer_text(&text);
}

void op_cpus_online(struct op_cpus *cpus)
{
	OP_AUTO_FREE char *text = op_read_text("/sys/devices/system/cpu/online");

	if (text && op_cpus_parse(text, cpus))
		return;
	cpus->len = 0;
	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
		OP_PUSH(*cpus, (uint32_t)cpu);
}

int64_t op_kernel_setting(const char *name, int64_t fallback)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/sys/kernel/%s", name);

	return text ? strtoll(text, NULL, 10) : fallback;
}

static void read_cpu(struct op_machine *machine)
{
	OP_AUTO_FREE char *info = op_read_text("/proc/cpuinfo");
	/* The top speed is nearer to a busy CPU's than what /proc/cpuinfo shows while it is idle.
	 */
	OP_AUTO_FREE char *top_khz =
		op_read_text("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
	char *rest = info;

	for (char *line; (line = op_next_line(&rest)) && *line;) {
		char *value = strchr(line, ':');

		if (value && op_starts_with(line, "model name"))
			snprintf(machine->cpu_model, sizeof machine->cpu_model, "%s",
				 op_trim(value + 1));
		if (value && op_starts_with(line, "cpu MHz"))
			machine->cpu_khz = (uint32_t)(strtod(value + 1, NULL) * 1000);
	}
	if (top_khz)
		machine->cpu_khz = (uint32_t)strtoul(top_khz, NULL, 10);
}

void op_machine_describe(struct op_machine *machine)
{
	OP_AUTO_FREE char *boot_id = op_boot_id();
	OP_AUTO_FREE struct op_cpus cpus = { 0 };
	struct utsname names = { 0 };

	uname(&names);
	op_cpus_online(&cpus);
	*machine = (struct op_machine){ .cpu_count = (uint32_t)cpus.len };
	snprintf(machine->host, sizeof machine->host, "%s", names.nodename);
	snprintf(machine->arch, sizeof machine->arch, "%s", names.machine);
	snprintf(machine->kernel_release, sizeof machine->kernel_release, "%s", names.release);
	snprintf(machine->cpu_model, sizeof machine->cpu_model, "%s", names.machine);
	snprintf(machine->boot_id, sizeof machine->boot_id, "%s", boot_id);
	read_cpu(machine);
}
