/*
 * The description of one setting: a row of the table in table.c.
 *
 * A setting is one choice about how to record. Its key is both the name of its flag and its key in
 * a settings file. Its value is text, which the parser of its type turns into a field of
 * `struct op_config`.
 */
#pragma once

#include "libutil/error.h"

struct op_setting;

/* One kind of value, such as a size or a list of events. types.h lists the kinds. */
struct op_setting_type {
	/* Checks `text`, and stores its value in `field`, which starts zeroed. */
	struct op_error *(*parse)(const struct op_setting *setting, const char *text, void *field);
	/* Frees what a parsed field owns. NULL if the field owns nothing. */
	void (*release)(void *field);
	/*
	 * Formats a parsed field for --status, one line for each item of a list. The caller frees
	 * the result. NULL if --status shows the text as it was given.
	 */
	char *(*format)(const void *field);
	/*
	 * Makes the paths in a flag's text absolute, because the daemon runs in another directory.
	 * The caller frees the result. NULL if the type has no paths.
	 */
	char *(*resolve)(const char *text);
	bool is_list;	   /* A repeated flag adds to the value. Otherwise the last flag wins. */
	bool is_free_text; /* The value is a path or a name, and so may hold any bytes. */
};

/*
 * A preset is a named group of values that replace the defaults. The setting "preset" chooses one,
 * and any setting that the user gives wins over it. A session stores only the preset's name, so a
 * value that a later release adds to a preset reaches existing sessions too.
 */
enum op_preset { OP_PRESET_SERVICE, OP_PRESET_NONE, OP_PRESET_COUNT };

/* The tools that take settings as flags. */
enum op_setting_tool { OP_FOR_OPCTL, OP_FOR_OPERF, OP_SETTING_TOOL_COUNT };

/* How one tool offers a setting as a flag. */
struct op_setting_flag {
	bool is_offered;
	char letter;	    /* The short flag, or 0. */
	bool prefers_alias; /* The help lists the flag under the alias rather than the key. */
	const char *bare;   /* What the flag means with no value; NULL if it needs a value. */
	const char *none; /* What the flag's value "none" is taken for; NULL leaves it as it is. */
	const char *help; /* Replaces the setting's help, unless it is NULL. */
};

/* When and where `opctl --status` shows a setting. */
enum op_shown {
	OP_SHOWN_NEVER,
	OP_SHOWN_ALWAYS,   /* On a line of its own, among the first lines. */
	OP_SHOWN_IF_SET,   /* On a line of its own and as it was given, unless that is "0". */
	OP_SHOWN_AS_LIMIT, /* On the line "Limits:", after its key. */
};

struct op_setting {
	const char *key;
	const char *alias;	/* A second name for the flag, or NULL. */
	const char *value_name; /* What stands for the value in the help, such as "SIZE". */
	const char *help;	/* The help adds the alias and the default to this. */

	const struct op_setting_type *type;
	size_t offset;		  /* Where the field is in `struct op_config`. */
	const char *default_text; /* Parsed if the setting is unset; NULL leaves the field zero. */
	/* The default under each preset; NULL keeps `default_text`. */
	const char *presets[OP_PRESET_COUNT];
	uint64_t least, most;  /* The range of a number, a size in bytes or a duration in ns. */
	uint64_t bare_unit_ns; /* The unit of a duration that is given without one. */
	const char *const *choices; /* The words of a choice, ending with NULL. */
	const char *remedy;	    /* The hint for a size or a duration that is refused. */
	/*
	 * "none" is a value of this setting, which turns it off. For any other setting, "none" asks
	 * for the default.
	 */
	bool takes_none;
	/* opctl applies a change to the running daemon's session, so no restart is needed. */
	bool applies_at_once;

	struct op_setting_flag flags[OP_SETTING_TOOL_COUNT];
	struct {
		enum op_shown when;
		const char *label; /* What precedes the colon. */
		const char
			*unset; /* With OP_SHOWN_ALWAYS, what follows it if the setting is unset. */
		bool numbers_items; /* Each item has a line, as in "Event 0:" and "Event 1:". */
	} status;
};
