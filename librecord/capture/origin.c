#include "librecord/capture/origin.h"

#include "libutil/file.h"

#include <grp.h>
#include <pwd.h>
#include <sys/xattr.h>

#define MOST_GROUPS 1024
enum { MAY_READ = 4, MAY_SEARCH = 1 };

void op_audience_init(struct op_audience *audience, struct op_readers readers)
{
	const struct passwd *user = readers.uid == OP_NOBODY ? NULL : getpwuid(readers.uid);
	int count = MOST_GROUPS;

	*audience = (struct op_audience){ .readers = readers };
	OP_RESERVE(audience->groups, MOST_GROUPS);
	if (user && getgrouplist(user->pw_name, user->pw_gid, audience->groups.at, &count) > 0)
		audience->groups.len = (size_t)count;
}

/* Removes from `origin` each reader to whom the mode in `info` denies the `wanted` access. */
static void restrict_by_mode(const struct op_audience *audience, const struct stat *info,
			     unsigned wanted, struct op_origin *origin)
{
	bool owner = info->st_mode & wanted << 6, group = info->st_mode & wanted << 3,
	     others = info->st_mode & wanted;
	bool user_in_group = false;

	OP_EACH (gid, audience->groups)
		user_in_group |= *gid == info->st_gid;
	origin->public &= group && others;
	if (!(info->st_uid == origin->readers.uid ? owner : user_in_group ? group : others))
		origin->readers.uid = OP_NOBODY;
	if (!group || (info->st_gid != origin->readers.gid && !others))
		origin->readers.gid = OP_NOBODY;
}

/* Removes from `origin` each reader who cannot search some directory on `path`. */
static void restrict_by_directories(const struct op_audience *audience, int root, const char *path,
				    struct op_origin *origin)
{
	OP_AUTO_FREE char *folder = op_strdup(path);
	struct stat info;

	for (char *slash; (slash = strrchr(folder, '/')) && slash != folder;) {
		*slash = '\0';
		if (!fstatat(root, folder + (root != AT_FDCWD && *folder == '/'), &info,
			     AT_SYMLINK_NOFOLLOW) &&
		    S_ISDIR(info.st_mode))
			restrict_by_mode(audience, &info, MAY_SEARCH, origin);
	}
}

struct op_origin op_origin_of(const struct op_audience *audience, int root, const char *path,
			      int fd)
{
	OP_AUTO_FREE char *by_fd = op_format("/proc/self/fd/%d", fd);
	OP_AUTO_FREE char *own_path = realpath(by_fd, NULL);
	struct op_origin origin = { .public = true, .readers = audience->readers };
	struct stat info = { 0 };

	fstat(fd, &info);
	origin.owner_uid = info.st_uid;
	/*
	 * A memfd's mode means nothing, and an access control list may deny what the mode allows.
	 * In both cases only the owner's permissions are trusted.
	 */
	if (op_starts_with(path, "/memfd:") ||
	    getxattr(by_fd, "system.posix_acl_access", NULL, 0) > 0)
		info.st_mode &= S_IRWXU;
	restrict_by_mode(audience, &info, MAY_READ, &origin);
	restrict_by_directories(audience, root, path, &origin);
	/*
	 * For a process under chroot, the path from the recorder's own root counts too, if that
	 * path leads to the same file.
	 */
	struct stat by_own_path;

	if (own_path && strcmp(own_path, path) != 0 && !stat(own_path, &by_own_path) &&
	    by_own_path.st_ino == info.st_ino)
		restrict_by_directories(audience, AT_FDCWD, own_path, &origin);
	return origin;
}
