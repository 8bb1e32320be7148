/* What an open sampler (sampler.h) consists of. */
#pragma once

#include "libpmu/sampling/busy.h"
#include "libpmu/sampling/ring.h"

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
	uint64_t generation; /* The `op_cpu_generation` when the channel was opened. */
	OP_VEC(int) fds;     /* The first owns the ring. There are none while the CPU is offline. */
	/* These write no samples: auxiliary group leaders, hook-only probes, and attachments. */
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
	struct op_busy_meter busy; /* It is used only in a system-wide recording of cycles. */
	unsigned rate_halvings;	   /* See `op_sampler_lower_rate`. */
};
