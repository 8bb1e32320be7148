/*
 * An object is the recorder's handle on something that code runs from: an ELF file, the kernel, a
 * module, or a JIT's code. It is stored as an image (libdb/format/frame.h). An object is "unnamed"
 * if its code cannot be symbolized.
 *
 * Samples are counted against an object at once. Meanwhile the store (store.h) "keeps" it on
 * another thread: it identifies the file, and copies or indexes it in the session's images/. The
 * object is identified before any window that refers to it is written.
 */
#pragma once

#include "libdb/format/model.h"
#include "libdb/images/kept.h"
#include "libdb/keeper.h"
#include "libutil/buffer.h"

struct op_object {
	unsigned references; /* It is atomic. */
	/* The object's key in the cache of unwind rules, or 0 if it has none yet. */
	uint64_t serial;
	uint64_t kernel_key; /* Its key in the BPF unwinder's table, or 0 if that is not known. */
	/* If its name suggests an interpreter, this identifies the file. Otherwise it is 0. */
	uint64_t interpreter_key;

	/* These fields are fixed before the object is first handed to the store. */
	enum op_image_kind kind;
	char *path;		 /* The path as the process saw it, or a name such as "[vdso]". */
	char *debug_path;	 /* The vmlinux file that the user gave, or NULL. */
	struct stat seen;	 /* The state of the file when it was opened for its mapping. */
	struct op_origin origin; /* It says who could read the original file. */
	uint64_t base_ns;	 /* For JIT code, the time of tick 0 (see OP_JIT_OFFSET). */

	/* Only the recorder's thread uses these fields. */
	int fd; /* A descriptor for the file, usually O_PATH; or -1. */
	/*
	 * `fd` is held only while the process through which it was opened maps the file, so that
	 * the recorder never keeps a file system busy on its own.
	 */
	struct op_hold {
		uint32_t pid;
		uint64_t address;   /* Where that process maps the file. */
		uint64_t cpu_ns;    /* Its CPU time when that was last checked, or 0. */
		uint64_t unused_ns; /* When the mapping was found to be gone, or 0. */
		uint64_t retry_ns;  /* The file could not be reopened, and is left until then. */
	} hold;
	struct op_buffer symbols; /* For kernel code, the symbol list until the store takes it. */
	uint64_t symbols_hash;	  /* The hash of that list shows whether a module has changed. */
	bool wanted; /* The store has been asked to keep the object, or there is nothing to keep. */
	bool wants_snapshot;   /* The store has been asked for a snapshot. */
	uint64_t samples;      /* The samples in its code that upkeep.h has yet to be told of. */
	bool is_code_buffer;   /* The file is not ELF, so it is treated as a JIT's memory. */
	bool is_kernel_thread; /* It has no code, and only stands for the threads' application. */
	/* How often in a row the helper that reads unwind rules has crashed or hung on the file. */
	unsigned rule_failures;
	uint64_t barred_until_ns; /* That helper is not given the file again before this time. */
	/*
	 * It is 1 if the user's choice of images selects the object, -1 if not, and 0 until the
	 * choice has been checked.
	 */
	int8_t passes_filter;
	uint32_t number;      /* The object's index in a segment's table of images. */
	uint64_t numbered_in; /* The segment in which `number` is valid, counted from 1; or 0. */

	/*
	 * Once `wanted` is set, these fields belong to the store. Other threads may use the atomic
	 * ones, and may read `kept` after `is_identified` is set.
	 */
	struct op_kept kept; /* The name of the copy, and the identity of the file. */
	/* The keeper with which `kept.name` is pinned until the object is freed, or NULL. */
	struct op_keeper *pinned_by;
	char *problem; /* It tells the user why there is no usable copy, or is NULL. */
	/* When copying the file or adding to its JIT log failed, or 0. Atomic. */
	uint64_t failed_ns;
	bool is_identified; /* `kept` is final, and its name is pinned. Atomic. */
	bool is_kept; /* It was given a plain copy, which may since have been evicted. Atomic. */
	uint64_t snapshot; /* The number of its snapshot (libdb/images/binary.h), or 0. Atomic. */
	/* Whether upkeep.h holds its symbol list or JIT log open, and the descriptor or -1. */
	bool is_held;
	int kept_fd;
	bool may_retry; /* The copy failed because of the disk, and not of the original. Atomic. */
};

/* These two functions copy their strings, and return an object with one reference. */
struct op_object *op_object_new(enum op_image_kind kind, const char *path);
/* `problem` tells the user why the object's code cannot be symbolized. */
struct op_object *op_object_unnamed(const char *path, const char *problem);
/* Adds a reference, and returns the object. Accepts NULL. */
struct op_object *op_object_share(struct op_object *object);
/* Drops a reference, and frees the object if that was the last. Accepts NULL. */
void op_object_release(struct op_object *object);

/* If `may_retry` is set, makes the object's next sample ask for a copy again. Accepts NULL. */
void op_object_retry(struct op_object *object);
/*
 * Opens the plain copy or the snapshot for reading, or else the original ELF file if it has not
 * changed. Returns a descriptor that the caller closes, or -1.
 */
int op_object_open(const struct op_object *object, int images_dir);
/* Returns the name of a snapshot in images/. The caller frees it. */
char *op_snapshot_name(uint64_t number);
/* Opens the object's snapshot, or returns -1. Any thread may call this. */
int op_object_open_snapshot(const struct op_object *object, int images_dir);
/* Returns the object's entry for a table of images. The entry borrows the object's strings. */
struct op_image_info op_object_describe(const struct op_object *object);
/* Tells whether the device, inode, size and modification time are all equal. */
bool op_same_file_state(const struct stat *a, const struct stat *b);

/* A place in code. To "place" an address is to turn it into a frame. */
struct op_frame {
	struct op_object
		*object; /* It is borrowed. Among callers, NULL marks frames that were skipped. */
	uint64_t offset; /* Its meaning depends on the object's kind: see enum op_image_kind. */
};
