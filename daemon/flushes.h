/*
 * Rations the flushes that readers ask for. Every flush ends a window, so a reader who could flush
 * at will could fill the history with tiny windows. A few flushes are granted at once. After that,
 * readers wait their turn, and one flush then answers them all. It belongs to the main thread.
 */
#pragma once

#include "libctl/control.h"

struct flush_client {
	int fd;
	uint32_t uid;
};

struct flush_clients {
	struct flush_client *at;
	size_t len, cap;
};

/* A zeroed struct is ready. */
struct flushes {
	struct flush_clients waiting;
	/* By this time, the flushes so far will no longer count against readers. */
	uint64_t rested_ns;
};

/* Takes over a reader's connection. It is refused if that user has too many waiting already. */
void flushes_add(struct flushes *flushes, struct flush_client client);
/* Returns the time until the next flush is due: 0 if it is due now, UINT64_MAX if nobody waits. */
uint64_t flushes_wait_ns(const struct flushes *flushes);
/* Counts a flush, and hands over all who wait for one. */
struct flush_clients flushes_take(struct flushes *flushes);
/* Sends the result of a flush to the clients, closes their connections, and frees the list. */
void flush_clients_answer(struct flush_clients *clients, const struct op_error *err);
