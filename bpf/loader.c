#include "bpf/loader.h"

#include "bpf/programs/script_table.h"
#include "libutil/clock.h"
#include "libutil/text.h"

#include <errno.h>

/* It is atomic. It is a part of the whole process's CPU time, so it outlives a recording. */
static uint64_t loading_ns;

uint64_t op_bpf_loading_ns(void)
{
	return __atomic_load_n(&loading_ns, __ATOMIC_RELAXED);
}

#ifdef HAVE_BPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <unistd.h>

/* Embeds the compiled object bpf/NAME.o between the symbols NAME_start and NAME_end. */
#define EMBED(name)                                                                                \
	__asm__(".pushsection .rodata\n.balign 8\n" #name "_start: .incbin \"bpf/" #name           \
		".o\"\n" #name "_end:\n.popsection");                                              \
	extern __attribute__((visibility("hidden"))) const char name##_start[], name##_end[]

EMBED(waits);
EMBED(calls);
EMBED(tasks);
#ifdef HAVE_BPF_UNWINDER
EMBED(unwind);
EMBED(resources);
#define EMBED_READER(name) EMBED(name);
OP_EACH_RUNTIME(EMBED_READER)
#endif

struct op_error *op_bpf_open(struct op_bpf *bpf, enum op_bpf_program which)
{
	const char *const objects[][2] = { [OP_BPF_WAITS] = { waits_start, waits_end },
					   [OP_BPF_CALLS] = { calls_start, calls_end },
					   [OP_BPF_TASKS] = { tasks_start, tasks_end },
#ifdef HAVE_BPF_UNWINDER
					   [OP_BPF_UNWIND] = { unwind_start, unwind_end },
					   [OP_BPF_RESOURCES] = { resources_start, resources_end },
#define READER(name) [OP_BPF_READERS + OP_RUNTIME_##name] = { name##_start, name##_end },
					   OP_EACH_RUNTIME(READER)
#endif
	};
	const char *start = objects[which][0], *end = objects[which][1];
	const char *choice = secure_getenv("OPSCOPE_BPF");

	if (op_same_text(choice, "off"))
		return op_fail("OPSCOPE_BPF is off");
	if (!op_same_text(choice, "log"))
		libbpf_set_print(NULL);
	if (access("/sys/kernel/btf/vmlinux", R_OK))
		return op_fail("this kernel has no BTF");
	struct bpf_object *object =
		bpf_object__open_mem(start, (uintptr_t)end - (uintptr_t)start, NULL);

	if (libbpf_get_error(object))
		return op_fail("libbpf cannot read the program");
	bpf->object = object;
	return NULL;
}

struct op_error *op_bpf_finish_loading(struct op_bpf *bpf)
{
	uint64_t began_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int code = bpf_object__load(bpf->object);

	__atomic_add_fetch(&loading_ns, op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns,
			   __ATOMIC_RELAXED);
	if (code)
		op_bpf_close(bpf);
	op_bpf_update(bpf);
	return code ? op_fail("the kernel refuses the BPF program: %s", strerror(-code)) : NULL;
}

struct op_error *op_bpf_load(struct op_bpf *bpf, enum op_bpf_program which)
{
	OP_TRY(op_bpf_open(bpf, which));
	return op_bpf_finish_loading(bpf);
}

void op_bpf_share_map(const struct op_bpf *bpf, const struct op_bpf *owner, const char *map)
{
	bpf_map__reuse_fd(bpf_object__find_map_by_name(bpf->object, map),
			  bpf_object__find_map_fd_by_name(owner->object, map));
}

void *op_bpf_map_memory(const struct op_bpf *bpf, const char *map, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_object__find_map_fd_by_name(bpf->object, map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int op_bpf_program(const struct op_bpf *bpf, const char *function)
{
	return bpf_program__fd(bpf_object__find_program_by_name(bpf->object, function));
}

bool op_bpf_current_call(const struct op_bpf *bpf, uint32_t kernel_tid, struct op_bpf_call *call)
{
	return bpf->object &&
	       !bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(bpf->object, "begun"),
				    &kernel_tid, call) &&
	       call->start_ns;
}

bool op_bpf_set(const struct op_bpf *bpf, const char *map, uint32_t key, const void *value)
{
	return !bpf_map_update_elem(bpf_object__find_map_fd_by_name(bpf->object, map), &key, value,
				    BPF_ANY);
}

void op_bpf_expect_end(const struct op_bpf *bpf, uint32_t kernel_tid,
		       const struct op_bpf_call *call)
{
	if (bpf->object && !op_bpf_current_call(bpf, kernel_tid, &(struct op_bpf_call){ 0 }))
		op_bpf_set(bpf, "begun", kernel_tid, call);
}

void op_bpf_update(const struct op_bpf *bpf)
{
	if (bpf->object)
		op_bpf_set(bpf, "settings", 0, &bpf->settings);
}

bool op_bpf_send_to(const struct op_bpf *bpf, uint32_t cpu, int fd)
{
	return op_bpf_set(bpf, "outputs", cpu, &fd);
}

void op_bpf_close(struct op_bpf *bpf)
{
	bpf_object__close(bpf->object);
	bpf->object = NULL;
}
#else /* In a build without BPF, loading fails and the rest does nothing. */
struct op_error *op_bpf_load(struct op_bpf *bpf, enum op_bpf_program which)
{
	(void)bpf, (void)which;
	return op_fail("opscope was built without libbpf and clang");
}

int op_bpf_program(const struct op_bpf *bpf, const char *function)
{
	(void)bpf, (void)function;
	return -1;
}

bool op_bpf_current_call(const struct op_bpf *bpf, uint32_t kernel_tid, struct op_bpf_call *call)
{
	(void)bpf, (void)kernel_tid, (void)call;
	return false;
}

void op_bpf_expect_end(const struct op_bpf *bpf, uint32_t kernel_tid,
		       const struct op_bpf_call *call)
{
	(void)bpf, (void)kernel_tid, (void)call;
}

void op_bpf_update(const struct op_bpf *bpf)
{
	(void)bpf;
}

bool op_bpf_send_to(const struct op_bpf *bpf, uint32_t cpu, int fd)
{
	(void)bpf, (void)cpu, (void)fd;
	errno = ENOSYS;
	return false;
}

void op_bpf_close(struct op_bpf *bpf)
{
	(void)bpf;
}
#endif
