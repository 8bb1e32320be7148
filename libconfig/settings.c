#include "libconfig/settings.h"

#include <strings.h>

void op_settings_set(struct op_settings *settings, enum op_setting_id id, const char *value)
{
	char *copy = op_strdup(value);

	free(settings->values[id]);
	settings->values[id] = copy;
	free(settings->origins[id]);
	settings->origins[id] = NULL;
}

struct op_settings op_settings_copy(const struct op_settings *settings)
{
	struct op_settings copy;

	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		copy.values[id] = op_strdup(settings->values[id]);
		copy.origins[id] = op_strdup(settings->origins[id]);
	}
	return copy;
}

void op_settings_deinit(struct op_settings *settings)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		op_settings_set(settings, id, NULL);
}

const char *op_settings_value(const struct op_settings *settings, enum op_setting_id id)
{
	const char *name = settings->values[OP_SET_PRESET];

	if (settings->values[id])
		return settings->values[id];
	for (enum op_preset preset = 0; name && preset < OP_PRESET_COUNT; preset++)
		if (!strcasecmp(name, op_preset_names[preset]))
			return op_setting_table[id].presets[preset];
	return NULL;
}

bool op_setting_asks_default(enum op_setting_id id, const char *value)
{
	return !strcasecmp(value, "default") ||
	       (!op_setting_table[id].takes_none && !strcasecmp(value, "none"));
}

bool op_settings_equal(const struct op_settings *a, const struct op_settings *b)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		if (!op_same_text(a->values[id], b->values[id]))
			return false;
	return true;
}

bool op_settings_need_reload(const struct op_settings *a, const struct op_settings *b,
			     bool is_service)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		if ((is_service || !op_setting_table[id].applies_at_once) &&
		    !op_same_text(op_settings_value(a, id), op_settings_value(b, id)))
			return true;
	return false;
}

struct op_error *op_config_parse_one(struct op_config *config, const struct op_settings *settings,
				     enum op_setting_id id)
{
	const struct op_setting *setting = &op_setting_table[id];
	const char *value = op_settings_value(settings, id);
	const char *text = value ? value : setting->default_text;
	struct op_error *err =
		text ? setting->type->parse(setting, text, op_config_field(config, id)) : NULL;

	config->is_given[id] = settings->values[id];
	return settings->origins[id] ? op_wrap(err, "%s", settings->origins[id]) : err;
}

struct op_error *op_config_parse(struct op_config *config, const struct op_settings *settings)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		OP_TRY(op_config_parse_one(config, settings, id));
	return NULL;
}

void op_config_deinit(struct op_config *config)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		if (op_setting_table[id].type->release)
			op_setting_table[id].type->release(op_config_field(config, id));
	*config = (struct op_config){ 0 };
}
