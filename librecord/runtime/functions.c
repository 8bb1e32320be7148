#include "librecord/runtime/functions.h"

#include "libutil/map.h"

/*
 * The cache has two generations, each of at most this size. Samples that are still queued may count
 * on a key, so an entry is dropped only after it has been unused and unannounced for a generation.
 */
#define GENERATION_BYTES (6 * OP_MIB)
#define MOST_LINE_BYTES (16 * OP_MIB) /* While all tables take more, no source text is read. */
#define MOST_TRIES 3 /* A source text that has failed so often is not read again. */
#define ENTRY_OVERHEAD 64
#define LONGEST_TEXT (2 * (size_t)OP_MOST_TEXT)

/* Several functions may share a table, if it is that of their source text. */
struct lines {
	size_t references;
	uint64_t generation; /* The last in which it was used. */
	size_t *total_bytes; /* The size of all tables, of which this one is a part. */
	struct op_line_starts starts;
};

/* An entry is a function, a site, or the lines of a source text. */
struct entry {
	struct op_script_function function;   /* Its name is NULL in the other kinds. */
	struct lines *lines;		      /* It may be NULL. */
	uint32_t line_offset, first_position; /* These are for a table of a source text. */
	uint32_t frame_count;
	/* How often a source text could not be read. A function then awaits another try. */
	uint32_t failures;
	size_t size;
	uint64_t generation; /* The last in which it was used. */
	/* A site's frames follow, or a function's name and file. */
	struct op_script_frame frames[];
};

struct op_script_cache {
	uint64_t *known;
	struct op_map entries;
	uint64_t generation;
	size_t bytes; /* Those of the entries that this generation has used. */
	size_t line_bytes;
	struct op_buffer fields[OP_FIELDS], name, file;
	struct op_script_function unknown;
};

struct op_script_cache *op_script_cache_new(uint64_t *known)
{
	struct op_script_cache *cache = OP_NEW(struct op_script_cache);

	cache->known = known;
	cache->generation = 1;
	cache->unknown =
		(struct op_script_function){ "[unnamed: script function]", .file = "[script]" };
	return cache;
}

static void free_entry(void *value)
{
	struct entry *entry = value;

	if (entry && entry->lines && !--entry->lines->references) {
		*entry->lines->total_bytes -=
			entry->lines->starts.len * sizeof(struct op_line_start);
		free(entry->lines->starts.at);
		free(entry->lines);
	}
	free(entry);
}

void op_script_cache_free(struct op_script_cache *cache)
{
	op_map_destroy(&cache->entries, free_entry);
	for (size_t i = 0; i < OP_FIELDS; i++)
		free(cache->fields[i].at);
	free(cache->name.at);
	free(cache->file.at);
	free(cache);
}

static bool drop_if_old(void *value, void *generation)
{
	bool is_old = ((struct entry *)value)->generation != *(uint64_t *)generation;

	if (is_old)
		free_entry(value);
	return is_old;
}

static void start_generation(struct op_script_cache *cache)
{
	memset(cache->known, 0, OP_KNOWN_SLOTS * sizeof *cache->known);
	op_map_sweep(&cache->entries, drop_if_old, &cache->generation);
	cache->generation++;
	cache->bytes = 0;
}

static struct entry *use(struct op_script_cache *cache, uint64_t key)
{
	struct entry *entry = op_map_get(&cache->entries, key);

	if (entry && entry->generation != cache->generation) {
		entry->generation = cache->generation;
		cache->bytes += entry->size + ENTRY_OVERHEAD;
	}
	if (entry && entry->lines && entry->lines->generation != cache->generation) {
		entry->lines->generation = cache->generation;
		cache->bytes += entry->lines->starts.len * sizeof(struct op_line_start);
	}
	return entry;
}

static void announce(struct op_script_cache *cache, uint64_t key)
{
	__atomic_store_n(&cache->known[key % OP_KNOWN_SLOTS], key, __ATOMIC_RELAXED);
}

/* The entry takes over `starts`, unless that is NULL. */
static struct entry *add_entry(struct op_script_cache *cache, uint64_t key, size_t extra_bytes,
			       struct op_line_starts *starts)
{
	struct entry *entry = op_alloc(1, sizeof *entry + extra_bytes);
	size_t kept = 0;

	for (size_t i = 0; starts && i < starts->len; i++)
		if (!kept || starts->at[i].line != starts->at[kept - 1].line)
			starts->at[kept++] = starts->at[i];
	if (kept) {
		entry->lines = OP_NEW(struct lines);
		cache->line_bytes += kept * sizeof *starts->at;
		*entry->lines = (struct lines){ 1,
						0,
						&cache->line_bytes,
						{ op_resize(starts->at, kept, sizeof *starts->at),
						  kept, kept } };
	} else if (starts) {
		free(starts->at);
	}
	entry->size = sizeof *entry + extra_bytes;
	free_entry(op_map_put(&cache->entries, key, entry));
	use(cache, key);
	return entry;
}

static uint32_t line_at(const struct lines *lines, uint32_t line_offset, uint32_t position)
{
	size_t low = 0;

	for (size_t high = lines && position != OP_NO_POSITION ? lines->starts.len : 0;
	     low < high;) {
		size_t middle = (low + high) / 2;

		if (lines->starts.at[middle].position <= position)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? lines->starts.at[low - 1].line + line_offset : 0;
}

static void put_code_point(struct op_buffer *out, uint32_t point)
{
	unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	op_put_uint(out, more ? (0xff80U >> more | point >> 6 * more) & 0xff : point, 1);
	while (more--)
		op_put_uint(out, 0x80 | (point >> 6 * more & 0x3f), 1);
}

static void put_part(struct op_buffer *out, struct op_cursor in, unsigned width)
{
	if (!width || width > 4) {
		op_put(out, in.at, in.left);
		return;
	}
	while (in.left >= width) {
		uint32_t point = (uint32_t)op_take_uint(&in, width);

		if (width == 2 && point >> 10 == 0xd800 >> 10 && in.left >= 2)
			point = 0x10000 + (point % 1024 << 10) + op_take_u16(&in) % 1024;
		put_code_point(out, OP_MIN(point, 0x10ffff));
	}
}

static struct op_described describe(struct op_script_cache *cache, struct op_cursor parts)
{
	struct op_described described = { 0 };
	struct op_part part;

	for (size_t i = 0; i < OP_FIELDS; i++)
		cache->fields[i].len = 0;
	while (parts.left) {
		op_take_into(&parts, &part, sizeof part);
		struct op_cursor bytes = op_take_part(&parts, part.size);

		op_take(&parts, -part.size % 8);
		if (part.field < OP_FIELDS)
			put_part(&cache->fields[part.field], bytes, part.width);
	}
	for (size_t i = 0; i < OP_FIELD_LINES; i++)
		described.texts[i] = op_buffer_text(&cache->fields[i]);
	described.lines = op_buffer_cursor(&cache->fields[OP_FIELD_LINES]);
	return described;
}

/* Returns the entry of the definition's source text, or NULL if it has none. */
static const struct entry *source_of(struct op_script_cache *cache,
				     const struct op_script_sample *sample)
{
	struct op_cursor in = op_buffer_cursor(&cache->fields[OP_FIELD_SOURCE]);
	struct op_line_starts starts = { 0 };
	struct op_source_text text;

	op_take_into(&in, &text, sizeof text);
	if (in.overrun)
		return NULL;
	uint64_t key = op_key_mix(text.key, op_hash_bytes(cache->fields[OP_FIELD_FILE].at,
							  cache->fields[OP_FIELD_FILE].len));
	struct entry *entry = use(cache, key);

	if (entry && (entry->lines || entry->failures == MOST_TRIES))
		return entry;
	if (cache->line_bytes < MOST_LINE_BYTES &&
	    sample->read_source(sample->context, &text, &starts))
		return add_entry(cache, key, 0, &starts);
	entry = entry ? entry : add_entry(cache, key, 0, NULL);
	entry->failures++;
	return entry;
}

/* A name such as "<string>" is no path. */
static void make_absolute(const struct op_script_sample *sample, struct op_buffer *file)
{
	OP_AUTO_FREE char *path =
		strchr("/<([-", *op_buffer_text(file))
			? NULL
			: sample->find_file(sample->context, op_buffer_text(file));

	if (!path)
		return;
	file->len = 0;
	op_put_format(file, "%s", path);
}

static void define(struct op_script_cache *cache, const struct op_script_sample *sample,
		   const struct op_definition *definition, struct op_cursor parts)
{
	const struct op_runtime *runtime = op_runtimes[sample->interpreter->runtime];
	struct op_described described = describe(cache, parts);
	const struct entry *source = source_of(cache, sample);
	struct lines *shared = source ? source->lines : NULL;
	uint32_t failures = source && source->failures < MOST_TRIES ? source->failures : 0;
	uint32_t line_offset = shared ? (uint32_t)(definition->number >> 32) : 0;
	struct op_line_starts starts = { 0 };

	described.layout = &sample->interpreter->layout;
	described.number = definition->number;
	described.first_line = line_at(shared, line_offset, (uint32_t)definition->number);
	cache->name.len = cache->file.len = 0;
	runtime->name(&described, &cache->name, &cache->file);
	if (!*op_buffer_text(&cache->name))
		return;
	if (shared)
		shared->references++;
	if (!*op_buffer_text(&cache->file))
		op_put_format(&cache->file, "[%s]", runtime->title);
	if (runtime->has_relative_paths && sample->find_file)
		make_absolute(sample, &cache->file);
	if (runtime->decode_lines && !shared)
		runtime->decode_lines(&described, &starts);
	size_t name_size = OP_MIN(cache->name.len, LONGEST_TEXT) + 1,
	       file_size = OP_MIN(cache->file.len, LONGEST_TEXT) + 1;
	struct entry *entry = add_entry(cache, definition->key, name_size + file_size, &starts);
	char *name = (char *)entry->frames;

	entry->function = (struct op_script_function){
		memcpy(name, cache->name.at, name_size - 1),
		memcpy(name + name_size, cache->file.at, file_size - 1), .uid = definition->uid
	};
	entry->failures = failures;
	if (shared) {
		entry->lines = shared;
		entry->line_offset = line_offset;
		entry->first_position = (uint32_t)definition->number;
	}
}

static void take_definitions(struct op_script_cache *cache, const struct op_script_sample *sample,
			     struct op_cursor in)
{
	struct op_definition definition;

	while (in.left) {
		op_take_into(&in, &definition, sizeof definition);
		struct op_cursor parts = op_take_part(&in, definition.size - sizeof definition);

		if (in.overrun)
			return;
		const struct entry *entry = use(cache, definition.key);

		if (!entry || entry->failures)
			define(cache, sample, &definition, parts);
		entry = use(cache, definition.key);
		if (!entry || !entry->failures)
			announce(cache, definition.key);
	}
}

/* Returns whether the function is known. */
static bool push_frame(struct op_script_cache *cache, const struct op_script_sample *sample,
		       struct op_script_frame frame, struct op_script_stack *stack)
{
	struct entry *entry = use(cache, frame.key);

	if (entry && frame.position < entry->first_position) /* V8 gives 0 for none. */
		frame.position = OP_NO_POSITION;
	if (!entry || !entry->function.name) {
		OP_PUSH(*stack, { &cache->unknown, 0, frame.marks });
		return false;
	}
	uint32_t line = op_runtimes[sample->interpreter->runtime]->positions_are_lines
				? frame.position
				: line_at(entry->lines, entry->line_offset, frame.position);

	/* A runtime stores a negative number for no line, as Perl does while it compiles. */
	OP_PUSH(*stack, { &entry->function, line <= INT32_MAX ? line : 0, frame.marks });
	return true;
}

static void push_site(struct op_script_cache *cache, const struct op_script_sample *sample,
		      struct op_script_frame site, struct op_script_stack *stack)
{
	const struct entry *entry = use(cache, site.key);

	if (!entry || !entry->frame_count)
		push_frame(cache, sample, (struct op_script_frame){ .marks = site.marks }, stack);
	for (size_t i = 0; entry && i < entry->frame_count; i++) {
		struct op_script_frame frame = entry->frames[i];

		frame.marks = site.marks &
			      (i + 1 < entry->frame_count ? ~(uint32_t)OP_ENDS_GROUP : UINT32_MAX);
		push_frame(cache, sample, frame, stack);
	}
}

/* Takes the frames that follow a new site, and keeps them if all their functions are known. */
static void take_site(struct op_script_cache *cache, const struct op_script_sample *sample,
		      uint64_t key, struct op_cursor *in, struct op_script_stack *stack)
{
	struct op_script_frame frame = { 0 };
	const uint8_t *first = in->at;
	bool is_known = true;

	while (in->left && !(frame.marks & OP_ENDS_GROUP)) {
		op_take_into(in, &frame, sizeof frame);
		is_known &= push_frame(cache, sample, frame, stack);
	}
	size_t size = (size_t)(in->at - first);

	if (!is_known || !(frame.marks & OP_ENDS_GROUP))
		return;
	if (!use(cache, key)) {
		struct entry *entry = add_entry(cache, key, size, NULL);

		entry->frame_count = (uint32_t)(size / sizeof frame);
		memcpy(entry->frames, first, size);
	}
	announce(cache, key);
}

void op_script_cache_look_up(struct op_script_cache *cache, const struct op_script_sample *sample,
			     struct op_script_stack *stack)
{
	struct op_cursor in = sample->bytes;
	struct op_script_head head;
	struct op_script_frame frame;

	if (cache->bytes > GENERATION_BYTES)
		start_generation(cache);
	op_take_into(&in, &head, sizeof head);
	struct op_cursor frames = op_take_part(&in, head.count * sizeof frame);

	take_definitions(cache, sample, in);
	stack->len = 0;
	stack->is_cut = head.is_cut;
	while (frames.left && stack->len < OP_MOST_SCRIPT_FRAMES) {
		op_take_into(&frames, &frame, sizeof frame);
		if (!(frame.marks & OP_IS_SITE))
			push_frame(cache, sample, frame, stack);
		else if (frame.marks & OP_ENDS_GROUP)
			push_site(cache, sample, frame, stack);
		else
			take_site(cache, sample, frame.key, &frames, stack);
	}
	stack->is_cut |= frames.left != 0;
}
