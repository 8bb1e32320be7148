/*
 * Feeds the recorder the samples of a made-up busy machine, at 49 Hz with stacks, as fast as it
 * takes them. Each binary that is given becomes a program, and a library of the others. The first
 * runs alone for the minute in the middle. Prints how many samples there were. If $WORKERS is set,
 * each program has so many processes, and there are metrics (made_up.h). If $RESOURCES is set,
 * there are also as many samples of memory, I/O and waits as their budgets allow.
 *
 *   replay DIRECTORY CPUS START-SECONDS LENGTH-SECONDS MAX-SIZE BINARY...
 */
#include "libimage/bounds.h"
#include "librecord/recorder.h"
#include "libutil/file.h"

#include "bench/made_up.h"
#include "bench/require.h"

#include <malloc.h>
#include <semaphore.h>
#include <stdio.h>

#define RATE 49
#define WINDOW_SECONDS 10
#define PERIOD_NS (OP_SECOND / RATE)
#define MOST_DEPTH 32
#define MOST_BINARIES 16

struct machine {
	struct op_record_source source; /* Each read delivers one window. */
	const struct op_sink *sink;
	uint64_t now_ns, length_ns;
	uint64_t cpus, random, samples, spike_ns;
	size_t count, workers;
	bool has_resources;
	struct op_mmap maps[MOST_BINARIES];
	struct op_elf files[MOST_BINARIES];
};

static const struct op_layout layout = { .period = PERIOD_NS };

static void add_binary(struct machine *machine, const char *path)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	struct op_elf *elf = &machine->files[machine->count];

	require(op_wrap(op_elf_read(fd, elf), "%s", path));
	for (const struct op_elf_segment *at = elf->segments;
	     at < elf->segments + elf->segment_count; at++)
		if (at->executable)
			machine->maps[machine->count] = (struct op_mmap){
				.start = (machine->count + 1) << 32,
				.size = at->file_size,
				.file_offset = at->file_offset,
				.build_id = op_cursor_over(elf->build_id.bytes, elf->build_id.size),
				.path = path,
				.executable = true,
			};
	machine->count++;
}

static void start_programs(struct machine *machine)
{
	size_t count = machine->count;

	for (uint32_t program = 0; program < count * machine->workers; program++)
		for (size_t i = 0; i < count; i++)
			machine->sink->record(
				machine->sink->context,
				&(struct op_record){
					.type = PERF_RECORD_MMAP2,
					.pid = OP_MADE_UP_PID + program,
					.tid = OP_MADE_UP_PID + program,
					.misc = PERF_RECORD_MISC_USER,
					.layout = &layout,
					.mmap = machine->maps[(program + i) % count] });
}

static uint64_t next_random(struct machine *machine)
{
	return op_mix(1, ++machine->random * 0x9e3779b97f4a7c15);
}

/* Each function has a usual callee, and one time in eight takes one of a few others. */
static uint64_t *make_stack(struct machine *machine, uint64_t program, uint64_t function,
			    uint64_t chain[MOST_DEPTH + 1])
{
	uint64_t *frame = chain + MOST_DEPTH + 1;

	do {
		uint64_t dice = next_random(machine);

		function = op_mix(function, dice % 8 ? 0 : dice >> 62) % 20000;
		const struct op_mmap *map =
			&machine->maps[(program + (function % 4 ? 0 : function / 4)) %
				       machine->count];

		*--frame = map->start + 1 + op_mix(function, 0) % (map->size - 64);
	} while (frame > chain + 1 && (frame > chain + MOST_DEPTH - 8 || function % 8));
	return frame;
}

/* What the hooks send at their full budget, on each CPU in each minute. */
static const struct {
	uint8_t resource, reason;
	uint64_t count, weight;
} flows[] = {
	{ OP_MEMORY, OP_REASON_ANONYMOUS, 600, OP_MIB },
	{ OP_IO, OP_REASON_WRITE, 200, OP_MIB },
	{ OP_IO, OP_REASON_READ, 100, OP_MIB },
	{ OP_WAITS, OP_REASON_RUN_QUEUE, 300, 1 << 24 },
	{ OP_WAITS, OP_REASON_LOCK, 270, 1 << 24 },
	{ OP_WAITS, OP_REASON_DISK, 150, 1 << 24 },
	{ OP_WAITS, OP_REASON_TIMER, 30, 1 << 28 },
	{ OP_WAITS, OP_REASON_IDLE, 15, 1ULL << 32 },
};

static void send_resource(struct machine *machine, const struct op_resource_head *head, size_t size)
{
	static const struct op_layout resource_layout = { .is_resource = true };

	machine->sink->record(
		machine->sink->context,
		&(struct op_record){ head->time_ns, PERF_RECORD_SAMPLE, .layout = &resource_layout,
				     .sample.attachment = op_cursor_over(head, size) });
}

/* A page of memory is given back when another takes its token, some ten seconds later. */
static void take_resource(struct machine *machine, uint64_t time_ns, size_t flow)
{
	uint64_t program = next_random(machine) % machine->count, chain[MOST_DEPTH + 1];
	uint64_t *frame = make_stack(machine, program, program + (flow << 8), chain);
	uint32_t pid = (uint32_t)(OP_MADE_UP_PID + program +
				  next_random(machine) % machine->workers * machine->count);
	uint64_t file = next_random(machine) >> (54 + next_random(machine) % 10);
	struct {
		struct op_resource_sample sample;
		struct op_walked walked;
		uint64_t frames[MOST_DEPTH];
	} out = { .sample.head = { pid, pid, time_ns, .pc = *frame,
				   .resource = flows[flow].resource, .reason = flows[flow].reason,
				   .weight = flows[flow].weight },
		  .walked.count = (uint16_t)(chain + OP_LEN(chain) - frame) };
	struct op_resource_head *head = &out.sample.head;

	memcpy(out.frames, frame, out.walked.count * sizeof *frame);
	if (head->resource == OP_MEMORY) {
		head->token = 1 + next_random(machine) % (100 * machine->cpus);
		head->levels.anonymous = OP_GIB;
	} else if (head->resource == OP_IO || head->reason == OP_REASON_DISK) {
		head->file = OP_FILE_PARTLY_NAMED;
		snprintf(out.sample.names, sizeof out.sample.names, "table-%" PRIu64, file);
		head->syncs = head->resource == OP_WAITS && next_random(machine) % 5 < 2;
		head->sync_weight = head->syncs * head->weight;
	}
	send_resource(machine, head,
		      offsetof(__typeof__(out), frames) + out.walked.count * sizeof *frame);
}

static void take_resources(struct machine *machine, uint64_t time_ns)
{
	for (size_t flow = 0; flow < OP_LEN(flows); flow++)
		if (next_random(machine) % ((uint64_t)RATE * 60) < flows[flow].count)
			take_resource(machine, time_ns, flow);
}

static void take_sample(struct machine *machine, uint64_t time_ns, uint32_t cpu)
{
	uint64_t program =
		time_ns - machine->spike_ns < OP_MINUTE ? 0 : next_random(machine) % machine->count;
	uint64_t chain[MOST_DEPTH + 1], *frame = make_stack(machine, program, program, chain);
	uint64_t leaf = *frame += next_random(machine) % 16 * 3;

	uint64_t worker = machine->workers > 1 ? next_random(machine) % machine->workers : 0;
	uint32_t pid = (uint32_t)(OP_MADE_UP_PID + program + worker * machine->count);

	*--frame = PERF_CONTEXT_USER;
	machine->sink->record(
		machine->sink->context,
		&(struct op_record){
			time_ns, PERF_RECORD_SAMPLE, pid, pid, cpu, PERF_RECORD_MISC_USER, &layout,
			.sample = { leaf, PERIOD_NS,
				    .chain = op_cursor_over(
					    frame, (size_t)(chain + OP_LEN(chain) - frame) *
							   sizeof *frame) } });
	machine->samples++;
	if (machine->has_resources)
		take_resources(machine, time_ns);
}

static void on_disk(void *done, struct op_error *err, struct op_counts *totals)
{
	(void)totals;
	require(err);
	sem_post(done);
}

static struct op_error *read_window(struct op_record_source *source, const struct op_sink *sink)
{
	struct machine *machine = (struct machine *)source;

	if (!machine->count)
		return op_fail("there is no binary to sample");
	machine->sink = sink;
	if (!machine->now_ns)
		start_programs(machine);
	for (uint64_t tick = 0; tick < (uint64_t)RATE * WINDOW_SECONDS; tick++)
		for (uint32_t cpu = 0; cpu < machine->cpus; cpu++)
			take_sample(machine, machine->now_ns + tick * PERIOD_NS, cpu);
	machine->now_ns += WINDOW_SECONDS * OP_SECOND;
	sink->advance(sink->context, machine->now_ns);
	source->is_over = machine->now_ns >= machine->length_ns;
	return NULL;
}

/* It waits for the disk, which a real machine would give ten seconds. */
static void run_window(struct op_recorder *recorder, struct machine *machine)
{
	sem_t done;

	require(op_recorder_read(recorder, &machine->source));
	sem_init(&done, 0, 0);
	op_recorder_flush(recorder, OP_FLUSH_WINDOW, on_disk, &done);
	sem_wait(&done);
}

static void add_resources(struct op_recording *how)
{
	static const char *const names[] = { "memory", "io", "sync", "wait" };

	for (enum op_resource i = 0; i < OP_RESOURCES; i++)
		how->header.events[how->header.event_count++] =
			(struct op_event_info){ names[i],
						names[i],
						"",
						OP_EVENT_MEMORY + i,
						i <= OP_IO ? OP_UNIT_BYTES : OP_UNIT_NANOSECONDS,
						.period = i <= OP_IO ? 1 : OP_OFF_CPU_PERIOD_NS,
						.user = true };
	how->resources = (struct op_resource_options){ .rate = RATE, .names_files = true };
}

int main(int argc, char **argv)
{
	require(argc > 6 && argc <= 6 + MOST_BINARIES ? NULL : op_fail("see bench/replay.c"));
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	struct op_recorder *recorder;
	struct op_import import = { .foreign = true };
	uint64_t length_ns = number_from(argv[4]) * OP_SECOND;
	const char *workers = getenv("WORKERS");
	struct machine machine = { .source.read = read_window,
				   .workers = workers ? number_from(workers) : 1,
				   .has_resources = getenv("RESOURCES"),
				   .length_ns = length_ns,
				   .cpus = number_from(argv[2]),
				   .random = number_from(argv[3]) << 24,
				   .spike_ns = length_ns / 2 / OP_MINUTE * OP_MINUTE };
	struct made_up server = { .cpus = (uint32_t)machine.cpus,
				  .workers = (uint32_t)(machine.workers * (size_t)(argc - 6)),
				  .programs = (uint32_t)argc - 6,
				  .window_ns = WINDOW_SECONDS * OP_SECOND,
				  .start_wall_ns = number_from(argv[3]) * OP_SECOND,
				  .spike_ns = machine.spike_ns };
	struct op_recording how = { &session,
				    OP_CURRENT,
				    { .machine = { .host = "busy",
						   .cpu_model = "made up",
						   .cpu_count = (uint32_t)machine.cpus },
				      .separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL,
				      .stack_depth = 2 * MOST_DEPTH,
				      .event_count = 1,
				      .events[0] = { "cpu-clock", "CPU time", "", OP_EVENT_CPU,
						     OP_UNIT_NANOSECONDS, .period = PERIOD_NS,
						     .frequency = RATE, .kernel = true,
						     .user = true } },
				    .window_ns = 365 * OP_DAY,
				    .import = &import,
				    .metrics = workers ? &server.source : NULL,
				    .notes = &to_stderr };

	if (machine.has_resources)
		add_resources(&how);
	made_up_init(&server);
	mallopt(M_MMAP_THRESHOLD, OP_MMAP_THRESHOLD);
	for (int i = 6; i < argc; i++)
		add_binary(&machine, argv[i]);
	require(op_session_create(&session, argv[1]));
	require(op_session_lock(&session));
	session.keeper =
		op_keeper_start(&session, (struct op_limits){ .bytes = number_from(argv[5]) },
				op_tidy_by_function, &to_stderr);
	require(op_recorder_open(&how, &recorder));
	op_recorder_begin(recorder, 0, number_from(argv[3]) * OP_SECOND);
	while (!machine.source.is_over) {
		run_window(recorder, &machine);
		op_keeper_wait(session.keeper);
	}
	require(op_recorder_close(recorder));
	op_keeper_wake(session.keeper);
	op_keeper_wait(session.keeper);
	op_keeper_stop(session.keeper);
	printf("%" PRIu64 "\n", machine.samples);
	return EXIT_SUCCESS;
}
