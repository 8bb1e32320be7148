#include "libpp/load/inventory.h"

#include "libpp/load/sources.h"

static void add_segment(struct op_inventory *inventory, struct op_stored_set *set,
			const struct op_outline *outline)
{
	OP_AUTO_LIST struct op_list events = { 0 };
	struct op_time_range span = { outline->start_wall_ns, outline->end_wall_ns };

	set->disk_bytes += outline->disk_bytes;
	if (!outline->end_wall_ns) /* Nothing of the segment could be read. */
		return;
	if (!set->parts.len || span.from_wall_ns < set->span.from_wall_ns)
		set->span.from_wall_ns = span.from_wall_ns;
	set->span.until_wall_ns = OP_MAX(set->span.until_wall_ns, span.until_wall_ns);
	set->recorded_ns += outline->recorded_ns;
	set->samples += outline->samples;
	if (!set->parts.len || set->parts.at[set->parts.len - 1].grain != outline->name.grain)
		OP_PUSH(set->parts, { span, (uint32_t)outline->name.grain });
	set->parts.at[set->parts.len - 1].span.until_wall_ns = span.until_wall_ns;
	op_list_split(&events, outline->events, ',');
	OP_EACH (event, events)
		if (!op_list_has(&set->events, *event))
			op_list_add(&set->events, *event);
	OP_EACH (mark, outline->marks) {
		OP_PUSH(set->marks, *mark);
		set->marks.at[set->marks.len - 1].text =
			op_strings_add(&inventory->strings, mark->text);
	}
}

static struct op_error *add_set(struct op_inventory *inventory, const struct op_source *source,
				const char *name)
{
	OP_AUTO(op_outlines_deinit) struct op_outlines outlines = { 0 };
	struct op_stored_set set = { op_strings_add(&inventory->strings, source->session.path),
				     op_strings_add(&inventory->strings, name), .samples = 0 };

	OP_TRY(op_source_outline(source, name, &outlines));
	OP_EACH (outline, outlines)
		add_segment(inventory, &set, outline);
	if (outlines.len)
		OP_PUSH(*inventory, set);
	return NULL;
}

struct op_error *op_inventory_add(struct op_inventory *inventory, const struct op_query *query)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = OP_NEW(struct op_profile);
	struct op_query all = *query;

	all.select.takes_all_sets = true;
	profile->query = &all;
	OP_TRY(op_sources_open(profile));
	OP_EACH (source, profile->sources)
		OP_EACH (set, (*source)->sets)
			OP_TRY(add_set(inventory, *source, *set));
	return NULL;
}

void op_inventory_deinit(struct op_inventory *inventory)
{
	OP_EACH (set, *inventory) {
		op_list_deinit(&set->events);
		free(set->parts.at);
		free(set->marks.at);
	}
	free(inventory->at);
	op_strings_deinit(&inventory->strings);
}
