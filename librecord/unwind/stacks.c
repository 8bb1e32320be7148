#include "librecord/unwind/stacks.h"

#include "libpmu/events/machine.h"
#include "librecord/unwind/rules.h"
#include "librecord/unwind/unwind.h"

#include <elf.h>

#define USUAL_CHAIN_LIMIT 127 /* The default of the sysctl kernel.perf_event_max_stack. */

struct op_stacks {
	struct op_processes *processes;
	struct op_rules *rules;
	/* These describe 64-bit and 32-bit processes. Each is NULL if it cannot be unwound. */
	const struct op_arch *arch, *arch_32;
	size_t depth;	    /* The most frames that the user asked for. */
	size_t chain_limit; /* The kernel cuts a call chain at this many addresses. */

	/*
	 * These fields hold the stack that is being built. `frames[0]` is unused: it stands for the
	 * sampled address, which counts toward the depth.
	 */
	struct op_process *process;
	const struct op_record *record;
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
	op_store_keep(stacks->processes->files->store, frame.object, OP_KEEP_IN_TURN);
	return frame;
}

static struct op_frame place_user(const struct op_stacks *stacks, uint64_t address)
{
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
	const struct op_mapping *mapping = op_space_find(&stacks->process->space, address);

	*near = frame.object && mapping && mapping->object == frame.object
			? *mapping
			: (struct op_mapping){ 0 };
	return frame;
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
		walk.beyond_copy = OP_CUT_OVERLOAD;
	else if (!sample->user_stack.left ||
		 sample->user_stack.at + sample->user_stack.left + 8 < sample->stack_field_end)
		walk.beyond_copy = OP_CUT_NO_STACK;

	struct op_mapping near = { 0 };
	struct op_frame frame = place_caller(stacks, &near, walk.pc);
	size_t first = stacks->count;

	if ((op_record_in_kernel(record) || !frame.object) && !push(stacks, frame))
		return true;
	while (op_walk_step(&walk, op_rules_find(stacks->rules, &frame))) {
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

struct op_callers op_stacks_callers(struct op_stacks *stacks, struct op_process *process,
				    const struct op_record *record)
{
	const struct op_sample *sample = &record->sample;
	bool unwinds = record->layout->sample_type & PERF_SAMPLE_STACK_USER;

	stacks->process = process;
	stacks->record = record;
	stacks->count = 1;
	stacks->cut = OP_WHOLE;
	/*
	 * During an exec the user registers still belong to the old program. A sample that has a
	 * copy of the user stack shows that the exec is over.
	 */
	if (sample->user_stack.left)
		process->in_exec = false;
	if (push_call_chain(stacks, !unwinds && !process->in_exec) && unwinds &&
	    sample->user_regs.left && !process->in_exec && !push_unwound(stacks, false))
		push_unwound(stacks, true);
	return (struct op_callers){ stacks->frames + 1, stacks->count - 1, stacks->cut };
}
