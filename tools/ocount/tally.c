#include "tools/ocount/tally.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

#define MOST_TRIES 20

bool is_alive(int tid)
{
	OP_AUTO_FREE char *status = op_read_text("/proc/%d/status", tid);

	return status && !strstr(status, "\nState:\tZ") && !strstr(status, "\nState:\tX");
}

void name_core(char id[24], struct op_cpu_place place)
{
	snprintf(id, 24, "S%u-C%u", place.socket, place.core);
}

static size_t row_for(struct tally *tally, enum rows rows, const struct op_counting *how)
{
	struct row row = { .id = "" };

	if (rows == BY_CPU || rows == BY_THREAD)
		snprintf(row.id, sizeof row.id, "%d", rows == BY_CPU ? how->cpu : how->tid);
	else if (rows == BY_CORE)
		name_core(row.id, op_cpu_place((uint32_t)how->cpu));
	else if (rows == BY_SOCKET)
		snprintf(row.id, sizeof row.id, "S%u", op_cpu_place((uint32_t)how->cpu).socket);
	OP_EACH (known, tally->rows)
		if (!strcmp(known->id, row.id))
			return (size_t)(known - tally->rows.at);
	row.counts = op_alloc(tally->plan->events.len, sizeof *row.counts);
	OP_PUSH(tally->rows, row);
	return tally->rows.len - 1;
}

static struct op_error *add_unit(struct tally *tally, enum rows rows, struct op_counting how)
{
	struct unit unit = { .tid = how.tid, .cpu = how.cpu };

	OP_EACH (known, tally->units) /* a task that is given twice */
		if (how.tid > 0 && known->tid == how.tid)
			return NULL;
	struct op_error *err = op_counters_open(&unit.counters, tally->plan, &how);

	/* A group falls apart if its thread starts another, or ends, between two of its members. */
	for (int tries = 0; err && how.tid > 0 && tries < MOST_TRIES; tries++) {
		op_error_free(err);
		err = is_alive(how.tid) ? op_counters_open(&unit.counters, tally->plan, &how)
					: op_fail_as(ESRCH, "there is no task %d", how.tid);
	}
	OP_TRY(err);
	unit.row = row_for(tally, rows, &how);
	unit.before = op_alloc(tally->plan->events.len, sizeof *unit.before);
	unit.since = op_alloc(tally->plan->events.len, sizeof *unit.since);
	OP_PUSH(tally->units, unit);
	return NULL;
}

/*
 * Its threads are listed once. One that starts later inherits the counters of the one that makes
 * it.
 */
static struct op_error *add_process(struct tally *tally, enum rows rows, int pid)
{
	OP_AUTO_FREE char *path = op_format("/proc/%d/task", pid);
	OP_AUTO_LIST struct op_list names = { 0 };

	if (op_failed(op_list_dir(AT_FDCWD, path, &names)))
		return op_remedy(op_fail("there is no process %d", pid),
				 "give the ID of a running process");
	OP_EACH (name, names) {
		struct op_error *err = add_unit(tally, rows,
						(struct op_counting){ (int)strtol(*name, NULL, 10),
								      -1, .with_offspring = true });

		if (err && err->errnum != ESRCH) /* or it has just ended */
			return err;
		op_error_free(err);
	}
	return NULL;
}

void read_times(struct all_cpu_times *times)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/stat");
	char *rest = text;

	for (char *line; (line = op_next_line(&rest)) && op_starts_with(line, "cpu");) {
		if (line[3] == ' ')
			continue;
		size_t cpu = strtoul(line + 3, &line, 10) % OP_MOST_CPUS;

		OP_EXTEND(*times, cpu + 1);
		times->at[cpu] = op_parse_cpu_ticks(line);
	}
}

static uint64_t busy_ticks(const struct all_cpu_times *times, int cpu)
{
	return times->at && (size_t)cpu < times->len ? times->at[cpu].user + times->at[cpu].kernel
						     : 0;
}

static void read_busy_time(struct tally *tally)
{
	OP_AUTO_FREE struct all_cpu_times before = tally->times;

	tally->times = (struct all_cpu_times){ 0 };
	read_times(&tally->times);
	OP_EACH (row, tally->rows)
		row->busy_ns = 0;
	OP_EACH (unit, tally->units) {
		uint64_t now = busy_ticks(&tally->times, unit->cpu);

		tally->rows.at[unit->row].busy_ns +=
			(now - OP_MIN(now, busy_ticks(&before, unit->cpu))) *
			(OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	}
}

struct op_error *tally_open(struct tally *tally, const struct op_plan *plan, const struct job *job,
			    enum rows rows, int child)
{
	static const char *const scopes[] = { NULL, "cpu", "core", "socket", "thread" };

	*tally = (struct tally){ .plan = plan, .scope = scopes[rows] };
	OP_EACH (cpu, job->cpus)
		OP_TRY(add_unit(tally, rows, (struct op_counting){ .tid = -1, .cpu = (int)*cpu }));
	if (job->cpus.len)
		read_times(&tally->times);
	OP_EACH (pid, job->processes)
		OP_TRY(add_process(tally, rows, *pid));
	OP_EACH (tid, job->threads) {
		struct op_error *err =
			add_unit(tally, rows, (struct op_counting){ .tid = *tid, .cpu = -1 });

		OP_TRY(err && !err->remedy ? op_remedy(err, "give the ID of a running thread")
					   : err);
	}
	if (child && !job->cpus.len)
		OP_TRY(add_unit(
			tally, rows,
			(struct op_counting){ child, -1, true, !job->starts_paused, false }));
	return tally->units.len ? NULL
				: op_remedy(op_fail("the processes have ended"),
					    "give the ID of a running process");
}

void tally_enable(const struct tally *tally, bool on)
{
	OP_EACH (unit, tally->units)
		op_counters_enable(&unit->counters, on);
}

/* Each unit is scaled by its own share. One that never had a turn is taken to be like the rest. */
static void sum_rows(const struct tally *tally, size_t event)
{
	OP_AUTO_FREE uint64_t *covered_ns = op_alloc(tally->rows.len, sizeof *covered_ns);

	OP_EACH (row, tally->rows)
		row->counts[event] = (struct op_count){ .state = OP_COUNT_ABSENT };
	OP_EACH (unit, tally->units) {
		struct op_count its = unit->since[event],
				*sum = &tally->rows.at[unit->row].counts[event];

		if (its.state == OP_COUNT_ABSENT)
			continue;
		its.value = op_count_scaled(its);
		op_count_add(sum, its);
		covered_ns[unit->row] += its.running_ns ? its.enabled_ns : 0;
		if (sum->state != OP_COUNT_UNREAD)
			sum->state =
				its.state == OP_COUNT_UNREAD ? OP_COUNT_UNREAD : OP_COUNT_SCALED;
	}
	for (size_t row = 0; row < tally->rows.len; row++) {
		struct op_count *sum = &tally->rows.at[row].counts[event];

		sum->value = op_count_scaled((struct op_count){ sum->value, sum->enabled_ns,
								covered_ns[row], OP_COUNT_RAW });
	}
}

void tally_read(struct tally *tally)
{
	struct op_count now[OP_MOST_COUNTED];
	size_t events = tally->plan->events.len;

	OP_EACH (unit, tally->units) {
		bool is_read = op_counters_read(&unit->counters, now);

		for (size_t i = 0; i < events; i++) {
			unit->since[i] = is_read ? op_count_since(now[i], unit->before[i])
						 : (struct op_count){ .state = OP_COUNT_UNREAD };
			unit->before[i] = is_read ? now[i] : unit->before[i];
		}
	}
	for (size_t i = 0; i < events; i++)
		sum_rows(tally, i);
	if (tally->times.len)
		read_busy_time(tally);
}

void tally_close(struct tally *tally)
{
	OP_EACH (unit, tally->units) {
		op_counters_close(&unit->counters);
		free(unit->before);
		free(unit->since);
	}
	OP_EACH (row, tally->rows)
		free(row->counts);
	free(tally->units.at);
	free(tally->rows.at);
	free(tally->times.at);
}
