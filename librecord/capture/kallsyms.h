/*
 * Turns the kernel's list of symbols into one object for the kernel and one for each module and BPF
 * program, each with a symbol list in offsets. No address is stored, so a session does not give
 * away where the kernel lies.
 */
#pragma once

#include "librecord/capture/space.h"

#define OP_KERNEL_PATH "/proc/kallsyms"

/* `proc` is normally "/proc". The space stays empty if the addresses are hidden. */
void op_kallsyms_load(const char *proc, struct op_space *space);
/*
 * Maps only the kernel's own text, which takes no time, and leaves its symbol list to be made when
 * the object is kept. False if the machine does not say how long the text is.
 */
bool op_kallsyms_sketch(const char *proc, struct op_space *space);
/* Makes that list. */
void op_kallsyms_list_text(const char *proc, struct op_buffer *symbols);
/* Changes when a module is loaded or removed. */
uint64_t op_kallsyms_modules_hash(const char *proc);
/* A mapping for one piece of generated kernel code. The caller releases its object. */
struct op_mapping op_kallsyms_single(const char *name, uint64_t start, uint64_t size);
