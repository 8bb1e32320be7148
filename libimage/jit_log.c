#include "libimage/jit_log.h"

#include "libutil/map_text.h"
#include "libutil/text.h"

#define DUMP_MAGIC 0x4a695444
#define DUMP_USES_CPU_COUNTER 1
#define MOST_CANDIDATES 50000
enum { DUMP_LOAD, DUMP_MOVE, DUMP_DEBUG_INFO };

struct arrival {
	uint64_t start, earliest_ns, latest_ns;
};

/* One followed file, put together from its pieces. */
struct stream {
	struct op_buffer bytes;
	OP_VEC(struct arrival) arrivals;
	bool is_untimed;
};

static void add_function(struct op_jit_log *log, const struct stream *stream, uint64_t last_byte,
			 struct op_jit_function function)
{
	const struct arrival *arrival =
		&stream->arrivals.at[OP_COUNT_UP_TO(stream->arrivals, last_byte) - 1];

	if (!function.is_timed) {
		function.earliest_ns = arrival->earliest_ns;
		function.latest_ns = arrival->latest_ns;
	}
	function.arrival = (uint32_t)log->functions.len;
	if (function.start < function.end && *function.name)
		OP_PUSH(log->functions, function);
}

static void parse_map(struct op_jit_log *log, struct stream *stream)
{
	struct op_map_line line;

	for (size_t offset = 0; op_next_map_line(&stream->bytes, &offset, &line);)
		if (line.name)
			add_function(log, stream, line.end_offset,
				     (struct op_jit_function){
					     line.start, line.start + line.size,
					     .name = op_strings_add(&log->names, line.name) });
		else
			log->damaged += *line.text != '\0';
}

static struct op_jit_function take_move(struct op_cursor *in, const struct op_jit_log *log,
					const struct op_map *by_index)
{
	op_take(in, 24); /* process, thread, a copy of the new address, the old one */
	uint64_t to = op_take_u64(in), size = op_take_u64(in);
	const uint32_t *number = op_map_get(by_index, op_take_u64(in));
	struct op_jit_function moved =
		number ? log->functions.at[*number] : (struct op_jit_function){ .name = "" };

	moved.moved_by += to - moved.start;
	moved.start = to;
	moved.end = to + size;
	return moved;
}

static void parse_dump(struct op_jit_log *log, struct stream *stream)
{
	struct op_cursor in = op_buffer_cursor(&stream->bytes), header = in, lines = { 0 };
	struct op_map by_index = { 0 };
	uint64_t lines_for = 0;
	bool is_dump = op_take_u32(&header) == DUMP_MAGIC;

	op_take(&header, 4); /* version */
	op_take(&in, op_take_u32(&header));
	log->machine = (uint16_t)op_take_u32(&header);
	op_take(&header, 16); /* padding, process, time */
	bool is_timed = !(op_take_u64(&header) & DUMP_USES_CPU_COUNTER) && !stream->is_untimed;

	while (is_dump && in.left) {
		uint32_t type = op_take_u32(&in);
		struct op_cursor record = op_take_part(&in, (uint64_t)op_take_u32(&in) - 8);
		struct op_jit_function function = { .name = "" };
		uint64_t time_ns = op_take_u64(&record), index = 0;

		if (type == DUMP_DEBUG_INFO) {
			lines_for = op_take_u64(&record);
			lines = op_cursor_from(record, 8);
		} else if (type == DUMP_LOAD) {
			op_take(&record, 16);
			function.start = op_take_u64(&record);
			function.end = function.start + op_take_u64(&record);
			index = op_take_u64(&record);
			function.name = op_take_cstring(&record);
			function.code = op_cursor_over(
				record.at, OP_MIN(record.left, function.end - function.start));
			function.lines =
				lines_for == function.start ? lines : (struct op_cursor){ 0 };
			lines_for = 0;
		} else if (type == DUMP_MOVE) {
			function = take_move(&record, log, &by_index);
		}
		log->damaged += record.overrun;
		function.is_timed = is_timed;
		function.earliest_ns = function.latest_ns = time_ns;

		size_t number = log->functions.len;

		if (!record.overrun)
			add_function(log, stream, stream->bytes.len - in.left - 1, function);
		if (type == DUMP_LOAD && log->functions.len > number)
			free(op_map_put(
				&by_index, index,
				op_memdup(&(uint32_t){ (uint32_t)number }, sizeof(uint32_t))));
	}
	log->damaged += !is_dump;
	op_map_destroy(&by_index, free);
}

static void finish_stream(struct op_jit_log *log, struct stream *stream, bool is_dump)
{
	if (stream->bytes.len && is_dump)
		parse_dump(log, stream);
	else if (stream->bytes.len)
		parse_map(log, stream);
	if (is_dump) /* its functions point into it */
		OP_PUSH(log->dumps, stream->bytes);
	else
		free(stream->bytes.at);
	free(stream->arrivals.at);
	*stream = (struct stream){ 0 };
}

void op_jit_log_parse(struct op_jit_log *log, struct op_cursor bytes)
{
	struct stream streams[2] = { 0 };

	while (bytes.left) {
		uint8_t flags = op_take_u8(&bytes);
		uint64_t earliest_ns = op_take_u64(&bytes), latest_ns = op_take_u64(&bytes);
		struct op_cursor piece = op_take_part(&bytes, op_take_u32(&bytes));
		struct stream *stream = &streams[flags & OP_JIT_DUMP];

		if (flags & OP_JIT_RESTART)
			finish_stream(log, stream, flags & OP_JIT_DUMP);
		log->last_seen_ns = earliest_ns;
		stream->is_untimed = flags & OP_JIT_UNTIMED;
		OP_PUSH(stream->arrivals, { stream->bytes.len, earliest_ns, latest_ns });
		op_put(&stream->bytes, piece.at, piece.left);
	}
	finish_stream(log, &streams[0], false);
	finish_stream(log, &streams[1], true);
	OP_SORT_BY_KEY(log->functions);
	OP_EACH (function, log->functions) {
		size_t outer = (size_t)(function - log->functions.at);

		while (outer && log->functions.at[outer - 1].end <= function->start)
			outer = log->functions.at[outer - 1].enclosing;
		function->enclosing = outer;
	}
}

void op_jit_log_deinit(struct op_jit_log *log)
{
	OP_EACH (dump, log->dumps)
		free(dump->at);
	free(log->dumps.at);
	free(log->functions.at);
	op_strings_deinit(&log->names);
}

/* What one source, the map or the jitdump, says of an address during one tick. */
struct verdict {
	const struct op_jit_function *settled;	/* the last to have certainly arrived before */
	const struct op_jit_function *arriving; /* one that may have arrived during the tick */
	const struct op_jit_function *later;	/* a map may be written long after the code */
	bool arrivals_differ, later_differ;
};

static void consider(const struct op_jit_function **kept, bool *differ,
		     const struct op_jit_function *function)
{
	*differ |= *kept && strcmp((*kept)->name, function->name) != 0;
	*kept = function;
}

static void weigh(struct verdict *verdict, const struct op_jit_function *function, uint64_t tick_ns)
{
	if (function->latest_ns <= tick_ns) {
		if (!verdict->settled || function->arrival > verdict->settled->arrival)
			verdict->settled = function;
	} else if (function->earliest_ns < tick_ns + OP_JIT_TICK_NS) {
		consider(&verdict->arriving, &verdict->arrivals_differ, function);
	} else if (!function->is_timed) {
		consider(&verdict->later, &verdict->later_differ, function);
	}
}

static const struct op_jit_function *decide(struct verdict *verdict, enum op_unnamed *why)
{
	if (verdict->settled)
		consider(&verdict->arriving, &verdict->arrivals_differ, verdict->settled);
	else if (verdict->later) /* with nothing there before, the map may simply be written late */
		consider(&verdict->arriving, &verdict->arrivals_differ, verdict->later);
	if (verdict->arrivals_differ || (!verdict->settled && verdict->later_differ)) {
		*why = OP_UNNAMED_REUSED;
		return NULL;
	}
	return verdict->arriving;
}

const struct op_jit_function *op_jit_log_find(const struct op_jit_log *log, struct op_place place,
					      enum op_unnamed *why)
{
	uint64_t address = op_jit_address(place),
		 tick_ns = place.base_ns + (place.offset >> OP_JIT_ADDRESS_BITS) * OP_JIT_TICK_NS;
	struct verdict timed = { 0 }, untimed = { 0 };
	size_t candidates = 0;

	*why = OP_UNNAMED_REUSED;
	if (log->is_cut && tick_ns + OP_JIT_TICK_NS > log->last_seen_ns)
		return NULL;
	for (size_t at = OP_COUNT_UP_TO(log->functions, address); at;
	     at = log->functions.at[at - 1].enclosing) {
		const struct op_jit_function *function = &log->functions.at[at - 1];

		if (++candidates > MOST_CANDIDATES)
			return NULL;
		if (address < function->end)
			weigh(function->is_timed ? &timed : &untimed, function, tick_ns);
	}
	*why = OP_UNNAMED_NO_JIT_MAP;
	return timed.settled || timed.arriving ? decide(&timed, why) : decide(&untimed, why);
}

struct op_location op_jit_location(const struct op_jit_function *function, uint64_t address)
{
	struct op_location found = { 0 };
	const char *file = NULL;

	for (struct op_cursor in = function->lines; in.left;) {
		uint64_t from = op_take_u64(&in) + function->moved_by;
		uint32_t line = (uint32_t)op_take_u64(&in); /* and a discriminator */
		const char *name = op_take_cstring(&in);

		file = strcmp(name, "\xff") ? name : file; /* that means "the same again" */
		if (in.overrun || from > address)
			break;
		found = (struct op_location){ line ? file : NULL, line };
	}
	return found;
}
