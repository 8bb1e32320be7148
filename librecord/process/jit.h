/*
 * One process's generated code. A JIT tells of it in /tmp/perf-PID.map or in a jitdump file. The
 * recorder parses neither: it copies what is added to them into a log, noting when it arrived, and
 * gives each sample a coarse time. The report then knows which function had the address.
 */
#pragma once

#include "librecord/capture/files.h"

struct op_jit;

/* `born_ns` is when the process began: a map that is older was left by another with its PID. */
struct op_jit *op_jit_new(struct op_files *files, uint32_t pid, uint32_t tid, uint64_t born_ns);
/* Copies what is left. */
void op_jit_free(struct op_jit *jit);
bool op_jit_is_dump(const char *mapped_path);
void op_jit_follow_dump(struct op_jit *jit, const struct op_mapper *by, const struct op_mmap *map);
/* Copies what is new, if anything of this process has been sampled. */
void op_jit_poll(struct op_jit *jit);
/* The frame's object is borrowed from the JIT until the next call for a later time. */
struct op_frame op_jit_place(struct op_jit *jit, uint64_t address, uint64_t time_ns);
/* Whether it has a map, whose lines are timed only by how often it is looked at. */
bool op_jit_has_map(const struct op_jit *jit);
