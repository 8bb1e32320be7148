#include "tools/opimport/import.h"

#include "libcli/cli.h"
#include "librecord/recorder.h"
#include "librecord/source/perf_file.h"
#include "librecord/unwind/cfi_client.h"
#include "libutil/clock.h"

#include <fcntl.h>
#include <unistd.h>

#define SET_ASIDE ".importing"
#define CLOCK_SKEW_NS (100 * OP_MS) /* between perf's clock and CLOCK_MONOTONIC */

struct importer {
	const struct import_job *job;
	struct op_session session;
	struct op_perf_file file;
	struct op_import import;
	bool has_our_kernel_release;
	struct op_recorder *recorder;
	uint64_t samples;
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
	if (importer->file.header.wall_offset_ns)
		import->start_wall_ns = first_time_ns + importer->file.header.wall_offset_ns;
	/* A pipe has no date, but there perf does say which kernel it ran on. */
	import->is_dated = S_ISREG(file.stx_mode) || importer->has_our_kernel_release;
	return import->start_wall_ns - first_time_ns;
}

static void describe_origin(struct importer *importer, struct op_machine *machine)
{
	const struct op_perf_header *header = &importer->file.header;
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

static struct op_error *begin(struct importer *importer)
{
	uint64_t first_time_ns = importer->file.first_time_ns;
	struct op_session *session = &importer->session;
	struct op_recording how = { .session = session,
				    .set = importer->job->append ? OP_CURRENT : SET_ASIDE,
				    .header.separate = importer->job->separate,
				    .import = &importer->import,
				    .notes = &op_to_stderr };

	describe_events(&importer->file.header, &how.header);
	describe_origin(importer, &how.header.machine);
	if (how.header.stack_size)
		OP_TRY(op_cfi_check_installed());
	OP_TRY(op_session_create(session, importer->job->session_dir));
	OP_TRY(op_session_lock(session));
	OP_TRY(op_session_share_with_invoker(session));
	OP_TRY(op_session_remove_set(session, SET_ASIDE));
	OP_TRY(op_recorder_open(&how, &importer->recorder));
	op_recorder_begin(importer->recorder, first_time_ns,
			  place_in_time(importer, first_time_ns));
	return NULL;
}

/* On a terminal, shows the count of samples once a second. */
static struct op_error *read_all(struct importer *importer)
{
	struct op_record_source *source = &importer->file.source;

	for (uint64_t told_ns = op_now_ns(); !source->is_over;) {
		OP_TRY(op_recorder_read(importer->recorder, source));
		importer->samples = op_recorder_samples_read(importer->recorder);
		if (op_now_ns() < told_ns + OP_SECOND || !isatty(STDERR_FILENO))
			continue;
		told_ns = op_now_ns();
		fprintf(stderr, "opimport: %" PRIu64 " samples\r", importer->samples);
	}
	return NULL;
}

static struct op_error *record(struct importer *importer)
{
	OP_TRY(op_perf_file_open(&importer->file, importer->job->fd));
	if (!importer->file.has_samples)
		return NULL;
	OP_TRY(begin(importer));
	return read_all(importer);
}

static struct op_error *finish(struct importer *importer)
{
	const struct import_job *job = importer->job;
	const struct op_perf_file *file = &importer->file;
	struct op_recorder *recorder = importer->recorder;

	importer->recorder = NULL;
	if (recorder)
		OP_TRY(op_recorder_close(recorder));
	if (!importer->samples)
		return op_remedy(op_fail(file->is_cut_short || file->damaged_records
						 ? "%s is damaged before its first sample"
						 : "%s holds no samples",
					 job->name),
				 "record again with perf record, while the program is busy");
	if (!job->append)
		OP_TRY(op_session_promote(&importer->session, SET_ASIDE));
	op_say(stdout, "Imported %" PRIu64 " samples into %s", importer->samples,
	       importer->session.path);
	if (file->was_killed)
		op_say(stderr,
		       "warning: perf did not finish %s, so it has no build IDs; all its whole "
		       "records were imported",
		       job->name);
	if (file->damaged_records)
		op_say(stderr, "warning: %" PRIu64 " damaged records in %s were skipped",
		       file->damaged_records, job->name);
	if (file->is_cut_short && !file->was_killed && !importer->file.header.is_piped)
		return op_remedy(
			op_fail("%s is cut short or damaged, within its first %" PRIu64
				" bytes of records",
				job->name, file->bytes_read),
			"what came before was imported; copy the file again to get the rest");
	if (file->is_cut_short && !file->was_killed)
		op_say(stderr, "warning: %s is cut short; all its whole records were imported",
		       job->name);
	return NULL;
}

struct op_error *import_recording(const struct import_job *job)
{
	struct importer importer = { .job = job, .session = OP_SESSION_CLOSED };
	struct op_error *err = op_wrap(record(&importer), "cannot import %s", job->name);

	if (!err)
		err = finish(&importer);
	if (importer.recorder)
		op_failed(op_recorder_close(importer.recorder));
	if (importer.session.lock >= 0)
		op_failed(op_session_remove_set(&importer.session, SET_ASIDE));
	op_map_destroy(&importer.import.build_ids, free);
	op_perf_file_close(&importer.file);
	op_session_close(&importer.session);
	return err && !err->remedy ? op_remedy(err, "check it with perf report --header-only")
				   : err;
}
