/* The keys by which a report can group samples and processes, and the terms that select by them. */
#pragma once

#include "libdb/format/process.h"
#include "libpp/query/spec.h"
#include "libutil/intern.h"

/*
 * The keys from OP_KEY_PROCESS on are in the order of their tags. Those before OP_PROCESS_KEYS are
 * facts about a process, and the rest are labels of a resource.
 */
enum op_group_key {
	OP_KEY_CGROUP,
	OP_KEY_HOST,
	OP_KEY_PROCESS,
	OP_KEY_COMMAND,
	OP_KEY_USER,
	OP_KEY_UNIT,
	OP_KEY_CONTAINER,
	OP_KEY_JOB,
	OP_PROCESS_KEYS,
	OP_KEY_REASON = OP_PROCESS_KEYS,
	OP_KEY_FILE,
	OP_KEY_WAKER,
	OP_GROUP_KEYS,
};

/* The keys as --group-by and headings spell them, and then NULL. */
extern const char *const op_group_keys[OP_GROUP_KEYS + 1];

#define OP_NO_PROCESSES_REMEDY                                                                     \
	"record with opctl --watch=metrics, or give --history for the service's recording"
#define OP_NO_GROUP "[none]" /* The unit or the container of a process that is in none. */
#define OP_POOL_SUFFIX "[*]" /* It takes the place of the PID in "nginx[1234]". */

/*
 * Returns what samples with no recorded process still tell of it, by their program and cgroup. The
 * result borrows those two, and any other string belongs to `strings`.
 */
struct op_process_info op_guess_process(const char *program, const char *cgroup,
					struct op_strings *strings);
/*
 * Returns the name of the process's group. The key is not OP_KEY_HOST. The caller frees the name.
 */
char *op_group_of_process(const struct op_process_info *process, enum op_group_key key);
/*
 * Returns whether the term of a fact about a process accepts the process. An absent one does.
 */
bool op_term_has_process(const struct op_spec *spec, enum op_group_key key,
			 const struct op_process_info *process);
/* Returns the text of the first such term, or NULL if there is none. */
const char *op_spec_process_term(const struct op_spec *spec);

static inline enum op_tag op_tag_of_key(enum op_group_key key)
{
	return OP_TAG_PROCESS + (key - OP_KEY_PROCESS);
}
