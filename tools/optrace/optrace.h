/* What optrace was asked to record, and the parts that do it. */
#pragma once

#include "libcli/cli.h"
#include "libtrace/record/tracing.h"

/* For each group, a bit for each kind that is on. */
struct selection {
	uint64_t kinds[OP_GROUP_COUNT];
	struct op_list functions; /* [IMAGE:]SYMBOL */
};

struct job {
	struct op_list command;
	int pid; /* 0 with a command */
	const char *session_dir, *stack_size;
	struct selection selection;
	uint64_t most_bytes;
	bool starts_paused, verbose;
};

/* In selection.c. */
struct op_error *parse_groups(const struct op_list *words, unsigned *groups);
void select_group(struct selection *selection, enum op_trace_group group, bool on);
struct op_error *read_config(const char *path, struct selection *selection);

/* In probes.c. What cannot be traced here is left out, and `missing` says so. */
struct op_error *plan_probes(const struct job *job, struct op_tracing *tracing,
			     struct op_list *missing);
/* In functions.c. */
struct op_error *add_function(const struct job *job, const char *typed, struct op_probes *probes,
			      struct op_list *missing);

/* In record.c. `*status` is the command's. */
struct op_error *record(const struct job *job, int *status);
