#include "libpmu/counting/counters.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARM_USER_ACCESS 2 /* This bit of config1 lets user code read the counter. */

static bool can_join(const struct op_counter_group *group, const struct op_counter_group *wanted,
		     const struct op_counting *how, bool is_hybrid)
{
	if (group->number != wanted->number || group->cpu != wanted->cpu ||
	    (!wanted->number && !how->is_for_self))
		return false;
	/* A software event in a group for one type of core would count only on that type. */
	if (is_hybrid || !wanted->number)
		return group->is_hardware == wanted->is_hardware && group->pmu == wanted->pmu;
	return true;
}

static int open_member(struct perf_event_attr attr, const struct op_counting *how,
		       const struct op_counter_group *group)
{
	int leader = group->members.len ? group->members.at->fd : -1;

	attr.read_format =
		PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.inherit = how->with_offspring;
	/*
	 * The kernel's check that a group fits leaves out a disabled leader, and a thread's own
	 * groups are filled until that check fails.
	 */
	attr.disabled = leader < 0 && !how->is_for_self;
	attr.enable_on_exec = leader < 0 && how->from_exec;
	return op_perf_event_open_in(&attr, how->tid, group->cpu, leader);
}

static struct op_error *explain(const struct op_event *event, const struct op_counting *how,
				bool is_joining)
{
	if (is_joining && errno == EINVAL)
		return op_remedy(
			op_fail_as(EINVAL,
				   "%s does not fit on the counters with the rest of its group",
				   event->name),
			"make the group smaller; ophelp shows how many counters there are");
	if (errno == ESRCH)
		return op_fail_as(ESRCH, "there is no task %d", how->tid);
	return op_explain_open_failure(event->name, how->tid < 0, "count");
}

/* Opens an event in an existing group if it may join one and fits, or else in a new group. */
static struct op_error *add_counter(struct op_counters *counters, const struct op_plan *plan,
				    const struct op_counting *how, uint32_t index,
				    struct perf_event_attr attr, int cpu)
{
	const struct op_event *event = &plan->events.at[index];
	bool is_core = op_is_core_event(&plan->topology, &attr),
	     is_hybrid = plan->topology.core_types > 1;
	struct op_counter_group fresh = { .number = event->group,
					  .cpu = cpu,
					  .is_hardware = is_core };
	bool is_for_each = op_is_for_each_core_type(&plan->topology, &attr);
	struct op_counter_group *group = NULL;

	if (is_core && is_hybrid)
		fresh.pmu = is_for_each ? (uint32_t)(attr.config >> 32) : attr.type;
#ifdef __aarch64__
	attr.config1 |= how->is_for_self && is_core ? ARM_USER_ACCESS : 0;
#endif
	OP_EACH (candidate, counters->groups)
		if (can_join(candidate, &fresh, how, is_hybrid))
			group = candidate;
	int fd = group ? open_member(attr, how, group) : -1;

	if (fd >= 0 && is_core && how->is_for_self &&
	    !op_fits_beside_watchdog(group->members.at->fd, cpu, group->pmu)) {
		op_close_at(&fd);
		errno = EINVAL;
	}
	if (fd < 0 && group && event->group)
		return explain(event, how, true);
	if (fd < 0) {
		fd = open_member(attr, how, &fresh);
		if (fd < 0)
			return explain(event, how, false);
		OP_PUSH(counters->groups, fresh);
		group = &counters->groups.at[counters->groups.len - 1];
	}
	OP_PUSH(group->members,
		{ fd, index, is_core && is_hybrid && !is_for_each && how->cpu < 0, NULL });
	return NULL;
}

/* On a hybrid processor, a task's generic event needs a counter for each core type. */
static struct op_error *add_event(struct op_counters *counters, const struct op_plan *plan,
				  const struct op_counting *how, uint32_t index)
{
	const struct op_topology *topology = &plan->topology;
	struct perf_event_attr attr = plan->events.at[index].attr;

	if (how->cpu >= 0)
		return op_aim_at_cpu(topology, &attr, (uint32_t)how->cpu)
			       ? add_counter(counters, plan, how, index, attr, how->cpu)
			       : NULL;
	if (!op_is_for_each_core_type(topology, &attr))
		return add_counter(counters, plan, how, index, attr, -1);
	OP_EACH (pmu, topology->pmus) {
		struct perf_event_attr aimed = attr;

		op_aim_at_core_type(&aimed, pmu);
		if (pmu->is_core && op_can_aim_at(pmu))
			OP_TRY(add_counter(counters, plan, how, index, aimed, -1));
		else if (pmu->is_core)
			OP_EACH (cpu, pmu->cpus)
				OP_TRY(add_counter(counters, plan, how, index, attr, (int)*cpu));
	}
	return NULL;
}

static bool needs_clocks(const struct op_counters *counters, uint32_t pmu)
{
	OP_EACH (group, counters->groups)
		OP_EACH (member, group->members)
			if (member->is_for_one_type && group->pmu == pmu)
				return true;
	return false;
}

static struct op_error *add_clocks(struct op_counters *counters, const struct op_pmu *pmu,
				   const struct op_counting *how)
{
	struct op_event clock = { .name = "task-clock",
				  .attr = { .type = PERF_TYPE_SOFTWARE,
					    .config = PERF_COUNT_SW_TASK_CLOCK,
					    .exclude_kernel = 1,
					    .exclude_hv = 1 } };

	OP_EACH (cpu, pmu->cpus) {
		struct op_counter_group group = { .pmu = pmu->type,
						  .cpu = (int)*cpu,
						  .is_clock = true };
		int fd = open_member(clock.attr, how, &group);

		if (fd < 0)
			return explain(&clock, how, false);
		OP_PUSH(group.members, { .fd = fd });
		OP_PUSH(counters->groups, group);
	}
	return NULL;
}

static struct op_error *add_all(struct op_counters *counters, const struct op_plan *plan,
				const struct op_counting *how)
{
	for (uint32_t i = 0; i < plan->events.len; i++)
		OP_TRY(add_event(counters, plan, how, i));
	OP_EACH (pmu, plan->topology.pmus)
		if (needs_clocks(counters, pmu->type))
			OP_TRY(add_clocks(counters, pmu, how));
	return NULL;
}

static void map_pages(struct op_counters *counters)
{
	counters->has_pages = true;
	OP_EACH (member, counters->groups.at->members) {
		void *page =
			mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, member->fd, 0);

		member->page = page == MAP_FAILED ? NULL : page;
		counters->has_pages &= member->page && member->page->cap_user_rdpmc;
	}
}

struct op_error *op_counters_open(struct op_counters *counters, const struct op_plan *plan,
				  const struct op_counting *how)
{
	*counters = (struct op_counters){ .event_count = plan->events.len };
	struct op_error *err = add_all(counters, plan, how);

	if (err) {
		op_counters_close(counters);
		return err;
	}
	if (how->is_for_self)
		op_counters_enable(counters, false);
	if (how->is_for_self && counters->groups.len == 1 && counters->groups.at->is_hardware)
		map_pages(counters);
	return NULL;
}

void op_counters_close(struct op_counters *counters)
{
	OP_EACH (group, counters->groups) {
		OP_EACH (member, group->members) {
			if (member->page)
				munmap(member->page, (size_t)getpagesize());
			close(member->fd);
		}
		free(group->members.at);
	}
	free(counters->groups.at);
	*counters = (struct op_counters){ 0 };
}

/*
 * The clocks start last and stop first. If they ran for longer than the events, the events would
 * seem to have been multiplexed.
 */
void op_counters_enable(const struct op_counters *counters, bool on)
{
	for (size_t i = 0, count = counters->groups.len; i < count; i++)
		ioctl(counters->groups.at[on ? i : count - 1 - i].members.at->fd,
		      on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int op_counters_single_group(const struct op_counters *counters)
{
	const struct op_counter_group *group = counters->groups.at;

	if (counters->groups.len != 1 || group->members.len != counters->event_count)
		return -1;
	OP_EACH (member, group->members)
		if (member->event != member - group->members.at || member->is_for_one_type)
			return -1;
	return group->members.at->fd;
}

/* Reading an inherited group fails while a thread's copy is made or removed, so this retries. */
static inline bool read_group(const struct op_counter_group *group, struct op_group_reading *into)
{
	/* Unlike read() and usleep(), raw system calls are not cancellation points. */
	for (int tries = 0; syscall(SYS_read, group->members.at->fd, into, sizeof *into) <= 0;
	     tries++) {
		if (errno != ECHILD || tries == 200)
			return false;
		syscall(SYS_nanosleep, &(struct timespec){ 0, 500000 }, NULL);
	}
	return true;
}

/* Returns how long the task has run on the cores of one PMU. */
static uint64_t time_on(const struct op_counters *counters, uint32_t pmu)
{
	struct op_group_reading got;
	uint64_t sum_ns = 0;

	OP_EACH (group, counters->groups)
		if (group->is_clock && group->pmu == pmu && read_group(group, &got))
			sum_ns += got.running_ns;
	return sum_ns;
}

bool op_counters_read(const struct op_counters *counters, struct op_count *counts)
{
	struct op_group_reading got;

	for (size_t i = 0; i < counters->event_count; i++)
		counts[i] = (struct op_count){ .state = OP_COUNT_ABSENT };
	OP_EACH (group, counters->groups) {
		if (group->is_clock)
			break;
		uint64_t on_type_ns = group->pmu ? time_on(counters, group->pmu) : 0;

		if (!read_group(group, &got))
			return false;
		for (size_t i = 0; i < group->members.len; i++) {
			const struct op_counter *member = &group->members.at[i];
			struct op_count *count = &counts[member->event];

			/*
			 * The running times of the core types add up, but they share one enabled
			 * time.
			 */
			*count = (struct op_count){ count->value + got.values[i],
						    member->is_for_one_type
							    ? OP_MAX(on_type_ns, got.running_ns)
							    : got.enabled_ns,
						    count->running_ns + got.running_ns,
						    OP_COUNT_RAW };
		}
	}
	return true;
}
