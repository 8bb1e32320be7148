#include "librecord/unwind/stacks.h"

#include "libpmu/events/machine.h"
#include "librecord/unwind/user_stack.h"

#include <elf.h>

#define USUAL_CHAIN_LIMIT 127	     /* The default of the sysctl kernel.perf_event_max_stack. */
#define MOST_STEPS 32768	     /* Crafted signal frames could lead a walk in a circle. */
#define LOOKAHEAD_BYTES (2 * OP_KIB) /* This much of a stack holds some ten frames. */

struct op_stacks {
	struct op_processes *processes;
	struct op_rules *rules;
	/* These describe 64-bit and 32-bit processes. Each is NULL if it cannot be unwound. */
	const struct op_arch *arch, *arch_32;
	size_t depth;
	size_t chain_limit; /* The kernel cuts a call chain at this many addresses. */
	uint32_t economies; /* A set of enum op_economy. */
	bool limits_waits;  /* See `op_stacks_limit_waits`. */

	bool lacked_rules; /* See `op_stacks_need_haste`. */

	/* These fields hold the stack that is being built. */
	struct op_process *process; /* It is NULL if an unfinished stack's process is gone. */
	const struct op_unfinished *unfinished; /* It is NULL for a new sample. */
	const struct op_record *record;
	enum op_on_miss on_miss;
	uint64_t asked;		 /* What `op_rules_asked` returned after the last look ahead. */
	struct op_frame awaited; /* Its object is NULL unless the walk stopped at a pending rule. */
	struct op_user_stack user;
	struct op_mapping near; /* The mapping of the previous frame, or zeroes. */
	uint64_t first_pc;	/* The address at which the user frames start. */
	struct op_frame first;
	struct op_caller_list list;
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

void op_stacks_publish_to(struct op_stacks *stacks, struct op_rule_table *table)
{
	op_rules_publish_to(stacks->rules, table, stacks->arch);
}

static inline bool push(struct op_stacks *stacks, struct op_frame frame)
{
	return op_callers_push(&stacks->list, frame);
}

/* Marks the place of a caller that the rule's frame pointer skips, if it skips one. */
static bool mark_skipped(struct op_stacks *stacks, const struct op_rule *rule)
{
	return rule->kind != OP_RULE_SWITCH_PAST ||
	       op_callers_add(&stacks->list, (struct op_frame){ 0 });
}

static bool leads_back(const struct op_rule *rule)
{
	return rule->kind == OP_RULE_SWITCH_BACK || rule->kind == OP_RULE_SWITCH_PAST;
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

static struct op_frame place_user(const struct op_stacks *stacks, uint64_t address)
{
	if (stacks->unfinished)
		return op_unfinished_place(stacks->unfinished, stacks->processes, stacks->process,
					   address);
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
			if (address == PERF_CONTEXT_USER && !with_user)
				break;
			part = address;
			in_part = 0;
			continue;
		}
		address -= in_part++ > 0;
		/* The first entry repeats the sampled address. */
		if (!in_all++ &&
		    (part == PERF_CONTEXT_KERNEL) == op_record_in_kernel(stacks->record))
			continue;
		/* A precise sample in user code may have been delivered in the kernel. */
		if (part == PERF_CONTEXT_KERNEL && op_record_in_kernel(stacks->record) &&
		    !push(stacks, place_kernel(stacks, address)))
			return false;
		if (part == PERF_CONTEXT_USER && with_user &&
		    !push(stacks, place_user(stacks, address)))
			return false;
	}
	if (in_all >= stacks->chain_limit)
		stacks->list.cut = OP_CUT_DEPTH;
	return !stacks->list.cut;
}

/* Most callers are in the same file as their callee. */
static inline struct op_frame place_caller(struct op_stacks *stacks, uint64_t address)
{
	struct op_mapping *near = &stacks->near;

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

	if (rule && stacks->user.miss)
		op_rules_publish(stacks->rules, frame->object, frame->offset);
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
	stacks->list.cut = cut ? cut : learns ? OP_CUT_NO_ANSWER : OP_CUT_BUDGET;
	return NULL;
}

/* Adds the innermost user frame, unless it is the sampled one. */
static bool push_first(struct op_stacks *stacks, uint64_t address)
{
	stacks->first_pc = address;
	stacks->first = place_caller(stacks, address);
	return (!op_record_in_kernel(stacks->record) && stacks->first.object) ||
	       push(stacks, stacks->first);
}

/*
 * Carries on where the callers are on a stack that was not copied. The chain of frame pointers has
 * them, if it passes through the walk's frame. `fp` is where the chain starts.
 */
static void push_chained(struct op_stacks *stacks, struct op_walk *walk, uint64_t fp,
			 struct op_frame frame, const struct op_rule *rule)
{
	struct op_cursor chain = stacks->user.chain;
	const struct op_object *runtime = frame.object;

	while (chain.left && fp != walk->registers[walk->arch->fp] && op_walk_peek(walk, fp, &fp))
		op_take_u64(&chain);
	if (fp != walk->registers[walk->arch->fp])
		return;
	for (uint64_t address; (address = op_take_u64(&chain));) {
		frame = place_caller(stacks, address - 1);
		if (frame.object != runtime || !mark_skipped(stacks, rule) ||
		    !push(stacks, frame) || !(rule = find_rule(stacks, walk, &frame)))
			return;
		if (rule->kind == OP_RULE_OUTERMOST)
			stacks->list.cut = OP_WHOLE;
		if (rule->kind != OP_RULE_STEP && !leads_back(rule))
			return;
	}
}

/* Adds the callers of `frame`, at which the walk stands. */
static void push_unwound(struct op_stacks *stacks, struct op_walk *walk, struct op_frame frame)
{
	uint64_t first_fp = walk->registers[walk->arch->fp];

	for (unsigned steps = 0; steps < MOST_STEPS; steps++) {
		if (stacks->user.miss && stacks->user.miss->stops_at_generated &&
		    frame.object->kind == OP_IMAGE_JIT) {
			stacks->list.cut = OP_CUT_NO_RULE;
			stacks->lacked_rules = true;
			return;
		}
		struct op_rule *rule = find_rule(stacks, walk, &frame);

		if (!rule)
			return;
		if (op_walk_step(walk, rule)) {
			frame = place_caller(stacks, op_walk_address(walk));
			if (!mark_skipped(stacks, rule) || !push(stacks, frame))
				return;
			continue;
		}
		stacks->list.cut = walk->cut;
		if (rule->kind == OP_RULE_BEFORE_ENTRY && !walk->cut)
			stacks->list.frames[stacks->list.count - 1].offset++;
		if (leads_back(rule) && walk->cut != OP_CUT_NO_RULE && !walk->pc_is_exact)
			push_chained(stacks, walk, first_fp, frame, rule);
		return;
	}
	stacks->list.cut = OP_CUT_DEPTH;
}

/*
 * Unwinds the copy, from `pc` unless that is 0. The walk keeps few registers at first, and all of
 * them if that turns out not to be enough. `frame` is where the kernel's walk stopped, if one did.
 */
static void unwind_copy(struct op_stacks *stacks, uint64_t pc, struct op_frame frame)
{
	const struct op_arch *arch = stacks->user.is_32_bit ? stacks->arch_32 : stacks->arch;
	enum op_cut cut_short =
		stacks->economies & OP_ECONOMY_SHORT_STACKS ? OP_CUT_BUDGET : OP_CUT_OVERLOAD;
	size_t count = stacks->list.count;
	struct op_walk walk;

	/* Frames beyond the depth may be overwritten, so a deep stack cannot be walked twice. */
	for (bool is_thorough = count > stacks->list.depth;; is_thorough = true) {
		stacks->list.count = count;
		stacks->list.cut = OP_CUT_NO_RULE;
		if (!arch ||
		    !op_user_stack_begin(&stacks->user, stacks->record, arch, cut_short, &walk))
			return;
		walk.is_thorough = is_thorough;
		walk.pc = pc ? pc : walk.pc;
		if (!frame.object && !push_first(stacks, walk.pc))
			return;
		push_unwound(stacks, &walk, frame.object ? frame : stacks->first);
		if (!walk.must_repeat)
			return;
	}
}

/*
 * Tells the BPF unwinder about the code at which it lacked a rule. The recorder's mappings can be
 * out of date, so a file's key is accepted only if the kernel describes the same file.
 */
static void answer_miss(struct op_stacks *stacks, struct op_frame frame)
{
	const struct op_miss *miss = stacks->user.miss;
	struct op_object *object = frame.object;
	const struct stat *seen = &object->seen;

	if (object->kind == OP_IMAGE_JIT && miss->generated_key && !miss->file_key)
		op_rules_publish_generated(stacks->rules, miss->generated_key);
	if (object->kind == OP_IMAGE_ELF && miss->file_key && miss->file_offset == frame.offset &&
	    miss->file_check ==
		    (object == stacks->processes->files->own_vdso
			     ? OP_VDSO_KEY
			     : op_file_check((uint32_t)seen->st_ino, (uint64_t)seen->st_size,
					     (uint64_t)seen->st_mtime, seen->st_uid)))
		object->kernel_key = miss->file_key;
}

static bool may_ask(const struct op_stacks *stacks)
{
	return stacks->on_miss != OP_MISS_GIVES_UP &&
	       !(stacks->economies & OP_ECONOMY_NO_NEW_RULES);
}

static void push_walked(struct op_stacks *stacks)
{
	struct op_cursor walked = stacks->user.walked;

	if (walked.left && !push_first(stacks, op_take_u64(&walked)))
		return;
	struct op_frame frame = stacks->first;

	while (walked.left) {
		uint64_t address = op_take_u64(&walked);

		if (address ? !push(stacks, frame = place_caller(stacks, address))
			    : !op_callers_add(&stacks->list, (struct op_frame){ 0 }))
			return;
	}
	stacks->list.cut = stacks->user.cut;
	if (!stacks->user.miss || !frame.object)
		return;
	answer_miss(stacks, frame);
	unwind_copy(stacks, 0, frame);
	stacks->lacked_rules |=
		stacks->list.cut == OP_CUT_STACK_SIZE || stacks->list.cut == OP_CUT_NO_STACK;
	/* A recursion that outgrows the copy tends to go through functions that lie close together.
	 */
	if (stacks->list.cut == OP_CUT_STACK_SIZE && may_ask(stacks))
		op_rules_publish_around(stacks->rules, frame);
}

/*
 * With a precise event, most CPUs put the sampled address among registers that are a little later.
 * The call chain has the address that goes with those. Some CPUs give the earlier registers too.
 */
static void push_copied(struct op_stacks *stacks)
{
	uint64_t pc = op_record_in_kernel(stacks->record) ||
				      stacks->user.interrupted_pc == stacks->record->sample.address
			      ? 0
			      : stacks->user.interrupted_pc;
	size_t count = stacks->list.count;

	unwind_copy(stacks, pc, (struct op_frame){ 0 });
	if (!pc || stacks->list.cut != OP_CUT_NO_RULE)
		return;
	stacks->list.count = count;
	unwind_copy(stacks, 0, (struct op_frame){ 0 });
}

/*
 * The stack is that of the moment of the interrupt. If the sampled address is in another function,
 * its callers are known only if that function has just made a call. Otherwise the sample moves to
 * where the interrupt came, because a false caller would be worse than skid.
 */
static void allow_for_skid(struct op_stacks *stacks, struct op_callers *callers)
{
	const struct op_record *record = stacks->record;
	bool asks = may_ask(stacks);

	if (op_record_in_kernel(record) || !stacks->first.object ||
	    stacks->first_pc == record->sample.address)
		return;
	struct op_frame sampled = place_caller(stacks, record->sample.address);

	if (op_rules_in_one_function(stacks->rules, sampled, stacks->first, asks))
		return;
	if (callers->count &&
	    op_rules_in_one_function(stacks->rules, sampled, callers->frames[0], asks)) {
		callers->frames++;
		callers->count--;
	} else if (record->sample.data_address) { /* The access belongs to the sampled address. */
		*callers = (struct op_callers){ .frames = callers->frames, .cut = OP_CUT_NO_RULE };
	} else {
		callers->leaf = stacks->first;
	}
}

/* Builds the stack that the caller has described in `stacks`. */
static struct op_callers build(struct op_stacks *stacks, bool with_user)
{
	const struct op_layout *layout = stacks->record->layout;
	bool unwinds = layout->has_attachments || layout->sample_type & PERF_SAMPLE_STACK_USER;

	/* A script's stack is fitted to the depth later, when its hidden frames are known. */
	stacks->list.depth =
		stacks->user.script.left
			? OP_MIN(OP_MAX(stacks->depth, stacks->user.depth), OP_MOST_DEPTH)
			: stacks->depth;
	stacks->list.count = 1;
	stacks->list.cut = OP_WHOLE;
	stacks->awaited.object = stacks->first.object = NULL;
	stacks->near.start = stacks->near.end = 0;
	if (push_call_chain(stacks, !unwinds && with_user) && unwinds && with_user) {
		if (layout->has_attachments)
			push_walked(stacks);
		else if (stacks->user.has_copy)
			push_copied(stacks);
	}
	struct op_callers callers = op_callers_finish(&stacks->list);

	allow_for_skid(stacks, &callers);
	return callers;
}

static struct op_callers build_new(struct op_stacks *stacks, struct op_process *process,
				   const struct op_record *record, enum op_on_miss on_miss)
{
	stacks->process = process;
	stacks->unfinished = NULL;
	stacks->record = record;
	stacks->on_miss = on_miss;
	stacks->user = op_user_stack_of(record);
	/* During an exec the user registers still belong to the old program. */
	process->in_exec &= !stacks->user.was_read;
	return build(stacks, !process->in_exec);
}

struct op_callers op_stacks_callers(struct op_stacks *stacks, struct op_process *process,
				    const struct op_record *record)
{
	return build_new(stacks, process, record, OP_MISS_WAITS);
}

struct op_callers op_stacks_begin(struct op_stacks *stacks, struct op_process *process,
				  const struct op_record *record, size_t room,
				  struct op_unfinished **unfinished)
{
	struct op_callers callers = build_new(stacks, process, record, OP_MISS_ASKS);

	if (!stacks->awaited.object)
		return callers;
	*unfinished = op_unfinished_new(process, record, stacks->awaited, room);
	return *unfinished || stacks->limits_waits ? callers
						   : op_stacks_callers(stacks, process, record);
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
	stacks->user = op_user_stack_of(stacks->record);
	stacks->on_miss = gives_up ? OP_MISS_GIVES_UP : OP_MISS_ASKS;
	*callers = build(stacks, true);
	unfinished->awaited = stacks->awaited;
	return gives_up || !stacks->awaited.object;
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

bool op_stacks_need_haste(struct op_stacks *stacks)
{
	bool lacked_rules = stacks->lacked_rules;

	stacks->lacked_rules = false;
	return lacked_rules && !stacks->limits_waits;
}
