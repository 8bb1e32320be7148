#include "tools/opfdo/opfdo.h"

#include "libutil/file.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

/* The copy's path has only these, so that no shell reads it as syntax, however it is quoted. */
#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-"

struct op_error *check_output(const char *path, const struct op_binary *binary)
{
	OP_AUTO_FREE char *folder = op_format("%.*s.", (int)(op_base_name(path) - path), path);
	struct stat info, original;
	bool exists = !stat(path, &info) && !fstat(binary->file->fd, &original);

	if (exists && ((info.st_dev == original.st_dev && info.st_ino == original.st_ino) ||
		       !S_ISREG(info.st_mode)))
		return op_remedy(op_fail("%s is %s", path,
					 S_ISREG(info.st_mode)
						 ? "the original, which is never touched"
						 : "no regular file"),
				 "give another name");
	return access(folder, W_OK | X_OK)
		       ? op_remedy(op_fail_errno("cannot write %s", path),
				   "choose a directory that exists, and that you may write to")
		       : NULL;
}

struct op_error *install_bytes(struct op_cursor bytes, const char *path, mode_t mode)
{
	mode_t mask = umask(0);

	umask(mask);
	return op_remedy(op_replace_file(path, bytes, mode & ~mask),
			 "choose a directory that exists, has room, and that you may write to");
}

struct op_error *install_file(const char *from, const char *path, mode_t mode)
{
	struct op_elf_file *file = op_elf_file_open(op_open_regular(AT_FDCWD, from, 0), from);
	struct op_error *err = file ? install_bytes(file->bytes, path, mode)
				    : op_remedy(op_fail("BOLT wrote no ELF file"),
						"give --verbose to see what it said");

	op_elf_file_close(file);
	return err;
}

char *stage_file(const struct stage *stage, const char *name)
{
	return op_format("%s/%s", stage->dir, name);
}

/*
 * Makes `to` a directory of links to all that is in `from`, but for `inner`. One to the binary
 * leads to its copy.
 */
static bool mirror(const char *from, const char *to, const char *inner, const char *binary,
		   const char *copy)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	if (mkdir(to, 0755))
		return false;
	op_failed(op_list_dir(AT_FDCWD, *from ? from : "/", &names));
	OP_EACH (name, names) {
		OP_AUTO_FREE char *target = op_format("%s/%s", from, *name);
		OP_AUTO_FREE char *link = op_format("%s/%s", to, *name);

		OP_AUTO_FREE char *real = op_absolute_path(target);

		if (strcmp(*name, inner) != 0 &&
		    symlink(strcmp(real, binary) ? target : copy, link))
			return false;
	}
	return true;
}

/* Cuts the last part off an absolute path, and returns it. */
static const char *cut_last(char *path, const char *if_none)
{
	char *slash = strrchr(path, '/');

	if (!slash)
		return if_none;
	*slash = '\0';
	return slash + 1;
}

static char *made_plain(const char *name)
{
	char *plain = op_strdup(name);

	for (char *at = plain; *(at += strspn(at, PLAIN_LETTERS));)
		*at = '_';
	return plain;
}

struct op_error *stage_open(struct stage *stage, const struct op_binary *binary, const char *typed)
{
	const char *under = getenv("TMPDIR");
	OP_AUTO_FREE char *real = op_absolute_path(binary->info.path);
	OP_AUTO_FREE char *outer = op_strdup(real);

	cut_last(outer, "");
	OP_AUTO_FREE char *home = op_strdup(outer);
	OP_AUTO_FREE char *name = made_plain(op_base_name(typed));
	OP_AUTO_FREE char *folder = made_plain(cut_last(outer, "bin"));
	OP_AUTO_FREE char *dir = op_format(
		"%s/opfdo.XXXXXX",
		under && *under == '/' && !under[strspn(under, PLAIN_LETTERS)] ? under : "/tmp");

	if (!mkdtemp(dir))
		return op_remedy(op_fail_errno("cannot create %s", dir),
				 "set TMPDIR to a directory that you may write to");
	stage->dir = op_strdup(dir);
	stage->path = op_format("%s/run/%s/%s", dir, folder, name);

	OP_AUTO_FREE char *top = stage_file(stage, "run");
	OP_AUTO_FREE char *beside = op_format("%s/%s", top, folder);
	OP_AUTO_FREE char *original = stage_file(stage, "original");

	if (!mirror(outer, top, folder, real, stage->path) ||
	    !mirror(home, beside, name, real, stage->path))
		return op_remedy(op_fail_errno("cannot fill %s", dir),
				 "set TMPDIR to a directory that has room");
	return install_bytes(binary->file->bytes, original, 0755);
}

void stage_close(struct stage *stage)
{
	if (stage->dir)
		op_failed(op_remove_tree(AT_FDCWD, stage->dir));
	free(stage->dir);
	free(stage->path);
}

static char *substitute(const char *command, const char *path)
{
	struct op_buffer out = { 0 };

	for (const char *mark; (mark = strstr(command, "{}")); command = mark + 2)
		op_put_format(&out, "%.*s%s", (int)(mark - command), command, path);
	op_put_format(&out, "%s", command);
	return op_buffer_text(&out);
}

struct op_error *stage_run(const struct stage *stage, const char *candidate, const char *command,
			   const char *const *prefix, struct op_run *run)
{
	OP_AUTO_FREE char *file = stage_file(stage, candidate);
	OP_AUTO_FREE char *script = substitute(command, stage->path);
	OP_AUTO_FREE OP_VEC(const char *) argv = { 0 };
	OP_AUTO_CLOSE int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	const char *const shell[] = { "/bin/sh", "-c", script, NULL };
	char event[sizeof(struct inotify_event)];

	if ((unlink(stage->path) && errno != ENOENT) || link(file, stage->path))
		return op_fail_errno("cannot make %s", stage->path);
	bool is_watched = inotify_add_watch(watch, file, IN_OPEN | IN_ONESHOT) >= 0;

	for (; prefix && *prefix; prefix++)
		OP_PUSH(argv, *prefix);
	for (size_t i = 0; i < OP_LEN(shell); i++)
		OP_PUSH(argv, shell[i]);
	run->argv = argv.at;
	struct op_error *err = op_run(run);

	run->argv = NULL;
	if (err || !is_watched || read(watch, event, sizeof event) > 0)
		return err;
	return op_remedy(op_explain_run(run, "it never ran the binary, and"),
			 "mend the command, and write {} where it runs the binary");
}
