/*
 * A profile specification is the words after a report tool's flags, which select the samples to
 * report. A term is a tag with its values, such as "cpu:0,1". Terms combine with AND, and the
 * comma-separated values of one term combine with OR.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

/*
 * The code tests ranges of tags, so their order matters: the four image tags come first, the
 * numeric tags run from COUNT to TID, and those before SESSION are tested against each sample.
 */
enum op_tag {
	OP_TAG_IMAGE, /* Words with no tag belong to this term too. */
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
	OP_TAG_PROCESS, /* This tag and the next eight are those of groups.h. */
	OP_TAG_COMMAND,
	OP_TAG_USER,
	OP_TAG_UNIT,
	OP_TAG_CONTAINER,
	OP_TAG_JOB,
	OP_TAG_REASON,
	OP_TAG_FILE,
	OP_TAG_WAKER,
	OP_TAG_SESSION,
	OP_TAG_SESSION_EXCLUDE,
	OP_TAG_ARCHIVE,
	OP_TAG_SINCE, /* The values of this tag and the later ones are not split at commas. */
	OP_TAG_UNTIL,
	OP_TAG_LABEL,
	OP_TAG_KINDS,
};

struct op_term {
	char *text; /* The term as it was typed, or NULL if it is absent. */
	struct op_list values;
};

/*
 * A specification has one term for each tag, so a tag that is given twice has the values of both. A
 * zeroed specification selects everything.
 */
struct op_spec {
	struct op_term terms[OP_TAG_KINDS];
};

/*
 * Parses `words` into `spec`. For a comparison, COMMON { OLD } { NEW }, it sets `*compares`, and
 * `older` gets COMMON and OLD while `spec` gets COMMON and NEW. Both must start zeroed, and the
 * caller releases them even after an error.
 */
struct op_error *op_spec_parse(const struct op_list *words, struct op_spec *spec,
			       struct op_spec *older, bool *compares);
/* Adds the term session:SET, without splitting SET at commas. `spec` must have no such term yet. */
void op_spec_choose_set(struct op_spec *spec, const char *set);
void op_spec_deinit(struct op_spec *spec);

/*
 * These three return whether the term accepts a value, and an absent term accepts every value. A
 * number that is not known is accepted only by "all". A name is matched as a glob, in any case. A
 * cgroup is accepted if it or one of its ancestors matches.
 */
bool op_term_has_number(const struct op_term *term, uint64_t number, bool is_known);
bool op_term_has_name(const struct op_term *term, const char *name);
bool op_term_has_cgroup(const struct op_term *term, const char *cgroup);
/*
 * Returns whether one of the term's globs matches the path, which is false for an absent term. A
 * glob without a slash is compared with the base name too.
 */
bool op_term_has_path(const struct op_term *term, const char *path);
