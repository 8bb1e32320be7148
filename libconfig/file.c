#include "libconfig/file.h"

#include "libconfig/syntax.h"
#include "libdb/session.h"
#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static struct op_error *read_settings(struct op_settings *settings, int dir, const char *path,
				      int open_flags, const char *name)
{
	OP_AUTO_CLOSE int fd = op_open_regular(dir, path, open_flags);
	OP_AUTO_FREE struct op_buffer text = { 0 };
	struct stat info;

	if (fd < 0)
		return errno == ENOENT ? NULL : op_fail_errno("cannot open it");
	if (open_flags & O_NOFOLLOW && (fstat(fd, &info) || info.st_nlink > 1))
		return op_fail("it is a hard link, and could be another program's file");
	OP_TRY(op_read_fd(fd, OP_MIB, &text));
	if (memchr(op_buffer_text(&text), 0, text.len))
		return op_fail("it is not UTF-8 text");
	return op_settings_from_text(settings, op_buffer_text(&text), name);
}

struct op_error *op_settings_load(struct op_settings *settings, int session_dir)
{
	const char *name = "the session's " OP_CONFIG_FILE " file";

	return op_remedy(
		op_wrap(read_settings(settings, session_dir, OP_CONFIG_FILE, O_NOFOLLOW, name),
			"%s", name),
		"correct the file, or remove it to get the defaults");
}

/*
 * As with systemd's own settings, drop-ins are read in the order of their names, whichever folder
 * they are in. Of several with one name only the first folder's counts, and a link to /dev/null
 * there turns the others off.
 */
void op_service_config_files(struct op_list *paths)
{
	static const char *const folders[] = { OP_SERVICE_CONFIG ".d", "/run/opscope.conf.d",
					       "/usr/local/lib/opscope.conf.d",
					       "/usr/lib/opscope.conf.d" };
	OP_AUTO_LIST struct op_list names = { 0 };

	if (!access(OP_SERVICE_CONFIG, F_OK))
		op_list_add(paths, OP_SERVICE_CONFIG);
	for (size_t i = 0; i < OP_LEN(folders); i++)
		op_failed(op_list_dir(AT_FDCWD, folders[i], &names));
	OP_EACH (name, names) {
		if (**name == '.' || !op_ends_with(*name, ".conf") ||
		    (name > names.at && !strcmp(name[-1], *name)))
			continue;
		for (size_t i = 0; i < OP_LEN(folders); i++) {
			OP_AUTO_FREE char *path = op_format("%s/%s", folders[i], *name);
			struct stat info;

			if (stat(path, &info))
				continue;
			if (!S_ISCHR(info.st_mode))
				op_list_add(paths, path);
			break;
		}
	}
}

struct op_error *op_settings_load_files(struct op_settings *settings, const struct op_list *paths)
{
	OP_EACH (path, *paths)
		OP_TRY(op_remedy(
			op_wrap(read_settings(settings, AT_FDCWD, *path, 0, *path), "%s", *path),
			"correct the file; its keys are the settings that opctl --help lists"));
	if (!settings->values[OP_SET_PRESET])
		op_settings_set(settings, OP_SET_PRESET, op_preset_names[OP_PRESET_SERVICE]);
	return NULL;
}

struct op_error *op_settings_load_service(struct op_settings *settings)
{
	OP_AUTO_LIST struct op_list paths = { 0 };

	op_service_config_files(&paths);
	return op_settings_load_files(settings, &paths);
}

static bool is_stored(const struct op_settings *settings, int session_dir)
{
	OP_AUTO(op_settings_deinit) struct op_settings stored = { 0 };

	return !faccessat(session_dir, OP_CONFIG_FILE, F_OK, 0) &&
	       !op_failed(op_settings_load(&stored, session_dir)) &&
	       op_settings_equal(&stored, settings);
}

struct op_error *op_settings_store(const struct op_settings *settings, int session_dir)
{
	/* Skipping the write keeps the user's comments, and lets a daemon start on a full disk. */
	if (is_stored(settings, session_dir))
		return NULL;
	OP_AUTO_FREE char *temporary = op_format("." OP_CONFIG_FILE ".%d", getpid());
	OP_AUTO_FREE char *text = op_settings_to_text(settings);

	unlinkat(session_dir, temporary, 0);

	OP_AUTO_CLOSE int fd =
		openat(session_dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && op_write_all(fd, text, strlen(text)) && !fsync(fd) &&
	    !renameat(session_dir, temporary, session_dir, OP_CONFIG_FILE))
		return NULL;
	struct op_error *err = op_fail_errno("cannot store the settings");

	unlinkat(session_dir, temporary, 0);
	return op_remedy(err, "free some space, or choose another --session-dir");
}
