/*
 * What llvm-mca's model of a CPU predicts for the hottest loop of a function. Nothing is measured.
 */
#pragma once

#include "libpp/annotate/bodies.h"

#define OP_MOST_LOOP_INSTRUCTIONS 300
#define OP_PIPELINE_CAVEAT                                                                         \
	"This is a model, not a measurement. It takes every instruction of the loop once in each " \
	"turn, with no cache miss and no mispredicted branch, and does not follow calls."

struct op_figure {
	char *name;
	double value;
};

struct op_figures {
	struct op_figure *at;
	size_t len, cap;
};

struct op_modelled {
	char *text;
	double micro_ops, latency, reciprocal_throughput;
};

/* Zeroed is empty. */
struct op_pipeline {
	size_t first, last;	     /* the loop, by the numbers of the body's instructions */
	double percent;		     /* of the event's samples */
	double cycles, least_cycles; /* of a turn; and if only ports and dispatch held it back */
	double ipc;
	struct op_figures ports;	  /* busy cycles in a turn */
	struct op_figures limits, stalls; /* in percent of the cycles */
	OP_VEC(struct op_modelled) instructions;
};

/* Zeroed is closed. */
struct op_modeller {
	char *analyser, *disassembler;
	char *cpu;
	bool is_recorded_cpu; /* otherwise it was asked for, or is a generic one */
};

/* `cpu` is LLVM's name for one, or NULL. The error says what to install. */
struct op_error *op_modeller_open(struct op_modeller *modeller, const struct op_profile *profile,
				  const char *cpu);
void op_modeller_close(struct op_modeller *modeller);

/* The shortest loop with half as many of the event's samples as any other. The body is
 * disassembled. */
bool op_pipeline_find_loop(struct op_pipeline *pipeline, const struct op_bodies *bodies,
			   uint32_t body, uint32_t event);
struct op_error *op_pipeline_model(struct op_pipeline *pipeline, const struct op_modeller *modeller,
				   struct op_profile *profile, const struct op_body *body);
/* Reads llvm-mca's report, which it changes. */
struct op_error *op_pipeline_parse(struct op_pipeline *pipeline, char *report);
void op_pipeline_deinit(struct op_pipeline *pipeline);
