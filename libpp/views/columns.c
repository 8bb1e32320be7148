#include "libpp/views/columns.h"

#include "libpmu/events/machine.h"
#include "libpp/views/caveats.h"

/* Beyond this many CPUs, columns by CPU that the user did not ask for are merged. */
#define MOST_FORCED_CPUS 8

static bool has_cpus(const struct op_profile *profile)
{
	OP_EACH (context, profile->contexts)
		if (context->cpu != OP_MERGED)
			return true;
	return false;
}

static unsigned usual_axes(const struct op_profile *profile, const struct op_notes *notes)
{
	if (!has_cpus(profile) || profile->query->select.spec.terms[OP_TAG_CPU].text)
		return OP_AXIS_CPU | OP_AXIS_THREAD;
	if (profile->events.len > 1)
		op_note(notes, "note: with several events, the CPUs are merged; add event:NAME or "
			       "cpu:all to see them apart");
	else if (profile->cpus_were_forced && profile->machine.cpu_count > MOST_FORCED_CPUS)
		op_note(notes,
			"note: the %u CPUs are merged; add cpu:all, or a list such as cpu:0-3, to "
			"see them apart",
			profile->machine.cpu_count);
	else
		return OP_AXIS_CPU | OP_AXIS_THREAD;
	return OP_AXIS_THREAD;
}

static bool fits(const struct op_profile *profile, unsigned axes)
{
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };

	op_columns_init(&columns, profile, axes);
	return columns.len <= OP_MAX(profile->query->group.most_columns, profile->events.len);
}

unsigned op_columns_readable_axes(const struct op_profile *profile, const struct op_notes *notes)
{
	const struct op_term *terms = profile->query->select.spec.terms;
	unsigned axes = usual_axes(profile, notes),
		 asked = (terms[OP_TAG_CPU].text ? OP_AXIS_CPU : 0) |
			 (terms[OP_TAG_TID].text ? OP_AXIS_THREAD : 0);

	if (!profile->query->group.most_columns || fits(profile, axes) || !(axes & ~asked))
		return axes;
	bool keeps_cpus =
		axes & OP_AXIS_CPU && has_cpus(profile) && !asked && fits(profile, OP_AXIS_CPU);
	bool are_threads = keeps_cpus || !has_cpus(profile) || asked == OP_AXIS_CPU;

	op_note(notes,
		"note: the %s are merged to fit the terminal; choose some with %s, or send the "
		"report to a pipe",
		are_threads ? "threads" : "threads and CPUs",
		are_threads ? "tid:LIST" : "tid:LIST or cpu:LIST");
	return keeps_cpus ? OP_AXIS_CPU : asked;
}

uint32_t op_columns_single_event(const struct op_profile *profile, const struct op_notes *notes)
{
	uint32_t first = 0, with_samples = 0;

	for (uint32_t i = (uint32_t)profile->events.len; i--;) {
		first = profile->events.at[i].samples ? i : first;
		with_samples += profile->events.at[i].samples != 0;
	}
	if (with_samples > 1)
		op_profile_explain_one_event(profile, first, notes);
	return first;
}

static int compare_columns(const void *first, const void *second)
{
	const struct op_column *a = first, *b = second;

	if (a->event != b->event)
		return OP_COMPARE(a->event, b->event);
	if (a->host != b->host)
		return strcmp(a->host ? a->host : "", b->host ? b->host : "");
	if (a->tgid != b->tgid || a->tid != b->tid)
		return a->tgid != b->tgid ? OP_COMPARE(a->tgid, b->tgid)
					  : OP_COMPARE(a->tid, b->tid);
	return OP_COMPARE(a->cpu, b->cpu);
}

static struct op_column column_of(const struct op_profile_context *context, unsigned axes)
{
	return (struct op_column){
		.host = axes & OP_AXIS_HOST ? context->host : NULL,
		.event = context->event,
		.cpu = axes & OP_AXIS_CPU ? context->cpu : OP_MERGED,
		.tgid = axes & OP_AXIS_THREAD ? context->tgid : OP_MERGED,
		.tid = axes & OP_AXIS_THREAD ? context->tid : OP_MERGED,
	};
}

/* An event that never fired, and a CPU that was idle, get a column all the same. */
static void add_empty_columns(struct op_columns *columns, const struct op_profile *profile)
{
	uint32_t cpus = columns->by_cpu && !columns->by_thread
				? OP_MIN(profile->machine.cpu_count, OP_MOST_CPUS)
				: 0;

	for (uint32_t event = 0; event < profile->events.len; event++) {
		struct op_column column = {
			.event = event, .cpu = OP_MERGED, .tgid = OP_MERGED, .tid = OP_MERGED
		};

		if (!profile->events.at[event].samples)
			OP_PUSH(*columns, column);
		for (column.cpu = 0; column.cpu < cpus && profile->events.len == 1; column.cpu++)
			if (op_term_has_number(&profile->query->select.spec.terms[OP_TAG_CPU],
					       column.cpu, true))
				OP_PUSH(*columns, column);
	}
}

void op_columns_init(struct op_columns *columns, const struct op_profile *profile, unsigned axes)
{
	OP_AUTO_FREE struct op_column *sums = op_alloc(profile->contexts.len, sizeof *sums);
	size_t distinct = 0;

	*columns = (struct op_columns){ .of_context = op_alloc(profile->contexts.len,
							       sizeof *columns->of_context) };
	for (size_t i = 0; i < profile->contexts.len; i++)
		sums[i] = column_of(&profile->contexts.at[i], axes);
	OP_EACH (row, profile->rows) {
		sums[row->context].samples += row->samples;
		sums[row->context].weight += row->weight;
	}
	for (size_t i = 0; i < profile->contexts.len; i++) {
		if (!sums[i].samples)
			continue;
		OP_PUSH(*columns, sums[i]);
		columns->by_cpu |= sums[i].cpu != OP_MERGED;
		columns->by_thread |= sums[i].tgid != OP_MERGED;
	}
	if (!(axes & OP_AXIS_HOST))
		add_empty_columns(columns, profile);
	OP_SORT(*columns, compare_columns);
	OP_EACH (column, *columns) {
		if (!distinct || compare_columns(&columns->at[distinct - 1], column)) {
			columns->at[distinct++] = *column;
		} else {
			columns->at[distinct - 1].samples += column->samples;
			columns->at[distinct - 1].weight += column->weight;
		}
	}
	columns->len = distinct;
	for (size_t i = 0; i < profile->contexts.len && distinct; i++) {
		const struct op_column *found =
			bsearch(&sums[i], columns->at, distinct, sizeof *found, compare_columns);

		columns->of_context[i] = found ? (uint32_t)(found - columns->at) : 0;
	}
}

void op_columns_deinit(struct op_columns *columns)
{
	free(columns->at);
	free(columns->of_context);
}
