#include "libconfig/presets.h"

#include "libconfig/types.h"

#include <strings.h>

static const struct op_preset presets[] = {
	{
		.name = OP_SERVICE_PRESET,
		.values = {
			[OP_SET_FREQUENCY] = "49",
			[OP_SET_CALLGRAPH] = "256",
		},
	},
};

const struct op_preset *op_preset_find(const char *name)
{
	for (size_t i = 0; name && i < OP_LEN(presets); i++)
		if (!strcasecmp(name, presets[i].name))
			return &presets[i];
	return NULL;
}

static struct op_error *parse_preset(const struct op_setting *setting, const char *text,
				     void *preset)
{
	const char *names[OP_LEN(presets) + 2] = { [OP_LEN(presets)] = "none" };
	unsigned chosen;

	for (size_t i = 0; i < OP_LEN(presets); i++)
		names[i] = presets[i].name;
	OP_TRY(op_flag_choice(setting->key, text, names, &chosen));
	*(const struct op_preset **)preset = op_preset_find(names[chosen]);
	return NULL;
}

const struct op_setting_type op_type_preset = { .parse = parse_preset };
