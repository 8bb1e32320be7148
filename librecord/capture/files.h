/* Gives each mapped file one object, however many processes map it. Not thread-safe. */
#pragma once

#include "librecord/capture/mapped.h"
#include "librecord/capture/origin.h"
#include "librecord/capture/store.h"

/* What is known of a recording that was made earlier, perhaps elsewhere. */
struct op_import {
	struct op_map build_ids; /* hash of a path -> struct op_build_id */
	bool foreign;		 /* it names another host */
	bool monotonic;		 /* its times are CLOCK_MONOTONIC */
	uint64_t start_wall_ns;	 /* about when its first record was written */
	uint64_t end_wall_ns;	 /* when it was last written to */
	bool is_dated;	    /* those two times are known, and not merely the time of the import */
	bool seen_own_file; /* a file's inode and generation showed that it was made here */
};

struct op_files {
	struct op_store *store;
	struct op_keeper *keeper;
	int images_dir, own_root;
	struct op_import *import;	   /* NULL while recording */
	const struct op_list *only_images; /* paths or globs; NULL for all */
	struct op_audience audience;
	struct op_map by_key;
	struct op_object *own_vdso;
	size_t held, most_held; /* descriptors; the first is an upper bound between sweeps */
};

void op_files_init(struct op_files *files, const struct op_session *session, struct op_store *store,
		   struct op_import *import);
void op_files_deinit(struct op_files *files);

bool op_is_anonymous(const char *mapped_path);
char *op_mapped_path(const struct op_mmap *map); /* Without " (deleted)". The caller frees it. */
bool op_files_allow(const struct op_files *files, struct op_object *object); /* By `only_images`. */
/* A reference to the mapping's object, which may be unnamed; NULL for anonymous memory. */
struct op_object *op_files_find(struct op_files *files, const struct op_mapper *by,
				const struct op_mmap *map);
/* An O_PATH descriptor for a mapped file that may have been written to since, or -1. */
int op_files_open_growing(const struct op_files *files, const struct op_mapper *by,
			  const struct op_mmap *map);
/* A reference to an object that is only a name, for a mapping of data. */
struct op_object *op_files_label(struct op_files *files, const char *path);
/* Called at an object's first sample: has the store keep it. */
void op_files_want(struct op_files *files, struct op_object *object, uint32_t pid, uint32_t tid);
/* Closes files that were opened through processes for which `is_gone` holds. */
void op_files_sweep(struct op_files *files, bool (*is_gone)(void *context, uint32_t pid),
		    void *context);

/* Forgets the files that nothing maps, whose copies may then go; and retries failed copies. */
void op_files_end_segment(struct op_files *files);

/* Internal: the part for imports, in imported.c, and what it shares with the rest. */
struct op_object *op_files_find_imported(struct op_files *files, const struct op_mapper *by,
					 const char *path, const struct op_mmap *map);
struct op_object *op_files_adopt(struct op_files *files, const char *path, int root, int *fd);
/* Shared by all mappings of that path. */
struct op_object *op_files_unnamed(struct op_files *files, const char *path, const char *problem);
struct op_object *op_files_own_vdso(struct op_files *files);
/* Whether the running kernel is the one that made it, where no build ID tells. */
bool op_import_is_of_this_boot(const struct op_import *import);
const struct op_build_id *op_import_build_id(const struct op_import *import, const char *path);
