/*
 * Preloaded, it lends a machine hardware events: the kernel is asked for its CPU clock instead.
 *   FAKE_LOG      a file that gets "TYPE CONFIG CPU PRECISE IS_MEMBER" for each that is opened
 *   FAKE_PRECISE  the highest precise level that opens
 *   FAKE_COUNTS   " TYPE:CONFIG=COUNT ...", in hex but for the count; other events do not open
 *   FAKE_BY_BITS  each bit of an event's unit mask counts a number that follows from it and the
 * code FAKE_COUNTERS how many fit in a group FAKE_BEHIND   " TYPE:CONFIG=ERRNO ..." for events that
 * fail so unless they have a leader FAKE_SHARES   the percentage of the time that they have a
 * counter: for a task, and on each CPU
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
	size_t members;
	int leader;
	long counts[16], percent;
} groups[1024];

static long percent_on(int cpu)
{
	char *at = getenv("FAKE_SHARES");
	long percent = 100;

	for (int i = -1; at && i <= cpu; i++)
		percent = strtol(at, &at, 10);
	return percent;
}

static long look_up(const char *variable, const struct perf_event_attr *attr)
{
	const char *counts = getenv(variable), *found;
	char key[40];

	snprintf(key, sizeof key, " %x:%llx=", attr->type, attr->config);
	found = counts ? strstr(counts, key) : NULL;
	return found ? strtol(found + strlen(key), NULL, 10) : -1;
}

static long count_by_bits(uint64_t config)
{
	uint64_t code = config & 0xff0400ff, mask = config >> 8 & 0xff, count = 0;

	for (uint64_t bit = 0; bit < 8; bit++)
		if ((mask ? mask : 1) >> bit & 1)
			count += (code * 7919 + bit * 104729) % 99991 + 1;
	return (long)count;
}

static long fake_reading(long fd, uint64_t *words, long got)
{
	if (got <= 0 || fd >= 1024 || !groups[fd].members)
		return got;
	memcpy(words + 3, groups[fd].counts, groups[fd].members * 8);
	words[2] = words[2] * (uint64_t)groups[fd].percent / 100;
	return got;
}

long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), args[5];
	va_list list;

	va_start(list, number);
	void *first = va_arg(list, void *);
	for (int i = 0; i < 5; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number ==
	    SYS_read) // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how it is passed
		return fake_reading((int)(long)first, (void *)args[0],
				    real(number, first, args[0], args[1]));
	if (number != SYS_perf_event_open)
		return real(number, first, args[0], args[1], args[2], args[3], args[4]);

	const struct perf_event_attr *asked = first;
	struct perf_event_attr attr = *asked;
	const char *precise = getenv("FAKE_PRECISE"), *path = getenv("FAKE_LOG");
	int leader = (int)args[2], is_fake = attr.type != PERF_TYPE_SOFTWARE;
	long count = getenv("FAKE_BY_BITS") && is_fake ? count_by_bits(attr.config)
						       : look_up("FAKE_COUNTS", asked);
	const char *counters = getenv("FAKE_COUNTERS");

	if (is_fake) {
		errno = ENOENT;
		if (getenv("FAKE_COUNTS") && count < 0)
			return -1;
		errno = (int)look_up("FAKE_BEHIND", asked);
		if (errno > 0 && leader < 0 &&
		    (errno != ENODATA || attr.sample_type & PERF_SAMPLE_DATA_SRC))
			return -1;
		errno = EINVAL;
		if (counters && leader >= 0 &&
		    groups[leader].members >= strtoul(counters, NULL, 10))
			return -1;
		errno = EOPNOTSUPP;
		if (attr.precise_ip > (precise ? *precise - '0' : 0))
			return -1;
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
		attr.config1 = attr.precise_ip = 0;
	}
	long fd = real(number, &attr, args[0], args[1], args[2], args[3]);
	if (fd < 0 || fd >= 1024)
		return fd;
	groups[fd].members = 0;
	groups[fd].percent = is_fake ? percent_on((int)args[1]) : 100;
	groups[fd].leader = count >= 0 ? leader : -1;
	__typeof__(*groups) *group = &groups[leader < 0 ? fd : leader];
	if (count >= 0 && group->members < 16)
		group->counts[group->members++] = count;

	FILE *log = path && is_fake ? fopen(path, "ae") : NULL;
	if (log) {
		fprintf(log, "%u %llu %d %d %d\n", asked->type, asked->config, (int)args[1],
			(int)asked->precise_ip, leader >= 0);
		fclose(log);
	}
	return fd;
}

int close(int fd)
{
	if (fd >= 0 && fd < 1024) {
		if (groups[fd].leader > 0 && groups[groups[fd].leader].members)
			groups[groups[fd].leader].members--;
		memset(&groups[fd], 0, sizeof *groups);
	}
	return (int)syscall(SYS_close, (long)fd);
}

ssize_t read(int fd, void *buffer, size_t size)
{
	return syscall(SYS_read, (long)fd, buffer, size);
}
