#include "libdb/images/draft.h"

#include "libdb/keeper.h"
#include "libutil/file.h"
#include "libutil/map.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define LEAVE_FREE (64 * OP_MIB)

struct op_error *op_draft_open(struct op_draft *draft, const struct op_session *session)
{
	uint64_t tag = op_mix((uint64_t)gettid(), op_now_ns());

	draft->session = session;
	snprintf(draft->name, sizeof draft->name, ".copying.%" PRIx64, tag);
	op_keeper_pin(session->keeper, draft->name);
	draft->fd =
		openat(session->images, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return draft->fd < 0 ? op_fail_errno("no copy could be made") : NULL;
}

struct op_error *op_draft_publish(struct op_draft *draft, const char *name, const char *suffix)
{
	OP_AUTO_FREE char *file = op_format("%s%s", name, suffix);
	int images_dir = draft->session->images;

	return fdatasync(draft->fd) || renameat(images_dir, draft->name, images_dir, file)
		       ? op_fail_errno("no copy could be made")
		       : NULL;
}

void op_draft_close(struct op_draft *draft)
{
	if (!draft->session)
		return;
	unlinkat(draft->session->images, draft->name, 0);
	op_keeper_unpin(draft->session->keeper, draft->name);
	op_close_at(&draft->fd);
	draft->session = NULL;
}

void op_set_readers(int fd, const struct op_origin *origin)
{
	if (origin->public)
		fchmod(fd, 0644);
	else
		op_grant_by_list(fd, origin->readers, 6, 4);
}

void op_widen_readers(const struct op_session *session, const char *file,
		      const struct op_origin *origin)
{
	OP_AUTO_CLOSE int fd = op_open_regular(session->images, file, O_NOFOLLOW);
	bool has_readers = origin->readers.uid != OP_NOBODY || origin->readers.gid != OP_NOBODY;
	struct stat info;

	if (fd >= 0 && !fstat(fd, &info) && !(info.st_mode & S_IROTH) &&
	    (origin->public || has_readers))
		op_set_readers(fd, origin);
}

bool op_reuse_kept(const struct op_session *session, const char *file,
		   const struct op_origin *origin)
{
	if (op_failed(op_kept_check(session->images, file)))
		return false;
	op_widen_readers(session, file, origin);
	return true;
}

struct op_error *op_check_disk(const struct op_session *session, uint64_t size)
{
	struct op_disk disk = op_disk_measure(session->images, (struct op_keep_free){ 0 });

	return disk.free >= size + OP_MIN(LEAVE_FREE, disk.size / 8)
		       ? NULL
		       : op_fail_as(ENOSPC, "the disk was too full for a copy");
}

struct op_error *op_check_unchanged(int fd, const struct stat *seen)
{
	struct stat now;

	return !fstat(fd, &now) && now.st_size == seen->st_size &&
			       op_timespec_ns(now.st_mtim) == op_timespec_ns(seen->st_mtim)
		       ? NULL
		       : op_fail_as(ESTALE, "the file was overwritten before it could be read");
}

struct op_error *op_check_original(const struct op_original *original, const char *name)
{
	struct stat now;

	OP_TRY(op_check_unchanged(original->fd, original->seen));
	/* A new ctime proves nothing, since unlinking the file changes it too. */
	if (original->is_just_identified && !fstat(original->fd, &now) &&
	    op_timespec_ns(now.st_ctim) == op_timespec_ns(original->seen->st_ctim))
		return NULL;
	struct op_error *err = op_kept_check_contents(original->fd, name);

	if (!err || err->errnum != EBADMSG)
		return err;
	op_error_free(err);
	return op_fail_as(ESTALE, "the file was overwritten before it could be read");
}
