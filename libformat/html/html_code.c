#include "libformat/html/html_code.h"

#include "libformat/html/page.h"
#include "libpp/annotate/annotation.h"
#include "libpp/annotate/pipeline.h"

#define MOST_BODIES 300
#define MOST_INSTRUCTIONS 80000
#define MOST_HITS 150000
#define FEW_BODIES 20 /* rather than keep fewer, the counts are no longer kept by context */
#define MOST_LOOPS 10
#define LEAST_LOOP_SHARE 0.005
#define LINES_AROUND 3
#define MOST_LINES_BRIDGED 25 /* between two lines that have code */
#define MOST_LINE_BYTES 400

struct hit {
	uint32_t context, instruction;
	uint32_t rank, is_call;
	uint64_t samples, weight;
};

struct coder {
	const struct op_report *report;
	const struct op_digest *digest;
	struct op_bodies bodies;
	OP_VEC(uint32_t) chosen;
	uint32_t *rank; /* of each body among those, from 1 */
	OP_VEC(struct hit) hits;
	bool is_by_event; /* a hit's context is then an event */
	struct op_annotation sources;
	json_t *files, *absent;
};

/* In turn the hottest by their own samples, twice, and by those below them. */
static void choose(struct coder *coder)
{
	struct op_profile *profile = coder->report->profile;
	OP_AUTO_FREE uint32_t *by_self = op_bodies_hottest_first(&coder->bodies, false);
	OP_AUTO_FREE uint32_t *by_total = op_bodies_hottest_first(&coder->bodies, true);
	size_t count = coder->bodies.all.len, instructions = 0;

	for (size_t i = 0;
	     i < 3 * count && coder->chosen.len < MOST_BODIES && instructions < MOST_INSTRUCTIONS;
	     i++) {
		uint32_t number =
			i % 3 == 2 ? by_total[i / 3] : by_self[OP_MIN(i - i / 3, count - 1)];
		struct op_body *body = &coder->bodies.all.at[number];
		struct op_code code =
			op_image_code(op_profile_open_image(profile, body->image),
				      op_profile_place(profile, body->image, body->offset));

		if (coder->rank[number] || code.bytes.left > 2 * (size_t)MOST_INSTRUCTIONS ||
		    !body->total)
			continue;
		if (!op_body_disassemble(body, profile, NULL)) {
			OP_AUTO_FREE char *image =
				op_printable(op_profile_image_name(profile, body->image, true));

			if (profile->is_named ||
			    !op_image_symbol(op_profile_open_image(profile, body->image),
					     op_profile_place(profile, body->image, body->offset))
				     .unnamed ||
			    profile->images.at[body->image].info.kind != OP_IMAGE_ELF)
				json_object_set_new(
					coder->absent, image,
					op_json_text(op_why_no_code(profile, body->image)));
			continue;
		}
		instructions += body->instructions.len;
		OP_PUSH(coder->chosen, number);
		coder->rank[number] = (uint32_t)coder->chosen.len;
	}
}

static void add_hit(struct coder *coder, struct op_index *index, const struct op_profile_row *row,
		    uint32_t number, bool is_call)
{
	const struct op_spot *spot = &coder->bodies.spots.at[number];
	uint32_t rank = coder->rank[spot->body];
	size_t at =
		rank && rank <= coder->chosen.len
			? op_body_instruction_at(&coder->bodies.all.at[spot->body], spot->address)
			: SIZE_MAX;
	uint32_t context = coder->digest->context_of[row->context];
	struct hit key = { coder->is_by_event ? coder->digest->contexts.at[context].event : context,
			   (uint32_t)at,
			   rank,
			   is_call,
			   0,
			   0 };

	if (at == SIZE_MAX)
		return;
	uint32_t found = OP_INTERN(*index, coder->hits, &key, offsetof(struct hit, samples));
	struct hit *hit = &coder->hits.at[found];

	hit->samples += row->samples;
	hit->weight += row->weight;
}

/* A stack counts once in a function's calls, at the outermost. */
static bool count_hits(struct coder *coder)
{
	const struct op_profile *profile = coder->report->profile;
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_AUTO_FREE uint32_t *outermost = op_alloc(coder->bodies.all.len, sizeof *outermost);
	const struct op_bodies *bodies = &coder->bodies;

	coder->hits.len = 0;
	OP_EACH (row, profile->rows) {
		add_hit(coder, &index, row, coder->bodies.spot_of_row[row - profile->rows.at],
			false);
		for (uint32_t node = row->caller; node; node = profile->nodes.at[node - 1].parent)
			outermost[bodies->spots.at[bodies->spot_of_node[node]].body] = node;
		for (uint32_t node = row->caller; node; node = profile->nodes.at[node - 1].parent)
			if (outermost[bodies->spots.at[bodies->spot_of_node[node]].body] == node)
				add_hit(coder, &index, row, bodies->spot_of_node[node], true);
		if (coder->hits.len > MOST_HITS && !coder->is_by_event)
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

/* `places` hold a file's number above a line's. */
static void add_source(struct coder *coder, uint64_t *places, size_t count)
{
	op_sort_by_first_u64(places, count, sizeof *places);
	for (size_t i = 0; i < count; i++) {
		uint32_t file = (uint32_t)(places[i] >> 32), line = (uint32_t)places[i];
		bool bridges = i + 1 < count && places[i + 1] - places[i] <= MOST_LINES_BRIDGED;
		const struct op_source_file *source =
			line ? op_annotation_source(&coder->sources, file) : NULL;
		size_t last = bridges ? (uint32_t)places[i + 1] : (size_t)line + LINES_AROUND;

		if (!source || (bridges && last == line))
			continue;
		for (size_t number = line - OP_MIN(line, LINES_AROUND); number <= last; number++)
			add_source_line(
				json_object_get(json_array_get(coder->files, file), "lines"),
				source, number);
	}
}

static uint32_t number_file(struct coder *coder, const char *path, uint32_t image)
{
	uint32_t file = op_annotation_file(&coder->sources, path, image);

	if (file == json_array_size(coder->files))
		json_array_append_new(coder->files,
				      json_pack("{so s{}}", "path",
						op_json_text(coder->sources.files.at[file].path),
						"lines"));
	return file;
}

static json_t *body_of(struct coder *coder, const struct op_body *body)
{
	struct op_profile *profile = coder->report->profile;
	struct op_image *image = op_profile_open_image(profile, body->image);
	struct op_place place = op_profile_place(profile, body->image, body->offset);
	json_t *table = op_columns_json("size text file line inlined");
	OP_AUTO_FREE uint64_t *places = op_alloc(body->instructions.len + 1, sizeof *places);
	struct op_location entry = op_image_entry_location(image, place);
	uint32_t home = entry.file ? number_file(coder, entry.file, body->image) : OP_MERGED;
	OP_AUTO_FREE char *start = op_format("%" PRIx64, body->instructions.at->linked_address);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	places[body->instructions.len] = entry.file ? (uint64_t)home << 32 | entry.line : 0;
	OP_EACH (instruction, body->instructions) {
		struct op_location location = op_image_location(image, place, instruction->address);
		uint32_t file = location.file ? number_file(coder, location.file, body->image) : 0;

		text.len = 0;
		op_put_source_text(&text, instruction->text,
				   OP_MIN(strlen(instruction->text), MOST_LINE_BYTES));
		op_column_add(table, "size", op_json_number(instruction->size));
		op_column_add(table, "text", json_string(op_buffer_text(&text)));
		op_column_add(table, "file", json_integer(location.file ? (json_int_t)file : -1));
		op_column_add(table, "line", json_integer(location.line));
		if (location.file)
			places[instruction - body->instructions.at] =
				(uint64_t)file << 32 | location.line;
	}
	if (!coder->report->no_source)
		add_source(coder, places, body->instructions.len + 1);
	json_object_update_new(
		table,
		json_pack("{si ss so si so}", "function",
			  coder->digest->function_of_symbol[body->symbol], "start", start, "home",
			  json_integer(entry.file ? (json_int_t)home : -1), "entry", entry.line,
			  "hits", op_columns_json("instruction context isCall samples weight")));
	return table;
}

/* With --inlines, a click on an inlined function leads to the bodies that it is part of. */
static void add_inlined(const struct coder *coder, json_t *list)
{
	struct op_profile *profile = coder->report->profile;
	OP_AUTO_FREE OP_VEC(uint64_t) seen = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	uint32_t symbols[OP_MOST_INLINES + 1];

	OP_EACH (spot, coder->bodies.spots) {
		uint32_t rank = coder->rank[spot->body];
		size_t count = rank && rank <= coder->chosen.len
				       ? op_profile_symbols_at(profile, (uint32_t)spot->image,
							       spot->offset, symbols)
				       : 0;

		for (size_t i = 1; i < count; i++) {
			uint64_t pair = (uint64_t)rank << 32 | symbols[i];
			size_t known = seen.len;

			if (OP_INTERN(index, seen, &pair, sizeof pair) == known)
				op_column_add(
					json_array_get(list, rank - 1), "inlined",
					json_integer(
						coder->digest->function_of_symbol[symbols[i]]));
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

/* Frees the error. */
static json_t *problem_of(struct op_error *err)
{
	OP_AUTO_FREE char *text = op_format("%s%s%s", err->message, err->remedy ? "; " : "",
					    err->remedy ? err->remedy : "");

	op_error_free(err);
	return json_pack("{so}", "problem", op_json_text(text));
}

static json_t *model_of(struct coder *coder)
{
	struct op_profile *profile = coder->report->profile;
	OP_AUTO(op_modeller_close) struct op_modeller modeller = { 0 };
	struct op_error *err = op_modeller_open(&modeller, profile, coder->report->pipeline_cpu);
	uint32_t event = op_columns_single_event(profile, &(struct op_notes){ 0 });

	if (err)
		return problem_of(err);
	json_t *loops = json_array();

	for (size_t i = 0; i < coder->chosen.len && json_array_size(loops) < MOST_LOOPS; i++) {
		const struct op_body *body = &coder->bodies.all.at[coder->chosen.at[i]];
		OP_AUTO(op_pipeline_deinit) struct op_pipeline loop = { 0 };

		if (body->self < LEAST_LOOP_SHARE ||
		    !op_pipeline_find_loop(&loop, &coder->bodies, coder->chosen.at[i], event))
			continue;
		err = op_pipeline_model(&loop, &modeller, profile, body);
		json_array_append_new(loops, json_pack("{so so so so}", "body", op_json_number(i),
						       "first", op_json_number(loop.first), "last",
						       op_json_number(loop.last), "model",
						       err ? problem_of(err) : loop_of(&loop)));
	}
	return json_pack("{so sb ss so}", "cpu", op_json_text(modeller.cpu), "isGeneric",
			 !modeller.is_recorded_cpu && !coder->report->pipeline_cpu, "caveat",
			 OP_PIPELINE_CAVEAT, "loops", loops);
}

json_t *op_code_json(const struct op_report *report, const struct op_digest *digest)
{
	struct op_annotation_options options = { .search = report->search };
	struct coder coder = { report, digest,
			       .sources = { .profile = report->profile, .options = &options },
			       .files = json_array(), .absent = json_object() };
	json_t *list = json_array();

	op_bodies_find(&coder.bodies, report->profile);
	coder.rank = op_alloc(coder.bodies.all.len, sizeof *coder.rank);
	choose(&coder);
	for (size_t all = coder.chosen.len; !count_hits(&coder);) {
		coder.is_by_event = coder.chosen.len / 2 < FEW_BODIES;
		coder.chosen.len = coder.is_by_event ? all : coder.chosen.len / 2;
	}
	OP_EACH (number, coder.chosen)
		json_array_append_new(list, body_of(&coder, &coder.bodies.all.at[*number]));
	OP_EACH (hit, coder.hits) {
		json_t *hits = json_object_get(json_array_get(list, hit->rank - 1), "hits");

		op_column_add(hits, "instruction", json_integer(hit->instruction));
		op_column_add(hits, "context", json_integer(hit->context));
		op_column_add(hits, "isCall", json_integer(hit->is_call));
		op_column_add(hits, "samples", op_json_number(hit->samples));
		op_column_add(hits, "weight", op_json_number(hit->weight));
	}
	if (report->profile->query->naming.inlines)
		add_inlined(&coder, list);
	OP_EACH (file, coder.sources.files)
		json_object_set_new(
			json_array_get(coder.files, (size_t)(file - coder.sources.files.at)),
			"isNewer", json_boolean(op_annotation_is_newer(&coder.sources, file)));
	json_t *code = json_pack("{sb so so so sb so}", "isByEvent", coder.is_by_event, "bodies",
				 list, "files", coder.files, "absent", coder.absent, "noSource",
				 report->no_source, "pipeline", model_of(&coder));

	op_annotation_deinit(&coder.sources);
	op_bodies_deinit(&coder.bodies);
	free(coder.chosen.at);
	free(coder.rank);
	free(coder.hits.at);
	return code;
}
