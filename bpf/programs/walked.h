/*
 * What the BPF unwinder attaches to a sample. First comes a struct op_walked, and then the address
 * of each frame, from the innermost, with 0 for a frame that was skipped. Script frames (script.h)
 * may come next. If a rule was missing, a struct op_miss follows, and then a copy of the stack from
 * that frame up, with which the recorder carries on.
 */
#pragma once

#include "bpf/programs/rule.h"

/* Of a stack that is deeper than was asked for, this many outermost frames are sent too. */
#define OP_ROOT_FRAMES 64
#define OP_MOST_WALKED 4096	    /* The most innermost frames that can be asked for. */
#define OP_MOST_ATTACHED (60 << 10) /* A sample with its attachment must fit in a perf record. */
#define OP_CHAINED_FRAMES 64

struct op_walked {
	uint32_t size_without_stack; /* The drain may cut off whatever follows this many bytes. */
	uint16_t count;		     /* It is 0 if the thread has no user stack. */
	uint8_t cut;		     /* Unless a rule was missing, an enum op_cut. */
	uint8_t has_miss;
	uint64_t process_key; /* It changes at a fork and at an exec. */
	uint32_t script_size; /* It is 0 unless the process is known to run an interpreter. */
	uint32_t depth; /* How many innermost frames were kept. A script's stack may get more. */
};

struct op_miss {
	/*
	 * Where the last frame is: the key of its file, or 0, and its offset there; a hash by
	 * `op_file_check`; and the key under which to say that the code around it is generated.
	 */
	uint64_t file_key, file_offset, file_check, generated_key;
	uint64_t known, registers[OP_REGISTER_COUNT]; /* As in struct op_walk. */
	/* The return addresses that the frame pointer leads to, up to the first that is 0. */
	uint64_t chain[OP_CHAINED_FRAMES];
	uint64_t copy_address; /* It is the stack pointer, unless that points to an unreadable page.
				*/
	uint8_t pc_is_exact, sp_is_lower_bound, is_32_bit;
	uint8_t is_copy_full; /* The copy ends at its limit, and not at an unreadable page. */
	uint32_t
		stops_at_generated; /* Only the runtime's reader can step through generated code. */
};

/* Each CPU's counts. */
struct op_walk_totals {
	uint64_t cpu_ns, walks, misses;
	uint64_t unused[5]; /* Each CPU has a cache line to itself. */
};
