/*
 * A preset is a named group of values that replace the table's defaults. The setting "preset"
 * chooses one, and any setting that the user gives wins over it. A session stores only the preset's
 * name, so a value that a later release adds to the preset reaches existing sessions too.
 */
#pragma once

#include "libconfig/table.h"

/* The preset of the always-on service, which /etc/opscope.conf has unless it names another. */
#define OP_SERVICE_PRESET "service"

struct op_preset {
	const char *name;
	const char *values[OP_SETTING_COUNT]; /* NULL keeps the table's default. */
};

/* Returns the preset with this name in any letter case, or NULL. `name` may be NULL. */
const struct op_preset *op_preset_find(const char *name);

/* The type of the setting "preset". Its field points at the preset, or is NULL for "none". */
extern const struct op_setting_type op_type_preset;
