/*
 * Converts between BOLT's function names and a binary's addresses. BOLT calls a local symbol NAME/N
 * or NAME/SOURCE/N, where N tells apart the symbols that share a name.
 */
#include "libfdo/fdata.h"

#include "libutil/file.h"

static const char *name_of(struct op_strings *strings, const struct op_routine *routine,
			   bool with_source)
{
	OP_AUTO_FREE char *name = !routine->ordinal ? op_strdup(routine->name)
				  : with_source
					  ? op_format("%s/%s/%u", routine->name, routine->source,
						      routine->ordinal_in_source)
					  : op_format("%s/%u", routine->name, routine->ordinal);

	return op_strings_add(strings, name);
}

static struct op_fdata_end end_at(struct op_fdata *fdata, const struct op_binary *binary,
				  uint64_t address)
{
	const struct op_routine *routine = address ? op_binary_routine_at(binary, address) : NULL;

	return routine ? (struct op_fdata_end){ name_of(&fdata->strings, routine, false),
						address - routine->start }
		       : (struct op_fdata_end){ 0 };
}

void op_fdata_from_usage(struct op_fdata *fdata, const struct op_usage *usage)
{
	const struct op_flows *flows = usage->edges.len ? &usage->edges : &usage->samples;
	OP_AUTO_FREE char *event = op_memdup(usage->event, strcspn(usage->event, ": \n"));

	fdata->event = usage->edges.len ? NULL : op_strings_add(&fdata->strings, event);
	OP_EACH (flow, *flows)
		OP_PUSH(fdata->lines, { end_at(fdata, usage->binary, flow->from),
					end_at(fdata, usage->binary, flow->to), 0, flow->count });
}

void op_fdata_name_binary(struct op_fdata *fdata, const struct op_binary *binary)
{
	OP_AUTO_FREE char *path = op_absolute_path(binary->info.path);
	char identity[2 * OP_HASH_SIZE + 1];

	fdata->identity = op_strings_add(&fdata->strings,
					 op_hex(identity, binary->info.identity, OP_HASH_SIZE));
	fdata->binary_path = op_strings_add(&fdata->strings, path);
}

struct finder {
	struct op_binary *binary;
	struct op_strings names;
	struct op_map by_name;
	bool build_matches; /* The identity matched, so an unknown name is no error. */
};

static void finder_deinit(struct finder *finder)
{
	op_strings_deinit(&finder->names);
	free(finder->by_name.slots);
}

static struct op_error *refuse_build(const struct op_binary *binary, struct op_error *cause)
{
	return op_remedy(
		op_wrap(cause, "the counts are of another build than %s", binary->info.path),
		"give the binary that was trained, or train this one");
}

/*
 * Finds a place's address, or gives 0. BOLT's own names for PLT stubs and for code without a symbol
 * have no address here.
 */
static struct op_error *find_end(struct finder *finder, struct op_fdata_end end, uint64_t *address)
{
	*address = 0;
	if (!end.name || strchr(end.name, '@') || op_starts_with(end.name, "__BOLT") ||
	    op_starts_with(end.name, "ANONYMOUS"))
		return NULL;
	const struct op_routine *named =
		op_map_get(&finder->by_name, (uintptr_t)op_strings_add(&finder->names, end.name));

	if (!named)
		return finder->build_matches
			       ? NULL
			       : refuse_build(finder->binary,
					      op_fail("it has no function %s", end.name));
	struct op_routine *routine = op_binary_routine_at(finder->binary, named->start);

	if (!routine) /* The symbol's size is unknown. */
		return NULL;
	if (op_routine_instruction(routine, finder->binary, named->start + end.offset))
		*address = named->start + end.offset;
	else if (routine->instructions.len && !finder->build_matches)
		return refuse_build(finder->binary, op_fail("no instruction starts at %s+%#" PRIx64,
							    end.name, end.offset));
	return NULL;
}

struct op_error *op_fdata_to_usage(const struct op_fdata *fdata, struct op_usage *usage)
{
	OP_AUTO(finder_deinit)
	struct finder finder = { usage->binary, .build_matches = fdata->identity };
	char identity[2 * OP_HASH_SIZE + 1];

	if (fdata->identity &&
	    strcmp(fdata->identity, op_hex(identity, usage->binary->info.identity, OP_HASH_SIZE)) !=
		    0)
		return refuse_build(usage->binary, op_fail("its code differs"));
	OP_EACH (routine, usage->binary->routines)
		for (int with_source = 0; with_source < 2; with_source++)
			op_map_put(&finder.by_name,
				   (uintptr_t)name_of(&finder.names, routine, with_source),
				   routine);
	OP_EACH (line, fdata->lines) {
		uint64_t from, to;

		OP_TRY(find_end(&finder, line->from, &from));
		OP_TRY(find_end(&finder, line->to, &to));
		if (from || to)
			op_flows_add(fdata->event ? &usage->samples : &usage->edges, from, to,
				     line->count);
	}
	op_flows_sort(&usage->samples);
	op_flows_sort(&usage->edges);
	return NULL;
}
