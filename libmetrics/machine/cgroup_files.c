#include "libmetrics/machine/cgroup_files.h"

#include <errno.h>
#include <sys/sysmacros.h>

#define NO_LIMIT (1ULL << 62) /* Version 1 gives -1, or nearly the largest number. */

/* How a file gives a figure. */
enum layout {
	ALONE,	   /* It is the file's first word. */
	KEYED,	   /* It follows the key at the start of a line. */
	BY_DEVICE, /* Each disk has lines that start with its number, and it follows the key. */
	PRESSURE,
	QUOTA, /* The quota, and then its period. In version 1, the key names the period's file. */
};

struct source {
	const char *file, *key;
	enum layout layout;
	enum op_cgroup_metric metric;
	uint64_t divisor; /* It turns the figure into the stored unit. */
};

#define PRESSURE_OF(file, key, which)                                                              \
	{                                                                                          \
		file ".pressure", key, PRESSURE, OP_CGROUP_PRESSURE + (which), 1                   \
	}
#define MOST_SOURCES 15

/* Each list starts with the file that tells of activity, and ends with a zeroed row. */
static const struct source sources[OP_HIERARCHIES][MOST_SOURCES] = {
	[OP_V1_CPUACCT] = {
		{ "cpuacct.usage", NULL, ALONE, OP_CGROUP_CPU, OP_MS },
	},
	[OP_V1_CPU] = {
		{ "cpu.stat", "nr_throttled", KEYED, OP_CGROUP_THROTTLINGS, 1 },
		{ "cpu.stat", "throttled_time", KEYED, OP_CGROUP_THROTTLED, OP_MS },
		{ "cpu.cfs_quota_us", "cpu.cfs_period_us", QUOTA, OP_CGROUP_CPU_LIMIT, 1 },
	},
	[OP_V1_MEMORY] = {
		{ "memory.usage_in_bytes", NULL, ALONE, OP_CGROUP_MEMORY, OP_KIB },
		{ "memory.limit_in_bytes", NULL, ALONE, OP_CGROUP_MEMORY_LIMIT, OP_KIB },
		{ "memory.oom_control", "oom_kill", KEYED, OP_CGROUP_OOM_KILLS, 1 },
	},
	[OP_V1_BLKIO] = {
		{ "blkio.throttle.io_service_bytes_recursive", " Read ", BY_DEVICE, OP_CGROUP_READ, 512 },
		{ "blkio.throttle.io_service_bytes_recursive", " Write ", BY_DEVICE, OP_CGROUP_WRITTEN, 512 },
	},
	[OP_V2] = {
		{ "cpu.stat", "usage_usec", KEYED, OP_CGROUP_CPU, 1000 },
		{ "cpu.stat", "nr_throttled", KEYED, OP_CGROUP_THROTTLINGS, 1 },
		{ "cpu.stat", "throttled_usec", KEYED, OP_CGROUP_THROTTLED, 1000 },
		{ "cpu.max", NULL, QUOTA, OP_CGROUP_CPU_LIMIT, 1 },
		{ "memory.current", NULL, ALONE, OP_CGROUP_MEMORY, OP_KIB },
		{ "memory.max", NULL, ALONE, OP_CGROUP_MEMORY_LIMIT, OP_KIB },
		{ "memory.events", "oom_kill", KEYED, OP_CGROUP_OOM_KILLS, 1 },
		{ "io.stat", " rbytes=", BY_DEVICE, OP_CGROUP_READ, 512 },
		{ "io.stat", " wbytes=", BY_DEVICE, OP_CGROUP_WRITTEN, 512 },
		PRESSURE_OF("cpu", "some", OP_PRESSURE_CPU),
		PRESSURE_OF("memory", "some", OP_PRESSURE_MEMORY),
		PRESSURE_OF("memory", "full", OP_PRESSURE_MEMORY_FULL),
		PRESSURE_OF("io", "some", OP_PRESSURE_IO),
		PRESSURE_OF("io", "full", OP_PRESSURE_IO_FULL),
	},
};

/* What goes to a stacked disk is counted again on the disks below it. */
static uint64_t sum_devices(const char *text, const char *key,
			    const struct op_stacked_disks *stacked)
{
	uint64_t sum = 0;

	for (const char *at = text; (at = strstr(at, key)); at++) {
		const char *line = memrchr(text, '\n', (size_t)(at - text));
		char *minor;
		unsigned long major = strtoul(line ? line : text, &minor, 10);
		uint64_t device = makedev(major, strtoul(minor + 1, NULL, 10));
		bool is_stacked = false;

		OP_EACH (disk, *stacked)
			is_stacked |= *disk == device;
		sum += is_stacked ? 0 : strtoull(at + strlen(key), NULL, 10);
	}
	return sum;
}

/* Gets the limit in thousandths of a CPU. */
static bool parse_quota(struct op_host *host, const struct op_cgroup_reading *cgroup,
			const struct source *source, const char *text, uint64_t *figure)
{
	uint64_t numbers[2] = { 0 };

	if (!op_take_numbers(text, numbers, 2) || numbers[0] >= NO_LIMIT)
		return false;
	if (source->key)
		op_take_numbers(op_host_read(host, "%s/%s", cgroup->folder, source->key),
				&numbers[1], 1);
	*figure = numbers[1] ? 1000 * numbers[0] / numbers[1] : 0;
	return *figure;
}

static bool parse(struct op_host *host, const struct op_cgroup_reading *cgroup,
		  const struct source *source, const char *text, uint64_t *figure)
{
	switch (source->layout) {
	case ALONE:
		return op_take_numbers(text, figure, 1) && *figure < NO_LIMIT;
	case KEYED:
		return op_find_number(text, source->key, figure);
	case BY_DEVICE:
		*figure = sum_devices(text, source->key, cgroup->stacked);
		return true;
	case PRESSURE:
		return op_find_pressure(text, source->key, figure);
	default:
		return parse_quota(host, cgroup, source, text, figure);
	}
}

/* The meter's marks have a bit for each source whose file is missing. */
enum op_cgroup_state op_read_cgroup(struct op_host *host, const struct op_cgroup_reading *cgroup,
				    bool reads_all, bool retries)
{
	const struct source *list = sources[cgroup->hierarchy];
	struct op_meter *meter = cgroup->meter;
	const char *text = NULL;
	bool is_active = false;

	for (unsigned i = 0; list[i].file; i++) {
		const struct source *source = &list[i];
		bool is_first_file = !strcmp(source->file, list->file);
		uint64_t figure = 0;

		if (!is_first_file && !is_active && !reads_all)
			break;
		if (!i || strcmp(source->file, source[-1].file) != 0) {
			text = i && meter->marks >> i & 1 && !retries
				       ? NULL
				       : op_host_read(host, "%s/%s", cgroup->folder, source->file);
			meter->marks = (meter->marks & ~(1U << i)) | (unsigned)!text << i;
		}
		if (!text && is_first_file)
			return errno == ENOENT || errno == ENODEV ? OP_CGROUP_GONE : OP_CGROUP_IDLE;
		if (!text || !parse(host, cgroup, source, text, &figure)) {
			op_meter_lose(meter, source->metric);
			continue;
		}
		is_active |= is_first_file &&
			     figure / source->divisor != meter->readings[source->metric];
		op_meter_read(meter, source->metric, figure / source->divisor);
	}
	return is_active ? OP_CGROUP_ACTIVE : OP_CGROUP_IDLE;
}
