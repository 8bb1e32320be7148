/* opannotate: which source lines and instructions the samples fell on. */
#include "libcli/query.h"
#include "libformat/export/writers.h"
#include "libformat/text/writers.h"
#include "libpp/load/load.h"
#include "libpp/views/caveats.h"

static const struct op_tool tool = {
	.name = "opannotate",
	.synopsis = "--source | --assembly | --pipeline [FLAG]... [IMAGE | TAG:VALUE]...",
	.examples =
		"  opannotate --source ./server\n"
		"  opannotate --source --context=3           only the hot lines, of every program\n"
		"  opannotate --source --assembly -i parse ./server\n",
};

struct flags {
	int source, assembly, xml;
	char **output_dir, **search_dirs, **base_dirs, **include_files, **exclude_files;
	char **objdump_params, **context, **color, **pipeline;
};

/*
 * The disassembler is built in, so -M, which passes options to it, is the only objdump flag that
 * applies.
 */
static void parse_objdump_params(char **values, struct op_list *options)
{
	static const char *const prefixes[] = { "-M", "--disassembler-options=",
						"--disassembler-options" };
	OP_AUTO_LIST struct op_list words = { 0 };
	bool takes_next = false;

	for (; values && *values; values++)
		op_list_split(&words, *values, ' ');
	OP_EACH (word, words) {
		const char *option = takes_next ? *word : NULL;

		for (size_t i = 0; i < OP_LEN(prefixes) && !option; i++)
			if (op_starts_with(*word, prefixes[i]))
				option = *word + strlen(prefixes[i]);
		takes_next = option && !*option;
		if (option)
			op_list_split(options, option, ',');
		else
			op_say(stderr,
			       "warning: --objdump-params: '%s' is ignored; the built-in "
			       "disassembler takes only -M",
			       *word);
	}
}

static struct op_error *check_combinations(const struct flags *flags,
					   const struct op_query_args *args)
{
	if (flags->pipeline &&
	    (flags->source || flags->assembly || flags->xml || flags->output_dir ||
	     flags->context || flags->include_files || flags->exclude_files))
		return op_cli_conflict("--pipeline", "the flags of a listing");
	if (!flags->source && !flags->assembly && !flags->pipeline)
		return op_remedy(op_fail("there is nothing to annotate"),
				 "give --source, --assembly or both; or --pipeline");
	if (flags->assembly && (flags->output_dir || flags->include_files || flags->exclude_files))
		return op_cli_conflict(flags->output_dir      ? "--output-dir"
				       : flags->include_files ? "--include-file"
							      : "--exclude-file",
				       "--assembly");
	if (flags->output_dir && flags->xml)
		return op_cli_conflict("--output-dir", "--xml");
	if (flags->base_dirs && !flags->search_dirs)
		return op_remedy(op_fail("--base-dirs needs --search-dirs"),
				 "say where the files are now with --search-dirs");
	if (flags->objdump_params && !flags->assembly)
		return op_remedy(op_fail("--objdump-params needs --assembly"), "add --assembly");
	return op_query_refuse_comparison(args);
}

static void annotate_deinit(struct op_annotate *request)
{
	op_profile_free(request->profile);
	op_list_deinit(&request->options.include_files);
	op_list_deinit(&request->options.exclude_files);
	op_list_deinit(&request->options.search.search_dirs);
	op_list_deinit(&request->options.search.base_dirs);
}

static struct op_error *run(const struct flags *flags, struct op_query_args *args,
			    const char *command_line)
{
	OP_AUTO_LIST struct op_list disassembler_options = { 0 };
	OP_AUTO(annotate_deinit)
	struct op_annotate request = {
		.options.threshold = args->least_percent,
		.out = stdout,
		.command_line = command_line,
		.source = flags->source,
		.assembly = flags->assembly,
		.style = flags->xml ? &op_xml_listing : &op_text_listing,
		.output_dir = op_last_value(flags->output_dir),
		.pipeline_cpu = op_same_text(op_last_value(flags->pipeline), "auto")
					? NULL
					: op_last_value(flags->pipeline),
	};
	uint64_t context = OP_ALL_LINES;

	OP_TRY(check_combinations(flags, args));
	OP_TRY(op_cli_color(flags->color, !flags->output_dir, &request.color));
	parse_objdump_params(flags->objdump_params, &disassembler_options);
	if (flags->context)
		OP_TRY(op_cli_number("context", op_last_value(flags->context), 0, 1000000,
				     &context));
	OP_AUTO_FREE char *joined =
		disassembler_options.len ? op_list_join(&disassembler_options, ",") : NULL;

	request.context = (uint32_t)context;
	request.disassembler_options = joined;
	op_split_values(flags->include_files, &request.options.include_files);
	op_split_values(flags->exclude_files, &request.options.exclude_files);
	op_split_values(flags->search_dirs, &request.options.search.search_dirs);
	op_split_values(flags->base_dirs, &request.options.search.base_dirs);
	args->query.group.depth = OP_DEPTH_SYMBOLS;
	args->query.group.is_by_address = true;
	args->query.naming.needs_addresses = true;
	if (!args->frames && (flags->assembly || flags->pipeline))
		args->query.naming.frames = OP_FRAMES_NATIVE;
	args->query.group.counts_by_line = flags->source && !flags->assembly;
	OP_TRY(op_profile_load(&args->query, &request.profile));
	OP_TRY(flags->pipeline ? op_write_pipelines(&request) : op_write_annotation(&request));
	op_profile_explain(request.profile, args->query.notes);
	return op_profile_check_whole(request.profile);
}

int main(int argc, char **argv)
{
	OP_AUTO(op_query_args_deinit) struct op_query_args args = { 0 };
	struct flags flags = { 0 };
	struct poptOption own[] = { OP_SWITCH("source", 's', flags.source, "list the source files"),
				    OP_SWITCH("assembly", 'a', flags.assembly,
					      "list the sampled functions' instructions"),
				    OP_VALUE("pipeline", '\0', flags.pipeline, "[=CPU]",
					     "model the hot loops with llvm-mca"),
				    OP_VALUE("context", '\0', flags.context, "N",
					     "only sampled lines, and N around each"),
				    OP_SWITCH("xml", 'X', flags.xml, "write XML"),
				    OP_VALUE("color", '\0', flags.color, "[=WHEN]",
					     "colour hot lines: auto, always or never"),
				    OP_VALUE("output-dir", 'o', flags.output_dir, "DIR",
					     "write each source file under DIR"),
				    OP_ALIAS("output-directory", POPT_ARG_ARGV, flags.output_dir),
				    OP_VALUE("search-dirs", 'd', flags.search_dirs, "LIST",
					     "look for source files here"),
				    OP_VALUE("base-dirs", 'b', flags.base_dirs, "LIST",
					     "take these off their paths first"),
				    OP_VALUE("include-file", '\0', flags.include_files, "LIST",
					     "only source files that match these globs"),
				    OP_VALUE("exclude-file", '\0', flags.exclude_files, "LIST",
					     "no source files that match these globs"),
				    OP_VALUE("objdump-params", '\0', flags.objdump_params, "ARGS",
					     "for the disassembler, such as '-M intel'"),
				    POPT_TABLEEND };
	const struct poptOption options[] = {
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, own, 0, "What to show:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, args.symbol_options, 0,
		  "Which samples:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, args.session_options, 0, NULL, NULL },
		POPT_TABLEEND
	};
	OP_AUTO_FREE char *command_line = op_cli_command_line(&tool, argc, argv);
	OP_AUTO_LIST struct op_list words = { 0 };

	op_query_options(&args);
	op_cli_default_value(argc, argv, "--color", "--color=always");
	op_cli_default_value(argc, argv, "--pipeline", "--pipeline=auto");

	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);
	const char *searched = op_last_value(flags.search_dirs);

	/* To operf, -d gives the session directory. No source file is kept in one. */
	if (searched && !flags.search_dirs[1] && !args.place.session_dir && !args.place.history &&
	    op_looks_like_session(searched)) {
		op_say(stderr,
		       "note: %s is a session, so it is read as --session-dir; here -d is "
		       "--search-dirs",
		       searched);
		args.place.session_dir = flags.search_dirs;
		flags.search_dirs = NULL;
	}
	if (!err)
		err = op_query_make(&args, &words);
	if (!err)
		err = run(&flags, &args, command_line);
	op_cli_free_values(own);
	return op_cli_finish(&tool, err);
}
