/* Reads PHP's frames, which are a list that starts in the executor's globals. */
#define RUNTIME php
#include "bpf/runtimes/reader.h"

#define INTERNAL_FUNCTION 1 /* A function's first byte is its type. */
#define EVALUATED_CODE 4
#define OBJECT_TYPE 8 /* The first byte of a frame's flags is the type of its $this. */
#define MOST_DELEGATORS 128
#define SAVED_R15 0 /* The position of that register in struct pt_regs. */

struct state {
	__u64 is_compiled; /* The stack has generated code. */
	__u64 frame, generator;
	__u64 delegators[MOST_DELEGATORS], delegator_count;
};

__noinline int add_string(enum op_field field, __u64 string)
{
	LOOK_UP;
	__u64 length = word_at(string + layout->string_length);

	return length ? add_text(field, 0, string + layout->string_bytes, length)
		      : note_absent(script, string);
}

__noinline int describe_function(__u64 function)
{
	LOOK_UP;
	__u8 type = u8_at(function);
	__u64 name = word_at(function + layout->function_name),
	      scope = word_at(function + layout->function_scope);

	open_definition(type == INTERNAL_FUNCTION ? 0 : u32_at(function + layout->function_line));
	return type && type <= EVALUATED_CODE && (!name || add_string(OP_FIELD_NAME, name)) &&
	       (!name || !scope ||
		add_string(OP_FIELD_OWNER, word_at(scope + layout->class_name))) &&
	       (type == INTERNAL_FUNCTION ||
		add_string(OP_FIELD_FILE, word_at(function + layout->function_file)));
}

/* Returns the line of an instruction, or 0 if that is not one of the function's. */
static __always_inline __u32 line_of(const struct op_php_layout *layout, __u64 function,
				     __u64 opline)
{
	__u64 offset = opline - word_at(function + layout->function_opcodes);

	return offset / layout->opline_size < u32_at(function + layout->function_count) &&
			       !(offset % layout->opline_size)
		       ? u32_at(opline + layout->opline_line)
		       : 0;
}

/* Adds the next of the generators that wait in "yield from", starting with the innermost. */
ROUND(add_delegator)
{
	LOOK_UP;
	__u64 frame = state->delegators[masked(--state->delegator_count, MOST_DELEGATORS)];
	__u64 function = word_at(frame + layout->frame_function);

	add_frame(KEY_OF(function, describe_function),
		  line_of(layout, function, word_at(frame + layout->frame_opline)), 0);
	return 0;
}

/* Each generator points to the one that it yields from. The last of those is running. */
ROUND(find_delegator)
{
	LOOK_UP;
	__u64 inner = word_at(state->generator + layout->generator_inner);

	if (inner)
		state->delegators[masked(state->delegator_count++, MOST_DELEGATORS)] =
			word_at(state->generator + layout->generator_frame);
	state->generator = inner;
	return !inner;
}

/* Only the running generator has its frame in the list. A placeholder stands for the others. */
static __always_inline void add_delegators(struct script_space *script, struct state *state,
					   __u64 generator)
{
	state->generator = generator;
	state->delegator_count = 0;
	repeat(MOST_DELEGATORS, find_delegator);
	script->head.is_cut |= state->generator != 0;
	if (script->head.count && !script->head.is_cut)
		script->frames[masked(script->head.count - 1, OP_MOST_SCRIPT_FRAMES)].marks &=
			~OP_ENDS_GROUP;
	repeat(state->delegator_count, add_delegator);
	end_group(script);
}

__noinline int take_frame(void)
{
	LOOK_UP;
	__u64 frame = state->frame, function = word_at(frame + layout->frame_function);
	bool is_internal = u8_at(function) == INTERNAL_FUNCTION;

	state->frame = word_at(frame + layout->frame_previous);
	if (!function && u8_at(frame + layout->frame_flags) == OBJECT_TYPE)
		add_delegators(script, state, word_at(frame + layout->frame_this));
	/* A frame without a function, or with a nameless internal one, only holds a place. */
	if (!function || (is_internal && !word_at(function + layout->function_name)))
		return state->frame && may_go_on();
	/* The running instruction is in a register, and is saved in the frame only now and then. */
	__u32 line = is_internal || script->head.count
			     ? 0
			     : line_of(layout, function, space->thread.registers[SAVED_R15]);

	if (!line && !is_internal)
		line = line_of(layout, function, word_at(frame + layout->frame_opline));
	if (!script->head.count && state->is_compiled)
		line = 0;
	add_frame(KEY_OF(function, describe_function), line,
		  !is_internal && u32_at(frame + layout->frame_flags) & layout->top_flag
			  ? OP_ENDS_GROUP
			  : 0);
	return state->frame && may_go_on();
}

ROUND(next_frame)
{
	return !take_frame();
}

/* Compiled code does not keep its frame's position up to date. */
__noinline int step_generated(void)
{
	LOOK_UP;
	state->is_compiled = true;
	return OP_NOT_MINE;
}

__noinline int finish_script(void)
{
	LOOK_UP;
	script->host = 0;
	/* The globals are those of the main thread, which is the only one that runs PHP. */
	state->frame = space->thread.is_main
			       ? word_at(script->bias + layout->globals + layout->globals_frame)
			       : 0;
	if (state->frame)
		repeat(2 * OP_MOST_SCRIPT_FRAMES, next_frame);
	script->head.is_cut |= state->frame != 0;
	return 0;
}

#include "bpf/programs/sample.h"
