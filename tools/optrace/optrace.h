/*
 * A job is what one call of optrace was asked to trace. Trace events come in kinds, and each kind
 * belongs to one or more groups, such as sched or lock. A probe is a kernel event, such as a
 * tracepoint or a uprobe, that supplies trace events.
 */
#pragma once

#include "libcli/cli.h"
#include "libtrace/record/tracing.h"

/* What the user has chosen to trace. */
struct selection {
	uint64_t kinds[OP_GROUP_COUNT]; /* For each group, a bit for each kind that is on. */
	struct op_list functions;	/* The functions to time, each as [IMAGE:]SYMBOL. */
};

struct job {
	struct op_list command;
	int pid; /* The first running process to trace, or 0 if the command is traced. */
	struct op_pids pids;  /* All those processes. Any command then only sets how long. */
	uint64_t duration_ns; /* It is 0 if there is no limit. */
	const char *session_dir, *stack_size; /* `stack_size` is the flag's text, or NULL. */
	struct selection selection;
	uint64_t most_bytes; /* The limit on the trace's size. */
	bool starts_paused, verbose;
};

/* Turns names of groups into a mask with a bit for each enum op_trace_group. */
struct op_error *parse_groups(const struct op_list *words, unsigned *groups);
/* Turns every kind in a group on or off. */
void select_group(struct selection *selection, enum op_trace_group group, bool on);
/* Applies an XML file that turns groups and kinds on or off. */
struct op_error *read_config(const char *path, struct selection *selection);

/*
 * Adds the probes that the job's selection needs to `tracing`. Whatever cannot be traced on this
 * machine is left out, and a sentence about it is added to `missing`.
 */
struct op_error *plan_probes(const struct job *job, struct op_tracing *tracing,
			     struct op_list *missing);
/*
 * Adds uprobes at the entries and exits of the function `typed`, which is [IMAGE:]SYMBOL. A caveat
 * about the function is added to `missing`.
 */
struct op_error *add_function(const struct job *job, const char *typed, struct op_probes *probes,
			      struct op_list *missing);

/* Records the trace. `*status` becomes the command's status, as in `struct op_watch`. */
struct op_error *record(const struct job *job, int *status);
