#include "libdb/retention/retention.h"

#include "libdb/images/kept.h"
#include "libdb/retention/cache.h"
#include "libdb/retention/fairness.h"
#include "libdb/retention/tiers.h"
#include "libdb/segment/file.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <errno.h>
#include <unistd.h>

#define SETTLING_NS (10 * OP_MINUTE)  /* For this long after a boot, the date may be wrong. */
#define WRONG_CLOCK_NS (365 * OP_DAY) /* A longer gap between boots means a wrong clock. */

struct pass {
	struct op_tidying *how;
	struct op_census census; /* Each step keeps it up to date. */
	struct op_limits limits; /* The limits with keep-free applied. */
	uint64_t disk_bytes;	 /* The most that keep-free lets the directory take. */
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
		    how->is_pinned(how->context, image->name, true)) {
			pass->census.images.at[left++] = *image;
			continue;
		}
		bytes += image->disk_bytes;
		op_census_discount(&pass->census, image);
	}
	OP_AUTO_FREE char *size = op_format_size(bytes);

	if (left < pass->census.images.len)
		op_note(how->notes, "removed kept images that nothing refers to: %zu, %s",
			pass->census.images.len - left, size);
	pass->census.images.len = left;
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

/* Removes the `used` segments at position `at`, and puts their merged segment in the census. */
static struct op_error *adopt_merged(struct pass *pass, size_t at, size_t used,
				     const struct op_segment_name *made)
{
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
	op_note(pass->how->notes, "%s to %s: %s, to fit %s",
		op_time_text(merged.start_wall_ns).text, op_time_text(merged.end_wall_ns).text,
		op_grain_info(made->grain)->step,
		pass->limits.is_set_by_disk ? "keep-free" : "max-size");
	return NULL;
}

static struct op_coarsening coarsening_for(const struct pass *pass)
{
	return (struct op_coarsening){ .new_finder = pass->how->new_finder,
				       .images_dir = pass->how->session->images };
}

/* Roll-ups can be made again, so they go before any sample does. Returns whether any went. */
static bool drop_rollups(struct pass *pass)
{
	uint64_t bytes = 0;

	OP_EACH (outline, pass->census.current) {
		OP_AUTO_CLOSE int dir =
			outline->rollups ? op_open_dir(pass->set_dir, outline->name.text) : -1;

		for (enum op_rollup rollup = 0; outline->rollups && rollup < OP_ROLLUPS; rollup++)
			unlinkat(dir, op_rollups[rollup].file, 0);
		bytes += outline->rollup_bytes;
		outline->disk_bytes -= outline->rollup_bytes;
		outline->rollup_bytes = outline->rollups = 0;
	}
	count_freed(pass, bytes);
	if (bytes)
		op_note(pass->how->notes,
			"removed the roll-ups to make room for samples, so reports on long periods "
			"will be slower; a larger max-size brings them back");
	return bytes;
}

/* Downsamples one run of segments, or removes the oldest segment if none was chosen for that. */
static struct op_error *take_step(struct pass *pass)
{
	struct op_coarsening job = coarsening_for(pass);
	struct op_segment_name made = { 0 };
	size_t used = 0;

	if (pass->has_no_room ||
	    !op_tiers_choose(&pass->census, pass->how->limits, pass->how->damaged, &job))
		return drop_rollups(pass) ? NULL
					  : remove_oldest(pass, pass->limits.is_set_by_disk
									? "no room under keep-free"
									: "no room under max-size");
	size_t at = (size_t)(job.run - pass->census.current.at);
	struct op_error *err = op_coarsen(pass->set_dir, &job, &used, &made);

	if (!err)
		return adopt_merged(pass, at, used, &made);
	if (err->errnum == EBADMSG)
		op_list_add(pass->how->damaged, job.run[used].name.text);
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
		if (!image->is_cache && image->needed_until <= newest &&
		    !pass->how->is_pinned(pass->how->context, image->name, false))
			bytes += image->disk_bytes;
	return pass->census.total_bytes - OP_MIN(bytes, pass->census.total_bytes);
}

/*
 * The cache gets what samples and names leave of the goal, and a little of the margin above it,
 * which samples could never have. Returns the room for new copies.
 */
static uint64_t fit_cache(struct pass *pass, uint64_t wanted_bytes)
{
	uint64_t goal = op_census_goal(&pass->census, &pass->limits);
	uint64_t taken = pass->census.total_bytes + wanted_bytes;

	return op_cache_fit(&pass->census, pass->how,
			    OP_MIN(goal - OP_MIN(goal, taken) + pass->limits.bytes / 32,
				   pass->disk_bytes - OP_MIN(pass->disk_bytes, taken)));
}

/* Bars the users who hold too much if room is short. Returns how much room to make for names. */
static uint64_t consider_wanted(struct pass *pass, uint64_t goal)
{
	struct op_tidying *how = pass->how;

	if (!how->barred.len &&
	    pass->census.total_bytes + how->wanted_bytes + pass->limits.bytes / 16 > goal)
		op_fairness_bar(&pass->census, how);
	return op_uids_have(&how->barred, how->wanted_by) ? 0 : how->wanted_bytes;
}

/*
 * Brings the directory down to its goal, and says how much room that leaves. Copies go first, then
 * the names of a user who has more than a fair share, and only then the samples' detail.
 */
static struct op_error *fit_size(struct pass *pass)
{
	struct op_tidying *how = pass->how;
	struct op_census *census = &pass->census;
	uint64_t goal = op_census_goal(census, how->limits), least_history = how->limits->bytes / 8;
	uint64_t due = op_census_limit(census, how->limits) - how->limits->bytes / 16;
	uint64_t wanted = consider_wanted(pass, goal);
	struct op_error *err = NULL;

	wanted = wanted < goal ? wanted : 0;
	fit_cache(pass, wanted);
	if (census->total_bytes + wanted > goal)
		op_cache_index_all(census, how); /* Downsampling needs the bounds of functions. */
	op_fairness_enforce(census, how, goal - wanted);
	uint64_t fixed = count_unremovable(pass);
	uint64_t for_names = goal - OP_MIN(goal, fixed + least_history);

	/* History is not given up for room that cannot be had anyway. */
	wanted = wanted <= for_names ? wanted : 0;
	goal = for_names ? goal - wanted : OP_MAX(goal, fixed + least_history / 2);
	while (!err && census->total_bytes > goal && census->current.len > 1 &&
	       !how->must_stop(how->context))
		err = take_step(pass);
	how->free_cache_bytes = fit_cache(pass, wanted);
	how->has_cache = census->cache_bytes;
	how->free_bytes =
		OP_MIN(due - OP_MIN(due, census->total_bytes + census->cache_bytes), for_names);
	return err;
}

static void apply_keep_free(struct pass *pass)
{
	struct op_tidying *how = pass->how;
	struct op_disk disk = op_disk_measure(how->session->dir, pass->limits.keep_free);
	uint64_t within_reach = pass->census.total_bytes + pass->census.cache_bytes + disk.free;
	bool was_held = how->held_bytes;

	pass->disk_bytes =
		disk.keep_free ? within_reach - OP_MIN(within_reach, disk.keep_free) : UINT64_MAX;
	pass->limits = op_census_limits_on(&pass->census, pass->limits, disk, &how->held_bytes);
	how->limit_bytes = pass->limits.bytes;
	if (was_held != (how->held_bytes > 0))
		op_note(how->notes, was_held ? "the disk has room again, so the history can grow"
					     : "warning: the disk is down to keep-free, so the "
					       "history stops growing");
}

static bool is_forgotten(void *context, const char *name)
{
	const struct op_tidying *how = context;
	int images_dir = how->session->images;

	return !how->is_pinned(how->context, name, false) &&
	       !op_kept_exists(images_dir, name, OP_NAMES_SUFFIX) &&
	       !op_kept_exists(images_dir, name, "") &&
	       !op_kept_exists(images_dir, name, OP_PACKED_SUFFIX);
}

/* Makes one roll-up that is missing, of the newest segment first. Returns whether to go on. */
static bool add_rollup(struct pass *pass)
{
	struct op_coarsening job = coarsening_for(pass);
	enum op_rollup rollup;
	size_t used;

	if (pass->has_no_room || pass->how->must_stop(pass->how->context) ||
	    !op_tiers_choose_rollup(&pass->census, pass->how->limits, pass->how->damaged, &job,
				    &rollup))
		return false;
	op_cache_index_all(&pass->census, pass->how); /* A roll-up needs the bounds of functions. */
	struct op_outline *outline = &pass->census.current.at[job.run - pass->census.current.at];
	struct op_error *err = op_roll_up(pass->set_dir, &job, rollup, &used);
	bool is_damaged = err && err->errnum == EBADMSG;

	if (is_damaged)
		op_list_add(pass->how->damaged, outline[used].name.text);
	if (op_note_error(pass->how->notes, op_wrap(err, "warning: cannot make a roll-up")))
		return is_damaged;
	OP_AUTO_FREE char *path = op_format("%s/%s", outline->name.text, op_rollups[rollup].file);
	uint64_t bytes = op_disk_use(pass->set_dir, path);

	outline->rollups |= 1U << rollup;
	outline->rollup_bytes += bytes;
	outline->disk_bytes += bytes;
	pass->census.total_bytes += bytes;
	return true;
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
	struct pass pass = { tidying, .limits = *tidying->limits,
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
	op_ledger_prune(tidying->ledger, is_forgotten, tidying);
	apply_keep_free(&pass);
	const struct op_limits *given = tidying->limits;
	struct op_error *err;

	tidying->limits = &pass.limits;
	do
		err = pass.limits.bytes ? fit_size(&pass) : NULL;
	while (!err && add_rollup(&pass));
	tidying->limits = given;
	return err;
}
