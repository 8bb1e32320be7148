#include "libpp/views/compare.h"

#include "libpp/views/amounts.h"

#include <math.h>

#define STANDARD_ERRORS 3
#define MISLEADING_RATIO 1.2 /* If one total rate is this many times the other, shares mislead. */

static bool has_one_application(const struct op_table *table)
{
	OP_EACH (line, table->lines)
		if (line->key.application != table->lines.at->key.application)
			return false;
	return true;
}

void op_put_image_match_key(struct op_buffer *name, struct op_profile *profile, uint32_t image)
{
	const char *base = op_profile_image_name(profile, image, false),
		   *version = strstr(base, ".so.");
	uint32_t kind = profile->images.at[image].info.kind;

	/* A JIT's name holds its PID, and the kernel's depends on who recorded it. */
	if (kind == OP_IMAGE_JIT || kind == OP_IMAGE_KERNEL)
		op_put_format(name, "kind %u/", kind);
	else
		op_put_format(name, "%.*s/",
			      (int)(version ? version + 3 - base : (ptrdiff_t)strlen(base)), base);
}

void op_put_symbol_match_key(struct op_buffer *name, struct op_profile *profile, uint32_t number)
{
	const struct op_profile_symbol *symbol = &profile->symbols.at[number];
	char identity[2 * OP_HASH_SIZE + 1];

	/* An address means the same function only within one build. */
	if (symbol->is.unnamed == OP_UNNAMED_STRIPPED && !symbol->is.name)
		op_put_format(name, "%s+%" PRIx64,
			      op_hex(identity, profile->images.at[symbol->image].info.identity,
				     OP_HASH_SIZE),
			      symbol->is.start);
	else
		op_put_format(name, "%s", op_profile_symbol_name(profile, number));
}

static char *match_key_of(struct op_profile *profile, const struct op_line_key *key,
			  bool applications_match)
{
	struct op_buffer name = { 0 };

	if (!applications_match)
		op_put_image_match_key(&name, profile, key->application);
	if (key->image != key->application)
		op_put_image_match_key(&name, profile, key->image);
	op_put_symbol_match_key(&name, profile, key->symbol);
	op_put_format(&name, "\n%s", key->group ? key->group : "");
	return op_buffer_text(&name);
}

/*
 * Finds the profile's first unmatched event that is the same as `event`, marks it as matched, and
 * returns its number. Returns UINT32_MAX if there is none.
 */
static uint32_t match(const struct op_event_info *event, const struct op_profile *profile,
		      bool *is_matched, bool by_name)
{
	for (uint32_t i = 0; i < profile->events.len; i++) {
		const struct op_event_info *other = &profile->events.at[i].info;
		bool is_same = by_name ? !strcmp(event->name, other->name)
				       : !strcmp(op_sampled_event(event), op_sampled_event(other));

		if (is_same && !is_matched[i]) {
			is_matched[i] = true;
			return i;
		}
	}
	return UINT32_MAX;
}

/* Events are matched first by name, and the rest then by the event that was really sampled. */
struct op_error *op_match_events(const struct op_profile *older, const struct op_profile *newer,
				 uint32_t *newer_event)
{
	OP_AUTO_FREE bool *is_matched = op_alloc(newer->events.len, sizeof *is_matched);
	const char *lone = NULL;

	for (size_t i = 0; i < older->events.len; i++)
		newer_event[i] = match(&older->events.at[i].info, newer, is_matched, true);
	for (size_t i = 0; i < older->events.len; i++) {
		if (newer_event[i] == UINT32_MAX)
			newer_event[i] = match(&older->events.at[i].info, newer, is_matched, false);
		if (newer_event[i] == UINT32_MAX)
			lone = older->events.at[i].info.name;
	}
	for (size_t j = 0; j < newer->events.len; j++)
		lone = is_matched[j] ? lone : newer->events.at[j].info.name;
	return lone ? op_remedy(op_fail("only one side of the comparison has the event %s", lone),
				"choose an event that both have, with event:NAME before the braces")
		    : NULL;
}

/* Adds one profile's table to the pairs. `newer_event` is NULL if that is the newer profile. */
static void add_side(struct op_comparison *comparison, struct op_index *index,
		     const struct op_table *table, struct op_profile *newer,
		     const uint32_t *newer_event, bool applications_match)
{
	OP_EACH (line, table->lines) {
		OP_AUTO_FREE char *name =
			match_key_of(table->profile, &line->key, applications_match);
		struct op_pair key = { op_strings_add(&newer->strings, name), table->profile,
				       line->key, NULL };
		uint32_t number = OP_INTERN(*index, *comparison, &key, sizeof key.name);
		struct op_pair *pair = &comparison->at[number];

		if (!pair->changes)
			pair->changes = op_alloc(newer->events.len, sizeof *pair->changes);
		OP_EACH_CELL (cell, table, line) {
			uint32_t event = table->columns->at[cell->column].event;
			struct op_cell *sum = newer_event ? &pair->changes[newer_event[event]].older
							  : &pair->changes[event].newer;

			sum->samples += cell->samples;
			sum->weight += cell->weight;
		}
	}
}

/* One event of one side. */
struct side {
	const struct op_profile *profile;
	uint32_t event;
};

/* The two-proportion z-test. */
static bool shares_differ(const struct op_change *change, double older_count, double newer_count)
{
	double pooled =
		(change->older_percent * older_count + change->newer_percent * newer_count) /
		(older_count + newer_count);
	double error = sqrt(pooled * (100 - pooled) * (1 / older_count + 1 / newer_count));

	return fabs(change->newer_percent - change->older_percent) > STANDARD_ERRORS * error;
}

/* Returns how many samples a rate of 1 would have given on this side. */
static double exposure_of(struct side side)
{
	const struct op_profile_event *event = &side.profile->events.at[side.event];

	return (double)event->samples / op_rate_of(side.profile, side.event, event->weight);
}

/* If the two rates were equal, each sample would fall on a side by that side's exposure. */
static bool rates_differ(const struct op_change *change, struct side older, struct side newer)
{
	double share = exposure_of(newer) / (exposure_of(older) + exposure_of(newer));
	double count = (double)(change->older.samples + change->newer.samples);

	return fabs((double)change->newer.samples - share * count) >
	       STANDARD_ERRORS * sqrt(count * share * (1 - share));
}

static void work_out(struct op_change *change, struct side older, struct side newer,
		     bool is_by_rate)
{
	const struct op_profile_event *before = &older.profile->events.at[older.event],
				      *after = &newer.profile->events.at[newer.event];

	change->older_percent = op_percent(change->older.weight, before->weight);
	change->newer_percent = op_percent(change->newer.weight, after->weight);
	change->older_amount = op_amount_of(older.profile, older.event, change->older.weight);
	change->newer_amount = op_amount_of(newer.profile, newer.event, change->newer.weight);
	change->older_rate = op_rate_of(older.profile, older.event, change->older.weight);
	change->newer_rate = op_rate_of(newer.profile, newer.event, change->newer.weight);
	double from = is_by_rate ? change->older_rate : change->older_percent,
	       to = is_by_rate ? change->newer_rate : change->newer_percent;

	change->percent = from > 0 ? 100 * (to - from) / from : 0;
	if (before->samples && after->samples && !op_counts_amounts(after->info.kind))
		change->is_significant = is_by_rate ? rates_differ(change, older, newer)
						    : shares_differ(change, (double)before->samples,
								    (double)after->samples);
}

struct op_error *op_compare(struct op_comparison *comparison, struct op_profile *older,
			    struct op_profile *newer, unsigned by)
{
	OP_AUTO_FREE uint32_t *newer_event = op_alloc(older->events.len, sizeof *newer_event);
	OP_AUTO(op_columns_deinit) struct op_columns older_columns = { 0 };
	OP_AUTO(op_columns_deinit) struct op_columns newer_columns = { 0 };
	OP_AUTO_TABLE struct op_table older_table = { 0 };
	OP_AUTO_TABLE struct op_table newer_table = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_TRY(op_match_events(older, newer, newer_event));
	for (uint32_t i = 0; comparison->is_by_rate && i < older->events.len; i++)
		if (op_amount_is_time(older, i) != op_amount_is_time(newer, newer_event[i]))
			return op_remedy(op_fail("only one side tells how long its %s took",
						 older->events.at[i].info.name),
					 "compare by share, without --absolute");
	op_columns_init(&older_columns, older, 0);
	op_columns_init(&newer_columns, newer, 0);
	op_table_build(&older_table, older, &older_columns, by);
	op_table_build(&newer_table, newer, &newer_columns, by);

	bool applications_match =
		has_one_application(&older_table) && has_one_application(&newer_table);

	add_side(comparison, &index, &newer_table, newer, NULL, applications_match);
	add_side(comparison, &index, &older_table, newer, newer_event, applications_match);
	OP_EACH (pair, *comparison)
		for (size_t i = 0; i < older->events.len; i++)
			work_out(&pair->changes[newer_event[i]],
				 (struct side){ older, (uint32_t)i },
				 (struct side){ newer, newer_event[i] }, comparison->is_by_rate);
	return NULL;
}

char *op_describe_totals(const struct op_profile *older, const struct op_profile *newer)
{
	OP_AUTO_FREE uint32_t *newer_event = op_alloc(older->events.len, sizeof *newer_event);
	OP_AUTO_LIST struct op_list totals = { 0 };
	bool has_several = newer->events.len > 1;

	op_error_free(op_match_events(older, newer, newer_event));
	for (size_t i = 0; i < older->events.len; i++) {
		if (newer_event[i] == UINT32_MAX)
			continue;
		const struct op_profile_event *event = &newer->events.at[newer_event[i]];

		OP_PUSH(totals,
			op_format("from %" PRIu64 " to %" PRIu64 " %s%s%s",
				  older->events.at[i].samples, event->samples,
				  op_word_for_samples(&event->info), has_several ? " of " : "",
				  has_several ? event->info.name : ""));
	}
	return op_list_join(&totals, ", and ");
}

bool op_pair_reaches(const struct op_pair *pair, size_t events, double percent)
{
	for (size_t i = 0; i < events; i++)
		if (OP_MAX(pair->changes[i].older_percent, pair->changes[i].newer_percent) >=
		    percent)
			return true;
	return false;
}

static double total_rate(const struct op_profile *profile)
{
	return op_rate_of(profile, 0, profile->events.at->weight);
}

bool op_shares_mislead(const struct op_profile *older, const struct op_profile *newer)
{
	double older_rate = total_rate(older), newer_rate = total_rate(newer);

	return OP_MAX(older_rate, newer_rate) > MISLEADING_RATIO * OP_MIN(older_rate, newer_rate);
}

void op_comparison_explain(const struct op_comparison *comparison, const struct op_profile *older,
			   const struct op_profile *newer, const struct op_notes *notes)
{
	OP_AUTO_FREE char *totals = op_describe_totals(older, newer);

	if (comparison->is_by_rate) {
		op_note(notes,
			"note: the changes are of rates, in %s a second; the total went from %.4g "
			"to %.4g",
			op_amount_unit(newer, 0), total_rate(older), total_rate(newer));
		return;
	}
	op_note(notes, "note: the changes are of shares; the total went %s", totals);
	if (op_shares_mislead(older, newer))
		op_note(notes, "note: the two differ much in load, so a share can fall while the "
			       "function grows; "
			       "--absolute compares rates");
}

static double share_of(const struct op_pair *pair)
{
	return pair->changes->newer.samples ? pair->changes->newer_percent
					    : pair->changes->older_percent;
}

static int compare_by(enum op_sort_key key, const struct op_pair *a, const struct op_pair *b)
{
	switch (key) {
	case OP_SORT_SAMPLE:
		return OP_COMPARE(share_of(b), share_of(a));
	case OP_SORT_IMAGE:
		return strcmp(op_profile_image_name(a->profile, a->key.image, false),
			      op_profile_image_name(b->profile, b->key.image, false));
	case OP_SORT_APPLICATION:
		return strcmp(op_profile_image_name(a->profile, a->key.application, false),
			      op_profile_image_name(b->profile, b->key.application, false));
	case OP_SORT_SYMBOL:
		return strcmp(op_profile_symbol_name(a->profile, a->key.symbol),
			      op_profile_symbol_name(b->profile, b->key.symbol));
	case OP_SORT_DEBUG:
		return op_compare_locations(op_profile_symbol_location(a->profile, a->key.symbol),
					    op_profile_symbol_location(b->profile, b->key.symbol),
					    false);
	default:
		return OP_COMPARE(a->profile->symbols.at[a->key.symbol].is.start,
				  b->profile->symbols.at[b->key.symbol].is.start);
	}
}

static int compare_pairs(const void *first, const void *second, void *context)
{
	const struct op_sort *sort = context;
	int order = 0;

	for (size_t i = 0; i < sort->count && !order; i++)
		order = compare_by(sort->keys[i], first, second);
	for (enum op_sort_key key = 0; key <= OP_SORT_SYMBOL && !order; key++)
		order = compare_by(key, first, second);
	return sort->reverse ? -order : order;
}

void op_comparison_sort(struct op_comparison *comparison, const struct op_sort *sort)
{
	qsort_r(comparison->at, comparison->len, sizeof *comparison->at, compare_pairs,
		(void *)sort);
}

void op_comparison_deinit(struct op_comparison *comparison)
{
	OP_EACH (pair, *comparison)
		free(pair->changes);
	free(comparison->at);
}
