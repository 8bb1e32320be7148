/*
 * The interface of a runtime, such as CPython. A runtime has two halves. Its reader (bpf/runtimes)
 * runs in the kernel and copies raw names. Its module, here, recognises the runtime's binaries,
 * tells the reader where their fields are, and turns the raw names into what reports show.
 *
 * A module's versions are rows in versions/, which scripts/runtime-layouts writes. A build that
 * matches no row is refused, because a guessed offset could give a wrong name.
 */
#pragma once

#include "bpf/programs/script.h"
#include "bpf/programs/script_table.h"
#include "libelfid/exports.h"

#define OP_MOST_HOSTS 4

/* What a module has found in one binary. */
struct op_build {
	uint64_t file_key;		   /* The `interpreter_key` of its objects. */
	char version[24];		   /* Such as "3.12", or "" if it is not known. */
	struct op_interpreter interpreter; /* The module sets `layout` and the generated range. */
	/* For frames on the heap: the interpreter's loop, which a compiler may have split in parts.
	 */
	struct op_extent hosts[OP_MOST_HOSTS];
	uint64_t tables[2]; /* The module may keep two ELF addresses here, for `complete`. */
};

enum op_verdict {
	OP_OTHER_FILE, /* The file does not hold this runtime. */
	OP_UNRECOGNISED,
	OP_RECOGNISED,
	OP_NOT_READY, /* The process has yet to set up its tables. */
};

/* From this position up to the next entry's, a function is at this line. */
struct op_line_start {
	uint32_t position, line;
};

struct op_line_starts {
	struct op_line_start *at;
	size_t len, cap;
};

/* A definition (script.h), with the parts of each field joined. */
struct op_described {
	const union op_runtime_layout *layout;
	uint64_t number;
	const char *texts[OP_FIELD_LINES]; /* They are UTF-8, unless the process has other bytes. */
	struct op_cursor lines;
	uint32_t first_line; /* With OP_FIELD_SOURCE, the line of the position in `number`, or 0. */
};

struct op_runtime {
	const char *title;	       /* Its name in messages. */
	const char *const *file_names; /* A binary is examined if its name contains one of these. */
	enum op_frames_are frames;
	bool compiles; /* With frames on the heap: generated code in its processes is its own. */
	bool positions_are_lines;
	bool has_idle_frames; /* C code may keep a frame on the list between its calls of the loop.
			       */
	bool has_relative_paths; /* A file's path may start at the process's directory. */

	enum op_verdict (*examine)(const struct op_exports *file, struct op_build *build);
	/* Finishes a copy of the build from one process's memory. It may be NULL. */
	enum op_verdict (*complete)(uint32_t pid, uint64_t bias, struct op_build *build);
	/* Appends the function's qualified name and its file to two empty buffers. */
	void (*name)(const struct op_described *function, struct op_buffer *name,
		     struct op_buffer *file);
	/* Decodes `function->lines`, in order of position. It may be NULL. */
	void (*decode_lines)(const struct op_described *function, struct op_line_starts *starts);
};

#define OP_DECLARE_RUNTIME(name) extern const struct op_runtime op_##name;
OP_EACH_RUNTIME(OP_DECLARE_RUNTIME)

extern const struct op_runtime *const op_runtimes[OP_RUNTIME_COUNT];

/* Sets a build's hosts to a function, and to the parts of it that the compiler has moved away. */
void op_find_hosts(const struct op_exports *file, struct op_extent function,
		   struct op_build *build);
struct op_addresses {
	uint64_t *at;
	size_t len, cap;
};
/*
 * Returns the function that contains the most distinct addresses, not counting its start, if it
 * contains at least `least`. That function's addresses are removed from the list.
 */

struct op_extent op_take_busiest(const struct op_exports *file, struct op_addresses *addresses,
				 size_t least);
