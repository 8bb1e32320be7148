/*
 * The command line that the report tools share, and the query that is made from it. Besides flags,
 * a command line has terms, such as "cpu:0" or the name of an image, which select samples.
 */
#pragma once

#include "libcli/cli.h"
#include "libpp/model/profile.h"

/*
 * Zero this struct before `op_query_options`. Do not move it afterwards, because its popt rows
 * point into it.
 */
struct op_query_args {
	struct op_place_args place;
	/* popt stores each flag's values in these. NULL means that the flag was not given. */
	char **image_path, **root, **verbose, **events, **pids, **sets, **since, **until;
	char **from, **counts, **merge, **include, **exclude, **demangle, **threshold, **frames;
	int exclude_dependent;
	struct poptOption session_options[13], symbol_options[9];
	bool takes_fleet;     /* The tool can read a fleet, with --from. */
	bool prefers_history; /* With no directory given, the service's is read if it exists or no
				 other does. */
	bool is_quiet;	      /* Suppresses the line that says which session directory is used. */

	/* `op_query_make` sets the rest. */
	struct op_query query;
	struct op_spec older;	   /* The terms for the older side of a comparison. */
	bool compares;		   /* The terms have the form { OLD } { NEW }. */
	double least_percent;	   /* The value of --threshold. */
	uint64_t next_progress_ns; /* When the progress line may next be drawn. */
	bool shows_progress;	   /* A progress line is on the screen. */
};

#define OP_FROM_OPTION(args)                                                                       \
	OP_VALUE("from", '\0', (args).from, "URL", "ask the fleet's server; see oppush")

/*
 * Fills in the popt rows. `session_options` say where the samples are, and `symbol_options` say
 * which symbols are shown and how.
 */
void op_query_options(struct op_query_args *args);
/*
 * Makes `args->query` from the parsed flags and the terms in `words`. The caller then sets the
 * query's depth. If no session directory was given, this says on stderr which one is used.
 */
struct op_error *op_query_make(struct op_query_args *args, const struct op_list *words);
void op_query_args_deinit(struct op_query_args *args);
/* Returns the query for the older side of a comparison. The result borrows from `args`. */
struct op_query op_query_older(const struct op_query_args *args);
/* Fails if the terms ask for a comparison. A tool that cannot compare calls this. */
struct op_error *op_query_refuse_comparison(const struct op_query_args *args);

/* Decides whether to use colour, from the values of --color, the terminal and NO_COLOR. */
struct op_error *op_cli_color(char **values, bool is_to_stdout, bool *color);
