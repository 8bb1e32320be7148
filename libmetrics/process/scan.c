#include "libmetrics/process/scan.h"

#include "libutil/file.h"

#include <ctype.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000
#define IDLE_LISTINGS 6 /* A process that has not run is read once in this many listings. */
#define MOST_ANCESTORS 200

/* The fields of /proc/PID/stat after the state. */
enum {
	PARENT,
	SESSION = 2,
	FLAGS = 5,
	MINOR_FAULTS,
	MAJOR_FAULTS = 8,
	USER = 10,
	SYSTEM,
	CHILDREN_USER,
	CHILDREN_SYSTEM,
	THREADS = 16,
	START = 18,
	STACK = 24,
	FIELDS
};

struct scanned {
	struct op_task_record record;
	uint64_t children_ns; /* The CPU time of the children that it has reaped. */
	/*
	 * How much of that is accounted for: by the last listing, and by children that it had
	 * found.
	 */
	uint64_t known_children_ns;
};

static bool add_number(const char *text, const char *key, __u64 *sum)
{
	uint64_t number = 0;
	bool is_found = op_find_number(text, key, &number);

	*sum += number;
	return is_found;
}

/* The process's own file of I/O would include its children's. */
static void add_thread(const char *folder, const char *tid, struct op_task_record *record)
{
	OP_AUTO_FREE char *io = op_read_text("%s/task/%s/io", folder, tid);
	OP_AUTO_FREE char *schedstat = op_read_text("%s/task/%s/schedstat", folder, tid);
	OP_AUTO_FREE char *status = op_read_text("%s/task/%s/status", folder, tid);
	uint64_t numbers[2], page_kib = (uint64_t)getpagesize() / OP_KIB;

	if (add_number(io, "read_bytes", &record->counters[OP_TASK_READ_BYTES]) &&
	    add_number(io, "write_bytes", &record->counters[OP_TASK_WRITTEN_BYTES]))
		record->flags |= OP_TASK_HAS_IO;
	if (op_take_numbers(schedstat, numbers, 2) == 2) {
		record->counters[OP_TASK_RUN_DELAY_NS] += numbers[1];
		record->flags |= OP_TASK_HAS_RUN_DELAY;
	}
	add_number(status, "voluntary_ctxt_switches", &record->counters[OP_TASK_SWITCHES]);
	add_number(status, "nonvoluntary_ctxt_switches", &record->counters[OP_TASK_PREEMPTIONS]);
	if (strtoul(tid, NULL, 10) == record->pid &&
	    op_take_numbers(op_find_line(status, "Uid"), numbers, 2) == 2)
		record->uid = (uint32_t)numbers[1];
	if (record->flags & OP_TASK_HAS_MEMORY ||
	    !add_number(status, "VmRSS", &record->resident_pages))
		return;
	add_number(status, "VmHWM", &record->peak_pages);
	add_number(status, "VmSwap", &record->swapped_pages);
	record->resident_pages /= page_kib;
	record->peak_pages /= page_kib;
	record->swapped_pages /= page_kib;
	record->flags |= OP_TASK_HAS_MEMORY;
}

static struct scanned scanned_from(uint32_t pid, const uint64_t *fields, bool is_zombie)
{
	uint64_t tick_ns = OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

	return (struct scanned){
		{ .thread_key = fields[START] << 24 | pid,
		  .process_key = fields[START],
		  /* The start is rounded up, so that a process that began with the recording
		     counts. */
		  .thread_start_ns = (fields[START] + 1) * tick_ns,
		  .process_start_ns = fields[START] * tick_ns,
		  .counters = { [OP_TASK_USER_NS] = fields[USER] * tick_ns,
				[OP_TASK_SYSTEM_NS] = fields[SYSTEM] * tick_ns,
				[OP_TASK_MINOR_FAULTS] = fields[MINOR_FAULTS],
				[OP_TASK_MAJOR_FAULTS] = fields[MAJOR_FAULTS] },
		  .exec_key = fields[STACK],
		  .flags = OP_TASK_IS_MAIN | (fields[FLAGS] & PF_KTHREAD ? OP_TASK_IS_KERNEL : 0) |
			   (fields[SESSION] == pid ? OP_TASK_LEADS_SESSION : 0) |
			   (is_zombie && fields[THREADS] <= 1 ? OP_TASK_IS_OVER : 0),
		  .pid = pid,
		  .parent_pid = (uint32_t)fields[PARENT],
		  .threads = (uint32_t)fields[THREADS] },
		.children_ns = (fields[CHILDREN_USER] + fields[CHILDREN_SYSTEM]) * tick_ns
	};
}

/* Some of these files wait for an exec that is under way. */
static void ask_about_process(const char *folder, struct op_buffer *answer)
{
	OP_AUTO_FREE char *stat = op_read_text("%s/stat", folder);
	OP_AUTO_FREE char *cgroups = op_read_text("%s/cgroup", folder);
	OP_AUTO_LIST struct op_list tids = { 0 };
	OP_AUTO_FREE char *tasks = op_format("%s/task", folder);
	const char *comm = stat ? strchr(stat, '(') : NULL, *end = comm ? strrchr(comm, ')') : NULL;
	uint64_t fields[FIELDS];

	if (!end || strlen(end) < strlen(") S") ||
	    op_take_numbers(end + strlen(") S"), fields, FIELDS) < FIELDS ||
	    op_failed(op_list_dir(AT_FDCWD, tasks, &tids)))
		return;
	struct scanned found =
		scanned_from((uint32_t)strtoul(stat, NULL, 10), fields, end[2] == 'Z');

	memcpy(found.record.comm, comm + 1,
	       OP_MIN((size_t)(end - comm) - 1, sizeof found.record.comm - 1));
	found.record.cgroup_key = cgroups ? op_hash_bytes(cgroups, strlen(cgroups)) : 0;
	found.record.uid = UINT32_MAX;
	OP_EACH (tid, tids)
		add_thread(folder, *tid, &found.record);
	if (found.record.uid != UINT32_MAX)
		op_put(answer, &found, sizeof found);
}

/* Returns what is known of a process now, or NULL if it is gone. The caller frees it. */
static struct scanned *scan_process(struct op_scan *scan, struct op_host *host, uint32_t pid)
{
	const struct scanned *before = op_map_get(&scan->by_pid, pid);
	struct op_buffer answer = { 0 };
	clockid_t clock;
	uint64_t cpu_ns = clock_getcpuclockid((pid_t)pid, &clock) ? 0 : op_clock_ns(clock);
	OP_AUTO_FREE char *folder = op_format("%s/proc/%u", host->root, pid);
	bool is_idle = before && before->record.counters[OP_TASK_CPU_NS] == cpu_ns &&
		       (scan->listings + pid) % IDLE_LISTINGS;

	if ((is_idle || !op_errand_run(&host->errands, ask_about_process, folder, &answer)) &&
	    before)
		op_put(&answer, before, sizeof *before);
	struct scanned *now = answer.len ? (struct scanned *)answer.at : NULL;

	if (!now) {
		free(answer.at);
		return NULL;
	}
	bool is_same = before && before->record.process_key == now->record.process_key;

	now->record.time_ns = op_now_ns();
	now->record.counters[OP_TASK_CPU_NS] =
		is_same ? OP_MAX(cpu_ns, before->record.counters[OP_TASK_CPU_NS]) : cpu_ns;
	now->known_children_ns = is_same	  ? before->children_ns
				 : scan->listings ? 0
						  : now->children_ns;
	return now;
}

/* The state of one listing. */
struct listing {
	struct op_map before, now;
	op_task_visitor *visit;
	void *context;
};

static struct scanned *survivor(const struct listing *listing, const struct scanned *before)
{
	struct scanned *now = op_map_get(&listing->now, before->record.pid);

	return now && now->record.process_key == before->record.process_key ? now : NULL;
}

/* What a vanished process had used has been counted, and now turns up again in an ancestor. */
static bool credit_ancestor(void *untyped, void *context)
{
	const struct listing *listing = context;
	const struct scanned *gone = untyped, *above = gone;

	for (unsigned depth = 0; above && !survivor(listing, above) && depth < MOST_ANCESTORS;
	     depth++)
		above = op_map_get(&listing->before, above->record.parent_pid);
	struct scanned *ancestor = above && above != gone ? survivor(listing, above) : NULL;

	if (ancestor)
		ancestor->known_children_ns +=
			gone->record.counters[OP_TASK_CPU_NS] + gone->children_ns;
	return false;
}

static bool visit_process(void *untyped, void *context)
{
	const struct listing *listing = context;

	listing->visit(listing->context, &((struct scanned *)untyped)->record,
		       (struct op_cursor){ 0 });
	return false;
}

static bool visit_children(void *untyped, void *context)
{
	const struct listing *listing = context;
	const struct scanned *parent = untyped;

	if (parent->children_ns > parent->known_children_ns)
		listing->visit(listing->context,
			       &(struct op_task_record){ .event = OP_TASK_CHILDREN,
							 .pid = parent->record.pid,
							 .process_key = parent->record.process_key,
							 .counters[OP_TASK_CPU_NS] =
								 parent->children_ns -
								 parent->known_children_ns },
			       (struct op_cursor){ 0 });
	return false;
}

bool op_scan_list(struct op_scan *scan, struct op_host *host, op_task_visitor *visit, void *context)
{
	OP_AUTO_FREE char *folder = op_format("%s/proc", host->root);
	OP_AUTO_LIST struct op_list names = { 0 };
	struct listing listing = { scan->by_pid, .visit = visit, .context = context };

	if (op_failed(op_list_dir(AT_FDCWD, folder, &names)))
		return false;
	OP_EACH (name, names) {
		uint32_t pid =
			isdigit((unsigned char)**name) ? (uint32_t)strtoul(*name, NULL, 10) : 0;
		struct scanned *found = pid ? scan_process(scan, host, pid) : NULL;

		if (found)
			op_map_put(&listing.now, pid, found);
	}
	op_map_sweep(&listing.before, credit_ancestor, &listing);
	op_map_sweep(&listing.now, visit_process, &listing);
	op_map_sweep(&listing.now, visit_children, &listing);
	op_map_destroy(&listing.before, free);
	scan->by_pid = listing.now;
	scan->listings++;
	return true;
}

void op_scan_deinit(struct op_scan *scan)
{
	op_map_destroy(&scan->by_pid, free);
	scan->listings = 0;
}
