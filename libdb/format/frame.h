/*
 * A frame is one step of a call stack. It has two parts: a code ID, which says what was running,
 * and an offset, which says where in it. The frame's type gives both their meaning.
 */
#pragma once

#include "libelfid/elfid.h"

/* The numbers are stored. */
enum op_frame_type {
	OP_FRAME_NATIVE, /* Machine code, user or kernel: an image and an offset in it. */
	OP_FRAME_SCRIPT, /* Interpreted code: a function and a line number. */
	OP_FRAME_NONE,	 /* The leaf of a row with no stack, such as a new thread's wait. */
	/*
	 * Somewhere in a function of machine code, in a folded segment: an image, and an offset
	 * that stands for the whole function and says nothing of the instruction or the line.
	 */
	OP_FRAME_FUNCTION,
	OP_FRAME_GAP, /* It stands for the middle of a stack that was deeper than was asked for. */
	/*
	 * Machine code by which a runtime runs the script frames beside it, such as an
	 * interpreter's loop. Reports hide it by default. It is never a leaf, and folding drops it.
	 */
	OP_FRAME_DISPATCH,
	/*
	 * The same, but the row's leaf, a script frame, has called it. These nodes come between the
	 * leaf and the leaf's caller, so the leaf is the frame that reports show by default.
	 */
	OP_FRAME_BELOW_LEAF,
	OP_FRAME_TYPES,
	OP_FRAME_LOST = 7, /* The block that held the frame was damaged. */
};

#define OP_CODE_NUMBER_BITS 29

/* An entry of a segment's table of images, or of its table of functions, as the type says. */
struct op_code_id {
	uint32_t number : OP_CODE_NUMBER_BITS;
	uint32_t type : 3; /* enum op_frame_type */
};

/* The ID as one number, with the type in its top bits. It is stored and sorted in this form. */
static inline uint32_t op_code_id_bits(struct op_code_id code)
{
	return (uint32_t)code.type << OP_CODE_NUMBER_BITS | code.number;
}

static inline struct op_code_id op_native_code_id(uint32_t image)
{
	return (struct op_code_id){ image, OP_FRAME_NATIVE };
}

static inline bool op_is_dispatch(struct op_code_id code)
{
	return code.type == OP_FRAME_DISPATCH || code.type == OP_FRAME_BELOW_LEAF;
}

/*
 * A caller. Nodes form a tree that all the stacks of a segment share. They are numbered from 1,
 * a parent comes before its children, and 0 stands for no node.
 */
struct op_node {
	uint64_t offset; /* For native code, that of the last byte of the call instruction. */
	struct op_code_id code;
	uint32_t parent; /* The number of this caller's caller, or 0. */
};

#define OP_NO_OWNER 65534 /* A function without a known owner is taken to be that of nobody. */

/* A function of a script. It is known by name, so that the runs of one program add up. */
struct op_function_info {
	const char *name, *file;
	uint64_t owner_uid; /* The user whose process gave the path of the file. */
};

/*
 * An image is something that machine code runs from. Its "kept file" is the copy in images/ that
 * its symbols come from (see libdb/images/kept.h). The numbers of the kinds are stored.
 */
enum op_image_kind {
	OP_IMAGE_DAMAGED, /* Its table entry was lost. */
	OP_IMAGE_UNNAMED, /* Nothing can be known of its code, and `problem` says why. */
	OP_IMAGE_ELF,	  /* Offsets are offsets in the file. */
	OP_IMAGE_KERNEL,  /* Offsets count from _text. The kept file is a symbol list. */
	OP_IMAGE_MODULE,  /* A module or BPF program, likewise, with offsets from its start. */
	OP_IMAGE_JIT,	  /* Offsets are OP_JIT_OFFSET. The kept file is a log of the JIT's map. */
	OP_IMAGE_KINDS,	  /* Format 1 used the next three numbers, so a new kind must skip them. */
};

#define OP_UNMAPPED_PATH "[unknown]" /* The image of an address at which nothing was mapped. */
#define OP_ANONYMOUS_PATH "[anon]"   /* The image of data that no file backs. */

/* A JIT reuses addresses, so its offsets hold a time too: ticks since the image's `base_ns`. */
#define OP_JIT_TICK_NS ((uint64_t)4000000)
#define OP_JIT_ADDRESS_BITS 48
#define OP_JIT_OFFSET(address, tick) ((address) | (uint64_t)(tick) << OP_JIT_ADDRESS_BITS)

/* A JIT log is a run of pieces: u8 flags, u64 earliest_ns, u64 latest_ns, u32 size, the bytes. */
enum op_jit_piece {
	OP_JIT_DUMP = 1,    /* The bytes are from a jitdump file, and not from a perf map. */
	OP_JIT_RESTART = 2, /* The file starts anew with these bytes. */
	OP_JIT_UNTIMED = 4, /* The jitdump's own times are not on the samples' clock. */
};

/* An entry of a segment's table of images. */
struct op_image_info {
	uint32_t kind;		/* enum op_image_kind */
	const char *path;	/* As the process saw it, or a name in square brackets. */
	const char *kept;	/* The name of its file in images/, or "". */
	const char *problem;	/* Why there is no such file, or "". */
	const char *debug_path; /* The vmlinux that the user gave, or "". */
	struct op_build_id build_id;
	uint8_t identity[OP_HASH_SIZE]; /* A hash of its code (see libelfid); zeros if unknown. */
	uint32_t owner_uid;		/* The owner of the original file. */
	uint64_t modified_wall_ns;	/* When that file was last changed; 0 if unknown. */
	uint64_t base_ns;		/* For JIT code, the time of tick 0. */
};

/* Whether the image is the C or C++ library, through which programs make their system calls. */
bool op_is_runtime(const char *path);
