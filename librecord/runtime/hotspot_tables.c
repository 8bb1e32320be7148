#include "librecord/runtime/hotspot_tables.h"

#include "librecord/capture/proc.h"
#include "libutil/map.h"

#include <stdio.h>

#define MOST_ENTRIES 4096
#define PAGE 4096
#define MOST_PAGES 512

/* Offsets come from the JVM, but the shape of its frames does not, so only these are trusted. */
static const struct version {
	uint32_t major, excluded_bytes;
} versions[] = { { 11, 0 }, { 17, 0 }, { 21, 1 }, { 25, 1 } };

/* The entries of the two tables. They are the same in all those versions. */
struct field_entry {
	uint64_t type, name, type_name, is_static, offset, address;
};

struct type_entry {
	uint64_t name, parent, flags[2], size;
};

#define WANTED(member, ...)                                                                        \
	{                                                                                          \
		offsetof(struct op_hotspot_layout, member), __VA_ARGS__                            \
	}

/* A member may have several rows, as fields have moved. A row without a field asks for a size. */
static const struct wanted {
	size_t offset;
	const char *type, *field;
	bool is_optional;
} wanted[] = {
	WANTED(array_length, "GenericGrowableArray", "_len", false),
	WANTED(array_length, "GrowableArrayBase", "_len", false),
	WANTED(array_data, "GrowableArray<int>", "_data", false),
	WANTED(queue_start, "StubQueue", "_stub_buffer", false),
	WANTED(queue_size, "StubQueue", "_buffer_limit", false),
	WANTED(heap_memory, "CodeHeap", "_memory", false),
	WANTED(heap_map, "CodeHeap", "_segmap", false),
	WANTED(heap_segment_bits, "CodeHeap", "_log2_segment_size", false),
	WANTED(space_low, "VirtualSpace", "_low", false),
	WANTED(space_high, "VirtualSpace", "_high", false),
	WANTED(block_size, "HeapBlock", NULL, false),
	WANTED(blob_size, "CodeBlob", "_size", false),
	WANTED(blob_header_size, "CodeBlob", "_header_size", false),
	WANTED(blob_frame_size, "CodeBlob", "_frame_size", false),
	WANTED(blob_frame_complete, "CodeBlob", "_frame_complete_offset", false),
	WANTED(blob_code, "CodeBlob", "_code_begin", false),
	WANTED(blob_code, "CodeBlob", "_code_offset", false),
	WANTED(blob_mutable, "CodeBlob", "_mutable_data", true),
	WANTED(nmethod_entry, "nmethod", "_verified_entry_point", false),
	WANTED(nmethod_entry, "nmethod", "_verified_entry_offset", false),
	WANTED(nmethod_immutable, "nmethod", "_immutable_data", true),
	WANTED(nmethod_size, "nmethod", NULL, false),
	WANTED(nmethod_method, "CompiledMethod", "_method", false),
	WANTED(nmethod_method, "nmethod", "_method", false),
	WANTED(nmethod_id, "nmethod", "_compile_id", false),
	WANTED(nmethod_original_pc, "nmethod", "_orig_pc_offset", false),
	WANTED(nmethod_stubs, "nmethod", "_stub_offset", false),
	WANTED(nmethod_pcs, "nmethod", "_scopes_pcs_offset", false),
	WANTED(nmethod_pcs_end, "nmethod", "_dependencies_offset", false),
	WANTED(nmethod_pcs_end, "nmethod", "_scopes_data_offset", false),
	WANTED(nmethod_scopes, "CompiledMethod", "_scopes_data_begin", true),
	WANTED(nmethod_metadata, "nmethod", "_metadata_offset", false),
	WANTED(nmethod_metadata, "CodeBlob", "_relocation_size", false),
	WANTED(pc_size, "PcDesc", NULL, false),
	WANTED(pc_offset, "PcDesc", "_pc_offset", false),
	WANTED(pc_scope, "PcDesc", "_scope_decode_offset", false),
	WANTED(method_constant, "Method", "_constMethod", false),
	WANTED(constant_size, "ConstMethod", NULL, false),
	WANTED(constant_words, "ConstMethod", "_constMethod_size", false),
	WANTED(constant_pool, "ConstMethod", "_constants", false),
	WANTED(constant_flags, "ConstMethod", "_flags", false),
	WANTED(constant_flags, "ConstMethod", "_flags._flags", false),
	WANTED(constant_code_size, "ConstMethod", "_code_size", false),
	WANTED(constant_name, "ConstMethod", "_name_index", false),
	WANTED(constant_signature, "ConstMethod", "_signature_index", false),
	WANTED(pool_size, "ConstantPool", NULL, false),
	WANTED(pool_holder, "ConstantPool", "_pool_holder", false),
	WANTED(pool_file, "ConstantPool", "_source_file_name_index", true),
	WANTED(class_file, "InstanceKlass", "_source_file_name_index", true),
	WANTED(class_name, "Klass", "_name", false),
	WANTED(symbol_length, "Symbol", "_length", false),
	WANTED(symbol_body, "Symbol", "_body", false),
};

struct reading {
	uint32_t pid;
	struct op_map pages; /* The names are scattered, so each page of them is read once. */
	struct op_hotspot_layout *layout;
	bool is_found[sizeof(struct op_hotspot_layout)]; /* By the offset of the member. */
};

/* Copies bytes of the process, and leaves zeros for those that cannot be read. */
static void read_bytes(struct reading *reading, uint64_t address, void *bytes, size_t size)
{
	memset(bytes, 0, size);
	for (size_t done = 0, step; done < size; done += step, address += step) {
		uint8_t *page = op_map_get(&reading->pages, address / PAGE);

		if (!page && reading->pages.len == MOST_PAGES)
			return;
		if (!page) {
			op_map_put(&reading->pages, address / PAGE, page = op_alloc(PAGE, 1));
			op_proc_read_memory(reading->pid, address - address % PAGE, page, PAGE);
		}
		step = OP_MIN(size - done, PAGE - address % PAGE);
		memcpy((uint8_t *)bytes + done, page + address % PAGE, step);
	}
}

static uint64_t read_number(struct reading *reading, uint64_t address, size_t size)
{
	uint64_t number = 0;

	read_bytes(reading, address, &number, size);
	return number;
}

struct name {
	char text[40];
};

static struct name read_name(struct reading *reading, uint64_t address)
{
	struct name name = { "" };

	read_bytes(reading, address, name.text, sizeof name.text - 1);
	return name;
}

static void take(struct reading *reading, const char *type, const char *field, uint64_t value)
{
	for (const struct wanted *row = wanted; row < wanted + OP_LEN(wanted); row++) {
		if (strcmp(row->type, type) != 0 || !op_same_text(row->field, field))
			continue;
		*(uint32_t *)((char *)reading->layout + row->offset) = (uint32_t)value;
		reading->is_found[row->offset] = true;
	}
}

/* Returns the JVM's major version, or 0. */
static uint32_t read_fields(struct reading *reading, uint64_t table, uint64_t bias)
{
	struct field_entry entry;
	uint32_t major = 0;

	for (size_t i = 0; i < MOST_ENTRIES; i++) {
		read_bytes(reading, table + i * sizeof entry, &entry, sizeof entry);
		if (!entry.type)
			break;
		struct name type = read_name(reading, entry.type),
			    field = read_name(reading, entry.name);

		if (!(uint32_t)entry.is_static)
			take(reading, type.text, field.text, entry.offset);
		else if (!strcmp(type.text, "CodeCache") && !strcmp(field.text, "_heaps"))
			reading->layout->heaps = entry.address - bias;
		else if (!strcmp(type.text, "AbstractInterpreter") && !strcmp(field.text, "_code"))
			reading->layout->interpreter = entry.address - bias;
		else if (!strcmp(field.text, "_vm_major_version"))
			major = (uint32_t)read_number(reading, entry.address, 4);
	}
	return major;
}

static void read_types(struct reading *reading, uint64_t table)
{
	struct type_entry entry;

	for (size_t i = 0; i < MOST_ENTRIES; i++) {
		read_bytes(reading, table + i * sizeof entry, &entry, sizeof entry);
		if (!entry.name)
			break;
		take(reading, read_name(reading, entry.name).text, NULL, entry.size);
	}
}

enum op_verdict op_hotspot_read_tables(uint32_t pid, uint64_t bias, struct op_build *build)
{
	struct op_hotspot_layout *layout = &build->interpreter.layout.hotspot;
	struct reading reading = { pid, .layout = layout };
	uint32_t major =
		read_fields(&reading, read_number(&reading, bias + build->tables[0], 8), bias);

	read_types(&reading, read_number(&reading, bias + build->tables[1], 8));
	/* The code heap is made after the library's constructors have filled the tables in. */
	bool is_ready =
		major && read_number(&reading, bias + layout->heaps, 8) && layout->nmethod_size;

	op_map_destroy(&reading.pages, free);
	if (!is_ready)
		return OP_NOT_READY;
	snprintf(build->version, sizeof build->version, "%u", major);
	for (const struct wanted *row = wanted; row < wanted + OP_LEN(wanted); row++)
		if (!row->is_optional && !reading.is_found[row->offset])
			return OP_UNRECOGNISED;
	for (const struct version *row = versions; row < versions + OP_LEN(versions); row++) {
		layout->excluded_bytes = row->excluded_bytes;
		if (row->major == major)
			return OP_RECOGNISED;
	}
	return OP_UNRECOGNISED;
}
