#include "libpp/annotate/pipeline.h"

#include "libpmu/events/machine.h"
#include "libutil/program.h"

#include <elf.h>

#define HOST_CPU "Host CPU: "

/*
 * Returns LLVM's name for this machine's CPU, or NULL if LLVM does not know it. The caller frees
 * it.
 */
static char *host_cpu(const char *analyser)
{
	OP_AUTO_RUN struct op_run run = { .argv = (const char *[]){ analyser, "--version", NULL } };
	const char *name =
		op_failed(op_run(&run)) ? NULL : strstr(op_buffer_text(&run.out), HOST_CPU);

	if (!name || strstr(name, "unknown") || strstr(name, "generic"))
		return NULL;
	name += strlen(HOST_CPU);
	return op_memdup(name, strcspn(name, "\n"));
}

struct op_error *op_modeller_open(struct op_modeller *modeller, const struct op_profile *profile,
				  const char *cpu)
{
	struct op_machine here;

	modeller->analyser = op_find_llvm("llvm-mca");
	modeller->disassembler = op_find_llvm("llvm-mc");
	if (!modeller->analyser || !modeller->disassembler)
		return op_remedy(op_fail("the pipeline model needs llvm-mca and llvm-mc"),
				 "install the package llvm, or set OPSCOPE_LLVM to the directory "
				 "that has them");
	op_machine_describe(&here);
	modeller->cpu = op_strdup(cpu);
	if (!cpu && !strcmp(here.cpu_model, profile->machine.cpu_model))
		modeller->is_recorded_cpu = (modeller->cpu = host_cpu(modeller->analyser));
	if (!modeller->cpu)
		modeller->cpu = op_strdup(strcmp(profile->machine.arch, "aarch64") ? "x86-64"
										   : "neoverse-n1");
	return NULL;
}

void op_modeller_close(struct op_modeller *modeller)
{
	free(modeller->analyser);
	free(modeller->disassembler);
	free(modeller->cpu);
}

/*
 * Returns the prefix sums of the event's weight: item N is the weight of the body's first N
 * instructions. The caller frees the array.
 */
static uint64_t *running_weights(const struct op_bodies *bodies, uint32_t number, uint32_t event)
{
	const struct op_profile *profile = bodies->profile;
	const struct op_body *body = &bodies->all.at[number];
	uint64_t *before = op_alloc(body->instructions.len + 1, sizeof *before);

	OP_EACH (row, profile->rows) {
		const struct op_spot *spot =
			&bodies->spots.at[bodies->spot_of_row[row - profile->rows.at]];
		size_t at =
			spot->body == number && profile->contexts.at[row->context].event == event
				? op_body_instruction_at(body, spot->address)
				: SIZE_MAX;

		if (at != SIZE_MAX)
			before[at + 1] += row->weight;
	}
	for (size_t i = 0; i < body->instructions.len; i++)
		before[i + 1] += before[i];
	return before;
}

/*
 * Returns whether control can flow forward from `first` to the jump at `last`. If it cannot, the
 * jump back is no loop: it may lead to a shared epilogue, for example.
 */
static bool is_loop(const struct op_body *body, size_t first, size_t last)
{
	bool is_reached[OP_MOST_LOOP_INSTRUCTIONS + 1] = { true };

	for (size_t i = first; i < last; i++) {
		const struct op_instruction *instruction = &body->instructions.at[i];
		size_t target = op_body_instruction_at(body, instruction->target);

		if (!is_reached[i - first])
			continue;
		if (target > i && target <= last)
			is_reached[target - first] = true;
		is_reached[i + 1 - first] |= instruction->flow <= OP_MAY_JUMP;
	}
	return is_reached[last - first];
}

bool op_pipeline_find_loop(struct op_pipeline *pipeline, const struct op_bodies *bodies,
			   uint32_t number, uint32_t event)
{
	const struct op_body *body = &bodies->all.at[number];
	OP_AUTO_FREE uint64_t *before = running_weights(bodies, number, event);
	uint64_t most = 0;
	size_t shortest = SIZE_MAX;

	/* The first pass finds the weight of the heaviest loop, and the second chooses a loop. */
	for (int pass = 0; pass < 2; pass++) {
		for (size_t last = 0; last < body->instructions.len; last++) {
			const struct op_instruction *jump = &body->instructions.at[last];
			size_t first = jump->target ? op_body_instruction_at(body, jump->target)
						    : SIZE_MAX;

			if (first > last || last - first >= OP_MOST_LOOP_INSTRUCTIONS ||
			    !is_loop(body, first, last))
				continue;
			uint64_t weight = before[last + 1] - before[first];

			most = OP_MAX(most, weight);
			if (!pass || weight < most / 2 || last - first >= shortest)
				continue;
			shortest = last - first;
			pipeline->first = first;
			pipeline->last = last;
			pipeline->percent =
				op_percent(weight, bodies->profile->events.at[event].weight);
		}
	}
	return most;
}

/* LLVM is given the bytes to disassemble, because it cannot parse all that libopcodes prints. */
struct op_error *op_pipeline_model(struct op_pipeline *pipeline, const struct op_modeller *modeller,
				   struct op_profile *profile, const struct op_body *body)
{
	struct op_code code = op_image_code(op_profile_open_image(profile, body->image),
					    op_profile_place(profile, body->image, body->offset));
	const struct op_instruction *last = &body->instructions.at[pipeline->last];
	const char *triple = code.machine == EM_AARCH64 ? "aarch64"
			     : code.machine == EM_386	? "i386"
							: "x86_64";
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	for (uint64_t at = body->instructions.at[pipeline->first].address;
	     at < last->address + last->size; at++)
		op_put_format(&bytes, "0x%02x ",
			      code.bytes.at[at - body->instructions.at->address]);
	OP_AUTO_RUN struct op_run decoding = { (const char *[]){ modeller->disassembler,
								 "--disassemble", "-triple", triple,
								 "-mcpu", modeller->cpu, NULL },
					       .input = op_buffer_cursor(&bytes) };
	struct op_error *err = op_run_to_success(&decoding);

	if (strstr(op_buffer_text(&decoding.err), "not a recognized processor")) {
		op_error_free(err);
		return op_remedy(op_fail("LLVM has no model of a CPU called '%s'", modeller->cpu),
				 "llvm-mca -mtriple=%s -mcpu=help lists them", triple);
	}
	OP_TRY(err);
	if (decoding.err.len)
		return op_fail("this release of LLVM does not know an instruction of the loop");
	OP_AUTO_RUN struct op_run analysis = {
		(const char *[]){ modeller->analyser, "-mtriple", triple, "-mcpu", modeller->cpu,
				  "-iterations=500", "-bottleneck-analysis", "-dispatch-stats",
				  NULL },
		.input = op_buffer_cursor(&decoding.out)
	};

	OP_TRY(op_run_to_success(&analysis));
	OP_TRY(op_pipeline_parse(pipeline, op_buffer_text(&analysis.out)));
	/*
	 * Show the instructions as a listing does. That is impossible if LLVM counts them
	 * differently, as when it takes a prefix for an instruction.
	 */
	for (size_t i = 0; pipeline->instructions.len == pipeline->last - pipeline->first + 1 &&
			   i < pipeline->instructions.len;
	     i++) {
		const struct op_instruction *own = &body->instructions.at[pipeline->first + i];

		free(pipeline->instructions.at[i].text);
		pipeline->instructions.at[i].text =
			op_format("%" PRIx64 ": %s", own->linked_address, own->text);
	}
	return NULL;
}

void op_pipeline_deinit(struct op_pipeline *pipeline)
{
	struct op_figures *lists[] = { &pipeline->ports, &pipeline->limits, &pipeline->stalls };

	for (size_t i = 0; i < OP_LEN(lists); i++) {
		OP_EACH (figure, *lists[i])
			free(figure->name);
		free(lists[i]->at);
	}
	OP_EACH (instruction, pipeline->instructions)
		free(instruction->text);
	free(pipeline->instructions.at);
}
