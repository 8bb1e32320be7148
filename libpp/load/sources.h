/*
 * Finds the sources that a query means. A source is a session directory or an archive, and it holds
 * sets of samples: the current recording, and those that were saved under a name. An outline is a
 * summary of one segment of a set, which can be read without reading its rows.
 */
#pragma once

#include "libpp/model/profile.h"

/*
 * Opens the sources, chooses their sets, and fills in `profile->sources`. It asks a daemon that is
 * writing to a chosen set to flush its samples.
 */
struct op_error *op_sources_open(struct op_profile *profile);
/* Adds the outlines of one set to `outlines`. A set that has just been reset adds none. */
struct op_error *op_source_outline(const struct op_source *source, const char *set,
				   struct op_outlines *outlines);
/* Adds the outlines of every chosen set of every source to `outlines`. */
struct op_error *op_sources_outline(const struct op_profile *profile, struct op_outlines *outlines);
/* Returns `err`, with a hint that --history reads the service's samples if that may help. */
struct op_error *op_sources_hint_at_history(const struct op_profile *profile, struct op_error *err);
/* Returns `err`, with a hint that operf has kept the previous recording if it has. */
struct op_error *op_sources_hint_at_previous(const struct op_profile *profile,
					     struct op_error *err);
/* Makes the error for sources that hold no samples. It says what they hold instead. */
struct op_error *op_sources_explain_empty(const struct op_profile *profile);
