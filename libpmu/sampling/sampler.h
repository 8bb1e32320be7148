/*
 * Opens a set of events on every CPU, for the whole machine or for one process and its offspring.
 *
 * Each CPU has one ring for each event, and one more for the side band: the records that tell of
 * forks, execs and mappings. So a sample need not name its CPU or event, a flood of samples cannot
 * cost a mapping, and a new mapping can wake the reader while samples wait. Probes have up to
 * two rings more. Not thread-safe.
 */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/sampling/probe.h"
#include "libpmu/sampling/ring.h"

enum op_unwind { OP_UNWIND_NONE, OP_UNWIND_CFI, OP_UNWIND_FRAME_POINTER };

#define OP_DEFAULT_STACK_SIZE (32 * OP_KIB)
#define OP_MOST_STACK_SIZE (64 * OP_KIB) /* the kernel trims the copy to fit a record's 16 bits */

struct op_sampling {
	const struct op_events *events;	  /* prepared; borrowed for as long as the sampler lives */
	const struct op_probes *probes;	  /* likewise; may be NULL */
	struct op_open_hook off_cpu_hook; /* It runs on each descriptor of an off-CPU event. */
	int pid;			  /* -1 for the whole machine */
	bool from_exec;			  /* `pid` is waiting, and is sampled once it execs */
	bool starts_held;		  /* but the exec starts only the side band */
	bool with_data;			  /* addresses, and the mappings that they fall in */
	enum op_unwind unwind;
	uint32_t stack_size;
	uint64_t ring_samples; /* what a ring holds; 0 to size it from the rate */
	uint64_t watershed; /* wake the reader when a ring has room for only this many; 0: auto */
};

enum op_channel_use { OP_FOR_SIDE_BAND, OP_FOR_SAMPLES, OP_FOR_PROBES, OP_FOR_STACK_PROBES };

/* One ring and the descriptors that write to it. */
struct op_channel {
	struct op_ring ring;
	struct op_stream stream;
	enum op_channel_use use;
	bool is_retired; /* its CPU has a new one, but records in the queue may still refer to it */
	uint64_t longest_record;
	uint64_t lost_in_records, lost_reported;
	uint64_t checked_head, checked_enabled_ns;
	OP_VEC(int) fds;    /* the first owns the ring; none while the CPU is offline */
	OP_VEC(int) silent; /* others: the leaders of their groups, and those that only hold a BPF
			       program */
};

struct op_sampler {
	struct op_sampling how;
	struct op_topology topology;
	struct op_layout *probe_layouts;

	/* a channel stays in place until the sampler closes */
	OP_VEC(struct op_channel *)
	channels;
	/* epoll descriptors, ready when a ring wants reading */
	int sample_poll, side_band_poll;
	bool enabled, with_cgroups, with_lost_count;
	unsigned shrink; /* how often the rings were halved to fit the limit on locked memory */
};

/* Nothing is recorded before the two calls below, or the exec. */
struct op_error *op_sampler_open(const struct op_sampling *how, struct op_sampler **out);
void op_sampler_enable_side_band(struct op_sampler *sampler, bool on);
void op_sampler_enable_samples(struct op_sampler *sampler, bool on);
void op_sampler_close(struct op_sampler *sampler); /* Accepts NULL. */

/*
 * Opens CPUs that have come online, which also happens after a suspend. The rings must have just
 * been read. True if there were any: their side band has a gap.
 */
bool op_sampler_follow_cpus(struct op_sampler *sampler);
/* Records lost since the last call. The kernel's LOST record comes late, so it can be asked. */
uint64_t op_channel_take_lost(struct op_channel *channel, bool ask_kernel);
