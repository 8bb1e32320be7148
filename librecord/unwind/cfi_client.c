#include "librecord/unwind/cfi_client.h"

#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/helper.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * A helper that owes an answer is replaced when it has been stopped, has computed, or has been
 * silent for this long. The last is generous, because a busy machine may keep the helper waiting.
 */
#define MOST_STOPPED_NS OP_SECOND
#define MOST_CPU_NS (3 * OP_SECOND)
#define MOST_SILENT_NS (10 * OP_SECOND)
#define RESTART_NS (2 * OP_SECOND) /* The pause after a helper could not be started. */
#define FIRST_BAR_NS (15 * OP_SECOND)
#define MOST_BAR_DOUBLINGS 8
#define MOST_QUESTIONS 256 /* Each holds a descriptor. */
#define MOST_IN_FLIGHT 32  /* So many fit in the socket's buffer. */

struct question {
	struct op_object *object; /* The question holds a reference. */
	int fd;			  /* The object's file, open for reading. */
	struct op_rule_question packet;
};

struct op_cfi_client {
	char *path;
	int images_dir;
	const struct op_notes *notes;
	op_take_answer *take;
	void *context;

	pid_t pid; /* It is 0, and `socket` is -1, while no helper runs. */
	int socket;
	bool has_greeted;     /* The helper has said that it is ready. */
	OP_VEC(pid_t) killed; /* These helpers have yet to be reaped. */
	uint64_t no_start_before_ns;

	OP_VEC(struct question) questions; /* The oldest is first. */
	size_t sent;		     /* How many of the questions the helper has been given. */
	uint64_t silent_since_ns;    /* Since when the helper has owed its next answer. */
	uint64_t silent_from_cpu_ns; /* Its CPU time when that answer was first found late, or 0. */
	uint64_t checked_ns;	     /* When an idle helper was last checked. */
	bool was_stopped;	     /* That check found the helper stopped. */

	uint64_t failures;
	char *last_failure;
	bool is_failing; /* No helper has been ready since the last failure. */
	uint8_t answer[OP_MOST_ANSWER_BYTES];
};

struct op_error *op_cfi_check_installed(void)
{
	OP_AUTO_FREE char *path = op_sibling_program(OP_RULE_HELPER);

	return access(path, X_OK) ? op_remedy(op_fail_errno("cannot run %s", path),
					      "install opscope again, or use --unwind=fp")
				  : NULL;
}

struct op_cfi_client *op_cfi_new(int images_dir, const struct op_notes *notes, op_take_answer *take,
				 void *context)
{
	struct op_cfi_client *client = OP_NEW(struct op_cfi_client);

	client->path = op_sibling_program(OP_RULE_HELPER);
	client->images_dir = images_dir;
	client->notes = notes;
	client->take = take;
	client->context = context;
	client->socket = -1;
	return client;
}

static void kill_process(struct op_cfi_client *client)
{
	op_close_at(&client->socket);
	if (client->pid) {
		kill(client->pid, SIGKILL);
		OP_PUSH(client->killed, client->pid);
	}
	client->pid = 0;
	client->sent = 0;
	client->has_greeted = client->was_stopped = false;
}

static void reap(struct op_cfi_client *client, int wait_flags)
{
	while (client->killed.len &&
	       waitpid(client->killed.at[client->killed.len - 1], NULL, wait_flags))
		client->killed.len--;
}

/* Delivers the answer to a question and removes the question. An empty answer drops it. */
static void close_question(struct op_cfi_client *client, size_t at, struct op_cursor answer)
{
	struct question *question = &client->questions.at[at];

	for (size_t i = 0; i < question->packet.span_count; i++)
		client->take(client->context, question->object, question->packet.span_offsets[i],
			     op_take_sized(&answer));
	op_object_release(question->object);
	close(question->fd);
	memmove(question, question + 1, (--client->questions.len - at) * sizeof *question);
}

/* Drops the questions about one object, or all of them for NULL. None may have been sent. */
static void drop_questions(struct op_cfi_client *client, const struct op_object *object)
{
	for (size_t at = client->questions.len; at--;)
		if (!object || client->questions.at[at].object == object)
			close_question(client, at, (struct op_cursor){ 0 });
}

void op_cfi_free(struct op_cfi_client *client)
{
	kill_process(client);
	reap(client, 0);
	drop_questions(client, NULL);
	free(client->questions.at);
	free(client->killed.at);
	free(client->last_failure);
	free(client->path);
	free(client);
}

void op_cfi_rest(struct op_cfi_client *client)
{
	if (!client->questions.len)
		kill_process(client);
}

/* Ends the helper, and takes over `what`. A failure that only repeats is noted once. */
static void fail(struct op_cfi_client *client, char *what)
{
	if (!client->is_failing || !op_same_text(what, client->last_failure))
		op_note(client->notes, "warning: " OP_RULE_HELPER " %s", what);
	free(client->last_failure);
	client->last_failure = what;
	client->failures++;
	client->is_failing = true;
	kill_process(client);
}

/* The first failure in a row may have been an accident, so the next try is then made at once. */
static void fail_to_start(struct op_cfi_client *client, const char *why)
{
	bool is_first = !client->is_failing;

	fail(client, op_format("could not be started: %s", why));
	if (is_first)
		return;
	client->no_start_before_ns = op_now_ns() + RESTART_NS;
	drop_questions(client, NULL);
}

/*
 * Deals with a helper that failed by itself. The file that it was reading is barred, but after a
 * first crash it gets another try at once, because something else may have killed the helper.
 */
static void fail_on_file(struct op_cfi_client *client, const char *what, bool is_crash)
{
	if (!client->has_greeted) {
		fail_to_start(client, is_crash ? "it ended at once" : "it did not become ready");
		return;
	}
	if (!client->sent) {
		fail(client, op_strdup(what));
		return;
	}
	struct op_object *object = client->questions.at->object;

	fail(client, op_format("%s while it read %s", what, object->path));
	object->rule_failures++;
	if (is_crash && object->rule_failures == 1)
		return;
	object->barred_until_ns = op_now_ns() + (FIRST_BAR_NS << OP_MIN(object->rule_failures - 1,
									MOST_BAR_DOUBLINGS));
	op_note(client->notes,
		"warning: the unwind information of %s could not be read; its stacks are cut until "
		"a later try",
		object->path);
	drop_questions(client, object);
}

void op_cfi_start(struct op_cfi_client *client)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) {
		fail_to_start(client, strerror(errno));
		return;
	}
	struct op_error *err = op_helper_start(client->path, pair[1], -1, &client->pid);

	close(pair[1]);
	client->socket = pair[0];
	if (err)
		fail_to_start(client, err->message);
	op_error_free(err);
}

enum op_cut op_cfi_ask(struct op_cfi_client *client, struct op_object *object, uint64_t span_offset)
{
	uint64_t now_ns = op_now_ns();

	if (now_ns < object->barred_until_ns)
		return OP_CUT_NO_RULE;
	if (now_ns < client->no_start_before_ns)
		return OP_CUT_NO_ANSWER;
	for (size_t at = client->questions.len; at-- > client->sent;) {
		struct op_rule_question *packet = &client->questions.at[at].packet;

		if (client->questions.at[at].object == object &&
		    packet->span_count < OP_MOST_SPANS) {
			packet->span_offsets[packet->span_count++] = span_offset;
			return OP_WHOLE;
		}
	}
	if (client->questions.len == MOST_QUESTIONS)
		return OP_CUT_NO_ANSWER;
	bool is_kept = __atomic_load_n(&object->is_kept, __ATOMIC_ACQUIRE);
	int fd = op_object_open(object, client->images_dir);

	if (fd < 0)
		return OP_CUT_NO_RULE;
	OP_PUSH(client->questions,
		{ op_object_share(object), fd, { object->serial, is_kept, 1, { span_offset } } });
	return OP_WHOLE;
}

static void restart_watch(struct op_cfi_client *client)
{
	client->silent_since_ns = op_now_ns();
	client->silent_from_cpu_ns = 0;
}

static void receive_answers(struct op_cfi_client *client)
{
	while (client->pid && (client->sent || !client->has_greeted)) {
		ssize_t size =
			recv(client->socket, client->answer, sizeof client->answer, MSG_DONTWAIT);

		if (size < 0 && errno == EAGAIN)
			return;
		if (size <= 0) {
			fail_on_file(client, "crashed or was killed", true);
			return;
		}
		restart_watch(client);
		if (client->has_greeted) {
			client->questions.at->object->rule_failures = 0;
			client->sent--;
			close_question(client, 0, op_cursor_over(client->answer, (size_t)size));
		} else if (client->is_failing) {
			op_note(client->notes, OP_RULE_HELPER " runs again");
		}
		client->has_greeted = true;
		client->is_failing = false;
	}
}

static bool is_stopped(const struct op_cfi_client *client)
{
	siginfo_t info = { 0 };

	return client->pid &&
	       !waitid(P_PID, (id_t)client->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) &&
	       info.si_pid;
}

static uint64_t silence_ns(const struct op_cfi_client *client)
{
	return client->sent ? op_now_ns() - client->silent_since_ns : 0;
}

static void replace_if_stalled(struct op_cfi_client *client)
{
	uint64_t silent_ns = silence_ns(client);
	clockid_t clock;

	if (silent_ns < OP_CFI_CHECK_MS * OP_MS)
		return;
	uint64_t cpu_ns = clock_getcpuclockid(client->pid, &clock) ? 0 : op_clock_ns(clock);

	if (!client->silent_from_cpu_ns)
		client->silent_from_cpu_ns = cpu_ns;
	if (silent_ns >= MOST_STOPPED_NS && is_stopped(client))
		fail(client, op_strdup("was stopped by a signal"));
	else if (silent_ns >= MOST_SILENT_NS || cpu_ns >= client->silent_from_cpu_ns + MOST_CPU_NS)
		fail_on_file(client, "took too long", false);
}

/* A stopped helper cannot close the files that it has read, so it is replaced even when idle. */
static void replace_if_stopped_idle(struct op_cfi_client *client)
{
	uint64_t now_ns = op_now_ns();

	if (client->sent || now_ns < client->checked_ns + MOST_STOPPED_NS)
		return;
	bool was_stopped = client->was_stopped;

	client->checked_ns = now_ns;
	client->was_stopped = is_stopped(client);
	if (was_stopped && client->was_stopped) {
		fail(client, op_strdup("was stopped by a signal"));
		op_cfi_start(client);
	}
}

static bool send_question(int socket, struct question *question)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof question->fd)];
	} control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ &question->packet,
							      sizeof question->packet },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };

	control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof question->fd),
					   .cmsg_level = SOL_SOCKET,
					   .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), &question->fd, sizeof question->fd);
	return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

/*
 * A failed send while answers are owed is left to `receive_answers`. Otherwise the helper has died
 * idle or before it was ready, and another is started, unless starts keep failing.
 */
static void send_questions(struct op_cfi_client *client)
{
	while (client->sent < OP_MIN(client->questions.len, MOST_IN_FLIGHT)) {
		if (!client->pid) {
			op_cfi_start(client);
		} else if (send_question(client->socket, &client->questions.at[client->sent])) {
			if (!client->sent++)
				restart_watch(client);
		} else if (client->sent) {
			return;
		} else {
			fail_on_file(client, "crashed or was killed", true);
		}
	}
}

bool op_cfi_exchange(struct op_cfi_client *client)
{
	size_t before = client->questions.len;

	reap(client, WNOHANG);
	receive_answers(client);
	replace_if_stalled(client);
	replace_if_stopped_idle(client);
	send_questions(client);
	return client->questions.len < before;
}

int op_cfi_socket(const struct op_cfi_client *client)
{
	return client->socket;
}

void op_cfi_describe(const struct op_cfi_client *client, struct op_list *lines)
{
	const char *problem = is_stopped(client)		      ? "is stopped by a signal"
			      : client->is_failing		      ? client->last_failure
			      : silence_ns(client) >= MOST_STOPPED_NS ? "is slow to answer"
								      : NULL;

	if (problem)
		OP_PUSH(*lines, op_format("Problem: " OP_RULE_HELPER
					  " %s; new stacks may be cut until it runs again",
					  problem));
	if (client->failures)
		OP_PUSH(*lines, op_format("Failures of " OP_RULE_HELPER ": %" PRIu64
					  "; the last time it %s",
					  client->failures, client->last_failure));
}
