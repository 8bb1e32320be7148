/*
 * Follows the code that a just-in-time compiler generates in one process. A JIT names its functions
 * in a perf map (/tmp/perf-PID.map) or in a jitdump file, and may reuse an address for another
 * function later.
 *
 * The recorder copies whatever is new in these files (perf_map.h) into a log in the
 * session, with the times between which each piece was written, and it gives each sample a coarse
 * time (OP_JIT_OFFSET). From both, a report works out which function held the address at the time
 * of the sample.
 */
#pragma once

#include "librecord/capture/files.h"
#include "librecord/process/perf_map.h"

struct op_jit;

/*
 * `files` is borrowed, and `tid` is a live thread of the process. `born_ns` is when the process
 * started: an older perf map was left by an earlier process with the same PID, and is ignored.
 */
struct op_jit *op_jit_new(struct op_files *files, uint32_t pid, uint32_t tid, uint64_t born_ns);
/* Polls one last time, and frees the JIT. Accepts NULL. */
void op_jit_free(struct op_jit *jit);
/* Tells whether a path is that of a jitdump file. A JIT maps that file to announce it. */
bool op_jit_is_dump(const char *mapped_path);
/* Starts to follow the jitdump file of this mapping. */
void op_jit_follow_dump(struct op_jit *jit, const struct op_mapper *by, const struct op_mmap *map);
/* Logs what is new in the files. It does nothing until generated code is sampled. */
void op_jit_poll(struct op_jit *jit, enum op_poll_urgency urgency);
/*
 * Closes the files and directories that the process itself no longer uses, so that the recorder
 * keeps no file system busy. Call it every few seconds.
 */
void op_jit_let_go(struct op_jit *jit);
/*
 * Returns the frame for an address in generated code. The frame's object is borrowed until the next
 * call with a later time.
 */
struct op_frame op_jit_place(struct op_jit *jit, uint64_t address, uint64_t time_ns);
/*
 * Returns the frame of address 0, which stands for the JIT's names at a time. Its object is NULL if
 * the JIT has no names, or if some were lost.
 */
struct op_frame op_jit_origin(struct op_jit *jit, uint64_t time_ns);
/* Returns the frame for an address under the names that `origin` stands for. */
struct op_frame op_jit_place_as(struct op_frame origin, uint64_t address);
/*
 * Tells whether a perf map has been found. Its lines have no timestamps, so they are dated only as
 * precisely as the map is polled.
 */
bool op_jit_has_map(const struct op_jit *jit);
/* Tells whether a perf map or a jitdump file has been found. */
bool op_jit_has_names(const struct op_jit *jit);
