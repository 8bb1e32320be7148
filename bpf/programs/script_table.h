/*
 * The table in which the recorder tells the BPF unwinder about runtimes. Neither takes a lock, and
 * all its parts are caches: what one has lost is reported by a sample, and written again.
 *
 * An "interpreter" here is one build of any runtime, whether or not it also compiles.
 */
#pragma once

#include "bpf/programs/layouts.h"
#include "bpf/programs/rule_table.h"

/* Lists the runtimes. Each has a reader in bpf/runtimes, and a module in librecord/runtime. */
#define OP_EACH_RUNTIME(DO) DO(python) DO(hotspot) DO(v8) DO(php) DO(ruby) DO(perl)
#define OP_RUNTIME_NUMBER(name) OP_RUNTIME_##name,

enum op_runtime_number { OP_EACH_RUNTIME(OP_RUNTIME_NUMBER) OP_RUNTIME_COUNT };

/* What a reader has done about a frame in generated code. */
enum op_script_step { OP_NOT_MINE, OP_STEPPED, OP_CANNOT_STEP };

/* Where a runtime keeps its script frames. The last kind has no frame pointers. */
enum op_frames_are { OP_ON_HEAP, OP_ON_STACK, OP_ON_STACK_WITHOUT_POINTERS };

#define OP_INTERPRETER_SLOTS 256
#define OP_FILE_SLOTS 1024
#define OP_PROCESS_SLOTS 8192
#define OP_KNOWN_SLOTS 65536

struct op_interpreter {
	/* It is 0 while the slot is being written. Otherwise it is the slot's number, modulo the
	 * count. */
	uint32_t serial;
	uint16_t runtime;    /* enum op_runtime_number */
	uint16_t frames;     /* enum op_frames_are */
	uint64_t file_check; /* By `op_file_check`. */
	uint64_t code_shift; /* Adding it to a file offset of code gives the ELF address. */
	uint64_t generated_start,
		generated_end; /* These offsets of the file hold generated code. */
	union op_runtime_layout layout;
};

/* Says which interpreter a process runs. Several writers may race, so it has a checksum. */
struct op_script_process {
	uint64_t bias_and_slot; /* The file's load bias is a multiple of OP_INTERPRETER_SLOTS. */
	uint64_t check;
};

struct op_script_table {
	uint64_t seed; /* It is secret, so that no process can forge the key of another's function.
			*/
	/* Holds an interpreter's slot under its `file_check`. With that, BPF enters new processes.
	 */
	uint8_t by_file[OP_FILE_SLOTS];
	struct op_interpreter interpreters[OP_INTERPRETER_SLOTS];
	struct op_script_process processes[OP_PROCESS_SLOTS];
	uint64_t known[OP_KNOWN_SLOTS]; /* The keys of functions and sites that need no definition.
					 */
};

static inline struct op_script_process op_script_process(uint64_t process_key, uint64_t bias,
							 uint32_t serial)
{
	return (struct op_script_process){ bias + serial % OP_INTERPRETER_SLOTS,
					   op_key_mix(op_key_mix(process_key, bias), serial) };
}
