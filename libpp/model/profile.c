/* Answers questions about a loaded profile, narrows it to some rows, and frees it. */
#include "libpp/model/profile.h"

#include "libpp/query/resources.h"
#include "libutil/clock.h"

#include <unistd.h>

static void free_source(struct op_source *source)
{
	op_search_deinit(&source->search);
	op_session_close(&source->session);
	op_list_deinit(&source->sets);
	free(source->archive);
	free(source);
}

void op_profile_free(struct op_profile *profile)
{
	if (!profile)
		return;
	OP_EACH (symbol, profile->symbols)
		free(symbol->shown);
	OP_EACH (image, profile->images)
		op_image_close(image->opened);
	OP_EACH (source, profile->sources)
		free_source(*source);
	op_history_deinit(&profile->history);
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

	struct op_image_info without_file = {
		OP_IMAGE_UNNAMED, owner->info.path, "", owner->info.problem, "", .owner_uid = 0
	};

	if (!owner->opened && profile->is_named)
		owner->opened = op_image_open(&without_file, &profile->nowhere);
	if (!owner->opened)
		owner->opened = op_image_open(&owner->info, &owner->source->search);
	return owner->opened;
}

struct op_place op_profile_place(const struct op_profile *profile, uint32_t image, uint64_t offset)
{
	return (struct op_place){ offset, profile->images.at[image].info.base_ns };
}

uint64_t op_profile_address(struct op_profile *profile, uint32_t image, uint64_t offset)
{
	if (profile->images.at[image].role == OP_WHOLE_FUNCTIONS)
		return OP_NO_ADDRESS;
	return op_image_address(op_profile_open_image(profile, image),
				op_profile_place(profile, image, offset));
}

const char *op_profile_image_name(struct op_profile *profile, uint32_t image, bool whole_path)
{
	const char *path = profile->images.at[image].info.path;

	return whole_path ? path : op_base_name(path);
}

/* Static functions that share a name are told apart by their files, as in "work (a.c)". */
static char *spell(struct op_profile *profile, struct op_profile_symbol *symbol)
{
	enum op_demangle how = profile->query->naming.demangle;
	enum op_image_role role = profile->images.at[symbol->found_in].role;

	if (role != OP_NATIVE_CODE && role != OP_WHOLE_FUNCTIONS)
		return op_demangle(symbol->is.name, how);
	struct op_image *image = op_profile_open_image(profile, symbol->found_in);
	const char *source =
		symbol->is_inlined ? NULL : op_image_source_of(image, symbol->is.start);
	OP_AUTO_FREE char *name = op_image_spell(image, symbol->is.name, how);

	symbol->label_size = source ? (uint32_t)(strlen(source) + strlen(" ()")) : 0;
	return source ? op_format("%s (%s)", name, source) : op_strdup(name);
}

const char *op_profile_symbol_name(struct op_profile *profile, uint32_t number)
{
	static const char *const placeholders[OP_UNNAMED_COUNT] = {
		[OP_UNNAMED_NO_SYMBOL] = "[unnamed: no symbol]",
		[OP_UNNAMED_NO_FILE] = "[unnamed: no file]",
		[OP_UNNAMED_NO_JIT_MAP] = "[unnamed: no JIT map entry]",
		[OP_UNNAMED_REUSED] = "[unnamed: address reused]",
		[OP_UNNAMED_UNMAPPED] = "[unmapped]",
	};
	struct op_profile_symbol *symbol = &profile->symbols.at[number];

	if (symbol->shown)
		return symbol->shown;
	if (profile->images.at[symbol->found_in].role == OP_SCRIPT_FUNCTION)
		symbol->shown = op_strdup(symbol->is.name);
	else if (symbol->is.name)
		symbol->shown = spell(profile, symbol);
	else if (symbol->is.unnamed == OP_UNNAMED_STRIPPED)
		symbol->shown = op_format("%s+0x%" PRIx64,
					  op_profile_image_name(profile, symbol->image, false),
					  symbol->is.start);
	else
		symbol->shown = op_strdup(placeholders[symbol->is.unnamed]);
	return symbol->shown;
}

struct op_location op_profile_location(struct op_profile *profile, uint32_t number,
				       uint64_t address)
{
	const struct op_profile_symbol *symbol = &profile->symbols.at[number];

	if (address == OP_NO_ADDRESS)
		return (struct op_location){ 0 };
	if (profile->images.at[symbol->found_in].role == OP_SCRIPT_FUNCTION)
		return (struct op_location){ symbol->declared.file, (uint32_t)address };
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

const char *op_group_name(const char *group)
{
	return *group ? group : OP_UNKNOWN_NAME;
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

/*
 * Returns the node that a row with a reason is charged to, or 0. It must be the frame that
 * `op_waiting_frame` chooses in a stored stack.
 */
static uint32_t blamed_node(const struct op_profile *profile, const struct op_profile_row *row)
{
	enum op_reason reason = profile->contexts.at[row->context].reason;
	enum op_wait_rank best_rank = OP_RANK_KERNEL;
	uint32_t best = 0;

	if (!reason || op_is_charged_to_marker(reason))
		return 0;
	for (uint32_t number = row->caller; number && best_rank < OP_RANK_SCRIPT;
	     number = profile->nodes.at[number - 1].parent) {
		const struct op_profile_image *image =
			&profile->images.at[profile->nodes.at[number - 1].image];
		enum op_wait_rank rank =
			op_wait_rank_of(image->role == OP_SCRIPT_FUNCTION ? NULL : &image->info);

		if (image->role == OP_CUT_MARKER || image->role == OP_GAP_MARKER ||
		    image->info.kind == OP_IMAGE_DAMAGED)
			break;
		if (rank > best_rank) {
			best_rank = rank;
			best = number;
		}
	}
	return best;
}

uint32_t op_profile_flat_symbol(struct op_profile *profile, const struct op_profile_row *row)
{
	uint32_t number = blamed_node(profile, row);

	if (!number)
		return row->symbol;
	const struct op_profile_node *node = &profile->nodes.at[number - 1];

	return op_profile_span_at(profile, node->image, node->offset)->symbol;
}

void op_profile_end_stacks_at_blame(struct op_profile *profile)
{
	OP_EACH (row, profile->rows) {
		uint32_t number = blamed_node(profile, row);
		uint32_t *frame = &profile->row_frames[row - profile->rows.at];

		for (uint32_t left = 0; number && left != number;) {
			const struct op_profile_node *node =
				&profile->nodes.at[(left = row->caller) - 1];

			*frame = profile->frames.at[*frame - 1].parent;
			row->offset = node->offset;
			row->image = node->image;
			row->caller = node->parent;
			row->symbol = profile->frames.at[*frame - 1].symbol;
		}
	}
}
