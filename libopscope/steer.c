/* Bookmarks and pauses, for the tool that started the program. */
#include "libopscope/internal.h"

#include "libctl/steering.h"

int opscope_mark(const char *text)
{
	if (!text)
		return own_missing("the bookmark's name");
	if (!*text || strlen(text) > OP_LONGEST_MARK)
		return own_result(op_fail("a bookmark's name has 1 to %d bytes", OP_LONGEST_MARK));
	OP_AUTO_FREE char *request = op_format(OP_REQUEST_MARK " %s", text);

	return own_result(op_steering_ask(request));
}

int opscope_pause(void)
{
	return own_result(op_steering_ask(OP_REQUEST_PAUSE));
}

int opscope_resume(void)
{
	return own_result(op_steering_ask(OP_REQUEST_RESUME));
}
