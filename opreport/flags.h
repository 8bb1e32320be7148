/* opreport's flags as the user typed them. flags.c parses them, and request.c interprets them. */
#pragma once

#include "opreport/request.h"

/*
 * An int is nonzero if its flag was given. A `char **` lists each value that its flag was given and
 * ends with NULL; it is itself NULL if the flag is absent.
 */
struct flags {
	int symbols, details, call_graph, xml, debug_info, addresses, accumulated, inlines;
	int whole_paths, no_header, global_percent, reverse, sessions, no_source;
	char **search_dirs, **base_dirs, **pipeline;
	char **data, **timeline, **tree, **color, **format, **group_by, **sort, **output_file;
};

/* Fills in the request, or refuses flags that conflict. `words` are the arguments that are not
 * flags. */
struct op_error *request_interpret(struct request *request, const struct flags *flags,
				   const struct op_list *words);
