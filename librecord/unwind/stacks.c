#include "librecord/unwind/stacks.h"

#include "libpmu/events/machine.h"
#include "librecord/unwind/unwind.h"

#include <elf.h>

#define USUAL_CHAIN_LIMIT 127	     /* The default of the sysctl kernel.perf_event_max_stack. */
#define LOOKAHEAD_BYTES (2 * OP_KIB) /* This much of a stack holds some ten frames. */

struct op_unfinished {
	struct op_record record; /* Its call chain, registers and stack point into `bytes`. */
	struct op_space space;	 /* The mappings at the time of the sample. */
	uint64_t born_ns;	 /* It tells the process from a later one with the same PID. */
	struct op_frame awaited; /* Its rule is pending. `space` keeps its object alive. */
	size_t size;
	uint8_t bytes[];
};

struct op_stacks {
	struct op_processes *processes;
	struct op_rules *rules;
	/* These describe 64-bit and 32-bit processes. Each is NULL if it cannot be unwound. */
	const struct op_arch *arch, *arch_32;
	size_t depth;	    /* The most frames that the user asked for. */
	size_t chain_limit; /* The kernel cuts a call chain at this many addresses. */
	uint32_t economies; /* A set of enum op_economy. */
	bool limits_waits;  /* See `op_stacks_limit_waits`. */

	/*
	 * These fields hold the stack that is being built. `frames[0]` is unused: it stands for the
	 * sampled address, which counts toward the depth.
	 */
	struct op_process *process; /* It is NULL if an unfinished stack's process is gone. */
	const struct op_unfinished *unfinished; /* It is NULL for a new sample. */
	const struct op_record *record;
	enum op_on_miss on_miss;
	uint64_t asked;		 /* What `op_rules_asked` returned after the last look ahead. */
	struct op_frame awaited; /* Its object is NULL unless the walk stopped at a pending rule. */
	size_t count;
	enum op_cut cut;
	struct op_frame frames[OP_MOST_DEPTH];
};

struct op_stacks *op_stacks_new(struct op_processes *processes, const struct op_header *header,
				const struct op_notes *notes)
{
	struct op_stacks *stacks = OP_NEW(struct op_stacks);
	const char *arch = header->machine.arch;

	stacks->processes = processes;
	stacks->rules = op_rules_new(processes->files->images_dir, notes);
	stacks->depth = OP_MIN(header->stack_depth, OP_MOST_DEPTH);
	stacks->chain_limit =
		processes->files->import
			? USUAL_CHAIN_LIMIT
			: (size_t)op_kernel_setting("perf_event_max_stack", USUAL_CHAIN_LIMIT);
	stacks->arch = op_arch_of(!strcmp(arch, "x86_64")    ? EM_X86_64
				  : !strcmp(arch, "aarch64") ? EM_AARCH64
							     : EM_NONE);
	stacks->arch_32 =
		op_arch_of(op_ends_with(arch, "86") || !strcmp(arch, "x86_64") ? EM_386 : EM_NONE);
	return stacks;
}

void op_stacks_free(struct op_stacks *stacks)
{
	if (!stacks)
		return;
	op_rules_free(stacks->rules);
	free(stacks);
}

/*
 * Adds a caller, or cuts the stack and returns false. An unmapped address cannot be a caller, and
 * the addresses after it cannot be trusted either.
 */
static bool push(struct op_stacks *stacks, struct op_frame frame)
{
	if (stacks->count == stacks->depth || !frame.object) {
		stacks->cut = frame.object ? OP_CUT_DEPTH : OP_CUT_NO_RULE;
		return false;
	}
	stacks->frames[stacks->count++] = frame;
	return true;
}

static struct op_frame place_kernel(const struct op_stacks *stacks, uint64_t address)
{
	struct op_frame frame =
		op_kernel_place(stacks->processes->kernel, address, stacks->record->time_ns);

	if (!frame.object)
		return (struct op_frame){ stacks->processes->unmapped, 0 };
	op_image_store_keep(stacks->processes->files->store, frame.object, OP_KEEP_IN_TURN);
	return frame;
}

static const struct op_space *space_of(const struct op_stacks *stacks)
{
	return stacks->unfinished ? &stacks->unfinished->space : &stacks->process->space;
}

/* Places a frame of an unfinished stack. Its process may have changed or ended since the sample. */
static struct op_frame place_late(const struct op_stacks *stacks, uint64_t address)
{
	const struct op_record *record = stacks->record;
	const struct op_mapping *then = op_space_find(&stacks->unfinished->space, address);
	const struct op_mapping *now =
		stacks->process ? op_space_find(&stacks->process->space, address) : NULL;

	if (!then || record->time_ns < then->since_ns)
		return (struct op_frame){ 0 };
	if (now && now->since_ns <= record->time_ns &&
	    (now->object == then->object || (then->may_be_copy && !now->object)) &&
	    (!now->object || op_mapping_offset(now, address) == op_mapping_offset(then, address)))
		return op_process_place(stacks->processes, stacks->process, record, address);
	if (!then->object || then->may_be_copy)
		return (struct op_frame){ 0 };
	if (!then->object->wanted)
		op_files_keep(stacks->processes->files, then->object, record->pid, record->tid);
	return then->object->is_code_buffer
		       ? (struct op_frame){ 0 }
		       : (struct op_frame){ then->object, op_mapping_offset(then, address) };
}

static struct op_frame place_user(const struct op_stacks *stacks, uint64_t address)
{
	if (stacks->unfinished)
		return place_late(stacks, address);
	return op_process_place(stacks->processes, stacks->process, stacks->record, address);
}

/*
 * Adds the frames of the call chain that the kernel collected, and returns false if the stack is
 * cut. The chain has a kernel part and a user part. Each part opens with a marker and the
 * interrupted address, and return addresses follow.
 */
static bool push_call_chain(struct op_stacks *stacks, bool with_user)
{
	struct op_cursor chain = stacks->record->sample.chain;
	uint64_t part =
		op_record_in_kernel(stacks->record) ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
	size_t in_part = 0, in_all = 0;

	while (chain.left) {
		uint64_t address = op_take_u64(&chain);

		if (address >= PERF_CONTEXT_MAX) {
			part = address;
			in_part = 0;
			continue;
		}
		address -= in_part++ > 0;
		/* The first entry repeats the sampled address. */
		if (!in_all++ &&
		    (part == PERF_CONTEXT_KERNEL) == op_record_in_kernel(stacks->record))
			continue;
		if (part == PERF_CONTEXT_KERNEL && !push(stacks, place_kernel(stacks, address)))
			return false;
		if (part == PERF_CONTEXT_USER && with_user &&
		    !push(stacks, place_user(stacks, address)))
			return false;
	}
	if (in_all >= stacks->chain_limit)
		stacks->cut = OP_CUT_DEPTH;
	return !stacks->cut;
}

/*
 * Most callers are in the same file as their callee, so `near` caches the mapping of the previous
 * frame. It is zeroed if there is none.
 */
static inline struct op_frame place_caller(const struct op_stacks *stacks, struct op_mapping *near,
					   uint64_t address)
{
	if (address - near->start < near->end - near->start)
		return (struct op_frame){ near->object, op_mapping_offset(near, address) };
	struct op_frame frame = place_user(stacks, address);
	const struct op_mapping *mapping = op_space_find(space_of(stacks), address);

	*near = frame.object && mapping && mapping->object == frame.object
			? *mapping
			: (struct op_mapping){ 0 };
	return frame;
}

/*
 * Asks for the rules of whatever looks like a return address above the frame at which a walk has
 * stopped. Otherwise each new frame of a stack would take a round trip of its own, and on a busy
 * machine each of those waits for a CPU. A wrong guess only caches a rule that is not needed.
 */
static void ask_ahead(struct op_stacks *stacks, const struct op_walk *walk)
{
	const struct op_space *space = space_of(stacks);
	struct op_cursor in =
		op_cursor_from(walk->stack, walk->registers[walk->arch->sp] - walk->stack_address);
	enum op_cut cut;

	for (in.left = OP_MIN(in.left, LOOKAHEAD_BYTES); in.left >= walk->arch->word;) {
		uint64_t address =
			(op_take_uint(&in, walk->arch->word) & walk->arch->address_mask) - 1;
		const struct op_mapping *mapping = op_space_find(space, address);

		if (mapping && mapping->object && mapping->object->serial)
			op_rules_find(stacks->rules,
				      &(struct op_frame){ mapping->object,
							  op_mapping_offset(mapping, address) },
				      OP_MISS_ASKS, &cut);
	}
}

/* Returns the frame's rule, or cuts the stack and returns NULL. */
static inline struct op_rule *find_rule(struct op_stacks *stacks, const struct op_walk *walk,
					const struct op_frame *frame)
{
	bool learns = !(stacks->economies & OP_ECONOMY_NO_NEW_RULES);
	enum op_cut cut = OP_WHOLE;
	struct op_rule *rule = op_rules_find(stacks->rules, frame,
					     learns ? stacks->on_miss : OP_MISS_GIVES_UP, &cut);

	if (rule)
		return rule;
	if (!cut && learns)
		stacks->awaited = *frame;
	/* Many samples may wait for one rule, and only the first of them looks ahead. */
	if (!cut && op_rules_asked(stacks->rules) != stacks->asked &&
	    stacks->on_miss == OP_MISS_ASKS && learns) {
		ask_ahead(stacks, walk);
		stacks->asked = op_rules_asked(stacks->rules);
	}
	stacks->cut = cut ? cut : learns ? OP_CUT_NO_ANSWER : OP_CUT_BUDGET;
	return NULL;
}

/* Adds the user frames by unwinding. Returns false if it must be repeated with `is_thorough`. */
static bool push_unwound(struct op_stacks *stacks, bool is_thorough)
{
	const struct op_record *record = stacks->record;
	const struct op_sample *sample = &record->sample;
	const struct op_arch *arch = sample->user_is_32_bit ? stacks->arch_32 : stacks->arch;
	struct op_walk walk;

	if (!arch || !op_walk_begin(&walk, arch, record->layout->user_regs_mask, sample->user_regs,
				    sample->user_stack)) {
		stacks->cut = OP_CUT_NO_RULE;
		return true;
	}
	walk.is_thorough = is_thorough;
	if (record->misc & OP_MISC_SHORTENED)
		walk.beyond_copy = stacks->economies & OP_ECONOMY_SHORT_STACKS ? OP_CUT_BUDGET
									       : OP_CUT_OVERLOAD;
	else if (!sample->user_stack.left ||
		 sample->user_stack.at + sample->user_stack.left + 8 < sample->stack_field_end)
		walk.beyond_copy = OP_CUT_NO_STACK;

	struct op_mapping near = { 0 };
	struct op_frame frame = place_caller(stacks, &near, walk.pc);
	size_t first = stacks->count;

	if ((op_record_in_kernel(record) || !frame.object) && !push(stacks, frame))
		return true;
	for (;;) {
		struct op_rule *rule = find_rule(stacks, &walk, &frame);

		if (!rule)
			return true;
		if (!op_walk_step(&walk, rule))
			break;
		frame = place_caller(stacks, &near, op_walk_address(&walk));
		if (!push(stacks, frame))
			return true;
	}
	if (walk.must_repeat)
		stacks->count = first;
	else
		stacks->cut = walk.cut;
	return !walk.must_repeat;
}

/* Builds the stack that the caller has described in `stacks`. */
static struct op_callers build(struct op_stacks *stacks, bool with_user)
{
	const struct op_record *record = stacks->record;
	bool unwinds = record->layout->sample_type & PERF_SAMPLE_STACK_USER;

	stacks->count = 1;
	stacks->cut = OP_WHOLE;
	stacks->awaited.object = NULL;
	if (push_call_chain(stacks, !unwinds && with_user) && unwinds &&
	    record->sample.user_regs.left && with_user && !push_unwound(stacks, false))
		push_unwound(stacks, true);
	return (struct op_callers){ stacks->frames + 1, stacks->count - 1, stacks->cut };
}

static struct op_callers build_new(struct op_stacks *stacks, struct op_process *process,
				   const struct op_record *record, enum op_on_miss on_miss)
{
	stacks->process = process;
	stacks->unfinished = NULL;
	stacks->record = record;
	stacks->on_miss = on_miss;
	/*
	 * During an exec the user registers still belong to the old program. A sample that has a
	 * copy of the user stack shows that the exec is over.
	 */
	if (record->sample.user_stack.left)
		process->in_exec = false;
	return build(stacks, !process->in_exec);
}

struct op_callers op_stacks_callers(struct op_stacks *stacks, struct op_process *process,
				    const struct op_record *record)
{
	return build_new(stacks, process, record, OP_MISS_WAITS);
}

static struct op_cursor copy_to(uint8_t **to, struct op_cursor from)
{
	struct op_cursor copy = op_cursor_over(*to, from.left);

	if (from.left)
		memcpy(*to, from.at, from.left);
	*to += from.left;
	return copy;
}

struct op_callers op_stacks_begin(struct op_stacks *stacks, struct op_process *process,
				  const struct op_record *record, size_t room,
				  struct op_unfinished **unfinished)
{
	struct op_callers callers = build_new(stacks, process, record, OP_MISS_ASKS);
	const struct op_sample *sample = &record->sample;

	if (!stacks->awaited.object)
		return callers;
	/* What follows the stack in its field shows whether the stack ended before the copy did. */
	size_t spare = OP_MIN((size_t)(sample->stack_field_end - sample->user_stack.at) -
				      sample->user_stack.left,
			      16);
	size_t size = sizeof **unfinished + sample->chain.left + sample->user_regs.left +
		      sample->user_stack.left + spare;

	if (size > room)
		return stacks->limits_waits ? callers : op_stacks_callers(stacks, process, record);
	struct op_unfinished *copy = *unfinished = op_resize(NULL, 1, size);
	uint8_t *to = copy->bytes;

	*copy = (struct op_unfinished){ *record, .born_ns = process->born_ns,
					.awaited = stacks->awaited, .size = size };
	op_space_copy(&copy->space, &process->space);
	copy->record.sample = (struct op_sample){ .address = sample->address,
						  .user_is_32_bit = sample->user_is_32_bit };
	copy->record.sample.chain = copy_to(&to, sample->chain);
	copy->record.sample.user_regs = copy_to(&to, sample->user_regs);
	copy->record.sample.user_stack = copy_to(&to, sample->user_stack);
	copy->record.sample.stack_field_end = to + spare;
	return callers;
}

bool op_stacks_finish(struct op_stacks *stacks, struct op_unfinished *unfinished, bool gives_up,
		      struct op_callers *callers)
{
	if (!gives_up && op_rules_is_pending(stacks->rules, &unfinished->awaited))
		return false;
	struct op_process *process = op_map_get(&stacks->processes->by_pid, unfinished->record.pid);

	stacks->process = process && process->born_ns == unfinished->born_ns ? process : NULL;
	stacks->unfinished = unfinished;
	stacks->record = &unfinished->record;
	stacks->on_miss = gives_up ? OP_MISS_GIVES_UP : OP_MISS_ASKS;
	*callers = build(stacks, true);
	unfinished->awaited = stacks->awaited;
	return gives_up || !stacks->awaited.object;
}

size_t op_unfinished_bytes(const struct op_unfinished *unfinished)
{
	return unfinished->size;
}

void op_unfinished_free(struct op_unfinished *unfinished)
{
	op_space_deinit(&unfinished->space);
	free(unfinished);
}

void op_stacks_limit_waits(struct op_stacks *stacks)
{
	stacks->limits_waits = true;
	op_rules_limit_waits(stacks->rules);
}

void op_stacks_set_detail(struct op_stacks *stacks, struct op_detail detail)
{
	stacks->economies = detail.economies;
}

struct op_rules *op_stacks_rules(struct op_stacks *stacks)
{
	return stacks->rules;
}
