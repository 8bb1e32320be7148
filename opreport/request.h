/*
 * A request is what opreport's command line asks for: a query that loads a profile, the options of
 * the report, and the function that writes it.
 */
#pragma once

#include "libcli/query.h"
#include "libformat/report.h"

struct request {
	struct op_query_args args;
	struct op_report report; /* main.c adds the profiles once it has loaded them. */
	op_report_writer *write;
	bool lists_sessions; /* --sessions was given, so no profile is loaded. */
	bool names_events; /* The output says which events were substituted, so stderr need not. */
	bool has_only_counts; /* It is the format's. */
	bool fetches_symbols; /* --fetch-symbols was given, so no report is written. */
	char *output_file;    /* NULL means standard output. */
	char *command_line, *specification, *pipeline_cpu; /* `report` borrows these strings. */
};

/*
 * The flags as the user typed them. An int is nonzero if its flag was given. A `char **` lists each
 * value that its flag was given and ends with NULL; it is itself NULL if the flag is absent.
 */
struct flags {
	int absolute, command_lines;
	int symbols, details, call_graph, xml, debug_info, addresses, accumulated, inlines;
	int whole_paths, no_header, global_percent, reverse, sessions, no_source, exact,
		fetch_symbols;
	char **search_dirs, **base_dirs, **pipeline, **top;
	char **data, **timeline, **tree, **color, **format, **group_by, **sort, **output_file;
};

/* Fills in the request, or refuses flags that conflict. `words` are the other arguments. */
struct op_error *request_interpret(struct request *request, const struct flags *flags,
				   const struct op_list *words);
void request_deinit(struct request *request);
