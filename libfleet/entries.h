/*
 * Internal to libfleet: encodes a profile's names and stacks as entries of the server's
 * dictionaries (names.h), and sends the entries that the server lacks.
 */
#pragma once

#include "libfleet/names.h"

/*
 * `start` and `size` locate the entry in its dictionary's `bytes`. Those hold its columns after the
 * ID and the day, in ClickHouse's RowBinary format.
 */
struct op_entry {
	uint64_t id;
	size_t start, size;
};

/* The distinct entries that one profile needs in one of the dictionaries. */
struct op_dictionary {
	OP_VEC(struct op_entry) entries;
	struct op_index index;
	struct op_buffer bytes;
};

/* A cache of the IDs that the server has, which only saves queries. A zeroed cache is empty. */
struct op_known_entries {
	struct op_map ids;
	uint64_t day; /* The day on which it is valid, from 1970. Set 0 to discard it. */
};

/* Set `profile`, which is borrowed, and zero the rest. */
struct op_entries {
	struct op_profile *profile;
	struct op_dictionary names, stacks;
	/* The ID of each symbol and frame; 0 until it is computed. */
	struct op_ids of_symbol, of_frame;
};

/*
 * Each of these five adds an entry if it is new, and returns the entry's ID. `position` is the
 * event's among the host's events. `symbol` and `frame` are numbers in the profile, and
 * `frame` is the stack's leaf. A context's `owner`, if it has one, is from `op_process_entry`.
 */
uint64_t op_event_id(struct op_entries *entries, const struct op_event_info *event,
		     size_t position);
uint64_t op_cgroup_id(struct op_entries *entries, const char *cgroup);
uint64_t op_application_id(struct op_entries *entries, const struct op_profile_context *context);
uint64_t op_symbol_id(struct op_entries *entries, uint32_t symbol);
uint64_t op_stack_id(struct op_entries *entries, uint32_t frame);
/* Sends the entries that the server lacks, and refreshes those that it has had for a week. */
struct op_error *op_entries_send(const struct op_entries *entries, struct op_server *server,
				 struct op_known_entries *known);
void op_entries_deinit(struct op_entries *entries);

/* Appends a RowBinary string. */
static inline void op_put_row_text(struct op_buffer *out, const char *text)
{
	op_put_sized(out, text, strlen(text));
}

/* Appends a RowBinary array of strings. */
static inline void op_put_row_texts(struct op_buffer *out, const struct op_list *texts)
{
	op_put_varint(out, texts->len);
	OP_EACH (text, *texts)
		op_put_row_text(out, *text);
}

/* Appends a RowBinary array of UInt64, which is little-endian, as is every CPU here. */
static inline void op_put_row_numbers(struct op_buffer *out, const uint64_t *numbers, size_t count)
{
	op_put_varint(out, count);
	op_put(out, numbers, count * sizeof *numbers);
}
