/* Reduces the frames of a segment to their functions, for folding. */
#pragma once

#include "libdb/format/model.h"

/* A place in an image. `base_ns` is that of its table entry, and matters only for JIT code. */
struct op_code_place {
	uint64_t offset, base_ns;
};

/* Knows where the functions of a session's images begin and end. libimage/bounds.h makes one. */
struct op_function_finder {
	/*
	 * Moves the place to the one that stands for its whole function. Returns false, and leaves
	 * it, if the function's bounds are not known.
	 */
	bool (*find)(struct op_function_finder *finder, const struct op_image_info *image,
		     struct op_code_place *place);
	void (*free)(struct op_function_finder *finder);
};

typedef struct op_function_finder *op_finder_maker(int images_dir);

/* A frame that stands for its function, or for just itself where that is not known. */
struct op_function_frame {
	uint64_t hash; /* Equal for the same function in any segment. */
	uint64_t offset;
	struct op_code_id code;
};

struct op_functions;

/* Takes over the finder, which may be NULL. */
struct op_functions *op_functions_new(struct op_function_finder *finder);
void op_functions_free(struct op_functions *functions);
/*
 * Turns to a segment. The code IDs that come back refer to `out`, whose images must begin as a copy
 * of the segment's. More are added to it. Both are borrowed.
 */
void op_functions_begin(struct op_functions *functions, const struct op_tables *in,
			struct op_tables *out);
struct op_function_frame op_function_at(struct op_functions *functions, struct op_code_id code,
					uint64_t offset);
