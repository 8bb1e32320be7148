/*
 * A small service that falls ill in a known function. It is ill from SIGUSR1 to SIGUSR2, or from
 * its start if the last argument is "now".
 *
 *   incident ILLNESS [PORT] [now]
 */
#include "spin.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define MB (1 << 20)

static volatile sig_atomic_t is_ill;
static const char *illness;
static char block[MB] __attribute__((aligned(4096)));
static struct sockaddr_in address = { .sin_family = AF_INET };

static void on_signal(int number)
{
	is_ill = number == SIGUSR1;
}

static int has(const char *name)
{
	return is_ill && !strcmp(illness, name);
}

APART static void compute(double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		for (volatile int i = 0; i < 30000; i++)
			;
}

SPINNER(crunch_numbers)
SPINNER(scan_list)
SPINNER(probe_hash)

APART static void parse_request(void)
{
	compute(0.001);
}

APART static void render_page(void)
{
	compute(has("dearer") ? 0.009 : 0.0007);
}

APART static void cache_result(void)
{
	char *kept = mmap(NULL, MB / 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(kept != MAP_FAILED);
	memset(kept, 1, MB / 4);
}

static int open_file(int flags)
{
	static int fd;

	if (!fd)
		MUST((fd = open(illness, O_RDWR | O_CREAT | flags, 0600)) > 0);
	return fd;
}

APART static void export_rows(void)
{
	int fd = open_file(0);

	MUST(write(fd, block, MB) == MB);
	if (lseek(fd, 0, SEEK_CUR) >= 64L * MB)
		MUST(!ftruncate(fd, 0) && !lseek(fd, 0, SEEK_SET));
}

APART static void append_log(void)
{
	MUST(write(open_file(0), block, MB / 32) > 0);
}

APART static void scan_table(void)
{
	if (read(open_file(O_DIRECT), block, MB) < MB)
		lseek(open_file(0), 0, SEEK_SET);
}

APART static void commit_entry(void)
{
	MUST(pwrite(open_file(0), block, 64, 0) > 0 && !fsync(open_file(0)));
}

APART static void gather_entropy(void)
{
	int fd = open("/dev/urandom", O_RDONLY);

	MUST(read(fd, block, MB) > 0 && !close(fd));
}

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;

APART static void update_index(void)
{
	pthread_mutex_lock(&index_lock);
	if (has("lock"))
		usleep(40000);
	pthread_mutex_unlock(&index_lock);
}

APART static void reload_index(void)
{
	pthread_mutex_lock(&index_lock);
	usleep(400000);
	pthread_mutex_unlock(&index_lock);
}

static void *index_worker(void *unused)
{
	for (;; usleep(20000))
		update_index();
	return unused;
}

APART static void open_spool(int holds_us)
{
	int fd = open("spool", O_RDWR | O_CREAT, 0600);

	if (!flock(fd, LOCK_EX) && holds_us)
		usleep((useconds_t)holds_us);
	close(fd);
}

APART static void ask_backend(void)
{
	static int fd;

	if (!fd)
		MUST(!connect(fd = socket(AF_INET, SOCK_STREAM, 0), (void *)&address,
			      sizeof address));
	MUST(write(fd, block, 1) == 1 && read(fd, block, 1) == 1);
}

APART static void plan_query(void)
{
	compute(has("busy-backend") ? 0.05 : 0.0003);
}

static void serve(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	MUST(!bind(fd, (void *)&address, sizeof address) && !listen(fd, 1));
	for (fd = accept(fd, NULL, NULL); read(fd, block, 1) == 1;) {
		plan_query();
		if (has("backend"))
			usleep(150000);
		MUST(write(fd, block, 1) == 1);
	}
}

/* Returns whether to rest before the next request. */
APART static int handle_request(void)
{
	static const struct {
		const char *illness;
		void (*run)(void);
		int rests;
	} extras[] = { { "hog", crunch_numbers, 0 },   { "leak", cache_result, 1 },
		       { "write", export_rows, 1 },    { "fill", append_log, 1 },
		       { "read", scan_table, 1 },      { "sync", commit_entry, 0 },
		       { "kernel", gather_entropy, 0 } };

	if (!strcmp(illness, "shift")) {
		probe_hash();
		for (int i = 0; i < 3 * is_ill; i++)
			scan_list();
		return 0;
	}
	for (size_t i = 0; i < sizeof extras / sizeof *extras; i++)
		if (has(extras[i].illness)) {
			extras[i].run();
			if (!extras[i].rests)
				return 0;
		}
	parse_request();
	render_page();
	if (!strcmp(illness, "client"))
		ask_backend();
	if (strstr(illness, "spool"))
		open_spool(has("hold-spool") ? 300000 : 0);
	if (has("crash") && thread_seconds() > 0.05)
		raise(SIGSEGV);
	return 1;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	MUST(argc > 1);
	illness = argv[1];
	is_ill = !strcmp(argv[argc - 1], "now");
	address.sin_port = htons(argc > 2 ? (uint16_t)strtol(argv[2], NULL, 10) : 0);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	for (int i = 0; i < 3 && (!strcmp(illness, "lock") || !strcmp(illness, "reload")); i++)
		MUST(!pthread_create(&thread, NULL, index_worker, NULL));
	if (strstr(illness, "backend"))
		serve();
	for (;;)
		if (has("reload")) {
			reload_index();
			usleep(18000);
		} else if (handle_request()) {
			usleep(18000);
		}
}
