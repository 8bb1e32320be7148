/* CSV as in RFC 4180. */
#include "libformat/rows.h"

static void put_text(FILE *out, const char *raw)
{
	OP_AUTO_FREE char *text = op_printable(raw ? raw : "");
	const char *first = text + strspn(text, " ");
	bool needs_quotes = strpbrk(text, "\",;");

	if (needs_quotes)
		fputc('"', out);
	if (*first && strchr("=+-@", *first)) /* a spreadsheet would run it as a formula */
		fputc('\'', out);
	for (const char *at = text; *at; at++) {
		if (*at == '"')
			fputc('"', out);
		fputc(*at, out);
	}
	fputs(needs_quotes ? "\"," : ",", out);
}

static void put_id(FILE *out, uint32_t id)
{
	if (id != OP_MERGED)
		fprintf(out, "%u", id);
	fputc(',', out);
}

static void put_row(void *context, const struct op_flat_row *row)
{
	FILE *out = context;

	put_text(out, row->event->name);
	put_text(out, row->host);
	put_text(out, row->cgroup);
	put_id(out, row->cpu);
	put_id(out, row->tgid);
	put_id(out, row->tid);
	put_text(out, row->application);
	put_text(out, row->image);
	put_text(out, row->symbol);
	fprintf(out, "%" PRIu64 ",%" PRIu64 ",", row->samples, row->weight);
	put_text(out, row->event->unit);
	fprintf(out, "%.6f\r\n", row->percent);
}

struct op_error *op_write_csv(const struct op_report *report)
{
	if (!report->no_header)
		fputs("event,host,cgroup,cpu,tgid,tid,application,image,symbol,samples,weight,unit,"
		      "percent\r\n",
		      report->out);
	op_each_flat_row(report, put_row, report->out);
	return NULL;
}
