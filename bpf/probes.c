#include "bpf/probes.h"

#include "libutil/clock.h"

#include <sys/ioctl.h>

/* The positions of the stack pointer and the program counter in the kernel's struct pt_regs. */
#if defined(__x86_64__)
enum { SP_WORD = 19, PC_WORD = 16 };
#else
enum { SP_WORD = 31, PC_WORD = 32 };
#endif

_Static_assert(sizeof(struct op_bpf_file) <= OP_LONGEST_PROBE_DATA,
	       "the probes' rings must allow for the longest record of a BPF program");

static bool attach(const struct op_bpf *bpf, const char *function, int fd)
{
	return !ioctl(fd, PERF_EVENT_IOC_SET_BPF, op_bpf_program(bpf, function));
}

static bool attach_stack_filter(const void *bpf, int fd, uint32_t cpu)
{
	(void)cpu;
	return attach(bpf, "choose", fd);
}

static bool attach_call_entry(const void *bpf, int fd, uint32_t cpu)
{
	(void)cpu;
	return attach(bpf, "on_entry", fd);
}

static bool attach_call_exit(const void *bpf, int fd, uint32_t cpu)
{
	(void)cpu;
	return attach(bpf, "on_exit", fd);
}

static bool connect_output(const void *bpf, int fd, uint32_t cpu)
{
	return op_bpf_send_to(bpf, cpu, fd);
}

static struct op_error *add_with_hook(struct op_probes *probes, enum op_probe_role role,
				      struct op_open_hook hook)
{
	OP_TRY(op_probes_add(probes, role, NULL));
	probes->at[probes->len - 1].hook = hook;
	return NULL;
}

static struct op_error *add_wait_probes(struct op_wait_probes *waits, uint64_t stacks_per_second)
{
	waits->bpf.settings.interval_ns = OP_SECOND / stacks_per_second;
	waits->bpf.settings.sp_word = SP_WORD;
	waits->bpf.settings.pc_word = PC_WORD;
	waits->bpf_error = op_bpf_load(&waits->bpf, OP_BPF_WAITS);
	OP_TRY(op_probes_add(&waits->probes, OP_PROBE_SWITCH, NULL));
	if (!waits->bpf_error)
		OP_TRY(add_with_hook(&waits->probes, OP_PROBE_WAIT_SITE,
				     (struct op_open_hook){ connect_output, &waits->bpf }));
	/* Inside a PID namespace, only the program can tell which thread a wake-up is for. */
	if (waits->bpf_error && !op_sees_kernel_tids())
		return NULL;
	return op_probes_add(&waits->probes, OP_PROBE_WAKING, NULL);
}

struct op_error *op_wait_probes_new(struct op_sampling *sampling, struct op_wait_probes **out)
{
	const struct op_event *off_cpu = NULL;

	*out = NULL;
	OP_EACH (event, *sampling->events)
		if (event->kind == OP_EVENT_WAIT)
			off_cpu = event;
	if (!off_cpu)
		return NULL;
	struct op_wait_probes *waits = OP_NEW(struct op_wait_probes);
	struct op_error *err = add_wait_probes(waits, off_cpu->rate);

	if (err) {
		op_wait_probes_free(waits);
		return op_remedy(err,
				 OP_OFF_CPU " needs a kernel with the scheduler's tracepoints");
	}
	sampling->probes = &waits->probes;
	if (!waits->bpf_error)
		sampling->off_cpu_hook = (struct op_open_hook){ attach_stack_filter, &waits->bpf };
	*out = waits;
	return NULL;
}

void op_wait_probes_free(struct op_wait_probes *waits)
{
	if (!waits)
		return;
	op_probes_deinit(&waits->probes);
	op_bpf_close(&waits->bpf);
	op_error_free(waits->bpf_error);
	free(waits);
}

struct op_error *op_probes_add_call_output(struct op_probes *probes, const struct op_bpf *bpf)
{
	return add_with_hook(probes, OP_PROBE_CALL_OUTPUT,
			     (struct op_open_hook){ connect_output, bpf });
}

struct op_error *op_probes_add_call_program(struct op_probes *probes, enum op_probe_role role,
					    const struct op_bpf *bpf)
{
	struct op_open_hook hook = { role == OP_PROBE_CALL_ENTRY ? attach_call_entry
								 : attach_call_exit,
				     bpf };

	OP_TRY(add_with_hook(probes, role, hook));
	probes->at[probes->len - 1].is_hook_only = true;
	return NULL;
}
