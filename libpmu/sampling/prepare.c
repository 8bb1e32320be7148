#include "libpmu/sampling/prepare.h"

#include "libpmu/counting/plan.h"
#include "libpmu/events/isolation.h"
#include "libpmu/events/names.h"
#include "libpmu/events/tracepoint.h"
#include "libutil/clock.h"

#include <errno.h>
#include <strings.h>

#define SHORTEST_TIMER_NS 10000 /* The kernel silently lengthens a shorter period. */
#define ASSUMED_KHZ 2000000	/* It is used if the machine does not tell its clock rate. */
/* What a sample costs the interrupted thread in the worst case, a virtual machine. */
#define SAMPLE_COST_NS 8000
#define WARN_ABOVE_PERCENT 5

static bool is_cycles(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES;
}

/* With PEBS, only memory events have a data address, and no generic hardware event is one. */
bool op_event_gives_data(const struct op_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	return op_is_fault(attr) || !strncasecmp(event->name, "ibs_op", 6) ||
	       (attr->precise_ip &&
		(attr->type != PERF_TYPE_HARDWARE || op_same_text(op_precise_mechanism(), "IBS")));
}

/* Tells whether the kernel would sample the event for the calling thread. */
static bool can_sample(struct perf_event_attr attr)
{
	attr.sample_period = 1000000;
	attr.exclude_kernel = attr.exclude_hv = !op_may_sample_kernel();
	return op_opens_on_cpu(attr, false, -1);
}

static uint64_t hz_of(const struct op_machine *machine)
{
	return (machine->cpu_khz ? machine->cpu_khz : ASSUMED_KHZ) * (uint64_t)1000;
}

uint64_t op_event_least_count(const struct op_event *event, const struct op_machine *machine)
{
	uint64_t most = OP_SECOND / SHORTEST_TIMER_NS;

	if (is_cycles(&event->attr))
		return (hz_of(machine) + most - 1) / most;
	return op_is_timer(&event->attr) ? SHORTEST_TIMER_NS : 1;
}

/*
 * Chooses the period of an event that was given no count, where frequency mode cannot be used. Only
 * for cycles is it known how often the event occurs, so the others get an order of magnitude.
 */
static void fix_period(struct op_event *event, uint64_t cycles)
{
	struct perf_event_attr *attr = &event->attr;
	bool is_of_kernel = attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
	bool is_like_cycles = is_cycles(attr) || (attr->type == PERF_TYPE_HARDWARE &&
						  (attr->config == PERF_COUNT_HW_INSTRUCTIONS ||
						   attr->config == PERF_COUNT_HW_REF_CPU_CYCLES));

	/* An odd period does not fall in step with a loop. */
	attr->sample_period = (is_like_cycles ? cycles : cycles / (is_of_kernel ? 100000 : 20)) | 1;
	event->rate = is_cycles(attr) ? event->rate : 0;
	event->spares_ticks = true;
}

/*
 * Sets the event's `rate` and its period or frequency, and checks them against the kernel's limit.
 */
static struct op_error *set_rate(struct op_event *event, const struct op_event_use *use)
{
	struct perf_event_attr *attr = &event->attr;
	uint64_t frequency = use->frequency ? use->frequency : OP_DEFAULT_FREQUENCY;
	uint64_t hz = hz_of(use->machine);
	uint64_t most = (uint64_t)op_kernel_setting("perf_event_max_sample_rate", 100000);
	/* How often the event occurs in a second on a busy CPU, or 0 if that is not known. */
	uint64_t speed = event->stand_in || is_cycles(attr) ? hz
			 : op_is_timer(attr)		    ? OP_SECOND
							    : 0;

	if (op_is_timer(attr))
		most = OP_MIN(most, OP_SECOND / SHORTEST_TIMER_NS);
	most = OP_MAX(most, 1);
	event->rate = event->count ? (speed + event->count - 1) / event->count : frequency;
	if (event->rate > most && !event->count)
		return op_remedy(op_fail("%" PRIu64
					 " samples a second is beyond the kernel's limit",
					 frequency),
				 "give a --frequency of at most %" PRIu64, most);
	/* A hardware counter that fires too often is throttled, and the report says so. */
	if (event->rate > (op_is_timer(attr) ? most : OP_SECOND / SHORTEST_TIMER_NS))
		return op_remedy(op_fail("event %s: a count of %" PRIu64 " asks for %" PRIu64
					 " samples a second, beyond the kernel's limit of %" PRIu64,
					 event->name, event->count, event->rate, most),
				 "give a count of at least %" PRIu64, (speed + most - 1) / most);
	if (!event->count && !op_is_timer(attr) && op_has_tickless_cpus()) {
		fix_period(event, hz / frequency);
	} else if (!event->count && !op_is_timer(attr)) {
		attr->freq = 1;
		attr->sample_freq = frequency;
	} else if (!event->count) {
		attr->sample_period = OP_SECOND / frequency;
	} else if (event->stand_in) {
		__uint128_t period_ns = (__uint128_t)event->count * 1000000000U / speed;

		attr->sample_period = (uint64_t)OP_MIN(period_ns, INT64_MAX);
	} else {
		attr->sample_period = event->count;
	}
	return NULL;
}

static struct op_error *refuse_precision(const struct op_event *event, unsigned level,
					 bool is_hardware)
{
	return op_remedy(op_fail("%s cannot be sampled at precise level %u: %s", event->name, level,
				 !is_hardware ? "precision is for events that a hardware counter "
						"counts, and no hardware counter counts it here"
				 : op_precise_mechanism()
					 ? "the kernel refuses that level for it"
					 : "this machine has neither PEBS nor IBS"),
			 "give a lower level, or leave it out");
}

/* Tries the wanted precise level and, unless the user asked for that level, each lower one. */
static struct op_error *set_precision(struct op_event *event, const struct op_event_use *use,
				      const struct op_topology *topology)
{
	bool is_hardware = op_is_core_event(topology, &event->attr),
	     insists = event->precise || use->insists;
	const char *mechanism = is_hardware ? op_precise_mechanism() : NULL;
	bool gains = use->with_data || (is_cycles(&event->attr) && !use->avoids_precision);
	unsigned wanted = event->precise ? event->precise
			  : use->insists ? use->precise
			  : gains	 ? 3
					 : 0;

	for (unsigned level = mechanism ? wanted : 0; level; level = insists ? 0 : level - 1) {
		OP_AUTO_FREE char *plain = op_strdup(event->description);

		event->attr.precise_ip = level & 3;
		if (!op_event_opens(topology, event->attr, use->system_wide))
			continue;
		free(event->description);
		event->description =
			op_format("%s; precise level %u, by %s", plain, level, mechanism);
		return NULL;
	}
	event->attr.precise_ip = 0;
	return insists && wanted ? refuse_precision(event, wanted, is_hardware) : NULL;
}

/* The event itself only copies stacks. bpf/probes.h adds the probes that time the waits. */
static struct op_error *prepare_off_cpu(struct op_event *event, const struct op_event_use *use)
{
	OP_AUTO_CLOSE int tracepoints = op_open_tracepoints();

	if (!op_may_sample_kernel() || tracepoints < 0)
		return op_remedy(
			op_fail(OP_OFF_CPU " needs privilege: threads are switched in the kernel"),
			"run as root; without it, optrace still gives each thread's time by state");
	if (event->count > 0 && event->count != OP_OFF_CPU_PERIOD_NS)
		return op_remedy(op_fail(OP_OFF_CPU " takes no count: it times every wait"),
				 "leave it out; --frequency limits the copies of stacks");
	if (!event->user)
		return op_remedy(op_fail(OP_OFF_CPU " cannot leave user code out"),
				 "give " OP_OFF_CPU ", or " OP_OFF_CPU ":u for no kernel frames");
	event->unit = OP_UNIT_NANOSECONDS;
	event->rate = OP_MIN(use->frequency ? use->frequency : OP_DEFAULT_FREQUENCY,
			     OP_SECOND / SHORTEST_TIMER_NS);
	event->attr.sample_period = 1;
	event->attr.exclude_callchain_kernel = !event->kernel;
	return NULL;
}

/* No perf event is opened for a resource. BPF programs watch it (bpf/watcher.h). */
static struct op_error *prepare_resource(struct op_event *event, const struct op_event_use *use)
{
	event->unit = event->kind == OP_EVENT_MEMORY || event->kind == OP_EVENT_IO
			      ? OP_UNIT_BYTES
			      : OP_UNIT_NANOSECONDS;
	event->attr.sample_period = event->unit == OP_UNIT_BYTES ? 1 : OP_OFF_CPU_PERIOD_NS;
	event->rate = use->frequency ? use->frequency : OP_DEFAULT_FREQUENCY;
	if (event->count && event->count != event->attr.sample_period)
		return op_remedy(op_fail("%s takes no count", event->name),
				 "leave it out; a higher --frequency gives more detail");
	event->count = 0;
	return event->user ? NULL
			   : op_remedy(op_fail("%s cannot leave user code out", event->name),
				       "give just %s", event->name);
}

static bool ask_for_branches(struct perf_event_attr *attr, const struct op_event_use *use,
			     const struct op_topology *topology)
{
	struct perf_event_attr wanted = *attr;

	wanted.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	wanted.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
	if (!op_is_core_event(topology, attr) ||
	    !op_event_opens(topology, wanted, use->system_wide))
		return false;
	*attr = wanted;
	return true;
}

/* Prepares one event. Clears `use->with_branches` if this event will record the branches. */
static struct op_error *prepare(struct op_event *event, struct op_event_use *use,
				const struct op_topology *topology)
{
	struct perf_event_attr *attr = &event->attr;

	OP_TRY(op_event_or_preset_look_up(event));
	if (!event->description)
		return op_explain_unknown_event(event->name);
	if (event->kind == OP_EVENT_WAIT)
		return prepare_off_cpu(event, use);
	if (op_is_resource(event->kind))
		return prepare_resource(event, use);
	if (is_cycles(attr) && !can_sample(*attr) && op_means_no_counter(errno)) {
		attr->type = PERF_TYPE_SOFTWARE;
		attr->config = PERF_COUNT_SW_CPU_CLOCK;
		event->stand_in = "cpu-clock";
	}
	event->unit = op_is_timer(attr) ? OP_UNIT_NANOSECONDS
		      : is_cycles(attr) ? OP_UNIT_CYCLES
					: OP_UNIT_EVENTS;
	event->kind = op_kind_of_sampled(event->unit);
	attr->exclude_idle = op_is_timer(attr);
	attr->exclude_kernel = attr->exclude_hv = !event->kernel;
	attr->exclude_user = !event->user;
	OP_TRY(set_rate(event, use));
	if (!op_event_opens(topology, *attr, use->system_wide))
		return op_explain_open_failure(event->name, use->system_wide, "sample");
	use->with_branches = use->with_branches && !ask_for_branches(attr, use, topology);
	return set_precision(event, use, topology);
}

struct op_error *op_events_prepare(struct op_events *events, const struct op_event_use *use)
{
	OP_AUTO(op_topology_deinit) struct op_topology topology = { 0 };

	struct op_event_use unmet = *use;

	op_topology_read(&topology);
	OP_EACH (event, *events) {
		OP_TRY(prepare(event, &unmet, &topology));
		for (const struct op_event *other = events->at; other < event; other++)
			if (!strcmp(other->name, event->name) &&
			    (op_counts_amounts(event->kind) ||
			     (other->count == event->count &&
			      !memcmp(&other->attr, &event->attr, sizeof event->attr))))
				return op_remedy(
					op_fail("the event %s is given twice", event->name),
					"give it once");
	}
	if (unmet.with_branches)
		return op_remedy(
			op_fail("there are no branch records here for %s", events->at->name),
			"leave --branches out; it needs a hardware event, on a CPU with LBR or "
			"BRBE, which few virtual machines have");
	return NULL;
}

void op_events_explain(const struct op_events *events, const struct op_notes *notes)
{
	uint64_t rate = 0;

	OP_EACH (event, *events) {
		rate += op_counts_amounts(event->kind) ? 0 : event->rate;
		if (event->stand_in)
			op_note(notes,
				"No hardware cycle counter here: %s stands in for %s, with a "
				"sample every %llu ns of CPU time, idle left out.",
				event->stand_in, event->name, event->attr.sample_period);
		if (event->spares_ticks)
			op_note(notes,
				"Some CPUs are nohz_full, and a frequency would restart their "
				"tick, "
				"so there is a sample every %llu %s of %s.",
				event->attr.sample_period, op_unit_name(event->unit), event->name);
	}
	uint64_t percent = rate * SAMPLE_COST_NS * 100 / OP_SECOND;

	if (percent >= WARN_ABOVE_PERCENT)
		op_note(notes,
			"warning: %" PRIu64
			" samples a second may slow a busy CPU by up to %" PRIu64
			"%%; a larger count or a lower --frequency costs less.",
			rate, percent);
}

struct listing {
	op_event_visitor *visit;
	void *context;
};

static void list_if_usable(void *context, const char *kind, const char *name,
			   const char *description)
{
	const struct listing *listing = context;
	OP_AUTO(op_events_deinit) struct op_events one = { 0 };

	/*
	 * Tracepoints are not tried: all of them open, and closing one takes tens of milliseconds.
	 */
	if (!strcmp(kind, "Tracepoints")) {
		listing->visit(listing->context, kind, name, description);
		return;
	}
	OP_PUSH(one, { .name = op_strdup(name) });
	if (op_failed(op_event_or_preset_look_up(one.at)) || !one.at->description)
		return;
	if (op_counts_amounts(one.at->kind) ? op_may_sample_kernel() : can_sample(one.at->attr))
		listing->visit(listing->context, kind, name, description);
	else if (is_cycles(&one.at->attr))
		listing->visit(listing->context, "Aliases", name,
			       "CPU cycles; no counter here, so cpu-clock stands in");
}

void op_events_list(op_event_visitor *visit, void *context)
{
	op_event_names(list_if_usable, &(struct listing){ visit, context });
}
