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

/*
 * A file is closed when no question has been about it for this long. An original keeps its file
 * system mounted, so only the session's copies are held for long.
 */
#define ORIGINAL_IDLE_NS (4 * OP_SECOND)
#define COPY_IDLE_NS OP_MINUTE
#define SWEEP_MS 2000
#define MOST_OPEN_FILES 128

struct open_file {
	struct frames *frames;
	bool is_copy;
	uint64_t used_ns;
};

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
	    control.header.cmsg_type == SCM_RIGHTS && question->span_count <= OP_MOST_SPANS)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
	return fd;
}

static void close_file(void *file)
{
	frames_close(((struct open_file *)file)->frames);
	free(file);
}

static bool close_if_idle(void *untyped, void *now_ns)
{
	struct open_file *file = untyped;

	if (*(uint64_t *)now_ns - file->used_ns < (file->is_copy ? COPY_IDLE_NS : ORIGINAL_IDLE_NS))
		return false;
	close_file(file);
	return true;
}

static struct frames *frames_for(struct op_map *files, const struct op_rule_question *question,
				 int fd)
{
	struct open_file *file = op_map_get(files, question->file_serial);

	if (!file) {
		if (files->len == MOST_OPEN_FILES)
			op_map_destroy(files, close_file);
		file = OP_NEW(struct open_file);
		*file = (struct open_file){ frames_open(fd), .is_copy = question->is_kept };
		op_map_put(files, question->file_serial, file);
	}
	file->used_ns = op_now_ns();
	return file->frames;
}

static void serve(void)
{
	OP_AUTO_FREE struct op_buffer answer = { 0 };
	struct op_map files = { 0 }; /* It maps a file's serial to its struct open_file. */
	struct op_rule_question question;

	for (;;) {
		bool asked = !files.len ||
			     poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, SWEEP_MS);

		op_map_sweep(&files, close_if_idle, &(uint64_t){ op_now_ns() });
		if (!asked)
			continue;
		OP_AUTO_CLOSE int fd = receive(&question);

		if (fd < 0)
			break;
		struct frames *frames = frames_for(&files, &question, fd);

		answer.len = 0;
		for (size_t i = 0; i < question.span_count; i++)
			frames_answer(frames, question.span_offsets[i], &answer);
		send(STDIN_FILENO, answer.at, answer.len, MSG_NOSIGNAL);
	}
	op_map_destroy(&files, close_file);
}

int main(int argc, char **argv)
{
	if (argc > 1 || isatty(STDIN_FILENO)) {
		fprintf(stderr, "%s is run by opscoped, operf and opimport, and not by hand\n",
			argv[0]);
		return EXIT_FAILURE;
	}
	if (!op_helper_confine() || send(STDIN_FILENO, "", 1, MSG_NOSIGNAL) < 0)
		return EXIT_FAILURE;
	serve();
	return EXIT_SUCCESS;
}
