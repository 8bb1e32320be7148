/* The kernel's address space: its text, modules and generated code, as they come and go. */
#pragma once

#include "librecord/capture/files.h"
#include "librecord/capture/space.h"

struct op_kernel {
	const char *proc;		 /* where kallsyms and modules are */
	const char *vmlinux;		 /* may be NULL */
	uint64_t range_start, range_end; /* the user's limit on what counts as its text, or zeros */
	struct op_import *import;

	struct op_space space;
	struct op_space local;	/* for an import: this machine's, to take names from */
	struct op_object *text; /* also the application of kernel threads */
	struct op_object *unknown;
	uint64_t modules_hash, checked_ns;
	bool loaded;
};

/* Starts anew, as after a pause. The first sample does this if nothing else has. */
void op_kernel_load(struct op_kernel *kernel);
/*
 * After lost records: generated code is listed anew at the next sample outside the kernel's text.
 */
void op_kernel_mark_stale(struct op_kernel *kernel);
void op_kernel_deinit(struct op_kernel *kernel);
struct op_object *op_kernel_text(struct op_kernel *kernel); /* Borrowed. */
/* The object is NULL only for an address that an imported recording has no mapping for. */
struct op_frame op_kernel_place(struct op_kernel *kernel, uint64_t address, uint64_t time_ns);
/* A KSYMBOL record, or an imported MMAP of the kernel or a module. */
void op_kernel_apply(struct op_kernel *kernel, const struct op_record *record);
