/*
 * The runs of machine code that a profile's samples and stacks lie in. A symbol has one body,
 * unless a JIT compiled it again; an inlined function has none of its own.
 */
#pragma once

#include "libimage/disassemble.h"
#include "libpp/model/profile.h"

struct op_body {
	uint64_t start;
	const char *name;
	uint64_t symbol;

	uint32_t image; /* the entry and offset at which it was first met */
	uint64_t offset;
	double self, total; /* shares of one, added over the events */
	OP_VEC(struct op_instruction)
	instructions; /* after `op_body_disassemble`; it owns the texts */
};

struct op_spot {
	uint64_t offset, image;
	uint64_t address;
	uint32_t body;
};

/* Zeroed is empty. */
struct op_bodies {
	struct op_profile *profile;
	OP_VEC(struct op_body) all;
	OP_VEC(struct op_spot) spots;
	uint32_t *spot_of_row, *spot_of_node; /* nodes count from 1 */
};

void op_bodies_find(struct op_bodies *bodies, struct op_profile *profile);
void op_bodies_deinit(struct op_bodies *bodies);
/*
 * The numbers of all, by their own samples or with those of their callees. The caller frees them.
 */
uint32_t *op_bodies_hottest_first(const struct op_bodies *bodies, bool by_total);

/* False if its code is not to be had. `options` are as for objdump -M, and may be NULL. */
bool op_body_disassemble(struct op_body *body, struct op_profile *profile, const char *options);
/* The number of the instruction that an address is in, or SIZE_MAX. */
size_t op_body_instruction_at(const struct op_body *body, uint64_t address);
const char *op_why_no_code(struct op_profile *profile, uint32_t image);
