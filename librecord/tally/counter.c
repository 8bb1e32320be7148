#include "librecord/tally/counter.h"

#include "librecord/runtime/parked.h"
#include "librecord/tally/placed.h"
#include "libutil/clock.h"

#define MOST_DEFERRED 1024

struct op_counter *op_counter_new(const struct op_counting *parts)
{
	struct op_counter *counter = OP_NEW(struct op_counter);

	*counter = (struct op_counter){ parts->header,
					parts->processes,
					parts->processes->files,
					parts->cgroups,
					parts->stacks,
					parts->tally,
					parts->keeps_processes,
					parts->scripts,
					.wait_event =
						op_header_find_kind(parts->header, OP_EVENT_WAIT) };
	return counter;
}

static void release_objects(const struct op_placed *sample)
{
	op_object_release(sample->leaf.object);
	op_object_release(sample->data.place.object);
}

static void release_parked(struct op_counter *counter, struct op_parked *parked)
{
	counter->parked_bytes -= parked->stack->size;
	op_unfinished_free(parked->stack);
	release_objects(&parked->sample);
	op_object_release(parked->application);
	free(parked->cgroup);
	free((char *)parked->sample.amount.file);
	free((char *)parked->sample.amount.waker);
}

void op_counter_set_detail(struct op_counter *counter, struct op_detail detail)
{
	counter->detail = detail;
}

void op_counter_allow_parking(struct op_counter *counter, size_t most_bytes)
{
	counter->most_parked_bytes = most_bytes;
}

uint64_t op_counter_uncounted(const struct op_counter *counter)
{
	uint64_t samples = 0;

	OP_EACH (sample, counter->deferred)
		samples += sample->samples;
	OP_EACH (parked, counter->parked)
		samples += parked->sample.amount.reason ? 0 : parked->sample.samples;
	return samples;
}

void op_counter_free(struct op_counter *counter)
{
	OP_EACH (parked, counter->parked)
		release_parked(counter, parked);
	free(counter->parked.at);
	OP_EACH (sample, counter->deferred)
		release_objects(sample);
	free(counter->deferred.at);
	free(counter);
}

void op_count_deferred(struct op_counter *counter, bool all)
{
	size_t left = 0;

	OP_EACH (sample, counter->deferred) {
		struct op_process *process = op_processes_sampled(counter->processes, sample->pid);

		if (!process->application && !all) {
			counter->deferred.at[left++] = *sample;
			continue;
		}
		op_count_placed(counter, process,
				process->application ? process->application
						     : counter->processes->unmapped,
				sample);
		release_objects(sample);
	}
	counter->deferred.len = left;
}

static struct op_frame place_leaf(struct op_counter *counter, struct op_process *process,
				  const struct op_record *record)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct op_frame leaf = { 0 };

	if (mode == PERF_RECORD_MISC_KERNEL) {
		leaf = op_kernel_place(counter->processes->kernel, record->sample.address,
				       record->time_ns);
		if (leaf.object && !leaf.object->wanted)
			op_image_store_keep(counter->files->store, leaf.object, OP_KEEP_IN_TURN);
	} else if (mode == PERF_RECORD_MISC_USER) { /* A guest's address stays unmapped. */
		process->in_exec = false;
		leaf = op_process_place(counter->processes, process, record,
					record->sample.address);
	}
	return leaf.object ? leaf : (struct op_frame){ counter->processes->unmapped, 0 };
}

/*
 * Tells cheaply whether the user's choice of images excludes a sample. Such a sample is then not
 * placed, so its binaries are not copied and its stack is not unwound.
 */
static bool is_filtered_early(struct op_counter *counter, struct op_process *process,
			      const struct op_record *record)
{
	uint64_t address = record->sample.address;

	if (!counter->files->only_images || !process->application ||
	    op_files_allow(counter->files, process->application))
		return false;
	const struct op_mapping *mapping = op_space_find(&process->space, address);
	struct op_object *leaf =
		op_record_in_kernel(record)
			? op_kernel_place(counter->processes->kernel, address, record->time_ns)
				  .object
		: mapping ? mapping->object
			  : NULL;

	return leaf && !op_files_allow(counter->files, leaf);
}

static struct op_frame place_branch_end(struct op_counter *counter, struct op_process *process,
					const struct op_record *record, uint64_t address)
{
	struct op_record end = *record;

	end.misc = address >> 63 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	end.sample.address = address;
	bool in_exec = process->in_exec;
	struct op_frame frame = place_leaf(counter, process, &end);

	process->in_exec = in_exec;
	return frame;
}

/*
 * Counts each branch record of a sample toward the branch event. The row's leaf is the branch's
 * target, and its caller is the branch's source. A second caller is the target of the previous
 * branch, from which the code ran straight to that source. That is known only if every kind of
 * branch is recorded.
 */
static void take_branches(struct op_counter *counter, struct op_process *process,
			  struct op_object *application, const struct op_record *record,
			  struct op_placed branch)
{
	const struct op_header *header = counter->header;
	uint64_t kinds = record->layout->branch_sample_type;

	branch.event = header->event_count - 1;
	branch.weight = branch.samples;
	branch.cut = OP_WHOLE;
	branch.script_leaf = (struct op_node){ 0 };
	branch.data = (struct op_data){ 0 };
	if (header->events[branch.event].kind != OP_EVENT_BRANCH ||
	    kinds & PERF_SAMPLE_BRANCH_CALL_STACK)
		return;
	for (struct op_cursor in = record->sample.branches; in.left;) {
		struct op_cursor entry = op_take_part(&in, 24), older = op_cursor_from(in, 8);
		uint64_t from = op_take_u64(&entry), to = op_take_u64(&entry),
			 since = kinds & PERF_SAMPLE_BRANCH_ANY ? op_take_u64(&older) : 0;

		if (!from || !to)
			continue;
		struct op_frame frames[] = { place_branch_end(counter, process, record, from),
					     place_branch_end(counter, process, record,
							      since ? since : from) };

		branch.leaf = place_branch_end(counter, process, record, to);
		branch.caller = op_tally_callers(counter->tally, 0, frames, since ? 2 : 1);
		op_count_placed(counter, process, application, &branch);
	}
}

/* `process` may be NULL. */
static void set_callers(struct op_counter *counter, const struct op_process *process,
			const struct op_record *record, struct op_placed *sample,
			struct op_callers callers)
{
	sample->leaf = callers.leaf.object ? callers.leaf : sample->leaf;
	const struct op_woven *woven =
		counter->scripts
			? op_scripts_weave(counter->scripts, process, record, sample->leaf, callers)
			: NULL;

	if (woven)
		sample->script_leaf = op_tally_woven(counter->tally, woven);
	sample->caller = woven ? sample->script_leaf.parent
			       : op_tally_callers(counter->tally, 0, callers.frames, callers.count);
	if (woven && sample->amount.is_parked)
		sample->amount.reason = op_reason_for_parking(woven);
	sample->cut = woven ? woven->cut : callers.cut;
}

/* Gives the sample its callers, or returns its unfinished stack. */
static struct op_unfinished *unwind(struct op_counter *counter, struct op_process *process,
				    const struct op_record *record, struct op_placed *sample)
{
	struct op_unfinished *unfinished = NULL;

	/* The BPF unwinder leaves stacks out by itself. */
	if (counter->detail.economies & OP_ECONOMY_SOME_STACKS &&
	    !record->layout->has_attachments &&
	    op_mix(0, counter->thinned++) % OP_SAMPLES_PER_STACK) {
		sample->cut = OP_CUT_BUDGET;
		return NULL;
	}
	struct op_callers callers =
		counter->most_parked_bytes
			? op_stacks_begin(counter->stacks, process, record,
					  counter->most_parked_bytes - counter->parked_bytes,
					  &unfinished)
			: op_stacks_callers(counter->stacks, process, record);

	if (!unfinished)
		set_callers(counter, process, record, sample, callers);
	return unfinished;
}

/* The labels that come from the process are taken now, because it may end in the meantime. */
static void park(struct op_counter *counter, struct op_process *process,
		 struct op_object *application, struct op_placed sample,
		 struct op_unfinished *stack)
{
	char *cgroup = op_strdup(op_cgroup_of_sample(counter, process, &sample));

	if (!application->wanted && (op_files_allow(counter->files, application) ||
				     op_files_allow(counter->files, sample.leaf.object)))
		op_files_keep(counter->files, application, sample.pid, sample.tid);
	sample.cgroup_id = 0;
	sample.amount.file = op_strdup(sample.amount.file);
	sample.amount.waker = op_strdup(sample.amount.waker);
	op_object_share(sample.leaf.object);
	op_object_share(sample.data.place.object);
	counter->parked_bytes += stack->size;
	OP_PUSH(counter->parked,
		{ sample, stack, op_object_share(application), cgroup, op_now_ns() });
}

static void count_finished(struct op_counter *counter, uint64_t overdue_ns)
{
	size_t left = 0;

	OP_EACH (parked, counter->parked) {
		struct op_callers callers;

		if (!op_stacks_finish(counter->stacks, parked->stack, parked->since_ns < overdue_ns,
				      &callers)) {
			counter->parked.at[left++] = *parked;
			continue;
		}
		struct op_placed sample = parked->sample;

		set_callers(counter, op_map_get(&counter->processes->by_pid, sample.pid),
			    &parked->stack->record, &sample, callers);
		op_count_placed(counter,
				&(struct op_process){ .pid = sample.pid, .cgroup = parked->cgroup },
				parked->application, &sample);
		release_parked(counter, parked);
	}
	counter->parked.len = left;
}

uint64_t op_count_parked(struct op_counter *counter, uint64_t overdue_ns)
{
	if (!counter->stacks)
		return UINT64_MAX;
	struct op_cfi_client *client = op_rules_client(op_stacks_rules(counter->stacks));

	op_cfi_exchange(client);
	do
		count_finished(counter, overdue_ns);
	while (op_cfi_exchange(client));
	return counter->parked.len ? counter->parked.at->since_ns : UINT64_MAX;
}

void op_count_sample(struct op_counter *counter, const struct op_record *record,
		     const struct op_amount *amount)
{
	struct op_process *process = op_processes_sampled(counter->processes, record->pid);
	bool has_stack = !amount || record->sample.address;
	uint64_t samples = amount ? amount->samples
				  : op_samples_at_full_rate(
					    counter->detail,
					    counter->header->events[record->layout->event].kind, 1);

	if (is_filtered_early(counter, process, record)) {
		process->in_exec &= op_record_in_kernel(record);
		counter->tally->window.counts[record->layout->event].filtered += samples;
		return;
	}
	struct op_placed sample = {
		.leaf = has_stack ? place_leaf(counter, process, record) : (struct op_frame){ 0 },
		.time_ns = record->time_ns,
		.samples = samples,
		/* A sample that carries its own period already weighs more at a lower rate. */
		.weight = record->sample.weight *
			  (record->layout->sample_type & PERF_SAMPLE_PERIOD ? 1 : samples),
		.cgroup_id = record->sample.cgroup_id,
		.born_ns = process->born_ns,
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu,
		.event = record->layout->event,
		.amount = amount ? *amount : (struct op_amount){ 0 },
	};
	struct op_unfinished *unfinished =
		counter->stacks && has_stack ? unwind(counter, process, record, &sample) : NULL;

	if (counter->scripts && has_stack)
		op_scripts_notice(counter->scripts, process, record);
	if (!counter->stacks && has_stack && record->sample.attachment.left)
		set_callers(counter, process, record, &sample, (struct op_callers){ 0 });
	if (counter->processes->with_data && record->sample.data_address)
		sample.data = op_data_of_sample(counter->processes, process, record);
	bool is_known = process->application && record->time_ns >= process->application_since_ns;

	if (record->sample.branches.left)
		take_branches(counter, process,
			      is_known ? process->application : counter->processes->unmapped,
			      record, sample);
	if (unfinished) {
		park(counter, process,
		     is_known ? process->application : counter->processes->unmapped, sample,
		     unfinished);
	} else if (is_known) {
		op_count_placed(counter, process, process->application, &sample);
	} else if (!process->application && process->in_exec && !amount &&
		   counter->deferred.len < MOST_DEFERRED) {
		op_object_share(sample.leaf.object);
		op_object_share(sample.data.place.object);
		OP_PUSH(counter->deferred, sample);
	} else if (!process->application && *process->comm && op_record_in_kernel(record)) {
		/* In an import, a process with a name and no mappings is a kernel thread. */
		struct op_object *thread = op_files_kernel_thread(counter->files, process->comm);

		op_count_placed(counter, process, thread, &sample);
		op_object_release(thread);
	} else {
		op_count_placed(counter, process, counter->processes->unmapped, &sample);
	}
	if (sample.data.place.object)
		op_object_release(sample.data.place.object);
}

void op_count_wait(void *untyped, const struct op_wait_slice *slice)
{
	struct op_counter *counter = untyped;
	struct op_process *process = op_processes_sampled(counter->processes, slice->pid);
	struct op_object *application =
		process->application ? process->application : counter->processes->unmapped;
	struct op_held *stack = slice->stack;
	struct op_placed sample = {
		.leaf = stack && stack->count ? stack->frames[0] : (struct op_frame){ 0 },
		.time_ns = slice->until_ns,
		.samples = slice->periods,
		.weight = slice->periods * OP_OFF_CPU_PERIOD_NS,
		.cgroup_id = slice->cgroup_id,
		.born_ns = process->born_ns,
		.pid = slice->pid,
		.tid = slice->tid,
		.cpu = slice->cpu,
		.event = counter->wait_event,
		.cut = stack ? stack->cut : OP_WHOLE,
		.amount.reason = slice->wait,
	};

	if (op_files_allow(counter->files, application))
		sample.caller = op_held_caller(stack, counter->tally);
	op_count_placed(counter, process, application, &sample);
}
