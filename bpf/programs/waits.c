/*
 * Decides, as a thread leaves its CPU, whether the kernel should copy its stack for the off-CPU
 * profile. Each CPU has a budget of copies, a token bucket that gains one in each `interval_ns`.
 * Half of the bucket is kept for stacks that have not been copied lately.
 */
#include "kernel.h"

/* Half of the bucket, in copies. A ring has room for the whole bucket. */
#define BURST 48
/* A stack that was copied within this time does not get the reserved half. */
#define FRESH_NS 100000000
/* How many words at the top of the user stack go into a signature. */
#define SCANNED_WORDS 48

struct mm_struct {
	unsigned long start_code, end_code;
} RELOCATED;

struct task_struct {
	unsigned __state;
	struct mm_struct *mm;
} RELOCATED;

struct cpu {
	__u64 paid_ns;		    /* When the bucket will be full again. */
	__u64 words[SCANNED_WORDS]; /* Scratch space for the top of the user stack. */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu);
} cpus SEC(".maps");

/* Maps a signature to the time when its stack was last copied. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, __u64);
} copied_ns SEC(".maps");

/*
 * Hashes the thread's ID, its user stack pointer and program counter, and those words near the top
 * of its stack that point into the main program's code. The result is never 0.
 */
static __always_inline __u64 signature_of(const struct op_bpf_settings *how, struct cpu *cpu)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 *registers = (__u64 *)bpf_task_pt_regs(task), sp = 0, pc = 0;
	__u64 start = task->mm->start_code, size = task->mm->end_code - start;

	bpf_probe_read_kernel(&sp, sizeof sp, registers + (how->sp_word & 63));
	bpf_probe_read_kernel(&pc, sizeof pc, registers + (how->pc_word & 63));
	bpf_probe_read_user(cpu->words, sizeof cpu->words, (void *)sp);

	__u64 hash = mix(mix(mix(0, bpf_get_current_pid_tgid()), sp), pc);

	/* The loop's body has no branch, because the verifier would follow each one both ways. */
	for (int i = 0; i < SCANNED_WORDS; i++) {
		__u64 offset = cpu->words[i] - start, is_code = ((offset - size) & ~offset) >> 63;

		barrier_var(is_code);
		hash = hash * 0x100000001b3 + offset * is_code;
	}
	return hash | 1;
}

/* Runs at each context switch. Returning 1 lets the kernel write a sample, and 0 drops it. */
SEC("perf_event")
int choose(void *context)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	const struct op_bpf_settings *how = only_entry(&settings);
	struct cpu *cpu = only_entry(&cpus);
	struct op_bpf_site site = { 0, (__u32)bpf_get_current_pid_tgid() };
	__u64 now_ns = bpf_ktime_get_ns(), signature = 0, allowed = BURST;

	if (!how || !cpu || !site.kernel_tid)
		return 0;
	int is_user = BPF_CORE_READ(task, mm) != 0;

	if (is_user &&
	    bpf_core_enum_value_exists(enum bpf_func_id___wanted, BPF_FUNC_task_pt_regs___wanted)) {
		site.signature = signature = signature_of(how, cpu);

		const __u64 *last_ns = bpf_map_lookup_elem(&copied_ns, &signature);

		/*
		 * A preempted thread is at a new place every time, so only sleepers get the
		 * reserve.
		 */
		if (BPF_CORE_READ(task, __state) && (!last_ns || now_ns - *last_ns > FRESH_NS))
			allowed *= 2;
	}
	bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, &site, sizeof site);
	if (!is_user || cpu->paid_ns > now_ns + allowed * how->interval_ns)
		return 0;
	cpu->paid_ns = (cpu->paid_ns > now_ns ? cpu->paid_ns : now_ns) + how->interval_ns;
	bpf_map_update_elem(&copied_ns, &signature, &now_ns, BPF_ANY);
	return 1;
}
