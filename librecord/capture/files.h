/*
 * The cache of mapped files. It gives each file one object (object.h), however many processes map
 * the file. A file is opened as soon as its mapping is reported, because the process may soon exit,
 * and is usually copied only at its first sample. The cache belongs to the recorder's thread.
 *
 * A function here that returns an object returns a new reference, which the caller releases.
 */
#pragma once

#include "librecord/capture/image_store.h"
#include "librecord/capture/mapped.h"
#include "librecord/capture/origin.h"
#include "librecord/capture/space.h"

/* What is known about an imported recording, which perf made earlier and perhaps elsewhere. */
struct op_import {
	struct op_map build_ids; /* Maps the hash of a path to a struct op_build_id. */
	bool foreign;		 /* The recording names another host. */
	bool monotonic;		 /* Its timestamps are on CLOCK_MONOTONIC. */
	uint64_t start_wall_ns;	 /* This is about when its first record was written. */
	uint64_t end_wall_ns;	 /* This is when it was last written to. */
	bool is_dated; /* Those two times are known, and are not merely the time of the import. */
	/* A mapped file's inode and generation have shown that it was recorded on this machine. */
	bool seen_own_file;
};

/* The pointers are borrowed, except for `own_vdso`. */
struct op_files {
	struct op_image_store *store;
	struct op_keeper *keeper; /* It is NULL if the session has no limits. */
	int images_dir;		  /* The session's images/ directory, which is borrowed. */
	int own_root;		  /* An O_PATH descriptor for the recorder's root directory. */
	struct op_import *import; /* It is NULL in a live recording. */
	/* The paths or globs that the user chose; NULL for all. */
	const struct op_list *only_images;
	struct op_audience audience;
	void (*on_new_object)(
		struct op_object *object); /* It sees each ELF file, and may be NULL. */
	/*
	 * Maps a hash of a file's path and identity to its object, and holds a reference to each.
	 */
	struct op_map by_key;
	struct op_object *own_vdso; /* It is NULL until `op_files_own_vdso` is called. */
	size_t held; /* An upper bound on the objects' open descriptors. A sweep makes it exact. */
	size_t most_held; /* When more descriptors than this are open, all of them are closed. */
	uint64_t searches_paid_ns; /* When the searches for embedded files will be paid for. */
};

/* The session, the store and the import, which may be NULL, are borrowed. */
void op_files_init(struct op_files *files, const struct op_session *session,
		   struct op_image_store *store, struct op_import *import);
void op_files_deinit(struct op_files *files);

/* Tells whether the path of a mapping is one of the kernel's names for memory with no file. */
bool op_is_anonymous(const char *mapped_path);
/* Returns the path of a mapping without the suffix " (deleted)". The caller frees it. */
char *op_mapped_path(const struct op_mmap *map);
/* Tells whether `only_images` selects the object. */
bool op_files_allow(const struct op_files *files, struct op_object *object);
/*
 * Returns the object for a mapping of code, or NULL for anonymous memory. The object is unnamed if
 * the file that was mapped cannot be found.
 */
struct op_object *op_files_find(struct op_files *files, const struct op_mapper *by,
				const struct op_mmap *map);
/*
 * Opens a mapped file that the process may still be writing, such as a jitdump file. Returns an
 * O_PATH descriptor, which the caller closes, or -1.
 */
int op_files_open_growing(const struct op_files *files, const struct op_mapper *by,
			  const struct op_mmap *map);
/*
 * Returns the application of a kernel thread. Threads that do one job for different CPUs or devices
 * share one: kworker/0:1 and kworker/3:2 are both "[kworker]".
 */
struct op_object *op_files_kernel_thread(struct op_files *files, const char *comm);
/*
 * Looks for an ELF file around `address` inside a mapped file that is not ELF. If there is one, it
 * makes `mapping` a mapping of that file, with a new reference. Otherwise it returns false, and
 * `mapping` is no longer valid.
 */
bool op_files_find_embedded(struct op_files *files, const struct op_mapper *by,
			    struct op_mapping *mapping, uint64_t address);
/* Tells whether the budget for such searches allows another now. */
bool op_files_may_search(const struct op_files *files);
/* Returns an object for a mapping of data. The object has only a path, and no file is opened. */
struct op_object *op_files_data_object(struct op_files *files, const char *path);
/*
 * Asks the store to keep a copy of the object. Call it at the object's first sample. If the file
 * has been closed since it was mapped, it is reopened through the thread `tid` of process `pid`.
 */
void op_files_keep(struct op_files *files, struct op_object *object, uint32_t pid, uint32_t tid);
/*
 * Reopens the file of a sampled mapping, which a sweep has closed, through the sampled thread. The
 * unwinder may need the file at any sample, and there may be no copy of it.
 */
void op_files_hold(struct op_files *files, const struct op_mapping *mapping, uint32_t pid,
		   uint32_t tid, uint64_t time_ns);
/* Closes the files for which `is_unused` is true, and forgets objects that are no longer needed. */
void op_files_sweep(struct op_files *files,
		    bool (*is_unused)(void *context, struct op_object *object), void *context);

/* In a session with limits, has the store look after the kept files of all known binaries. */
void op_files_end_window(struct op_files *files);
/*
 * In a session with limits, forgets the files that nothing maps, so that the keeper may remove
 * their copies, and allows failed copies to be retried.
 */
void op_files_end_segment(struct op_files *files);

/* The rest is internal to librecord. */

/* Gives the caller's reference to the cache, and returns another reference. */
struct op_object *op_files_cache(struct op_files *files, uint64_t key, struct op_object *object);
/* Returns a borrowed object, or NULL if there is none or its failed copy is due for a retry. */
struct op_object *op_files_cached(const struct op_files *files, uint64_t key, const char *path);
/* Does the work of `op_files_find` for an import. `path` is the result of `op_mapped_path`. */
struct op_object *op_files_find_imported(struct op_files *files, const struct op_mapper *by,
					 const char *path, const struct op_mmap *map);
/*
 * Makes an uncached object for an open ELF file, and takes over `*fd`. `path` leads to the file
 * from the directory `root`, or from the recorder's own root if `root` is -1.
 */
struct op_object *op_files_adopt(struct op_files *files, const char *path, int root, int *fd);
/* Returns the unnamed object that all unidentified mappings of this path share. */
struct op_object *op_files_unnamed(struct op_files *files, const char *path, const char *problem);
/* Returns the object for the recorder's own vDSO, which is that of every 64-bit process here. */
struct op_object *op_files_own_vdso(struct op_files *files);
/*
 * Tells whether the recording was made on this machine since its last boot. This identifies the
 * kernel when the recording has no build ID for it.
 */
bool op_import_is_of_this_boot(const struct op_import *import);
/* Returns the build ID that the recording lists for a path, or NULL. The result is borrowed. */
const struct op_build_id *op_import_build_id(const struct op_import *import, const char *path);
