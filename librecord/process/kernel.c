#include "librecord/process/kernel.h"

#include "librecord/capture/kallsyms.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#define IMPORTED_KERNEL "[kernel.kallsyms]"

static const struct op_mapping *find_text(const struct op_space *space)
{
	OP_EACH_MAPPING (mapping, space)
		if (mapping->object->kind == OP_IMAGE_KERNEL)
			return mapping;
	return NULL;
}

static bool is_same_module(const struct op_mapping *old, const struct op_mapping *now)
{
	return old && old->start == now->start && old->end == now->end &&
	       old->object->symbols_hash == now->object->symbols_hash &&
	       !strcmp(old->object->path, now->object->path);
}

/*
 * A module that has taken the addresses of another is valid only from now on,
 * because an earlier sample may have been in either.
 */
void op_kernel_read_all(struct op_kernel *kernel)
{
	OP_AUTO(op_space_deinit) struct op_space listed = { 0 };
	struct op_space fresh = { 0 };

	kernel->modules_hash = op_kallsyms_modules_hash(kernel->proc);
	op_kallsyms_load(kernel->proc, &listed);
	kernel->checked_ns = op_now_ns();
	OP_EACH_MAPPING (mapping, &listed) {
		const struct op_mapping *old =
			op_space_overlap(&kernel->space, mapping->start, mapping->end);
		struct op_mapping kept = *mapping;

		if (is_same_module(old, mapping) ||
		    (old && mapping->object->kind == OP_IMAGE_KERNEL))
			kept = *old;
		else if (old)
			kept.since_ns = kernel->checked_ns;
		op_space_map(&fresh, &kept);
	}
	op_space_deinit(&kernel->space);
	kernel->space = fresh;
}

void op_kernel_load(struct op_kernel *kernel)
{
	kernel->loaded = true;
	if (kernel->import)
		return;
	/*
	 * Reading all the symbols takes a tenth of a second, so it is put off until a sample falls
	 * outside the kernel's text.
	 */
	if (kernel->text || op_kallsyms_load_text_bounds(kernel->proc, &kernel->space))
		op_kernel_mark_stale(kernel);
	else
		op_kernel_read_all(kernel);
	if (kernel->text)
		return;

	const struct op_mapping *text = find_text(&kernel->space);

	if (!text) {
		kernel->text = op_object_unnamed(OP_KERNEL_PATH,
						 "the kernel hid its addresses; record as root, "
						 "with kernel.kptr_restrict at 1 or less");
		kernel->unknown = op_object_share(kernel->text);
		return;
	}
	kernel->text = op_object_share(text->object);
	kernel->text->debug_path = op_strdup(kernel->vmlinux);
	kernel->unknown = op_object_unnamed(
		"[kernel]",
		"it is kernel code that kallsyms does not list, or outside --kernel-range");
}

void op_kernel_mark_stale(struct op_kernel *kernel)
{
	kernel->modules_hash = UINT64_MAX;
}

void op_kernel_deinit(struct op_kernel *kernel)
{
	op_space_deinit(&kernel->space);
	op_space_deinit(&kernel->local);
	op_object_release(kernel->text);
	op_object_release(kernel->unknown);
}

/*
 * Gives an imported kernel or module the symbols of this machine's, if the two are the same. This
 * is decided at the object's first sample, because by then earlier mappings have shown whether the
 * recording was made here.
 */
static void find_imported_symbols(struct op_kernel *kernel, const struct op_mapping *mapping,
				  struct op_object *object)
{
	const struct op_import *import = kernel->import;
	const struct op_build_id *id = op_import_build_id(import, object->path);
	bool is_text = object->kind == OP_IMAGE_KERNEL;
	bool this_boot = op_import_is_of_this_boot(import);
	struct op_build_id running;

	op_running_kernel_build_id(&running);
	bool same_build = is_text && id && op_build_id_matches(id, &running);

	if (!kernel->local.len && (same_build || this_boot))
		op_kallsyms_load(kernel->proc, &kernel->local);
	const struct op_mapping *local =
		is_text ? find_text(&kernel->local) : op_space_find(&kernel->local, mapping->start);
	OP_AUTO_FREE char *module =
		op_format("[%.*s]", (int)strcspn(op_base_name(object->path), "."),
			  op_base_name(object->path));

	for (char *dash; (dash = strchr(module, '-'));)
		*dash = '_';
	bool same_place = local && mapping && this_boot &&
			  local->start == mapping->start - mapping->file_offset &&
			  (is_text ? !id
				   : !strcmp(local->object->path, module) ||
					     !strcmp(local->object->path, object->path));

	if (local && (same_build || same_place)) {
		op_put(&object->symbols, local->object->symbols.at, local->object->symbols.len);
		object->kept.build_id = local->object->kept.build_id;
		return;
	}
	if (id)
		object->kept.build_id = *id;
	object->problem =
		op_strdup("the imported recording is not of the kernel that was running here");
	object->wanted = true;
}

struct op_object *op_kernel_text(struct op_kernel *kernel)
{
	if (!kernel->loaded)
		op_kernel_load(kernel);
	if (!kernel->text)
		kernel->text = op_object_unnamed(
			IMPORTED_KERNEL,
			"the imported recording does not say where the kernel lay");
	if (kernel->import && !kernel->text->wanted && !kernel->text->symbols.len)
		find_imported_symbols(kernel, find_text(&kernel->space), kernel->text);
	return kernel->text;
}

struct op_frame op_kernel_place(struct op_kernel *kernel, uint64_t address, uint64_t time_ns)
{
	if (!kernel->loaded)
		op_kernel_load(kernel);
	const struct op_mapping *mapping = op_space_find(&kernel->space, address);

	/*
	 * No record reports a module, so /proc/modules is checked. All the samples of a batch are
	 * older than the check, so it runs at most once for each batch.
	 */
	if (!kernel->import && (!mapping || mapping->object != kernel->text) &&
	    time_ns > kernel->checked_ns) {
		kernel->checked_ns = op_now_ns();
		if (op_kallsyms_modules_hash(kernel->proc) != kernel->modules_hash)
			op_kernel_read_all(kernel);
		mapping = op_space_find(&kernel->space, address);
	}
	if (!mapping || time_ns < mapping->since_ns ||
	    (kernel->range_end && mapping->object == kernel->text &&
	     (address < kernel->range_start || address >= kernel->range_end)))
		return (struct op_frame){ kernel->unknown, 0 };
	if (kernel->import && !mapping->object->wanted && !mapping->object->symbols.len)
		find_imported_symbols(kernel, mapping, mapping->object);
	return (struct op_frame){ mapping->object, op_mapping_offset(mapping, address) };
}

static void map_imported(struct op_kernel *kernel, const struct op_mmap *map)
{
	bool is_text = op_starts_with(map->path, IMPORTED_KERNEL);
	struct op_mapping mapping = { map->start, .end = map->start + map->size };

	mapping.object = op_object_new(is_text ? OP_IMAGE_KERNEL : OP_IMAGE_MODULE,
				       is_text ? IMPORTED_KERNEL : map->path);
	if (mapping.end < mapping.start)
		mapping.end = UINT64_MAX;
	if (is_text) {
		/*
		 * perf puts the address of _text in the offset. Old versions start the mapping at
		 * 0.
		 */
		if (map->file_offset > mapping.start)
			mapping.start = map->file_offset;
		if (!map->size)
			mapping.end = UINT64_MAX;
		op_object_release(kernel->text);
		kernel->text = op_object_share(mapping.object);
	}
	op_space_map(&kernel->space, &mapping);

	op_object_release(mapping.object);
}

void op_kernel_apply(struct op_kernel *kernel, const struct op_record *record)
{
	if (!kernel->loaded)
		op_kernel_load(kernel);
	if (record->type != PERF_RECORD_KSYMBOL) {
		map_imported(kernel, &record->mmap);
	} else if (record->ksymbol.removed) {
		op_space_unmap(&kernel->space, record->ksymbol.start,
			       record->ksymbol.start + record->ksymbol.size);
	} else {
		struct op_mapping mapping = op_kallsyms_generated_code(
			record->ksymbol.name, record->ksymbol.start, record->ksymbol.size);

		op_space_map(&kernel->space, &mapping);
		op_object_release(mapping.object);
	}
}
