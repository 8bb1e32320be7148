#include "libimage/file/owner_access.h"

#include "libutil/file.h"

#include <grp.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/posix_acl.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OWN_DIRECTORY "/proc/self/cwd/"
#define MOST_LINKS 40
#define MOST_GROUPS 65536
#define NO_GROUP 65534 /* The group of a user who has no account here. */

struct user {
	uint32_t uid;
	OP_VEC(gid_t) groups; /* The first is the primary group. */
};

/* A path that is being resolved, one name at a time, so that every link on the way is seen. */
struct walk {
	const struct user *user; /* Permissions are worked out for this user, unless it is NULL. */
	OP_VEC(int) folders;	 /* O_PATH descriptors, from the top down to the current folder. */
	struct op_buffer path;	 /* The path of the last folder, and in the end that of the file. */
	OP_VEC(uint32_t) link_owners;
	struct stat file;
};

static struct user find_user(uint32_t uid)
{
	const struct passwd *account = getpwuid(uid);
	struct user user = { .uid = uid };
	int count = MOST_GROUPS;

	OP_RESERVE(user.groups, MOST_GROUPS);
	user.groups.at[0] = account ? account->pw_gid : NO_GROUP;
	user.groups.len = account && getgrouplist(account->pw_name, account->pw_gid, user.groups.at,
						  &count) > 0
				  ? (size_t)count
				  : 1;
	return user;
}

static bool is_member(const struct user *user, uint32_t gid)
{
	OP_EACH (group, user->groups)
		if (*group == gid)
			return true;
	return false;
}

/* Applies an access control list to a user who does not own the file, as acl(5) describes. */
static bool list_permits(const struct user *user, const struct stat *info, struct op_cursor list,
			 unsigned wanted)
{
	/* With a list, the group's bits of the mode are its mask. */
	bool passes_mask = info->st_mode >> 3 & wanted, has_group = false, group_permits = false;

	op_take(&list, 4); /* The version. */
	while (list.left >= 8) {
		uint16_t tag = op_take_u16(&list), bits = op_take_u16(&list);
		uint32_t id = op_take_u32(&list);

		if (tag == ACL_USER && id == user->uid)
			return passes_mask && bits & wanted;
		if ((tag == ACL_GROUP && is_member(user, id)) ||
		    (tag == ACL_GROUP_OBJ && is_member(user, info->st_gid))) {
			has_group = true;
			group_permits |= (bits & wanted) != 0;
		}
	}
	return has_group ? passes_mask && group_permits : info->st_mode & wanted;
}

/* `wanted` is ACL_READ or ACL_EXECUTE. A NULL user may do anything. */
static bool permits(const struct user *user, int fd, unsigned wanted)
{
	struct stat info;

	if (!user || fstat(fd, &info))
		return !user;
	if (info.st_uid == user->uid)
		return info.st_mode >> 6 & wanted;
	OP_AUTO_FREE char *path = op_format("/proc/self/fd/%d", fd);
	OP_AUTO_FREE void *list = op_resize(NULL, XATTR_SIZE_MAX, 1);
	ssize_t size = getxattr(path, "system.posix_acl_access", list, XATTR_SIZE_MAX);

	if (size > 0)
		return list_permits(user, &info, op_cursor_over(list, (size_t)size), wanted);
	return info.st_mode >> (is_member(user, info.st_gid) ? 3 : 0) & wanted;
}

static void walk_deinit(struct walk *walk)
{
	OP_EACH (folder, walk->folders)
		op_close_at(folder);
	free(walk->folders.at);
	free(walk->path.at);
	free(walk->link_owners.at);
}

/* Starts again at a folder, whose descriptor the walk takes over. */
static void start_at(struct walk *walk, int top, const char *path)
{
	while (walk->folders.len)
		op_close_at(&walk->folders.at[--walk->folders.len]);
	OP_PUSH(walk->folders, top);
	walk->path.len = 0;
	op_put_format(&walk->path, "%s", strcmp(path, "/") ? path : "");
}

/* `parent` is the result of opening "..". The walk takes it over only when it leaves its top. */
static void go_up(struct walk *walk, int *parent)
{
	op_close_at(&walk->folders.at[--walk->folders.len]);
	if (!walk->folders.len)
		OP_PUSH(walk->folders, op_take_fd(parent));
	while (walk->path.len && walk->path.at[--walk->path.len] != '/')
		;
}

/* Returns what is left to resolve once a link has been replaced by its target, or NULL. */
static char *follow_link(struct walk *walk, int link, const char *rest)
{
	char target[PATH_MAX];
	ssize_t size = readlinkat(link, "", target, sizeof target);

	if (size <= 0 || walk->link_owners.len == MOST_LINKS)
		return NULL;
	OP_PUSH(walk->link_owners, walk->file.st_uid);
	if (*target == '/')
		start_at(walk, open("/", O_PATH | O_CLOEXEC), "");
	return op_format("%.*s/%s", (int)size, target, rest ? rest : "");
}

/* Opens the regular file at `path` under the walk's folder, or returns -1. */
static int walk_to(struct walk *walk, const char *path)
{
	OP_AUTO_FREE char *names = op_strdup(path);

	for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
		if (!*name)
			continue;
		int folder = walk->folders.at[walk->folders.len - 1];
		OP_AUTO_CLOSE int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		struct statfs fs;

		/* What a file in /proc holds, or where a link there leads, depends on who asks. */
		if (fd < 0 || !permits(walk->user, folder, ACL_EXECUTE) || fstat(fd, &walk->file) ||
		    fstatfs(fd, &fs) || fs.f_type == PROC_SUPER_MAGIC)
			return -1;
		if (!strcmp(name, "..")) {
			go_up(walk, &fd);
		} else if (S_ISLNK(walk->file.st_mode)) {
			rest = follow_link(walk, fd, rest);
			free(names);
			names = rest;
		} else if (!S_ISDIR(walk->file.st_mode)) {
			OP_AUTO_CLOSE int file = op_open_regular(folder, name, O_NOFOLLOW);

			op_put_format(&walk->path, "/%s", name);
			return file >= 0 && !(rest && rest[strspn(rest, "/")]) &&
					       !fstat(file, &walk->file) &&
					       permits(walk->user, file, ACL_READ)
				       ? op_take_fd(&file)
				       : -1;
		} else if (strcmp(name, ".") != 0) {
			op_put_format(&walk->path, "/%s", name);
			OP_PUSH(walk->folders, op_take_fd(&fd));
		}
	}
	return -1;
}

/*
 * Gives this thread alone a user's rights to files, and returns false if it cannot. The C library's
 * setgroups() would change every thread.
 */
static bool act_as(const struct user *user)
{
	if (syscall(SYS_setgroups, user->groups.len, user->groups.at))
		return false;
	setfsgid(user->groups.at[0]);
	setfsuid(user->uid);
	return (gid_t)setfsgid((gid_t)-1) == user->groups.at[0] &&
	       (uid_t)setfsuid((uid_t)-1) == user->uid;
}

static int walk_as(struct walk *walk, uint32_t uid, const char *path)
{
	struct user user = find_user(uid);
	OP_AUTO_FREE gid_t *own_groups = op_resize(NULL, MOST_GROUPS, sizeof *own_groups);
	int own_count = getgroups(MOST_GROUPS, own_groups), is_dumpable = prctl(PR_GET_DUMPABLE);

	walk->user = !geteuid() && act_as(&user) ? NULL : &user;
	int fd = walk_to(walk, path);

	if (!geteuid()) {
		setfsuid(0);
		setfsgid(getegid());
		syscall(SYS_setgroups, own_count, own_groups);
		prctl(PR_SET_DUMPABLE, is_dumpable); /* A change of identity clears this flag. */
	}
	walk->user = NULL;
	free(user.groups.at);
	return fd;
}

/* Tells whether a user could open, by this path, the file that `found` has led to. */
static bool could_read(uint32_t uid, const char *top, const char *path, const struct walk *found)
{
	if (!uid || uid == geteuid())
		return true;
	OP_AUTO(walk_deinit) struct walk walk = { 0 };

	start_at(&walk, open(top, O_PATH | O_CLOEXEC), "");
	OP_AUTO_CLOSE int fd = walk_as(&walk, uid, path);

	return fd >= 0 && walk.file.st_dev == found->file.st_dev &&
	       walk.file.st_ino == found->file.st_ino;
}

/* Returns the rest of a resolved path if it lies beneath `folder`, or else NULL. */
static const char *beneath(const char *folder, const char *resolved)
{
	OP_AUTO_FREE char *top = folder ? op_absolute_path(folder) : NULL;
	size_t length = top && strcmp(top, "/") != 0 ? strlen(top) : 0;

	return top && *top && !strncmp(top, resolved, length) && resolved[length] == '/'
		       ? resolved + length
		       : NULL;
}

static bool is_in_named_folder(const struct op_owner_access *access, const char *resolved)
{
	for (size_t i = 0; access->named_folders && i < access->named_folders->len; i++)
		if (beneath(access->named_folders->at[i], resolved))
			return true;
	return beneath(access->archive, resolved);
}

/* Returns true, and sets `*uid`, if one of the users who chose the path could not read the file. */
static bool find_objection(const struct op_owner_access *access, const char *top, const char *path,
			   struct walk *found, uint32_t *uid)
{
	const char *resolved = op_buffer_text(&found->path), *inside = beneath(top, resolved);

	if (is_in_named_folder(access, resolved) ||
	    (access->takes_own_files && *access->owners && found->file.st_uid == *access->owners))
		return false;
	/* Naming a folder waives the permissions of its ancestors only for the files inside it. */
	for (size_t i = 0; i < OP_MOST_OWNERS; i++)
		if (!could_read(*uid = access->owners[i], top, path, found) ||
		    (!inside && !could_read(*uid, "/", resolved, found)))
			return true;
	OP_EACH (owner, found->link_owners)
		if (!could_read(*uid = *owner, inside ? top : "/", inside ? inside : resolved,
				found))
			return true;
	return false;
}

int op_open_for_owner(const struct op_owner_access *access, const char *root, const char *path,
		      struct op_owner_verdict *verdict)
{
	/* Build systems such as Bazel record this prefix to mean the directory that they ran in. */
	if (!*root && op_starts_with(path, OWN_DIRECTORY))
		path += strlen(OWN_DIRECTORY);
	bool is_relative = !*root && *path != '/';
	OP_AUTO_FREE char *here = is_relative ? op_absolute_path(".") : NULL;
	OP_AUTO_FREE char *whole = op_format("%s/%s", here ? here : "", path);
	const char *top = *root ? root : "/";
	OP_AUTO_FREE char *top_path = op_absolute_path(top);
	OP_AUTO(walk_deinit) struct walk found = { 0 };

	*verdict = (struct op_owner_verdict){ 0 };
	start_at(&found, open(top, O_PATH | O_CLOEXEC), top_path);
	OP_AUTO_CLOSE int fd = walk_to(&found, whole);

	if (fd < 0)
		return -1;
	verdict->is_refused = find_objection(access, top, whole, &found, &verdict->refused_to);
	if (verdict->is_refused)
		return -1;
	verdict->resolved = op_strdup(op_buffer_text(&found.path));
	return op_take_fd(&fd);
}

char *op_describe_user(uint32_t uid)
{
	const struct passwd *account = getpwuid(uid);

	return account		   ? op_format("user %s", account->pw_name)
	       : uid == UINT32_MAX ? op_strdup("an unknown user")
				   : op_format("user %u", uid);
}
