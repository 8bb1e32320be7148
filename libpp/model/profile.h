/*
 * A profile is the one model that every report is made from. It holds the samples that a query
 * selected from one or more sessions, summed over their windows and symbolized. `op_profile_load`
 * (load/load.h) makes it.
 *
 * Its parts refer to each other by number, which is a position in one of its tables:
 *
 * - A row counts the samples that share a context, a place and a caller.
 * - A context is an event, with the labels that the query keeps apart.
 * - An image is something that holds code, such as a binary, the kernel or a JIT's output.
 * - A place is an image and an offset in it. A symbol is the function that covers a place.
 * - Stacks are held twice. Nodes form a tree of places, and frames form a tree of symbols.
 *
 * The profile owns everything in it, and every string that these functions return unless one says
 * otherwise. Symbolizing a new place can move `symbols`, so keep numbers and not pointers. A
 * profile is not thread-safe.
 */
#pragma once

#include "libdb/segment/reader.h"
#include "libdb/session.h"
#include "libimage/image.h"
#include "libpp/model/history.h"
#include "libpp/model/spans.h"
#include "libpp/query/query.h"
#include "libutil/intern.h"

struct op_profile_event {
	struct op_event_info info;
	struct op_counts counts;  /* What was stored, lost or filtered in the selected windows. */
	uint64_t samples, weight; /* The totals of the profile's rows for this event. */
};

/* A session directory or an archive that the profile was read from. */
struct op_source {
	struct op_session session;
	struct op_search search; /* Where the files of its images are looked for. */
	char *archive;		 /* The archive's top directory, or NULL if it is no archive. */
	struct op_list sets;	 /* The names of the selected sets of samples, such as "current". */
};

/*
 * What an entry of a profile's table of images stands for. Views treat all entries alike, as
 * something with a path in which an offset has a symbol.
 *
 * A marker is how a view shows a label that belongs in a picture of a stack: [truncated] at the
 * root of a cut stack, and a reason, such as [sleeping] or [write], at the leaf. Markers are
 * made when a profile is loaded, and are never stored. Code that needs the fact reads the label.
 */
enum op_image_role {
	OP_NATIVE_CODE,
	OP_SCRIPT_FUNCTION, /* The path is the function's source file, and an offset is a line. */
	OP_CUT_MARKER,	    /* The offset is the enum op_cut. */
	OP_REASON_MARKER,   /* The offset is the enum op_reason, less one. */
	OP_FOLD_MARKER,	    /* It stands for the frames that folding took away. */
	/* It stands for the middle of a deep stack, or for a stack with no script. */
	OP_GAP_MARKER,
	/*
	 * An offset stands for its whole function, and has no address or line. See
	 * OP_FRAME_FUNCTION.
	 */
	OP_WHOLE_FUNCTIONS,
};

/* The paths of the markers' images. */
#define OP_GAP_PATH "[skipped]"
#define OP_TRUNCATED_PATH "[truncated]"
#define OP_WAIT_PATH "[off-cpu]"
#define OP_FOLDED_PATH "[folded]"

/* Returns the code of a reason's marker. Waits, I/O and memory each have an image for theirs. */
static inline struct op_code_id op_marker_code(enum op_reason reason)
{
	return (struct op_code_id){ (reason >= OP_REASON_READ) + (reason >= OP_REASON_ANONYMOUS),
				    OP_FRAME_NONE };
}

static inline const char *op_marker_path(struct op_code_id code)
{
	return code.number == 1 ? "[io]" : code.number == 2 ? "[memory]" : OP_WAIT_PATH;
}

/*
 * An entry of the table of images. Several entries can be one image to the user: a JIT has an entry
 * for each base time, a script's file has one for each function, and each BPF program has its own.
 */
struct op_profile_image {
	struct op_image_info info;
	struct op_source *source; /* The source that first had it; NULL in a fleet's profile. */
	uint32_t shown_as;	  /* The entry under which reports count this one, often itself. */
	uint32_t opened_as;	  /* The entry whose `opened` serves this one, often itself. */
	struct op_image *opened;  /* NULL until `op_profile_open_image` needs it. */
	enum op_image_role role;
	const char *function; /* The name of an OP_SCRIPT_FUNCTION. */
};

/*
 * A call site in the tree of stacks. Nodes are numbered from 1, so node N is `nodes.at[N - 1]`, and
 * a parent comes before its children.
 */
struct op_profile_node {
	uint64_t offset;
	uint32_t image;
	uint32_t parent; /* The node of its own caller, or 0 for the outermost frame. */
};

/* The labels that the query keeps apart. It is hashed as bytes, so it must have no padding. */
struct op_profile_context {
	const char *host, *cgroup; /* Both are interned. An unknown cgroup is "". */
	uint32_t event;
	/* The image of the program that the row is shown under, or else the row's own image. */
	uint32_t application;
	uint32_t cpu, tgid, tid; /* Each is OP_MERGED unless it is kept apart. */
	uint32_t interval;	 /* Its position in `intervals`, or 0 if there is no timeline. */
	uint16_t reason, cut;	/* enum op_reason and enum op_cut; set only with OP_DEPTH_STACKS. */
	uint16_t is_given_back; /* Its rows are to be subtracted; see `keeps_given_back`. */
	uint16_t is_folded; /* Its rows have the marker [folded]. It too is set only with stacks. */
	struct op_access access; /* It is set only in a profile by data address. */
	const char
		*owner; /* The interned name of its group, if the key is from OP_KEY_PROCESS on. */
};

/* A function, or the unnamed code of one image that has no name for one reason. */
struct op_profile_symbol {
	/* The first three members are the symbol's identity, and are hashed as bytes. */
	uint64_t key;	/* It tells the symbols of one image apart, by name or by extent. */
	uint32_t image; /* The `shown_as` of its image. */
	uint32_t is_inlined;

	struct op_symbol is; /* Its raw name and its extent, or the reason why it is unnamed. */
	/* The place at which the symbol was first met: an entry of `images`, and an offset. */
	uint32_t found_in;
	uint32_t label_size; /* How many bytes at the end of `shown` give its source file. */
	uint64_t found_at;
	struct op_location declared; /* The source of an inlined function or of a script's. */
	char *shown;		     /* What `op_profile_symbol_name` returned, or NULL so far. */
};

/*
 * A frame in the tree of symbolized stacks. Frames are numbered from 1, so frame N is
 * `frames.at[N - 1]`, and a parent comes before its children. The outermost frame's parent is 0.
 */
struct op_frame_node {
	uint32_t parent, symbol;
};

struct op_profile_row {
	/*
	 * `offset` and `image` are the place of the leaf frame, or in a profile by data address the
	 * place of the data. A plain report by image leaves the offset 0.
	 */
	uint64_t offset;
	uint32_t image, context;
	uint32_t caller; /* The node of the leaf's caller, or 0 if there is none. */
	uint32_t symbol; /* The leaf's innermost symbol. It is not set with OP_DEPTH_IMAGES. */
	uint64_t samples;
	uint64_t weight; /* What the samples stand for, in the unit of their event. */
};

struct op_profile_rows {
	struct op_profile_row *at;
	size_t len, cap;
};

/* A range of wall-clock time, in nanoseconds since the epoch. */
struct op_time_range {
	uint64_t from_wall_ns, until_wall_ns;
};

/* The time that the selected windows cover. */
struct op_coverage {
	struct op_time_range span; /* It runs from the earliest start to the latest end. */
	uint64_t recorded_ns;	   /* The sum of the windows' lengths. */
	/* The parts of the span in which nothing was recorded. */
	OP_VEC(struct op_time_range) gaps;
	/* Each time that the wall clock was set back, with its readings before and after. */
	OP_VEC(struct op_time_range) steps_back;
	uint32_t grain;		       /* The coarsest enum op_grain among the windows. */
	uint64_t merged_until_wall_ns; /* The end of the latest downsampled window, or 0. */
	bool is_limited; /* The query chose windows, with since:, until: or sequence numbers. */
	bool is_history; /* The samples come from the service's history, or from a fleet. */
	/* Some of it was folded only to be quick, and is stored in more detail. */
	bool has_rollups;
	/* The highest share by which loading has folded an interval further, or 0 if it has not. */
	double thinned_below;
	bool lacks_frames; /* Some of it has only the default frames, and the query chose others. */
	bool lacks_addresses;	   /* Some of it keeps functions rather than addresses. */
	uint64_t samples_left_out; /* Those that a report by address left out for that reason. */
};

/* A row of a timeline. It is made of consecutive windows with no gap between them. */
struct op_interval {
	struct op_time_range span;
	uint32_t event;	  /* The first selected event, which is the one that a timeline shows. */
	double cpu_count; /* The number of sampled CPUs; for a fleet, the mean number recording. */
	uint32_t cpu_khz; /* The CPUs' top speed, or 0 if it is unknown. */
	struct op_speed speed;
	uint64_t lost;	  /* How many samples of that event were lost. */
	const char *mark; /* The bookmark at the interval's end, or NULL. */
};

/* What a report of a resource states beside its rows. The terms that select processes apply. */
struct op_asides {
	uint64_t idle_ns;	 /* The waits for new work that were left out. */
	uint64_t syncs, sync_ns; /* These are for reports of I/O and of syncs. */
	/* The growth of the processes that grew, as the kernel counts it. */
	uint64_t measured_bytes;
	uint64_t
		cancelled_bytes; /* What outlived a window, and was given back within the period. */
};

/* What a report says when it needs the code of a profile that `is_named`. */
#define OP_FLEET_HAS_NO_CODE                                                                       \
	"the fleet's server has names only; pack a host's profile with oparchive, and read it "    \
	"with archive:DIR"

struct op_profile {
	const struct op_query *query; /* It is borrowed. */
	struct op_machine machine;    /* The machine of the first selected segment. */
	struct op_speed speed;	      /* The sum over the selected windows. */
	const char *skipped_cpus; /* Those that the last such segment did not sample, or NULL. */
	bool cpus_were_forced;	  /* An event, and not the user, kept the CPUs apart. */
	bool has_data_addresses;  /* Some segment was recorded with data addresses. */
	bool has_processes;	  /* Some segment has a table of processes. */
	bool matches_loosely; /* No image had the very name that the query gives; see select.h. */
	bool has_unshown_events; /* A timeline left out events that the query selects. */
	/*
	 * The profile came from a fleet's server, already symbolized. It has no code to read, and
	 * each offset in it is the number of a symbol.
	 */
	bool is_named;
	/* The greatest of the segments' limits on a stack: frames, and bytes copied to unwind. */
	uint32_t stack_depth, stack_size;
	uint32_t unwinder;	 /* The greatest of their enum op_unwinder_kind. */
	uint64_t lost_side_band; /* How many records of mappings and processes were lost. */
	uint32_t economies;	 /* Every enum op_economy of the selected windows. */
	uint64_t economy_ns;	 /* For how long, in those windows, any economy was in force. */
	struct op_coverage coverage;
	struct op_asides asides;
	uint64_t interval_ns;		      /* The nominal length of a timeline's intervals. */
	OP_VEC(struct op_interval) intervals; /* It is empty unless the query has a timeline. */
	struct op_history history;	      /* It is empty unless the query asks for metrics. */
	struct op_list damage;		      /* Messages about what could not be read. */

	struct op_search
		nowhere; /* An empty search, for the images of a profile that `is_named`. */
	OP_VEC(struct op_source *) sources;
	OP_VEC(struct op_profile_event) events;
	OP_VEC(struct op_profile_image) images;
	OP_VEC(struct op_profile_context) contexts;
	OP_VEC(struct op_profile_node) nodes;
	struct op_profile_rows rows;

	OP_VEC(struct op_profile_symbol) symbols;
	struct op_index symbol_index;
	struct op_spans spans; /* The cache from places to symbols. */
	/* With OP_DEPTH_STACKS: the symbolized stacks, and the innermost frame of each row. */
	OP_VEC(struct op_frame_node) frames;
	uint32_t *row_frames;
	struct op_strings strings; /* It owns the strings that were read from the sources. */
};

void op_profile_free(struct op_profile *profile);     /* Accepts NULL. */
void op_profile_free_at(struct op_profile **profile); /* The same, for OP_AUTO. */

/* Returns an image's symbols and code, which are opened on first use. It never returns NULL. */
struct op_image *op_profile_open_image(struct op_profile *profile, uint32_t image);
/* Returns a place in the form that libimage takes, which includes a JIT's base time. */
struct op_place op_profile_place(const struct op_profile *profile, uint32_t image, uint64_t offset);
/* The address that reports show for an offset, or OP_NO_ADDRESS if only its function is known. */
#define OP_NO_ADDRESS UINT64_MAX
uint64_t op_profile_address(struct op_profile *profile, uint32_t image, uint64_t offset);
/* Returns an image's path or its base name. It may hold any bytes, so escape it for output. */
const char *op_profile_image_name(struct op_profile *profile, uint32_t image, bool whole_path);
/*
 * Returns a symbol's name, demangled as the query asks, or a placeholder such as "[unmapped]" if it
 * is unnamed. The name may hold any bytes, so escape it for output.
 */
const char *op_profile_symbol_name(struct op_profile *profile, uint32_t symbol);
/* Returns the source file and line at which a symbol begins. */
struct op_location op_profile_symbol_location(struct op_profile *profile, uint32_t symbol);
/* Returns the source file and line of an address in a symbol. A script's address is its line. */
struct op_location op_profile_location(struct op_profile *profile, uint32_t symbol,
				       uint64_t address);
/*
 * Returns the symbol to which a report without stacks would charge the row. That is the row's own
 * symbol, or for a row with a reason the function that waited, wrote or grew. The profile needs
 * OP_DEPTH_STACKS.
 */
uint32_t op_profile_flat_symbol(struct op_profile *profile, const struct op_profile_row *row);

/* Makes that symbol the leaf of each row's stack. The profile must have no inlined frames. */
void op_profile_end_stacks_at_blame(struct op_profile *profile);

/* Returns the context's cgroup, or its group by whatever other key the query has. */
static inline const char *op_profile_group(const struct op_profile *profile,
					   const struct op_profile_context *context)
{
	enum op_group_key key = profile->query->group.key;

	return key == OP_KEY_CGROUP ? context->cgroup
	       : key == OP_KEY_HOST ? context->host
				    : context->owner;
}

/* Returns the heading for a column of `op_profile_group`'s values. */
static inline const char *op_profile_group_title(const struct op_profile *profile)
{
	return op_group_keys[profile->query->group.key];
}

/* Returns `group` itself, or "[unknown]" if it is empty. */
const char *op_group_name(const char *group);
/* Returns whether the symbol passes --include-symbols and --exclude-symbols. */
bool op_profile_wants_symbol(struct op_profile *profile, uint32_t symbol);
/* Makes the error for when no symbol passes those two filters. */
struct op_error *op_profile_explain_filters(const struct op_profile *profile);
/*
 * Returns the event's sampling period as headings show it: the count that the user gave, or else
 * the fixed period, or else the mean weight of a sample.
 */
uint64_t op_profile_event_count(const struct op_profile *profile, uint32_t event);
/* Describes the event, or the event that stood in for it. The caller frees the text. */
char *op_profile_event_description(const struct op_profile *profile, uint32_t event);

/*
 * Narrowing lets a writer, which takes a whole profile, see only some of the rows. This structure
 * holds all the original rows and their frames until the profile is widened again.
 */
struct op_narrowing {
	struct op_profile *profile;
	struct op_profile_rows rows;
	uint32_t *row_frames;
};

/* Moves all the profile's rows into the result. The events' totals do not change. */
struct op_narrowing op_profile_narrow(struct op_profile *profile);
/* Copies one of `whole->rows` into the narrowed profile, with `frame` as its innermost frame. */
void op_profile_keep_row(const struct op_narrowing *whole, size_t row, uint32_t frame);
/* Gives the profile all its original rows back. */
void op_profile_widen(struct op_narrowing *whole);

static inline double op_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Notes the span of time that the profile covers, its gaps, steps of the clock and downsampling. */
void op_profile_explain_span(const struct op_profile *profile, const struct op_notes *notes);
/* Returns whether the span of time belongs in a report's heading. */
static inline bool op_profile_is_about_time(const struct op_profile *profile)
{
	return profile->coverage.is_limited || profile->coverage.is_history ||
	       profile->intervals.len;
}

/*
 * Symbolizes a place, and returns how many symbols it has. The first is the function that holds the
 * place. If the query asks for inlines, the functions inlined there follow, outermost first.
 */
size_t op_profile_symbols_at(struct op_profile *profile, uint32_t image, uint64_t offset,
			     uint32_t symbols[OP_MOST_INLINES + 1]);
/*
 * Internal to libpp. Returns the cached span around a place, whose symbol is the function that
 * holds the place. The span is borrowed until another place is symbolized.
 */
struct op_span *op_profile_span_at(struct op_profile *profile, uint32_t image, uint64_t offset);
/*
 * Internal to libpp. Symbolizes the rows and their stacks, and drops the rows that the symbol
 * filters reject, unless the query keeps them. It fails if no row is left.
 */
struct op_error *op_profile_symbolize(struct op_profile *profile);
