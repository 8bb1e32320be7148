#include "libdb/format/trace.h"

#define TEXT 9 /* The column of a text's number, from 1. Later fields come after it. */
#define COLUMNS (OP_TRACE_FIELDS + 1)
#define FIRST_COLUMN 4 /* The parts before it are the kinds, changes, times and texts. */
#define IN(group) (1U << OP_GROUP_##group)
#define INSTANT(kind, name, group) [OP_TRACE_##kind] = { name, IN(group), false }
#define SPAN(kind, name, groups) [OP_TRACE_##kind] = { name, groups, true }

const char *const op_trace_groups[] = { "sched", "lock",     "io",    "ipc", "fault",
					"user",	 "function", "trace", NULL };

const struct op_trace_kind_info op_trace_kinds[OP_TRACE_KINDS] = {
	INSTANT(LOST, "lost", TRACE),
	INSTANT(RESUME, "resume", TRACE),
	INSTANT(PAUSE, "pause", TRACE),
	INSTANT(STOP, "stop", TRACE),
	INSTANT(LIMIT, "limit", TRACE),
	INSTANT(NAME, "name", TRACE),
	INSTANT(FOUND, "found", SCHED),
	INSTANT(START, "start", SCHED),
	INSTANT(EXEC, "exec", SCHED),
	INSTANT(EXIT, "exit", SCHED),
	INSTANT(RUN, "run", SCHED),
	INSTANT(BLOCK, "block", SCHED),
	INSTANT(PREEMPT, "preempt", SCHED),
	INSTANT(WAKE, "wake", SCHED),
	SPAN(FUTEX, "futex", IN(LOCK)),
	INSTANT(FUTEX_WAKE, "futex-wake", LOCK),
	INSTANT(KILL, "kill", IPC),
	INSTANT(SIGNAL, "signal", IPC),
	INSTANT(MINOR_FAULT, "minor-fault", FAULT),
	INSTANT(MAJOR_FAULT, "major-fault", FAULT),
	INSTANT(MARK, "mark", USER),
	INSTANT(REGION_BEGIN, "region-begin", USER),
	SPAN(REGION, "region", IN(USER)),
	SPAN(CALL, "call", IN(FUNCTION)),
	SPAN(READ, "read", IN(IO) | IN(IPC)),
	SPAN(WRITE, "write", IN(IO) | IN(IPC)),
	SPAN(PREAD, "pread", IN(IO)),
	SPAN(PWRITE, "pwrite", IN(IO)),
	SPAN(READV, "readv", IN(IO) | IN(IPC)),
	SPAN(WRITEV, "writev", IN(IO) | IN(IPC)),
	SPAN(PREADV, "preadv", IN(IO) | IN(IPC)),
	SPAN(PWRITEV, "pwritev", IN(IO) | IN(IPC)),
	SPAN(FSYNC, "fsync", IN(IO)),
	SPAN(FDATASYNC, "fdatasync", IN(IO)),
	SPAN(SENDFILE, "sendfile", IN(IO) | IN(IPC)),
	SPAN(SPLICE, "splice", IN(IO) | IN(IPC)),
	SPAN(COPY_FILE_RANGE, "copy_file_range", IN(IO)),
	SPAN(SENDTO, "sendto", IN(IPC)),
	SPAN(RECVFROM, "recvfrom", IN(IPC)),
	SPAN(SENDMSG, "sendmsg", IN(IPC)),
	SPAN(RECVMSG, "recvmsg", IN(IPC)),
	SPAN(SENDMMSG, "sendmmsg", IN(IPC)),
	SPAN(RECVMMSG, "recvmmsg", IN(IPC)),
	SPAN(ACCEPT, "accept", IN(IPC)),
	SPAN(CONNECT, "connect", IN(IPC)),
};

/* Returns the number of the event's text in this block, from 1, or 0 if it has no text. */
static uint64_t number_text(struct op_trace_encoder *encoder, const struct op_trace_event *event)
{
	uint64_t last = encoder->last[event->kind][TEXT];

	if (!event->text)
		return 0;
	if (last && encoder->numbered.at && !strcmp(encoder->numbered.at[last - 1], event->text))
		return last;
	const char *text = op_strings_add(&encoder->strings, event->text);
	size_t known = encoder->numbered.len,
	       number = OP_INTERN(encoder->index, encoder->numbered, &text, sizeof text);

	if (number == known)
		op_put_cstring(&encoder->texts, text);
	return number + 1;
}

void op_trace_encode(struct op_trace_encoder *encoder, const struct op_trace_event *event)
{
	uint64_t *last = encoder->last[event->kind], text = number_text(encoder, event),
		 changes = 0;

	for (size_t i = 0; i < COLUMNS; i++) {
		uint64_t value = i == TEXT ? text : event->fields[i - (i > TEXT)];

		if (value == last[i])
			continue;
		changes |= 1U << i;
		op_put_delta(&encoder->columns[i], value - last[i]);
		last[i] = value;
	}
	op_put_varint(&encoder->kinds, event->kind);
	op_put_varint(&encoder->changes, changes);
	op_put_varint(&encoder->times, event->time_ns - encoder->time_ns);
	encoder->time_ns = event->time_ns;
	encoder->count++;
}

void op_trace_encoder_deinit(struct op_trace_encoder *encoder)
{
	free(encoder->kinds.at);
	free(encoder->changes.at);
	free(encoder->times.at);
	free(encoder->texts.at);
	for (size_t i = 0; i < COLUMNS; i++)
		free(encoder->columns[i].at);
	op_strings_deinit(&encoder->strings);
	free(encoder->numbered.at);
	free(encoder->index.slots);
	memset(encoder, 0, sizeof *encoder);
}

void op_trace_put_block(struct op_codec *codec, struct op_buffer *out,
			struct op_trace_encoder *encoder)
{
	struct op_buffer parts[1 + FIRST_COLUMN + COLUMNS] = {
		{ 0 }, encoder->kinds, encoder->changes, encoder->times, encoder->texts
	};

	memcpy(parts + 1 + FIRST_COLUMN, encoder->columns, sizeof encoder->columns);
	op_put_varint(parts, OP_LEN(parts) - 1);
	for (size_t i = 1; i < OP_LEN(parts); i++)
		op_put_varint(parts, parts[i].len);
	if (encoder->count)
		op_block_put(codec, out, OP_BLOCK_TRACE, parts, OP_LEN(parts));
	free(parts->at);
	op_trace_encoder_deinit(encoder);
}

/*
 * Splits a payload into its parts. A column after the text's may be missing, and a later release
 * may add more.
 */
static bool take_parts(struct op_cursor in, struct op_cursor parts[FIRST_COLUMN + COLUMNS])
{
	uint64_t count = op_take_varint(&in);
	struct op_cursor sizes = in;

	for (uint64_t i = 0; i < count && !in.overrun; i++)
		op_take_varint(&in);
	for (size_t i = 0; i < FIRST_COLUMN + COLUMNS; i++)
		parts[i] = op_take_part(&in, i < count ? op_take_varint(&sizes) : 0);
	return count > FIRST_COLUMN + TEXT && !in.overrun;
}

bool op_trace_take(struct op_cursor payload, op_trace_visitor *visit, void *context)
{
	struct op_cursor parts[FIRST_COLUMN + COLUMNS], *kinds = parts, *changes = parts + 1,
							*times = parts + 2, *all_texts = parts + 3;
	OP_AUTO_FREE OP_VEC(const char *) texts = { 0 };
	uint64_t time_ns = 0, lasts[OP_TRACE_KINDS][COLUMNS] = { { 0 } };

	if (!take_parts(payload, parts))
		return false;
	while (all_texts->left)
		OP_PUSH(texts, op_take_cstring(all_texts));
	while (kinds->left) {
		uint64_t kind = op_take_varint(kinds), changed = op_take_varint(changes),
			 *last = lasts[kind % OP_TRACE_KINDS];
		struct op_trace_event event = { time_ns += op_take_varint(times),
						.kind = (enum op_trace_kind)(kind %
									     OP_TRACE_KINDS) };
		bool is_damaged = kind >= OP_TRACE_KINDS || changes->overrun || times->overrun;

		for (size_t i = 0; i < COLUMNS; i++) {
			last[i] += changed >> i & 1 ? op_take_delta(&parts[FIRST_COLUMN + i]) : 0;
			is_damaged |= parts[FIRST_COLUMN + i].overrun;
		}
		if (is_damaged || last[TEXT] > texts.len)
			return false;
		for (size_t i = 0; i < OP_TRACE_FIELDS; i++)
			event.fields[i] = last[i + (i >= TEXT)];
		event.text = last[TEXT] && texts.at ? texts.at[last[TEXT] - 1] : NULL;
		if (op_trace_kinds[kind].name)
			visit(context, &event);
	}
	return true;
}
