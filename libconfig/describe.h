/* The settings as `opctl --status` shows them. Each row of the table says how it is shown. */
#pragma once

#include "libconfig/settings.h"

/* Adds lines such as "Call-graph depth: 16" to `lines`, for all settings but the limits. */
struct op_error *op_settings_describe(const struct op_settings *settings, struct op_list *lines);
/*
 * Parses the limits into a zeroed `config`, and describes them in the form "max-size 1.0 GB,
 * retain 14 d". The caller releases `config` and frees `*text`.
 */
struct op_error *op_settings_describe_limits(const struct op_settings *settings,
					     struct op_config *config, char **text);
