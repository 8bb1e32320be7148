#include "libpmu/counting/plan.h"

#include "libpmu/events/names.h"
#include "libutil/file.h"

#include <errno.h>
#include <fnmatch.h>

#define MOST_DEPTH 16
#define MOST_TRIES 20000 /* It bounds the search, which nested alternatives multiply. */

/* These errnums say why a formula does not work: a name is not known, or an event does not open. */
enum { UNKNOWN = ENOENT, UNCOUNTABLE = ENODEV };

/* The state while names are expanded into one formula over the plan's events. */
struct expansion {
	struct op_plan *plan;
	struct op_formula *formula;
	enum op_mode mode;
	uint32_t group;
	unsigned depth, tries; /* How many definitions are nested now, and were tried in all. */
	/* The current definition is built in, so its unknown names need no costly suggestions. */
	bool is_built_in;

	const struct op_definition *chosen; /* The definition that last worked. */
};

void op_plan_init(struct op_plan *plan, bool is_by_cpu)
{
	op_topology_read(&plan->topology);
	plan->is_by_cpu = is_by_cpu;
	plan->may_count_kernel = op_may_sample_kernel();
}

void op_plan_deinit(struct op_plan *plan)
{
	OP_EACH (readout, plan->readouts) {
		free(readout->name);
		free(readout->unit);
		free(readout->problem);
		free(readout->formula.at);
	}
	free(plan->readouts.at);
	op_events_deinit(&plan->events);
	op_topology_deinit(&plan->topology);
	op_formulas_deinit(&plan->formulas);
}

/* The built-in tables are added late, because matching their "cpu" lines starts libpfm4. */
const struct op_formulas *op_plan_formulas(struct op_plan *plan)
{
	if (!plan->has_built_in)
		op_formulas_add_built_in(&plan->formulas);
	plan->has_built_in = true;
	return &plan->formulas;
}

static void drop_events_from(struct op_plan *plan, size_t count)
{
	while (plan->events.len > count)
		op_event_deinit(&plan->events.at[--plan->events.len]);
}

static bool happens_only_in_kernel(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE &&
	       (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		attr->config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

/* Some events, such as Intel's top-down ones, open only behind the leader of their group. */
static bool opens(const struct expansion *expansion, struct perf_event_attr attr)
{
	const struct op_plan *plan = expansion->plan;

	if (plan->opens_nothing || op_event_opens(&plan->topology, attr, plan->is_by_cpu))
		return true;
	OP_EACH (event, plan->events) {
		if (!expansion->group || event->group != expansion->group)
			continue;
		int errnum = errno;
		OP_AUTO_CLOSE int leader = op_perf_event_open(&event->attr, 0, -1);
		OP_AUTO_CLOSE int fd =
			leader < 0 ? -1 : op_perf_event_open_in(&attr, 0, -1, leader);

		errno = errnum;
		return fd >= 0;
	}
	return false;
}

static struct op_error *check_countable(const struct expansion *expansion, struct op_event *event)
{
	const struct op_plan *plan = expansion->plan;
	enum op_mode mode = expansion->mode;
	struct perf_event_attr *attr = &event->attr;
	bool hides_kernel = !plan->may_count_kernel;

	if (op_counts_amounts(event->kind))
		return op_remedy(op_fail("%s is a profile, and no count", event->name),
				 "record it with operf; optrace sums up each thread's waits");
	if (hides_kernel && (!(mode & OP_MODE_USER) || happens_only_in_kernel(attr) ||
			     attr->type == PERF_TYPE_TRACEPOINT))
		return op_fail_as(UNCOUNTABLE, "%s is in the kernel, which needs root",
				  event->name);
	if (op_is_timer(attr) && mode != OP_MODE_BOTH)
		return op_fail_as(UNCOUNTABLE, "%s does not tell user from kernel time",
				  event->name);
	attr->exclude_kernel = attr->exclude_hv = hides_kernel || !(mode & OP_MODE_KERNEL);
	attr->exclude_user = !(mode & OP_MODE_USER);
	if (opens(expansion, *attr))
		return NULL;
	if (op_means_no_counter(errno))
		return op_fail_as(UNCOUNTABLE, "this machine has no counter for %s", event->name);
	return op_explain_open_failure(event->name, plan->is_by_cpu, "count");
}

/* Adds the event to the formula, and to the plan unless an equal one is there already. */
static struct op_error *push_found(const struct expansion *expansion, struct op_event *event)
{
	struct op_plan *plan = expansion->plan;
	size_t at = 0;

	event->group = expansion->group;
	while (at < plan->events.len &&
	       (memcmp(&plan->events.at[at].attr, &event->attr, sizeof event->attr) != 0 ||
		(event->group && plan->events.at[at].group != event->group)))
		at++;
	if (at == OP_MOST_COUNTED)
		return op_remedy(
			op_fail("at most %d events can be counted at once", OP_MOST_COUNTED),
			"ask for fewer");
	OP_PUSH(*expansion->formula, { OP_STEP_EVENT, (uint32_t)at, 0 });
	if (at == plan->events.len)
		OP_PUSH(plan->events, op_event_copy(event));
	return NULL;
}

/* Looks the event up, which gives it its proper name even if it then does not open. */
static struct op_error *push_event(const struct expansion *expansion, struct op_event *event)
{
	struct op_error *err = op_event_or_preset_look_up(event);

	if (!err && !event->description)
		err = expansion->is_built_in ? op_fail("unknown")
					     : op_explain_unknown_event(event->name);
	if (err)
		err->errnum = UNKNOWN;
	OP_TRY(err ? err : check_countable(expansion, event));
	return push_found(expansion, event);
}

static struct op_error *push_named_event(const struct expansion *expansion, const char *name)
{
	OP_AUTO(op_events_deinit) struct op_events parsed = { 0 };
	struct expansion inner = *expansion;

	OP_TRY(op_events_parse_counted(name, &parsed));
	if (parsed.len != 1)
		return op_remedy(op_fail("'%s' is more than one event", name),
				 "put one in each [...]");
	inner.mode &=
		(parsed.at->user ? OP_MODE_USER : 0) | (parsed.at->kernel ? OP_MODE_KERNEL : 0);
	if (!inner.mode) {
		OP_PUSH(*expansion->formula, { .kind = OP_STEP_NUMBER });
		return NULL;
	}

	return push_event(&inner, parsed.at);
}

/* An event that only counts in a group brings the whole group with it. */
static struct op_error *push_member(const struct expansion *expansion, const struct op_list *group,
				    const char *name)
{
	OP_AUTO_FREE struct op_formula others = { 0 };
	struct expansion inner = *expansion;

	inner.group = UINT32_MAX - (uint32_t)(group - expansion->plan->formulas.groups.at) * 4 -
		      expansion->mode;
	OP_EACH (member, *group) {
		inner.formula = strcmp(*member, name) ? &others : expansion->formula;

		OP_TRY(push_named_event(&inner, *member));
	}
	return NULL;
}

static struct op_error *push_name(struct expansion *expansion, const char *name);

static struct op_error *push_definition(struct expansion *expansion,
					const struct op_definition *definition)
{
	if (expansion->depth == MOST_DEPTH || ++expansion->tries > MOST_TRIES)
		return op_remedy(op_fail("%s is defined in terms of itself, or too deeply",
					 definition->name),
				 "definitions may use each other up to %d deep", MOST_DEPTH);
	struct op_error *err = NULL;

	expansion->depth++;
	OP_EACH (step, definition->formula) {
		expansion->is_built_in = !definition->origin;
		if (step->kind != OP_STEP_NAME)
			OP_PUSH(*expansion->formula, *step);
		else if ((err = push_name(expansion, definition->names.at[step->index])))
			break;
	}
	expansion->depth--;
	if (!err && expansion->formula->len > OP_MOST_STEPS)
		err = op_remedy(
			op_fail("%s has more than %d parts", definition->name, OP_MOST_STEPS),
			"make it simpler");
	return err;
}

/* Tells whether the error means only that this machine lacks an event. */
static bool is_unavailable(const struct op_error *err)
{
	return err && (err->errnum == UNKNOWN || err->errnum == UNCOUNTABLE);
}

/* Warns that a user's definition was skipped for an unknown event, which may be misspelt. */
static void warn_of_skipped(struct op_formulas *formulas, const struct op_definition *skipped,
			    const struct op_error *err)
{
	if (!skipped || !skipped->origin || err->errnum != UNKNOWN)
		return;
	OP_AUTO_FREE char *text = op_format("%s is passed over for a later definition of %s: %s",
					    skipped->origin, skipped->name, err->message);

	if (!op_list_has(&formulas->doubts, text))
		op_list_add(&formulas->doubts, text);
}

/*
 * Expands the first definition of `name` that works. If none does, an unknown event is the user's
 * mistake when the last definition is the user's, and otherwise something that this CPU lacks.
 */
static struct op_error *push_alternatives(struct expansion *expansion, const char *name)
{
	const struct op_definition *definition, *last = NULL;
	size_t steps = expansion->formula->len, events = expansion->plan->events.len, from = 0;
	struct op_error *err = NULL;

	while ((!last || is_unavailable(err)) &&
	       (definition = op_formulas_next(&expansion->plan->formulas, name, &from))) {
		if (err)
			warn_of_skipped(&expansion->plan->formulas, last, err);
		op_error_free(err);
		err = push_definition(expansion, last = definition);
		if (!err)
			expansion->chosen = definition;
		if (err) {
			expansion->formula->len = steps;
			drop_events_from(expansion->plan, events);
		}
	}
	if (!err || !last || err->errnum == UNCOUNTABLE)
		return err;
	if (last->origin) {
		bool is_placed = strstr(err->message, ": line ");

		if (err->errnum == UNKNOWN)
			op_remedy(err, "ophelp lists the events; a minus needs spaces around it");
		err->errnum = EINVAL;
		return is_placed ? err : op_wrap(err, "%s", last->origin);
	}
	if (err->errnum != UNKNOWN)
		return err;
	op_error_free(err);
	return op_fail_as(UNCOUNTABLE, "this CPU lacks the events for it");
}

/* Adds the number of issue slots in a cycle, which top-down metrics need. */
static struct op_error *push_slots(const struct expansion *expansion)
{
	OP_AUTO_FREE char *pmus = op_sysfs_pmus();

	OP_EACH (pmu, expansion->plan->topology.pmus) {
		OP_AUTO_FREE char *text = op_read_text("%s/%s/caps/slots", pmus, pmu->name);
		uint64_t slots;

		if (text && op_parse_u64(text, &slots) && slots &&
		    expansion->plan->topology.core_types == 1) {
			OP_PUSH(*expansion->formula, { OP_STEP_NUMBER, 0, (double)slots });
			return NULL;
		}
	}
	return op_fail_as(UNKNOWN, "this CPU does not say how many slots it has");
}

/* By an erratum, a Neoverse N2 before r0p3 counts one stalled slot too many in each cycle. */
static double false_stalls(void)
{
	OP_AUTO_FREE char *text =
		op_read_text("%s/devices/system/cpu/cpu0/regs/identification/midr_el1", op_sysfs());
	uint64_t id;

	return text && op_parse_u64(text, &id) && id >= 0x410fd490 && id < 0x410fd493;
}

static struct op_error *push_name(struct expansion *expansion, const char *name)
{
	if (!strcasecmp(name, "false_stalls_per_cycle")) {
		OP_PUSH(*expansion->formula, { OP_STEP_NUMBER, 0, false_stalls() });
		return NULL;
	}
	if (!strcasecmp(name, "seconds")) {
		OP_PUSH(*expansion->formula, { .kind = OP_STEP_SECONDS });
		return NULL;
	}
	if (!strcasecmp(name, "slots_per_cycle"))
		return push_slots(expansion);
	if (op_formulas_next(&expansion->plan->formulas, name, &(size_t){ 0 }))
		return push_alternatives(expansion, name);
	OP_EACH (group, expansion->plan->formulas.groups)
		if (op_list_has(group, name))
			return push_member(expansion, group, name);
	return push_named_event(expansion, name);
}

/* A readout that cannot be counted is kept, with the reason. Frees or returns `err`. */
static struct op_error *add_readout(struct op_plan *plan, struct op_readout readout,
				    struct op_error *err)
{
	if (err && err->errnum != UNCOUNTABLE) {
		free(readout.formula.at);
		return err;
	}
	readout.name = op_strdup(readout.name);
	readout.unit = op_strdup(readout.unit);
	readout.problem = err ? op_strdup(err->message) : NULL;
	op_error_free(err);
	OP_PUSH(plan->readouts, readout);
	return NULL;
}

/* Adds a readout for a preset or metric. */
static struct op_error *add_defined(struct op_plan *plan, const char *name, enum op_mode mode,
				    uint32_t group)
{
	const struct op_definition *first = op_formulas_next(&plan->formulas, name, &(size_t){ 0 });
	struct op_readout readout = { first->name, first->unit, .mode = mode,
				      .is_metric = !op_is_preset(name) };
	struct op_error *err = push_alternatives(
		&(struct expansion){
			.plan = plan, .formula = &readout.formula, .mode = mode, .group = group },
		name);

	return add_readout(plan, readout, err);
}

static struct op_error *add_event(struct op_plan *plan, const struct op_event *typed,
				  enum op_mode mode, uint32_t group)
{
	OP_AUTO(op_event_deinit) struct op_event event = op_event_copy(typed);
	struct op_readout readout = { .unit_mask = typed->unit_mask, .mode = mode };
	struct op_error *err = push_event(
		&(struct expansion){
			.plan = plan, .formula = &readout.formula, .mode = mode, .group = group },
		&event);

	readout.name = event.name;
	readout.unit = op_is_timer(&event.attr) ? "ns" : event.scale_unit ? event.scale_unit : "";
	return add_readout(plan, readout, err);
}

static bool is_timer_named(const char *name)
{
	return !strcasecmp(name, "cpu-clock") || !strcasecmp(name, "task-clock");
}

struct op_error *op_plan_add_events(struct op_plan *plan, const char *list)
{
	OP_AUTO(op_events_deinit) struct op_events typed = { 0 };
	uint32_t groups_before = plan->group_count;

	OP_TRY(op_events_parse_counted(list, &typed));
	OP_EACH (event, typed) {
		enum op_mode asked =
			(event->user ? OP_MODE_USER : 0) | (event->kernel ? OP_MODE_KERNEL : 0);
		bool splits =
			plan->splits_modes && asked == OP_MODE_BOTH && !is_timer_named(event->name);
		bool is_defined = op_formulas_next(
			op_is_preset(event->name) ? op_plan_formulas(plan) : &plan->formulas,
			event->name, &(size_t){ 0 });
		uint32_t group = event->group ? groups_before + event->group : 0;

		plan->group_count = OP_MAX(plan->group_count, group);
		for (enum op_mode mode = OP_MODE_USER; mode <= OP_MODE_BOTH; mode++)
			if (splits ? mode != OP_MODE_BOTH : mode == asked)
				OP_TRY(is_defined ? add_defined(plan, event->name, mode, group)
						  : add_event(plan, event, mode, group));
	}
	return NULL;
}

static bool is_listed(const struct op_plan *plan, const char *name)
{
	OP_EACH (readout, plan->readouts)
		if (!strcasecmp(readout->name, name))
			return true;
	return false;
}

struct op_error *op_plan_add_metrics(struct op_plan *plan, const char *name)
{
	OP_AUTO_FREE char *family = op_format("%s.*", name);
	bool any = false;

	OP_EACH (definition, op_plan_formulas(plan)->definitions) {
		const char *its = definition->name;

		if (!op_is_metric(its) ||
		    (fnmatch(name, its, FNM_CASEFOLD) && fnmatch(family, its, FNM_CASEFOLD)))
			continue;
		any = true;
		if (is_listed(plan, its))
			continue;
		for (enum op_mode mode = OP_MODE_USER; mode <= OP_MODE_BOTH; mode++)
			if (plan->splits_modes != (mode == OP_MODE_BOTH))
				OP_TRY(add_defined(plan, its, mode, 0));
	}
	return any ? NULL
		   : op_remedy(op_fail("there is no metric '%s'", name),
			       "ophelp --metrics lists them; one after a cpu line is only for "
			       "those CPUs");
}

const struct op_definition *op_plan_choose(struct op_plan *plan, const char *name, char **text)
{
	OP_AUTO_FREE struct op_formula formula = { 0 };
	struct expansion expansion = { .plan = plan, .formula = &formula, .mode = OP_MODE_BOTH };
	size_t events = plan->events.len;

	op_plan_formulas(plan);
	bool works = !op_failed(push_alternatives(&expansion, name));

	if (works && text)
		*text = op_formula_text(plan, &formula);
	drop_events_from(plan, events);
	return works ? expansion.chosen : NULL;
}

/*
 * If no definition of the preset works here, the first is used, so that its failure is explained.
 */
static struct op_error *look_up_preset(struct op_event *event)
{
	OP_AUTO(op_plan_deinit) struct op_plan plan = { 0 };

	op_plan_init(&plan, false);
	const struct op_definition *first =
		op_formulas_next(op_plan_formulas(&plan), event->name, &(size_t){ 0 });
	const struct op_definition *chosen =
		first ? op_plan_choose(&plan, event->name, NULL) : NULL;

	if (!first)
		return NULL;
	chosen = chosen ? chosen : first;
	if (chosen->formula.len > 1)
		return op_remedy(
			op_fail("%s is derived from several events, so it cannot be sampled",
				first->name),
			"count it with ocount, or sample a part of it: %s", chosen->text);
	free(event->name);
	event->name = op_strdup(chosen->text);
	OP_TRY(op_event_or_preset_look_up(event));
	if (!event->description)
		return op_remedy(op_fail("this CPU has no event for %s", first->name),
				 "ophelp lists what works here");
	op_event_found(event, first->name, first->description);
	return NULL;
}

struct op_error *op_event_or_preset_look_up(struct op_event *event)
{
	return op_is_preset(event->name) ? look_up_preset(event) : op_event_look_up(event);
}
