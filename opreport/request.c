#include "opreport/request.h"

#include "libutil/terminal.h"
#include "libutil/when.h"
#include "opreport/formats.h"

#include <strings.h>
#include <unistd.h>

/* On a terminal, a column takes this width, and the names need the other. */
#define COLUMN_WIDTH 18
#define NAMES_WIDTH 40

/* These are the words of a report's headings, and perf's. */
static const char *sort_key_for(const char *word)
{
	static const char *const others[][2] = {
		{ "samples", "sample" }, { "overhead", "sample" },	{ "dso", "image" },
		{ "comm", "app-name" },	 { "application", "app-name" }, { "sym", "symbol" },
		{ "name", "symbol" },	 { "srcline", "debug" },	{ "address", "vma" }
	};

	for (size_t i = 0; i < OP_LEN(others); i++)
		if (!strcasecmp(word, others[i][0]))
			return others[i][1];
	return word;
}

static struct op_error *parse_sort(char **values, struct op_sort *sort)
{
	static const char *const keys[] = { "sample", "image", "app-name", "symbol",
					    "debug",  "vma",   NULL };
	OP_AUTO_LIST struct op_list list = { 0 };
	unsigned key, seen = 0;

	op_split_values(values, &list);
	OP_EACH (word, list) {
		OP_TRY(op_cli_choose("sort", sort_key_for(*word), keys, &key));
		if (!(seen >> key & 1))
			sort->keys[sort->count++] = key;
		seen |= 1U << key;
	}
	return NULL;
}

static struct op_error *choose_view(const struct flags *flags, const struct format *format,
				    struct request *request)
{
	static const char *const directions[] = { "callees", "callers", NULL };
	struct op_report *report = &request->report;
	unsigned bottom_up;

	report->view = flags->symbols || flags->details || flags->inlines ||
				       format->least_depth == OP_DEPTH_SYMBOLS
			       ? OP_VIEW_SYMBOLS
			       : OP_VIEW_SUMMARY;
	if (flags->call_graph)
		report->view = OP_VIEW_CALL_GRAPH;
	if (!flags->tree)
		return NULL;
	OP_TRY(op_cli_choose("tree", op_last_value(flags->tree), directions, &bottom_up));
	report->view = bottom_up ? OP_VIEW_CALLERS_TREE : OP_VIEW_TREE;
	return NULL;
}

struct flag_use {
	bool is_given;
	const char *name;
};

static struct op_error *refuse_with(bool applies, const char *what, const struct flag_use *uses,
				    size_t count)
{
	for (size_t i = 0; applies && i < count; i++)
		if (uses[i].is_given)
			return op_cli_conflict(uses[i].name, what);
	return NULL;
}

#define REFUSE_WITH(applies, what, ...)                                                            \
	OP_TRY(refuse_with(applies, what, (const struct flag_use[]){ __VA_ARGS__ },                \
			   OP_LEN(((const struct flag_use[]){ __VA_ARGS__ }))))

static struct op_error *choose_timeline(const char *interval, struct op_query *query)
{
	query->group.has_timeline = true;
	if (!interval || !strcmp(interval, "auto") ||
	    (op_parse_duration(interval, OP_SECOND, &query->group.interval_ns) &&
	     query->group.interval_ns >= OP_SECOND))
		return NULL;
	return op_remedy(op_fail("--timeline does not take '%s'", interval),
			 "give the length of a row, such as 10s, 5m or 1h");
}

/* Handles the flags that only the HTML page takes, and the flags that no picture takes. */
static struct op_error *choose_page(const struct flags *flags, const struct format *format,
				    struct request *request)
{
	struct op_report *report = &request->report;
	const char *cpu = op_last_value(flags->pipeline);
	OP_AUTO_FREE char *in_format = op_format("--format=%s", format->name);

	REFUSE_WITH(!(format->takes & TAKES_SOURCE), "any format but --format=html",
		    { flags->no_source, "--no-source" }, { flags->search_dirs, "--search-dirs" },
		    { flags->base_dirs, "--base-dirs" }, { cpu, "--pipeline" },
		    { flags->command_lines, "--command-lines" });
	REFUSE_WITH(format->is_picture, in_format,
		    { flags->group_by && !(format->takes & TAKES_GROUP_BY), "--group-by" },
		    { flags->sort, "--sort" }, { flags->reverse, "--reverse-sort" });
	if (flags->base_dirs && !flags->search_dirs)
		return op_remedy(op_fail("--base-dirs needs --search-dirs"),
				 "say where the files are now with --search-dirs");
	report->no_source = flags->no_source;
	report->command_lines = flags->command_lines;
	request->args.query.group.metrics = format->metrics;
	report->pipeline_cpu = request->pipeline_cpu =
		op_same_text(cpu, "auto") ? NULL : op_strdup(cpu);
	op_split_values(flags->search_dirs, &report->search.search_dirs);
	op_split_values(flags->base_dirs, &report->search.base_dirs);
	return format->needs_timeline
		       ? choose_timeline(op_last_value(flags->timeline), &request->args.query)
		       : NULL;
}

/* Handles --timeline, --sessions and --data, which take few of the other views' flags. */
static struct op_error *choose_overview(const struct flags *flags, const struct format *format,
					struct request *request)
{
	op_report_writer *const writers[] = { format->write_timeline, format->write_sessions,
					      format->write_data };
	static const char *const views[] = { "--timeline", "--sessions", "--data" };
	static const char *const groupings[] = { "variable", "mapping", NULL };
	unsigned view = flags->data ? 2 : !!flags->sessions, by_mapping = 0;
	const struct op_query_args *args = &request->args;
	struct op_query *query = &request->args.query;
	const char *interval = op_last_value(flags->timeline);
	OP_AUTO_FREE char *in_format = op_format("--format=%s", format->name);

	REFUSE_WITH(true, views[view], { view && flags->timeline, "--timeline" },
		    { flags->data && flags->sessions, "--sessions" },
		    { view && flags->symbols, "--symbols" },
		    { view && args->include, "--include-symbols" },
		    { view && args->exclude, "--exclude-symbols" }, { flags->details, "--details" },
		    { flags->inlines, "--inlines" }, { flags->call_graph, "--callgraph" },
		    { flags->tree, "--tree" }, { flags->accumulated, "--accumulated" },
		    { flags->debug_info, "--debug-info" }, { flags->addresses, "--show-address" },
		    { view && flags->group_by, "--group-by" }, { flags->sort, "--sort" },
		    { flags->reverse, "--reverse-sort" }, { args->compares, "a comparison" },
		    { flags->absolute, "--absolute" }, { !writers[view], in_format });
	for (enum op_tag tag = 0; flags->sessions && tag < OP_TAG_KINDS; tag++)
		if (query->select.spec.terms[tag].text &&
		    (tag < OP_TAG_SESSION || tag > OP_TAG_ARCHIVE))
			return op_cli_conflict(query->select.spec.terms[tag].text, "--sessions");
	if (interval)
		OP_TRY(choose_timeline(interval, query));
	if (flags->data)
		OP_TRY(op_cli_choose("data", op_last_value(flags->data), groupings, &by_mapping));
	request->report.by_mapping = by_mapping;
	request->write = writers[view];
	request->lists_sessions = flags->sessions;
	query->group.metrics = interval ? 1U << OP_OF_HAPPENING : 0;
	query->group.is_by_data = flags->data;
	query->group.depth = flags->data ? OP_DEPTH_IMAGES : OP_DEPTH_SYMBOLS;
	return NULL;
}

static struct op_error *check_format_takes(const struct flags *flags, const struct format *format,
					   bool by_group)
{
	const struct {
		enum format_flag bit;
		struct flag_use use;
	} optional[] = {
		{ TAKES_DETAILS, { flags->details, "--details" } },
		{ TAKES_ABSOLUTE, { flags->absolute, "--absolute" } },
		{ TAKES_TREE, { flags->tree, "--tree" } },
		{ TAKES_ACCUMULATED, { flags->accumulated, "--accumulated" } },
		{ TAKES_GLOBAL_PERCENT, { flags->global_percent, "--global-percent" } },
		{ TAKES_SHOW_ADDRESS, { flags->addresses, "--show-address" } },
		{ TAKES_CALLGRAPH, { flags->call_graph, "--callgraph" } },
		{ TAKES_DEBUG_INFO, { flags->debug_info, "--debug-info" } },
		{ TAKES_GROUP_BY, { by_group, "--group-by" } },
	};
	OP_AUTO_FREE char *in_format = op_format("--format=%s", format->name);

	for (size_t i = 0; i < OP_LEN(optional); i++)
		if (optional[i].use.is_given && !(format->takes & optional[i].bit))
			return op_cli_conflict(optional[i].use.name,
					       format->own_flag ? format->own_flag : in_format);
	return NULL;
}

static struct op_error *check_combinations(const struct flags *flags, const struct format *format,
					   const struct request *request)
{
	const struct flag_use details = { flags->details, "--details" },
			      call_graph = { flags->call_graph, "--callgraph" },
			      tree = { flags->tree, "--tree" },
			      accumulated = { flags->accumulated, "--accumulated" },
			      global = { flags->global_percent, "--global-percent" },
			      debug_info = { flags->debug_info, "--debug-info" },
			      addresses = { flags->addresses, "--show-address" },
			      included = { request->args.include, "--include-symbols" },
			      excluded = { request->args.exclude, "--exclude-symbols" };
	OP_AUTO_FREE char *in_format = op_format("--format=%s", format->name);
	bool is_summary =
		request->report.view == OP_VIEW_SUMMARY && format->least_depth == OP_DEPTH_IMAGES;
	const struct flag_use need_symbols[] = { accumulated, debug_info, addresses, included,
						 excluded };

	for (size_t i = 0; is_summary && i < OP_LEN(need_symbols); i++)
		if (need_symbols[i].is_given)
			return op_remedy(op_fail("%s needs --symbols", need_symbols[i].name),
					 "add --symbols");
	REFUSE_WITH(flags->call_graph, "--callgraph", details, tree, accumulated,
		    { flags->absolute, "--absolute" });
	REFUSE_WITH(flags->absolute, "--absolute", { request->args.counts, "--counts" });
	REFUSE_WITH(flags->tree, "--tree", details, accumulated, debug_info, addresses);
	OP_TRY(check_format_takes(flags, format, request->report.by_group));
	REFUSE_WITH(request->report.view == OP_VIEW_SYMBOLS && !flags->details, "--symbols",
		    global);
	REFUSE_WITH(request->args.compares, "a comparison", details, call_graph, tree, accumulated,
		    { !format->write_comparison, in_format });
	if (request->args.compares && is_summary)
		return op_remedy(op_fail("a comparison is of symbols"), "add --symbols");
	if (request->output_file || !isatty(STDOUT_FILENO))
		return NULL;
	if (format->binary_file)
		return op_remedy(op_fail("%s is binary, and the output is a terminal", in_format),
				 "add -o %s", format->binary_file);
	if (format->is_picture)
		return op_remedy(
			op_fail("%s is for a browser, and the output is a terminal", in_format),
			"add -o report.%s", format->name);
	return NULL;
}

/* Chooses the writer, and makes the query load only as much as that writer needs. */
static void choose_writer(struct request *request, const struct format *format)
{
	struct op_query *query = &request->args.query;
	enum op_view view = request->report.view;
	enum op_depth depth = view >= OP_VIEW_CALL_GRAPH ? OP_DEPTH_STACKS
			      : view == OP_VIEW_SYMBOLS	 ? OP_DEPTH_SYMBOLS
							 : OP_DEPTH_IMAGES;

	request->write = request->args.compares ? format->write_comparison : format->write;
	query->group.depth =
		request->fetches_symbols ? OP_DEPTH_STACKS : OP_MAX(depth, format->least_depth);
	query->group.ignores_places =
		!request->report.details && !query->naming.inlines && !format->needs_offsets;
	query->select.keeps_filtered_rows =
		view == OP_VIEW_CALL_GRAPH && format->least_depth != OP_DEPTH_STACKS;
}

static bool has_flat_rows(const struct flags *flags, const struct format *format)
{
	return format->has_flat_rows && !flags->timeline;
}

static struct op_error *check_fleet(const struct flags *flags, const struct format *format,
				    struct op_query *query)
{
	const struct flag_use need_code[] = { { flags->details, "--details" },
					      { flags->debug_info, "--debug-info" },
					      { flags->addresses, "--show-address" },
					      { flags->inlines, "--inlines" },
					      { flags->data, "--data" },
					      { flags->pipeline, "--pipeline" } };

	for (size_t i = 0; i < OP_LEN(need_code); i++)
		if (need_code[i].is_given)
			return op_remedy(op_fail("%s needs the binaries", need_code[i].name),
					 OP_FLEET_HAS_NO_CODE);
	if (query->group.key == OP_KEY_PROCESS || query->group.key > OP_KEY_REASON)
		return op_remedy(
			op_fail("a fleet's profile has no %s", op_group_keys[query->group.key]),
			"group by host, unit, job, command, user, container, cgroup or reason; or "
			"run opreport on the host");
	query->group.cgroups_apart |= !query->group.hosts_apart &&
				      (has_flat_rows(flags, format) || format->needs_cgroups);
	return flags->sessions ? op_cli_conflict("--sessions", "--from") : NULL;
}

/* Flat rows always have a column for the host, so for them "host" only keeps the hosts apart. */
static struct op_error *choose_groups(const struct flags *flags, const struct format *format,
				      struct op_query_args *args, bool *by_group)
{
	const char *words[OP_GROUP_KEYS + 2] = { "application" };
	struct op_grouping *by = &args->query.group;
	unsigned chosen = 0;

	memcpy(words + 1, op_group_keys, sizeof op_group_keys);
	if (flags->group_by)
		OP_TRY(op_cli_choose("group-by", op_last_value(flags->group_by), words, &chosen));
	*by_group = chosen;
	by->key = chosen - *by_group;
	by->cgroups_apart = *by_group && by->key == OP_KEY_CGROUP;
	by->hosts_apart = by->key == OP_KEY_HOST;
	if (by->hosts_apart && has_flat_rows(flags, format) && !args->compares)
		by->key = OP_KEY_CGROUP;
	return *by_group && by->key >= OP_KEY_PROCESS && args->counts
		       ? op_cli_conflict("--group-by", "--counts")
		       : NULL;
}

/* An optional value needs an equals sign, so after a space it would be taken for an image. */
static struct op_error *check_loose_values(const struct flags *flags, const struct op_list *words)
{
	const struct {
		bool is_given;
		const char *flag, *values;
	} optional[] = { { flags->tree, "tree", ",callers,callees," },
			 { flags->color, "color", ",auto,always,never," },
			 { flags->data, "data", ",mapping,variable," } };

	OP_EACH (word, *words) {
		OP_AUTO_FREE char *listed = op_format(",%s,", *word);

		if (!access(*word, F_OK))
			continue;
		if (flags->timeline && op_parse_duration(*word, OP_SECOND, &(uint64_t){ 0 }))
			return op_remedy(
				op_fail("'%s' stands by itself, and looks like an interval", *word),
				"write --timeline=%s", *word);
		for (size_t i = 0; i < OP_LEN(optional); i++)
			if (optional[i].is_given && strcasestr(optional[i].values, listed))
				return op_remedy(op_fail("'%s' stands by itself, and looks like a "
							 "value of --%s",
							 *word, optional[i].flag),
						 "write --%s=%s", optional[i].flag, *word);
	}
	return NULL;
}

/* Handles --top and --fetch-symbols, and fits text to a terminal. */
static struct op_error *choose_extent(const struct flags *flags, const struct format *format,
				      struct request *request)
{
	struct op_report *report = &request->report;
	bool is_text = format == formats;

	REFUSE_WITH(flags->top, "--top", { !is_text, "a format other than text" },
		    { flags->tree, "--tree" }, { flags->call_graph, "--callgraph" },
		    { flags->timeline, "--timeline" }, { flags->sessions, "--sessions" },
		    { flags->data, "--data" });
	REFUSE_WITH(flags->fetch_symbols, "--fetch-symbols", { request->args.from, "--from" },
		    { request->args.compares, "a comparison" }, { flags->sessions, "--sessions" },
		    { flags->data, "--data" });
	if (flags->top)
		OP_TRY(op_cli_number("top", op_last_value(flags->top), 0, UINT32_MAX,
				     &report->top));
	report->top = report->top ? report->top : UINT64_MAX;
	report->width = is_text && !request->output_file ? op_terminal_width(stdout) : 0;
	if (report->width)
		request->args.query.group.most_columns =
			OP_MAX((report->width - NAMES_WIDTH) / COLUMN_WIDTH, 1);
	request->has_only_counts = format->has_only_counts;
	request->fetches_symbols = flags->fetch_symbols;
	return NULL;
}

struct op_error *request_interpret(struct request *request, const struct flags *flags,
				   const struct op_list *words)
{
	struct op_report *report = &request->report;
	const struct format *format = formats;
	bool by_group;

	if (flags->format || flags->xml)
		OP_TRY(format_find(flags->format ? op_last_value(flags->format) : "xml", &format));
	if (flags->xml && !op_same_text(format->own_flag, "--xml"))
		return op_cli_conflict("--xml", "another --format");
	OP_TRY(check_loose_values(flags, words));
	request->args.is_quiet = flags->sessions;
	OP_TRY(op_query_make(&request->args, words));
	request->specification = op_list_join(words, " ");
	request->output_file = op_strdup(op_last_value(flags->output_file));
	if (!flags->format && request->output_file &&
	    (op_ends_with(request->output_file, ".html") ||
	     op_ends_with(request->output_file, ".svg")))
		op_say(stderr, "note: this will be text; for a picture, add --format=%s",
		       strrchr(request->output_file, '.') + 1);
	request->args.query.naming.inlines = flags->inlines;
	request->args.query.group.is_by_address = flags->details;
	request->args.query.group.folding =
		flags->exact || flags->inlines ? OP_FOLD_NEVER : OP_FOLD_IF_LONG;
	OP_TRY(choose_groups(flags, format, &request->args, &by_group));
	if (request->args.from)
		OP_TRY(check_fleet(flags, format, &request->args.query));
	*report = (struct op_report){
		.out = stdout,
		.command_line = request->command_line,
		.specification = request->specification,
		.merge = op_last_value(request->args.merge),
		.sort = { .reverse = flags->reverse, .whole_paths = flags->whole_paths },
		.threshold = request->args.least_percent,
		.by_group = by_group,
		.absolute = flags->absolute,
		.details = flags->details,
		.debug_info = flags->debug_info,
		.addresses = flags->addresses || flags->details,
		.accumulated = flags->accumulated,
		.whole_paths = flags->whole_paths,
		.no_header = flags->no_header,
		.global_percent = flags->global_percent,
	};
	request->args.query.naming.needs_addresses = flags->details || format->needs_addresses;
	request->names_events = format->heading == HEADING_ALWAYS ||
				(format->heading == HEADING_UNLESS_NO_HEADER && !flags->no_header);
	OP_TRY(op_cli_color(flags->color, !request->output_file, &report->color));
	OP_TRY(choose_page(flags, format, request));
	OP_TRY(choose_extent(flags, format, request));
	if ((flags->timeline && !format->needs_timeline) || flags->sessions || flags->data)
		return choose_overview(flags, format, request);
	OP_TRY(parse_sort(flags->sort, &report->sort));
	OP_TRY(choose_view(flags, format, request));
	OP_TRY(check_combinations(flags, format, request));
	choose_writer(request, format);
	return NULL;
}

void request_deinit(struct request *request)
{
	op_query_args_deinit(&request->args);
	free(request->output_file);
	free(request->command_line);
	free(request->specification);
	free(request->pipeline_cpu);
	op_list_deinit(&request->report.search.search_dirs);
	op_list_deinit(&request->report.search.base_dirs);
}
