/*
 * Chooses which amounts become samples, so that the sum of the weights is an unbiased estimate of
 * the sum of the amounts, for every stack.
 *
 * There is a period T. An amount of T or more is always a sample, and is its own weight. Smaller
 * amounts are laid end to end, and that line is cut into strata of length T, each with one random
 * point. An amount that covers a point is a sample of weight T. So the chance is in proportion to
 * the amount, and the total is never off by more than T.
 *
 * This is done twice. Each thread first picks "candidates" with a fixed T, which costs a few
 * instructions. A candidate belongs to a "source", such as one process's waits for locks. The T of
 * a source doubles as it, or its whole class, runs ahead of its budget of samples. It also doubles
 * as the ring fills, which it does quickly while new code needs copies of its stacks.
 */
#pragma once

#include "bpf/programs/masked.h"
#include "bpf/programs/resource_ring.h"

#define STRATUM_BITS 28
#define STRATUM (1U << STRATUM_BITS)
#define MOST_SHIFT 35 /* A smaller amount times STRATUM fits in 64 bits. */
#define RING_STEP (OP_RESOURCE_RING_BYTES / 12) /* The reader is woken before the first step. */
#define SOURCES 4096
#define CLASS_BURSTS 4 /* A class may be this many times further ahead than one source. */

/* Both members are fractions of STRATUM. A point of 0 has yet to be drawn. */
struct meter {
	__u32 position, point;
};

/* Sources that fall in one slot share it. That, or a race for it, only adds a little noise. */
struct source {
	struct meter meter;
	__u64 paid_ns; /* When the source will have paid for its samples. */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SOURCES);
	__type(key, __u32);
	__type(value, struct source);
} sources SEC(".maps");

static __always_inline __u32 draw_point(void)
{
	return bpf_get_prandom_u32() % STRATUM + 1;
}

/* Returns the amount's weight, or 0 if it is not chosen. T is 2 to the power of `shift`. */
static __always_inline __u64 weigh(struct meter *meter, __u64 amount, __u32 shift)
{
	if (amount >> shift)
		return amount;
	if (!meter->point)
		meter->point = draw_point();
	__u32 from = meter->position, to = from + (__u32)(amount << STRATUM_BITS >> shift);
	__u64 hits = from < meter->point && to >= meter->point;

	if (to >= STRATUM) {
		to -= STRATUM;
		meter->point = draw_point();
		hits += to >= meter->point;
	}
	meter->position = to;
	return hits << shift;
}

static __always_inline __u64 ahead_ns(__u64 paid_ns, __u64 now_ns)
{
	return paid_ns > now_ns ? paid_ns - now_ns : 0;
}

/* Returns a candidate's weight as a sample, or 0. One source may have half of its class's rate. */
__noinline __u64 choose(__u32 class, __u64 key, __u64 amount)
{
	struct op_resource_state *state = only_entry(&resource_state);
	__u32 slot = mix(mix(class, key), bpf_get_current_pid_tgid() >> 32) % SOURCES;
	struct source *source = bpf_map_lookup_elem(&sources, &slot);

	if (!state || !source || !amount)
		return 0;
	struct op_pace *pace = &state->paces[masked(class, OP_PACES)];
	__u64 now_ns = bpf_ktime_get_ns(), step_ns = pace->burst * pace->interval_ns;
	__u64 own_ns = ahead_ns(source->paid_ns, now_ns), all_ns = ahead_ns(pace->paid_ns, now_ns);
	__u64 shift = pace->shift + own_ns / (2 * step_ns) + all_ns / (CLASS_BURSTS * step_ns) +
		      bpf_ringbuf_query(&resource_ring, BPF_RB_AVAIL_DATA) / RING_STEP;
	__u64 weight = weigh(&source->meter, amount, shift < MOST_SHIFT ? shift : MOST_SHIFT);

	if (weight && shift < MOST_SHIFT) {
		__u64 cost_ns = pace->interval_ns << pace->halvings;

		source->paid_ns = now_ns + own_ns + 2 * cost_ns;
		pace->paid_ns = now_ns + all_ns + cost_ns;
	}
	return weight;
}
