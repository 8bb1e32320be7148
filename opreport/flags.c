#include "opreport/flags.h"

#include "opreport/formats.h"

const struct op_tool opreport_tool = {
	.name = "opreport",
	.synopsis = "[FLAG]... [IMAGE | TAG:VALUE]...\n"
		    "Tags: image image-exclude lib-image lib-image-exclude event count unit-mask\n"
		    "      cpu tgid tid cgroup process command user unit container job\n"
		    "      host label session session-exclude archive since until",
	.examples =
		"  opreport --symbols -t 1 ./server     the hot functions of one of them\n"
		"  opreport --since=03:00 --until=03:10 --format=html -o report.html\n"
		"  opreport --history --group-by=job    by script, cron entry or service\n"
		"  opreport --tree -t 1                 by call path; record with stacks first\n"
		"  opreport -l { session:previous } { }  what changed since the last operf\n",
};

struct op_error *flags_parse(struct request *request, int argc, char **argv)
{
	struct flags flags = { 0 };
	OP_AUTO_FREE char *format_names = format_help();
	struct poptOption own[] = {
		OP_SWITCH("symbols", 'l', flags.symbols, "a line for each function"),
		OP_SWITCH("details", 'd', flags.details, "and for each sampled address"),
		OP_SWITCH("exact", '\0', flags.exact,
			  "read a long period in full, and not from roll-ups"),
		OP_SWITCH("inlines", '\0', flags.inlines, "count inlined functions as functions"),
		OP_SWITCH("callgraph", 'c', flags.call_graph,
			  "each function's callers and callees"),
		OP_VALUE("tree", '\0', flags.tree, "[=callers]",
			 "the call tree; with =callers, bottom-up"),
		OP_VALUE("timeline", '\0', flags.timeline, "[=INTERVAL]",
			 "the load and the top names over time"),
		OP_VALUE("data", '\0', flags.data, "[=mapping]",
			 "by the variable or mapping that was touched"),
		OP_SWITCH("sessions", '\0', flags.sessions, "list what is stored"),
		OP_SWITCH("fetch-symbols", '\0', flags.fetch_symbols,
			  "download those of stripped binaries, by debuginfod"),
		OP_VALUE("top", '\0', flags.top, "N", "show only so many programs or functions"),
		OP_VALUE("group-by", '\0', flags.group_by, "KEY",
			 "process, command, user, unit, job, file, reason and more"),
		OP_SWITCH("absolute", '\0', flags.absolute,
			  "give CPU seconds, and compare by rate"),

		OP_VALUE("format", '\0', flags.format, "FORMAT", format_names),
		OP_SWITCH("xml", 'X', flags.xml, "the same as --format=xml"),
		OP_VALUE("output-file", 'o', flags.output_file, "FILE", "write the report here"),
		OP_ALIAS("output", POPT_ARG_ARGV, flags.output_file),
		OP_VALUE("color", '\0', flags.color, "[=WHEN]",
			 "colour hot functions: auto, always or never"),
		OP_SWITCH("debug-info", 'g', flags.debug_info, "show source files and lines"),
		OP_SWITCH("show-address", 'w', flags.addresses, "show each function's address"),
		OP_SWITCH("accumulated", 'a', flags.accumulated, "show running totals"),
		OP_SWITCH("long-filenames", 'f', flags.whole_paths, "show whole paths"),
		OP_SWITCH("no-header", 'n', flags.no_header, "leave the headings out"),
		OP_SWITCH("global-percent", '%', flags.global_percent,
			  "make nested shares of the grand total"),
		OP_VALUE("sort", 's', flags.sort, "LIST",
			 "sample, image, app-name, symbol, debug or vma"),
		OP_SWITCH("reverse-sort", 'r', flags.reverse, "reverse the order"),
		OP_SWITCH("no-source", '\0', flags.no_source, "leave source text out of the HTML"),
		OP_SWITCH("command-lines", '\0', flags.command_lines,
			  "put the processes' arguments in the HTML"),
		OP_VALUE("search-dirs", '\0', flags.search_dirs, "LIST",
			 "look for its source files here"),
		OP_VALUE("base-dirs", '\0', flags.base_dirs, "LIST",
			 "take these off their paths first"),
		OP_VALUE("pipeline", '\0', flags.pipeline, "[=CPU]",
			 "the CPU that its loops are modelled on"),
		POPT_TABLEEND
	};
	const struct poptOption options[] = {
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, own, 0, "What to show:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, request->args.symbol_options, 0,
		  "Which samples:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, request->args.session_options, 0, NULL,
		  NULL },
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };

	request->command_line = op_cli_command_line(&opreport_tool, argc, argv);
	request->args.takes_fleet = true;
	op_query_options(&request->args);
	op_cli_default_value(argc, argv, "--tree", "--tree=callees");
	op_cli_default_value(argc, argv, "--timeline", "--timeline=auto");
	op_cli_default_value(argc, argv, "--data", "--data=variable");
	op_cli_default_value(argc, argv, "--color", "--color=always");
	op_cli_default_value(argc, argv, "--pipeline", "--pipeline=auto");

	struct op_error *err = op_cli_parse(&opreport_tool, argc, argv, options, &words);

	if (!err)
		err = request_interpret(request, &flags, &words);
	op_cli_free_values(own);
	return err;
}
