#include "librecord/resource/resources.h"

#include "librecord/resource/file_names.h"
#include "librecord/resource/growth.h"
#include "librecord/unwind/user_stack.h"
#include "libutil/clock.h"

#include <stdio.h>

/*
 * History is never merged across a bookmark. So after a burst of OOM kills, only one in each
 * interval ends its window and gets one. The metrics still list them all.
 */
#define OOM_BURST 5
#define OOM_INTERVAL_NS (30 * OP_MINUTE)
#define MOST_WAKERS 512 /* The most names of wakers in one segment. */

struct op_resources {
	struct op_counting parts;
	struct op_counter *counter;
	struct op_resource_options options;
	struct op_layout layouts[OP_RESOURCES]; /* The period is 0 unless the event is recorded. */
	struct op_growth *growth;		/* It is NULL without the event memory. */
	struct op_file_names files;
	OP_VEC(uint64_t) wakers; /* The hashes of this segment's. */
	struct op_index waker_index;
	uint64_t oom_paid_ns; /* When the bookmarks so far will have been paid for. */
};

struct op_resources *op_resources_new(const struct op_counting *parts, struct op_counter *counter,
				      struct op_resource_options options)
{
	const struct op_header *header = parts->header;

	if (!op_header_has_kind(header, OP_EVENT_MEMORY) &&
	    !op_header_has_kind(header, OP_EVENT_IO) &&
	    !op_header_has_kind(header, OP_EVENT_SYNC) &&
	    !op_header_has_kind(header, OP_EVENT_SAMPLED_WAIT))
		return NULL;
	struct op_resources *resources = OP_NEW(struct op_resources);

	*resources = (struct op_resources){ *parts, counter, options,
					    .files.most_new = OP_MIN(options.rate / 3 + 1, 1000) };
	/* A sync comes in the record of a wait, even if waits are not recorded. */
	resources->layouts[OP_WAITS].has_attachments = true;
	for (uint32_t i = 0; i < parts->header->event_count; i++) {
		const struct op_event_info *event = &parts->header->events[i];

		if (op_is_resource(event->kind))
			resources->layouts[op_resource_of(event->kind)] = (struct op_layout){
				.period = event->period, .event = i, .has_attachments = true
			};
		if (event->kind == OP_EVENT_MEMORY)
			resources->growth = op_growth_new(counter, parts->processes, i);
	}
	return resources;
}

void op_resources_free(struct op_resources *resources)
{
	if (!resources)
		return;
	op_growth_free(resources->growth);
	op_file_names_deinit(&resources->files);
	free(resources->wakers.at);
	free(resources->waker_index.slots);
	free(resources);
}

void op_resources_begin(struct op_resources *resources, uint64_t now_ns)
{
	if (resources && resources->growth)
		op_growth_begin(resources->growth, now_ns);
}

/* Returns an ordinary sample with the record's stack. `detail` is NULL if there is only a head. */
static struct op_record as_sample(struct op_resources *resources,
				  const struct op_resource_head *head,
				  const struct op_resource_sample *detail, struct op_cursor walked)
{
	struct op_record sample = { head->time_ns,
				    PERF_RECORD_SAMPLE,
				    head->pid,
				    head->tid,
				    OP_NO_CPU,
				    PERF_RECORD_MISC_USER,
				    &resources->layouts[head->resource % OP_RESOURCES],
				    .sample = { .address = head->pc, .attachment = walked } };

	sample.sample.cgroup_id = head->cgroup_id;
	/* During an exec the registers still belong to the old program. */
	if (op_processes_sampled(resources->parts.processes, head->pid)->in_exec &&
	    !op_user_stack_of(&sample).was_read)
		sample.sample.address = 0;
	if (detail && head->kernel_frames && sample.sample.address &&
	    resources->parts.header->events[sample.layout->event].kernel) {
		sample.misc = PERF_RECORD_MISC_KERNEL;
		sample.sample.address = detail->kernel[0] - 1;
		sample.sample.chain = op_cursor_over(
			detail->kernel, 8ULL * OP_MIN(head->kernel_frames, OP_MOST_KERNEL_FRAMES));
	}
	return sample;
}

static void count(struct op_resources *resources, struct op_record sample,
		  enum op_resource resource, uint64_t weight, struct op_amount amount)
{
	sample.layout = &resources->layouts[resource];
	if (!sample.layout->period)
		return;
	sample.sample.weight = sample.layout->period;
	amount.samples = (weight + sample.layout->period / 2) / sample.layout->period;
	if (amount.samples)
		op_count_sample(resources->counter, &sample, &amount);
}

/* The end of any other wait comes from an interrupt or from the kernel, not from a process. */
static const char *waker_of(struct op_resources *resources, const struct op_resource_head *head,
			    char name[OP_NAME_BYTES + 1])
{
	if (head->reason == OP_REASON_DISK || head->reason == OP_REASON_TIMER ||
	    head->reason == OP_REASON_IDLE || !*head->waker)
		return NULL;
	snprintf(name, OP_NAME_BYTES + 1, "%.*s", OP_NAME_BYTES, head->waker);
	uint64_t hash = op_hash_bytes(name, strlen(name));

	if (resources->wakers.len < MOST_WAKERS)
		OP_INTERN(resources->waker_index, resources->wakers, &hash, sizeof hash);
	return OP_LOOK_UP(resources->waker_index, resources->wakers, &hash, sizeof hash) <
			       resources->wakers.len
		       ? name
		       : NULL;
}

static void take_wait(struct op_resources *resources, const struct op_resource_head *head,
		      struct op_record sample, const char *file)
{
	char waker[OP_NAME_BYTES + 1];
	bool is_parked = head->reason == OP_PARKED;

	if (head->weight)
		count(resources, sample, OP_WAITS, head->weight,
		      (struct op_amount){ .reason = is_parked ? OP_REASON_IDLE : head->reason,
					  .is_parked = is_parked,
					  .waker = waker_of(resources, head, waker) });
	count(resources, sample, OP_WAITS, head->second_weight,
	      (struct op_amount){ .reason = head->second_reason });
	count(resources, sample, OP_SYNCS, head->sync_weight,
	      (struct op_amount){ .reason = OP_REASON_SYNC, .file = file });
	sample.sample.address = 0;
	count(resources, sample, OP_SYNCS, head->syncs * resources->layouts[OP_SYNCS].period,
	      (struct op_amount){ .reason = OP_REASON_TOTAL });
}

static char *take_oom_kill(struct op_resources *resources, const struct op_resource_head *head)
{
	char *text = op_growth_note_oom_kill(resources->growth, head);

	if (head->time_ns + (OOM_BURST - 1) * OOM_INTERVAL_NS >= resources->oom_paid_ns &&
	    (!head->pid || op_map_get(&resources->parts.processes->by_pid, head->pid))) {
		resources->oom_paid_ns =
			OP_MAX(resources->oom_paid_ns, head->time_ns) + OOM_INTERVAL_NS;
		return text;
	}
	free(text);
	return NULL;
}

char *op_resources_take(struct op_resources *resources, const struct op_record *record)
{
	struct op_cursor in = record->sample.attachment;
	struct op_resource_head head = *(const struct op_resource_head *)in.at;
	const struct op_resource_sample *detail = (const void *)op_take(&in, sizeof *detail);
	uint64_t ticket = 0;

	if (head.news == OP_NEWS_OOM_KILL)
		return resources->growth ? take_oom_kill(resources, &head) : NULL;
	if (!resources->options.has_cgroup_ids)
		head.cgroup_id = 0;
	if (resources->growth && head.resource == OP_MEMORY)
		ticket = op_growth_take(resources->growth, &head);
	if (!head.pid || head.news != OP_NEWS_SAMPLE || (head.resource == OP_MEMORY && !ticket))
		return NULL;
	struct op_record sample =
		as_sample(resources, &head, detail, detail ? in : (struct op_cursor){ 0 });
	OP_AUTO_FREE char *file =
		detail && resources->options.names_files && head.resource != OP_MEMORY
			? op_file_name(&resources->files, detail,
				       head.resource == OP_IO ? head.weight : head.sync_weight)
			: NULL;

	sample.misc |= record->misc & OP_MISC_SHORTENED;
	if (head.resource == OP_WAITS)
		take_wait(resources, &head, sample, file);
	else
		count(resources, sample, head.resource % OP_RESOURCES, head.weight,
		      (struct op_amount){ .reason = head.reason, .file = file, .ticket = ticket });
	return NULL;
}

void op_resources_note_exit(struct op_resources *resources, const struct op_record *record)
{
	if (resources && resources->growth && record->pid == record->tid)
		op_growth_note_exit(resources->growth, record->pid, record->time_ns);
}

void op_resources_end_window(struct op_resources *resources, uint64_t now_ns)
{
	if (!resources)
		return;
	struct op_window *window = &resources->parts.tally->window;
	struct op_resource_feed *feed = resources->options.feed;

	if (resources->growth)
		op_growth_settle(resources->growth, now_ns);
	op_file_names_end_window(&resources->files);
	for (enum op_resource i = 0; i < OP_RESOURCES; i++) {
		const struct op_layout *layout = &resources->layouts[i];

		if (!layout->period || !feed)
			continue;
		window->counts[layout->event].lost +=
			op_watcher_take_lost(op_resource_feed_watcher(feed), i) / layout->period;
	}
	if (feed && op_resource_feed_take_part_time(feed)) {
		window->economies |= OP_ECONOMY_PART_TIME;
		window->economy_ns = window->length_ns;
	}
}

void op_resources_end_segment(struct op_resources *resources)
{
	if (!resources)
		return;
	op_file_names_end_segment(&resources->files);
	resources->wakers.len = 0;
	op_index_clear(&resources->waker_index);
}
