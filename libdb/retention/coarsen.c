#include "libdb/retention/coarsen.h"

#include "libdb/retention/merger.h"
#include "libdb/segment/file.h"
#include "libdb/segment/fold.h"
#include "libdb/segment/reader.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <stdio.h>
#include <unistd.h>

static struct op_folder *new_folder(const struct op_coarsening *job)
{
	return op_folder_new(job->new_finder ? job->new_finder(job->images_dir) : NULL);
}

/* A caller limits the roll-ups that are read by clearing their bits in a copy of the outline. */
static unsigned any_rollup(void *unused, const struct op_outline *outline)
{
	(void)unused;
	return outline->rollups;
}

/* A roll-up has its segment's common paths, and is quicker to survey. */
static struct op_error *survey(struct op_folder *folder, struct op_merger *merger, int set_dir,
			       const struct op_outline *outline)
{
	OP_AUTO_LIST struct op_list damage = { 0 };
	const struct op_reading reading = { .with_stacks = true,
					    .strings = op_merger_reading(merger).strings,
					    .damage = &damage,
					    .rollups = any_rollup };
	const struct op_reading surveying = op_folder_survey(folder, &reading);

	return op_segment_read_outlined(set_dir, "", outline, &surveying);
}

/* Adds the segment, or the coarsest of its roll-ups in `rollups`. `folder` may be NULL. */
static struct op_error *add_segment(struct op_folder *folder, struct op_merger *merger, int set_dir,
				    struct op_outline outline, unsigned rollups)
{
	struct op_reading merging = op_merger_reading(merger);

	outline.rollups &= rollups;
	merging.rollups = any_rollup;
	const struct op_reading reading = folder ? op_folder_filter(folder, &merging) : merging;

	return op_segment_read_outlined(set_dir, "", &outline, &reading);
}

struct op_error *op_coarsen(int set_dir, const struct op_coarsening *job, size_t *used,
			    struct op_segment_name *made)
{
	const struct op_grain_info *from = op_grain_info(job->run->name.grain),
				   *to = op_grain_info(from->next);
	OP_AUTO_MERGER struct op_merger *merger = op_merger_new(from->next, to->window_ns, false);
	OP_AUTO_FOLDER struct op_folder *folder = to->is_folded ? new_folder(job) : NULL;

	*used = 0;
	for (const struct op_outline *outline = job->run - job->before;
	     folder && !from->is_folded && outline < job->run + job->count + job->after; outline++)
		OP_TRY(survey(folder, merger, set_dir, outline));
	for (; *used < job->count && !op_merger_is_full(merger); ++*used) {
		/* Stored history is never made from a roll-up. */
		OP_TRY(add_segment(folder, merger, set_dir, job->run[*used], 0));
		OP_TRY(op_merger_check(merger, job->run->name.first, &job->run[*used].name));
	}
	*made = op_merger_name(merger);
	return op_merger_write_segment(merger, set_dir);
}

static struct op_error *write_rollup(int set_dir, const struct op_segment_name *name,
				     const char *file, const struct op_buffer *blocks)
{
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, name->text);

	OP_TRY(op_remove_tree(set_dir, OP_MERGING));
	OP_AUTO_CLOSE int fd =
		openat(set_dir, OP_MERGING, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd >= 0 && !fchmod(fd, 0644) && op_write_all(fd, blocks->at, blocks->len) &&
	    !fdatasync(fd) && !renameat(set_dir, OP_MERGING, dir, file))
		return NULL;
	struct op_error *err = op_fail_errno("cannot write %s/%s", name->text, file);

	unlinkat(set_dir, OP_MERGING, 0);
	return err;
}

/*
 * The roll-ups that one is made from: the finer ones, unless their windows would straddle its own.
 */
static unsigned sources_of(enum op_rollup rollup, const struct op_outline *outline)
{
	unsigned finer = outline->rollups & OP_SHORT_ROLLUPS & ((1U << rollup) - 1);

	return rollup >= OP_FIRST_LONG_ROLLUP &&
			       op_zone_offset_ns(outline->start_wall_ns) % (int64_t)OP_HOUR
		       ? finer & ~(1U << OP_ROLLUP_HOUR)
		       : finer;
}

/*
 * A sum of folded segments has every path that was common in any of them. This keeps only those
 * that are common in one of the sum's own windows. It takes over `sum`.
 */
static struct op_buffer refold(const struct op_coarsening *job, enum op_rollup rollup,
			       struct op_buffer sum)
{
	OP_AUTO_MERGER struct op_merger *merger =
		op_merger_new(job->run->name.grain, op_rollups[rollup].window_ns, true);
	OP_AUTO_FOLDER struct op_folder *folder = op_folder_new(NULL);
	const struct op_reading merging = op_merger_reading(merger),
				bare = { .with_stacks = true, .strings = merging.strings };
	struct op_reading reading = op_folder_survey(folder, &bare);

	op_rollup_read_bytes((struct op_buffer){ op_memdup(sum.at, sum.len), sum.len, sum.len },
			     &reading);
	op_folder_refold(folder);
	reading = op_folder_filter(folder, &merging);
	op_rollup_read_bytes(sum, &reading);
	return op_merger_encode_rollup(merger);
}

static struct op_error *sum_up(int set_dir, const struct op_coarsening *job, enum op_rollup rollup,
			       size_t *used, struct op_buffer *sum)
{
	OP_AUTO_MERGER struct op_merger *merger =
		op_merger_new(job->run->name.grain, op_rollups[rollup].window_ns, true);
	OP_AUTO_FOLDER struct op_folder *folder = new_folder(job);

	for (*used = 0; *used < job->count && !op_merger_is_full(merger); ++*used) {
		struct op_outline source = job->run[*used];

		source.rollups = sources_of(rollup, &source);
		if (!op_grain_info(source.name.grain)->is_folded)
			OP_TRY(survey(folder, merger, set_dir, &source));
		OP_TRY(add_segment(folder, merger, set_dir, source, source.rollups));
		OP_TRY(op_merger_check(merger, job->run->name.first, &source.name));
	}
	*sum = op_merger_encode_rollup(merger);
	return NULL;
}

struct op_error *op_roll_up(int set_dir, const struct op_coarsening *job, enum op_rollup rollup,
			    size_t *used)
{
	OP_AUTO_FREE struct op_buffer blocks = { 0 };

	OP_TRY(sum_up(set_dir, job, rollup, used, &blocks));
	if (rollup >= OP_FIRST_LONG_ROLLUP)
		blocks = refold(job, rollup, blocks);
	return write_rollup(set_dir, &job->run->name, op_rollups[rollup].file, &blocks);
}
