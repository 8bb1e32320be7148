#include "libformat/html/html_code.h"

#include "libformat/html/page.h"
#include "libpp/annotate/annotation.h"
#include "libpp/annotate/pipeline.h"

#include <math.h>

/* A body is the machine code of one function (libpp/annotate/bodies.h). */
#define MOST_BODIES 300
#define MOST_INSTRUCTIONS 80000
#define MOST_HITS 150000
/* Too many hits halve the bodies, but not below this number; then contexts are merged instead. */
#define FEW_BODIES 20
#define MOST_LOOPS 10
#define LEAST_LOOP_SHARE 0.005
#define LINES_AROUND 3
/* If two source lines with code are at most this far apart, all the lines between are included. */
#define MOST_LINES_BRIDGED 25
#define MOST_LINE_BYTES 400

/* The samples of one instruction in one context. */
struct hit {
	uint32_t context, instruction;
	uint32_t rank;	  /* The body's position in `chosen`, from 1. */
	uint32_t is_call; /* The samples fell in what the instruction called. */
	uint64_t samples, weight;
};

struct code_view {
	const struct op_report *report;
	const struct op_digest *digest;
	struct op_bodies bodies;
	OP_VEC(uint32_t) chosen; /* The bodies that the page shows. */
	uint32_t *rank; /* Each body's position in `chosen`, from 1; 0 if it was never chosen. */
	OP_VEC(struct hit) hits;
	bool is_by_event; /* Contexts are merged, and a hit's `context` holds its event. */
	struct op_annotation sources;
	json_t *files;
	json_t *absent; /* Maps an image's name to the reason why its code is missing. */
};

/* Alternates between the two hottest bodies by self samples and the hottest by total samples. */
static void choose_bodies(struct code_view *view)
{
	struct op_profile *profile = view->report->profile;
	OP_AUTO_FREE uint32_t *by_self = op_bodies_hottest_first(&view->bodies, false);
	OP_AUTO_FREE uint32_t *by_total = op_bodies_hottest_first(&view->bodies, true);
	size_t count = view->bodies.all.len, instructions = 0;

	for (size_t i = 0;
	     i < 3 * count && view->chosen.len < MOST_BODIES && instructions < MOST_INSTRUCTIONS;
	     i++) {
		uint32_t number =
			i % 3 == 2 ? by_total[i / 3] : by_self[OP_MIN(i - i / 3, count - 1)];
		struct op_body *body = &view->bodies.all.at[number];
		struct op_code code =
			op_image_code(op_profile_open_image(profile, body->image),
				      op_profile_place(profile, body->image, body->offset));

		if (view->rank[number] || code.bytes.left > 2 * (size_t)MOST_INSTRUCTIONS ||
		    !body->total)
			continue;
		if (op_body_is_script(body, profile) ? !op_body_list_lines(&view->bodies, number)
						     : !op_body_disassemble(body, profile, NULL)) {
			OP_AUTO_FREE char *image =
				op_printable(op_profile_image_name(profile, body->image, true));

			if (profile->is_named ||
			    !op_image_symbol(op_profile_open_image(profile, body->image),
					     op_profile_place(profile, body->image, body->offset))
				     .unnamed ||
			    profile->images.at[body->image].info.kind != OP_IMAGE_ELF)
				json_object_set_new(
					view->absent, image,
					op_json_text(op_why_no_code(profile, body->image)));
			continue;
		}
		instructions += body->instructions.len;
		OP_PUSH(view->chosen, number);
		view->rank[number] = (uint32_t)view->chosen.len;
	}
}

static void add_hit(struct code_view *view, struct op_index *index,
		    const struct op_profile_row *row, uint32_t number, bool is_call)
{
	const struct op_spot *spot = &view->bodies.spots.at[number];
	uint32_t rank = view->rank[spot->body];
	size_t at =
		rank && rank <= view->chosen.len
			? op_body_instruction_at(&view->bodies.all.at[spot->body], spot->address)
			: SIZE_MAX;
	uint32_t context = view->digest->context_of[row->context];
	struct hit key = { view->is_by_event ? view->digest->contexts.at[context].event : context,
			   (uint32_t)at,
			   rank,
			   is_call,
			   0,
			   0 };

	if (at == SIZE_MAX)
		return;
	uint32_t found = OP_INTERN(*index, view->hits, &key, offsetof(struct hit, samples));
	struct hit *hit = &view->hits.at[found];

	hit->samples += row->samples;
	hit->weight += row->weight;
}

/*
 * Returns false if there are too many hits to keep by context. A recursive stack counts only once
 * in a function, at the outermost call.
 */
static bool count_hits(struct code_view *view)
{
	const struct op_profile *profile = view->report->profile;
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_AUTO_FREE uint32_t *outermost = op_alloc(view->bodies.all.len, sizeof *outermost);
	const struct op_bodies *bodies = &view->bodies;

	view->hits.len = 0;
	if (!view->chosen.len)
		return true;
	OP_EACH (row, profile->rows) {
		add_hit(view, &index, row, view->bodies.spot_of_row[row - profile->rows.at], false);
		for (uint32_t node = row->caller; node; node = profile->nodes.at[node - 1].parent)
			outermost[bodies->spots.at[bodies->spot_of_node[node]].body] = node;
		for (uint32_t node = row->caller; node; node = profile->nodes.at[node - 1].parent)
			if (outermost[bodies->spots.at[bodies->spot_of_node[node]].body] == node)
				add_hit(view, &index, row, bodies->spot_of_node[node], true);
		if (view->hits.len > MOST_HITS && !view->is_by_event)
			return false;
	}
	return true;
}

static void add_source_line(json_t *lines, const struct op_source_file *source, size_t number)
{
	OP_AUTO_FREE char *key = op_format("%zu", number);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	if (!number || number > op_source_line_count(source) || json_object_get(lines, key))
		return;
	struct op_cursor line = op_source_line(source, number);

	line.left -= line.left && line.at[line.left - 1] == '\r';
	op_put_source_text(&text, (const char *)line.at, OP_MIN(line.left, MOST_LINE_BYTES));
	json_object_set_new(lines, key, json_string(op_buffer_text(&text)));
}

/* Adds the source around `places`, each of which is a file's index << 32 | a line number. */
static void add_source(struct code_view *view, uint64_t *places, size_t count)
{
	op_sort_by_first_u64(places, count, sizeof *places);
	for (size_t i = 0; i < count; i++) {
		uint32_t file = (uint32_t)(places[i] >> 32), line = (uint32_t)places[i];
		bool bridges = i + 1 < count && places[i + 1] - places[i] <= MOST_LINES_BRIDGED;
		const struct op_source_file *source =
			line ? op_annotation_source(&view->sources, file) : NULL;
		size_t last = bridges ? (uint32_t)places[i + 1] : (size_t)line + LINES_AROUND;

		if (!source || (bridges && last == line))
			continue;
		for (size_t number = line - OP_MIN(line, LINES_AROUND); number <= last; number++)
			add_source_line(json_object_get(json_array_get(view->files, file), "lines"),
					source, number);
	}
}

static uint32_t number_file(struct code_view *view, const char *path, uint32_t image)
{
	uint32_t file = op_annotation_file(&view->sources, path, image);

	if (file == json_array_size(view->files))
		json_array_append_new(view->files,
				      json_pack("{so s{}}", "path",
						op_json_text(view->sources.files.at[file].path),
						"lines"));
	return file;
}

static json_t *body_of(struct code_view *view, const struct op_body *body)
{
	struct op_profile *profile = view->report->profile;
	struct op_image *image = op_profile_open_image(profile, body->image);
	struct op_place place = op_profile_place(profile, body->image, body->offset);
	bool is_script = op_body_is_script(body, profile);
	json_t *table = op_json_table("size text file line inlined");
	OP_AUTO_FREE uint64_t *places = op_alloc(body->instructions.len + 1, sizeof *places);
	struct op_location entry = op_image_entry_location(image, place);
	uint32_t home = entry.file ? number_file(view, entry.file, body->image) : OP_MERGED;
	OP_AUTO_FREE char *start = op_format("%" PRIx64, body->instructions.at->linked_address);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	places[body->instructions.len] = entry.file ? (uint64_t)home << 32 | entry.line : 0;
	OP_EACH (instruction, body->instructions) {
		struct op_location location =
			is_script ? op_profile_location(profile, body->symbol, instruction->address)
				  : op_image_location(image, place, instruction->address);
		uint32_t file = location.file ? number_file(view, location.file, body->image) : 0;

		text.len = 0;
		op_put_source_text(&text, instruction->text,
				   OP_MIN(strlen(instruction->text), MOST_LINE_BYTES));
		op_json_table_add(table, "size", op_json_number(instruction->size));
		op_json_table_add(table, "text", json_string(op_buffer_text(&text)));
		op_json_table_add(table, "file",
				  json_integer(location.file ? (json_int_t)file : -1));
		op_json_table_add(table, "line", json_integer(location.line));
		if (location.file)
			places[instruction - body->instructions.at] =
				(uint64_t)file << 32 | location.line;
	}
	if (!view->report->no_source)
		add_source(view, places, body->instructions.len + 1);
	json_object_update_new(
		table,
		json_pack("{sb si ss so si so}", "isScript", is_script, "function",
			  view->digest->function_of_symbol[body->symbol], "start", start, "home",
			  json_integer(entry.file ? (json_int_t)home : -1), "entry", entry.line,
			  "hits", op_json_table("instruction context isCall samples weight")));
	return table;
}

/* Lists the functions inlined in each body, so that a click on such a function finds its code. */
static void add_inlined(const struct code_view *view, json_t *list)
{
	struct op_profile *profile = view->report->profile;
	OP_AUTO_FREE OP_VEC(uint64_t) seen = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	uint32_t symbols[OP_MOST_INLINES + 1];

	OP_EACH (spot, view->bodies.spots) {
		uint32_t rank = view->rank[spot->body];
		size_t count = rank && rank <= view->chosen.len
				       ? op_profile_symbols_at(profile, (uint32_t)spot->image,
							       spot->offset, symbols)
				       : 0;

		for (size_t i = 1; i < count; i++) {
			uint64_t pair = (uint64_t)rank << 32 | symbols[i];
			size_t known = seen.len;

			if (OP_INTERN(index, seen, &pair, sizeof pair) == known)
				op_json_table_add(
					json_array_get(list, rank - 1), "inlined",
					json_integer(view->digest->function_of_symbol[symbols[i]]));
		}
	}
}

static json_t *figures_of(const struct op_figures *figures)
{
	json_t *list = json_array();

	OP_EACH (figure, *figures)
		json_array_append_new(list, json_pack("{so sf}", "name", op_json_text(figure->name),
						      "value", figure->value));
	return list;
}

static json_t *loop_of(const struct op_pipeline *loop)
{
	json_t *instructions = json_array();

	OP_EACH (instruction, loop->instructions)
		json_array_append_new(instructions,
				      json_pack("{so sf sf sf}", "text",
						op_json_text(instruction->text), "microOps",
						instruction->micro_ops, "latency",
						instruction->latency, "throughput",
						instruction->reciprocal_throughput));
	return json_pack("{sf sf sf so so so so}", "cycles", loop->cycles, "leastCycles",
			 loop->least_cycles, "ipc", loop->ipc, "ports", figures_of(&loop->ports),
			 "limits", figures_of(&loop->limits), "stalls", figures_of(&loop->stalls),
			 "instructions", instructions);
}

/* Turns the error into a message for the page, and frees it. */
static json_t *problem_of(struct op_error *err)
{
	OP_AUTO_FREE char *text = op_format("%s%s%s", err->message, err->remedy ? "; " : "",
					    err->remedy ? err->remedy : "");

	op_error_free(err);
	return json_pack("{so}", "problem", op_json_text(text));
}

static json_t *model_of(struct code_view *view)
{
	struct op_profile *profile = view->report->profile;
	OP_AUTO(op_modeller_close) struct op_modeller modeller = { 0 };
	struct op_error *err = op_modeller_open(&modeller, profile, view->report->pipeline_cpu);
	uint32_t event = op_columns_single_event(profile, &(struct op_notes){ 0 });

	if (err)
		return problem_of(err);
	json_t *loops = json_array();

	for (size_t i = 0; i < view->chosen.len && json_array_size(loops) < MOST_LOOPS; i++) {
		const struct op_body *body = &view->bodies.all.at[view->chosen.at[i]];
		OP_AUTO(op_pipeline_deinit) struct op_pipeline loop = { 0 };

		if (body->self < LEAST_LOOP_SHARE || op_body_is_script(body, profile) ||
		    !op_pipeline_find_loop(&loop, &view->bodies, view->chosen.at[i], event))
			continue;
		err = op_pipeline_model(&loop, &modeller, profile, body);
		json_array_append_new(loops, json_pack("{so so so so}", "body", op_json_number(i),
						       "first", op_json_number(loop.first), "last",
						       op_json_number(loop.last), "model",
						       err ? problem_of(err) : loop_of(&loop)));
	}
	return json_pack("{so sb ss so}", "cpu", op_json_text(modeller.cpu), "isGeneric",
			 !modeller.is_recorded_cpu && !view->report->pipeline_cpu, "caveat",
			 OP_PIPELINE_CAVEAT, "loops", loops);
}

/* The functions that opwhy names count as the hottest, so that the page has their code. */
static void favour_findings(const struct op_report *report, struct op_bodies *bodies)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(report->findings, "findings"), i, finding)
	{
		const char *function = json_string_value(json_object_get(finding, "function"));

		OP_EACH (body, bodies->all)
			if (body->total > 0 &&
			    op_same_text(function,
					 op_profile_symbol_name(report->profile, body->symbol)))
				body->total = INFINITY;
	}
}

json_t *op_code_json(const struct op_report *report, const struct op_digest *digest)
{
	struct op_annotation_options options = { .search = report->search };
	struct code_view view = { report, digest,
				  .sources = { .profile = report->profile, .options = &options },
				  .files = json_array(), .absent = json_object() };
	json_t *list = json_array();

	op_bodies_find(&view.bodies, report->profile);
	view.rank = op_alloc(view.bodies.all.len, sizeof *view.rank);
	favour_findings(report, &view.bodies);
	choose_bodies(&view);
	for (size_t all = view.chosen.len; !count_hits(&view);) {
		view.is_by_event = view.chosen.len / 2 < FEW_BODIES;
		view.chosen.len = view.is_by_event ? all : view.chosen.len / 2;
	}
	OP_EACH (number, view.chosen)
		json_array_append_new(list, body_of(&view, &view.bodies.all.at[*number]));
	OP_EACH (hit, view.hits) {
		json_t *hits = json_object_get(json_array_get(list, hit->rank - 1), "hits");

		op_json_table_add(hits, "instruction", json_integer(hit->instruction));
		op_json_table_add(hits, "context", json_integer(hit->context));
		op_json_table_add(hits, "isCall", json_integer(hit->is_call));
		op_json_table_add(hits, "samples", op_json_number(hit->samples));
		op_json_table_add(hits, "weight", op_json_number(hit->weight));
	}
	if (report->profile->query->naming.inlines)
		add_inlined(&view, list);
	OP_EACH (file, view.sources.files)
		json_object_set_new(
			json_array_get(view.files, (size_t)(file - view.sources.files.at)),
			"isNewer", json_boolean(op_annotation_is_newer(&view.sources, file)));
	json_t *code = json_pack("{sb so so so sb so}", "isByEvent", view.is_by_event, "bodies",
				 list, "files", view.files, "absent", view.absent, "noSource",
				 report->no_source, "pipeline", model_of(&view));

	op_annotation_deinit(&view.sources);
	op_bodies_deinit(&view.bodies);
	free(view.chosen.at);
	free(view.rank);
	free(view.hits.at);
	return code;
}
