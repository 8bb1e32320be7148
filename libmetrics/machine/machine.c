/* Reads what the kernel counts for the whole machine and for each CPU. */
#include "libmetrics/machine/readers.h"
#include "libutil/cpu_ticks.h"

#include <unistd.h>

static void read_cpu(struct op_meters *meters, struct op_meter *machine, const uint64_t *line)
{
	struct op_meter *cpu = op_meters_get(meters, OP_OF_CPU, (uint32_t)line[0], NULL);
	const uint64_t *ticks = line + 1;
	const uint64_t readings[OP_CPU_METRICS] = {
		[OP_CPU_USER] = ticks[OP_TICKS_USER] + ticks[OP_TICKS_NICE],
		[OP_CPU_SYSTEM] = ticks[OP_TICKS_SYSTEM],
		[OP_CPU_IOWAIT] = ticks[OP_TICKS_IOWAIT],
		[OP_CPU_INTERRUPT] = ticks[OP_TICKS_IRQ] + ticks[OP_TICKS_SOFTIRQ],
		[OP_CPU_STEAL] = ticks[OP_TICKS_STEAL],
		[OP_CPU_IDLE] = ticks[OP_TICKS_IDLE],
	};

	/* The kernel may move time between idle and iowait afterwards. That is no reset. */
	for (unsigned metric = 0; metric < OP_CPU_METRICS; metric++)
		op_meter_add(machine, metric,
			     op_meter_read(cpu, metric,
					   OP_MAX(readings[metric], cpu->readings[metric])));
}

static void read_named(struct op_meter *machine, unsigned metric, const char *text, const char *key,
		       uint64_t factor)
{
	uint64_t number;

	if (op_find_number(text, key, &number))
		op_meter_read(machine, metric, number * factor);
	else
		op_meter_lose(machine, metric);
}

/*
 * The machine's CPU time is the sum of the CPUs' amounts. Its own line jumps when one goes offline.
 */
static void read_stat(struct op_host *host, struct op_meters *meters, struct op_meter *machine)
{
	const char *text = op_host_read(host, "/proc/stat");
	uint64_t line[1 + OP_TICK_COLUMNS], cpus = 0;

	for (const char *at = text; at && (at = strstr(at, "\ncpu")); at++)
		if (op_take_numbers(at + strlen("\ncpu"), line, OP_LEN(line)) == OP_LEN(line)) {
			read_cpu(meters, machine, line);
			cpus++;
		}
	if (cpus)
		op_meter_read(machine, OP_MACHINE_CPUS, cpus);
	else
		op_host_lacks(host, "CPU time: /proc/stat cannot be read");
	read_named(machine, OP_MACHINE_BLOCKED, text, "procs_blocked", 1);
	read_named(machine, OP_MACHINE_SWITCHES, text, "ctxt", 1);
	read_named(machine, OP_MACHINE_FORKS, text, "processes", 1);
	text = op_host_read(host, "/proc/loadavg");
	if (text)
		op_meter_read(machine, OP_MACHINE_LOAD, (uint64_t)(100 * strtod(text, NULL) + 0.5));
}

static void read_memory(struct op_host *host, struct op_meter *machine)
{
	const char *text = op_host_read(host, "/proc/meminfo");
	uint64_t total, part, page_kib = (uint64_t)getpagesize() / OP_KIB;

	if (!text)
		op_host_lacks(host, "memory: /proc/meminfo cannot be read: %m");
	if (op_find_number(text, "MemTotal", &total) && op_find_number(text, "MemAvailable", &part))
		op_meter_read(machine, OP_MACHINE_USED, total - OP_MIN(total, part));
	if (op_find_number(text, "SwapTotal", &total) && op_find_number(text, "SwapFree", &part))
		op_meter_read(machine, OP_MACHINE_SWAP_USED, total - OP_MIN(total, part));
	if (op_find_number(text, "Cached", &total) && op_find_number(text, "Buffers", &part))
		op_meter_read(machine, OP_MACHINE_CACHE, total + part);
	read_named(machine, OP_MACHINE_MEMORY, text, "MemTotal", 1);
	read_named(machine, OP_MACHINE_SWAP, text, "SwapTotal", 1);
	read_named(machine, OP_MACHINE_DIRTY, text, "Dirty", 1);
	read_named(machine, OP_MACHINE_SLAB, text, "Slab", 1);
	text = op_host_read(host, "/proc/vmstat");
	read_named(machine, OP_MACHINE_SWAPPED_IN, text, "pswpin", page_kib);
	read_named(machine, OP_MACHINE_SWAPPED_OUT, text, "pswpout", page_kib);
	read_named(machine, OP_MACHINE_FAULTS, text, "pgfault", 1);
	read_named(machine, OP_MACHINE_MAJOR_FAULTS, text, "pgmajfault", 1);
	read_named(machine, OP_MACHINE_OOM_KILLS, text, "oom_kill", 1);
	if (!(machine->has_reading >> OP_MACHINE_FAULTS & 1))
		op_host_lacks(host,
			      "faults and swapping: the kernel lacks CONFIG_VM_EVENT_COUNTERS");
}

static void read_pressure(struct op_host *host, struct op_meter *machine)
{
	static const char *const files[OP_PRESSURES] = { "cpu", "memory", NULL, "io", NULL };
	const char *text = NULL;
	uint64_t total_ms;

	for (unsigned i = 0; i < OP_PRESSURES; i++) {
		text = files[i] ? op_host_read(host, "/proc/pressure/%s", files[i]) : text;
		if (op_find_pressure(text, files[i] ? "some" : "full", &total_ms)) {
			op_meter_read(machine, OP_MACHINE_PRESSURE + i, total_ms);
			continue;
		}
		op_meter_lose(machine, OP_MACHINE_PRESSURE + i);
		op_host_lacks(host, "pressure: the kernel lacks CONFIG_PSI, or needs psi=1 on its "
				    "command line");
	}
}

/* The file has a line of titles, and then one of numbers. */
static void read_tcp(struct op_host *host, struct op_meter *machine)
{
	enum { OUT_SEGMENTS = 10, RETRANSMITTED, TCP_COLUMNS };
	const char *titles = op_find_line(op_read_network_file(host, "snmp"), "Tcp");
	uint64_t columns[TCP_COLUMNS];

	if (op_take_numbers(op_find_line(titles, "Tcp"), columns, TCP_COLUMNS) < TCP_COLUMNS) {
		op_meter_lose(machine, OP_MACHINE_TCP_SEGMENTS);
		op_meter_lose(machine, OP_MACHINE_TCP_RETRANSMITS);
		return;
	}
	op_meter_read(machine, OP_MACHINE_TCP_SEGMENTS, columns[OUT_SEGMENTS]);
	op_meter_read(machine, OP_MACHINE_TCP_RETRANSMITS, columns[RETRANSMITTED]);
}

void op_read_machine(struct op_host *host, struct op_meters *meters)
{
	struct op_meter *machine = op_machine_meter(meters);

	read_stat(host, meters, machine);
	read_memory(host, machine);
	read_pressure(host, machine);
	read_tcp(host, machine);
}
