#include "libmetrics/process/tracker.h"

#include "libmetrics/process/changes.h"
#include "libmetrics/process/lookups.h"
#include "libmetrics/process/program.h"
#include "libmetrics/process/threads.h"

#include <unistd.h>

/* What a process used before an exec goes to the new program if it is less than this. */
#define PREPARATION_CPU_NS (20 * OP_MS)
#define MOST_ANCESTORS 200
#define HAS_FIGURES (OP_TASK_HAS_IO | OP_TASK_HAS_RUN_DELAY)

/* A living process. It owns its strings. */
struct process {
	struct op_tenure *tenure;
	struct op_task_record last; /* Its main thread's latest record. */
	uint32_t parent_pid;	    /* Its first known parent. */
	uint64_t seen_ns;	    /* The time of the latest record of any of its threads. */

	struct op_program program; /* Its name is NULL until the process has been identified. */
	struct op_lineage lineage;
	char *parent_name, *command_line, *cgroup;
	/* They have been read from /proc. A server may rewrite them as it starts. */
	bool has_arguments;
	bool has_new_binary; /* Its build has yet to be looked at. */

	uint64_t rough_pages; /* The count of resident pages in its latest record. */
	uint64_t peak_pages, peak_before_exec_pages;
	bool needs_exact_pages;
};

struct op_tracker {
	struct op_host *host;
	struct op_cgroup_tree *cgroups;
	bool keeps_command_lines;
	struct op_accounts accounts;
	struct op_threads threads;
	struct op_lookups lookups;
	struct op_changes changes;
	uint64_t page_kib;
	unsigned flags;		/* Those of HAS_FIGURES that any record has had. */
	uint64_t listed_ns;	/* When the last listing began. */
	uint64_t began_boot_ns; /* When tracking began, on CLOCK_BOOTTIME. */
	/*
	 * When the batch began, and what to add to such a time to get those of the other two
	 * clocks.
	 */
	uint64_t batch_ns, boot_offset_ns, wall_offset_ns;
};

struct op_tracker *op_tracker_new(struct op_host *host, struct op_cgroup_tree *cgroups,
				  bool keeps_command_lines)
{
	struct op_tracker *tracker = OP_NEW(struct op_tracker);

	*tracker = (struct op_tracker){ host,
					cgroups,
					keeps_command_lines,
					.lookups.host = host,
					.changes.host = host,
					.page_kib = (uint64_t)getpagesize() / OP_KIB,
					.began_boot_ns = op_clock_ns(CLOCK_BOOTTIME) };
	tracker->threads.new_since_ns = tracker->began_boot_ns;
	return tracker;
}

static void process_free(void *unused, void *untyped)
{
	struct process *process = untyped;

	(void)unused;
	op_program_deinit(&process->program);
	op_lineage_deinit(&process->lineage);
	free(process->parent_name);
	free(process->command_line);
	free(process->cgroup);
	free(process);
}

void op_tracker_free(struct op_tracker *tracker)
{
	if (!tracker)
		return;
	op_accounts_each_process(&tracker->accounts, process_free, NULL);
	op_accounts_deinit(&tracker->accounts);
	op_threads_deinit(&tracker->threads);
	op_lookups_deinit(&tracker->lookups);
	op_changes_deinit(&tracker->changes);
	free(tracker);
}

static struct process *living(const struct op_tracker *tracker, uint32_t pid)
{
	const struct op_tenure *tenure = op_map_get(&tracker->accounts.by_pid, pid);

	return tenure ? tenure->process : NULL;
}

static void replace(char **text, char *with)
{
	free(*text);
	*text = with;
}

static bool leads_session(const struct process *process)
{
	return process->last.flags & OP_TASK_LEADS_SESSION;
}

static bool is_new(const struct op_tracker *tracker, const struct process *process)
{
	return process->last.process_start_ns >= tracker->began_boot_ns;
}

static bool is_main(const struct op_tracker *tracker, const struct process *process)
{
	const struct process *parent = living(tracker, process->last.parent_pid);

	return parent && parent->cgroup && !op_same_text(parent->cgroup, process->cgroup);
}

/* The machine's list of users does not hold in a container. */
static void describe(struct op_tracker *tracker, struct process *process)
{
	const struct op_task_record *last = &process->last;
	const char *container = op_container_name(&tracker->lookups, process->cgroup);
	OP_AUTO_FREE char *number = *container && last->uid ? op_format("%u", last->uid) : NULL;
	OP_AUTO_FREE char *job =
		op_job_of(&process->program, &process->lineage, leads_session(process));
	struct op_process_info info = {
		process->program.name,
		process->command_line ? process->command_line : "",
		number ? number : op_user_name(&tracker->lookups, last->uid),
		process->cgroup,
		container,
		job,
		last->process_start_ns - tracker->boot_offset_ns + tracker->wall_offset_ns,
		last->pid,
		process->parent_pid,
		.uid = last->uid
	};

	op_account_describe(process->tenure->account, &info, process->parent_name);
}

static void find_cgroup(struct op_tracker *tracker, struct process *process)
{
	const char *known =
		process->last.flags & OP_TASK_IS_KERNEL
			? "/"
			: op_cgroup_tree_path(tracker->cgroups, process->last.cgroup_id);
	char *path = known ? op_strdup(known) : op_proc_cgroup(process->last.pid);

	replace(&process->cgroup, path ? path : op_strdup(""));
}

static void set_program(struct op_tracker *tracker, struct process *process,
			struct op_cursor arguments, const char *folder)
{
	OP_AUTO_FREE char *comm = op_memdup(process->last.comm, sizeof process->last.comm);

	op_program_deinit(&process->program);
	process->program = process->last.flags & OP_TASK_IS_KERNEL
				   ? op_kernel_program(comm)
				   : op_program_of(comm, arguments, folder);
	if (process->last.pid == 1)
		process->program.role = OP_LAUNCHER;
	replace(&process->command_line,
		tracker->keeps_command_lines ? op_command_line_of(arguments) : NULL);
	process->has_new_binary = true;
}

static void inherit(struct process *child, const struct process *parent, bool parent_leads_session)
{
	op_lineage_deinit(&child->lineage);
	child->lineage = op_lineage_below(&parent->program, &parent->lineage, parent_leads_session);
	replace(&child->parent_name, op_strdup(parent->program.name));
}

/* Identifies a process whose fork or exec was not seen, and first its ancestors. */
static void identify(struct op_tracker *tracker, struct process *process, unsigned depth)
{
	OP_AUTO_FREE struct op_buffer arguments = { 0 };
	struct process *parent = living(tracker, process->parent_pid);

	if (process->program.name)
		return;
	if (!(process->last.flags & (OP_TASK_IS_KERNEL | OP_TASK_IS_OVER)))
		op_read_arguments(tracker->host, process->last.pid, &arguments);
	OP_AUTO_FREE char *folder =
		arguments.len ? op_proc_folder(process->last.pid) : op_strdup("");

	set_program(tracker, process, op_buffer_cursor(&arguments), folder);
	process->has_arguments = true;
	find_cgroup(tracker, process);
	if (parent && depth < MOST_ANCESTORS &&
	    parent->last.process_start_ns <= process->last.process_start_ns) {
		identify(tracker, parent, depth + 1);
		inherit(process, parent, leads_session(parent));
	}
	describe(tracker, process);
	if (is_new(tracker, process) && is_main(tracker, process))
		op_changes_start(&tracker->changes, &process->tenure->account->info,
				 process->tenure->account->info.start_wall_ns);
}

static struct process *add_process(struct op_tracker *tracker, const struct op_task_record *record)
{
	struct process *process = OP_NEW(struct process);

	*process = (struct process){
		op_accounts_open(&tracker->accounts, record->pid, record->process_key,
				 record->process_start_ns -
					 OP_MIN(record->process_start_ns, tracker->boot_offset_ns)),
		*record, record->parent_pid, .seen_ns = record->time_ns
	};
	process->tenure->process = process;
	if (!is_new(tracker, process)) { /* It did not grow from nothing, and its peaks are past. */
		process->tenure->account->resident.least = UINT64_MAX;
		process->peak_pages = record->peak_pages;
		process->peak_before_exec_pages = record->past_peak_pages;
	}
	return process;
}

/* Gives the process a new account, so that what it has used so far stays with who it was. */
static void renew_account(struct op_tracker *tracker, struct process *process, uint64_t time_ns)
{
	op_accounts_close(&tracker->accounts, process->tenure, time_ns);
	process->tenure = op_accounts_open(&tracker->accounts, process->last.pid,
					   process->last.process_key, time_ns);
	process->tenure->process = process;
}

static void take_fork(struct op_tracker *tracker, const struct op_task_record *record)
{
	struct process *parent = living(tracker, record->parent_pid),
		       *child = add_process(tracker, record);

	if (!parent || record->flags & OP_TASK_IS_KERNEL)
		return;
	identify(tracker, parent, 0);
	child->program = op_program_copy(&parent->program);
	child->command_line = op_strdup(parent->command_line);
	inherit(child, parent, record->flags & OP_TASK_PARENT_LEADS_SESSION);
	if (record->cgroup_key == parent->last.cgroup_key &&
	    record->cgroup_id == parent->last.cgroup_id)
		child->cgroup = op_strdup(parent->cgroup);
	else
		find_cgroup(tracker, child);
	describe(tracker, child);
}

/* Takes in a record of the main thread, and returns whether the process is now someone else. */
static bool update(struct op_tracker *tracker, struct process *process,
		   const struct op_task_record *record)
{
	struct op_task_record before = process->last;
	OP_AUTO_FREE char *cgroup = NULL;

	process->last = *record;
	if (record->cgroup_id != before.cgroup_id ||
	    (record->cgroup_key != before.cgroup_key && !(record->flags & OP_TASK_IS_OVER))) {
		cgroup = op_strdup(process->cgroup);
		find_cgroup(tracker, process);
	}
	return record->uid != before.uid ||
	       (record->flags ^ before.flags) & OP_TASK_LEADS_SESSION ||
	       (cgroup && strcmp(cgroup, process->cgroup) != 0);
}

static void take_exec(struct op_tracker *tracker, struct process *process,
		      const struct op_task_record *record, struct op_cursor arguments)
{
	struct op_account *account = process->tenure->account;

	identify(tracker, process, 0);
	if (account->was_stored || account->used[OP_TASK_CPU_NS] >= PREPARATION_CPU_NS)
		renew_account(tracker, process, record->time_ns);
	else
		account->resident = (struct op_value){ 0 };
	update(tracker, process, record);
	OP_AUTO_FREE char *folder = op_memdup(record->folder, sizeof record->folder);

	set_program(tracker, process, arguments, folder);
	process->has_arguments = false;
	process->peak_pages = 0;
	process->peak_before_exec_pages = record->past_peak_pages;
	describe(tracker, process);
	if (is_main(tracker, process))
		op_changes_start(&tracker->changes, &process->tenure->account->info,
				 record->time_ns + tracker->wall_offset_ns);
}

/*
 * Notices what no tracepoint reports: a new user, cgroup or session, and an exec that was missed.
 */
static void follow(struct op_tracker *tracker, struct process *process,
		   const struct op_task_record *record)
{
	bool is_renamed = record->flags & OP_TASK_IS_KERNEL
				  ? !process->tenure->account->was_stored
				  : record->exec_key != process->last.exec_key &&
					    !(record->flags & OP_TASK_IS_OVER);

	if (!update(tracker, process, record) && !is_renamed)
		return;
	if (process->tenure->account->was_stored)
		renew_account(tracker, process, process->seen_ns);
	if (is_renamed)
		op_program_deinit(&process->program);
	else if (process->program.name)
		describe(tracker, process);
}

/*
 * The kernel keeps only the peak of the whole life, so a peak is seen if it is the highest so far.
 */
static void take_memory(struct op_tracker *tracker, struct process *process,
			const struct op_task_record *record)
{
	struct op_account *account = process->tenure->account;
	bool has_memory = record->flags & OP_TASK_HAS_MEMORY;
	uint64_t peak_pages = has_memory ? record->peak_pages
			      : record->past_peak_pages > process->peak_before_exec_pages &&
					      record->event == OP_TASK_EXIT
				      ? record->past_peak_pages
				      : 0;
	uint64_t peak_kib = peak_pages > process->peak_pages ? peak_pages * tracker->page_kib : 0;

	process->peak_pages = OP_MAX(process->peak_pages, peak_pages);
	account->resident.most = OP_MAX(account->resident.most, peak_kib);
	account->threads = record->threads;
	if (peak_kib || record->flags & OP_TASK_IS_KERNEL)
		account->flags |= OP_TASK_HAS_MEMORY;
	if (!has_memory || record->flags & OP_TASK_IS_KERNEL)
		return;
	process->needs_exact_pages |=
		record->resident_pages != process->rough_pages || !account->resident.value;
	process->rough_pages = record->resident_pages;
	account->swapped_kib = record->swapped_pages * tracker->page_kib;
	if (record->event == OP_TASK_EXIT)
		op_account_hold(account, record->resident_pages * tracker->page_kib, 0);
}

/* `exit` is NULL if the process has vanished. */
static void end_process(struct op_tracker *tracker, struct process *process,
			const struct op_task_record *exit)
{
	struct op_account *account = process->tenure->account;
	uint64_t time_ns = exit ? exit->time_ns : tracker->batch_ns;

	process->last.flags |= OP_TASK_IS_OVER;
	identify(tracker, process, 0);
	account->end_wall_ns = time_ns + tracker->wall_offset_ns;
	account->status = exit ? (int)(exit->status & 0xffff) : -1;
	op_changes_exit(&tracker->changes, account, is_main(tracker, process),
			exit && exit->flags & OP_TASK_IS_OOM_VICTIM);
	op_accounts_close(&tracker->accounts, process->tenure, time_ns);
	process_free(NULL, process);
}

static void charge(struct op_tracker *tracker, struct op_tenure *tenure,
		   const struct op_task_record *record)
{
	op_threads_count(&tracker->threads, record, tenure ? tenure->account->used : NULL);
	tracker->flags |= record->flags & HAS_FIGURES;
	if (tenure)
		tenure->account->flags |= record->flags & HAS_FIGURES;
}

/* Returns the record's tenure, which it starts if the process is new; or NULL. */
static struct op_tenure *tenure_of(struct op_tracker *tracker, const struct op_task_record *record)
{
	struct op_tenure *tenure =
		op_accounts_find(&tracker->accounts, record->pid, record->process_key);
	bool shows_life = record->event == OP_TASK_FORK || record->event == OP_TASK_EXEC ||
			  (record->event == OP_TASK_LISTED && !(record->flags & OP_TASK_IS_OVER));

	if (!shows_life || (tenure && (tenure->process || record->time_ns <= tenure->until_ns)))
		return tenure;
	struct process *former = living(tracker, record->pid);

	if (former)
		end_process(tracker, former, NULL);
	if (record->event == OP_TASK_FORK)
		take_fork(tracker, record);
	else
		add_process(tracker, record);
	return op_map_get(&tracker->accounts.by_pid, record->pid);
}

void op_tracker_take(void *untyped, const struct op_task_record *record, struct op_cursor text)
{
	struct op_tracker *tracker = untyped;

	if (record->event == OP_TASK_CGROUP) {
		op_cgroup_tree_announce(tracker->cgroups, record->cgroup_id,
					op_take_cstring(&text));
		return;
	}
	struct op_tenure *tenure = tenure_of(tracker, record);
	struct process *process = tenure ? tenure->process : NULL;

	if (process && record->event == OP_TASK_CHILDREN) {
		identify(tracker, process, 0);
		op_accounts_charge_children(&tracker->accounts, tenure->account,
					    record->counters[OP_TASK_CPU_NS]);
		return;
	}
	bool is_state = process &&
			(record->event == OP_TASK_EXIT || record->event == OP_TASK_LISTED) &&
			record->time_ns >= process->last.time_ns;

	if (is_state && record->flags & OP_TASK_IS_MAIN)
		follow(tracker, process, record);
	charge(tracker, process ? process->tenure : tenure, record);
	if (!process || record->event == OP_TASK_FREE)
		return;
	process->seen_ns = OP_MAX(process->seen_ns, record->time_ns);
	if (is_state)
		take_memory(tracker, process, record);
	if (record->event == OP_TASK_EXEC)
		take_exec(tracker, process, record, text);
	else if (record->event == OP_TASK_EXIT)
		end_process(tracker, process, record);
}

/* The offsets are rounded, so that a process gets the same start from every daemon. */
void op_tracker_begin(struct op_tracker *tracker)
{
	uint64_t boot_ns = op_clock_ns(CLOCK_BOOTTIME);

	tracker->batch_ns = op_now_ns();
	tracker->boot_offset_ns = (boot_ns - OP_MIN(boot_ns, tracker->batch_ns)) / OP_MS * OP_MS;
	tracker->wall_offset_ns = op_wall_offset_ns() / OP_MS * OP_MS;
	op_lookups_expire(&tracker->lookups);
}

static void end_if_unlisted(void *context, void *untyped)
{
	struct op_tracker *tracker = context;
	struct process *process = untyped;

	if (process->seen_ns < tracker->batch_ns)
		end_process(tracker, process, NULL);
}

/* A record has only the part of the count that the CPUs have handed in, and /proc adds the rest. */
static void read_exact_pages(struct op_tracker *tracker, struct process *process)
{
	uint64_t pages[2] = { 0 };

	op_take_numbers(op_host_read(tracker->host, "/proc/%u/statm", process->last.pid), pages, 2);
	op_account_hold(process->tenure->account,
			(pages[1] ? pages[1] : process->rough_pages) * tracker->page_kib, 0);
	process->needs_exact_pages = false;
}

static void refresh_arguments(struct op_tracker *tracker, struct process *process)
{
	OP_AUTO_FREE struct op_buffer arguments = { 0 };

	op_read_arguments(tracker->host, process->last.pid, &arguments);
	if (!arguments.len)
		return;
	replace(&process->command_line, op_command_line_of(op_buffer_cursor(&arguments)));
	describe(tracker, process);
}

static void complete(void *context, void *untyped)
{
	struct op_tracker *tracker = context;
	struct process *process = untyped;
	const struct op_account *account = process->tenure->account;

	identify(tracker, process, 0);
	if (process->last.flags & OP_TASK_IS_KERNEL)
		return;
	if (process->needs_exact_pages)
		read_exact_pages(tracker, process);
	if (!process->has_arguments && tracker->keeps_command_lines && !account->was_stored)
		refresh_arguments(tracker, process);
	if (process->has_new_binary)
		op_changes_run(&tracker->changes, &account->info, is_new(tracker, process));
	process->has_arguments = true;
	process->has_new_binary = false;
}

void op_tracker_end(struct op_tracker *tracker, bool is_listing)
{
	uint64_t boot_ns = tracker->batch_ns + tracker->boot_offset_ns;

	op_accounts_limit(&tracker->accounts);
	if (!is_listing)
		return;
	if (!(tracker->flags & OP_TASK_HAS_RUN_DELAY))
		op_host_lacks(tracker->host, "the run queue: the kernel lacks CONFIG_SCHED_INFO");
	if (!(tracker->flags & OP_TASK_HAS_IO))
		op_host_lacks(tracker->host,
			      "each process's I/O: the kernel lacks CONFIG_TASK_IO_ACCOUNTING");
	op_accounts_each_process(&tracker->accounts, end_if_unlisted, tracker);
	op_accounts_each_process(&tracker->accounts, complete, tracker);
	op_threads_forget(&tracker->threads, tracker->listed_ns);
	tracker->listed_ns = tracker->batch_ns;
	/* A thread has its start a moment before a listing can find it. */
	tracker->threads.new_since_ns =
		OP_MAX(tracker->began_boot_ns, boot_ns - OP_MIN(boot_ns, OP_SECOND));
}

uint64_t op_tracker_take_oom_kills(struct op_tracker *tracker)
{
	uint64_t count = tracker->changes.oom_kills;

	tracker->changes.oom_kills = 0;
	return count;
}

void op_tracker_store(struct op_tracker *tracker, struct op_sweep *sweep)
{
	op_accounts_store(&tracker->accounts, sweep);
}
