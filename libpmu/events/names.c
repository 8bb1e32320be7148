#include "libpmu/events/names.h"

#include "libpmu/events/native.h"
#include "libpmu/events/sysfs.h"
#include "libpmu/events/tracepoint.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#define OFF_CPU_DESCRIPTION "Microseconds that threads slept, or waited for a CPU"

static const char alias_table[] =
#include "events/aliases.inc"
	;

/* One line of events/aliases.txt. */
struct alias {
	char name[32], target[32], flags[16], description[96];
};

/* A generic event is one that the kernel defines for every CPU. */
struct generic {
	const char *name, *description;
	uint32_t type;
	uint64_t config;
};

#define HARDWARE(config) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config
#define SOFTWARE(config) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config

static const struct generic generics[] = {
	{ "cycles", "CPU cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", "Instructions retired", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", "Last-level cache accesses", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", "Last-level cache misses", HARDWARE(CACHE_MISSES) },
	{ "branches", "Branch instructions retired", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", "Mispredicted branches", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", "Bus cycles", HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", "Cycles in which nothing was issued",
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "Cycles in which nothing was retired",
	  HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", "Cycles at the nominal clock rate", HARDWARE(REF_CPU_CYCLES) },
	{ "cpu-clock", "Nanoseconds of CPU time", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", "Nanoseconds of a task's CPU time", SOFTWARE(TASK_CLOCK) },
	{ "page-faults", "Page faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", "Page faults that needed no I/O", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", "Page faults that needed I/O", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "Context switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "Moves of a thread to another CPU", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", "Unaligned accesses fixed by the kernel",
	  SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", "Instructions emulated by the kernel", SOFTWARE(EMULATION_FAULTS) },
};

/* These are in the order of the kernel's PERF_COUNT_HW_CACHE_* numbers. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const cache_titles[] = { "level 1 data cache", "level 1 instruction cache",
					    "last-level cache",	  "data TLB",
					    "instruction TLB",	  "branch predictor",
					    "local memory node" };
static const char *const cache_results[2][3] = {
	{ "loads", "stores", "prefetches" },
	{ "load-misses", "store-misses", "prefetch-misses" },
};

/* A generic event, with room for the strings that are composed for a cache event. */
struct generic_entry {
	char name[40], description[80];
	struct generic is;
};

/* Gets a generic event by its position: the cache events follow `generics`. False past the end. */
static bool generic_at(size_t number, struct generic_entry *entry)
{
	if (number < OP_LEN(generics)) {
		entry->is = generics[number];
		return true;
	}
	size_t cache = (number - OP_LEN(generics)) / 6, rest = (number - OP_LEN(generics)) % 6;
	size_t operation = rest / 2, missed = rest % 2;

	if (cache >= OP_LEN(caches))
		return false;
	snprintf(entry->name, sizeof entry->name, "%s-%s", caches[cache],
		 cache_results[missed][operation]);
	snprintf(entry->description, sizeof entry->description, "%s of the %s by %s",
		 missed ? "Misses" : "Uses", cache_titles[cache], cache_results[0][operation]);
	entry->is = (struct generic){ entry->name, entry->description, PERF_TYPE_HW_CACHE,
				      cache | operation << 8 | missed << 16 };
	return true;
}

static bool next_alias(const char **rest, struct alias *alias)
{
	int used = 0;

	if (sscanf(*rest, "%31s %31s %15s %95[^\n]%n", alias->name, alias->target, alias->flags,
		   alias->description, &used) != 4)
		return false;
	*rest += used;
	return true;
}

char *op_generic_event_name(uint32_t type, uint64_t config)
{
	struct generic_entry entry;

	for (size_t i = 0; generic_at(i, &entry); i++)
		if (entry.is.type == type && entry.is.config == config)
			return op_strdup(entry.is.name);
	return NULL;
}

static void look_up_generic(const char *name, struct op_event *event)
{
	struct generic_entry entry;

	for (size_t i = 0; generic_at(i, &entry); i++) {
		if (strcasecmp(entry.is.name, name) != 0)
			continue;
		event->attr.type = entry.is.type;
		event->attr.config = entry.is.config;
		op_event_found(event, entry.is.name, entry.is.description);
		return;
	}
}

static void look_up_alias(struct op_event *event)
{
	struct alias alias;

	for (const char *rest = alias_table; next_alias(&rest, &alias);) {
		if (strcasecmp(alias.name, event->name) != 0)
			continue;
		look_up_generic(alias.target, event);
		op_event_found(event,
			       strcmp(alias.name, "default") ? alias.name : "CPU_CLK_UNHALTED",
			       alias.description);
		event->forces_separation = !strcmp(alias.flags, "split");
		return;
	}
}

/* A raw code is rNNNN or 0xNNNN, in hexadecimal. */
static void look_up_raw(struct op_event *event)
{
	const char *digits = event->name + (!strncasecmp(event->name, "0x", 2) ? 2 : 1);
	OP_AUTO_FREE char *hex =
		op_format("%s%s", strncasecmp(digits, "0x", 2) ? "0x" : "", digits);
	uint64_t config;

	if ((tolower((unsigned char)*event->name) != 'r' && digits == event->name + 1) ||
	    !op_parse_u64(hex, &config))
		return;
	OP_AUTO_FREE char *name = op_format("r%" PRIx64, config);

	event->attr.type = PERF_TYPE_RAW;
	event->attr.config = config;
	op_event_found(event, name, "Raw hardware event");
}

static struct op_error *apply_unit_mask(struct op_event *event)
{
	bool maskable = false;

#if defined(__x86_64__)
	maskable = event->attr.type == PERF_TYPE_RAW && event->unit_mask <= 0xff;
#endif
	if (!event->unit_mask && !event->mask_name)
		return NULL;
	if (!maskable || event->mask_name)
		return op_remedy(op_fail("event %s has no such unit mask", event->name),
				 "give 0 as the mask; in ocount, which takes no count, that is the "
				 "first number");
	event->attr.config = (event->attr.config & ~0xff00ULL) | event->unit_mask << 8;
	return NULL;
}

static const struct {
	const char *name, *other_spelling, *description;
	enum op_event_kind kind;
} resources[] = {
	{ "memory", "mem", "Bytes by which resident memory grew", OP_EVENT_MEMORY },
	{ "io", "i/o", "Bytes read from storage, or written to it", OP_EVENT_IO },
	{ OP_SYNC_EVENT, "syncs", "Microseconds that threads were blocked in syncs",
	  OP_EVENT_SYNC },
	{ "wait", "waits", "Microseconds that threads waited, by reason", OP_EVENT_SAMPLED_WAIT },
};

bool op_resource_look_up(struct op_event *event)
{
	for (size_t i = 0; i < OP_LEN(resources); i++) {
		if (!strcasecmp(event->name, resources[i].name) ||
		    !strcasecmp(event->name, resources[i].other_spelling)) {
			op_event_found(event, resources[i].name, resources[i].description);
			event->kind = resources[i].kind;
			return true;
		}
	}
	return false;
}

struct op_error *op_event_look_up(struct op_event *event)
{
	OP_AUTO_FREE char *pmus = op_sysfs_pmus();

	if (!strcasecmp(event->name, OP_OFF_CPU) || !strcasecmp(event->name, "offcpu") ||
	    !strcasecmp(event->name, "off_cpu")) {
		look_up_generic("context-switches", event);
		op_event_found(event, OP_OFF_CPU, OFF_CPU_DESCRIPTION);
		event->kind = OP_EVENT_WAIT;
		return apply_unit_mask(event);
	}
	if (op_resource_look_up(event))
		return apply_unit_mask(event);
	look_up_alias(event);
	if (!event->description)
		look_up_generic(event->name, event);
	if (!event->description)
		look_up_raw(event);
	if (!event->description)
		OP_TRY(op_sysfs_look_up(pmus, event));
	if (!event->description)
		OP_TRY(op_tracepoint_look_up(event));
	if (!event->description)
		OP_TRY(op_native_look_up(event));
	if (!event->description)
		OP_TRY(op_sysfs_look_up_bare(pmus, event));
	return event->description ? apply_unit_mask(event) : NULL;
}

void op_event_names(op_event_visitor *visit, void *context)
{
	struct generic_entry entry;
	struct alias alias;

	for (const char *rest = alias_table; next_alias(&rest, &alias);)
		visit(context, "Aliases", alias.name, alias.description);
	for (size_t i = 0; generic_at(i, &entry); i++)
		visit(context,
		      entry.is.type == PERF_TYPE_HARDWARE   ? "Hardware events"
		      : entry.is.type == PERF_TYPE_SOFTWARE ? "Software events"
							    : "Cache events",
		      entry.is.name, entry.is.description);
	visit(context, "Waits", OP_OFF_CPU, OFF_CPU_DESCRIPTION);
	for (size_t i = 0; i < OP_LEN(resources); i++)
		visit(context, "Resources", resources[i].name, resources[i].description);
	OP_AUTO_FREE char *pmus = op_sysfs_pmus();

	op_sysfs_names(pmus, visit, context);
	op_native_names(visit, context);
	op_tracepoint_names(visit, context);
}

/* The known names that are nearest to what was typed, by edit distance, with the best first. */
struct suggestions {
	const char *typed;
	struct {
		unsigned distance;
		char *name;
	} best[3];
};

static void consider(void *context, const char *kind, const char *name, const char *description)
{
	struct suggestions *found = context;
	unsigned distance = op_edit_distance(found->typed, name);
	size_t at = OP_LEN(found->best) - 1;

	(void)kind, (void)description;
	if (strlen(found->typed) > 3 && strcasestr(name, found->typed))
		distance = OP_MIN(distance, 3);
	if (found->best[at].name && found->best[at].distance <= distance)
		return;
	free(found->best[at].name);
	for (; at && (!found->best[at - 1].name || found->best[at - 1].distance > distance); at--)
		found->best[at] = found->best[at - 1];
	found->best[at].distance = distance;
	found->best[at].name = op_strdup(name);
}

struct op_error *op_explain_unknown_event(const char *name)
{
	struct suggestions found = { .typed = name };
	OP_AUTO_LIST struct op_list nearest = { 0 };

	op_event_names(consider, &found);
	for (size_t i = 0; i < OP_LEN(found.best); i++)
		OP_PUSH(nearest, found.best[i].name);
	OP_AUTO_FREE char *names = op_list_join(&nearest, ", ");

	return op_remedy(
		op_fail_as(ENOENT, "unknown event '%s'; the nearest names are %s", name, names),
		"%s%s",
		strchr(name, ':') ? "a count is a whole number, as in cycles:100000, and "
				    "tracepoints need root; "
				  : "",
		OP_HOW_TO_LIST_EVENTS);
}
