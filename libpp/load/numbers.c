#include "libpp/load/numbers.h"

#include "libpp/load/frames.h"
#include "libutil/trie_index.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A text that identifies an event or an image in some respect, and the first number that had it. */
struct keyed {
	const char *key; /* It is interned, so its address identifies it. */
	uint32_t number;
};

struct op_numbering {
	struct op_profile *profile;
	OP_VEC(struct keyed) keyed;
	struct op_index keyed_index;
	struct op_trie_index node_index;

	/* The next fields describe the current segment. */
	enum op_frames view;
	uint64_t start_wall_ns;
	struct op_source *source;
	const struct op_tables *tables;
	/* The profile's image plus one, for each local image and function; 0 until needed. */
	OP_VEC(uint32_t) images, whole_functions, functions;
	/* The profile's node for each local node. Each kind of cut has its own map. */
	OP_VEC(uint32_t) nodes[OP_CUT_COUNT];
	/* The profile's image for the marker of waits, plus one; 0 until it is needed. */
	uint32_t reason_markers[3], fold_marker;
	OP_VEC(uint32_t) path; /* Scratch space for local nodes that are yet to be numbered. */
};

struct op_numbering *op_numbering_new(struct op_profile *profile)
{
	struct op_numbering *numbering = OP_NEW(struct op_numbering);

	numbering->profile = profile;
	return numbering;
}

void op_numbering_free(struct op_numbering *numbering)
{
	free(numbering->keyed.at);
	free(numbering->keyed_index.slots);
	free(numbering->node_index.slots);
	free(numbering->images.at);
	free(numbering->whole_functions.at);
	free(numbering->functions.at);
	for (size_t cut = 0; cut < OP_CUT_COUNT; cut++)
		free(numbering->nodes[cut].at);
	free(numbering->path.at);
	free(numbering);
}

void op_numbering_begin(struct op_numbering *numbering, struct op_source *source,
			const struct op_segment *segment)
{
	numbering->source = source;
	numbering->tables = &segment->tables;
	numbering->view = op_frames_for(numbering->profile->query, segment);
	numbering->start_wall_ns = segment->windows.len ? segment->windows.at->start_wall_ns : 0;
	numbering->images.len = numbering->whole_functions.len = numbering->functions.len = 0;
	OP_EXTEND(numbering->functions, segment->tables.functions.len);
	for (size_t cut = 0; cut < OP_CUT_COUNT; cut++)
		numbering->nodes[cut].len = 0;
}

/*
 * Returns the number that was first given with this key, or `number` if the key is new. It frees
 * `key`.
 */
static uint32_t first_with_key(struct op_numbering *numbering, char *key, size_t number)
{
	struct keyed keyed = { op_strings_add(&numbering->profile->strings, key),
			       (uint32_t)number };
	uint32_t at =
		OP_INTERN(numbering->keyed_index, numbering->keyed, &keyed, sizeof(const char *));

	free(key);
	return numbering->keyed.at[at].number;
}

uint32_t op_number_event(struct op_numbering *numbering, struct op_event_info event)
{
	struct op_profile *profile = numbering->profile;

	if (profile->query->group.merge & OP_MERGE_UNIT_MASK)
		event.unit_mask = 0;
	uint32_t number =
		first_with_key(numbering,
			       op_format("event %s %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %d%d%d",
					 event.name, event.stand_in, event.count, event.frequency,
					 event.unit_mask, event.kernel, event.user, event.precise),
			       profile->events.len);

	if (number == profile->events.len)
		OP_PUSH(profile->events, { .info = event });
	return number;
}

/*
 * Returns the size of a JIT's log, or 0 for any other image. A live session's log grows while it is
 * read, and an earlier reading of it would misname new code, so each size is opened anew.
 */
static uint64_t log_size(const struct op_numbering *numbering, const struct op_image_info *info)
{
	struct stat file;

	return info->kind == OP_IMAGE_JIT && !fstatat(numbering->source->search.images_dir,
						      info->kept, &file, AT_SYMLINK_NOFOLLOW)
		       ? (uint64_t)file.st_size
		       : 0;
}

/*
 * A JIT that starts as root may go on as another user. That user then answers for the source files
 * of the whole image.
 */
static void inherit_owner(struct op_profile *profile, uint32_t number,
			  const struct op_image_info *info)
{
	struct op_profile_image *image = &profile->images.at[number];

	if (info->kind == OP_IMAGE_JIT && info->owner_uid)
		image->info.owner_uid = profile->images.at[image->shown_as].info.owner_uid =
			info->owner_uid;
}

/*
 * Three keys are made, from the finest to the coarsest. An entry is one file at one log size and
 * base time. Entries that differ only in base time share their opened image, and all the entries of
 * one file are shown as one image.
 */
uint32_t op_number_image(struct op_numbering *numbering, const struct op_image_info *info)
{
	struct op_profile *profile = numbering->profile;
	char identity[2 * OP_HASH_SIZE + 1], id[2 * OP_BUILD_ID_MAX + 1];
	OP_AUTO_FREE char *file =
		op_format("%u %s %s %s %s", info->kind, info->kept,
			  op_hex(identity, info->identity, OP_HASH_SIZE),
			  op_hex(id, info->build_id.bytes, info->build_id.size), info->path);
	OP_AUTO_FREE char *version = op_format("%" PRIu64 " %s", log_size(numbering, info), file);
	size_t next = profile->images.len;
	uint32_t number = first_with_key(
		numbering, op_format("entry %" PRIu64 " %s", info->base_ns, version), next);

	if (number != next) {
		struct op_image_info *known = &profile->images.at[number].info;

		known->modified_wall_ns = OP_MAX(known->modified_wall_ns, info->modified_wall_ns);
		inherit_owner(profile, number, info);
		if (*info->debug_path)
			known->debug_path = info->debug_path;
		if (profile->images.at[number].opened)
			op_image_update(profile->images.at[number].opened, known);
		return number;
	}
	/*
	 * Each BPF program is an image of its own, but reports show them as one. So they do a
	 * kernel whose symbols several archives have under different names.
	 */
	char *shown = info->kind == OP_IMAGE_MODULE ? op_format("module %s", info->path)
		      : info->kind == OP_IMAGE_KERNEL
			      ? op_format("kernel %s %s %s", identity, id, info->path)
			      : op_format("shown %s", file);

	uint32_t shown_as = first_with_key(numbering, shown, next);

	/* A binary that could not be copied into the session is still the same build. */
	if (info->kind == OP_IMAGE_ELF && shown_as == next &&
	    strspn(identity, "0") < strlen(identity)) {
		uint32_t alike = first_with_key(
			numbering, op_format("build %s %s", identity, info->path), next);

		if (alike != next && (!*info->kept || !*profile->images.at[alike].info.kept))
			shown_as = profile->images.at[alike].shown_as;
	} else if (shown_as != next) {
		shown_as = profile->images.at[shown_as].shown_as;
	}
	OP_PUSH(profile->images,
		{ *info, numbering->source, .shown_as = shown_as,
		  .opened_as = first_with_key(numbering, op_format("opened %s", version), next) });
	inherit_owner(profile, number, info);
	return number;
}

/*
 * Returns the image for a script's function or a marker. Entries with the same role and path are
 * shown as one image.
 */
static uint32_t number_role(struct op_numbering *numbering, enum op_image_role role,
			    struct op_function_info function)
{
	const char *path = function.file;
	struct op_profile *profile = numbering->profile;
	size_t next = profile->images.len;
	uint32_t number =
		first_with_key(numbering,
			       op_format("role %u %" PRIu64 " %zu %s %s", role, function.owner_uid,
					 strlen(path), path, function.name),
			       next);

	if (number != next)
		return number;
	uint32_t first = first_with_key(numbering, op_format("path %u %s", role, path), next);

	OP_PUSH(profile->images,
		{ { OP_IMAGE_UNNAMED, path, "",
		    role == OP_SCRIPT_FUNCTION ? "a script has no machine code" : "", "",
		    .owner_uid = (uint32_t)function.owner_uid,
		    .modified_wall_ns = role == OP_SCRIPT_FUNCTION ? numbering->start_wall_ns : 0 },
		  numbering->source,
		  first,
		  first,
		  NULL,
		  role,
		  function.name });
	return number;
}

static uint32_t number_marker(struct op_numbering *numbering, enum op_image_role role,
			      const char *path)
{
	return number_role(numbering, role, (struct op_function_info){ "", path, 0 });
}

static uint32_t number_local_image(struct op_numbering *numbering, uint32_t local)
{
	OP_EXTEND(numbering->images, numbering->tables->images.len);
	if (!numbering->images.at[local])
		numbering->images.at[local] =
			op_number_image(numbering, &numbering->tables->images.at[local]) + 1;
	return numbering->images.at[local] - 1;
}

/* A second entry for an image, whose offsets stand for functions. It is shown as the first. */
static uint32_t number_whole_functions(struct op_numbering *numbering, uint32_t local)
{
	struct op_profile *profile = numbering->profile;

	OP_EXTEND(numbering->whole_functions, numbering->tables->images.len);
	if (numbering->whole_functions.at[local])
		return numbering->whole_functions.at[local] - 1;
	uint32_t image = number_local_image(numbering, local);
	uint32_t number =
		first_with_key(numbering, op_format("functions %u", image), profile->images.len);

	if (number == profile->images.len) {
		OP_PUSH(profile->images, profile->images.at[image]);
		profile->images.at[number].role = OP_WHOLE_FUNCTIONS;
		profile->images.at[number].opened = NULL;
	}
	numbering->whole_functions.at[local] = number + 1;
	return number;
}

uint32_t op_number_fold_marker(struct op_numbering *numbering)
{
	if (!numbering->fold_marker)
		numbering->fold_marker =
			number_marker(numbering, OP_FOLD_MARKER, OP_FOLDED_PATH) + 1;
	return numbering->fold_marker - 1;
}

uint32_t op_number_code(struct op_numbering *numbering, struct op_code_id code)
{
	static const struct op_image_info damaged = { OP_IMAGE_DAMAGED, "[damaged]", "", "", "",
						      .owner_uid = 0 };
	const struct op_tables *tables = numbering->tables;
	const struct op_image_info *image = op_image_of(tables, code);

	if (image && image->kind != OP_IMAGE_DAMAGED)
		return code.type == OP_FRAME_FUNCTION
			       ? number_whole_functions(numbering, code.number)
			       : number_local_image(numbering, code.number);
	if (code.type == OP_FRAME_NONE) {
		uint32_t *marker =
			&numbering->reason_markers[code.number % OP_LEN(numbering->reason_markers)];

		if (!*marker)
			*marker = number_marker(numbering, OP_REASON_MARKER, op_marker_path(code)) +
				  1;
		return *marker - 1;
	}
	if (code.type == OP_FRAME_GAP)
		return number_marker(numbering, OP_GAP_MARKER,
				     code.number ? OP_NO_SCRIPT_PATH : OP_GAP_PATH);
	if (image || !op_code_id_fits(tables, code) || !*tables->functions.at[code.number].name)
		return op_number_image(numbering, &damaged);
	const struct op_function_info *function = &tables->functions.at[code.number];
	uint32_t *known = &numbering->functions.at[code.number];

	*known = *known ? *known : number_role(numbering, OP_SCRIPT_FUNCTION, *function) + 1;
	return *known - 1;
}

void op_canonicalize_place(struct op_profile *profile, uint32_t *image, uint64_t *offset)
{
	if (!profile->query->group.ignores_places)
		return;
	uint32_t symbol = op_profile_span_at(profile, *image, *offset)->symbol;

	*image = profile->symbols.at[symbol].found_in;
	*offset = profile->symbols.at[symbol].found_at;
}

static uint32_t add_node(struct op_numbering *numbering, struct op_profile_node node)
{
	return OP_INTERN_CHILD(numbering->node_index, numbering->profile->nodes, &node, sizeof node,
			       node.parent) +
	       1;
}

uint32_t op_number_fold(struct op_numbering *numbering, uint32_t parent)
{
	return add_node(numbering,
			(struct op_profile_node){ 0, op_number_fold_marker(numbering), parent });
}

uint32_t op_number_frame(struct op_numbering *numbering, struct op_code_id code, uint64_t offset,
			 uint32_t parent)
{
	struct op_profile_node node = { offset, op_number_code(numbering, code), parent };

	op_canonicalize_place(numbering->profile, &node.image, &node.offset);
	return add_node(numbering, node);
}

/*
 * Returns the map from local nodes to the profile's, for the stacks that were cut for one reason.
 * Its entry 0 is the root: the marker of the cut, or 0 for whole stacks.
 */
static uint32_t *node_map_for(struct op_numbering *numbering, enum op_cut cut)
{
	bool is_new = !numbering->nodes[cut].len;

	OP_EXTEND(numbering->nodes[cut], numbering->tables->nodes.len + 1);
	if (cut && is_new)
		numbering->nodes[cut].at[0] = add_node(
			numbering,
			(struct op_profile_node){
				cut, number_marker(numbering, OP_CUT_MARKER, OP_TRUNCATED_PATH),
				0 });
	return numbering->nodes[cut].at;
}

/* Returns `parent` if the view hides the caller. An archive needs the images of all frames. */
static uint32_t add_caller(struct op_numbering *numbering, const struct op_node *node,
			   uint32_t parent)
{
	return op_frames_hide(numbering->view, numbering->tables, node->code) &&
			       !numbering->profile->query->tap.group
		       ? parent
		       : op_number_frame(numbering, node->code, node->offset, parent);
}

uint32_t op_number_node(struct op_numbering *numbering, uint32_t local, enum op_cut cut)
{
	const struct op_node *nodes = numbering->tables->nodes.at;
	uint32_t *numbers = node_map_for(numbering, cut < OP_CUT_COUNT ? cut : OP_CUT_NO_RULE);

	/* Climb to the nearest caller that has a number, and then number the nodes below it. */
	for (; local && !numbers[local]; local = nodes[local - 1].parent)
		OP_PUSH(numbering->path, local);
	uint32_t number = numbers[local];

	while (numbering->path.len) {
		local = numbering->path.at[--numbering->path.len];
		number = numbers[local] = add_caller(numbering, &nodes[local - 1], number);
	}
	return number;
}

uint32_t op_number_below(struct op_numbering *numbering, uint32_t local, struct op_node leaf,
			 enum op_cut cut)
{
	const struct op_node *nodes = numbering->tables->nodes.at;
	OP_AUTO_FREE OP_VEC(uint32_t) below = { 0 };

	for (; local && nodes[local - 1].code.type == OP_FRAME_BELOW_LEAF;
	     local = nodes[local - 1].parent)
		OP_PUSH(below, local);
	uint32_t number = op_number_node(numbering, local, cut);

	number = add_caller(numbering, &leaf, number);
	while (below.len)
		number = add_caller(numbering, &nodes[below.at[--below.len] - 1], number);
	return number;
}
