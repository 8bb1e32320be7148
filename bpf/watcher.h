/*
 * The watcher loads the hooks that watch resources (bpf/resources), and reads their ring
 * (programs/resource_record.h). It needs the BPF unwinder. A resource whose hooks this kernel
 * cannot have is left out, and the others go on.
 */
#pragma once

#include "bpf/programs/resource_record.h"
#include "bpf/unwinder.h"

/* What to watch. */
struct op_watching {
	unsigned resources; /* It has a bit for each enum op_resource. */
	int pid;	    /* A process, which is watched with its descendants; or -1 for all. */
	uint64_t rate; /* The recording's frequency, from which the budgets of samples follow. */
};

struct op_watcher;

/*
 * The watcher starts switched off, with its hooks attached. The caller frees it before the
 * unwinder.
 */
struct op_watcher *op_watcher_open(struct op_unwinder *unwinder, struct op_watching how);
void op_watcher_free(struct op_watcher *watcher); /* Accepts NULL. */
/* Says why a resource that was asked for is not watched, or returns NULL. */
const char *op_watcher_problem(const struct op_watcher *watcher, enum op_resource resource);

/*
 * Attaches a group of hooks with this scale (struct op_resource_state), or with 0 detaches it, so
 * that it costs nothing. After attaching that of switches, sweep at once. It is for the thread that
 * sweeps.
 */
void op_watcher_attach(struct op_watcher *watcher, enum op_hook_group group, uint32_t scale);
/* Returns the scale of a group. Any thread may call it. */
uint32_t op_watcher_scale(const struct op_watcher *watcher, enum op_hook_group group);

/* One thread at a time may call these three. */
void op_watcher_switch(struct op_watcher *watcher, bool on);
/* Has the watched process's next exec switch the watcher on. */
void op_watcher_start_at_exec(struct op_watcher *watcher);
/* Makes every sample stand for at least 2 to this power as much. */
void op_watcher_lower_rate(struct op_watcher *watcher, unsigned halvings);

/* Takes a record, and returns false if it has to drop it. */
typedef bool op_resource_visitor(void *context, struct op_cursor record);
/* Empties the ring. One thread at a time may call it. */
void op_watcher_drain(struct op_watcher *watcher, op_resource_visitor *visit, void *context);
/* Returns a descriptor that becomes readable when the ring should be emptied soon, or -1. */
int op_watcher_fd(const struct op_watcher *watcher);

/* Any thread may call these. The first returns the weight that was lost since its last call. */
uint64_t op_watcher_take_lost(struct op_watcher *watcher, enum op_resource resource);
void op_watcher_lose(struct op_watcher *watcher, const struct op_resource_head *record);
/* Returns an estimate of the CPU time that a group has taken, without its unwinding. */
uint64_t op_watcher_cpu_ns(const struct op_watcher *watcher, enum op_hook_group group);
uint64_t op_watcher_bytes(const struct op_watcher *watcher);

/* The rest is for one thread, which sweeps. This appends a struct op_swept for each thread. */
void op_watcher_sweep(struct op_watcher *watcher, struct op_buffer *out);
bool op_watcher_find_mapping(struct op_watcher *watcher, const struct op_thread *thread,
			     uint64_t address, struct op_kernel_mapping *mapping);
/* Returns the reason for a sleep of OP_POLLING, once the caller has filled in `polled`. */
unsigned op_watcher_reason(struct op_watcher *watcher, const struct op_sleep *sleep);
/* Tells whether the thread is still in the wait that the sweep found. */
bool op_watcher_still_waits(struct op_watcher *watcher, const struct op_swept *swept);
/* Has the next sweep mark the threads of a further process. */
void op_watcher_follow(struct op_watcher *watcher, int pid);
