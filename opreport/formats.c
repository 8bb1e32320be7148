#include "opreport/formats.h"

#include "libcli/cli.h"
#include "libformat/export/writers.h"
#include "libformat/html/writers.h"
#include "libformat/text/writers.h"

static struct op_error *write_text(const struct op_report *report)
{
	static op_report_writer *const by_view[] = {
		[OP_VIEW_SUMMARY] = op_write_summary,	    [OP_VIEW_SYMBOLS] = op_write_symbols,
		[OP_VIEW_CALL_GRAPH] = op_write_call_graph, [OP_VIEW_TREE] = op_write_tree,
		[OP_VIEW_CALLERS_TREE] = op_write_tree,
	};

	return by_view[report->view](report);
}

/* A format of whole stacks accepts these two flags, although they do not change its output. */
#define STACK_FLAGS (TAKES_CALLGRAPH | TAKES_DEBUG_INFO)

const struct format formats[] = {
	{ .name = "text",
	  .write = write_text,
	  .write_comparison = op_write_comparison,
	  .write_timeline = op_write_timeline,
	  .write_sessions = op_write_inventory,
	  .write_data = op_write_data,
	  .takes = ~TAKES_SOURCE,
	  .heading = HEADING_UNLESS_NO_HEADER },
	{ .name = "xml",
	  .has_only_counts = true,
	  .own_flag = "--xml",
	  .write = op_write_xml,
	  .takes = TAKES_DETAILS | TAKES_SHOW_ADDRESS | TAKES_CALLGRAPH | TAKES_DEBUG_INFO,
	  .least_depth = OP_DEPTH_SYMBOLS,
	  .heading = HEADING_ALWAYS },
	{ .name = "csv",
	  .write = op_write_csv,
	  .write_comparison = op_write_comparison_csv,
	  .write_timeline = op_write_timeline_csv,
	  .write_sessions = op_write_inventory_csv,
	  .write_data = op_write_data_csv,
	  .takes = TAKES_GROUP_BY | TAKES_ABSOLUTE,
	  .has_flat_rows = true },
	{ .name = "json",
	  .write = op_write_json,
	  .write_comparison = op_write_comparison_json,
	  .write_timeline = op_write_timeline_json,
	  .write_sessions = op_write_inventory_json,
	  .write_data = op_write_data_json,
	  .takes = TAKES_GROUP_BY | TAKES_ABSOLUTE,
	  .has_flat_rows = true },
	{ .name = "folded",
	  .has_only_counts = true,
	  .write = op_write_folded,
	  .takes = STACK_FLAGS | TAKES_GROUP_BY,
	  .least_depth = OP_DEPTH_STACKS },
	{ .name = "pprof",
	  .write = op_write_pprof,
	  .takes = STACK_FLAGS | TAKES_GROUP_BY,
	  .least_depth = OP_DEPTH_STACKS,
	  .needs_offsets = true,
	  .needs_cgroups = true,
	  .binary_file = "profile.pb.gz" },
	{ .name = "callgrind",
	  .has_only_counts = true,
	  .write = op_write_callgrind,
	  .takes = STACK_FLAGS | TAKES_GROUP_BY,
	  .least_depth = OP_DEPTH_STACKS,
	  .needs_offsets = true,
	  .needs_addresses = true },
	{ .name = "svg",
	  .write = op_write_svg,
	  .write_comparison = op_write_svg,
	  .takes = STACK_FLAGS,
	  .least_depth = OP_DEPTH_STACKS,
	  .is_picture = true },
	{ .name = "html",
	  .write = op_write_html,
	  .write_comparison = op_write_html,
	  .takes = STACK_FLAGS | TAKES_GROUP_BY | TAKES_SOURCE | TAKES_ABSOLUTE,
	  .least_depth = OP_DEPTH_STACKS,
	  .needs_offsets = true,
	  .needs_cgroups = true,
	  .needs_timeline = true,
	  .metrics = 1U << OP_OF_MACHINE | 1U << OP_OF_PROCESS | 1U << OP_OF_HAPPENING |
		     1U << OP_OF_ABSENCE,
	  .is_picture = true },
	{ 0 },
};

struct op_error *format_find(const char *name, const struct format **format)
{
	const char *names[OP_LEN(formats)];
	unsigned chosen;

	for (size_t i = 0; i < OP_LEN(formats); i++)
		names[i] = formats[i].name;
	OP_TRY(op_cli_choose("format", name, names, &chosen));
	*format = &formats[chosen];
	return NULL;
}

char *format_help(void)
{
	struct op_buffer text = { 0 };

	op_put_format(&text, "%s", formats->name);
	for (const struct format *format = formats + 1; format->name; format++)
		op_put_format(&text, "%s%s", format[1].name ? ", " : " or ", format->name);
	return op_buffer_text(&text);
}
