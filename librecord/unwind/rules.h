/*
 * The cache of unwind rules (rule.h), which all processes that map a file share. A rule that is not
 * cached is asked of the helper (cfi_client.h), and is "pending" until the answer comes. Not
 * thread-safe.
 */
#pragma once

#include "bpf/programs/rule_table.h"
#include "librecord/unwind/cfi_client.h"

struct op_rules;

/* The caller frees the cache, which owns its helper. */
struct op_rules *op_rules_new(int images_dir, const struct op_notes *notes);
void op_rules_free(struct op_rules *rules);
struct op_cfi_client *op_rules_client(struct op_rules *rules);

/* What a lookup does about a rule that is not cached. */
enum op_on_miss {
	OP_MISS_WAITS,	  /* It asks, and waits for the answer. */
	OP_MISS_ASKS,	  /* It queues a question, and leaves the rule pending. */
	OP_MISS_GIVES_UP, /* It asks nothing. */
};

/*
 * Returns the rule for a frame, which is borrowed until the next call on the cache or its helper.
 * If there is none, it returns NULL and sets `*cut` to the reason, or to OP_WHOLE if an answer
 * could still bring the rule.
 */
struct op_rule *op_rules_find(struct op_rules *rules, const struct op_frame *frame,
			      enum op_on_miss on_miss, enum op_cut *cut);
/*
 * From now on a lookup waits for a quarter of a second at most. Once a wait has timed out, no
 * lookup waits until a question has been answered or dropped.
 */
void op_rules_limit_waits(struct op_rules *rules);
bool op_rules_is_pending(const struct op_rules *rules, const struct op_frame *frame);
/* Returns how many spans have been asked for so far. */
uint64_t op_rules_asked(const struct op_rules *rules);
/* Empties the cache. */
void op_rules_forget(struct op_rules *rules);
/*
 * Tells whether the cached rules show that two frames are in the same function. With `asks`, those
 * that are missing are asked for, so that a later call can tell.
 */
bool op_rules_in_one_function(struct op_rules *rules, struct op_frame a, struct op_frame b,
			      bool asks);

/* From now on, the rules of objects with a `kernel_key` also go into the BPF unwinder's table. */
void op_rules_publish_to(struct op_rules *rules, struct op_rule_table *table,
			 const struct op_arch *arch);
/* Makes sure that the table has the rules around an offset, if they are cached. */
void op_rules_publish(struct op_rules *rules, const struct op_object *object, uint64_t offset);
/* Publishes the rules of much code near a frame, as soon as they are known. */
void op_rules_publish_around(struct op_rules *rules, struct op_frame frame);
/* Has the BPF unwinder follow frame pointers in the code of a miss's `generated_key`. */
void op_rules_publish_generated(struct op_rules *rules, uint64_t key);
