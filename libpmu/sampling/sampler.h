/*
 * The sampler opens a set of events on every CPU, for the whole machine or for one process and its
 * descendants, and maps the rings (ring.h) that they write to.
 *
 * Each CPU has one ring for each event, and one more for the side band: the records that tell of
 * forks, execs and mappings. So a sample need not name its CPU or event, a flood of samples cannot
 * push out a mapping, and a new mapping can wake the reader while samples wait. A CPU's probes
 * (probe.h) share one more ring, and those that copy stacks share another. Not thread-safe.
 */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/sampling/probe.h"
#include "libpmu/sampling/ring.h"

/*
 * How a sample's user stack is found: not at all; by copying the stack, to be unwound with the
 * binaries' call frame information; or by the kernel, which follows frame pointers.
 */
enum op_unwind { OP_UNWIND_NONE, OP_UNWIND_CFI, OP_UNWIND_FRAME_POINTER };

/* A record's size has 16 bits, so the kernel trims a stack copy of this size a little. */
#define OP_MOST_STACK_SIZE (64 * OP_KIB)

/*
 * A higher layer may run a program at each sample, in place of the copying of its stack. What the
 * program writes is the sample's "attachment". It goes to the sample's ring just before the sample,
 * through an event of its own. Its first four bytes say how many of its bytes may not be cut off.
 */
struct op_attacher {
	/*
	 * Gets each descriptor of a sampled event, and with `is_output` the one for the attachments
	 * of that event and CPU. It returns false, with errno set, if it fails. It may be NULL.
	 */
	bool (*attach)(void *context, uint32_t event, uint32_t cpu, int fd, bool is_output);
	void *context;
};

/* A tracepoint runs programs of another kind, and an off-CPU event has a program already. */
static inline bool op_takes_attachments(const struct op_event *event)
{
	return event->attr.type != PERF_TYPE_TRACEPOINT && event->kind != OP_EVENT_WAIT;
}

/* What to sample. The sampler borrows the events and the probes until it is closed. */
struct op_sampling {
	const struct op_events *events;	  /* They have been prepared (prepare.h). */
	const struct op_probes *probes;	  /* It is NULL if there are none. */
	struct op_open_hook off_cpu_hook; /* It runs on each descriptor of an off-CPU event. */
	int pid;			  /* The process to sample, or -1 for the whole machine. */
	bool from_exec;	  /* `pid` has not yet called exec, and is sampled from when it does. */
	bool starts_held; /* That exec starts only the side band, and samples stay paused. */
	bool with_data;	  /* Samples carry data addresses, and data mappings are reported. */
	enum op_unwind unwind;
	struct op_attacher attacher;
	uint32_t stack_size;   /* How many bytes of the stack OP_UNWIND_CFI copies. */
	uint64_t ring_samples; /* How many samples a ring holds; 0 to size it from the rate. */
	/* The reader is woken when a ring has room for only this many samples; 0 chooses. */
	uint64_t watershed;
	uint64_t most_ring_bytes; /* All rings are halved until they fit in this; 0 for no limit. */
};

enum op_channel_use { OP_FOR_SIDE_BAND, OP_FOR_SAMPLES, OP_FOR_PROBES, OP_FOR_STACK_PROBES };

/* A channel is one ring, with the descriptors that write to it. */
struct op_channel {
	struct op_ring ring;
	struct op_stream stream;
	enum op_channel_use use;
	/* A new channel has replaced this one, whose layouts queued records may still use. */
	bool is_retired;
	uint64_t longest_record; /* An upper bound, in bytes. */
	uint64_t attachment_id;	 /* The ID of the event that writes attachments, or 0. */
	/*
	 * The reader adds the kernel's LOST records up in the first. The second is how many lost
	 * records `op_channel_take_lost` has returned.
	 */
	uint64_t lost_in_records, lost_reported;
	/* The ring's head and the event's enabled time when its CPU was last checked. */
	uint64_t checked_head, checked_enabled_ns;
	OP_VEC(int) fds; /* The first owns the ring. There are none while the CPU is offline. */
	/* Descriptors that write no samples: auxiliary group leaders, hook-only probes, and that
	 * event. */
	OP_VEC(int) helper_fds;
};

struct op_sampler {
	struct op_sampling how;
	struct op_topology topology;
	struct op_layout *probe_layouts; /* There is one for each probe. */

	/* A channel keeps its address until the sampler is closed. */
	OP_VEC(struct op_channel *) channels;
	/* These epoll descriptors become readable when a ring needs reading. */
	int sample_poll, side_band_poll;
	/*
	 * Whether samples are enabled, whether they carry a cgroup ID, and whether the kernel can
	 * be asked how many records it has lost.
	 */
	bool enabled, with_cgroups, with_lost_count;
	/*
	 * How often the rings were halved: in all, and only to fit `most_ring_bytes`. The other
	 * times were for the limit on locked memory.
	 */
	unsigned shrink, planned_shrink;
	unsigned rate_halvings; /* See `op_sampler_lower_rate`. */
};

/*
 * Opens the events, which the exec or the two calls below then enable. Only a CPU-wide probe that
 * would have to wait for the exec starts at once. The caller closes `*out`, which is NULL after a
 * failure.
 */
struct op_error *op_sampler_open(const struct op_sampling *how, struct op_sampler **out);
void op_sampler_enable_side_band(struct op_sampler *sampler, bool on);
/* Starts or stops the events and the probes. */
void op_sampler_enable_samples(struct op_sampler *sampler, bool on);
/*
 * Samples each event of CPU time at its rate halved this often. The layouts keep the full rate's
 * period. Probes and other events are not affected.
 */
void op_sampler_lower_rate(struct op_sampler *sampler, unsigned halvings);
/* Returns the memory that the rings pin. */
uint64_t op_sampler_ring_bytes(const struct op_sampler *sampler);
void op_sampler_close(struct op_sampler *sampler); /* Accepts NULL. */

/*
 * In a system-wide recording, opens the events on CPUs that have come online, as they also do after
 * a suspend. The rings must have just been read. Returns true if there were such CPUs, whose side
 * band then has a gap.
 */
bool op_sampler_follow_cpus(struct op_sampler *sampler);
/*
 * Returns how many records were lost since the last call. The kernel writes its LOST record only
 * once the ring has room again, so `ask_kernel` reads the count from the descriptors too.
 */
uint64_t op_channel_take_lost(struct op_channel *channel, bool ask_kernel);
