/*
 * What all the readers of metrics share: where the kernel's files are, and what they have noticed.
 */
#pragma once

#include "libmetrics/common/errand.h"
#include "libmetrics/common/sweep.h"

struct op_noticed {
	enum op_happening type;
	char *text;
	uint64_t wall_ns, count;
};

/* Zero it, and set `root`. */
struct op_host {
	/* What stands before /proc, /sys and /var. It is "" except in tests, and is borrowed. */
	const char *root;
	struct op_errands errands;
	struct op_buffer text;
	/* These two are for the next sweep. */
	struct op_list absences;
	OP_VEC(struct op_noticed) happenings;
};

void op_host_deinit(struct op_host *host);

/*
 * Reads one of the kernel's files, whose path starts below the root. Returns the text, which the
 * next call overwrites, or NULL with errno set.
 */
char *op_host_read(struct op_host *host, const char *path_format, ...) OP_PRINTF(2);
/* Says what cannot be measured, and why. Say it again for each sweep in which it holds. */
void op_host_lacks(struct op_host *host, const char *format, ...) OP_PRINTF(2);
/* Notes a happening, and takes over its text. Those with equal texts are counted as one entry. */
void op_host_notice(struct op_host *host, enum op_happening type, uint64_t wall_ns, char *text);
/* Moves the absences and the happenings to the sweep. */
void op_host_store(struct op_host *host, struct op_sweep *sweep);

/*
 * Finds the line that starts with the word `key`, and returns what follows that word and its colon,
 * if any. Returns NULL if there is no such line, or if `text` is NULL.
 */
const char *op_find_line(const char *text, const char *key);
/* Gets the number that follows the key of such a line. */
bool op_find_number(const char *text, const char *key, uint64_t *number);
/* Takes up to `count` numbers from the rest of one line, and returns how many there were. */
size_t op_take_numbers(const char *text, uint64_t *numbers, size_t count);
/* Gets the total of the line "some" or "full" of a pressure file, in milliseconds. */
bool op_find_pressure(const char *text, const char *key, uint64_t *total_ms);
