/*
 * The notebook is a ring buffer in shared memory, through which a traced program sends notes to the
 * optrace that started it. A note is a mark, or the beginning or end of a region. Shared memory is
 * used because a system call would itself show in the trace.
 *
 * Any number of threads may write. One thread of optrace reads, and it trusts nothing in the ring.
 */
#pragma once

#include "libutil/error.h"

#define OP_NOTE_TEXT_SIZE 228

enum op_note_kind { OP_NOTE_MARK, OP_NOTE_BEGIN, OP_NOTE_END };

struct op_user_note {
	uint32_t pid, tid;
	uint64_t time_ns;	      /* On the clock of `op_now_ns`. */
	uint32_t kind;		      /* enum op_note_kind */
	char text[OP_NOTE_TEXT_SIZE]; /* The name of the mark or the region, cut to fit. */
};

/* One process's handle on the ring. A zeroed handle has no ring. */
struct op_notebook {
	struct op_notebook_pages *pages;
	/* Only the reader uses the rest. */
	int fd;			 /* The memory file, which writers open through /proc. */
	uint64_t taken;		 /* How many notes the reader has passed. */
	uint64_t stuck_since_ns; /* Since when the next note has been half written, or 0. */
	/* The writers' count of dropped notes as last reported, less the notes skipped since. */
	uint64_t reported_lost;
};

/* Creates the ring, and names it in the environment for children that start later. */
struct op_error *op_notebook_create(struct op_notebook *book);
/* Copies the next note out of the ring. Returns false if no complete note is ready. */
bool op_notebook_take(struct op_notebook *book, struct op_user_note *note);
/* Returns how many notes were dropped or left unfinished since the last call. */
uint64_t op_notebook_take_lost(struct op_notebook *book);
void op_notebook_close(struct op_notebook *book);

/* Maps the ring that the environment names, if there is one. The traced program calls this. */
void op_notebook_find(struct op_notebook *book);
/* Adds a note, or counts it as lost if the ring is full. The call never allocates or waits. */
void op_notebook_write(struct op_notebook *book, enum op_note_kind kind, const char *text);
