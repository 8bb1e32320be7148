/*
 * Sends rounds of windows (queue.h) to ClickHouse, so that each window counts exactly once. A
 * batch's samples count only when the batch has a row in the table `batches`. That row is sent
 * last, and also records how far the session has been sent. So a sender stores no state, and a
 * round that was interrupted is sent again under new batch IDs.
 */
#pragma once

#include "libfleet/entries.h"
#include "libfleet/queue.h"
#include "libfleet/server.h"

/* Set the first three members, which are borrowed, and zero the rest. */
struct op_sender {
	struct op_server *server;
	const char *host; /* The host's name on the server; NULL for the recorded name. */
	const struct op_list *labels; /* The host's labels, each KEY=VALUE. */

	struct op_known_entries known;
	uint64_t known_next; /* The window after the last one that this process sent. */
	/* The recorded name of that window's host, and whether any window so far had metrics. */
	char sent_host[sizeof((struct op_machine *)0)->host];
	bool has_metrics;
};

/* What the server has of a session. */
struct op_receipt {
	uint64_t until_wall_ns; /* The end of the last window that it has, or 0. */
	uint64_t missed;	/* How many windows were removed before they could be sent. */
};

/*
 * Asks the server how far it has come, and fills in `queue->sent`, `queue->oldest_wall_ns` and
 * `receipt`. Call it after op_queue_survey.
 */
struct op_error *op_sender_ask(struct op_sender *sender, struct op_queue *queue,
			       struct op_receipt *receipt);
/* Loads and sends a round that op_round_plan has chosen. */
struct op_error *op_sender_send(struct op_sender *sender, const struct op_queue *queue,
				struct op_round *round);
void op_sender_deinit(struct op_sender *sender);
