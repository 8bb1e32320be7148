/*
 * Runs at each sample, walks the user stack by the recorder's rules (rule_table.h), and attaches
 * the frames to the sample (walked.h). It never drops the sample, but the kernel takes none while
 * the CPU is in another tracing program, or in a system call on a BPF map.
 *
 * Functions that are not static are verified once, apart from their callers. They can take no
 * pointers, so each looks up this CPU's workspace.
 */
#include "bpf/programs/mappings.h"
#include "bpf/programs/step.h"
#include "bpf/programs/walked.h"

#define PF_WITHOUT_USER_STACK (0x00200000 | 0x00000010) /* Kernel threads and io_uring's. */
#define CHUNK 4096 /* The stack is read in aligned pieces of this size. */
#define PAGE 4096
#define CACHED_MAPPINGS 8
#define GENERATED_BITS 21 /* Generated code is declared in aligned parts of 2 MB. */
#define OUT_BYTES 65536
#define MOST_STEPS 32768
#define STEPS_PER_CHECK 256 /* The clock is read after each so many frames. */
#define RECENT_BITS 11
#define STEPS_AT_ONCE 12 /* More would save calls, but would take longer to verify. */

#ifdef OP_FOR_ARM64
#define ARCH (&op_arm64)
#define REGISTER_WORDS 34
#else
#define ARCH (&op_x86_64)
#define REGISTER_WORDS 21
#endif

struct task_struct {
	unsigned flags;
	__u64 start_time, self_exec_id;
	struct mm_struct *mm;
	struct task_struct *group_leader;
} RELOCATED;

/* An entry of each CPU's direct-mapped cache of short rules, which is faster than the table. */
struct recent {
	__u64 key;
	struct op_fast_rule fast;
};

struct workspace {
	struct op_walk walk; /* It comes first, so that a walk leads to its workspace. */
	__u64 mm, process_key;
	__u64 chunk_address, began_ns;
	__u64 salt; /* It changes with the table's generation, which makes `recent` stale. */
	__u64 mappings_version; /* The result of `version_of_mappings` for `mappings`. */
	__u32 rule;		/* The position of the current frame's rule. */
	__u32 count;		/* The frames so far, of which the middle ones may not be kept. */
	__u32 next_check;	/* The count at which the clock is read next. */
	__u32 mapping_count, mapping;
	bool is_over, has_miss, is_32_bit;
	__u64 size; /* How much of `out` is filled. */
	__u64 entry_registers[REGISTER_WORDS];
	struct mapping mappings[CACHED_MAPPINGS];
	struct tree_node node;
	__u64 chunk[CHUNK / 8];
	__u64 roots[OP_ROOT_FRAMES];
	struct recent recent[1 << RECENT_BITS];
	char out[OUT_BYTES + PAGE];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_rule_table);
} rules SEC(".maps");

/* The loader gives these two an entry for each CPU. A per-CPU map could not be this large. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct workspace);
} workspaces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct op_walk_totals);
} totals SEC(".maps");

static __always_inline void *of_this_cpu(void *map)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(map, &cpu);
}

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

STEP_INLINE bool peek(struct op_walk *walk, uint64_t address, uint64_t *value)
{
	struct workspace *space = (void *)walk;
	__u64 wanted = address & ~(__u64)(CHUNK - 8); /* It is aligned only if the address is. */

	if (wanted != space->chunk_address) {
		space->chunk_address = UINT64_MAX;
		if (bpf_probe_read_user(space->chunk, CHUNK, (void *)wanted))
			return false;
		space->chunk_address = wanted;
	}
	*value = space->chunk[masked(address / 8, CHUNK / 8)];
	return true;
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

/* Makes the mapping that holds the address the current one, or returns 0. */
__noinline int choose_mapping(__u64 address)
{
	LOOK_UP_MAPS;
	for (__u32 i = 0; i < CACHED_MAPPINGS && i < space->mapping_count; i++) {
		space->mapping = i;
		if (address - space->mappings[i].start <
		    space->mappings[i].end - space->mappings[i].start)
			return 1;
	}
	if (!find_mapping((void *)space->mm, address, table->page_size, &space->node,
			  &space->mappings[masked(space->mapping_count, CACHED_MAPPINGS)]))
		return 0;
	space->mapping = space->mapping_count++;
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

static __always_inline struct mapping *current_mapping(struct workspace *space)
{
	return &space->mappings[masked(space->mapping, CACHED_MAPPINGS)];
}

static __always_inline __u64 generated_key(struct workspace *space, __u64 address)
{
	return op_key_mix(op_key_mix(space->process_key, current_mapping(space)->file_key),
			  address >> GENERATED_BITS);
}

static __always_inline __u64 recent_key(struct workspace *space, __u64 address)
{
	const struct mapping *mapping = current_mapping(space);

	return space->salt + mapping->file_key + mapping->file_offset + address - mapping->start;
}

static __always_inline struct recent *recent_at(struct workspace *space, __u64 key)
{
	return &space->recent[masked(key ^ key >> RECENT_BITS, 1 << RECENT_BITS)];
}

static __always_inline bool is_in_current_mapping(struct workspace *space, __u64 address)
{
	const struct mapping *mapping = current_mapping(space);

	return address - mapping->start < mapping->end - mapping->start;
}

/* Returns whether it has set `space->rule`. */
static __always_inline bool find_rule(struct workspace *space, const struct op_rule_table *table,
				      __u64 address)
{
	if (!is_in_current_mapping(space, address) && !choose_mapping(address))
		return false;
	const struct mapping *mapping = current_mapping(space);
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
static __always_inline void put_frame(struct workspace *space, const struct op_rule_table *table,
				      __u32 number, __u64 address)
{
	__u64 *slot = number < table->depth
			      ? out_at(space, sizeof(struct op_walked) + 8ULL * number)
			      : &space->roots[masked(number, OP_ROOT_FRAMES)];

	*slot = address;
}

/* Notes the current frame and moves to its caller. Returns 0 when the walk is over. */
__noinline int take_step(void)
{
	LOOK_UP_MAPS;
	struct op_walk *walk = &space->walk;
	__u64 address = op_walk_address(walk);

	put_frame(space, table, space->count++, address ? address : 1); /* 0 would be a gap. */
	space->is_over = space->has_miss = !find_rule(space, table, address);
	if (space->has_miss)
		return 0;
	const struct op_rule *rule = current_rule(space, table);

	if (step_fast(walk, ARCH, &rule->fast))
		return 1;
	space->is_over = !take_slow_step();
	if (rule->kind == OP_RULE_SWITCH_PAST && !space->is_over)
		put_frame(space, table, space->count++, 0);
	if (rule->kind == OP_RULE_BEFORE_ENTRY)
		put_frame(space, table, space->count - 1, op_walk_address(walk));
	return !space->is_over;
}

/* Takes steps while their rules are recent and short, and then one of any kind. Returns 0 to stop.
 */
__noinline int take_steps(void)
{
	LOOK_UP_MAPS;
	if (space->count >= space->next_check) {
		space->next_check += STEPS_PER_CHECK;
		if (space->count >= MOST_STEPS ||
		    bpf_ktime_get_ns() - space->began_ns > table->most_ns)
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
		put_frame(space, table, space->count++, address);
	}
	return 1;
}

static long loop_step(__u32 round, void *unused)
{
	(void)round, (void)unused;
	return !take_steps();
}

/* Takes the registers that were saved on entry from user mode, which have no skid. */
static __always_inline void set_registers(struct workspace *space)
{
	const __u64 *saved = space->entry_registers;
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
#pragma unroll
	for (int i = 0; i <= 16; i++)
		walk->registers[i] = saved[of_64[i]];
	if (space->is_32_bit) {
#pragma unroll
		for (int i = 0; i <= 8; i++)
			walk->registers[i] = (__u32)saved[of_32[i]];
	}
	walk->known = space->is_32_bit ? OP_BITS(0, 8) : OP_BITS(0, 16);
	walk->pc = saved[IP];
	walk->stack_address = saved[SP];
#endif
}

/* With no steps, or in a 32-bit process, the whole stack is left to the recorder. */
__noinline int walk_stack(int is_thorough, __u32 most_steps)
{
	LOOK_UP_MAPS;
	struct op_walk *walk = &space->walk;

	set_registers(space);
	walk->pc_is_exact = true;
	walk->sp_is_lower_bound = walk->has_skipped = walk->must_repeat = false;
	walk->is_thorough = is_thorough;
	walk->beyond_copy = OP_CUT_NO_STACK;
	space->chunk_address = UINT64_MAX;
	space->count = 0;
	space->next_check = STEPS_PER_CHECK;
	space->is_over = space->has_miss = space->is_32_bit || !most_steps;
	if (space->is_over)
		put_frame(space, table, space->count++, walk->pc);
	else
		bpf_loop(most_steps, loop_step, NULL, 0);
	if (!space->is_over)
		walk->cut = OP_CUT_DEPTH;
	return 0;
}

static long add_root(__u32 round, void *unused)
{
	(void)unused;
	LOOK_UP_MAPS;
	__u32 number = space->count - OP_ROOT_FRAMES + round;

	if (number < table->depth || number >= space->count)
		return 0;
	*(__u64 *)out_at(space, space->size) = space->roots[masked(number, OP_ROOT_FRAMES)];
	space->size += 8;
	return 0;
}

static long add_to_chain(__u32 round, void *unused)
{
	(void)unused;
	LOOK_UP_MAPS;
	struct op_miss *miss = out_at(space, space->size);
	uint64_t *record = space->walk.values;

	if (space->is_32_bit || bpf_probe_read_user(record, 16, (void *)record[0]))
		record[1] = 0;
	miss->chain[masked(round, OP_CHAINED_FRAMES)] = record[1];
	return !record[1];
}

static __always_inline struct op_miss *miss_of(struct workspace *space)
{
	return out_at(space, ((struct op_walked *)space->out)->size_without_stack -
				     sizeof(struct op_miss));
}

/* The stack is copied a page at a time, so that one unreadable page only ends the copy. */
static long copy_page(__u32 round, void *unused)
{
	(void)round, (void)unused;
	LOOK_UP_MAPS;
	struct op_walked *head = (void *)space->out;
	__u64 copied = space->size - head->size_without_stack,
	      address = space->walk.stack_address + copied;
	__u64 size = PAGE - address % PAGE, left = table->stack_bytes - copied;

	left = left < OP_MOST_ATTACHED - space->size ? left : OP_MOST_ATTACHED - space->size;
	size = size < left ? size : left;
	miss_of(space)->is_copy_full = !size;
	if (!size || bpf_probe_read_user(&space->out[masked(space->size, OUT_BYTES)],
					 masked(size - 1, PAGE) + 1, (void *)address))
		return 1;
	space->size += size;
	return 0;
}

__noinline int add_miss(void)
{
	LOOK_UP_MAPS;
	struct op_walk *walk = &space->walk;
	struct op_miss *miss = out_at(space, space->size);
	__u64 address = op_walk_address(walk);

	miss->file_key = miss->generated_key = 0;
	if (!space->is_32_bit && choose_mapping(address)) {
		const struct mapping *mapping = current_mapping(space);

		miss->file_key = mapping->file_key;
		miss->file_offset = address - mapping->start + mapping->file_offset;
		miss->file_check = mapping->file_check;
		miss->generated_key = generated_key(space, address);
	}
	for (int i = 0; i < OP_REGISTER_COUNT; i++)
		miss->registers[i] = walk->registers[i];
	miss->known = walk->known & OP_BITS(0, OP_REGISTER_COUNT - 1);
	miss->pc_is_exact = walk->pc_is_exact;
	miss->sp_is_lower_bound = walk->sp_is_lower_bound;
	miss->is_32_bit = space->is_32_bit;
	walk->values[0] = walk->registers[ARCH->fp];
	bpf_loop(OP_CHAINED_FRAMES, add_to_chain, NULL, 0);
	((struct op_walked *)space->out)->size_without_stack = space->size += sizeof *miss;
	if (!space->is_32_bit)
		walk->stack_address = walk->registers[ARCH->sp];
	/* A thread that faults on a new page of its stack has nothing there yet. */
	miss->copy_address = walk->stack_address;
	if (bpf_probe_read_user(walk->values, 1, (void *)walk->stack_address))
		miss->copy_address = walk->stack_address =
			(walk->stack_address | (table->page_size - 1)) + 1;
	bpf_loop(OUT_BYTES / PAGE + 2, copy_page, NULL, 0);
	return 0;
}

static __always_inline void walk_task(struct workspace *space, const struct op_rule_table *table,
				      struct task_struct *task)
{
	__u32 generation = *(const volatile __u32 *)&table->generation;

	space->process_key = op_key_mix(op_key_mix(space->mm, task->group_leader->start_time),
					task->self_exec_id);
	space->salt = op_key_mix(1, generation);
	__u64 version = version_of_mappings((void *)space->mm, space->process_key);

	if (!version || version != space->mappings_version) {
		space->mapping_count = space->mapping = 0;
		space->mappings[0].start = space->mappings[0].end = 0;
	}
	space->mappings_version = version;
	walk_stack(false, MOST_STEPS);
	/* The recorder may need any register to carry on from a missing rule, but a long walk has
	 * no time to repeat. */
	if (space->walk.must_repeat ||
	    (space->has_miss && space->walk.has_skipped && space->count < STEPS_PER_CHECK))
		walk_stack(true, MOST_STEPS);
	if (generation != *(const volatile __u32 *)&table->generation)
		walk_stack(true, 0);
}

SEC("perf_event")
int on_sample(void *context)
{
	__u64 began_ns = bpf_ktime_get_ns();
	struct workspace *space = of_this_cpu(&workspaces);
	struct op_walk_totals *sums = of_this_cpu(&totals);
	const struct op_rule_table *table = only_entry(&rules);
	struct task_struct *task = bpf_get_current_task_btf();

	if (!space || !sums || !table)
		return 1;
	space->began_ns = began_ns;
	space->count = space->has_miss = 0;
	space->walk.cut = table->one_in > 1 && bpf_get_prandom_u32() % table->one_in ? OP_CUT_BUDGET
										     : OP_WHOLE;
	bpf_core_read(&space->mm, sizeof space->mm, &task->mm);
	if (!space->walk.cut && space->mm && !(task->flags & PF_WITHOUT_USER_STACK) &&
	    !bpf_probe_read_kernel(space->entry_registers, sizeof space->entry_registers,
				   (void *)bpf_task_pt_regs(task)))
		walk_task(space, table, task);
	space->size = sizeof(struct op_walked) +
		      8ULL * (space->count < table->depth ? space->count : table->depth);
	if (space->count > table->depth)
		bpf_loop(OP_ROOT_FRAMES, add_root, NULL, 0);
	struct op_walked *head = (void *)space->out;

	*head = (struct op_walked){ space->size, (space->size - sizeof *head) / 8, space->walk.cut,
				    space->has_miss };
	if (space->has_miss)
		add_miss();
	/* If the ring has no room for the stack, the recorder can still learn the rule. */
	if (bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, space->out,
				  masked(space->size, OUT_BYTES) & ~7) &&
	    space->has_miss) {
		miss_of(space)->is_copy_full = true;
		bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, space->out,
				      masked(head->size_without_stack, OUT_BYTES));
	}
	sums->walks += space->count != 0;
	sums->misses += space->has_miss;
	sums->cpu_ns += bpf_ktime_get_ns() - began_ns;
	return 1;
}
