#include "librecord/source/drain.h"

#include "librecord/source/chunks.h"
#include "libutil/clock.h"

#define MOST_NOTE_BYTES (16 * OP_MIB) /* The limit on the notebook's records in one pass. */
#define MOST_RECORD_BYTES (64 * OP_KIB)

struct op_drain {
	struct op_sampler *sampler;
	struct op_notebook *notebook;
	struct op_resource_feed *feed;
	size_t most_chunks; /* The queue is full when this many chunks are in use. */
	struct op_chunks chunks;
	/* How many chunks were busy when the pass began, or when one was last taken. */
	size_t load;
	size_t most_stack_bytes;  /* See `op_drain_limit_stacks`. */
	struct op_chunk *current; /* The chunk that is being filled, or NULL. */
	size_t run_start;	  /* The offset in that chunk at which the unfinished run starts. */
	uint64_t last_horizon_ns; /* The horizon of the previous batch. */
	uint8_t scratch[MOST_RECORD_BYTES]; /* It holds a record that wraps around its ring. */
};

struct op_drain *op_drain_new(struct op_sampler *sampler, struct op_notebook *notebook,
			      uint64_t queue_bytes)
{
	struct op_drain *drain = OP_NEW(struct op_drain);

	drain->sampler = sampler;
	drain->notebook = notebook;
	drain->most_chunks = OP_MAX(queue_bytes / OP_CHUNK_SIZE, 8);
	drain->chunks = OP_NO_CHUNKS;
	return drain;
}

void op_drain_limit_stacks(struct op_drain *drain, size_t most_bytes)
{
	drain->most_stack_bytes = most_bytes;
}

void op_drain_trim(struct op_drain *drain)
{
	op_chunks_trim(&drain->chunks);
}

void op_drain_free(struct op_drain *drain)
{
	if (!drain)
		return;
	op_chunk_release(drain->current);
	op_drain_trim(drain);
	free(drain);
}

static void end_run(struct op_drain *drain, const struct op_channel *channel,
		    struct op_batch *batch)
{
	struct op_chunk *chunk = drain->current;

	if (!chunk || chunk->used == drain->run_start)
		return;
	op_chunk_hold(chunk);
	OP_PUSH(batch->runs,
		{ op_cursor_over(chunk->bytes + drain->run_start, chunk->used - drain->run_start),
		  &channel->stream, op_chunk_release, chunk });
	drain->run_start = chunk->used;
}

/*
 * Returns room for a record, or NULL if the queue is full. Records of the side band and of probes
 * without stacks may exceed the limit by half.
 */
static uint8_t *reserve(struct op_drain *drain, const struct op_channel *channel,
			struct op_batch *batch, size_t size)
{
	if (!drain->current || drain->current->used + size > OP_CHUNK_SIZE) {
		if (drain->load >=
		    drain->most_chunks +
			    (channel->use == OP_FOR_SIDE_BAND || channel->use == OP_FOR_PROBES
				     ? drain->most_chunks / 2
				     : 0))
			return NULL;
		end_run(drain, channel, batch);
		op_chunk_release(drain->current);
		drain->current = op_chunks_take(&drain->chunks, &drain->load);
		drain->run_start = 0;
	}
	drain->current->used += size;
	return drain->current->bytes + drain->current->used - size;
}

/* Returns how many bytes of a stack copy to keep. It falls as the queue fills. */
static size_t stack_allowance(const struct op_drain *drain)
{
	size_t eighths = 8 * drain->load / drain->most_chunks;
	size_t bytes = eighths < 5   ? MOST_RECORD_BYTES
		       : eighths < 6 ? 4 * OP_KIB
		       : eighths < 7 ? 512
				     : 8;

	return drain->most_stack_bytes ? OP_MIN(bytes, drain->most_stack_bytes) : bytes;
}

/*
 * The kernel reserves a fixed size for a sample's stack, and often fills only a part. This copies
 * the record without the unused part. Returns false if the queue is full.
 */
static bool copy_trimmed(struct op_drain *drain, const struct op_channel *channel,
			 struct op_batch *batch, struct op_cursor bytes,
			 const struct op_sample *sample)
{
	uint64_t filled = sample->user_stack.left, kept = OP_MIN(filled, stack_allowance(drain));
	size_t before = (size_t)(sample->stack_field - bytes.at),
	       old_room = (size_t)(sample->stack_field_end - sample->stack_field) - 16;
	size_t after = bytes.left - (size_t)(sample->stack_field_end - bytes.at);
	/*
	 * A spare word is left if there was one before. It tells the unwinder that the stack ended
	 * before the reserved size did.
	 */
	uint64_t room = OP_MIN((kept + 15) & ~7ULL, old_room);
	struct perf_event_header header;
	uint8_t *to = reserve(drain, channel, batch, before + 16 + room + after);

	if (!to)
		return false;
	memcpy(&header, bytes.at, sizeof header);
	header.size = (uint16_t)(before + 16 + room + after);
	header.misc |= kept < filled ? OP_MISC_SHORTENED : 0;
	memcpy(to, bytes.at, before);
	memcpy(to, &header, sizeof header);
	memcpy(to + before, &room, 8);
	memcpy(to + before + 8, sample->user_stack.at, kept);
	memcpy(to + before + 8 + room, &kept, 8);
	memcpy(to + before + 16 + room, sample->stack_field_end, after);
	return true;
}

/* Returns false if the record was dropped, and must be counted as lost. */
static bool copy_record(struct op_drain *drain, struct op_channel *channel, struct op_batch *batch,
			struct op_cursor bytes)
{
	uint32_t type = ((const struct perf_event_header *)bytes.at)->type;
	struct op_record record;

	if (type == PERF_RECORD_LOST) {
		if (op_decode_record(&channel->stream, bytes, &record))
			channel->lost_in_records += record.lost;
		return true;
	}
	if (type == PERF_RECORD_SAMPLE &&
	    channel->stream.first.sample_type & PERF_SAMPLE_STACK_USER &&
	    op_decode_record(&channel->stream, bytes, &record) &&
	    record.sample.stack_field_end - record.sample.stack_field > 16)
		return copy_trimmed(drain, channel, batch, bytes, &record.sample);

	uint8_t *to = reserve(drain, channel, batch, bytes.left);

	if (to)
		memcpy(to, bytes.at, bytes.left);
	return to || (type != PERF_RECORD_SAMPLE && channel->use == OP_FOR_SAMPLES);
}

static bool is_attachment(const struct op_channel *channel, struct op_cursor bytes)
{
	struct op_cursor body = op_cursor_from(bytes, sizeof(struct perf_event_header));

	return op_take_u32(&bytes) == PERF_RECORD_SAMPLE &&
	       op_take_u64(&body) == channel->attachment_id;
}

/* Appends the attachment's data to its sample. Returns false if the queue is full. */
static bool copy_joined(struct op_drain *drain, const struct op_channel *channel,
			struct op_batch *batch, struct op_cursor sample,
			struct op_cursor attachment)
{
	struct op_cursor data = op_cursor_from(attachment,
					       sizeof(struct perf_event_header) + 8 + 4),
			 in = data;
	size_t whole = data.left & ~7U, needed = op_take_u32(&in),
	       kept = OP_MIN(OP_MIN(whole, needed + stack_allowance(drain)),
			     (UINT16_MAX - sample.left) & ~7U);
	uint8_t *to = reserve(drain, channel, batch, sample.left + kept);
	struct perf_event_header header;

	if (!to)
		return false;
	memcpy(&header, sample.at, sizeof header);
	header.size = (uint16_t)(sample.left + kept);
	header.misc |= kept < whole ? OP_MISC_SHORTENED : 0;
	memcpy(to, sample.at, sample.left);
	memcpy(to, &header, sizeof header);
	if (data.at)
		memcpy(to + sample.left, data.at, kept);
	return true;
}

/*
 * Empties a ring whose samples have attachments, and returns how many samples were lost. The
 * kernel's LOST records count attachments too, so they only say when to ask.
 */
static uint64_t empty_attached(struct op_drain *drain, struct op_channel *channel,
			       struct op_batch *batch)
{
	struct op_cursor bytes, attachment = { 0 };
	uint64_t dropped = 0;
	bool has_lost = false;

	op_ring_begin(&channel->ring);
	while (op_ring_next(&channel->ring, drain->scratch, &bytes)) {
		uint32_t type = ((const struct perf_event_header *)bytes.at)->type;

		if (is_attachment(channel, bytes)) {
			attachment = bytes;
			continue;
		}
		if (type == PERF_RECORD_LOST)
			has_lost = true;
		else if (type == PERF_RECORD_SAMPLE && attachment.left)
			dropped += !copy_joined(drain, channel, batch, bytes, attachment);
		else
			dropped += !copy_record(drain, channel, batch, bytes);
		attachment.left = 0;
	}
	channel->ring.tail -= attachment.left; /* Its sample is yet to come. */
	end_run(drain, channel, batch);
	has_lost |= op_ring_end(&channel->ring) < channel->longest_record;
	return dropped + op_channel_take_lost(channel, has_lost);
}

/* Sets `*from_ns` to the record's time, unless `bytes` is empty or damaged. */
static void time_of(const struct op_channel *channel, struct op_cursor bytes, uint64_t *from_ns)
{
	struct op_record record;

	if (bytes.left && op_decode_record(&channel->stream, bytes, &record))
		*from_ns = record.time_ns;
}

static void empty_ring(struct op_drain *drain, struct op_channel *channel, struct op_batch *batch)
{
	uint64_t dropped = 0, whole_until_ns = drain->last_horizon_ns;
	struct op_cursor bytes = { 0 };

	op_ring_begin(&channel->ring);
	while (op_ring_next(&channel->ring, drain->scratch, &bytes)) {
		if (!copy_record(drain, channel, batch, bytes) && !dropped++)
			time_of(channel, bytes, &whole_until_ns);
		batch->has_side_band |= channel->use == OP_FOR_SIDE_BAND;
	}
	if (!dropped && channel->use != OP_FOR_SAMPLES)
		time_of(channel, bytes, &whole_until_ns);
	end_run(drain, channel, batch);

	bool was_full = op_ring_end(&channel->ring) < channel->longest_record;
	bool can_ask = drain->sampler->with_lost_count;
	uint64_t lost = dropped + op_channel_take_lost(channel, was_full && can_ask);
	struct op_gap *gap =
		channel->use == OP_FOR_SIDE_BAND ? &batch->side_band_gap : &batch->probe_gap;

	if (channel->use == OP_FOR_SAMPLES)
		batch->lost[channel->stream.first.event] += lost;
	else if (lost || (was_full && !can_ask))
		*gap = (struct op_gap){ gap->lost + lost,
					gap->until_ns ? OP_MIN(gap->from_ns, whole_until_ns)
						      : whole_until_ns,
					op_now_ns(), gap->has_dropped || dropped };
}

static void put_record_header(struct op_buffer *out, uint32_t type, size_t size)
{
	op_put(out,
	       &(struct perf_event_header){ type, PERF_RECORD_MISC_USER, (uint16_t)(size + 8) }, 8);
}

/* Writes the notes in the layout of the kernel's records, so that they are sorted with those. */
static void empty_notebook(struct op_drain *drain, struct op_batch *batch)
{
	static const struct op_probe probe = { .role = OP_PROBE_NOTE };
	static const struct op_stream stream = { { PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
							   PERF_SAMPLE_RAW,
						   .sample_id_all = true, .probe = &probe },
						 .cpu = OP_NO_CPU };
	struct op_buffer records = { 0 };
	struct op_user_note note = { .time_ns = batch->horizon_ns };

	while (records.len < MOST_NOTE_BYTES && drain->load < drain->most_chunks &&
	       op_notebook_take(drain->notebook, &note)) {
		size_t size = sizeof note.kind + strlen(note.text) + 1;

		note.time_ns = note.time_ns > batch->horizon_ns ? OP_MIN(note.time_ns, op_now_ns())
								: note.time_ns;
		put_record_header(&records, PERF_RECORD_SAMPLE, 20 + size);
		op_put(&records, &note, offsetof(struct op_user_note, kind));
		op_put_uint(&records, size, 4);
		op_put(&records, &note.kind, size);
	}
	uint64_t lost = op_notebook_take_lost(drain->notebook);

	if (lost) {
		put_record_header(&records, PERF_RECORD_LOST, 32);
		op_put(&records,
		       (uint64_t[]){ 0, lost, 0, OP_MIN(note.time_ns, batch->horizon_ns) }, 32);
	}
	if (records.len)
		OP_PUSH(batch->runs, { op_buffer_cursor(&records), &stream, free, records.at });
}

void op_drain_add_feed(struct op_drain *drain, struct op_resource_feed *feed)
{
	drain->feed = feed;
}

_Static_assert(OP_MOST_ATTACHED + sizeof(struct op_resource_sample) + 64 <= UINT16_MAX,
	       "a record's size has 16 bits");

/* Each of the feed's records is wrapped as a sample, with the whole record as its attachment. */
static const struct op_channel resource_channel = {
	.use = OP_FOR_PROBES,
	.stream.first = { PERF_SAMPLE_TID | PERF_SAMPLE_TIME, .has_attachments = true,
			  .is_resource = true },
};

struct pass {
	struct op_drain *drain;
	struct op_batch *batch;
};

/* As the queue fills, a record loses the copy of its stack, and then all but its head. */
static bool copy_resource(void *context, struct op_cursor record)
{
	const struct pass *pass = context;
	struct op_cursor in = op_cursor_from(record, sizeof(struct op_resource_sample));
	size_t needed = in.left ? sizeof(struct op_resource_sample) + op_take_u32(&in) : 0;
	size_t kept = in.left && pass->drain->load < pass->drain->most_chunks
			      ? OP_MIN(record.left, needed + stack_allowance(pass->drain)) & ~7U
			      : sizeof(struct op_resource_head);
	size_t id_size = offsetof(struct op_resource_head, cgroup_id);
	struct perf_event_header header = { PERF_RECORD_SAMPLE,
					    kept < record.left ? OP_MISC_SHORTENED : 0,
					    (uint16_t)(sizeof header + id_size + kept) };
	uint8_t *to = reserve(pass->drain, &resource_channel, pass->batch, header.size);

	if (!to)
		return false;
	memcpy(to, &header, sizeof header);
	memcpy(to + sizeof header, record.at, id_size);
	memcpy(to + sizeof header + id_size, record.at, kept);
	return true;
}

static void end_resource_run(void *context)
{
	const struct pass *pass = context;

	end_run(pass->drain, &resource_channel, pass->batch);
}

static void empty_feed(struct op_drain *drain, struct op_batch *batch)
{
	struct pass pass = { drain, batch };

	op_resource_feed_drain(drain->feed, copy_resource, end_resource_run, &pass);
	end_resource_run(&pass);
}

void op_drain_pass(struct op_drain *drain, struct op_batch *batch)
{
	*batch = (struct op_batch){ .horizon_ns = op_now_ns() };
	drain->load = op_chunks_tend(&drain->chunks, batch->horizon_ns);
	OP_EACH (channel, drain->sampler->channels)
		if ((*channel)->ring.control && (*channel)->stream.first.has_attachments)
			batch->lost[(*channel)->stream.first.event] +=
				empty_attached(drain, *channel, batch);
		else if ((*channel)->ring.control)
			empty_ring(drain, *channel, batch);
	if (drain->feed)
		empty_feed(drain, batch);
	if (drain->notebook && drain->notebook->pages)
		empty_notebook(drain, batch);
	drain->last_horizon_ns = batch->horizon_ns;
}
