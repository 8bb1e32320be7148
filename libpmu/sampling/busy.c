#include "libpmu/sampling/busy.h"

#include "libutil/clock.h"
#include "libutil/cpu_ticks.h"
#include "libutil/file.h"
#include "libutil/lock.h"

#include <unistd.h>

size_t op_first_cycles(const struct op_sampling *how)
{
	size_t at = 0;

	while (at < how->events->len && how->events->at[at].unit != OP_UNIT_CYCLES)
		at++;
	return at;
}

static uint64_t busy_ticks(char *columns, const struct op_event *event)
{
	struct op_cpu_ticks ticks = op_parse_cpu_ticks(columns);

	return (event->user ? ticks.user : 0) + (event->kernel ? ticks.kernel : 0);
}

/* The first line has the sums. Unlike the other lines, it does not jump when a CPU comes online. */
static uint64_t read_busy_ns(const struct op_sampling *how, const struct op_event *event)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/stat");
	uint64_t ticks = 0;

	for (char *rest = text, *line;
	     (line = op_next_line(&rest)) && op_starts_with(line, "cpu");) {
		line += strlen("cpu");
		if (*line == ' ' ? !how->skipped_cpus
				 : how->skipped_cpus &&
					   !op_skips_cpu(how, (uint32_t)strtoul(line, &line, 10)))
			ticks += busy_ticks(line, event);
	}
	return ticks * (OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* A reading that falls, or that rises faster than time passes, comes from a change of CPUs. */
static void update(struct op_busy_meter *meter, const struct op_sampling *how)
{
	size_t event = op_first_cycles(how);

	if (how->pid >= 0 || event == how->events->len)
		return;
	uint64_t reading_ns = read_busy_ns(how, &how->events->at[event]), now_ns = op_now_ns();
	uint64_t most_ns =
		(now_ns - meter->read_ns + OP_SECOND) * (uint64_t)sysconf(_SC_NPROCESSORS_CONF);

	if (meter->is_on && reading_ns - meter->reading_ns <= most_ns)
		meter->total_ns += reading_ns - meter->reading_ns;
	meter->reading_ns = reading_ns;
	meter->read_ns = now_ns;
}

void op_busy_meter_switch(struct op_busy_meter *meter, const struct op_sampling *how, bool on)
{
	OP_LOCK(&meter->lock);
	update(meter, how);
	meter->is_on = on;
}

uint64_t op_busy_meter_read(struct op_busy_meter *meter, const struct op_sampling *how)
{
	OP_LOCK(&meter->lock);
	update(meter, how);
	return meter->total_ns;
}
