/*
 * The fleet's findings. Each host judges its own history with opwhy, since only it has all the
 * evidence. A "judgement" covers a period, and lists the findings in it. An incident may go on, so
 * a judgement reaches back into the last one, and replaces what that found there. A finding counts
 * if a judgement lists it and none replaces it. The judgement is sent last, so it counts whole or
 * not at all.
 */
#pragma once

#include "libfleet/send.h"

#include <jansson.h>

struct op_fleet_finding {
	struct op_time_range span;
	char *host;	  /* It is NULL in one that is being sent. */
	json_t *document; /* A finding of opwhy's JSON. It is untrusted if it came from a server. */
};

/* It owns all that it points to. A zeroed list is empty. */
struct op_fleet_findings {
	struct op_fleet_finding *at;
	size_t len, cap;
};

/* Finds out what happened in a period, and adds that to `found`. */
typedef struct op_error *op_judge(void *context, struct op_time_range period,
				  struct op_fleet_findings *found);
/*
 * Has `judge` look at all of the surveyed queue up to `until_wall_ns` that the server has no
 * judgement of, a day at a time, and sends the results. A period that cannot be judged is told to
 * the queue's notes.
 */
struct op_error *op_sender_judge(struct op_sender *sender, const struct op_queue *queue,
				 uint64_t until_wall_ns, op_judge *judge, void *context);

/* What the selected hosts have found in a period. */
struct op_fleet_verdict {
	struct op_time_range period;
	struct op_fleet_findings findings; /* They are in order of their starts. */
	uint64_t hosts,
		judged_until_ns; /* How many judged some of the period, and the latest end. */
	char *silent_hosts;	 /* The names of those that sent samples only, or NULL. */
};

/*
 * Fills a zeroed verdict for the query's hosts and period. A period with no start is `usual_ns`
 * long. The caller releases the verdict even after an error.
 */
struct op_error *op_fleet_verdict_load(const struct op_query *query, uint64_t usual_ns,
				       struct op_fleet_verdict *verdict);
void op_fleet_verdict_deinit(struct op_fleet_verdict *verdict);
