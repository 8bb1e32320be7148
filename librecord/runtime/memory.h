/*
 * Reads from a script's process what the kernel's readers cannot. A process can make a read of its
 * memory hang, so a worker does the reading, and the recorder's thread waits only briefly.
 */
#pragma once

#include "librecord/runtime/module.h"
#include "libutil/worker.h"

/* A zeroed reader is ready. The owner sets `tid` before each call. */
struct op_memory_reader {
	uint32_t tid;
	struct op_worker *worker; /* It starts when it is first needed. */
	uint64_t recent[64];	  /* These pages have lately been asked for. */
	uint64_t recent_since_ns;
	uint64_t waited_ns; /* For how long the recorder has waited since then. */
};

/* Reads a byte, so that later samples find its page mapped. It does not wait. */
void op_memory_page_in(struct op_memory_reader *reader, uint64_t address);
/* Finds where the lines of a text start, and keeps nothing else of it. It may return false. */
bool op_memory_find_lines(struct op_memory_reader *reader, const struct op_source_text *text,
			  struct op_line_starts *starts);
/* Returns the absolute path of a file in the process's directory, which the caller frees, or NULL.
 */
char *op_memory_find_file(struct op_memory_reader *reader, const char *path);
void op_memory_reader_deinit(struct op_memory_reader *reader);
