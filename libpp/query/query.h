/*
 * A query is the question that a report asks. It says where the samples come from, which of them
 * are selected, how they are grouped into rows, and how their frames are named. `op_profile_load`
 * answers it with a profile, which borrows the query for as long as it lives.
 *
 * In each part, a member that is zero asks for the default.
 */
#pragma once

#include "libdb/format/metrics.h"
#include "libdb/segment/reader.h"
#include "libimage/demangle.h"
#include "libpp/query/groups.h"

struct op_profile;

/* Where the samples come from. */
struct op_query_origin {
	const char *session_dir;
	/* Unless it is NULL, this function fills in the profile, and no session is read. */
	struct op_error *(*load)(struct op_profile *profile);
	const char *fleet_url; /* The server that libfleet's `load` asks. */
	struct op_list counts; /* The files of branch counts that libfdo's `load` reads. */
};

/* Which samples are selected. */
struct op_selection {
	struct op_spec spec;  /* The terms that the user typed. */
	uint64_t now_wall_ns; /* The time that "10m" and "03:00" count back from. */
	/*
	 * If the UUID is set, only the windows with these sequence numbers are read. Each becomes
	 * an interval of its own, and no daemon is asked to flush.
	 */
	struct {
		const uint8_t *session_uuid;
		uint64_t first, last;
	} windows;
	bool is_flushed; /* An earlier query has asked the daemon to flush, so this one need not. */
	bool takes_all_sets;	/* With no session: term, read the saved sets too. */
	bool with_branches;	/* Select branch records even if no event: term names them. */
	bool with_resources;	/* The same, for memory, io, sync and wait. */
	bool keeps_given_back;	/* Memory that was given back stays in rows of its own. */
	bool exclude_dependent; /* Leave out the libraries and kernel code under an application. */
	struct op_list include_symbols, exclude_symbols;
	/* Keep the rows that those two lists refuse, because a call graph needs their stacks. */
	bool keeps_filtered_rows;
};

/* The labels that --merge can add together, as bits. */
enum op_merge {
	OP_MERGE_CPU = 1,
	OP_MERGE_TID = 2,
	OP_MERGE_TGID = 4,
	OP_MERGE_LIB = 8,
	OP_MERGE_UNIT_MASK = 16
};

/* How much of each sample a report needs. A lesser depth loads more quickly. */
enum op_depth { OP_DEPTH_IMAGES, OP_DEPTH_SYMBOLS, OP_DEPTH_STACKS };

/* When a report reads roll-ups, which keep only functions and fold rare call paths. */
enum op_folding { OP_FOLD_NEVER, OP_FOLD_IF_LONG, OP_FOLD_ALWAYS };

/* Whether a query needs samples. If it does not, metrics are enough for it to succeed. */
enum op_sample_need { OP_SAMPLES_NEEDED, OP_SAMPLES_OPTIONAL, OP_SAMPLES_UNREAD };

/* How the selected samples are summed into rows. */
struct op_grouping {
	enum op_depth depth;
	unsigned merge; /* A set of enum op_merge. */
	/* One address may stand for all those in its symbol, which is quicker and smaller. */
	bool ignores_places;
	/* Rows are keyed by the data that was touched, not by code. It needs OP_DEPTH_IMAGES. */
	bool is_by_data;
	/*
	 * The report is by instruction or line, so it leaves out history that keeps only functions.
	 */
	bool is_by_address;
	enum op_folding folding;
	bool has_timeline;    /* Rows are kept apart by interval of time. */
	uint64_t interval_ns; /* The length of those intervals; 0 chooses one. */
	/* Whether a fleet's rows are kept apart by these labels. A session's rows always are. */
	bool hosts_apart, cgroups_apart;
	enum op_group_key key; /* What `op_profile_group` gives. */
	/*
	 * Unless it is NULL, this names the groups of a key from OP_KEY_PROCESS on. `label` is the
	 * samples' file or waker, or NULL. The profile frees the result.
	 */
	char *(*name_group)(void *context, const struct op_process_info *process,
			    const char *label);
	void *naming_context;
	/* A bit for each enum op_subject_kind whose metrics are loaded. See model/history.h. */
	unsigned metrics;
	bool joins_processes; /* The processes' metrics are summed by the key. */
	enum op_sample_need samples;
	size_t most_columns; /* Threads and CPUs are merged if they need more columns; 0 for no
				limit. */
	bool counts_by_line; /* Of `origin.counts`, keep only each line's most-run instruction. */
};

/* Which frames of a script's stack are shown. See libdb/format/frame.h. */
enum op_frames {
	OP_FRAMES_MIXED, /* The runtime's dispatch frames are hidden. */
	OP_FRAMES_ALL,
	OP_FRAMES_SCRIPT,
	OP_FRAMES_NATIVE,
};

/* How frames are symbolized. */
struct op_naming {
	enum op_frames frames;
	bool names_packages; /* A note names the debug package of a stripped binary, which is slow
				to find. */
	bool inlines;	     /* Inlined functions become frames of their own. */
	/* Each body that a JIT compiled for a function is a symbol of its own, with its address. */
	bool needs_addresses;
	enum op_demangle demangle;
	struct op_list image_path; /* More folders in which to look for binaries. */
	const char *root;	   /* A folder to take for / when looking for binaries. */
};

/*
 * A tap is a set of callbacks that see the selected data as it is stored: first a segment's groups,
 * and then the segment. Each callback may be NULL. A tap needs OP_DEPTH_STACKS.
 */
struct op_tap {
	void (*group)(void *context, const struct op_group *group);
	/* The segment lists only the selected windows. */
	void (*segment)(void *context, const char *set, const struct op_segment *segment);
	void *context;
	/* It sees each event of a trace, with the event's nodes renumbered as the profile's. */
	void (*event)(void *context, struct op_profile *profile, const struct op_segment *segment,
		      const struct op_trace_event *event);
};

/*
 * A survey takes the totals of each interval of a timeline as they are read, and the profile gets
 * neither rows nor metrics. So a long period needs little memory. A load with a survey is tried
 * only once.
 */
struct op_survey {
	/* Returns the caller's number for a process, or for all those that it takes to be alike. */
	uint32_t (*number)(void *context, const struct op_process_info *process);
	/* Takes one window's metrics. A process's subject is an index of `tables->processes`. */
	void (*metrics)(void *context, uint32_t interval, const struct op_tables *tables,
			const struct op_metrics *metrics);
	/* Takes some time in waits or in syncs. */
	void (*wait)(void *context, uint32_t interval, uint32_t number, enum op_reason reason,
		     double seconds);
	/* Takes the CPU time in one named function, unless that is very little. It may be NULL. */
	void (*function)(void *context, uint32_t interval, uint32_t number, const char *name,
			 double seconds);
	void *context;
};

struct op_query {
	struct op_query_origin origin;
	struct op_selection select;
	struct op_grouping group;
	struct op_naming naming;

	/* How the caller follows the work. */
	struct op_tap tap;
	const struct op_survey *survey;
	const struct op_notes *notes;
	bool verbose;
	/* Called often during long work, and with a `total` of 0 at its end. It may be NULL. */
	void (*progress)(void *context, const char *what, size_t done, size_t total);
	void *progress_context;
};

/* A timeline without stacks shows one event, and keeps its rows by symbol but not by offset. */
static inline bool op_query_is_brief_timeline(const struct op_query *query)
{
	return query->group.has_timeline && query->group.depth != OP_DEPTH_STACKS && !query->survey;
}

/* Reports progress to the query's callback, if it has one. */
static inline void op_progress(const struct op_query *query, const char *what, size_t done,
			       size_t total)
{
	if (query->progress)
		query->progress(query->progress_context, what, done, total);
}
