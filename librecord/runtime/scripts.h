/*
 * Gives samples their script frames. The readers in the kernel (bpf/runtimes) find the frames, and
 * this names them and weaves them into the native stack. It belongs to the recorder's thread.
 */
#pragma once

#include "librecord/runtime/interpreters.h"
#include "librecord/runtime/weave.h"

struct op_scripts;

/* The arguments are those of `op_interpreters_new`. `depth` is 0 for a flat profile. */
struct op_scripts *op_scripts_new(struct op_unwinder *unwinder, const char *why_not,
				  struct op_files *files, size_t depth,
				  const struct op_notes *notes);
void op_scripts_free(struct op_scripts *scripts); /* Accepts NULL. */

/* Looks for an interpreter in the sample's process, if the unwinder knew of none. */
void op_scripts_notice(struct op_scripts *scripts, struct op_process *process,
		       const struct op_record *sample);
/*
 * Returns the sample's whole stack, or NULL if its process runs no known interpreter. The result is
 * borrowed until the next call. `process` may be NULL if it has ended.
 */
const struct op_woven *op_scripts_weave(struct op_scripts *scripts,
					const struct op_process *process,
					const struct op_record *sample, struct op_frame leaf,
					struct op_callers callers);
void op_scripts_describe(struct op_scripts *scripts, struct op_list *lines);
