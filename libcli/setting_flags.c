#include "libcli/setting_flags.h"

#include <strings.h>

/* Gives `text` to the flags, which free it with themselves. */
static const char *own(struct op_setting_flags *flags, char *text)
{
	OP_PUSH(flags->strings, text);
	return text;
}

static char *help_text(const struct op_setting *setting, const struct op_setting_flag *flag,
		       const char *other_name)
{
	struct op_buffer help = { 0 };

	op_put_format(&help, "%s", flag->help ? flag->help : setting->help);
	if (setting->default_text && !flag->bare && strcmp(setting->default_text, "0") != 0)
		op_put_format(&help, " (%s)", setting->default_text);
	if (other_name)
		op_put_format(&help, "; also --%s", other_name);
	return op_buffer_text(&help);
}

/* Writes the rows of one setting at `row`, and returns the place for the next. */
static struct poptOption *add_rows(struct op_setting_flags *flags, enum op_setting_id id,
				   struct poptOption *row)
{
	const struct op_setting *setting = &op_setting_table[id];
	const struct op_setting_flag *flag = &setting->flags[flags->tool];
	const char *name = flag->prefers_alias ? setting->alias : setting->key,
		   *other_name = flag->prefers_alias ? setting->key : setting->alias,
		   *help = own(flags, help_text(setting, flag, other_name));

	/* operf's argv also holds a command, whose words must not be rewritten. */
	if (flag->bare && flags->tool == OP_FOR_OPERF) {
		*row++ = (struct poptOption)OP_SWITCH(name, flag->letter, flags->is_bare[id], help);
		*row++ = (struct poptOption)OP_ALIAS(own(flags, op_format("%s=", name)),
						     POPT_ARG_ARGV, flags->values[id]);
	} else {
		*row++ = (struct poptOption)OP_VALUE(name, flag->letter, flags->values[id],
						     setting->value_name, help);
	}
	if (other_name)
		*row++ = (struct poptOption)OP_ALIAS(other_name, POPT_ARG_ARGV, flags->values[id]);
	return row;
}

void op_setting_flags_init(struct op_setting_flags *flags, enum op_setting_tool tool, int argc,
			   char **argv)
{
	struct poptOption *row = flags->options;

	*flags = (struct op_setting_flags){ .tool = tool };
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		const char *key = op_setting_table[id].key;
		const struct op_setting_flag *flag = &op_setting_table[id].flags[tool];

		if (flag->is_offered)
			row = add_rows(flags, id, row);
		if (flag->bare && tool == OP_FOR_OPCTL)
			op_cli_default_value(argc, argv, own(flags, op_format("--%s", key)),
					     own(flags, op_format("--%s=%s", key, flag->bare)));
	}
}

void op_setting_flags_deinit(struct op_setting_flags *flags)
{
	op_list_deinit(&flags->strings);
}

char *op_setting_flags_value(const struct op_setting_flags *flags, enum op_setting_id id)
{
	const struct op_setting_type *type = op_setting_table[id].type;
	const struct op_setting_flag *flag = &op_setting_table[id].flags[flags->tool];
	char **values = flags->values[id];

	if (!values)
		return flags->is_bare[id] ? op_strdup(flag->bare) : NULL;
	OP_AUTO_FREE char *text =
		type->is_list ? op_join_values(values) : op_strdup(op_last_value(values));

	if (flag->none && !strcasecmp(text, "none"))
		return op_strdup(flag->none);
	return type->resolve && !op_setting_asks_default(id, text) ? type->resolve(text)
								   : op_strdup(text);
}
