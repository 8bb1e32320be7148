/*
 * What the readers of runtimes share. A reader is built together with the unwinder
 * (bpf/programs/sample.h), for which it defines `step_generated` and `finish_script`. It runs while
 * the sampled thread is interrupted, and adds that thread's script frames to the sample
 * (bpf/programs/script.h).
 *
 * A process may fill its memory with anything, so every loop has a bound, and the clock ends long
 * work. Loops keep their variables in `state`, which spares the verifier from following each round.
 * Before it includes this file, a reader defines RUNTIME as its name.
 */
#pragma once

#include "bpf/programs/masked.h"
#include "bpf/programs/peek.h"

#define RIP 16 /* These are DWARF's numbers for registers of x86-64. */
#define RBP 6
#define RSP 7
#define HASHED_LINE_BYTES 128

#define LOOK_UP_SPACE                                                                              \
	struct workspace *space = of_this_cpu(&workspaces);                                        \
	if (!space)                                                                                \
		return 0;                                                                          \
	struct script_space *script = &space->script

/* Declares `space`, `script`, the reader's `state` and the runtime's `layout`, or returns 0. */
#define LOOK_UP                                                                                    \
	LOOK_UP_SPACE;                                                                             \
	_Static_assert(sizeof(struct state) <= sizeof script->state, "the state must fit");        \
	struct state *state __attribute__((unused)) = (void *)script->state;                       \
	const __typeof__(script->interpreter.layout.RUNTIME) *layout __attribute__((unused)) =     \
		&script->interpreter.layout.RUNTIME

/*
 * Defines a function for `repeat`, whose result says whether to stop. The verifier wants to see
 * that it is 0 or 1, and unlike the compiler it knows nothing of what a global function returns.
 */
#define ROUND(name)                                                                                \
	static __always_inline bool name##_stops(__u32 round);                                     \
	static long name(__u32 round, void *unused __attribute__((unused)))                        \
	{                                                                                          \
		return (long)masked(name##_stops(round), 2);                                       \
	}                                                                                          \
	static __always_inline bool name##_stops(__u32 round __attribute__((unused)))
#define repeat(most, name) bpf_loop(most, name, NULL, 0)

/* Each of these reads the process's memory, and gives 0 if it cannot. */
#define READER(name, type)                                                                         \
	static __always_inline type name(__u64 address)                                            \
	{                                                                                          \
		type value;                                                                        \
                                                                                                   \
		bpf_probe_read_user(&value, sizeof value, (void *)address);                        \
		return value;                                                                      \
	}
READER(u8_at, __u8)
READER(u16_at, __u16)
READER(u32_at, __u32)
READER(word_at, __u64)

/* One read of many fields costs no more than a read of one. FIELD takes one from such a copy. */
#define COPY(copy, address, size)                                                                  \
	(!bpf_probe_read_user(copy, masked(size, sizeof(copy)), (void *)(address)))
#define FIELD(type, copy, offset) (*(type *)&(copy)[masked(offset, sizeof(copy)) & -sizeof(type)])

/* Tells whether eight bytes of code end with a call, either direct or through a register. */
static __always_inline bool ends_with_call(__u64 code)
{
	return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & 0xf8ff) == 0xd0ff;
}

/* Returns a word of the native stack, or 0. */
static __always_inline __u64 stack_word(struct workspace *space, __u64 address)
{
	uint64_t value = 0;

	peek(&space->walk, address, &value);
	return value;
}

/* Moves the walk to a caller, and returns OP_STEPPED. */
static __always_inline int step_to(struct op_walk *walk, __u64 pc, __u64 sp, __u64 fp)
{
	walk->pc = walk->registers[RIP] = pc;
	walk->registers[RSP] = sp;
	walk->registers[RBP] = fp;
	walk->known = bit(RBP) | bit(RSP);
	walk->pc_is_exact = false;
	return OP_STEPPED;
}

static __always_inline int cannot_step(struct op_walk *walk)
{
	walk->cut = OP_CUT_NO_RULE;
	return OP_CANNOT_STEP;
}

static __always_inline bool is_known_key(__u64 key)
{
	const struct op_script_table *table = only_entry(&scripts);

	return table && table->known[masked(key, OP_KNOWN_SLOTS)] == key;
}

/* Tells whether there is room and time for more frames. If not, the stack is marked as cut. */
__noinline int may_go_on(void)
{
	LOOK_UP_SPACE;
	script->head.is_cut |= script->head.count >= script->most_frames ||
			       bpf_ktime_get_ns() > script->deadline_ns;
	return !script->head.is_cut;
}

/* Adds a frame outside those so far. `marks` is a set of enum op_script_mark. */
__noinline int add_frame(__u64 key, __u32 position, __u32 marks)
{
	LOOK_UP_SPACE;
	script->head.is_cut |= script->head.count >= OP_MOST_SCRIPT_FRAMES;
	if (!script->head.is_cut)
		script->frames[masked(script->head.count++, OP_MOST_SCRIPT_FRAMES)] =
			(struct op_script_frame){ key, position, marks | script->host };
	return 0;
}

/* Marks the last frame as the outermost of its group. */
static __always_inline void end_group(struct script_space *script)
{
	if (script->head.count && !script->head.is_cut)
		script->frames[masked(script->head.count - 1, OP_MOST_SCRIPT_FRAMES)].marks |=
			OP_ENDS_GROUP;
}

/*
 * Adds a site of the sampled process, which two numbers identify. Returns whether the caller must
 * now add the site's frames, and end their group.
 */
__noinline int add_site(__u64 first, __u64 second)
{
	LOOK_UP_SPACE;
	__u64 key = op_key_mix(op_key_mix(space->thread.process_key, first), second);
	bool is_new = !is_known_key(key);

	add_frame(key, 0, is_new ? OP_IS_SITE : OP_IS_SITE | OP_ENDS_GROUP);
	return is_new && !script->head.is_cut;
}

/* Returns the entry for a function's address. It is valid if its `sample` is the current one. */
static __always_inline struct met_function *met_at(struct script_space *script, __u64 address)
{
	return &script->met[masked(op_key_mix(0, address), MET_FUNCTIONS)];
}

/*
 * Gives the key of the function at an address. The first time that a sample meets the address, this
 * calls `describe(where)`. That returns 0, or else opens a definition and adds its parts.
 */
#define KEY_OF(where, describe)                                                                    \
	({                                                                                         \
		__u64 address_ = (where);                                                          \
		struct met_function *met_ = met_at(script, address_);                              \
		if (met_->address != address_ || met_->sample != script->sample)                   \
			*met_ = (struct met_function){ address_,                                   \
						       describe(address_) && close_definition()    \
							       ? script->hash                      \
							       : 0,                                \
						       script->sample };                           \
		met_->key;                                                                         \
	})

static __always_inline void *defined_at(struct script_space *script, __u64 offset)
{
	return &script->definitions[masked(offset, DEFINED_BYTES) & ~7];
}

__noinline int open_definition(__u64 number)
{
	LOOK_UP_SPACE;
	const struct op_script_table *table = only_entry(&scripts);
	__u32 uid = space->thread.uid;

	*(struct op_definition *)defined_at(script, script->defined) =
		(struct op_definition){ .uid = uid, number };
	script->definition_end = script->defined + sizeof(struct op_definition);
	script->hash = op_key_mix(op_key_mix(table ? table->seed : 0, number),
				  (__u64)script->interpreter.serial << 32 | uid);
	script->is_unreadable = false;
	script->lines_size = 0;
	return 0;
}

/* Notes an address at which a name could not be read. Returns false. */
static __always_inline bool note_absent(struct script_space *script, __u64 address)
{
	script->head.absent[masked(script->absences++, OP_ABSENT_PAGES)] = address;
	return false;
}

/* Adds `size` bytes of the definitions, which are padded with zeros, to the hash. */
static __always_inline void hash_part(struct script_space *script, const __u64 *words, __u64 size)
{
	__u64 hash = script->hash;

	for (__u64 i = 0; i < OP_MOST_TEXT / 8 + 1 && i * 8 < size; i++)
		hash = op_key_mix(hash, words[i]);
	script->hash = hash;
}

/*
 * Adds a part from the process's memory, or with `is_own` from this offset of the reader's state,
 * and hashes it. Only its first OP_MOST_TEXT bytes are taken.
 */
__noinline int add_bytes(enum op_field field, __u32 width, __u64 address, __u64 size, int is_own)
{
	LOOK_UP_SPACE;
	struct op_part *part = defined_at(script, script->definition_end);
	__u64 *words = (void *)(part + 1);

	size = size < OP_MOST_TEXT ? size : OP_MOST_TEXT;
	size = masked(size, 2 * OP_MOST_TEXT);
	script->is_unreadable |= script->definition_end > DEFINED_BYTES - 2 * OP_MOST_TEXT;
	if (script->is_unreadable)
		return 0;
	*part = (struct op_part){ field, width, size };
	words[size / 8] = 0;
	if (is_own ? bpf_probe_read_kernel(words, size,
					   (char *)script->state +
						   masked(address, sizeof script->state))
		   : bpf_probe_read_user(words, size, (void *)address)) {
		script->is_unreadable = true;
		return note_absent(script, address);
	}
	hash_part(script, (void *)part, sizeof *part + size);
	/* The same relative path means another file in another directory. */
	if (field == OP_FIELD_FILE && (char)words[0] != '/')
		script->hash = op_key_mix(script->hash, space->thread.folder_key);
	script->definition_end += sizeof *part + (size + 7) / 8 * 8;
	return 1;
}

static __always_inline bool add_text(enum op_field field, __u32 width, __u64 address, __u64 size)
{
	return add_bytes(field, width, address, size, false);
}

/*
 * Adds the table of lines, as the last part. Only the start of a long table is hashed, so its
 * address and its process stand for the rest.
 */
static __always_inline void add_lines(struct workspace *space, __u64 address, __u64 size)
{
	struct script_space *script = &space->script;

	add_text(OP_FIELD_LINES, 0, address, size < HASHED_LINE_BYTES ? size : HASHED_LINE_BYTES);
	if (size <= HASHED_LINE_BYTES)
		return;
	script->hash = op_key_mix(op_key_mix(script->hash, space->thread.process_key),
				  address + (size << 48));
	script->lines_address = address + HASHED_LINE_BYTES;
	script->lines_size =
		(size < OP_MOST_LINE_TABLE ? size : OP_MOST_LINE_TABLE) - HASHED_LINE_BYTES;
}

/* Keeps the definition, if the recorder needs it and it fits. Returns whether the key is valid. */
__noinline int close_definition(void)
{
	LOOK_UP_SPACE;
	struct op_definition *definition = defined_at(script, script->defined);
	struct op_part *rest = defined_at(script, script->definition_end);
	__u64 size = masked(script->lines_size, OP_MOST_LINE_TABLE),
	      end = script->definition_end + (size ? sizeof *rest + (size + 7) / 8 * 8 : 0);

	if (script->is_unreadable || end > OP_MOST_DEFINED || is_known_key(script->hash))
		return !script->is_unreadable;
	*rest = (struct op_part){ OP_FIELD_LINES, 0, size };
	if (size && bpf_probe_read_user(rest + 1, size, (void *)script->lines_address))
		return !note_absent(script, script->lines_address + size - 1);
	definition->key = script->hash;
	definition->size = end - script->defined;
	script->defined = end;
	return 1;
}

/*
 * Defines `finish_script` for a runtime whose frames are on the stack. During the walk calls are
 * nested too deep to describe a function, so each frame holds its function's address until now.
 */
#define DESCRIBE_LATER(describe)                                                                   \
	ROUND(describe_frame)                                                                      \
	{                                                                                          \
		LOOK_UP_SPACE;                                                                     \
		struct op_script_frame *frame =                                                    \
			&script->frames[masked(round, OP_MOST_SCRIPT_FRAMES)];                     \
                                                                                                   \
		if (frame->key && !(frame->marks & OP_IS_SITE))                                    \
			frame->key = KEY_OF(frame->key, describe);                                 \
		if (round % 8 != 7 || bpf_ktime_get_ns() - space->began_ns <                       \
					      2 * (script->deadline_ns - space->began_ns))         \
			return 0;                                                                  \
		script->head.is_cut |= script->head.count > round + 1;                             \
		script->head.count = round + 1;                                                    \
		return 1;                                                                          \
	}                                                                                          \
                                                                                                   \
	__noinline int finish_script(void)                                                         \
	{                                                                                          \
		LOOK_UP_SPACE;                                                                     \
		return (int)repeat(script->head.count, describe_frame);                            \
	}
