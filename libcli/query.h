/* The flags and words that every report tool takes, and the query that they make. */
#pragma once

#include "libcli/cli.h"
#include "libpp/model/profile.h"

/* Zeroed, and then given to `op_query_options`. Do not move it after that. */
struct op_query_args {
	struct op_place_args place;
	char **image_path, **root, **verbose, **events, **since, **until;
	char **from, **counts, **merge, **include, **exclude, **demangle, **threshold;
	int exclude_dependent;
	struct poptOption session_options[11], symbol_options[8];
	struct op_error *(*load_fleet)(struct op_profile *profile); /* NULL if the tool cannot */
	bool is_quiet; /* about the directory that is used */

	/* Set by `op_query_make`. */
	struct op_query query;
	struct op_spec older;
	bool compares;
	double least_percent;
	uint64_t next_progress_ns;
	bool shows_progress;
};

/* Fills in the two tables: where the samples are, and which symbols are shown and how. */
void op_query_options(struct op_query_args *args);
/* The caller then sets the depth. Says on stderr which directory is used, if none was given. */
struct op_error *op_query_make(struct op_query_args *args, const struct op_list *words);
void op_query_args_deinit(struct op_query_args *args);
/* The query for the older side of a comparison. It borrows from `args`. */
struct op_query op_query_older(const struct op_query_args *args);
/* For a tool that cannot compare. */
struct op_error *op_query_refuse_comparison(const struct op_query_args *args);

/* Whether to use colour, given the values of --color. */
struct op_error *op_cli_color(char **values, bool is_to_stdout, bool *color);
