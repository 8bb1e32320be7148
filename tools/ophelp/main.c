/* ophelp: lists and checks the events of this CPU, or of another. */
#include "tools/ophelp/catalog.h"

#include "libcli/cli.h"
#include "libpmu/events/names.h"
#include "libpmu/events/native.h"
#include "libpmu/sampling/prepare.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_COUNT 100000
#define STACK_COST 15 /* a sample with its stack, in samples without */

static const struct op_tool tool = {
	.name = "ophelp",
	.synopsis = "[FLAG]... [EVENT | WORD]",
	.examples = "  ophelp                     every event, and whether it opens here\n"
		    "  ophelp --search=cache\n"
		    "  ophelp --metrics           what ocount can compute\n",
};

struct flags {
	int xml, get_type, get_default, check, ignore_count, unit_mask, extra_mask, metrics;
	char **cpu_type, **search, **call_graph, **tables;
};

static struct op_error *look_up(struct op_event *event)
{
	OP_TRY(op_event_or_preset_look_up(event));
	return event->description ? NULL : op_explain_unknown_event(event->name);
}

static struct op_error *check_event(const struct catalog *catalog, const struct flags *flags,
				    struct op_event *event, uint64_t factor)
{
	OP_TRY(look_up(event));
	uint64_t least = op_event_least_count(event, &catalog->machine) * factor;

	if (!flags->ignore_count && event->count && event->count < least)
		return op_remedy(op_fail("the count %" PRIu64 " is too low for %s", event->count,
					 event->name),
				 "give at least %" PRIu64, least);
	OP_AUTO(op_events_deinit) struct op_events alone = { 0 };

	if (catalog->is_pretended)
		return NULL;
	OP_PUSH(alone,
		{ op_strdup(event->name), .unit_mask = event->unit_mask, .precise = event->precise,
		  .kernel = event->kernel && catalog->plan.may_count_kernel, .user = event->user });
	return op_events_prepare(&alone, &(struct op_event_use){ .machine = &catalog->machine });
}

/* The kernel chooses the counters, so the numbers are only the events' places in the list. */
static struct op_error *check_events(const struct catalog *catalog, const struct flags *flags,
				     struct op_events *events)
{
	uint64_t depth = 0;

	if (flags->call_graph)
		OP_TRY(op_cli_number("callgraph", op_last_value(flags->call_graph), 0, UINT32_MAX,
				     &depth));
	OP_EACH (event, *events)
		OP_TRY(check_event(catalog, flags, event, depth ? STACK_COST : 1));
	for (size_t i = 0; i < events->len; i++)
		printf("%zu%s", i, i + 1 < events->len ? " " : "\n");
	return NULL;
}

static struct op_error *print_mask(struct catalog *catalog, struct op_event *event)
{
	OP_AUTO_FREE char *name = op_strdup(event->name);
	struct op_error *err = look_up(event);

	if (!err) {
		printf("%" PRIu64 "\n", mask_of(&event->attr));
		return NULL;
	}
	catalog->word = name; /* one that needs a mask has its first as the default */
	catalog_add_events(catalog);
	OP_EACH (entry, catalog->entries) {
		if (strcasecmp(entry->name, name) != 0 || event->mask_name)
			continue;
		printf("%" PRIu64 "\n", entry->default_mask);
		op_error_free(err);
		return NULL;
	}
	return err;
}

static struct op_error *list(struct catalog *catalog, const struct flags *flags, const char *word)
{
	catalog->word = word;
	if (!flags->metrics)
		catalog_add_events(catalog);
	if (flags->metrics || (word && !flags->xml))
		catalog_add_metrics(catalog);
	if (!catalog->entries.len)
		return op_remedy(op_fail("no event has '%s' in its name or description", word),
				 "try a shorter word; ophelp alone lists them all");
	OP_EACH (own, catalog->plan.formulas.definitions)
		if (own->origin && op_is_metric(own->name))
			OP_TRY(op_plan_add_metrics(&catalog->plan, own->name));
	OP_EACH (doubt, catalog->plan.formulas.doubts)
		op_say(stderr, "ophelp: warning: %s", *doubt);
	if (flags->xml)
		list_as_xml(catalog);
	else
		list_as_text(catalog, !word && !flags->metrics);
	return NULL;
}

/* Lists the entries of just that name or, if it is an alias of one, all that mention it. */
static struct op_error *describe(struct catalog *catalog, const struct flags *flags,
				 const char *name)
{
	catalog->wanted_name = name;
	return list(catalog, flags, name);
}

/* A word that is no event's name is searched for. */
static struct op_error *print_code(struct catalog *catalog, const struct flags *flags,
				   const char *word)
{
	OP_AUTO(op_event_deinit) struct op_event event = { .name = op_strdup(word) };
	struct op_error *err = op_event_or_preset_look_up(&event);

	if (isatty(STDOUT_FILENO) && (err ? err->errnum == ENODATA : event.description != NULL)) {
		op_error_free(err);
		return describe(catalog, flags, word);
	}
	if (err && err->errnum == ENODATA) /* it needs a mask, which is no part of its code */
		printf("%" PRIu64 "\n", op_native_code(word));
	else if (!err && event.description)
		printf("%" PRIu64 "\n", code_of(&event.attr));
	else
		return op_error_free(err), list(catalog, flags, word);
	op_error_free(err);
	return NULL;
}

static struct op_error *answer_about(struct catalog *catalog, const struct flags *flags,
				     const struct op_list *words)
{
	OP_AUTO(op_events_deinit) struct op_events events = { 0 };

	if (!words->len)
		return op_remedy(op_fail("no event is given"),
				 "give NAME[:COUNT[:MASK[:KERNEL[:USER]]]]");
	OP_EACH (word, *words)
		OP_TRY(op_events_parse(*word, &events));
	if (flags->check)
		return check_events(catalog, flags, &events);
	OP_EACH (event, events)
		OP_TRY(print_mask(catalog, event));
	return NULL;
}

static struct op_error *run(const struct flags *flags, const struct op_list *words)
{
	OP_AUTO(catalog_deinit) struct catalog catalog = { .is_pretended = flags->cpu_type };
	OP_AUTO_FREE char *phrase = op_list_join(words, " ");

	if (flags->get_type + flags->get_default + flags->check + flags->unit_mask +
		    flags->extra_mask + (flags->xml || flags->metrics || flags->search) >
	    1)
		return op_remedy(op_fail("there is more than one thing to print"),
				 "ask for one in each call");
	if (flags->cpu_type)
		OP_TRY(op_native_pretend(op_last_value(flags->cpu_type)));
	for (char **path = flags->tables; path && *path; path++)
		OP_TRY(op_formulas_read(&catalog.plan.formulas, *path));
	catalog_init(&catalog);
	if (flags->get_type)
		op_say(stdout, "%s",
		       strcmp(op_native_cpu().name, "generic") ? op_native_cpu().description
							       : catalog.machine.cpu_model);
	else if (flags->get_default)
		printf("CPU_CLK_UNHALTED:%d:0:1:1\n", DEFAULT_COUNT);
	else if (flags->check || flags->unit_mask || flags->extra_mask)
		return answer_about(&catalog, flags, words);
	else if (words->len && !flags->xml && !flags->metrics && !flags->search)
		return print_code(&catalog, flags, phrase);
	else
		return list(&catalog, flags,
			    flags->search ? op_last_value(flags->search)
			    : words->len  ? phrase
					  : NULL);
	return NULL;
}

int main(int argc, char **argv)
{
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("search", 's', flags.search, "WORD",
			 "list what has this in its name or description"),
		OP_SWITCH("metrics", 'm', flags.metrics, "list the metrics and their formulas"),
		OP_VALUE("metrics-file", '\0', flags.tables, "FILE",
			 "with those of your own table"),
		OP_SWITCH("xml", 'X', flags.xml, "write the list as XML"),
		OP_VALUE("cpu-type", 'c', flags.cpu_type, "TYPE",
			 "describe another CPU, such as skx"),
		OP_SWITCH("get-cpu-type", 'r', flags.get_type, "print the CPU's name"),
		OP_SWITCH("get-default-event", 'd', flags.get_default,
			  "print a specification for cycles"),
		OP_SWITCH("check-events", 'e', flags.check, "check that the events can be sampled"),
		OP_SWITCH("ignore-count", 'i', flags.ignore_count, "but not their counts"),
		OP_VALUE("callgraph", '\0', flags.call_graph, "DEPTH",
			 "and want counts that suit call stacks"),
		OP_SWITCH("unit-mask", 'u', flags.unit_mask, "print an event's default mask"),
		OP_SWITCH("extra-mask", 'E', flags.extra_mask,
			  "print the value of NAME:COUNT:MASK's mask"),
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err)
		err = run(&flags, &words);
	op_cli_free_values(options);
	return op_cli_finish(&tool, err);
}
