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

#include "libpmu/sampling/channels.h"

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
/*
 * Returns the CPU time for which the first event of cycles has been sampling, or 0 if that cannot
 * be measured. Any thread may call it.
 */
uint64_t op_sampler_busy_ns(struct op_sampler *sampler);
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
