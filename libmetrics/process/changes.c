#include "libmetrics/process/changes.h"

#include "libelfid/elfid.h"
#include "libutil/file.h"

#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * A service has restarted if its main program starts again this soon after it ended. A timer's run
 * is told from that by ending well, and soon.
 */
#define MOST_DOWNTIME_NS (30 * OP_SECOND)
#define LEAST_LIFE_NS (5 * OP_SECOND)
#define MOST_REMEMBERED 4096
#define DELETED " (deleted)"

/* Returns the process's unit if that is a service, or NULL. The caller frees it. */
static char *service_of(const struct op_process_info *process)
{
	char *unit = op_cgroup_unit(process->cgroup);

	if (unit && op_ends_with(unit, ".service"))
		return unit;
	free(unit);
	return NULL;
}

static uint64_t key_of(const char *place, const char *name)
{
	OP_AUTO_FREE char *text = op_format("%s\n%s", place, name);

	return op_hash_bytes(text, strlen(text));
}

/* Returns the number that was remembered under the key before, or 0. */
static uint64_t remember(struct op_map *map, uint64_t key, uint64_t number)
{
	if (map->len >= MOST_REMEMBERED)
		op_map_destroy(map, free);
	OP_AUTO_FREE uint64_t *before = op_map_put(map, key, op_memdup(&number, sizeof number));

	return before ? *before : 0;
}

void op_changes_start(struct op_changes *changes, const struct op_process_info *main,
		      uint64_t wall_ns)
{
	uint64_t *ended_ns = op_map_get(&changes->ended, key_of(main->cgroup, main->name));

	if (!ended_ns || op_distance(wall_ns, *ended_ns) > MOST_DOWNTIME_NS)
		return;
	OP_AUTO_FREE char *service = service_of(main);

	*ended_ns = 0;
	op_host_notice(changes->host, OP_RESTART, wall_ns, op_format("%s restarted", service));
}

static const char *name_of_fault(int status)
{
	static const char *const names[] = {
		[SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
		[SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE",   [SIGSEGV] = "SIGSEGV",
		[SIGSYS] = "SIGSYS"
	};

	return status > 0 && WIFSIGNALED(status) && (size_t)WTERMSIG(status) < OP_LEN(names)
		       ? names[WTERMSIG(status)]
		       : NULL;
}

static char *describe(const struct op_process_info *process)
{
	OP_AUTO_FREE char *service = service_of(process);
	const char *place = *process->container ? process->container : service;

	return op_format("%s (PID %u%s%s)", process->name, process->pid, place ? ", in " : "",
			 place ? place : "");
}

void op_changes_exit(struct op_changes *changes, const struct op_account *account, bool is_main,
		     bool is_oom_victim)
{
	const struct op_process_info *process = &account->info;
	const char *fault = name_of_fault(account->status);
	bool is_killed = is_oom_victim && account->status == SIGKILL;
	OP_AUTO_FREE char *who = fault || is_killed ? describe(process) : NULL;
	OP_AUTO_FREE char *service = is_main ? service_of(process) : NULL;

	if (is_killed) {
		OP_AUTO_FREE char *size = op_format_size(
			OP_MAX(account->resident.most, account->resident.value) * OP_KIB);

		op_host_notice(changes->host, OP_OOM_KILL, account->end_wall_ns,
			       op_format("the OOM killer ended %s, which held %s", who, size));
		changes->oom_kills++;
	}
	if (fault)
		op_host_notice(changes->host, OP_CRASH, account->end_wall_ns,
			       op_format("%s crashed with %s", who, fault));
	if (service &&
	    (account->status > 0 || account->end_wall_ns > process->start_wall_ns + LEAST_LIFE_NS))
		remember(&changes->ended, key_of(process->cgroup, process->name),
			 account->end_wall_ns);
}

/* Answers with a hash of the build, which is never 0, and then the path. */
static void ask_for_build(const char *link, struct op_buffer *answer)
{
	char path[PATH_MAX] = "";
	OP_AUTO_CLOSE int fd =
		readlink(link, path, sizeof path - 1) > 0 ? op_open_regular(AT_FDCWD, link, 0) : -1;
	struct stat info;
	struct op_elf elf;

	if (fd < 0 || fstat(fd, &info) || op_failed(op_elf_read(fd, &elf)))
		return;
	if (op_ends_with(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	op_put_uint(answer,
		    1 | (elf.build_id.size ? op_hash_bytes(elf.build_id.bytes, elf.build_id.size)
					   : op_mix(op_mix(0, (uint64_t)info.st_size),
						    op_timespec_ns(info.st_mtim))),
		    8);
	op_put_cstring(answer, path);
}

void op_changes_run(struct op_changes *changes, const struct op_process_info *process, bool is_new)
{
	OP_AUTO_FREE char *link = op_format("%s/proc/%u/exe", changes->host->root, process->pid);
	OP_AUTO_FREE struct op_buffer answer = { 0 };

	if (!op_errand_run(&changes->host->errands, ask_for_build, link, &answer) || !answer.len)
		return;
	struct op_cursor in = op_buffer_cursor(&answer);
	uint64_t build = op_take_u64(&in);
	const char *path = (const char *)in.at;
	uint64_t before = remember(&changes->builds, key_of(process->container, path), build);
	OP_AUTO_FREE char *who = is_new && before && before != build ? describe(process) : NULL;

	if (who)
		op_host_notice(changes->host, OP_NEW_BUILD, process->start_wall_ns,
			       op_format("%s runs a new build of %s", who, path));
}

void op_changes_deinit(struct op_changes *changes)
{
	op_map_destroy(&changes->ended, free);
	op_map_destroy(&changes->builds, free);
}
