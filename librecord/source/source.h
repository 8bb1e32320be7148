/*
 * A source gives the recorder its input: the kernel's records in time order, and reports of the
 * records that were lost. The live rings (rings.h), a perf.data file (perf_file.h) and the tests'
 * replays are sources. `op_recorder_read` is the only way in, so the recorder treats them all
 * alike.
 */
#pragma once

#include "libpmu/sampling/record.h"
#include "libutil/error.h"

enum op_loss_kind {
	OP_LOST_SAMPLES,
	OP_LOST_SIDE_BAND, /* Records of forks, execs and mappings. */
	OP_LOST_PROBES,	   /* Records of switches, system calls and other probes. */
};

/* Says that records are missing after the last one that was delivered. */
struct op_loss {
	enum op_loss_kind kind;
	uint64_t count;	   /* How many are missing. For a gap it may be 0, if that is not known. */
	uint32_t event;	   /* For samples, the index of their event in the header. */
	uint64_t until_ns; /* For the other kinds, the time at which the gap ends. */
	bool has_dropped; /* For probes, some records were dropped after they had left the rings. */
};

/* A sink receives what a source delivers. Each function takes `context` first. */
struct op_sink {
	void *context;
	/* Takes the next record in time order. The record is borrowed for the call. */
	void (*record)(void *context, const struct op_record *record);
	void (*loss)(void *context, const struct op_loss *loss);
	/* Says that every record up to this time has been delivered, so windows may close. */
	void (*advance)(void *context, uint64_t now_ns);
};

/* An implementation has this as its first member. */
struct op_record_source {
	/*
	 * Delivers the next part of the input, which may be nothing. It runs on the recorder's
	 * thread.
	 */
	struct op_error *(*read)(struct op_record_source *source, const struct op_sink *sink);
	bool is_over; /* The source sets this when it has delivered its last record. */
};
