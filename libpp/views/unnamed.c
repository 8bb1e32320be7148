#include "libpp/views/unnamed.h"

#include "libimage/file/package.h"

#define WORTH_A_NOTE 0.01 /* Unnamed samples get a note if they are more than this fraction. */
#define MOST_IMAGES_LISTED 8

bool op_wants_debug_file(const struct op_profile *profile, const struct op_unnamed_image *unnamed)
{
	const struct op_image_info *info = &profile->images.at[unnamed->image].info;

	return unnamed->why == OP_UNNAMED_STRIPPED && info->kind == OP_IMAGE_ELF &&
	       *info->path == '/';
}

static char *remedy_for_unnamed(struct op_profile *profile, const struct op_unnamed_image *unnamed)
{
	const struct op_image_info *info = &profile->images.at[unnamed->image].info;
	const char *problem = op_image_problem(op_profile_open_image(profile, unnamed->image));

	if (profile->is_named && unnamed->why == OP_UNNAMED_NO_FILE)
		return op_strdup("oppush could not read it; opreport on the host says why");
	if (profile->is_named && unnamed->why == OP_UNNAMED_STRIPPED && info->kind == OP_IMAGE_ELF)
		return op_strdup("it is stripped; install its debug symbols on the hosts, for what "
				 "they send later");
	switch (unnamed->why) {
	case OP_UNNAMED_NO_FILE:
		return op_format(
			"%s%s", problem ? problem : "it could not be read",
			info->kind == OP_IMAGE_ELF && (*info->kept || info->build_id.size)
				? "; give a directory that holds that build with --image-path or "
				  "--root"
			: info->kind == OP_IMAGE_KERNEL && info->build_id.size
				? "; give a directory that holds its vmlinux with --image-path"
				: "");
	case OP_UNNAMED_NO_JIT_MAP:
		problem = op_image_map_problem(op_profile_open_image(profile, unnamed->image));
		if (problem)
			return op_strdup(problem);
		return op_strdup(
			"generated code that is in no JIT map; run node with --perf-basic-prof, "
			"java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or while "
			"it runs, jcmd PID Compiler.perfmap; names.md has other runtimes");
	case OP_UNNAMED_REUSED:
		return op_strdup("the JIT's map does not say when an address changed hands; a "
				 "jitdump would");
	case OP_UNNAMED_UNMAPPED:
		return op_strdup("nothing was known to be mapped there: a guest, another PID "
				 "namespace, or records were lost");
	default:
		if (!op_wants_debug_file(profile, unnamed))
			return op_strdup("the kernel lists no symbol there");
		OP_AUTO_FREE char *package =
			profile->query->naming.names_packages ? op_debug_package(info) : NULL;

		return package ? op_format("it is stripped; install %s, or run opreport "
					   "--fetch-symbols",
					   package)
			       : op_strdup("it is stripped; opreport --fetch-symbols gets its "
					   "debug symbols, or names their package; "
					   "--image-path or DEBUGINFOD_URLS also finds them");
	}
}

static int most_samples_first(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_unnamed_image *)b)->samples,
			  ((const struct op_unnamed_image *)a)->samples);
}

struct op_unnamed_images op_list_unnamed(const struct op_profile *profile)
{
	struct op_unnamed_images list = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_EACH (row, profile->rows) {
		const struct op_profile_symbol *symbol = &profile->symbols.at[row->symbol];
		struct op_unnamed_image key = { symbol->image,
						symbol->is.unnamed == OP_UNNAMED_NO_SYMBOL
							? OP_UNNAMED_STRIPPED
							: symbol->is.unnamed,
						0 };

		list.samples += row->samples;
		if (key.why == OP_NAMED)
			continue;
		uint32_t number =
			OP_INTERN(index, list, &key, offsetof(struct op_unnamed_image, samples));

		if (list.at)
			list.at[number].samples += row->samples;
		list.unnamed += row->samples;
	}
	OP_SORT(list, most_samples_first);
	return list;
}

double op_profile_unnamed_percent(const struct op_profile *profile)
{
	OP_AUTO_FREE struct op_unnamed_images list = op_list_unnamed(profile);

	return op_percent(list.unnamed, list.samples);
}

void op_profile_explain_unnamed(struct op_profile *profile, const struct op_notes *notes)
{
	OP_AUTO_FREE struct op_unnamed_images list = op_list_unnamed(profile);

	if ((double)list.unnamed <= WORTH_A_NOTE * (double)list.samples)
		return;
	op_note(notes,
		"note: %.1f%% of the %s are unnamed:", op_percent(list.unnamed, list.samples),
		profile->events.len == 1 ? op_word_for_samples(&profile->events.at->info)
					 : "samples");
	for (size_t i = 0; list.at && i < list.len && i < MOST_IMAGES_LISTED &&
			   (!i || op_percent(list.at[i].samples, list.samples) >= 0.05);
	     i++) {
		OP_AUTO_FREE char *remedy = remedy_for_unnamed(profile, &list.at[i]);

		op_note(notes, "  %5.1f%%  %s: %s", op_percent(list.at[i].samples, list.samples),
			op_profile_image_name(profile, list.at[i].image, true), remedy);
	}
}
