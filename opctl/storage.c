/* Prints how much disk a session uses for --status, and checks its files for --verify. */
#include "opctl/opctl.h"

#include "libconfig/describe.h"
#include "libdb/retention/verify.h"
#include "libutil/file.h"
#include "libutil/when.h"

static void print_disk_use(const struct op_session *session)
{
	uint64_t samples = op_disk_use(session->dir, "samples"),
		 images = op_disk_use(session->dir, "images");
	OP_AUTO_FREE char *all_text = op_format_size(samples + images);
	OP_AUTO_FREE char *samples_text = op_format_size(samples);
	OP_AUTO_FREE char *images_text = op_format_size(images);

	op_say(stdout, "Disk used: %s (samples %s, kept images %s)", all_text, samples_text,
	       images_text);
}

static void print_forecast(const struct op_census *census, const struct op_limits *limits)
{
	struct op_forecast forecast = op_census_forecast(census, limits);

	if (!forecast.in_all_ns)
		puts("Room for: not known until a minute has been recorded");
	else if (limits->age_ns && forecast.in_all_ns >= limits->age_ns)
		printf("Room for: all %s at this rate, with at least %s as recorded\n",
		       op_duration_text(limits->age_ns).text,
		       op_duration_text(OP_MIN(forecast.as_recorded_ns, limits->age_ns)).text);
	else
		printf("Room for: %s %s at this rate, with %s as recorded and the rest coarser\n",
		       forecast.is_lower_bound ? "at least" : "about",
		       op_duration_text(forecast.in_all_ns).text,
		       op_duration_text(forecast.as_recorded_ns).text);
}

static void print_cache_and_disk(const struct op_census *census, struct op_disk disk)
{
	OP_AUTO_FREE char *cache = op_format_size(census->cache_bytes);
	OP_AUTO_FREE char *keep_free = op_format_size(disk.keep_free);
	OP_AUTO_FREE char *is_free = op_format_size(disk.free);

	printf("Cache of copies: %s\n", cache);
	if (!disk.keep_free)
		puts("Keep free: none");
	else
		printf("Keep free: %s; the disk has %s free%s\n", keep_free, is_free,
		       op_disk_room(disk)
			       ? ""
			       : ", so binaries are not copied and the history does not grow");
}

struct op_error *print_storage(const struct op_session *session, const struct op_settings *settings)
{
	OP_AUTO(op_census_deinit) struct op_census census = { 0 };
	const struct op_outlines *stored = &census.current;
	OP_AUTO(op_config_deinit) struct op_config config = { 0 };
	OP_AUTO_FREE char *limits_text = NULL;

	print_disk_use(session);
	OP_TRY(op_settings_describe_limits(settings, &config, &limits_text));
	op_say(stdout, "Limits: %s", limits_text);

	OP_TRY(op_config_parse_one(&config, settings, OP_SET_KEEP_FREE));
	struct op_limits limits = op_setup_limits(&config);
	struct op_disk disk = op_disk_measure(session->dir, limits.keep_free);

	if (session->samples >= 0 && session->images >= 0)
		OP_TRY(op_census_take(&census, session, &limits));
	if (stored->len)
		printf("History: %s to %s\n", op_time_text(stored->at->start_wall_ns).text,
		       op_time_text(stored->at[stored->len - 1].closed_wall_ns).text);
	struct op_limits on_disk = op_census_limits_on(&census, limits, disk, &(uint64_t){ 0 });

	if (limits.bytes)
		print_forecast(&census, &on_disk);
	print_cache_and_disk(&census, disk);
	if (!limits.bytes)
		return NULL;
	OP_AUTO_FREE char *saved = op_format_size(census.saved_bytes);

	if (op_census_limit(&census, &limits) > limits.bytes)
		printf("Saved sessions take %s and are never removed, so the directory may outgrow "
		       "max-size\n",
		       saved);
	else if (census.total_bytes + census.cache_bytes > limits.bytes)
		puts("The directory is over max-size, until a daemon with that limit has made "
		     "room");
	return NULL;
}

struct op_error *verify_session(const char *session_dir)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO(op_verify_result_deinit) struct op_verify_result result = { 0 };

	OP_TRY(op_hint_at_history(session_dir, op_session_open(&session, session_dir)));
	if (session.samples < 0)
		return op_remedy(op_fail("%s is no session directory", session.path),
				 "give another --session-dir, or --history");
	OP_TRY(op_verify(&session, &result));
	OP_EACH (line, result.damage)
		op_say(stdout, "%s", *line);
	OP_EACH (line, result.remarks)
		op_say(stdout, "note: %s", *line);
	op_say(stdout,
	       "Checked %s. Segments: %" PRIu64 ", windows: %" PRIu64 ", samples: %" PRIu64
	       ", kept images: %" PRIu64 ".",
	       session.path, result.segments, result.windows, result.samples, result.images);
	if (result.damage.len)
		return op_remedy(op_fail("damaged files: %zu", result.damage.len),
				 "reports read all the rest. Restore those files from a backup; a "
				 "damaged or missing image is made anew when it is next recorded");
	puts("Nothing is damaged.");
	return NULL;
}
