/*
 * oppush sends a session's closed windows to a ClickHouse or Pyroscope server. It sends them in
 * rounds, and before each round it finds out which windows the server already has.
 */
#pragma once

#include "libcli/cli.h"
#include "libfleet/send.h"

/* What one call of oppush was asked to do, and the state of its connection. */
struct job {
	struct op_address address;
	struct op_list labels; /* Each is KEY=VALUE, and is attached to every sample. */
	/* Where the progress of pushes to Pyroscope is kept. It may be NULL. */
	const char *state_dir;
	uint64_t interval_ns; /* The time between two pushes, with --follow. */
	bool is_pyroscope, verbose;

	struct op_server server; /* With Pyroscope, only the HTTP connection is used. */
	struct op_sender sender;
	struct op_queue queue;	   /* The session's windows, and which have been sent. */
	struct op_receipt receipt; /* How much of the history the server had when last asked. */
};

/*
 * These stand in for `op_sender_ask` and `op_sender_send`. Pyroscope cannot say which windows it
 * has, so they keep that in a file in `state_dir`.
 */
struct op_error *pyroscope_ask(struct job *job, struct op_receipt *receipt);
struct op_error *pyroscope_send(struct job *job, struct op_round *round, struct op_receipt receipt);

/* Sends every window that the server lacks, and prints a summary. */
struct op_error *push_once(struct job *job);
/* Pushes at each interval, and retries after any failure, until a signal ends the process. */
struct op_error *follow(struct job *job);
/* Prints how far the server is behind the session, and sends nothing. */
struct op_error *show_status(struct job *job);
