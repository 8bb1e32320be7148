#include "libpmu/sampling/probe.h"

#include "libpmu/events/tracepoint.h"
#include "libutil/file.h"

#include <sys/ioctl.h>
#include <traceevent/event-parse.h>

#define FIRST_PID_NAMESPACE 0xeffffffc /* The inode of the initial PID namespace. */

/* The kernel's event behind each role. */
static const struct source {
	const char *name; /* A tracepoint's name is SYSTEM/EVENT. */
	const char *fields[OP_FIELD_KERNEL_TID];
	uint64_t software, sample_type; /* Both are 0 for a tracepoint. */
} sources[] = {
	[OP_PROBE_SWITCH] = { "context switches", .software = PERF_COUNT_SW_DUMMY },
	[OP_PROBE_BLOCKING] = { "sched/sched_switch", .fields = { "prev_state" } },
	[OP_PROBE_WAKING] = { "sched/sched_waking", .fields = { "pid" } },
	[OP_PROBE_CALL_ENTRY] = { "raw_syscalls/sys_enter", .fields = { "id", "args" } },
	[OP_PROBE_CALL_EXIT] = { "raw_syscalls/sys_exit", .fields = { "id", "ret" } },
	[OP_PROBE_FUTEX] = { "syscalls/sys_enter_futex", .fields = { "uaddr", "op", "val" } },
	[OP_PROBE_FUTEX_EXIT] = { "syscalls/sys_exit_futex", .fields = { "__syscall_nr", "ret" } },
	[OP_PROBE_SIGNAL_SENT] = { "signal/signal_generate", .fields = { "sig", "pid" } },
	[OP_PROBE_SIGNAL_TAKEN] = { "signal/signal_deliver", .fields = { "sig" } },
	[OP_PROBE_MINOR_FAULT] = { "minor-faults", .software = PERF_COUNT_SW_PAGE_FAULTS_MIN,
				   PERF_SAMPLE_IP | PERF_SAMPLE_ADDR },
	[OP_PROBE_MAJOR_FAULT] = { "major-faults", .software = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
				   PERF_SAMPLE_IP | PERF_SAMPLE_ADDR },
	[OP_PROBE_WAIT_SITE] = { "bpf-output", .software = PERF_COUNT_SW_BPF_OUTPUT,
				 PERF_SAMPLE_RAW },
	[OP_PROBE_CALL_OUTPUT] = { "bpf-output", .software = PERF_COUNT_SW_BPF_OUTPUT,
				   PERF_SAMPLE_RAW },
};

static struct op_error *find_fields(struct op_probe *probe, const struct source *source,
				    struct tep_event *event)
{
	for (size_t i = 0; i < OP_FIELD_COUNT; i++) {
		const char *name = i < OP_FIELD_KERNEL_TID    ? source->fields[i]
				   : i == OP_FIELD_KERNEL_TID ? "common_pid"
							      : "common_flags";
		const struct tep_format_field *field =
			name ? tep_find_any_field(event, name) : NULL;

		if (name && !field)
			return op_fail("this kernel's tracepoint %s has no field %s", source->name,
				       name);
		if (field) {
			probe->fields[i].offset = (uint16_t)field->offset;
			probe->fields[i].size = (uint16_t)field->size;
		}
	}
	probe->attr.config = (uint64_t)event->id;
	return NULL;
}

/* Gets a tracepoint's ID and the places of its fields from its format file in tracefs. */
static struct op_error *read_format(struct op_probe *probe, const struct source *source)
{
	OP_AUTO_CLOSE int dir = op_open_tracepoints();
	OP_AUTO_FREE char *format =
		dir < 0 ? NULL : op_read_text("/proc/self/fd/%d/%s/format", dir, source->name);

	if (!format)
		return dir < 0 ? op_fail("tracefs cannot be read or mounted")
			       : op_fail("this kernel has no tracepoint %s", source->name);
	struct tep_handle *parser = tep_alloc();
	struct tep_event *event = NULL;

	if (!parser)
		op_out_of_memory();
		/* The result is ignored: parsing may fail on the print format, which follows the
		 * fields. */
#ifdef HAVE_TEP_SET_LOGLEVEL
	tep_set_loglevel(TEP_LOG_NONE);
#endif
	tep_parse_format(parser, &event, format, strlen(format), "opscope");
	struct op_error *err =
		event ? find_fields(probe, source, event)
		      : op_fail("the format of the tracepoint %s cannot be read", source->name);

	tep_free(parser);
	return err;
}

struct op_error *op_probes_add(struct op_probes *probes, enum op_probe_role role,
			       const char *filter)
{
	const struct source *source = &sources[role];
	struct op_probe probe = {
		role,
		{ .type = source->software ? PERF_TYPE_SOFTWARE : PERF_TYPE_TRACEPOINT,
		  .config = source->software,
		  .sample_type = source->software ? source->sample_type : PERF_SAMPLE_RAW,
		  .context_switch = role == OP_PROBE_SWITCH,
		  .exclude_kernel = source->software && !op_may_sample_kernel() },
		/* A wake-up happens in the waker, which may be any task. */
		.is_cpu_wide =
			source->software == PERF_COUNT_SW_BPF_OUTPUT || role == OP_PROBE_WAKING,
		.with_stack = role == OP_PROBE_FUTEX,
	};

	if (!source->software)
		OP_TRY(read_format(&probe, source));
	probe.name = op_strdup(source->name);
	probe.filter = op_strdup(filter);
	OP_PUSH(*probes, probe);
	return NULL;
}

/*
 * The uprobe is made through the uprobe PMU, because one that is defined in tracefs would outlive a
 * killed tool. Such a uprobe cannot be inherited: at a fork the kernel would read `path` again,
 * from the traced task's memory, and fail. So it is opened on CPUs.
 */
struct op_error *op_probes_add_function(struct op_probes *probes, enum op_probe_role role,
					const char *name, const char *path, uint64_t file_offset)
{
	OP_AUTO_FREE char *type = op_read_text("/sys/bus/event_source/devices/uprobe/type");

	if (!type)
		return op_remedy(op_fail("this kernel has no uprobes"),
				 "use one built with CONFIG_UPROBE_EVENTS");
	char *own_path = op_strdup(path);

	OP_PUSH(*probes, { role,
			   { .type = (uint32_t)strtoul(type, NULL, 10),
			     .config1 = (uintptr_t)own_path,
			     .config2 = file_offset,
			     .sample_type = PERF_SAMPLE_REGS_USER,
			     .sample_regs_user = 1ULL << OP_PERF_REG_SP },
			   op_strdup(name),
			   .path = own_path,
			   .is_cpu_wide = true });
	return NULL;
}

bool op_sees_kernel_tids(void)
{
	struct stat info;

	return stat("/proc/self/ns/pid", &info) || info.st_ino == FIRST_PID_NAMESPACE;
}

bool op_probe_attach(const struct op_probe *probe, int fd, uint32_t cpu)
{
	if (probe->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, probe->filter))
		return false;
	return op_run_open_hook(&probe->hook, fd, cpu);
}

void op_probes_deinit(struct op_probes *probes)
{
	OP_EACH (probe, *probes) {
		free(probe->name);
		free(probe->filter);
		free(probe->path);
	}
	free(probes->at);
	*probes = (struct op_probes){ 0 };
}
