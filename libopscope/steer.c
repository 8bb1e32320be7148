/* Bookmarks and pauses, for the tool that started the program. */
#include "libopscope/internal.h"

#include "libctl/steering.h"

#include <errno.h>

static struct op_error *ask(void *request)
{
	return op_steering_ask(request);
}

static struct op_error *mark(void *text)
{
	if (!*(char *)text || strlen(text) > OP_LONGEST_MARK)
		return op_fail("a bookmark's name has 1 to %d bytes", OP_LONGEST_MARK);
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
