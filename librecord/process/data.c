#include "librecord/process/data.h"

#define STACK_PATH "[stack]"
/*
 * The page fault that grows a stack is sampled before the larger mapping is reported, so an address
 * this far below the stack counts as part of it.
 */
#define STACK_GROWTH (8 * OP_MIB)
#define MOST_PARTS 8 /* The most consecutive mappings of one ELF file that are searched. */

static bool is_file(const struct op_mapping *mapping)
{
	return *mapping->object->path == '/';
}

/*
 * Finds the code mapping of the file that `part` maps, or returns NULL. It searches the file's
 * neighbouring mappings, downward if `step` is -1 and upward if it is 1.
 */
static const struct op_mapping *code_beside(const struct op_process *process,
					    const struct op_mapping *part, int step)
{
	const struct op_space *data = &process->data;
	const struct op_object *label = part->object;

	for (int i = 0; i < MOST_PARTS && part && part->object == label; i++) {
		const struct op_mapping *code = op_space_find(&process->space, part->start);

		if (code && code->object && code->object->kind == OP_IMAGE_ELF &&
		    !code->may_be_copy && !strcmp(code->object->path, label->path))
			return code;
		part = step > 0	     ? op_space_overlap(data, part->end, UINT64_MAX)
		       : part->start ? op_space_floor(data, part->start - 1)
				     : NULL;
	}
	return NULL;
}

/*
 * Finds the code mapping of the ELF file that owns a data mapping, or returns NULL. A file's .bss
 * is in the anonymous memory that directly follows the file's mappings.
 */
static const struct op_mapping *code_of(const struct op_process *process,
					const struct op_mapping *mapping)
{
	if (!is_file(mapping))
		mapping = op_space_find(&process->data, mapping->start - 1);
	if (!mapping || !is_file(mapping))
		return NULL;
	const struct op_mapping *code = code_beside(process, mapping, -1);

	return code ? code : code_beside(process, mapping, 1);
}

static const struct op_mapping *find_data(const struct op_process *process, uint64_t address,
					  uint64_t time_ns)
{
	const struct op_mapping *found =
		op_space_overlap(&process->data, address, address + STACK_GROWTH);

	return found && (found->start <= address || !strcmp(found->object->path, STACK_PATH)) &&
			       found->since_ns <= time_ns
		       ? found
		       : NULL;
}

/* Decodes the level of the memory hierarchy from a union perf_mem_data_src. */
static enum op_source_level level_of(uint64_t source)
{
	/* Newer kernels give a level number. Older kernels set one bit for each level instead. */
	static const uint8_t by_number[16] = { [1] = OP_FROM_L1,
					       OP_FROM_L2,
					       OP_FROM_L3,
					       OP_FROM_L4,
					       [9] = OP_FROM_FAR_MEMORY,
					       OP_FROM_IO,
					       OP_FROM_CACHE,
					       OP_FROM_FILL_BUFFER,
					       OP_FROM_RAM,
					       OP_FROM_FAR_MEMORY };
	static const uint8_t by_bit[] = {
		OP_FROM_L1,	      OP_FROM_FILL_BUFFER, OP_FROM_L2,	       OP_FROM_L3,
		OP_FROM_RAM,	      OP_FROM_REMOTE_RAM,  OP_FROM_REMOTE_RAM, OP_FROM_REMOTE_CACHE,
		OP_FROM_REMOTE_CACHE, OP_FROM_IO,	   OP_FROM_IO
	};
	enum op_source_level level = by_number[source >> PERF_MEM_LVLNUM_SHIFT & 15];
	uint64_t bits = (source >> PERF_MEM_LVL_SHIFT) / PERF_MEM_LVL_L1;

	if (level && source >> PERF_MEM_REMOTE_SHIFT & 1)
		return level <= OP_FROM_CACHE ? OP_FROM_REMOTE_CACHE
		       : level == OP_FROM_RAM ? OP_FROM_REMOTE_RAM
					      : level;
	for (size_t i = 0; !level && i < OP_LEN(by_bit); i++)
		level = bits >> i & 1 ? by_bit[i] : OP_FROM_UNKNOWN;
	return level;
}

struct op_frame op_data_frame(struct op_processes *all, struct op_process *process, uint32_t tid,
			      uint64_t address, uint64_t time_ns, bool *is_anonymous)
{
	const struct op_mapping *mapping =
		address >> 63 ? NULL : find_data(process, address, time_ns);
	const struct op_mapping *code = mapping ? code_of(process, mapping) : NULL;

	*is_anonymous = mapping && !is_file(mapping);
	if (code && code->since_ns <= time_ns) {
		if (!code->object->wanted)
			op_files_keep(all->files, code->object, process->pid, tid);
		if (!code->object->is_code_buffer)
			return (struct op_frame){ code->object, op_mapping_offset(code, address) };
	}
	return (struct op_frame){ mapping ? mapping->object : NULL, 0 };
}

struct op_data op_data_of_sample(struct op_processes *all, struct op_process *process,
				 const struct op_record *record)
{
	const struct op_sample *sample = &record->sample;
	struct op_data data = { .access = { .latency = OP_MIN(sample->latency, OP_MOST_LATENCY),
					    .level = level_of(sample->data_source),
					    .is_miss = (sample->data_source >> PERF_MEM_LVL_SHIFT &
							(PERF_MEM_LVL_HIT | PERF_MEM_LVL_MISS)) ==
						       PERF_MEM_LVL_MISS } };

	data.place = op_data_frame(all, process, record->tid, sample->data_address, record->time_ns,
				   &data.access.is_anonymous);
	if (sample->data_address >> 63)
		data.place.object = op_files_data_object(all->files, "[kernel]");
	else
		data.place.object =
			op_object_share(data.place.object ? data.place.object : all->unmapped);
	return data;
}
