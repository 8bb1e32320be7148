#include "tools/oparchive/archive.h"

#include "libdb/images/kept.h"

const char *excerpt_name(struct excerpts *excerpts, const struct op_image_info *image)
{
	if (!image || !*image->kept ||
	    (image->kind != OP_IMAGE_KERNEL && image->kind != OP_IMAGE_MODULE))
		return NULL;
	OP_AUTO_FREE char *name = op_format("%016" PRIx64 "%016" PRIx64 ".symbols", excerpts->salt,
					    op_hash_bytes(image->kept, strlen(image->kept)));

	return op_strings_add(&excerpts->names, name);
}

void excerpts_add(struct excerpts *excerpts, const struct op_image_info *image, uint64_t offset)
{
	struct listed_place place = { offset, excerpt_name(excerpts, image) };

	if (place.excerpt)
		OP_INTERN(excerpts->index, excerpts->places, &place, sizeof place);
}

struct op_error *excerpt_make(struct excerpts *excerpts, const struct op_profile_image *image,
			      struct op_buffer *text)
{
	const char *name = excerpt_name(excerpts, &image->info);
	OP_AUTO_FREE OP_VEC(uint64_t) offsets = { 0 };

	OP_EACH (place, excerpts->places)
		if (place->excerpt == name)
			OP_PUSH(offsets, place->offset);
	OP_SORT_BY_KEY(offsets);
	return op_kept_excerpt_symbols(image->source->session.images, image->info.kept, offsets.at,
				       offsets.len, text);
}

void excerpts_deinit(struct excerpts *excerpts)
{
	op_strings_deinit(&excerpts->names);
	free(excerpts->places.at);
	free(excerpts->index.slots);
}
