#include "libpp/query/spec.h"

#include "libpmu/events/machine.h"
#include "libutil/file.h"

#include <fnmatch.h>
#include <strings.h>
#include <unistd.h>

#define COMPARISON_SYNTAX                                                                          \
	"write a comparison as COMMON { OLD } { NEW }, with spaces around the braces"

static const char *const tags[OP_TAG_KINDS] = {
	[OP_TAG_IMAGE] = "image",	  [OP_TAG_IMAGE_EXCLUDE] = "image-exclude",
	[OP_TAG_LIB_IMAGE] = "lib-image", [OP_TAG_LIB_IMAGE_EXCLUDE] = "lib-image-exclude",
	[OP_TAG_EVENT] = "event",	  [OP_TAG_COUNT] = "count",
	[OP_TAG_UNIT_MASK] = "unit-mask", [OP_TAG_CPU] = "cpu",
	[OP_TAG_TGID] = "tgid",		  [OP_TAG_TID] = "tid",
	[OP_TAG_CGROUP] = "cgroup",	  [OP_TAG_HOST] = "host",
	[OP_TAG_PROCESS] = "process",	  [OP_TAG_COMMAND] = "command",
	[OP_TAG_USER] = "user",		  [OP_TAG_UNIT] = "unit",
	[OP_TAG_CONTAINER] = "container", [OP_TAG_JOB] = "job",
	[OP_TAG_REASON] = "reason",	  [OP_TAG_FILE] = "file",
	[OP_TAG_WAKER] = "waker",	  [OP_TAG_LABEL] = "label",
	[OP_TAG_SESSION] = "session",	  [OP_TAG_SESSION_EXCLUDE] = "session-exclude",
	[OP_TAG_ARCHIVE] = "archive",	  [OP_TAG_SINCE] = "since",
	[OP_TAG_UNTIL] = "until",
};

static bool is_numeric(enum op_tag tag)
{
	return tag >= OP_TAG_COUNT && tag <= OP_TAG_TID;
}

/* Recorded paths have their symbolic links resolved, so a path also stands for its target. */
static void add_path(struct op_list *values, const char *path)
{
	op_list_add(values, path);
	if (strchr(path, '/') ? !strchr("*?", *path) : !access(path, F_OK))
		OP_PUSH(*values, op_absolute_path(path));
}

static struct op_error *add_number(struct op_list *values, enum op_tag tag, const char *text)
{
	OP_AUTO_FREE struct op_cpus cpus = { 0 };
	uint64_t number;

	if (!strcasecmp(text, "all") || op_parse_u64(text, &number))
		op_list_add(values, text);
	else if (tag != OP_TAG_CPU || !op_cpus_parse(text, &cpus))
		return op_remedy(op_fail("'%s' is not a number", text),
				 "give numbers separated by commas, or all");
	OP_EACH (cpu, cpus)
		OP_PUSH(*values, op_format("%u", *cpu));
	return NULL;
}

/* Returns KEY=VALUE without spaces around either part, as oppush stores it. The caller frees it. */
static char *trim_label(char *label)
{
	const char *key = op_trim(strsep(&label, "="));

	return label ? op_format("%s=%s", key, op_trim(label)) : op_strdup(key);
}

static struct op_error *add_values(struct op_term *term, enum op_tag tag, const char *text)
{
	OP_AUTO_LIST struct op_list parts = { 0 };

	OP_AUTO_FREE char *whole = op_strdup(text);

	if (tag < OP_TAG_SINCE && (tag != OP_TAG_ARCHIVE || access(text, F_OK)))
		op_list_split(&parts, text, ',');
	else if (*op_trim(whole))
		op_list_add(&parts, op_trim(whole));
	if (!parts.len)
		return op_remedy(op_fail("it has no value"), "write %s:VALUE, with no space",
				 tags[tag]);
	if (tag == OP_TAG_LABEL && !strchr(text, '='))
		return op_remedy(op_fail("it has no value"), "write label:KEY=VALUE");
	/* A path or an event's name may itself hold commas, so the whole text is a value too. */
	if (strcmp(parts.at[0], text) != 0 &&
	    (tag <= OP_TAG_LIB_IMAGE_EXCLUDE || tag == OP_TAG_EVENT))
		op_list_add(&parts, text);
	OP_EACH (part, parts) {
		if (is_numeric(tag))
			OP_TRY(add_number(&term->values, tag, *part));
		else if (tag <= OP_TAG_LIB_IMAGE_EXCLUDE || tag == OP_TAG_FILE)
			add_path(&term->values, *part);
		else if (tag == OP_TAG_EVENT && !strcasecmp(*part, "default"))
			op_list_add(&term->values, "CPU_CLK_UNHALTED");
		else if (tag == OP_TAG_LABEL)
			OP_PUSH(term->values, trim_label(*part));
		else
			op_list_add(&term->values, *part);
	}
	return NULL;
}

static struct op_error *explain_unknown_tag(const char *name)
{
	const char *nearest = tags[0];

	for (size_t i = 0; i < OP_LEN(tags); i++)
		if (op_edit_distance(name, tags[i]) < op_edit_distance(name, nearest))
			nearest = tags[i];
	if (op_edit_distance(name, nearest) > 2)
		return op_remedy(op_fail("there is no tag '%s:'", name),
				 "opreport --help lists them; for a file, write image:NAME");
	return op_remedy(op_fail("there is no tag '%s:'", name),
			 "the nearest is '%s:'; for a file, write image:NAME", nearest);
}

static struct op_error *add_word(struct op_spec *spec, const char *word)
{
	size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
	OP_AUTO_FREE char *name = op_memdup(word, length);
	bool is_tagged = length && word[length] == ':';
	enum op_tag tag = OP_TAG_IMAGE;

	while (is_tagged && tag < OP_TAG_KINDS && strcasecmp(tags[tag], name) != 0)
		tag++;
	if (is_tagged && !strcasecmp(name, "pid"))
		tag = OP_TAG_PROCESS;
	if (tag == OP_TAG_KINDS && access(word, F_OK))
		return explain_unknown_tag(name);
	if (tag == OP_TAG_KINDS) {
		tag = OP_TAG_IMAGE;
		is_tagged = false;
	}
	struct op_term *term = &spec->terms[tag];
	OP_AUTO_FREE char *before = term->text;

	term->text = op_format("%s%s%s", before ? before : "", before ? " " : "", word);
	return add_values(term, tag, is_tagged ? word + length + 1 : word);
}

static struct op_error *add_words(struct op_spec *spec, char **words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < i; j++)
			if (!strcmp(words[i], words[j]))
				return op_remedy(op_fail("the term '%s' is given twice", words[i]),
						 "give it once");
		if (!strcmp(words[i], "}") || !strcmp(words[i], "{") ||
		    (*words[i] == '{' && strchr(words[i], ':') && access(words[i], F_OK)))
			return op_remedy(op_fail("a brace is out of place"), COMPARISON_SYNTAX);
		OP_TRY(op_wrap(add_word(spec, words[i]), "the term '%s'", words[i]));
	}
	return NULL;
}

static bool opens_group(const char *word)
{
	return !strcmp(word, "{") || !strcmp(word, "{}");
}

/* Parses one group in braces, starting at word `*at`, and moves `*at` past it. */
static struct op_error *add_group(struct op_spec *spec, const struct op_list *words, size_t *at)
{
	if (*at == words->len || !opens_group(words->at[*at]))
		return op_remedy(op_fail("a comparison needs two groups"), COMPARISON_SYNTAX);
	if (!strcmp(words->at[(*at)++], "{}"))
		return NULL;
	size_t first = *at;

	while (*at < words->len && strcmp(words->at[*at], "}") != 0)
		++*at;
	if (*at == words->len)
		return op_remedy(op_fail("a brace is not closed"), COMPARISON_SYNTAX);
	return add_words(spec, words->at + first, (*at)++ - first);
}

struct op_error *op_spec_parse(const struct op_list *words, struct op_spec *spec,
			       struct op_spec *older, bool *compares)
{
	size_t at = 0;

	while (at < words->len && !opens_group(words->at[at]))
		at++;
	*compares = at < words->len;
	OP_TRY(add_words(spec, words->at, at));
	if (!*compares)
		return NULL;
	OP_TRY(add_words(older, words->at, at));
	OP_TRY(add_group(older, words, &at));
	OP_TRY(add_group(spec, words, &at));
	return at < words->len ? op_remedy(op_fail("'%s' follows the second group", words->at[at]),
					   COMPARISON_SYNTAX)
			       : NULL;
}

void op_spec_choose_set(struct op_spec *spec, const char *set)
{
	spec->terms[OP_TAG_SESSION].text = op_format("session:%s", set);
	op_list_add(&spec->terms[OP_TAG_SESSION].values, set);
}

void op_spec_deinit(struct op_spec *spec)
{
	for (size_t i = 0; i < OP_TAG_KINDS; i++) {
		free(spec->terms[i].text);
		op_list_deinit(&spec->terms[i].values);
	}
}

bool op_term_has_number(const struct op_term *term, uint64_t number, bool is_known)
{
	uint64_t wanted;

	OP_EACH (value, term->values)
		if (!op_parse_u64(*value, &wanted) || (is_known && wanted == number))
			return true;
	return !term->text;
}

static bool matches(const char *pattern, const char *text)
{
	return !strcmp(pattern, text) || !fnmatch(pattern, text, 0);
}

bool op_term_has_name(const struct op_term *term, const char *name)
{
	OP_EACH (value, term->values)
		if (!strcasecmp(*value, name) || !fnmatch(*value, name, FNM_CASEFOLD))
			return true;
	return !term->text;
}

bool op_term_has_path(const struct op_term *term, const char *path)
{
	OP_EACH (value, term->values)
		if (matches(*value, path) ||
		    (!strchr(*value, '/') && matches(*value, op_base_name(path))))
			return true;
	return false;
}

bool op_term_has_cgroup(const struct op_term *term, const char *cgroup)
{
	OP_AUTO_FREE char *path = op_strdup(cgroup);

	for (char *end = path + strlen(path); term->text && end && (end > path || !*cgroup);
	     end = strrchr(path, '/')) {
		*end = '\0';
		if (op_term_has_path(term, path) || (*path && op_term_has_path(term, path + 1)))
			return true;
	}
	return !term->text;
}
