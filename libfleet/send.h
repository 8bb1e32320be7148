/*
 * Sends rounds to ClickHouse, so that each window counts once. Rows count only when their batch has
 * a row in `batches`, which is sent last and tells how far the session has come. So a sender keeps
 * no state, and a round that was cut short is simply sent again, under new IDs.
 */
#pragma once

#include "libfleet/entries.h"
#include "libfleet/queue.h"
#include "libfleet/server.h"

/* Zeroed but for the first three. */
struct op_sender {
	struct op_server *server;
	const char *host;	      /* NULL for the recorded one */
	const struct op_list *labels; /* KEY=VALUE */

	struct op_known_entries known;
	uint64_t known_next; /* The window after the last one that this process sent. */
};

struct op_receipt {
	uint64_t until_wall_ns, missed;
};

/* Fills in `queue->sent` and `queue->oldest_wall_ns`, after a survey. */
struct op_error *op_sender_ask(struct op_sender *sender, struct op_queue *queue,
			       struct op_receipt *receipt);
/* The round has been planned. */
struct op_error *op_sender_send(struct op_sender *sender, const struct op_queue *queue,
				struct op_round *round);
void op_sender_deinit(struct op_sender *sender);
