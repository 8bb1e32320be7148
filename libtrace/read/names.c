/* Names the stacks, data, signals and states in a trace's events. */
#include "libtrace/read/trace.h"

#include <signal.h>

#define MOST_CALLERS 6
#define MOST_FRAMES 32

/* Interns a string for the life of the trace, and frees the original. */
static const char *keep(struct op_trace *trace, char *owned)
{
	const char *text = op_strings_add(&trace->profile->strings, owned);

	free(owned);
	return text;
}

/*
 * The kernel sees only futexes, so a futex's purpose is inferred from a function that waits on it.
 * Returns NULL if this function gives no hint.
 */
static const char *purpose_of(const char *function)
{
	static const char *const signs[][2] = {
		{ "pthread_mutex_", "lock" },	  { "pthread_cond_", "condition" },
		{ "Condvar", "condition" },	  { "sem_wait", "semaphore" },
		{ "sem_timedwait", "semaphore" }, { "pthread_barrier_", "barrier" },
		{ "gomp_barrier_", "barrier" }
	};

	for (size_t i = 0; i < OP_LEN(signs); i++)
		if (strstr(function, signs[i][0]))
			return signs[i][1];
	return NULL;
}

static struct op_trace_site name_site(struct op_trace *trace, uint32_t number)
{
	struct op_profile *profile = trace->profile;
	struct op_trace_site site = { 0 };
	OP_AUTO_LIST struct op_list chain = { 0 };
	uint32_t symbols[OP_MOST_INLINES + 1];

	for (size_t depth = 0; number && depth < MOST_FRAMES && chain.len < MOST_CALLERS; depth++) {
		struct op_profile_node node = profile->nodes.at[number - 1];

		op_profile_symbols_at(profile, node.image, node.offset, symbols);
		const char *name = op_profile_symbol_name(profile, symbols[0]);
		bool is_library = op_is_runtime(profile->images.at[node.image].info.path);

		number = node.parent;
		if (!site.waits_for && (!site.function || depth < MOST_CALLERS))
			site.waits_for = purpose_of(name);
		if (is_library && !site.function)
			op_list_deinit(&chain);
		if (!is_library && !site.function)
			site.function = op_strings_add(&profile->strings, name);
		op_list_add(&chain, name);
		if (!strcmp(name, "main"))
			break;
	}
	site.function = site.function || !chain.len
				? site.function
				: op_strings_add(&profile->strings, chain.at[0]);
	site.chain = keep(trace, op_list_join(&chain, " < "));
	site.waits_for = site.waits_for ? site.waits_for : "lock";
	return site;
}

struct op_trace_site op_trace_site(struct op_trace *trace, uint64_t stack)
{
	struct op_trace_site *known = op_map_get(&trace->sites, stack);

	if (!known) {
		op_map_put(&trace->sites, stack, known = OP_NEW(struct op_trace_site));
		*known = name_site(trace, (uint32_t)stack);
	}
	return *known;
}

const char *op_trace_futex_kind(struct op_trace *trace, const struct op_trace_event *event)
{
	return event->flags & OP_TRACE_JOINS ? "join"
					     : op_trace_site(trace, event->stack).waits_for;
}

const char *op_trace_data_name(struct op_trace *trace, const struct op_trace_event *event,
			       bool *is_variable)
{
	struct op_profile *profile = trace->profile;
	struct op_symbol variable = { 0 };
	bool is_inside = true;

	*is_variable = false;
	if (!event->place)
		return NULL;
	struct op_profile_node node = profile->nodes.at[event->place - 1];
	struct op_image *image = op_profile_open_image(profile, node.image);

	if (profile->images.at[node.image].info.kind == OP_IMAGE_ELF)
		variable = op_image_variable(image, node.offset, &is_inside);
	/* Anonymous memory that follows a file's mapping need not be that file's .bss. */
	if (!variable.name)
		return op_strings_add(
			&profile->strings,
			event->flags & OP_TRACE_ANONYMOUS &&
					(!is_inside || variable.unnamed == OP_UNNAMED_NO_FILE)
				? OP_ANONYMOUS_PATH
				: op_profile_image_name(profile, node.image, true));
	OP_AUTO_FREE char *name = op_demangle(variable.name, OP_DEMANGLE_SMART);
	uint64_t offset = op_image_data_address(image, node.offset) - variable.start;

	*is_variable = true;
	return keep(trace, offset ? op_format("%s+%#" PRIx64, name, offset) : op_strdup(name));
}

const char *op_trace_signal_name(struct op_trace *trace, const struct op_trace_event *event)
{
	static const char *const names[] = { "",     "HUP",  "INT",    "QUIT", "ILL",	 "TRAP",
					     "ABRT", "BUS",  "FPE",    "KILL", "USR1",	 "SEGV",
					     "USR2", "PIPE", "ALRM",   "TERM", "STKFLT", "CHLD",
					     "CONT", "STOP", "TSTP",   "TTIN", "TTOU",	 "URG",
					     "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH",	 "IO",
					     "PWR",  "SYS" };

	uint64_t number = event->subject;

	/* The kernel ends a process with SIGKILL, whichever signal it had no handler for. */
	if (event->kind == OP_TRACE_SIGNAL && number == SIGKILL)
		return "fatal";
	return keep(trace, number && number < OP_LEN(names) ? op_format("SIG%s", names[number])
							    : op_format("SIG%" PRIu64, number));
}

const char *op_trace_state_name(enum op_thread_state state)
{
	static const char *const names[] = { "unknown", "running", "waiting for a CPU", "sleeping",
					     "uninterruptible" };

	return names[state];
}
