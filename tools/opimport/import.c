#include "tools/opimport/import.h"

#include "libcli/cli.h"
#include "librecord/recorder.h"
#include "librecord/source/perf_file.h"
#include "librecord/unwind/rules.h"
#include "libutil/clock.h"

#include <fcntl.h>
#include <unistd.h>

#define SET_ASIDE ".importing"
#define CLOCK_SKEW_NS (100 * OP_MS) /* between perf's clock and CLOCK_MONOTONIC */

struct importer {
	const struct import_job *job;
	struct op_session session;
	struct op_perf_header header;
	struct op_import import;
	bool has_our_kernel_release;
	struct op_recorder *recorder;
	struct op_map last_counts; /* by event ID, for samples that read a whole group */
	uint64_t samples, told_ns;
	uint64_t lost_in_rings,
		lost_in_summary; /* perf ends with a total, which repeats the first */
};

static void describe_events(const struct op_perf_header *from, struct op_header *to)
{
	static const char *const descriptions[] = { "recorded by perf",
						    "recorded by perf; precise level 1",
						    "recorded by perf; precise level 2",
						    "recorded by perf; precise level 3" };
	bool has_branches = false;

	OP_EACH (entry, from->events) {
		const struct perf_event_attr *attr = &(*entry)->attr;
		bool is_timer = attr->type == PERF_TYPE_SOFTWARE &&
				attr->config <= PERF_COUNT_SW_TASK_CLOCK;
		bool is_cycles = attr->type == PERF_TYPE_HARDWARE &&
				 (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
		enum op_unit unit = is_timer	? OP_UNIT_NANOSECONDS
				    : is_cycles ? OP_UNIT_CYCLES
						: OP_UNIT_EVENTS;

		if ((*entry)->is_dummy)
			continue;
		to->events[to->event_count++] = (struct op_event_info){
			.name = (*entry)->name,
			.description = descriptions[attr->precise_ip],
			.precise = attr->precise_ip,
			.kind = op_kind_of_sampled(unit),
			.unit = unit,
			.count = attr->freq ? 0 : attr->sample_period,
			.period = attr->freq ? 0 : attr->sample_period,
			.frequency = attr->freq ? attr->sample_freq : 0,
			.kernel = !attr->exclude_kernel,
			.user = !attr->exclude_user,
		};
		if (attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER))
			to->stack_depth = OP_MOST_DEPTH;
		if (attr->sample_type & PERF_SAMPLE_ADDR)
			to->separate |= OP_SEPARATE_DATA;
		if (attr->sample_type & PERF_SAMPLE_STACK_USER)
			to->stack_size = attr->sample_stack_user;
		has_branches |= attr->sample_type & PERF_SAMPLE_BRANCH_STACK &&
				!(attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
	}
	if (has_branches)
		op_header_add_branches(to);
}

/*
 * When it was recorded. Files changed after that are doubted, so the start is the earliest of what
 * the file's own times and, in case it is of this boot, its first record suggest.
 */
static uint64_t place_in_time(struct importer *importer, uint64_t first_time_ns)
{
	struct op_import *import = &importer->import;
	struct statx file = { 0 };

	import->end_wall_ns = op_clock_ns(CLOCK_REALTIME);
	if (!statx(importer->job->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MTIME | STATX_BTIME,
		   &file) &&
	    S_ISREG(file.stx_mode))
		import->end_wall_ns = op_timespec_ns(
			(struct timespec){ file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec });
	import->start_wall_ns = import->end_wall_ns;
	if (S_ISREG(file.stx_mode) && file.stx_mask & STATX_BTIME)
		import->start_wall_ns =
			OP_MIN(import->start_wall_ns,
			       op_timespec_ns((struct timespec){ file.stx_btime.tv_sec,
								 file.stx_btime.tv_nsec }));
	if (!import->foreign && first_time_ns < op_now_ns() + CLOCK_SKEW_NS)
		import->start_wall_ns = OP_MIN(import->start_wall_ns,
					       first_time_ns + op_wall_offset_ns() + CLOCK_SKEW_NS);
	if (importer->header.wall_offset_ns)
		import->start_wall_ns = first_time_ns + importer->header.wall_offset_ns;
	/* A pipe has no date, but there perf does say which kernel it ran on. */
	import->is_dated = S_ISREG(file.stx_mode) || importer->has_our_kernel_release;
	return import->start_wall_ns - first_time_ns;
}

static void describe_origin(struct importer *importer, struct op_machine *machine)
{
	const struct op_perf_header *header = &importer->header;
	struct op_import *import = &importer->import;
	const struct perf_event_attr *first = &header->events.at[0]->attr;
	struct op_machine here;

	op_machine_describe(&here);
	*machine = header->machine;
	import->foreign = *machine->host && strcmp(machine->host, here.host) != 0;
	importer->has_our_kernel_release = !strcmp(machine->kernel_release, here.kernel_release);
	import->monotonic = first->use_clockid && first->clockid == CLOCK_MONOTONIC;
	if (!*machine->arch) /* perf was killed, most likely on a machine like this one */
		memcpy(machine->arch, here.arch, sizeof machine->arch);
	if (!import->foreign && !strcmp(machine->cpu_model, here.cpu_model))
		machine->cpu_khz = here.cpu_khz;
	if (!*machine->cpu_model)
		snprintf(machine->cpu_model, sizeof machine->cpu_model, "unknown");
	OP_EACH (listed, header->build_ids) {
		struct op_build_id *id = OP_NEW(struct op_build_id);

		memcpy(id->bytes, listed->bytes, id->size = listed->size);
		free(op_map_put(&import->build_ids,
				op_hash_bytes(listed->path, strlen(listed->path)), id));
	}
}

static struct op_error *begin(void *context, const struct op_perf_header *header,
			      uint64_t first_time_ns)
{
	struct importer *importer = context;
	struct op_session *session = &importer->session;
	struct op_recording how = { .session = session,
				    .set = importer->job->append ? OP_CURRENT : SET_ASIDE,
				    .header.separate = importer->job->separate,
				    .import = &importer->import,
				    .notes = &op_to_stderr };

	describe_events(header, &how.header);
	describe_origin(importer, &how.header.machine);
	if (how.header.stack_size)
		OP_TRY(op_rules_check_helper());
	OP_TRY(op_session_create(session, importer->job->session_dir));
	OP_TRY(op_session_lock(session));
	OP_TRY(op_session_share_with_invoker(session));
	OP_TRY(op_session_remove_set(session, SET_ASIDE));
	OP_TRY(op_recorder_open(&how, &importer->recorder));
	op_recorder_begin(importer->recorder, first_time_ns,
			  place_in_time(importer, first_time_ns));
	importer->told_ns = op_now_ns();
	return NULL;
}

static void feed_sample(struct importer *importer, const struct op_record *record)
{
	op_recorder_feed(importer->recorder, record);
	if (++importer->samples % 4096 || op_now_ns() < importer->told_ns + OP_SECOND ||
	    !isatty(STDERR_FILENO))
		return;
	importer->told_ns = op_now_ns();
	fprintf(stderr, "opimport: %" PRIu64 " samples\r", importer->samples);
}

/*
 * Such a sample stands for one of each member, weighed by how far that has counted since the last.
 */
static void feed_group(struct importer *importer, const struct op_record *record)
{
	uint64_t format = record->layout->read_format;
	struct op_cursor in = record->sample.counts;
	struct op_record member = *record;

	while (in.left) {
		uint64_t count = op_take_u64(&in), id = op_take_u64(&in);
		const struct op_perf_event *event = op_map_get(&importer->header.event_by_id, id);

		op_take(&in, format & OP_FORMAT_LOST ? 8 : 0);
		if (!event || event->is_dummy)
			continue;
		if (!op_map_get(&importer->last_counts, id))
			op_map_put(&importer->last_counts, id, OP_NEW(uint64_t));
		uint64_t *last = op_map_get(&importer->last_counts, id);
		struct op_layout layout = *record->layout;

		layout.event = event->layout.event;
		member.layout = &layout;
		member.sample.weight = count > *last ? count - *last : 0;
		*last = count;
		if (member.sample.weight)
			feed_sample(importer, &member);
	}
}

static void deliver(void *context, const struct op_record *record)
{
	struct importer *importer = context;
	const uint64_t reads_group = PERF_FORMAT_GROUP | PERF_FORMAT_ID;

	if (record->type == PERF_RECORD_SAMPLE && record->sample.counts.left &&
	    (record->layout->read_format & reads_group) == reads_group) {
		feed_group(importer, record);
	} else if (record->type == PERF_RECORD_SAMPLE) {
		feed_sample(importer, record);
	} else if (record->type == PERF_RECORD_LOST_SAMPLES && !record->time_ns) {
		importer->lost_in_summary += record->lost;
	} else {
		importer->lost_in_rings += record->type == PERF_RECORD_LOST ? record->lost : 0;
		op_recorder_feed(importer->recorder, record);
	}
}

static struct op_error *finish(struct importer *importer, const struct op_perf_reading *reading)
{
	const struct import_job *job = importer->job;
	struct op_recorder *recorder = importer->recorder;

	importer->recorder = NULL;
	if (recorder && importer->lost_in_summary > importer->lost_in_rings)
		op_recorder_lose_samples(recorder, 0,
					 importer->lost_in_summary - importer->lost_in_rings);
	if (recorder)
		OP_TRY(op_recorder_close(recorder));
	if (!importer->samples)
		return op_remedy(op_fail(reading->is_cut_short || reading->damaged_records
						 ? "%s is damaged before its first sample"
						 : "%s holds no samples",
					 job->name),
				 "record again with perf record, while the program is busy");
	if (!job->append)
		OP_TRY(op_session_promote(&importer->session, SET_ASIDE));
	op_say(stdout, "Imported %" PRIu64 " samples into %s", importer->samples,
	       importer->session.path);
	if (reading->was_killed)
		op_say(stderr,
		       "warning: perf did not finish %s, so it has no build IDs; all its whole "
		       "records were imported",
		       job->name);
	if (reading->damaged_records)
		op_say(stderr, "warning: %" PRIu64 " damaged records in %s were skipped",
		       reading->damaged_records, job->name);
	if (reading->is_cut_short && !reading->was_killed && !importer->header.is_piped)
		return op_remedy(
			op_fail("%s is cut short or damaged, within its first %" PRIu64
				" bytes of records",
				job->name, reading->bytes_read),
			"what came before was imported; copy the file again to get the rest");
	if (reading->is_cut_short && !reading->was_killed)
		op_say(stderr, "warning: %s is cut short; all its whole records were imported",
		       job->name);
	return NULL;
}

struct op_error *import_recording(const struct import_job *job)
{
	struct importer importer = { .job = job, .session = OP_SESSION_CLOSED };
	struct op_perf_reading reading = { begin, deliver, &importer, .was_killed = false };
	struct op_error *err = op_wrap(op_perf_file_read(job->fd, &importer.header, &reading),
				       "cannot import %s", job->name);

	if (!err)
		err = finish(&importer, &reading);
	if (importer.recorder)
		op_failed(op_recorder_close(importer.recorder));
	if (importer.session.lock >= 0)
		op_failed(op_session_remove_set(&importer.session, SET_ASIDE));
	op_map_destroy(&importer.last_counts, free);
	op_map_destroy(&importer.import.build_ids, free);
	op_perf_header_deinit(&importer.header);
	op_session_close(&importer.session);
	return err && !err->remedy ? op_remedy(err, "check it with perf report --header-only")
				   : err;
}
