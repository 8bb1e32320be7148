/* Prints the catalogue. */
#include "tools/ophelp/catalog.h"

#include "libcli/cli.h"
#include "libformat/xml_writer.h"
#include "libpmu/events/native.h"

#include <strings.h>
#include <unistd.h>

static char *title_of(const struct catalog *catalog)
{
	struct op_native_cpu cpu = op_native_cpu();

	return op_format("opscope: available events for CPU type \"%s\"",
			 strcmp(cpu.name, "generic") ? cpu.description
						     : catalog->machine.cpu_model);
}

static void put_heading(const struct catalog *catalog)
{
	OP_AUTO_FREE char *title = title_of(catalog);
	const struct op_topology *topology = &catalog->plan.topology;

	op_say(stdout, "%s", title);
	if (!catalog->is_pretended)
		op_say(stdout, "CPU: %s", catalog->machine.cpu_model);
	printf("Hardware counters: %u%s\n", catalog->counters,
	       catalog->counters ? "" : " (the CPU has none, or a hypervisor hides them)");
	if (catalog->is_pretended)
		return;
	OP_EACH (pmu, topology->pmus)
		if (pmu->is_core && topology->core_types > 1)
			op_say(stdout, "Core type %s: %zu CPUs", pmu->name, pmu->cpus.len);
	printf("Precise sampling: %s\n", op_precise_mechanism() ? op_precise_mechanism() : "none");
}

/* Where there is no cycle counter, a timer is sampled in its place. */
static bool has_stand_in(const struct catalog *catalog, const struct entry *entry)
{
	return !catalog->is_pretended && !entry->opens && !strcmp(entry->name, "cycles");
}

static void put_entry(const struct catalog *catalog, const struct entry *entry)
{
	op_say(stdout, "%s: (%s%s)", entry->name, entry->is_derived ? "derived, " : "",
	       catalog->is_pretended ? "not tried"
	       : entry->opens	     ? "opens here"
	       : has_stand_in(catalog, entry) && isatty(STDOUT_FILENO)
		       ? "cpu-clock stands in for it here"
		       : "does not open here");
	fputc('\t', stdout);
	if (entry->formula)
		op_say(stdout, "%s%s= %s", entry->description, *entry->description ? " " : "",
		       entry->formula);
	else
		op_say(stdout, "%s%s(min count: %" PRIu64 ")", entry->description,
		       *entry->description ? " " : "", entry->least_count);
	if (entry->masks.len)
		printf("\tUnit masks (default 0x%" PRIx64 ")\n\t----------\n", entry->default_mask);
	OP_EACH (mask, entry->masks) {
		fputc('\t', stdout);
		op_say(stdout, "0x%02" PRIx64 ": (name=%s) %s", mask->value, mask->name,
		       mask->description);
	}
}

enum part { ALL, LIVE, DEAD, NAMED };

static bool is_in(const struct catalog *catalog, const struct entry *entry, enum part part)
{
	return part == NAMED ? !strcasecmp(entry->name, catalog->wanted_name)
			     : part == ALL || (part == LIVE) == (entry->opens ||
								 has_stand_in(catalog, entry));
}

/* Lists a part of the entries under their kinds, and returns how many. */
static size_t put_part(const struct catalog *catalog, enum part part, bool follows_text)
{
	OP_AUTO_LIST struct op_list kinds = { 0 };
	size_t count = 0;

	OP_EACH (entry, catalog->entries)
		if (is_in(catalog, entry, part) && !op_list_has(&kinds, entry->kind))
			op_list_add(&kinds, entry->kind);
	OP_EACH (kind, kinds) {
		printf("%s%s%s:\n", follows_text || kind != kinds.at ? "\n" : "", *kind,
		       part == DEAD ? " that do not open here" : "");
		OP_EACH (entry, catalog->entries)
			if (is_in(catalog, entry, part) && !strcmp(entry->kind, *kind) && ++count)
				put_entry(catalog, entry);
	}
	return count;
}

static void put_for_terminal(const struct catalog *catalog, bool with_heading)
{
	size_t live = put_part(catalog, LIVE, with_heading);

	if (!with_heading)
		put_part(catalog, DEAD, live);
	else if (live < catalog->entries.len)
		printf("\n%zu more events do not open here; ophelp | less lists them too.\n",
		       catalog->entries.len - live);
}

void list_as_text(const struct catalog *catalog, bool with_heading)
{
	if (catalog->wanted_name && put_part(catalog, NAMED, false))
		return;
	if (with_heading)
		put_heading(catalog);
	if (isatty(STDOUT_FILENO) && !catalog->is_pretended)
		put_for_terminal(catalog, with_heading);
	else
		put_part(catalog, ALL, with_heading);
	if (with_heading)
		puts("\nTracepoints are listed when they are searched for, as in: ophelp "
		     "--search=sched:");
}

static void put_masks(xmlTextWriter *xml, const struct entry *entry)
{
	op_xml_open(xml, "unit_masks");
	op_xml_number(xml, "default", entry->default_mask);
	op_xml_text(xml, "category", "exclusive");
	OP_EACH (mask, entry->masks) {
		op_xml_open(xml, "unit_mask");
		op_xml_text(xml, "name", mask->name);
		op_xml_number(xml, "mask", mask->value);
		op_xml_text(xml, "desc", mask->description);
		op_xml_close(xml);
	}
	op_xml_close(xml);
}

void list_as_xml(const struct catalog *catalog)
{
	xmlTextWriter *xml = op_xml_begin_bare(stdout);
	OP_AUTO_FREE char *title = title_of(catalog);

	op_xml_open(xml, "help_events");
	op_xml_text(xml, "schemaversion", "2.0");
	op_xml_open(xml, "header");
	op_xml_text(xml, "title", title);
	op_xml_close(xml);
	OP_EACH (entry, catalog->entries) {
		OP_AUTO_FREE char *more = op_format("opens=%s%s",
						    catalog->is_pretended ? "unknown"
						    : entry->opens	  ? "yes"
									  : "no",
						    entry->is_derived ? " derived=yes" : "");

		op_xml_open(xml, "event");
		op_xml_text(xml, "event_name", entry->name);
		op_xml_text(xml, "desc", entry->description);
		op_xml_number(xml, "counter_mask",
			      entry->is_hardware ? (1ULL << catalog->counters) - 1 : 0);
		op_xml_number(xml, "min_count", entry->least_count);
		op_xml_text(xml, "ext", more);
		if (entry->masks.len)
			put_masks(xml, entry);
		op_xml_close(xml);
	}
	op_xml_finish(xml);
}
