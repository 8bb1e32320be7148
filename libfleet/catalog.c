#include "libfleet/catalog.h"

#include "libfleet/sql_filter.h"

enum { RANK_STAND_IN, RANK_CPU_TIME, RANK_OTHER, RANKS_A_POSITION };

struct op_name *op_catalog_name(struct op_catalog *catalog, uint64_t id)
{
	uint32_t number = OP_INTERN(catalog->name_index, catalog->names,
				    &(struct op_name){ .id = id }, sizeof id);

	return &catalog->names.at[number];
}

struct op_stack *op_catalog_stack(struct op_catalog *catalog, uint64_t id)
{
	uint32_t number = OP_INTERN(catalog->stack_index, catalog->stacks,
				    &(struct op_stack){ .id = id }, sizeof id);

	return &catalog->stacks.at[number];
}

static uint32_t number_image(struct op_catalog *catalog, const char *text, uint32_t kind)
{
	struct op_profile *profile = catalog->profile;
	const char *path = op_strings_add(&profile->strings, text);
	uint32_t *number = op_map_get(&catalog->image_of_path, (uintptr_t)path);

	if (!number) {
		op_map_put(&catalog->image_of_path, (uintptr_t)path, number = OP_NEW(uint32_t));
		enum op_image_role role = kind == OP_SCHEMA_CUT_MARKER	  ? OP_CUT_MARKER
					  : kind == OP_SCHEMA_WAIT_MARKER ? OP_REASON_MARKER
									  : OP_NATIVE_CODE;

		*number = (uint32_t)profile->images.len;
		OP_PUSH(profile->images, { { role ? OP_IMAGE_UNNAMED : kind, path, "",
					     OP_FLEET_HAS_NO_CODE, "", .owner_uid = 0 },
					   NULL,
					   *number,
					   *number,
					   .role = role });
	}
	return *number;
}

static uint32_t add_symbol(struct op_catalog *catalog, const char *name, uint32_t image,
			   enum op_unnamed unnamed)
{
	struct op_profile *profile = catalog->profile;
	uint32_t number = (uint32_t)profile->symbols.len;

	OP_PUSH(profile->symbols,
		{ number, image, .is = { .name = op_strings_add(&profile->strings, name), unnamed },
		  image, number });
	return number;
}

/* Of the hosts' events that make one of the profile's. */
struct sum {
	uint64_t repeat;
	bool has_other_names;
};

/* No two events of one host may join the same sum, or its samples would count twice. */
static bool joins(const struct op_found_event *event, const struct op_event_info *info,
		  struct sum sum)
{
	if (info->unit != event->info.unit || info->unit_mask != event->info.unit_mask ||
	    sum.repeat != event->role.repeat)
		return false;
	/* A timer is a timer, whether it was asked for or stood in for cycles. */
	if (event->role.is_main && !strcmp(op_sampled_event(info), op_sampled_event(&event->info)))
		return true;
	return !strcmp(info->name, event->info.name) && !sum.has_other_names;
}

/* Hosts may differ in how they sample an event, and it is one event all the same. */
static void join(struct op_event_info *info, struct sum *sum, const struct op_event_info *event)
{
	sum->has_other_names |= strcmp(info->name, event->name) != 0;
	info->count = info->count == event->count ? info->count : 0;
	info->period = info->period == event->period ? info->period : 0;
	info->frequency = info->frequency == event->frequency ? info->frequency : 0;
	info->kernel |= event->kernel;
	info->user |= event->user;
}

static void number_events(struct op_catalog *catalog)
{
	struct op_profile *profile = catalog->profile;
	OP_AUTO_FREE struct sum *sums = op_alloc(catalog->events.len, sizeof *sums);

	OP_SORT_BY_KEY(catalog->events);
	OP_EACH (event, catalog->events) {
		uint32_t number = 0;

		while (number < profile->events.len &&
		       !joins(event, &profile->events.at[number].info, sums[number]))
			number++;
		if (number == profile->events.len) {
			OP_PUSH(profile->events, { .info = event->info });
			sums[number].repeat = event->role.repeat;
		}
		join(&profile->events.at[number].info, &sums[number], &event->info);
		op_catalog_name(catalog, event->id)->number = number;
	}
}

static void keep_event(struct op_catalog *catalog, struct op_found_event event)
{
	struct op_strings *strings = &catalog->profile->strings;

	event.info.name = op_strings_add(strings, event.info.name);
	event.info.stand_in = op_strings_add(strings, event.info.stand_in);
	event.info.description = op_strings_add(strings, event.info.description);
	bool is_cpu_time = event.info.kind == OP_EVENT_CPU;

	/* The first event is a report's default, and the first of its kind gives the name. */
	event.rank =
		event.role.position * RANKS_A_POSITION + (!is_cpu_time		 ? RANK_OTHER
							  : *event.info.stand_in ? RANK_STAND_IN
										 : RANK_CPU_TIME);
	OP_PUSH(catalog->events, event);
}

static void keep_process(struct op_catalog *catalog, char *entry, struct op_process_info *kept)
{
	struct op_process_info process;
	const char **texts[] = { &process.name, &process.user, &process.cgroup, &process.container,
				 &process.job };

	if (!op_parse_process_entry(entry, &process))
		return;
	for (size_t i = 0; i < OP_LEN(texts); i++)
		*texts[i] = op_strings_add(&catalog->profile->strings, *texts[i]);
	*kept = process;
}

static void take_name(void *context, char **row)
{
	struct op_catalog *catalog = context;
	struct op_name *name = op_catalog_name(catalog, op_cell_number(row[0]));
	uint64_t kind = op_cell_number(row[1]), unnamed = op_cell_number(row[6]);
	char *text = op_cell_text(row[2]), *linkage = op_cell_text(row[3]);
	struct op_found_event event = { .id = name->id };

	if (name->is_found)
		return;
	name->is_found = true;
	name->number = UINT32_MAX;
	if (kind == OP_NAME_CGROUP)
		name->text = op_strings_add(&catalog->profile->strings, text);
	if (kind == OP_NAME_EVENT && op_parse_event_entry(linkage, &event.info, &event.role) &&
	    op_fleet_takes_event(catalog->profile->query, &event.info))
		keep_event(catalog, event);
	if (kind == OP_NAME_APPLICATION)
		keep_process(catalog, linkage, &name->process);
	if (kind == OP_NAME_APPLICATION || kind == OP_NAME_SYMBOL)
		name->number = number_image(catalog, op_cell_text(row[4]),
					    (uint32_t)op_cell_number(row[5]));
	if (kind == OP_NAME_SYMBOL)
		name->number =
			add_symbol(catalog, *linkage && !unnamed ? linkage : text, name->number,
				   unnamed < OP_UNNAMED_COUNT ? unnamed : OP_UNNAMED_NO_SYMBOL);
}

static void take_stack(void *context, char **row)
{
	struct op_catalog *catalog = context;
	struct op_stack *stack = op_catalog_stack(catalog, op_cell_number(row[0]));

	if (stack->depth)
		return;
	stack->first = catalog->frames.len;
	for (char *at = row[1]; *at; stack->depth++)
		OP_PUSH(catalog->frames, op_cell_next(&at));
}

uint32_t op_catalog_application(struct op_catalog *catalog, uint64_t id)
{
	const struct op_name *name = op_catalog_name(catalog, id);

	return name->is_found && name->number < catalog->profile->images.len
		       ? name->number
		       : number_image(catalog, OP_UNMAPPED_PATH, OP_IMAGE_UNNAMED);
}

uint32_t op_catalog_symbol(struct op_catalog *catalog, uint64_t id)
{
	struct op_name *name = op_catalog_name(catalog, id);

	if (!name->is_found || name->number >= catalog->profile->symbols.len)
		*name = (struct op_name){ id, true,
					  .number = add_symbol(
						  catalog, "[unnamed: not on the server]",
						  number_image(catalog, OP_UNMAPPED_PATH,
							       OP_IMAGE_UNNAMED),
						  OP_UNNAMED_NO_FILE) };
	return name->number;
}

static void add_nodes(struct op_catalog *catalog, struct op_stack *stack)
{
	struct op_profile *profile = catalog->profile;

	stack->leaf =
		op_catalog_symbol(catalog, stack->depth ? catalog->frames.at[stack->first] : 0);
	for (size_t i = stack->depth; i > 1; i--) {
		uint32_t symbol =
			op_catalog_symbol(catalog, catalog->frames.at[stack->first + i - 1]);
		stack->is_cut |=
			profile->images.at[profile->symbols.at[symbol].image].role == OP_CUT_MARKER;
		struct op_profile_node node = { symbol, profile->symbols.at[symbol].image,
						stack->caller };

		stack->caller = OP_INTERN_CHILD(catalog->node_index, profile->nodes, &node,
						sizeof node, stack->caller) +
				1;
	}
}

struct op_error *op_catalog_fetch(struct op_catalog *catalog, struct op_server *server)
{
	OP_AUTO_FREE struct op_ids ids = { 0 };

	OP_EACH (stack, catalog->stacks)
		OP_PUSH(ids, stack->id);
	OP_TRY(op_look_up(server,
			  &(struct op_lookup){ "stacks", ", " OP_SQL_LIST("frames"), "1", 2,
					       take_stack, catalog },
			  ids));
	OP_EACH (frame, catalog->frames)
		op_catalog_name(catalog, *frame);
	ids.len = 0;
	OP_EACH (name, catalog->names)
		OP_PUSH(ids, name->id);
	OP_TRY(op_look_up(
		server,
		&(struct op_lookup){
			"names", ", kind, hex(name), hex(linkage), hex(image), image_kind, unnamed",
			"1", 7, take_name, catalog },
		ids));
	number_events(catalog);
	OP_EACH (stack, catalog->stacks)
		add_nodes(catalog, stack);
	return NULL;
}

void op_catalog_deinit(struct op_catalog *catalog)
{
	free(catalog->names.at);
	free(catalog->stacks.at);
	free(catalog->events.at);
	free(catalog->frames.at);
	free(catalog->name_index.slots);
	free(catalog->stack_index.slots);
	free(catalog->node_index.slots);
	op_map_destroy(&catalog->image_of_path, free);
}
