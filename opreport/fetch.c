#include "opreport/fetch.h"

#include "libcli/cli.h"
#include "libimage/file/package.h"
#include "libpp/views/unnamed.h"
#include "libutil/file.h"

#define URLS_DIR "/etc/debuginfod"

/* A distribution names its servers there. Only a login shell puts them in the environment, and sudo
 * drops them. */
static void find_servers(void)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	OP_AUTO_FREE struct op_buffer urls = { 0 };

	op_failed(op_list_dir(AT_FDCWD, URLS_DIR, &names));
	OP_EACH (name, names) {
		OP_AUTO_FREE char *text =
			op_ends_with(*name, ".urls") ? op_read_text(URLS_DIR "/%s", *name) : NULL;

		for (char *rest = text, *line; (line = op_next_line(&rest));)
			if (*line && *line != '#')
				op_put_format(&urls, "%s%s", urls.len ? " " : "", line);
	}
	setenv("DEBUGINFOD_URLS", op_buffer_text(&urls), false);
}

/* The callers in stacks have no samples of their own, but they need names too. */
static void add_callers(const struct op_profile *profile, struct op_unnamed_images *list)
{
	OP_AUTO_FREE bool *is_listed = op_alloc(profile->images.len, sizeof *is_listed);

	OP_EACH (unnamed, *list)
		is_listed[unnamed->image] = true;
	OP_EACH (symbol, profile->symbols)
		if (symbol->is.unnamed == OP_UNNAMED_STRIPPED && !is_listed[symbol->image]) {
			is_listed[symbol->image] = true;
			OP_PUSH(*list, { symbol->image, OP_UNNAMED_STRIPPED, 0 });
		}
}

struct op_error *fetch_symbols(struct op_profile *profile)
{
	OP_AUTO_FREE struct op_unnamed_images list = op_list_unnamed(profile);
	size_t wanted = 0, missing = 0;

	find_servers();
	const char *urls = getenv("DEBUGINFOD_URLS");

	add_callers(profile, &list);
	OP_EACH (unnamed, list) {
		if (!op_wants_debug_file(profile, unnamed))
			continue;
		const struct op_image_info *info = &profile->images.at[unnamed->image].info;

		if (!wanted++ && urls && *urls)
			op_say(stdout, "Asking %s", urls);
		bool is_fetched =
			op_image_fetch_debug(op_profile_open_image(profile, unnamed->image));
		OP_AUTO_FREE char *package = is_fetched ? NULL : op_debug_package(info);

		missing += !is_fetched;
		op_say(stdout, "%5.1f%%  %s: %s%s", op_percent(unnamed->samples, list.samples),
		       info->path,
		       is_fetched ? "fetched"
		       : package  ? "not fetched; install "
				  : "not fetched, and no installed package has this build",
		       package ? package : "");
	}
	if (!wanted)
		puts("No sampled binary lacks its symbols.");
	if (!missing)
		return NULL;
	return op_remedy(
		op_fail("%zu of %zu binaries still lack their symbols", missing, wanted),
		"%s; packages whose names end in -dbgsym or -debuginfo are in the distribution's "
		"debug repository",
		urls && *urls ? "install their debug packages, or give --image-path"
			      : "set DEBUGINFOD_URLS to a server, or install their debug packages");
}
