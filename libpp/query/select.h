/*
 * Tests samples against the terms of a specification (spec.h), and explains a specification that
 * selects nothing. A term refuses a sample that it does not accept, and a sample is selected if no
 * term refuses its event, its context or its image.
 */
#pragma once

#include "libpp/query/query.h"
#include "libutil/map.h"

/* A set of terms, with one bit for each enum op_tag and one more for --exclude-dependent. */
typedef uint32_t op_term_set;
#define OP_TERM_DEPENDENT OP_TAG_KINDS

/*
 * Returns those of the four image terms that have a value which matches the path. With `is_loose`,
 * the term image: also takes a name without its version, and "kernel".
 */
op_term_set op_select_path_matches(const struct op_spec *spec, const char *path, bool is_loose);

/* These three return the terms that refuse an event, a context's own labels, or a process. */
op_term_set op_select_event(const struct op_spec *spec, const struct op_event_info *event);
op_term_set op_select_context(const struct op_spec *spec, const struct op_context *context,
			      const char *cgroup);
op_term_set op_select_process(const struct op_spec *spec, const struct op_process_info *process);
/*
 * Returns the terms that refuse samples in an image, given what `op_select_path_matches` returned
 * for the image and for the application that it is shown under. `is_dependent` says that the two
 * differ, as they do for a library or the kernel.
 */
op_term_set op_select_image(const struct op_query *query, op_term_set application_matches,
			    op_term_set image_matches, bool is_dependent);

/*
 * Holdings record which values a session has for each tag, so that an error can list them if
 * nothing is selected. Zeroed holdings are empty.
 */
struct op_holdings {
	/* It is not 0 once any samples have been tested, whether or not they were selected. */
	uint64_t samples;
	op_term_set satisfied;	   /* The terms that accepted some sample. */
	op_term_set lone_refusals; /* The terms that were alone in refusing some sample. */
	/* For each tag, the first few values that refused samples had. */
	struct op_list held[OP_TAG_KINDS];
	struct op_list image_names; /* The base names of many more images. */
	struct op_map seen_paths;   /* By address, so that most are looked at once. */
};

/* Notes the values of a refused sample. `application` and `image` are paths. */
void op_holdings_add(struct op_holdings *holdings, const struct op_event_info *event,
		     const struct op_context *context, const char *cgroup, const char *application,
		     const char *image);
void op_holdings_add_label(struct op_holdings *holdings, enum op_group_key key, const char *value);
void op_holdings_add_process(struct op_holdings *holdings, const struct op_process_info *process);
/* Makes the error for an empty selection. It names the term that is to blame, if one is. Its errnum
 * is ENOMSG if no image matched. */
struct op_error *op_holdings_explain(const struct op_holdings *holdings,
				     const struct op_query *query);
void op_holdings_deinit(struct op_holdings *holdings);
