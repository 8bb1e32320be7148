#include "librecord/process/perf_map.h"

#include "librecord/process/map_lines.h"
#include "libutil/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FILE_TIME_STEP_NS (10 * OP_MS) /* A file's timestamps may lag this far behind. */
/* A map that has not changed for this long is not half written. */
#define SETTLE_NS (200 * OP_MS)
#define MOST_BYTES_IN_MEMORY (64 * OP_MIB)
#define MOST_MAP_BYTES (256 * OP_MIB) /* A log takes no more than this. */
#define STEP_BYTES (64 * OP_KIB)
#define TAIL_SIZE 512
/* After the whole map has been read, the next such reading waits this many times what it cost. */
#define PAUSE_IF_APPENDED 500
#define PAUSE_IF_REWRITTEN 100
#define PAUSE_FOR_REPORT 2

struct op_perf_map {
	op_map_piece_handler *handle;
	void *context;
	struct stat seen; /* The state of the file at the last poll. */

	uint64_t size;	      /* How many bytes have been read. */
	XXH3_state_t *digest; /* The hash of those bytes. */
	uint64_t tail_hash;   /* The hash of the last TAIL_SIZE of them, for a quick check. */
	bool is_rewritten;
	struct op_map_lines lines; /* It is empty unless `is_rewritten`. */

	/* The file may differ from what was read, though it did not at `verified_ns`. */
	bool needs_check;
	uint64_t verified_ns;
	uint64_t checked_ns,
		check_cost_ns; /* When it was last read whole, and the CPU time taken. */
	/*
	 * If the last reading may have caught the JIT in the middle of a line, the start of the
	 * time that it covered; otherwise 0. The next lines are dated back to then, so that a
	 * garbled line conflicts with its correction and names nothing.
	 */
	uint64_t torn_since_ns;
	/* Times just before the present version of the map, and the one before it, were written. */
	uint64_t version_ns, previous_version_ns;
};

/* One poll of a map that needs a check. */
struct poll {
	struct op_perf_map *map;
	int fd;
	uint64_t size;
	uint64_t polled_ns, now_ns;
	uint64_t written_ns, latest_ns; /* The last write came between these two times. */
};

static XXH3_state_t *new_digest(void)
{
	XXH3_state_t *digest = XXH3_createState();

	if (!digest)
		op_out_of_memory();
	XXH3_64bits_reset(digest);
	return digest;
}

struct op_perf_map *op_perf_map_new(op_map_piece_handler *handle, void *context)
{
	struct op_perf_map *map = OP_NEW(struct op_perf_map);

	*map = (struct op_perf_map){ handle, context, .digest = new_digest(),
				     .tail_hash = op_hash_bytes("", 0) };
	return map;
}

void op_perf_map_free(struct op_perf_map *map)
{
	if (!map)
		return;
	XXH3_freeState(map->digest);
	op_map_lines_deinit(&map->lines);
	free(map);
}

/* Reads up to TAIL_SIZE bytes that end at `end`, and returns how many. */
static size_t read_tail(int fd, uint64_t end, uint8_t *tail)
{
	size_t size = OP_MIN(end, TAIL_SIZE);

	return op_read_at(fd, tail, size, end - size) ? size : 0;
}

static bool has_same_tail(const struct poll *poll)
{
	uint8_t tail[TAIL_SIZE];

	return poll->size >= poll->map->size &&
	       op_hash_bytes(tail, read_tail(poll->fd, poll->map->size, tail)) ==
		       poll->map->tail_hash;
}

static void digest_range(XXH3_state_t *digest, int fd, uint64_t offset, uint64_t size)
{
	uint8_t bytes[STEP_BYTES];

	for (uint64_t step; size; offset += step, size -= step) {
		step = OP_MIN(size, sizeof bytes);
		if (!op_read_at(fd, bytes, step, offset))
			return;
		XXH3_64bits_update(digest, bytes, step);
	}
}

/* Tells whether the file still starts with all that has been read. */
static bool has_same_start(const struct poll *poll)
{
	if (!has_same_tail(poll))
		return false;
	XXH3_state_t *digest = new_digest();

	digest_range(digest, poll->fd, 0, poll->map->size);
	bool is_same = XXH3_64bits_digest(digest) == XXH3_64bits_digest(poll->map->digest);

	XXH3_freeState(digest);
	return is_same;
}

/*
 * Logs the bytes that have been appended since `earliest_ns`. The last line was written at the
 * file's mtime, so it gets a piece of its own with a narrower range of times.
 */
static void log_appended(const struct poll *poll, uint64_t earliest_ns)
{
	struct op_perf_map *map = poll->map;
	uint64_t size = poll->size - map->size;
	OP_AUTO_FREE uint8_t *bytes =
		size && size <= MOST_BYTES_IN_MEMORY ? op_resize(NULL, size, 1) : NULL;
	uint8_t tail[TAIL_SIZE];

	if (!size || (bytes && !op_read_at(poll->fd, bytes, size, map->size)))
		return;
	/*
	 * The store reads a piece later, when the JIT may have rewritten the file, so it gets a
	 * copy.
	 */
	OP_AUTO_CLOSE int copy = bytes ? op_memory_file(bytes, size) : -1;
	size_t tail_size = read_tail(poll->fd, poll->size, tail);
	const uint8_t *line_end = tail_size > 1 ? memrchr(tail, '\n', tail_size - 1) : NULL;
	uint64_t last_line =
		OP_MIN(size, tail_size - (line_end ? (uint64_t)(line_end - tail) + 1 : 0));
	struct op_map_piece piece = { copy < 0 ? poll->fd : copy,
				      copy < 0 ? map->size : 0,
				      size - last_line,
				      !map->size,
				      earliest_ns,
				      poll->latest_ns };

	digest_range(map->digest, piece.fd, piece.offset, size);
	if (piece.size)
		map->handle(map->context, &piece);
	piece.restarts &= !piece.size;
	piece.offset += piece.size;
	piece.size = last_line;
	/* The last line of a whole map that has been written again may have changed earlier. */
	if (earliest_ns == poll->polled_ns)
		piece.earliest_ns = OP_MAX(poll->written_ns, earliest_ns);
	map->handle(map->context, &piece);
	map->size = poll->size;
	map->tail_hash = op_hash_bytes(tail, tail_size);
}

/*
 * HotSpot, whose numbers have 16 digits after "0x", writes a snapshot of its code when it is asked
 * to. A line that has changed may have done so at any time since the previous snapshot. Other JITs
 * announce code as they make it.
 */
static bool is_snapshot(const struct op_buffer *text)
{
	return text->len > 38 && !memcmp(text->at, "0x", 2) && !memcmp(text->at + 18, " 0x", 3) &&
	       text->at[37] == ' ';
}

/* Logs the lines that the log lacks. Returns false if the file has shrunk during the poll. */
static bool log_rewritten(const struct poll *poll, uint64_t earliest_ns)
{
	struct op_perf_map *map = poll->map;
	OP_AUTO_FREE struct op_buffer text = { 0 };
	OP_AUTO_FREE struct op_buffer needed = { 0 };

	OP_RESERVE(text, poll->size + 1);
	text.len = poll->size;
	if (!op_read_at(poll->fd, text.at, text.len, 0))
		return false;
	size_t tail_size = OP_MIN(text.len, TAIL_SIZE);

	map->size = text.len;
	map->tail_hash = op_hash_bytes(text.at + text.len - tail_size, tail_size);
	XXH3_64bits_reset(map->digest);
	XXH3_64bits_update(map->digest, text.at, text.len);
	if (is_snapshot(&text))
		earliest_ns = OP_MIN(earliest_ns, map->previous_version_ns);
	op_map_lines_take(&map->lines, &text, &needed);
	if (!needed.len)
		return true;
	OP_AUTO_CLOSE int copy = op_memory_file(needed.at, needed.len);

	map->handle(map->context, &(struct op_map_piece){ copy, 0, needed.len, true, earliest_ns,
							  poll->latest_ns });
	return true;
}

/* Reads the whole map, and logs whatever differs from the last reading. */
static void check(const struct poll *poll, bool is_settled)
{
	struct op_perf_map *map = poll->map;
	uint64_t earliest_ns = map->torn_since_ns ? map->torn_since_ns : map->verified_ns;
	bool continues = has_same_start(poll), differs = !continues || poll->size > map->size;

	if (!continues) {
		map->previous_version_ns = map->version_ns;
		map->is_rewritten = true;
	}
	if (!continues || (!map->size && !map->is_rewritten))
		map->version_ns = map->verified_ns;
	if (map->is_rewritten && poll->size > MOST_BYTES_IN_MEMORY) {
		op_map_lines_deinit(&map->lines);
		XXH3_64bits_reset(map->digest);
		map->is_rewritten = false;
		map->size = 0;
		log_appended(poll, earliest_ns);
	} else if (!map->is_rewritten) {
		log_appended(poll, poll->polled_ns);
	} else if (differs && !log_rewritten(poll, earliest_ns)) {
		return;
	}
	if (differs || is_settled)
		map->torn_since_ns = is_settled || !map->is_rewritten ? 0 : map->verified_ns;
	map->verified_ns = poll->now_ns;
	/* A write within the same tick of the file system's clock would leave no other sign. */
	map->needs_check = !is_settled || map->size != poll->size;
}

static bool may_put_off(const struct poll *poll, enum op_poll_urgency urgency)
{
	const struct op_perf_map *map = poll->map;
	uint64_t pause = urgency == OP_POLL_LAST	 ? 0
			 : urgency == OP_POLL_FOR_REPORT ? PAUSE_FOR_REPORT
			 : map->is_rewritten		 ? PAUSE_IF_REWRITTEN
							 : PAUSE_IF_APPENDED;

	return poll->now_ns < map->checked_ns + pause * map->check_cost_ns &&
	       (map->is_rewritten || has_same_tail(poll));
}

void op_perf_map_poll(struct op_perf_map *map, int fd, uint64_t polled_ns,
		      enum op_poll_urgency urgency)
{
	struct poll poll = { map, fd, .polled_ns = polled_ns };
	struct stat info;

	if (fstat(fd, &info) || op_is_sparse(&info))
		return;
	bool has_changed = !op_same_file_state(&info, &map->seen);

	if (!map->needs_check)
		map->verified_ns = polled_ns;
	map->needs_check |= has_changed;
	map->seen = info;
	if (!map->needs_check)
		return;
	poll.now_ns = op_now_ns();
	/* One byte too many makes the log fail, rather than lack lines unnoticed. */
	poll.size = OP_MIN((uint64_t)info.st_size, MOST_MAP_BYTES + 1);
	poll.written_ns = op_timespec_ns(info.st_mtim) - op_wall_offset_ns();
	bool is_settled = !has_changed && op_distance(poll.now_ns, poll.written_ns) > SETTLE_NS;

	/*
	 * A file that is renamed into place was written before it appeared. An mtime may be false.
	 */
	if (poll.written_ns > poll.now_ns ||
	    poll.written_ns + FILE_TIME_STEP_NS < (has_changed ? polled_ns : map->verified_ns))
		poll.written_ns = poll.now_ns;
	poll.latest_ns = OP_MIN(poll.written_ns + FILE_TIME_STEP_NS, poll.now_ns);
	if (has_changed)
		map->handle(map->context,
			    &(struct op_map_piece){ .fd = -1, .earliest_ns = polled_ns });
	if (!may_put_off(&poll, urgency)) {
		uint64_t cpu_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);

		check(&poll, is_settled);
		map->check_cost_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		map->checked_ns = op_now_ns();
	} else if (!map->is_rewritten) {
		log_appended(&poll, polled_ns);
	}
}
