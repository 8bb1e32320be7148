/* From opreport's command line to a query, a report and the function that writes it. */
#pragma once

#include "libcli/query.h"
#include "libformat/report.h"

struct request {
	struct op_query_args args;
	struct op_report report; /* all but its profiles */
	op_report_writer *write;
	bool lists_sessions;
	bool names_events; /* the output itself says which events were stood in for */
	char *output_file, *command_line, *specification, *pipeline_cpu;
};

extern const struct op_tool opreport_tool;

struct op_error *request_parse(struct request *request, int argc, char **argv);
void request_deinit(struct request *request);
