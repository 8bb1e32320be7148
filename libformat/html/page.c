#include "libformat/html/page.h"

#include <zlib.h>

/* Larger data is compressed with zlib, and encoded in base64. */
#define MOST_PLAIN_BYTES (256 * OP_KIB)

/* Defines a string that holds a file of the build directory. */
#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern __attribute__((visibility("hidden")))                                               \
	const char name[] /* NOLINT(bugprone-macro-parentheses) */

EMBED(viewer_script, "viewer/viewer.js");
EMBED(viewer_style, "viewer/viewer.css");

static void put_base64(struct op_buffer *out, const uint8_t *bytes, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < size; at += 3) {
		size_t count = OP_MIN(size - at, 3);
		uint32_t word = 0;

		for (size_t i = 0; i < count; i++)
			word |= (uint32_t)bytes[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			OP_PUSH(*out,
				(uint8_t)(i <= count ? digits[word >> (18 - 6 * i) & 63] : '='));
	}
}

static int put_dumped(const char *bytes, size_t size, void *out)
{
	op_put(out, bytes, size);
	return 0;
}

/* The output never contains "<", so no name in the data can close the <script> element. */
static void put_data(struct op_buffer *page, const json_t *data)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };

	json_dump_callback(data, put_dumped, &text, JSON_COMPACT | JSON_REAL_PRECISION(15));
	if (text.len <= MOST_PLAIN_BYTES) {
		OP_EACH (byte, text)
			op_put(page, *byte == '<' ? (const uint8_t *)"\\u003c" : byte,
			       *byte == '<' ? 6 : 1);
		return;
	}
	uLongf size = compressBound(text.len);
	OP_AUTO_FREE uint8_t *packed = op_alloc(size, 1);

	if (compress2(packed, &size, text.at, text.len, 5) != Z_OK)
		op_out_of_memory();
	put_base64(page, packed, size);
}

void op_page_make(struct op_buffer *page, const char *title, const json_t *data)
{
	OP_AUTO_FREE char *printable = op_printable(title);

	page->len = 0;
	op_put_format(page,
		      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
		      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		      "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
		      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		      "<link rel=\"icon\" href=\"data:,\">\n<title>");
	for (const char *at = printable; *at; at++)
		op_put_format(page, *at == '<' || *at == '&' ? "&#%d;" : "%c", *at);
	op_put_format(page,
		      "</title>\n<style>\n%s</style>\n<body>\n<noscript>This report needs "
		      "JavaScript.</noscript>\n"
		      "<script id=\"data\" type=\"text/plain\">",
		      viewer_style);
	put_data(page, data);
	op_put_format(page, "</script>\n<script type=\"module\">\n%s</script>\n</html>\n",
		      viewer_script);
}

void op_page_write(FILE *out, const char *title, const json_t *data)
{
	OP_AUTO_FREE struct op_buffer page = { 0 };

	op_page_make(&page, title, data);
	fwrite(page.at, 1, page.len, out);
}

char *op_describe_machine(const struct op_machine *machine)
{
	if (!*machine->kernel_release)
		return op_format("%s, up to %u CPUs", machine->cpu_model, machine->cpu_count);
	return op_format("%s, %u CPUs, %s, Linux %s", machine->cpu_model, machine->cpu_count,
			 machine->arch, machine->kernel_release);
}

json_t *op_json_table(const char *names)
{
	OP_AUTO_LIST struct op_list list = { 0 };
	json_t *table = json_object();

	op_list_split(&list, names, ' ');
	OP_EACH (name, list)
		json_object_set_new(table, *name, json_array());
	return table;
}

void op_json_table_add(json_t *table, const char *name, json_t *value)
{
	json_array_append_new(json_object_get(table, name), value);
}

void op_note_to_json(void *array, const char *text)
{
	json_array_append_new(array, op_json_text(text));
}

json_t *op_string_table_index(struct op_string_table *texts, const char *raw)
{
	OP_AUTO_FREE char *text = op_printable(raw ? raw : "");

	if (!texts->list)
		*texts = (struct op_string_table){ json_array(), json_object() };
	if (!json_object_get(texts->numbers, text)) {
		json_object_set_new(texts->numbers, text,
				    op_json_number(json_array_size(texts->list)));
		json_array_append_new(texts->list, json_string(text));
	}
	return json_incref(json_object_get(texts->numbers, text));
}

json_t *op_string_table_finish(struct op_string_table *texts)
{
	json_t *list = texts->list ? texts->list : json_array();

	json_decref(texts->numbers);
	*texts = (struct op_string_table){ 0 };
	return list;
}
