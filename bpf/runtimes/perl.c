/*
 * Reads Perl's frames. Each call from C starts a new stack of contexts, in which those of subs and
 * evals are linked. A context holds the statement that its caller was running.
 */
#define RUNTIME perl
#include "bpf/runtimes/reader.h"

/* Every value starts with a pointer to its body, and has its type in the flags. */
#define VALUE_FLAGS 12
#define VALUE_ARRAY 16
#define GLOB_TYPE 9
#define CODE_TYPE 13
#define FORMAT_TYPE 14
#define CONTEXT_TYPE_MASK 0xf
#define OP_TYPE_MASK 0x1ff
#define EVAL_OP_SHIFT 7

struct state {
	__u64 stack, cop;
	__s32 index; /* That of the next context, or -1 at the bottom of a stack. */
	bool is_past_top;
	char path[OP_MOST_TEXT];
};

static __always_inline bool add_key(const struct op_perl_layout *layout, enum op_field field,
				    __u64 key)
{
	__u32 length = u32_at(key + layout->key_length);
	bool is_utf8 =
		u8_at(key + layout->key_bytes + length + 1) & 1; /* Its flags follow a NUL. */

	return length && add_text(field, !is_utf8, key + layout->key_bytes, length);
}

__noinline int add_path(__u64 path)
{
	LOOK_UP;
	long size = bpf_probe_read_user_str(state->path, sizeof state->path, (void *)path);

	return size > 0 &&
	       add_bytes(OP_FIELD_FILE, 0, __builtin_offsetof(struct state, path), size - 1, true);
}

/* A package that has been deleted has no name. */
__noinline int add_package(__u64 stash)
{
	LOOK_UP;
	__u64 body = word_at(stash);
	__u64 aux = layout->hash_aux ? body + layout->hash_aux
				     : word_at(stash + VALUE_ARRAY) +
					       8 * (word_at(body + layout->hash_max) + 1);
	__u64 name = word_at(aux + layout->aux_name);

	if (u32_at(aux + layout->aux_name_count))
		name = word_at(name);
	return !body || !name || add_key(layout, OP_FIELD_OWNER, name);
}

__noinline int describe_sub(__u64 cv)
{
	LOOK_UP;
	__u8 type = u8_at(cv + VALUE_FLAGS);
	__u64 body = word_at(cv), name = word_at(body + layout->cv_glob),
	      stash = word_at(body + layout->cv_stash);

	if (type != CODE_TYPE && type != FORMAT_TYPE)
		return 0;
	/* Most subs have their name in a glob. */
	if (!(u32_at(body + layout->cv_flags) & layout->cv_named_flag)) {
		if (u8_at(name + VALUE_FLAGS) != GLOB_TYPE)
			return 0;
		stash = word_at(word_at(name) + layout->glob_stash);
		name = word_at(word_at(name) + layout->glob_name);
	}
	__u64 start = word_at(body + layout->cv_start);

	open_definition((u16_at(start + layout->op_type) & OP_TYPE_MASK) == layout->statement_op
				? u32_at(start + layout->cop_line)
				: 0);
	return add_key(layout, OP_FIELD_NAME, name) && add_package(stash) &&
	       add_path(word_at(body + layout->cv_file));
}

/* Code outside any sub is known by the file of one of its statements. */
__noinline int describe_file(__u64 cop)
{
	LOOK_UP;
	open_definition(0);
	return add_path(word_at(cop + layout->cop_file));
}

static __always_inline void add_sub(struct script_space *script, struct state *state,
				    const struct op_perl_layout *layout, __u64 context,
				    __u64 old_cop)
{
	__u64 cv = word_at(context + layout->context_cv);

	/* The innermost context may be half built or half undone. Its sub's depth tells. */
	if (!state->is_past_top && (__s32)u32_at(word_at(cv) + layout->cv_depth) <=
					   (__s32)u32_at(context + layout->context_old_depth)) {
		state->cop = old_cop == state->cop ? old_cop : 0;
		return;
	}
	/* Until its first statement, a sub has its caller's. */
	add_frame(KEY_OF(cv, describe_sub),
		  state->is_past_top || state->cop != old_cop
			  ? u32_at(state->cop + layout->cop_line)
			  : 0,
		  0);
	state->cop = old_cop;
}

static __always_inline void add_file(struct script_space *script, struct state *state,
				     const struct op_perl_layout *layout)
{
	if (state->cop)
		add_frame(KEY_OF(state->cop, describe_file), u32_at(state->cop + layout->cop_line),
			  0);
}

__noinline int take_context(void)
{
	LOOK_UP;
	if (state->index < 0) {
		state->stack = word_at(state->stack + layout->stack_previous);
		state->index = (__s32)u32_at(state->stack + layout->stack_sub_index);
		if (!state->stack)
			add_file(script, state, layout);
		end_group(script);
		return state->stack != 0;
	}
	__u64 context = word_at(state->stack + layout->stack_contexts) +
			(__u64)state->index * layout->context_size;
	__u64 old_cop = word_at(context + layout->context_old_cop);
	__u32 type = u8_at(context) & CONTEXT_TYPE_MASK;
	__s32 next = (__s32)u32_at(context + layout->context_old_index);

	if (next >= state->index)
		return 0;
	if (type == layout->sub_type) {
		add_sub(script, state, layout, context, old_cop);
	} else if (type == layout->eval_type && state->cop != old_cop) {
		__u32 op = u16_at(context + layout->context_eval_flags) >> EVAL_OP_SHIFT;

		/* A block eval is a part of the code around it, and so is a call from C. */
		if (op == layout->require_op || op == layout->eval_op || op == layout->do_op) {
			add_file(script, state, layout);
			state->cop = old_cop;
		}
	} else if (type == layout->format_type) {
		state->cop = old_cop;
	}
	state->index = next;
	state->is_past_top = true;
	return may_go_on();
}

ROUND(next_context)
{
	return !take_context();
}

static __always_inline int step_generated(void)
{
	return OP_NOT_MINE;
}

__noinline int finish_script(void)
{
	LOOK_UP;
	__u64 perl = word_at(script->bias + layout->interpreter);

	/* An interpreter that is running has its last setjmp on its own thread's stack. */
	if (word_at(perl + layout->perl_top_env) - space->walk.stack_address > FARTHEST_ON_STACK ||
	    !space->thread.is_main)
		return 0;
	script->host = 0;
	state->cop = word_at(perl + layout->perl_cop);
	state->stack = word_at(perl + layout->perl_stack);
	state->index = (__s32)u32_at(state->stack + layout->stack_sub_index);
	state->is_past_top = false;
	__s32 top = (__s32)u32_at(state->stack + layout->stack_index);

	/* While a sub's context is pushed or popped, the statement may be either side's. */
	if (top > state->index && (u8_at(word_at(state->stack + layout->stack_contexts) +
					 (__u64)top * layout->context_size) &
				   CONTEXT_TYPE_MASK) == layout->sub_type)
		state->cop = 0;
	if (state->stack)
		repeat(2 * OP_MOST_SCRIPT_FRAMES, next_context);
	script->head.is_cut |= state->stack != 0;
	return 0;
}

#include "bpf/programs/sample.h"
