/*
 * Times a thread's system calls on file descriptors, and its waits on futexes. The calls on
 * descriptors come either from the BPF program, which also names their files, or from tracepoints.
 */
#include "libtrace/record/traced.h"

#include "librecord/process/data.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_AWAITED 100000 /* With more futexes than this, those seen so far are forgotten. */
#define LOCK_PI2 13	    /* FUTEX_LOCK_PI2, which the oldest supported headers lack. */

const struct op_traced_call op_traced_calls[] = {
	{ SYS_read, OP_TRACE_READ, .reads = 1 },
	{ SYS_write, OP_TRACE_WRITE, .writes = 1 },
	{ SYS_pread64, OP_TRACE_PREAD, .reads = 1 },
	{ SYS_pwrite64, OP_TRACE_PWRITE, .writes = 1 },
	{ SYS_readv, OP_TRACE_READV, .reads = 1 },
	{ SYS_writev, OP_TRACE_WRITEV, .writes = 1 },
	{ SYS_sendto, OP_TRACE_SENDTO, .writes = 1 },
	{ SYS_recvfrom, OP_TRACE_RECVFROM, .reads = 1 },
	{ SYS_sendmsg, OP_TRACE_SENDMSG, .writes = 1 },
	{ SYS_recvmsg, OP_TRACE_RECVMSG, .reads = 1 },
	{ SYS_preadv, OP_TRACE_PREADV, .reads = 1 },
	{ SYS_pwritev, OP_TRACE_PWRITEV, .writes = 1 },
	{ SYS_preadv2, OP_TRACE_PREADV, .reads = 1 },
	{ SYS_pwritev2, OP_TRACE_PWRITEV, .writes = 1 },
	{ SYS_fsync, OP_TRACE_FSYNC, .other = 1 },
	{ SYS_fdatasync, OP_TRACE_FDATASYNC, .other = 1 },
	{ SYS_sendfile, OP_TRACE_SENDFILE, .reads = 2, .writes = 1 },
	{ SYS_splice, OP_TRACE_SPLICE, .reads = 1, .writes = 3 },
	{ SYS_copy_file_range, OP_TRACE_COPY_FILE_RANGE, .reads = 1, .writes = 3 },
	{ SYS_sendmmsg, OP_TRACE_SENDMMSG, .other = 1 },
	{ SYS_recvmmsg, OP_TRACE_RECVMMSG, .other = 1 },
	{ SYS_accept, OP_TRACE_ACCEPT, .other = 1 },
	{ SYS_accept4, OP_TRACE_ACCEPT, .other = 1 },
	{ SYS_connect, OP_TRACE_CONNECT, .other = 1 },
	{ 0 },
};

static const unsigned futex_waits[] = { FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI, LOCK_PI2,
					FUTEX_WAIT_REQUEUE_PI };
static const unsigned futex_wakes[] = { FUTEX_WAKE, FUTEX_WAKE_BITSET, FUTEX_UNLOCK_PI };

/* What a descriptor refers to. */
struct file {
	bool is_ipc; /* It is a pipe or a socket. */
	char name[]; /* It is "" if unknown. */
};

static void put_operations(struct op_buffer *text, const unsigned *operations, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (unsigned flags = 0; flags <= (FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
		     flags += FUTEX_PRIVATE_FLAG)
			op_put_format(text, "%sop==%u", text->len ? "||" : "",
				      operations[i] | flags);
}

char *op_futex_filter(const struct op_tracing *tracing)
{
	struct op_buffer text = { 0 };

	put_operations(&text, futex_waits, OP_LEN(futex_waits));
	if (op_tracing_has(tracing, OP_TRACE_FUTEX_WAKE))
		put_operations(&text, futex_wakes, OP_LEN(futex_wakes));
	return op_buffer_text(&text);
}

void op_calls_init(struct op_tracer *tracer)
{
	for (const struct op_traced_call *call = op_traced_calls; call->kind; call++)
		tracer->calls[call->number] = call;
}

void op_calls_forget(struct op_traced_thread *thread, bool with_files)
{
	op_held_release(thread->call.stack);
	op_held_release(thread->call.place);
	thread->call.stack = thread->call.place = NULL;
	thread->call.is_open = false;
	if (with_files)
		op_map_destroy(&thread->files, free);
}

/* Writes a file's name as /proc/PID/fd shows it. `names` has a path's parts, the last first. */
static void put_name(struct op_buffer *out, const struct op_bpf_file *reported,
		     struct op_cursor names)
{
	OP_AUTO_FREE OP_VEC(const char *) parts = { 0 };

	while (names.left)
		OP_PUSH(parts, op_take_cstring(&names));
	if (reported->is_path) {
		op_put_format(out, "%s", reported->is_cut ? "..." : parts.len ? "" : "/");
		for (size_t i = parts.len; i--;)
			op_put_format(out, "/%s", parts.at[i]);
	} else if (S_ISFIFO(reported->mode) || S_ISSOCK(reported->mode)) {
		op_put_format(out, "%s:[%llu]", S_ISFIFO(reported->mode) ? "pipe" : "socket",
			      reported->inode);
	} else if (parts.at && *parts.at[0]) {
		op_put_format(out, *parts.at[0] == '[' ? "anon_inode:%s" : "%s", parts.at[0]);
	}
}

static void set_file(struct op_traced_thread *thread, uint32_t fd, const char *name, mode_t mode)
{
	struct file *file = op_alloc(1, sizeof *file + strlen(name) + 1);

	file->is_ipc = S_ISFIFO(mode) || S_ISSOCK(mode);
	memcpy(file->name, name, strlen(name) + 1);
	free(op_map_put(&thread->files, fd, file));
}

/* Names a descriptor's file from /proc. */
static void find_file(struct op_traced_thread *thread, uint32_t fd)
{
	OP_AUTO_FREE char *link = op_format("/proc/%u/fd/%u", thread->tid, fd);
	char name[PATH_MAX] = "";
	struct stat info;

	if (readlink(link, name, sizeof name - 1) < 0 || stat(link, &info))
		info.st_mode = 0;
	set_file(thread, fd, name, info.st_mode);
}

/* Names a descriptor's file from a record of the BPF program. */
static void take_file(struct op_traced_thread *thread, struct op_cursor raw)
{
	struct op_bpf_file reported;
	OP_AUTO_FREE struct op_buffer name = { 0 };

	op_take_into(&raw, &reported, offsetof(struct op_bpf_file, names));
	put_name(&name, &reported, op_take_part(&raw, reported.size));
	set_file(thread, reported.fd, op_buffer_text(&name), reported.mode);
}

/* Stores the open call. A call on two descriptors makes an event for each. */
static void end_call(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns,
		     int64_t result, uint64_t flags)
{
	static const uint64_t directions[] = { OP_TRACE_READS, OP_TRACE_WRITES, 0 };
	struct op_open_call *call = &thread->call;
	struct op_trace_event event = { now_ns,
					.duration_ns = now_ns - OP_MIN(call->start_ns, now_ns),
					.result = result };

	if (!call->on_files && now_ns >= call->known_from_ns) {
		event.kind = OP_TRACE_FUTEX;
		event.subject = call->address;
		event.flags = flags | call->flags;
		event.stack = op_held_node(call->stack, tracer->tally);
		event.cut = call->stack ? call->stack->cut : OP_WHOLE;
		event.place = op_held_node(call->place, tracer->tally);
		op_tracer_put(tracer, thread, &event);
	}
	for (size_t i = 0;
	     call->on_files && now_ns >= call->known_from_ns && i < OP_LEN(directions); i++) {
		if (!(i == 0   ? call->on_files->reads
		      : i == 1 ? call->on_files->writes
			       : call->on_files->other))
			continue;
		const struct file *file = op_map_get(&thread->files, call->fds[i]);

		event.kind = call->on_files->kind;
		event.subject = call->fds[i];
		event.flags = flags | directions[i] | (file && file->is_ipc ? OP_TRACE_IS_IPC : 0);
		event.text = file && *file->name ? file->name : NULL;
		op_tracer_put(tracer, thread, &event);
	}
	op_calls_forget(thread, false);
}

/* Whether the thread is in a 32-bit process, whose system calls have other numbers. Warns once. */
static bool is_32_bit(struct op_tracer *tracer, const struct op_traced_thread *thread)
{
	bool is = op_process_is_32_bit(op_processes_sampled(tracer->processes, thread->pid));

	if (is && !tracer->has_met_32_bit)
		op_note(tracer->notes,
			"warning: the system calls of 32-bit programs, such as %s, are left out",
			thread->comm);
	tracer->has_met_32_bit |= is;
	return is;
}

/* Opens a call on descriptors, unless it is not traced or began before tracing resumed. */
static void begin_on_files(struct op_tracer *tracer, struct op_traced_thread *thread,
			   const struct op_bpf_call *begun)
{
	const struct op_traced_call *known =
		begun->number < OP_MOST_CALLS ? tracer->calls[begun->number] : NULL;

	if (begun->start_ns < tracer->resumed_ns && thread->call.is_open &&
	    thread->call.number == begun->number)
		return; /* This call is open already, because it was found in /proc. */
	op_calls_forget(thread, false);
	if (!known || begun->start_ns < tracer->resumed_ns || is_32_bit(tracer, thread))
		return;
	const uint8_t positions[] = { known->reads, known->writes, known->other };

	thread->call =
		(struct op_open_call){ begun->number, begun->start_ns, known, .is_open = true };
	for (size_t i = 0; i < OP_LEN(positions); i++)
		thread->call.fds[i] = positions[i] ? begun->arguments[positions[i] - 1] : 0;
}

static void take_entry(struct op_tracer *tracer, struct op_traced_thread *thread,
		       const struct op_record *record)
{
	struct op_bpf_call call = { record->time_ns,
				    .number = (uint32_t)op_probe_field(record, 0, 0) };

	for (unsigned i = 0; i < OP_LEN(call.arguments); i++)
		call.arguments[i] = (uint32_t)op_probe_field(record, 1, i);
	begin_on_files(tracer, thread, &call);
}

/* The BPF program sends either a finished call or, with no start time, a file's name. */
static void take_from_bpf(struct op_tracer *tracer, struct op_traced_thread *thread,
			  const struct op_record *record)
{
	struct op_cursor raw = record->sample.raw;
	struct op_bpf_call call;

	op_take_into(&raw, &call, sizeof call);
	if (!call.start_ns) {
		take_file(thread, record->sample.raw);
		return;
	}
	begin_on_files(tracer, thread, &call);
	if (thread->call.is_open)
		end_call(tracer, thread, record->time_ns, call.result, 0);
}

void op_calls_give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns)
{
	uint32_t kernel_tid = tracer->sees_kernel_tids ? thread->tid : thread->kernel_tid;
	struct op_bpf_call call;

	if (!thread->is_gone && op_bpf_current_call(&tracer->tracing->bpf, kernel_tid, &call) &&
	    call.start_ns < now_ns)
		begin_on_files(tracer, thread, &call);
	if (thread->call.is_open)
		end_call(tracer, thread, now_ns, 0, OP_TRACE_UNFINISHED);
}

/*
 * Opens a futex wait, and takes over `stack`. The wait is a join if it expects another thread's ID
 * in a shared futex, because the kernel clears that word when the thread exits.
 */
static void begin_futex(struct op_tracer *tracer, struct op_traced_thread *thread,
			uint64_t start_ns, uint64_t known_from_ns, const uint64_t arguments[3],
			struct op_held *stack)
{
	const struct op_traced_thread *other = op_map_get(&tracer->threads, (uint32_t)arguments[2]);
	bool is_anonymous, joins = other && other != thread && other->pid == thread->pid &&
				   !(arguments[1] & FUTEX_PRIVATE_FLAG);
	struct op_frame place = op_data_frame(
		tracer->processes, op_processes_sampled(tracer->processes, thread->pid),
		thread->tid, arguments[0], OP_MAX(start_ns, known_from_ns), &is_anonymous);

	if (tracer->awaited.len > MOST_AWAITED) {
		free(tracer->awaited.slots);
		tracer->awaited = (struct op_map){ 0 };
	}
	op_map_put(&tracer->awaited, op_mix(op_mix(0, thread->pid), arguments[0]), tracer);
	op_calls_forget(thread, false);
	thread->call = (struct op_open_call){ SYS_futex,
					      start_ns,
					      .address = arguments[0],
					      (joins ? OP_TRACE_JOINS : 0) |
						      (is_anonymous ? OP_TRACE_ANONYMOUS : 0),
					      known_from_ns,
					      stack,
					      op_hold(place, (struct op_callers){ 0 }),
					      true };
}

/* Opens a call on descriptors that /proc shows, and asks the BPF program to report its end. */
static void find_on_files(struct op_tracer *tracer, struct op_traced_thread *thread,
			  const struct op_blocked *blocked)
{
	struct op_bpf_call call = { tracer->now_ns, .number = (uint32_t)blocked->call };

	for (size_t i = 0; i < OP_LEN(call.arguments); i++)
		call.arguments[i] = (uint32_t)blocked->arguments[i];
	begin_on_files(tracer, thread, &call);
	const struct op_traced_call *known = thread->call.on_files;

	if (!thread->call.is_open || !op_tracing_has(tracer->tracing, known->kind))
		return;
	thread->call.known_from_ns = blocked->read_ns;
	find_file(thread, call.arguments[0]);
	if (known->reads && known->writes)
		find_file(thread, call.arguments[OP_MAX(known->reads, known->writes) - 1]);
	call.start_ns = 1;
	if (tracer->sees_kernel_tids)
		op_bpf_expect_end(&tracer->tracing->bpf, thread->tid, &call);
	else if (tracer->tracing->bpf.object) /* The BPF program could not report its end. */
		op_calls_forget(thread, false);
}

void op_calls_find(struct op_tracer *tracer, struct op_traced_thread *thread)
{
	struct op_blocked blocked;

	if (!(tracer->tracing->kinds[OP_GROUP_LOCK] | tracer->tracing->kinds[OP_GROUP_IO] |
	      tracer->tracing->kinds[OP_GROUP_IPC]) ||
	    is_32_bit(tracer, thread) ||
	    !op_read_blocked(tracer->stacks, tracer->processes, thread->pid, thread->tid,
			     tracer->stack_size, &blocked))
		return;
	if (blocked.call == SYS_futex && op_tracing_has(tracer->tracing, OP_TRACE_FUTEX)) {
		begin_futex(tracer, thread, tracer->now_ns, blocked.read_ns, blocked.arguments,
			    blocked.stack);
		return;
	}
	op_held_release(blocked.stack);
	find_on_files(tracer, thread, &blocked);
}

static bool is_futex_wake(const struct op_record *record)
{
	for (size_t i = 0; i < OP_LEN(futex_wakes); i++)
		if ((op_probe_field(record, 1, 0) & (uint32_t)FUTEX_CMD_MASK) == futex_wakes[i])
			return true;
	return false;
}

/* A wake is stored only if some thread has waited on the futex, which spares most unwinding. */
static void take_futex_wake(struct op_tracer *tracer, struct op_traced_thread *thread,
			    const struct op_record *record)
{
	uint64_t address = op_probe_field(record, 0, 0);

	if (!op_map_get(&tracer->awaited, op_mix(op_mix(0, thread->pid), address)))
		return;
	struct op_held *stack = op_hold_sample(tracer->stacks, tracer->processes, record);

	op_tracer_put(tracer, thread,
		      &(struct op_trace_event){ record->time_ns, OP_TRACE_FUTEX_WAKE,
						.subject = address,
						.stack = op_held_node(stack, tracer->tally),
						.cut = stack ? stack->cut : OP_WHOLE });
	op_held_release(stack);
}

void op_calls_feed(struct op_tracer *tracer, struct op_traced_thread *thread,
		   const struct op_record *record)
{
	enum op_probe_role role = record->layout->probe->role;

	if (role == OP_PROBE_CALL_OUTPUT)
		take_from_bpf(tracer, thread, record);
	else if (record->time_ns < tracer->gap_until_ns)
		return;
	else if (role == OP_PROBE_CALL_ENTRY)
		take_entry(tracer, thread, record);
	else if (role == OP_PROBE_FUTEX && is_futex_wake(record))
		take_futex_wake(tracer, thread, record);
	else if (role == OP_PROBE_FUTEX)
		begin_futex(tracer, thread, record->time_ns, 0,
			    (const uint64_t[]){ op_probe_field(record, 0, 0),
						op_probe_field(record, 1, 0),
						op_probe_field(record, 2, 0) },
			    op_hold_sample(tracer->stacks, tracer->processes, record));
	else if (thread->call.is_open && thread->call.number == op_probe_field(record, 0, 0))
		end_call(tracer, thread, record->time_ns, (int64_t)op_probe_field(record, 1, 0), 0);
}
