/*
 * libexplain finds out why a machine was slow. It is pure functions over plain data: it reads no
 * file and no clock. doc/why.md describes the method.
 *
 * The evidence is a stretch of history, cut into "steps" of about equal length. A "series" has one
 * measure's value in each step, for one "actor" or for a part of the machine.
 */
#pragma once

#include "libutil/intern.h"

enum op_measure {
	/* What an actor does. Times are in seconds, and sizes in bytes. */
	OP_M_CPU,
	OP_M_FUNCTION, /* The CPU time in the function that the series is named for. */
	OP_M_READ,
	OP_M_WRITTEN,
	OP_M_SYNC,
	OP_M_MEMORY, /* It is a level: resident and swapped memory. */
	OP_M_FAILURES,
	/* What an actor's threads wait for. */
	OP_M_LOCK,
	OP_M_NETWORK,
	OP_M_THROTTLED,
	OP_M_DISK_WAIT,
	OP_M_CPU_WAIT,
	/* The state of the machine. A series is named for its file system, cgroup or disk. */
	OP_M_STEAL,
	OP_M_INTERRUPTS,
	OP_M_SWAPPING,
	OP_M_FILLING, /* It is a level: the space that is used. */
	OP_M_CGROUP_THROTTLED,
	OP_M_CPU_BUSY,
	OP_M_DISK_BUSY,
	/* The rest only help to judge an actor's other measures. */
	OP_M_SYSTEM,
	OP_M_EXITS,
	OP_M_SWITCHES,
	OP_M_MEMBER, /* The CPU time of the program in a swarm that the series is named for. */
	OP_MEASURES,
};

static inline bool op_is_level(enum op_measure measure)
{
	return measure == OP_M_MEMORY || measure == OP_M_FILLING;
}

struct op_step {
	uint64_t from_wall_ns, until_wall_ns;
	double seconds; /* The time in which its amounts were measured. */
};

/*
 * The processes that share a name, a job, a user and a cgroup. A job's short processes are one
 * actor whatever their names, which is called a "swarm".
 */
struct op_actor {
	/* These four are its identity, and are interned. A swarm's name is NULL. */
	const char *name, *job, *user, *cgroup;
	const char *unit, *container; /* Each is NULL if there is none. */
	uint64_t since_wall_ns;	      /* When it was first known to exist. */
	uint32_t first_step;	      /* While gathering: a pool's first interval plus one, or 0. */
	uint32_t pid;		      /* It is 0 if there have been several. */
	bool is_kernel;
	bool is_selected; /* The user asked about it. */
};

#define OP_MACHINE UINT32_MAX /* It stands for the actor of a series that has none. */

struct op_series {
	/* These three are its identity. The name is interned, or NULL. */
	const char *name;
	uint32_t measure, actor;
	double capacity;      /* A file system's size. */
	OP_VEC(float) values; /* Each step's amount or highest level. Those past the end are 0. */
};

enum op_change_type {
	OP_CHANGE_OOM_KILL,
	OP_CHANGE_CRASH,
	OP_CHANGE_RESTART,
	OP_CHANGE_BUILD,
	OP_CHANGE_GENERAL, /* A boot or a bookmark, which may concern anything. */
};

struct op_change {
	uint64_t wall_ns;
	const char *text; /* A process appears in it as "NAME (PID 7, in SERVICE)". */
	enum op_change_type type;
};

/* Zeroed evidence is empty. It owns its strings. */
struct op_evidence {
	OP_VEC(struct op_step) steps;
	OP_VEC(struct op_actor) actors;
	OP_VEC(struct op_series) series;
	OP_VEC(struct op_change) changes; /* They are in order of time. */
	double cpus, memory_bytes;
	uint64_t waits_since_wall_ns; /* Waits and syncs were not recorded before this. */

	struct op_strings strings;
	struct op_index actor_index, series_index;
};

void op_evidence_deinit(struct op_evidence *evidence);

/* Returns the number of the actor with this identity, which is added if it is new. */
uint32_t op_evidence_actor(struct op_evidence *evidence, struct op_actor actor);
/* Returns a series, or NULL. */
struct op_series *op_evidence_find(const struct op_evidence *evidence, enum op_measure measure,
				   uint32_t actor, const char *name);
/* Adds to a step's amount, or raises its level. The result is valid until the next call. */
struct op_series *op_evidence_add(struct op_evidence *evidence, struct op_series key, uint32_t step,
				  double value);
/*
 * Call this after the last addition. It drops the steps that were not measured, and joins short
 * ones to their neighbours, since their rates would be mostly noise.
 */
void op_evidence_even_out(struct op_evidence *evidence);

/* The steps from `first` up to, but not including, `end`. */
struct op_steps {
	uint32_t first, end;
};

static inline double op_value_at(const struct op_series *series, size_t step)
{
	return series && step < series->values.len ? series->values.at[step] : 0;
}

double op_seconds_in(const struct op_evidence *evidence, struct op_steps steps);
/* Returns the mean amount in a second. The series may be NULL, and then this is 0. */
double op_rate_in(const struct op_evidence *evidence, const struct op_series *series,
		  struct op_steps steps);
/* Returns the first step that lies wholly in an actor's life. The actor may be OP_MACHINE. */
uint32_t op_first_step_of(const struct op_evidence *evidence, uint32_t actor);
/* An actor is judged by its own past once it has so many steps, and until then by its absence. */
#define OP_SETTLING_STEPS 3
/* Returns the steps before these against which an actor is judged, if nothing better is known. */
struct op_steps op_steps_before(const struct op_evidence *evidence, uint32_t actor,
				struct op_steps steps);

/* Returns an actor's name, or a swarm's job. */
static inline const char *op_actor_name(const struct op_actor *actor)
{
	return actor->name ? actor->name : actor->job;
}

bool op_change_is_about(const struct op_change *change, const struct op_actor *actor);
