/*
 * Steps through HotSpot's generated code, and reads the Java methods there. Compiled code keeps no
 * frame pointer, but each blob of code states the size of its frame.
 */
#define RUNTIME hotspot
#include "bpf/runtimes/hotspot_methods.h"

#define MOST_MAP_HOPS 256
#define FREE_SEGMENT 255
#define BYTECODE_REGISTER 13 /* The interpreter keeps its bytecode pointer in this register. */
/* An interpreted frame has these slots, in bytes below the frame pointer. */
#define SENDER_SP 8
#define LAST_SP 16
#define METHOD 24
#define BYTECODE_POINTER 64
#define FIXED_SLOTS 72
#define NEAR_ON_STACK (1 << 20)
#define LARGEST_STUB_FRAME 4096
/* A method says what is inlined only at calls and polls. An interrupt counts toward the next. */
#define POLL_BYTES 3
#define LONGEST_PROLOGUE 12 /* In instructions. */

__noinline int read_heaps(void)
{
	LOOK_UP;
	__u64 array = word_at(script->bias + layout->heaps),
	      queue = word_at(script->bias + layout->interpreter);
	__u64 data = word_at(array + layout->array_data),
	      count = u32_at(array + layout->array_length);

	for (__u64 i = 0; i < MOST_HEAPS; i++) {
		__u64 heap = i < count ? word_at(data + 8 * i) : 0;

		state->heaps[i] =
			(struct heap){ word_at(heap + layout->heap_memory + layout->space_low),
				       word_at(heap + layout->heap_memory + layout->space_high),
				       word_at(heap + layout->heap_map + layout->space_low),
				       u32_at(heap + layout->heap_segment_bits) & 31 };
	}
	state->interpreter_start = word_at(queue + layout->queue_start);
	state->interpreter_size = u32_at(queue + layout->queue_size);
	state->has_heaps = true;
	return 0;
}

static __always_inline bool is_interpreted(const struct state *state, __u64 pc)
{
	return pc - state->interpreter_start < state->interpreter_size;
}

/* Each byte of a heap's map says how far to go back toward the first segment of a block. */
ROUND(hop_back)
{
	LOOK_UP;
	state->hop = u8_at(state->heap.map + state->segment);
	state->segment -= state->hop;
	return !state->hop || state->hop == FREE_SEGMENT;
}

/* Sets `state->heap` to the heap that holds the address, or returns 0. */
__noinline int find_heap(__u64 pc)
{
	LOOK_UP;
	for (int i = 0; i < MOST_HEAPS; i++) {
		state->heap = state->heaps[i];
		if (pc >= state->heap.low && pc < state->heap.high)
			return 1;
	}
	return 0;
}

/* Copies the header of the blob at an address of `state->heap`, or returns 0. */
__noinline int find_blob(__u64 pc)
{
	LOOK_UP;
	state->segment = (pc - state->heap.low) >> state->heap.segment_bits;
	repeat(MOST_MAP_HOPS, hop_back);
	state->blob =
		state->heap.low + (state->segment << state->heap.segment_bits) + layout->block_size;
	return !state->hop && COPY(state->header, state->blob, layout->nmethod_size) &&
	       pc - state->blob < HEADER(__u32, blob_size);
}

/* Tells whether an address is in the interpreter, or follows a call in generated code. */
__noinline int is_return_address(__u64 pc)
{
	LOOK_UP;
	if (is_interpreted(state, pc))
		return 1;
	__u64 before = find_heap(pc) ? word_at(pc - 8) : 0;

	return ends_with_call(before);
}

/* Takes a step by a frame record, as the interpreter and most stubs make one. */
static __always_inline int step_by_record(struct workspace *space, __u64 caller_sp)
{
	struct op_walk *walk = &space->walk;
	__u64 fp = walk->registers[RBP], pc = stack_word(space, fp + 8);

	return pc && caller_sp > fp && caller_sp - fp < NEAR_ON_STACK
		       ? step_to(walk, pc, caller_sp, stack_word(space, fp))
		       : cannot_step(walk);
}

__noinline int step_interpreted(void)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 fp = walk->registers[RBP], sp = walk->registers[RSP],
	      r13 = walk->registers[BYTECODE_REGISTER];
	__u64 bytecode = stack_word(space, fp - BYTECODE_POINTER);

	if (!is_known(walk, RBP) || fp - sp > NEAR_ON_STACK)
		return cannot_step(walk);
	/* While a method is being entered, the register holds the stack pointer of its caller. */
	bool is_entering = walk->pc_is_exact && r13 - sp + 16 < NEAR_ON_STACK;

	if (is_entering && r13 > fp)
		return step_by_record(space, r13);
	if (fp - sp < FIXED_SLOTS)
		return step_by_record(space, stack_word(space, fp - SENDER_SP));
	/* The frame pointer is then still the caller's, if that is interpreted too. */
	if (is_entering && stack_word(space, fp - LAST_SP) != r13 &&
	    fp + 8 * stack_word(space, fp - LAST_SP) != r13)
		return cannot_step(walk);
	if (may_go_on())
		add_interpreted(stack_word(space, fp - METHOD), walk->pc_is_exact ? r13 : bytecode,
				bytecode);
	return step_by_record(space, stack_word(space, fp - SENDER_SP));
}

/* Decodes the rest of a prologue, and takes from `state->depth` what it has yet to allocate. */
ROUND(skip_instruction)
{
	LOOK_UP;
	__u64 code = word_at(state->at), three = code & 0xffffff, length = 0;

	if (three == 0x248489) { /* mov %eax, -N(%rsp), which probes the stack */
		length = 7;
	} else if ((code & 0xff) == 0x55) { /* push %rbp */
		length = 1;
		state->depth -= 8;
		state->has_saved_fp = false;
	} else if (three == 0xec8b48 || three == 0xe58948) { /* mov %rsp, %rbp */
		length = 3;
	} else if (three == 0xec8348 || three == 0xec8148) { /* sub $N, %rsp */
		length = three == 0xec8348 ? 4 : 7;
		state->depth -= three == 0xec8348 ? code >> 24 & 0xff : (__u32)(code >> 24);
	} else if (three == 0x6c8948 || three == 0xac8948) { /* mov %rbp, N(%rsp) */
		length = three == 0x6c8948 ? 5 : 8;
		state->has_saved_fp = false;
	}
	state->at += length;
	return !length;
}

/* Tells whether only a safepoint poll and a return are left. `code` holds the next eight bytes. */
static __always_inline bool is_after_epilogue(__u64 pc, __u64 code)
{
	__u64 three = code & 0xffffff;

	return (code & 0xff) == 0xc3 ||
	       /* cmp N(%r15), %rsp; ja; ret */
	       three == 0xa73b49 || three == 0x673b49 ||
	       (code & 0xff00000000ffff) == 0xc300000000870f ||
	       /* mov N(%r15), %r10; test %eax, (%r10); ret */
	       (__u32)code == 0xc3028541 || (three == 0x978b4d && u32_at(pc + 7) == 0xc3028541);
}

/* Tells whether the instructions before an address are "add $N, %rsp" for this frame. */
static __always_inline bool follows_release(__u64 pc, __u64 depth)
{
	__u64 before = word_at(pc - 8), size = depth - 8;

	return before >> 32 == (0xc48348 | size << 24) || before >> 8 == (0xc48148 | size << 24);
}

/*
 * Works out how much of a compiled frame exists at an interrupt. `state->depth` is the distance to
 * the return address. Returns 0 if that cannot be known.
 */
__noinline int fit_top_frame(__u64 pc, __u64 entry, __u64 complete)
{
	LOOK_UP;
	__u64 code = word_at(pc), whole = state->depth;

	if (pc <= entry || is_after_epilogue(pc, code) ||
	    (u8_at(pc - 1) == 0x5d && follows_release(pc - 1, whole))) {
		state->depth = state->has_saved_fp = 0;
	} else if ((code & 0xff) == 0x5d && follows_release(pc, whole)) { /* pop %rbp */
		state->depth = 8;
	} else if (pc < complete) {
		state->at = pc;
		repeat(LONGEST_PROLOGUE, skip_instruction);
		/* An entry barrier may end the prologue, and a check of the class may start it. */
		return state->depth <= whole && (state->at > pc || complete - pc < 24);
	} else {
		state->is_in_body = true;
	}
	return 1;
}

__noinline int step_compiled(void)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 pc = walk->pc, sp = walk->registers[RSP], code = code_of(state, layout);
	bool is_method = is_nmethod(state, layout);
	__s64 complete = layout->blob_mutable ? HEADER(__s16, blob_frame_complete)
					      : HEADER(__s32, blob_frame_complete);

	state->depth = 8ULL * HEADER(__u32, blob_frame_size) - 8;
	state->has_saved_fp = true;
	state->is_in_body = !walk->pc_is_exact;
	if (walk->pc_is_exact &&
	    ((!is_method && complete < 0) ||
	     !fit_top_frame(pc,
			    !is_method		   ? code
			    : layout->blob_mutable ? code + HEADER(__u16, nmethod_entry)
						   : HEADER(__u64, nmethod_entry),
			    code + complete)))
		return cannot_step(walk);
	/* Deoptimization points a return address to a stub, and keeps the original in the frame. */
	if (is_method && pc - state->blob >= HEADER(__u32, nmethod_stubs)) {
		if (walk->pc_is_exact)
			return cannot_step(walk);
		pc = stack_word(space, sp + HEADER(__u32, nmethod_original_pc));
	}
	if (is_method && may_go_on())
		add_compiled(state->is_in_body ? pc - code - (walk->pc_is_exact ? POLL_BYTES : 0)
					       : UINT32_MAX);
	__u64 slot = sp + state->depth, caller = stack_word(space, slot);
	__u64 fp = state->has_saved_fp ? stack_word(space, slot - 8) : walk->registers[RBP];

	/* Only an interrupted frame can differ from its stated size. */
	if (walk->pc_is_exact ? !is_return_address(caller) : !find_heap(caller))
		return cannot_step(walk);
	return step_to(walk, caller, slot + 8, fp);
}

/* A stub of no stated size has no frame, or else a frame record. */
__noinline int step_stub(void)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 sp = walk->registers[RSP], fp = walk->registers[RBP];

	/* A virtual thread returns to a barrier, which no call precedes, if its callers are on the
	 * heap. */
	if (!is_known(walk, RBP) || (!walk->pc_is_exact && !is_return_address(walk->pc)))
		return cannot_step(walk);
	if (walk->pc_is_exact) {
		__u64 slot =
			sp + (u8_at(walk->pc - 1) == 0x55 && stack_word(space, sp) == fp ? 8 : 0);
		__u64 caller = stack_word(space, slot);

		if (is_return_address(caller))
			return step_to(walk, caller, slot + 8, fp);
		/* The frame pointer may be that of an interpreted frame further out. */
		if (fp - sp > LARGEST_STUB_FRAME || !is_return_address(stack_word(space, fp + 8)) ||
		    stack_word(space, fp - SENDER_SP) - fp < NEAR_ON_STACK)
			return cannot_step(walk);
	}
	return fp - sp < NEAR_ON_STACK ? step_by_record(space, fp + 16) : cannot_step(walk);
}

__noinline int step_generated(void)
{
	LOOK_UP;
	__u64 pc = space->walk.pc;

	if (!state->has_heaps)
		read_heaps();
	if (is_interpreted(state, pc))
		return step_interpreted();
	if (!find_heap(pc))
		return OP_NOT_MINE;
	if (!find_blob(op_walk_address(&space->walk)))
		return cannot_step(&space->walk);
	return HEADER(__s32, blob_frame_size) > 0 ? step_compiled() : step_stub();
}

DESCRIBE_LATER(describe_method)

#include "bpf/programs/sample.h"
