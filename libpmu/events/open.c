#include "libpmu/events/open.h"

#include "libpmu/events/machine.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int op_perf_event_open_in(struct perf_event_attr *attr, int pid, int cpu, int leader_fd)
{
	attr->size = sizeof *attr;
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
}

int op_perf_event_open(struct perf_event_attr *attr, int pid, int cpu)
{
	return op_perf_event_open_in(attr, pid, cpu, -1);
}

bool op_means_no_counter(int errnum)
{
	return errnum == ENOENT || errnum == EOPNOTSUPP || errnum == ENODEV || errnum == EINVAL ||
	       errnum == ENXIO;
}

struct op_error *op_explain_open_failure(const char *event_name, bool system_wide, const char *verb)
{
	if (op_means_no_counter(errno))
		return op_remedy(op_fail("this machine cannot %s the event %s: its CPU lacks the "
					 "counter, or a hypervisor hides it",
					 verb, event_name),
				 OP_HOW_TO_LIST_EVENTS);
	struct op_error *err = op_fail_errno("cannot %s the event %s", verb, event_name);

	if (err->errnum == EMFILE || err->errnum == ENFILE)
		return op_remedy(err, "raise the limit on open files (ulimit -n)");
	if (err->errnum == ENOSYS)
		return op_remedy(err, "use a kernel built with CONFIG_PERF_EVENTS");
	if (err->errnum != EACCES && err->errnum != EPERM)
		return err;
	if (system_wide)
		return op_remedy(
			err,
			"run as root (in a container: with CAP_PERFMON or CAP_SYS_ADMIN), or %s",
			strcmp(verb, "count") ? "profile one command with operf"
					      : "count one command");
	return op_remedy(err,
			 "run as root; an ordinary user can %s only that user's own processes, and "
			 "only with kernel.perf_event_paranoid at 2 or less (it is %" PRId64 ")",
			 verb, op_kernel_setting("perf_event_paranoid", 2));
}

bool op_opens_on_cpu(struct perf_event_attr attr, bool system_wide, int cpu)
{
	attr.disabled = 1;
	OP_AUTO_CLOSE int fd = op_perf_event_open(&attr, system_wide ? -1 : 0, cpu);

	return fd >= 0;
}

bool op_may_sample_kernel(void)
{
	return op_opens_on_cpu((struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE }, false, -1);
}

bool op_is_fault(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
						    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
						    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

bool op_is_timer(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}
