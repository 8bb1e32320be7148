/*
 * The recorder's end of opscope-cfi, the unprivileged process that reads unwind rules. Questions
 * (rule.h) are queued here and answered in order, and no call waits for an answer.
 *
 * A helper that dies, is stopped or stays silent is replaced, and the new helper gets the open
 * questions. A file on which helpers keep failing is barred, for longer each time. If no helper can
 * be started, all questions are dropped, and another start is tried a little later. Not
 * thread-safe.
 */
#pragma once

#include "librecord/capture/object.h"
#include "librecord/unwind/rule.h"

struct op_cfi_client;

/* Receives the encoded rules of one span. `rules` is empty if the question has been dropped. */
typedef void op_take_answer(void *context, const struct op_object *object, uint64_t span_offset,
			    struct op_cursor rules);

/* The process starts with `op_cfi_start`, or with the first question. */
struct op_cfi_client *op_cfi_new(int images_dir, const struct op_notes *notes, op_take_answer *take,
				 void *context);
void op_cfi_free(struct op_cfi_client *client);
void op_cfi_start(struct op_cfi_client *client);
/* Ends the process, which frees its memory, unless it has questions to answer. */
void op_cfi_rest(struct op_cfi_client *client);

/*
 * Queues a question about the span at `span_offset`, and returns OP_WHOLE. If the question cannot
 * be asked, it returns the reason with which a stack is then cut.
 */
enum op_cut op_cfi_ask(struct op_cfi_client *client, struct op_object *object,
		       uint64_t span_offset);
/*
 * Delivers the answers that have come, deals with a failed helper, and sends queued questions.
 * Returns whether any question was answered or dropped.
 */
bool op_cfi_exchange(struct op_cfi_client *client);

/*
 * While questions are open, `op_cfi_exchange` is due this often, and when there is an answer.
 * Otherwise it is due about once a second.
 */
#define OP_CFI_CHECK_MS 250
/* Returns the descriptor that becomes readable when there is an answer, or -1. */
int op_cfi_socket(const struct op_cfi_client *client);

/* Adds lines for --status about the helper's present fault, and about its past ones. */
void op_cfi_describe(const struct op_cfi_client *client, struct op_list *lines);
/* Fails if the helper is not installed beside this program. */
struct op_error *op_cfi_check_installed(void);
