/* opgprof: writes one image's samples as a gmon.out for gprof. */
#include "libcli/query.h"
#include "libdb/images/kept.h"
#include "libformat/export/gmon.h"
#include "libpp/load/load.h"
#include "libpp/views/amounts.h"
#include "libpp/views/caveats.h"
#include "libutil/file.h"

static const struct op_tool tool = {
	.name = "opgprof",
	.synopsis = "[FLAG]... IMAGE [TAG:VALUE]...",
	.examples = "  opgprof ./server && gprof -b ./server gmon.out\n",
};

/* The one that the terms name or, if they name none, the one application. */
static struct op_error *choose_image(struct op_profile *profile, uint32_t *chosen)
{
	const struct op_term *terms = profile->query->select.spec.terms;
	const struct op_term *naming =
		terms[OP_TAG_LIB_IMAGE].text ? &terms[OP_TAG_LIB_IMAGE] : &terms[OP_TAG_IMAGE];

	*chosen = UINT32_MAX;
	OP_EACH (row, profile->rows) {
		uint32_t image = profile->images.at[row->image].shown_as;
		const struct op_image_info *info = &profile->images.at[image].info;

		if (image == *chosen || info->kind != OP_IMAGE_ELF ||
		    (naming->text ? !op_term_has_path(naming, info->path)
				  : image != profile->contexts.at[row->context].application))
			continue;
		if (*chosen != UINT32_MAX &&
		    !strcmp(info->path, op_profile_image_name(profile, *chosen, true)))
			return op_remedy(
				op_fail("gprof takes one image, but two builds of %s are selected",
					info->path),
				"choose one session or archive, or record it again");
		if (*chosen != UINT32_MAX)
			return op_remedy(
				op_fail("gprof takes one image, but both %s and %s are selected",
					op_profile_image_name(profile, *chosen, true), info->path),
				"name one");
		*chosen = image;
	}
	return *chosen == UINT32_MAX ? op_remedy(op_fail("the selected image has no samples in a "
							 "binary of its own"),
						 "opreport shows which have")
				     : NULL;
}

/* gprof would put the samples on whatever functions now lie at their addresses. */
static void warn_if_rebuilt(const struct op_profile_image *image)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, image->info.path, 0);
	uint8_t identity[OP_HASH_SIZE];
	struct op_elf elf;

	if (!*image->info.kept ||
	    (!op_failed(op_elf_read(fd, &elf)) && !op_failed(op_elf_identity(fd, &elf, identity)) &&
	     !memcmp(identity, image->info.identity, sizeof identity)))
		return;
	int images_dir = image->source->session.images;
	bool is_plain = op_kept_exists(images_dir, image->info.kept, "");

	if (is_plain || op_kept_exists(images_dir, image->info.kept, OP_PACKED_SUFFIX))
		op_say(stderr,
		       "warning: %s is gone or has changed since it was recorded; give gprof the "
		       "session's copy, %s/images/%s%s",
		       image->info.path, image->source->session.path, image->info.kept,
		       is_plain ? "" : OP_PACKED_SUFFIX ", once unzstd has expanded it");
	else
		op_say(stderr,
		       "warning: %s is gone or has changed since it was recorded, and the session "
		       "has "
		       "no copy; give gprof a file of the build that was recorded",
		       image->info.path);
}

static struct op_error *run(struct op_query_args *args, const char *output)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	OP_AUTO_FREE struct op_buffer gmon = { 0 };
	uint32_t image;

	OP_TRY(op_query_refuse_comparison(args));
	args->query.group.depth = OP_DEPTH_STACKS;
	args->query.group.is_by_address = true;
	args->query.naming.frames = OP_FRAMES_NATIVE;
	OP_TRY(op_profile_load(&args->query, &profile));
	op_profile_end_stacks_at_blame(profile);
	op_even_out_samples(profile);
	OP_TRY(choose_image(profile, &image));
	OP_TRY(op_make_gmon(profile, image, args->least_percent, &gmon));
	warn_if_rebuilt(&profile->images.at[image]);
	OP_TRY(op_cli_redirect(output));
	fwrite(gmon.at, 1, gmon.len, stdout);
	op_profile_explain_basis(profile, args->query.notes);
	op_profile_explain(profile, args->query.notes);
	return op_profile_check_whole(profile);
}

int main(int argc, char **argv)
{
	OP_AUTO(op_query_args_deinit) struct op_query_args args = { 0 };
	char **output = NULL;
	const struct poptOption options[] = {
		OP_VALUE("output-filename", 'o', output, "FILE", "default: gmon.out"),
		OP_ALIAS("output-file", POPT_ARG_ARGV, output),
		{ "threshold", 't', POPT_ARG_ARGV, &args.threshold, 0,
		  "leave out functions with a smaller share", "PERCENT" },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, args.session_options, 0, NULL, NULL },
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };

	op_query_options(&args);
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err)
		err = op_query_make(&args, &words);
	if (!err)
		err = run(&args, output ? op_last_value(output) : "gmon.out");
	op_free_values(output);
	return op_cli_finish(&tool, err);
}
