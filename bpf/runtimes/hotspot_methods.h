/* The part of hotspot.c that says which Java methods a frame is running. */
#pragma once

#include "bpf/runtimes/reader.h"

#define MOST_HEAPS 3
#define MOST_INLINED 64
#define HAS_LINES 1 /* A flag of a method. */

struct heap {
	__u64 low, high, map, segment_bits;
};

struct state {
	__u64 has_heaps; /* The next three fields have been read in this sample. */
	struct heap heaps[MOST_HEAPS];
	__u64 interpreter_start, interpreter_size;

	struct heap heap;
	__u64 segment, hop;
	__u64 blob;
	__u8 header[512]; /* A copy of the start of `blob`. */
	__u64 at, depth;
	bool has_saved_fp, is_in_body;

	__u64 pcs, pc_count,
		pc_offset; /* The part of a method's PcDesc array that is still searched. */
	__u64 scopes, scope, metadata;
	__u64 stream, number; /* Where the next number of a scope is, and the last one. */
};

#define HEADER(type, field) FIELD(type, state->header, layout->field)

static __always_inline bool is_nmethod(const struct state *state,
				       const struct op_hotspot_layout *layout)
{
	return HEADER(__u16, blob_header_size) == layout->nmethod_size;
}

static __always_inline __u64 code_of(const struct state *state,
				     const struct op_hotspot_layout *layout)
{
	return layout->blob_mutable ? state->blob + HEADER(__u32, blob_code)
				    : HEADER(__u64, blob_code);
}

/* The archive of shared classes is a mapped file, of which many pages are never touched. */
__noinline int add_symbol(enum op_field field, __u64 slot)
{
	LOOK_UP;
	__u64 symbol = word_at(slot) & ~1ULL, length = u16_at(symbol + layout->symbol_length);

	return length ? add_text(field, 0, symbol + layout->symbol_body, length)
		      : note_absent(script, symbol ? symbol : slot);
}

__noinline int describe_method(__u64 method)
{
	LOOK_UP;
	__u64 constant = word_at(method + layout->method_constant),
	      pool = word_at(constant + layout->constant_pool);
	__u64 class = word_at(pool + layout->pool_holder), entries = pool + layout->pool_size;

	if (!class)
		return note_absent(script, pool ? pool : constant);
	__u64 file =
		u16_at(layout->pool_file ? pool + layout->pool_file : class + layout->class_file);
	__u64 lines = layout->constant_size + u16_at(constant + layout->constant_code_size);

	open_definition(0);
	if (!add_symbol(OP_FIELD_NAME, entries + 8ULL * u16_at(constant + layout->constant_name)) ||
	    !add_symbol(OP_FIELD_SIGNATURE,
			entries + 8ULL * u16_at(constant + layout->constant_signature)) ||
	    !add_symbol(OP_FIELD_OWNER, class + layout->class_name) ||
	    (file && !add_symbol(OP_FIELD_FILE, entries + 8 * file)))
		return 0;
	/* The table follows the bytecode, and other tables follow it. */
	if (u16_at(constant + layout->constant_flags) & HAS_LINES)
		add_lines(space, constant + lines,
			  8ULL * u32_at(constant + layout->constant_words) - lines);
	return 1;
}

/* The first of two bytecode pointers that lies in the method gives the position. */
__noinline int add_interpreted(__u64 method, __u64 first, __u64 second)
{
	LOOK_UP;
	__u64 constant = word_at(method + layout->method_constant),
	      code = constant + layout->constant_size;
	__u64 size = u16_at(constant + layout->constant_code_size);

	return add_frame(method,
			 first - code < size	? first - code
			 : second - code < size ? second - code
						: OP_NO_POSITION,
			 OP_ENDS_GROUP);
}

/* Narrows the search for the first PcDesc at or after `state->pc_offset`. */
ROUND(halve_pcs)
{
	LOOK_UP;
	__u64 half = state->pc_count / 2, middle = state->pcs + half * layout->pc_size;

	if (!state->pc_count)
		return 1;
	if ((__s32)u32_at(middle + layout->pc_offset) < (__s64)state->pc_offset) {
		state->pcs = middle + layout->pc_size;
		state->pc_count -= half + 1;
	} else {
		state->pc_count = half;
	}
	return 0;
}

/* Takes a number in HotSpot's UNSIGNED5 coding. */
__noinline int take_number(void)
{
	LOOK_UP;
	__u64 bytes = word_at(state->stream);

	state->number = 0;
	for (int i = 0; i < 5; i++, bytes >>= 8) {
		state->stream++;
		state->number += ((bytes & 0xff) - layout->excluded_bytes) << 6 * i;
		if ((bytes & 0xff) < 192)
			break;
	}
	return (int)state->number;
}

/* A scope has its caller's scope, the index of its method, and its bytecode's index plus one. */
ROUND(next_scope)
{
	LOOK_UP;
	state->stream = state->scopes + state->scope;
	state->scope = (__u32)take_number();
	__u64 method = word_at(state->metadata + 8ULL * (__u32)take_number() - 8);
	__u32 position = take_number();

	add_frame(method, position - !!position, 0);
	return !state->scope;
}

/* Adds the methods at an offset in the code of `state->blob`. UINT32_MAX stands for its entry. */
__noinline int add_compiled(__u64 pc_offset)
{
	LOOK_UP;
	bool is_apart = layout->blob_mutable;
	__u64 base = is_apart ? HEADER(__u64, nmethod_immutable) : state->blob;
	__u64 end = base + HEADER(__u32, nmethod_pcs_end);

	if (!add_site(state->blob, (__u64)HEADER(__u32, nmethod_id) << 32 | (__u32)pc_offset))
		return 0;
	state->pcs = base + HEADER(__u32, nmethod_pcs);
	state->pc_count = layout->pc_size ? (end - state->pcs) / layout->pc_size : 0;
	state->pc_offset = pc_offset;
	repeat(32, halve_pcs);
	state->scope = state->pcs < end ? u32_at(state->pcs + layout->pc_scope) : 0;
	state->scopes = is_apart ? end : HEADER(__u64, nmethod_scopes);
	state->metadata = (is_apart ? HEADER(__u64, blob_mutable) : state->blob) +
			  HEADER(__u32, nmethod_metadata);
	if (state->scope)
		repeat(MOST_INLINED, next_scope);
	else
		add_frame(HEADER(__u64, nmethod_method), OP_NO_POSITION, 0);
	script->head.is_cut |= state->scope != 0;
	end_group(script);
	return 0;
}
