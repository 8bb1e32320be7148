/* Internal to libfleet: a profile's names and stacks, as entries of the dictionaries. */
#pragma once

#include "libfleet/names.h"

/* Its RowBinary, from after its ID and day, is in the dictionary's bytes. */
struct op_entry {
	uint64_t id;
	size_t start, size;
};

struct op_dictionary {
	OP_VEC(struct op_entry) entries;
	struct op_index index;
	struct op_buffer bytes;
};

/* The entries that the server is known to have. It only saves asking. Zeroed is empty. */
struct op_known_entries {
	struct op_map ids;
	uint64_t day; /* When they were last asked about; 0 makes them be asked about again. */
};

/* Zeroed but for the profile. */
struct op_entries {
	struct op_profile *profile;
	struct op_dictionary names, stacks;
	struct op_ids of_symbol, of_frame; /* 0 until they are needed */
};

uint64_t op_event_id(struct op_entries *entries, const struct op_event_info *event,
		     size_t position);
uint64_t op_cgroup_id(struct op_entries *entries, const char *cgroup);
uint64_t op_application_id(struct op_entries *entries, uint32_t image);
uint64_t op_symbol_id(struct op_entries *entries, uint32_t symbol);
uint64_t op_stack_id(struct op_entries *entries, uint32_t frame);
/* Those that the server lacks, or has had for a week. */
struct op_error *op_entries_send(const struct op_entries *entries, struct op_server *server,
				 struct op_known_entries *known);
void op_entries_deinit(struct op_entries *entries);

static inline void op_put_row_text(struct op_buffer *out, const char *text)
{
	op_put_sized(out, text, strlen(text));
}
