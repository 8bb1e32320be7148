/* opwhy reads the evidence with libpp, has libexplain judge it, and writes the findings. */
#pragma once

#include "libexplain/wording.h"
#include "libpp/load/load.h"

#include <jansson.h>

/* Where the history is, and what the user asks about it. */
struct subject {
	struct op_query query;	  /* It has only the terms that choose the session. */
	struct op_spec narrowing; /* The terms that choose processes. It borrows its strings. */
	bool is_narrowed;
	bool is_for_fleet; /* The findings will leave this machine, so they name no file. */
	char *arguments;   /* What selects the same session on a command line, after a space. */
};

/* An answer owns everything in it. */
struct answer {
	struct op_evidence evidence;
	struct op_question question;
	struct op_findings findings;
	struct op_findings usual; /* Those that are a part of the usual load. */
	size_t left_out;	  /* How many more findings there are than were asked for. */
	bool lacks_functions; /* The period has too many samples for a series of each function. */
	struct op_list notes;
	struct op_profile
		*profile; /* It describes the machine and the recording, and has no rows. */
};

/* gather.c */

/* A copy of a query, limited to a period. It must not be moved, and needs no releasing. */
struct timed_query {
	struct op_query query;
	char texts[2][32], *values[2];
};

void limit_query(struct timed_query *timed, const struct op_query *query,
		 struct op_time_range period);
/* Fills in the answer's evidence and profile. The caller sets `lacks_functions`. */
struct op_error *gather(const struct subject *subject, struct op_time_range period,
			struct answer *answer);
/* Returns the number of a process's actor, or of its job's swarm. It may add the actor. */
uint32_t actor_of_process(struct op_evidence *evidence, const struct op_process_info *process,
			  bool is_swarm);

/* stacks.c */

/* Reads the stacks of a finding's time and of the time before it, and fills in its clues. */
void read_stacks(const struct subject *subject, struct answer *answer, struct op_finding *finding);

/* measures.c */

/* The rows that show a measure. */
struct shown_by {
	const char *event; /* It is NULL for the CPU profile. */
	enum op_event_kind kind;
	enum op_reason reason; /* It is OP_NO_REASON if all of the event's rows count. */
};

struct shown_by shown_by(enum op_measure measure);
/* Returns the measure that sampled waits with this reason add to, or OP_MEASURES. */
enum op_measure measure_of_wait(enum op_reason reason);

/* inquire.c */

#define CHECK_NS (15 * OP_MINUTE) /* How far back a monitoring check looks. */

struct asking {
	/* With no period given, it looks at the last minutes and not the last day. */
	bool is_check;
	size_t most_findings;
};

struct op_error *inquire(const struct subject *subject, struct asking asking,
			 struct answer *answer);
void answer_deinit(struct answer *answer);

static inline struct op_time_range time_of(const struct op_evidence *evidence,
					   struct op_steps steps)
{
	return (struct op_time_range){ evidence->steps.at[steps.first].from_wall_ns,
				       evidence->steps.at[steps.end - 1].until_wall_ns };
}

/* document.c */

/* Returns the answer as the document of --format=json, from which every format is written. */
json_t *make_document(const struct subject *subject, const struct answer *answer);

/* Returns a JSON array of the strings, made safe to print. */
json_t *texts_of(const struct op_list *list);

/* fleet.c */

/* Makes the same document of what a fleet's hosts have found. The caller owns it. */
struct op_error *ask_fleet(const struct subject *subject, struct asking asking, json_t **document);

/* output.c */

/* Returns a string member, or NULL. The document's strings are already safe to print. */
static inline const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* Returns the name of a finding's culprit, or NULL. */
const char *culprit_of(const json_t *finding);

void write_text(const json_t *document);
void write_prometheus(const json_t *document);
/* Writes the line of a monitoring plugin, and returns its exit status. */
int write_check(const json_t *document);
