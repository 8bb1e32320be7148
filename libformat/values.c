#include "libformat/values.h"

#include "libutil/text.h"

void op_put_csv_text(FILE *out, const char *raw)
{
	OP_AUTO_FREE char *text = op_printable(raw ? raw : "");
	const char *first = text + strspn(text, " ");
	bool needs_quotes = strpbrk(text, "\",;");

	if (needs_quotes)
		fputc('"', out);
	/* Without an apostrophe, a spreadsheet would run such a field as a formula. */
	if (*first && strchr("=+-@", *first))
		fputc('\'', out);
	for (const char *at = text; *at; at++) {
		if (*at == '"')
			fputc('"', out);
		fputc(*at, out);
	}
	if (needs_quotes)
		fputc('"', out);
}

void op_put_csv_row(FILE *out, json_t *row, bool with_header)
{
	const char *name;
	json_t *value;

	for (int is_header = with_header; is_header >= 0; is_header--) {
		const char *comma = "";

		json_object_foreach(row, name, value)
		{
			fputs(comma, out);
			comma = ",";
			if (is_header || json_is_string(value))
				op_put_csv_text(out, is_header ? name : json_string_value(value));
			else if (!json_is_null(value))
				json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
		}
		fputs("\r\n", out);
	}
	json_decref(row);
}

json_t *op_json_text(const char *raw)
{
	OP_AUTO_FREE char *text = raw && *raw ? op_printable(raw) : NULL;

	return text ? json_string(text) : json_null();
}

const char *op_address_text(char text[17], uint64_t address)
{
	snprintf(text, 17, "%0*" PRIx64, address >> 32 ? 16 : 8, address);
	return text;
}
