/*
 * How a program tells the optrace that started it of its regions and marks: through shared memory,
 * as a system call would itself show in the trace. Any number of threads write; one reads, and
 * trusts nothing that it finds.
 */
#pragma once

#include "libutil/error.h"

#define OP_NOTE_TEXT_SIZE 228

enum op_note_kind { OP_NOTE_MARK, OP_NOTE_BEGIN, OP_NOTE_END };

struct op_user_note {
	uint32_t pid, tid;
	uint64_t time_ns;
	uint32_t kind;
	char text[OP_NOTE_TEXT_SIZE];
};

/* Zeroed is none. */
struct op_notebook {
	struct op_notebook_pages *pages;
	/* The reader's own. */
	int fd;
	uint64_t taken, stuck_since_ns, told_lost;
};

/* Sets the environment, for the children that are started after it. */
struct op_error *op_notebook_create(struct op_notebook *book);
bool op_notebook_take(struct op_notebook *book, struct op_user_note *note);
uint64_t op_notebook_take_lost(struct op_notebook *book); /* Since the last call. */
void op_notebook_close(struct op_notebook *book);

/* The program's end. It allocates nothing, and never waits. */
void op_notebook_find(struct op_notebook *book);
void op_notebook_write(struct op_notebook *book, enum op_note_kind kind, const char *text);
