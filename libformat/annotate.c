/* Walks the source files or the functions of a profile, and tells a style what to list. */
#include "libformat/annotate.h"

#include "libpp/annotate/bodies.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

/* In assembly, at most this many source lines precede an instruction, counting its own line. */
#define MOST_LEADING_LINES 4

static void add_cells(struct op_cell *cells, const struct op_table *table,
		      const struct op_line *line)
{
	OP_EACH_CELL (cell, table, line) {
		cells[cell->column].samples += cell->samples;
		cells[cell->column].weight += cell->weight;
	}
}

/*
 * Decides which lines --context keeps. A position is a line number in a source file, or an
 * instruction's index in a function.
 */
struct context_filter {
	OP_VEC(uint64_t) sampled; /* The positions that have samples, in ascending order. */
	bool in_gap;		  /* The previous position was left out. */
};

/* Returns whether to list the position, and tells the style where a gap begins. */
static bool shows(struct op_listing *listing, struct context_filter *filter, uint64_t position)
{
	uint32_t context = listing->request->context;
	size_t count = OP_COUNT_UP_TO(filter->sampled, position + context);
	bool shown =
		context == OP_ALL_LINES || (count && filter->sampled.at &&
					    filter->sampled.at[count - 1] + context >= position);

	if (!shown && !filter->in_gap)
		listing->style->gap(listing);
	filter->in_gap = !shown;
	return shown;
}

static void list_file(struct op_listing *listing, const struct op_line *total)
{
	struct op_annotation *annotation = &listing->annotation;
	uint32_t file = total->key.other;
	const struct op_source_file *source = op_annotation_source(annotation, file);
	const struct op_line *next = annotation->lines.lines.at + total->first_child,
			     *end = next + total->child_count;
	const struct op_function_mark *mark = annotation->marks.at,
				      *marks_end = mark ? mark + annotation->marks.len : NULL;
	OP_AUTO_FREE struct op_cell *cells = op_alloc(listing->columns.len, sizeof *cells);
	OP_AUTO_FREE struct context_filter filter = { 0 };

	OP_EACH_CHILD (line, &annotation->lines, total)
		OP_PUSH(filter.sampled, line->key.address);
	while (mark != marks_end && mark->file < file)
		mark++;
	listing->style->begin_file(listing, total);
	for (uint32_t number = 1; number <= op_source_line_count(source); number++) {
		struct op_source_row row = { file,  number, op_source_line(source, number),
					     cells, mark,   0 };

		memset(cells, 0, listing->columns.len * sizeof *cells);
		if (next < end && next->key.address == number)
			add_cells(cells, &annotation->lines, next++);
		for (; mark != marks_end && mark->file == file && mark->line == number; mark++)
			row.mark_count++;
		if (row.mark_count)
			filter.in_gap = false;
		if (row.mark_count || shows(listing, &filter, number))
			listing->style->source_line(listing, &row);
	}
	listing->style->end_part(listing);
	if (next < end)
		op_note(annotation->profile->query->notes,
			"warning: %s has samples at line %" PRIu64
			", past its end; it is not the file that was compiled",
			source->path, next->key.address);
}

/*
 * Replaces an existing file only if it starts with `signature`, so no source file is overwritten.
 */
static struct op_error *create_output(const char *top, const char *recorded_path,
				      const char *signature, FILE **out)
{
	OP_AUTO_FREE char *name = NULL;
	OP_AUTO_CLOSE int dir = op_make_parent_beneath(top, recorded_path, &name);
	size_t size = strlen(signature);
	OP_AUTO_FREE char *start = op_alloc(size, 1);

	if (dir < 0)
		return op_fail_errno("cannot create its directory");
	OP_AUTO_CLOSE int fd = op_open_regular(dir, name, O_NOFOLLOW);

	if (fd >= 0 && op_read_at(fd, start, size, 0) && !memcmp(start, signature, size))
		unlinkat(dir, name, 0);
	op_close_at(&fd);
	fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0 && errno == EEXIST)
		return op_fail("a file that is no annotation is already there");
	*out = fd < 0 ? NULL : fdopen(op_take_fd(&fd), "w");
	return *out ? NULL : op_fail_errno("cannot create it");
}

static struct op_error *list_file_apart(struct op_listing *listing, const struct op_line *total)
{
	const char *path = listing->annotation.files.at[total->key.other].path,
		   *top = listing->request->output_dir;
	struct op_error *err = create_output(top, path, listing->style->signature, &listing->out);

	if (!err) {
		listing->style->begin(listing);
		list_file(listing, total);
		listing->style->end(listing);
		bool failed = ferror(listing->out);

		err = fclose(listing->out) || failed ? op_fail_errno("cannot write it") : NULL;
	}
	return op_remedy(op_wrap(err, "%s/%s", top, path + (*path == '/')),
			 "choose an empty --output-dir with room to spare");
}

static struct op_error *list_source(struct op_listing *listing)
{
	const char *output_dir = listing->request->output_dir;

	OP_TRY(op_annotation_find_lines(&listing->annotation));
	if (output_dir)
		OP_TRY(op_remedy(op_make_dirs(output_dir, 0777), "choose another --output-dir"));
	else
		listing->style->begin(listing);
	OP_EACH (total, listing->annotation.file_totals.lines) {
		if (!total->hidden && output_dir)
			OP_TRY(list_file_apart(listing, total));
		else if (!total->hidden)
			list_file(listing, total);
	}
	if (!output_dir)
		listing->style->end(listing);
	return NULL;
}

struct function_walk {
	struct op_listing *listing;
	const struct op_line *function;
	const struct op_line *next, *end; /* The sampled addresses that are still to come. */
	struct op_cell *cells;
	struct context_filter filter;
	uint64_t position;
	struct op_location shown; /* The source line that was listed last. */
	struct op_map highest;	  /* Maps a file to its highest line listed so far. */
};

/* Moves past the instruction's samples and returns whether it had any. `cells` may be NULL. */
static bool take_samples(struct function_walk *walk, const struct op_instruction *instruction,
			 struct op_cell *cells)
{
	const struct op_line *first = walk->next;

	for (; walk->next < walk->end &&
	       walk->next->key.address < instruction->address + instruction->size;
	     walk->next++)
		if (cells && walk->next->key.address >= instruction->address)
			add_cells(cells, &walk->listing->annotation.addresses, walk->next);
	return walk->next != first;
}

static void note_sampled(void *context, const struct op_instruction *instruction)
{
	struct function_walk *walk = context;

	if (take_samples(walk, instruction, NULL))
		OP_PUSH(walk->filter.sampled, walk->position);
	walk->position++;
}

/* Lists a source line, after the few lines above it that have not been listed yet. */
static void list_source_for(struct function_walk *walk, struct op_location location)
{
	struct op_listing *listing = walk->listing;
	uint32_t file = op_annotation_file(
		&listing->annotation, location.file,
		listing->annotation.profile->symbols.at[walk->function->key.symbol].found_in);
	const struct op_source_file *source = op_annotation_source(&listing->annotation, file);
	uint32_t *highest = op_map_get(&walk->highest, file);

	if (!highest)
		op_map_put(&walk->highest, file, highest = OP_NEW(uint32_t));
	uint32_t first =
		OP_MAX(*highest, location.line - OP_MIN(location.line, MOST_LEADING_LINES)) + 1;

	for (uint32_t number = OP_MIN(first, location.line);
	     source && number <= location.line && number <= op_source_line_count(source); number++)
		listing->style->source_line(listing,
					    &(struct op_source_row){ file, number,
								     op_source_line(source, number),
								     .cells = NULL });
	*highest = OP_MAX(*highest, location.line);
	walk->shown = location;
}

static void list_instruction(void *context, const struct op_instruction *instruction)
{
	struct function_walk *walk = context;
	struct op_listing *listing = walk->listing;
	struct op_location location = { 0 };

	memset(walk->cells, 0, listing->columns.len * sizeof *walk->cells);
	take_samples(walk, instruction, walk->cells);
	if (!shows(listing, &walk->filter, walk->position++))
		return;
	if (listing->request->source)
		location = op_profile_location(listing->annotation.profile,
					       walk->function->key.symbol, instruction->address);
	if (location.file &&
	    (location.file != walk->shown.file || location.line != walk->shown.line))
		list_source_for(walk, location);
	listing->style->instruction(listing, instruction, walk->cells, location);
}

/* Returns false if the function's code cannot be disassembled. */
static bool list_function(struct op_listing *listing, const struct op_line *function,
			  bool *has_begun)
{
	struct op_profile *profile = listing->annotation.profile;
	const struct op_profile_symbol *symbol = &profile->symbols.at[function->key.symbol];
	struct op_image *image = op_profile_open_image(profile, symbol->found_in);
	struct op_place place = op_profile_place(profile, symbol->found_in, symbol->found_at);
	struct op_code code = op_image_code(image, place);
	const struct op_line *first =
		listing->annotation.addresses.lines.at + function->first_child;
	struct function_walk walk = { listing, function, first, first + function->child_count,
				      .position = 0 };
	struct op_disassembly how = { listing->request->disassembler_options,
				      profile->query->naming.demangle, note_sampled, &walk };

	if (!op_code_format(&code))
		return false;
	if (!*has_begun)
		listing->style->begin(listing);
	*has_begun = true;
	if (listing->request->context != OP_ALL_LINES)
		op_disassemble(image, place, &how);
	walk.next = first;
	walk.position = 0;
	walk.cells = op_alloc(listing->columns.len, sizeof *walk.cells);
	how.visit = list_instruction;
	listing->style->begin_function(listing, function, &code);
	op_disassemble(image, place, &how);
	listing->style->end_part(listing);
	free(walk.cells);
	free(walk.filter.sampled.at);
	op_map_destroy(&walk.highest, free);
	return true;
}

static struct op_error *list_assembly(struct op_listing *listing)
{
	struct op_annotation *annotation = &listing->annotation;
	struct op_profile *profile = annotation->profile;
	bool has_begun = false;

	OP_EACH (image, annotation->images.lines) {
		uint64_t left_out = 0;

		OP_EACH_CHILD (function, &annotation->functions, image)
			if (!function->hidden && !list_function(listing, function, &has_begun))
				left_out += function->samples + function->other_samples;
		if (left_out)
			op_note(profile->query->notes,
				"note: %s: no code for %" PRIu64 " samples: %s",
				op_profile_image_name(profile, image->key.image, true), left_out,
				op_why_no_code(profile, image->key.image));
	}
	if (!has_begun)
		return op_remedy(op_fail("no code was found for any sample"),
				 "see the notes above");
	listing->style->end(listing);
	return NULL;
}

struct op_error *op_write_annotation(const struct op_annotate *request)
{
	struct op_profile *profile = request->profile;
	struct op_listing listing = { request, .style = request->style, .out = request->out };

	op_columns_init(&listing.columns, profile,
			op_columns_readable_axes(profile, profile->query->notes));
	struct op_error *err = op_annotation_init(&listing.annotation, profile, &listing.columns,
						  &request->options);

	if (!err)
		err = request->assembly ? list_assembly(&listing) : list_source(&listing);
	op_annotation_deinit(&listing.annotation);
	op_columns_deinit(&listing.columns);
	return err;
}
