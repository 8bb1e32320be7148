/*
 * oppush sends a session's closed windows to ClickHouse or to a collector. It sends them in
 * rounds, and before each round it finds out which windows the server already has.
 */
#pragma once

#include "libcli/cli.h"
#include "libfleet/send.h"

#include <errno.h>

#define REFUSED EBADMSG /* The errnum for data that a collector will never take. */

struct job;

/* Some rows of one window, which are one request to a collector. */
struct part {
	const struct op_window *window;
	const char *host;
	struct op_profile
		*profile; /* It is narrowed to those rows, and its span is the window's. */
	size_t number;	  /* Among the window's parts. */
	uint64_t id;	  /* It is the same in every try. */
};

/* A protocol of a server that takes one window at a time. */
struct collector {
	const char *name;
	size_t most_rows, most_frames; /* A part ends when it reaches either. */
	struct op_error *(*post)(struct job *job, const struct part *part);
};

extern const struct collector pyroscope, otlp;

/* What one call of oppush was asked to do, and the state of its connection. */
struct job {
	struct op_address address;
	struct op_list labels; /* Each is KEY=VALUE, and is attached to every sample. */
	/* Where the progress of pushes to a collector is kept. It may be NULL. */
	const char *state_dir;
	uint64_t interval_ns;		   /* The time between two pushes, with --follow. */
	const struct collector *collector; /* It is NULL for ClickHouse. */
	bool verbose;

	struct op_server server; /* With a collector, only the HTTP connection is used. */
	struct op_sender sender;
	struct op_queue queue;	   /* The session's windows, and which have been sent. */
	struct op_receipt receipt; /* How much of the history the server had when last asked. */
	uint64_t undelivered; /* How many windows of this call's rounds a collector did not get. */
	uint64_t
		posting; /* The ID of the window that was last posted, and how many of its parts. */
	size_t posted_parts;
	bool has_posted, has_warned_of_schema;
};

/* These stand in for `op_sender_ask` and `op_sender_send`. */
struct op_error *collector_ask(struct job *job, struct op_receipt *receipt);
struct op_error *collector_send(struct job *job, struct op_round *round);
/* Sends ClickHouse what opwhy finds in the history that it has. The queue has been surveyed. */
struct op_error *send_findings(struct job *job);

/* Sends every window that the server lacks, and prints a summary. */
struct op_error *push_once(struct job *job);
/* Pushes at each interval, and retries after any failure, until a signal ends the process. */
struct op_error *follow(struct job *job);
/* Prints how far the server is behind the session, and sends nothing. */
struct op_error *show_status(struct job *job);
