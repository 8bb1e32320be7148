#include "libctl/settings.h"

#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *const keys[OP_SETTING_COUNT] = {
	[OP_SET_EVENT] = "event",
	[OP_SET_FREQUENCY] = "frequency",
	[OP_SET_SEPARATE] = "separate",
	[OP_SET_CALLGRAPH] = "callgraph",
	[OP_SET_UNWIND] = "unwind",
	[OP_SET_STACK_SIZE] = "stack-size",
	[OP_SET_IMAGE] = "image",
	[OP_SET_VMLINUX] = "vmlinux",
	[OP_SET_KERNEL_RANGE] = "kernel-range",
	[OP_SET_BUFFER_SIZE] = "buffer-size",
	[OP_SET_BUFFER_WATERSHED] = "buffer-watershed",
	[OP_SET_CPU_BUFFER_SIZE] = "cpu-buffer-size",
	[OP_SET_READ_GROUP] = "read-group",
	[OP_SET_READ_USER] = "read-user",
};

const char *op_setting_key(enum op_setting setting)
{
	return keys[setting];
}

void op_settings_set(struct op_settings *settings, enum op_setting setting, const char *value)
{
	char *copy = op_strdup(value);

	free(settings->values[setting]);
	settings->values[setting] = copy;
}

static struct op_error *parse_line(struct op_settings *settings, char *line)
{
	char *equals = strchr(line, '=');

	if (!equals)
		return op_fail("'%s' is not KEY=VALUE", line);
	*equals = '\0';

	const char *key = op_trim(line), *value = op_trim(equals + 1);

	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++) {
		if (!strcasecmp(key, keys[i])) {
			op_settings_set(settings, i, *value ? value : NULL);
			return NULL;
		}
	}
	return op_fail("unknown key '%s'", key);
}

struct op_error *op_settings_parse(struct op_settings *settings, char *text)
{
	unsigned number = 0;

	if (op_starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	for (char *line; (line = op_next_line(&text));) {
		line = op_trim(line);
		number++;
		if (*line && *line != '#')
			OP_TRY(op_wrap(parse_line(settings, line), "line %u", number));
	}
	return NULL;
}

struct op_error *op_settings_load(struct op_settings *settings, int session_dir)
{
	OP_AUTO_CLOSE int fd = op_open_regular(session_dir, OP_CONFIG_FILE, O_NOFOLLOW);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	if (fd < 0 && errno == ENOENT)
		return NULL;
	struct op_error *err =
		fd < 0 ? op_fail_errno("cannot open it") : op_read_fd(fd, OP_MIB, &text);

	if (!err && memchr(op_buffer_text(&text), 0, text.len))
		err = op_fail("it is not UTF-8 text");
	if (!err)
		err = op_settings_parse(settings, op_buffer_text(&text));
	return op_remedy(op_wrap(err, "the session's " OP_CONFIG_FILE " file"),
			 "correct the file, or remove it to get the defaults");
}

struct op_error *op_settings_store(const struct op_settings *settings, int session_dir)
{
	OP_AUTO_FREE char *aside = op_format("." OP_CONFIG_FILE ".%d", getpid());
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_put_format(&text, "# Written by opctl. The daemon reads this when it starts.\n");
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++)
		if (settings->values[i])
			op_put_format(&text, "%s=%s\n", keys[i], settings->values[i]);
	unlinkat(session_dir, aside, 0);

	OP_AUTO_CLOSE int fd =
		openat(session_dir, aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && op_write_all(fd, text.at, text.len) && !fsync(fd) &&
	    !renameat(session_dir, aside, session_dir, OP_CONFIG_FILE))
		return NULL;
	struct op_error *err = op_fail_errno("cannot store the settings");

	unlinkat(session_dir, aside, 0);
	return op_remedy(err, "free some space, or choose another --session-dir");
}

void op_settings_deinit(struct op_settings *settings)
{
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++)
		op_settings_set(settings, i, NULL);
}
