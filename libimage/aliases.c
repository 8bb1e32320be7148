/* Chooses among the names of one function, and tells apart functions that have one name. */
#include "libimage/symbols.h"

/* Tells whether other files can call a symbol. A full table marks old versions with one '@'. */
static bool is_callable(const struct op_symbol_entry *entry)
{
	const char *version = strchr(entry->name, '@');

	return (entry->rank & OP_RANK_GLOBAL || !(entry->rank & OP_RANK_NOT_WEAK)) &&
	       (!version || version[1] == '@');
}

/* Leading underscores mark a name as internal, and so does the prefix of glibc's own calls. */
static size_t privacy_of(const char *name)
{
	return op_starts_with(name, "__GI_") ? SIZE_MAX : strspn(name, "_");
}

/*
 * Puts first the alias that a programmer would call: write before __write, strchr before the weak
 * index, and open before open64. Of unrelated names, the longest says the most.
 */
int op_compare_aliases(const struct op_symbol_entry *a, const struct op_symbol_entry *b)
{
	const int kind = OP_RANK_SIZED | OP_RANK_FUNCTION;
	size_t a_size = strcspn(a->name, "@"), b_size = strcspn(b->name, "@");

	if ((a->rank & kind) != (b->rank & kind))
		return OP_COMPARE(b->rank & kind, a->rank & kind);
	if (is_callable(a) != is_callable(b))
		return is_callable(a) ? -1 : 1;
	if (privacy_of(a->name) != privacy_of(b->name))
		return OP_COMPARE(privacy_of(a->name), privacy_of(b->name));
	if (a_size != b_size && !memcmp(a->name, b->name, OP_MIN(a_size, b_size)))
		return OP_COMPARE(a_size, b_size);
	if (a->rank != b->rank)
		return OP_COMPARE(b->rank, a->rank);
	return a_size != b_size ? OP_COMPARE(b_size, a_size) : strcmp(a->name, b->name);
}

/* A symbol table gives no directories, so the second util.c that has a name is "util.c #2". */
static void number_source(struct op_symbols *symbols, struct op_symbol_entry *entry,
			  uint64_t name_hash, struct op_map *counts)
{
	uint64_t key = op_mix(name_hash, op_hash_bytes(entry->source, strlen(entry->source)));
	uintptr_t count = (uintptr_t)op_map_get(counts, key) + 1;
	OP_AUTO_FREE char *numbered =
		count > 1 ? op_format("%s #%" PRIuPTR, entry->source, count) : NULL;

	// NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds a count
	op_map_put(counts, key, (void *)count);
	if (numbered)
		entry->source = op_strings_add(&symbols->made_names, numbered);
}

/*
 * Leaves a source only with the functions that need one, because another has their name. Names are
 * compared by hash, and a collision merely adds a source.
 */
static void keep_sources_of_namesakes(struct op_symbols *symbols)
{
	struct op_map last_by_name = { 0 }, shared = { 0 }, counts = { 0 };
	bool has_sources = false;

	OP_EACH (entry, symbols->entries)
		has_sources |= entry->source != NULL;
	for (int pass = 0; pass < 2 && has_sources; pass++) {
		OP_EACH (entry, symbols->entries) {
			if (pass && !entry->source)
				continue;
			uint64_t hash = op_hash_bytes(entry->name, strlen(entry->name));

			if (!pass && op_map_put(&last_by_name, hash, entry))
				op_map_put(&shared, hash, entry);
			else if (pass && (!*entry->source || !op_map_get(&shared, hash)))
				entry->source = NULL;
			else if (pass)
				number_source(symbols, entry, hash, &counts);
		}
	}
	free(last_by_name.slots);
	free(shared.slots);
	free(counts.slots);
	symbols->has_namesakes = true;
}

const char *op_symbols_source_of(struct op_symbols *symbols, uint64_t start)
{
	size_t count = OP_COUNT_UP_TO(symbols->entries, start);
	const struct op_symbol_entry *entry = count ? &symbols->entries.at[count - 1] : NULL;

	if (!entry || entry->start != start || !entry->source)
		return NULL;
	if (!symbols->has_namesakes)
		keep_sources_of_namesakes(symbols);
	return entry->source;
}
