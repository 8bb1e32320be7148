/*
 * Works out why a thread sleeps, from its system call and what that was called on. Waiting for a
 * request is idle, and waiting for the answer to one is not.
 */
#pragma once

#include "bpf/resources/storage.h"

#define FUTEX_OPERATION 127
#define FUTEX_IS_PRIVATE 128
enum { FUTEX_WAIT, FUTEX_LOCK_PI = 6, FUTEX_WAIT_BITSET = 9, FUTEX_LOCK_PI2 = 13 };
#define FUTEX_HAS_WAITERS 0x80000000 /* A robust mutex has this bit beside its owner's ID. */
#define MOST_WAITERS (1 << 14)
#define MOST_THREAD_ID (1 << 22)

enum { UNIX_FAMILY = 1, INET_FAMILY, INET6_FAMILY = 10 };
enum { STREAM = 1, ESTABLISHED = 1, CONNECTING, LISTENING = 10 };
#define POLLS_FOR_INPUT 1

struct sock_common {
	unsigned short skc_family;
	unsigned char skc_state;
} RELOCATED;

struct sock {
	struct sock_common __sk_common;
	__u32 sk_max_ack_backlog;
} RELOCATED;

struct socket {
	short type;
	struct sock *sk;
} RELOCATED;

struct unix_sock {
	void *addr;
	struct unix_sock *peer;
} RELOCATED;

struct tcp_sock {
	__u32 lsndtime;
} RELOCATED;

struct inet_connection_sock {
	struct {
		__u32 lrcvtime;
	} icsk_ack;
} RELOCATED;

/* What a descriptor is. The order is that of precedence, when several are polled. */
enum end {
	NO_END,
	PIPE_END,
	QUIET_CLIENT,
	LOCAL_CLIENT,
	OTHER_END,
	ASKING_CLIENT,
	LISTENER,
	FILE_END
};

/* A socket that a server has accepted inherits its listener's backlog, or its address. */
static __always_inline enum end socket_end(struct socket *socket)
{
	struct sock *sock = BPF_CORE_READ(socket, sk);
	struct unix_sock *local = (void *)sock;
	unsigned family = BPF_CORE_READ(sock, __sk_common.skc_family),
		 state = BPF_CORE_READ(sock, __sk_common.skc_state);

	if (state == LISTENING)
		return LISTENER;
	if (family == UNIX_FAMILY && bpf_core_field_exists(local->addr))
		return !BPF_CORE_READ(local, addr) && BPF_CORE_READ(local, peer, addr)
			       ? LOCAL_CLIENT
			       : OTHER_END;
	if ((family != INET_FAMILY && family != INET6_FAMILY) || state > CONNECTING ||
	    BPF_CORE_READ(sock, sk_max_ack_backlog))
		return OTHER_END;
	if (BPF_CORE_READ(socket, type) != STREAM)
		return QUIET_CLIENT;
	__s32 lead = (__s32)(BPF_CORE_READ((struct tcp_sock *)sock, lsndtime) -
			     BPF_CORE_READ((struct inet_connection_sock *)sock, icsk_ack.lrcvtime));

	return state == CONNECTING || lead >= 0 ? ASKING_CLIENT : QUIET_CLIENT;
}

/* Returns an enum end. */
__noinline int end_of(__u64 files, __u32 fd)
{
	struct file___open *file = file_at(files, fd);

	switch (BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE) {
	case PIPE:
		return PIPE_END;
	case SOCKET:
		return socket_end(BPF_CORE_READ(file, private_data));
	case REGULAR: /* A file of /proc or the like has no size, and blocks until there is news. */
		return BPF_CORE_READ(file, f_inode, i_size) ? FILE_END : OTHER_END;
	case DIRECTORY:
	case DEVICE:
		return FILE_END;
	default:
		return file ? OTHER_END : NO_END;
	}
}

static __always_inline int reason_for_end(enum end end, bool is_input)
{
	if (end == PIPE_END)
		return OP_REASON_PIPE;
	if (end == FILE_END)
		return OP_REASON_DISK;
	if (end == QUIET_CLIENT || end == LOCAL_CLIENT || end == ASKING_CLIENT)
		return OP_REASON_NETWORK;
	return is_input ? OP_REASON_IDLE : OP_REASON_OTHER;
}

static __always_inline int reason_for_transfer(const struct op_sleep *sleep, __u32 fd,
					       bool is_input)
{
	struct file___open *file = file_at(sleep->files, fd);

	if (!is_input && (BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE) == SOCKET)
		return OP_REASON_NETWORK;
	return reason_for_end(end_of(sleep->files, fd), is_input);
}

struct polled {
	const struct op_sleep *sleep;
	__u32 count, last_fd;
	enum end end;
	bool is_input;
};

static long take_polled(__u32 i, struct polled *all)
{
	const struct op_sleep *sleep = all->sleep;
	__u64 entry =
		sleep->polled[masked(sleep->call == OP_CALL_POLL ? i : i / 64, OP_POLLED_WORDS)];
	__u32 fd = sleep->call == OP_CALL_POLL ? (__u32)entry : i;

	if (sleep->call == OP_CALL_POLL ? (__s32)fd < 0 : !(entry >> i % 64 & 1))
		return 0;
	enum end end = end_of(sleep->files, fd);

	all->count++;
	all->last_fd = fd;
	all->end = end > all->end ? end : all->end;
	all->is_input = sleep->call != OP_CALL_POLL || entry >> 32 & POLLS_FOR_INPUT;
	return 0;
}

/* Returns how many entries or bits the set of a poll or a select has. */
static __always_inline __u32 polled_count(const struct op_sleep *sleep)
{
	return sleep->arguments[sleep->call == OP_CALL_POLL];
}

/* A loop over many descriptors is idle, unless it has only pipes, or has asked a server. */
static __always_inline int reason_for_poll(const struct op_sleep *sleep)
{
	struct polled all = { sleep };
	__u32 count = polled_count(sleep);

	if (!count)
		return OP_REASON_TIMER;
	if (count > (sleep->call == OP_CALL_POLL ? OP_POLLED_WORDS : 64 * OP_POLLED_WORDS))
		return OP_REASON_IDLE;
	if (!sleep->has_polled)
		return OP_POLLING;
	bpf_loop(count, take_polled, &all, 0);
	if (all.count == 1)
		return reason_for_transfer(sleep, all.last_fd, all.is_input);
	return all.end == PIPE_END	  ? OP_REASON_PIPE
	       : all.end == ASKING_CLIENT ? OP_REASON_NETWORK
					  : OP_REASON_IDLE;
}

/*
 * The value that glibc's condition variables wait for is a count, which may look like a lock's. But
 * their word follows a count of waiters, and lies 32 or 40 bytes after a sequence number.
 */
static __always_inline bool is_condition_variable(const struct op_sleep *sleep, __u64 value)
{
	__u64 references = sleep->polled[7] >> 32;
	bool has_sequence = false;

	for (int i = 3; i <= 4; i++)
		has_sequence |=
			sleep->polled[i] >= 2 && sleep->polled[i] - value <= value + MOST_WAITERS;
	return has_sequence && references >= 8 && references < 8 * MOST_WAITERS;
}

/*
 * The mutexes and read-write locks of the C libraries, Rust and Go wait for the value 2 or 3. A
 * join waits for a thread's ID. A semaphore between processes is a lock, as in PostgreSQL.
 */
static __always_inline int reason_for_futex(const struct op_sleep *sleep)
{
	__u32 operation = sleep->arguments[1] & FUTEX_OPERATION, value = sleep->arguments[2];
	bool is_private = sleep->arguments[1] & FUTEX_IS_PRIVATE;
	bool is_lock = value == 2 || value == 3 || value - FUTEX_HAS_WAITERS < MOST_THREAD_ID;

	if (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2)
		return OP_REASON_LOCK;
	if (is_private && !is_lock)
		return OP_PARKED;
	if (operation == FUTEX_WAIT_BITSET && !sleep->has_polled)
		return OP_POLLING;
	if (operation == FUTEX_WAIT_BITSET && is_condition_variable(sleep, value))
		return OP_PARKED;
	return !is_lock && value && value < MOST_THREAD_ID ? OP_REASON_CHILD : OP_REASON_LOCK;
}

/* Returns an enum op_reason, OP_PARKED or OP_POLLING. */
__noinline int reason_for(const struct op_sleep *sleep)
{
	if (!sleep)
		return OP_REASON_OTHER;
	if (sleep->is_io)
		return OP_REASON_DISK;
	switch (sleep->call) {
	case OP_CALL_READ:
	case OP_CALL_WRITE:
		return reason_for_transfer(sleep, sleep->arguments[0], sleep->call == OP_CALL_READ);
	case OP_CALL_SYNC:
	case OP_CALL_SYNC_MANY:
	case OP_CALL_AIO:
		return OP_REASON_DISK;
	case OP_CALL_CHILD:
		return OP_REASON_CHILD;
	case OP_CALL_LOCK:
		return OP_REASON_LOCK;
	case OP_CALL_CONNECT:
		return OP_REASON_NETWORK;
	case OP_CALL_POLL:
	case OP_CALL_SELECT:
		return reason_for_poll(sleep);
	case OP_CALL_FUTEX:
		return reason_for_futex(sleep);
	case OP_CALL_SLEEP:
		return OP_REASON_TIMER;
	case OP_CALL_IDLE:
		return OP_REASON_IDLE;
	default:
		return OP_REASON_OTHER;
	}
}

struct task_struct___io_wait {
	unsigned in_iowait : 1;
} RELOCATED;

/* Returns the number of the thread's system call, which is too high if it is in none. */
static __always_inline __u32 call_of(struct task_struct *task)
{
	const volatile __u64 *registers = (void *)bpf_task_pt_regs(task);

#ifndef OP_FOR_ARM64
	if ((registers[CS_WORD] & 0xffff) == 0x23) /* A 32-bit program has other numbers. */
		return OP_KNOWN_CALLS;
#endif
	return registers[CALL_WORD];
}

static __always_inline enum op_call_kind call_kind_of(const struct op_resource_state *state,
						      struct task_struct *task)
{
	__u32 call = call_of(task);

	/* The threads of io_uring make no calls, and sleep when they have no work. */
	if (task->flags & PF_WITHOUT_USER_STACK)
		return OP_CALL_IDLE;
	return call < OP_KNOWN_CALLS ? state->calls[masked(call, OP_KNOWN_CALLS)] : OP_CALL_OTHER;
}

/* The thread is asleep, or has only just got a CPU again. */
static __always_inline void describe_sleep(const struct op_resource_state *state,
					   struct task_struct *task, struct op_sleep *sleep)
{
	sleep->call = call_kind_of(state, task);
	sleep->arguments[0] = entry_register(task, FIRST_WORD);
	sleep->arguments[1] = entry_register(task, SECOND_WORD);
	sleep->arguments[2] = entry_register(task, THIRD_WORD);
	sleep->files = (__u64)BPF_CORE_READ((struct task_struct___io *)task, files);
	sleep->is_io = BPF_CORE_READ_BITFIELD((struct task_struct___io_wait *)task, in_iowait);
	sleep->has_polled = false;
}
