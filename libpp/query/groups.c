#include "libpp/query/groups.h"

#define LEAST_ID_PREFIX 6 /* A container is selected by at least this many digits of its ID. */

const char *const op_group_keys[OP_GROUP_KEYS + 1] = { "cgroup", "host", "process",   "command",
						       "user",	 "unit", "container", "job",
						       "reason", "file", "waker" };

struct op_process_info op_guess_process(const char *program, const char *cgroup,
					struct op_strings *strings)
{
	struct op_process_info process = op_unknown_process;
	OP_AUTO_FREE char *container = op_cgroup_container(cgroup);

	process.name = op_base_name(program);
	process.cgroup = cgroup;
	if (container && strlen(container) == OP_CONTAINER_ID_LENGTH)
		container[OP_SHORT_ID_LENGTH] = '\0';
	if (*cgroup)
		process.container = op_strings_add(strings, container ? container : "");
	return process;
}

char *op_group_of_process(const struct op_process_info *process, enum op_group_key key)
{
	char *unit;

	switch (key) {
	case OP_KEY_PROCESS:
		return process->pid ? op_format("%s[%u]", process->name, process->pid)
				    : op_format("%s" OP_POOL_SUFFIX, process->name);
	case OP_KEY_COMMAND:
		return op_strdup(process->name);
	case OP_KEY_USER:
		return op_strdup(process->user);
	case OP_KEY_UNIT:
		unit = op_cgroup_unit(process->cgroup);
		return unit ? unit : op_strdup(*process->cgroup ? OP_NO_GROUP : OP_UNKNOWN_NAME);
	case OP_KEY_CONTAINER:
		return op_strdup(*process->container ? process->container : OP_NO_GROUP);
	case OP_KEY_JOB:
		return op_strdup(process->job);
	default:
		return op_strdup(process->cgroup);
	}
}

static bool has_word(const struct op_term *term, const char *name, const char *separators)
{
	OP_AUTO_FREE char *words = op_strdup(name);

	for (char *rest = words, *word; (word = strsep(&rest, separators));)
		if (*word && *word != '-' && op_term_has_name(term, word))
			return true;
	return false;
}

/*
 * A name such as "python3 shop/app.py" or "backup.sh (cron)" is also matched by each of its words,
 * and by a path that ends in one.
 */
static bool has_name_or_word(const struct op_term *term, const char *name)
{
	OP_AUTO_FREE char *shown = op_printable(name);
	const char *space = strchr(name, ' ');
	OP_AUTO_FREE char *program = op_format("/%.*s", (int)strcspn(name, " "), name);
	OP_AUTO_FREE char *script = op_format("/%s", space ? space + 1 : name);

	OP_EACH (value, term->values)
		if (op_ends_with(*value, program) || op_ends_with(*value, script))
			return true;
	return op_term_has_name(term, name) || op_term_has_name(term, shown) ||
	       has_word(term, name, " ()[]") || has_word(term, name, " /");
}

static bool has_number(const struct op_term *term, uint64_t number)
{
	uint64_t wanted;

	OP_EACH (value, term->values)
		if (op_parse_u64(*value, &wanted) && wanted == number)
			return true;
	return false;
}

static bool has_container_id(const struct op_term *term, const char *cgroup)
{
	OP_AUTO_FREE char *id = op_cgroup_container(cgroup);

	OP_EACH (value, term->values)
		if (id && strlen(id) == OP_CONTAINER_ID_LENGTH &&
		    strlen(*value) >= LEAST_ID_PREFIX && op_starts_with(id, *value))
			return true;
	return false;
}

bool op_term_has_process(const struct op_spec *spec, enum op_group_key key,
			 const struct op_process_info *process)
{
	const struct op_term *term = &spec->terms[op_tag_of_key(key)];

	if (!term->text)
		return true;
	OP_AUTO_FREE char *name = op_group_of_process(process, key);

	if (op_term_has_name(term, name))
		return true;
	switch (key) {
	case OP_KEY_PROCESS:
		return (process->pid && has_number(term, process->pid)) ||
		       has_name_or_word(term, process->name);
	case OP_KEY_USER:
		return has_number(term, process->uid);
	case OP_KEY_UNIT:
		if (op_ends_with(name, ".service"))
			*strrchr(name, '.') = '\0';
		return op_term_has_name(term, name);
	default:
		return has_name_or_word(term, name) ||
		       (key == OP_KEY_CONTAINER && has_container_id(term, process->cgroup));
	}
}

const char *op_spec_process_term(const struct op_spec *spec)
{
	for (enum op_group_key key = OP_KEY_PROCESS; key < OP_PROCESS_KEYS; key++)
		if (spec->terms[op_tag_of_key(key)].text)
			return spec->terms[op_tag_of_key(key)].text;
	return NULL;
}
