/* Bookmarks and pauses, for the tool that started the program. */
#include "libopscope/internal.h"

#include "libctl/steering.h"

#include <errno.h>

struct op_notebook own_notebook;

/* This runs at start-up, because the program may later drop the privileges that it needs. */
__attribute__((constructor)) static void find_notebook(void)
{
	int saved = errno;

	op_notebook_find(&own_notebook);
	errno = saved;
}

static struct op_error *ask(void *request)
{
	return op_steering_ask(request);
}

static struct op_error *mark(void *text)
{
	if (!*(char *)text || strlen(text) > OP_LONGEST_MARK)
		return op_fail("a bookmark's name has 1 to %d bytes", OP_LONGEST_MARK);
	if (own_notebook.pages) {
		op_notebook_write(&own_notebook, OP_NOTE_MARK, text);
		return NULL;
	}
	OP_AUTO_FREE char *request = op_format(OP_REQUEST_MARK " %s", (char *)text);

	return ask(request);
}

int opscope_mark(const char *text)
{
	return text ? own_call(mark, (char *)text)
		    : own_refuse(EINVAL, "the bookmark's name is NULL");
}

int opscope_pause(void)
{
	return own_call(ask, OP_REQUEST_PAUSE);
}

int opscope_resume(void)
{
	return own_call(ask, OP_REQUEST_RESUME);
}
