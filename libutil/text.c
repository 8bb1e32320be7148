#include "libutil/text.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

void op_list_add(struct op_list *list, const char *text)
{
	OP_PUSH(*list, op_strdup(text));
}

void op_list_split(struct op_list *list, const char *text, char separator)
{
	OP_AUTO_FREE struct op_buffer part = { 0 };

	for (;; text++) {
		if (text[0] == '\\' && text[1] == separator) {
			op_put(&part, ++text, 1);
		} else if (*text && *text != separator) {
			op_put(&part, text, 1);
		} else {
			const char *trimmed = op_trim(op_buffer_text(&part));

			if (*trimmed)
				op_list_add(list, trimmed);
			part.len = 0;
			if (!*text)
				return;
		}
	}
}

bool op_list_has(const struct op_list *list, const char *text)
{
	OP_EACH (item, *list)
		if (!strcmp(*item, text))
			return true;
	return false;
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void op_list_sort(struct op_list *list)
{
	OP_SORT(*list, compare_strings);
}

char *op_list_join(const struct op_list *list, const char *separator)
{
	struct op_buffer out = { 0 };

	OP_EACH (item, *list)
		op_put_format(&out, "%s%s", item == list->at ? "" : separator, *item);
	return op_buffer_text(&out);
}

void op_list_deinit(struct op_list *list)
{
	OP_EACH (item, *list)
		free(*item);
	free(list->at);
	*list = (struct op_list){ 0 };
}

char *op_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

bool op_same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

bool op_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), wanted = strlen(suffix);

	return length >= wanted && !strcmp(text + length - wanted, suffix);
}

const char *op_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *op_tidy_typed_text(char *text)
{
	text += op_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
	for (char *at = text; (at = strstr(at, "\xc2\xa0"));)
		at[0] = at[1] = ' ';
	for (char *at = text; (at = strchr(at, '\r')); at++)
		if (at[strspn(at, "\r \t")] != '\n')
			*at = '\n';
	return text;
}

char *op_next_line(char **rest)
{
	char *line = *rest;

	if (!line || !*line)
		return NULL;
	char *end = strchrnul(line, '\n');

	*rest = *end ? end + 1 : end;
	if (end > line && end[-1] == '\r')
		end--;
	*end = '\0';
	return line;
}

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Returns what follows the number and its spaces, or NULL. */
static const char *parse_number(const char *text, uint64_t *value)
{
	unsigned base = 10, digits = 0;

	text = skip_spaces(text);
	if (!strncasecmp(text, "0x", 2)) {
		base = 16;
		text += 2;
	}
	for (*value = 0;; text++) {
		int c = tolower((unsigned char)*text);

		if (c == '_' && digits)
			continue;
		if (!(base == 16 ? isxdigit(c) : isdigit(c)))
			return digits ? skip_spaces(text) : NULL;
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, isdigit(c) ? c - '0' : c - 'a' + 10, value))
			return NULL;
		digits++;
	}
}

bool op_parse_u64(const char *text, uint64_t *value)
{
	text = parse_number(text, value);
	return text && !*text;
}

bool op_parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "kmgt";
	uint64_t thousandths = 0;

	text = parse_number(text, bytes);
	if (!text)
		return false;
	if ((*text == '.' || *text == ',') && isdigit((unsigned char)text[1])) {
		bool has_comma = *text++ == ',';
		uint64_t scale = 1000;

		for (; isdigit((unsigned char)*text); text++)
			thousandths += (uint64_t)(*text - '0') * (scale /= 10);
		if (has_comma && scale <= 1) /* 1,000 may mean one or a thousand */
			return false;
		text = skip_spaces(text);
	}
	const char *unit = *text ? strchr(units, tolower((unsigned char)*text)) : NULL;

	if (!unit && thousandths)
		return false;
	if (unit) {
		uint64_t size = OP_KIB << 10 * (unit - units);

		if (__builtin_mul_overflow(*bytes, size, bytes))
			return false;
		*bytes += size * thousandths / 1000;
		text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
	}
	text += tolower((unsigned char)*text) == 'b';
	return !*skip_spaces(text);
}

char *op_format_size(uint64_t bytes)
{
	if (bytes < OP_KIB)
		return op_format("%" PRIu64 " bytes", bytes);
	unsigned power = bytes < OP_MIB ? 0 : bytes < OP_GIB ? 1 : 2;

	return op_format("%.1f %cB", (double)bytes / (double)(OP_KIB << 10 * power), "KMG"[power]);
}

char *op_hex(char *out, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		snprintf(out + 2 * i, 3, "%02x", bytes[i]);
	out[2 * size] = '\0';
	return out;
}

unsigned op_edit_distance(const char *a, const char *b)
{
	unsigned row[64] = { 0 };
	size_t length = strnlen(b, OP_LEN(row) - 1);

	for (unsigned j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; i < OP_LEN(row) - 1 && a[i]; i++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			unsigned changed = diagonal + !!strncasecmp(&a[i], &b[j - 1], 1);
			unsigned moved = OP_MIN(row[j], row[j - 1]) + 1;

			diagonal = row[j];
			row[j] = OP_MIN(changed, moved);
		}
	}
	return row[length];
}

/* The length of the UTF-8 sequence at `text`, or 0 if there is none. */
static size_t decode_utf8(const uint8_t *text, size_t size, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };

	*code = *text;
	if (*text < 0x80)
		return 1;
	size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;

	if (*text < 0xc0 || *text > 0xf4 || length > size)
		return 0;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	bool surrogate = *code >= 0xd800 && *code <= 0xdfff;

	return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static void put_escaped(struct op_buffer *out, const uint8_t *text, size_t size, bool keep_tabs,
			bool keep_bytes)
{
	size_t plain = 0;

	for (size_t at = 0; at < size;) {
		if (text[at] >= ' ' && text[at] < 0x7f) {
			at++;
			continue;
		}
		uint32_t code;
		size_t length = decode_utf8(text + at, size - at, &code);

		if (length ? !is_control(code) || (keep_tabs && code == '\t')
			   : keep_bytes && text[at] >= 0xa0) {
			at += length ? length : 1;
			continue;
		}
		op_put(out, text + plain, at - plain);
		for (size_t end = at + (length ? length : 1); at < end; at++)
			op_put_format(out, "\\x%02x", text[at]);
		plain = at;
	}
	op_put(out, text + plain, size - plain);
}

void op_put_printable(struct op_buffer *out, const char *text)
{
	put_escaped(out, (const uint8_t *)text, strlen(text), false, false);
}

char *op_printable(const char *text)
{
	struct op_buffer out = { 0 };

	op_put_printable(&out, text);
	return op_buffer_text(&out);
}

void op_put_source_line(struct op_buffer *out, const char *text, size_t size)
{
	put_escaped(out, (const uint8_t *)text, size, true, true);
}

void op_put_source_text(struct op_buffer *out, const char *text, size_t size)
{
	put_escaped(out, (const uint8_t *)text, size, true, false);
}

void op_put_shell_word(struct op_buffer *out, const char *word)
{
	bool is_plain = *word;

	for (const char *at = word; *at; at++)
		is_plain &= isalnum((unsigned char)*at) || strchr("-_=:/.,+@", *at);
	op_put(out, "'", !is_plain);
	for (; *word; word++)
		op_put(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	op_put(out, "'", !is_plain);
}
