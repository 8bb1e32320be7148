/* Questions about a loaded profile. */
#include "libpp/load/sources.h"

#include "libutil/clock.h"

#include <unistd.h>

void op_profile_free(struct op_profile *profile)
{
	if (!profile)
		return;
	OP_EACH (symbol, profile->symbols)
		free(symbol->shown);
	OP_EACH (image, profile->images)
		op_image_close(image->opened);
	OP_EACH (source, profile->sources)
		op_source_free(*source);
	op_list_deinit(&profile->damage);
	op_strings_deinit(&profile->strings);
	free(profile->sources.at);
	free(profile->events.at);
	free(profile->coverage.gaps.at);
	free(profile->coverage.steps_back.at);
	free(profile->intervals.at);
	free(profile->images.at);
	free(profile->contexts.at);
	free(profile->nodes.at);
	free(profile->rows.at);
	free(profile->symbols.at);
	free(profile->symbol_index.slots);
	op_spans_deinit(&profile->spans);
	free(profile->frames.at);
	free(profile->row_frames);
	free(profile);
}

void op_profile_free_at(struct op_profile **profile)
{
	op_profile_free(*profile);
}

struct op_image *op_profile_open_image(struct op_profile *profile, uint32_t image)
{
	struct op_profile_image *owner = &profile->images.at[profile->images.at[image].opened_as];

	struct op_image_info nothing = {
		OP_IMAGE_UNNAMED, owner->info.path, "", owner->info.problem, "", .owner_uid = 0
	};

	if (!owner->opened && profile->is_named)
		owner->opened = op_image_open(&nothing, &profile->nowhere);
	if (!owner->opened)
		owner->opened = op_image_open(&owner->info, &owner->source->search);
	return owner->opened;
}

struct op_place op_profile_place(const struct op_profile *profile, uint32_t image, uint64_t offset)
{
	return (struct op_place){ offset, profile->images.at[image].info.base_ns };
}

const char *op_profile_image_name(struct op_profile *profile, uint32_t image, bool whole_path)
{
	const char *path = profile->images.at[image].info.path;

	return whole_path ? path : op_base_name(path);
}

const char *op_profile_symbol_name(struct op_profile *profile, uint32_t number)
{
	static const char *const stand_ins[OP_UNNAMED_COUNT] = {
		[OP_UNNAMED_NO_SYMBOL] = "[unnamed: no symbol]",
		[OP_UNNAMED_NO_FILE] = "[unnamed: no file]",
		[OP_UNNAMED_NO_JIT_MAP] = "[unnamed: no JIT map entry]",
		[OP_UNNAMED_REUSED] = "[unnamed: address reused]",
		[OP_UNNAMED_UNMAPPED] = "[unmapped]",
	};
	struct op_profile_symbol *symbol = &profile->symbols.at[number];

	if (symbol->shown)
		return symbol->shown;
	if (symbol->is.name)
		symbol->shown = op_demangle(symbol->is.name, profile->query->naming.demangle);
	else if (symbol->is.unnamed == OP_UNNAMED_STRIPPED)
		symbol->shown = op_format("%s+0x%" PRIx64,
					  op_profile_image_name(profile, symbol->image, false),
					  symbol->is.start);
	else
		symbol->shown = op_strdup(stand_ins[symbol->is.unnamed]);
	return symbol->shown;
}

struct op_location op_profile_location(struct op_profile *profile, uint32_t number,
				       uint64_t address)
{
	const struct op_profile_symbol *symbol = &profile->symbols.at[number];

	return op_image_location(op_profile_open_image(profile, symbol->found_in),
				 op_profile_place(profile, symbol->found_in, symbol->found_at),
				 address);
}

struct op_location op_profile_symbol_location(struct op_profile *profile, uint32_t number)
{
	const struct op_profile_symbol *symbol = &profile->symbols.at[number];

	if (symbol->is_inlined || symbol->is.start == symbol->is.end)
		return symbol->declared;
	return op_image_entry_location(
		op_profile_open_image(profile, symbol->found_in),
		op_profile_place(profile, symbol->found_in, symbol->found_at));
}

const char *op_cgroup_name(const char *cgroup)
{
	return *cgroup ? cgroup : "[unknown]";
}

uint64_t op_profile_event_count(const struct op_profile *profile, uint32_t number)
{
	const struct op_profile_event *event = &profile->events.at[number];

	if (event->info.count)
		return event->info.count;
	return event->info.period ? event->info.period : event->weight / OP_MAX(event->samples, 1);
}

char *op_profile_event_description(const struct op_profile *profile, uint32_t number)
{
	const struct op_event_info *event = &profile->events.at[number].info;
	const char *scope = event->kernel == event->user ? ""
			    : event->user		 ? ", user code only"
							 : ", kernel code only";

	if (!*event->stand_in)
		return op_format("%s%s", event->description, scope);
	if (!event->period)
		return op_format("no hardware counter: %s stands in%s", event->stand_in, scope);
	return op_format("no hardware counter: %s stands in, every %" PRIu64 " %s%s",
			 event->stand_in, event->period, op_unit_name(event->unit), scope);
}

bool op_is_runtime(const char *path)
{
	static const char *const prefixes[] = { "libc.so",   "libc-2", "libpthread",
						"libstdc++", "libc++", "ld-musl" };

	for (size_t i = 0; i < OP_LEN(prefixes); i++)
		if (op_starts_with(op_base_name(path), prefixes[i]))
			return true;
	return false;
}

struct op_narrowing op_profile_narrow(struct op_profile *profile)
{
	struct op_narrowing whole = { profile, profile->rows, profile->row_frames };

	profile->rows = (struct op_profile_rows){ 0 };
	profile->row_frames = op_alloc(whole.rows.len, sizeof *profile->row_frames);
	return whole;
}

void op_profile_keep_row(const struct op_narrowing *whole, size_t row, uint32_t frame)
{
	whole->profile->row_frames[whole->profile->rows.len] = frame;
	OP_PUSH(whole->profile->rows, whole->rows.at[row]);
}

void op_profile_widen(struct op_narrowing *whole)
{
	free(whole->profile->rows.at);
	free(whole->profile->row_frames);
	whole->profile->rows = whole->rows;
	whole->profile->row_frames = whole->row_frames;
}

const struct op_node *op_sleeper_of(const struct op_node *nodes, uint32_t number,
				    const struct op_image_info *(*image_of)(const void *context,
									    uint32_t image),
				    const void *context)
{
	const struct op_node *in_runtime = NULL;

	for (; number; number = nodes[number - 1].parent) {
		const struct op_node *node = &nodes[number - 1];
		const struct op_image_info *image = image_of(context, node->image);

		if (!image || image->kind == OP_IMAGE_TRUNCATED)
			break;
		if (image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE)
			continue;
		if (!op_is_runtime(image->path))
			return node;
		in_runtime = in_runtime ? in_runtime : node;
	}
	return in_runtime;
}
