/* Internal to the sampler: chooses what each event records, and how large its ring is. */
#pragma once

#include "libpmu/sampling/channels.h"

static inline bool op_has_attachments(const struct op_sampling *how, const struct op_event *event)
{
	return event && how->attacher.attach && op_takes_attachments(event);
}

/* Returns the attributes of a sampled event, or those of the side band if `event` is NULL. */
struct perf_event_attr op_event_attr(const struct op_sampler *sampler,
				     const struct op_event *event);
struct perf_event_attr op_probe_attr(const struct op_sampler *sampler,
				     const struct op_probe *probe);
struct perf_event_attr op_attachment_attr(void);

/* These two set the channel's longest record and the wake-up mark, and return the ring's size. */
uint64_t op_size_ring(const struct op_sampler *sampler, const struct op_event *event,
		      struct op_channel *channel, struct perf_event_attr *attr);
uint64_t op_size_probe_ring(const struct op_sampler *sampler, struct op_channel *channel,
			    struct perf_event_attr *attr);
