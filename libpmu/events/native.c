#include "libpmu/events/native.h"

#include <ctype.h>
#include <errno.h>
#include <perfmon/pfmlib.h>
#include <strings.h>

/*
 * This is pfm_perf_encode_arg_t. <perfmon/pfmlib_perf_event.h> cannot be included, because its own
 * copy of the kernel's definitions clashes with <linux/perf_event.h>.
 */
struct perf_encoding {
	struct perf_event_attr *attr;
	char **full_name;
	size_t size;
	int index, cpu, flags, padding;
};

/* The PMU that `op_native_pretend` chose, or 0. libpfm4 still lists this machine's own too. */
static pfm_pmu_t pretended;

static bool is_core(pfm_pmu_t id, pfm_pmu_info_t *pmu)
{
	*pmu = (pfm_pmu_info_t){ .size = sizeof *pmu };
	return pfm_get_pmu_info(id, pmu) == PFM_SUCCESS && pmu->type == PFM_PMU_TYPE_CORE;
}

static bool is_in_use(pfm_pmu_t id, pfm_pmu_info_t *pmu)
{
	return is_core(id, pmu) && pmu->is_present && (!pretended || id == pretended);
}

/* Returns the name, as PMU::NAME if another CPU is pretended. The caller frees it. */
static char *qualified(const char *name)
{
	pfm_pmu_info_t pmu;

	return pretended && is_core(pretended, &pmu) && !strstr(name, "::")
		       ? op_format("%s::%s", pmu.name, name)
		       : op_strdup(name);
}

struct op_error *op_native_look_up(struct op_event *event)
{
	OP_AUTO_FREE char *name = op_format("%s%s%s", event->name, event->mask_name ? ":" : "",
					    event->mask_name ? event->mask_name : "");
	struct perf_event_attr attr = { .size = PERF_ATTR_SIZE_VER2 };
	struct perf_encoding encoding = { .attr = &attr, .size = sizeof encoding };
	pfm_event_info_t info = { .size = sizeof info };

	if (pfm_initialize() != PFM_SUCCESS)
		return NULL;
	OP_AUTO_FREE char *whole = qualified(name);
	int status =
		pfm_get_os_event_encoding(whole, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding);

	if (status == PFM_ERR_UMASK && event->unit_mask) {
		/* libpfm4 takes a number in place of a mask's name. */
		OP_AUTO_FREE char *masked = op_format("%s:%#" PRIx64, whole, event->unit_mask);

		status = pfm_get_os_event_encoding(masked, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
						   &encoding);
	}
	if (status == PFM_ERR_UMASK || (status == PFM_ERR_ATTR && event->mask_name))
		return op_remedy(
			op_fail_as(ENODATA, "event %s: the unit mask is missing or unknown", name),
			"ophelp shows each event with its masks");
	if (status != PFM_SUCCESS ||
	    pfm_get_event_info(encoding.index, PFM_OS_NONE, &info) != PFM_SUCCESS)
		return NULL;
	event->attr.type = attr.type;
	event->attr.config = attr.config;
	event->attr.config1 = attr.config1;
	event->attr.config2 = attr.config2;
	free(event->mask_name);
	event->mask_name = NULL;
	for (char *at = name; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	op_event_found(event, name, info.desc);
	return NULL;
}

uint64_t op_native_code(const char *name)
{
	pfm_event_info_t info = { .size = sizeof info };

	OP_AUTO_FREE char *whole = qualified(name);

	pfm_get_event_info(pfm_find_event(whole), PFM_OS_NONE, &info);
	return info.code & 0xfff;
}

struct op_native_cpu op_native_cpu(void)
{
	struct op_native_cpu found = { "generic", "generic", 0 };
	pfm_pmu_info_t pmu;

	/* Intel's architectural PMU is present beside a known model's, and the model wins. */
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX && pfm_initialize() == PFM_SUCCESS; id++)
		if (is_in_use(id, &pmu) && (!found.counters || id != PFM_PMU_INTEL_X86_ARCH))
			found = (struct op_native_cpu){ pmu.name, pmu.desc,
							(unsigned)OP_MAX(pmu.num_cntrs, 0) };
	return found;
}

void op_native_cpu_types(struct op_list *names)
{
	pfm_pmu_info_t pmu;

	pfm_initialize();
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++)
		if (is_core(id, &pmu))
			op_list_add(names, pmu.name);
}

/*
 * Drops punctuation and spaces, and shortens "family" to "fam". OProfile's ivybridge and family10
 * then match libpfm4's "Ivy Bridge" and "Fam10h". The caller frees the result.
 */
static char *normalized(const char *name)
{
	char *text = op_strdup(name), *to = text;

	for (; *name; name++) {
		if (isalnum((unsigned char)*name))
			*to++ = *name;
		name += strncasecmp(name, "mily", 4) ? 0 : 3;
	}
	*to = '\0';
	return text;
}

static bool describes(const pfm_pmu_info_t *pmu, const char *word)
{
	OP_AUTO_FREE char *both = op_format("%s %s", pmu->desc, pmu->name);
	OP_AUTO_FREE char *text = normalized(both);
	OP_AUTO_FREE char *wanted = normalized(strcasecmp(word, "core_2") ? word : "Intel Core");

	return strlen(wanted) > 3 && strcasestr(text, wanted) && !strcasestr(text, "deprecated");
}

struct op_error *op_native_pretend(const char *cpu_type)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	const char *word = op_base_name(cpu_type), *found = NULL;
	pfm_pmu_info_t pmu;

	op_native_cpu_types(&names);
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		if (is_core(id, &pmu) &&
		    (!strcasecmp(pmu.name, word) || (!found && describes(&pmu, word)))) {
			found = pmu.name;
			pretended = id;
		}
	}
	OP_AUTO_FREE char *all = op_list_join(&names, " ");

	if (!found)
		return op_remedy(op_fail("there is no table for the CPU type '%s'", cpu_type),
				 "give one of: %s", all);
	pfm_terminate();
	setenv("LIBPFM_FORCE_PMU", found, 1);
	return NULL;
}

static void visit_with_masks(const pfm_event_info_t *info, op_event_visitor *visit, void *context)
{
	visit(context, "Native events", info->name, info->desc);
	for (int i = 0; i < info->nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof mask };

		if (pfm_get_event_attr_info(info->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		OP_AUTO_FREE char *name = op_format("%s:%s", info->name, mask.name);

		visit(context, "Native events", name, mask.desc);
	}
}

void op_native_names(op_event_visitor *visit, void *context)
{
	if (pfm_initialize() != PFM_SUCCESS)
		return;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu;

		if (!is_in_use(id, &pmu))
			continue;
		for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index)) {
			pfm_event_info_t info = { .size = sizeof info };

			if (pfm_get_event_info(index, PFM_OS_NONE, &info) == PFM_SUCCESS)
				visit_with_masks(&info, visit, context);
		}
	}
}
