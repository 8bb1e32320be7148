#include "librecord/capture/proc.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#define MOST_SEARCHED_FDS 4096
#define FLAG_EXITING 4		      /* PF_EXITING */
#define FLAG_KERNEL_THREAD 0x00200000 /* PF_KTHREAD */
/* The positions of fields in /proc/PID/stat, counted from the state, which follows the name. */
enum { STAT_STATE, STAT_FLAGS = 6, STAT_THREADS = 17, STAT_START = 19, STAT_CPU = 36 };

static bool read_stat(uint32_t tid, char *comm, size_t comm_size, struct op_list *fields)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/%u/task/%u/stat", tid, tid);
	char *open = text ? strchr(text, '(') : NULL, *close = text ? strrchr(text, ')') : NULL;

	if (!open || !close)
		return false;
	*close = '\0';
	snprintf(comm, comm_size, "%s", open + 1);
	op_list_split(fields, close + 1, ' ');
	return fields->len > STAT_CPU;
}

bool op_proc_status(uint32_t pid, struct op_task_status *status)
{
	OP_AUTO_LIST struct op_list fields = { 0 };
	OP_AUTO_FREE char *text = op_read_text("/proc/%u/status", pid);
	char *rest = text;

	*status = (struct op_task_status){ .uid = UINT32_MAX, .inner_pid = pid };
	if (!text || !read_stat(pid, status->comm, sizeof status->comm, &fields))
		return false;
	/*
	 * /proc counts the start from the boot, including time spent suspended. CLOCK_MONOTONIC
	 * leaves that time out.
	 */
	uint64_t start_ns = strtoull(fields.at[STAT_START], NULL, 10) *
			    (OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	uint64_t now_ns = op_now_ns(), suspended_ns = op_clock_ns(CLOCK_BOOTTIME) - now_ns;

	status->start_ns = start_ns > suspended_ns ? start_ns - suspended_ns : 0;
	status->is_kernel_thread = strtoull(fields.at[STAT_FLAGS], NULL, 10) & FLAG_KERNEL_THREAD;
	for (char *line; (line = op_next_line(&rest));) {
		const char *last = strrchr(line, '\t');

		if (last && op_starts_with(line, "Uid:"))
			status->uid = (uint32_t)strtoul(last, NULL, 10);
		if (last && op_starts_with(line, "NStgid:"))
			status->inner_pid = (uint32_t)strtoul(last, NULL, 10);
	}
	return true;
}

void op_proc_each_thread(uint32_t pid, op_thread_visitor *visit, void *context)
{
	OP_AUTO_FREE char *path = op_format("/proc/%u/task", pid);
	OP_AUTO_LIST struct op_list names = { 0 };

	op_failed(op_list_dir(AT_FDCWD, path, &names));
	OP_EACH (name, names) {
		OP_AUTO_LIST struct op_list fields = { 0 };
		struct op_thread_status thread = { .pid = pid,
						   .tid = (uint32_t)strtoul(*name, NULL, 10) };

		if (!read_stat(thread.tid, thread.comm, sizeof thread.comm, &fields))
			continue;
		uint64_t flags = strtoull(fields.at[STAT_FLAGS], NULL, 10);

		thread.cpu = (uint32_t)strtoul(fields.at[STAT_CPU], NULL, 10);
		thread.state = *fields.at[STAT_STATE];
		thread.is_kernel_thread = flags & FLAG_KERNEL_THREAD;
		if (!(flags & FLAG_EXITING))
			visit(context, &thread);
	}
}

bool op_proc_is_alive(uint32_t pid)
{
	OP_AUTO_LIST struct op_list fields = { 0 };
	char comm[32];

	return read_stat(pid, comm, sizeof comm, &fields) &&
	       (!strchr("ZX", *fields.at[STAT_STATE]) ||
		strtoul(fields.at[STAT_THREADS], NULL, 10) > 1);
}

static bool has_memory(uint32_t tid)
{
	OP_AUTO_CLOSE int exe = op_proc_open_exe(tid);

	return exe >= 0;
}

uint32_t op_proc_live_thread(uint32_t pid)
{
	OP_AUTO_FREE char *path = op_format("/proc/%u/task", pid);
	OP_AUTO_LIST struct op_list threads = { 0 };

	if (!has_memory(pid))
		op_failed(op_list_dir(AT_FDCWD, path, &threads));
	OP_EACH (name, threads)
		if (has_memory((uint32_t)strtoul(*name, NULL, 10)))
			return (uint32_t)strtoul(*name, NULL, 10);
	return pid;
}

bool op_proc_parse_mapping(char *line, struct op_mmap *map)
{
	char *at;

	*map = (struct op_mmap){ .start = strtoull(line, &at, 16) };
	if (*at != '-')
		return false;
	map->size = strtoull(at + 1, &at, 16) - map->start;
	if (strnlen(at, 6) < 6)
		return false;
	map->executable = at[3] == 'x';
	map->file_offset = strtoull(at + 5, &at, 16);

	unsigned major_number = (unsigned)strtoul(at, &at, 16);

	if (*at != ':')
		return false;
	map->device = makedev(major_number, (unsigned)strtoul(at + 1, &at, 16));
	map->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	map->path = at;
	/* A newline is the only byte that the kernel escapes in this file. */
	while ((at = strstr(at, "\\012"))) {
		*at++ = '\n';
		memmove(at, at + 3, strlen(at + 3) + 1);
	}
	return true;
}

static int open_entry(uint32_t tid, const char *entry)
{
	char path[96];

	snprintf(path, sizeof path, "/proc/%u/%s", tid, entry);
	return open(path, O_PATH | O_CLOEXEC);
}

uint64_t op_proc_cpu_ns(uint32_t pid)
{
	struct timespec used;
	clockid_t clock;

	return clock_getcpuclockid((pid_t)pid, &clock) || clock_gettime(clock, &used)
		       ? 0
		       : op_timespec_ns(used);
}

static bool links_to(const char *link, const char *path)
{
	char target[PATH_MAX];
	ssize_t size = readlink(link, target, sizeof target - 1);

	target[size > 0 ? size : 0] = '\0';
	/* The link to a deleted file has a suffix. */
	return size > 0 && op_starts_with(op_base_name(target), op_base_name(path));
}

bool op_proc_maps_file(uint32_t pid, uint64_t start, uint64_t end, const char *path)
{
	char link[96];

	snprintf(link, sizeof link, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
	return links_to(link, path);
}

static bool is_open_as(uint32_t pid, int fd, const char *path)
{
	char link[64];

	snprintf(link, sizeof link, "/proc/%u/fd/%d", pid, fd);
	return links_to(link, path);
}

bool op_proc_has_open(uint32_t pid, const char *path, int *likely_fd)
{
	if (is_open_as(pid, *likely_fd, path))
		return true;
	OP_AUTO_FREE char *folder = op_format("/proc/%u/fd", pid);
	DIR *fds = opendir(folder);
	const struct dirent *entry;
	bool is_found = false;

	for (int i = 0; fds && !is_found && i < MOST_SEARCHED_FDS && (entry = readdir(fds)); i++) {
		*likely_fd = (int)strtol(entry->d_name, NULL, 10);
		is_found = is_open_as(pid, *likely_fd, path);
	}
	if (fds)
		closedir(fds);
	return is_found;
}

int op_proc_open_root(uint32_t tid)
{
	return open_entry(tid, "root");
}

int op_proc_open_mounts(uint32_t tid)
{
	return open_entry(tid, "ns/mnt");
}

int op_proc_open_exe(uint32_t tid)
{
	return open_entry(tid, "exe");
}

int op_proc_open_mapped(uint32_t tid, uint64_t start, uint64_t end)
{
	char entry[64];

	snprintf(entry, sizeof entry, "map_files/%" PRIx64 "-%" PRIx64, start, end);
	return open_entry(tid, entry);
}

int op_open_beneath(int root, const char *path)
{
	OP_AUTO_FREE char *parts = op_strdup(path);
	OP_AUTO_CLOSE int at = -1;
	char *state = NULL;

	for (char *part = strtok_r(parts, "/", &state); part; part = strtok_r(NULL, "/", &state)) {
		int next = strcmp(part, "..") ? openat(at < 0 ? root : at, part,
						       O_PATH | O_NOFOLLOW | O_CLOEXEC)
					      : -1;

		op_close_at(&at);
		at = next;
		if (at < 0)
			break;
	}
	return op_take_fd(&at);
}

bool op_proc_read_memory(uint32_t tid, uint64_t address, void *bytes, size_t size)
{
	struct iovec here = { bytes, size }, there = { .iov_len = size };

	memcpy(&there.iov_base, &address, sizeof address);
	return process_vm_readv((pid_t)tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}
