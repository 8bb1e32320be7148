#include "libdb/session.h"

#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define LONGEST_SET_NAME 200
#define DISPLACED ".displaced" /* The older previous set, while a recording may still fail. */
#define OTHER_DIRECTORY "choose another directory with --session-dir"

bool op_is_history_dir(const char *path)
{
	OP_AUTO_FREE char *ours = op_absolute_path(path);
	OP_AUTO_FREE char *history = op_absolute_path(OP_HISTORY_SESSION_DIR);

	return !strcmp(ours, history);
}

bool op_has_history_besides(const char *path)
{
	return !access(OP_HISTORY_SESSION_DIR, F_OK) && !op_is_history_dir(path);
}

struct op_error *op_hint_at_history(const char *path, struct op_error *err)
{
	return err && op_has_history_besides(path)
		       ? op_add_to_remedy(err, "for the service, give --history")
		       : err;
}

static struct op_error *explain_unreadable(const char *path)
{
	struct op_error *err = op_fail_errno("cannot read the session directory %s", path);

	if (op_is_history_dir(path))
		return op_remedy(
			err, err->errnum == EACCES
				     ? "run as root, or have root give your group to read-group "
				       "in " OP_SERVICE_CONFIG
				     : "the service records there: systemctl enable --now opscope");
	if (err->errnum == EACCES)
		return op_remedy(err, "run as root or as the user who recorded it, or have root "
				      "give your group to opctl --read-group");
	return op_remedy(err, "record with opctl --start or operf, or give --session-dir the "
			      "directory of a recording");
}

struct op_error *op_session_open(struct op_session *session, const char *path)
{
	session->path = op_absolute_path(path);
	session->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (session->dir < 0)
		return explain_unreadable(path);
	session->samples = op_open_dir(session->dir, "samples");
	if (session->samples < 0 && errno != ENOENT)
		return explain_unreadable(path);
	session->images = op_open_dir(session->dir, "images");
	return NULL;
}

/* Fails if the directory belongs to another user, or if other users can write to it. */
static struct op_error *check_private(int dir, const char *path)
{
	struct stat info;

	if (fstat(dir, &info))
		return op_fail_errno("cannot use %s", path);
	if (info.st_uid != geteuid() && info.st_uid != op_invoking_user())
		return op_remedy(op_fail("the session directory %s belongs to another user", path),
				 OTHER_DIRECTORY);
	/* An ordinary user's umask commonly lets the user's private group write. */
	const char *sudo_gid = getenv("SUDO_GID");
	bool own_group = info.st_uid && (info.st_gid == getegid() ||
					 (sudo_gid && info.st_gid == strtoul(sudo_gid, NULL, 10)));

	if (info.st_mode & (own_group ? S_IWOTH : S_IWOTH | S_IWGRP))
		return op_remedy(op_fail("other users can write to the session directory %s", path),
				 "run chmod go-w on it, or name a new directory inside it");
	return NULL;
}

static struct op_error *make_folder(int parent, const char *name, mode_t mode, int *dir)
{
	bool made = !mkdirat(parent, name, mode);

	if ((!made && errno != EEXIST) || (*dir = op_open_dir(parent, name)) < 0 ||
	    (made && fchmod(*dir, mode)))
		return op_fail_errno("cannot create %s", name);
	return NULL;
}

static struct op_error *create(struct op_session *session, const char *path)
{
	OP_TRY(op_make_dirs(path, 0700));
	session->path = op_absolute_path(path);
	session->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (session->dir < 0 || faccessat(session->dir, ".", W_OK, AT_EACCESS))
		return op_remedy(op_fail_errno("cannot write to the session directory %s", path),
				 "if sudo made it, use sudo again; or " OTHER_DIRECTORY);
	OP_TRY(check_private(session->dir, path));
	OP_TRY(op_wrap(make_folder(session->dir, "samples", 0700, &session->samples), "%s", path));
	OP_TRY(op_wrap(make_folder(session->dir, "images", 0700, &session->images), "%s", path));
	OP_TRY(check_private(session->samples, path));
	return check_private(session->images, path);
}

struct op_error *op_session_create(struct op_session *session, const char *path)
{
	struct op_error *err =
		*path ? create(session, path) : op_fail("the session directory's name is empty");

	session->readers = (struct op_readers){ OP_NOBODY, OP_NOBODY };
	return err && !err->remedy ? op_remedy(err, OTHER_DIRECTORY) : err;
}

void op_session_close(struct op_session *session)
{
	op_close_at(&session->dir);
	op_close_at(&session->samples);
	op_close_at(&session->images);
	op_close_at(&session->lock);
	free(session->path);
	session->path = NULL;
}

struct op_error *op_session_share(struct op_session *session, struct op_readers readers)
{
	struct stat info;

	session->readers = readers;
	/* A directory that others can enter was made so by the user, and stays as it is. */
	if (fstat(session->dir, &info) ||
	    (!(info.st_mode & S_IXOTH) && !op_grant(session->dir, readers, 7, 5)) ||
	    !op_grant(session->samples, readers, 7, 5) || !op_grant(session->images, readers, 7, 5))
		return op_remedy(op_fail_errno("cannot set the permissions of %s", session->path),
				 OTHER_DIRECTORY);
	return NULL;
}

struct op_error *op_session_share_with_invoker(struct op_session *session)
{
	uint32_t user = op_invoking_user();

	return user == OP_NOBODY
		       ? NULL
		       : op_session_share(session, (struct op_readers){ user, OP_NOBODY });
}

struct op_error *op_session_share_file(const struct op_session *session, const char *name)
{
	OP_AUTO_CLOSE int fd = openat(session->dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat info;

	if (fd < 0 && errno == ENOENT)
		return NULL;
	if (fd < 0 || fstat(fd, &info))
		return op_fail_errno("cannot open %s/%s", session->path, name);
	if (info.st_nlink != 1 || !(S_ISREG(info.st_mode) || S_ISSOCK(info.st_mode)))
		return op_remedy(
			op_fail("%s/%s is a link or no ordinary file", session->path, name),
			"remove it");
	if (!op_grant(fd, session->readers, 6, S_ISSOCK(info.st_mode) ? 6 : 4))
		return op_fail_errno("cannot set the permissions of %s/%s", session->path, name);
	return NULL;
}

static int holder_of(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };

	if (fd < 0 || fcntl(fd, F_GETLK, &lock) || lock.l_type == F_UNLCK)
		return 0;
	return lock.l_pid ? lock.l_pid : -1; /* The kernel gives 0 for another PID namespace. */
}

struct op_error *op_session_lock(struct op_session *session)
{
	OP_AUTO_CLOSE int fd = openat(session->dir, OP_LOCK_FILE,
				      O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	OP_AUTO_FREE char *pid = op_format("%d\n", getpid());
	struct stat info;

	if (fd < 0 || fstat(fd, &info))
		return op_remedy(op_fail_errno("cannot open %s/" OP_LOCK_FILE, session->path),
				 OTHER_DIRECTORY);
	if (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK })) {
		return op_remedy(op_fail_as(EBUSY, "process %d is already recording in %s",
					    holder_of(fd), session->path),
				 "end that recording first, or " OTHER_DIRECTORY);
	}
	/* The PID is written for scripts. Only the lock counts, so a stale file does no harm. */
	if (info.st_nlink == 1 && !ftruncate(fd, 0))
		op_write_all(fd, pid, strlen(pid));
	session->lock = op_take_fd(&fd);
	return NULL;
}

int op_session_lock_holder(const struct op_session *session)
{
	OP_AUTO_CLOSE int fd = op_open_regular(session->dir, OP_LOCK_FILE, O_NOFOLLOW);

	return holder_of(fd);
}

bool op_session_is_orphaned(const struct op_session *session)
{
	struct stat info;

	return !fstat(session->lock, &info) && !info.st_nlink;
}

static struct op_error *repair_folder(const struct op_session *session, const char *name, int fd,
				      const char *loss)
{
	if (op_is_at(session->dir, name, fd))
		return NULL;
	OP_AUTO_CLOSE int fresh = -1;

	OP_TRY(make_folder(session->dir, name, 0700, &fresh));
	OP_TRY(check_private(fresh, session->path));
	if (!op_grant(fresh, session->readers, 7, 5) || dup3(fresh, fd, O_CLOEXEC) < 0)
		return op_fail_errno("cannot use %s", name);
	fsync(session->dir);
	op_note(session->repairs, "the folder '%s' was removed, and has been made again; %s", name,
		loss);
	return NULL;
}

struct op_error *op_session_repair(const struct op_session *session)
{
	if (op_session_is_orphaned(session))
		return NULL;
	struct op_error *err =
		repair_folder(session, "samples", session->samples,
			      "any sealed segments and saved sessions in it are lost");
	struct op_error *later =
		repair_folder(session, "images", session->images,
			      "programs that are gone or changed have lost their names");

	if (err)
		op_error_free(later);
	return err ? err : later;
}

void op_session_reopen(struct op_session *session)
{
	op_close_at(&session->samples);
	op_close_at(&session->images);
	session->samples = op_open_dir(session->dir, "samples");
	session->images = op_open_dir(session->dir, "images");
}

struct op_error *op_session_make_set(const struct op_session *session, const char *set, int *dir)
{
	OP_TRY(op_wrap(make_folder(session->samples, set, 0755, dir), "%s/samples", session->path));
	OP_AUTO_FREE char *path = op_format("%s/samples/%s", session->path, set);

	OP_TRY(check_private(*dir, path));
	return fsync(session->samples) ? op_fail_errno("cannot sync %s/samples", session->path)
				       : NULL;
}

static struct op_error *rename_set(const struct op_session *session, const char *from,
				   const char *to)
{
	return op_rename_durably(session->samples, from, to) || errno == ENOENT
		       ? NULL
		       : op_remedy(
				 op_fail_errno("cannot rename %s/samples/%s", session->path, from),
				 "nothing was changed; make that disk writable, and free some "
				 "space there");
}

struct op_error *op_session_remove_set(const struct op_session *session, const char *set)
{
	struct op_error *err =
		op_wrap(op_remove_at_once(session->samples, set), "%s/samples", session->path);

	if (!err || !faccessat(session->samples, set, F_OK, AT_SYMLINK_NOFOLLOW) || errno != ENOENT)
		return err;
	/* The set is gone, and only its files are left in the trash. */
	op_note(session->repairs,
		"warning: the samples were removed, but their space is not free yet: %s",
		err->message);
	op_error_free(err);
	return NULL;
}

static bool has_samples(const struct op_session *session, const char *set)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	OP_AUTO_CLOSE int dir = openat(session->samples, set, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat info;

	/* A recording on a full disk leaves an empty journal. */
	op_failed(op_list_dir(dir, ".", &names));
	OP_EACH (name, names)
		if (fstatat(dir, *name, &info, AT_SYMLINK_NOFOLLOW) || !S_ISREG(info.st_mode) ||
		    info.st_size)
			return true;
	return false;
}

struct op_error *op_session_check_new_name(const struct op_session *session, const char *name)
{
	if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > LONGEST_SET_NAME ||
	    !strcmp(name, OP_CURRENT))
		return op_remedy(op_fail("'%s' cannot name a saved session", name),
				 "use up to %d bytes with no slash and no leading dot, other than "
				 "'" OP_CURRENT "'",
				 LONGEST_SET_NAME);
	if (!faccessat(session->samples, name, F_OK, AT_SYMLINK_NOFOLLOW))
		return op_remedy(op_fail("a session named '%s' already exists", name),
				 "choose another name, or remove %s/samples/%s", session->path,
				 name);
	return NULL;
}

struct op_error *op_session_save(const struct op_session *session, const char *name, bool *saved)
{
	OP_TRY(op_session_check_new_name(session, name));
	*saved = has_samples(session, OP_CURRENT);
	return *saved ? rename_set(session, OP_CURRENT, name) : NULL;
}

static struct op_error *unhide_previous(const struct op_session *session)
{
	return rename_set(session, DISPLACED, OP_PREVIOUS);
}

struct op_error *op_session_displace(const struct op_session *session, bool *has_moved)
{
	*has_moved = false;
	if (!has_samples(session, OP_CURRENT))
		return NULL;
	OP_TRY(op_session_remove_set(session, DISPLACED));
	OP_TRY(rename_set(session, OP_PREVIOUS, DISPLACED));
	struct op_error *err = rename_set(session, OP_CURRENT, OP_PREVIOUS);

	if (err)
		op_failed(unhide_previous(session));
	*has_moved = !err;
	return err;
}

struct op_error *op_session_restore(const struct op_session *session, bool has_moved)
{
	OP_TRY(op_remove_tree(session->samples, OP_CURRENT));
	if (!has_moved)
		return NULL;
	OP_TRY(rename_set(session, OP_PREVIOUS, OP_CURRENT));
	return unhide_previous(session);
}

struct op_error *op_session_settle(const struct op_session *session, bool has_moved)
{
	if (has_moved && !has_samples(session, OP_CURRENT))
		return op_session_restore(session, true);
	/* No reader looks at the hidden set, so it need not go in one step. */
	return op_wrap(op_remove_tree(session->samples, DISPLACED), "%s/samples", session->path);
}

struct op_error *op_session_promote(const struct op_session *session, const char *set)
{
	bool has_moved;

	OP_TRY(op_session_displace(session, &has_moved));
	struct op_error *err = op_remove_tree(session->samples, OP_CURRENT);

	if (!err)
		err = rename_set(session, set, OP_CURRENT);
	op_failed(op_session_settle(session, has_moved));
	return err;
}

void op_session_list_sets(const struct op_session *session, struct op_list *names)
{
	OP_AUTO_LIST struct op_list all = { 0 };

	op_failed(op_list_dir(session->samples, ".", &all));
	OP_EACH (name, all)
		if (**name != '.' && has_samples(session, *name))
			op_list_add(names, *name);
}

/* An archive has no lock file, because no recorder has ever written to it. */
bool op_session_is_archive(const struct op_session *session)
{
	return op_ends_with(session->path, "/" OP_ARCHIVED_SESSION) && session->samples >= 0 &&
	       faccessat(session->dir, OP_LOCK_FILE, F_OK, 0) && errno == ENOENT;
}

bool op_session_is_archive_top(const struct op_session *session)
{
	return session->samples < 0 &&
	       !faccessat(session->dir, OP_ARCHIVED_SESSION "/samples", F_OK, 0);
}

bool op_looks_like_session(const char *path)
{
	OP_AUTO_CLOSE int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return dir >= 0 && !faccessat(dir, "samples", F_OK, 0) &&
	       !faccessat(dir, OP_LOCK_FILE, F_OK, 0);
}
