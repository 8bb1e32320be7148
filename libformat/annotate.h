/*
 * Annotated source and assembly. One walk decides what is listed, and a style turns that into text
 * or XML.
 */
#pragma once

#include "libpp/annotate/annotation.h"

#include <stdio.h>

#define OP_ALL_LINES UINT32_MAX

struct op_annotate {
	struct op_profile *profile;
	struct op_annotation_options options;
	FILE *out;
	const char *command_line;
	bool source, assembly;
	bool xml, color;
	uint32_t context;		  /* lines around each sampled one, or OP_ALL_LINES */
	const char *disassembler_options; /* may be NULL */
	const char *output_dir;		  /* for a file for each source file; may be NULL */
	const char *pipeline_cpu;	  /* NULL chooses */
};

struct op_error *op_write_annotation(const struct op_annotate *request);
struct op_error *op_write_pipelines(const struct op_annotate *request);
