#include "librecord/source/rings.h"

#include "librecord/source/drain.h"
#include "libutil/clock.h"

#include <pthread.h>

#define CPU_CHECK_NS (2 * OP_SECOND) /* How often to look for CPUs that have come online. */

struct queued {
	struct op_batch batch;
	bool is_last;
	struct queued *next;
};

struct op_rings {
	struct op_record_source source;

	/* Only the polling thread uses these three fields. */
	struct op_sampler *sampler;
	struct op_drain *drain;
	uint64_t cpus_checked_ns;

	pthread_mutex_t lock; /* It guards `oldest` and `end`, the queue of batches. */
	struct queued *oldest, **end;

	struct op_order order; /* Only the recorder's thread uses it. */
};

bool op_rings_poll(struct op_rings *rings, bool is_last)
{
	struct queued *queued = OP_NEW(struct queued);
	struct op_batch *batch = &queued->batch;

	queued->is_last = is_last;
	op_drain_pass(rings->drain, batch);
	if (batch->horizon_ns > rings->cpus_checked_ns + CPU_CHECK_NS) {
		if (op_sampler_follow_cpus(rings->sampler)) {
			batch->side_band_gap.from_ns = 0;
			batch->side_band_gap.until_ns = op_now_ns();
		}
		rings->cpus_checked_ns = batch->horizon_ns;
	}
	bool has_side_band = batch->has_side_band;

	pthread_mutex_lock(&rings->lock);
	*rings->end = queued;
	rings->end = &queued->next;
	pthread_mutex_unlock(&rings->lock);
	return has_side_band;
}

static struct queued *take_oldest(struct op_rings *rings)
{
	pthread_mutex_lock(&rings->lock);
	struct queued *oldest = rings->oldest;

	if (oldest && !(rings->oldest = oldest->next))
		rings->end = &rings->oldest;
	pthread_mutex_unlock(&rings->lock);
	return oldest;
}

/* Delivers the records from before a gap, and then reports the gap. */
static void enter_gap(struct op_rings *rings, const struct op_batch *batch, bool of_side_band,
		      const struct op_sink *sink)
{
	const struct op_gap *gap = of_side_band ? &batch->side_band_gap : &batch->probe_gap;

	if (!gap->until_ns)
		return;
	op_order_deliver(&rings->order, OP_MIN(gap->from_ns, batch->horizon_ns), sink->record,
			 sink->context);
	sink->loss(sink->context,
		   &(struct op_loss){ of_side_band ? OP_LOST_SIDE_BAND : OP_LOST_PROBES, gap->lost,
				      .until_ns = gap->until_ns,
				      .has_dropped = !of_side_band && gap->has_dropped });
}

static struct op_error *read_batch(struct op_record_source *source, const struct op_sink *sink)
{
	struct op_rings *rings = (struct op_rings *)source;
	OP_AUTO_FREE struct queued *queued = take_oldest(rings);

	if (!queued)
		return NULL;
	const struct op_batch *batch = &queued->batch;
	bool is_side_band_first = batch->side_band_gap.from_ns <= batch->probe_gap.from_ns;

	OP_EACH (run, batch->runs)
		op_order_add(&rings->order, run);
	free(batch->runs.at);
	enter_gap(rings, batch, is_side_band_first, sink);
	enter_gap(rings, batch, !is_side_band_first, sink);
	op_order_deliver(&rings->order, batch->horizon_ns, sink->record, sink->context);
	for (uint32_t event = 0; event < OP_MOST_EVENTS; event++)
		if (batch->lost[event])
			sink->loss(sink->context,
				   &(struct op_loss){ OP_LOST_SAMPLES, batch->lost[event],
						      .event = event });
	sink->advance(sink->context, batch->horizon_ns);
	if (queued->is_last)
		op_order_deliver(&rings->order, UINT64_MAX, sink->record, sink->context);
	return NULL;
}

struct op_rings *op_rings_new(struct op_sampler *sampler, struct op_notebook *notebook,
			      uint64_t queue_bytes)
{
	struct op_rings *rings = OP_NEW(struct op_rings);

	*rings = (struct op_rings){ .source.read = read_batch,
				    .sampler = sampler,
				    .drain = op_drain_new(sampler, notebook, queue_bytes),
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .end = &rings->oldest };
	return rings;
}

void op_rings_free(struct op_rings *rings)
{
	op_order_deinit(&rings->order);
	op_drain_free(rings->drain);
	free(rings);
}

struct op_record_source *op_rings_source(struct op_rings *rings)
{
	return &rings->source;
}

struct op_drain *op_rings_drain(struct op_rings *rings)
{
	return rings->drain;
}
