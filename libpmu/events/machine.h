/* Reads facts about this machine: its names, its CPUs and the kernel's settings. */
#pragma once

#include "libdb/format/machine.h"
#include "libutil/error.h"

#define OP_MOST_CPUS 8192

/* A growable array of CPU numbers. A zeroed one is empty, and its owner frees `at`. */
struct op_cpus {
	uint32_t *at;
	size_t len, cap;
};

/* Fills in the description of this machine that is stored with a recording. */
void op_machine_describe(struct op_machine *machine);
/* Adds the numbers in a list such as "0,2-3". Returns false if the list is empty or malformed. */
bool op_cpus_parse(const char *text, struct op_cpus *cpus);
bool op_cpus_have(const struct op_cpus *cpus, uint32_t cpu);
/* Puts the numbers in order, and drops any repeats. */
void op_cpus_sort(struct op_cpus *cpus);
/* Returns sorted numbers as a list such as "0,2-3". The caller frees it. */
char *op_cpus_text(const struct op_cpus *cpus);
/* Fills an empty array with the CPUs that are online now. */
void op_cpus_online(struct op_cpus *cpus);
/* Returns the number in /proc/sys/kernel/NAME, or `fallback` if that file cannot be read. */
int64_t op_kernel_setting(const char *name, int64_t fallback);
