/* Parses opreport's command line. flags.c lists the flags, with their help. */
#pragma once

#include "opreport/request.h"

extern const struct op_tool opreport_tool;

/* Fills in a zeroed request. The caller calls `request_deinit`, even after an error. */
struct op_error *flags_parse(struct request *request, int argc, char **argv);
