/*
 * Profile specifications: the words after a report tool's flags. Terms combine with AND, and the
 * comma-separated values of one term with OR.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

enum op_tag {
	OP_TAG_IMAGE, /* also all the bare words, which together are one term */
	OP_TAG_IMAGE_EXCLUDE,
	OP_TAG_LIB_IMAGE,
	OP_TAG_LIB_IMAGE_EXCLUDE,
	OP_TAG_EVENT,
	OP_TAG_COUNT,
	OP_TAG_UNIT_MASK,
	OP_TAG_CPU,
	OP_TAG_TGID,
	OP_TAG_TID,
	OP_TAG_CGROUP,
	OP_TAG_HOST,
	OP_TAG_SESSION,
	OP_TAG_SESSION_EXCLUDE,
	OP_TAG_ARCHIVE,
	OP_TAG_SINCE, /* these have one value each time that they are given */
	OP_TAG_UNTIL,
	OP_TAG_LABEL,
	OP_TAG_KINDS,
};

struct op_term {
	char *text; /* as it was typed; NULL if there is no such term */
	struct op_list values;
};

/* A tag that is given twice has the values of both. Zeroed selects everything. */
struct op_spec {
	struct op_term terms[OP_TAG_KINDS];
};

/* `older` is filled in, and `*compares` set, for the form COMMON { OLD } { NEW }. */
struct op_error *op_spec_parse(const struct op_list *words, struct op_spec *spec,
			       struct op_spec *older, bool *compares);
/* Gives it the term session:SET, with the name taken as it is. It must have no such term. */
void op_spec_choose_set(struct op_spec *spec, const char *set);
void op_spec_deinit(struct op_spec *spec);

/* All are true for a term that is absent. */
bool op_term_has_number(const struct op_term *term, uint64_t number, bool is_known);
bool op_term_has_name(const struct op_term *term, const char *name); /* A glob, in any case. */
bool op_term_has_cgroup(const struct op_term *term, const char *cgroup);
/* False for a term that is absent. A value without a slash is compared with the base name. */
bool op_term_has_path(const struct op_term *term, const char *path);
