/*
 * oparchive: packs the selected samples and their binaries into a tree that reports the same
 * anywhere.
 */
#include "tools/oparchive/archive.h"

#include "libcli/query.h"
#include "libpp/load/load.h"
#include "libpp/load/sources.h"
#include "libpp/views/caveats.h"
#include "libutil/file.h"

#include <unistd.h>

static const struct op_tool tool = {
	.name = "oparchive",
	.synopsis = "--output-directory=DIR | --list-files [FLAG]... [IMAGE | TAG:VALUE]...",
	.examples = "  oparchive -o web1 && opreport --symbols archive:web1\n"
		    "  opreport --symbols archive:web1,web2         two machines added up\n",
};

struct flags {
	int names_only, command_lines;
};

/* `*is_made` is set if the archive is worth keeping, though there may be an error too. */
static struct op_error *fill(const struct op_query *query, const char *top, struct flags flags,
			     bool *is_made)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE char *session_dir = top ? op_format("%s/" OP_ARCHIVED_SESSION, top) : NULL;
	OP_AUTO(excerpts_deinit) struct excerpts excerpts = { 0 };
	struct sample_copier copier = { .excerpts = flags.names_only ? &excerpts : NULL,
					.to = &session,
					.spec = &query->select.spec,
					.keeps_command_lines = flags.command_lines };
	struct op_query tapped = *query;

	if (getentropy(&excerpts.salt, sizeof excerpts.salt))
		return op_fail_errno("cannot make a random name");
	tapped.select.with_branches = tapped.select.with_resources = true;

	if (top) {
		OP_TRY(op_session_create(&session, session_dir));
		OP_TRY(op_session_share_with_invoker(&session));
		tapped.tap = sample_copier_tap(&copier);
	}
	struct op_error *err = op_profile_load(&tapped, &profile);

	if (err)
		op_error_free(copier.failure);
	OP_TRY(err ? err : copier.failure);
	OP_TRY(copy_files(profile, top, copier.excerpts));
	if (copier.left_out)
		op_note(query->notes, "warning: the session holds %s, which the archive leaves out",
			copier.left_out);
	OP_EACH (line, profile->damage)
		op_note(query->notes, "warning: %s", *line);
	*is_made = true;
	return op_profile_check_whole(profile);
}

static struct op_error *empty_out(const char *top)
{
	OP_AUTO_CLOSE int dir = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_LIST struct op_list names = { 0 };

	OP_TRY(op_list_dir(dir, ".", &names));
	OP_EACH (name, names)
		OP_TRY(op_remove_tree(dir, *name));
	return NULL;
}

static bool is_named_as_a_file(const char *top)
{
	return strstr(op_base_name(top), ".tar.") || op_ends_with(top, ".tar") ||
	       op_ends_with(top, ".tgz") || op_ends_with(top, ".zip");
}

static struct op_error *archive(const struct op_query *query, const char *top, struct flags flags)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	bool is_new = access(top, F_OK), is_made = false;

	OP_TRY(op_remedy(op_make_dirs(top, 0700), "choose another --output-directory"));
	OP_TRY(op_remedy(op_list_dir(AT_FDCWD, top, &names), "choose another --output-directory"));
	if (names.len)
		return op_remedy(op_fail("%s is not empty", top),
				 "give a new or an empty --output-directory");
	OP_AUTO_CLOSE int dir = open(top, O_PATH | O_CLOEXEC);

	if (is_new)
		op_grant(dir, (struct op_readers){ op_invoking_user(), OP_NOBODY }, 7, 5);

	struct op_error *err = fill(query, top, flags, &is_made);
	OP_AUTO_FREE char *size = op_format_size(op_disk_use(dir, "."));

	if (is_made)
		op_note(query->notes, "note: %s takes %s; read it with opreport 'archive:%s'", top,
			size, top);
	if (is_made && is_named_as_a_file(top))
		op_note(query->notes, "note: it is a directory; pack it with tar to get one file");
	if (!is_made && !op_failed(empty_out(top)) && is_new)
		rmdir(top);
	return err;
}

int main(int argc, char **argv)
{
	OP_AUTO(op_query_args_deinit) struct op_query_args args = { 0 };
	char **output = NULL;
	int list_files = 0;
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("output-directory", 'o', output, "DIR", "make the archive here"),
		OP_ALIAS("output-dir", POPT_ARG_ARGV, output),
		{ "list-files", 'l', POPT_ARG_NONE, &list_files, 0,
		  "only list what would be copied", NULL },
		OP_SWITCH("names-only", '\0', flags.names_only,
			  "pack only what symbol reports need, and no binaries"),
		OP_SWITCH("command-lines", '\0', flags.command_lines,
			  "keep arguments and names of files, which may hold secrets"),
		{ "exclude-dependent", 'x', POPT_ARG_NONE, &args.exclude_dependent, 0,
		  "leave libraries and the kernel out", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, args.session_options, 0, NULL, NULL },
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };

	op_query_options(&args);
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err && !output && !list_files)
		err = op_remedy(op_fail("there is nowhere to put the archive"),
				"give --output-directory=DIR, or --list-files");
	if (!err)
		err = op_query_make(&args, &words);
	if (!err)
		err = op_query_refuse_comparison(&args);
	args.query.group.depth = OP_DEPTH_STACKS;
	if (!err)
		err = list_files ? fill(&args.query, NULL, flags, &(bool){ false })
				 : archive(&args.query, op_last_value(output), flags);
	op_free_values(output);
	return op_cli_finish(&tool, err);
}
