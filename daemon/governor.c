#include "daemon/governor.h"

#include "daemon/cost.h"
#include "libutil/when.h"

/* Below this many samples a second, a window would say too little about a CPU. */
#define LEAST_RATE 3
#define MOST_HALVINGS 10
/* The preset starts with this many seconds of its budget in hand, to learn the running programs. */
#define PRESET_CREDIT 120.0
/* Near its limit the detail changes often. After a burst of lines, the log gets one in a while. */
#define LOG_BURST 24
#define LOG_INTERVAL_NS (10 * OP_MINUTE)

static unsigned most_halvings(const struct op_events *events)
{
	unsigned most = 0;

	OP_EACH (event, *events) {
		unsigned halvings = 0;

		while (event->kind == OP_EVENT_CPU && halvings < MOST_HALVINGS &&
		       (!event->rate || event->rate >> (halvings + 1) >= LEAST_RATE))
			halvings++;
		if (halvings && (!most || halvings < most))
			most = halvings;
	}
	return most;
}

void governor_init(struct governor *governor, const struct op_setup *setup, struct op_live *live,
		   struct op_monitor *monitor, const struct op_notes *notes)
{
	enum op_unwind unwind = setup->sampling.unwind;
	uint32_t useful = OP_ECONOMY_NO_COPIES | OP_ECONOMY_SLOW_POLLING |
			  (unwind ? OP_ECONOMY_SOME_STACKS : 0);

	if (unwind == OP_UNWIND_CFI)
		useful |=
			OP_ECONOMY_NO_NEW_RULES |
			(setup->sampling.stack_size > OP_SHORT_STACK_BYTES ? OP_ECONOMY_SHORT_STACKS
									   : 0);
	*governor = (struct governor){
		.live = live,
		.monitor = monitor,
		.notes = notes,
		.budget = { setup->recording.most_cpus, setup->recording.most_bytes, useful,
			    .most_halvings = most_halvings(&setup->events),
			    .debt_seconds =
				    setup->config.is_given[OP_SET_MAX_CPU] ? 0 : -PRESET_CREDIT },
		.measured_ns = op_now_ns(),
	};
}

void governor_forget_cost(struct governor *governor)
{
	struct cost cost = cost_measure(governor->live, governor->monitor);

	governor->cpu_ns = cost_sum(cost.cpu_ns);
	governor->deferrable_ns = cost.deferrable_ns;
}

/* Returns a clause such as "at full detail". The caller frees it. */
static char *describe_detail(const struct governor *governor)
{
	const struct op_budget *budget = &governor->budget;

	if (!governor->detail.economies)
		return op_strdup("at full detail");
	OP_AUTO_FREE char *economies = op_describe_economies(governor->detail.economies);
	OP_AUTO_FREE char *rate =
		governor->detail.rate_halvings
			? op_format(" (1/%u)", 1U << governor->detail.rate_halvings)
			: op_strdup("");

	return op_format("giving up detail to stay within %s: %s%s",
			 budget->cpu_steps >= budget->memory_steps ? "max-cpu" : "max-memory",
			 economies, rate);
}

static bool is_same_detail(struct op_detail a, struct op_detail b)
{
	return a.economies == b.economies && a.rate_halvings == b.rate_halvings;
}

static void log_detail(struct governor *governor, uint64_t now_ns)
{
	if (is_same_detail(governor->detail, governor->logged) ||
	    governor->logged_until_ns > now_ns + (LOG_BURST - 1) * LOG_INTERVAL_NS)
		return;
	OP_AUTO_FREE char *text = describe_detail(governor);

	op_note(governor->notes, "budget: %s", text);
	governor->logged = governor->detail;
	governor->logged_until_ns = OP_MAX(governor->logged_until_ns, now_ns) + LOG_INTERVAL_NS;
}

static void update(struct governor *governor, uint64_t now_ns)
{
	struct cost cost = cost_measure(governor->live, governor->monitor);
	uint64_t cpu_ns = OP_MAX(cost_sum(cost.cpu_ns), governor->cpu_ns);
	struct op_spending spending = { now_ns - governor->measured_ns, cpu_ns - governor->cpu_ns,
					cost_sum(cost.bytes),
					cost.deferrable_ns - governor->deferrable_ns };

	governor->measured_ns = now_ns;
	governor->cpu_ns = cpu_ns;
	governor->deferrable_ns = cost.deferrable_ns;
	governor->economy_ns += governor->detail.economies ? spending.elapsed_ns : 0;
	if (op_budget_update(&governor->budget, spending)) {
		OP_AUTO_FREE char *size = op_format_size(spending.bytes);

		op_live_drop_caches(governor->live);
		governor->cache_drops++;
		op_note(governor->notes, "budget: dropping caches, because %s is near max-memory",
			size);
	}
	struct op_detail detail = op_budget_detail(&governor->budget);

	if (!is_same_detail(detail, governor->detail) ||
	    detail.squeezes_hooks != governor->detail.squeezes_hooks)
		op_live_set_detail(governor->live, governor->detail = detail);
	log_detail(governor, now_ns);
}

static bool has_budget(const struct governor *governor)
{
	return governor->budget.cpus > 0 || governor->budget.bytes;
}

uint64_t governor_tick(struct governor *governor)
{
	uint64_t now_ns = op_now_ns();

	if (!has_budget(governor))
		return UINT64_MAX;
	if (now_ns - governor->measured_ns >= op_budget_interval_ns(&governor->budget))
		update(governor, now_ns);
	return governor->measured_ns + op_budget_interval_ns(&governor->budget) - now_ns;
}

void governor_describe(const struct governor *governor, struct op_buffer *text)
{
	const struct op_budget *budget = &governor->budget;

	if (!has_budget(governor))
		return;
	OP_AUTO_FREE char *size = op_format_size(budget->bytes);
	OP_AUTO_FREE char *detail = describe_detail(governor);

	op_put_format(text, "Budget: ");
	if (budget->cpus > 0)
		op_put_format(text, "%g%% of one CPU%s", 100 * budget->cpus,
			      budget->bytes ? ", " : "");
	if (budget->bytes)
		op_put_format(text, "%s of memory", size);
	op_put_format(text, "; %s\n", detail);
	if (governor->economy_ns)
		op_put_format(text, "Time at reduced detail: %s\n",
			      op_duration_text(governor->economy_ns).text);
	if (governor->cache_drops)
		op_put_format(text, "Times caches were dropped: %" PRIu64 "\n",
			      governor->cache_drops);
}
