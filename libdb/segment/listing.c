#include "libdb/segment/listing.h"

#include "libutil/file.h"

#include <stdio.h>

#define MOST_LISTINGS 100

static bool parse_name(const char *text, struct op_segment_name *name)
{
	OP_AUTO_FREE char *copy = op_strdup(text);
	char *dash = strchr(copy, '-'), *dot = dash ? strchr(dash, '.') : NULL;

	*name = (struct op_segment_name){ 0 };
	if (!dash || strlen(text) >= sizeof name->text)
		return false;
	memcpy(name->text, text, strlen(text) + 1);
	*dash = '\0';
	if (dot)
		*dot = '\0';
	return op_parse_u64(copy, &name->first) && op_parse_u64(dash + 1, &name->last) &&
	       (!dot || op_parse_u64(dot + 1, &name->grain)) && name->first <= name->last &&
	       name->last < UINT64_MAX;
}

struct op_segment_name op_segment_name_of(const struct op_segment *segment)
{
	struct op_segment_name name = { .first = segment->header.first_sequence,
					.last = segment->header.first_sequence,
					.grain = segment->header.grain };

	if (segment->windows.len)
		name.last = segment->windows.at[segment->windows.len - 1].last_sequence;
	snprintf(name.text, sizeof name.text,
		 name.grain ? "%010" PRIu64 "-%010" PRIu64 ".%" PRIu64
			    : "%010" PRIu64 "-%010" PRIu64,
		 name.first, name.last, name.grain);
	return name;
}

static bool are_equal(const struct op_list *a, const struct op_list *b)
{
	for (size_t i = 0; i < a->len && a->len == b->len; i++)
		if (strcmp(a->at[i], b->at[i]) != 0)
			return false;
	return a->len == b->len;
}

/*
 * Lists the directory until two listings agree. A long directory is read in parts, so one listing
 * during a merge could miss both the old segments and the new one.
 */
static struct op_error *list_until_stable(int set_dir, struct op_list *entries)
{
	for (int tries = 0; tries < MOST_LISTINGS; tries++) {
		OP_AUTO_LIST struct op_list before = *entries;

		*entries = (struct op_list){ 0 };
		OP_TRY(op_list_dir(set_dir, ".", entries));
		if (tries && are_equal(&before, entries))
			return NULL;
	}
	return op_remedy(op_fail("the segments keep changing"), "try again");
}

static int earliest_and_coarsest_first(const void *untyped_a, const void *untyped_b)
{
	const struct op_segment_name *a = untyped_a, *b = untyped_b;

	return a->first != b->first ? OP_COMPARE(a->first, b->first)
				    : OP_COMPARE(b->grain, a->grain);
}

struct op_error *op_segments_list(int set_dir, struct op_segment_names *names,
				  struct op_list *replaced)
{
	OP_AUTO_FREE struct op_segment_names all = { 0 };
	OP_AUTO_LIST struct op_list entries = { 0 };
	struct op_segment_name parsed, before = { 0 };

	OP_TRY(list_until_stable(set_dir, &entries));
	OP_EACH (entry, entries)
		if (parse_name(*entry, &parsed))
			OP_PUSH(all, parsed);
	OP_SORT(all, earliest_and_coarsest_first);
	names->len = 0;
	OP_EACH (name, all) {
		if (before.grain <= name->grain || before.last < name->last)
			OP_PUSH(*names, before = *name);
		else if (replaced)
			op_list_add(replaced, name->text);
	}
	return NULL;
}
