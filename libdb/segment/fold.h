/*
 * Folding makes a segment small while its totals stay exact. It does two things:
 *
 * - The dispatch frames of runtimes are dropped.
 * - Each address becomes its function (OP_FRAME_FUNCTION), where the function's bounds are known.
 * - A call path is common if it has at least OP_FOLD_SHARE of an event's weight in one piece of
 * what was surveyed. A piece is the part of a segment that lies in one hour. Common paths stay
 * whole. The others are folded into their innermost common caller, and their rows get the label
 * `fold`.
 *
 * So the total of every image and every leaf function is unchanged, and no frame is ever given a
 * false caller. A path that has the share of a whole hour has it in at least one of the hour's
 * pieces, so it stays whole if all of those pieces were surveyed.
 *
 * A folder is a filter between a reader and what it feeds. It first surveys segments to learn which
 * paths are common, and then folds segments by all that it has learned.
 */
#pragma once

#include "libdb/segment/functions.h"
#include "libdb/segment/reading.h"

#define OP_FOLD_SHARE 0.001
/* Resources have fewer samples, and so a higher share. Rare files and wakers go too. */
#define OP_RESOURCE_FOLD_SHARE 0.01
#define OP_IDLE_FOLD_SHARE 0.02

struct op_folder;

/* Takes over the finder, which may be NULL. */
struct op_folder *op_folder_new(struct op_function_finder *finder);
void op_folder_free_at(struct op_folder **pointer); /* The folder may be NULL. */
#define OP_AUTO_FOLDER OP_AUTO(op_folder_free_at)
/* From now on, a segment that is folded already also loses the paths that are not common. */
void op_folder_refold(struct op_folder *folder);

/*
 * These two each return a reading to use in place of `reading`, which is borrowed and needs stacks.
 *
 * The survey reads the segments that `reading` wants and that its `segment`, if it has one,
 * accepts. It hands on no rows.
 */
struct op_reading op_folder_survey(struct op_folder *folder, const struct op_reading *reading);
/*
 * The filter folds each segment and hands it to `reading` as a summary. A segment that is folded
 * already keeps all its paths. Unless `reading->copies` is set, such a segment is handed on as it
 * is, and so is a segment that the survey did not see.
 */
struct op_reading op_folder_filter(struct op_folder *folder, const struct op_reading *reading);
