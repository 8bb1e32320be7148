#include "librecord/tally/placed.h"

#include "libmetrics/process/lookups.h"

const char *op_cgroup_of_sample(struct op_counter *counter, struct op_process *process,
				const struct op_placed *sample)
{
	const char *path = sample->cgroup_id
				   ? op_cgroups_path(counter->cgroups, sample->cgroup_id,
						     sample->time_ns, !counter->files->import)
				   : NULL;

	if (path || counter->files->import)
		return path ? path : "";
	if (!process->cgroup)
		process->cgroup = op_proc_cgroup(process->pid);
	return process->cgroup ? process->cgroup : "";
}

/* Returns the context that has only the labels of the sample's process and thread. */
static const struct op_last_context *task_context(struct op_counter *counter,
						  struct op_process *process,
						  struct op_object *application,
						  const struct op_placed *sample)
{
	uint32_t separate = counter->header->separate;
	uint32_t cpu = separate & OP_SEPARATE_CPU ? sample->cpu : OP_MERGED;
	uint32_t tid = separate & OP_SEPARATE_THREAD ? sample->tid : OP_MERGED;
	struct op_last_context *last = &process->last;
	bool is_usual = application == process->application;

	if (is_usual && last->segment == counter->tally->segments + 1 &&
	    last->labels.event == sample->event && last->cgroup_id == sample->cgroup_id &&
	    last->labels.cpu == cpu && last->labels.tid == tid)
		return last;

	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every sample has an application
	if (!application->wanted)
		op_files_keep(counter->files, application, sample->pid, sample->tid);
	last->segment = is_usual ? counter->tally->segments + 1 : 0;
	last->cgroup_id = sample->cgroup_id;
	last->labels = (struct op_context){
		.event = sample->event,
		.application = op_tally_image(counter->tally, application),
		.cgroup = op_tally_text(counter->tally,
					op_cgroup_of_sample(counter, process, sample)),
		.cpu = cpu,
		.tgid = tid == OP_MERGED ? OP_MERGED : sample->pid,
		.tid = tid,
	};
	last->number = op_tally_context(counter->tally, &last->labels);
	return last;
}

/*
 * Returns the number of the sample's whole context. It adds to `task` the labels that vary from
 * sample to sample, of which most samples have none.
 */
static uint32_t context_of(struct op_counter *counter, const struct op_last_context *task,
			   const struct op_placed *sample)
{
	if (!sample->cut && !sample->amount.reason && !sample->data.place.object)
		return task->number;
	struct op_context labels = task->labels;

	labels.cut = sample->cut;
	labels.reason = sample->amount.reason;
	labels.is_given_back = sample->amount.is_given_back;
	labels.file =
		sample->amount.file ? op_tally_text(counter->tally, sample->amount.file) + 1 : 0;
	if (sample->amount.waker && sample->amount.reason != OP_REASON_IDLE)
		labels.waker = op_tally_text(counter->tally, sample->amount.waker) + 1;
	if (sample->data.place.object) {
		labels.data_image = op_tally_image(counter->tally, sample->data.place.object) + 1;
		labels.data_offset = sample->data.place.offset;
		labels.access = sample->data.access;
	}
	return op_tally_context(counter->tally, &labels);
}

static struct op_saved *save(struct op_counter *counter, struct op_process *process,
			     struct op_object *application, const struct op_placed *sample)
{
	uint32_t separate = counter->header->separate;
	struct op_saved *saved = OP_NEW(struct op_saved);

	*saved = (struct op_saved){ .size = sizeof *saved,
				    op_object_share(application),
				    op_strdup(op_cgroup_of_sample(counter, process, sample)),
				    sample->born_ns,
				    sample->event,
				    sample->pid,
				    separate & OP_SEPARATE_THREAD ? sample->tid : sample->pid,
				    sample->cpu,
				    sample->cut,
				    sample->amount.reason };
	saved->hash =
		op_mix(op_mix(op_mix(saved->tid, saved->cut), saved->reason), sample->cgroup_id);
	if (sample->script_leaf.code.type == OP_FRAME_SCRIPT)
		op_saved_copy_stack(saved, counter->tally, sample->script_leaf);
	else if (sample->leaf.object)
		op_saved_copy_stack(saved, counter->tally,
				    (struct op_node){ sample->leaf.offset,
						      op_native_code_id(op_tally_image(
							      counter->tally, sample->leaf.object)),
						      sample->caller });
	return saved;
}

void op_count_placed(struct op_counter *counter, struct op_process *process,
		     struct op_object *application, const struct op_placed *sample)
{
	struct op_counts *counts = &counter->tally->window.counts[sample->event];
	struct op_object *leaf = sample->leaf.object;

	if (!op_files_allow(counter->files, application) &&
	    (sample->amount.reason || !op_files_allow(counter->files, leaf))) {
		counts->filtered += sample->samples;
		return;
	}
	if (sample->amount.ticket) {
		counter->save(counter->save_context, sample->amount.ticket,
			      save(counter, process, application, sample));
		return;
	}
	counts->samples += sample->samples;
	counts->unmapped += !sample->amount.reason && leaf == counter->processes->unmapped
				    ? sample->samples
				    : 0;
	counts->truncated += sample->cut ? sample->samples : 0;
	bool is_script = sample->script_leaf.code.type == OP_FRAME_SCRIPT;
	struct op_code_id code = is_script ? sample->script_leaf.code
				 : leaf	   ? op_native_code_id(op_tally_image(counter->tally, leaf))
					   : (struct op_code_id){ .type = OP_FRAME_NONE };
	struct op_tally_group group = {
		context_of(counter, task_context(counter, process, application, sample), sample),
		code, 0
	};

	if (counter->keeps_processes)
		group.sampled = op_tally_sampled(counter->tally,
						 (struct op_sampled){ sample->born_ns, sample->pid,
								      .time_ns = sample->time_ns });
	op_tally_count(counter->tally, group,
		       is_script ? sample->script_leaf.offset : sample->leaf.offset, sample->caller,
		       sample->samples, sample->weight);
}

void op_counter_save_with(struct op_counter *counter, op_saved_taker *take, void *context)
{
	counter->save = take;
	counter->save_context = context;
}

struct op_saved *op_counter_save_total(struct op_counter *counter, struct op_process *process,
				       uint32_t event, uint64_t cgroup_id, uint64_t time_ns)
{
	return save(counter, process, process->application,
		    &(struct op_placed){ .time_ns = time_ns,
					 .cgroup_id = cgroup_id,
					 .born_ns = process->born_ns,
					 .pid = process->pid,
					 .tid = process->pid,
					 .cpu = OP_NO_CPU,
					 .event = event,
					 .amount.reason = OP_REASON_TOTAL });
}

void op_count_saved(struct op_counter *counter, const struct op_saved *saved, uint64_t bytes,
		    bool is_given_back, uint64_t time_ns)
{
	struct op_placed sample = { .time_ns = time_ns,
				    .samples = bytes,
				    .weight = bytes,
				    .born_ns = saved->born_ns,
				    .pid = saved->pid,
				    .tid = saved->tid,
				    .cpu = saved->cpu,
				    .event = saved->event,
				    .cut = saved->cut,
				    .amount = { .reason = saved->reason,
						.is_given_back = is_given_back } };

	if (saved->stack.len) {
		sample.script_leaf = op_tally_woven(counter->tally, &saved->stack);
		sample.caller = sample.script_leaf.parent;
		if (saved->stack.at->type != OP_FRAME_SCRIPT)
			sample.leaf = (struct op_frame){ saved->stack.at->object,
							 saved->stack.at->offset };
	}
	op_count_placed(counter, &(struct op_process){ .pid = saved->pid, .cgroup = saved->cgroup },
			saved->application, &sample);
}
