/*
 * inih tells pairs from comments and from bad lines, and finds each key. It cannot supply a value:
 * it cuts a line at 200 bytes and a value at " ;", even in quotes, and only Debian's build lets a
 * program change that. So the reader keeps the whole of each line that it hands to inih, and the
 * handler takes the value from there.
 */
#include "libconfig/syntax.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <strings.h>

#define HEADING "# Written by opctl, which drops your comments when it changes a setting."
#define UNQUOTED_FILE_HEADING "# Written by opctl. The daemon reads this when it starts."
#define NO_BREAK_SPACE "\xc2\xa0"
#define BLANKS " \t"

/* One line of the file, without its line break. */
struct line {
	/* Trimmed, and with each no-break space turned into two spaces. */
	const char *tidy;
	/*
	 * The same place in the file's own bytes, where a path still has its no-break spaces. This
	 * text runs on to the end of the file.
	 */
	const char *raw;
};

struct parser {
	struct op_settings *settings;
	const char *file;
	OP_VEC(struct line) lines;
	size_t number;	       /* Of the line that inih is parsing, from 1. */
	bool is_unquoted_file; /* That line is below UNQUOTED_FILE_HEADING. */
	struct op_error *err;  /* Why that line was refused, or NULL. */
};

static struct op_error *refuse_line(const struct line *line)
{
	return op_fail("'%s' is not KEY=VALUE", line->tidy);
}

/* Ignores letter case and leading dashes, and takes an underscore or a space for a dash. */
static struct op_error *find_key(const char *typed, enum op_setting_id *found)
{
	OP_AUTO_FREE char *key = op_strdup(typed + strspn(typed, "-"));
	unsigned least_distance = UINT32_MAX;

	for (char *at; (at = strpbrk(key, "_ "));)
		*at = '-';
	*found = 0;
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		unsigned distance = op_edit_distance(key, op_setting_table[id].key);

		if (distance < least_distance) {
			least_distance = distance;
			*found = id;
		}
	}
	const char *nearest = op_setting_table[*found].key;

	if (!strcasecmp(key, nearest))
		return NULL;
	return least_distance <= 2
		       ? op_fail("unknown key '%s'; the nearest is '%s'", typed, nearest)
		       : op_fail("unknown key '%s'", typed);
}

/* Whether an earlier release of opctl may have written the line, with a value that is literal. */
static bool is_literal(const struct parser *parser, const struct line *line,
		       const struct op_setting *setting)
{
	size_t at = strcspn(line->tidy, "=:"); /* The key precedes this, so it is above 0. */

	return parser->is_unquoted_file && setting->type->is_free_text && line->tidy[at] == '=' &&
	       !isspace((unsigned char)line->tidy[at - 1]) &&
	       !isspace((unsigned char)line->raw[at + 1]);
}

/* Returns the quote that closes the one at `text`, or NULL. A doubled quote does not close it. */
static const char *find_closing_quote(const char *text)
{
	const char *end = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;

	while (end && end[1] == *text)
		end = strchr(end + 2, *text);
	return end;
}

/* The length of an unquoted value without its comment. A path or a name may hold a semicolon. */
static size_t length_before_comment(const char *text, const struct op_setting *setting)
{
	const char *marks = setting->type->is_free_text ? "#" : "#;";
	size_t length = 0;

	while (text[length] &&
	       !(strchr(marks, text[length]) && (!length || strchr(BLANKS, text[length - 1]))))
		length++;
	return length;
}

/* Appends the value of a line to `value`, without its quotes and its comment. */
static struct op_error *take_value(const struct line *line, const struct op_setting *setting,
				   struct op_buffer *value)
{
	const char *start = strpbrk(line->tidy, "=:") + 1;

	while (isspace((unsigned char)*start))
		start++;
	const char *end = find_closing_quote(start);

	if (!end) {
		op_put(value, start, length_before_comment(start, setting));
		return NULL;
	}
	const char *rest = end + 1 + strspn(end + 1, BLANKS ","),
		   *bytes = setting->type->is_free_text ? line->raw : line->tidy;

	if (*rest && !strchr("#;", *rest))
		return op_fail("'%s' follows the closing quote; quote the whole value", rest);
	for (const char *at = start + 1; at < end; at += *at == *start ? 2 : 1)
		op_put(value, bytes + (at - line->tidy), 1);
	return NULL;
}

static struct op_error *take_pair(struct parser *parser, const char *key)
{
	const struct line *line = &parser->lines.at[parser->number - 1];
	OP_AUTO_FREE struct op_buffer buffer = { 0 };
	enum op_setting_id id;
	struct op_error *err = find_key(key, &id);

	/* inih also splits a line at a colon, as in "event cycles:1000", which lacks its "=". */
	if (err && !strchr(line->tidy, '=')) {
		op_error_free(err);
		return refuse_line(line);
	}
	OP_TRY(err);
	const struct op_setting *setting = &op_setting_table[id];
	bool literal = is_literal(parser, line, setting);

	if (literal) {
		const char *start = strchr(line->raw, '=') + 1;

		op_put(&buffer, start, strcspn(start, "\r\n"));
	} else {
		OP_TRY(take_value(line, setting, &buffer));
	}
	const char *value = op_trim(op_buffer_text(&buffer));
	bool unsets = !*value || (!literal && op_setting_asks_default(id, value));

	op_settings_set(parser->settings, id, unsets ? NULL : value);
	if (!unsets)
		parser->settings->origins[id] =
			op_format("%s: line %zu", parser->file, parser->number);
	return NULL;
}

static int handle_pair(void *context, const char *section, const char *key, const char *cut_value)
{
	struct parser *parser = context;

	(void)section, (void)cut_value;
	parser->err = take_pair(parser, key);
	return !parser->err;
}

/* The lines are trimmed, because inih would take an indented line as part of the last value. */
static char *read_line(char *buffer, int size, void *context)
{
	struct parser *parser = context;

	if (parser->err || parser->number == parser->lines.len)
		return NULL;
	const struct line *line = &parser->lines.at[parser->number++];

	parser->is_unquoted_file |= !strcmp(line->tidy, UNQUOTED_FILE_HEADING);
	if (*line->tidy == '[') { /* inih would accept a section, and the files have none. */
		parser->err = refuse_line(line);
		return NULL;
	}
	snprintf(buffer, (size_t)size, "%.*s\n", size - 3, line->tidy);
	return buffer;
}

struct op_error *op_settings_from_text(struct op_settings *settings, const char *text,
				       const char *file)
{
	OP_AUTO_FREE char *copy = op_strdup(text);
	struct parser parser = { .settings = settings, .file = file };

	/* Tidying moves no byte, so an offset into the copy is also an offset into the text. */
	for (char *rest = op_tidy_typed_text(copy), *line; (line = op_next_line(&rest));) {
		line = op_trim(line);
		OP_PUSH(parser.lines, { line, text + (line - copy) });
	}
	int first_bad_line = ini_parse_stream(read_line, &parser, handle_pair, &parser);

	if (first_bad_line < 0)
		op_out_of_memory();
	/* inih reads on after a line that it cannot split, so that line may precede our error. */
	if (first_bad_line && (!parser.err || (size_t)first_bad_line < parser.number)) {
		op_error_free(parser.err);
		parser.number = (size_t)first_bad_line;
		parser.err = refuse_line(&parser.lines.at[parser.number - 1]);
	}
	free(parser.lines.at);
	return op_wrap(parser.err, "line %zu", parser.number);
}

static void put_value(struct op_buffer *out, enum op_setting_id id, const char *value)
{
	const struct op_setting *setting = &op_setting_table[id];

	if (*value != '"' && *value != '\'' && !strstr(value, NO_BREAK_SPACE) &&
	    !value[length_before_comment(value, setting)]) {
		/* A comma keeps a list whose one item is "none" or "default" from being unset. */
		op_put_format(out, "%s%s", value,
			      setting->type->is_list && op_setting_asks_default(id, value) ? ","
											   : "");
		return;
	}
	op_put(out, "\"", 1);
	for (const char *at = value; *at; at++)
		op_put(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
	op_put(out, "\"", 1);
}

char *op_settings_to_text(const struct op_settings *settings)
{
	struct op_buffer text = { 0 };

	op_put_format(&text, HEADING "\n");
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		if (!settings->values[id])
			continue;
		op_put_format(&text, "%s=", op_setting_table[id].key);
		put_value(&text, id, settings->values[id]);
		op_put(&text, "\n", 1);
	}
	return op_buffer_text(&text);
}
