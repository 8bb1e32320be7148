/* Applies a specification, and explains one that matches nothing. */
#pragma once

#include "libpp/query/query.h"

/* A set of terms, as bits by enum op_tag. The last bit is for --exclude-dependent. */
typedef uint32_t op_term_set;
#define OP_TERM_DEPENDENT OP_TAG_KINDS

/* How an image's path fares against the four image terms. */
op_term_set op_select_path_matches(const struct op_spec *spec, const char *path);

/* Each returns the terms that refuse it. */
op_term_set op_select_event(const struct op_spec *spec, const struct op_event_info *event);
op_term_set op_select_context(const struct op_spec *spec, const struct op_context *context,
			      const char *cgroup);
op_term_set op_select_image(const struct op_query *query, op_term_set application_matches,
			    op_term_set image_matches, bool is_dependent);

/* What a session holds, kept in case nothing is selected. Zeroed is empty. */
struct op_holdings {
	uint64_t samples;
	op_term_set satisfied;	   /* the terms that let some sample through */
	op_term_set lone_refusals; /* those that were all that kept some sample out */
	struct op_list held[OP_TAG_KINDS];
};

void op_holdings_add(struct op_holdings *holdings, const struct op_event_info *event,
		     const struct op_context *context, const char *cgroup, const char *application,
		     const char *image);
struct op_error *op_holdings_explain(const struct op_holdings *holdings,
				     const struct op_query *query);
void op_holdings_deinit(struct op_holdings *holdings);
