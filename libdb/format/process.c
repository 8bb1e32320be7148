#include "libdb/format/process.h"

#include "libutil/text.h"

const struct op_process_info op_unknown_process = { OP_UNKNOWN_NAME,  "",
						    OP_UNKNOWN_NAME,  "",
						    OP_UNKNOWN_NAME,  OP_UNKNOWN_NAME,
						    .uid = UINT32_MAX };

const struct op_process_info op_other_processes = { "[others]", "",	    "[others]",	      "",
						    "",		"[others]", .uid = UINT32_MAX };

struct op_process_info op_pool_of(struct op_process_info process)
{
	process.command_line = op_unknown_process.command_line;
	process.start_wall_ns = process.pid = process.parent_pid = 0;
	return process;
}

char *op_cgroup_unit(const char *cgroup)
{
	OP_AUTO_LIST struct op_list parts = { 0 };

	op_list_split(&parts, cgroup, '/');
	for (size_t i = parts.len; i--;)
		if (op_ends_with(parts.at[i], ".service") || op_ends_with(parts.at[i], ".scope"))
			return op_strdup(parts.at[i]);
	return NULL;
}

/* A runtime names a cgroup ID, or PREFIX-ID.scope. Its conmon process is outside the container. */
static char *find_id(const char *part)
{
	for (const char *at = part; *at && !strstr(part, "conmon"); at++) {
		size_t length = strspn(at, "0123456789abcdef");

		if (length == OP_CONTAINER_ID_LENGTH && !op_ends_with(part, ".mount"))
			return op_memdup(at, length);
		at += length - !!length;
	}
	return NULL;
}

static char *find_name(const char *part, const char *parent)
{
	static const char *const forms[][2] = { { "lxc.payload.", "" },
						{ "systemd-nspawn@", ".service" } };

	for (size_t i = 0; i < OP_LEN(forms); i++)
		if (op_starts_with(part, forms[i][0]) && op_ends_with(part, forms[i][1]))
			return op_memdup(part + strlen(forms[i][0]),
					 strlen(part) - strlen(forms[i][0]) - strlen(forms[i][1]));
	return op_same_text(parent, "lxc") ? op_strdup(part) : NULL;
}

char *op_cgroup_container(const char *cgroup)
{
	OP_AUTO_LIST struct op_list parts = { 0 };
	char *found = NULL;

	op_list_split(&parts, cgroup, '/');
	for (size_t i = 0; i < parts.len && !found; i++) {
		found = find_id(parts.at[i]);
		found = found ? found : find_name(parts.at[i], i ? parts.at[i - 1] : NULL);
	}
	return found;
}
