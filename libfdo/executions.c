#include "libfdo/executions.h"

#include "libfdo/fdata.h"
#include "libpmu/events/machine.h"
#include "libutil/file.h"

/* How often control entered one instruction, and left it, by the edges that were counted. */
struct traffic {
	uint64_t in, out;
	bool starts_block;
};

/* `all` has an entry for each instruction, and a spare one for addresses outside the routine. */
static struct traffic *traffic_at(struct traffic *all, const struct op_routine *routine,
				  uint64_t address)
{
	size_t count = address < routine->end ? OP_COUNT_UP_TO(routine->instructions, address) : 0;

	return &all[count ? count - 1 : routine->instructions.len];
}

static const struct op_flow_count *first_from(const struct op_flows *flows, uint64_t address)
{
	return flows->at + OP_COUNT_UP_TO(*flows, address - 1);
}

/*
 * A basic block ran as often as it was entered or left, whichever count is greater. A block with no
 * counted edge, such as one after padding, ran as often as control fell through into it.
 */
static void count_routine(struct op_usage *usage, const struct op_routine *routine,
			  const struct op_flows *arrivals)
{
	const struct op_instruction *code = routine->instructions.at;
	size_t count = routine->instructions.len;
	OP_AUTO_FREE struct traffic *all = op_alloc(count + 1, sizeof *all);
	uint64_t fall_through = 0;

	for (const struct op_flow_count *flow = first_from(arrivals, routine->start);
	     flow < arrivals->at + arrivals->len && flow->from < routine->end; flow++)
		*traffic_at(all, routine, flow->from) = (struct traffic){ flow->count, 0, true };
	for (const struct op_flow_count *edge = first_from(&usage->edges, routine->start);
	     edge < usage->edges.at + usage->edges.len && edge->from < routine->end; edge++) {
		struct traffic *source = traffic_at(all, routine, edge->from);

		if (code[source - all].flow ||
		    (edge->to > routine->start && edge->to < routine->end))
			source->out += edge->count;
	}
	for (size_t i = 0; i < count; i++) {
		traffic_at(all, routine, code[i].target)->starts_block = true;
		all[i + 1].starts_block |= code[i].flow != OP_GOES_ON;
	}
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t out = all[first].out;

		for (end = first + 1; end < count && !all[end].starts_block; end++)
			out += all[end].out;
		uint64_t runs = all[first].in || out ? OP_MAX(all[first].in, out) : fall_through;

		for (size_t i = first; runs && i < end; i++)
			op_flows_add(&usage->runs, code[i].address, 0, runs);
		fall_through = code[end - 1].flow || out ? 0 : runs;
	}
}

/* BOLT reports a jump into the middle of another function as a jump to that function's start. */
static uint64_t real_target(const struct op_usage *usage, const struct op_flow_count *edge)
{
	struct op_routine *source =
		edge->from ? op_binary_routine_at(usage->binary, edge->from) : NULL;
	const struct op_instruction *jump =
		source ? op_routine_instruction(source, usage->binary, edge->from) : NULL;

	return jump && jump->target && (edge->to < source->start || edge->to >= source->end)
		       ? jump->target
		       : edge->to;
}

static void count_runs(struct op_usage *usage)
{
	struct op_flows arrivals = { 0 };

	/*
	 * An arrival has the target address in `from`. An edge from outside the binary into the
	 * middle of a function already counts every pass through that address. Its `to` is 1, so
	 * that it sorts last and replaces the other arrivals there.
	 */
	OP_EACH (edge, usage->edges) {
		const struct op_routine *target = op_binary_routine_at(usage->binary, edge->to);

		op_flows_add(&arrivals, real_target(usage, edge),
			     !edge->from && target && edge->to > target->start, edge->count);
	}
	op_flows_sort(&arrivals);
	OP_EACH (routine, usage->binary->routines)
		if (routine->instructions.len)
			count_routine(usage, routine, &arrivals);
	free(arrivals.at);
	free(arrivals.index.slots);
}

/*
 * Adds a row for each instruction. With `counts_by_line`, it keeps only the most executed
 * instruction of each source line, in each function that has a copy of the line.
 */
static void add_rows(struct op_profile *profile, const struct op_usage *usage)
{
	struct line_key {
		const struct op_routine *routine;
		const char *file;
		uint64_t line;
	};
	OP_AUTO_FREE OP_VEC(struct line_key) lines = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_EACH (run, usage->runs) {
		struct op_profile_row row = { .samples = run->count, .weight = run->count };
		size_t number = profile->rows.len;

		if (!op_elf_vaddr_to_offset(&usage->binary->file->layout, run->from, &row.offset))
			continue;
		if (profile->query->group.counts_by_line) {
			struct op_location location =
				op_image_location(usage->binary->image,
						  (struct op_place){ row.offset, 0 }, run->from);
			struct line_key key = { op_binary_routine_at(usage->binary, run->from),
						location.file, location.line };

			number = OP_INTERN(index, lines, &key, sizeof key);
		}
		OP_EXTEND(profile->rows, number + 1);
		if (row.samples > profile->rows.at[number].samples)
			profile->rows.at[number] = row;
	}
}

/* Gives the profile its only image, event and context. */
static void describe(struct op_profile *profile, const struct op_binary *binary)
{
	OP_AUTO_FREE char *path = op_absolute_path(binary->info.path);
	struct op_source *source = OP_NEW(struct op_source);
	struct op_profile_image image = { binary->info, .source = source };
	const struct op_query *query = profile->query;

	*source = (struct op_source){ OP_SESSION_CLOSED,
				      .search = { -1, &query->naming.image_path, query->naming.root,
						  .notes = query->notes } };
	image.info.path = op_strings_add(&profile->strings, path);
	op_machine_describe(&profile->machine);
	OP_PUSH(profile->sources, source);
	OP_PUSH(profile->images, image);
	OP_PUSH(profile->events,
		{ .info = { "executions",
			    query->group.counts_by_line
				    ? "how often each line ran, in training"
				    : "how often each instruction ran, in training",
			    "", .unit = OP_UNIT_EXECUTIONS, .period = 1, .user = true } });
	OP_PUSH(profile->contexts,
		{ profile->machine.host, "", .cpu = OP_MERGED, OP_MERGED, OP_MERGED, 0 });
}

struct op_error *op_load_executions(struct op_profile *profile)
{
	const struct op_query *query = profile->query;
	const char *image = query->select.spec.terms[OP_TAG_IMAGE].text;
	OP_AUTO(op_fdata_deinit) struct op_fdata fdata = { 0 };
	OP_AUTO(op_binary_close) struct op_binary binary = { 0 };
	OP_AUTO(op_usage_deinit) struct op_usage usage = { .binary = &binary };

	OP_EACH (path, query->origin.counts)
		OP_TRY(op_fdata_read(&fdata, *path));
	if (fdata.event || !fdata.lines.len)
		return op_remedy(
			op_fail("%s holds %s", query->origin.counts.at[0],
				fdata.event ? "samples, and no counts" : "no counts"),
			"give the .fdata file that opfdo --train writes beside its output");
	if (!image && !fdata.binary_path)
		return op_remedy(op_fail("the counts do not say which binary they are of"),
				 "give its path after the flags");
	OP_TRY(op_binary_open(&binary, image ? image : fdata.binary_path, NULL));
	OP_TRY(op_binary_list_routines(&binary));
	OP_TRY(op_fdata_to_usage(&fdata, &usage));
	count_runs(&usage);
	describe(profile, &binary);
	add_rows(profile, &usage);
	return profile->rows.len
		       ? NULL
		       : op_remedy(op_fail("no function of %s has counts", binary.info.path),
				   "train it with a command that runs it");
}
