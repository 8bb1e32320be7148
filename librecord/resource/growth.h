/*
 * Keeps the books of the event memory. Each process has an "account" for every stack at which it
 * has grown. A sample adds to an account, and the freeing of its page (bpf/resources/growth.h)
 * takes that back. When a window closes, each account's change becomes a row. A fall is stored with
 * the label "given back", and a report subtracts it. Not thread-safe.
 *
 * A process that exits keeps its profile, as it was then. But a program that is run again and again
 * would soon outrank any leak, so of its short runs only the first few in an hour do.
 */
#pragma once

#include "bpf/programs/resource_record.h"
#include "librecord/tally/counter.h"

struct op_growth;

/* `event` is the position of the event in the header. The pointers are borrowed. */
struct op_growth *op_growth_new(struct op_counter *counter, struct op_processes *processes,
				uint32_t event);
void op_growth_free(struct op_growth *growth); /* Accepts NULL. */
/* Forgets all processes. Growth is measured from `now_ns` on. */
void op_growth_begin(struct op_growth *growth, uint64_t now_ns);

/*
 * Takes a record about memory. For a sample it returns a ticket, with which the caller then has the
 * sample counted (struct op_amount).
 */
uint64_t op_growth_take(struct op_growth *growth, const struct op_resource_head *head);
void op_growth_note_exit(struct op_growth *growth, uint32_t pid, uint64_t time_ns);
/* Returns the text for a bookmark: the victim, and the largest processes. The caller frees it. */
char *op_growth_note_oom_kill(struct op_growth *growth, const struct op_resource_head *head);
/* Counts the changes since the last call in the open window. */
void op_growth_settle(struct op_growth *growth, uint64_t now_ns);
