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
	[OP_SET_WINDOW] = "window",
	[OP_SET_MAX_SIZE] = "max-size",
	[OP_SET_RETAIN] = "retain",
	[OP_SET_PRECISE] = "precise",
	[OP_SET_DATA_ADDRESSES] = "data-addresses",
	[OP_SET_BRANCHES] = "branches",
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

bool op_setting_is_default(enum op_setting setting, const char *value)
{
	bool takes_none = setting == OP_SET_SEPARATE || setting == OP_SET_MAX_SIZE ||
			  setting == OP_SET_RETAIN || setting == OP_SET_CALLGRAPH;

	return !strcasecmp(value, "default") || (!takes_none && !strcasecmp(value, "none"));
}

static char *strip_comment_and_quotes(char *value)
{
	char *end = *value && strchr("\"'", *value) ? strchr(value + 1, *value) : NULL;

	if (end) {
		*end = '\0';
		return op_trim(value + 1);
	}
	for (end = value; *end && !(*end == '#' && (end == value || strchr(" \t", end[-1])));)
		end++;
	*end = '\0';
	return op_trim(value);
}

static struct op_error *find_key(char *typed, enum op_setting *setting)
{
	OP_AUTO_FREE char *key = op_strdup(typed + strspn(typed, "-"));

	for (char *at; (at = strpbrk(key, "_ "));)
		*at = '-';
	*setting = 0;
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++)
		if (op_edit_distance(key, keys[i]) < op_edit_distance(key, keys[*setting]))
			*setting = i;
	if (!strcasecmp(key, keys[*setting]))
		return NULL;
	return op_edit_distance(key, keys[*setting]) <= 2
		       ? op_fail("unknown key '%s'; the nearest is '%s'", typed, keys[*setting])
		       : op_fail("unknown key '%s'", typed);
}

static struct op_error *parse_line(struct op_settings *settings, char *line, unsigned number,
				   bool by_hand)
{
	char *value = strchr(line, '=');
	enum op_setting setting;

	if (!value)
		return op_fail("'%s' is not KEY=VALUE", line);
	*value++ = '\0';
	OP_TRY(find_key(op_trim(line), &setting));
	value = by_hand ? strip_comment_and_quotes(op_trim(value)) : op_trim(value);
	op_settings_set(settings, setting,
			!*value || (by_hand && op_setting_is_default(setting, value)) ? NULL
										      : value);
	settings->lines[setting] = number;
	return NULL;
}

struct op_error *op_settings_parse(struct op_settings *settings, char *text, bool by_hand)
{
	unsigned number = 0;

	if (by_hand) /* opctl's own file may have any bytes in a path */
		text = op_tidy_typed_text(text);
	else if (op_starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	for (char *line; (line = op_next_line(&text));) {
		line = op_trim(line);
		number++;
		if (*line && *line != '#' && *line != ';')
			OP_TRY(op_wrap(parse_line(settings, line, number, by_hand), "line %u",
				       number));
	}
	return NULL;
}

static struct op_error *load(struct op_settings *settings, int dir, const char *path, bool by_hand)
{
	OP_AUTO_CLOSE int fd = op_open_regular(dir, path, by_hand ? 0 : O_NOFOLLOW);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	if (fd < 0)
		return errno == ENOENT ? NULL : op_fail_errno("cannot open it");
	OP_TRY(op_read_fd(fd, OP_MIB, &text));
	if (memchr(op_buffer_text(&text), 0, text.len))
		return op_fail("it is not UTF-8 text");
	return op_settings_parse(settings, op_buffer_text(&text), by_hand);
}

struct op_error *op_settings_load(struct op_settings *settings, int session_dir)
{
	return op_remedy(op_wrap(load(settings, session_dir, OP_CONFIG_FILE, false),
				 "the session's " OP_CONFIG_FILE " file"),
			 "correct the file, or remove it to get the defaults");
}

struct op_error *op_settings_load_service(struct op_settings *settings, const char *path)
{
	OP_TRY(op_remedy(op_wrap(load(settings, AT_FDCWD, path, true), "%s", path),
			 "correct the file; its keys are the settings that opctl --help lists"));
	if (!settings->values[OP_SET_FREQUENCY])
		op_settings_set(settings, OP_SET_FREQUENCY, "49");
	if (!settings->values[OP_SET_CALLGRAPH])
		op_settings_set(settings, OP_SET_CALLGRAPH, "256");
	return NULL;
}

struct op_error *op_settings_store(const struct op_settings *settings, int session_dir)
{
	OP_AUTO_FREE char *aside = op_format("." OP_CONFIG_FILE ".%d", getpid());
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_put_format(&text, "# Written by opctl. The daemon reads this when it starts.\n");
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++)
		if (settings->values[i])
			op_put_format(&text, "%s=%s\n", keys[i], settings->values[i]);
	OP_AUTO_FREE struct op_buffer stored = { 0 };

	/* So that a full disk does not keep the daemon from starting. */
	if (!op_failed(op_read_file(session_dir, OP_CONFIG_FILE, OP_MIB, &stored)) &&
	    !strcmp(op_buffer_text(&stored), op_buffer_text(&text)))
		return NULL;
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
