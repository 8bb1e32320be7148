/*
 * Reads Ruby's frames, which are an array at the top of the thread's execution context. Methods
 * that are written in C are left to the native stack.
 */
#define RUNTIME ruby
#include "bpf/runtimes/reader.h"

/* An object starts with its flags. */
#define TYPE_MASK 0x1f
#define CLASS_TYPE 2
#define MODULE_TYPE 3
#define STRING_TYPE 5
#define ARRAY_TYPE 7
/* These bits give the kind of one of the interpreter's own objects. */
#define INTERNAL_MASK 0xf01f
#define SPECIAL_VARIABLES 0x201a
#define METHOD_ENTRY 0x601a
#define INSTRUCTIONS 0x701a
#define EMBEDDING_FLAG 0x2000 /* An array with it is embedded, and a string with it is not. */
#define STRING_HEAD_BYTES 32
#define SHORT_LENGTH_SHIFT 14
#define SCOPE_MASK 0xe /* These bits of a name are set if it has a sigil, such as @. */
/* These are flags of a frame's environment. */
#define IS_LOCAL 2
#define WAS_CALLED_BY_C 0x20
#define IS_C_FRAME 0x80
#define MOST_NESTING 32
#define INLINE_POSITIONS 54 /* An index of positions has so many before its first block. */
#define TLS_VECTOR 8	    /* glibc's thread control block points to each module's storage. */

enum { INSTANCE_METHOD, SINGLETON_METHOD }; /* A definition's number. */

struct state {
	__u64 is_compiled; /* The stack has generated code. */
	__u64 frame, end;
	__u64 context, environment, flags, owner;
	__u8 bytes[128],
		body[256]; /* Copies of the starts of a frame, and of its instructions' body. */
	__u8 string[64];
	__u64 shapes, shape, field;
};

__noinline int add_string(enum op_field field, __u64 string)
{
	LOOK_UP;
	if (!COPY(state->string, string, STRING_HEAD_BYTES) ||
	    (FIELD(__u64, state->string, 0) & TYPE_MASK) != STRING_TYPE)
		return 0;
	__u64 flags = FIELD(__u64, state->string, 0),
	      length = FIELD(__u64, state->string, layout->string_length);

	if (flags & EMBEDDING_FLAG)
		return add_text(field, 0, FIELD(__u64, state->string, layout->string_pointer),
				length);
	return add_text(field, 0, string + layout->string_bytes,
			layout->string_short_length ? length : flags >> SHORT_LENGTH_SHIFT & 31);
}

/* In 3.2 the names of a class's variables are in its shape, and in the parents of that. */
ROUND(find_first_shape)
{
	LOOK_UP;
	if (u32_at(state->shape + layout->shape_count) <= 1)
		return 1;
	state->shape = state->shapes +
		       (__u64)u32_at(state->shape + layout->shape_parent) * layout->shape_size;
	return 0;
}

/*
 * Sets `state->field` to a class's name or a singleton's object. Before 3.3 those are variables
 * that no script can name. They come first, unless the class was anonymous when it got another.
 */
__noinline int find_hidden(__u64 class, __u32 offset)
{
	LOOK_UP;
	__u64 name = 0, slot = class + offset;

	if (layout->class_extension) {
		__u64 table =
			word_at(word_at(class + layout->class_extension) + layout->class_variables);

		slot = word_at(table + layout->table_entries) +
		       16; /* After the hash and the key. */
		name = word_at(slot - 8);
	} else if (!offset) {
		state->shapes = word_at(word_at(word_at(state->context + layout->context_thread) +
						layout->thread_machine) +
					layout->machine_shapes);
		state->shape = state->shapes + (word_at(class) >> 32) * layout->shape_size;
		repeat(MOST_NESTING, find_first_shape);
		slot = word_at(class + layout->class_variables);
		name = u32_at(state->shape + layout->shape_count) == 1
			       ? word_at(state->shape + layout->shape_name)
			       : SCOPE_MASK;
	}
	state->field = name & SCOPE_MASK ? 0 : word_at(slot);
	return 0;
}

static __always_inline bool is_class(__u64 object)
{
	__u64 type = word_at(object) & TYPE_MASK;

	return !(object & 7) && (type == CLASS_TYPE || type == MODULE_TYPE);
}

__noinline int describe_method(__u64 both __attribute__((unused)))
{
	LOOK_UP;
	__u64 owner = state->owner, path = FIELD(__u64, state->body, layout->body_path);
	bool is_singleton = (word_at(owner) & (TYPE_MASK | layout->singleton_flag)) ==
			    (CLASS_TYPE | layout->singleton_flag);

	if (is_singleton) {
		find_hidden(owner, layout->class_attached);
		owner = state->field;
	}
	/* A path is a string, or an array of the path as it was given and the real one. */
	if ((word_at(path) & TYPE_MASK) == ARRAY_TYPE) {
		__u64 items = word_at(path) & EMBEDDING_FLAG
				      ? path + layout->array_items
				      : word_at(path + layout->array_pointer);

		path = word_at(items + 8);
		path = (word_at(path) & TYPE_MASK) == STRING_TYPE ? path : word_at(items);
	}
	open_definition(is_singleton ? SINGLETON_METHOD : INSTANCE_METHOD);
	if (is_class(owner)) {
		find_hidden(owner, layout->class_path);
		add_string(OP_FIELD_OWNER, state->field);
	}
	return add_string(OP_FIELD_NAME, FIELD(__u64, state->body, layout->body_label)) &&
	       add_string(OP_FIELD_FILE, path);
}

/* A block's environment leads to that of its method, which holds the method's entry. */
ROUND(find_owner)
{
	LOOK_UP;
	__u64 words[3]; /* The entry or its holder, the outer environment, and the flags. */

	if (bpf_probe_read_user(words, sizeof words, (void *)state->environment - 16))
		return 1;
	state->flags = round ? state->flags : words[2];
	state->environment = words[1] & ~3ULL;
	if (!(words[2] & IS_LOCAL))
		return 0;
	__u64 kind = word_at(words[0]) & INTERNAL_MASK;

	if (kind == SPECIAL_VARIABLES) {
		words[0] = word_at(words[0] + 8);
		kind = word_at(words[0]) & INTERNAL_MASK;
	}
	if (kind == METHOD_ENTRY)
		state->owner = word_at(words[0] + layout->entry_owner);
	return 1;
}

/* Counts the bits that a succinct index has set up to a position. */
static __always_inline __u64 rank_of(__u64 index, __u64 position)
{
	if (position < INLINE_POSITIONS)
		return word_at(index + position / 9 * 8) >> position % 9 * 7 & 0x7f;
	position -= INLINE_POSITIONS;
	/* A block has its rank, the ranks of its words, and eight words of bits. */
	__u64 block = index + INLINE_POSITIONS / 9 * 8ULL + position / 512 * 80,
	      word = position % 512 / 64;

	return u32_at(block) + (word ? word_at(block + 8) >> (word - 1) * 9 & 0x1ff : 0) +
	       __builtin_popcountll(word_at(block + 16 + word * 8) << (63 - position % 64));
}

__noinline int line_at(__u64 pc)
{
	LOOK_UP;
	__u64 position = (pc - FIELD(__u64, state->body, layout->body_code)) / 8;
	__u64 count = FIELD(__u32, state->body, layout->body_info_count), rank = 1;

	if (position > FIELD(__u32, state->body, layout->body_size))
		return 0;
	/* The program counter has already moved past the instruction's start. */
	if (count > 1)
		rank = rank_of(FIELD(__u64, state->body, layout->body_info_index),
			       position - !!position);
	return rank - 1 < count ? (int)u32_at(FIELD(__u64, state->body, layout->body_infos) +
					      (rank - 1) * layout->info_size)
				: 0;
}

/* Copies the body of an instruction sequence, and returns whether it is one. */
static __always_inline bool read_body(struct state *state, const struct op_ruby_layout *layout,
				      __u64 iseq)
{
	return COPY(state->bytes, iseq, layout->iseq_body + 8) &&
	       (FIELD(__u64, state->bytes, 0) & INTERNAL_MASK) == INSTRUCTIONS &&
	       COPY(state->body, FIELD(__u64, state->bytes, layout->iseq_body),
		    layout->body_info_index + 8);
}

__noinline int take_frame(void)
{
	LOOK_UP;
	if (!COPY(state->bytes, state->frame, layout->frame_size))
		return 0;
	__u64 iseq = FIELD(__u64, state->bytes, layout->frame_iseq),
	      pc = FIELD(__u64, state->bytes, layout->frame_pc);

	state->frame += layout->frame_size;
	state->environment = FIELD(__u64, state->bytes, layout->frame_environment);
	state->owner = state->flags = 0;
	if (iseq && pc)
		repeat(MOST_NESTING, find_owner);
	if (!iseq || !pc || state->flags & IS_C_FRAME)
		return state->frame < state->end && may_go_on();
	__u32 marks = state->flags & WAS_CALLED_BY_C ? OP_ENDS_GROUP : 0;

	if (!read_body(state, layout, iseq))
		add_frame(0, 0, marks);
	/* The bottom frame of the main thread only holds the top-level binding. */
	else if (FIELD(__u32, state->body, layout->body_size))
		add_frame(KEY_OF(op_key_mix(op_key_mix(0, iseq), state->owner), describe_method),
			  script->head.count || !state->is_compiled ? line_at(pc) : 0, marks);
	return state->frame < state->end && may_go_on();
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
	__u64 index = script->bias + layout->context_index;
	__u64 storage = word_at(word_at(space->thread.pointer + TLS_VECTOR) + 16 * word_at(index));
	__u64 context = word_at(storage + word_at(index + 8)),
	      stack = word_at(context + layout->context_stack);

	script->host = 0;
	state->context = context;
	state->frame = word_at(context + layout->context_frame);
	/* The last frame is a dummy. */
	state->end = stack + 8 * word_at(context + layout->context_stack_size) - layout->frame_size;
	if (!stack || state->frame < stack || state->frame >= state->end)
		return 0;
	repeat(4 * OP_MOST_SCRIPT_FRAMES, next_frame);
	script->head.is_cut |= state->frame < state->end;
	end_group(script);
	return 0;
}

#include "bpf/programs/sample.h"
