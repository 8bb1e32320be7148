/* The flags by which opctl and operf take settings, generated from libconfig's table. */
#pragma once

#include "libcli/cli.h"
#include "libconfig/settings.h"

/* Do not move this struct once it is initialized, because its popt rows point into it. */
struct op_setting_flags {
	enum op_setting_tool tool;
	/* The popt rows, for the tool to include in its own table. A setting has at most three. */
	struct poptOption options[3 * OP_SETTING_COUNT + 1];
	char **values[OP_SETTING_COUNT]; /* Each flag's values, which op_cli_free_values frees. */
	int is_bare[OP_SETTING_COUNT];	 /* operf's flag was given with no value. */
	struct op_list strings;		 /* Owns the text that the rows and argv point at. */
};

/* Builds a tool's rows. For opctl, it also writes the value of each bare flag into `argv`. */
void op_setting_flags_init(struct op_setting_flags *flags, enum op_setting_tool tool, int argc,
			   char **argv);
void op_setting_flags_deinit(struct op_setting_flags *flags);
/*
 * After parsing, returns the text that the flags give a setting, or NULL if they give it none.
 * Paths in the text are absolute. The caller frees it.
 */
char *op_setting_flags_value(const struct op_setting_flags *flags, enum op_setting_id id);
