/* Symbolizes a profile: gives every row its symbol and, with stacks, its chain of frames. */
#include "libpp/model/profile.h"
#include "libpp/query/resources.h"

#include "libutil/trie_index.h"

#define PROGRESS_STEP 256

/*
 * The cached symbols of one place. Looking up an inline chain is slow, and the same call sites
 * recur in many stacks.
 */
struct site {
	uint64_t offset, image;
	/* The site's symbols are this range of `chains`, outermost first. */
	uint32_t first, count;
};

struct symbolizer {
	struct op_profile *profile;
	OP_VEC(struct site) sites;
	OP_VEC(uint32_t) chains;
	struct op_index site_index;
	struct op_trie_index frame_index;
};

static void symbolizer_deinit(struct symbolizer *symbolizer)
{
	free(symbolizer->sites.at);
	free(symbolizer->chains.at);
	free(symbolizer->site_index.slots);
	free(symbolizer->frame_index.slots);
}

/*
 * Returns the symbol's number, and adds the symbol if it is new. Symbols of one image are the same
 * if their extents are, or with `by_name` if their names are. Those with no extent and no name are
 * the same if they are unnamed for the same reason.
 */
static uint32_t intern_symbol(struct op_profile *profile, struct op_profile_symbol *symbol,
			      bool by_name)
{
	symbol->image = profile->images.at[symbol->found_in].shown_as;
	if (by_name && symbol->is.name && profile->query->naming.needs_addresses &&
	    !symbol->is_inlined)
		symbol->key = op_mix((uintptr_t)symbol->is.name, op_mix(0, symbol->is.start));
	else if (by_name && symbol->is.name)
		symbol->key = (uintptr_t)op_strings_add(&profile->strings, symbol->is.name);
	/* The end is part of the key, because a stub may begin where a longer symbol does. */
	else if (symbol->is.start < symbol->is.end)
		symbol->key = op_mix(symbol->is.end, op_mix(0, symbol->is.start));
	else
		symbol->key = UINT64_MAX - symbol->is.unnamed;
	return OP_INTERN(profile->symbol_index, profile->symbols, symbol,
			 offsetof(struct op_profile_symbol, is));
}

/*
 * Symbolizes a place without the cache. `*alike` gets offsets around it that have the same symbol.
 */
static uint32_t find_symbol(struct op_profile *profile, uint32_t image, uint64_t offset,
			    struct op_range *alike)
{
	struct op_profile_symbol symbol = { .found_in = image, .found_at = offset };
	const struct op_profile_image *entry = &profile->images.at[image];
	uint32_t kind = entry->info.kind;

	*alike = (struct op_range){ offset, offset + 1 };
	if (profile->is_named)
		return (uint32_t)offset;
	switch (entry->role) {
	case OP_NATIVE_CODE:
	case OP_WHOLE_FUNCTIONS:
		symbol.is = op_image_symbol_around(op_profile_open_image(profile, image),
						   op_profile_place(profile, image, offset), alike);
		break;
	case OP_SCRIPT_FUNCTION:
		symbol.is.name = entry->function;
		symbol.declared.file = entry->info.path;
		break;
	case OP_FOLD_MARKER:
		symbol.is.name = OP_FOLDED_PATH;
		break;
	case OP_GAP_MARKER:
		symbol.is.name = entry->info.path;
		break;
	case OP_CUT_MARKER:
		symbol.is.name = OP_TRUNCATED_PATH;
		break;
	case OP_REASON_MARKER:
		symbol.is.name = op_reason_marker((enum op_reason)(offset + 1));
		break;
	}
	/* A function that a JIT compiles again is still one function, so it is known by name. */
	return intern_symbol(profile, &symbol, kind != OP_IMAGE_ELF && kind != OP_IMAGE_KERNEL);
}

struct op_span *op_profile_span_at(struct op_profile *profile, uint32_t image, uint64_t offset)
{
	struct op_span *span = op_spans_find(&profile->spans, image, offset);
	struct op_range alike;

	if (span)
		return span;
	uint32_t symbol = find_symbol(profile, image, offset, &alike);

	return op_spans_add(&profile->spans, image, offset, alike, symbol);
}

size_t op_profile_symbols_at(struct op_profile *profile, uint32_t image, uint64_t offset,
			     uint32_t symbols[OP_MOST_INLINES + 1])
{
	symbols[0] = op_profile_span_at(profile, image, offset)->symbol;
	if (profile->is_named || !profile->query->naming.inlines ||
	    profile->images.at[image].role == OP_WHOLE_FUNCTIONS)
		return 1;
	struct op_inline chain[OP_MOST_INLINES];
	size_t count = op_image_inlines(op_profile_open_image(profile, image),
					op_profile_place(profile, image, offset), chain);
	struct op_profile_symbol symbol = { .is = profile->symbols.at[symbols[0]].is,
					    .found_in = image,
					    .found_at = offset };

	for (size_t i = 0; i < count; i++) {
		symbol.is_inlined = true;
		symbol.is.name = chain[i].name;
		symbol.is.unnamed = OP_NAMED;
		symbol.declared = chain[i].declared;
		symbols[count - i] = intern_symbol(profile, &symbol, true);
	}
	return count + 1;
}

static const struct site *site_at(struct symbolizer *symbolizer, uint32_t image, uint64_t offset)
{
	struct site key = { .offset = offset, .image = image };
	uint32_t number = OP_INTERN(symbolizer->site_index, symbolizer->sites, &key,
				    offsetof(struct site, first));
	struct site *site = &symbolizer->sites.at[number];

	if (!site->count) {
		OP_RESERVE(symbolizer->chains, symbolizer->chains.len + OP_MOST_INLINES + 1);
		site->first = (uint32_t)symbolizer->chains.len;
		site->count = (uint32_t)op_profile_symbols_at(symbolizer->profile, image, offset,
							      symbolizer->chains.at + site->first);
		symbolizer->chains.len += site->count;
	}
	return site;
}

static uint32_t add_frame(struct symbolizer *symbolizer, uint32_t parent, uint32_t symbol)
{
	struct op_frame_node frame = { parent, symbol };

	return OP_INTERN_CHILD(symbolizer->frame_index, symbolizer->profile->frames, &frame,
			       sizeof frame, parent) +
	       1;
}

/* Adds the frames of a place below `parent`, with any inlined ones, and returns the innermost. */
static uint32_t add_frames(struct symbolizer *symbolizer, uint32_t parent, uint32_t image,
			   uint64_t offset)
{
	if (!symbolizer->profile->query->naming.inlines)
		return add_frame(symbolizer, parent,
				 op_profile_span_at(symbolizer->profile, image, offset)->symbol);
	const struct site *site = site_at(symbolizer, image, offset);

	for (size_t i = 0; i < site->count; i++)
		parent = add_frame(symbolizer, parent, symbolizer->chains.at[site->first + i]);
	return parent;
}

static void symbolize_stacks(struct op_profile *profile)
{
	OP_AUTO(symbolizer_deinit) struct symbolizer symbolizer = { .profile = profile };
	OP_AUTO_FREE uint32_t *frame_of_node =
		op_alloc(profile->nodes.len + 1, sizeof *frame_of_node);

	for (size_t i = 0; i < profile->nodes.len; i++) {
		const struct op_profile_node *node = &profile->nodes.at[i];

		if (i % PROGRESS_STEP == 0)
			op_progress(profile->query, "naming callers", i, profile->nodes.len);
		frame_of_node[i + 1] = add_frames(&symbolizer, frame_of_node[node->parent],
						  node->image, node->offset);
	}
	profile->row_frames = op_alloc(profile->rows.len, sizeof *profile->row_frames);
	for (size_t i = 0; i < profile->rows.len; i++) {
		struct op_profile_row *row = &profile->rows.at[i];

		if (i % PROGRESS_STEP == 0)
			op_progress(profile->query, "naming samples", i, profile->rows.len);
		profile->row_frames[i] = add_frames(&symbolizer, frame_of_node[row->caller],
						    row->image, row->offset);
		row->symbol = profile->frames.at[profile->row_frames[i] - 1].symbol;
	}
}

static void symbolize_rows(struct op_profile *profile)
{
	uint32_t symbols[OP_MOST_INLINES + 1];

	for (size_t i = 0; i < profile->rows.len; i++) {
		struct op_profile_row *row = &profile->rows.at[i];

		if (i % PROGRESS_STEP == 0 || row->image != row[-1].image)
			op_progress(profile->query, "naming samples", i, profile->rows.len);
		row->symbol =
			symbols[op_profile_symbols_at(profile, row->image, row->offset, symbols) -
				1];
	}
}

/* Tells whether `rest` is what a compiler adds to the name of a function's copy or part. */
static bool is_clone_suffix(const char *rest)
{
	static const char *const suffixes[] = { ".constprop.", ".isra.",      ".part.",
						".cold",       ".lto_priv.",  ".llvm.",
						".__uniq.",    ".localalias", ".specialized.",
						"._omp_fn.",   " [clone " };

	for (size_t i = 0; i < OP_LEN(suffixes); i++)
		if (op_starts_with(rest, suffixes[i]))
			return true;
	return *rest == '.' && rest[1] &&
	       !rest[strspn(rest, ".0123456789")]; /* a nested function */
}

static bool is_called(const char *shown, const char *name)
{
	return op_starts_with(shown, name) &&
	       (strchr("(", shown[strlen(name)]) || is_clone_suffix(shown + strlen(name)));
}

struct alias_search {
	const struct op_list *list;
	bool is_found;
};

static void check_alias(void *context, const char *alias, uint64_t elf_vaddr, bool is_indirect)
{
	struct alias_search *search = context;

	(void)elf_vaddr, (void)is_indirect;
	OP_EACH (name, *search->list)
		search->is_found |=
			op_starts_with(alias, *name) && strchr("@", alias[strlen(*name)]);
}

/*
 * Returns whether the list has the symbol's raw or shown name, an alias, or the function that it is
 * a clone of. A C++ function may be listed without its parameters, a Java method without its result
 * too, and a static function without its file.
 */
static bool lists_symbol(struct op_profile *profile, const struct op_list *list, uint32_t number)
{
	const char *shown = op_profile_symbol_name(profile, number), *space = strpbrk(shown, " (");
	const struct op_profile_symbol *symbol = &profile->symbols.at[number];
	enum op_image_role role = profile->images.at[symbol->found_in].role;
	bool has_result =
		space && *space == ' ' && op_ends_with(shown, ")") && role == OP_SCRIPT_FUNCTION;
	OP_AUTO_FREE char *bare = op_memdup(shown, strlen(shown) - symbol->label_size);
	struct alias_search search = { list, false };

	OP_EACH (name, *list)
		if (!strcmp(shown, *name) || is_called(bare, *name) ||
		    (has_result && is_called(space + 1, *name)) ||
		    (symbol->is.name && !strcmp(symbol->is.name, *name)))
			return true;
	if (symbol->is.name && !symbol->is_inlined &&
	    (role == OP_NATIVE_CODE || role == OP_WHOLE_FUNCTIONS))
		op_image_each_alias(op_profile_open_image(profile, symbol->found_in),
				    symbol->is.start, check_alias, &search);
	return search.is_found;
}

bool op_profile_wants_symbol(struct op_profile *profile, uint32_t symbol)
{
	const struct op_query *query = profile->query;

	return (!query->select.include_symbols.len ||
		lists_symbol(profile, &query->select.include_symbols, symbol)) &&
	       (!query->select.exclude_symbols.len ||
		!lists_symbol(profile, &query->select.exclude_symbols, symbol));
}

/* Returns a name that a filter has looked at, and that has a wanted name in it; or NULL. */
static const char *near_name(const struct op_profile *profile)
{
	OP_EACH (name, profile->query->select.include_symbols)
		OP_EACH (symbol, profile->symbols)
			if (symbol->shown && strcasestr(symbol->shown, *name))
				return symbol->shown;
	return NULL;
}

struct op_error *op_profile_explain_filters(const struct op_profile *profile)
{
	const char *near = near_name(profile);

	return op_remedy(op_fail("no symbol is left by %s",
				 profile->query->select.include_symbols.len ? "--include-symbols"
									    : "--exclude-symbols"),
			 "give exact names, as opreport --symbols shows them%s%s",
			 near ? ", such as " : "", near ? near : "");
}

struct op_error *op_profile_symbolize(struct op_profile *profile)
{
	const struct op_query *query = profile->query;
	size_t kept = 0;

	if (query->group.depth == OP_DEPTH_STACKS)
		symbolize_stacks(profile);
	else if (!profile->is_named)
		symbolize_rows(profile);
	op_progress(query, "", 0, 0);
	if (query->select.keeps_filtered_rows ||
	    (!query->select.include_symbols.len && !query->select.exclude_symbols.len))
		return NULL;
	for (size_t i = 0; i < profile->rows.len; i++) {
		if (!op_profile_wants_symbol(profile, profile->rows.at[i].symbol))
			continue;
		if (profile->row_frames)
			profile->row_frames[kept] = profile->row_frames[i];
		profile->rows.at[kept++] = profile->rows.at[i];
	}
	profile->rows.len = kept;
	return kept ? NULL : op_profile_explain_filters(profile);
}
