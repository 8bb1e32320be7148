/* The collector on a made-up machine, whose counters wrap and reset and whose PIDs are reused. */
#include "tests/unit/support.h"

#include "libmetrics/collector.h"
#include "libmetrics/process/lookups.h"
#include "libmetrics/process/tracker.h"

#include <unistd.h>

#define ABSENT UINT64_MAX
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void put(void **state, const char *path, const char *text)
{
	write_file(*state, path, text, strlen(text));
}

static struct op_collector *start(void **state)
{
	return op_collector_new(&(struct op_collecting){ .root = *state });
}

/* Replaces `*sweep` by the next one. */
static void take_sweep(struct op_collector *collector, struct op_sweep **sweep)
{
	op_sweep_free(*sweep);
	*sweep = op_sweep_new(0);
	op_collector_gather(collector);
	op_collector_store(collector, *sweep);
}

static uint64_t figure(const struct op_sweep *sweep, enum op_subject_kind kind, const char *name,
		       unsigned metric)
{
	OP_EACH (subject, sweep->metrics.subjects)
		if (subject->key.kind == kind && op_same_text(subject->key.name, name) &&
		    op_subject_has(subject, metric))
			return op_values_of(&sweep->metrics, subject)[metric].value;
	return ABSENT;
}

static bool tells(const struct op_sweep *sweep, enum op_subject_kind kind, const char *phrase)
{
	OP_EACH (subject, sweep->metrics.subjects)
		if (subject->key.kind == kind && strstr(subject->key.name, phrase))
			return true;
	return false;
}

static void devices_that_wrap_reset_come_and_go_give_no_spike(void **state)
{
	static const struct {
		const char *disks, *interfaces;
		uint64_t written, busy_ms, received, all_written, all_received;
	} steps[] = {
		{ "8 0 sda 1 0 8 0 1 0 9000 0 0 4294967290 0\n",
		  "eth0: 9000 9 0 0 0 0 0 0 0 0 0 0\n", .written = 0 },
		/* The busy time wraps, and a partition, a mapped disk and a bridge turn up. */
		{ "8 0 sda 1 0 8 0 2 0 9100 0 0 4 0\n8 1 sda1 1 0 8 0 2 0 9100 0 0 4 0\n253 0 dm-0 "
		  "1 0 8 0 2 0 7000 0 0 4 0\n",
		  "eth0: 9050 10 0 0 0 0 0 0 0 0 0 0\nbr0: 5000 9 0 0 0 0 0 0 0 0 0 0\n", 100, 10,
		  50, 100, 50 },
		{ "8 0 sda 1 0 8 0 3 0 9130 0 0 5 0\n8 1 sda1 1 0 8 0 3 0 9130 0 0 5 0\n253 0 dm-0 "
		  "1 0 8 0 3 0 7030 0 0 5 0\n",
		  "eth0: 9070 11 0 0 0 0 0 0 0 0 0 0\nbr0: 5020 10 0 0 0 0 0 0 0 0 0 0\n", 30, 1,
		  20, 30, 20 },
		/* Other devices have taken these names. */
		{ "8 0 sda 1 0 8 0 1 0 40 0 0 900 0\n", "eth0: 99999 2 0 0 0 0 0 0 0 0 0 0\n",
		  ABSENT, ABSENT, ABSENT, 0, 0 },
		{ "", "", ABSENT, ABSENT, ABSENT, 0, 0 },
		{ "8 0 sda 1 0 8 0 1 0 888888 0 0 999 0\n", "eth0: 888888 7 0 0 0 0 0 0 0 0 0 0\n",
		  ABSENT, ABSENT, ABSENT, 0, 0 },
	};
	struct op_collector *collector = NULL;
	struct op_sweep *sweep = NULL;

	put(state, "sys/dev/block/8:0/device", "");
	put(state, "sys/dev/block/8:1/partition", "1\n");
	put(state, "sys/dev/block/253:0/slaves/sda1", "");
	put(state, "sys/dev/block/253:0/dm/name", "data\n");
	for (size_t i = 0; i < OP_LEN(steps); i++) {
		put(state, "proc/diskstats", steps[i].disks);
		put(state, "proc/1/net/dev", steps[i].interfaces);
		if (!collector) {
			collector = start(state);
			continue;
		}
		take_sweep(collector, &sweep);
		assert_int_equal(figure(sweep, OP_OF_DISK, "sda", OP_DISK_WRITTEN),
				 steps[i].written);
		assert_int_equal(figure(sweep, OP_OF_DISK, "sda", OP_DISK_BUSY), steps[i].busy_ms);
		assert_int_equal(figure(sweep, OP_OF_DISK, "sda1", OP_DISK_WRITTEN), ABSENT);
		assert_int_equal(figure(sweep, OP_OF_DISK, "data", OP_DISK_WRITTEN),
				 i == 2 ? 30 : ABSENT);
		assert_int_equal(figure(sweep, OP_OF_NET, "eth0", OP_NET_RECEIVED),
				 steps[i].received);
		assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_MACHINE_WRITTEN),
				 steps[i].all_written);
		assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_MACHINE_RECEIVED),
				 steps[i].all_received);
	}
	op_sweep_free(sweep);
	op_collector_free(collector);
}

static void what_the_kernel_lacks_is_absent_with_its_reason(void **state)
{
	struct op_sweep *sweep = NULL;

	put(state, "proc/stat",
	    "cpu 9 9 9 9 9 9 9 9\ncpu0 10 0 0 50 5 0 0 0\ncpu1 900 0 0 0 0 0 0 0\n");
	struct op_collector *collector = start(state);

	/* One CPU has gone offline, and the other's iowait has gone back. */
	put(state, "proc/stat", "cpu 1 1 1 1 1 1 1 1\ncpu0 12 1 0 60 4 0 0 0\n");
	take_sweep(collector, &sweep);
	assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_CPU_USER), 3);
	assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_CPU_IOWAIT), 0);
	assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_MACHINE_CPUS), 1);
	assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_MACHINE_PRESSURE), ABSENT);
	assert_int_equal(figure(sweep, OP_OF_MACHINE, NULL, OP_MACHINE_READ), ABSENT);
	assert_true(tells(sweep, OP_OF_ABSENCE, "psi=1") &&
		    tells(sweep, OP_OF_ABSENCE, "diskstats"));
	op_sweep_free(sweep);
	op_collector_free(collector);
}

static void cgroups_of_both_versions(void **state)
{
	/* Each file has the first text, and then the second. */
	static const char *const files[][3] = {
		{ "cpuacct/old/cpuacct.usage", "1000000000", "1250000000" },
		{ "cpu/old/cpu.stat", "nr_throttled 1\nthrottled_time 0\n",
		  "nr_throttled 4\nthrottled_time 70000000\n" },
		{ "cpu/old/cpu.cfs_quota_us", "-1", "50000" },
		{ "cpu/old/cpu.cfs_period_us", "100000", "100000" },
		{ "memory/old/memory.usage_in_bytes", "0", "2097152" },
		{ "memory/old/memory.limit_in_bytes", "4194304", "9223372036854771712" },
		{ "blkio/old/blkio.throttle.io_service_bytes_recursive", "Total 0\n",
		  "8:0 Read 512\n8:0 Write 2048\n8:16 Write 512\nTotal 3072\n" },
		{ "unified/new/cpu.stat", "usage_usec 1000\nnr_throttled 0\nthrottled_usec 0\n",
		  "usage_usec 251000\nnr_throttled 3\nthrottled_usec 70000\n" },
		{ "unified/new/cpu.max", "max 100000", "50000 100000" },
		{ "unified/new/memory.current", "0", "2097152" },
		{ "unified/new/memory.max", "4194304", "max" },
		{ "unified/new/io.stat", "",
		  "8:0 rbytes=512 wbytes=2048 rios=1\n8:16 rbytes=0 wbytes=512\n" },
		{ "unified/new/io.pressure", "some avg10=0.00 total=1000\nfull total=0\n",
		  "some avg10=1.00 total=9000\nfull total=0\n" },
	};
	static const uint64_t expected[][2] = {
		{ OP_CGROUP_CPU, 250 },	     { OP_CGROUP_THROTTLINGS, 3 },
		{ OP_CGROUP_THROTTLED, 70 }, { OP_CGROUP_CPU_LIMIT, 500 },
		{ OP_CGROUP_MEMORY, 2048 },  { OP_CGROUP_MEMORY_LIMIT, ABSENT },
		{ OP_CGROUP_READ, 1 },	     { OP_CGROUP_WRITTEN, 5 },
	};
	struct op_collector *collector = NULL;
	struct op_sweep *sweep = NULL;

	for (size_t step = 1; step <= 2; step++) {
		for (size_t i = 0; i < OP_LEN(files); i++) {
			OP_AUTO_FREE char *path = op_format("sys/fs/cgroup/%s", files[i][0]);

			put(state, path, files[i][step]);
		}
		collector = collector ? collector : start(state);
	}
	take_sweep(collector, &sweep);
	for (size_t i = 0; i < 2 * OP_LEN(expected); i++)
		assert_int_equal(figure(sweep, OP_OF_CGROUP, i % 2 ? "/new" : "/old",
					(unsigned)expected[i / 2][0]),
				 expected[i / 2][1]);
	assert_int_equal(figure(sweep, OP_OF_CGROUP, "/new", OP_CGROUP_PRESSURE + OP_PRESSURE_IO),
			 8);
	assert_int_equal(figure(sweep, OP_OF_CGROUP, "/old", OP_CGROUP_PRESSURE + OP_PRESSURE_IO),
			 ABSENT);
	op_sweep_free(sweep);
	op_collector_free(collector);
}

static void containers_are_named_by_the_files_of_their_runtime(void **state)
{
	static const char *const cases[][3] = {
		{ "unrelated", "", "0123456789ab" },
		{ "var/lib/containers/storage/overlay-containers/containers.json",
		  "[{\"id\": \"1\", \"names\": [\"other\"]}, {\"id\": \"" ID
		  "\", \"names\": [\"mail\"]}]",
		  "mail" },
		{ "var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\": \"/db\"}", "db" },
		{ "var/log/containers/web-7f9_shop_nginx-" ID ".log", "", "shop/web-7f9/nginx" },
	};
	OP_AUTO(op_host_deinit) struct op_host host = { .root = *state };

	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO(op_lookups_deinit) struct op_lookups lookups = { .host = &host };

		put(state, cases[i][0], cases[i][1]);
		assert_string_equal(op_container_name(&lookups, "/docker/" ID), cases[i][2]);
	}
}

static void hang_while_file_exists(const char *path, struct op_buffer *answer)
{
	while (!access(path, F_OK))
		usleep(1000);
	op_put_cstring(answer, "done");
}

static void an_errand_that_hangs_holds_up_no_other(void **state)
{
	OP_AUTO(op_errands_deinit) struct op_errands errands = { 0 };
	OP_AUTO_FREE struct op_buffer answer = { 0 };
	OP_AUTO_FREE char *path = op_format("%s/stuck", (char *)*state);

	put(state, "stuck", "");
	for (int i = 0; i < 1000; i++)
		assert_false(op_errand_run(&errands, hang_while_file_exists, path, &answer));
	assert_int_equal(errands.stuck.len, 1);
	unlink(path);
	while (!op_errand_run(&errands, hang_while_file_exists, path, &answer))
		usleep(1000);
	assert_string_equal(answer.at, "done");
}

/* The kernel may give a new process the old one's PID, and even the same addresses. */
static void a_reused_pid_is_another_process(void **state)
{
	static const struct {
		enum op_task_event event;
		const char *comm;
		uint64_t cpu_ms;
	} steps[] = { { OP_TASK_FORK, "old", 0 },    { OP_TASK_EXEC, "old", 1 },
		      { OP_TASK_EXIT, "old", 9000 }, { OP_TASK_FREE, "old", 9005 },
		      { OP_TASK_FORK, "new", 0 },    { OP_TASK_EXEC, "new", 1 },
		      { OP_TASK_LISTED, "new", 30 } };
	OP_AUTO(op_host_deinit) struct op_host host = { .root = *state };
	OP_AUTO(op_cgroup_tree_deinit) struct op_cgroup_tree cgroups = { 0 };
	struct op_tracker *tracker = op_tracker_new(&host, &cgroups, true);
	struct op_sweep *sweep = op_sweep_new(0);
	uint64_t start_ns = 0;

	op_tracker_begin(tracker);
	for (size_t i = 0; i < OP_LEN(steps); i++) {
		usleep(2000);
		start_ns = steps[i].event == OP_TASK_FORK ? op_clock_ns(CLOCK_BOOTTIME) : start_ns;
		struct op_task_record record = { op_now_ns(),
						 1,
						 1,
						 start_ns,
						 start_ns,
						 .counters[OP_TASK_CPU_NS] =
							 steps[i].cpu_ms * OP_MS,
						 .event = steps[i].event,
						 .flags = OP_TASK_IS_MAIN,
						 .pid = 5000000 };

		memcpy(record.comm, steps[i].comm, strlen(steps[i].comm));
		op_tracker_take(tracker, &record, (struct op_cursor){ 0 });
		if (steps[i].event == OP_TASK_EXEC)
			OP_PUSH(sweep->sampled, { i, record.pid, .time_ns = op_now_ns() });
	}
	op_tracker_end(tracker, true);
	op_tracker_store(tracker, sweep);
	assert_int_equal(sweep->fresh.len, 2);
	for (uint32_t i = 0; i < 2; i++) {
		uint32_t number = sweep->sampled.at[i].process - 1;
		const struct op_value *values = op_values_of(
			&sweep->metrics, op_sweep_subject(sweep, OP_OF_PROCESS, number, NULL));

		assert_string_equal(sweep->fresh.at[number].name, i ? "new" : "old");
		assert_int_equal(values[OP_PROCESS_CPU].value, i ? 30000 : 9005000);
		assert_int_equal(values[OP_PROCESS_LIVING].value, i);
	}
	op_sweep_free(sweep);
	op_tracker_free(tracker);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(devices_that_wrap_reset_come_and_go_give_no_spike),
		IN_FOLDER(what_the_kernel_lacks_is_absent_with_its_reason),
		IN_FOLDER(cgroups_of_both_versions),
		IN_FOLDER(containers_are_named_by_the_files_of_their_runtime),
		IN_FOLDER(an_errand_that_hangs_holds_up_no_other),
		IN_FOLDER(a_reused_pid_is_another_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
