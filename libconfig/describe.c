#include "libconfig/describe.h"

#include "libconfig/types.h"

/* Parses a setting into `config` and formats it, if its type has a format. */
static struct op_error *format_value(const struct op_settings *settings, enum op_setting_id id,
				     struct op_config *config, char **text)
{
	const struct op_setting *setting = &op_setting_table[id];
	const char *value = op_settings_value(settings, id);

	OP_TRY(op_config_parse_one(config, settings, id));
	*text = setting->type->format ? setting->type->format(op_config_field(config, id))
				      : op_strdup(value ? value : setting->default_text);
	return NULL;
}

static struct op_error *describe_always(const struct op_settings *settings, enum op_setting_id id,
					struct op_list *lines)
{
	const struct op_setting *setting = &op_setting_table[id];
	OP_AUTO(op_config_deinit) struct op_config config = { 0 };
	const char *value = op_settings_value(settings, id);
	OP_AUTO_FREE char *text = NULL;

	if (value && setting->type->format)
		OP_TRY(format_value(settings, id, &config, &text));
	else
		text = op_strdup(value ? value : setting->status.unset);
	if (!setting->status.numbers_items) {
		OP_PUSH(*lines, op_format("%s: %s", setting->status.label, text));
		return NULL;
	}
	unsigned number = 0;

	for (char *rest = text, *item; (item = op_next_line(&rest));)
		OP_PUSH(*lines, op_format("%s %u: %s", setting->status.label, number++, item));
	return NULL;
}

struct op_error *op_settings_describe(const struct op_settings *settings, struct op_list *lines)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		if (op_setting_table[id].status.when == OP_SHOWN_ALWAYS)
			OP_TRY(describe_always(settings, id, lines));
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		const struct op_setting *setting = &op_setting_table[id];
		const char *value = op_settings_value(settings, id);

		if (setting->status.when != OP_SHOWN_IF_SET || !value || !strcmp(value, "0"))
			continue;
		if (setting->type ==
		    &op_type_percent) /* A bare number would not say what it is a share of. */
			OP_TRY(describe_always(settings, id, lines));
		else
			OP_PUSH(*lines, op_format("%s: %s", setting->status.label, value));
	}
	return NULL;
}

struct op_error *op_settings_describe_limits(const struct op_settings *settings,
					     struct op_config *config, char **text)
{
	OP_AUTO_LIST struct op_list limits = { 0 };

	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		OP_AUTO_FREE char *value = NULL;

		if (op_setting_table[id].status.when != OP_SHOWN_AS_LIMIT)
			continue;
		OP_TRY(format_value(settings, id, config, &value));
		OP_PUSH(limits,
			op_format("%s %s", op_setting_table[id].key, value ? value : "none"));
	}
	*text = op_list_join(&limits, ", ");
	return NULL;
}
