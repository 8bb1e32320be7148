#include "libfdo/usage.h"

void op_flows_add(struct op_flows *flows, uint64_t from, uint64_t to, uint64_t count)
{
	struct op_flow_count key = { from, to, 0 };
	uint32_t number =
		OP_INTERN(flows->index, *flows, &key, offsetof(struct op_flow_count, count));

	if (__builtin_add_overflow(flows->at[number].count, count, &flows->at[number].count))
		flows->at[number].count = UINT64_MAX;
}

static int compare_flows(const void *first, const void *second)
{
	const struct op_flow_count *a = first, *b = second;

	return a->from != b->from ? OP_COMPARE(a->from, b->from) : OP_COMPARE(a->to, b->to);
}

void op_flows_sort(struct op_flows *flows)
{
	OP_SORT(*flows, compare_flows);
}

void op_usage_deinit(struct op_usage *usage)
{
	struct op_flows *all[] = { &usage->samples, &usage->calls, &usage->edges, &usage->runs };

	for (size_t i = 0; i < OP_LEN(all); i++) {
		free(all[i]->at);
		free(all[i]->index.slots);
	}
}

/* The state while a profile's rows are added to a usage. */
struct gathering {
	struct op_usage *usage;
	const struct op_profile *profile;
	bool *is_ours;		/* For each image, whether it is the usage's binary. */
	struct op_flows ranges; /* Code that ran from one taken branch to the next. */
};

/* Returns the ELF address of a file offset, or 0 if it is in no function of the usage's binary. */
static uint64_t address_of(const struct gathering *gathering, uint32_t image, uint64_t offset)
{
	const struct op_binary *binary = gathering->usage->binary;
	uint64_t address;

	return gathering->is_ours[image] &&
			       op_elf_offset_to_vaddr(&binary->file->layout, offset, &address) &&
			       op_binary_routine_at(binary, address)
		       ? address
		       : 0;
}

static uint64_t node_address(const struct gathering *gathering, uint32_t number)
{
	const struct op_profile_node *node =
		number ? &gathering->profile->nodes.at[number - 1] : NULL;

	return node ? address_of(gathering, node->image, node->offset) : 0;
}

static void add_sample(struct gathering *gathering, const struct op_profile_row *row)
{
	struct op_usage *usage = gathering->usage;
	uint64_t callee = address_of(gathering, row->image, row->offset);

	if (callee)
		op_flows_add(&usage->samples, callee, 0, row->samples);
	for (uint32_t node = row->caller; node;
	     node = gathering->profile->nodes.at[node - 1].parent) {
		uint64_t caller = node_address(gathering, node);

		if (caller)
			op_flows_add(
				&usage->calls, op_binary_routine_at(usage->binary, caller)->start,
				callee ? op_binary_routine_at(usage->binary, callee)->start : 0,
				row->samples);
		callee = caller;
	}
}

/*
 * The row of a branch record is at the branch's target. Its first node is the branch's source, and
 * its second node, if it has one, is the target of the previous branch.
 */
static void add_branch(struct gathering *gathering, const struct op_profile_row *row)
{
	struct op_usage *usage = gathering->usage;
	uint64_t to = address_of(gathering, row->image, row->offset),
		 from = node_address(gathering, row->caller);
	uint64_t since =
		from ? node_address(gathering, gathering->profile->nodes.at[row->caller - 1].parent)
		     : 0;
	struct op_routine *source = op_binary_routine_at(usage->binary, from),
			  *target = op_binary_routine_at(usage->binary, to);
	const struct op_instruction *branch =
		from ? op_routine_instruction(source, usage->binary, from) : NULL;
	bool is_call = to && to == target->start;

	/* Format 1 dropped the sources of branches when it downsampled them. */
	if (!row->caller || gathering->profile->contexts.at[row->context].cut)
		return;

	if (branch ? branch->flow != OP_RETURNS && (branch->flow || is_call || !to)
		   : !from && is_call)
		op_flows_add(&usage->edges, from, to, row->samples);
	if (branch && is_call)
		op_flows_add(&usage->calls, source->start, to, row->samples);
	if (branch && since >= source->start && since <= from)
		op_flows_add(&gathering->ranges, since, from, row->samples);
}

static bool is_target(const struct op_flows *targets, uint64_t address)
{
	size_t count = OP_COUNT_UP_TO(*targets, address);

	return count && targets->at[count - 1].from == address;
}

/*
 * Counts the instructions and fall-through edges of a range. A range that crosses an unconditional
 * jump cannot have run: an interrupt or a lost record lies within it, so it is skipped.
 */
static void count_range(struct op_usage *usage, const struct op_flow_count *range,
			const struct op_flows *targets)
{
	struct op_routine *routine = op_binary_routine_at(usage->binary, range->to);
	const struct op_instruction *first =
		op_routine_instruction(routine, usage->binary, range->from);

	for (const struct op_instruction *at = first; at && at->address < range->to; at++)
		if (at->flow > OP_MAY_JUMP)
			return;
	for (const struct op_instruction *at = first; at;
	     at = at->address < range->to ? at + 1 : NULL) {
		op_flows_add(&usage->runs, at->address, 0, range->count);
		if (at->address < range->to && (at->flow || is_target(targets, at[1].address)))
			op_flows_add(&usage->edges, at->address, at[1].address, range->count);
	}
}

static void count_ranges(struct gathering *gathering)
{
	struct op_usage *usage = gathering->usage;
	struct op_flows targets = { 0 };

	OP_EACH (routine, usage->binary->routines)
		OP_EACH (instruction, routine->instructions)
			op_flows_add(&targets, instruction->target, 0, 0);
	op_flows_sort(&targets);
	OP_EACH (range, gathering->ranges)
		count_range(usage, range, &targets);
	free(targets.at);
	free(targets.index.slots);
}

static struct op_error *explain_absence(const struct op_profile *profile,
					const struct op_binary *binary)
{
	const char *path = binary->info.path;

	OP_EACH (image, profile->images)
		if (!strcmp(op_base_name(image->info.path), op_base_name(path)) &&
		    memcmp(image->info.identity, binary->info.identity, OP_HASH_SIZE) != 0)
			return op_remedy(
				op_fail("the profile is of another build of %s", path),
				"give the build that ran, with its symbols; or record this one");
	return op_remedy(op_fail("the profile has no samples in %s", path),
			 "record it while it works; opreport lists what was sampled");
}

struct op_error *op_usage_from_profile(struct op_usage *usage, struct op_profile *profile)
{
	const struct op_image_info *ours = &usage->binary->info;
	OP_AUTO_FREE bool *is_ours = op_alloc(profile->images.len, sizeof *is_ours);
	struct gathering gathering = { usage, profile, is_ours, { 0 } };
	const struct op_profile_event *event = NULL;

	for (size_t i = 0; i < profile->images.len; i++) {
		const struct op_image_info *info = &profile->images.at[i].info;
		bool is_identified =
			memcmp(info->identity, (uint8_t[OP_HASH_SIZE]){ 0 }, OP_HASH_SIZE);

		is_ours[i] =
			info->kind == OP_IMAGE_ELF &&
			(is_identified ? !memcmp(info->identity, ours->identity, OP_HASH_SIZE)
				       : op_build_id_matches(&info->build_id, &ours->build_id));
	}
	OP_EACH (other, profile->events)
		if (!event && other->samples && other->info.kind != OP_EVENT_BRANCH &&
		    !op_counts_amounts(other->info.kind))
			event = other;
	usage->event = event ? op_sampled_event(&event->info) : "";
	OP_EACH (row, profile->rows) {
		const struct op_event_info *own =
			&profile->events.at[profile->contexts.at[row->context].event].info;

		if (own->kind == OP_EVENT_BRANCH)
			add_branch(&gathering, row);
		else if (event && !strcmp(own->name, event->info.name))
			add_sample(&gathering, row);
	}
	count_ranges(&gathering);
	free(gathering.ranges.at);
	free(gathering.ranges.index.slots);
	op_flows_sort(&usage->samples);
	op_flows_sort(&usage->calls);
	op_flows_sort(&usage->edges);
	op_flows_sort(&usage->runs);
	return usage->samples.len || usage->edges.len ? NULL
						      : explain_absence(profile, usage->binary);
}
