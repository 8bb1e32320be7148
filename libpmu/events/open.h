/*
 * The system call perf_event_open, and the meaning of its failures. As in that call, a `pid` of 0
 * is the calling thread, a `pid` of -1 is every task, and a `cpu` of -1 is every CPU.
 */
#pragma once

#include "libutil/error.h"

#include <linux/perf_event.h>

#define OP_HOW_TO_LIST_EVENTS "ophelp and opctl --list-events show the events that work here"

/* Returns a close-on-exec descriptor, or -1 with errno set. It fills in `attr->size`. */
int op_perf_event_open(struct perf_event_attr *attr, int pid, int cpu);
/* Does the same for a member of the group that `leader_fd` leads. */
int op_perf_event_open_in(struct perf_event_attr *attr, int pid, int cpu, int leader_fd);

/* Opens the event for every task or for the calling thread, and closes it. A failure sets errno. */
bool op_opens_on_cpu(struct perf_event_attr attr, bool system_wide, int cpu);
/* Tells whether this process has the privilege to sample or count kernel code. */
bool op_may_sample_kernel(void);

/* Turns the errno of a failed open into a cause and a remedy. `verb` is a word such as "sample". */
struct op_error *op_explain_open_failure(const char *event_name, bool system_wide,
					 const char *verb);
/* Tells whether the errno of a failed open means that the machine has no such counter. */
bool op_means_no_counter(int errnum);

bool op_is_timer(const struct perf_event_attr *attr); /* True for cpu-clock and task-clock. */
bool op_is_fault(const struct perf_event_attr *attr); /* True for the three page-fault events. */
