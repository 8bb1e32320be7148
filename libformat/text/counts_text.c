#include "libformat/text/counts_text.h"

#include "libutil/when.h"

#define NAME_WIDTH 25
#define NOT_COUNTED "not counted"

static char *with_commas(uint64_t number)
{
	OP_AUTO_FREE char *thousands = number >= 1000 ? with_commas(number / 1000) : NULL;

	return thousands ? op_format("%s,%03u", thousands, (unsigned)(number % 1000))
			 : op_format("%u", (unsigned)number);
}

static char *name_of(const struct op_counted *record, bool is_brief)
{
	OP_AUTO_FREE char *name = op_printable(record->name);
	bool is_part = record->mode == OP_MODE_USER || record->mode == OP_MODE_KERNEL;

	if (is_brief && is_part)
		return op_format("%s:0x%" PRIx64 ":%d:%d", name, record->unit_mask,
				 record->mode == OP_MODE_KERNEL, record->mode == OP_MODE_USER);
	return op_readout_label(name, record->unit_mask, record->mode);
}

/* Returns enough decimal places for two significant digits, and at least `least`. */
static int decimals_for(long double number, int least)
{
	int decimals = 0;

	for (number = number < 0 ? -number : number; number != 0 && number < 10 && decimals < 15;
	     number *= 10)
		decimals++;
	return OP_MAX(decimals, least);
}

static char *number_of(const struct op_counted *record)
{
	long double number = record->value.number;

	if (record->value.problem)
		return op_strdup(NOT_COUNTED);
	if (record->is_flag)
		return op_strdup(number != 0 ? "yes" : "no");
	OP_AUTO_FREE char *unit = op_printable(record->unit);
	bool is_count = record->kind != OP_COUNTED_METRIC && op_is_whole(number);
	OP_AUTO_FREE char *digits =
		is_count
			? with_commas((uint64_t)number)
			: op_format("%.*f",
				    record->kind == OP_COUNTED_METRIC ? decimals_for(number, 3) : 3,
				    (double)number);

	/* An event's count gets no unit, because scripts split its line at spaces. */
	return *unit && !(is_count && record->kind == OP_COUNTED_EVENT)
		       ? op_format("%s %s", digits, unit)
		       : op_strdup(digits);
}

static const char *title_of(const char *scope)
{
	return !strcmp(scope, "cpu")	  ? "CPU"
	       : !strcmp(scope, "core")	  ? "Core"
	       : !strcmp(scope, "socket") ? "Socket"
					  : "Task ID";
}

static void put_table(FILE *out, const struct op_count_block *block, enum op_record_kind kind)
{
	bool is_first = true;
	int width = NAME_WIDTH;

	OP_EACH (record, block->records) {
		OP_AUTO_FREE char *name = name_of(record, false);

		if (record->kind == kind)
			width = OP_MAX(width, (int)strlen(name) + 9);
	}
	OP_EACH (record, block->records) {
		if (record->kind != kind)
			continue;
		OP_AUTO_FREE char *name = name_of(record, false);
		OP_AUTO_FREE char *number = number_of(record);
		OP_AUTO_FREE char *last = record->value.problem
						  ? op_printable(record->value.problem)
						  : op_format("%.2f", 100 * record->value.share);

		if (is_first)
			fprintf(out, "%s\t%-*s%-*s%-25s%% time counted\n",
				kind == OP_COUNTED_EVENT ? "" : "Metrics:\n", width,
				kind == OP_COUNTED_EVENT ? "Event" : "Metric",
				record->scope ? 10 : 0,
				record->scope ? title_of(record->scope) : "",
				kind == OP_COUNTED_EVENT ? "Count" : "Value");
		is_first = false;
		fprintf(out, "\t%-*s%-*s%-24s %s\n", width, name, record->scope ? 10 : 0,
			record->id, number, last);
	}
}

/* Each core or hardware thread has three consecutive records: busy, user and kernel. */
static void put_utilization(FILE *out, const struct op_count_block *block)
{
	bool is_first = true;

	OP_EACH (record, block->records) {
		if (record->kind != OP_COUNTED_UTILIZATION || record->mode)
			continue;
		bool is_thread = !strcmp(record->scope, "cpu");

		if (is_first)
			fprintf(out, "Utilization, from %s:\n\t%-18s%8s%8s%10s\n",
				strcmp(record->source, "counters")
					? "scheduler time"
					: "counters; user and kernel from scheduler time",
				"Core and threads", "% busy", "% user", "% kernel");
		is_first = false;
		fprintf(out, "\t%-*s%-*s", is_thread ? 6 : 0, is_thread ? "  CPU" : "",
			is_thread ? 12 : 18, record->id);
		for (int i = 0; i < 3; i++)
			if (record[i].value.problem)
				fprintf(out, "%*s", i == 2 ? 10 : 8, "-");
			else
				fprintf(out, "%*.1f", i == 2 ? 10 : 8,
					(double)record[i].value.number);
		fputc('\n', out);
	}
}

static void put_resources(const struct op_count_output *output, const struct op_count_block *block)
{
	fputs("\nResources used by the command:\n", output->out);
	OP_EACH (record, block->records) {
		OP_AUTO_FREE char *number = number_of(record);
		OP_AUTO_FREE char *name = op_strdup(record->name);

		for (char *at = name; (at = strchr(at, '_'));)
			*at = ' ';
		fprintf(output->out, "\t%-*s%s\n", NAME_WIDTH, name, number);
	}
}

static void put_time(FILE *out, const char *prefix, uint64_t wall_ns)
{
	fprintf(out, "\n%s%" PRIu64 ".%u", prefix, wall_ns / OP_SECOND,
		(unsigned)(wall_ns / (100 * OP_MS) % 10));
}

static void put_long(struct op_count_output *output, const struct op_count_block *block)
{
	OP_AUTO_FREE char *target = op_printable(output->target);
	const struct op_counted *first = block->records.at;
	bool is_scaled = false;

	if (first->kind == OP_COUNTED_RESOURCE) {
		put_resources(output, block);
		return;
	}
	if (first->kind == OP_COUNTED_MARK) {
		OP_AUTO_FREE char *text = op_printable(first->name);

		put_time(output->out, "Bookmark at ", block->end_wall_ns);
		fprintf(output->out, ": %s\n", text);
		return;
	}
	OP_EACH (record, block->records)
		is_scaled |= record->kind == OP_COUNTED_EVENT && !record->value.problem &&
			     record->value.share < 0.99995;
	if (block->is_interval)
		put_time(output->out, "Current time (seconds since epoch): ", block->end_wall_ns);
	else
		fprintf(output->out, "\nEvents were actively counted for %" PRIu64 " nanoseconds.",
			block->counted_ns);
	fputc('\n', output->out);
	if (first->kind == OP_COUNTED_EVENT)
		fprintf(output->out, "Event counts (%s) for %s:\n", is_scaled ? "scaled" : "actual",
			target);
	put_table(output->out, block, OP_COUNTED_EVENT);
	put_table(output->out, block, OP_COUNTED_METRIC);
	put_utilization(output->out, block);
}

static void put_brief(struct op_count_output *output, const struct op_count_block *block)
{
	FILE *out = output->out;

	/* The brief layout has no place for resources. */
	if (block->records.at->kind == OP_COUNTED_RESOURCE)
		return;
	if (block->is_interval)
		put_time(out, "t:", block->end_wall_ns);
	fputc('\n', out);
	OP_EACH (record, block->records) {
		OP_AUTO_FREE char *name = name_of(record, true);
		long double number = record->value.number;

		if (record->kind == OP_COUNTED_MARK) {
			fprintf(out, "mark:%s\n", name);
			continue;
		}
		fprintf(out, "%s%s%s,", record->id, record->scope ? "," : "", name);
		if (record->value.problem)
			fputs(NOT_COUNTED ",0.00\n", out);
		else if (op_is_whole(number))
			fprintf(out, "%" PRIu64 ",%.2f\n", (uint64_t)number,
				100 * record->value.share);
		else
			fprintf(out, "%.*f,%.2f\n", decimals_for(number, 6), (double)number,
				100 * record->value.share);
	}
}

const struct op_count_style op_text_counts = { .put = put_long };
const struct op_count_style op_brief_counts = { .put = put_brief };
