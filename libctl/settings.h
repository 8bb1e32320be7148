/*
 * How to record. opctl stores the settings in the session's "config" file, as lines of KEY=VALUE
 * whose keys are its own flags, and the daemon reads them when it starts. The service's are in a
 * file of the same form that people edit.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#define OP_CONFIG_FILE "config"

enum op_setting {
	OP_SET_EVENT,
	OP_SET_FREQUENCY,
	OP_SET_SEPARATE,
	OP_SET_CALLGRAPH,
	OP_SET_UNWIND,
	OP_SET_STACK_SIZE,
	OP_SET_IMAGE,
	OP_SET_VMLINUX,
	OP_SET_KERNEL_RANGE,
	OP_SET_BUFFER_SIZE,
	OP_SET_BUFFER_WATERSHED,
	OP_SET_CPU_BUFFER_SIZE,
	OP_SET_READ_GROUP,
	OP_SET_READ_USER,
	OP_SET_WINDOW,
	OP_SET_MAX_SIZE,
	OP_SET_RETAIN,
	OP_SET_PRECISE,
	OP_SET_DATA_ADDRESSES,
	OP_SET_BRANCHES,
	OP_SETTING_COUNT,
};

/* Each value as text, owned, or NULL if unset. libcli/setup.h gives them their meaning. */
struct op_settings {
	char *values[OP_SETTING_COUNT];
	unsigned lines[OP_SETTING_COUNT]; /* of the file that each came from, or 0 */
};

const char *op_setting_key(enum op_setting setting);
void op_settings_set(struct op_settings *settings, enum op_setting setting, const char *value);
/* Whether a value that someone typed stands for the setting's default. */
bool op_setting_is_default(enum op_setting setting, const char *value);
/* In a file that is `by_hand`, a value may be in quotes, and may have a comment after it. */
struct op_error *op_settings_parse(struct op_settings *settings, char *text, bool by_hand);
/* With the service's defaults for what the file leaves out. A missing file is no error. */
struct op_error *op_settings_load_service(struct op_settings *settings, const char *path);
/* A missing file is no error. */
struct op_error *op_settings_load(struct op_settings *settings, int session_dir);
struct op_error *op_settings_store(const struct op_settings *settings, int session_dir);
void op_settings_deinit(struct op_settings *settings);
