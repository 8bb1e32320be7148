/*
 * Predicts how a CPU's pipeline runs the hottest loop of a function, with llvm-mca's model of that
 * CPU. The samples only choose the loop; none of the figures is measured.
 */
#pragma once

#include "libpp/annotate/bodies.h"

#define OP_MOST_LOOP_INSTRUCTIONS 300
#define OP_PIPELINE_CAVEAT                                                                         \
	"This is a model, not a measurement. It takes every instruction of the loop once in each " \
	"turn, with no cache miss and no mispredicted branch, and does not follow calls."

/* A number with a name, which it owns. */
struct op_figure {
	char *name;
	double value;
};

struct op_figures {
	struct op_figure *at;
	size_t len, cap;
};

/*
 * What the model says of one instruction. The latency and the reciprocal throughput are in cycles.
 */
struct op_modelled_instruction {
	char *text;
	double micro_ops, latency, reciprocal_throughput;
};

/* A loop and the model's prediction for it. A zeroed structure is empty. */
struct op_pipeline {
	/* The positions of the loop's first and last instructions in the body. */
	size_t first, last;
	double percent; /* The loop's share of the event's weight. */
	/*
	 * The cycles that one iteration takes; and the cycles that it would take if only the
	 * execution ports and the dispatch width limited it.
	 */
	double cycles, least_cycles;
	/* Instructions per cycle. */
	double ipc;
	/* For each execution port, its busy cycles in one iteration. */
	struct op_figures ports;
	/* The bottlenecks and the causes of dispatch stalls, each as a percentage of the cycles. */
	struct op_figures limits, stalls;
	OP_VEC(struct op_modelled_instruction) instructions;
};

/* The LLVM tools, and the CPU that they model. A zeroed modeller is closed. */
struct op_modeller {
	/* The paths of llvm-mca and llvm-mc. */
	char *analyser, *disassembler;
	/* LLVM's name for the CPU. */
	char *cpu;
	bool is_recorded_cpu; /* It is false if the user chose the CPU, or a generic one is used. */
};

/*
 * Finds the tools, or fails and says what to install. `cpu` is LLVM's name for a CPU. If it is
 * NULL, this machine's CPU is modelled if the profile was recorded on the same model, and otherwise
 * a generic one.
 */
struct op_error *op_modeller_open(struct op_modeller *modeller, const struct op_profile *profile,
				  const char *cpu);
void op_modeller_close(struct op_modeller *modeller);

/*
 * Chooses the loop to model in a body that has been disassembled, and sets `first`, `last` and
 * `percent`. It takes the shortest loop that has at least half the weight of the heaviest one,
 * which is usually the inner loop of a nest. Returns false if no loop has samples of `event`.
 */
bool op_pipeline_find_loop(struct op_pipeline *pipeline, const struct op_bodies *bodies,
			   uint32_t body, uint32_t event);
/* Runs LLVM on the loop that `op_pipeline_find_loop` chose, and fills in the rest of `pipeline`. */
struct op_error *op_pipeline_model(struct op_pipeline *pipeline, const struct op_modeller *modeller,
				   struct op_profile *profile, const struct op_body *body);
/* Fills in the prediction from the text of llvm-mca's report. */
struct op_error *op_pipeline_parse(struct op_pipeline *pipeline, char *report);
void op_pipeline_deinit(struct op_pipeline *pipeline);
