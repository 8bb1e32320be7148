#include "libpp/annotate/annotation.h"

#include "libimage/file/owner_access.h"

#include <fnmatch.h>

#define MOST_NOTES 10

struct op_error *op_annotation_init(struct op_annotation *annotation, struct op_profile *profile,
				    const struct op_columns *columns,
				    const struct op_annotation_options *options)
{
	*annotation = (struct op_annotation){ .profile = profile, .options = options };
	op_table_build(&annotation->images, profile, columns, OP_BY_IMAGE);
	op_table_build(&annotation->functions, profile, columns, OP_BY_IMAGE | OP_BY_SYMBOL);
	op_table_build(&annotation->addresses, profile, columns,
		       OP_BY_IMAGE | OP_BY_SYMBOL | OP_BY_ADDRESS);
	op_table_sort(&annotation->images, &(struct op_sort){ 0 });
	op_table_sort(&annotation->functions, &(struct op_sort){ 0 });
	OP_SORT_BY_KEY(annotation->addresses.lines);
	op_table_nest(&annotation->functions, &annotation->images);
	op_table_nest(&annotation->addresses, &annotation->functions);
	op_table_hide_below(&annotation->functions, options->threshold);
	return op_table_require_shown(&annotation->functions, options->threshold);
}

void op_annotation_deinit(struct op_annotation *annotation)
{
	op_table_deinit(&annotation->images);
	op_table_deinit(&annotation->functions);
	op_table_deinit(&annotation->addresses);
	op_table_deinit(&annotation->file_totals);
	op_table_deinit(&annotation->lines);
	OP_EACH (file, annotation->files)
		op_source_file_deinit(&file->source);
	free(annotation->files.at);
	free(annotation->file_index.slots);
	free(annotation->references.at);
	free(annotation->reference_index.slots);
	free(annotation->marks.at);
}

static uint32_t add_file(struct op_annotation *annotation, const char *path, uint32_t image)
{
	struct op_profile *profile = annotation->profile;
	OP_AUTO(op_source_place_deinit)
	struct op_source_place place =
		op_source_find(path, profile, image, &annotation->options->search);
	struct op_annotated_file file = { path, place.path && place.fd < 0,
					  profile->images.at[image].shown_as, .named_by = image };

	/* A header that is reached by way of several directories is still one file. */
	if (place.direct_path && *path == '/' && strstr(path, "/../"))
		file.path = op_strings_add(&profile->strings, place.direct_path);
	return OP_INTERN(annotation->file_index, annotation->files, &file,
			 offsetof(struct op_annotated_file, image));
}

uint32_t op_annotation_file(struct op_annotation *annotation, const char *path, uint32_t image)
{
	struct op_file_reference key = { op_strings_add(&annotation->profile->strings, path), image,
					 UINT32_MAX };
	uint32_t number = OP_INTERN(annotation->reference_index, annotation->references, &key,
				    offsetof(struct op_file_reference, file));
	struct op_file_reference *reference = &annotation->references.at[number];

	if (reference->file == UINT32_MAX)
		reference->file = add_file(annotation, key.path, image);
	return reference->file;
}

static void note_withheld(struct op_annotation *annotation, const struct op_source_place *place,
			  const struct op_profile_image *image)
{
	const struct op_notes *notes = annotation->profile->query->notes;
	OP_AUTO_FREE char *user = op_describe_user(place->withheld_from);

	if (annotation->withheld_count < MOST_NOTES)
		op_note(notes,
			"note: the source file %s of %s is not shown, because %s chose that path "
			"and "
			"cannot read the file; if you trust the binary, give the file's directory "
			"to "
			"opannotate or opreport with --search-dirs",
			place->path, image->info.path, user);
	if (annotation->withheld_count++ == MOST_NOTES)
		op_note(notes, "note: more source files are not shown, for the same reason");
}

bool op_annotation_is_newer(const struct op_annotation *annotation,
			    const struct op_annotated_file *file)
{
	uint64_t built_ns = annotation->profile->images.at[file->image].info.modified_wall_ns;

	return built_ns && file->source.modified_wall_ns > built_ns;
}

const struct op_source_file *op_annotation_source(struct op_annotation *annotation, uint32_t number)
{
	struct op_annotated_file *file = &annotation->files.at[number];
	const struct op_profile_image *image = &annotation->profile->images.at[file->image];

	if (!file->has_been_read) {
		file->has_been_read = true;
		OP_AUTO(op_source_place_deinit)
		struct op_source_place place =
			op_source_find(file->path, annotation->profile, file->named_by,
				       &annotation->options->search);

		op_source_file_read(&file->source, &place);
		if (place.path && place.fd < 0)
			note_withheld(annotation, &place, image);
		if (op_annotation_is_newer(annotation, file) && image->role == OP_SCRIPT_FUNCTION)
			op_note(annotation->profile->query->notes,
				"warning: %s has changed since the recording began, so its lines "
				"may have moved",
				file->source.path);
		else if (op_annotation_is_newer(annotation, file))
			op_note(annotation->profile->query->notes,
				"warning: %s is newer than the build of %s that was recorded, so "
				"its lines may have moved",
				file->source.path, image->info.path);
	}
	return file->source.path ? &file->source : NULL;
}

/* A pattern may match the whole path, any tail of it, or one directory in it. */
static bool lists_file(const struct op_list *patterns, const char *path)
{
	OP_EACH (pattern, *patterns) {
		if (!strcmp(*pattern, path) || !fnmatch(*pattern, path, FNM_LEADING_DIR))
			return true;
		for (const char *slash = path; (slash = strchr(slash, '/'));)
			if (!fnmatch(*pattern + (op_starts_with(*pattern, "./") ? 2 : 0), ++slash,
				     FNM_LEADING_DIR))
				return true;
	}
	return false;
}

static bool is_wanted(const struct op_annotation_options *options, const char *path)
{
	return (!options->include_files.len || lists_file(&options->include_files, path)) &&
	       !lists_file(&options->exclude_files, path);
}

static void add_cells(struct op_table *to, const struct op_line_key *key,
		      const struct op_table *from, const struct op_line *line)
{
	OP_EACH_CELL (cell, from, line)
		op_table_add(to, key, cell->column, cell->samples, cell->weight);
}

/* Adds a function's samples to the totals of their files and lines, and marks where it begins. */
static void add_function(struct op_annotation *annotation, const struct op_line *function)
{
	struct op_profile *profile = annotation->profile;
	struct op_location entry = op_profile_symbol_location(profile, function->key.symbol);
	const char *path = NULL;
	uint32_t file = 0, found_in = profile->symbols.at[function->key.symbol].found_in;
	bool is_script = profile->images.at[found_in].role == OP_SCRIPT_FUNCTION;

	OP_EACH_CHILD (sampled, &annotation->addresses, function) {
		struct op_location location =
			op_profile_location(profile, function->key.symbol, sampled->key.address);

		if (!location.file)
			continue;
		if (is_script && !entry.line) /* A script does not say where its functions begin. */
			entry.line = location.line;
		if (location.file != path)
			file = op_annotation_file(annotation, path = location.file, found_in);
		add_cells(&annotation->file_totals, &(struct op_line_key){ .other = file },
			  &annotation->addresses, sampled);
		if (location.line)
			add_cells(&annotation->lines,
				  &(struct op_line_key){ .address = location.line, .other = file },
				  &annotation->addresses, sampled);
	}
	if (entry.file && (entry.line || !is_script))
		OP_PUSH(annotation->marks, { op_annotation_file(annotation, entry.file, found_in),
					     entry.line, function });
}

static int compare_marks(const void *first, const void *second)
{
	const struct op_function_mark *a = first, *b = second;

	return a->file != b->file   ? OP_COMPARE(a->file, b->file)
	       : a->line != b->line ? OP_COMPARE(a->line, b->line)
				    : OP_COMPARE(a->function, b->function);
}

/* While files are sorted, each one's `parent` holds the rank of its image. */
static int compare_files(const void *first, const void *second)
{
	const struct op_line *a = first, *b = second;

	if (a->parent != b->parent)
		return OP_COMPARE(a->parent, b->parent);
	return a->weight != b->weight ? OP_COMPARE(b->weight, a->weight)
				      : OP_COMPARE(a->key.other, b->key.other);
}

/* Returns what keeps an image from being shown in full, or NULL. The caller frees it. */
static char *why_no_source(struct op_annotation *annotation, const struct op_line *image)
{
	struct op_image *opened = op_profile_open_image(annotation->profile, image->key.image);
	uint32_t kind = annotation->profile->images.at[image->key.image].info.kind;
	const char *missing = NULL;
	size_t missing_count = 0;

	if (annotation->profile->images.at[image->key.image].role == OP_REASON_MARKER)
		return op_strdup("a wait is on no line; opreport --tree shows who waited");
	bool is_script =
		annotation->profile->images.at[image->key.image].role == OP_SCRIPT_FUNCTION;

	const char *path = annotation->profile->images.at[image->key.image].info.path;

	if (is_script && (strchr("[<(", *path) || op_starts_with(path, "node:")))
		return op_strdup("its code did not come from a file");
	if (!is_script && !op_image_has_lines(opened) && op_image_code_problem(opened))
		return op_strdup(op_image_code_problem(opened));
	if (!is_script && !op_image_has_lines(opened))
		return op_strdup(kind == OP_IMAGE_KERNEL
					 ? "no line information; record with --vmlinux=FILE, or "
					   "install the kernel's debug package"
				 : kind == OP_IMAGE_ELF ? "no line information; build it with -g, "
							  "or install its debug package"
							: "no line information");
	OP_EACH (total, annotation->file_totals.lines) {
		const struct op_annotated_file *file = &annotation->files.at[total->key.other];

		if (file->image == image->key.image && file->has_been_read && !file->source.path &&
		    !file->is_withheld && !missing_count++)
			missing = file->path;
	}
	if (missing_count > 1)
		return op_format("%zu source files were not found, such as %s; give their "
				 "directory with --search-dirs",
				 missing_count, missing);
	return missing ? op_format("the source file %s was not found; give its directory with "
				   "--search-dirs",
				   missing)
		       : NULL;
}

static void explain_images(struct op_annotation *annotation)
{
	const struct op_notes *notes = annotation->profile->query->notes;
	size_t count = 0;

	OP_EACH (image, annotation->images.lines) {
		OP_AUTO_FREE char *lack = image->hidden ? NULL : why_no_source(annotation, image);
		bool is_wait =
			annotation->profile->images.at[image->key.image].role == OP_REASON_MARKER;

		if (lack && count++ < MOST_NOTES)
			op_note(notes, "note: %s (%" PRIu64 " %s): %s",
				op_profile_image_name(annotation->profile, image->key.image, true),
				image->samples + image->other_samples,
				is_wait ? "microseconds" : "samples", lack);
	}
	if (count > MOST_NOTES)
		op_note(notes,
			"note: %zu images with fewer samples lack source too; name one to see why",
			count - MOST_NOTES);
}

struct op_error *op_annotation_find_lines(struct op_annotation *annotation)
{
	struct op_table blank = { .profile = annotation->profile,
				  .columns = annotation->images.columns,
				  .by = OP_BY_OTHER };
	OP_AUTO_FREE uint32_t *rank = op_alloc(annotation->profile->images.len, sizeof *rank);
	size_t wanted = 0, found = 0;

	annotation->file_totals = annotation->lines = blank;
	OP_EACH (image, annotation->images.lines) {
		rank[image->key.image] = (uint32_t)(image - annotation->images.lines.at);
		image->hidden = true;
		OP_EACH_CHILD (function, &annotation->functions, image) {
			op_progress(annotation->profile->query, "finding source lines",
				    (size_t)(function - annotation->functions.lines.at),
				    annotation->functions.lines.len);
			image->hidden &= function->hidden;
			if (!function->hidden)
				add_function(annotation, function);
		}
	}
	op_progress(annotation->profile->query, "", 0, 0);
	op_table_finish(&annotation->file_totals);
	op_table_finish(&annotation->lines);
	OP_EACH (total, annotation->file_totals.lines)
		total->parent = rank[annotation->files.at[total->key.other].image];
	OP_SORT(annotation->file_totals.lines, compare_files);
	OP_EACH (total, annotation->file_totals.lines) {
		bool is_listed =
			is_wanted(annotation->options, annotation->files.at[total->key.other].path);

		total->hidden = !is_listed || !op_annotation_source(annotation, total->key.other);
		wanted += is_listed;
		found += !total->hidden;
	}
	OP_SORT_BY_KEY(annotation->lines.lines);
	op_table_nest(&annotation->lines, &annotation->file_totals);
	OP_SORT(annotation->marks, compare_marks);
	explain_images(annotation);
	if (annotation->file_totals.lines.len && !wanted)
		return op_remedy(
			op_fail("the patterns of %s leave no file",
				annotation->options->include_files.len ? "--include-file"
								       : "--exclude-file"),
			"the hottest file is %s",
			annotation->files.at[annotation->file_totals.lines.at->key.other].path);
	return found ? NULL
		     : op_remedy(op_fail("no source was found for any sample"),
				 "see the notes above; where only the source is missing, use "
				 "--assembly");
}
