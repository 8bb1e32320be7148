/* Fails each of libopscope's allocations in turn, and prints how many made a call fail. */
#include "spin.h"

#include <errno.h>
#include <opscope.h>
#include <sys/wait.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the C library's own allocator
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
// NOLINTEND(bugprone-reserved-identifier)

enum { ALL_WORKED, FELL_SHORT = 10, REFUSED };
static long left = -1;

static int fails(void)
{
	if (left--)
		return 0;
	errno = ENOMEM;
	return 1;
}

void *malloc(size_t size)
{
	return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	return fails() ? NULL : __libc_realloc(old, size);
}

static int use_it(void)
{
	opscope_set *set;
	int code = opscope_open("faults,task-clock", &set);

	opscope_close(set);
	code = code ? code : opscope_rate("faults", NULL, NULL, NULL, NULL);
	return code ? code : opscope_mark("here");
}

int main(void)
{
	int status = 0, refusals = 0;

	for (long turn = 0; !turn || WEXITSTATUS(status) != ALL_WORKED; turn++) {
		if (!fork()) {
			alarm(20);
			left = turn;
			int code = use_it();

			code = code ? code : opscope_region_begin("region");
			if (left >= 0)
				_exit(code);
			MUST(!use_it());
			exit(code == -ENOMEM ? REFUSED : FELL_SHORT);
		}
		MUST(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) != 1);
		refusals += WEXITSTATUS(status) == REFUSED;
	}
	printf("%d\n", refusals);
	return 0;
}
