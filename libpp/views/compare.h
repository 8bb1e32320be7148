/*
 * Two profiles side by side. Functions are matched by name, so the two may be of different builds:
 * by the base names of their application and image, with no library version, and by their own.
 * Where each profile is of one application, those two match whatever they are called.
 */
#pragma once

#include "libpp/views/table.h"

struct op_change {
	struct op_cell older, newer;
	double older_percent, newer_percent;
	bool is_significant; /* the shares differ by more than three standard errors */
};

struct op_pair {
	const char *name;	    /* what was matched by; interned */
	struct op_profile *profile; /* the newer, unless only the older has it */
	struct op_line_key key;	    /* in that profile */
	struct op_change *changes;  /* one for each of the newer profile's events */
};

struct op_comparison {
	struct op_pair *at;
	size_t len, cap;
};

/* `by` is as for a table of symbols. Fails if an event is in only one of the two. */
struct op_error *op_compare(struct op_comparison *comparison, struct op_profile *older,
			    struct op_profile *newer, unsigned by);
void op_comparison_sort(struct op_comparison *comparison, const struct op_sort *sort);
void op_comparison_deinit(struct op_comparison *comparison);

/* "from 90 to 70 samples", for each event that both have. The caller frees it. */
char *op_describe_totals(const struct op_profile *older, const struct op_profile *newer);

/* Which of the newer profile's events each of the older's is. Fails as `op_compare` does. */
struct op_error *op_match_events(const struct op_profile *older, const struct op_profile *newer,
				 uint32_t *newer_event);
/* What an image or a symbol is matched by. */
void op_put_lasting_image_name(struct op_buffer *name, struct op_profile *profile, uint32_t image);
void op_put_lasting_symbol_name(struct op_buffer *name, struct op_profile *profile,
				uint32_t number);
