/*
 * A comparison sets an older and a newer profile side by side, function by function.
 *
 * The two may be of different builds, so functions are matched by name: their own, and the base
 * names of their application and image without any library version. If each profile has only one
 * application, those two applications match whatever they are called.
 */
#pragma once

#include "libpp/views/table.h"

/* How one function's share or rate of one event changed. amounts.h defines amounts and rates. */
struct op_change {
	struct op_cell older, newer;
	/* The function's percentage of the event's weight in each profile. */
	double older_percent, newer_percent;
	double older_amount, newer_amount, older_rate, newer_rate;
	/* The change in what is compared, as a percentage of the older figure; 0 if that is 0. */
	double percent;
	/* That change is more than three standard errors. It is never set for off-CPU time. */
	bool is_significant;
};

/* A function of either profile, with its match in the other if it has one. */
struct op_pair {
	const char *name; /* The interned text by which it was matched. */
	/* The newer profile, unless only the older one has the function. */
	struct op_profile *profile;
	struct op_line_key key;	   /* The function's key in that profile. */
	struct op_change *changes; /* There is one for each of the newer profile's events. */
};

struct op_comparison {
	struct op_pair *at;
	size_t len, cap;
	bool is_by_rate; /* The caller sets this to compare rates, and not shares. */
};

/*
 * Fills in an empty comparison. `by` is a set of enum op_by, as for a table of symbols. It fails if
 * an event is in only one of the two profiles.
 */
struct op_error *op_compare(struct op_comparison *comparison, struct op_profile *older,
			    struct op_profile *newer, unsigned by);
void op_comparison_sort(struct op_comparison *comparison, const struct op_sort *sort);
/* Whether the pair has at least this percentage of one of `events` events, on either side. */
bool op_pair_reaches(const struct op_pair *pair, size_t events, double percent);
/* Says what was compared, and how the totals changed. */
void op_comparison_explain(const struct op_comparison *comparison, const struct op_profile *older,
			   const struct op_profile *newer, const struct op_notes *notes);
void op_comparison_deinit(struct op_comparison *comparison);

/*
 * Returns a text such as "from 90 to 70 samples" that covers each event which both profiles have.
 * The caller frees it.
 */
char *op_describe_totals(const struct op_profile *older, const struct op_profile *newer);

/*
 * Sets `newer_event[i]` to the newer profile's number for the older profile's event `i`, or to
 * UINT32_MAX if it has none. It fails if an event is in only one of the two profiles.
 */
struct op_error *op_match_events(const struct op_profile *older, const struct op_profile *newer,
				 uint32_t *newer_event);
/* These append the text by which an image or a symbol is matched between builds. */
void op_put_image_match_key(struct op_buffer *name, struct op_profile *profile, uint32_t image);
void op_put_symbol_match_key(struct op_buffer *name, struct op_profile *profile, uint32_t number);
/* Whether the two differ so much in load that a function's share can fall while it grows. */
bool op_shares_mislead(const struct op_profile *older, const struct op_profile *newer);
