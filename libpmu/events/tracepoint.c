#include "libpmu/events/tracepoint.h"

#include "libpmu/events/sysfs.h"
#include "libutil/file.h"

#include <sys/syscall.h>
#include <unistd.h>

/* These come from <linux/mount.h>, which clashes with some versions of the C library's headers. */
enum { FS_CLOEXEC = 1, FS_COMMAND_CREATE = 6 };

/* If tracefs is not mounted, this makes a detached mount, which no other process sees. */
int op_open_tracepoints(void)
{
	int dir = op_open_dir(AT_FDCWD, "/sys/kernel/tracing/events");

	if (dir >= 0)
		return dir;
	OP_AUTO_CLOSE int fs = (int)syscall(SYS_fsopen, "tracefs", FS_CLOEXEC);

	if (fs < 0 || syscall(SYS_fsconfig, fs, FS_COMMAND_CREATE, NULL, NULL, 0))
		return -1;
	OP_AUTO_CLOSE int root = (int)syscall(SYS_fsmount, fs, FS_CLOEXEC, 0);

	return root < 0 ? -1 : op_open_dir(root, "events");
}

struct op_error *op_tracepoint_look_up(struct op_event *event)
{
	OP_AUTO_LIST struct op_list parts = { 0 };

	op_list_split(&parts, event->name, ':');
	if (parts.len != 2)
		return NULL;
	OP_AUTO_CLOSE int dir = op_open_tracepoints();
	OP_AUTO_FREE char *system = dir < 0 ? NULL : op_find_entry(dir, ".", parts.at[0]);
	OP_AUTO_FREE char *point = system ? op_find_entry(dir, system, parts.at[1]) : NULL;
	OP_AUTO_FREE char *id =
		point ? op_read_text("/proc/self/fd/%d/%s/%s/id", dir, system, point) : NULL;

	if (!id)
		return NULL;
	OP_AUTO_FREE char *name = op_format("%s:%s", system, point);

	event->attr.type = PERF_TYPE_TRACEPOINT;
	event->attr.config = strtoull(id, NULL, 10);
	op_event_found(event, name, "Tracepoint");
	return NULL;
}

void op_tracepoint_names(op_event_visitor *visit, void *context)
{
	OP_AUTO_CLOSE int dir = op_open_tracepoints();
	OP_AUTO_FREE char *all =
		dir < 0 ? NULL : op_read_text("/proc/self/fd/%d/../available_events", dir);
	OP_AUTO_LIST struct op_list names = { 0 };

	op_list_split(&names, all ? all : "", '\n');
	op_list_sort(&names);
	OP_EACH (name, names)
		visit(context, "Tracepoints", *name, "");
}
