#include "libdb/segment/functions.h"

#include "libutil/intern.h"

#define CACHE_SLOTS 32768 /* A search of the bounds costs ten times as much as a hit here. */

struct cached {
	uint64_t offset;
	uint32_t code;	  /* As `op_code_id_bits` gives it. */
	uint32_t segment; /* The count of segments when it was filled, from 1. */
	struct op_function_frame frame;
};

/* An entry that was added for a JIT's image at another base time. */
struct added_image {
	uint64_t local, base_ns;
};

struct op_functions {
	struct op_function_finder *finder;
	const struct op_tables *in;
	struct op_tables *out;
	uint32_t segments;
	OP_VEC(uint64_t) image_hashes;
	OP_VEC(struct added_image) added;
	struct op_index added_index;
	struct cached cache[CACHE_SLOTS];
};

struct op_functions *op_functions_new(struct op_function_finder *finder)
{
	struct op_functions *functions = OP_NEW(struct op_functions);

	functions->finder = finder;
	return functions;
}

void op_functions_free(struct op_functions *functions)
{
	if (functions->finder)
		functions->finder->free(functions->finder);
	free(functions->image_hashes.at);
	free(functions->added.at);
	free(functions->added_index.slots);
	free(functions);
}

static uint64_t hash_texts(const char *a, const char *b)
{
	return op_mix(op_hash_bytes(a, strlen(a)), ~op_hash_bytes(b, strlen(b)) * 3);
}

void op_functions_begin(struct op_functions *functions, const struct op_tables *in,
			struct op_tables *out)
{
	functions->in = in;
	functions->out = out;
	functions->segments++;
	functions->image_hashes.len = functions->added.len = 0;
	op_index_clear(&functions->added_index);
	OP_EACH (image, in->images)
		OP_PUSH(functions->image_hashes, hash_texts(image->path, image->kept));
}

/* The entry for the segment's image `local`, but with this base time. */
static uint32_t image_at(struct op_functions *functions, uint32_t local, uint64_t base_ns)
{
	struct op_image_info image = functions->in->images.at[local];
	struct added_image key = { local, base_ns };

	if (image.base_ns == base_ns)
		return local;
	size_t number = functions->in->images.len +
			OP_INTERN(functions->added_index, functions->added, &key, sizeof key);

	image.base_ns = base_ns;
	if (number == functions->out->images.len)
		OP_PUSH(functions->out->images, image);
	return (uint32_t)number;
}

static struct op_function_frame find(struct op_functions *functions, struct op_code_id code,
				     uint64_t offset)
{
	const struct op_image_info *image = op_image_of(functions->in, code);

	if (code.type == OP_FRAME_SCRIPT && op_code_id_fits(functions->in, code)) {
		const struct op_function_info *function = &functions->in->functions.at[code.number];

		return (struct op_function_frame){ hash_texts(function->name, function->file), 0,
						   code };
	}
	if (!image)
		return (struct op_function_frame){ .code.type = op_code_id_fits(functions->in, code)
									? code.type
									: OP_FRAME_LOST };
	struct op_code_place place = { offset, image->base_ns };
	/*
	 * The place that stands for a JIT's function is the first that a finder meets, so it
	 * varies.
	 */
	bool is_settled = code.type == OP_FRAME_FUNCTION && image->kind != OP_IMAGE_JIT;

	if (!is_settled && functions->finder &&
	    functions->finder->find(functions->finder, image, &place))
		code.type = OP_FRAME_FUNCTION;
	uint64_t hash = op_mix(op_mix(functions->image_hashes.at[code.number], place.base_ns),
			       place.offset);

	code.number = image_at(functions, code.number, place.base_ns);
	return (struct op_function_frame){ hash, place.offset, code };
}

struct op_function_frame op_function_at(struct op_functions *functions, struct op_code_id code,
					uint64_t offset)
{
	uint32_t bits = op_code_id_bits(code);
	struct cached *slot = &functions->cache[op_mix((uint64_t)bits << 32, offset) % CACHE_SLOTS];

	if (slot->offset != offset || slot->code != bits || slot->segment != functions->segments)
		*slot = (struct cached){ offset, bits, functions->segments,
					 find(functions, code, offset) };
	return slot->frame;
}
