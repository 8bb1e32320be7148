#include "librecord/source/perf_file.h"

#include "librecord/source/order.h"
#include "librecord/source/perf_fixups.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#define CHUNK_SIZE (512 * OP_KIB)
/*
 * A file with no FINISHED_ROUND markers is held in memory to be sorted. Beyond this size, the
 * records so far are delivered, even though later ones may be older.
 */
#define MOST_HELD_BYTES (2 * OP_GIB)
#define MOST_HEADER_BYTES (256 * OP_MIB)
#define PIPE_HEADER_SIZE 16
#define FILE_HEADER_SIZE 104
#define NOT_PERF_DATA "give a file that perf record wrote, or - to read its output from a pipe"

/*
 * The types of the records that perf writes, and the kernel does not. TRACING_DATA and AUXTRACE are
 * followed by bytes that their size does not include.
 */
enum {
	FIRST_PERF_RECORD = 64,
	TRACING_DATA = 66,
	FINISHED_ROUND = 68,
	AUXTRACE = 71,
	COMPRESSED = 81,
	COMPRESSED_PADDED = 83
};

/* A buffer of records. The runs (order.h) point into it. */
struct chunk {
	struct op_perf_reader *reader;
	size_t references;   /* Each run holds one, as does the reader while it fills the chunk. */
	size_t used, parsed; /* How many bytes have been filled, and how many of them parsed. */
	uint8_t bytes[CHUNK_SIZE];
};

struct op_perf_reader {
	struct op_perf_header *header;
	struct op_perf_file *file;
	int fd;
	int spooled;	/* A copy in memory of a whole file that came through a pipe, or -1. */
	uint64_t left;	/* How many bytes of records are yet to be read; UINT64_MAX if unknown. */
	bool has_ended; /* No more input will be read. */
	bool lacks_features; /* The table of feature sections after the records is cut short. */
	const struct op_sink *sink; /* It is NULL until the source's first read. */
	uint64_t ready_ns; /* The records up to this time are only waiting for that first read. */
	struct op_perf_fixups fixups;
	struct op_order order;
	struct op_error *failure; /* An error from parsing, until `read_chunk` returns it. */
	/* The chunks that are being filled, from the file and from zstd. Each may be NULL. */
	struct chunk *plain, *decompressed;
	ZSTD_DStream *zstd;
	uint64_t held_bytes; /* The size of all the chunks that are allocated. */
	uint64_t to_skip;    /* How many bytes of tracing data or AUX data remain to be skipped. */
	uint64_t latest_ns;  /* The latest time of any record so far. */
	uint64_t last_round_ns; /* The value of `latest_ns` at the previous FINISHED_ROUND. */
	bool has_begun;		/* The header is complete. */
};

static void release_chunk(void *owner)
{
	struct chunk *chunk = owner;

	if (chunk && !--chunk->references) {
		chunk->reader->held_bytes -= CHUNK_SIZE;
		free(chunk);
	}
}

/*
 * Returns `*slot`, after replacing it if it is full. An incomplete record at the end of the old
 * chunk is carried over.
 */
static struct chunk *chunk_with_room(struct op_perf_reader *reader, struct chunk **slot)
{
	struct chunk *old = *slot;

	if (old && old->used < CHUNK_SIZE)
		return old;
	struct chunk *chunk = *slot = op_resize(NULL, 1, sizeof *chunk);

	reader->held_bytes += CHUNK_SIZE;
	chunk->reader = reader;
	chunk->references = 1;
	chunk->parsed = 0;
	chunk->used = old ? old->used - old->parsed : 0;
	if (old)
		memcpy(chunk->bytes, old->bytes + old->parsed, chunk->used);
	release_chunk(old);
	return chunk;
}

static void deliver(void *context, const struct op_record *record)
{
	struct op_perf_reader *reader = context;

	op_perf_fixups_pass(&reader->fixups, reader->header, record, reader->sink);
}

static void release_until(struct op_perf_reader *reader, uint64_t until_ns)
{
	if (!reader->file->has_samples || reader->failure)
		return;
	reader->has_begun = true;
	reader->ready_ns = OP_MAX(reader->ready_ns, until_ns);
	if (!reader->sink)
		return;
	op_order_deliver(&reader->order, reader->ready_ns, deliver, reader);
	reader->ready_ns = 0;
}

static void end_run(struct op_perf_reader *reader, struct chunk *chunk, size_t *start)
{
	if (chunk->parsed > *start) {
		chunk->references++;
		op_order_add(&reader->order,
			     &(struct op_run){
				     op_cursor_over(chunk->bytes + *start, chunk->parsed - *start),
				     &reader->header->stream, release_chunk, chunk });
	}
	*start = chunk->parsed;
}

static void parse_chunk(struct op_perf_reader *reader, struct chunk *chunk);

static void decompress(struct op_perf_reader *reader, struct op_cursor compressed)
{
	ZSTD_inBuffer in = { compressed.at, compressed.left, 0 };

	if (!reader->zstd)
		reader->zstd = ZSTD_createDStream();
	for (bool is_full = false;
	     (in.pos < in.size || is_full) && !reader->file->is_cut_short && !reader->failure;) {
		struct chunk *chunk = chunk_with_room(reader, &reader->decompressed);
		ZSTD_outBuffer out = { chunk->bytes, CHUNK_SIZE, chunk->used };

		reader->file->is_cut_short =
			!reader->zstd ||
			ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &in));
		chunk->used = out.pos;
		is_full = out.pos == CHUNK_SIZE;
		parse_chunk(reader, chunk);
	}
}

static void take_perf_record(struct op_perf_reader *reader, uint32_t type, struct op_cursor record)
{
	struct op_cursor body = op_cursor_from(record, sizeof(struct perf_event_header));

	if (type == FINISHED_ROUND) {
		release_until(reader, reader->last_round_ns);
		reader->last_round_ns = reader->latest_ns;
	} else if (type == COMPRESSED || type == COMPRESSED_PADDED) {
		decompress(reader,
			   type == COMPRESSED ? body : op_take_part(&body, op_take_u64(&body)));
	} else if (type == TRACING_DATA || type == AUXTRACE) {
		reader->to_skip = op_take_uint(&body, type == AUXTRACE ? 8 : 4);
	} else if (!reader->has_begun) {
		reader->failure = op_perf_header_add_record(reader->header, record);
	}
}

/*
 * Tells whether the record can extend a run whose last record has the time `*run_ns`, which it then
 * updates. It also notes the file's earliest and latest times, and whether it has samples.
 */
static bool is_in_order(struct op_perf_reader *reader, struct op_cursor bytes, uint64_t *run_ns)
{
	struct op_record record;

	if (!op_decode_record(&reader->header->stream, bytes, &record))
		return true; /* The merge will count the record as damaged. */
	bool in_order = record.time_ns >= *run_ns;

	*run_ns = record.time_ns;
	reader->file->has_samples |= record.type == PERF_RECORD_SAMPLE;
	reader->latest_ns = OP_MAX(reader->latest_ns, record.time_ns);
	if (record.time_ns &&
	    (!reader->file->first_time_ns || record.time_ns < reader->file->first_time_ns))
		reader->file->first_time_ns = record.time_ns;
	return in_order;
}

static void parse_chunk(struct op_perf_reader *reader, struct chunk *chunk)
{
	size_t run_start = chunk->parsed;
	uint64_t run_ns = 0;

	while (!reader->failure && !reader->file->is_cut_short) {
		struct op_cursor in = op_cursor_over(chunk->bytes + chunk->parsed,
						     chunk->used - chunk->parsed),
				 head = in;
		uint32_t type = op_take_u32(&head), size = op_take_u32(&head) >> 16;

		if (reader->to_skip && chunk == reader->plain && in.left) {
			size = (uint32_t)OP_MIN(reader->to_skip, in.left);
			reader->to_skip -= size;
			run_start = chunk->parsed += size;
			continue;
		}
		if (head.overrun || size > in.left)
			break;
		if (size < sizeof(struct perf_event_header)) {
			reader->file->is_cut_short = true;
		} else if (type < FIRST_PERF_RECORD && reader->header->sampled_events) {
			if (!is_in_order(reader, op_cursor_over(in.at, size), &run_ns))
				end_run(reader, chunk, &run_start);
			chunk->parsed += size;
		} else {
			end_run(reader, chunk, &run_start);
			run_start = chunk->parsed += size;
			if (chunk == reader->plain)
				take_perf_record(reader, type, op_cursor_over(in.at, size));
		}
	}
	end_run(reader, chunk, &run_start);
	if (reader->held_bytes > MOST_HELD_BYTES) {
		reader->file->has_samples = true;
		release_until(reader, UINT64_MAX);
	}
}

/* Reads one more chunk of the records, or finds that they have ended. */
static struct op_error *read_chunk(struct op_perf_reader *reader)
{
	struct op_perf_file *file = reader->file;
	struct chunk *chunk = chunk_with_room(reader, &reader->plain);
	ssize_t got = TEMP_FAILURE_RETRY(read(reader->fd, chunk->bytes + chunk->used,
					      OP_MIN(CHUNK_SIZE - chunk->used, reader->left)));

	if (got < 0)
		return op_fail_errno("cannot read it");
	chunk->used += (size_t)got;
	reader->left -= reader->left == UINT64_MAX ? 0 : (uint64_t)got;
	file->bytes_read += (uint64_t)got;
	parse_chunk(reader, chunk);
	reader->has_ended = !got || file->is_cut_short || reader->failure;
	if (reader->has_ended) {
		file->is_cut_short |= (reader->left && reader->left != UINT64_MAX) ||
				      chunk->parsed != chunk->used || reader->lacks_features;
		release_until(reader, UINT64_MAX);
	}
	struct op_error *failure = reader->failure;

	reader->failure = NULL;
	return failure;
}

/* Reads the section that the next offset and size in `table` describe. */
static struct op_cursor read_section(int fd, struct op_cursor *table, struct op_buffer *bytes)
{
	uint64_t offset = op_take_u64(table), size = op_take_u64(table);
	struct stat info;

	if (table->overrun || size > MOST_HEADER_BYTES || fstat(fd, &info) ||
	    size > (uint64_t)info.st_size)
		return (struct op_cursor){ .overrun = true };
	OP_RESERVE(*bytes, size + 1);
	return op_read_at(fd, bytes->at, size, offset) ? op_cursor_over(bytes->at, size)
						       : (struct op_cursor){ .overrun = true };
}

static struct op_error *read_events(int fd, struct op_cursor *in, struct op_perf_header *header)
{
	OP_AUTO_FREE struct op_buffer table = { 0 };
	OP_AUTO_FREE struct op_buffer ids = { 0 };
	uint64_t entry_size = op_take_u64(in);

	for (struct op_cursor entries = read_section(fd, in, &table); entries.left;) {
		struct op_cursor entry = op_take_part(&entries, entry_size);
		struct op_cursor attr = op_take_part(&entry, entry_size - 16);

		OP_TRY(op_perf_header_add_event(header, attr, read_section(fd, &entry, &ids)));
	}
	return NULL;
}

/* A table of sections follows the data, with an entry for each bit that is set in the header. */
static bool read_features(int fd, struct op_cursor bits, uint64_t table_offset,
			  struct op_perf_header *header)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	uint64_t set = op_take_u64(&bits);
	uint8_t entry[16];

	for (unsigned feature = 0; feature < 64; feature++) {
		struct op_cursor place = op_cursor_over(entry, sizeof entry);

		if (!(set >> feature & 1))
			continue;
		if (!op_read_at(fd, entry, sizeof entry, table_offset))
			return false;
		op_perf_header_add_feature(header, feature, read_section(fd, &place, &bytes));
		table_offset += sizeof entry;
	}
	return true;
}

static struct op_error *read_file_header(struct op_perf_reader *reader, int fd)
{
	uint8_t bytes[FILE_HEADER_SIZE];
	struct op_cursor in = op_cursor_from(op_cursor_over(bytes, sizeof bytes), PIPE_HEADER_SIZE);

	if (!op_read_at(fd, bytes, sizeof bytes, 0))
		return op_fail("its header is cut short");
	OP_TRY(read_events(fd, &in, reader->header));
	uint64_t offset = op_take_u64(&in), size = op_take_u64(&in);

	op_take(&in, 16); /* This skips a section that perf no longer uses. */
	reader->file->was_killed = !size;
	bool has_features = !size || read_features(fd, in, offset + size, reader->header);

	if (reader->header->is_in_pieces)
		return op_remedy(op_fail("it is a part of a recording made with --threads"),
				 "join the parts first: perf inject -i DIRECTORY -o perf.data");
	if (lseek(fd, (off_t)offset, SEEK_SET) < 0)
		return op_fail("its header is damaged");
	reader->fd = fd;
	reader->left = size ? size : UINT64_MAX;
	reader->lacks_features = !has_features;
	return NULL;
}

/*
 * A file's header points to sections at its end, and a pipe cannot seek. So a whole file that comes
 * through a pipe is first read into memory.
 */
static struct op_error *read_spooled(struct op_perf_reader *reader, int fd, const uint8_t *start)
{
	int copy = reader->spooled = op_memory_file(start, PIPE_HEADER_SIZE);
	OP_AUTO_FREE uint8_t *chunk = op_alloc(CHUNK_SIZE, 1);
	uint64_t total = 0;

	for (ssize_t got; (got = read(fd, chunk, CHUNK_SIZE)); total += (uint64_t)got)
		if (got < 0 || total > MOST_HELD_BYTES || !op_write_all(copy, chunk, (size_t)got))
			return op_remedy(
				op_fail("a whole file in a pipe must fit in 2 GB of memory"),
				"give the file's name instead");
	return read_file_header(reader, copy);
}

static struct op_error *read_start(struct op_perf_reader *reader, int fd)
{
	uint8_t start[PIPE_HEADER_SIZE] = { 0 };
	struct op_cursor size = op_cursor_over(start + 8, 8);

	for (ssize_t have = 0, got; have < PIPE_HEADER_SIZE; have += got)
		if ((got = read(fd, start + have, sizeof start - (size_t)have)) <= 0)
			return op_remedy(got ? op_fail_errno("cannot read it")
					     : op_fail(have ? "it is too short for a perf recording"
							    : "it is empty"),
					 NOT_PERF_DATA);
	if (!memcmp(start, "2ELIFREP", 8))
		return op_remedy(op_fail("it was recorded on a big-endian machine"),
				 "only little-endian recordings can be imported");
	if (memcmp(start, "PERFILE2", 8) != 0)
		return op_remedy(op_fail("it is not a perf recording"), NOT_PERF_DATA);
	reader->header->is_piped = op_take_u64(&size) == PIPE_HEADER_SIZE;
	if (reader->header->is_piped)
		return NULL;
	return lseek(fd, 0, SEEK_CUR) < 0 ? read_spooled(reader, fd, start)
					  : read_file_header(reader, fd);
}

static struct op_error *read_some(struct op_record_source *source, const struct op_sink *sink)
{
	struct op_perf_file *file = (struct op_perf_file *)source;
	struct op_perf_reader *reader = file->reader;

	reader->sink = sink;
	release_until(reader, 0);
	struct op_error *err = reader->has_ended ? NULL : read_chunk(reader);

	file->damaged_records = reader->order.damaged;
	source->is_over = reader->has_ended;
	if (source->is_over)
		op_perf_fixups_finish(&reader->fixups, sink);
	return err;
}

struct op_error *op_perf_file_open(struct op_perf_file *file, int fd)
{
	struct op_perf_reader *reader = OP_NEW(struct op_perf_reader);

	*reader = (struct op_perf_reader){ &file->header, file, fd, .spooled = -1,
					   .left = UINT64_MAX };
	*file = (struct op_perf_file){ .source.read = read_some, .reader = reader };
	OP_TRY(read_start(reader, fd));
	while (!reader->has_begun && !reader->has_ended)
		OP_TRY(read_chunk(reader));
	file->source.is_over = !file->has_samples;
	return NULL;
}

void op_perf_file_close(struct op_perf_file *file)
{
	struct op_perf_reader *reader = file->reader;

	if (!reader)
		return;
	op_order_deinit(&reader->order);
	op_perf_fixups_deinit(&reader->fixups);
	release_chunk(reader->plain);
	release_chunk(reader->decompressed);
	ZSTD_freeDStream(reader->zstd);
	op_close_at(&reader->spooled);
	free(reader);
	op_perf_header_deinit(&file->header);
}
