/* Uses libopscope. Work is measured in page faults, whose number is exact. */
#include "spin.h"

#include <errno.h>
#include <opscope.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SLACK
#define SLACK 10 /* faults that are not the workload's own */
#endif
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define NEAR(value, expected) MUST((value) >= (expected) && (value) < (expected) + SLACK)

SPINNER(loading)
SPINNER(serving)

char big_table[300 << 16], small_table[100 << 16];

static void touch(volatile char *bytes, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		bytes[i * PAGE + PAGE / 2] = 1;
}

static void fault(size_t pages)
{
	char *bytes = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	MUST(bytes != MAP_FAILED);
	touch(bytes, pages);
	munmap(bytes, pages * PAGE);
}

static void count_faults_and_time(const char *events)
{
	uint64_t values[2], sums[2] = { 1000, 0 };
	opscope_set *set;

	MUST(opscope_open("nonsense", &set) < 0 && strstr(opscope_error(), "nonsense"));
	MUST(!opscope_open(events, &set) && opscope_size(set) == 2);
	MUST(!strcmp(opscope_name(set, 1), "task-clock") && !opscope_name(set, 2));
	fault(50);
	MUST(!opscope_start(set));
	fault(100);
	MUST(!opscope_read(set, values) && values[1] > 0);
	NEAR(values[0], 100);
	fault(100);
	MUST(!opscope_accumulate(set, sums));
	NEAR(sums[0], 1200);
	fault(30);
	MUST(!opscope_read(set, values));
	NEAR(values[0], 30);
	MUST(!opscope_reset(set));
	fault(70);
	MUST(!opscope_stop(set, values));
	NEAR(values[0], 70);
	fault(70);
	MUST(!opscope_read(set, values));
	NEAR(values[0], 70);
	opscope_close(set);
	MUST(opscope_read(NULL, values) == -EINVAL && opscope_num_counters() >= 0);
}

static void *use_set(void *unused)
{
	double real, cpu, rate;
	uint64_t count;

	count_faults_and_time(" Page-Faults , task-clock");
	count_faults_and_time("{page-faults,task-clock}");

	MUST(!opscope_rate("page-faults", &real, &cpu, &count, &rate) && !count);
	fault(500);
	usleep(50000);
	MUST(!opscope_rate("page-faults", &real, &cpu, &count, &rate));
	NEAR(count, 500);
	MUST(real >= 0.05 && cpu < real - 0.04 && rate * cpu > 490 && rate * cpu < 510 + SLACK);
	return unused;
}

static void *use_regions(void *unused)
{
	MUST(!opscope_region_begin("outer"));
	fault(200);
	for (int i = 0; i < 3; i++) {
		MUST(!opscope_region_begin("in \"ner\" é"));
		fault(100);
		MUST(!getenv("OPSCOPE_OUTPUT") || opscope_region_end("outer") < 0);
		MUST(!opscope_region_end("in \"ner\" é"));
	}
	MUST(!opscope_region_end("outer"));
	return unused;
}

static void in_threads(void *(*run)(void *))
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		MUST(!pthread_create(&threads[i], NULL, run, NULL));
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void *idle(void *unused)
{
	return unused;
}

static void *read_for_ever(void *set)
{
	for (uint64_t value;; pthread_testcancel())
		MUST(!opscope_read(set, &value));
}

static void fork_while_reading(void)
{
	pthread_t reader;
	opscope_set *set;
	int status;

	MUST(!opscope_open("task-clock", &set) &&
	     !pthread_create(&reader, NULL, read_for_ever, set));
	for (int i = 0; i < 20; i++) {
		if (!fork()) {
			alarm(5);
			_exit(opscope_reset(set) != -ESRCH ||
			      opscope_read(set, &(uint64_t){ 0 }) != -ESRCH);
		}
		MUST(wait(&status) > 0 && !status);
	}
}

static void cancel_while_reading(void)
{
	opscope_set *set;
	pthread_t reader;

	alarm(20);
	MUST(!opscope_open("task-clock", &set));
	for (int i = 0; i < 20; i++) {
		MUST(!pthread_create(&reader, NULL, read_for_ever, set));
		usleep(1000);
		MUST(!pthread_cancel(reader) && !pthread_join(reader, NULL) && !opscope_reset(set));
	}
}

static void serve(void)
{
	fault(3000);
	burn(loading, 0.2);
	MUST(!opscope_resume() && !opscope_mark("ready, <at> last"));
	fault(1000);
	burn(serving, 0.3);
	MUST(!opscope_mark("done") && !opscope_pause());
	fault(3000);
	burn(loading, 0.2);
}

int main(int argc, char **argv)
{
	MUST(argc == 2);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	if (!strcmp(argv[1], "sets")) {
		in_threads(use_set);
	} else if (!strcmp(argv[1], "regions")) {
		in_threads(use_regions);
	} else if (!strcmp(argv[1], "fork")) {
		fork_while_reading();
	} else if (!strcmp(argv[1], "cancel")) {
		cancel_while_reading();
	} else if (!strcmp(argv[1], "unended")) {
		if (!fork())
			exit(opscope_region_begin("child"));
		MUST(wait(NULL) > 0);
		MUST(!opscope_region_begin("open"));
	} else if (!strcmp(argv[1], "churn")) {
		for (time_t end = time(NULL) + (getenv("FOR_EVER") ? 100 : 3); time(NULL) < end;)
			in_threads(idle);
	} else if (!strcmp(argv[1], "serve")) {
		serve();
	} else if (!strcmp(argv[1], "data")) {
		touch(big_table, 300);
		touch(small_table, 100);
		fault(200);
	} else {
		fault(strtoul(argv[1], NULL, 10));
	}
	return 0;
}
