#include "libdb/format/economy.h"

#include "libutil/text.h"

char *op_describe_economies(uint32_t economies)
{
	static const char *const phrases[] = {
		"copies of binaries postponed",
		"new processes noticed later",
		"no new unwind rules",
		"short stack copies",
		"stacks of only some samples",
		"a lower rate",
		"resources (memory, I/O or waits) watched part of the time",
	};
	OP_AUTO_LIST struct op_list chosen = { 0 };

	for (size_t bit = 0; bit < OP_LEN(phrases); bit++)
		if (economies >> bit & 1)
			op_list_add(&chosen, phrases[bit]);
	if (economies >> OP_LEN(phrases))
		op_list_add(&chosen, "savings that this release does not know");
	return op_list_join(&chosen, ", ");
}
