/*
 * Grows, reads, writes and waits in known functions, by known amounts. Each argument is a step,
 * such as keep=400, whose number is in megabytes, milliseconds or calls. Files go in the current
 * directory.
 */
#include "spin.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MB (1L << 20)
#define CHECK(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))
#define STEP(name) static APART void name(long n)

static char block[MB] __attribute__((aligned(4096)));
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void pause_for(long ms)
{
	usleep((useconds_t)(ms * 1000));
}

static APART char *touch(char *at, long size)
{
	CHECK(at && at != MAP_FAILED);
	for (long i = 0; i < size; i += 4096)
		((volatile char *)at)[i] = 1;
	return at;
}

static char *map(long size, int flags, int fd)
{
	return mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE,
		    flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

STEP(keep)
{
	for (long i = 0; i < 16 * n; i++)
		touch(malloc(MB / 16),
		      MB / 16); // NOLINT(clang-analyzer-unix.Malloc): this is the leak
}

STEP(churn)
{
	for (long i = 0; i < n; i += 8)
		munmap(touch(map(8 * MB, MAP_PRIVATE, -1), 8 * MB), 8 * MB);
}

/* Each leaked megabyte lands where the churn has just been. */
STEP(leak_slowly)
{
	touch(map(n * MB, MAP_PRIVATE, -1), n * MB);
}

STEP(leak_in_churn)
{
	for (long i = 0; i < n; i++) {
		churn(8);
		leak_slowly(1);
	}
}

STEP(regrow)
{
	char *at = NULL;

	for (long i = 1; i <= n; i++)
		touch((at = realloc(at, (size_t)(i * MB))) + (i - 1) * MB, MB);
	free(at);
}

static char *held;
static long held_size;

STEP(hold)
{
	held = touch(map(held_size = n * MB, MAP_PRIVATE, -1), n * MB);
}

STEP(release)
{
	(void)n;
	munmap(held, (size_t)held_size);
}

STEP(huge)
{
	char *at = map((n + 2) * MB, MAP_PRIVATE, -1);

	at += -(unsigned long)at % (2 * MB);
	madvise(at, (size_t)(n * MB), MADV_HUGEPAGE);
	touch(at, n * MB);
}

STEP(share)
{
	touch(map(n * MB, MAP_SHARED, -1), n * MB);
}

static int allocated_memory(long size)
{
	int fd = memfd_create("shared", 0);

	CHECK(!posix_fallocate(fd, 0, size));
	return fd;
}

STEP(attach)
{
	touch(map(n * MB, MAP_SHARED, allocated_memory(n * MB)), n * MB);
}

STEP(visit)
{
	munmap(touch(map(n * MB, MAP_SHARED, allocated_memory(n * MB)), n * MB), (size_t)(n * MB));
}

STEP(fork_and_rewrite)
{
	for (long i = 0; i < n; i++) {
		if (!fork())
			_exit(usleep(50000));
		touch(held, held_size);
		wait(NULL);
	}
}

static int open_file(const char *name, int flags)
{
	int fd = open(name, O_RDWR | O_CREAT | flags, 0600);

	CHECK(fd >= 0);
	return fd;
}

static void transfer(const char *name, int flags, long n, ssize_t (*call)(int, void *, size_t))
{
	int fd = open_file(name, flags);

	while (n--)
		CHECK(call(fd, block, MB) == MB);
	close(fd);
}

static ssize_t put(int fd, void *bytes, size_t size)
{
	return write(fd, bytes, size);
}

STEP(write_log)
{
	transfer("log", O_TRUNC, n, put);
}

STEP(read_cached)
{
	transfer("log", 0, n, read);
}

STEP(evict)
{
	int fd = open_file("log", 0);

	(void)n;
	CHECK(!fsync(fd) && !posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	close(fd);
}

STEP(read_cold)
{
	transfer("log", 0, n, read);
}

STEP(write_direct)
{
	transfer("direct", O_DIRECT, n, put);
}

STEP(read_direct)
{
	transfer("direct", O_DIRECT, n, read);
}

STEP(write_mapped)
{
	int fd = open_file("mapped", O_TRUNC);

	CHECK(!ftruncate(fd, n * MB));
	munmap(touch(map(n * MB, MAP_SHARED, fd), n * MB), (size_t)(n * MB));
	close(fd);
}

STEP(read_mapped)
{
	volatile char *at = map(n * MB, MAP_SHARED, open_file("log", 0));

	for (long i = 0; i < n * MB; i += 4096)
		(void)at[i];
	munmap((void *)at, (size_t)(n * MB));
}

STEP(read_by_ring)
{
	struct io_uring_params sizes = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &sizes), fd = open_file("direct", O_DIRECT);

	CHECK(ring >= 0);
	unsigned *words = (unsigned *)map(4096, MAP_SHARED, ring);
	struct io_uring_sqe *entry =
		mmap(NULL, sizeof *entry, PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);

	for (long i = 0; i < n; i++) {
		*entry = (struct io_uring_sqe){ IORING_OP_READ, .fd = fd, .off = (__u64)(i * MB),
						.addr = (unsigned long)block, .len = MB };
		words[sizes.sq_off.tail / 4]++;
		CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) ==
		      1);
		words[sizes.cq_off.head / 4]++;
	}
}

STEP(commit)
{
	int fd = open_file("journal", O_TRUNC);

	while (n--)
		CHECK(write(fd, block, 4096) == 4096 && !fsync(fd));
	close(fd);
}

STEP(scatter)
{
	for (char name[32]; n--;) {
		snprintf(name, sizeof name, "part-%ld", n);
		int fd = open_file(name, 0);

		CHECK(write(fd, block, MB / 4) == MB / 4);
		close(fd);
	}
}

STEP(nap)
{
	pause_for(n);
}

static void *take_lock(void *unused)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	return unused;
}

static APART void *blocked_on_lock(void *unused)
{
	return take_lock(unused);
}

STEP(lock)
{
	pthread_t thread;

	pthread_mutex_lock(&mutex);
	pthread_create(&thread, NULL, blocked_on_lock, NULL);
	pause_for(n);
	pthread_mutex_unlock(&mutex);
	pthread_join(thread, NULL);
}

static APART void *idle_worker(void *unused)
{
	static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&queue);
	while (!pthread_cond_wait(&has_work, &queue))
		;
	return unused;
}

STEP(pool)
{
	for (pthread_t thread; n--;)
		pthread_create(&thread, NULL, idle_worker, NULL);
}

/* Many short waits of two kinds, three to one. Prints how long each kind took. */
static APART void doze_long(void)
{
	usleep(1500);
}

static APART void doze_short(void)
{
	usleep(450);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

STEP(doze)
{
	double begun = now(), in_long = 0;

	while (now() < begun + (double)n / 1000) {
		in_long -= now();
		doze_long();
		in_long += now();
		doze_short();
	}
	printf("doze_long %f\ndoze_short %f\n", in_long, now() - begun - in_long);
}

static void answer_late(int fd, long ms)
{
	if (fork())
		return;
	CHECK(!pthread_setname_np(pthread_self(), "answerer"));
	pause_for(ms);
	_exit(write(fd, "", 1) != 1);
}

STEP(on_pipe)
{
	int ends[2];

	CHECK(!pipe(ends));
	answer_late(ends[1], n);
	CHECK(read(ends[0], block, 1) == 1 && wait(NULL) > 0);
}

STEP(on_child)
{
	if (!fork())
		_exit(usleep((useconds_t)(n * 1000)));
	wait(NULL);
}

STEP(on_file_lock)
{
	int fd = open_file("lock", 0);

	CHECK(!flock(fd, LOCK_EX));
	answer_late(fd, n);
	close(fd);
	CHECK(!flock(fd = open_file("lock", 0), LOCK_EX) && wait(NULL) > 0);
	close(fd);
}

/* Gives the two ends of a connection: the client's, and then the server's. */
static void connect_on_loopback(int ends[2])
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	CHECK(!bind(listener, (void *)&address, sizeof address) && !listen(listener, 1) &&
	      !getsockname(listener, (void *)&address, &(socklen_t){ sizeof address }));
	CHECK(!connect(ends[0] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address,
		       sizeof address));
	ends[1] = accept(listener, NULL, NULL);
}

STEP(on_server)
{
	int ends[2];

	connect_on_loopback(ends);
	answer_late(ends[1], n);
	CHECK(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1) == 1 && wait(NULL) > 0);
}

STEP(on_client)
{
	int ends[2];

	connect_on_loopback(ends);
	answer_late(ends[0], n);
	CHECK(read(ends[1], block, 1) == 1 && wait(NULL) > 0);
}

STEP(compute)
{
	for (double end = now() + (double)n / 1000; now() < end;)
		for (volatile int i = 0; i < 100000; i++)
			;
	printf("compute %f\n", thread_seconds());
}

STEP(ready)
{
	(void)n;
	CHECK(puts("ready") >= 0 && !fflush(stdout) && read(0, block, 1) >= 0);
}

int main(int argc, char **argv)
{
#define ROW(name)                                                                                  \
	{                                                                                          \
#name, name                                                                        \
	}
	static const struct {
		const char *name;
		void (*run)(long n);
	} steps[] = { ROW(keep),
		      ROW(churn),
		      ROW(leak_in_churn),
		      ROW(regrow),
		      ROW(hold),
		      ROW(release),
		      ROW(huge),
		      ROW(share),
		      ROW(attach),
		      ROW(visit),
		      ROW(fork_and_rewrite),
		      ROW(write_log),
		      ROW(read_cached),
		      ROW(evict),
		      ROW(read_cold),
		      ROW(write_direct),
		      ROW(read_direct),
		      ROW(write_mapped),
		      ROW(read_mapped),
		      ROW(read_by_ring),
		      ROW(commit),
		      ROW(scatter),
		      ROW(nap),
		      ROW(lock),
		      ROW(pool),
		      ROW(doze),
		      ROW(on_pipe),
		      ROW(on_child),
		      ROW(on_file_lock),
		      ROW(on_server),
		      ROW(on_client),
		      ROW(compute),
		      ROW(ready) };

	for (int i = 1; i < argc; i++) {
		const char *name = strsep(&argv[i], "=");
		size_t at = 0;

		while (at < sizeof steps / sizeof *steps && strcmp(steps[at].name, name) != 0)
			at++;
		CHECK(at < sizeof steps / sizeof *steps);
		steps[at].run(argv[i] ? strtol(argv[i], NULL, 10) : 0);
	}
	return 0;
}
