/*
 * Tables of definitions, each of which gives a name to a formula over events. The built-in tables
 * are in events/, users may add their own, and doc/counting.md has the syntax.
 *
 * A preset is a definition with one of PAPI's standard names, such as PAPI_TOT_INS. A metric is any
 * other, such as ipc. A name may be defined several times, and a plan (counting/plan.h) uses the
 * first definition that works on this machine.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <strings.h>

enum op_step_kind {
	OP_STEP_NUMBER,
	OP_STEP_NAME,	 /* Only in a table: the name of an event, or of another definition. */
	OP_STEP_EVENT,	 /* Only in a plan: the count of an event that has been looked up. */
	OP_STEP_SECONDS, /* Only in a plan: the time for which the events were counted. */
	OP_STEP_ADD = '+',
	OP_STEP_SUBTRACT = '-',
	OP_STEP_MULTIPLY = '*',
	OP_STEP_DIVIDE = '/',
};

/* One operand or operator of a formula. */
struct op_step {
	enum op_step_kind kind;
	/* For a name, into the definition's `names`; for an event, into the plan's. */
	uint32_t index;
	double number; /* The value of an OP_STEP_NUMBER. */
};

#define OP_MOST_STEPS 400

/* A growable array of steps, in postfix order. Its owner frees `at`. */
struct op_formula {
	struct op_step *at;
	size_t len, cap;
};

/* One line, NAME [UNIT] = FORMULA [# DESCRIPTION]. It owns all that it points to. */
struct op_definition {
	char *name, *unit, *description, *text; /* `text` is the formula as it was written. */
	char *origin; /* It is "FILE: line N", or NULL if the definition is built in. */
	struct op_formula formula;
	struct op_list names; /* The names that the formula uses. */
};

/* All the tables that have been read, without the lines for other CPUs. A zeroed one is empty. */
struct op_formulas {
	OP_VEC(struct op_definition) definitions;
	/* The "together" lines: each lists events that can be counted only as one group. */
	OP_VEC(struct op_list) groups;
	/* Warnings about users' lines that may be misspelt, or may be meant for another CPU. */
	struct op_list doubts;
};

/* Adds a table, and overwrites `text`. `file` is for messages, and is NULL for a built-in table. */
struct op_error *op_formulas_parse(struct op_formulas *formulas, const char *file, char *text);
/* Adds the table in a user's file. */
struct op_error *op_formulas_read(struct op_formulas *formulas, const char *path);
/* Adds the built-in tables. Call it last, so that users' definitions take precedence. */
void op_formulas_add_built_in(struct op_formulas *formulas);
/*
 * Finds the next definition of a name, in any letter case, from position `*from` on, and moves
 * `*from` past it. The result is borrowed, or NULL.
 */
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
