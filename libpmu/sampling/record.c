#include "libpmu/sampling/record.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* The oldest supported kernel's headers lack these four. */
#define MISC_MMAP_BUILD_ID (1 << 14)
#define BRANCH_HW_INDEX (1ULL << 17)
#define BRANCH_COUNTERS (1ULL << 19)
#define SAMPLE_WEIGHT_STRUCT (1ULL << 24)
#define ID_FIELDS                                                                                  \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)
#define PAYLOAD_FIELDS                                                                             \
	(PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK |   \
	 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define HARDWARE_WORDS (PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR)

struct op_layout op_layout_of(const struct perf_event_attr *attr, uint32_t event)
{
	return (struct op_layout){
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.user_regs_mask = attr->sample_regs_user,
		.period = attr->freq || !attr->sample_period ? 1 : attr->sample_period,
		.event = event,
		.sample_id_all = attr->sample_id_all,
	};
}

/* Each bit of `fields` stands for one 64-bit word of a record. */
static uint64_t words_in(uint64_t fields)
{
	return (uint64_t)__builtin_popcountll(fields);
}

static struct op_cursor take_words(struct op_cursor *in, uint64_t count, uint64_t words_each)
{
	return op_take_part(in, count > in->left ? UINT64_MAX : count * words_each * 8);
}

static struct op_cursor take_counts(struct op_cursor *in, uint64_t format)
{
	uint64_t times = words_in(
		format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	uint64_t each = 1 + words_in(format & (PERF_FORMAT_ID | OP_FORMAT_LOST));

	if (!(format & PERF_FORMAT_GROUP))
		return take_words(in, 1, times + each);
	uint64_t members = op_take_u64(in);

	take_words(in, times, 1);
	return take_words(in, members, each);
}

/* Takes the fields of a sample that vary in size. */
static void take_payload(struct op_cursor *in, const struct op_layout *layout,
			 struct op_sample *sample)
{
	uint64_t type = layout->sample_type;

	if (type & PERF_SAMPLE_READ)
		sample->counts = take_counts(in, layout->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->chain = take_words(in, op_take_u64(in), 1);
	if (type & PERF_SAMPLE_RAW)
		sample->raw = op_take_part(in, op_take_u32(in));
	if (type & PERF_SAMPLE_BRANCH_STACK) {
		uint64_t branches = op_take_u64(in);

		take_words(in, !!(layout->branch_sample_type & BRANCH_HW_INDEX), 1);
		sample->branches = take_words(in, branches, 3);
		take_words(in, layout->branch_sample_type & BRANCH_COUNTERS ? branches : 0, 1);
	}
	if (type & PERF_SAMPLE_REGS_USER) {
		uint64_t abi = op_take_u64(in);

		sample->user_is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
		sample->user_regs = take_words(in, abi ? words_in(layout->user_regs_mask) : 0, 1);
	}
	if (type & PERF_SAMPLE_STACK_USER) {
		sample->stack_field = in->at;
		struct op_cursor room = op_take_part(in, op_take_u64(in));
		uint64_t filled = room.left ? op_take_u64(in) : 0;

		sample->user_stack = op_cursor_over(room.at, OP_MIN(filled, room.left));
		sample->stack_field_end = in->at;
	}
}

static inline void take_id_fields(struct op_cursor *in, uint64_t type, struct op_record *record)
{
	if (type & PERF_SAMPLE_TID) {
		record->pid = op_take_u32(in);
		record->tid = op_take_u32(in);
	}
	if (type & PERF_SAMPLE_TIME)
		record->time_ns = op_take_u64(in);
	if (type & PERF_SAMPLE_ADDR) /* Only a sample has this field. */
		record->sample.data_address = op_take_u64(in);
	if (type & PERF_SAMPLE_ID)
		op_take(in, 8);
	if (type & PERF_SAMPLE_STREAM_ID)
		op_take(in, 8);
	if (type & PERF_SAMPLE_CPU)
		record->cpu = (uint32_t)op_take_u64(in);
}

static bool decode_sample(struct op_cursor in, struct op_record *record)
{
	const struct op_layout *layout = record->layout;
	struct op_sample *sample = &record->sample;
	uint64_t type = layout->sample_type;

	if (type & PERF_SAMPLE_IDENTIFIER)
		op_take(&in, 8);
	sample->address = type & PERF_SAMPLE_IP ? op_take_u64(&in) : 0;
	sample->data_address = 0;
	take_id_fields(&in, type, record);
	sample->weight = type & PERF_SAMPLE_PERIOD ? op_take_u64(&in) : layout->period;
	sample->cgroup_id = 0;
	sample->chain = sample->user_regs = sample->user_stack = sample->counts = sample->raw =
		sample->branches = (struct op_cursor){ 0 };
	sample->stack_field = NULL;
	sample->user_is_32_bit = false;
	if (type & PAYLOAD_FIELDS) {
		struct op_cursor payload = in; /* A copy lets `in` stay in registers. */

		take_payload(&payload, layout, sample);
		in = payload;
	}
	sample->latency =
		type & (PERF_SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT) ? (uint32_t)op_take_u64(&in) : 0;
	sample->data_source = type & PERF_SAMPLE_DATA_SRC ? op_take_u64(&in) : 0;
	if ((type & (OP_SAMPLE_CGROUP | PERF_SAMPLE_REGS_INTR)) == OP_SAMPLE_CGROUP) {
		if (type & HARDWARE_WORDS)
			op_take(&in, 8 * words_in(type & HARDWARE_WORDS));
		sample->cgroup_id = op_take_u64(&in);
	}
	sample->attachment = op_cursor_over(in.at, layout->has_attachments ? in.left : 0);
	return !in.overrun;
}

static void decode_mmap(struct op_cursor *in, struct op_record *record)
{
	struct op_mmap *map = &record->mmap;

	*map = (struct op_mmap){ .executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA) };
	record->pid = op_take_u32(in);
	record->tid = op_take_u32(in);
	map->start = op_take_u64(in);
	map->size = op_take_u64(in);
	map->file_offset = op_take_u64(in);
	if (record->type == PERF_RECORD_MMAP2) {
		struct op_cursor file = op_take_part(in, 24);

		if (record->misc & MISC_MMAP_BUILD_ID) {
			uint8_t size = (uint8_t)op_take_u32(&file);

			map->build_id = op_take_part(&file, size);
		} else {
			uint32_t major_number = op_take_u32(&file),
				 minor_number = op_take_u32(&file);

			map->device = makedev(major_number, minor_number);
			map->inode = op_take_u64(&file);
			map->generation = op_take_u64(&file);
		}
		op_take(in, 8); /* protection and flags */
	}
	map->path = op_take_cstring(in);
}

static void decode_body(struct op_cursor *in, struct op_record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		decode_mmap(in, record);
		break;
	case PERF_RECORD_COMM:
		record->pid = op_take_u32(in);
		record->tid = op_take_u32(in);
		record->comm = op_take_cstring(in);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->pid = op_take_u32(in);
		record->parent.pid = op_take_u32(in);
		record->tid = op_take_u32(in);
		record->parent.tid = op_take_u32(in);
		break;
	case PERF_RECORD_LOST:
		op_take(in, 8); /* the event's ID */
		record->lost = op_take_u64(in);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		record->lost = op_take_u64(in);
		break;
	case PERF_RECORD_KSYMBOL:
		record->ksymbol.start = op_take_u64(in);
		record->ksymbol.size = op_take_u32(in);
		op_take(in, 2); /* the kind of symbol */
		record->ksymbol.removed = op_take_u16(in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
		record->ksymbol.name = op_take_cstring(in);
		break;
	case OP_RECORD_CGROUP:
		record->cgroup.id = op_take_u64(in);
		record->cgroup.path = op_take_cstring(in);
		break;
	default:
		break;
	}
}

/*
 * Finds a record's layout by its event's ID. All events of a stream keep the ID in the same place,
 * so the first layout says where it is. Returns NULL for a sample with an unknown ID.
 */
static const struct op_layout *find_layout(const struct op_stream *stream, uint32_t record_type,
					   struct op_cursor body)
{
	uint64_t type = stream->first.sample_type, offset;

	if (!(type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)))
		return &stream->first;
	if (type & PERF_SAMPLE_IDENTIFIER)
		offset = record_type == PERF_RECORD_SAMPLE ? 0 : body.left - 8;
	else if (record_type == PERF_RECORD_SAMPLE)
		offset = 8 * words_in(type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					      PERF_SAMPLE_ADDR));
	else
		offset = body.left - 8 -
			 8 * words_in(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
	body = op_cursor_from(body, offset);

	const struct op_layout *layout = op_map_get(&stream->layout_by_id, op_take_u64(&body));

	return layout || record_type == PERF_RECORD_SAMPLE ? layout : &stream->first;
}

bool op_decode_record(const struct op_stream *stream, struct op_cursor bytes,
		      struct op_record *record)
{
	record->type = op_take_u32(&bytes);
	record->misc = op_take_u16(&bytes);
	op_take(&bytes, 2);
	record->time_ns = record->pid = record->tid = 0;
	record->cpu = stream->cpu;
	record->layout = stream->layout_by_id.len ? find_layout(stream, record->type, bytes)
						  : &stream->first;
	if (!record->layout)
		return false;
	if (record->type == PERF_RECORD_SAMPLE)
		return decode_sample(bytes, record);

	uint64_t trailer =
		record->layout->sample_id_all ? record->layout->sample_type & ID_FIELDS : 0;
	struct op_cursor rest = bytes;
	struct op_cursor body = op_take_part(&rest, rest.left - 8 * words_in(trailer));

	take_id_fields(&rest, trailer, record);
	decode_body(&body, record);
	return !body.overrun;
}
