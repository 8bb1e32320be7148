/* Makes the document of a fleet, in which findings with the same cause on many hosts are one. */
#include "libformat/export/json_stream.h"
#include "libpp/query/select.h"
#include "libutil/when.h"
#include "tools/opwhy/opwhy.h"

#ifdef HAVE_FLEET
#include "libfleet/findings.h"

#define MOST_NAMED_HOSTS 6
#define MOST_DEPTH 8
#define LATE_NS                                                                                    \
	(30 * OP_MINUTE) /* Hosts push every five minutes, unless they are told otherwise. */

/* Findings of one kind, with the same culprit and function. */
struct cause {
	const char *key; /* It is interned. */
	OP_VEC(const struct op_fleet_finding *) all;
	const struct op_fleet_finding *worst;
	struct op_list hosts; /* Each is here once. */
	struct op_time_range span;
};

/* Any host can insert anything. Returns a copy whose strings are safe to print. */
static json_t *made_safe(json_t *value, unsigned depth) /* NOLINT(misc-no-recursion) */
{
	json_t *copy = json_is_object(value)  ? json_object()
		       : json_is_array(value) ? json_array()
					      : NULL,
	       *item;
	const char *key;
	size_t i;

	if (json_is_string(value))
		return op_json_text(json_string_value(value));
	if (!copy || depth == MOST_DEPTH)
		return copy ? copy : json_incref(value);
	json_object_foreach(value, key, item)
		json_object_set_new(copy, key, made_safe(item, depth + 1));
	json_array_foreach(value, i, item) json_array_append_new(copy, made_safe(item, depth + 1));
	return copy;
}

static bool is_selected(const struct op_spec *terms, const json_t *actor)
{
	struct op_process_info process = op_unknown_process;
	const char **facts[] = { &process.name, &process.user, &process.cgroup, &process.container,
				 &process.job };
	const char *const keys[] = { "process", "user", "cgroup", "container", "job" };

	for (size_t i = 0; i < OP_LEN(keys); i++)
		*facts[i] = text_of(actor, keys[i]) ? text_of(actor, keys[i]) : "";
	return !op_select_process(terms, &process) &&
	       op_term_has_cgroup(&terms->terms[OP_TAG_CGROUP], process.cgroup);
}

static bool concerns(const struct subject *subject, const json_t *finding)
{
	const json_t *victim;
	size_t i;

	json_array_foreach(json_object_get(finding, "victims"), i,
			   victim) if (is_selected(&subject->narrowing, victim)) return true;
	return !subject->is_narrowed ||
	       is_selected(&subject->narrowing, json_object_get(finding, "culprit"));
}

static int severity_of(const struct op_fleet_finding *finding)
{
	const char *severity = text_of(finding->document, "severity");

	return op_same_text(severity, "critical") ? 2 : op_same_text(severity, "warning");
}

static uint64_t length_of(struct op_time_range span)
{
	return span.until_wall_ns - span.from_wall_ns;
}

/* With no culprit, nothing shows that two hosts had the same cause. The caller frees the key. */
static char *key_of(const struct op_fleet_finding *finding)
{
	const json_t *document = finding->document;
	const char *culprit = culprit_of(document), *function = text_of(document, "function");

	return op_format("%s\n%s\n%s\n%s", text_of(document, "kind"), culprit ? culprit : "",
			 function ? function : "", culprit ? "" : finding->host);
}

static void add_finding(struct cause *cause, const struct op_fleet_finding *finding)
{
	const struct op_fleet_finding *worst = cause->worst ? cause->worst : finding;
	int order = severity_of(finding) - severity_of(worst);

	cause->span = (struct op_time_range){
		cause->worst ? cause->span.from_wall_ns : finding->span.from_wall_ns,
		OP_MAX(cause->span.until_wall_ns, finding->span.until_wall_ns)
	};
	cause->worst = order > 0 || (!order && length_of(finding->span) > length_of(worst->span))
			       ? finding
			       : worst;
	if (!op_list_has(&cause->hosts, finding->host))
		op_list_add(&cause->hosts, finding->host);
	OP_PUSH(cause->all, finding);
}

static int worst_first(const void *first, const void *second)
{
	const struct cause *a = first, *b = second;
	int order = severity_of(b->worst) - severity_of(a->worst);

	return order ? order
	       : a->hosts.len != b->hosts.len
		       ? OP_COMPARE(b->hosts.len, a->hosts.len)
		       : OP_COMPARE(length_of(b->worst->span), length_of(a->worst->span));
}

static json_t *describe_extent(const struct cause *cause, uint64_t all_hosts)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_put_format(&text, "%zu of %" PRIu64 ":", cause->hosts.len,
		      OP_MAX(all_hosts, cause->hosts.len));
	for (size_t i = 0; i < OP_MIN(cause->hosts.len, MOST_NAMED_HOSTS); i++)
		op_put_format(&text, "%s %s", i ? "," : "", cause->hosts.at[i]);
	if (cause->hosts.len > MOST_NAMED_HOSTS)
		op_put_format(&text, " and %zu more", cause->hosts.len - MOST_NAMED_HOSTS);
	if (cause->all.len > cause->hosts.len)
		op_put_format(&text, "; %zu times in all", cause->all.len);
	op_put_format(&text, ".");
	if (cause->all.len > 1)
		op_put_format(&text, " The figures and the command are for %s, at %.19s.",
			      cause->worst->host,
			      op_time_text(cause->worst->span.from_wall_ns).text);
	return op_json_text(op_buffer_text(&text));
}

static json_t *cause_json(const struct cause *cause, uint64_t all_hosts)
{
	json_t *occurrences = json_array();

	OP_EACH (finding, cause->all)
		json_array_append_new(
			occurrences,
			op_json_joined(
				json_pack("{so so}", "host", op_json_text((*finding)->host),
					  "severity",
					  op_json_text(text_of((*finding)->document, "severity"))),
				op_json_stretch((*finding)->span)));
	return op_json_joined(
		op_json_joined(json_copy(cause->worst->document), op_json_stretch(cause->span)),
		json_pack("{so so so}", "host", op_json_text(cause->worst->host), "extent",
			  describe_extent(cause, all_hosts), "hosts", occurrences));
}

/* Fills in the document's findings. Returns how many could not be read. */
static size_t group_findings(const struct subject *subject, struct op_fleet_verdict *verdict,
			     json_t *findings)
{
	OP_AUTO_FREE OP_VEC(struct cause) causes = { 0 };
	OP_AUTO(op_strings_deinit) struct op_strings keys = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	size_t unreadable = 0;

	OP_EACH (finding, verdict->findings) {
		json_auto_t *sent = finding->document;
		const json_t *document = finding->document = made_safe(sent, 0);

		if (!text_of(document, "kind") || !text_of(document, "severity") ||
		    !text_of(json_object_get(document, "symptom"), "text")) {
			unreadable++;
		} else if (concerns(subject, document)) {
			OP_AUTO_FREE char *key = key_of(finding);
			struct cause fresh = { .key = op_strings_add(&keys, key) };
			uint32_t number = OP_INTERN(index, causes, &fresh, sizeof fresh.key);

			add_finding(&causes.at[number], finding);
		}
	}
	OP_SORT(causes, worst_first);
	OP_EACH (cause, causes) {
		json_array_append_new(findings, cause_json(cause, verdict->hosts));
		op_list_deinit(&cause->hosts);
		free(cause->all.at);
	}
	return unreadable;
}

struct op_error *ask_fleet(const struct subject *subject, struct asking asking, json_t **document)
{
	OP_AUTO(op_fleet_verdict_deinit) struct op_fleet_verdict verdict = { 0 };
	OP_AUTO_LIST struct op_list notes = { 0 };
	size_t left_out = 0;

	OP_TRY(op_fleet_verdict_load(&subject->query, asking.is_check ? CHECK_NS : OP_DAY,
				     &verdict));
	json_t *findings = json_array();
	size_t unreadable = group_findings(subject, &verdict, findings);

	for (; json_array_size(findings) > asking.most_findings; left_out++)
		json_array_remove(findings, json_array_size(findings) - 1);
	if (verdict.silent_hosts)
		OP_PUSH(notes, op_format("Nothing is known of %s, whose oppush is older or whose "
					 "recording has no metrics.",
					 verdict.silent_hosts));
	if (verdict.judged_until_ns + LATE_NS < verdict.period.until_wall_ns)
		OP_PUSH(notes, op_format("No host has sent anything about the time after %s.",
					 op_time_text(verdict.judged_until_ns).text));
	if (unreadable)
		OP_PUSH(notes,
			op_format("%zu findings on the server are damaged, and are left out.",
				  unreadable));
	*document = json_pack("{si sn sI so so sI s[] so}", "schema", 1, "host", "hosts",
			      op_json_int(verdict.hosts), "span", op_json_stretch(verdict.period),
			      "findings", findings, "findings_left_out", op_json_int(left_out),
			      "usual", "notes", texts_of(&notes));
	return NULL;
}
#else
struct op_error *ask_fleet(const struct subject *subject, struct asking asking, json_t **document)
{
	(void)subject, (void)asking, (void)document;
	abort(); /* --from has been refused. */
}
#endif
