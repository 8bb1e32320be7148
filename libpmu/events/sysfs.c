#include "libpmu/events/sysfs.h"

#include "libutil/file.h"

#include <locale.h>
#include <strings.h>

char *op_find_entry(int dir, const char *path, const char *name)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	op_failed(op_list_dir(dir, path, &names));
	OP_EACH (entry, names)
		if (!strcasecmp(*entry, name))
			return op_strdup(*entry);
	return NULL;
}

static char *read_entry(const char *pmu, const char *folder, const char *name)
{
	OP_AUTO_FREE char *path = op_format("%s/%s", pmu, folder);
	OP_AUTO_FREE char *entry = op_find_entry(AT_FDCWD, path, name);

	return entry ? op_read_text("%s/%s", path, entry) : NULL;
}

/*
 * Puts a term's value into the bits that a format such as "config1:0-7,32-35" lists, lowest first.
 * Returns false if the format is malformed or the value does not fit.
 */
static bool place_bits(const char *format, uint64_t value, struct perf_event_attr *attr)
{
	OP_AUTO_FREE struct op_cpus bits = { 0 };
	__u64 *word = op_starts_with(format, "config:")	   ? &attr->config
		      : op_starts_with(format, "config1:") ? &attr->config1
		      : op_starts_with(format, "config2:") ? &attr->config2
							   : NULL;

	if (!word || !op_cpus_parse(strchr(format, ':') + 1, &bits))
		return false;
	OP_EACH (bit, bits) {
		*word = (*word & ~(1ULL << *bit % 64)) | (value & 1) << *bit % 64;
		value >>= 1;
	}
	return !value;
}

/* Applies a list of TERM[=VALUE]. With `allow_events`, an item may be one of the PMU's events. */
static struct op_error *apply_terms(const char *pmu, const char *text, bool allow_events,
				    struct perf_event_attr *attr)
{
	OP_AUTO_LIST struct op_list terms = { 0 };

	op_list_split(&terms, text, ',');
	OP_EACH (term, terms) {
		char *equals = strchr(*term, '=');
		uint64_t value = 1;

		if (equals)
			*equals = '\0';
		const char *key = op_trim(*term);
		OP_AUTO_FREE char *named =
			allow_events && !equals ? read_entry(pmu, "events", key) : NULL;
		OP_AUTO_FREE char *format = op_starts_with(key, "config")
						    ? op_format("%s:0-63", key)
						    : read_entry(pmu, "format", key);

		if (named)
			OP_TRY(apply_terms(pmu, named, false, attr));
		else if (!format)
			return op_remedy(op_fail("there is no event or term '%s'", key),
					 "see %s/events and %s/format", pmu, pmu);
		else if ((equals && !op_parse_u64(equals + 1, &value)) ||
			 !place_bits(format, value, attr))
			return op_remedy(op_fail("the value of '%s' does not fit", key),
					 "give a number for the bits %s", format);
	}
	return NULL;
}

struct op_error *op_sysfs_look_up(const char *pmus, struct op_event *event)
{
	OP_AUTO_FREE char *text = op_strdup(event->name);
	char *terms = strchr(text, '/');

	if (!terms || !op_ends_with(terms + 1, "/"))
		return NULL;
	*terms++ = '\0';
	terms[strlen(terms) - 1] = '\0';

	OP_AUTO_FREE char *pmu_name = op_find_entry(AT_FDCWD, pmus, text);
	if (!pmu_name)
		return op_remedy(
			op_fail("event %s: this machine has no PMU '%s'", event->name, text),
			"see opctl --list-events");
	OP_AUTO_FREE char *pmu = op_format("%s/%s", pmus, pmu_name);
	OP_AUTO_FREE char *type = op_read_text("%s/type", pmu);
	OP_AUTO_FREE char *name = op_format("%s/%s/", pmu_name, terms);

	event->attr.type = type ? (uint32_t)strtoul(type, NULL, 10) : UINT32_MAX;
	OP_TRY(op_wrap(apply_terms(pmu, terms, true, &event->attr), "event %s", event->name));
	op_event_found(event, name, "PMU event");

	OP_AUTO_FREE char *scale_name = op_format("%s.scale", terms);
	OP_AUTO_FREE char *unit_name = op_format("%s.unit", terms);
	OP_AUTO_FREE char *scale = read_entry(pmu, "events", scale_name);
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);

	event->scale = scale ? strtod_l(scale, NULL, plain) : 0;
	event->scale_unit = read_entry(pmu, "events", unit_name);
	freelocale(plain);
	return NULL;
}

struct op_error *op_sysfs_look_up_bare(const char *pmus, struct op_event *event)
{
	OP_AUTO_LIST struct op_list devices = { 0 };

	op_failed(op_list_dir(AT_FDCWD, pmus, &devices));
	/* The search goes backwards, so that cpu_core is preferred to cpu_atom. */
	for (size_t i = devices.len; i-- && !strchr(event->name, '.');) {
		OP_AUTO_FREE char *pmu = op_format("%s/%s", pmus, devices.at[i]);
		OP_AUTO_FREE char *terms = read_entry(pmu, "events", event->name);
		OP_AUTO_FREE char *bare = terms ? event->name : NULL;

		if (terms) {
			event->name = op_format("%s/%s/", devices.at[i], bare);
			return op_sysfs_look_up(pmus, event);
		}
	}
	return NULL;
}

void op_sysfs_names(const char *pmus, op_event_visitor *visit, void *context)
{
	OP_AUTO_LIST struct op_list devices = { 0 };

	op_failed(op_list_dir(AT_FDCWD, pmus, &devices));
	OP_EACH (pmu, devices) {
		OP_AUTO_FREE char *path = op_format("%s/%s/events", pmus, *pmu);
		OP_AUTO_LIST struct op_list events = { 0 };

		op_failed(op_list_dir(AT_FDCWD, path, &events));
		OP_EACH (event, events) {
			OP_AUTO_FREE char *name = op_format("%s/%s/", *pmu, *event);

			if (!strchr(*event, '.')) /* NAME.scale and NAME.unit are not events. */
				visit(context, "PMU events", name, "");
		}
	}
}
