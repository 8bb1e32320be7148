/*
 * Folding makes a segment small while its totals stay exact. It does two things:
 *
 * - Each address becomes its function (OP_FRAME_FUNCTION), where the function's bounds are known.
 * - A call path is common if it has at least OP_FOLD_SHARE of an event's weight in some hour of
 *   some segment. Common paths stay whole. The others are folded into their innermost common
 *   caller, and their rows get the label `fold`.
 *
 * So the total of every image and every leaf function is unchanged, a path above that share of its
 * hour is whole, and no frame is ever given a false caller.
 *
 * A folder is a filter between a reader and what it feeds. It first surveys segments to learn which
 * paths are common, and then folds segments by all that it has learned.
 */
#pragma once

#include "libdb/segment/functions.h"
#include "libdb/segment/reading.h"

#define OP_FOLD_SHARE 0.001

struct op_folder;

/* Takes over the finder, which may be NULL. */
struct op_folder *op_folder_new(struct op_function_finder *finder);
void op_folder_free(struct op_folder *folder); /* Accepts NULL. */

/*
 * Each returns a reading that takes the place of `reading`, which is borrowed and needs stacks.
 *
 * The first surveys the segments that `reading` wants, and gives it nothing. All the paths that are
 * left in a folded segment count as common. The second gives it each segment folded, as a summary.
 * A segment that is folded already passes unchanged, unless `reading` copies it.
 */
struct op_reading op_folder_survey(struct op_folder *folder, const struct op_reading *reading);
struct op_reading op_folder_filter(struct op_folder *folder, const struct op_reading *reading);
