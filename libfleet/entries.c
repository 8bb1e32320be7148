#include "libfleet/entries.h"

#include "libfleet/names.h"
#include "libfleet/queue.h"

#define MOST_KNOWN 1000000

/* Ends the entry that was begun at `start`. */
static uint64_t finish(struct op_dictionary *dictionary, size_t start)
{
	struct op_entry entry = { op_fleet_hash(dictionary->bytes.at + start,
						dictionary->bytes.len - start),
				  start, dictionary->bytes.len - start };
	size_t known = dictionary->entries.len;

	if (OP_INTERN(dictionary->index, dictionary->entries, &entry, sizeof entry.id) < known)
		dictionary->bytes.len = start;
	return entry.id;
}

static unsigned image_kind_of(const struct op_profile_image *image)
{
	return image->role == OP_CUT_MARKER	 ? OP_SCHEMA_CUT_MARKER
	       : image->role == OP_REASON_MARKER ? OP_SCHEMA_WAIT_MARKER
						 : image->info.kind;
}

/* A JIT's image is named for its process, which would make every run's symbols new. */
static uint64_t add_name(struct op_entries *entries, enum op_name_kind kind, const char *name,
			 const char *linkage, const struct op_profile_image *image,
			 unsigned unnamed)
{
	struct op_buffer *out = &entries->names.bytes;
	size_t start = out->len;

	op_put_uint(out, kind, 1);
	op_put_row_text(out, name);
	op_put_row_text(out, linkage);
	op_put_row_text(out, !image				? ""
			     : image->info.kind == OP_IMAGE_JIT ? "[jit]"
								: image->info.path);
	op_put_uint(out, image ? image_kind_of(image) : 0, 1);
	op_put_uint(out, unnamed, 1);
	return finish(&entries->names, start);
}

uint64_t op_event_id(struct op_entries *entries, const struct op_event_info *event, size_t position)
{
	const struct op_profile *profile = entries->profile;
	struct op_event_role role = { position, 0, event->kind == OP_EVENT_CPU };

	for (size_t i = 0; i < position && i < profile->events.len; i++) {
		role.repeat += !strcmp(profile->events.at[i].info.name, event->name);
		role.is_main &= profile->events.at[i].info.kind != OP_EVENT_CPU;
	}
	OP_AUTO_FREE char *entry = op_event_entry(event, role);

	return add_name(entries, OP_NAME_EVENT, event->name, entry, NULL, 0);
}

uint64_t op_cgroup_id(struct op_entries *entries, const char *cgroup)
{
	return add_name(entries, OP_NAME_CGROUP, cgroup, "", NULL, 0);
}

uint64_t op_application_id(struct op_entries *entries, const struct op_profile_context *context)
{
	const struct op_profile_image *entry = &entries->profile->images.at[context->application];

	return add_name(entries, OP_NAME_APPLICATION, op_base_name(entry->info.path),
			context->owner ? context->owner : "", entry, 0);
}

/* An address means the same function only within one build. */
uint64_t op_symbol_id(struct op_entries *entries, uint32_t number)
{
	struct op_profile *profile = entries->profile;
	const struct op_profile_symbol *symbol = &profile->symbols.at[number];
	const struct op_profile_image *image = &profile->images.at[symbol->image];
	char identity[2 * OP_HASH_SIZE + 1];

	OP_EXTEND(entries->of_symbol, profile->symbols.len);
	if (entries->of_symbol.at[number])
		return entries->of_symbol.at[number];
	const char *name = op_profile_symbol_name(profile, number);
	const char *linkage =
		symbol->is.unnamed == OP_UNNAMED_STRIPPED
			? op_hex(identity, image->info.identity, OP_HASH_SIZE)
		: symbol->is.name && !symbol->label_size && strcmp(symbol->is.name, name) != 0
			? symbol->is.name
			: "";

	return entries->of_symbol.at[number] =
		       add_name(entries, OP_NAME_SYMBOL, name, linkage, image, symbol->is.unnamed);
}

uint64_t op_stack_id(struct op_entries *entries, uint32_t leaf)
{
	const struct op_frame_node *frames = entries->profile->frames.at;
	struct op_buffer *out = &entries->stacks.bytes;
	size_t start = out->len, depth = 0;

	OP_EXTEND(entries->of_frame, entries->profile->frames.len + 1);
	if (entries->of_frame.at[leaf])
		return entries->of_frame.at[leaf];
	for (uint32_t frame = leaf; frame; frame = frames[frame - 1].parent)
		depth++;
	op_put_varint(out, depth);
	for (uint32_t frame = leaf; frame; frame = frames[frame - 1].parent)
		op_put_uint(out, op_symbol_id(entries, frames[frame - 1].symbol), 8);
	return entries->of_frame.at[leaf] = finish(&entries->stacks, start);
}

static void note_known(void *context, char **row)
{
	op_map_put(context, op_cell_number(row[0]), context);
}

static struct op_error *send_missing(const struct op_dictionary *dictionary, const char *table,
				     struct op_server *server, struct op_known_entries *known)
{
	OP_AUTO_FREE char *is_fresh =
		op_format("day > toDate(%" PRIu64 ")", known->day - OP_NAME_REFRESH_DAYS);
	OP_AUTO_FREE struct op_ids doubted = { 0 };
	OP_AUTO_FREE struct op_buffer rows = { 0 };

	OP_EACH (entry, dictionary->entries)
		if (!op_map_get(&known->ids, entry->id))
			OP_PUSH(doubted, entry->id);
	OP_TRY(op_look_up(server,
			  &(struct op_lookup){ table, "", is_fresh, 1, note_known, &known->ids },
			  doubted));
	OP_EACH (entry, dictionary->entries) {
		if (op_map_get(&known->ids, entry->id))
			continue;
		op_put_uint(&rows, entry->id, 8);
		op_put_uint(&rows, known->day, 2);
		op_put(&rows, dictionary->bytes.at + entry->start, entry->size);
	}
	OP_TRY(op_server_insert(server, table, &rows));
	OP_EACH (id, doubted)
		op_map_put(&known->ids, *id, known);
	return NULL;
}

struct op_error *op_entries_send(const struct op_entries *entries, struct op_server *server,
				 struct op_known_entries *known)
{
	uint64_t today = op_clock_ns(CLOCK_REALTIME) / OP_DAY;

	if (known->day != today || known->ids.len > MOST_KNOWN) {
		free(known->ids.slots);
		known->ids = (struct op_map){ 0 };
		known->day = today;
	}
	OP_TRY(send_missing(&entries->names, "names", server, known));
	return send_missing(&entries->stacks, "stacks", server, known);
}

void op_entries_deinit(struct op_entries *entries)
{
	struct op_dictionary *both[] = { &entries->names, &entries->stacks };

	for (size_t i = 0; i < OP_LEN(both); i++) {
		free(both[i]->entries.at);
		free(both[i]->index.slots);
		free(both[i]->bytes.at);
	}
	free(entries->of_symbol.at);
	free(entries->of_frame.at);
}
