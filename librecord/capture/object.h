/*
 * An object is the recorder's handle on something that code runs from: an ELF file, the kernel, a
 * module, a JIT. Samples are counted against it at once. Meanwhile the store's thread identifies
 * and copies it, and by the time that thread writes the window, the object can be an image entry.
 */
#pragma once

#include "libdb/format/model.h"
#include "libdb/images/kept.h"
#include "libdb/keeper.h"
#include "libutil/buffer.h"

struct op_object {
	unsigned references; /* atomic */
	uint64_t serial;     /* unique in this recorder; 0 until something needs one */

	/* Fixed before the object is first handed to the store. */
	enum op_image_kind kind;
	char *path, *debug_path;
	struct stat seen; /* the file, as it was when it was mapped */
	struct op_origin origin;
	uint64_t base_ns;

	/* The recorder's thread only. */
	int fd; /* O_PATH, or -1: held while `holder_pid` lives and pins it anyway */
	uint32_t holder_pid;
	struct op_buffer symbols; /* a symbol list that has yet to be kept */
	uint64_t symbols_hash;
	bool wanted;	     /* the store has been asked to keep it */
	bool is_code_buffer; /* a file that is not ELF, so a JIT must have written it */
	bool breaks_unwinder;
	int8_t passes_filter; /* 0 until it is known, then 1 or -1 */
	uint32_t number;      /* in the tables of the segment that `numbered_in` counts */
	uint64_t numbered_in;

	/* The store's thread only, once wanted. Others may read `kept` when `is_kept` is set. */
	struct op_kept kept;
	struct op_keeper *pinned_by; /* of `kept.name`, until the object is freed; may be NULL */
	char *problem;
	uint64_t failed_ns; /* atomic: when copying it, or adding to its log, failed; or 0 */
	bool is_kept;	    /* atomic */
	bool may_retry;	    /* atomic: the copy failed through no fault of the original's */
};

struct op_object *op_object_new(enum op_image_kind kind, const char *path);
/* One whose code cannot be named, for the reason given. */
struct op_object *op_object_unnamed(const char *path, const char *problem);
struct op_object *op_object_share(struct op_object *object); /* Both accept NULL. */
void op_object_release(struct op_object *object);

/* If its copy failed for lack of room, has its next sample ask for one again. */
void op_object_retry(struct op_object *object);
/* Opens the ELF file or its kept copy for reading, or returns -1. */
int op_object_open(const struct op_object *object, int images_dir);
/* Its strings are borrowed from the object. */
struct op_image_info op_object_describe(const struct op_object *object);
bool op_same_file_state(const struct stat *a, const struct stat *b);

struct op_frame {
	struct op_object *object; /* borrowed */
	uint64_t offset;
};
