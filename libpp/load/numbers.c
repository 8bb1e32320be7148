#include "libpp/load/loader.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The number that was first given with this key, which is freed. */
static uint32_t first_with_key(struct op_loader *loader, char *key, size_t number)
{
	struct named named = { op_strings_add(&loader->profile->strings, key), (uint32_t)number };
	uint32_t at = OP_INTERN(loader->named_index, loader->named, &named, sizeof(const char *));

	free(key);
	return loader->named.at[at].number;
}

uint32_t op_number_event(struct op_loader *loader, struct op_event_info event)
{
	struct op_profile *profile = loader->profile;

	if (profile->query->group.merge & OP_MERGE_UNIT_MASK)
		event.unit_mask = 0;
	uint32_t number =
		first_with_key(loader,
			       op_format("event %s %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %d%d%d",
					 event.name, event.stand_in, event.count, event.frequency,
					 event.unit_mask, event.kernel, event.user, event.precise),
			       profile->events.len);

	if (number == profile->events.len)
		OP_PUSH(profile->events, { .info = event });
	return number;
}

/* A live session's JIT log grows while it is read, and an older reading would misname new code. */
static uint64_t log_size(const struct op_loader *loader, const struct op_image_info *info)
{
	struct stat file;

	return info->kind == OP_IMAGE_JIT && !fstatat(loader->source->search.images_dir, info->kept,
						      &file, AT_SYMLINK_NOFOLLOW)
		       ? (uint64_t)file.st_size
		       : 0;
}

uint32_t op_number_info(struct op_loader *loader, const struct op_image_info *info)
{
	struct op_profile *profile = loader->profile;
	char identity[2 * OP_HASH_SIZE + 1], id[2 * OP_BUILD_ID_MAX + 1];
	OP_AUTO_FREE char *file =
		op_format("%u %s %s %s %s", info->kind, info->kept,
			  op_hex(identity, info->identity, OP_HASH_SIZE),
			  op_hex(id, info->build_id.bytes, info->build_id.size), info->path);
	OP_AUTO_FREE char *reading = op_format("%" PRIu64 " %s", log_size(loader, info), file);
	size_t next = profile->images.len;
	uint32_t number = first_with_key(
		loader, op_format("entry %" PRIu64 " %s", info->base_ns, reading), next);

	if (number != next) {
		struct op_image_info *known = &profile->images.at[number].info;

		known->modified_wall_ns = OP_MAX(known->modified_wall_ns, info->modified_wall_ns);
		if (*info->debug_path)
			known->debug_path = info->debug_path;
		if (profile->images.at[number].opened)
			op_image_update(profile->images.at[number].opened, known);
		return number;
	}
	/* Each BPF program is an image of its own, but reports show them as one. */
	char *shown = info->kind == OP_IMAGE_MODULE ? op_format("module %s", info->path)
						    : op_format("shown %s", file);

	uint32_t shown_as = first_with_key(loader, shown, next);

	/* A build whose copy failed is still the same build. */
	if (info->kind == OP_IMAGE_ELF && shown_as == next &&
	    strspn(identity, "0") < strlen(identity)) {
		uint32_t alike = first_with_key(
			loader, op_format("build %s %s", identity, info->path), next);

		if (alike != next && (!*info->kept || !*profile->images.at[alike].info.kept))
			shown_as = profile->images.at[alike].shown_as;
	} else if (shown_as != next) {
		shown_as = profile->images.at[shown_as].shown_as;
	}
	OP_PUSH(profile->images,
		{ *info, loader->source, .shown_as = shown_as,
		  .opened_as = first_with_key(loader, op_format("opened %s", reading), next) });
	return number;
}

uint32_t op_number_image(struct op_loader *loader, const struct op_segment *segment, uint32_t local)
{
	static const struct op_image_info damaged = { OP_IMAGE_DAMAGED, "[damaged]", "", "", "",
						      .owner_uid = 0 };

	if (local >= segment->tables.images.len ||
	    segment->tables.images.at[local].kind == OP_IMAGE_DAMAGED)
		return op_number_info(loader, &damaged);
	if (!loader->images.at[local].number)
		loader->images.at[local].number =
			op_number_info(loader, &segment->tables.images.at[local]) + 1;
	return loader->images.at[local].number - 1;
}

const struct op_node *op_data_of(const struct op_tables *tables, uint32_t node)
{
	const struct op_node *access = node ? &tables->nodes.at[node - 1] : NULL;

	return access && access->parent && access->image < tables->images.len &&
			       tables->images.at[access->image].kind == OP_IMAGE_ACCESS
		       ? &tables->nodes.at[access->parent - 1]
		       : NULL;
}

void op_settle_place(struct op_profile *profile, uint32_t *image, uint64_t *offset)
{
	/* Cuts share one symbol, and their offsets say why they were made. */
	if (!profile->query->group.ignores_places ||
	    profile->images.at[*image].info.kind == OP_IMAGE_TRUNCATED)
		return;
	uint32_t symbol = op_profile_span_at(profile, *image, *offset)->symbol;

	*image = profile->symbols.at[symbol].found_in;
	*offset = profile->symbols.at[symbol].found_at;
}

uint32_t op_number_node(struct op_loader *loader, const struct op_segment *segment, uint32_t local)
{
	const struct op_node *nodes = segment->tables.nodes.at,
			     *data = op_data_of(&segment->tables, local);

	local = data ? data->parent : local;

	for (; local && !loader->nodes.at[local]; local = nodes[local - 1].parent)
		OP_PUSH(loader->path, local);
	uint32_t number = loader->nodes.at[local];

	while (loader->path.len) {
		local = loader->path.at[--loader->path.len];
		struct op_node node = { nodes[local - 1].offset,
					op_number_image(loader, segment, nodes[local - 1].image),
					number };

		op_settle_place(loader->profile, &node.image, &node.offset);
		number = OP_INTERN_CHILD(loader->node_forks, loader->profile->nodes, &node,
					 sizeof node, number) +
			 1;
		loader->nodes.at[local] = number;
	}
	return number;
}
