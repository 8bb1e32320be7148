/* Writes a usage as a .fdata profile for BOLT. */
#include "libfdo/fdata.h"
#include "libfdo/feedback.h"

struct op_error *op_write_fdata(FILE *out, const struct op_usage *usage)
{
	OP_AUTO(op_fdata_deinit) struct op_fdata fdata = { 0 };
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_fdata_from_usage(&fdata, usage);
	op_fdata_put(&text, &fdata);
	fputs(op_buffer_text(&text), out);
	return NULL;
}
