/*
 * Reads /proc/kallsyms, and makes one object for the kernel's text and one for each module and BPF
 * function. Each object has a symbol list: lines of "OFFSET SIZE NAME", with offsets from the start
 * of the object. No address is stored, so a session does not reveal where the kernel is loaded.
 *
 * The argument `proc` is the directory to read, which is normally "/proc".
 */
#pragma once

#include "librecord/capture/space.h"

/* The path under which the running kernel's image is stored. */
#define OP_KERNEL_PATH "/proc/kallsyms"

/* Adds all these objects to `space`. It adds nothing if the kernel hides its addresses. */
void op_kallsyms_load(const char *proc, struct op_space *space);
/*
 * Adds only the kernel's text to `space`, without reading its symbols, which is much faster. The
 * store makes the symbol list when it keeps the object. Returns false if the bounds are unknown.
 */
bool op_kallsyms_load_text_bounds(const char *proc, struct op_space *space);
/* Appends the symbol list of the kernel's text to `symbols`. */
void op_kallsyms_list_text(const char *proc, struct op_buffer *symbols);
/* Returns a hash that changes when a module is loaded or removed. */
uint64_t op_kallsyms_modules_hash(const char *proc);
/*
 * Returns a mapping for one function that the kernel generated, such as a BPF program. The caller
 * releases the mapping's object.
 */
struct op_mapping op_kallsyms_generated_code(const char *name, uint64_t start, uint64_t size);
