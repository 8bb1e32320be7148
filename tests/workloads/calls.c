/*
 * Spends its time outside its own functions: in a PLT stub, the vDSO, the kernel or a BPF program.
 */
#include "spin.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static int fd;

static APART void call_through_stub(void)
{
	volatile long sum = 0;

	for (int i = 0; i < 100000; i++)
		sum += labs(sum);
}

static APART void read_clock(void)
{
	struct timespec now;

	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static APART void read_random(void)
{
	static char bytes[1 << 16];

	MUST(read(fd, bytes, sizeof bytes) > 0);
}

static APART void run_bpf(void)
{
	char packet[64] = { 0 };
	union bpf_attr attr = { .test = { .prog_fd = (unsigned)fd,
					  .data_size_in = sizeof packet,
					  .data_in = (unsigned long)packet,
					  .repeat = 1000 } };

	MUST(!syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof attr.test));
}

static int load_bpf(void)
{
	static struct bpf_insn code[2000] = { { .code = BPF_LDX | BPF_MEM | BPF_W,
						.src_reg = BPF_REG_1 } };
	static union bpf_attr attr = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				       .insn_cnt = 2000,
				       .prog_name = "busy_filter" };

	for (int i = 1; i < 1999; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 7 };
	code[1999].code = BPF_JMP | BPF_EXIT;
	attr.insns = (unsigned long)code;
	attr.license = (unsigned long)"MIT";
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
}

int main(int argc, char **argv)
{
	MUST(argc > 1);
	fd = strcmp(argv[1], "bpf") ? open("/dev/urandom", O_RDONLY) : load_bpf();
	if (fd < 0)
		return 77;
	if (argc > 3) {
		*(unsigned long *)strtoul(argv[2], NULL, 16) = strtoul(argv[3], NULL, 16);
		setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 300000 }, NULL);
	}
	if (getenv("PAUSE"))
		MUST(puts("ready") >= 0 && !fflush(stdout) && getchar() != EOF);
	burn(!strcmp(argv[1], "plt")	? call_through_stub
	     : !strcmp(argv[1], "vdso") ? read_clock
	     : !strcmp(argv[1], "bpf")	? run_bpf
					: read_random,
	     0.4);
	return 0;
}
