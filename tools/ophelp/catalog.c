#include "tools/ophelp/catalog.h"

#include "libpmu/events/names.h"
#include "libpmu/events/native.h"
#include "libpmu/sampling/prepare.h"

static bool has_x86_layout(const struct perf_event_attr *attr)
{
#ifdef __x86_64__
	return attr->type == PERF_TYPE_RAW;
#else
	return (void)attr, false;
#endif
}

uint64_t code_of(const struct perf_event_attr *attr)
{
	return has_x86_layout(attr) ? (attr->config & 0xff) | (attr->config >> 32 & 0xf) << 8
				    : attr->config;
}

uint64_t mask_of(const struct perf_event_attr *attr)
{
	return has_x86_layout(attr) ? attr->config >> 8 & 0xff : 0;
}

void catalog_init(struct catalog *catalog)
{
	op_machine_describe(&catalog->machine);
	op_plan_init(&catalog->plan, false);
	catalog->counters = catalog->is_pretended ? op_native_cpu().counters : op_count_counters();
}

static bool opens(const struct catalog *catalog, struct perf_event_attr attr)
{
	const struct op_plan *plan = &catalog->plan;

	attr.exclude_kernel = attr.exclude_hv = !plan->may_count_kernel;
	return !catalog->is_pretended && (op_event_opens(&plan->topology, attr, false) ||
					  op_event_opens(&plan->topology, attr, true));
}

static void add_mask(const struct catalog *catalog, struct entry *entry, const char *name,
		     const char *description, const struct op_event *found)
{
	OP_PUSH(entry->masks, { op_strdup(name), op_strdup(description), mask_of(&found->attr) });
	if (entry->masks.len == 1 && !entry->default_mask)
		entry->default_mask = entry->masks.at->value;
	entry->opens = entry->opens || opens(catalog, found->attr);
}

static bool has_word(const char *word, const char *name, const char *description)
{
	return !word || strcasestr(name, word) || strcasestr(description, word);
}

static void add_event(void *context, const char *kind, const char *name, const char *description)
{
	struct catalog *catalog = context;
	OP_AUTO(op_event_deinit) struct op_event event = { .name = op_strdup(name) };
	bool is_native = !strcmp(kind, "Native events"),
	     is_tracepoint = !strcmp(kind, "Tracepoints");
	const char *mask = is_native ? strchr(name, ':') : NULL;

	/* There are thousands of tracepoints; all of them open, and closing one takes long. */
	if (is_tracepoint ? !catalog->word || !has_word(catalog->word, name, description)
			  : catalog->is_pretended && !strcmp(kind, "PMU events"))
		return;
	bool is_found = !is_tracepoint &&
			!op_failed(is_native ? op_native_look_up(&event)
					     : op_event_or_preset_look_up(&event)) &&
			event.description;

	if (mask && is_found)
		add_mask(catalog, &catalog->entries.at[catalog->entries.len - 1], mask + 1,
			 description, &event);
	if (mask)
		return;
	OP_PUSH(catalog->entries,
		{ kind, op_strdup(name), op_strdup(description),
		  .opens = is_tracepoint || (is_found && opens(catalog, event.attr)),
		  .is_hardware = is_native || (is_found && op_is_core_event(&catalog->plan.topology,
									    &event.attr)),
		  .least_count = is_found ? op_event_least_count(&event, &catalog->machine) : 1,
		  .default_mask = mask_of(&event.attr) });
}

static void add_definitions(struct catalog *catalog, const char *kind,
			    bool (*is_of_kind)(const char *name))
{
	const struct op_formulas *formulas = op_plan_formulas(&catalog->plan);

	OP_EACH (first, formulas->definitions) {
		if (!is_of_kind(first->name) ||
		    first != op_formulas_next(formulas, first->name, &(size_t){ 0 }))
			continue;
		struct op_plan *plan = &catalog->plan;
		char *text = NULL;

		plan->opens_nothing = false;
		bool works = !catalog->is_pretended && op_plan_choose(plan, first->name, &text);

		plan->opens_nothing = true;
		if (!works)
			op_plan_choose(plan, first->name, &text);
		OP_PUSH(catalog->entries,
			{ kind, op_strdup(first->name), op_strdup(first->description),
			  text ? text
			       : op_strdup(first->origin ? first->text
					   : catalog->is_pretended
						   ? "(libpfm4's table lacks the events)"
						   : "(this CPU lacks the events)"),
			  .is_derived = strchr(text ? text : first->text, ' '), .opens = works,
			  .is_hardware = true, .least_count = 1 });
	}
}

static void entry_deinit(struct entry *entry)
{
	OP_EACH (mask, entry->masks) {
		free(mask->name);
		free(mask->description);
	}
	free(entry->masks.at);
	free(entry->name);
	free(entry->description);
	free(entry->formula);
}

static void keep_matches(struct catalog *catalog)
{
	size_t left = 0;

	OP_EACH (entry, catalog->entries) {
		bool matches = has_word(catalog->word, entry->name, entry->description);

		OP_EACH (mask, entry->masks)
			matches |= has_word(catalog->word, mask->name, mask->description);
		if (matches)
			catalog->entries.at[left++] = *entry;
		else
			entry_deinit(entry);
	}
	catalog->entries.len = left;
}

void catalog_add_events(struct catalog *catalog)
{
	op_event_names(add_event, catalog);
	add_definitions(catalog, "PAPI presets", op_is_preset);
	keep_matches(catalog);
}

void catalog_add_metrics(struct catalog *catalog)
{
	add_definitions(catalog, "Metrics", op_is_metric);
	keep_matches(catalog);
}

void catalog_deinit(struct catalog *catalog)
{
	OP_EACH (entry, catalog->entries)
		entry_deinit(entry);
	free(catalog->entries.at);
	op_plan_deinit(&catalog->plan);
}
