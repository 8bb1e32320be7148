/*
 * Tables of formulas over events: the built-in ones in events/, and users' own. doc/counting.md
 * has their syntax. A name may be defined several times, and the first that works here is used.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <strings.h>

enum op_step_kind {
	OP_STEP_NUMBER,
	OP_STEP_NAME,	 /* in a table: an event, or another definition */
	OP_STEP_EVENT,	 /* once that has been looked up */
	OP_STEP_SECONDS, /* likewise */
	OP_STEP_ADD = '+',
	OP_STEP_SUBTRACT = '-',
	OP_STEP_MULTIPLY = '*',
	OP_STEP_DIVIDE = '/',
};

struct op_step {
	enum op_step_kind kind;
	uint32_t index; /* into a definition's names, or a plan's events */
	double number;
};

#define OP_MOST_STEPS 400

/* In postfix order. */
struct op_formula {
	struct op_step *at;
	size_t len, cap;
};

struct op_definition {
	char *name, *unit, *description, *text;
	char *origin; /* "FILE: line N", or NULL if it is built in */
	struct op_formula formula;
	struct op_list names;
};

/* Zeroed is empty. It holds only the lines that are for this CPU. */
struct op_formulas {
	OP_VEC(struct op_definition) definitions;
	OP_VEC(struct op_list) groups; /* of events that only count together */
	struct op_list doubts; /* about users' lines that may be wrong, or for another CPU */
};

/* `file` is for messages, and is NULL for a built-in table. `text` is changed. */
struct op_error *op_formulas_parse(struct op_formulas *formulas, const char *file, char *text);
struct op_error *op_formulas_read(struct op_formulas *formulas, const char *path);
/* After the user's tables, which thus come first. */
void op_formulas_add_built_in(struct op_formulas *formulas);
/* The first definition of a name, in any letter case, from `*from` on. Moves `*from` past it. */
const struct op_definition *op_formulas_next(const struct op_formulas *formulas, const char *name,
					     size_t *from);
void op_formulas_deinit(struct op_formulas *formulas);

static inline bool op_is_preset(const char *name)
{
	return !strncasecmp(name, "PAPI_", 5);
}

/* A name that starts with an underscore is only for other definitions to use. */
static inline bool op_is_metric(const char *name)
{
	return *name != '_' && !op_is_preset(name);
}
