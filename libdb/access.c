#include "libdb/access.h"

#include "libutil/text.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"

static void put_entry(struct op_buffer *list, unsigned tag, unsigned bits, uint32_t id)
{
	op_put_uint(list, tag, 2);
	op_put_uint(list, bits, 2);
	op_put_uint(list, id, 4);
}

bool op_grant_by_list(int fd, struct op_readers readers, unsigned owner_bits, unsigned reader_bits)
{
	OP_AUTO_FREE char *path = op_format("/proc/self/fd/%d", fd);
	OP_AUTO_FREE struct op_buffer list = { 0 };

	if (readers.uid == OP_NOBODY && readers.gid == OP_NOBODY) {
		removexattr(path, ACCESS_LIST);
		return !chmod(path, owner_bits << 6);
	}
	op_put_uint(&list, POSIX_ACL_XATTR_VERSION, 4);
	put_entry(&list, ACL_USER_OBJ, owner_bits, OP_NOBODY);
	if (readers.uid != OP_NOBODY)
		put_entry(&list, ACL_USER, reader_bits, readers.uid);
	put_entry(&list, ACL_GROUP_OBJ, 0, OP_NOBODY);
	if (readers.gid != OP_NOBODY)
		put_entry(&list, ACL_GROUP, reader_bits, readers.gid);
	put_entry(&list, ACL_MASK, reader_bits, OP_NOBODY);
	put_entry(&list, ACL_OTHER, 0, OP_NOBODY);
	return !setxattr(path, ACCESS_LIST, list.at, list.len, 0);
}

bool op_grant(int fd, struct op_readers readers, unsigned owner_bits, unsigned reader_bits)
{
	if (op_grant_by_list(fd, readers, owner_bits, reader_bits))
		return true;
	if (errno != EOPNOTSUPP)
		return false;
	OP_AUTO_FREE char *path = op_format("/proc/self/fd/%d", fd);

	return !chown(path, readers.uid, readers.gid) &&
	       !chmod(path, owner_bits << 6 | (readers.gid == OP_NOBODY ? 0 : reader_bits << 3));
}

void op_grant_alike(int fd, int model)
{
	uint8_t list[256];
	ssize_t size = fgetxattr(model, ACCESS_LIST, list, sizeof list);
	struct stat info;

	if (size > 0)
		fsetxattr(fd, ACCESS_LIST, list, (size_t)size, 0);
	else if (!fstat(model, &info) && info.st_mode & S_IROTH)
		fchmod(fd, 0644);
}

uint32_t op_invoking_user(void)
{
	const char *sudo_uid = getenv("SUDO_UID"), *doas_user = getenv("DOAS_USER");
	const struct passwd *user = doas_user ? getpwnam(doas_user) : NULL;
	uint64_t uid = user ? user->pw_uid : 0;

	if (sudo_uid && !op_parse_u64(sudo_uid, &uid))
		return OP_NOBODY;
	return geteuid() || !uid || uid > OP_NOBODY ? OP_NOBODY : (uint32_t)uid;
}
