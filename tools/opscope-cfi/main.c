/*
 * opscope-cfi answers a recorder's questions about unwind information. Any user can craft a binary
 * that misleads libdw, so it first gives up every privilege, and it is never shown a stack.
 */
#include "tools/opscope-cfi/frames.h"

#include "libutil/clock.h"
#include "libutil/helper.h"
#include "libutil/map.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* An open file keeps its file system mounted, so only the session's copies are held for long. */
#define HOLD_MS 2000
#define MOST_OPEN_FILES 128

/* Returns the descriptor that came with the question, or -1 when the recorder has gone. */
static int receive(struct op_rule_question *question)
{
	int fd = -1;
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof fd)];
	} control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ question, sizeof *question },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };

	if (recvmsg(STDIN_FILENO, &message, 0) == sizeof *question &&
	    control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
	return fd;
}

static void serve(void)
{
	OP_AUTO_FREE struct op_buffer answer = { 0 };
	struct op_map originals = { 0 }, copies = { 0 };
	struct op_rule_question question;
	uint64_t held_since_ns = 0;

	for (;;) {
		bool asked = !originals.len ||
			     poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, HOLD_MS);

		if (!asked || op_now_ns() - held_since_ns > HOLD_MS * OP_MS)
			op_map_destroy(&originals, frames_close);
		if (!asked)
			continue;
		OP_AUTO_CLOSE int fd = receive(&question);

		if (fd < 0)
			break;
		struct op_map *files = question.is_kept ? &copies : &originals;

		if (!originals.len)
			held_since_ns = op_now_ns();
		if (!op_map_get(files, question.file_serial)) {
			if (files->len == MOST_OPEN_FILES)
				op_map_destroy(files, frames_close);
			op_map_put(files, question.file_serial, frames_open(fd));
		}
		answer.len = 0;
		frames_answer(op_map_get(files, question.file_serial), question.span_offset,
			      &answer);
		send(STDIN_FILENO, answer.at, answer.len, MSG_NOSIGNAL);
	}
	op_map_destroy(&originals, frames_close);
	op_map_destroy(&copies, frames_close);
}

int main(int argc, char **argv)
{
	if (argc > 1 || isatty(STDIN_FILENO)) {
		fprintf(stderr, "%s is run by opscoped, operf and opimport, and not by hand\n",
			argv[0]);
		return EXIT_FAILURE;
	}
	if (!op_helper_confine())
		return EXIT_FAILURE;
	serve();
	return EXIT_SUCCESS;
}
