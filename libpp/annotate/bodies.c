#include "libpp/annotate/bodies.h"

struct indexes {
	struct op_index bodies, spots;
};

/* Returns the spot of a place, and adds the spot and its body if they are new. */
static uint32_t number_spot(struct op_bodies *bodies, struct indexes *indexes, uint32_t image,
			    uint64_t offset)
{
	struct op_profile *profile = bodies->profile;
	struct op_spot spot = { .offset = offset, .image = image };
	size_t known = bodies->spots.len;
	uint32_t number =
		OP_INTERN(indexes->spots, bodies->spots, &spot, offsetof(struct op_spot, address));
	uint32_t symbols[OP_MOST_INLINES + 1];

	if (number < known)
		return number;
	struct op_image *opened = op_profile_open_image(profile, image);
	struct op_place place = op_profile_place(profile, image, offset);
	struct op_symbol symbol = op_image_symbol(opened, place);

	op_profile_symbols_at(profile, image, offset, symbols);
	struct op_body body = { symbol.start < symbol.end ? symbol.start : 0,
				symbol.name,
				symbols[0],
				image,
				offset,
				.self = 0 };

	bodies->spots.at[number].address = op_profile_address(profile, image, offset);
	bodies->spots.at[number].body =
		OP_INTERN(indexes->bodies, bodies->all, &body, offsetof(struct op_body, image));
	return number;
}

void op_bodies_find(struct op_bodies *bodies, struct op_profile *profile)
{
	/* For each node, the share of the stacks that pass through it. */
	OP_AUTO_FREE double *below = op_alloc(profile->nodes.len + 1, sizeof *below);
	struct indexes indexes = { 0 };

	bodies->profile = profile;
	bodies->spot_of_row = op_alloc(profile->rows.len, sizeof *bodies->spot_of_row);
	bodies->spot_of_node = op_alloc(profile->nodes.len + 1, sizeof *bodies->spot_of_node);
	OP_EACH (row, profile->rows) {
		uint32_t spot = number_spot(bodies, &indexes, row->image, row->offset);
		struct op_body *body = &bodies->all.at[bodies->spots.at[spot].body];
		double share =
			op_percent(row->weight,
				   profile->events.at[profile->contexts.at[row->context].event]
					   .weight) /
			100;

		bodies->spot_of_row[row - profile->rows.at] = spot;
		below[row->caller] += share;
		if (bodies->spots.at[spot].address == OP_NO_ADDRESS)
			continue;
		body->self += share;
		body->total += share;
	}
	for (size_t i = profile->nodes.len; i; i--) {
		const struct op_profile_node *node = &profile->nodes.at[i - 1];
		uint32_t spot = bodies->spot_of_node[i] =
			number_spot(bodies, &indexes, node->image, node->offset);

		/* A recursive function is counted once for each of its frames. */
		if (bodies->spots.at[spot].address != OP_NO_ADDRESS)
			bodies->all.at[bodies->spots.at[spot].body].total += below[i];
		below[node->parent] += below[i];
	}
	free(indexes.bodies.slots);
	free(indexes.spots.slots);
}

void op_bodies_deinit(struct op_bodies *bodies)
{
	OP_EACH (body, bodies->all) {
		OP_EACH (instruction, body->instructions)
			free((char *)instruction->text);
		free(body->instructions.at);
	}
	free(bodies->all.at);
	free(bodies->spots.at);
	free(bodies->spot_of_row);
	free(bodies->spot_of_node);
}

static int most_self_first(const void *a, const void *b, void *all)
{
	return OP_COMPARE(((struct op_body *)all)[*(const uint32_t *)b].self,
			  ((struct op_body *)all)[*(const uint32_t *)a].self);
}

static int most_total_first(const void *a, const void *b, void *all)
{
	return OP_COMPARE(((struct op_body *)all)[*(const uint32_t *)b].total,
			  ((struct op_body *)all)[*(const uint32_t *)a].total);
}

uint32_t *op_bodies_hottest_first(const struct op_bodies *bodies, bool by_total)
{
	uint32_t *order = op_alloc(bodies->all.len, sizeof *order);

	for (uint32_t i = 0; i < bodies->all.len; i++)
		order[i] = i;
	qsort_r(order, bodies->all.len, sizeof *order,
		by_total ? most_total_first : most_self_first, bodies->all.at);
	return order;
}

static void keep(void *context, const struct op_instruction *instruction)
{
	struct op_body *body = context;
	struct op_instruction kept = *instruction;

	kept.text = op_strdup(kept.text);
	OP_PUSH(body->instructions, kept);
}

bool op_body_disassemble(struct op_body *body, struct op_profile *profile, const char *options)
{
	if (!body->instructions.len)
		op_disassemble(op_profile_open_image(profile, body->image),
			       op_profile_place(profile, body->image, body->offset),
			       &(struct op_disassembly){ options, profile->query->naming.demangle,
							 keep, body });
	return body->instructions.len;
}

bool op_body_list_lines(struct op_bodies *bodies, uint32_t number)
{
	struct op_body *body = &bodies->all.at[number];

	OP_EACH (spot, bodies->spots)
		if (spot->body == number)
			OP_PUSH(body->instructions,
				{ .address = spot->address, .size = 1, .text = op_strdup("") });
	OP_SORT_BY_KEY(body->instructions);
	return body->instructions.len;
}

size_t op_body_instruction_at(const struct op_body *body, uint64_t address)
{
	size_t count = OP_COUNT_UP_TO(body->instructions, address);

	return count && address - body->instructions.at[count - 1].address <
				       body->instructions.at[count - 1].size
		       ? count - 1
		       : SIZE_MAX;
}

const char *op_why_no_code(struct op_profile *profile, uint32_t image)
{
	const char *problem = op_image_code_problem(op_profile_open_image(profile, image));

	if (!profile->is_named && profile->images.at[image].role == OP_REASON_MARKER)
		return "a wait is in no instruction";
	switch (profile->is_named ? OP_IMAGE_UNNAMED : profile->images.at[image].info.kind) {
	case OP_IMAGE_KERNEL:
		return "record with --vmlinux=FILE, or give the vmlinux's directory with "
		       "--image-path";
	case OP_IMAGE_JIT:
		return "only a jitdump holds generated code; a perf map has just the names";
	case OP_IMAGE_ELF:
		return problem ? problem
			       : "they are in no known function, or its CPU is not supported";
	default:
		return problem ? problem : "its code was not kept";
	}
}
