/*
 * The settings that a user has given, as text, and their parsing into a `struct op_config`.
 *
 * The text is kept because opctl stores it and --status shows it. It is parsed in a separate step,
 * so that a flag or a later line of a file can replace a bad value.
 */
#pragma once

#include "libconfig/table.h"

/* A zeroed struct has no setting set. */
struct op_settings {
	char *values[OP_SETTING_COUNT];	 /* Owned; NULL if the setting is unset. */
	char *origins[OP_SETTING_COUNT]; /* Owned; "FILE: line N", or NULL if not from a file. */
};

/* Copies `value`, without checking it. NULL unsets the setting. */
void op_settings_set(struct op_settings *settings, enum op_setting_id id, const char *value);
/* The caller owns the copy. */
struct op_settings op_settings_copy(const struct op_settings *settings);
void op_settings_deinit(struct op_settings *settings);

/* The user's text for a setting, or else the preset's; NULL if the default applies. Borrowed. */
const char *op_settings_value(const struct op_settings *settings, enum op_setting_id id);
/* Whether a typed value asks for the default: "default" does, and for most settings "none". */
bool op_setting_asks_default(enum op_setting_id id, const char *value);
/* Whether both have the same text for every setting. */
bool op_settings_equal(const struct op_settings *a, const struct op_settings *b);
/*
 * Whether a daemon that runs with one of these must reload to get the other. opctl applies a
 * few settings at once, but never to the service.
 */
bool op_settings_need_reload(const struct op_settings *a, const struct op_settings *b,
			     bool is_service);

/*
 * Parses every setting into a zeroed `config`, which the caller releases even after an error. An
 * error names the line of a value that came from a file.
 */
struct op_error *op_config_parse(struct op_config *config, const struct op_settings *settings);
/* The same for one setting. The other fields stay as they are. */
struct op_error *op_config_parse_one(struct op_config *config, const struct op_settings *settings,
				     enum op_setting_id id);
void op_config_deinit(struct op_config *config);

/* The address of a setting's field. */
static inline void *op_config_field(struct op_config *config, enum op_setting_id id)
{
	return (char *)config + op_setting_table[id].offset;
}
