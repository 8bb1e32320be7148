/* Writes opreport's XML, in OProfile's schema 3.1. doc/opreport.xsd defines it. */
#include "libformat/export/writers.h"
#include "libformat/export/xml_caveats.h"
#include "libformat/values.h"
#include "libpp/views/calls.h"

#include <ctype.h>

/* The levels of nesting. Without threads, one <binary> replaces <process> and <thread>. */
enum level { PROCESS, THREAD, MODULE, LEVELS };

/*
 * The lines on which one symbol appears, under different processes or threads. Their sampled
 * addresses share one numbering, and `details` is the next free number.
 */
struct instances {
	const struct op_line **at;
	size_t len, cap, details;
};

struct document {
	const struct op_report *report;
	struct op_profile *profile;
	xmlTextWriter *xml;
	struct op_columns columns;
	bool by_thread;
	struct op_table levels[LEVELS];
	struct op_call_graph graph; /* `graph.functions` holds the symbols in every view. */
	struct op_table addresses;
	uint32_t *id_of_symbol; /* Each symbol's ID in the XML plus one, or 0 if it has none yet. */
	OP_VEC(uint32_t) symbol_of_id;
	OP_VEC(struct instances) instances; /* The index is the symbol's ID. */
};

static void document_deinit(struct document *doc)
{
	for (size_t i = 0; i < LEVELS; i++)
		op_table_deinit(&doc->levels[i]);
	op_call_graph_deinit(&doc->graph);
	op_table_deinit(&doc->addresses);
	op_columns_deinit(&doc->columns);
	OP_EACH (instances, doc->instances)
		free(instances->at);
	free(doc->instances.at);
	free(doc->id_of_symbol);
	free(doc->symbol_of_id.at);
}

/*
 * The schema requires an XML name, so "_" replaces each character but letters, digits and `marks`,
 * and precedes a value that does not start with a letter.
 */
static void put_name_attribute(xmlTextWriter *xml, const char *attribute, const char *value,
			       const char *marks)
{
	OP_AUTO_FREE char *name =
		op_format("%s%s", isalpha((unsigned char)*value) ? "" : "_", value);

	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(marks, *at))
			*at = '_';
	op_xml_text(xml, attribute, name);
}

static void put_list_attribute(xmlTextWriter *xml, const char *attribute,
			       const struct op_list *list)
{
	OP_AUTO_FREE char *text = op_list_join(list, ",");

	if (list->len)
		op_xml_text(xml, attribute, text);
}

static void put_options(const struct document *doc)
{
	const struct op_report *report = doc->report;
	const struct op_query *query = doc->profile->query;

	op_xml_open(doc->xml, "options");
	if (*report->specification)
		op_xml_text(doc->xml, "session", report->specification);
	if (report->debug_info)
		op_xml_text(doc->xml, "debuginfo", "true");
	if (report->details)
		op_xml_text(doc->xml, "details", "true");
	if (query->select.exclude_dependent)
		op_xml_text(doc->xml, "excludedependent", "true");
	put_list_attribute(doc->xml, "excludesymbols", &query->select.exclude_symbols);
	put_list_attribute(doc->xml, "imagepath", &query->naming.image_path);
	put_list_attribute(doc->xml, "includesymbols", &query->select.include_symbols);
	if (report->merge)
		op_xml_text(doc->xml, "merge", report->merge);
	op_xml_close(doc->xml);
}

/* A class is the schema's term for a column. */
static bool has_classes(const struct document *doc)
{
	return doc->columns.len > 1 || doc->columns.by_cpu;
}

static void put_setup(const struct document *doc)
{
	const struct op_profile *profile = doc->profile;

	op_xml_open(doc->xml, "setup");
	for (uint32_t i = 0; i < profile->events.len; i++) {
		op_xml_open(doc->xml, "eventsetup");
		op_xml_number(doc->xml, "id", i);
		put_name_attribute(doc->xml, "eventname", profile->events.at[i].info.name, "-.:");
		op_xml_number(doc->xml, "unitmask", profile->events.at[i].info.unit_mask);
		op_xml_number(doc->xml, "setupcount", op_profile_event_count(profile, i));
		op_xml_close(doc->xml);
	}
	op_xml_close(doc->xml);
	if (!has_classes(doc))
		return;
	op_xml_open(doc->xml, "classes");
	OP_EACH (column, doc->columns) {
		op_xml_open(doc->xml, "class");
		xmlTextWriterWriteFormatAttribute(doc->xml, BAD_CAST "name", "c%td",
						  column - doc->columns.at);
		if (column->cpu != OP_MERGED)
			op_xml_number(doc->xml, "cpu", column->cpu);
		if (profile->events.len > 1)
			op_xml_number(doc->xml, "event", column->event);
		if (profile->events.at[column->event].info.unit_mask)
			op_xml_number(doc->xml, "mask",
				      profile->events.at[column->event].info.unit_mask);
		op_xml_close(doc->xml);
	}
	op_xml_close(doc->xml);
}

static void put_head(const struct document *doc)
{
	const struct op_machine *machine = &doc->profile->machine;

	op_xml_open(doc->xml, "profile");
	op_xml_text(doc->xml, "schemaversion", "3.1");
	put_name_attribute(doc->xml, "cputype",
			   strcmp(machine->arch, "x86_64") ? machine->arch : "x86-64", "-.");
	put_name_attribute(doc->xml, "processor", machine->cpu_model, "-.");
	if (doc->columns.by_cpu)
		op_xml_number(doc->xml, "separatedcpus", machine->cpu_count);
	xmlTextWriterWriteFormatAttribute(doc->xml, BAD_CAST "mhz", "%.2f",
					  machine->cpu_khz / 1000.0);
	op_xml_text(doc->xml, "title", doc->report->command_line);
	op_xml_caveats(doc->xml, doc->profile);
	put_options(doc);
	put_setup(doc);
}

/* `even_zero` is for the elements in which the schema requires a count. */
static void put_counts(const struct document *doc, const struct op_table *table,
		       const struct op_line *line, bool even_zero)
{
	OP_EACH_CELL (cell, table, line) {
		if (!cell->samples && !even_zero)
			continue;
		op_xml_open(doc->xml, "count");
		if (has_classes(doc))
			xmlTextWriterWriteFormatAttribute(doc->xml, BAD_CAST "class", "c%u",
							  cell->column);
		xmlTextWriterWriteFormatString(doc->xml, "\n%" PRIu64, cell->samples);
		op_xml_close(doc->xml);
	}
}

static uint32_t open_symbol(struct document *doc, uint32_t symbol)
{
	if (!doc->id_of_symbol[symbol]) {
		OP_PUSH(doc->symbol_of_id, symbol);
		OP_EXTEND(doc->instances, doc->symbol_of_id.len);
		doc->id_of_symbol[symbol] = (uint32_t)doc->symbol_of_id.len;
	}
	op_xml_open(doc->xml, "symbol");
	op_xml_number(doc->xml, "idref", doc->id_of_symbol[symbol] - 1);
	return doc->id_of_symbol[symbol] - 1;
}

static void open_named(const struct document *doc, const char *element, uint32_t image)
{
	op_xml_open(doc->xml, element);
	op_xml_text(doc->xml, "name", op_profile_image_name(doc->profile, image, true));
}

static void put_neighbour(struct document *doc, const struct op_table *table,
			  const struct op_line *line, uint32_t symbol, bool in_module)
{
	if (in_module)
		open_named(doc, "module", doc->profile->symbols.at[symbol].image);
	open_symbol(doc, symbol);
	if (table == &doc->graph.functions)
		op_xml_text(doc->xml, "self", "true");
	put_counts(doc, table, line, false);
	op_xml_close(doc->xml);
	if (in_module)
		op_xml_close(doc->xml);
}

/*
 * Writes a function's callers or callees. The list holds bare symbols if they all belong to the
 * application's own image; otherwise each symbol is wrapped in a <module>.
 */
static void put_neighbours(struct document *doc, const struct op_table *table,
			   const struct op_line *function)
{
	bool are_callees = table == &doc->graph.callees,
	     in_modules = function->key.image != function->key.application;

	OP_EACH_CHILD (line, table, function)
		in_modules |= doc->profile->symbols.at[line->key.other].image !=
			      function->key.application;
	op_xml_open(doc->xml, are_callees ? "callees" : "callers");
	OP_EACH_CHILD (line, table, function)
		put_neighbour(doc, table, line, line->key.other, in_modules);
	if (are_callees)
		put_neighbour(doc, &doc->graph.functions, function, function->key.symbol,
			      in_modules);
	op_xml_close(doc->xml);
}

static void put_symbols(struct document *doc, const struct op_line *module)
{
	OP_EACH_CHILD (line, &doc->graph.functions, module) {
		if (line->hidden)
			continue;
		uint32_t id = open_symbol(doc, line->key.symbol);
		struct instances *instances = &doc->instances.at[id];

		if (doc->report->details) {
			op_xml_number(doc->xml, "detaillo", instances->details);
			instances->details += line->child_count;
			op_xml_number(doc->xml, "detailhi", instances->details - 1);
			OP_PUSH(*instances, line);
		}
		if (doc->graph.caller_runs) {
			put_neighbours(
				doc, &doc->graph.callers,
				&doc->graph.caller_runs[line - doc->graph.functions.lines.at]);
			put_neighbours(doc, &doc->graph.callees, line);
		}
		put_counts(doc, &doc->graph.functions, line, false);
		op_xml_close(doc->xml);
	}
}

/* A binary's own symbols come first, with no module around them. */
static void put_modules(struct document *doc, const struct op_line *owner)
{
	for (int own = 1; own >= 0; own--) {
		OP_EACH_CHILD (module, &doc->levels[MODULE], owner) {
			if (module->hidden || own != (!doc->by_thread &&
						      module->key.image == module->key.application))
				continue;
			if (!own)
				open_named(doc, "module", module->key.image);
			put_counts(doc, &doc->levels[MODULE], module, false);
			put_symbols(doc, module);
			if (!own)
				op_xml_close(doc->xml);
		}
	}
}

static void put_top(struct document *doc, const struct op_line *top)
{
	open_named(doc, doc->by_thread ? "process" : "binary", top->key.application);
	if (doc->by_thread) {
		xmlTextWriterWriteFormatAttribute(doc->xml, BAD_CAST "pid", "%d",
						  (int32_t)top->key.tgid);
		put_counts(doc, &doc->levels[PROCESS], top, true);
	}
	OP_EACH_CHILD (thread, &doc->levels[THREAD], top) {
		if (doc->by_thread && !thread->hidden) {
			op_xml_open(doc->xml, "thread");
			xmlTextWriterWriteFormatAttribute(doc->xml, BAD_CAST "tid", "%d",
							  (int32_t)(thread->key.tid == OP_MERGED
									    ? top->key.tgid
									    : thread->key.tid));
			put_counts(doc, &doc->levels[THREAD], thread, true);
		}
		put_modules(doc, thread);
		if (doc->by_thread && !thread->hidden)
			op_xml_close(doc->xml);
	}
	op_xml_close(doc->xml);
}

static void put_symbol_table(const struct document *doc)
{
	char address[17];

	op_xml_open(doc->xml, "symboltable");
	OP_EACH (symbol, doc->symbol_of_id) {
		struct op_location location =
			doc->report->debug_info ? op_profile_symbol_location(doc->profile, *symbol)
						: (struct op_location){ 0 };

		op_xml_open(doc->xml, "symboldata");
		op_xml_number(doc->xml, "id", (uint64_t)(symbol - doc->symbol_of_id.at));
		op_xml_text(doc->xml, "name", op_profile_symbol_name(doc->profile, *symbol));
		if (location.file) {
			op_xml_text(doc->xml, "file", location.file);
			op_xml_number(doc->xml, "line", location.line);
		}
		op_xml_text(doc->xml, "startingaddr",
			    op_address_text(address, doc->profile->symbols.at[*symbol].is.start));
		op_xml_close(doc->xml);
	}
	op_xml_close(doc->xml);
}

static void put_detail(const struct document *doc, const struct op_line *line, size_t id)
{
	struct op_location location =
		doc->report->debug_info
			? op_profile_location(doc->profile, line->key.symbol, line->key.address)
			: (struct op_location){ 0 };
	char address[17];

	op_xml_open(doc->xml, "detaildata");
	op_xml_number(doc->xml, "id", id);
	op_xml_text(doc->xml, "vmaoffset", op_address_text(address, line->key.address));
	if (location.file &&
	    location.file != op_profile_symbol_location(doc->profile, line->key.symbol).file)
		op_xml_text(doc->xml, "file", location.file);
	if (location.file)
		op_xml_number(doc->xml, "line", location.line);
	put_counts(doc, &doc->addresses, line, true);
	op_xml_close(doc->xml);
}

static void put_details(const struct document *doc)
{
	bool has_bytes = false;

	op_xml_open(doc->xml, "detailtable");
	for (size_t id = 0, next = 0; id < doc->instances.len; id++, next = 0) {
		op_xml_open(doc->xml, "symboldetails");
		op_xml_number(doc->xml, "id", id);
		OP_EACH (instance, doc->instances.at[id])
			OP_EACH_CHILD (line, &doc->addresses, *instance)
				put_detail(doc, line, next++);
		op_xml_close(doc->xml);
	}
	op_xml_close(doc->xml);
	for (size_t id = 0; id < doc->symbol_of_id.len; id++) {
		const struct op_profile_symbol *symbol =
			&doc->profile->symbols.at[doc->symbol_of_id.at[id]];
		struct op_code code = op_image_code(
			op_profile_open_image(doc->profile, symbol->found_in),
			op_profile_place(doc->profile, symbol->found_in, symbol->found_at));

		if (!code.bytes.left)
			continue;
		if (!has_bytes)
			op_xml_open(doc->xml, "bytestable");
		has_bytes = true;
		op_xml_open(doc->xml, "bytes");
		op_xml_number(doc->xml, "id", id);
		xmlTextWriterWriteString(doc->xml, BAD_CAST "\n");
		xmlTextWriterWriteBinHex(doc->xml, (const char *)code.bytes.at, 0,
					 (int)OP_MIN(code.bytes.left, INT32_MAX));
		op_xml_close(doc->xml);
	}
}

static void build_outer(struct op_table *outer, const struct op_table *inner, unsigned by)
{
	*outer =
		(struct op_table){ .profile = inner->profile, .columns = inner->columns, .by = by };
	OP_EACH (line, inner->lines) {
		struct op_line_key key = op_key_within(line->key, by);

		OP_EACH_CELL (cell, inner, line)
			op_table_add(outer, &key, cell->column, cell->samples, cell->weight);
	}
	op_table_finish(outer);
	op_table_sort(outer, &(struct op_sort){ 0 });
}

static void hide_empty(struct op_table *outer, const struct op_table *inner)
{
	OP_EACH (line, outer->lines) {
		line->hidden = true;
		OP_EACH_CHILD (child, inner, line)
			line->hidden &= child->hidden;
	}
}

/* Applies the threshold within each thread, to match the text report's column for each thread. */
static void hide_within_threads(struct document *doc)
{
	OP_EACH (line, doc->graph.functions.lines) {
		const struct op_line *thread =
			&doc->levels[THREAD]
				 .lines.at[doc->levels[MODULE].lines.at[line->parent].parent];

		line->hidden = true;
		OP_EACH_CELL (cell, &doc->graph.functions, line)
			line->hidden &=
				op_percent(cell->weight,
					   op_table_cell(&doc->levels[THREAD], thread, cell->column)
						   .weight) < doc->report->threshold;
	}
}

static struct op_error *build(struct document *doc)
{
	const struct op_report *report = doc->report;
	struct op_table *symbols = &doc->graph.functions;
	unsigned process = OP_BY_APPLICATION | (doc->by_thread ? OP_BY_PROCESS : 0),
		 thread = process | (doc->by_thread ? OP_BY_THREAD : 0);
	unsigned keys[LEVELS] = { process, thread, thread | OP_BY_IMAGE };

	if (report->view == OP_VIEW_CALL_GRAPH)
		op_call_graph_build(&doc->graph, doc->profile, &doc->columns,
				    keys[MODULE] | OP_BY_SYMBOL);
	else
		op_table_build(symbols, doc->profile, &doc->columns, keys[MODULE] | OP_BY_SYMBOL);
	op_table_sort(symbols, &(struct op_sort){ 0 });
	for (size_t i = 0; i < LEVELS; i++) {
		build_outer(&doc->levels[i], symbols, keys[i]);
		if (i)
			op_table_nest(&doc->levels[i], &doc->levels[i - 1]);
	}
	op_table_nest(symbols, &doc->levels[MODULE]);
	if (doc->by_thread)
		hide_within_threads(doc);
	else
		op_table_hide_below(symbols, report->threshold);
	OP_TRY(op_table_require_shown(symbols, report->threshold));
	if (report->view == OP_VIEW_CALL_GRAPH)
		OP_TRY(op_call_graph_arrange(&doc->graph));
	if (report->details) {
		op_table_build(&doc->addresses, doc->profile, &doc->columns,
			       symbols->by | OP_BY_ADDRESS);
		OP_SORT_BY_KEY(doc->addresses.lines);
		op_table_nest(&doc->addresses, symbols);
	}
	for (size_t i = LEVELS; i--;)
		hide_empty(&doc->levels[i], i == MODULE ? symbols : &doc->levels[i + 1]);
	return NULL;
}

struct op_error *op_write_xml(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	OP_AUTO(document_deinit)
	struct document doc = { report, profile,
				.id_of_symbol = op_alloc(profile->symbols.len, sizeof(uint32_t)) };

	op_columns_init(&doc.columns, profile,
			op_columns_readable_axes(profile, profile->query->notes) & OP_AXIS_CPU);
	OP_EACH (context, profile->contexts)
		doc.by_thread |= context->tgid != OP_MERGED;
	OP_TRY(build(&doc));
	doc.xml = op_xml_begin(report->out);
	put_head(&doc);
	OP_EACH (top, doc.levels[PROCESS].lines)
		if (!top->hidden)
			put_top(&doc, top);
	put_symbol_table(&doc);
	if (report->details)
		put_details(&doc);
	op_xml_finish(doc.xml);
	return NULL;
}
