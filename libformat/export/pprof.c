/*
 * Writes pprof's gzipped protocol buffer. Concatenated messages parse as one merged message, so
 * each string, location and sample is written as soon as it is made.
 */
#include "libformat/export/place_lines.h"
#include "libformat/export/pprof.pb-c.h"
#include "libformat/export/writers.h"
#include "libpp/views/caveats.h"

#define ZLIB_CONST
#include <zlib.h>

/* No run-time address is stored, so each image gets a made-up range with this many bits. */
#define MAPPING_BITS 48
#define GZIP_WINDOW (15 + 16)

struct place {
	uint64_t offset, image;
};

struct function {
	int64_t name, file;
};

struct writer {
	struct op_profile *profile;
	FILE *out;
	bool weighs_resources_only;
	OP_VEC(size_t)
	weight_columns; /* Each event's. Its samples are in the one before, if anywhere. */
	z_stream gzip;
	struct op_buffer packed; /* Encoded messages that are not compressed yet. */
	OP_VEC(const char *) strings;
	OP_VEC(struct place) places;
	OP_VEC(struct function) functions;
	OP_VEC(int64_t) comments;
	struct op_index string_index, place_index, function_index;
	/* The arrays hold pprof's IDs; 0 means that the item has not been written yet. */
	uint64_t *mapping_of_image, mapping_count, *location_of_node;
};

static void compress_packed(struct writer *writer, int flush)
{
	uint8_t chunk[16 * OP_KIB];

	writer->gzip.next_in = writer->packed.at;
	writer->gzip.avail_in = (uInt)writer->packed.len;
	do {
		writer->gzip.next_out = chunk;
		writer->gzip.avail_out = sizeof chunk;
		deflate(&writer->gzip, flush);
		fwrite(chunk, 1, sizeof chunk - writer->gzip.avail_out, writer->out);
	} while (!writer->gzip.avail_out);
	writer->packed.len = 0;
}

static void put_part(struct writer *writer, const Pprof__Profile *part)
{
	OP_RESERVE(writer->packed, writer->packed.len + pprof__profile__get_packed_size(part) + 1);
	writer->packed.len += pprof__profile__pack(part, writer->packed.at + writer->packed.len);
	if (writer->packed.len > 64 * OP_KIB)
		compress_packed(writer, Z_NO_FLUSH);
}

#define PUT_ONE(writer, field, item)                                                               \
	do {                                                                                       \
		Pprof__Profile part = PPROF__PROFILE__INIT;                                        \
		part.n_##field = 1;                                                                \
		part.field = (__typeof__(*part.field)[]){ item };                                  \
		put_part(writer, &part);                                                           \
	} while (0)

static int64_t string_id(struct writer *writer, const char *text)
{
	const char *interned = op_strings_add(&writer->profile->strings, text ? text : "");
	size_t before = writer->strings.len;
	uint32_t id = OP_INTERN(writer->string_index, writer->strings, &interned, sizeof interned);
	OP_AUTO_FREE char *printable = id == before ? op_printable(interned) : NULL;

	if (printable)
		PUT_ONE(writer, string_table, printable);
	return id;
}

static uint64_t mapping_id(struct writer *writer, uint32_t image)
{
	const struct op_image_info *info = &writer->profile->images.at[image].info;
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	char hex[2 * OP_BUILD_ID_MAX + 1];

	if (writer->mapping_of_image[image])
		return writer->mapping_of_image[image];
	mapping.id = writer->mapping_of_image[image] = ++writer->mapping_count;
	mapping.memory_start = mapping.id << MAPPING_BITS;
	mapping.memory_limit = mapping.memory_start + (1ULL << MAPPING_BITS) - 1;
	mapping.filename = string_id(writer, info->path);
	mapping.build_id =
		string_id(writer, op_hex(hex, info->build_id.bytes, info->build_id.size));
	/* Unless all four are set, pprof symbolizes again from whatever file now has this path. */
	mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers =
		mapping.has_inline_frames = true;
	PUT_ONE(writer, mapping, &mapping);
	return mapping.id;
}

static uint64_t function_id(struct writer *writer, const char *name, const char *file,
			    uint32_t start_line)
{
	struct function key = { string_id(writer, name), string_id(writer, file) };
	size_t before = writer->functions.len;
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.id = OP_INTERN(writer->function_index, writer->functions, &key, sizeof key) + 1;
	function.name = function.system_name = key.name;
	function.filename = key.file;
	function.start_line = start_line;
	if (function.id > before)
		PUT_ONE(writer, function, &function);
	return function.id;
}

static void put_location(struct writer *writer, uint64_t id, uint32_t image, uint64_t offset)
{
	struct op_profile *profile = writer->profile;
	struct op_place_line found[OP_MOST_INLINES + 1];
	Pprof__Line lines[OP_MOST_INLINES + 1], *pointers[OP_MOST_INLINES + 1];
	Pprof__Location location = PPROF__LOCATION__INIT;

	location.n_line = op_lines_of_place(profile, image, offset, found);
	for (size_t i = 0; i < location.n_line; i++) {
		pprof__line__init(pointers[i] = &lines[i]);
		lines[i].function_id =
			function_id(writer, found[i].function, found[i].file, found[i].start_line);
		lines[i].line = found[i].line;
	}
	location.id = id;
	location.mapping_id = mapping_id(writer, profile->images.at[image].shown_as);
	location.address =
		location.mapping_id << MAPPING_BITS | (offset & ((1ULL << MAPPING_BITS) - 1));
	location.line = pointers;
	PUT_ONE(writer, location, &location);
}

static uint64_t location_id(struct writer *writer, uint32_t image, uint64_t offset)
{
	size_t before = writer->places.len;
	uint64_t id = OP_INTERN(writer->place_index, writer->places,
				(&(struct place){ offset, image }), sizeof(struct place)) +
		      1;

	if (id > before)
		put_location(writer, id, image, offset);
	return id;
}

struct labels {
	size_t count;
	Pprof__Label all[6], *pointers[6];
};

static void add_label(struct writer *writer, struct labels *labels, const char *key,
		      const char *text)
{
	Pprof__Label *label = &labels->all[labels->count];

	if (!*text)
		return;
	pprof__label__init(labels->pointers[labels->count++] = label);
	label->key = string_id(writer, key);
	label->str = string_id(writer, text);
}

static void make_labels(struct writer *writer, struct labels *labels,
			const struct op_profile_context *context)
{
	const uint32_t ids[] = { context->cpu, context->tgid, context->tid };
	const char *const keys[] = { "cpu", "tgid", "tid" };

	add_label(writer, labels, "application",
		  op_profile_image_name(writer->profile, context->application, false));
	add_label(writer, labels, "host", context->host);
	add_label(writer, labels, "cgroup", context->cgroup);
	if (context->owner)
		add_label(writer, labels, op_profile_group_title(writer->profile), context->owner);
	for (size_t i = 0; i < OP_LEN(ids); i++) {
		/* The IDs are strings, because pprof drops a numeric label whose value is 0. */
		OP_AUTO_FREE char *text = op_format("%u", ids[i]);

		add_label(writer, labels, keys[i], ids[i] == OP_MERGED ? "" : text);
	}
}

static bool has_samples(const struct writer *writer, uint32_t event)
{
	return !writer->weighs_resources_only ||
	       !op_is_resource(writer->profile->events.at[event].info.kind);
}

static void put_samples(struct writer *writer, const bool *is_shown)
{
	struct op_profile *profile = writer->profile;
	OP_AUTO_FREE struct labels *labels = op_alloc(profile->contexts.len, sizeof *labels);
	OP_AUTO_FREE int64_t *values = op_alloc(2 * profile->events.len, sizeof *values);
	OP_AUTO_FREE OP_VEC(uint64_t) stack = { 0 };

	OP_EACH (row, profile->rows) {
		const struct op_profile_context *context = &profile->contexts.at[row->context];
		int64_t *weight = values + writer->weight_columns.at[context->event];
		int64_t *samples = has_samples(writer, context->event) ? weight - 1 : weight;
		Pprof__Sample sample = PPROF__SAMPLE__INIT;

		if (!is_shown[row->symbol])
			continue;
		op_progress(profile->query, "writing samples", (size_t)(row - profile->rows.at),
			    profile->rows.len);
		if (!labels[row->context].count)
			make_labels(writer, &labels[row->context], context);
		stack.len = 0;
		OP_PUSH(stack, location_id(writer, row->image, row->offset));
		for (uint32_t number = row->caller; number;
		     number = profile->nodes.at[number - 1].parent) {
			if (!writer->location_of_node[number])
				writer->location_of_node[number] =
					location_id(writer, profile->nodes.at[number - 1].image,
						    profile->nodes.at[number - 1].offset);
			OP_PUSH(stack, writer->location_of_node[number]);
		}
		*samples = (int64_t)row->samples;
		*weight = (int64_t)row->weight;
		sample = (Pprof__Sample){ sample.base,
					  stack.len,
					  stack.at,
					  writer->weight_columns.at[profile->events.len - 1] + 1,
					  values,
					  labels[row->context].count,
					  labels[row->context].pointers };
		PUT_ONE(writer, sample, &sample);
		*samples = *weight = 0;
	}
}

static Pprof__ValueType weight_type(struct writer *writer, uint32_t event)
{
	const struct op_event_info *info = &writer->profile->events.at[event].info;
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = string_id(writer, info->name);
	type.unit = string_id(writer, op_weight_unit(info));
	return type;
}

static void add_comment(void *context, const char *note)
{
	struct writer *writer = context;

	OP_PUSH(writer->comments, string_id(writer, note));
}

/* Declares two sample values for each event: its number of samples, and its weight. */
static void put_head(struct writer *writer)
{
	struct op_profile *profile = writer->profile;
	uint32_t first = op_columns_single_event(profile, NULL);
	Pprof__Profile head = PPROF__PROFILE__INIT;
	size_t columns = 0;

	string_id(writer, "");
	for (uint32_t i = 0; i < profile->events.len; i++) {
		OP_AUTO_FREE char *name =
			i == first ? op_strdup("samples")
				   : op_format("%s samples", profile->events.at[i].info.name);
		Pprof__ValueType weight = weight_type(writer, i),
				 samples = { weight.base, string_id(writer, name),
					     string_id(writer, "count") };

		if (has_samples(writer, i))
			PUT_ONE(writer, sample_type, &samples);
		columns += 1 + has_samples(writer, i);
		OP_PUSH(writer->weight_columns, columns - 1);
		PUT_ONE(writer, sample_type, &weight);
	}
	Pprof__ValueType period_type = weight_type(writer, first);
	const struct op_profile_event *event = &profile->events.at[first];

	op_profile_explain_basis(profile, &(struct op_notes){ add_comment, writer });
	op_profile_explain(profile, &(struct op_notes){ add_comment, writer });
	head.time_nanos = (int64_t)profile->coverage.span.from_wall_ns;
	head.duration_nanos = (int64_t)(profile->coverage.span.until_wall_ns -
					profile->coverage.span.from_wall_ns);
	head.period_type = &period_type;
	head.period = (int64_t)(event->weight / OP_MAX(event->samples, 1));
	head.default_sample_type = period_type.type;
	head.n_comment = writer->comments.len;
	head.comment = writer->comments.at;
	put_part(writer, &head);
	/* pprof takes the first mapping for the main program. */
	mapping_id(writer, profile->contexts.at[profile->rows.at->context].application);
}

struct op_error *op_write_pprof(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	OP_AUTO_FREE bool *is_shown = op_symbols_reaching(profile, report->threshold);
	struct writer writer = { profile, report->out, report->weighs_resources_only,
				 .mapping_of_image =
					 op_alloc(profile->images.len, sizeof(uint64_t)),
				 .location_of_node =
					 op_alloc(profile->nodes.len + 1, sizeof(uint64_t)) };

	if (deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	put_head(&writer);
	put_samples(&writer, is_shown);
	op_progress(profile->query, "", 0, 0);
	compress_packed(&writer, Z_FINISH);
	deflateEnd(&writer.gzip);

	void *const owned[] = { writer.packed.at,	  writer.strings.at,
				writer.places.at,	  writer.functions.at,
				writer.comments.at,	  writer.string_index.slots,
				writer.place_index.slots, writer.function_index.slots,
				writer.mapping_of_image,  writer.location_of_node,
				writer.weight_columns.at };

	for (size_t i = 0; i < OP_LEN(owned); i++)
		free(owned[i]);
	return NULL;
}
