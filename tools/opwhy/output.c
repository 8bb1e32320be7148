/* Writes the document as text, as a monitoring plugin's line, or for Prometheus. */
#include "tools/opwhy/opwhy.h"

#include "libutil/terminal.h"

#define DATE_LENGTH 10
#define TIME_LENGTH 8

static const char *symptom_of(const json_t *finding)
{
	return text_of(json_object_get(finding, "symptom"), "text");
}

/* Writes "2026-12-25 03:02:10 to 03:08:40", and then the text. */
static void put_headline(const json_t *span, const char *text)
{
	const char *start = text_of(span, "start"), *end = text_of(span, "end");
	bool is_one_day = !strncmp(start, end, DATE_LENGTH);
	OP_AUTO_FREE char *line =
		op_format("%.*s %.*s to %.*s%s%.*s  %s", DATE_LENGTH, start, TIME_LENGTH,
			  start + DATE_LENGTH + 1, is_one_day ? 0 : DATE_LENGTH, end,
			  is_one_day ? "" : " ", TIME_LENGTH, end + DATE_LENGTH + 1, text);

	op_put_wrapped(stdout, line, 2);
}

/* Writes a string, or each item of an array of strings or of objects with a text. */
static void put_lines(const char *indent, const char *title, const json_t *value)
{
	for (size_t i = 0; i < (json_is_string(value) ? 1 : json_array_size(value)); i++) {
		const json_t *item = json_is_string(value) ? value : json_array_get(value, i);
		const char *text =
			json_is_string(item) ? json_string_value(item) : text_of(item, "text");
		OP_AUTO_FREE char *line =
			op_format("%s%-9s %s", indent, i ? "" : title, text ? text : "");

		if (strcmp(title, "See") != 0)
			op_put_wrapped(stdout, line, strlen(indent) + 10);
		else /* A command stays on one line, so that it can be copied. */
			puts(line);
	}
}

void write_text(const json_t *document)
{
	static const char *const parts[][2] = { { "Hosts", "extent" },	 { "Cause", "cause" },
						{ "Where", "where" },	 { "Limit", "limit" },
						{ "Also", "also" },	 { "Effect", "victims" },
						{ "Changed", "changes" } };
	const json_t *findings = json_object_get(document, "findings"), *finding;
	json_int_t left_out = json_integer_value(json_object_get(document, "findings_left_out"));
	size_t i;

	if (!json_array_size(findings))
		put_headline(json_object_get(document, "span"), "Nothing stands out.");
	json_array_foreach(findings, i, finding)
	{
		printf("%s", i ? "\n" : "");
		put_headline(finding, symptom_of(finding));
		for (size_t part = 0; part < OP_LEN(parts); part++)
			put_lines("  ", parts[part][0], json_object_get(finding, parts[part][1]));
		if (json_is_true(json_object_get(finding, "routine")))
			printf("  Routine   The same happened at this time on the days before.\n");
		put_lines("  ", "See", json_object_get(finding, "command"));
	}
	if (left_out)
		printf("\n%lld lesser finding%s left out; --top shows more.\n", (long long)left_out,
		       left_out == 1 ? " is" : "s are");
	if (json_array_size(json_object_get(document, "usual")) +
	    json_array_size(json_object_get(document, "notes")))
		printf("\n");
	put_lines("", "Usual", json_object_get(document, "usual"));
	put_lines("", "Note", json_object_get(document, "notes"));
}

static size_t count_with(const json_t *findings, const char *severity)
{
	const json_t *finding;
	size_t i, count = 0;

	json_array_foreach(findings, i, finding) count +=
		!strcmp(text_of(finding, "severity"), severity);
	return count;
}

/* Returns the state as a plugin's exit status. */
static int state_of(const json_t *findings)
{
	return count_with(findings, "critical") ? 2 : count_with(findings, "warning") ? 1 : 0;
}

const char *culprit_of(const json_t *finding)
{
	const json_t *culprit = json_object_get(finding, "culprit");

	return text_of(culprit, "process") ? text_of(culprit, "process") : text_of(culprit, "job");
}

int write_check(const json_t *document)
{
	static const char *const states[] = { "OK", "WARNING", "CRITICAL" };
	static const char *const severities[] = { "routine", "warning", "critical" };
	const json_t *findings = json_object_get(document, "findings"), *finding;
	OP_AUTO_FREE struct op_buffer line = { 0 };
	int state = state_of(findings);
	size_t i;

	json_array_foreach(findings, i, finding)
	{
		if (line.len || strcmp(text_of(finding, "severity"), severities[state]) != 0)
			continue;
		op_put_format(&line, "%s%s", state ? "" : "Routine: ", symptom_of(finding));
		if (text_of(finding, "extent"))
			op_put_format(&line, " Hosts: %s", text_of(finding, "extent"));
		if (culprit_of(finding))
			op_put_format(&line, " Culprit: %s", culprit_of(finding));
		if (text_of(finding, "function"))
			op_put_format(&line, ", in %s", text_of(finding, "function"));
	}
	/* A bar would begin the performance data. */
	OP_EACH (byte, line)
		*byte = *byte == '|' ? '/' : *byte;
	printf("OPWHY %s - %s | findings=%zu;;;0\n", states[state],
	       line.len ? op_buffer_text(&line) : "Nothing stands out.", json_array_size(findings));
	return state;
}

static void put_label(const char *before, const char *name, const char *value)
{
	printf("%s%s=\"", before, name);
	for (; value && *value; value++)
		printf("%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
	printf("\"");
}

static void put_heading(const char *name, const char *help)
{
	printf("# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

void write_prometheus(const json_t *document)
{
	static const char *const severities[] = { "critical", "warning", "routine" };
	const json_t *findings = json_object_get(document, "findings"), *finding;
	size_t i;

	put_heading("opwhy_state",
		    "0 if all is well, 1 for a warning, 2 if a finding is critical.");
	printf("opwhy_state %d\n", state_of(findings));
	put_heading("opwhy_findings", "The number of findings in the period.");
	for (i = 0; i < OP_LEN(severities); i++)
		printf("opwhy_findings{severity=\"%s\"} %zu\n", severities[i],
		       count_with(findings, severities[i]));
	if (json_array_size(findings))
		put_heading("opwhy_finding_info", "Each finding, with its culprit and function.");
	json_array_foreach(findings, i, finding)
	{
		printf("opwhy_finding_info{rank=\"%zu\"", i + 1);
		put_label(",", "kind", text_of(finding, "kind"));
		put_label(",", "severity", text_of(finding, "severity"));
		put_label(",", "culprit", culprit_of(finding));
		put_label(",", "unit", text_of(json_object_get(finding, "culprit"), "unit"));
		put_label(",", "function", text_of(finding, "function"));
		if (text_of(finding, "host"))
			put_label(",", "host", text_of(finding, "host"));
		printf("} 1\n");
	}
}
