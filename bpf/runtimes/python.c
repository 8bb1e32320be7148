/* Reads CPython's frames, which are a list that starts at the thread's state. */
#define RUNTIME python
#include "bpf/runtimes/reader.h"

#define MOST_THREADS 4096
/* These fields are at the same offsets in all versions. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define TYPE_SIZE 32
#define TYPE_ITEM_SIZE 40
#define BYTES_DATA 32
#define STRING_IS_COMPACT 0x20
#define STRING_IS_ASCII 0x40
#define OWNED_BY_GENERATOR 1
#define OWNED_BY_C 3 /* A frame with this owner or a later one marks a call from C. */

struct state {
	__u64 interpreter, thread, frame;
	__u64 code_type; /* The last type that was found to be that of code objects. */
	__u8 bytes[256]; /* A copy of the start of a frame or of a code object. */
	__u8 code[256];
};

/* A thread may have a state in several interpreters, and runs in the one where it has a frame. */
ROUND(try_thread)
{
	LOOK_UP;
	if (!state->thread) {
		state->thread = word_at(state->interpreter + layout->interpreter_threads);
		state->interpreter = word_at(state->interpreter + layout->interpreter_next);
		return !state->thread && !state->interpreter;
	}
	if (word_at(state->thread + layout->thread_id) == space->thread.pointer) {
		state->frame = word_at(state->thread + layout->thread_frame);
		if (layout->minor == 11 || layout->minor == 12)
			state->frame = word_at(state->frame + layout->cframe_frame);
	}
	state->thread = word_at(state->thread + layout->thread_next);
	return state->frame != 0;
}

__noinline int add_string(enum op_field field, __u64 string)
{
	LOOK_UP;
	struct {
		__u64 length, hash, flags;
	} head;

	if (bpf_probe_read_user(&head, sizeof head, (void *)string + OBJECT_LENGTH))
		return note_absent(script, string);
	__u32 width = head.flags >> 2 & 7;

	return head.flags & STRING_IS_COMPACT && width &&
	       add_text(field, width,
			string + (head.flags & STRING_IS_ASCII ? layout->ascii_size
							       : layout->unicode_size),
			head.length * width);
}

/* `state->code` holds the start of the object. */
__noinline int describe_code(__u64 code __attribute__((unused)))
{
	LOOK_UP;
	__u64 lines = FIELD(__u64, state->code, layout->code_lines);

	open_definition(FIELD(__u32, state->code, layout->code_first_line));
	if (!add_string(OP_FIELD_NAME, FIELD(__u64, state->code, layout->code_name)) ||
	    !add_string(OP_FIELD_FILE, FIELD(__u64, state->code, layout->code_file)))
		return 0;
	add_lines(space, lines + BYTES_DATA, word_at(lines + OBJECT_LENGTH));
	return 1;
}

/* Copies the start of a code object, and returns whether it is one, and is alive. */
__noinline int read_code(__u64 code)
{
	LOOK_UP;
	if (!COPY(state->code, code, layout->code_size))
		return note_absent(script, code);
	__u64 type = FIELD(__u64, state->code, OBJECT_TYPE);

	/* Freeing an object leaves 0 or a pointer in the place of its reference count. */
	if (!FIELD(__u64, state->code, 0) || (FIELD(__u64, state->code, 0) - 1) >> 32 & 0xffff)
		return 0;
	/*
	 * The size tells the type. Its name would not do, as a forked child may not have that paged
	 * in.
	 */
	if (type != state->code_type &&
	    (word_at(type + TYPE_SIZE) != layout->code_size ||
	     word_at(type + TYPE_ITEM_SIZE) != (layout->minor < 11 ? 0 : 2)))
		return 0;
	state->code_type = type;
	return 1;
}

/* Up to 3.10, each frame has a native frame of its own, and holds the offset of its instruction. */
static __always_inline void add_old_frame(struct script_space *script, struct state *state,
					  const struct op_python_layout *layout, __u64 code)
{
	__s32 last = FIELD(__s32, state->bytes, layout->frame_instruction);

	add_frame(read_code(code) ? KEY_OF(code, describe_code) : 0,
		  last < 0		? 0
		  : layout->minor == 10 ? 2 * last
					: last,
		  OP_ENDS_GROUP);
}

static __always_inline void add_new_frame(struct script_space *script, struct state *state,
					  const struct op_python_layout *layout, __u64 code)
{
	__u8 owner = FIELD(__u8, state->bytes, layout->frame_owner);
	__s64 offset =
		FIELD(__u64, state->bytes, layout->frame_instruction) - code - layout->code_size;

	if (owner >= OWNED_BY_C) {
		end_group(script);
		return;
	}
	if (!read_code(code))
		add_frame(0, 0, 0);
	/* Python itself does not show a frame that is still being set up, or one of its shims. */
	else if (owner == OWNED_BY_GENERATOR ||
		 offset >= 2LL * FIELD(__s32, state->code, layout->code_first_traced))
		add_frame(KEY_OF(code, describe_code), offset < 0 ? 0 : offset, 0);
	if (layout->minor == 11 && FIELD(__u8, state->bytes, layout->frame_is_entry))
		end_group(script);
}

__noinline int take_frame(void)
{
	LOOK_UP;
	__u32 size = layout->minor < 11 ? layout->frame_instruction + 4 : layout->frame_owner + 1;

	if (!COPY(state->bytes, state->frame, size))
		return !(script->head.is_cut = true);
	__u64 code = FIELD(__u64, state->bytes, layout->frame_code) & ~3ULL; /* 3.14 has tags. */

	state->frame = FIELD(__u64, state->bytes, layout->frame_previous);
	if (layout->minor < 11)
		add_old_frame(script, state, layout, code);
	else
		add_new_frame(script, state, layout, code);
	return state->frame && may_go_on();
}

ROUND(next_frame)
{
	return !take_frame();
}

/* With -X perf, each call goes through a copy of "sub $8, %rsp; call *%rcx; add $8, %rsp; ret". */
__noinline int step_generated(void)
{
	LOOK_UP;
	struct op_walk *walk = &space->walk;
	__u64 sp = walk->registers[RSP], code = word_at(walk->pc);

	/* The stack has an extra word from the call up to the end of the addition. */
	if (code << 24 == 0xc308c48348ULL << 24 || code << 8 == 0xc308c48348d1ffULL << 8)
		sp += 8;
	else if (!walk->pc_is_exact || (code != 0x8348d1ff08ec8348 &&
					word_at(walk->pc - 4) << 24 != 0xc308c48348ULL << 24))
		return OP_NOT_MINE;
	return step_to(walk, stack_word(space, sp), sp + 8, walk->registers[RBP]);
}

__noinline int finish_script(void)
{
	LOOK_UP;
	script->host = 0;
	state->interpreter = word_at(script->bias + layout->runtime + layout->runtime_interpreters);
	state->thread = state->frame = state->code_type = 0;
	repeat(MOST_THREADS, try_thread);
	if (state->frame)
		repeat(2 * OP_MOST_SCRIPT_FRAMES, next_frame);
	script->head.is_cut |= state->frame != 0;
	return 0;
}

#include "bpf/programs/sample.h"
