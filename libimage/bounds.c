#include "libimage/bounds.h"

#include "libdb/images/kept.h"
#include "libdb/images/names.h"
#include "libimage/jit_log.h"

/* The first place that was met in one of a JIT's functions, or at one address that has no name. */
struct first_place {
	uint64_t key;
	struct op_code_place place;
};

/* What is known of one file in images/. */
struct bounds {
	struct op_function_ranges ranges;
	struct op_jit_log jit;
	OP_VEC(struct first_place) firsts;
	struct op_index first_index;
};

struct finder {
	struct op_function_finder base;
	int images_dir;
	struct op_map by_name;
};

static void read_symbol_list(int images_dir, const char *name, struct bounds *bounds)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };

	if (op_failed(op_kept_read_symbols(images_dir, name, &text)))
		return;
	char *rest = op_buffer_text(&text);

	for (char *line; (line = op_next_line(&rest));) {
		uint64_t start = op_take_hex(&line), size = op_take_hex(&line);

		if (*line && start + size <= UINT32_MAX &&
		    (!bounds->ranges.len || start >= bounds->ranges.at[bounds->ranges.len - 1].end))
			OP_PUSH(bounds->ranges, { (uint32_t)start, (uint32_t)(start + size) });
	}
}

static void read_jit_log(int images_dir, const char *name, struct bounds *bounds)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	bool is_whole;

	op_failed(op_kept_read_log(images_dir, name, &bytes, &is_whole));
	op_jit_log_parse(&bounds->jit, op_buffer_cursor(&bytes));
	bounds->jit.is_cut = !is_whole;
}

static struct bounds *bounds_of(struct finder *finder, const struct op_image_info *image)
{
	uint64_t key = op_hash_bytes(image->kept, strlen(image->kept));
	struct bounds *bounds = op_map_get(&finder->by_name, key);

	if (bounds)
		return bounds;
	op_map_put(&finder->by_name, key, bounds = OP_NEW(struct bounds));
	if (image->kind == OP_IMAGE_JIT)
		read_jit_log(finder->images_dir, image->kept, bounds);
	else if (image->kind == OP_IMAGE_ELF)
		op_failed(op_function_ranges_read(finder->images_dir, image, &bounds->ranges));
	else
		read_symbol_list(finder->images_dir, image->kept, bounds);
	return bounds;
}

/*
 * A place that has no name yet stands only for its own address, because a map that is written when
 * the process ends may still name it. One whose address was changing hands stays as it is.
 */
static bool find_in_jit(struct bounds *bounds, struct op_code_place *place)
{
	struct op_place at = { place->offset, place->base_ns };
	enum op_unnamed why = OP_NAMED;
	const struct op_jit_function *function = op_jit_log_find(&bounds->jit, at, &why);
	struct first_place first = { function ? (uintptr_t)function->name | 1ULL << 63
					      : op_jit_address(at),
				     *place };

	if (!function && why != OP_UNNAMED_NO_JIT_MAP)
		return false;
	uint32_t number = OP_INTERN(bounds->first_index, bounds->firsts, &first, sizeof first.key);

	if (bounds->firsts.at)
		*place = bounds->firsts.at[number].place;
	return true;
}

static bool find(struct op_function_finder *base, const struct op_image_info *image,
		 struct op_code_place *place)
{
	if (!*image->kept)
		return false;
	struct bounds *bounds = bounds_of((struct finder *)base, image);
	const struct op_function_range *range =
		op_function_ranges_find(&bounds->ranges, place->offset);

	if (image->kind == OP_IMAGE_JIT)
		return find_in_jit(bounds, place);
	if (range)
		place->offset = range->start;
	return range;
}

static void free_bounds(void *value)
{
	struct bounds *bounds = value;

	free(bounds->ranges.at);
	op_jit_log_deinit(&bounds->jit);
	free(bounds->firsts.at);
	free(bounds->first_index.slots);
	free(bounds);
}

static void free_finder(struct op_function_finder *base)
{
	op_map_destroy(&((struct finder *)base)->by_name, free_bounds);
	free(base);
}

struct op_function_finder *op_bounds_finder_new(int images_dir)
{
	struct finder *finder = OP_NEW(struct finder);

	*finder = (struct finder){ { find, free_finder }, .images_dir = images_dir };
	return &finder->base;
}

struct op_error *op_tidy_by_function(struct op_tidying *tidying)
{
	tidying->new_finder = op_bounds_finder_new;
	return op_tidy(tidying);
}
