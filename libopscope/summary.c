/* Writes the regions as JSON, with only strings and whole numbers, which no locale can spoil. */
#include "libopscope/regions.h"

#include <unistd.h>

static void put_text(FILE *out, const char *raw)
{
	OP_AUTO_FREE char *text = raw ? op_printable(raw) : NULL;

	fputs(text ? "\"" : "null", out);
	for (const char *at = text; at && *at; at++)
		fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	fputs(text ? "\"" : "", out);
}

static void put_name(FILE *out, const struct op_readout *readout)
{
	OP_AUTO_FREE char *name =
		op_readout_label(readout->name, readout->unit_mask, readout->mode);

	put_text(out, name);
}

static bool is_repeated(const struct op_plan *plan, const struct op_readout *readout)
{
	for (const struct op_readout *earlier = plan->readouts.at; earlier < readout; earlier++)
		if (!strcmp(earlier->name, readout->name) && earlier->mode == readout->mode &&
		    earlier->unit_mask == readout->unit_mask)
			return true;
	return false;
}

static void put_regions(FILE *out, const struct op_plan *plan, const struct region *parent)
{
	fputs("\"regions\": [", out);
	for (const struct region *region = parent->first_child; region; region = region->next) {
		fputs(region == parent->first_child ? "\n{\"name\": " : ",\n{\"name\": ", out);
		put_text(out, region->name);
		fprintf(out,
			", \"is_open\": %s, \"calls\": %" PRIu64 ", \"real_ns\": %" PRIu64
			", \"counts\": {",
			region->is_open ? "true" : "false", region->calls, region->real_ns);
		OP_EACH (readout, plan->readouts) {
			if (is_repeated(plan, readout))
				continue;
			struct op_value value = op_readout_value(plan, readout, region->total, 0);

			fputs(readout == plan->readouts.at ? "" : ", ", out);
			put_name(out, readout);
			if (value.problem || !region->calls)
				fputs(": null", out);
			else
				fprintf(out, ": %" PRIu64, whole_value(value));
		}
		fputs("}, ", out);
		put_regions(out, plan, region);
		fputc('}', out);
	}
	fputc(']', out);
}

void write_summary(FILE *out, const struct op_plan *plan, struct thread *threads,
		   const char *failure)
{
	fprintf(out, "{\"schema\": 1, \"pid\": %d, \"problem\": ", getpid());
	put_text(out, failure);
	fputs(", \"events\": [", out);
	OP_EACH (readout, plan->readouts) {
		fputs(readout == plan->readouts.at ? "\n{\"name\": " : ",\n{\"name\": ", out);
		put_name(out, readout);
		fputs(", \"problem\": ", out);
		put_text(out, readout->problem);
		fputc('}', out);
	}
	fprintf(out, "],\n\"with_kernel\": %s, \"threads\": [",
		plan->may_count_kernel ? "true" : "false");
	for (struct thread *thread = threads; thread; thread = thread->next) {
		fprintf(out, "%s\n{\"tid\": %d, ", thread == threads ? "" : ",", thread->tid);
		bool is_locked = own_lock_soon(&thread->lock);

		put_regions(out, plan, &thread->root);
		if (is_locked)
			own_unlock();
		fputc('}', out);
	}
	fputs("]}\n", out);
}
