/*
 * Records in, windows out. The daemon, operf and opimport all feed this one recorder, so a test
 * can replay records with no kernel. It belongs to one thread, and has a second for the disk.
 */
#pragma once

#include "libctl/notebook.h"
#include "libpmu/sampling/sampler.h"
#include "librecord/observer.h"

#define OP_MMAP_THRESHOLD (512 * OP_KIB) /* the daemon's setting for malloc */

/* Everything that it points to is borrowed for the life of the recorder. */
struct op_recording {
	const struct op_session *session; /* locked */
	const char *set;
	struct op_header header;
	const struct op_list *only_images; /* paths or globs; NULL or empty for all */
	uint64_t window_ns;		   /* 0 for the default */
	const char *vmlinux;
	uint64_t kernel_range[2];
	struct op_import *import;	    /* NULL for records that this machine is making now */
	const struct op_observer *observer; /* It may be NULL. */
	struct op_notebook *notebook; /* Where traced programs write their own events, or NULL. */
	const struct op_notes *notes; /* called from several threads */
	bool verbose;
};

static inline uint64_t op_recording_window_ns(const struct op_recording *how)
{
	return how->window_ns ? how->window_ns : 10 * OP_SECOND;
}

struct op_recorder;

/* Describes prepared events in a header, which then borrows their strings. */
bool op_header_add_branches(struct op_header *header); /* After the others. False if it is full. */
void op_header_set_events(struct op_header *header, const struct op_events *events);

struct op_error *op_recorder_open(const struct op_recording *how, struct op_recorder **out);
/* Ends the window and the segment, and waits until they are on disk. */
struct op_error *op_recorder_close(struct op_recorder *recorder);

/* Opens a window. Adding `wall_offset_ns` to a record's time gives the wall-clock time. */
void op_recorder_begin(struct op_recorder *recorder, uint64_t now_ns, uint64_t wall_offset_ns);
/* Takes whatever the source delivers in one read. */
struct op_error *op_recorder_read(struct op_recorder *recorder, struct op_record_source *source);
/* How many samples the sources have delivered so far. */
uint64_t op_recorder_samples_read(const struct op_recorder *recorder);
/*
 * Whether a sample since the last call fell in code that has a growing perf map. The lines of such
 * a map are timed by how often it is looked at, so the next read should come soon.
 */
bool op_recorder_saw_jit_map(struct op_recorder *recorder);

/* The probes' records start or stop coming. All that are earlier have been fed. */
void op_recorder_watch(struct op_recorder *recorder, bool on, uint64_t now_ns);
/* Call it before sampling starts or resumes: it may take longer than a process's files can wait. */
void op_recorder_load_kernel(struct op_recorder *recorder);
/* Reads a process that is already running, or for -1 all of them. */
void op_recorder_scan(struct op_recorder *recorder, int pid);

enum op_flush {
	OP_FLUSH_WINDOW,
	OP_FLUSH_SEGMENT, /* and seal it */
	OP_FLUSH_LAST,	  /* and open no window until `op_recorder_begin` */
};

/* Puts a bookmark at the end of the open window, which the caller then flushes. */
void op_recorder_mark(struct op_recorder *recorder, const char *text);
/* Closes the window. `done` is called on the store's thread when it is on disk; it may be NULL. */
void op_recorder_flush(struct op_recorder *recorder, enum op_flush how, op_store_done *done,
		       void *context);
