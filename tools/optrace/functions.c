/* From IMAGE:SYMBOL to probes. */
#include "tools/optrace/optrace.h"

#include "libimage/functions.h"
#include "libutil/file.h"
#include "libutil/program.h"

#include <dlfcn.h>
#include <unistd.h>

#define MOST_SITES 128 /* each is a descriptor on every CPU */

/* "libc" and "c" both name libc.so.6. */
static bool names_library(const char *name, const char *file)
{
	file += op_starts_with(file, "lib") && !op_starts_with(name, "lib") ? strlen("lib") : 0;
	return op_starts_with(file, name) &&
	       (!file[strlen(name)] || op_starts_with(file + strlen(name), ".so"));
}

/* Through the process's own root, as it may be in a container. */
static char *find_in_process(int pid, const char *name)
{
	OP_AUTO_FREE char *maps = op_read_text("/proc/%d/maps", pid);
	struct op_mmap map;
	char *rest = maps;

	for (char *line; (line = op_next_line(&rest));)
		if (op_proc_parse_mapping(line, &map) && *map.path == '/' &&
		    (!strcmp(name, map.path) || !strcmp(name, op_base_name(map.path)) ||
		     names_library(name, op_base_name(map.path))))
			return op_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, map.start,
					 map.start + map.size);
	return NULL;
}

static bool is_elf(const char *path)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	struct op_elf elf;

	return fd >= 0 && !op_failed(op_elf_read(fd, &elf)) && elf.is_64;
}

/* Of several versions, the one whose name sorts last. */
static char *find_in_folder(const char *folder, const char *name)
{
	OP_AUTO_LIST struct op_list files = { 0 };

	op_failed(op_list_dir(AT_FDCWD, folder, &files));
	for (size_t i = files.len; i--;) {
		char *path = names_library(name, files.at[i])
				     ? op_format("%s/%s", folder, files.at[i])
				     : NULL;

		if (path && is_elf(path))
			return path;
		free(path);
	}
	return NULL;
}

/* Where the loader would look for one of this program's own. */
static char *find_library(const char *name)
{
	void *self = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo sizes;
	char *path = NULL;

	if (!self || dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes))
		return NULL;
	OP_AUTO_FREE Dl_serinfo *folders = op_alloc(1, sizes.dls_size);

	dlinfo(self, RTLD_DI_SERINFOSIZE, folders);
	dlinfo(self, RTLD_DI_SERINFO, folders);
	const Dl_serpath *folder = folders->dls_serpath;

	for (unsigned i = 0; !path && i < folders->dls_cnt; i++)
		path = find_in_folder(folder[i].dls_name, name);
	return path;
}

/* NULL for `name` is the traced program. */
static char *find_image(const struct job *job, const char *name)
{
	char *path = job->pid && name ? find_in_process(job->pid, name) : NULL;

	if (path)
		return path;
	if (!name && job->pid)
		return op_format("/proc/%d/exe", job->pid);
	if (!name || (!job->pid && !strcmp(name, op_base_name(job->command.at[0]))))
		return op_program_path(job->command.at[0]);
	path = op_program_path(name);
	if (strchr(name, '/') || !access(path, F_OK))
		return path;
	free(path);
	return find_library(name);
}

static bool has_probe(const struct op_probes *probes, const char *path, uint64_t offset)
{
	OP_EACH (probe, *probes)
		if (probe->role == OP_PROBE_FUNCTION_ENTRY && probe->attr.config2 == offset &&
		    !strcmp(probe->path, path))
			return true;
	return false;
}

struct op_error *add_function(const struct job *job, const char *typed, struct op_probes *probes,
			      struct op_list *missing)
{
	OP_AUTO(op_function_sites_deinit) struct op_function_sites sites = { 0 };
	OP_AUTO_FREE char *text = op_strdup(typed);
	char *colon = strchr(text, ':');
	bool has_image = colon && (colon[1] != ':' || colon[2] == ':');

	if (has_image)
		*colon = '\0';
	const char *symbol = op_trim(has_image ? colon + 1 : text),
		   *image = has_image && *op_trim(text) ? op_trim(text) : NULL;
	OP_AUTO_FREE char *path = find_image(job, image);

	if (!path || !*symbol)
		return op_remedy(op_fail(path ? "--function=%s names no function"
					      : "--function=%s: that image is not found",
					 typed),
				 "write IMAGE:SYMBOL, with the path of a program or library, as in "
				 "./server:handle");
	OP_TRY(op_find_function(path, symbol, &sites));
	if (has_probe(probes, path, *sites.entries.at))
		return NULL;
	if (probes->len + sites.entries.len + sites.exits.len + sites.jumps.len > MOST_SITES)
		return op_remedy(
			op_fail("with %s there would be more than %d probes", symbol, MOST_SITES),
			"time fewer functions; give a C++ one with its parameters");
	/* Of two on one instruction, the kernel runs the later first. */
	OP_EACH (offset, sites.exits)
		OP_TRY(op_probes_add_function(probes, OP_PROBE_FUNCTION_EXIT, symbol, path,
					      *offset));
	OP_EACH (offset, sites.jumps)
		OP_TRY(op_probes_add_function(probes, OP_PROBE_FUNCTION_JUMP, symbol, path,
					      *offset));
	OP_EACH (offset, sites.entries)
		OP_TRY(op_probes_add_function(probes, OP_PROBE_FUNCTION_ENTRY, symbol, path,
					      *offset));
	if (sites.leaves_early)
		OP_PUSH(*missing, op_format("%s may end in a jump to another function, whose time "
					    "is then not counted",
					    symbol));
	return NULL;
}
