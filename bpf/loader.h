/*
 * Loads the BPF programs of bpf/programs, which are embedded in the binary, and reads and writes
 * their maps. They need libbpf and clang at build time, and a kernel that describes its types
 * (BTF). A caller that cannot load one carries on without it, and tells the user what is lost.
 * Nothing stays in the kernel after the process ends.
 *
 * A kernel TID is a thread's ID in the initial PID namespace.
 */
#pragma once

#include "bpf/programs/shared.h"
#include "libutil/error.h"

/*
 * These are programs/waits.c, calls.c, tasks.c, unwind.c and resources/resources.c. A runtime's
 * reader has the last number plus its enum op_runtime_number.
 */
enum op_bpf_program {
	OP_BPF_WAITS,
	OP_BPF_CALLS,
	OP_BPF_TASKS,
	OP_BPF_UNWIND,
	OP_BPF_RESOURCES,
	OP_BPF_READERS
};

/* One program. A zeroed structure has none loaded. */
struct op_bpf {
	struct bpf_object *object; /* It is NULL unless the program is loaded. */

	struct op_bpf_settings settings; /* The owner fills these in before loading. */
};

/*
 * Loads a program and gives it `bpf->settings`. OPSCOPE_BPF=off makes this fail, and
 * OPSCOPE_BPF=log lets libbpf print its messages.
 */
struct op_error *op_bpf_load(struct op_bpf *bpf, enum op_bpf_program which);
/*
 * These are the two halves of loading, for a caller that sets maps up between them. They need
 * HAVE_BPF.
 */
struct op_error *op_bpf_open(struct op_bpf *bpf, enum op_bpf_program which);
struct op_error *op_bpf_finish_loading(struct op_bpf *bpf);
/* Returns the CPU time that this process has spent on loading programs. */
uint64_t op_bpf_loading_ns(void);
/* Between the halves, makes a map the same as that of a loaded program. It needs HAVE_BPF. */
void op_bpf_share_map(const struct op_bpf *bpf, const struct op_bpf *owner, const char *map);
/* Maps an array into memory, for the caller to unmap, or returns NULL. It needs HAVE_BPF. */
void *op_bpf_map_memory(const struct op_bpf *bpf, const char *map, size_t size);
/* Returns the descriptor of a function of the loaded program. `bpf` owns the descriptor. */
int op_bpf_program(const struct op_bpf *bpf, const char *function);
/* Gets the system call that a thread is in now. Returns false if OP_BPF_CALLS knows of none. */
bool op_bpf_current_call(const struct op_bpf *bpf, uint32_t kernel_tid, struct op_bpf_call *call);
/*
 * Tells OP_BPF_CALLS of a call that began before tracing did, so that the call's end is reported.
 */
void op_bpf_expect_end(const struct op_bpf *bpf, uint32_t kernel_tid,
		       const struct op_bpf_call *call);
/* Sets an entry of a map. It needs HAVE_BPF. A failure sets errno. */
bool op_bpf_set(const struct op_bpf *bpf, const char *map, uint32_t key, const void *value);
/* Passes changed settings on to the program, if one is loaded. */
void op_bpf_update(const struct op_bpf *bpf);
/* Sends the program's records on one CPU to the bpf-output event `fd`. A failure sets errno. */
bool op_bpf_send_to(const struct op_bpf *bpf, uint32_t cpu, int fd);
/* Unloads the program, if one is loaded. */
void op_bpf_close(struct op_bpf *bpf);
