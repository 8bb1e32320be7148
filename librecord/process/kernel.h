/*
 * Follows the kernel's address space: its text, its modules, and the code that it generates, such
 * as BPF programs. A live recording reads them from /proc, and an import takes them from records.
 * It belongs to the recorder's thread.
 */
#pragma once

#include "librecord/capture/files.h"
#include "librecord/capture/space.h"

struct op_kernel {
	/* The owner sets these fields, and zeroes the rest. The pointers are borrowed. */
	const char *proc;    /* The directory that has kallsyms and modules, normally "/proc". */
	const char *vmlinux; /* The file that the user gave, or NULL. */
	uint64_t range_start, range_end; /* The user's --kernel-range, or zeros. */
	struct op_import *import;	 /* It is NULL in a live recording. */

	struct op_space space;
	/* In an import, this machine's kernel. It supplies the symbols if the two kernels match. */
	struct op_space local;
	/* The kernel's own code. It is the application of the idle task. */
	struct op_object *text;
	struct op_object *unknown; /* It stands for kernel addresses outside every mapping. */
	uint64_t modules_hash; /* The `op_kallsyms_modules_hash` for which `space` was loaded. */
	uint64_t checked_ns;   /* When that hash was last compared. */
	bool loaded;	       /* `op_kernel_load` has been called. */
};

/*
 * Finds the kernel's text, and marks the rest as stale. Call it when sampling starts or resumes.
 * The first sample calls it if nothing else has.
 */
void op_kernel_load(struct op_kernel *kernel);
/* Reads the modules and the generated code now, so that no later sample has to wait for that. */
void op_kernel_read_all(struct op_kernel *kernel);
/*
 * Makes the next sample outside the kernel's text read kallsyms again. Call it after side-band
 * records were lost, since they may have reported generated code.
 */
void op_kernel_mark_stale(struct op_kernel *kernel);
void op_kernel_deinit(struct op_kernel *kernel);
/* Returns the object for the kernel's text. It is borrowed, and is never NULL. */
struct op_object *op_kernel_text(struct op_kernel *kernel);
/*
 * Returns the frame for a kernel address at `time_ns`. Its object is borrowed, and is NULL only in
 * an import that has no mapping for the address.
 */
struct op_frame op_kernel_place(struct op_kernel *kernel, uint64_t address, uint64_t time_ns);
/* Applies a KSYMBOL record, or an imported MMAP record for the kernel or a module. */
void op_kernel_apply(struct op_kernel *kernel, const struct op_record *record);
