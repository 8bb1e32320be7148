#include "librecord/unwind/rules.h"

#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/helper.h"
#include "libutil/map.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANSWER_TIMEOUT_MS 3000
#define RECENT_COUNT 16384
#define MOST_CACHED_BYTES (12 * OP_MIB)

/* The rules for OP_RULE_SPAN bytes of one file, in order of `start`. */
struct span {
	uint64_t file_serial, offset;
	size_t row_count;
	struct row {
		uint16_t start; /* The offset in the span from which the rule holds. */
		uint16_t rule;	/* An index in `distinct`. */
	} rows[];
};

/*
 * An entry of a direct-mapped cache in front of the spans. A search in a span misses the CPU's
 * caches several times, and a look-up here misses them once.
 */
struct recent {
	uint64_t offset;
	uint32_t file_serial, rule;
};

struct op_rules {
	int images_dir;
	int socket;   /* It leads to the helper, or is -1. */
	pid_t helper; /* It is 0 while no helper runs. */
	char *helper_path;
	const struct op_notes *notes;
	uint64_t last_serial; /* The last `serial` that was given to an object. */
	struct op_map spans;  /* Maps a file's serial and an offset to a struct span. */
	/* Maps the hash of an encoded rule to its index in `distinct`. */
	struct op_map number_by_hash;
	/* Each different rule is stored once. The first two are RULE_NONE and RULE_UNUSABLE. */
	OP_VEC(struct op_rule) distinct;
	size_t cached_bytes; /* An estimate. Above MOST_CACHED_BYTES, the whole cache is cleared. */
	struct recent recent[RECENT_COUNT];
	uint8_t answer[OP_MOST_ANSWER_BYTES];
};

enum { RULE_NONE, RULE_UNUSABLE };

static void clear_cache(struct op_rules *rules)
{
	op_map_destroy(&rules->spans, free);
	op_map_destroy(&rules->number_by_hash, free);
	memset(rules->recent, 0, sizeof rules->recent);
	rules->cached_bytes = rules->distinct.len = 0;
	OP_PUSH(rules->distinct, { .kind = OP_RULE_NONE });
	OP_PUSH(rules->distinct, { .kind = OP_RULE_UNUSABLE });
}

struct op_error *op_rules_check_helper(void)
{
	OP_AUTO_FREE char *path = op_sibling_program(OP_RULE_HELPER);

	return access(path, X_OK) ? op_remedy(op_fail_errno("cannot run %s", path),
					      "install opscope again, or use --unwind=fp")
				  : NULL;
}

struct op_rules *op_rules_new(int images_dir, const struct op_notes *notes)
{
	struct op_rules *rules = OP_NEW(struct op_rules);

	rules->images_dir = images_dir;
	rules->socket = -1;
	rules->notes = notes;
	rules->helper_path = op_sibling_program(OP_RULE_HELPER);
	clear_cache(rules);
	return rules;
}

static void stop_helper(struct op_rules *rules)
{
	op_close_at(&rules->socket);
	if (rules->helper > 0) {
		kill(rules->helper, SIGKILL);
		waitpid(rules->helper, NULL, 0);
	}
	rules->helper = 0;
}

void op_rules_free(struct op_rules *rules)
{
	stop_helper(rules);
	clear_cache(rules);
	free(rules->distinct.at);
	free(rules->helper_path);
	free(rules);
}

/* The helper gets the socket as its standard input. If it cannot start, the first send fails. */
static void start_helper(struct op_rules *rules)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return;
	op_failed(op_helper_start(rules->helper_path, pair[1], -1, &rules->helper));
	close(pair[1]);
	rules->socket = pair[0];
}

/* Returns the answer, borrowed until the next call. It is empty if the helper died or hung. */
static struct op_cursor ask_helper(struct op_rules *rules, int fd, struct op_rule_question question)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof fd)];
	} control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ &question, sizeof question },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	ssize_t size = 0;

	if (rules->socket < 0)
		start_helper(rules);
	control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof fd),
					   .cmsg_level = SOL_SOCKET,
					   .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	if (sendmsg(rules->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
	    poll(&(struct pollfd){ rules->socket, POLLIN, 0 }, 1, ANSWER_TIMEOUT_MS) > 0)
		size = recv(rules->socket, rules->answer, sizeof rules->answer, MSG_DONTWAIT);
	if (size <= 0)
		stop_helper(rules);
	return op_cursor_over(rules->answer, size > 0 ? (size_t)size : 0);
}

static uint16_t intern_rule(struct op_rules *rules, struct op_cursor encoded)
{
	uint64_t hash = op_hash_bytes(encoded.at, encoded.left);
	uint16_t *number = op_map_get(&rules->number_by_hash, hash);
	struct op_rule rule;

	if (number)
		return *number;
	if (rules->distinct.len > UINT16_MAX || !op_take_rule(encoded, &rule))
		return RULE_UNUSABLE;
	number = OP_NEW(uint16_t);
	*number = (uint16_t)rules->distinct.len;
	op_map_put(&rules->number_by_hash, hash, number);
	OP_PUSH(rules->distinct, rule);
	rules->cached_bytes += sizeof rule + 64;
	return *number;
}

static struct span *fetch_span(struct op_rules *rules, struct op_object *object, uint64_t offset)
{
	bool is_kept = __atomic_load_n(&object->is_kept, __ATOMIC_ACQUIRE);
	OP_AUTO_CLOSE int fd = op_object_open(object, rules->images_dir);
	struct op_rule_question question = { object->serial, offset, is_kept };

	if (fd < 0)
		return NULL;
	/*
	 * A failure other than a time-out is retried with a new helper, since the old one may have
	 * died for a reason unrelated to this file.
	 */
	uint64_t asked_ns = op_now_ns();
	struct op_cursor in = ask_helper(rules, fd, question);

	if (!in.left && op_now_ns() - asked_ns < ANSWER_TIMEOUT_MS * OP_MS)
		in = ask_helper(rules, fd, question);
	if (!in.left) {
		op_note(rules->notes,
			"warning: the unwind information of %s could not be read; its stacks are "
			"cut",
			object->path);
		object->breaks_unwinder = true;
		return NULL;
	}
	struct span *span = op_resize(
		NULL, 1, sizeof *span + in.left / 3 * sizeof *span->rows + sizeof *span->rows);

	*span = (struct span){ .file_serial = object->serial, .offset = offset };
	while (in.left) {
		uint16_t start = op_take_u16(&in);

		span->rows[span->row_count++] =
			(struct row){ start, intern_rule(rules, op_take_sized(&in)) };
	}
	size_t size = sizeof *span + span->row_count * sizeof *span->rows;

	rules->cached_bytes += size + 64;
	return op_resize(span, 1, size);
}

struct op_rule *op_rules_find(struct op_rules *rules, const struct op_frame *frame)
{
	struct op_object *object = frame->object;
	uint64_t within = frame->offset % OP_RULE_SPAN, offset = frame->offset - within;

	if (object->kind == OP_IMAGE_JIT)
		return &rules->distinct.at[RULE_NONE];
	if (object->kind != OP_IMAGE_ELF || object->breaks_unwinder)
		return &rules->distinct.at[RULE_UNUSABLE];
	if (!object->serial)
		object->serial = ++rules->last_serial;

	struct recent *recent =
		&rules->recent[op_mix(object->serial << 40, frame->offset) % RECENT_COUNT];

	if (recent->file_serial == object->serial && recent->offset == frame->offset)
		return &rules->distinct.at[recent->rule];

	uint64_t key = object->serial << 32 ^ offset / OP_RULE_SPAN;
	struct span *span = op_map_get(&rules->spans, key);

	if (!span || span->file_serial != object->serial || span->offset != offset) {
		if (rules->cached_bytes > MOST_CACHED_BYTES)
			clear_cache(rules);
		span = fetch_span(rules, object, offset);
		if (!span)
			return &rules->distinct.at[RULE_UNUSABLE];
		free(op_map_put(&rules->spans, key, span));
	}
	size_t low = 0;

	for (size_t high = span->row_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (span->rows[middle].start <= within)
			low = middle + 1;
		else
			high = middle;
	}
	*recent = (struct recent){ frame->offset, (uint32_t)object->serial,
				   low ? span->rows[low - 1].rule : RULE_UNUSABLE };
	return &rules->distinct.at[recent->rule];
}
