/* Walks the sampled thread's user stack by the recorder's rules (rule_table.h). */
#pragma once

#include "bpf/programs/interpreters.h"

#define GENERATED_BITS 21 /* Generated code is declared in aligned parts of 2 MB. */
#define MOST_STEPS 32768
#define STEPS_PER_CHECK 256    /* The clock is read after each so many frames. */
#define STEPS_AT_ONCE 12       /* More would save calls, but would take longer to verify. */
#define STEPS_TO_LEAF 4	       /* Generated stubs may come before a flat profile's script frame. */
#define LEAST_SCRIPT_NS 200000 /* Functions that are met for the first time take long to read. */

/* Declares `space` and `table`, or returns 0. */
#define LOOK_UP_MAPS                                                                               \
	struct workspace *space = of_this_cpu(&workspaces);                                        \
	const struct op_rule_table *table = only_entry(&rules);                                    \
	if (!space || !table)                                                                      \
	return 0

static __always_inline void *out_at(struct workspace *space, __u64 offset)
{
	return &space->out[masked(offset, OUT_BYTES) & ~7];
}

static __always_inline const struct op_rule *current_rule(const struct workspace *space,
							  const struct op_rule_table *table)
{
	return (const void *)&table->pool[masked(space->rule, OP_POOL_WORDS)];
}

__noinline int evaluate_at(unsigned i)
{
	LOOK_UP_MAPS;
	return evaluate(&space->walk,
			&current_rule(space, table)->cfa[masked(i, OP_MOST_CFA_STEPS)]);
}

__noinline int find_saved_at(unsigned i)
{
	LOOK_UP_MAPS;
	find_saved(&space->walk, ARCH,
		   current_rule(space, table)->saved + masked(i, OP_WALK_SLOTS));
	return 0;
}

static __always_inline bool evaluate_entry(struct op_walk *walk, const struct op_rule *rule,
					   unsigned i)
{
	(void)walk, (void)rule;
	return evaluate_at(i);
}

static __always_inline void find_saved_entry(struct op_walk *walk, const struct op_rule *rule,
					     unsigned i)
{
	(void)walk, (void)rule;
	find_saved_at(i);
}

__noinline int take_slow_step(void)
{
	LOOK_UP_MAPS;
	return step_slowly(&space->walk, ARCH, current_rule(space, table));
}

static __always_inline bool holds(const struct op_kernel_mapping *mapping, __u64 address)
{
	return address - mapping->start < mapping->end - mapping->start;
}

/* Makes the mapping that holds the address the current one, or returns 0. */
__noinline int choose_mapping(__u64 address)
{
	LOOK_UP_MAPS;
	for (__u32 i = 0; i < CACHED_MAPPINGS && i < space->mapping_count; i++) {
		space->mapping = i;
		if (holds(&space->mappings[i], address))
			return 1;
	}
	if (!look_up_mapping(space, table->page_size, address,
			     &space->mappings[masked(space->mapping_count, CACHED_MAPPINGS)]))
		return 0;
	space->mapping = space->mapping_count++;
	if (!HAS_READER)
		notice_interpreter();
	return 1;
}

/* Returns the position of the rule for an offset in the span with this key, or 0. */
__noinline int search_span(__u64 key, __u64 offset)
{
	const struct op_rule_table *table = only_entry(&rules);
	__u32 position = table ? op_table_find(table, key) : 0;

	if (!position)
		return 0;
	const __u32 *rows = (const void *)&table->pool[masked(position, OP_POOL_WORDS) + 1];
	__u64 count = rows[0], limit = (offset + 1) << OP_POOL_BITS, row = 1;

	/* This binary search has no branch on the data, so the verifier has few paths to follow. */
	for (int round = 0; round < 9 && count > 1; round++) {
		__u64 half = count / 2,
		      is_before = (rows[masked(row + half, OP_RULE_SPAN)] - limit) >> 63;

		barrier_var(is_before);
		row += half & -is_before;
		count -= half;
	}
	return (int)(rows[masked(row, OP_RULE_SPAN)] % OP_POOL_WORDS);
}

static __always_inline __u64 generated_key(struct workspace *space, __u64 address)
{
	return op_key_mix(op_key_mix(space->thread.process_key, current_mapping(space)->file_key),
			  address >> GENERATED_BITS);
}

static __always_inline __u64 recent_key(struct workspace *space, __u64 address)
{
	const struct op_kernel_mapping *mapping = current_mapping(space);

	return space->salt + mapping->file_key + mapping->file_offset + address - mapping->start;
}

static __always_inline struct recent *recent_at(struct workspace *space, __u64 key)
{
	return &space->recent[masked(key ^ key >> RECENT_BITS, 1 << RECENT_BITS)];
}

static __always_inline bool is_in_current_mapping(struct workspace *space, __u64 address)
{
	return holds(current_mapping(space), address);
}

/* Returns whether it has set `space->rule`. The current mapping holds the address. */
static __always_inline bool find_rule(struct workspace *space, const struct op_rule_table *table,
				      __u64 address)
{
	const struct op_kernel_mapping *mapping = current_mapping(space);
	__u64 offset = address - mapping->start + mapping->file_offset,
	      key = recent_key(space, address);

	space->rule = mapping->file_key ? search_span(op_span_key(mapping->file_key, offset),
						      offset % OP_RULE_SPAN)
					: 0;
	if (!space->rule)
		space->rule = search_span(generated_key(space, address), 0);
	else if (!space->walk.pc_is_exact) /* Short rules serve only return addresses. */
		*recent_at(space, key) = (struct recent){ key, current_rule(space, table)->fast };
	return space->rule;
}

/* The innermost frames go straight to the output, and the rest take turns in `roots`. */
static __always_inline void put_frame(struct workspace *space, __u32 number, __u64 address)
{
	__u64 *slot = number < space->depth
			      ? out_at(space, sizeof(struct op_walked) + 8ULL * number)
			      : &space->roots[masked(number, OP_ROOT_FRAMES)];

	*slot = address;
}

/* Moves to the caller of a frame in the current mapping. Returns 0 when the walk is over. */
static __always_inline int step_by_rule(struct workspace *space, const struct op_rule_table *table)
{
	struct op_walk *walk = &space->walk;

	space->is_over = space->has_miss = !find_rule(space, table, op_walk_address(walk));
	if (space->has_miss)
		return 0;
	const struct op_rule *rule = current_rule(space, table);

	if (step_fast(walk, ARCH, &rule->fast))
		return 1;
	space->is_over = !take_slow_step();
	if (rule->kind == OP_RULE_SWITCH_PAST && !space->is_over)
		put_frame(space, space->count++, 0);
	if (rule->kind == OP_RULE_BEFORE_ENTRY)
		put_frame(space, space->count - 1, op_walk_address(walk));
	return !space->is_over;
}

/* Notes the current frame and moves to its caller, unless a reader should. Returns 0 to stop. */
__noinline int take_step(void)
{
	LOOK_UP_MAPS;
	__u64 address = op_walk_address(&space->walk);

	if (!space->is_at_generated) {
		put_frame(space, space->count++, address ? address : 1); /* 0 would be a gap. */
		space->is_over = space->has_miss =
			!is_in_current_mapping(space, address) && !choose_mapping(address);
		space->is_at_generated = !space->is_over && is_generated(space);
		if (space->is_over || space->is_at_generated)
			return !space->is_over;
	}
	space->is_at_generated = false;
	return step_by_rule(space, table);
}

/*
 * Takes steps while their rules are recent and short, and then one of any kind. Returns 0 to stop.
 */
__noinline int take_steps(void)
{
	LOOK_UP_MAPS;
	if (space->count >= space->next_check) {
		space->next_check += STEPS_PER_CHECK;
		if (space->count >= MOST_STEPS ||
		    bpf_ktime_get_ns() - space->began_ns > space->most_ns)
			return 0;
	}
	if (!is_in_current_mapping(space, op_walk_address(&space->walk)))
		choose_mapping(op_walk_address(&space->walk));
	for (int i = 0; i < STEPS_AT_ONCE; i++) {
		__u64 address = op_walk_address(&space->walk), key = recent_key(space, address);
		const struct recent *recent = recent_at(space, key);

		if (!is_in_current_mapping(space, address))
			return i ? 1 : take_step();
		if (!current_mapping(space)->file_key || recent->key != key ||
		    !step_fast(&space->walk, ARCH, &recent->fast))
			return take_step();
		put_frame(space, space->count++, address);
	}
	return 1;
}

static long loop_step(__u32 round, void *unused)
{
	(void)round, (void)unused;
	if (!take_steps())
		return 1;
	struct workspace *space = HAS_READER ? of_this_cpu(&workspaces) : NULL;

	if (!space || !space->is_at_generated)
		return 0;
	int step = step_generated();

	if (step == OP_NOT_MINE)
		return (long)masked(!take_step(), 2); /* The verifier must see 0 or 1. */
	space->is_at_generated = false;
	return space->is_over = step != OP_STEPPED;
}

/* Takes the registers that were saved on entry from user mode, which have no skid. */
static __always_inline void set_registers(struct workspace *space)
{
	const uint64_t *saved = space->thread.registers;
	struct op_walk *walk = &space->walk;

#ifdef OP_FOR_ARM64
	for (int i = 0; i < OP_REGISTER_COUNT; i++)
		walk->registers[i] = saved[i];
	walk->known = OP_BITS(0, 32);
	walk->pc = saved[32];
	walk->stack_address = saved[31];
	space->is_32_bit = saved[33] & 0x10;
#else
	enum { R15, R14, R13, R12, BP, BX, R11, R10, R9, R8, AX, CX, DX, SI, DI, IP = 16, CS };
	enum { SP = 19 };
	const int of_64[] = { AX, DX,  CX,  BX,	 SI,  DI,  BP,	SP, R8,
			      R9, R10, R11, R12, R13, R14, R15, IP };
	const int of_32[] = { AX, CX, DX, BX, SP, BP, SI, DI, IP };

	space->is_32_bit = (saved[CS] & 0xffff) == 0x23;
	UNROLLED
	for (int i = 0; i <= 16; i++)
		walk->registers[i] = saved[of_64[i]];
	if (space->is_32_bit) {
		UNROLLED
		for (int i = 0; i <= 8; i++)
			walk->registers[i] = (__u32)saved[of_32[i]];
	}
	walk->known = space->is_32_bit ? OP_BITS(0, 8) : OP_BITS(0, 16);
	walk->pc = saved[IP];
	walk->stack_address = saved[SP];
#endif
}

static __always_inline void begin_walk(struct workspace *space, bool is_thorough)
{
	struct op_walk *walk = &space->walk;

	set_registers(space);
	walk->pc_is_exact = true;
	walk->sp_is_lower_bound = walk->has_skipped = walk->must_repeat = false;
	walk->is_thorough = is_thorough;
	walk->beyond_copy = OP_CUT_NO_STACK;
	space->chunk_address = UINT64_MAX;
	space->count = space->script.head.count = space->script.head.is_cut = 0;
	space->next_check = STEPS_PER_CHECK;
	space->is_at_generated = false;
}

enum manner { QUICKLY, THOROUGHLY, NOT_AT_ALL };

/* With NOT_AT_ALL, or in a 32-bit process, the whole stack is left to the recorder. */
__noinline int walk_stack(enum manner manner)
{
	LOOK_UP_MAPS;
	begin_walk(space, manner != QUICKLY);
	space->is_over = space->has_miss = space->is_32_bit || manner == NOT_AT_ALL;
	if (space->is_over)
		put_frame(space, space->count++, space->walk.pc);
	else
		bpf_loop(MOST_STEPS, loop_step, NULL, 0);
	if (!space->is_over)
		space->walk.cut = OP_CUT_DEPTH;
	return 0;
}

/* Takes a step for the sake of script frames alone. Native code is crossed by frame pointers. */
static long step_past_miss(__u32 round, void *unused)
{
	(void)round, (void)unused;
	LOOK_UP_MAPS;
	__u64 address = op_walk_address(&space->walk);

	space->script.head.is_cut |= bpf_ktime_get_ns() > space->script.deadline_ns;
	if (space->script.head.is_cut ||
	    (!is_in_current_mapping(space, address) && !choose_mapping(address)))
		return 1;
	int step = is_generated(space) ? step_generated() : OP_NOT_MINE;

	return step == OP_NOT_MINE ? !step_by_frame_pointer(&space->walk, ARCH, false)
				   : step != OP_STEPPED;
}

/* Finds the script frames beyond a missing rule, and leaves the walk where it was. */
__noinline int walk_past_miss(void)
{
	LOOK_UP_MAPS;
	struct op_walk *walk = &space->walk;
	__u64 pc = walk->pc, known = walk->known, sp = walk->registers[ARCH->sp],
	      fp = walk->registers[ARCH->fp];
	bool pc_is_exact = walk->pc_is_exact;

	bpf_loop(OP_MOST_SCRIPT_FRAMES, step_past_miss, NULL, 0);
	walk->pc = walk->registers[ARCH->return_address] = pc;
	walk->known = known;
	walk->registers[ARCH->sp] = sp;
	walk->registers[ARCH->fp] = fp;
	walk->pc_is_exact = pc_is_exact;
	return 0;
}

static long step_to_leaf(__u32 round, void *unused)
{
	(void)round, (void)unused;
	LOOK_UP_MAPS;
	__u64 address = op_walk_address(&space->walk);

	return (!is_in_current_mapping(space, address) && !choose_mapping(address)) ||
	       !is_generated(space) || step_generated() != OP_STEPPED || space->script.head.count;
}

/* Prepares for the thread in `space`. `version` is that of its mappings, or 0 if it is unknown. */
static __always_inline void begin_task(struct workspace *space, __u64 version)
{
	if (!version || version != space->mappings_version) {
		space->mapping_count = space->mapping = 0;
		space->mappings[0].start = space->mappings[0].end = 0;
	}
	space->mappings_version = version;
	find_interpreter();
}

static __always_inline void walk_task(struct workspace *space, const struct op_rule_table *table,
				      __u64 most_ns)
{
	__u32 generation = *(const volatile __u32 *)&table->generation;

	space->salt = op_key_mix(1, generation);
	space->most_ns = most_ns;
	space->depth = table->depth;
	if (HAS_READER)
		begin_script(space, most_ns > LEAST_SCRIPT_NS ? most_ns : LEAST_SCRIPT_NS);
	if (!table->depth || space->is_thinned) {
		begin_walk(space, false);
		bpf_loop(STEPS_TO_LEAF, step_to_leaf, NULL, 0);
		space->script.most_frames = 1;
		space->walk.cut = OP_CUT_BUDGET;
		return;
	}
	if (HAS_READER && space->depth < OP_LEAST_NATIVE_DEPTH)
		space->depth = OP_LEAST_NATIVE_DEPTH;
	walk_stack(QUICKLY);
	/*
	 * The recorder may need any register to carry on from a missing rule, but a long walk has
	 * no time to repeat.
	 */
	if (space->walk.must_repeat ||
	    (space->has_miss && space->walk.has_skipped && space->count < STEPS_PER_CHECK))
		walk_stack(THOROUGHLY);
	if (generation != *(const volatile __u32 *)&table->generation)
		walk_stack(NOT_AT_ALL);
	if (HAS_READER && space->has_miss && space->script.interpreter.frames != OP_ON_HEAP)
		walk_past_miss();
}
