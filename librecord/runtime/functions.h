/*
 * The cache of script functions and sites, by the keys that samples give them
 * (bpf/programs/script.h). It tells the readers which keys it knows, so that later samples need no
 * definitions. A key depends on what it stands for, so no entry is ever out of date. Not
 * thread-safe.
 */
#pragma once

#include "librecord/runtime/module.h"

struct op_script_function {
	const char *name, *file;
	uint32_t uid; /* The user whose process gave the path of the file. */
	/* The tally sets these: its index in a segment's table, and that segment, counted from 1.
	 */
	uint32_t number;
	uint64_t numbered_in;
};

/* A script frame that has been looked up. */
struct op_script_place {
	struct op_script_function *function;
	uint32_t line;	/* It is 0 if it is not known. */
	uint32_t marks; /* As in struct op_script_frame. */
};

struct op_script_stack {
	struct op_script_place *at; /* The innermost frame comes first. */
	size_t len, cap;
	bool is_cut;
};

/* Appends where the lines of a text start, or returns false if the text cannot be had. */
typedef bool op_source_reader(void *context, const struct op_source_text *text,
			      struct op_line_starts *starts);

/* The sample that is being looked up. */
struct op_script_sample {
	struct op_cursor bytes; /* It starts with a struct op_script_head. */
	const struct op_interpreter *interpreter;
	op_source_reader *read_source;
	void *context;
	/* Returns a relative path as an absolute one, which the caller frees, or NULL. It may be
	 * NULL. */
	char *(*find_file)(void *context, const char *path);
};

struct op_script_cache;

/* `known` has OP_KNOWN_SLOTS entries, and is borrowed. */
struct op_script_cache *op_script_cache_new(uint64_t *known);
void op_script_cache_free(struct op_script_cache *cache);
/*
 * Takes in the sample's definitions, and replaces `stack` by its frames. Their functions are
 * borrowed until the next call.
 */
void op_script_cache_look_up(struct op_script_cache *cache, const struct op_script_sample *sample,
			     struct op_script_stack *stack);
