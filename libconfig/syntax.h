/*
 * The text of a settings file. opctl(1) describes the syntax for users.
 *
 * Each line is KEY = VALUE, a comment or blank. A value may be in quotes, and a comment may follow
 * it. Earlier releases of opctl wrote values without quotes, whatever bytes they held. Their files
 * start with a known comment, and below that comment a path or a name is taken literally if its
 * line has the form that those releases wrote: "key=value", with no blank around the "=".
 */
#pragma once

#include "libconfig/settings.h"

/*
 * Sets each setting that `text` gives; the last line for a key wins. An error names its line.
 * `file` is what later errors about the values call the text.
 */
struct op_error *op_settings_from_text(struct op_settings *settings, const char *text,
				       const char *file);
/*
 * Returns a file from which `op_settings_from_text` reads the same settings. No value may hold a
 * line break, or have a blank at either end. The caller frees the result.
 */
char *op_settings_to_text(const struct op_settings *settings);
