/* Runs a program one instruction at a time, and prints each address below 4 GB. For x86-64. */
#include <stddef.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t child = argc > 1 ? fork() : -1;
	int status;

	if (!child) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		close(STDOUT_FILENO);
		execv(argv[1], argv + 1);
	}
	while (child > 0 && waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
#ifdef __x86_64__
		long address = ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), 0);

		if (!(address >> 32))
			printf("%lx\n", address);
#endif
		ptrace(PTRACE_SINGLESTEP, child, 0, 0);
	}
	return child <= 0;
}
