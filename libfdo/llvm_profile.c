/*
 * Writes LLVM's text sample profile. A function starts with "NAME:TOTAL:ENTRIES". Each indented
 * line below it is "OFFSET[.DISCRIMINATOR]: COUNT [CALLEE:COUNT]...". An inlined call is
 * "OFFSET[.DISCRIMINATOR]: NAME:TOTAL", with indented lines of its own. An offset is a number of
 * source lines from the function's declaration.
 */
#include "libfdo/feedback.h"

/*
 * A node of the profile's tree: a function, a source line, an inlined call, or a line's callee.
 * Entries are numbered from 1, and 0 means none.
 */
struct entry {
	uint32_t parent;
	uint32_t place;	  /* The line offset << 16 | the discriminator. */
	const char *name; /* NULL for a source line. */
	uint64_t count;
	uint64_t entries; /* How often a function was entered. */
	uint32_t first_child, next_sibling;
};

struct entries {
	struct entry *at;
	size_t len, cap;
	struct op_index index;
	struct op_strings names;
};

/*
 * Removes and returns the next of the three components that clang packs into a discriminator. The
 * first is the base discriminator, and the second is the duplication factor.
 */
static uint32_t take_component(uint32_t *packed)
{
	uint32_t bits = *packed;

	*packed >>= bits & 1 ? 1 : bits & 0x40 ? 14 : 7;
	return bits & 1 ? 0 : (bits & 0x40 ? (bits >> 2 & 0xfe0) : 0) | (bits >> 1 & 0x1f);
}

static uint32_t number_entry(struct entries *all, uint32_t parent, uint32_t place, const char *name)
{
	struct entry key = { parent, place, name ? op_strings_add(&all->names, name) : NULL,
			     .count = 0 };

	return OP_INTERN(all->index, *all, &key, offsetof(struct entry, count)) + 1;
}

/* The format cannot quote white space, and gives a leading "[" a meaning of its own. */
static bool is_writable(const char *name)
{
	return name && *name && *name != '[' && !strpbrk(name, " \t\r\n");
}

/*
 * Returns the entry of the address's source line, or 0. `*copies` becomes the duplication factor:
 * the number of loop iterations that one execution of unrolled code stands for.
 */
static uint32_t line_at(struct entries *all, const struct op_binary *binary, uint64_t address,
			uint32_t *copies)
{
	struct op_scope scopes[OP_MOST_INLINES + 1];
	size_t count = op_image_scopes(binary->image, address, scopes);
	uint32_t number = 0, place = 0;

	for (size_t i = 0; i < count; i++)
		if (!is_writable(scopes[i].name) || !scopes[i].first_line)
			return 0;
	for (size_t i = 0; i < count; i++) {
		number = number_entry(all, number, place, scopes[i].name);
		place = (scopes[i].line - scopes[i].first_line) << 16 |
			take_component(&scopes[i].discriminator);
		*copies = take_component(&scopes[i].discriminator);
	}
	return count ? number_entry(all, number, place, NULL) : 0;
}

/* A line's count is the greatest count of its instructions. */
static void add_count(struct entries *all, const struct op_binary *binary, uint64_t address,
		      uint64_t count)
{
	uint32_t copies = 0, line = line_at(all, binary, address, &copies);

	if (line)
		all->at[line - 1].count =
			OP_MAX(all->at[line - 1].count, count * OP_MAX(copies, 1));
}

/*
 * Returns the entry of the function that starts at the address; 0 if none with line numbers does.
 */
static uint32_t function_at(struct entries *all, const struct op_binary *binary, uint64_t address)
{
	const struct op_routine *routine = op_binary_routine_at(binary, address);
	uint32_t copies,
		number = routine && routine->start == address && !strstr(routine->name, ".cold")
				 ? line_at(all, binary, address, &copies)
				 : 0;

	while (number && all->at[number - 1].parent)
		number = all->at[number - 1].parent;
	return number;
}

static void add_calls(struct entries *all, const struct op_usage *usage)
{
	const struct op_flows *arrivals = usage->edges.len ? &usage->edges : &usage->samples;

	OP_EACH (flow, *arrivals) {
		uint32_t callee = function_at(all, usage->binary,
					      usage->edges.len ? flow->to : flow->from),
			 copies;
		uint32_t line = callee && usage->edges.len && flow->from
					? line_at(all, usage->binary, flow->from, &copies)
					: 0;
		uint32_t call = line ? number_entry(all, line, 0, all->at[callee - 1].name) : 0;

		if (callee)
			all->at[callee - 1].entries += flow->count;
		if (call)
			all->at[call - 1].count += flow->count;
	}
}

static int compare_entries(const void *first, const void *second, void *all)
{
	const struct entry *a = (struct entry *)all + *(const uint32_t *)first,
			   *b = (struct entry *)all + *(const uint32_t *)second;

	if (a->place != b->place)
		return OP_COMPARE(a->place, b->place);
	return a->count != b->count ? OP_COMPARE(b->count, a->count)
				    : strcmp(a->name ? a->name : "", b->name ? b->name : "");
}

/* Sums the totals and links siblings in output order. Returns the first function's entry. */
static uint32_t arrange(struct entries *all)
{
	OP_AUTO_FREE uint32_t *order = op_alloc(all->len, sizeof *order);
	uint32_t first = 0;

	for (size_t i = all->len; i--;) {
		struct entry *parent = all->at[i].parent ? &all->at[all->at[i].parent - 1] : NULL;

		order[i] = (uint32_t)i;
		if (parent && parent->name)
			parent->count += all->at[i].count;
	}
	qsort_r(order, all->len, sizeof *order, compare_entries, all->at);
	for (size_t i = all->len; i--;) {
		struct entry *entry = &all->at[order[i]];
		uint32_t *head = entry->parent ? &all->at[entry->parent - 1].first_child : &first;

		entry->next_sibling = *head;
		*head = order[i] + 1;
	}
	return first;
}

static void put_entries(FILE *out, const struct entries *all, uint32_t number, int depth)
{
	for (; number; number = all->at[number - 1].next_sibling) {
		const struct entry *entry = &all->at[number - 1];

		if (depth)
			fprintf(out, entry->place & 0xffff ? "%*s%u.%u: " : "%*s%u%.0u: ", depth,
				"", entry->place >> 16, entry->place & 0xffff);
		if (entry->name) {
			fprintf(out, "%s:%" PRIu64, entry->name, entry->count);
			fprintf(out, depth ? "\n" : ":%" PRIu64 "\n", entry->entries);
			put_entries(out, all, entry->first_child, depth + 1);
			continue;
		}
		fprintf(out, "%" PRIu64, entry->count);
		for (uint32_t call = entry->first_child; call;
		     call = all->at[call - 1].next_sibling)
			fprintf(out, " %s:%" PRIu64, all->at[call - 1].name,
				all->at[call - 1].count);
		fputc('\n', out);
	}
}

struct op_error *op_write_sample_profile(FILE *out, const struct op_usage *usage)
{
	const struct op_flows *counts = usage->runs.len ? &usage->runs : &usage->samples;
	struct entries all = { 0 };

	OP_EACH (flow, *counts)
		add_count(&all, usage->binary, flow->from, flow->count);
	/* Only branch records can show that a line did not run, so only they give counts of 0. */
	OP_EACH (routine, usage->binary->routines)
		OP_EACH (instruction, routine->instructions)
			if (usage->runs.len)
				add_count(&all, usage->binary, instruction->address, 0);
	add_calls(&all, usage);
	if (all.len)
		put_entries(out, &all, arrange(&all), 0);
	free(all.at);
	free(all.index.slots);
	op_strings_deinit(&all.names);
	return all.len ? NULL
		       : op_remedy(op_fail("the sampled code of %s has no line numbers",
					   usage->binary->info.path),
				   "build it with -g -fdebug-info-for-profiling, and record that "
				   "build");
}
