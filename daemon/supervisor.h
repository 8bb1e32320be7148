/*
 * Speaks to the service manager, by the protocol of sd_notify(3): the daemon says when it is ready
 * and when it stops, and keeps saying that it is alive. With no such manager, the calls do nothing.
 */
#pragma once

#include "libutil/base.h"

#include <sys/un.h>

struct supervisor {
	struct sockaddr_un address;
	unsigned address_size; /* It is 0 if there is no manager. */
	uint64_t interval_ns;  /* How often the watchdog is to be fed, or 0 for never. */
	uint64_t fed_ns;
};

/* Reads the manager's variables, and removes them so that helpers do not inherit them. */
void supervisor_init(struct supervisor *supervisor);
/* Sends a message such as "READY=1". It does not wait. */
void supervisor_tell(const struct supervisor *supervisor, const char *message);
/* Returns the time until the watchdog should be fed: 0 if it is due, and UINT64_MAX for never. */
uint64_t supervisor_wait_ns(const struct supervisor *supervisor);
/* Feeds the watchdog if the daemon is healthy. In either case the next turn is an interval away. */
void supervisor_feed(struct supervisor *supervisor, bool is_healthy);
