/* Writes opannotate --pipeline: llvm-mca's model of the hottest loop in each hot function. */
#include "libpp/annotate/pipeline.h"
#include "libformat/text/text.h"
#include "libformat/text/writers.h"

#define MOST_LOOPS 10
#define LEAST_PERCENT 1.0 /* The threshold, unless the user gives one or names symbols. */
#define BAR_WIDTH 30

/* Writes a bar chart, in which a value of `full` fills the bar. */
static void put_figures(FILE *out, const char *title, const struct op_figures *figures, double full,
			const char *unit)
{
	fprintf(out, "\n  %s\n%s", title, figures->len ? "" : "    none\n");
	OP_EACH (figure, *figures) {
		int width = (int)(OP_MIN(figure->value / full, 1) * BAR_WIDTH + 0.5);
		OP_AUTO_FREE char *name = op_printable(figure->name);

		fprintf(out, "    %7.2f%s  %-*.*s  %s\n", figure->value, unit, BAR_WIDTH, width,
			"##############################", name);
	}
}

static void put_loop(FILE *out, struct op_profile *profile, const struct op_body *body,
		     const struct op_pipeline *loop)
{
	fputc('\n', out);
	op_put_owned_line(out, "",
			  op_format("%s in %s: the loop from %" PRIx64 " to %" PRIx64
				    ", with %.2f%% of the samples",
				    op_profile_symbol_name(profile, (uint32_t)body->symbol),
				    op_profile_image_name(profile, body->image, false),
				    body->instructions.at[loop->first].linked_address,
				    body->instructions.at[loop->last].linked_address,
				    loop->percent));
	fprintf(out,
		"  Predicted: %.2f cycles a turn, %.2f instructions a cycle; the ports alone would "
		"allow %.2f cycles\n",
		loop->cycles, loop->ipc, loop->least_cycles);
	put_figures(out, "Share of the cycles held back by", &loop->limits, 100, "%");
	put_figures(out, "Share of the cycles with dispatch stalled", &loop->stalls, 100, "%");
	put_figures(out, "Port pressure, in busy cycles a turn", &loop->ports, loop->cycles, " ");
	fputs("\n  uops  latency  1/throughput  instruction\n", out);
	OP_EACH (instruction, loop->instructions)
		op_put_owned_line(out, "  ",
				  op_format("%4.0f  %7.0f  %12.2f  %s", instruction->micro_ops,
					    instruction->latency,
					    instruction->reciprocal_throughput, instruction->text));
}

static void put_heading(const struct op_annotate *request, const struct op_modeller *modeller)
{
	op_put_header(request->out, "", request->profile, NULL);
	op_put_owned_line(
		request->out, "",
		op_format("Model: llvm-mca, for %s%s", modeller->cpu,
			  request->pipeline_cpu || modeller->is_recorded_cpu
				  ? ""
				  : ", which is not the recorded CPU; choose with --pipeline=CPU"));
	fputs(OP_PIPELINE_CAVEAT "\n", request->out);
}

struct op_error *op_write_pipelines(const struct op_annotate *request)
{
	struct op_profile *profile = request->profile;
	OP_AUTO(op_modeller_close) struct op_modeller modeller = { 0 };
	OP_AUTO(op_bodies_deinit) struct op_bodies bodies = { 0 };
	uint32_t event = op_columns_single_event(profile, profile->query->notes);
	double least = request->options.threshold || profile->query->select.include_symbols.len
			       ? request->options.threshold
			       : LEAST_PERCENT;
	struct op_error *failure = NULL;
	size_t shown = 0, tried = 0;

	if (op_counts_amounts(profile->events.at[event].info.kind))
		return op_remedy(op_fail("a thread that is off its CPU runs no loop"),
				 "choose a CPU event, with event:NAME");
	OP_TRY(op_modeller_open(&modeller, profile, request->pipeline_cpu));
	op_bodies_find(&bodies, profile);
	OP_AUTO_FREE uint32_t *order = op_bodies_hottest_first(&bodies, false);

	for (size_t i = 0; i < bodies.all.len && tried < MOST_LOOPS &&
			   100 * bodies.all.at[order[i]].self >= least;
	     i++) {
		struct op_body *body = &bodies.all.at[order[i]];
		OP_AUTO(op_pipeline_deinit) struct op_pipeline loop = { 0 };

		if (!op_body_disassemble(body, profile, NULL) ||
		    !op_pipeline_find_loop(&loop, &bodies, order[i], event))
			continue;
		struct op_error *err = op_pipeline_model(&loop, &modeller, profile, body);

		tried++;
		if (err && err->remedy) {
			op_error_free(failure);
			return err;
		}
		if (err) {
			op_note_error(profile->query->notes, op_wrap(failure, "warning"));
			failure = op_wrap(err, "%s",
					  op_profile_symbol_name(profile, (uint32_t)body->symbol));
			continue;
		}
		if (!shown++)
			put_heading(request, &modeller);
		put_loop(request->out, profile, body, &loop);
	}
	if (failure && !shown)
		return op_remedy(
			failure,
			"install a newer LLVM, or choose another model with --pipeline=CPU");
	op_note_error(profile->query->notes, op_wrap(failure, "warning"));
	return shown ? NULL
		     : op_remedy(
			       op_fail("no function with %g%% of the samples has code with a "
				       "sampled loop of at most %d instructions",
				       least, OP_MOST_LOOP_INSTRUCTIONS),
			       "name one with --include-symbols, or see the code with --assembly");
}
