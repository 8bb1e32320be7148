#include "bpf/call_kinds.h"

#include <string.h>
#include <sys/syscall.h>

/* These have the same number everywhere, and older headers lack them. */
enum { IO_URING_ENTER = 426, CLONE3 = 435, EPOLL_PWAIT2 = 441, FUTEX_WAITV = 449 };

static const uint8_t known[OP_KNOWN_CALLS] = {
	[SYS_read] = OP_CALL_READ,
	[SYS_readv] = OP_CALL_READ,
	[SYS_pread64] = OP_CALL_READ,
	[SYS_preadv] = OP_CALL_READ,
	[SYS_preadv2] = OP_CALL_READ,
	[SYS_recvfrom] = OP_CALL_READ,
	[SYS_recvmsg] = OP_CALL_READ,
	[SYS_recvmmsg] = OP_CALL_READ,
	[SYS_getdents64] = OP_CALL_READ,
	[SYS_write] = OP_CALL_WRITE,
	[SYS_writev] = OP_CALL_WRITE,
	[SYS_pwrite64] = OP_CALL_WRITE,
	[SYS_pwritev] = OP_CALL_WRITE,
	[SYS_pwritev2] = OP_CALL_WRITE,
	[SYS_sendto] = OP_CALL_WRITE,
	[SYS_sendmsg] = OP_CALL_WRITE,
	[SYS_sendmmsg] = OP_CALL_WRITE,
	[SYS_sendfile] = OP_CALL_WRITE,
	[SYS_fsync] = OP_CALL_SYNC,
	[SYS_fdatasync] = OP_CALL_SYNC,
	[SYS_sync_file_range] = OP_CALL_SYNC,
	[SYS_sync] = OP_CALL_SYNC_MANY,
	[SYS_syncfs] = OP_CALL_SYNC_MANY,
	[SYS_msync] = OP_CALL_SYNC_MANY,
	[SYS_ppoll] = OP_CALL_POLL,
	[SYS_pselect6] = OP_CALL_SELECT,
	[SYS_futex] = OP_CALL_FUTEX,
	[SYS_connect] = OP_CALL_CONNECT,
	[SYS_flock] = OP_CALL_LOCK,
	[SYS_fcntl] = OP_CALL_LOCK,
	[SYS_semop] = OP_CALL_LOCK,
	[SYS_semtimedop] = OP_CALL_LOCK,
	[SYS_wait4] = OP_CALL_CHILD,
	[SYS_waitid] = OP_CALL_CHILD,
	[SYS_clone] = OP_CALL_CHILD,
	[CLONE3] = OP_CALL_CHILD,
	[SYS_nanosleep] = OP_CALL_SLEEP,
	[SYS_clock_nanosleep] = OP_CALL_SLEEP,
	[SYS_epoll_pwait] = OP_CALL_IDLE,
	[EPOLL_PWAIT2] = OP_CALL_IDLE,
	[IO_URING_ENTER] = OP_CALL_IDLE,
	[FUTEX_WAITV] = OP_CALL_IDLE,
	[SYS_accept] = OP_CALL_IDLE,
	[SYS_accept4] = OP_CALL_IDLE,
	[SYS_rt_sigsuspend] = OP_CALL_IDLE,
	[SYS_rt_sigtimedwait] = OP_CALL_IDLE,
	[SYS_msgrcv] = OP_CALL_IDLE,
	[SYS_mq_timedreceive] = OP_CALL_IDLE,
	[SYS_syslog] = OP_CALL_IDLE,
	[SYS_io_getevents] = OP_CALL_AIO,
#ifdef __x86_64__
	[SYS_poll] = OP_CALL_POLL,
	[SYS_select] = OP_CALL_SELECT,
	[SYS_vfork] = OP_CALL_CHILD,
	[SYS_epoll_wait] = OP_CALL_IDLE,
	[SYS_pause] = OP_CALL_IDLE,
#endif
};

void op_list_call_kinds(uint8_t kinds[OP_KNOWN_CALLS])
{
	memcpy(kinds, known, sizeof known);
}
