/*
 * Concatenated messages parse as one, so each entry of the dictionary and each sample is encoded as
 * soon as it is made. An entry's index is found by its encoded bytes, so no two entries are equal.
 */
#include "libformat/export/otlp.h"

#include "libformat/export/otlp.pb-c.h"
#include "libformat/export/place_lines.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum table { MAPPINGS, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLES };

struct indexed {
	XXH128_hash_t hash;
	int32_t index;
};

struct writer {
	struct op_profile *profile;
	struct op_buffer dictionary;
	OP_VEC(struct indexed) entries;
	struct op_index entry_index;
	int32_t sizes[TABLES];
	int32_t *location_of_node; /* Each is 0 until it is known. */
};

static void put_message(struct op_buffer *out, const void *message)
{
	OP_RESERVE(*out, out->len + protobuf_c_message_get_packed_size(message) + 1);
	out->len += protobuf_c_message_pack(message, out->at + out->len);
}

/* `part` has one entry, in that table. Returns the entry's index. */
static int32_t add_entry(struct writer *writer, enum table table, const Otlp__Dictionary *part)
{
	size_t start = writer->dictionary.len, known = writer->entries.len;

	put_message(&writer->dictionary, part);
	struct indexed entry = { XXH3_128bits(op_buffer_text(&writer->dictionary) + start,
					      writer->dictionary.len - start),
				 writer->sizes[table] };
	uint32_t number =
		OP_INTERN(writer->entry_index, writer->entries, &entry, sizeof entry.hash);

	if (number < known)
		writer->dictionary.len = start;
	else
		writer->sizes[table]++;
	return writer->entries.at[number].index;
}

#define ADD(writer, table, field, entry)                                                           \
	add_entry(writer, table,                                                                   \
		  &(Otlp__Dictionary){                                                             \
			  PROTOBUF_C_MESSAGE_INIT(&otlp__dictionary__descriptor), .n_##field = 1,  \
			  .field = (__typeof__(*((Otlp__Dictionary *)0)->field)[]){ entry } })

/* The protocol's strings must be UTF-8. */
static int32_t add_string(struct writer *writer, const char *text)
{
	OP_AUTO_FREE char *printable = op_printable(text ? text : "");

	return ADD(writer, STRINGS, strings, printable);
}

static Otlp__Value text_value(char *text)
{
	Otlp__Value value = OTLP__VALUE__INIT;

	value.value_case = OTLP__VALUE__VALUE_TEXT;
	value.text = text;
	return value;
}

/* Appends an attribute's index to `list`, unless the text is empty. */
static void add_attribute(struct writer *writer, int32_t *list, size_t *count, const char *key,
			  const char *text)
{
	OP_AUTO_FREE char *printable = op_printable(text ? text : "");
	Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT;
	Otlp__Value value = text_value(printable);

	if (!*printable)
		return;
	attribute.key = add_string(writer, key);
	attribute.value = &value;
	list[(*count)++] = ADD(writer, ATTRIBUTES, attributes, &attribute);
}

static void add_empty_entries(struct writer *writer)
{
	ADD(writer, MAPPINGS, mappings, &(Otlp__Mapping)OTLP__MAPPING__INIT);
	ADD(writer, LOCATIONS, locations, &(Otlp__Location)OTLP__LOCATION__INIT);
	ADD(writer, FUNCTIONS, functions, &(Otlp__Function)OTLP__FUNCTION__INIT);
	ADD(writer, LINKS, links, &(Otlp__Link)OTLP__LINK__INIT);
	ADD(writer, ATTRIBUTES, attributes, &(Otlp__Attribute)OTLP__ATTRIBUTE__INIT);
	ADD(writer, STACKS, stacks, &(Otlp__Stack)OTLP__STACK__INIT);
	add_string(writer, "");
}

/* No run-time address is stored, so each image is taken to be mapped whole at 0. */
static int32_t add_mapping(struct writer *writer, const struct op_image_info *info)
{
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;
	char hex[2 * OP_BUILD_ID_MAX + 1];
	int32_t attribute;

	mapping.memory_limit = UINT64_MAX;
	mapping.filename = add_string(writer, info->path);
	mapping.attributes = &attribute;
	add_attribute(writer, &attribute, &mapping.n_attributes, "process.executable.build_id.gnu",
		      op_hex(hex, info->build_id.bytes, info->build_id.size));
	return ADD(writer, MAPPINGS, mappings, &mapping);
}

static const char *frame_type(const struct op_profile_image *image)
{
	if (image->role != OP_NATIVE_CODE && image->role != OP_WHOLE_FUNCTIONS)
		return NULL;
	return image->info.kind == OP_IMAGE_KERNEL || image->info.kind == OP_IMAGE_MODULE ? "kernel"
	       : image->info.kind == OP_IMAGE_ELF					  ? "native"
											  : NULL;
}

static int32_t add_location(struct writer *writer, uint32_t image, uint64_t offset)
{
	struct op_profile *profile = writer->profile;
	struct op_place_line found[OP_MOST_INLINES + 1];
	Otlp__Line lines[OP_MOST_INLINES + 1], *pointers[OP_MOST_INLINES + 1];
	Otlp__Location location = OTLP__LOCATION__INIT;
	int32_t attribute;

	location.n_lines = op_lines_of_place(profile, image, offset, found);
	location.lines = pointers;
	for (size_t i = 0; i < location.n_lines; i++) {
		Otlp__Function function = OTLP__FUNCTION__INIT;

		function.name = add_string(writer, found[i].function);
		function.filename = add_string(writer, found[i].file);
		function.start_line = found[i].start_line;
		otlp__line__init(pointers[i] = &lines[i]);
		lines[i].function = ADD(writer, FUNCTIONS, functions, &function);
		lines[i].line = found[i].line;
	}
	location.mapping =
		add_mapping(writer, &profile->images.at[profile->images.at[image].shown_as].info);
	location.address = offset;
	location.attributes = &attribute;
	add_attribute(writer, &attribute, &location.n_attributes, "profile.frame.type",
		      frame_type(&profile->images.at[image]));
	return ADD(writer, LOCATIONS, locations, &location);
}

static int32_t add_stack(struct writer *writer, const struct op_profile_row *row)
{
	const struct op_profile_node *nodes = writer->profile->nodes.at;
	OP_AUTO_FREE OP_VEC(int32_t) locations = { 0 };
	Otlp__Stack stack = OTLP__STACK__INIT;

	OP_PUSH(locations, add_location(writer, row->image, row->offset));
	for (uint32_t node = row->caller; node; node = nodes[node - 1].parent) {
		if (!writer->location_of_node[node])
			writer->location_of_node[node] =
				add_location(writer, nodes[node - 1].image, nodes[node - 1].offset);
		OP_PUSH(locations, writer->location_of_node[node]);
	}
	stack.n_locations = locations.len;
	stack.locations = locations.at;
	return ADD(writer, STACKS, stacks, &stack);
}

static void put_sample(struct op_buffer *out, struct writer *writer,
		       const struct op_profile_row *row)
{
	const struct op_profile_context *context = &writer->profile->contexts.at[row->context];
	OP_AUTO_FREE char *container = op_cgroup_container(context->cgroup);
	Otlp__Sample sample = OTLP__SAMPLE__INIT;
	Otlp__Profile part = OTLP__PROFILE__INIT;
	int32_t attributes[3];

	sample.stack = add_stack(writer, row);
	sample.attributes = attributes;
	add_attribute(writer, attributes, &sample.n_attributes, "process.executable.name",
		      op_profile_image_name(writer->profile, context->application, false));
	add_attribute(writer, attributes, &sample.n_attributes, "process.linux.cgroup",
		      context->cgroup);
	add_attribute(writer, attributes, &sample.n_attributes, "container.id", container);
	sample.n_values = 1;
	sample.values = (int64_t[]){ (int64_t)row->weight };
	part.n_samples = 1;
	part.samples = (Otlp__Sample *[]){ &sample };
	put_message(out, &part);
}

/* Returns the encoded profile of one event, which is empty if the event has no rows. */
static struct op_buffer encode_event(struct writer *writer, uint32_t event, uint64_t id)
{
	const struct op_profile *profile = writer->profile;
	const struct op_event_info *info = &profile->events.at[event].info;
	Otlp__ValueType type = OTLP__VALUE_TYPE__INIT;
	Otlp__Profile head = OTLP__PROFILE__INIT;
	uint64_t samples = 0, weight = 0, ids[2] = { id, op_mix(id, event + 1) };
	struct op_buffer out = { 0 };

	OP_EACH (row, profile->rows) {
		if (profile->contexts.at[row->context].event != event)
			continue;
		put_sample(&out, writer, row);
		samples += row->samples;
		weight += row->weight;
	}
	if (!out.len)
		return out;
	type.type = add_string(writer, info->name);
	type.unit = add_string(writer, op_weight_unit(info));
	head.sample_type = head.period_type = &type;
	head.period = (int64_t)OP_MAX(weight / OP_MAX(samples, 1), 1);
	head.time_unix_nano = profile->coverage.span.from_wall_ns;
	head.duration_nano =
		profile->coverage.span.until_wall_ns - profile->coverage.span.from_wall_ns;
	head.profile_id = (ProtobufCBinaryData){ sizeof ids, (uint8_t *)ids };
	put_message(&out, &head);
	return out;
}

struct pair {
	Otlp__KeyValue pair;
	Otlp__Value value;
};

static void put_request(struct op_buffer *out, const struct writer *writer,
			const struct op_list *attributes, Otlp__ScopeProfiles *profiles)
{
	OP_AUTO_FREE struct pair *pairs = op_alloc(attributes->len, sizeof *pairs);
	OP_AUTO_FREE OP_VEC(Otlp__KeyValue *) pointers = { 0 };
	OP_AUTO_LIST struct op_list texts = { 0 };
	Otlp__Resource resource = OTLP__RESOURCE__INIT;
	Otlp__ResourceProfiles group = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__Request request = OTLP__REQUEST__INIT;

	for (size_t i = 0; i < attributes->len; i++) {
		char *text = op_printable(attributes->at[i]);

		OP_PUSH(texts, text);
		otlp__key_value__init(&pairs[i].pair);
		pairs[i].pair.key = strsep(&text, "=");
		pairs[i].value = text_value(text);
		pairs[i].pair.value = &pairs[i].value;
		OP_PUSH(pointers, &pairs[i].pair);
	}
	resource.n_attributes = pointers.len;
	resource.attributes = pointers.at;
	group.resource = &resource;
	group.n_scope_profiles = request.n_resource_profiles = 1;
	group.scope_profiles = &profiles;
	request.resource_profiles = (Otlp__ResourceProfiles *[]){ &group };
	request.dictionary = (ProtobufCBinaryData){ writer->dictionary.len, writer->dictionary.at };
	put_message(out, &request);
}

void op_put_otlp(struct op_buffer *out, struct op_profile *profile, const struct op_list *resource,
		 uint64_t id)
{
	struct writer writer = { profile, .location_of_node = op_alloc(profile->nodes.len + 1,
								       sizeof(int32_t)) };
	OP_AUTO_FREE OP_VEC(ProtobufCBinaryData) encoded = { 0 };
	Otlp__ScopeProfiles profiles = OTLP__SCOPE_PROFILES__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;

	add_empty_entries(&writer);
	for (uint32_t event = 0; event < profile->events.len; event++) {
		struct op_buffer bytes = encode_event(&writer, event, id);

		if (bytes.at)
			OP_PUSH(encoded, { bytes.len, bytes.at });
	}
	scope.name = (char[]){ PACKAGE_NAME };
	scope.version = (char[]){ PACKAGE_VERSION };
	profiles.scope = &scope;
	profiles.n_profiles = encoded.len;
	profiles.profiles = encoded.at;
	put_request(out, &writer, resource, &profiles);
	OP_EACH (bytes, encoded)
		free(bytes->data);
	free(writer.dictionary.at);
	free(writer.entries.at);
	free(writer.entry_index.slots);
	free(writer.location_of_node);
}

char *op_otlp_complaint(struct op_cursor reply, bool is_error)
{
	Otlp__Response *response =
		is_error ? NULL : otlp__response__unpack(NULL, reply.left, reply.at);
	Otlp__PartialSuccess *status =
		is_error ? otlp__partial_success__unpack(NULL, reply.left, reply.at) : NULL;
	const Otlp__PartialSuccess *partial = response ? response->partial_success : NULL;
	char *text = status	? op_strdup(status->error_message)
		     : is_error ? op_format("%.*s", (int)OP_MIN(reply.left, OP_KIB),
					    reply.left ? (const char *)reply.at : "")
		     : partial && partial->rejected_profiles ? op_strdup(partial->error_message)
							     : NULL;

	otlp__response__free_unpacked(response, NULL);
	otlp__partial_success__free_unpacked(status, NULL);
	return text;
}
