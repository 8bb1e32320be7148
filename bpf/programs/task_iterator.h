/* The argument of a program that the kernel runs once for each thread. */
#pragma once

#include "kernel.h"

struct bpf_iter_meta {
	struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} RELOCATED;
