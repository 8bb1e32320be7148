#include "libdb/retention/retention.h"

#include "libdb/retention/coarsen.h"
#include "libdb/segment/file.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <errno.h>
#include <unistd.h>

#define MOST_MERGED_BYTES (32 * OP_MIB)
#define LONGEST_MERGED_NS OP_DAY
#define SETTLING_NS (10 * OP_MINUTE)  /* For this long after a boot, the date may be wrong. */
#define WRONG_CLOCK_NS (365 * OP_DAY) /* A longer gap between boots means a wrong clock. */

struct pass {
	struct op_tidying *how;
	struct op_census census; /* Each step keeps it up to date. */
	int set_dir;		 /* The current set, or -1. */
	bool has_no_room;	 /* The disk is too full to write a downsampled segment. */
};

static void pass_deinit(struct pass *pass)
{
	op_census_deinit(&pass->census);
	op_close_at(&pass->set_dir);
}

static void count_freed(struct pass *pass, uint64_t bytes)
{
	pass->census.total_bytes -= OP_MIN(bytes, pass->census.total_bytes);
}

/* Removes the kept images that are not pinned and that no segment from `sequence` on needs. */
static void remove_images(struct pass *pass, uint64_t sequence)
{
	struct op_tidying *how = pass->how;
	uint64_t bytes = 0;
	size_t left = 0;

	OP_EACH (image, pass->census.images) {
		if (image->needed_until > sequence ||
		    how->is_pinned(how->context, image->name, true))
			pass->census.images.at[left++] = *image;
		else
			bytes += image->disk_bytes;
	}
	OP_AUTO_FREE char *size = op_format_size(bytes);

	if (left < pass->census.images.len)
		op_note(how->notes, "removed kept images that nothing refers to: %zu, %s",
			pass->census.images.len - left, size);
	pass->census.images.len = left;
	count_freed(pass, bytes);
}

/* Removes `count` segments, starting at position `first`, from the disk and from the census. */
static struct op_error *remove_segments(struct pass *pass, size_t first, size_t count)
{
	struct op_outlines *outlines = &pass->census.current;

	for (; count; count--) {
		struct op_outline *outline = &outlines->at[first];

		OP_TRY(op_remove_at_once(pass->set_dir, outline->name.text));
		count_freed(pass, outline->disk_bytes);
		op_outline_deinit(outline);
		memmove(outline, outline + 1, (--outlines->len - first) * sizeof *outline);
	}
	return NULL;
}

static struct op_error *remove_oldest(struct pass *pass, const char *why)
{
	struct op_outline oldest = *pass->census.current.at;

	/* The removal is logged first, so that a crash cannot leave it unlogged. */
	op_note(pass->how->notes, "removed %s to %s, %" PRIu64 " samples: %s",
		op_time_text(oldest.start_wall_ns).text, op_time_text(oldest.end_wall_ns).text,
		oldest.samples, why);
	OP_TRY(remove_segments(pass, 0, 1));
	remove_images(pass, oldest.name.last + 1);
	return NULL;
}

/*
 * Returns how many segments are past the limit on age. Within a boot, age is measured on the
 * monotonic clock, so that setting the date removes nothing. The gap between two boots is measured
 * by the last setting of each boot's wall clock. The newest segment always stays, because the next
 * one continues its sequence numbers.
 */
static size_t count_expired(const struct pass *pass)
{
	OP_AUTO_FREE char *this_boot = op_boot_id();
	const struct op_outlines *outlines = &pass->census.current;
	const char *boot_id = this_boot;
	uint64_t later_ns = op_now_ns(), later_wall_ns = op_clock_ns(CLOCK_REALTIME);
	uint64_t age_ns = 0, most_ns = pass->how->limits->age_ns;
	bool is_settled = later_ns >= SETTLING_NS;

	for (size_t count = outlines->len; most_ns && count; count--) {
		const struct op_outline *outline = &outlines->at[count - 1];

		if (*boot_id && !strcmp(boot_id, outline->boot_id) &&
		    later_ns >= outline->closed_ns) {
			age_ns += later_ns - outline->closed_ns;
			later_wall_ns -= later_ns - outline->closed_ns;
		} else if (outline->closed_wall_ns) {
			if (is_settled && later_wall_ns - outline->closed_wall_ns < WRONG_CLOCK_NS)
				age_ns += later_wall_ns - outline->closed_wall_ns;
			later_wall_ns = outline->closed_wall_ns;
		}
		boot_id = outline->boot_id;
		later_ns = outline->closed_ns;
		if (age_ns > most_ns)
			return OP_MIN(count, outlines->len - 1);
	}
	return 0;
}

static bool can_coarsen(const struct pass *pass, const struct op_outline *outline)
{
	const struct op_outlines *outlines = &pass->census.current;

	return !pass->has_no_room && outline < outlines->at + outlines->len - 1 &&
	       outline->name.grain < OP_GRAIN_HOURS &&
	       !op_list_has(pass->how->damaged, outline->name.text);
}

/*
 * Returns the position of the oldest segment that can be downsampled, of the first grain that
 * exceeds its share. If there is none, it returns 0, the oldest segment of all.
 */
static size_t choose_segment(const struct pass *pass)
{
	const struct op_outlines *outlines = &pass->census.current;
	uint64_t share = op_census_grain_share(&pass->census, pass->how->limits);

	for (uint64_t grain = 0; grain < OP_GRAIN_HOURS; grain++) {
		uint64_t bytes = 0;
		size_t oldest = SIZE_MAX;

		for (size_t i = outlines->len; i--;) {
			bytes += outlines->at[i].name.grain == grain ? outlines->at[i].disk_bytes
								     : 0;
			if (outlines->at[i].name.grain == grain &&
			    can_coarsen(pass, &outlines->at[i]))
				oldest = i;
		}
		if (bytes > share && oldest != SIZE_MAX)
			return oldest;
	}
	return 0;
}

/*
 * Lists `first` and the segments after it that can be merged with it. A merged segment must stay
 * small beside both limits, because it is later removed as a whole.
 */
static void choose_mergeable(const struct pass *pass, const struct op_outline *first,
			     struct op_segment_names *names)
{
	const struct op_limits *limits = pass->how->limits;
	/* The first merge saves little, so it needs nearly as much room again while it runs. */
	uint64_t room = first->name.grain == OP_GRAIN_RECORDED
				? limits->bytes / 32
				: op_census_grain_share(&pass->census, limits) / 2;
	uint64_t most_bytes = OP_MIN(room, MOST_MERGED_BYTES), bytes = first->disk_bytes;
	uint64_t most_ns =
		limits->age_ns ? OP_MIN(limits->age_ns / 8, LONGEST_MERGED_NS) : LONGEST_MERGED_NS;

	OP_PUSH(*names, first->name);
	for (const struct op_outline *next = first + 1;
	     can_coarsen(pass, next) && next->name.grain == first->name.grain &&
	     next->name.first == next[-1].name.last + 1 &&
	     next->header_hash == first->header_hash && (bytes += next->disk_bytes) <= most_bytes &&
	     next->end_wall_ns - first->start_wall_ns <= most_ns;
	     next++)
		OP_PUSH(*names, next->name);
}

/* Removes the `used` segments at position `at`, and puts their merged segment in the census. */
static struct op_error *adopt_merged(struct pass *pass, size_t at, size_t used,
				     const struct op_segment_name *made)
{
	static const char *const steps[OP_GRAIN_COUNT] = {
		[OP_GRAIN_MERGED] = "merged into windows of 5 minutes",
		[OP_GRAIN_LEAVES] = "cut to the leaf, with no callers",
		[OP_GRAIN_HOURS] = "merged into windows of an hour",
	};
	struct op_outlines *outlines = &pass->census.current;

	OP_TRY(remove_segments(pass, at, used));
	OP_TRY(op_outlines_add(pass->set_dir, made, outlines));
	struct op_outline merged = outlines->at[outlines->len - 1];

	memmove(outlines->at + at + 1, outlines->at + at, (outlines->len - 1 - at) * sizeof merged);
	outlines->at[at] = merged;
	pass->census.total_bytes += merged.disk_bytes;
	/* An image that any of them needed must now last as long as the merged segment. */
	OP_EACH (image, pass->census.images)
		if (image->needed_until > made->first && image->needed_until <= made->last)
			image->needed_until = made->last + 1;
	op_note(pass->how->notes, "%s to %s: %s, to fit max-size",
		op_time_text(merged.start_wall_ns).text, op_time_text(merged.end_wall_ns).text,
		steps[made->grain]);
	return NULL;
}

/* Downsamples one run of segments, or removes the oldest segment if none was chosen for that. */
static struct op_error *take_step(struct pass *pass)
{
	OP_AUTO_FREE struct op_segment_names names = { 0 };
	size_t at = choose_segment(pass), used = 0;
	struct op_segment_name made = { 0 };

	if (!can_coarsen(pass, &pass->census.current.at[at]))
		return remove_oldest(pass, "no room under max-size");
	choose_mergeable(pass, &pass->census.current.at[at], &names);
	struct op_error *err = op_coarsen(pass->set_dir, &names, &used, &made);

	if (!err)
		return adopt_merged(pass, at, used, &made);
	if (err->errnum == EBADMSG)
		op_list_add(pass->how->damaged, names.at[used].text);
	else if (err->errnum == ENOSPC || err->errnum == EDQUOT)
		pass->has_no_room = true;
	else
		return err;
	op_note_error(pass->how->notes, op_wrap(err, "warning: cannot merge"));
	/* The rename may have worked, in which case the census is out of date. */
	return pass->has_no_room && !faccessat(pass->set_dir, made.text, F_OK, 0)
		       ? op_fail("the disk is full")
		       : NULL;
}

/*
 * Returns the bytes that would remain if every segment that may go, and its images, were removed.
 */
static uint64_t count_unremovable(const struct pass *pass)
{
	const struct op_outlines *outlines = &pass->census.current;
	uint64_t newest = outlines->len ? outlines->at[outlines->len - 1].name.first : 0, bytes = 0;

	for (size_t i = 0; i + 1 < outlines->len; i++)
		bytes += outlines->at[i].disk_bytes;
	OP_EACH (image, pass->census.images)
		if (image->needed_until <= newest &&
		    !pass->how->is_pinned(pass->how->context, image->name, false))
			bytes += image->disk_bytes;
	return pass->census.total_bytes - OP_MIN(bytes, pass->census.total_bytes);
}

/* Takes steps until the directory is down to its goal, and sets `free_bytes`. */
static struct op_error *fit_size(struct pass *pass)
{
	struct op_tidying *how = pass->how;
	uint64_t goal = op_census_goal(&pass->census, how->limits), fixed = count_unremovable(pass);
	uint64_t least_history = how->limits->bytes / 8;
	uint64_t due = op_census_limit(&pass->census, how->limits) - how->limits->bytes / 16;
	struct op_error *err = NULL;

	uint64_t for_copies = goal - OP_MIN(goal, fixed + least_history);

	/* History is not given up for room that cannot be had anyway. */
	if (for_copies && how->wanted_bytes <= for_copies)
		goal -= how->wanted_bytes;
	else
		goal = OP_MAX(goal, fixed + least_history / 2);
	while (!err && pass->census.total_bytes > goal && pass->census.current.len > 1 &&
	       !how->must_stop(how->context))
		err = take_step(pass);
	how->free_bytes = OP_MIN(due - OP_MIN(due, pass->census.total_bytes), for_copies);
	return err;
}

/* Removes what a crash left of a merge or a removal. */
static struct op_error *remove_leftovers(const struct pass *pass)
{
	OP_AUTO_FREE struct op_segment_names names = { 0 };
	OP_AUTO_LIST struct op_list replaced = { 0 };

	OP_TRY(op_remove_tree(pass->how->session->samples, OP_TRASH));
	if (pass->set_dir < 0)
		return NULL;
	OP_TRY(op_remove_tree(pass->set_dir, OP_TRASH));
	OP_TRY(op_remove_tree(pass->set_dir, OP_MERGING));
	OP_TRY(op_segments_list(pass->set_dir, &names, &replaced));
	if (replaced.len && fsync(pass->set_dir))
		return op_fail_errno("cannot sync the samples");
	OP_EACH (name, replaced)
		OP_TRY(op_remove_at_once(pass->set_dir, *name));
	return NULL;
}

struct op_error *op_tidy(struct op_tidying *tidying)
{
	OP_AUTO(pass_deinit)
	struct pass pass = { tidying,
			     .set_dir = op_open_dir(tidying->session->samples, OP_CURRENT) };

	OP_TRY(remove_leftovers(&pass));
	OP_TRY(op_census_take(&pass.census, tidying->session, tidying->limits));
	if (pass.set_dir < 0) /* the recorder may have made it since */
		pass.set_dir = op_open_dir(tidying->session->samples, OP_CURRENT);
	if (pass.census.has_unread_files)
		return op_fail("a journal or segment cannot be read, so it is not known which "
			       "images it needs");
	remove_images(&pass, 0);
	for (size_t count = count_expired(&pass); count; count--)
		OP_TRY(remove_oldest(&pass, "older than retain"));
	return tidying->limits->bytes ? fit_size(&pass) : NULL;
}
