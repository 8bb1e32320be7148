#include "libpmu/perfdata/perf_header.h"

#include "libpmu/events/names.h"

#include <stdio.h>

#define MOST_EVENTS_WITH_DUMMIES 256
#define MISC_BUILD_ID_SIZE (1 << 15)

/* These numbers are from perf's file format, which no installed header describes. */
enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOST,
	FEATURE_RELEASE,
	FEATURE_ARCH = 6,
	FEATURE_CPU_COUNT,
	FEATURE_CPU_MODEL,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_DIRECTORY = 24,
	FEATURE_CLOCK = 29
};
enum {
	RECORD_ATTR = 64,
	RECORD_EVENT_TYPE,
	RECORD_BUILD_ID = 67,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80
};
enum { UPDATE_NAME = 2 };

static void rename_event(struct op_perf_event *event, const char *name)
{
	if (!event || !*name)
		return;
	free(event->name);
	event->name = op_strdup(name);
}

struct op_error *op_perf_header_add_event(struct op_perf_header *header, struct op_cursor attr,
					  struct op_cursor ids)
{
	if (attr.left < PERF_ATTR_SIZE_VER0)
		return op_fail("an event's description is cut short");
	struct op_perf_event *event = OP_NEW(struct op_perf_event);

	OP_PUSH(header->events, event);
	op_take_into(&attr, &event->attr, OP_MIN(attr.left, sizeof event->attr));
	event->is_dummy =
		event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
	if (header->events.len > MOST_EVENTS_WITH_DUMMIES ||
	    (!event->is_dummy && header->sampled_events == OP_MOST_EVENTS))
		return op_remedy(op_fail("it has more than %d events", OP_MOST_EVENTS),
				 "record fewer at a time");
	event->layout = op_layout_of(&event->attr, event->is_dummy ? 0 : header->sampled_events++);
	event->name = op_generic_event_name(event->attr.type, event->attr.config);
	if (!event->name)
		event->name = op_format(event->attr.type == PERF_TYPE_RAW ? "r%llx" : "event-%llx",
					event->attr.config);
	if (header->events.len == 1)
		header->stream = (struct op_stream){ .first = event->layout, .cpu = OP_NO_CPU };
	while (ids.left >= 8)
		op_map_put(&header->event_by_id, op_take_u64(&ids), event);
	for (size_t i = 0; header->events.len > 1 && i < header->event_by_id.cap; i++) {
		struct op_map_slot *slot = &header->event_by_id.slots[i];

		if (slot->value)
			op_map_put(&header->stream.layout_by_id, slot->key,
				   &((struct op_perf_event *)slot->value)->layout);
	}
	return NULL;
}

static const char *take_string(struct op_cursor *in)
{
	struct op_cursor padded = op_take_part(in, op_take_u32(in));

	return op_take_cstring(&padded);
}

static void take_build_id(struct op_perf_header *header, struct op_cursor record)
{
	struct op_perf_build_id id;

	op_take(&record, 4);
	uint16_t misc = op_take_u16(&record), mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	op_take(&record, 6); /* the record's size, and a PID */
	op_take_into(&record, id.bytes, sizeof id.bytes);
	uint8_t size = (uint8_t)op_take_u32(&record);
	const char *path = op_take_cstring(&record);

	id.size = misc & MISC_BUILD_ID_SIZE && size < sizeof id.bytes ? size : sizeof id.bytes;
	if (record.overrun || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return;
	id.path = op_strdup(path);
	OP_PUSH(header->build_ids, id);
}

static void take_event_names(struct op_perf_header *header, struct op_cursor in)
{
	uint32_t count = op_take_u32(&in), attr_size = op_take_u32(&in);

	for (size_t i = 0; i < count && i < header->events.len; i++) {
		op_take(&in, attr_size);
		uint64_t id_count = op_take_u32(&in);
		const char *name = take_string(&in);
		struct op_cursor ids = op_take_part(&in, 8 * id_count);
		struct op_perf_event *event = op_map_get(&header->event_by_id, op_take_u64(&ids));

		rename_event(event ? event : header->events.at[i], name);
	}
}

void op_perf_header_add_feature(struct op_perf_header *header, uint64_t feature,
				struct op_cursor in)
{
	struct op_machine *machine = &header->machine;

	switch (feature) {
	case FEATURE_BUILD_ID:
		while (in.left)
			take_build_id(header, op_take_record(&in));
		break;
	case FEATURE_HOST:
		snprintf(machine->host, sizeof machine->host, "%s", take_string(&in));
		break;
	case FEATURE_RELEASE:
		snprintf(machine->kernel_release, sizeof machine->kernel_release, "%s",
			 take_string(&in));
		break;
	case FEATURE_ARCH:
		snprintf(machine->arch, sizeof machine->arch, "%s", take_string(&in));
		break;
	case FEATURE_CPU_MODEL:
		snprintf(machine->cpu_model, sizeof machine->cpu_model, "%s", take_string(&in));
		break;
	case FEATURE_CPU_COUNT:
		op_take(&in, 4); /* The count of present CPUs comes before that of online ones. */
		machine->cpu_count = op_take_u32(&in) % (OP_MOST_CPUS + 1);
		break;
	case FEATURE_EVENT_NAMES:
		take_event_names(header, in);
		break;
	case FEATURE_DIRECTORY:
		header->is_in_pieces |= in.left > 0 && !header->is_piped;
		break;
	case FEATURE_CLOCK:
		/* After a version and the clock's ID comes one moment, as read on both clocks. */
		op_take(&in, 8);
		header->wall_offset_ns = op_take_u64(&in);
		header->wall_offset_ns -= op_take_u64(&in);
		break;
	default:
		break;
	}
}

struct op_error *op_perf_header_add_record(struct op_perf_header *header, struct op_cursor record)
{
	struct op_cursor in = record;
	uint32_t type = (uint32_t)op_take_u64(&in);
	struct op_cursor after_type = op_cursor_from(in, 4), attr;
	uint64_t number = type == RECORD_ATTR ? op_take_u32(&after_type) : op_take_u64(&in);

	switch (type) {
	case RECORD_ATTR:
		attr = op_take_part(&in, number);
		return op_perf_header_add_event(header, attr, in);
	case RECORD_EVENT_TYPE:
		OP_EACH (event, header->events)
			if ((*event)->attr.type == PERF_TYPE_TRACEPOINT &&
			    (*event)->attr.config == number)
				rename_event(*event, op_take_cstring(&(struct op_cursor){
							     in.at, in.left, false }));
		break;
	case RECORD_BUILD_ID:
		take_build_id(header, record);
		break;
	case RECORD_EVENT_UPDATE:
		if (number == UPDATE_NAME) {
			struct op_perf_event *event =
				op_map_get(&header->event_by_id, op_take_u64(&in));

			rename_event(event, op_take_cstring(&in));
		}
		break;
	case RECORD_FEATURE:
		op_perf_header_add_feature(header, number, in);
		break;
	default:
		break;
	}
	return NULL;
}

void op_perf_header_deinit(struct op_perf_header *header)
{
	OP_EACH (event, header->events) {
		free((*event)->name);
		free(*event);
	}
	OP_EACH (id, header->build_ids)
		free(id->path);
	free(header->events.at);
	free(header->build_ids.at);
	free(header->event_by_id.slots);
	free(header->stream.layout_by_id.slots);
}
