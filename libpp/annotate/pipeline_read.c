/*
 * Parses llvm-mca's text report. Its JSON output would not do, since it lacks the stalls and the
 * bottlenecks.
 */
#include "libpp/annotate/pipeline.h"

#include <math.h>

/* The column at which an instruction's text starts in the report's table of instructions. */
#define INSTRUCTION_COLUMN 42

/*
 * Consumes the next word and returns its value, or 0 for a dash or anything else that is no count.
 */
static double take_number(char **at)
{
	*at += strspn(*at, " \t\n");
	double number = strtod(*at, NULL);

	*at += strcspn(*at, " \t\n");
	return isfinite(number) && number > 0 && number < 1e12 ? number : 0;
}

static double number_after(const char *report, const char *label)
{
	char *at = strstr(report, label);

	if (!at)
		return 0;
	at += strlen(label);
	return take_number(&at);
}

/* Returns a copy of the lines after the heading, up to an empty line. The caller frees it. */
static char *section(const char *report, const char *heading)
{
	const char *start = strstr(report, heading);

	start = start ? strchr(start + strlen(heading), '\n') : NULL;
	if (!start)
		return op_strdup("");
	const char *end = strstr(start, "\n\n");

	return op_memdup(start + 1, end ? (size_t)(end - start) : strlen(start + 1));
}

static void read_limits(struct op_pipeline *pipeline, const char *report)
{
	static const char *const limits[][2] = {
		{ "Resource Pressure", "Busy ports" },
		{ "Register Dependencies", "Waiting for registers" },
		{ "Memory Dependencies", "Waiting for earlier stores" }
	};

	for (size_t i = 0; i < OP_LEN(limits); i++) {
		const char *line = strstr(report, limits[i][0]);

		OP_PUSH(pipeline->limits,
			{ op_strdup(limits[i][1]), line ? number_after(line, "[") : 0 });
	}
}

/* Reads lines such as "SCHEDQ  - Scheduler full:   272  (44.6%)". */
static void read_stalls(struct op_pipeline *pipeline, const char *report, double cycles)
{
	OP_AUTO_FREE char *lines = section(report, "Dynamic Dispatch Stall Cycles:");

	for (char *rest = lines, *line; (line = op_next_line(&rest));) {
		char *name = strstr(line, "- "), *count = name ? strchr(name, ':') : NULL;

		if (!count)
			continue;
		*count++ = '\0';
		double stalled = take_number(&count);

		if (stalled)
			OP_PUSH(pipeline->stalls, { op_strdup(name + 2), 100 * stalled / cycles });
	}
}

/*
 * Reads the ports' names and loads. A name such as "[12.1] - NAME" is the second unit of its kind.
 */
static void read_ports(struct op_pipeline *pipeline, const char *report)
{
	OP_AUTO_FREE char *names = section(report, "\nResources:");
	OP_AUTO_FREE char *table = section(report, "Resource pressure per iteration:");
	char *values = strchr(table, '\n');

	for (char *rest = names, *line; values && (line = op_next_line(&rest));) {
		const char *name = strstr(line, "- "), *unit = line + strcspn(line, ".]");
		double busy = take_number(&values);

		if (name && busy)
			OP_PUSH(pipeline->ports,
				{ op_format("%s%.*s", name + 2, (int)strcspn(unit, "]"), unit),
				  busy });
	}
}

static void read_instructions(struct op_pipeline *pipeline, const char *report)
{
	OP_AUTO_FREE char *lines = section(report, "[6]    Instructions:");

	for (char *rest = lines, *line; (line = op_next_line(&rest));) {
		if (strlen(line) <= INSTRUCTION_COLUMN)
			continue;
		struct op_modelled_instruction instruction = {
			.text = op_strdup(op_trim(line + INSTRUCTION_COLUMN))
		};

		for (char *tab = instruction.text; (tab = strchr(tab, '\t'));)
			*tab = ' ';
		instruction.micro_ops = take_number(&line);
		instruction.latency = take_number(&line);
		instruction.reciprocal_throughput = take_number(&line);
		OP_PUSH(pipeline->instructions, instruction);
	}
}

struct op_error *op_pipeline_parse(struct op_pipeline *pipeline, char *report)
{
	double iterations = number_after(report, "Iterations:"),
	       cycles = number_after(report, "Total Cycles:");

	read_instructions(pipeline, report);
	if (iterations < 1 || cycles < 1 || !pipeline->instructions.len)
		return op_fail("llvm-mca's report is in a layout that opscope does not know");
	pipeline->cycles = cycles / iterations;
	pipeline->least_cycles = number_after(report, "Block RThroughput:");
	pipeline->ipc = number_after(report, "\nIPC:");
	read_limits(pipeline, report);
	read_stalls(pipeline, report, cycles);
	read_ports(pipeline, report);
	return NULL;
}
