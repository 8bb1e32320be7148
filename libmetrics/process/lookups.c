#include "libmetrics/process/lookups.h"

#include "bpf/programs/task_record.h"
#include "libutil/file.h"

#include <jansson.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

#define CACHE_NS (5 * OP_MINUTE)
#define MOST_CACHED 8192
#define MOST_CONFIG_BYTES (16 * OP_MIB)

static void ask_for_user(const char *uid, struct op_buffer *name)
{
	struct passwd entry, *found = NULL;
	char strings[4096];

	getpwuid_r((uid_t)strtoul(uid, NULL, 10), &entry, strings, sizeof strings, &found);
	if (found)
		op_put_format(name, "%s", found->pw_name);
}

const char *op_user_name(struct op_lookups *lookups, uint32_t uid)
{
	char *name = op_map_get(&lookups->users, uid);
	OP_AUTO_FREE struct op_buffer answer = { 0 };

	if (name)
		return name;
	OP_AUTO_FREE char *number = op_format("%u", uid);

	op_errand_run(&lookups->host->errands, ask_for_user, number, &answer);
	name = op_strdup(answer.len ? op_buffer_text(&answer) : number);
	op_map_put(&lookups->users, uid, name);
	return name;
}

/*
 * The kubelet links each container's log as POD_NAMESPACE_CONTAINER-ID.log, whatever the runtime.
 */
static void ask_kubelet(const char *root, const char *id, struct op_buffer *name)
{
	OP_AUTO_FREE char *folder = op_format("%s/var/log/containers", root);
	OP_AUTO_FREE char *ending = op_format("-%s.log", id);
	OP_AUTO_LIST struct op_list links = { 0 };

	op_failed(op_list_dir(AT_FDCWD, folder, &links));
	OP_EACH (link, links) {
		if (!op_ends_with(*link, ending) || name->len)
			continue;
		char *rest = *link;

		rest[strlen(rest) - strlen(ending)] = '\0';
		const char *pod = strsep(&rest, "_"), *namespace = strsep(&rest, "_");

		if (rest)
			op_put_format(name, "%s/%s/%s", namespace, pod, rest);
	}
}

/* Takes over the path. */
static json_t *load_json(char *path)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	bool is_read = !op_failed(op_read_file(AT_FDCWD, path, MOST_CONFIG_BYTES, &text));

	free(path);
	return is_read ? json_loads(op_buffer_text(&text), 0, NULL) : NULL;
}

static void ask_docker(const char *root, const char *id, struct op_buffer *name)
{
	json_auto_t *config =
		load_json(op_format("%s/var/lib/docker/containers/%s/config.v2.json", root, id));
	const char *given = json_string_value(json_object_get(config, "Name"));

	if (given)
		op_put_format(name, "%s", given + (*given == '/'));
}

static void ask_podman(const char *root, const char *id, struct op_buffer *name)
{
	json_auto_t *all = load_json(op_format(
		"%s/var/lib/containers/storage/overlay-containers/containers.json", root));

	for (size_t i = 0; i < json_array_size(all) && !name->len; i++) {
		const json_t *one = json_array_get(all, i);
		const char *given =
			json_string_value(json_array_get(json_object_get(one, "names"), 0));

		if (given && op_same_text(json_string_value(json_object_get(one, "id")), id))
			op_put_format(name, "%s", given);
	}
}

/* The argument is the container's ID, and then the host's root. */
static void ask_for_container(const char *argument, struct op_buffer *name)
{
	void (*const askers[])(const char *, const char *,
			       struct op_buffer *) = { ask_kubelet, ask_docker, ask_podman };
	OP_AUTO_FREE char *id = op_memdup(argument, OP_CONTAINER_ID_LENGTH);

	for (size_t i = 0; i < OP_LEN(askers) && !name->len; i++)
		askers[i](argument + OP_CONTAINER_ID_LENGTH, id, name);
}

const char *op_container_name(struct op_lookups *lookups, const char *cgroup)
{
	uint64_t key = op_hash_bytes(cgroup, strlen(cgroup));
	char *name = op_map_get(&lookups->containers, key);
	OP_AUTO_FREE struct op_buffer answer = { 0 };

	if (name)
		return name;
	OP_AUTO_FREE char *id = op_cgroup_container(cgroup);

	if (id && strlen(id) == OP_CONTAINER_ID_LENGTH) {
		OP_AUTO_FREE char *argument = op_format("%s%s", id, lookups->host->root);

		op_errand_run(&lookups->host->errands, ask_for_container, argument, &answer);
		id[OP_SHORT_ID_LENGTH] = '\0';
	}
	name = op_strdup(answer.len ? op_buffer_text(&answer) : id ? id : "");
	op_map_put(&lookups->containers, key, name);
	return name;
}

void op_lookups_deinit(struct op_lookups *lookups)
{
	op_map_destroy(&lookups->users, free);
	op_map_destroy(&lookups->containers, free);
}

void op_lookups_expire(struct op_lookups *lookups)
{
	if (op_now_ns() - lookups->cleared_ns < CACHE_NS &&
	    lookups->users.len + lookups->containers.len < MOST_CACHED)
		return;
	op_lookups_deinit(lookups);
	lookups->cleared_ns = op_now_ns();
}

/* This waits for the lock on the process's memory, and for its pages. */
static void ask_for_arguments(const char *path, struct op_buffer *arguments)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	OP_RESERVE(*arguments, OP_MOST_ARGUMENT_BYTES);
	ssize_t size = fd < 0 ? 0 : read(fd, arguments->at, OP_MOST_ARGUMENT_BYTES);

	arguments->len = size > 0 ? (size_t)size : 0;
}

void op_read_arguments(struct op_host *host, uint32_t pid, struct op_buffer *arguments)
{
	OP_AUTO_FREE char *path = op_format("%s/proc/%u/cmdline", host->root, pid);

	op_errand_run(&host->errands, ask_for_arguments, path, arguments);
}

char *op_proc_cgroup(uint32_t pid)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/%u/cgroup", pid);
	const char *best = NULL;
	char *rest = text;

	for (char *line; (line = op_next_line(&rest));) {
		const char *systemd = strstr(line, ":name=systemd:");

		if (systemd || (op_starts_with(line, "0::") && (!best || !strcmp(best, "/"))))
			best = strchr(line, '/');
	}
	return op_strdup(best);
}

char *op_proc_folder(uint32_t pid)
{
	OP_AUTO_FREE char *link = op_format("/proc/%u/cwd", pid);
	char path[PATH_MAX] = "";

	return op_format("%.*s", OP_FOLDER_BYTES - 1,
			 readlink(link, path, sizeof path - 1) > 0 ? op_base_name(path) : "");
}
