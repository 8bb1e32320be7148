/*
 * The BPF programs in bpf/. Each needs libbpf and clang at build time, and a kernel that describes
 * its types (BTF). Their users do without them, and say so. Nothing outlives the process.
 */
#pragma once

#include "bpf/programs/shared.h"
#include "libutil/error.h"

enum op_bpf_program { OP_BPF_WAITS, OP_BPF_CALLS };

/* Zeroed is none. */
struct op_bpf {
	struct bpf_object *object;

	struct op_bpf_settings settings;
};

/* With the settings that are in `bpf`. */
struct op_error *op_bpf_load(struct op_bpf *bpf, enum op_bpf_program which);
int op_bpf_program(const struct op_bpf *bpf, const char *function); /* Its descriptor. */
/* False unless the thread is in a call now. */
bool op_bpf_open_call(const struct op_bpf *bpf, uint32_t kernel_tid, struct op_bpf_call *call);
/* Has the end of a call reported that began unseen. */
void op_bpf_expect_end(const struct op_bpf *bpf, uint32_t kernel_tid,
		       const struct op_bpf_call *call);
void op_bpf_update(const struct op_bpf *bpf); /* After a change of its settings. */
/* Sends its records on one CPU to an event. Sets errno if it fails. */
bool op_bpf_send_to(const struct op_bpf *bpf, uint32_t cpu, int fd);
void op_bpf_close(struct op_bpf *bpf);
