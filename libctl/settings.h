/*
 * How to record. opctl stores the settings in the session's "config" file, as lines of KEY=VALUE
 * whose keys are its own flags, and the daemon reads them when it starts.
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
	OP_SETTING_COUNT,
};

/* Each value as text, owned, or NULL if unset. libcli/setup.h gives them their meaning. */
struct op_settings {
	char *values[OP_SETTING_COUNT];
};

const char *op_setting_key(enum op_setting setting);
void op_settings_set(struct op_settings *settings, enum op_setting setting, const char *value);
struct op_error *op_settings_parse(struct op_settings *settings, char *text);
/* A missing file is no error. */
struct op_error *op_settings_load(struct op_settings *settings, int session_dir);
struct op_error *op_settings_store(const struct op_settings *settings, int session_dir);
void op_settings_deinit(struct op_settings *settings);
