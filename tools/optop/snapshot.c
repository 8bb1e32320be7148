#include "tools/optop/optop.h"

#include "libpp/load/load.h"
#include "libpp/views/columns.h"
#include "libutil/when.h"

#include <errno.h>

#define NO_SYMBOL UINT32_MAX

static void add(struct snapshot *snapshot, struct op_index *index, const struct op_profile_row *row,
		uint32_t symbol, bool is_leaf)
{
	struct op_profile *profile = snapshot->profile;
	struct entries *entries =
		symbol == NO_SYMBOL ? &snapshot->applications : &snapshot->symbols;
	struct entry key = { profile->contexts.at[row->context].application, symbol, .name = NULL };
	uint32_t number = OP_INTERN(*index, *entries, &key, offsetof(struct entry, name));
	struct entry *entry = &entries->at[number];
	double percent = op_percent(row->weight, profile->events.at[snapshot->event].weight);

	if (!entry->name) {
		entry->program = op_profile_image_name(profile, key.application, false);
		entry->name = symbol == NO_SYMBOL ? entry->program
						  : op_profile_symbol_name(profile, symbol);
		entry->image = symbol == NO_SYMBOL
				       ? op_profile_image_name(profile, key.application, true)
				       : op_profile_image_name(
						 profile, profile->symbols.at[symbol].image, false);
	}
	entry->total += entry->last == row ? 0 : percent;
	entry->self += is_leaf ? percent : 0;
	entry->samples += is_leaf ? row->samples : 0;
	entry->last = row;
}

static void sum_up(struct snapshot *snapshot)
{
	const struct op_profile *profile = snapshot->profile;
	OP_AUTO_FREE struct op_index applications = { 0 };
	OP_AUTO_FREE struct op_index symbols = { 0 };

	snapshot->event = op_columns_single_event(profile, snapshot->query.notes);
	OP_EACH (row, profile->rows) {
		uint32_t leaf = profile->row_frames[row - profile->rows.at];

		if (profile->contexts.at[row->context].event != snapshot->event)
			continue;
		add(snapshot, &applications, row, NO_SYMBOL, true);
		for (uint32_t frame = leaf; frame; frame = profile->frames.at[frame - 1].parent)
			add(snapshot, &symbols, row, profile->frames.at[frame - 1].symbol,
			    frame == leaf);
	}
}

struct snapshot *snapshot_take(const struct op_query *query, const char *session_dir,
			       uint64_t span_ns)
{
	static const struct op_notes silence = { 0 };
	struct snapshot *snapshot = OP_NEW(struct snapshot);
	struct op_term *since = &snapshot->query.select.spec.terms[OP_TAG_SINCE];

	snapshot->query = *query;
	snapshot->query.origin.session_dir = session_dir;
	snapshot->query.notes = &silence;
	snapshot->query.progress = NULL;
	snapshot->query.group.depth = OP_DEPTH_STACKS;
	snapshot->query.select.now_wall_ns = op_clock_ns(CLOCK_REALTIME);
	*since = (struct op_term){ .text = op_format("since:%" PRIu64 "ms", span_ns / OP_MS) };
	op_list_add(&since->values, strchr(since->text, ':') + 1);
	struct op_error *err = op_profile_load(&snapshot->query, &snapshot->profile);

	bool has_terms = false;

	for (enum op_tag tag = 0; tag < OP_TAG_KINDS; tag++)
		has_terms |= !!query->select.spec.terms[tag].text;
	if (err && (has_terms || (err->errnum && err->errnum != ENOENT)))
		snapshot->problem =
			op_format("%s; %s", err->message, err->remedy ? err->remedy : "");
	else if (err)
		snapshot->problem =
			op_strdup("no samples lately: all is idle, or sampling is stopped");
	else
		sum_up(snapshot);
	op_error_free(err);
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	op_profile_free(snapshot->profile);
	free(snapshot->query.select.spec.terms[OP_TAG_SINCE].text);
	op_list_deinit(&snapshot->query.select.spec.terms[OP_TAG_SINCE].values);
	free(snapshot->problem);
	free(snapshot->applications.at);
	free(snapshot->symbols.at);
	free(snapshot);
}

static int compare_entries(const void *first, const void *second, void *context)
{
	const struct entry *a = first, *b = second;
	const struct choice *choice = context;
	int orders[ORDERS] = { OP_COMPARE(b->self, a->self), OP_COMPARE(b->total, a->total),
			       strcmp(a->name, b->name), strcmp(a->image, b->image) };
	int order = orders[choice->order];

	for (size_t i = 0; i < ORDERS && !order; i++)
		order = orders[i];
	return choice->is_reversed ? -order : order;
}

struct entries snapshot_choose(const struct entries *all, const struct choice *choice)
{
	struct entries chosen = { 0 };

	OP_EACH (entry, *all)
		if ((!choice->program || entry->symbol == NO_SYMBOL ||
		     !strcmp(choice->program, entry->program)) &&
		    (strcasestr(entry->name, choice->filter) ||
		     strcasestr(entry->program, choice->filter) ||
		     strcasestr(op_base_name(entry->image), choice->filter)))
			OP_PUSH(chosen, *entry);
	if (chosen.len)
		qsort_r(chosen.at, chosen.len, sizeof *chosen.at, compare_entries, (void *)choice);
	return chosen;
}

char *snapshot_title(const struct snapshot *snapshot)
{
	const struct op_profile *profile = snapshot->profile;
	struct op_time_text now = op_time_text(snapshot->query.select.now_wall_ns);

	if (!profile)
		return op_format("optop %.19s  %s", now.text, snapshot->problem);
	const struct op_profile_event *event = &profile->events.at[snapshot->event];
	struct op_buffer title = { 0 };

	op_put_format(&title, "optop %.19s  %" PRIu64 " %s of %s in %s", now.text, event->samples,
		      op_word_for_samples(&event->info), op_sampled_event(&event->info),
		      op_duration_text(profile->coverage.recorded_ns).text);
	if (event->counts.lost)
		op_put_format(&title, ", %" PRIu64 " lost", event->counts.lost);
	return op_buffer_text(&title);
}

static bool has_stacks(const struct snapshot *snapshot)
{
	return snapshot->profile && snapshot->profile->stack_depth;
}

char *entry_heading(const struct snapshot *snapshot, bool of_symbols)
{
	return of_symbols
		       ? op_format("   self%s  samples  %-14s %-14s symbol",
				   has_stacks(snapshot) ? "   total" : "", "application", "image")
		       : op_format("  share  samples  %-24s path", "application");
}

char *entry_text(const struct snapshot *snapshot, const struct entry *entry)
{
	OP_AUTO_FREE char *total =
		has_stacks(snapshot) ? op_format(" %6.2f%%", entry->total) : op_strdup("");
	OP_AUTO_FREE char *raw =
		entry->symbol == NO_SYMBOL
			? op_format("%6.2f%% %8" PRIu64 "  %-24s %s", entry->self, entry->samples,
				    entry->name, entry->image)
			: op_format("%6.2f%%%s %8" PRIu64 "  %-14s %-14s %s", entry->self, total,
				    entry->samples, entry->program, entry->image, entry->name);

	return op_printable(raw);
}
