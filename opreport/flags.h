/* opreport's flags as they were typed: flags.c reads them, and request.c says what they mean. */
#pragma once

#include "opreport/request.h"

struct flags {
	int symbols, details, call_graph, xml, debug_info, addresses, accumulated, inlines;
	int whole_paths, no_header, global_percent, reverse, sessions, no_source;
	char **search_dirs, **base_dirs, **pipeline;
	char **data, **timeline, **tree, **color, **format, **group_by, **sort, **output_file;
};

struct op_error *request_interpret(struct request *request, const struct flags *flags,
				   const struct op_list *words);
