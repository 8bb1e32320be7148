#include "libutil/forks.h"

void op_forks_grow(struct op_forks *forks)
{
	OP_AUTO_FREE struct op_forks old = *forks;

	forks->cap = OP_MAX(2 * old.cap, 64);
	forks->slots = op_alloc(forks->cap, sizeof *forks->slots);
	for (size_t i = 0; i < old.cap; i++) {
		size_t at = old.slots[i].hash;

		if (!old.slots[i].number)
			continue;
		while (forks->slots[at & (forks->cap - 1)].number)
			at++;
		forks->slots[at & (forks->cap - 1)] = old.slots[i];
	}
}
