#include "libdb/retention/census.h"

#include "libdb/images/kept.h"
#include "libutil/file.h"

#include <errno.h>

#define LONGEST_FORECAST_NS (100.0 * 365 * OP_DAY)
/* However full the disk is, a directory may take this much, or a sixteenth of a small disk. */
#define LEAST_LIMIT_BYTES (64 * OP_MIB)

/* Collects which kept images the segments need. */
struct needs {
	struct op_map until_by_family;	/* The `needed_until` of each family of images. */
	bool is_saved, spares_unstored; /* `is_saved` describes the set that is being read. */
};

/*
 * A family is the copies of one build, whose names share their first part. They are kept together,
 * because one copy may have the symbols that another lacks.
 */
static uint64_t family_of(const char *name)
{
	return op_hash_bytes(name, strcspn(name, "-."));
}

static bool is_spared(const struct needs *needs, const struct op_outline *outline)
{
	return needs->is_saved || (needs->spares_unstored && outline->is_unstored);
}

static void see_kept(void *context, const struct op_outline *outline, const char *name)
{
	struct needs *needs = context;
	uint64_t *until = op_map_get(&needs->until_by_family, family_of(name));

	if (!until)
		op_map_put(&needs->until_by_family, family_of(name), until = OP_NEW(uint64_t));
	*until = is_spared(needs, outline) ? OP_NEEDED_FOREVER
					   : OP_MAX(*until, outline->name.last + 1);
}

static struct op_error *count_set(struct op_census *census, const struct op_session *session,
				  const char *set, struct needs *needs)
{
	OP_AUTO(op_outlines_deinit) struct op_outlines saved = { 0 };
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, set);
	size_t left = 0;

	if (dir < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
			       ? NULL
			       : op_fail_errno("cannot open it");
	needs->is_saved = strcmp(set, OP_CURRENT) != 0;
	struct op_outlines *outlines = needs->is_saved ? &saved : &census->current;

	outlines->see_kept = see_kept;
	outlines->context = needs;
	struct op_error *err = op_outlines_read(dir, outlines);

	census->has_unread_files |= outlines->has_unread_files;
	outlines->see_kept = NULL;
	outlines->context = NULL;
	census->total_bytes += op_disk_use_without_folders(dir);
	OP_EACH (outline, *outlines) {
		census->total_bytes += outline->is_journal ? 0 : outline->disk_bytes;
		if (is_spared(needs, outline)) {
			census->saved_bytes += outline->disk_bytes;
			op_outline_deinit(outline);
		} else {
			outlines->at[left++] = *outline;
		}
	}
	outlines->len = left;
	return err;
}

void op_census_add_image(struct op_census *census, const struct op_session *session,
			 const char *file, uint64_t needed_until)
{
	enum op_kept_kind kind = op_kept_kind_of(file);
	struct op_census_image image = { op_strings_add(&census->current.strings, file),
					 op_disk_use(session->images, file), needed_until,
					 op_kept_is_copy(kind) || kind == OP_KEPT_HIDDEN };

	*(image.is_cache ? &census->cache_bytes : &census->total_bytes) += image.disk_bytes;
	if (needed_until == OP_NEEDED_FOREVER && !image.is_cache)
		census->saved_bytes += image.disk_bytes;
	OP_PUSH(census->images, image);
}

void op_census_discount(struct op_census *census, struct op_census_image *image)
{
	uint64_t *sum = image->is_cache ? &census->cache_bytes : &census->total_bytes;

	*sum -= OP_MIN(*sum, image->disk_bytes);
	image->disk_bytes = 0;
}

static struct op_error *count_all(struct op_census *census, const struct op_session *session,
				  struct needs *needs)
{
	OP_AUTO_LIST struct op_list sets = { 0 };
	OP_AUTO_LIST struct op_list names = { 0 };

	OP_TRY(op_list_dir(session->samples, ".", &sets));
	OP_EACH (set, sets)
		if (**set != '.')
			OP_TRY(op_wrap(count_set(census, session, *set, needs), "samples/%s",
				       *set));
	OP_TRY(op_list_dir(session->images, ".", &names));
	OP_EACH (name, names) {
		const uint64_t *until = op_map_get(&needs->until_by_family, family_of(*name));

		if (op_starts_with(*name, OP_LEDGER_FILE))
			census->total_bytes += op_disk_use(session->images, *name);
		else
			op_census_add_image(census, session, *name, until ? *until : 0);
	}
	census->total_bytes += op_disk_use_without_folders(session->dir);
	return NULL;
}

struct op_error *op_census_take(struct op_census *census, const struct op_session *session,
				const struct op_limits *limits)
{
	struct needs needs = { .spares_unstored = limits->are_defaults };
	struct op_error *err = count_all(census, session, &needs);

	op_map_destroy(&needs.until_by_family, free);
	return op_wrap(err, "%s", session->path);
}

void op_census_deinit(struct op_census *census)
{
	op_outlines_deinit(&census->current);
	free(census->images.at);
}

struct op_limits op_census_limits_on(const struct op_census *census, struct op_limits limits,
				     struct op_disk disk, uint64_t *held_bytes)
{
	uint64_t within_reach = census->total_bytes + census->cache_bytes + disk.free;
	uint64_t allowed = within_reach - OP_MIN(within_reach, disk.keep_free);
	/* Under this limit, the goal is the present size. */
	uint64_t holding = census->total_bytes + census->total_bytes / 7 + 8;

	if (!disk.keep_free)
		return limits;
	if (allowed >= OP_MAX(holding, *held_bytes))
		*held_bytes = 0;
	else if (!*held_bytes)
		*held_bytes = holding;
	allowed = OP_MAX(OP_MAX(allowed, *held_bytes), OP_MIN(LEAST_LIMIT_BYTES, disk.size / 16));
	limits.is_set_by_disk = !limits.bytes || allowed < limits.bytes;
	limits.bytes = limits.is_set_by_disk ? allowed : limits.bytes;
	return limits;
}

/* How many bytes the current set's segments may take. It is at least an eighth of the limit. */
static uint64_t room_for_samples(const struct op_census *census, const struct op_limits *limits)
{
	uint64_t goal = op_census_goal(census, limits), others = census->total_bytes;

	OP_EACH (outline, census->current)
		others -= OP_MIN(others, outline->disk_bytes);
	return OP_MAX(goal - OP_MIN(goal, others), limits->bytes / 8);
}

uint64_t op_census_tier_share(const struct op_census *census, const struct op_limits *limits)
{
	return room_for_samples(census, limits) / OP_TIERS;
}

struct op_forecast op_census_forecast(const struct op_census *census,
				      const struct op_limits *limits)
{
	double bytes[OP_TIERS] = { 0 }, spans_ns[OP_TIERS] = { 0 };
	double share = (double)op_census_tier_share(census, limits), ns_a_byte = 0, all_ns = 0;
	double left = (double)room_for_samples(census, limits);
	struct op_forecast forecast = { 0 };

	OP_EACH (outline, census->current) {
		size_t tier = op_grain_info(outline->name.grain)->tier;

		bytes[tier] += (double)outline->disk_bytes;
		spans_ns[tier] += (double)outline->recorded_ns;
	}
	if (census->current.len && census->current.at[census->current.len - 1].closed_wall_ns -
						   census->current.at->start_wall_ns <
					   OP_MINUTE)
		return forecast; /* The first minute is no guide to the rate. */
	forecast.is_lower_bound = bytes[OP_TIERS - 1] <= 0;
	for (size_t tier = 0; tier < OP_TIERS; tier++) {
		double room = tier == OP_TIERS - 1	? OP_MAX(left, share)
			      : forecast.is_lower_bound ? share
							: bytes[tier];

		if (bytes[tier] > 0)
			ns_a_byte = spans_ns[tier] / bytes[tier];
		all_ns = OP_MIN(all_ns + room * ns_a_byte, LONGEST_FORECAST_NS);
		left -= room;
		if (!tier)
			forecast.as_recorded_ns = (uint64_t)all_ns;
	}
	forecast.in_all_ns = (uint64_t)all_ns;
	return forecast;
}
