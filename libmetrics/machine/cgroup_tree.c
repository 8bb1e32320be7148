#include "libmetrics/machine/cgroup_tree.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_CGROUPS 4096 /* This and the depth are for each hierarchy. */
#define MOST_DEPTH 16
/*
 * An idle cgroup is read in full once in this many sweeps, and for this many after it was active.
 */
#define IDLE_SWEEPS 6
#define ANNOUNCED_SWEEPS 2
#define MOST_ANNOUNCED 16384

struct cgroup {
	struct op_meter meter; /* Its name is the cgroup's path. */
	char *folder;
	uint64_t inode;
	uint64_t walked, active; /* The sweeps in which it was last found, and last did anything. */
};

struct announced {
	uint64_t sweep;
	char path[];
};

/* The state of a pass over one hierarchy. */
struct pass {
	struct op_cgroup_tree *tree;
	struct op_host *host;
	struct op_cgroup_reading reading;
	const char *top;
	bool has_walked;
	bool has_failed; /* The walk may have missed cgroups. */
};

void op_cgroup_tree_announce(struct op_cgroup_tree *tree, uint64_t id, const char *path)
{
	tree->is_current = false;
	if (!id || tree->announced.len >= MOST_ANNOUNCED)
		return;
	size_t size = strlen(path) + 1;
	struct announced *entry = op_alloc(1, sizeof *entry + size);

	entry->sweep = tree->sweeps;
	memcpy(entry->path, path, size);
	free(op_map_put(&tree->announced, id, entry));
}

const char *op_cgroup_tree_path(const struct op_cgroup_tree *tree, uint64_t id)
{
	const struct cgroup *found = op_map_get(&tree->by_inode[OP_V2], id);
	const struct announced *announced = op_map_get(&tree->announced, id);

	return found ? found->meter.name : announced ? announced->path : NULL;
}

static void cgroup_free(void *untyped)
{
	struct cgroup *cgroup = untyped;

	free(cgroup->meter.name);
	free(cgroup->folder);
	free(cgroup);
}

/*
 * A cgroup that an earlier walk did not find is new, so all that it has counted is of this sweep.
 */
static bool add(struct pass *pass, uint64_t inode, const char *path)
{
	struct op_cgroup_tree *tree = pass->tree;
	struct op_map *known = &tree->by_inode[pass->reading.hierarchy];
	struct cgroup *cgroup = op_map_get(known, inode);

	if (!cgroup && known->len >= MOST_CGROUPS) {
		tree->is_full = true;
		return false;
	}
	if (!cgroup) {
		cgroup = OP_NEW(struct cgroup);
		*cgroup = (struct cgroup){
			{ OP_OF_CGROUP,
			  .has_reading = tree->was_walked && !tree->is_full ? UINT64_MAX : 0 },
			.inode = inode,
			.active = tree->sweeps
		};
		op_map_put(known, inode, cgroup);
	}
	if (!op_same_text(cgroup->meter.name, path)) {
		free(cgroup->meter.name);
		free(cgroup->folder);
		cgroup->meter.name = op_strdup(path);
		cgroup->folder = op_format("%s%s", pass->top, path);
	}
	cgroup->walked = tree->sweeps;
	return true;
}

static void walk(struct pass *pass, const char *path, unsigned depth)
{
	OP_AUTO_FREE char *folder = op_format("%s%s%s", pass->host->root, pass->top, path);
	DIR *dir = depth < MOST_DEPTH ? opendir(folder) : NULL;
	struct stat info;

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, "..") || fstatat(dirfd(dir), entry->d_name, &info, 0))
			continue;
		OP_AUTO_FREE char *below = op_format("%s/%s", path, entry->d_name);

		/* A directory has two links, and one more for each directory in it. */
		if (add(pass, info.st_ino, below) && info.st_nlink != 2)
			walk(pass, below, depth + 1);
	}
	if (dir)
		closedir(dir);
	else if (depth < MOST_DEPTH && errno != ENOENT)
		pass->has_failed = true;
}

static bool read_or_remove(void *untyped, void *context)
{
	struct cgroup *cgroup = untyped;
	struct pass *pass = context;
	uint64_t sweep = pass->tree->sweeps;
	bool is_its_turn = (sweep + cgroup->inode) % IDLE_SWEEPS == 0;
	enum op_cgroup_state state = OP_CGROUP_GONE;

	pass->reading.folder = cgroup->folder;
	pass->reading.meter = &cgroup->meter;
	if (!pass->has_walked || pass->has_failed || cgroup->walked == sweep)
		state = op_read_cgroup(pass->host, &pass->reading,
				       is_its_turn || sweep - cgroup->active < IDLE_SWEEPS,
				       is_its_turn);
	if (state == OP_CGROUP_ACTIVE)
		cgroup->active = sweep;
	if (state == OP_CGROUP_GONE)
		cgroup_free(cgroup);
	return state == OP_CGROUP_GONE;
}

static bool forget_announced(void *entry, void *tree)
{
	bool is_old = ((struct announced *)entry)->sweep + ANNOUNCED_SWEEPS <
		      ((struct op_cgroup_tree *)tree)->sweeps;

	if (is_old)
		free(entry);
	return is_old;
}

static const char *top_of(struct op_host *host, enum op_hierarchy hierarchy)
{
	static const char *const tops[OP_HIERARCHIES] = {
		"/sys/fs/cgroup/cpuacct", "/sys/fs/cgroup/cpu", "/sys/fs/cgroup/memory",
		"/sys/fs/cgroup/blkio", "/sys/fs/cgroup/unified"
	};

	if (!op_host_read(host, "/sys/fs/cgroup/cgroup.controllers"))
		return tops[hierarchy];
	return hierarchy == OP_V2 ? "/sys/fs/cgroup" : NULL;
}

void op_cgroup_tree_read(struct op_cgroup_tree *tree, struct op_host *host,
			 const struct op_stacked_disks *stacked)
{
	bool is_whole = true;

	tree->sweeps++;
	for (enum op_hierarchy hierarchy = 0; hierarchy < OP_HIERARCHIES; hierarchy++) {
		struct pass pass = { tree,
				     host,
				     { hierarchy, .stacked = stacked },
				     tree->is_current ? NULL : top_of(host, hierarchy),
				     .has_walked = !tree->is_current };

		if (pass.top)
			walk(&pass, "", 0);
		op_map_sweep(&tree->by_inode[hierarchy], read_or_remove, &pass);
		is_whole &= !pass.has_failed;
	}
	tree->is_current = tree->was_walked = is_whole;
	op_map_sweep(&tree->announced, forget_announced, tree);
	if (tree->is_full)
		op_host_lacks(host, "some cgroups: there have been more than %d", MOST_CGROUPS);
}

static bool store(void *cgroup, void *sweep)
{
	op_meter_store(&((struct cgroup *)cgroup)->meter, sweep);
	return false;
}

void op_cgroup_tree_store(struct op_cgroup_tree *tree, struct op_sweep *sweep)
{
	for (enum op_hierarchy hierarchy = 0; hierarchy < OP_HIERARCHIES; hierarchy++)
		op_map_sweep(&tree->by_inode[hierarchy], store, sweep);
}

void op_cgroup_tree_deinit(struct op_cgroup_tree *tree)
{
	for (enum op_hierarchy hierarchy = 0; hierarchy < OP_HIERARCHIES; hierarchy++)
		op_map_destroy(&tree->by_inode[hierarchy], cgroup_free);
	op_map_destroy(&tree->announced, free);
	*tree = (struct op_cgroup_tree){ 0 };
}
