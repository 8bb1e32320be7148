#include "tools/optop/optop.h"

#include "libpp/load/load.h"
#include "libpp/views/columns.h"
#include "libutil/when.h"

#include <errno.h>

#define NO_SYMBOL UINT32_MAX

const char *const order_names[ORDERS + 1] = { "self", "total", "name", "image", "memory", "disk" };

static void add(struct snapshot *snapshot, struct op_index *index, const struct op_profile_row *row,
		uint32_t symbol, bool is_leaf)
{
	struct op_profile *profile = snapshot->profile;
	struct entries *entries =
		symbol == NO_SYMBOL ? &snapshot->applications : &snapshot->symbols;
	const struct op_profile_context *context = &profile->contexts.at[row->context];
	struct entry key = { context->owner && symbol == NO_SYMBOL ? 0 : context->application,
			     symbol, .group = context->owner };
	uint32_t number = OP_INTERN(*index, *entries, &key, offsetof(struct entry, name));
	struct entry *entry = &entries->at[number];
	double percent = op_percent(row->weight, profile->events.at[snapshot->event].weight);

	if (!entry->name) {
		entry->program = key.group ? key.group
					   : op_profile_image_name(profile, key.application, false);
		entry->name = symbol == NO_SYMBOL ? entry->program
						  : op_profile_symbol_name(profile, symbol);
		entry->image =
			symbol == NO_SYMBOL
				? (key.group
					   ? ""
					   : op_profile_image_name(profile, key.application, true))
				: op_profile_image_name(profile, profile->symbols.at[symbol].image,
							false);
	}
	entry->total += entry->last == row ? 0 : percent;
	entry->self += is_leaf ? percent : 0;
	entry->samples += is_leaf ? row->samples : 0;
	entry->last = row;
}

/* A group that only holds memory, or only waits, has metrics and no samples. */
static void add_metrics(struct snapshot *snapshot, struct op_index *index)
{
	const struct op_metrics *metrics = op_history_at(&snapshot->profile->history, 0);

	OP_EACH (subject, metrics->subjects) {
		const char *name = subject->key.name;

		if (subject->key.kind != OP_OF_PROCESS)
			continue;
		struct entry key = { 0, NO_SYMBOL, name, name, "", .program = name };
		uint32_t number = OP_INTERN(*index, snapshot->applications, &key,
					    offsetof(struct entry, name));

		snapshot->applications.at[number].subject = subject;
	}
	OP_EACH (entry, snapshot->applications)
		if (metrics->measured_ns)
			group_measure(snapshot, entry);
}

static void sum_up(struct snapshot *snapshot)
{
	struct op_profile *profile = snapshot->profile;
	OP_AUTO_FREE struct op_index applications = { 0 };
	OP_AUTO_FREE struct op_index symbols = { 0 };

	if (profile->events.len && op_is_resource(profile->events.at->info.kind))
		op_profile_end_stacks_at_blame(profile);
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
	if (snapshot->is_grouped)
		add_metrics(snapshot, &applications);
}

/* Takes over the text. */
static void set_time(struct op_spec *spec, enum op_tag tag, char *value)
{
	spec->terms[tag] = (struct op_term){ .text = value };
	if (value)
		op_list_add(&spec->terms[tag].values, value);
}

static char *time_value(uint64_t wall_ns)
{
	return op_format("@%" PRIu64 ".%09" PRIu64, wall_ns / OP_SECOND, wall_ns % OP_SECOND);
}

static void make_query(struct snapshot *snapshot, const struct job *job)
{
	static const struct op_notes silence = { 0 };
	const struct op_time_range *step = job->steps.len ? &job->steps.at[job->step] : NULL;
	struct op_query *query = &snapshot->query;

	*query = job->args.query;
	query->origin.session_dir = job->feed.session_dir;
	query->notes = &silence;
	query->progress = NULL;
	query->group = (struct op_grouping){
		.depth = OP_DEPTH_STACKS,
		.key = job->choice.is_grouped ? job->choice.key : OP_KEY_CGROUP,
		.metrics = 1U << OP_OF_MACHINE | 1U << OP_OF_HAPPENING |
			   (job->choice.is_grouped ? 1U << OP_OF_PROCESS : 0),
		.joins_processes = true,
		.samples = step || job->choice.is_grouped ? OP_SAMPLES_OPTIONAL : OP_SAMPLES_NEEDED
	};
	query->select.now_wall_ns = op_clock_ns(CLOCK_REALTIME);
	snapshot->wall_ns = step ? step->from_wall_ns + OP_SEAMLESS_NS : query->select.now_wall_ns;
	snapshot->is_grouped = job->choice.is_grouped;
	set_time(&query->select.spec, OP_TAG_SINCE,
		 step ? time_value(step->from_wall_ns)
		      : op_format("%" PRIu64 "ms", job->span_ns / OP_MS));
	set_time(&query->select.spec, OP_TAG_UNTIL, step ? time_value(step->until_wall_ns) : NULL);
}

struct snapshot *snapshot_take(const struct job *job)
{
	const struct op_query *query = &job->args.query;
	struct snapshot *snapshot = OP_NEW(struct snapshot);

	make_query(snapshot, job);
	struct op_error *err = op_profile_load(&snapshot->query, &snapshot->profile);
	bool has_terms = snapshot->is_grouped;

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
	for (enum op_tag tag = OP_TAG_SINCE; tag <= OP_TAG_UNTIL; tag++) {
		free(snapshot->query.select.spec.terms[tag].text);
		op_list_deinit(&snapshot->query.select.spec.terms[tag].values);
	}
	free(snapshot->problem);
	free(snapshot->applications.at);
	free(snapshot->symbols.at);
	free(snapshot);
}

static int compare_entries(const void *first, const void *second, void *context)
{
	const struct entry *a = first, *b = second;
	const struct choice *choice = context;
	int orders[ORDERS] = { OP_COMPARE(b->self, a->self),	 OP_COMPARE(b->total, a->total),
			       strcmp(a->name, b->name),	 strcmp(a->image, b->image),
			       OP_COMPARE(b->memory, a->memory), OP_COMPARE(b->disk, a->disk) };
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
	struct op_time_text now = op_time_text(snapshot->wall_ns);

	if (!profile)
		return op_format("optop %.19s  %s", now.text, snapshot->problem);
	const struct op_profile_event *event = &profile->events.at[snapshot->event];
	struct op_buffer title = { 0 };

	op_put_format(&title, "optop %.19s  %" PRIu64 " %s of %s in %s", now.text, event->samples,
		      op_word_for_samples(&event->info), op_sampled_event(&event->info),
		      op_duration_text(profile->coverage.recorded_ns).text);
	if (!snapshot->applications.len && op_spec_process_term(&snapshot->query.select.spec))
		op_put_format(&title, "; no process matches %s",
			      op_spec_process_term(&snapshot->query.select.spec));
	if (event->counts.lost)
		op_put_format(&title, ", %" PRIu64 " lost", event->counts.lost);
	return op_buffer_text(&title);
}

static bool has_stacks(const struct snapshot *snapshot)
{
	return snapshot->profile && snapshot->profile->stack_depth;
}

static int owner_width(const struct snapshot *snapshot)
{
	return snapshot->is_grouped ? 24 : 14;
}

char *entry_heading(const struct snapshot *snapshot, bool of_symbols)
{
	const char *owner =
		snapshot->is_grouped ? op_group_keys[snapshot->query.group.key] : "application";

	if (of_symbols)
		return op_format("   self%s  samples  %-*s %-14s symbol",
				 has_stacks(snapshot) ? "   total" : "", owner_width(snapshot),
				 owner, "image");
	return snapshot->is_grouped ? group_text(snapshot, NULL)
				    : op_format("  share  samples  %-24s path", owner);
}

char *entry_text(const struct snapshot *snapshot, const struct entry *entry)
{
	if (entry->group && entry->symbol == NO_SYMBOL)
		return group_text(snapshot, entry);
	OP_AUTO_FREE char *total =
		has_stacks(snapshot) ? op_format(" %6.2f%%", entry->total) : op_strdup("");
	OP_AUTO_FREE char *raw =
		entry->symbol == NO_SYMBOL
			? op_format("%6.2f%% %8" PRIu64 "  %-24s %s", entry->self, entry->samples,
				    entry->name, entry->image)
			: op_format("%6.2f%%%s %8" PRIu64 "  %-*s %-14s %s", entry->self, total,
				    entry->samples, owner_width(snapshot), entry->program,
				    entry->image, entry->name);

	return op_printable(raw);
}
