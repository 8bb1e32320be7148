#include "libpmu/events/table.h"

#include "libpmu/events/names.h"
#include "libpmu/events/native.h"
#include "libutil/file.h"

#include <ctype.h>
#include <fnmatch.h>

#define SPACES " \t"
#define MOST_NESTING 32
#define MOST_DEFINITIONS 2000
#define MOST_DOUBTS 20
#define MOST_TABLE_BYTES OP_MIB

static const char built_in[] =
#include "events/presets.inc"
	"cpu *\n"
#include "events/metrics.inc"
	;

/* A recursive-descent parser for one formula. */
struct parser {
	const char *at;
	struct op_definition *into;
	unsigned depth;
};

static char peek(struct parser *parser)
{
	parser->at += strspn(parser->at, SPACES);
	return *parser->at;
}

static struct op_error *expected(struct parser *parser, const char *what)
{
	return peek(parser) ? op_fail("%s should come before '%.20s'", what, parser->at)
			    : op_fail("%s is missing at the end", what);
}

/* A hyphen before a letter belongs to the name, as in page-faults, and is no minus sign. */
static size_t length_of_name(const char *at)
{
	size_t length = 0;

	while (isalnum((unsigned char)at[length]) || (at[length] && strchr("_.:", at[length])) ||
	       (length && at[length] == '-' && isalpha((unsigned char)at[length + 1])))
		length++;
	return length;
}

static void push(struct parser *parser, struct op_step step)
{
	OP_PUSH(parser->into->formula, step);
}

static void push_name(struct parser *parser, const char *name, size_t length)
{
	push(parser, (struct op_step){ OP_STEP_NAME, (uint32_t)parser->into->names.len, 0 });
	OP_PUSH(parser->into->names, op_memdup(name, length));
}

/* This avoids strtod, because a program that links libopscope may use a decimal comma. */
static double take_number(const char **at)
{
	double value = 0, scale = 1;
	char *end;

	for (bool has_point = false; isdigit((unsigned char)**at) || (**at == '.' && !has_point);
	     ++*at) {
		if (**at == '.')
			has_point = true;
		else
			value = 10 * value + (**at - '0'), scale *= has_point ? 10 : 1;
	}
	long power = tolower((unsigned char)**at) == 'e' ? strtol(*at + 1, &end, 10) : 0;

	if (power && labs(power) < 100)
		for (*at = end; power; power += power < 0 ? 1 : -1)
			scale = power < 0 ? scale * 10 : scale / 10;
	return value / scale;
}

static struct op_error *parse_chain(struct parser *parser, const char *operators);

static struct op_error *parse_operand(struct parser *parser)
{
	char first = peek(parser);
	size_t length = length_of_name(parser->at);
	const char *close = strchr(parser->at, ']');

	if (first == '(' || first == '-') {
		if (++parser->depth > MOST_NESTING)
			return op_fail("it is nested more than %d deep", MOST_NESTING);
		parser->at++;
		OP_TRY(first == '(' ? parse_chain(parser, "+-") : parse_operand(parser));
		if (first == '(' && peek(parser) != ')')
			return expected(parser, "')'");
		parser->at += first == '(';
		parser->depth--;
		if (first == '-') {
			push(parser, (struct op_step){ OP_STEP_NUMBER, 0, -1 });
			push(parser, (struct op_step){ .kind = OP_STEP_MULTIPLY });
		}
	} else if (first == '[' && close) {
		push_name(parser, parser->at + 1, (size_t)(close - parser->at - 1));
		parser->at = close + 1;
	} else if (isdigit((unsigned char)first) || first == '.') {
		push(parser, (struct op_step){ OP_STEP_NUMBER, 0, take_number(&parser->at) });
	} else if (length) {
		push_name(parser, parser->at, length);
		parser->at += length;
	} else {
		return expected(parser, "an event, a number or '('");
	}
	return NULL;
}

/* Parses a sum of products if `operators` is "+-", and otherwise a product of operands. */
static struct op_error *parse_chain(struct parser *parser, const char *operators)
{
	for (char pending = 0;; pending = *parser->at++) {
		OP_TRY(*operators == '+' ? parse_chain(parser, "*/") : parse_operand(parser));
		if (pending)
			push(parser, (struct op_step){ .kind = (enum op_step_kind)pending });
		if (parser->into->formula.len > OP_MOST_STEPS)
			return op_fail("it has more than %d parts", OP_MOST_STEPS);
		if (!peek(parser) || !strchr(operators, *parser->at))
			return NULL;
	}
}

static void definition_deinit(struct op_definition *definition)
{
	free(definition->name);
	free(definition->unit);
	free(definition->description);
	free(definition->text);
	free(definition->origin);
	free(definition->formula.at);
	op_list_deinit(&definition->names);
}

static struct op_error *parse_definition(char *line, struct op_definition *definition)
{
	static const char *const reserved[] = { "seconds", "slots_per_cycle",
						"false_stalls_per_cycle" };
	char *equals = strchr(line, '=');
	size_t length = length_of_name(line);

	if (!equals)
		return op_fail("'%.40s' is not NAME = FORMULA", line);
	*equals = '\0';
	if (!length || isdigit((unsigned char)*line) || !strchr(SPACES, line[length]))
		return op_fail("'%.40s' cannot be a name", op_trim(line));
	definition->name = op_memdup(line, length);
	for (size_t i = 0; i < OP_LEN(reserved); i++)
		if (!strcasecmp(definition->name, reserved[i]))
			return op_fail("%s has a meaning already", reserved[i]);
	definition->unit = op_strdup(op_trim(line + length));
	definition->text = op_strdup(op_trim(equals + 1));

	struct parser parser = { definition->text, definition, 0 };

	OP_TRY(parse_chain(&parser, "+-"));
	return peek(&parser) ? expected(&parser, "one of + - * /") : NULL;
}

/* If the line is `keyword` and a list of words, this adds them to `words` and returns true. */
static bool take_directive(char *line, const char *keyword, struct op_list *words)
{
	size_t length = strlen(keyword);

	if (strncasecmp(line, keyword, length) != 0 || !line[length] ||
	    !strchr(SPACES, line[length]) || strchr(line, '='))
		return false;
	for (char *at = line; (at = strpbrk(at, "\t,"));)
		*at = ' ';
	op_list_split(words, line + length, ' ');
	return true;
}

static bool names_this_cpu(const struct op_list *globs)
{
	OP_EACH (glob, *globs)
		if (!strcmp(*glob, "*") || !fnmatch(*glob, op_native_cpu().name, FNM_CASEFOLD))
			return true;
	return false;
}

static bool is_a_cpu_type(const char *glob)
{
	OP_AUTO_LIST struct op_list types = { 0 };

	op_native_cpu_types(&types);
	OP_EACH (type, types)
		if (!fnmatch(glob, *type, FNM_CASEFOLD))
			return true;
	return !fnmatch(glob, "generic", FNM_CASEFOLD);
}

static bool is_built_in(const char *name)
{
	OP_AUTO(op_formulas_deinit) struct op_formulas formulas = { 0 };

	op_formulas_add_built_in(&formulas);
	return op_formulas_next(&formulas, name, &(size_t){ 0 });
}

static bool is_an_event(const char *name)
{
	OP_AUTO(op_events_deinit) struct op_events one = { 0 };

	if (op_failed(op_events_parse_counted(name, &one)))
		return false;
	if (op_is_preset(one.at->name))
		return is_built_in(one.at->name);
	return !op_failed(op_event_look_up(one.at)) && one.at->description;
}

/* Warns of each word in a user's line that is not known. `what` says what the words should name. */
static void warn_of_unknown(struct op_formulas *formulas, const struct op_list *words,
			    const char *origin, bool (*is_known)(const char *word),
			    const char *what)
{
	OP_EACH (word, *words)
		if (origin && formulas->doubts.len < MOST_DOUBTS && !is_known(*word))
			OP_PUSH(formulas->doubts,
				op_format("%s: '%s' names no %s that is known here", origin, *word,
					  what));
}

/* `*applies` says whether the last "cpu" line named this CPU, so that the lines after it count. */
static struct op_error *parse_line(struct op_formulas *formulas, char *line, const char *origin,
				   bool *applies)
{
	OP_AUTO(definition_deinit) struct op_definition definition = { 0 };
	OP_AUTO_LIST struct op_list words = { 0 };
	char *comment = strchr(line, '#');

	if (comment)
		*comment++ = '\0';
	line = op_trim(line);
	if (take_directive(line, "cpu", &words)) {
		*applies = names_this_cpu(&words);
		warn_of_unknown(formulas, &words, origin, is_a_cpu_type, "type of CPU");
	} else if (take_directive(line, "together", &words) && *applies) {
		warn_of_unknown(formulas, &words, origin, is_an_event, "event");
		OP_PUSH(formulas->groups, words);
		words = (struct op_list){ 0 };
	} else if (*line && !words.len) {
		OP_TRY(parse_definition(line, &definition));
		definition.description = op_strdup(comment ? op_trim(comment) : "");
		definition.origin = op_strdup(origin);
	}
	if (!definition.name || !*applies)
		return NULL;
	if (origin && formulas->definitions.len >= MOST_DEFINITIONS)
		return op_fail("there are more than %d definitions", MOST_DEFINITIONS);
	OP_PUSH(formulas->definitions, definition);
	definition = (struct op_definition){ 0 };
	return NULL;
}

struct op_error *op_formulas_parse(struct op_formulas *formulas, const char *file, char *text)
{
	unsigned number = 0;
	bool applies = true;

	text = op_tidy_typed_text(text);
	for (char *line; (line = op_next_line(&text));) {
		OP_AUTO_FREE char *origin =
			op_format("%s: line %u", file ? file : "events/", ++number);

		OP_TRY(op_remedy(op_wrap(parse_line(formulas, line, file ? origin : NULL, &applies),
					 "%s", origin),
				 "write NAME [UNIT] = FORMULA [# DESCRIPTION], as in: ipc = "
				 "instructions / cycles"));
	}
	return NULL;
}

struct op_error *op_formulas_read(struct op_formulas *formulas, const char *path)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	OP_AUTO_FREE struct op_buffer text = { 0 };
	struct op_error *err =
		fd < 0 ? op_fail_errno("cannot open it") : op_read_fd(fd, MOST_TABLE_BYTES, &text);

	if (!err && memchr(op_buffer_text(&text), 0, text.len))
		err = op_fail("it is not UTF-8 text");
	return err ? op_remedy(op_wrap(err, "%s", path), "give a text file of formulas")
		   : op_formulas_parse(formulas, path, op_buffer_text(&text));
}

void op_formulas_add_built_in(struct op_formulas *formulas)
{
	OP_AUTO_FREE char *text = op_strdup(built_in);

	op_failed(op_formulas_parse(formulas, NULL, text)); /* A test checks that they parse. */
}

const struct op_definition *op_formulas_next(const struct op_formulas *formulas, const char *name,
					     size_t *from)
{
	while (*from < formulas->definitions.len)
		if (!strcasecmp(formulas->definitions.at[(*from)++].name, name))
			return &formulas->definitions.at[*from - 1];
	return NULL;
}

void op_formulas_deinit(struct op_formulas *formulas)
{
	OP_EACH (definition, formulas->definitions)
		definition_deinit(definition);
	OP_EACH (group, formulas->groups)
		op_list_deinit(group);
	free(formulas->definitions.at);
	free(formulas->groups.at);
	op_list_deinit(&formulas->doubts);
	*formulas = (struct op_formulas){ 0 };
}
