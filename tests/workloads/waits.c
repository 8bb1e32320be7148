/*
 * Waits in known ways. A busy machine stretches any sleep, so it prints what its own clocks saw, as
 * lines of NAME SECONDS.
 */
#include "spin.h"

#include <fcntl.h>
#include <opscope.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

SPINNER(compute)

pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t ready = PTHREAD_COND_INITIALIZER;
char table[200 << 16];
static volatile int stage;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void tell(const char *name, double seconds)
{
	printf("%s %.6f\n", name, seconds);
}

APART static void nap(void)
{
	usleep(300000);
}

APART static void blink(void)
{
	usleep(1);
}

static void *nap_and_compute(void *unused)
{
	double start = now();

	prctl(PR_SET_NAME, "napper");
	nap();
	tell("nap", now() - start);
	burn(compute, 0.1);
	tell("cpu", thread_seconds());
	tell("wall", now() - start);
	return unused;
}

static void *compete(void *unused)
{
	burn(compute, 0.2);
	return unused;
}

static void in_threads(void *(*run)(void *), int count)
{
	pthread_t threads[2];

	for (int i = 0; i < count; i++)
		MUST(!pthread_create(&threads[i], NULL, run, NULL));
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void share_one_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	MUST(!sched_setaffinity(0, sizeof one, &one));
	in_threads(compete, 2);
}

static void blink_and_nap(void)
{
	double start = now(), cpu = thread_seconds();

	for (int i = 0; i < 5000; i++)
		blink();
	tell("blink", now() - start - (thread_seconds() - cpu));
	start = now();
	nap();
	tell("nap", now() - start);
}

APART static void *want_lock(void *unused)
{
	double start = now();

	stage = 1;
	pthread_mutex_lock(&big_lock);
	tell("lock", now() - start);
	pthread_cond_signal(&ready);
	pthread_mutex_unlock(&big_lock);
	return unused;
}

static void hold_lock(void)
{
	pthread_t thread;

	pthread_mutex_lock(&big_lock);
	MUST(!pthread_create(&thread, NULL, want_lock, NULL));
	while (!stage)
		usleep(100);
	usleep(200000);
	pthread_mutex_unlock(&big_lock);
	pthread_join(thread, NULL);
	pthread_mutex_lock(&other_lock);
	pthread_cond_timedwait(&ready, &other_lock, &(struct timespec){ 0, 1 });
}

static void deadlock(void)
{
	pthread_t thread;

	pthread_mutex_lock(&big_lock);
	MUST(!pthread_create(&thread, NULL, want_lock, NULL));
	usleep(100000);
	puts("ready");
	fflush(stdout);
	for (;;)
		nap();
}

static void use_pipe(void)
{
	char bytes[1000] = "";
	int ends[2];

	MUST(!pipe(ends));
	if (!fork()) {
		close(ends[1]);
		while (read(ends[0], bytes, sizeof bytes) > 0)
			;
		_exit(0);
	}
	for (int i = 0; i < 300; i++)
		MUST(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
	close(ends[1]);
	MUST(wait(NULL) > 0);
	MUST(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) && send(ends[0], bytes, 77, 0) == 77 &&
	     recv(ends[1], bytes, 100, 0) == 77);
}

/* One descriptor is many files in turn, each for a few microseconds. */
static void use_files(void)
{
	char name[32], bytes[100] = "";

	for (int i = 1; i <= 100; i++) {
		snprintf(name, sizeof name, "file %d <&>", i);
		int fd = open(name, O_RDWR | O_CREAT, 0600);

		MUST(write(fd, bytes, (size_t)i) == i && pread(fd, bytes, sizeof bytes, 0) == i &&
		     !close(fd));
	}
	int from = open(name, O_RDONLY), to = open("copy", O_WRONLY | O_CREAT, 0600);

	MUST(sendfile(to, from, NULL, 60) == 60 && !fsync(to) && read(to, bytes, 1) < 0);
}

static void on_signal(int number)
{
	stage = number;
}

static void signal_and_fault(void)
{
	signal(SIGUSR1, on_signal);
	for (int i = 0; i < 7; i++)
		raise(SIGUSR1);
	for (size_t i = 1; i <= 150; i++)
		((volatile char *)table)[i * (size_t)getpagesize()] = 1;
}

static jmp_buf way_out;

APART static void recurse(int depth, int jumps)
{
	if (depth)
		recurse(depth - 1, jumps);
	else if (jumps)
		longjmp(way_out, 1);
}

static void call_functions(void)
{
	if (!setjmp(way_out))
		recurse(1, 1);
	for (int i = 0; i < 100; i++)
		recurse(4, 0);
	if (!fork()) {
		recurse(0, 0);
		_exit(0);
	}
	MUST(wait(NULL) > 0);

	double start = now();

	nap();
	tell("nap", now() - start);
}

static void use_library(void)
{
	int fd = open("/dev/null", O_WRONLY);

	MUST(write(fd, "1", 1) == 1 && !opscope_resume() && !opscope_mark("ready, <at> \"last\""));
	double start = now();

	MUST(!opscope_region_begin("outer"));
	for (int i = 0; i < 1000; i++)
		MUST(!opscope_region_begin("inner") && write(fd, "22", 2) == 2 &&
		     !opscope_region_end("inner"));
	usleep(100000);
	MUST(!opscope_region_end("outer"));
	tell("outer", now() - start);
	MUST(!opscope_mark("done") && write(fd, "333", 3) == 3 && !opscope_pause() &&
	     write(fd, "4444", 4) == 4);
	nap();
}

static void flood(long count)
{
	int fd = open("/dev/null", O_WRONLY);

	for (long i = 0; i < count; i++)
		MUST(write(fd, "", 1) == 1);
}

/* The tool that started it cannot empty its rings meanwhile. */
static void flood_unwatched(void)
{
	usleep(100000);
	kill(getppid(), SIGSTOP);
	flood(400000);
	kill(getppid(), SIGCONT);
	nap();
	MUST(write(open("after", O_WRONLY | O_CREAT, 0600), "", 1) == 1);
}

static void nap_in_thread(void)
{
	in_threads(nap_and_compute, 1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = { { "nap", nap_in_thread },	       { "compete", share_one_cpu },
		      { "blink", blink_and_nap },      { "lock", hold_lock },
		      { "deadlock", deadlock },	       { "pipe", use_pipe },
		      { "files", use_files },	       { "signals", signal_and_fault },
		      { "functions", call_functions }, { "library", use_library },
		      { "lose", flood_unwatched } };

	MUST(argc == 2);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run();
	flood(strtol(argv[1], NULL, 10));
	return 0;
}
