/*
 * Finds the machine code in which a profile's samples and call sites lie, for views that show
 * instructions.
 *
 * A body is one compiled copy of a function. A symbol has one body unless a JIT compiled it again,
 * and an inlined function has none of its own. A spot is a distinct place at which a row or a node
 * of the profile lies.
 */
#pragma once

#include "libimage/disassemble.h"
#include "libpp/model/profile.h"

struct op_body {
	/*
	 * The first three members are the key, and are hashed as bytes: the body's first address or
	 * 0, its raw name or NULL, and the profile's symbol for it.
	 */
	uint64_t start;
	const char *name;
	uint64_t symbol;

	/*
	 * The place at which the body was first met: an entry of the profile's images, and an
	 * offset.
	 */
	uint32_t image;
	uint64_t offset;
	/*
	 * The body's share of the weight, without and with its callees. Each is a fraction of one,
	 * summed over the events. Recursion inflates `total`.
	 */
	double self, total;
	/* It is empty until `op_body_disassemble`. The body owns the texts. */
	OP_VEC(struct op_instruction) instructions;
};

struct op_spot {
	/* The place, which is the key. */
	uint64_t offset, image;
	/* The place's address, as `op_image_address` gives it. */
	uint64_t address;
	/* A position in the `all` of `op_bodies`. */
	uint32_t body;
};

/* All the bodies of a profile, which is borrowed. A zeroed structure is empty. */
struct op_bodies {
	struct op_profile *profile;
	OP_VEC(struct op_body) all;
	OP_VEC(struct op_spot) spots;
	/*
	 * The spot of each of the profile's rows, and of each node by its number, counted from 1.
	 */
	uint32_t *spot_of_row, *spot_of_node;
};

/* Fills in zeroed `bodies` from the profile's rows and nodes. */
void op_bodies_find(struct op_bodies *bodies, struct op_profile *profile);
void op_bodies_deinit(struct op_bodies *bodies);
/*
 * Returns the numbers of all the bodies, hottest first by `self` or by `total`. The caller frees
 * the array.
 */
uint32_t *op_bodies_hottest_first(const struct op_bodies *bodies, bool by_total);

/*
 * Fills in the body's instructions unless it has them already. Returns false if its code is
 * unavailable. `options` are as for objdump -M, and may be NULL.
 */
bool op_body_disassemble(struct op_body *body, struct op_profile *profile, const char *options);
/* Returns the position of the instruction that holds an address, or SIZE_MAX if none does. */
size_t op_body_instruction_at(const struct op_body *body, uint64_t address);
/* Says why an image's samples cannot be disassembled, or what would help. The text is borrowed. */
const char *op_why_no_code(struct op_profile *profile, uint32_t image);
/* Gives a script's function an empty instruction for each sampled line, whose address is that line.
 */
bool op_body_list_lines(struct op_bodies *bodies, uint32_t number);

static inline bool op_body_is_script(const struct op_body *body, const struct op_profile *profile)
{
	return profile->images.at[body->image].role == OP_SCRIPT_FUNCTION;
}
