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
	char *output_file; /* NULL means standard output. */
	char *command_line, *specification, *pipeline_cpu; /* `report` borrows these strings. */
};

extern const struct op_tool opreport_tool;

/* Fills in a zeroed request. The caller calls `request_deinit`, even after an error. */
struct op_error *request_parse(struct request *request, int argc, char **argv);
void request_deinit(struct request *request);
