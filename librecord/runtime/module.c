#include "librecord/runtime/module.h"

#define LARGEST_LOOP OP_MIB
#define LEAST_JUMPS 4 /* Bytes that only look like a jump seldom agree so often on a function. */

#define ADDRESS_OF(name) &op_##name,
const struct op_runtime *const op_runtimes[OP_RUNTIME_COUNT] = { OP_EACH_RUNTIME(ADDRESS_OF) };

static struct op_extent function_around(const struct op_exports *file, uint64_t elf_vaddr)
{
	return (struct op_extent){ op_fde_table_previous(&file->functions, elf_vaddr),
				   op_fde_table_next(&file->functions, elf_vaddr) };
}

struct op_extent op_take_busiest(const struct op_exports *file, struct op_addresses *addresses,
				 size_t least)
{
	struct op_extent best = { 0 }, function = { 0 };
	size_t count = 0, kept = 0;
	uint64_t last = 0;

	OP_SORT_BY_KEY(*addresses);
	OP_EACH (address, *addresses) {
		if (*address >= function.end) {
			function = function_around(file, *address);
			count = 0;
		}
		count += *address != function.start && *address != last;
		last = *address;
		if (count >= least && function.start &&
		    function.end - function.start <= LARGEST_LOOP) {
			best = function;
			least = count;
		}
	}
	OP_EACH (address, *addresses)
		if (*address < best.start || *address >= best.end)
			addresses->at[kept++] = *address;
	addresses->len = kept;
	return best;
}

/* A cold part has no symbol in a stripped file, but the function jumps into the middle of it. */
void op_find_hosts(const struct op_exports *file, struct op_extent function, struct op_build *build)
{
	OP_AUTO_FREE struct op_buffer code = { 0 };
	OP_AUTO_FREE struct op_addresses targets = { 0 };

	build->hosts[0] = function;
	op_exports_bytes(file, function.start, OP_MIN(function.end - function.start, LARGEST_LOOP),
			 &code);
	for (size_t at = 1; at < code.len; at++) {
		struct op_cursor in = op_cursor_from(op_buffer_cursor(&code), at + 1);
		uint64_t target =
			function.start + at + 5 + (uint64_t)(int64_t)(int32_t)op_take_u32(&in);

		if ((code.at[at] == 0xe9 || (code.at[at - 1] == 0x0f && code.at[at] >> 4 == 8)) &&
		    (target < function.start || target >= function.end))
			OP_PUSH(targets, target);
	}
	for (size_t i = 1; i < OP_MOST_HOSTS; i++)
		build->hosts[i] = op_take_busiest(file, &targets, LEAST_JUMPS);
}
