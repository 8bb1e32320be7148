/*
 * A feed of records about threads and processes, from programs/tasks.c. It needs Linux 5.8 with
 * BTF. A feed is not thread-safe.
 */
#pragma once

#include "bpf/programs/task_record.h"
#include "libutil/buffer.h"
#include "libutil/error.h"

struct op_task_feed;

/* Starts the feed. The caller closes `*out`, which only a success sets. */
struct op_error *op_task_feed_open(struct op_task_feed **out);
void op_task_feed_close(struct op_task_feed *feed); /* Accepts NULL. */

/* `text` is the record's text. Both last only for the call. */
typedef void op_task_visitor(void *context, const struct op_task_record *record,
			     struct op_cursor text);

/* Returns a descriptor whose poll ends when the ring should be drained. */
int op_task_feed_fd(const struct op_task_feed *feed);
/*
 * Visits the records that have come, in order of time. With `lists`, there is also one for every
 * thread, unless this returns false.
 */
bool op_task_feed_drain(struct op_task_feed *feed, bool lists, op_task_visitor *visit,
			void *context);
struct op_task_totals op_task_feed_totals(const struct op_task_feed *feed);
