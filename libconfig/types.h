/* The kinds of value that a setting can have. Each comment starts with the C type of the field. */
#pragma once

#include "libconfig/setting.h"
#include "libpmu/events/machine.h"

/*
 * uint64_t: a whole number, a size in bytes, and a duration in nanoseconds, each within the
 * setting's range. If the setting takes "none", then none, 0, off, unlimited and forever give 0.
 */
extern const struct op_setting_type op_type_number, op_type_size, op_type_duration;
/* uint64_t: a size as above, or OP_AUTO_SIZE for "auto", which leaves the choice to its user. */
extern const struct op_setting_type op_type_size_or_auto;
#define OP_AUTO_SIZE UINT64_MAX
/* double: a percentage from 0.001 to 100, with or without its sign. "none" is as for a size. */
extern const struct op_setting_type op_type_percent;
/* struct op_keep_free: a size, a percentage, or "auto" for 5% but at most 4 GB. */
extern const struct op_setting_type op_type_free_space;
/* unsigned: the position of a word among the setting's choices. */
extern const struct op_setting_type op_type_choice;
/*
 * unsigned: a list of the setting's choices. The first sets no bit, and each other one the next
 * bit.
 */
extern const struct op_setting_type op_type_choices;
/* bool: yes or no, on or off, true or false, 1 or 0. */
extern const struct op_setting_type op_type_switch;
/* char *: a name, and the path of a file. */
extern const struct op_setting_type op_type_name, op_type_path;
/* struct op_list: the paths or globs of binaries. "all" gives an empty list. */
extern const struct op_setting_type op_type_images;
/* struct op_events: event specifications, not yet looked up on this machine. */
extern const struct op_setting_type op_type_events;
/* unsigned: flags of enum op_separate. */
extern const struct op_setting_type op_type_separate;
/* uint64_t[2]: a start address and a higher end address, in hex. */
extern const struct op_setting_type op_type_address_range;
/* struct op_cpu_choice: a list of CPUs such as "0-3,8", or "all", or "auto". */
extern const struct op_setting_type op_type_cpus;

struct op_cpu_choice {
	struct op_cpus listed; /* It is sorted, and is empty for either word. */
	bool skips_isolated;   /* The word is "auto". */
};

/* Parsers for the value of any flag. `flag` is the name that an error gives, without its dashes. */

/* Finds the position of `value`, in any letter case, among `choices`, which end with NULL. */
struct op_error *op_flag_choice(const char *flag, const char *value, const char *const *choices,
				unsigned *chosen);
struct op_error *op_flag_number(const char *flag, const char *value, uint64_t least, uint64_t most,
				uint64_t *number);
