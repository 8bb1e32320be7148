/*
 * The recorder turns the kernel's records into stored samples. It follows processes, turns each
 * sampled address into an image and an offset, and counts the samples of each window. A window is a
 * stretch of time, and a segment is a run of windows in one file (libdb/format/model.h).
 *
 * Its input comes from a source (source/source.h), so live recordings, imports and the tests'
 * replays all use the same code. One thread makes all the calls here, and the store
 * (capture/store.h) does the disk I/O on other threads.
 */
#pragma once

#include "libctl/notebook.h"
#include "libpmu/sampling/sampler.h"
#include "librecord/header.h"
#include "librecord/observer.h"
#include "librecord/resource/resources.h"

/* The daemon has malloc take blocks of this size or more straight from mmap. */
#define OP_MMAP_THRESHOLD (512 * OP_KIB)

/* Whether stacks are unwound from copies, in the kernel where that works, or only in the kernel. */
enum op_unwinding { OP_FROM_COPIES, OP_IN_KERNEL_IF_ABLE, OP_IN_KERNEL };

/* What to record, and where. Everything that it points to is borrowed for the recorder's life. */
struct op_recording {
	const struct op_session *session; /* The caller holds its lock. */
	const char *set;		  /* The name of the sample set to append to. */
	struct op_header header;	  /* The header of each segment. */
	/* The paths or globs of the images to record. NULL or an empty list selects all. */
	const struct op_list *only_images;
	uint64_t window_ns; /* The length of a window, or 0 for the default. */
	/*
	 * The limit on memory, which a live recording sizes its rings and queues for; 0 for none.
	 */
	uint64_t most_bytes;
	double most_cpus;	  /* The limit on CPU time, as a number of CPUs; 0 for none. */
	bool has_budget;	  /* There is a limit on CPU time or on memory. */
	const char *vmlinux;	  /* The kernel image that the user gave, or NULL. */
	uint64_t kernel_range[2]; /* The start and end of the user's --kernel-range, or zeros. */
	struct op_import *import; /* It is NULL for records that this machine is making now. */
	/* It gives each window its metrics, and each row its process. It may be NULL. */
	struct op_metric_source *metrics;
	enum op_unwinding unwinding; /* A live recording's choice, if it unwinds stacks at all. */
	bool names_scripts;	     /* A live recording is to have script frames, if it can. */
	const char *command; /* The program that is about to be run and recorded, or NULL. */
	struct op_unwinder *unwinder; /* The BPF unwinder, or NULL. */
	struct op_sampler *sampler;   /* It measures the time that cycles take. It may be NULL. */
	const char *why_no_unwinder;  /* It is NULL unless one was wanted. */
	struct op_resource_options resources; /* A live recording fills in the feed. */
	const struct op_observer *observer;   /* It may be NULL. */
	struct op_notebook *notebook; /* Where traced programs write their own events, or NULL. */
	const struct op_notes *notes; /* It receives warnings, from several threads. */
	bool takes_over; /* Another recorder still writes the set; see `op_live_take_over`. */
	bool verbose;	 /* A summary of each window goes to the notes too. */
};

static inline uint64_t op_recording_window_ns(const struct op_recording *how)
{
	return how->window_ns ? how->window_ns : 10 * OP_SECOND;
}

struct op_recorder;

/* Makes a recorder with no open window. The caller closes `*out`, which only a success sets. */
struct op_error *op_recorder_open(const struct op_recording *how, struct op_recorder **out);
/* Ends the window and the segment, waits until they are on disk, and frees the recorder. */
struct op_error *op_recorder_close(struct op_recorder *recorder);

/*
 * Opens a window at `now_ns`. Adding `wall_offset_ns` to a record's time gives the wall-clock time.
 */
void op_recorder_begin(struct op_recorder *recorder, uint64_t now_ns, uint64_t wall_offset_ns);
/* Says that every record up to `now_ns` has been read. */
void op_recorder_advance(struct op_recorder *recorder, uint64_t now_ns);
/* Records whatever the source delivers in one read. An error is the source's. */
struct op_error *op_recorder_read(struct op_recorder *recorder, struct op_record_source *source);
/* Returns how many samples the sources have delivered so far. */
uint64_t op_recorder_samples_read(const struct op_recorder *recorder);
/*
 * Tells whether the next read should come soon, judging by the time since the last call. The
 * entries of a JIT's perf map are dated only as precisely as it is polled; see also
 * `op_stacks_need_haste`.
 */
bool op_recorder_needs_haste(struct op_recorder *recorder);

/*
 * Says that the records of probes start or stop arriving. All earlier records must have been read.
 */
void op_recorder_watch(struct op_recorder *recorder, bool on, uint64_t now_ns);
/*
 * Reads the kernel's layout, if any event samples the kernel. Call it before sampling starts or
 * resumes: it can take so long that a short-lived process's files would be gone meanwhile.
 */
void op_recorder_load_kernel(struct op_recorder *recorder);
/* Reads a process that is already running from /proc, or all processes if `pid` is -1. */
void op_recorder_scan(struct op_recorder *recorder, int pid);

/*
 * From now on the recorder parks a sample that needs a new unwind rule
 * (tally/counter.h). The caller must then call `op_recorder_count_parked` after each read, and as
 * unwind/cfi_client.h says for as long as any sample is parked.
 */
void op_recorder_allow_parking(struct op_recorder *recorder, size_t most_bytes);
/* Does what `op_count_parked` does. */
uint64_t op_recorder_count_parked(struct op_recorder *recorder, uint64_t overdue_ns);
/* Returns the descriptor that becomes readable when parked samples may get further, or -1. */
int op_recorder_helper_socket(struct op_recorder *recorder);

/* Says that the records from `now_ns` on are taken at this detail. */
void op_recorder_set_detail(struct op_recorder *recorder, struct op_detail detail, uint64_t now_ns);
/* Frees what can be had again: the unwind rules, their helper, and the tables of the segment. */
void op_recorder_drop_caches(struct op_recorder *recorder);
/*
 * Returns the sums of all samples so far, whether or not they are on disk. It adds a line to
 * `lines` for each fault, present or past. It does not wait for the disk.
 */
struct op_counts op_recorder_status(struct op_recorder *recorder, struct op_list *lines);

enum op_flush {
	OP_FLUSH_WINDOW,  /* Close the window, and open the next. */
	OP_FLUSH_SEGMENT, /* Seal the segment too. */
	OP_FLUSH_LAST,	  /* Seal the segment, and open no window until `op_recorder_begin`. */
};

/* Puts a bookmark at the end of the window, which it opens if need be. The caller then flushes. */
void op_recorder_mark(struct op_recorder *recorder, const char *text);
/*
 * Closes the window, and does not wait. Unless `done` is NULL, it is called on the store's thread
 * when the window is on disk.
 */
void op_recorder_flush(struct op_recorder *recorder, enum op_flush how, op_store_done *done,
		       void *context);
/* Calls `done` on the store's thread, after its jobs so far. Any thread may call this. */
void op_recorder_then(struct op_recorder *recorder, op_store_done *done, void *context);
