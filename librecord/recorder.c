#include "librecord/recorder.h"

#include "libutil/clock.h"

#define SEGMENT_NS OP_HOUR
/*
 * A change of this size in the wall clock's offset means that the clock has jumped. A smaller
 * change may be only a delay between the readings of the two clocks.
 */
#define CLOCK_STEP_NS (OP_SECOND / 2)
/* Sealing a segment holds all its rows in memory, at a few bytes each. */
#define SEGMENT_MOST_ROWS 2000000
#define TRACE_BYTES_PER_ROW 8 /* This much of a trace counts as one row toward that limit. */
#define REAP_INTERVAL_NS (OP_SECOND / 2)

struct op_recorder {
	struct op_recording how;
	struct op_store *store;
	struct op_files files;
	struct op_kernel kernel;
	struct op_processes processes;
	struct op_cgroups cgroups;
	struct op_stacks *stacks;   /* It is NULL for a flat profile. */
	struct op_scripts *scripts; /* It may be NULL. */
	struct op_tally tally;
	struct op_counter *counter;
	struct op_waits *waits;		/* It is NULL unless there is an off-CPU event. */
	uint32_t wait_event;		/* The index of that event in the header. */
	struct op_resources *resources; /* It is NULL unless resources are watched. */
	void *observer_state;		/* It is NULL unless `how` has an observer. */

	bool is_open;	 /* A window is open. */
	uint64_t now_ns; /* The latest time that the source has reached. */
	/* When the open window is due to end; UINT64_MAX if none is open. */
	uint64_t window_end_ns;
	/* The wall-clock time less the records' time, for the open window. */
	uint64_t wall_offset_ns;
	uint64_t segment_start_ns, segment_rows;
	uint64_t reaped_ns; /* When exited processes were last forgotten. */
	uint64_t samples_read;
	/*
	 * The bookmark of an OOM kill, and when it came. It waits for the stacks that were parked
	 * then.
	 */
	char *oom_mark;
	uint64_t oom_ns;
	struct op_detail detail;
	uint64_t detail_since_ns;
	/* The event that measures the CPUs' speed, and its CPU time up to the open window. */
	size_t cycles_event;
	uint64_t busy_ns;
};

struct op_error *op_recorder_open(const struct op_recording *how, struct op_recorder **out)
{
	struct op_writer *writer =
		how->takes_over ? op_writer_new(how->session, how->set, &how->header) : NULL;

	if (!writer)
		OP_TRY(op_writer_open(how->session, how->set, &how->header, &writer));
	struct op_store *store = op_store_new(how->session, writer, &how->header, how->notes);
	struct op_recorder *recorder = OP_NEW(struct op_recorder);

	recorder->how = *how;
	recorder->how.window_ns = op_recording_window_ns(how);
	recorder->store = store;
	recorder->window_end_ns = UINT64_MAX;
	recorder->cycles_event = how->sampler ? op_first_cycles(&how->sampler->how) : SIZE_MAX;
	recorder->kernel = (struct op_kernel){ .proc = "/proc",
					       .vmlinux = how->vmlinux,
					       .import = how->import,
					       .range_start = how->kernel_range[0],
					       .range_end = how->kernel_range[1] };
	op_files_init(&recorder->files, how->session, op_store_images(store), how->import);
	if (how->only_images && how->only_images->len)
		recorder->files.only_images = how->only_images;
	op_processes_init(&recorder->processes, &recorder->files, &recorder->kernel);
	recorder->processes.with_data = how->header.separate & OP_SEPARATE_DATA;
	if (how->header.stack_depth)
		recorder->stacks = op_stacks_new(&recorder->processes, &how->header, how->notes);
	if (recorder->stacks && how->unwinder)
		op_stacks_publish_to(recorder->stacks, op_unwinder_table(how->unwinder));
	if (how->names_scripts && (how->unwinder || how->why_no_unwinder))
		recorder->scripts =
			op_scripts_new(how->unwinder, how->why_no_unwinder, &recorder->files,
				       how->header.stack_depth, how->notes);
	if (recorder->stacks && how->has_budget)
		op_stacks_limit_waits(recorder->stacks);
	if (recorder->scripts && how->unwinder && how->command)
		op_interpreters_expect(how->unwinder, how->command);
	const struct op_counting parts = { &recorder->how.header, &recorder->processes,
					   &recorder->cgroups,	  recorder->stacks,
					   &recorder->tally,	  how->metrics != NULL,
					   recorder->scripts };

	recorder->counter = op_counter_new(&parts);
	recorder->wait_event = op_header_find_kind(&how->header, OP_EVENT_WAIT);
	if (recorder->wait_event < how->header.event_count)
		recorder->waits =
			op_waits_new(&recorder->processes, recorder->stacks, how->header.stack_size,
				     op_count_wait, recorder->counter);
	recorder->resources = op_resources_new(&parts, recorder->counter, how->resources);
	if (how->observer)
		recorder->observer_state =
			how->observer->start(how->observer->settings, &parts, how->notes);
	*out = recorder;
	return NULL;
}

/*
 * A window ends at a multiple of its length on the wall clock, so that the windows of different
 * machines line up.
 */
static void open_window(struct op_recorder *recorder, uint64_t start_ns)
{
	uint64_t window_ns = recorder->how.window_ns;
	uint64_t left_ns = window_ns - (start_ns + recorder->wall_offset_ns) % window_ns;

	recorder->is_open = true;
	recorder->tally.window.start_ns = start_ns;
	recorder->tally.window.start_wall_ns = start_ns + recorder->wall_offset_ns;
	if (__builtin_add_overflow(start_ns, left_ns < OP_MS ? left_ns + window_ns : left_ns,
				   &recorder->window_end_ns))
		recorder->window_end_ns = UINT64_MAX;
}

static bool is_segment_over(struct op_recorder *recorder, uint64_t now_ns)
{
	uint64_t age_ns = now_ns - recorder->segment_start_ns;

	return op_tally_is_segment_full(&recorder->tally) ||
	       recorder->segment_rows >= SEGMENT_MOST_ROWS || age_ns >= SEGMENT_NS ||
	       op_keeper_wants_seal(recorder->files.keeper, age_ns);
}

static void end_segment(struct op_recorder *recorder, uint64_t now_ns)
{
	op_store_seal(recorder->store);
	op_tally_end_segment(&recorder->tally);
	op_resources_end_segment(recorder->resources);
	op_files_end_segment(&recorder->files);
	op_object_retry(recorder->kernel.text);
	op_keeper_begin_segment(recorder->files.keeper);
	recorder->segment_start_ns = now_ns;
	recorder->segment_rows = 0;
}

/* Notes in the open window that the present detail was in force until `until_ns`. */
static void count_economies(struct op_recorder *recorder, uint64_t until_ns)
{
	struct op_window *window = &recorder->tally.window;
	uint64_t since_ns = OP_MAX(recorder->detail_since_ns, window->start_ns);

	if (!recorder->is_open || !recorder->detail.economies || until_ns <= since_ns)
		return;
	window->economies |= recorder->detail.economies;
	window->economy_ns += until_ns - since_ns;
}

/* The window has the cycles of the samples that arrived. The lost ones took time too. */
static void measure_speed(struct op_recorder *recorder, struct op_window *window)
{
	if (recorder->cycles_event >= recorder->how.header.event_count)
		return;
	const struct op_counts *counts = &window->counts[recorder->cycles_event];
	uint64_t busy_ns = op_sampler_busy_ns(recorder->how.sampler),
		 arrived = counts->samples + counts->filtered;

	window->speed.cycles += arrived ? window->speed.cycles / arrived * counts->lost : 0;
	window->speed.busy_ns = busy_ns - OP_MIN(busy_ns, recorder->busy_ns);
	if (!busy_ns)
		window->speed.cycles = 0;
	recorder->busy_ns = busy_ns;
}

static void close_window(struct op_recorder *recorder, uint64_t end_ns, bool seal)
{
	struct op_tally *tally = &recorder->tally;
	struct op_closed_window closed;

	struct op_buffer trace =
		recorder->observer_state
			? recorder->how.observer->close_window(recorder->observer_state)
			: (struct op_buffer){ 0 };

	if (!tally->window.mark) {
		tally->window.mark = recorder->oom_mark;
		recorder->oom_mark = NULL;
	}
	op_count_deferred(recorder->counter, true);
	if (recorder->waits)
		op_waits_count_ongoing(recorder->waits, end_ns);
	op_processes_poll_jits(&recorder->processes);
	tally->window.length_ns =
		end_ns > tally->window.start_ns ? end_ns - tally->window.start_ns : 0;
	count_economies(recorder, end_ns);
	measure_speed(recorder, &tally->window);
	op_resources_end_window(recorder->resources, end_ns);
	op_tally_close_window(tally, recorder->how.metrics ? op_sweep_new(tally->segments) : NULL,
			      &closed);
	if (closed.sweep)
		recorder->how.metrics->sweep(recorder->how.metrics, closed.sweep);
	closed.commit.trace = trace;
	recorder->segment_rows += closed.row_count + trace.len / TRACE_BYTES_PER_ROW;
	if (recorder->how.verbose)
		op_note(recorder->how.notes,
			"window: %" PRIu64 " ms, %zu rows; %zu processes, %zu files, %zu callers",
			closed.commit.window.length_ns / OP_MS, closed.row_count,
			recorder->processes.by_pid.len, recorder->files.by_key.len,
			tally->nodes.len);
	op_store_window(recorder->store, &closed);
	op_files_end_window(&recorder->files);
	recorder->is_open = false;
	recorder->window_end_ns = UINT64_MAX;
	if (seal || is_segment_over(recorder, end_ns))
		end_segment(recorder, end_ns);
}

/*
 * Closes the window, and opens the one that contains `now_ns`. Any idle windows between the two are
 * stored as one empty window, so that a report does not take them for a gap. If samples were lost,
 * the time was not idle, and the gap is left.
 */
static void next_window(struct op_recorder *recorder, uint64_t now_ns)
{
	uint64_t end_ns = OP_MIN(now_ns, recorder->window_end_ns);
	uint64_t start_ns = now_ns - (now_ns - end_ns) % recorder->how.window_ns;
	bool has_stalled = false;

	for (size_t i = 0; i < recorder->how.header.event_count; i++)
		has_stalled |= recorder->tally.window.counts[i].lost != 0;
	close_window(recorder, end_ns, false);
	if (start_ns > end_ns && !has_stalled) {
		open_window(recorder, end_ns);
		close_window(recorder, start_ns, false);
	}
	open_window(recorder, start_ns);
}

/* The wall clock jumps when it is set, and after a suspend. A new window starts at the jump. */
static void follow_wall_clock(struct op_recorder *recorder, uint64_t offset_ns)
{
	recorder->processes.wall_offset_ns = offset_ns;
	if (!recorder->is_open || op_distance(offset_ns, recorder->wall_offset_ns) < CLOCK_STEP_NS)
		return;
	close_window(recorder, recorder->now_ns, false);
	if (offset_ns < recorder->wall_offset_ns)
		recorder->processes.set_back_from_ns =
			OP_MAX(recorder->processes.set_back_from_ns,
			       recorder->now_ns + recorder->wall_offset_ns);
	recorder->wall_offset_ns = offset_ns;
	open_window(recorder, recorder->now_ns);
}

void op_recorder_begin(struct op_recorder *recorder, uint64_t now_ns, uint64_t wall_offset_ns)
{
	recorder->now_ns = recorder->segment_start_ns = now_ns;
	recorder->wall_offset_ns = recorder->processes.wall_offset_ns = wall_offset_ns;
	op_resources_begin(recorder->resources, now_ns);
	open_window(recorder, now_ns);
}

/* Hands probe and thread records to the off-CPU profiler and the observer. */
static void pass_on(struct op_recorder *recorder, const struct op_record *record)
{
	if (recorder->waits)
		op_waits_feed(recorder->waits, record);
	if (recorder->observer_state)
		recorder->how.observer->record(recorder->observer_state, record);
}

static void count_lost(struct op_recorder *recorder, uint32_t event, uint64_t samples)
{
	recorder->tally.window.counts[event].lost += op_samples_at_full_rate(
		recorder->detail, recorder->how.header.events[event].kind, samples);
}

static void take_side_band(struct op_recorder *recorder, const struct op_record *record)
{
	struct op_counts *counts = &recorder->tally.window.counts[record->layout->event];

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		if (op_record_in_kernel(record)) {
			op_kernel_apply(&recorder->kernel, record);
			break;
		}
		/* fall through */
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		op_processes_apply(&recorder->processes, record);
		op_count_deferred(recorder->counter, false);
		if (record->type == PERF_RECORD_EXIT)
			op_resources_note_exit(recorder->resources, record);
		pass_on(recorder, record);
		break;
	case PERF_RECORD_KSYMBOL:
		op_kernel_apply(&recorder->kernel, record);
		break;
	case OP_RECORD_CGROUP:
		op_cgroups_add(&recorder->cgroups, record->cgroup.id, record->cgroup.path);
		break;
	case PERF_RECORD_THROTTLE:
		counts->throttled++;
		break;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		count_lost(recorder, record->layout->event, record->lost);
		break;
	default:
		break;
	}
}

/* Samples of the off-CPU event are not counted. They only carry stacks for the waits. */
static void take_sample(struct op_recorder *recorder, const struct op_record *record)
{
	recorder->samples_read++;
	if (record->layout->event == recorder->cycles_event)
		recorder->tally.window.speed.cycles +=
			record->sample.weight *
			(record->layout->sample_type & PERF_SAMPLE_PERIOD
				 ? 1
				 : op_samples_at_full_rate(recorder->detail, OP_EVENT_CPU, 1));
	if (!recorder->waits || record->layout->event != recorder->wait_event) {
		op_count_sample(recorder->counter, record, NULL);
		return;
	}
	struct op_object *application =
		op_processes_sampled(&recorder->processes, record->pid)->application;

	if (!application || op_files_allow(&recorder->files, application))
		op_waits_feed(recorder->waits, record);
}

static void take_resource(struct op_recorder *recorder, const struct op_record *record)
{
	char *mark = recorder->is_open ? op_resources_take(recorder->resources, record) : NULL;

	if (mark && !recorder->oom_mark) {
		recorder->oom_mark = mark;
		recorder->oom_ns = op_now_ns();
	} else {
		free(mark);
	}
}

static void take_record(void *untyped, const struct op_record *record)
{
	struct op_recorder *recorder = untyped;

	recorder->now_ns = OP_MAX(recorder->now_ns, record->time_ns);
	if (recorder->is_open &&
	    (recorder->now_ns >= recorder->window_end_ns ||
	     op_tally_is_window_full(&recorder->tally) ||
	     (recorder->observer_state &&
	      recorder->how.observer->is_window_full(recorder->observer_state))))
		next_window(recorder, recorder->now_ns);
	if (record->layout->probe)
		pass_on(recorder, record);
	else if (record->layout->is_resource)
		take_resource(recorder, record);
	else if (record->type == PERF_RECORD_SAMPLE)
		take_sample(recorder, record);
	else
		take_side_band(recorder, record);
}

static void advance(void *untyped, uint64_t now_ns)
{
	struct op_recorder *recorder = untyped;

	recorder->now_ns = OP_MAX(recorder->now_ns, now_ns);
	if (recorder->is_open && now_ns >= recorder->window_end_ns)
		next_window(recorder, now_ns);
	if (!recorder->how.import)
		follow_wall_clock(recorder, op_wall_offset_ns());
	if (now_ns >= recorder->reaped_ns + REAP_INTERVAL_NS) {
		recorder->reaped_ns = now_ns;
		op_processes_reap(&recorder->processes, now_ns);
		op_cgroups_trim(&recorder->cgroups);
		if (recorder->waits)
			op_waits_advance(recorder->waits, now_ns);
	}
}

static void take_loss(void *untyped, const struct op_loss *loss)
{
	struct op_recorder *recorder = untyped;
	struct op_window *window = &recorder->tally.window;

	if (loss->kind == OP_LOST_SAMPLES) {
		/* A lost off-CPU record loses a stack, but its time is still counted. */
		if (!recorder->waits || loss->event != recorder->wait_event)
			count_lost(recorder, loss->event, loss->count);
		return;
	}
	if (loss->kind == OP_LOST_SIDE_BAND) {
		window->lost_side_band += loss->count;
		op_processes_mark_stale(&recorder->processes, loss->until_ns);
		op_kernel_mark_stale(&recorder->kernel);
	}
	if (recorder->waits) {
		window->counts[recorder->wait_event].lost += loss->count;
		op_waits_lose(recorder->waits, recorder->now_ns, loss->until_ns);
	}
	if (recorder->observer_state)
		recorder->how.observer->loss(recorder->observer_state, loss, recorder->now_ns);
}

struct op_error *op_recorder_read(struct op_recorder *recorder, struct op_record_source *source)
{
	return source->read(source, &(struct op_sink){ recorder, take_record, take_loss, advance });
}

void op_recorder_advance(struct op_recorder *recorder, uint64_t now_ns)
{
	advance(recorder, now_ns);
}

uint64_t op_recorder_samples_read(const struct op_recorder *recorder)
{
	return recorder->samples_read;
}

bool op_recorder_needs_haste(struct op_recorder *recorder)
{
	bool saw_jit_map = recorder->processes.saw_jit_map;

	recorder->processes.saw_jit_map = false;
	return (recorder->stacks && op_stacks_need_haste(recorder->stacks)) || saw_jit_map;
}

void op_recorder_watch(struct op_recorder *recorder, bool on, uint64_t now_ns)
{
	if (recorder->waits)
		op_waits_watch(recorder->waits, on, now_ns);
	if (recorder->observer_state)
		recorder->how.observer->watch(recorder->observer_state,
					      on ? OP_WATCH_RESUME : OP_WATCH_PAUSE, now_ns);
}

void op_recorder_scan(struct op_recorder *recorder, int pid)
{
	op_processes_scan(&recorder->processes, pid);
}

void op_recorder_load_kernel(struct op_recorder *recorder)
{
	for (size_t i = 0; i < recorder->how.header.event_count; i++) {
		if (recorder->how.header.events[i].kernel) {
			op_kernel_load(&recorder->kernel);
			if (recorder->resources) /* Their hooks will soon be in some stack. */
				op_kernel_read_all(&recorder->kernel);
			return;
		}
	}
}

static struct op_cfi_client *cfi_client(struct op_recorder *recorder)
{
	return op_rules_client(op_stacks_rules(recorder->stacks));
}

void op_recorder_allow_parking(struct op_recorder *recorder, size_t most_bytes)
{
	op_counter_allow_parking(recorder->counter, most_bytes);
	op_cfi_start(cfi_client(recorder));
}

uint64_t op_recorder_count_parked(struct op_recorder *recorder, uint64_t overdue_ns)
{
	uint64_t oldest_ns = op_count_parked(recorder->counter, overdue_ns);

	/*
	 * An OOM kill ends the window, so that what led to it is on disk even if the daemon is
	 * next.
	 */
	if (recorder->oom_mark && recorder->is_open && oldest_ns > recorder->oom_ns)
		next_window(recorder, recorder->now_ns);
	return oldest_ns;
}

int op_recorder_helper_socket(struct op_recorder *recorder)
{
	return recorder->stacks ? op_cfi_socket(cfi_client(recorder)) : -1;
}

void op_recorder_set_detail(struct op_recorder *recorder, struct op_detail detail, uint64_t now_ns)
{
	count_economies(recorder, OP_MIN(now_ns, recorder->window_end_ns));
	recorder->detail = detail;
	recorder->detail_since_ns = now_ns;
	op_image_store_postpone_copies(op_store_images(recorder->store),
				       detail.economies & OP_ECONOMY_NO_COPIES);
	op_counter_set_detail(recorder->counter, detail);
	if (recorder->stacks)
		op_stacks_set_detail(recorder->stacks, detail);
}

void op_recorder_drop_caches(struct op_recorder *recorder)
{
	if (recorder->stacks) {
		op_rules_forget(op_stacks_rules(recorder->stacks));
		op_cfi_rest(cfi_client(recorder));
	}
	op_recorder_flush(recorder, OP_FLUSH_SEGMENT, NULL, NULL);
}

struct op_counts op_recorder_status(struct op_recorder *recorder, struct op_list *lines)
{
	struct op_counts totals = op_store_status(recorder->store, lines);
	struct op_counts open = op_store_sum(recorder->store, &recorder->tally.window);

	open.samples += op_counter_uncounted(recorder->counter);
	op_counts_add(&totals, &open);
	if (recorder->stacks)
		op_cfi_describe(cfi_client(recorder), lines);
	if (recorder->scripts)
		op_scripts_describe(recorder->scripts, lines);
	return totals;
}

void op_recorder_mark(struct op_recorder *recorder, const char *text)
{
	if (!recorder->is_open)
		op_recorder_begin(recorder, op_now_ns(), op_wall_offset_ns());
	recorder->tally.window.mark = op_strdup(text);
	if (recorder->observer_state)
		recorder->how.observer->mark(recorder->observer_state, text, recorder->now_ns);
}

void op_recorder_flush(struct op_recorder *recorder, enum op_flush how, op_store_done *done,
		       void *context)
{
	if (recorder->is_open) {
		if (how == OP_FLUSH_LAST && recorder->waits)
			op_waits_watch(recorder->waits, false, recorder->now_ns);
		if (how == OP_FLUSH_LAST && recorder->observer_state)
			recorder->how.observer->watch(recorder->observer_state, OP_WATCH_STOP,
						      recorder->now_ns);
		if (how == OP_FLUSH_LAST)
			op_count_parked(recorder->counter, UINT64_MAX);
		close_window(recorder, recorder->now_ns, how != OP_FLUSH_WINDOW);
		/* No more EXIT records will come, so the processes' files are closed now. */
		if (how == OP_FLUSH_LAST) {
			op_resources_begin(recorder->resources, recorder->now_ns);
			op_processes_forget(&recorder->processes);
		} else {
			open_window(recorder, recorder->now_ns);
		}
	}
	if (how == OP_FLUSH_LAST && recorder->how.metrics)
		recorder->how.metrics->stop(recorder->how.metrics);
	if (how == OP_FLUSH_LAST)
		op_image_store_drop_snapshots(op_store_images(recorder->store));
	if (done)
		op_store_then(recorder->store, how != OP_FLUSH_WINDOW, done, context);
}

void op_recorder_then(struct op_recorder *recorder, op_store_done *done, void *context)
{
	op_store_then(recorder->store, false, done, context);
}

struct op_error *op_recorder_close(struct op_recorder *recorder)
{
	op_recorder_flush(recorder, OP_FLUSH_LAST, NULL, NULL);
	op_waits_free(recorder->waits);
	op_resources_free(recorder->resources);
	if (recorder->observer_state)
		recorder->how.observer->finish(recorder->observer_state);
	op_scripts_free(recorder->scripts);
	op_stacks_free(recorder->stacks);
	op_processes_deinit(&recorder->processes);

	struct op_error *err = op_store_close(recorder->store);

	op_counter_free(recorder->counter);
	free(recorder->oom_mark);
	op_tally_deinit(&recorder->tally);
	op_cgroups_deinit(&recorder->cgroups);
	op_kernel_deinit(&recorder->kernel);
	op_files_deinit(&recorder->files);
	free(recorder);
	return err;
}
