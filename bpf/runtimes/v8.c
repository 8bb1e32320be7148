/*
 * Steps through V8's generated code, and reads the JavaScript functions there. Every frame has a
 * frame record, and below that its context and its function, or else a small integer for its kind.
 */
#define RUNTIME v8
#include "bpf/runtimes/v8_objects.h"

/* A frame has these slots, in bytes below the frame pointer. The last two are the interpreter's. */
#define CONTEXT 8
#define FUNCTION 16
#define BYTECODE 32
#define BYTECODE_OFFSET 40
#define OFFSET_REGISTER 9 /* The running interpreter has those two in registers. */
#define BYTECODE_REGISTER 12
#define CODE_ALIGNMENT 64
#define LARGEST_CODE (1 << 20)
#define MOST_TABLE_BYTES (256 << 10)
#define MOST_INLINED 64
#define KIND_MASK 15
#define INLINING_SIZE 16 /* An inlining has the position of its call, and its function's index. */
#define IS_WEAK 2
/* A return address is sought among so many words of an unfinished frame. */
#define PUSHED_WORDS 4

/* Sets `state->code` if the instructions of a code object start at `start` and hold `state->pc`. */
__noinline int try_code(__u64 start)
{
	LOOK_UP;
	__u64 code = word_at(start - layout->stream_instructions + 8);

	if (!(code & 1) || !COPY(state->header, code - 1, layout->code_size + 4) ||
	    FIELD(__u64, state->header, layout->code_start) != start)
		return 0;
	if (state->pc - start < FIELD(__u32, state->header, layout->code_size))
		state->code = code;
	state->found[masked(state->pc / SCAN_BYTES, FOUND_CODES)] = start;
	return 1;
}

static __always_inline bool is_pointer(__u64 word)
{
	return word & 1 && !(word >> 47);
}

/* Instructions follow a header that points to their map and to their code object. */
ROUND(scan_back)
{
	LOOK_UP;
	__u64 offset = state->scan % SCAN_BYTES, start = state->scan + layout->stream_instructions;

	if ((!round || offset + CODE_ALIGNMENT >= SCAN_BYTES) &&
	    (!may_go_on() ||
	     bpf_probe_read_user(state->words, SCAN_BYTES, (void *)state->scan - offset)))
		return 1;
	const __u64 *header = &state->words[masked(offset / 8, SCAN_BYTES / 8) & ~1];

	state->scan -= CODE_ALIGNMENT;
	return header[0] && !(header[0] >> 47) && is_pointer(header[1]) && try_code(start);
}

/*
 * Sets `state->code` to the object that starts within `most` bytes before the address, or to 0.
 * Returns whether that is optimised code.
 */
__noinline int find_code(__u64 pc, __u32 most)
{
	LOOK_UP;
	state->pc = pc;
	state->code = 0;
	try_code(state->found[masked(pc / SCAN_BYTES, FOUND_CODES)]);
	state->scan = pc - pc % CODE_ALIGNMENT - layout->stream_instructions;
	if (!state->code)
		repeat(most / CODE_ALIGNMENT, scan_back);
	bool is_optimised = state->code && (FIELD(__u32, state->header, layout->code_flags) &
					    KIND_MASK) > layout->baseline_kind;

	state->data = is_optimised ? FIELD(__u64, state->header, layout->code_deoptimization) : 0;
	return is_optimised;
}

/* Returns the shared information of the outermost function of `state->code`, which is optimised. */
static __always_inline __u64 outermost_function(const struct state *state,
						const struct op_v8_layout *layout)
{
	__u64 shared = item_of(state->data, layout->shared_index);

	return layout->wrapper_shared ? field_of(shared, layout->wrapper_shared) : shared;
}

/* A table's entries are two zigzag varints: the changes of the code offset and of the position. */
ROUND(take_byte)
{
	LOOK_UP;
	__u64 offset = state->table % TABLE_CHUNK;

	if (state->table >= state->table_end ||
	    ((!round || !offset) &&
	     (!may_go_on() ||
	      bpf_probe_read_user(state->chunk, TABLE_CHUNK, (void *)state->table - offset))))
		return 1;
	__u64 byte = state->chunk[masked(offset, TABLE_CHUNK)];

	state->table++;
	state->number |= (byte & 0x7f) << (state->shift & 63);
	state->shift += 7;
	if (byte & 0x80)
		return 0;
	__s64 change = (__s64)(state->number >> 1 ^ -(state->number & 1));

	if (state->is_at_position)
		state->best = state->position += change;
	else /* Its sign says whether the position is that of a statement. */
		state->offset += change < 0 ? -(change + 1) : change;
	state->number = state->shift = 0;
	state->is_at_position = !state->is_at_position;
	return state->offset > state->wanted;
}

/* Sets `state->best` to the source position at an offset of code or bytecode, or to 0. */
__noinline int find_position(__u64 table, __s64 offset)
{
	LOOK_UP;
	state->table = table + ARRAY_DATA;
	state->table_end = state->table + (table & 1 ? (__u32)small_at(table + ARRAY_LENGTH) : 0);
	state->number = state->shift = state->position = state->best = state->is_at_position = 0;
	state->offset = -1;
	state->wanted = offset;
	if (repeat(MOST_TABLE_BYTES, take_byte) == MOST_TABLE_BYTES)
		state->best = 0;
	return 0;
}

/* A source position has a flag, and then the character and the inlining, each plus one. */
static __always_inline __u32 character_of(__u64 position)
{
	return position & 1 ? OP_NO_POSITION : (__u32)(position >> 1 & 0x3fffffff) - 1;
}

__noinline int take_inlined(void)
{
	LOOK_UP;
	__u64 number = state->best >> 31 & 0xffff,
	      inlinings = item_of(state->data, layout->inlinings_index);
	__u64 inlining = inlinings + ARRAY_DATA + (number - 1) * INLINING_SIZE,
	      shared = outermost_function(state, layout);

	if (number * INLINING_SIZE > (__u32)small_at(inlinings + ARRAY_LENGTH))
		return 0;
	__s32 index = number ? (__s32)u32_at(inlining + 8) : -1;

	if (index >= 0)
		shared = item_of(item_of(state->data, layout->literals_index), index) & ~IS_WEAK;
	add_frame(shared, character_of(state->best), 0);
	state->best = word_at(inlining);
	state->has_failed = number != 0;
	return number != 0;
}

ROUND(next_inlined)
{
	return !take_inlined();
}

/* Adds the functions at an offset of `state->code`, which is optimised. */
__noinline int add_optimised(__u64 pc)
{
	LOOK_UP;
	__u64 start = FIELD(__u64, state->header, layout->code_start);

	/* Each worker thread numbers its code anew, and may get the addresses of an earlier one. */
	if (!add_site(op_key_mix(op_key_mix(op_key_mix(0, pc), state->code),
				 FIELD(__u32, state->header, layout->code_size)),
		      item_of(state->data, layout->id_index) + (pc - start)))
		return 0;
	find_position(FIELD(__u64, state->header, layout->code_positions), (__s64)(pc - start));
	state->has_failed = true;
	repeat(MOST_INLINED, next_inlined);
	if (state->has_failed)
		add_frame(0, OP_NO_POSITION, 0);
	end_group(script);
	return 0;
}

/* Adds a frame that is not known to be in optimised code. */
__noinline int add_unoptimised(__u64 shared, int is_in_builtin)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 fp = walk->registers[RBP];
	__u64 bytecode = stack_word(space, fp - BYTECODE),
	      offset = stack_word(space, fp - BYTECODE_OFFSET);

	/* Baseline code does not say which bytecode it is at. */
	if (!is_in_builtin || fp - walk->registers[RSP] < BYTECODE_OFFSET || (__u32)offset ||
	    type_of(bytecode) != layout->bytecode_type)
		return add_frame(shared, OP_NO_POSITION, OP_ENDS_GROUP);
	__u64 size = (__u32)small_at(bytecode + ARRAY_LENGTH),
	      live = walk->registers[OFFSET_REGISTER] - layout->bytecode_data + 1;

	offset = (offset >> 32) - layout->bytecode_data + 1;
	if (walk->pc_is_exact && walk->registers[BYTECODE_REGISTER] == bytecode && live < size)
		offset = live;
	__u64 table = field_of(bytecode, layout->bytecode_positions),
	      id = field_of(field_of(shared, layout->shared_script), layout->script_id);

	/*
	 * The collector reuses addresses, but never those of `shared`, `bytecode` and `table`
	 * together for another function of the same script.
	 */
	if (add_site(op_key_mix(op_key_mix(op_key_mix(id, shared), bytecode), table),
		     size << 32 | (__u32)offset)) {
		find_position(table, offset < size ? (__s64)offset : -1);
		add_frame(shared, character_of(state->best), OP_ENDS_GROUP);
	}
	return 0;
}

/*
 * Sets `state->function` for the frame: its shared information, 0 for none, or 1 if unknown.
 * Returns whether there is one.
 */
__noinline int read_frame(void)
{
	LOOK_UP;
	__u64 fp = space->walk.registers[RBP], function = stack_word(space, fp - FUNCTION);

	state->function = 0;
	if (fp - space->walk.registers[RSP] < FUNCTION ||
	    !is_pointer(stack_word(space, fp - CONTEXT)))
		return 0;
	__u32 type = type_of(function);

	state->function = type >= layout->first_function_type && type <= layout->last_function_type
				  ? field_of(function, layout->function_shared)
				  : 1;
	/* A built-in function has no script. */
	if (type_of(state->function) == layout->shared_type &&
	    type_of(field_of(state->function, layout->shared_script)) != layout->script_type)
		state->function = 0;
	return state->function != 0;
}

__noinline int is_anonymous(__u64 address)
{
	LOOK_UP;
	return look_up_mapping(space, PAGE, address, &state->mapping) && !state->mapping.file_key;
}

/*
 * If the code at an interrupt has no frame yet, its caller's address is near the top of the stack.
 */
ROUND(try_return_address)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 slot = walk->registers[RSP] + 8ULL * round, pc = stack_word(space, slot),
	      before = word_at(pc - 8);

	if (slot >= walk->registers[RBP] || !ends_with_call(before) || !is_anonymous(pc) ||
	    !find_code(pc - 1, LARGEST_CODE) ||
	    outermost_function(state, layout) != state->function)
		return 0;
	step_to(walk, pc, slot + 8, walk->registers[RBP]);
	return 1;
}

/* The frame at an interrupt may still, or again, be the caller's. This may move the walk there. */
static __always_inline void add_innermost(struct workspace *space, struct state *state,
					  const struct op_v8_layout *layout, bool is_in_builtin)
{
	__u64 pc = space->walk.pc;
	bool has_function = read_frame();
	bool is_optimised =
		!is_in_builtin && find_code(pc, has_function ? LARGEST_CODE : SCAN_BYTES);

	if (is_optimised && outermost_function(state, layout) == state->function) {
		add_optimised(pc);
		return;
	}
	if (is_optimised)
		add_optimised(FIELD(__u64, state->header, layout->code_start));
	if (has_function && (is_optimised || is_in_builtin))
		repeat(PUSHED_WORDS, try_return_address);
	if (has_function && space->walk.pc_is_exact)
		add_unoptimised(state->function, is_in_builtin);
}

__noinline int step_generated(void)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 pc = op_walk_address(walk), fp = walk->registers[RBP];
	bool is_in_builtin = current_mapping(space)->file_check, was_exact = walk->pc_is_exact;

	if (!is_known(walk, RBP) || fp % 8 || fp - walk->registers[RSP] > FARTHEST_ON_STACK)
		return cannot_step(walk);
	/*
	 * A caller in generated code is nearly always a function, and optimised code tells which.
	 */
	bool is_in_function = !is_in_builtin && is_pointer(stack_word(space, fp - CONTEXT));

	if (may_go_on()) {
		if (was_exact)
			add_innermost(space, state, layout, is_in_builtin);
		else if (is_in_function && find_code(pc, LARGEST_CODE))
			add_optimised(pc);
		else if (read_frame())
			add_unoptimised(state->function, is_in_builtin);
	}
	if (was_exact && !walk->pc_is_exact)
		return OP_STEPPED;
	pc = stack_word(space, fp + 8);
	return pc ? step_to(walk, pc, fp + 16, stack_word(space, fp)) : cannot_step(walk);
}

DESCRIBE_LATER(describe_function)

#include "bpf/programs/sample.h"
