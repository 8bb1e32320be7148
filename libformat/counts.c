#include "libformat/counts.h"

const char *const op_record_kinds[] = { "event", "metric", "utilization", "resource", "mark" };

void op_counts_begin(struct op_count_output *output)
{
	if (output->style->begin)
		output->style->begin(output);
}

void op_counts_put(struct op_count_output *output, const struct op_count_block *block)
{
	output->style->put(output, block);
	fflush(output->out);
}

void op_counts_end(struct op_count_output *output)
{
	if (output->style->end)
		output->style->end(output);
}
