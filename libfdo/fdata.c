#include "libfdo/fdata.h"

#include "libutil/file.h"

#include <ctype.h>
#include <errno.h>

/* The name that identifies the binary is this prefix, its identity, a colon and its path in hex. */
#define ORIGIN "opscope:"
#define SAMPLES_HEADING "no_lbr"

static void add_line(struct op_fdata *fdata, struct op_fdata_line line)
{
	struct op_fdata_line key = { line.from, line.to, 0, 0 };
	uint32_t number = OP_INTERN(fdata->index, fdata->lines, &key,
				    offsetof(struct op_fdata_line, mispredicted));

	fdata->lines.at[number].mispredicted =
		OP_MIN(fdata->lines.at[number].mispredicted + line.mispredicted, INT64_MAX);
	fdata->lines.at[number].count =
		OP_MIN(fdata->lines.at[number].count + line.count, INT64_MAX);
}

/* Cuts the next word out of `*rest`, in place. A backslash escapes the character after it. */
static char *take_word(char **rest)
{
	char *word = *rest + strspn(*rest, " \t"), *to = word, *at = word;

	for (; *at && *at != ' ' && *at != '\t'; at++) {
		at += *at == '\\' && at[1];
		*to++ = *at;
	}
	*rest = at + !!*at;
	*to = '\0';
	return word;
}

static bool take_number(char **rest, int base, uint64_t *number)
{
	char *word = take_word(rest), *end;

	*number = strtoull(word, &end, base);
	return isxdigit((unsigned char)*word) && !*end && *number <= INT64_MAX;
}

static struct op_error *take_origin(struct op_fdata *fdata, char *text)
{
	const char *identity = op_strings_add(&fdata->strings, strsep(&text, ":"));
	OP_AUTO_FREE struct op_buffer path = { 0 };

	if (fdata->identity && fdata->identity != identity)
		return op_remedy(op_fail("it is of another build than the counts before it"),
				 "give only the files of one build");
	for (; text && text[0] && text[1]; text += 2)
		op_put_uint(&path, strtoul((char[]){ text[0], text[1], 0 }, NULL, 16), 1);
	fdata->identity = identity;
	fdata->binary_path = op_strings_add(&fdata->strings, op_buffer_text(&path));
	return NULL;
}

/* Parses one place, and returns whether it is valid. A name that is no symbol goes to `*other`. */
static bool take_end(struct op_fdata *fdata, char **rest, struct op_fdata_end *end, char **other)
{
	uint64_t kind;
	bool is_whole = take_number(rest, 10, &kind) && kind <= 2;
	char *name = take_word(rest);

	is_whole = take_number(rest, 16, &end->offset) && is_whole;
	end->name = kind ? op_strings_add(&fdata->strings, name) : NULL;
	end->offset = kind ? end->offset : 0;
	*other = kind ? *other : name;
	return is_whole;
}

static struct op_error *parse_line(struct op_fdata *fdata, char *text)
{
	struct op_fdata_line line = { 0 };
	char *first = NULL, *second = NULL;

	if (!take_end(fdata, &text, &line.from, &first) ||
	    (!fdata->event && (!take_end(fdata, &text, &line.to, &second) ||
			       !take_number(&text, 10, &line.mispredicted))) ||
	    !take_number(&text, 10, &line.count) || *take_word(&text))
		return op_remedy(op_fail("it is no line of a BOLT profile"),
				 "give a .fdata file that opfdo or an instrumented program wrote, "
				 "and has finished");
	if (first && op_starts_with(first, ORIGIN))
		return take_origin(fdata, first + strlen(ORIGIN));
	if (line.from.name || line.to.name)
		add_line(fdata, line);
	return NULL;
}

struct op_error *op_fdata_parse(struct op_fdata *fdata, char *text)
{
	text = op_tidy_typed_text(text);
	bool is_samples = op_starts_with(text, SAMPLES_HEADING);
	size_t number = is_samples;

	if (*text && (fdata->lines.len || fdata->event) && is_samples != !!fdata->event)
		return op_remedy(op_fail("samples and counts of branches cannot be added up"),
				 "give one kind");
	if (is_samples) {
		char *event = op_trim(op_next_line(&text) + strlen(SAMPLES_HEADING));

		fdata->event = op_strings_add(&fdata->strings, strsep(&event, ":"));
	}
	for (char *line; number++, (line = op_next_line(&text));)
		if (*(line = op_trim(line)))
			OP_TRY(op_wrap(parse_line(fdata, line), "line %zu", number));
	return NULL;
}

static struct op_error *read_file(struct op_fdata *fdata, const char *path)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };

	OP_TRY(op_remedy(op_read_file(AT_FDCWD, path, OP_MOST_FDATA_BYTES, &text),
			 "give the .fdata file of a training run, or a directory of them"));
	return op_wrap(op_fdata_parse(fdata, op_buffer_text(&text)), "%s", path);
}

struct op_error *op_fdata_read(struct op_fdata *fdata, const char *path)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	struct stat info;

	if (stat(path, &info) || !S_ISDIR(info.st_mode))
		return read_file(fdata, path);
	OP_TRY(op_list_dir(AT_FDCWD, path, &names));
	OP_EACH (name, names) {
		OP_AUTO_FREE char *file = op_format("%s/%s", path, *name);

		if (op_ends_with(file, ".fdata"))
			OP_TRY(read_file(fdata, file));
	}
	return NULL;
}

void op_fdata_deinit(struct op_fdata *fdata)
{
	free(fdata->lines.at);
	free(fdata->index.slots);
	op_strings_deinit(&fdata->strings);
}

static void put_end(struct op_buffer *out, struct op_fdata_end end)
{
	op_put_format(out, end.name ? "1 " : "0 [unknown]");
	for (const char *at = end.name; at && *at; at++) {
		op_put(out, "\\", *at == ' ' || *at == '\t' || *at == '\\');
		op_put(out, *at == '\n' || *at == '\r' ? "?" : at, 1);
	}
	op_put_format(out, " %" PRIx64 " ", end.offset);
}

void op_fdata_put(struct op_buffer *out, const struct op_fdata *fdata)
{
	if (fdata->event)
		op_put_format(out, SAMPLES_HEADING " %s:\n", fdata->event);
	if (fdata->identity) {
		op_put_format(out, "0 " ORIGIN "%s:", fdata->identity);
		for (const char *at = fdata->binary_path; *at; at++)
			op_put_format(out, "%02x", (uint8_t)*at);
		op_put_format(out, fdata->event ? " 0 0\n" : " 0 0 [unknown] 0 0 0\n");
	}
	OP_EACH (line, fdata->lines) {
		put_end(out, line->from);
		if (!fdata->event) {
			put_end(out, line->to);
			op_put_format(out, "%" PRIu64 " ", line->mispredicted);
		}
		op_put_format(out, "%" PRIu64 "\n", line->count);
	}
}
