/*
 * The one model that every report is made from: the selected samples of one or more sessions,
 * summed over their windows, with names. Everything in it lives until `op_profile_free`.
 */
#pragma once

#include "libdb/segment/reader.h"
#include "libdb/session.h"
#include "libimage/image.h"
#include "libpp/model/spans.h"
#include "libpp/query/query.h"
#include "libutil/intern.h"

struct op_profile_event {
	struct op_event_info info;
	struct op_counts counts;  /* of the selected windows */
	uint64_t samples, weight; /* of what is selected */
};

/* A session directory or an archive. */
struct op_source {
	struct op_session session;
	struct op_search search;
	char *archive; /* its top directory, or NULL */
	struct op_list sets;
};

/*
 * What an entry of a profile's table of images stands for. Views treat all of them alike, as
 * something with a path in which an offset has a symbol.
 *
 * A marker is how a view shows a label that belongs in a picture of a stack: [truncated] at the
 * root of a cut stack, and [sleeping] or [waiting for a CPU] at the leaf of a wait. Markers are
 * made when a profile is loaded, and are never stored. Code that needs the fact reads the label.
 */
enum op_image_role {
	OP_NATIVE_CODE,
	OP_SCRIPT_FUNCTION, /* The path is its source file, and an offset is a line. */
	OP_CUT_MARKER,	    /* The offset is the enum op_cut. */
	OP_WAIT_MARKER,	    /* The offset is the enum op_wait, less one. */
};

#define OP_TRUNCATED_PATH "[truncated]"
#define OP_WAIT_PATH "[off-cpu]"

struct op_profile_image {
	struct op_image_info info;
	struct op_source *source;
	/* The entry that reports count it under. A JIT or a script's file has several entries. */
	uint32_t shown_as;
	uint32_t opened_as; /* The entry that owns `opened`. */
	struct op_image *opened;
	enum op_image_role role;
	const char *function; /* The name of an OP_SCRIPT_FUNCTION. */
};

/* A caller. Nodes are numbered from 1, and a parent comes before its children. */
struct op_profile_node {
	uint64_t offset;
	uint32_t image, parent;
};

/* The labels that the query keeps apart. It is hashed as bytes, so it must have no padding. */
struct op_profile_context {
	const char *host, *cgroup;
	uint32_t event;
	uint32_t application; /* An image: the row's own, where it is not shown under a program. */
	uint32_t cpu, tgid, tid; /* Each may be OP_MERGED. */
	uint32_t interval;	 /* Its number in a timeline. */
	uint32_t wait, cut;	 /* enum op_wait and enum op_cut; set only with OP_DEPTH_STACKS. */
	struct op_access access; /* Set only in a profile by data. */
};

struct op_profile_symbol {
	uint64_t key;
	uint32_t image; /* as shown */
	uint32_t is_inlined;

	struct op_symbol is;
	uint32_t found_in; /* the image entry and offset at which it was first met */
	uint64_t found_at;
	struct op_location declared; /* if it is inlined */
	char *shown;
};

/* A step of a named call chain. Numbered from 1, and a parent comes before its children. */
struct op_frame_node {
	uint32_t parent, symbol;
};

struct op_profile_row {
	uint64_t offset;
	uint32_t image, context;
	uint32_t caller; /* one of `nodes` */
	uint32_t symbol;
	uint64_t samples, weight;
};

struct op_profile_rows {
	struct op_profile_row *at;
	size_t len, cap;
};

struct op_stretch {
	uint64_t from_wall_ns, until_wall_ns;
};

/* The time that the selected windows cover. */
struct op_coverage {
	struct op_stretch span;
	uint64_t recorded_ns;
	OP_VEC(struct op_stretch) gaps, steps_back;
	uint32_t grain; /* the coarsest; and the end of the last window that was merged: */
	uint64_t merged_until_wall_ns;
	bool is_limited; /* by since: or until: */
	bool is_history; /* the service's */
};

/* A row of a timeline: windows that follow each other with nothing between them. */
struct op_interval {
	struct op_stretch span;
	uint32_t event;	  /* the first selected one; a timeline shows no other */
	double cpu_count; /* of a fleet, the mean */
	uint32_t cpu_khz;
	uint64_t lost;
	const char *mark; /* the bookmark at its end, or NULL */
};

/* What a report says when it needs the code of a profile that `is_named`. */
#define OP_FLEET_HAS_NO_CODE                                                                       \
	"the fleet's server has names only; pack a host's profile with oparchive, and read it "    \
	"with archive:DIR"

struct op_profile {
	const struct op_query *query;
	struct op_machine machine; /* of the first segment */
	bool cpus_were_forced;	   /* apart, by an event */
	bool has_data_addresses;
	bool has_unshown_events; /* selected ones that a timeline leaves out */
	bool is_named; /* it came with its symbols and has no code: an offset is a symbol's number
			*/
	uint32_t stack_depth, stack_size;
	uint64_t lost_side_band;
	struct op_coverage coverage;
	uint64_t interval_ns;
	OP_VEC(struct op_interval) intervals;
	struct op_list damage;

	struct op_search nowhere; /* for its images */
	OP_VEC(struct op_source *) sources;
	OP_VEC(struct op_profile_event) events;
	OP_VEC(struct op_profile_image) images;
	OP_VEC(struct op_profile_context) contexts;
	OP_VEC(struct op_profile_node) nodes;
	struct op_profile_rows rows;

	OP_VEC(struct op_profile_symbol) symbols;
	struct op_index symbol_index;
	struct op_spans spans;
	OP_VEC(struct op_frame_node) frames; /* with OP_DEPTH_STACKS */
	uint32_t *row_frames;		     /* each row's innermost */
	struct op_strings strings;
};

void op_profile_free(struct op_profile *profile); /* Accepts NULL. */
void op_profile_free_at(struct op_profile **profile);

struct op_image *op_profile_open_image(struct op_profile *profile, uint32_t image);
struct op_place op_profile_place(const struct op_profile *profile, uint32_t image, uint64_t offset);
/* The path, or its base name. Any bytes. */
const char *op_profile_image_name(struct op_profile *profile, uint32_t image, bool whole_path);
/* Demangled, or a stand-in that says that it is unnamed. Any bytes. */
const char *op_profile_symbol_name(struct op_profile *profile, uint32_t symbol);
/* Of the symbol's entry, or of an address in it. */
struct op_location op_profile_symbol_location(struct op_profile *profile, uint32_t symbol);
struct op_location op_profile_location(struct op_profile *profile, uint32_t symbol,
				       uint64_t address);
/*
 * The symbol that a report without stacks would give the row: its own, or for a sleep that of the
 * function that slept. The profile needs OP_DEPTH_STACKS.
 */
uint32_t op_profile_flat_symbol(struct op_profile *profile, const struct op_profile_row *row);
/* The cgroup or the host, whichever is grouped by; and which that is. */
static inline const char *op_profile_group(const struct op_profile *profile,
					   const struct op_profile_context *context)
{
	return profile->query->group.groups_by_host ? context->host : context->cgroup;
}

static inline const char *op_profile_group_title(const struct op_profile *profile)
{
	return profile->query->group.groups_by_host ? "host" : "cgroup";
}

const char *op_cgroup_name(const char *cgroup); /* Says so if it is unknown. */
/* Whether the symbol filters let it through. */
bool op_profile_wants_symbol(struct op_profile *profile, uint32_t symbol);
struct op_error *op_profile_explain_filters(const struct op_profile *profile); /* They let none. */
/* The event's count as headers show it: the given one, or else the mean period. */
uint64_t op_profile_event_count(const struct op_profile *profile, uint32_t event);
/* Its description, with any event that stood in for it. The caller frees it. */
char *op_profile_event_description(const struct op_profile *profile, uint32_t event);

/*
 * All of a profile's rows, while it has only those that are kept: a writer takes a whole profile.
 */
struct op_narrowing {
	struct op_profile *profile;
	struct op_profile_rows rows;
	uint32_t *row_frames;
};

struct op_narrowing op_profile_narrow(struct op_profile *profile);
void op_profile_keep_row(const struct op_narrowing *whole, size_t row, uint32_t frame);
void op_profile_widen(struct op_narrowing *whole);

static inline double op_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* The span that it covers, with its gaps. */
void op_profile_explain_span(const struct op_profile *profile, const struct op_notes *notes);
/* Whether the span belongs in a report's heading. */
static inline bool op_profile_is_about_time(const struct op_profile *profile)
{
	return profile->coverage.is_limited || profile->coverage.is_history ||
	       profile->intervals.len;
}

/* The symbols at a place, outermost first: one, and with inlines perhaps more. Returns how many. */
size_t op_profile_symbols_at(struct op_profile *profile, uint32_t image, uint64_t offset,
			     uint32_t symbols[OP_MOST_INLINES + 1]);
/* Internal: the outermost of those, quickly. Borrowed until the next call. */
struct op_span *op_profile_span_at(struct op_profile *profile, uint32_t image, uint64_t offset);
/* Internal: names the rows, and applies the symbol filters. */
struct op_error *op_profile_name(struct op_profile *profile);
