#include "daemon/cost.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <sys/resource.h>
#include <unistd.h>

const char *const cost_part_names[COST_PART_COUNT] = {
	[COST_DAEMON] = "daemon",
	[COST_HELPERS] = "helpers",
	[COST_RINGS] = "rings",
	[COST_BPF] = "BPF programs",
};

/* statm gives pages: all, the resident ones, and those of them that belong to files. */
static uint64_t anonymous_bytes(pid_t pid)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/%d/statm", pid);
	char *at = text;
	uint64_t pages[3] = { 0 };

	for (size_t i = 0; text && i < OP_LEN(pages); i++)
		pages[i] = strtoull(at, &at, 10);
	return (pages[1] - pages[2]) * (uint64_t)getpagesize();
}

static uint64_t reaped_cpu_ns(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_CHILDREN, &usage);
	return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * OP_SECOND +
	       (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

/* The kernel lists each child under the thread that started it. */
static void add_children_of(const char *thread, struct cost *cost)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/self/task/%s/children", thread);
	clockid_t clock;
	pid_t child;

	for (char *at = text; at && (child = (pid_t)strtol(at, &at, 10));) {
		if (!clock_getcpuclockid(child, &clock))
			cost->cpu_ns[COST_HELPERS] += op_clock_ns(clock);
		cost->bytes[COST_HELPERS] += anonymous_bytes(child);
	}
}

/* A child that is reaped during the call is left out this once, and is never counted twice. */
struct cost cost_measure(struct op_live *live, struct op_monitor *monitor)
{
	struct op_bpf_cost bpf = op_monitor_cost(monitor);
	struct op_kernel_cost kernel = op_live_kernel_cost(live);
	struct cost cost = {
		.cpu_ns = { [COST_DAEMON] = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID),
			    [COST_HELPERS] = reaped_cpu_ns(),
			    [COST_BPF] = bpf.cpu_ns + kernel.bpf_ns },
		.bytes = { [COST_DAEMON] = anonymous_bytes(getpid()),
			   [COST_RINGS] = kernel.ring_bytes,
			   [COST_BPF] = bpf.bytes + kernel.bpf_bytes },
	};
	OP_AUTO_LIST struct op_list threads = { 0 };

	op_failed(op_list_dir(AT_FDCWD, "/proc/self/task", &threads));
	OP_EACH (thread, threads)
		add_children_of(*thread, &cost);
	cost.deferrable_ns = kernel.deferrable_ns;
	return cost;
}

uint64_t cost_sum(const uint64_t parts[COST_PART_COUNT])
{
	uint64_t sum = 0;

	for (size_t i = 0; i < COST_PART_COUNT; i++)
		sum += parts[i];
	return sum;
}
