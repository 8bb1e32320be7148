/* oppush: sends this machine's profile to a server for the whole fleet. */
#include "tools/oppush/oppush.h"

#include "libutil/when.h"

#include <ctype.h>
#include <unistd.h>

#define MOST_LABELS 64
#define MOST_LABEL_BYTES 1000

static const struct op_tool tool = {
	.name = "oppush",
	.synopsis = "--to=URL [--follow | --status | --init] [FLAG]...",
	.examples =
		"  oppush --to=https://db.example:8443 --init                once, to create the "
		"tables\n"
		"  oppush --to=https://db.example:8443 --label=role=web --follow\n"
		"  opreport --from=https://db.example:8443 --symbols --since=1h label:role=web\n",
};

struct flags {
	int follow, status, init, expire, verbose;
	char **to, **labels, **host, **protocol, **interval, **cluster, **ttl, **credentials,
		**ca_file, **state_dir, **set;
	struct op_place_args place;
};

static struct op_error *add_label(struct op_list *labels, const char *typed)
{
	OP_AUTO_FREE char *copy = op_strdup(typed);
	char *value = copy;
	const char *key = op_trim(strsep(&value, "="));

	if (!value || !op_is_sql_name(key) || strchr(key, '-') || isdigit((unsigned char)*key) ||
	    strlen(typed) > MOST_LABEL_BYTES || labels->len == MOST_LABELS)
		return op_remedy(op_fail("--label does not take '%.80s'", typed),
				 "give KEY=VALUE, with letters, digits and _ in the key; at most "
				 "%d, of %d bytes each",
				 MOST_LABELS, MOST_LABEL_BYTES);
	if (!strcmp(key, "host"))
		return op_remedy(op_fail("the host is not a label"), "give it with --host");
	OP_EACH (label, *labels)
		if (op_starts_with(*label, key) && (*label)[strlen(key)] == '=')
			return op_remedy(op_fail("the label %s is given twice", key),
					 "give it once");
	OP_PUSH(*labels, op_format("%s=%s", key, op_trim(value)));
	return NULL;
}

static struct op_error *parse_span(const char *flag, char **values, uint64_t unit_ns, uint64_t most,
				   uint64_t *span_ns)
{
	const char *text = op_last_value(values);

	if (!text || (op_parse_duration(text, unit_ns, span_ns) && *span_ns >= unit_ns &&
		      *span_ns <= most * unit_ns))
		return NULL;
	return op_remedy(op_fail("--%s does not take '%s'", flag, text), "give 1 to %" PRIu64 " %s",
			 most, unit_ns == OP_DAY ? "days" : "seconds");
}

static struct op_error *check_combinations(const struct flags *flags, const struct job *job,
					   const struct op_list *words)
{
	if (words->len || !flags->to)
		return op_remedy(op_fail(words->len ? "it takes only flags"
						    : "there is no server to send to"),
				 "give --to=URL");
	if (flags->follow + flags->status + flags->init + flags->expire > 1)
		return op_remedy(op_fail("it does one thing at a time"),
				 "give one of --follow, --status, --init and --expire");
	if ((flags->cluster || flags->ttl) && !flags->init)
		return op_remedy(op_fail("%s is for creating the tables",
					 flags->ttl ? "--ttl" : "--cluster"),
				 "add --init");
	if (flags->interval && !flags->follow)
		return op_remedy(op_fail("--interval needs --follow"), "add it");
	if (flags->host && !*op_last_value(flags->host))
		return op_remedy(op_fail("--host is empty"), "give a name, or leave it out");
	return job->collector && (flags->init || flags->expire)
		       ? op_cli_conflict(job->collector == &otlp ? "--protocol=otlp"
								 : "--protocol=pyroscope",
					 flags->init ? "--init" : "--expire")
		       : NULL;
}

static char *usual_state_dir(void)
{
	const char *service = getenv("STATE_DIRECTORY"), *user = getenv("XDG_STATE_HOME"),
		   *home = getenv("HOME");

	return service ? op_strdup(service)
	       : user  ? op_format("%s/opscope", user)
		       : op_format("%s/.local/state/opscope", home ? home : "");
}

static struct op_error *interpret(const struct flags *flags, struct job *job,
				  const struct op_list *words)
{
	static const char *const protocols[] = { "clickhouse", "pyroscope", "otlp", NULL };
	const struct collector *const collectors[] = { NULL, &pyroscope, &otlp };
	unsigned protocol = 0;

	if (flags->protocol)
		OP_TRY(op_cli_choose("protocol", op_last_value(flags->protocol), protocols,
				     &protocol));
	job->collector = collectors[protocol];
	job->queue.cargo = OP_CARRIES_RESOURCES;
	OP_TRY(check_combinations(flags, job, words));
	for (char **label = flags->labels; label && *label; label++)
		OP_TRY(add_label(&job->labels, *label));
	OP_TRY(parse_span("interval", flags->interval, OP_SECOND, 86400, &job->interval_ns));
	job->address =
		(struct op_address){ op_last_value(flags->to), op_last_value(flags->credentials),
				     op_last_value(flags->ca_file) };
	job->sender = (struct op_sender){ &job->server, op_last_value(flags->host),
					  .labels = &job->labels };
	job->verbose = flags->verbose;
	job->queue.set = flags->set ? op_last_value(flags->set) : OP_CURRENT;
	job->queue.session_dir = access(OP_HISTORY_SESSION_DIR, F_OK) ? OP_DAEMON_SESSION_DIR
								      : OP_HISTORY_SESSION_DIR;
	return op_cli_session_dir(&flags->place, &job->queue.session_dir);
}

static struct op_error *run(const struct flags *flags, struct job *job)
{
	OP_AUTO_FREE char *state_dir =
		flags->state_dir ? op_strdup(op_last_value(flags->state_dir)) : usual_state_dir();
	uint64_t ttl_ns = 0;

	job->state_dir = state_dir;
	OP_TRY(parse_span("ttl", flags->ttl, OP_DAY, 10000, &ttl_ns));
	OP_TRY(op_server_open(&job->server, &job->address, &op_to_stderr));
	if (flags->init) {
		OP_TRY(op_server_create(&job->server, op_last_value(flags->cluster),
					(ttl_ns + OP_DAY - 1) / OP_DAY));
		op_say(stdout,
		       "The tables are ready in the database %s, and keep %" PRIu64 " day%s",
		       job->server.database, job->server.ttl_days,
		       job->server.ttl_days == 1 ? "" : "s");
		return NULL;
	}
	if (flags->expire) {
		OP_TRY(op_server_check(&job->server));
		return op_server_expire(&job->server);
	}
	return flags->status ? show_status(job) : flags->follow ? follow(job) : push_once(job);
}

int main(int argc, char **argv)
{
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("to", '\0', flags.to, "URL",
			 "the server; ?database=NAME chooses one (opscope)"),
		OP_VALUE("label", '\0', flags.labels, "KEY=VALUE",
			 "what to select this host by; may be repeated"),
		OP_VALUE("host", '\0', flags.host, "NAME", "in place of the recorded one"),
		OP_SWITCH("follow", 'f', flags.follow, "keep sending, and outlast any outage"),
		OP_VALUE("interval", '\0', flags.interval, "SECONDS", "how often (300)"),
		OP_SWITCH("status", '\0', flags.status, "say how far behind it is"),
		OP_SWITCH("init", '\0', flags.init, "create the tables, or add a newer schema's"),
		OP_VALUE("cluster", '\0', flags.cluster, "NAME", "over this cluster's shards"),
		OP_VALUE("ttl", '\0', flags.ttl, "DAYS", "how long they keep samples (30)"),
		OP_SWITCH("expire", '\0', flags.expire,
			  "remove older days, on a server before version 20"),
		OP_VALUE("protocol", '\0', flags.protocol, "NAME", "clickhouse, pyroscope or otlp"),
		OP_VALUE("state-dir", '\0', flags.state_dir, "DIR",
			 "where it keeps its place, for pyroscope and otlp"),
		OP_VALUE("credentials", '\0', flags.credentials, "FILE",
			 "with the lines user=NAME and password=SECRET"),
		OP_VALUE("ca-file", '\0', flags.ca_file, "FILE",
			 "the authority that signed the server's certificate"),
		OP_PLACE_OPTIONS(flags.place, "the service's, else " OP_DAEMON_SESSION_DIR),
		OP_VALUE("session", '\0', flags.set, "NAME",
			 "a saved one, in place of the current"),
		OP_SWITCH("verbose", 'V', flags.verbose, "say what is sent"),
		POPT_TABLEEND
	};
	struct job job = { .interval_ns = OP_SLOT_NS,
			   .queue = { .notes = &op_to_stderr, .session = OP_SESSION_CLOSED } };
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err)
		err = interpret(&flags, &job, &words);
	if (!err)
		err = run(&flags, &job);
	op_queue_release(&job.queue);
	op_sender_deinit(&job.sender);
	op_server_close(&job.server);
	op_list_deinit(&job.labels);
	op_cli_free_values(options);
	return op_cli_finish(&tool, err);
}
