/* Facts about the machine that a recording is made on. */
#pragma once

#include "libdb/format/machine.h"
#include "libutil/error.h"

#define OP_MOST_CPUS 8192

struct op_cpus {
	uint32_t *at;
	size_t len, cap;
};

void op_machine_describe(struct op_machine *machine);
/* Parses "0,2-3". */
bool op_cpus_parse(const char *text, struct op_cpus *cpus);
bool op_cpus_have(const struct op_cpus *cpus, uint32_t cpu);
void op_cpus_online(struct op_cpus *cpus);
/* A setting in /proc/sys/kernel. */
int64_t op_kernel_setting(const char *name, int64_t fallback);
