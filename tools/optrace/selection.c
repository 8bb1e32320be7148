/* Which events are on: from a list of groups, and from a file of XML. */
#include "tools/optrace/optrace.h"

#include "libutil/file.h"

#include <libxml/parser.h>
#include <strings.h>

#define MOST_CONFIG_BYTES OP_MIB
#define SHAPE                                                                                      \
	"write <optrace>, holding <group name=\"io\" enabled=\"no\"/>, <event name=\"fsync\"/> "   \
	"and <function image=\"...\" symbol=\"...\"/>"

static struct op_error *find_group(const char *name, enum op_trace_group *group)
{
	static const char *const plurals[] = { "scheduler", "locks", "i/o",	 "ipc",
					       "faults",    "user",  "functions" };

	for (*group = 0; *group < OP_GROUP_TRACE; ++*group)
		if (!strcasecmp(name, op_trace_groups[*group]) ||
		    !strcasecmp(name, plurals[*group]))
			return NULL;
	return op_remedy(op_fail("there is no group '%s'", name),
			 "give some of: sched, lock, io, ipc, fault, user, function; or all");
}

struct op_error *parse_groups(const struct op_list *words, unsigned *groups)
{
	enum op_trace_group group;

	*groups = 0;
	if (!words->len)
		return find_group("", &group);
	OP_EACH (word, *words) {
		if (!strcasecmp(*word, "all") || !strcasecmp(*word, "none")) {
			*groups |= !strcasecmp(*word, "all") ? (1U << OP_GROUP_TRACE) - 1
							     : 1U << OP_GROUP_TRACE;
			continue;
		}
		OP_TRY(find_group(*word, &group));
		*groups |= 1U << group;
	}
	return NULL;
}

static void select_kind(struct selection *selection, unsigned groups, size_t kind, bool on)
{
	for (size_t group = 0; group < OP_GROUP_COUNT; group++)
		if ((groups & op_trace_kinds[kind].groups) >> group & 1)
			selection->kinds[group] =
				(selection->kinds[group] & ~(1ULL << kind)) | (uint64_t)on << kind;
}

void select_group(struct selection *selection, enum op_trace_group group, bool on)
{
	for (size_t kind = 0; kind < OP_TRACE_KINDS; kind++)
		select_kind(selection, 1U << group, kind, on);
}

static struct op_error *select_event(struct selection *selection, unsigned groups, const char *name,
				     bool on)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	for (size_t kind = 0; kind < OP_TRACE_KINDS; kind++) {
		if (!(op_trace_kinds[kind].groups & groups))
			continue;
		op_list_add(&names, op_trace_kinds[kind].name);
		if (!strcasecmp(op_trace_kinds[kind].name, name)) {
			select_kind(selection, groups, kind, on);
			return NULL;
		}
	}
	OP_AUTO_FREE char *all = op_list_join(&names, ", ");

	return op_remedy(op_fail("there is no event '%s'%s", name,
				 groups & (groups - 1) ? "" : " in that group"),
			 "give one of: %s", all);
}

enum { NAME, ENABLED, IMAGE, SYMBOL, ATTRIBUTE_COUNT };

struct attributes {
	char *values[ATTRIBUTE_COUNT];
};

static void attributes_deinit(struct attributes *given)
{
	for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
		free(given->values[i]);
}

static bool is_element(const xmlNode *node, const char *name)
{
	return node->type == XML_ELEMENT_NODE && !strcasecmp((const char *)node->name, name);
}

/* `allowed` has a bit for each. */
static struct op_error *read_attributes(const xmlNode *node, unsigned allowed,
					struct attributes *given)
{
	static const char *const names[] = { "name", "enabled", "image", "symbol" };

	for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next) {
		size_t i = 0;

		if (attribute->ns) /* such as an editor's xsi:schemaLocation */
			continue;
		while (i < ATTRIBUTE_COUNT &&
		       strcasecmp((const char *)attribute->name, names[i]) != 0)
			i++;
		if (i == ATTRIBUTE_COUNT || !(allowed >> i & 1) || given->values[i])
			return op_remedy(op_fail("<%s> takes no attribute '%s' there", node->name,
						 attribute->name),
					 SHAPE);
		xmlChar *value = xmlNodeListGetString(node->doc, attribute->children, 1);

		given->values[i] = op_strdup(value ? op_trim((char *)value) : "");
		xmlFree(value);
	}
	size_t needed = allowed >> SYMBOL & 1 ? SYMBOL : NAME;

	return !allowed || (given->values[needed] && *given->values[needed])
		       ? NULL
		       : op_remedy(op_fail("<%s> needs a %s", node->name, names[needed]), SHAPE);
}

static struct op_error *read_switch(const char *text, bool *on)
{
	static const char *const answers[] = { "no",   "yes", "off", "on", "false",
					       "true", "0",   "1",   NULL };
	unsigned answer;

	if (op_failed(op_cli_choose("enabled", text ? text : "yes", answers, &answer)))
		return op_remedy(op_fail("enabled cannot be '%s'", text), "give yes or no");
	*on = answer % 2;
	return NULL;
}

/* `*groups` are those that it is within, and become those that its children are within. */
static struct op_error *apply_element(const xmlNode *node, bool is_at_top, unsigned *groups,
				      struct selection *selection)
{
	OP_AUTO(attributes_deinit) struct attributes given = { 0 };
	bool is_function = is_element(node, "function"), is_group = is_element(node, "group"),
	     on = true;
	enum op_trace_group group;
	unsigned within = *groups;

	*groups = 0;
	if (node->type != XML_ELEMENT_NODE)
		return op_remedy(op_fail("text does not belong here"), SHAPE);
	if (!within || !(is_element(node, "event") || (is_at_top && (is_function || is_group))))
		return op_remedy(op_fail("<%s> does not belong here", node->name), SHAPE);
	OP_TRY(read_attributes(
		node, 1U << ENABLED | (is_function ? 1U << IMAGE | 1U << SYMBOL : 1U << NAME),
		&given));
	OP_TRY(read_switch(given.values[ENABLED], &on));
	if (is_function) {
		if (on)
			OP_PUSH(selection->functions,
				op_format("%s%s%s", given.values[IMAGE] ? given.values[IMAGE] : "",
					  given.values[IMAGE] ? ":" : "", given.values[SYMBOL]));
		return NULL;
	}
	if (!is_group)
		return select_event(selection, within, given.values[NAME] ? given.values[NAME] : "",
				    on);
	bool is_all = given.values[NAME] && !strcasecmp(given.values[NAME], "all");

	OP_TRY(is_all ? NULL : find_group(given.values[NAME], &group));
	*groups = is_all ? within & ~(1U << OP_GROUP_FUNCTION) : 1U << group;
	for (group = 0; group < OP_GROUP_TRACE; group++)
		if (*groups >> group & 1)
			select_group(selection, group, on);
	return NULL;
}

static struct op_error *apply_children(const xmlNode *parent, unsigned groups,
				       struct selection *selection)
{
	for (const xmlNode *node = parent->children; node; node = node->next) {
		unsigned within = groups;

		if (node->type == XML_COMMENT_NODE || node->type == XML_PI_NODE ||
		    xmlIsBlankNode(node))
			continue;
		OP_TRY(op_wrap(apply_element(node, parent->parent->type == XML_DOCUMENT_NODE,
					     &within, selection),
			       "line %ld", xmlGetLineNo(node)));
		OP_TRY(apply_children(node, within, selection));
	}
	return NULL;
}

/* The parser stops at the first of these. */
static void keep_first(xmlParserCtxt *parser, int line, const char *message)
{
	OP_AUTO_FREE char *text = op_strdup(message ? message : "it is not XML");

	text[strcspn(text, "\n")] = '\0';
	if (!parser->_private)
		parser->_private = op_remedy(op_fail("line %d: %s", line, op_trim(text)), "%s",
					     strstr(text, "UTF-8") ? "save it as UTF-8" : SHAPE);
}

static void on_error(void *parser, const xmlError *error)
{
	if (error->level >= XML_ERR_ERROR)
		keep_first(parser, error->line, error->message);
}

/* Before any of it is read, so that no entity can be declared and nothing can be fetched. */
static void on_doctype(void *context, const xmlChar *name, const xmlChar *public_id,
		       const xmlChar *system_id)
{
	xmlParserCtxt *parser = context;

	(void)name, (void)public_id, (void)system_id;
	keep_first(parser, parser->input->line, "a DOCTYPE is not allowed, nor are entities");
	xmlStopParser(parser);
}

static struct op_error *apply_document(const xmlDoc *document, struct selection *selection)
{
	const xmlNode *root = document ? xmlDocGetRootElement(document) : NULL;

	if (!root || !is_element(root, "optrace"))
		return op_remedy(op_fail("line %ld: it does not start with <optrace>",
					 root ? xmlGetLineNo(root) : 1),
				 SHAPE);
	OP_TRY(op_wrap(read_attributes(root, 0, &(struct attributes){ 0 }), "line %ld",
		       xmlGetLineNo(root)));
	return apply_children(root, (1U << OP_GROUP_TRACE) - 1, selection);
}

struct op_error *read_config(const char *path, struct selection *selection)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	OP_TRY(op_remedy(op_wrap(fd < 0 ? op_fail_errno("cannot open it")
					: op_read_fd(fd, MOST_CONFIG_BYTES, &text),
				 "%s", path),
			 "give a file of XML, of at most 1 MB"));
	xmlParserCtxt *parser = xmlNewParserCtxt();

	if (!parser)
		op_out_of_memory();
	parser->sax->serror = (xmlStructuredErrorFunc)on_error;
	parser->sax->internalSubset = on_doctype;
	xmlDoc *document = xmlCtxtReadMemory(parser, op_buffer_text(&text), (int)text.len, NULL,
					     NULL, XML_PARSE_NONET | XML_PARSE_BIG_LINES);
	struct op_error *err =
		parser->_private ? parser->_private : apply_document(document, selection);

	xmlFreeDoc(document);
	xmlFreeParserCtxt(parser);
	return op_wrap(err, "%s", path);
}
