/*
 * What the readers of runtimes (bpf/runtimes) add to a sample's attachment (walked.h): a struct
 * op_script_head, the script frames from the innermost, and then definitions.
 *
 * A frame refers to its function by a key, which is a hash of the function's names as they are at
 * the moment of the sample. Unless the recorder has said that it knows the key (script_table.h),
 * the sample also carries a definition with those names. So no name is looked up later, when its
 * memory may have been reused or its process may be gone.
 */
#pragma once

#include <stdint.h>

#define OP_MOST_SCRIPT_FRAMES 1024
#define OP_MOST_DEFINED (24 << 10) /* The bytes of definitions in one sample. */
#define OP_MOST_TEXT 512	   /* A longer name or path is cut. */
#define OP_MOST_LINE_TABLE (16 << 10)
#define OP_ABSENT_PAGES 4
/* A script's stack may have this many native frames, most of which are the interpreter's own. */
#define OP_LEAST_NATIVE_DEPTH 1024

struct op_script_head {
	uint32_t interpreter; /* The `serial` of a struct op_interpreter. */
	uint16_t count;
	uint16_t is_cut; /* The outermost frames are missing. */
	/* Names could not be read at these addresses, perhaps because they were never paged in. */
	uint64_t absent[OP_ABSENT_PAGES];
};

/*
 * A "host" is the native frame that runs script frames: an interpreter's loop, or generated code.
 * The frames of one host are a "group". A "site" is a place in generated code, and its key stands
 * for a whole group, with the functions that were inlined there.
 */
enum op_script_mark {
	OP_ENDS_GROUP = 1, /* This is the outermost frame of its group. */
	/* The key is a site's. Unless this also ends the group, the site's frames follow. */
	OP_IS_SITE = 2,
	OP_MARK_BITS = 2,
};

#define OP_NO_POSITION UINT32_MAX

struct op_script_frame {
	uint64_t key;	   /* It is 0 if the function is not known. */
	uint32_t position; /* A line, or what the runtime's module can turn into one. */
	/* A set of enum op_script_mark. Above those bits, generated code has its host's offset. */
	uint32_t marks;
};

/* Returns the bits of `marks` for a host at this address, or at this offset of a file. */
static inline uint32_t op_host_bits(uint64_t offset)
{
	return (uint32_t)offset << OP_MARK_BITS;
}

/* Parts follow a definition. */
struct op_definition {
	uint64_t key;
	uint32_t size;	 /* It includes the parts. */
	uint32_t uid;	 /* The process's user, who answers for the path of the source file. */
	uint64_t number; /* The first line, or whatever else the runtime's module needs. */
};

/* What a part holds. A text may come in several parts, which are joined. */
enum op_field {
	OP_FIELD_NAME,
	OP_FIELD_OWNER, /* The class or the package. */
	OP_FIELD_SIGNATURE,
	OP_FIELD_FILE,
	OP_FIELD_LINES,	 /* The runtime's own table from positions to lines. */
	OP_FIELD_SOURCE, /* A struct op_source_text. */
	OP_FIELDS,
};

/* The bytes of a part follow this, and are padded with zeros to a multiple of 8. */
struct op_part {
	uint16_t field;
	uint16_t width; /* The bytes in each code point; 0 for UTF-8 and for what is not text. */
	uint32_t size;
};

/* Where a script's text is, for a runtime whose positions count characters. */
struct op_source_text {
	uint64_t key;	  /* It tells this text from every other. */
	uint64_t address; /* The text may move, so `start` is for checking what is read later. */
	uint32_t length, width;
	uint8_t start[64];
};
