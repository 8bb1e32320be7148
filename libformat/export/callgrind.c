/*
 * Writes the callgrind format, which KCachegrind and callgrind_annotate read. Both the costs and
 * the call counts are numbers of samples.
 */
#include "libformat/export/writers.h"
#include "libpp/views/calls.h"
#include "libpp/views/caveats.h"

#include <ctype.h>

enum name_kind { OBJECT, FILE_NAME, FUNCTION, NAME_KINDS };

struct writer {
	struct op_profile *profile;
	FILE *out;
	struct op_columns columns;
	/* The format spells each name out once, and afterwards refers to it by number. */
	OP_VEC(const char *) names[NAME_KINDS];
	struct op_index indexes[NAME_KINDS];
};

static void put_name(struct writer *writer, const char *field, enum name_kind kind,
		     const char *name)
{
	const char *interned = op_strings_add(&writer->profile->strings, name ? name : "???");
	size_t before = writer->names[kind].len;
	uint32_t number =
		OP_INTERN(writer->indexes[kind], writer->names[kind], &interned, sizeof interned);
	OP_AUTO_FREE char *text = number == before ? op_printable(interned) : NULL;

	fprintf(writer->out, "%s=(%u)%s%s\n", field, number + 1, text ? " " : "", text ? text : "");
}

static struct op_location put_function(struct writer *writer, uint32_t symbol, bool is_callee)
{
	struct op_profile *profile = writer->profile;
	struct op_location entry = op_profile_symbol_location(profile, symbol);

	put_name(writer, is_callee ? "cob" : "ob", OBJECT,
		 op_profile_image_name(profile, profile->symbols.at[symbol].image, true));
	put_name(writer, is_callee ? "cfi" : "fl", FILE_NAME, entry.file);
	put_name(writer, is_callee ? "cfn" : "fn", FUNCTION,
		 op_profile_symbol_name(profile, symbol));
	return entry;
}

static void put_cost(const struct writer *writer, uint32_t line_number,
		     const struct op_table *table, const struct op_line *line)
{
	fprintf(writer->out, "%u", line_number);
	for (uint32_t i = 0; i < writer->columns.len; i++)
		fprintf(writer->out, " %" PRIu64, op_table_cell(table, line, i).samples);
	fputc('\n', writer->out);
}

static void put_comment(void *out, const char *note)
{
	OP_AUTO_FREE char *text = op_printable(note);

	fprintf(out, "# %s\n", text);
}

static void put_head(const struct writer *writer, const struct op_report *report)
{
	OP_AUTO_FREE char *command = op_printable(report->command_line);
	struct op_notes comments = { put_comment, writer->out };

	fprintf(writer->out,
		"# callgrind format\nversion: 1\ncreator: opscope " PACKAGE_VERSION "\ncmd: %s\n",
		command);
	op_profile_explain_basis(writer->profile, &comments);
	op_profile_explain(writer->profile, &comments);
	fputs("positions: line\nevents:", writer->out);
	OP_EACH (column, writer->columns) {
		fputc(' ', writer->out);
		for (const char *at = writer->profile->events.at[column->event].info.name; *at;
		     at++)
			fputc(isalnum((unsigned char)*at) ? *at : '_', writer->out);
	}
	fputs("\nsummary:", writer->out);
	OP_EACH (column, writer->columns)
		fprintf(writer->out, " %" PRIu64, column->samples);
	fputc('\n', writer->out);
}

/* `function` and `own` are the same line, nested over its callees and over its addresses. */
static void put_block(struct writer *writer, const struct op_call_graph *graph,
		      const struct op_table *addresses, const struct op_line *function,
		      const struct op_line *own)
{
	fputc('\n', writer->out);
	struct op_location entry = put_function(writer, function->key.symbol, false);
	const char *file = entry.file;

	OP_EACH_CHILD (callee, &graph->callees, function) {
		uint32_t line = put_function(writer, callee->key.other, true).line;

		fprintf(writer->out, "calls=%" PRIu64 " %u\n",
			callee->samples + callee->other_samples, line);
		put_cost(writer, entry.line, &graph->callees, callee);
	}
	OP_EACH_CHILD (sampled, addresses, own) {
		struct op_location at = op_profile_location(writer->profile, function->key.symbol,
							    sampled->key.address);

		if (!at.file)
			at.file = entry.file;
		if (at.file != file)
			put_name(writer, at.file == entry.file ? "fe" : "fi", FILE_NAME,
				 file = at.file);
		put_cost(writer, at.line, addresses, sampled);
	}
}

struct op_error *op_write_callgrind(const struct op_report *report)
{
	struct writer writer = { .profile = report->profile, .out = report->out };
	OP_AUTO(op_call_graph_deinit) struct op_call_graph graph = { 0 };
	OP_AUTO_TABLE struct op_table addresses = { 0 };
	uint64_t whole =
		writer.profile->events.at[op_columns_single_event(writer.profile, NULL)].weight;

	op_columns_init(&writer.columns, writer.profile, 0);
	op_call_graph_build(&graph, writer.profile, &writer.columns, OP_BY_IMAGE | OP_BY_SYMBOL);
	op_table_build(&addresses, writer.profile, &writer.columns,
		       OP_BY_IMAGE | OP_BY_SYMBOL | OP_BY_ADDRESS);
	op_table_sort(&graph.functions, &report->sort);
	op_table_nest(&addresses, &graph.functions);

	OP_AUTO_FREE struct op_line *with_addresses = op_memdup(
		graph.functions.lines.at, graph.functions.lines.len * sizeof *with_addresses);

	op_table_nest(&graph.callees, &graph.functions);
	put_head(&writer, report);
	OP_EACH (function, graph.functions.lines) {
		uint64_t with_callees = function->weight;

		OP_EACH_CHILD (callee, &graph.callees, function)
			with_callees += callee->weight;
		if (op_percent(with_callees, whole) >= report->threshold)
			put_block(&writer, &graph, &addresses, function,
				  &with_addresses[function - graph.functions.lines.at]);
	}
	for (size_t i = 0; i < NAME_KINDS; i++) {
		free(writer.names[i].at);
		free(writer.indexes[i].slots);
	}
	op_columns_deinit(&writer.columns);
	return NULL;
}
