#include "librecord/tally/sample.h"

#include "librecord/capture/proc.h"
#include "librecord/process/data.h"

static const char *cgroup_of(struct op_recorder *recorder, struct op_process *process,
			     const struct op_placed *sample)
{
	const char *path = sample->cgroup_id
				   ? op_cgroups_path(&recorder->cgroups, sample->cgroup_id,
						     sample->time_ns, !recorder->how.import)
				   : NULL;

	if (path || recorder->how.import)
		return path ? path : "";
	if (!process->cgroup)
		process->cgroup = op_proc_cgroup(process->pid);
	return process->cgroup ? process->cgroup : "";
}

static uint32_t context_of(struct op_recorder *recorder, struct op_process *process,
			   struct op_object *application, const struct op_placed *sample)
{
	uint32_t separate = recorder->how.header.separate;
	uint32_t cpu = separate & OP_SEPARATE_CPU ? sample->cpu : OP_MERGED;
	uint32_t tid = separate & OP_SEPARATE_THREAD ? sample->tid : OP_MERGED;
	struct op_last_context *last = &process->last;
	bool is_usual = process->application && application == process->application;

	if (is_usual && last->segment == recorder->tally.segments + 1 &&
	    last->event == sample->event && last->cgroup_id == sample->cgroup_id &&
	    last->cpu == cpu && last->tid == tid)
		return last->number;

	if (!application->wanted)
		op_files_want(&recorder->files, application, sample->pid, sample->tid);

	struct op_context context = {
		.event = sample->event,
		.application = op_tally_image(&recorder->tally, application),
		.cgroup = op_tally_cgroup(&recorder->tally, cgroup_of(recorder, process, sample)),
		.cpu = cpu,
		.tgid = tid == OP_MERGED ? OP_MERGED : sample->pid,
		.tid = tid,
	};

	*last = (struct op_last_context){ is_usual ? recorder->tally.segments + 1 : 0,
					  sample->cgroup_id,
					  sample->event,
					  cpu,
					  tid,
					  op_tally_context(&recorder->tally, &context) };
	return last->number;
}

static void count(struct op_recorder *recorder, struct op_process *process,
		  struct op_object *application, const struct op_placed *sample)
{
	struct op_counts *counts = &recorder->tally.window.counts[sample->event];
	if (!op_files_allow(&recorder->files, application) &&
	    !op_files_allow(&recorder->files, sample->leaf.object)) {
		counts->filtered += sample->samples;
		return;
	}
	counts->samples += sample->samples;
	counts->unmapped += sample->leaf.object == recorder->processes.unmapped;
	counts->truncated += sample->truncated ? sample->samples : 0;
	op_tally_count(&recorder->tally, context_of(recorder, process, application, sample),
		       op_tally_image(&recorder->tally, sample->leaf.object), sample->leaf.offset,
		       sample->caller, sample->samples, sample->weight);
}

void op_count_wait(void *context, const struct op_waited *waited)
{
	struct op_recorder *recorder = context;
	struct op_process *process = op_processes_sampled(&recorder->processes, waited->pid);
	struct op_object *application =
		process->application ? process->application : recorder->processes.unmapped;
	struct op_placed sample = {
		waited->leaf,	      waited->until_ns,
		waited->periods,      waited->periods * OP_OFF_CPU_PERIOD_NS,
		waited->cgroup_id,    waited->pid,
		waited->tid,	      waited->cpu,
		recorder->wait_event, .truncated = waited->stack && waited->stack->truncated
	};

	if (op_files_allow(&recorder->files, application))
		sample.caller = op_held_node(waited->stack, &recorder->tally);
	count(recorder, process, application, &sample);
}

void op_count_waiting(struct op_recorder *recorder, bool all)
{
	size_t left = 0;

	OP_EACH (sample, recorder->waiting) {
		struct op_process *process =
			op_processes_sampled(&recorder->processes, sample->pid);

		if (!process->application && !all) {
			recorder->waiting.at[left++] = *sample;
			continue;
		}
		count(recorder, process,
		      process->application ? process->application : recorder->processes.unmapped,
		      sample);
		op_object_release(sample->leaf.object);
	}
	recorder->waiting.len = left;
}

static struct op_frame place_leaf(struct op_recorder *recorder, struct op_process *process,
				  const struct op_record *record)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct op_frame leaf = { 0 };

	if (mode == PERF_RECORD_MISC_KERNEL) {
		leaf = op_kernel_place(&recorder->kernel, record->sample.address, record->time_ns);
		if (leaf.object && !leaf.object->wanted)
			op_store_keep(recorder->store, leaf.object, OP_KEEP_IN_TURN);
	} else if (mode == PERF_RECORD_MISC_USER) { /* a guest's address means nothing here */
		process->in_exec = false;
		leaf = op_process_place(&recorder->processes, process, record,
					record->sample.address);
	}
	return leaf.object ? leaf : (struct op_frame){ recorder->processes.unmapped, 0 };
}

/* Where that can be told before it is placed, its binaries are not copied and its stack is not
 * read. */
static bool is_plainly_filtered(struct op_recorder *recorder, struct op_process *process,
				const struct op_record *record)
{
	uint64_t address = record->sample.address;

	if (!recorder->files.only_images || !process->application ||
	    op_files_allow(&recorder->files, process->application))
		return false;
	const struct op_mapping *mapping = op_space_find(&process->space, address);
	struct op_object *leaf =
		op_record_in_kernel(record)
			? op_kernel_place(&recorder->kernel, address, record->time_ns).object
		: mapping ? mapping->object
			  : NULL;

	return leaf && !op_files_allow(&recorder->files, leaf);
}

static struct op_frame place_branch_end(struct op_recorder *recorder, struct op_process *process,
					const struct op_record *record, uint64_t address)
{
	struct op_record end = *record;

	end.misc = address >> 63 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	end.sample.address = address;
	bool in_exec = process->in_exec;
	struct op_frame frame = place_leaf(recorder, process, &end);

	process->in_exec = in_exec;
	return frame;
}

/* Unless every kind of branch is recorded, others may have been taken between two. */
static void take_branches(struct op_recorder *recorder, struct op_process *process,
			  struct op_object *application, const struct op_record *record,
			  struct op_placed branch)
{
	const struct op_header *header = &recorder->how.header;
	uint64_t kinds = record->layout->branch_sample_type;

	branch.event = header->event_count - 1;
	branch.weight = 1;
	branch.truncated = false;
	if (header->events[branch.event].kind != OP_EVENT_BRANCH ||
	    kinds & PERF_SAMPLE_BRANCH_CALL_STACK)
		return;
	for (struct op_cursor in = record->sample.branches; in.left;) {
		struct op_cursor entry = op_take_part(&in, 24), older = op_cursor_from(in, 8);
		uint64_t from = op_take_u64(&entry), to = op_take_u64(&entry),
			 since = kinds & PERF_SAMPLE_BRANCH_ANY ? op_take_u64(&older) : 0;

		if (!from || !to)
			continue;
		struct op_frame frames[] = { place_branch_end(recorder, process, record, from),
					     place_branch_end(recorder, process, record,
							      since ? since : from) };

		branch.leaf = place_branch_end(recorder, process, record, to);
		branch.caller = op_tally_callers(&recorder->tally, 0, frames, since ? 2 : 1);
		count(recorder, process, application, &branch);
	}
}

void op_take_sample(struct op_recorder *recorder, const struct op_record *record)
{
	struct op_process *process = op_processes_sampled(&recorder->processes, record->pid);

	if (recorder->waits && record->layout->event == recorder->wait_event) {
		if (!process->application || op_files_allow(&recorder->files, process->application))
			op_waits_feed(recorder->waits, record);
		return;
	}
	if (is_plainly_filtered(recorder, process, record)) {
		process->in_exec &= op_record_in_kernel(record);
		recorder->tally.window.counts[record->layout->event].filtered++;
		return;
	}
	struct op_placed sample = {
		.leaf = place_leaf(recorder, process, record),
		.time_ns = record->time_ns,
		.samples = 1,
		.weight = record->sample.weight,
		.cgroup_id = record->sample.cgroup_id,
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu,
		.event = record->layout->event,
	};

	if (recorder->stacks) {
		struct op_callers callers = op_stacks_callers(recorder->stacks, process, record);

		sample.caller =
			op_tally_callers(&recorder->tally, 0, callers.frames, callers.count);
		sample.truncated = callers.truncated;
	}
	if (recorder->processes.with_data && record->sample.data_address)
		sample.caller = op_data_node(&recorder->processes, &recorder->tally, process,
					     record, sample.caller);
	bool is_known = process->application && record->time_ns >= process->application_since_ns;

	if (record->sample.branches.left)
		take_branches(recorder, process,
			      is_known ? process->application : recorder->processes.unmapped,
			      record, sample);
	if (is_known) {
		count(recorder, process, process->application, &sample);
	} else if (process->application) {
		count(recorder, process, recorder->processes.unmapped, &sample);
	} else if (process->in_exec && recorder->waiting.len < 1024) {
		op_object_share(sample.leaf.object);
		OP_PUSH(recorder->waiting, sample);
	} else { /* in an import, a process with a name and no mappings is a kernel thread */
		count(recorder, process,
		      *process->comm && op_record_in_kernel(record)
			      ? op_kernel_text(&recorder->kernel)
			      : recorder->processes.unmapped,
		      &sample);
	}
}
