/* oppush's parts. */
#pragma once

#include "libcli/cli.h"
#include "libfleet/send.h"

struct job {
	struct op_address address;
	struct op_list labels;
	const char *state_dir; /* may be NULL */
	uint64_t interval_ns;
	bool is_pyroscope, verbose;

	struct op_server server; /* for Pyroscope, only its HTTP */
	struct op_sender sender;
	struct op_queue queue;
	struct op_receipt receipt; /* the server's latest */
};

/* In pyroscope.c, for a server that cannot say what it has. As `op_sender_ask` and
 * `op_sender_send`. */
struct op_error *pyroscope_ask(struct job *job, struct op_receipt *receipt);
struct op_error *pyroscope_send(struct job *job, struct op_round *round, struct op_receipt receipt);

/* In push.c. */
struct op_error *push_once(struct job *job);
struct op_error *follow(struct job *job);
struct op_error *show_status(struct job *job);
