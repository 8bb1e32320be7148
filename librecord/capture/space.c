#include "librecord/capture/space.h"

/* An ordinary process has fewer executable mappings than this, so its space is a single leaf. */
#define MOST_ENTRIES 64

static size_t entry_size(const struct op_space_node *node)
{
	return node->height ? sizeof(struct op_space_branch) : sizeof(struct op_mapping);
}

static void *entry_at(struct op_space_node *node, size_t at)
{
	return (char *)(node + 1) + at * entry_size(node);
}

static struct op_space_branch branch_to(struct op_space_node *node)
{
	return (struct op_space_branch){ *(uint64_t *)entry_at(node, 0), node };
}

/* Makes a node from `count` entries of another, and takes no references for them. */
static struct op_space_node *slice(struct op_space_node *node, size_t first, size_t count)
{
	struct op_space_node *part = op_resize(NULL, 1, sizeof *part + count * entry_size(node));

	*part = (struct op_space_node){ 1, node->height, (uint16_t)count };
	memcpy(part + 1, entry_at(node, first), count * entry_size(node));
	return part;
}

static void release(struct op_space_node *node)
{
	if (!node || --node->references)
		return;
	for (size_t i = 0; i < node->len; i++)
		if (node->height)
			release(op_space_branches(node)[i].node);
		else
			op_object_release(op_space_mappings(node)[i].object);
	free(node);
}

/* Exchanges a reference to a node for a node that nothing else refers to, and so may be changed. */
static struct op_space_node *unshare_node(struct op_space_node *node)
{
	if (node->references == 1)
		return node;
	node->references--;
	for (size_t i = 0; i < node->len; i++)
		if (node->height)
			op_space_branches(node)[i].node->references++;
		else
			op_object_share(op_space_mappings(node)[i].object);
	return slice(node, 0, node->len);
}

/* These two functions may move the node. */
static struct op_space_node *insert_entry(struct op_space_node *node, size_t at, const void *entry)
{
	size_t size = entry_size(node);

	node = op_resize(node, 1, sizeof *node + (node->len + 1) * size);
	memmove(entry_at(node, at + 1), entry_at(node, at), (node->len++ - at) * size);
	memcpy(entry_at(node, at), entry, size);
	return node;
}

static struct op_space_node *remove_entry(struct op_space_node *node, size_t at)
{
	size_t size = entry_size(node);

	memmove(entry_at(node, at), entry_at(node, at + 1), (--node->len - at) * size);
	return op_resize(node, 1, sizeof *node + node->len * size);
}

static size_t count_up_to(struct op_space_node *node, uint64_t address)
{
	return op_count_up_to(node + 1, node->len, entry_size(node), address);
}

/* Halves the child at `at` if it has too many entries. */
static struct op_space_node *split_child(struct op_space_node *node, size_t at)
{
	struct op_space_node *full = op_space_branches(node)[at].node;

	if (full->len <= MOST_ENTRIES)
		return node;
	size_t half = full->len / 2;
	struct op_space_branch upper = branch_to(slice(full, half, full->len - half));

	op_space_branches(node)[at].node = slice(full, 0, half);
	free(full);
	return insert_entry(node, at + 1, &upper);
}

/* Returns the new subtree, whose root may have one entry too many. */
static struct op_space_node *insert_under(struct op_space_node *node,
					  const struct op_mapping *mapping)
{
	size_t at = count_up_to(node, mapping->start);

	node = unshare_node(node);
	if (!node->height)
		return insert_entry(node, at, mapping);
	at -= at > 0;
	struct op_space_branch *branch = &op_space_branches(node)[at];

	*branch = branch_to(insert_under(branch->node, mapping));
	return split_child(node, at);
}

/* Removes the mapping that starts at `start`. Returns the new subtree, or NULL if it is empty. */
static struct op_space_node *remove_under(struct op_space_node *node, uint64_t start)
{
	size_t at = count_up_to(node, start) - 1;
	struct op_space_node *child = NULL;

	node = unshare_node(node);
	if (node->height)
		child = remove_under(op_space_branches(node)[at].node, start);
	else
		op_object_release(op_space_mappings(node)[at].object);
	if (child) {
		op_space_branches(node)[at] = branch_to(child);
		return node;
	}
	if (node->len > 1)
		return remove_entry(node, at);
	free(node);
	return NULL;
}

/* The mapping overlaps no other. The space takes over the caller's reference to its object. */
static void insert(struct op_space *space, const struct op_mapping *mapping)
{
	if (!space->root)
		space->root = slice(&(struct op_space_node){ 0 }, 0, 0);
	space->root = insert_under(space->root, mapping);
	space->len++;
	if (space->root->len <= MOST_ENTRIES)
		return;
	struct op_space_branch only = branch_to(space->root);
	struct op_space_node taller = { .height = space->root->height + 1 };

	space->root = split_child(insert_entry(slice(&taller, 0, 0), 0, &only), 0);
}

static void remove_at(struct op_space *space, uint64_t start)
{
	space->root = remove_under(space->root, start);
	space->len--;
	while (space->root && space->root->height && space->root->len == 1) {
		struct op_space_node *child = op_space_branches(space->root)->node;

		child->references++;
		release(space->root);
		space->root = child;
	}
}

void op_space_unmap(struct op_space *space, uint64_t start, uint64_t end)
{
	for (const struct op_mapping *found;
	     start < end && (found = op_space_overlap(space, start, end));) {
		struct op_mapping head = *found, tail = *found;

		head.end = start;
		tail.file_offset = op_mapping_offset(found, end);
		tail.start = end;
		if (head.start < head.end)
			op_object_share(head.object);
		if (tail.start < tail.end)
			op_object_share(tail.object);
		remove_at(space, head.start);
		if (head.start < head.end)
			insert(space, &head);
		if (tail.start < tail.end)
			insert(space, &tail);
	}
}

static bool are_equal(const struct op_mapping *a, const struct op_mapping *b)
{
	return a->start == b->start && a->end == b->end && a->file_offset == b->file_offset &&
	       a->since_ns == b->since_ns && a->object == b->object &&
	       a->may_be_copy == b->may_be_copy && a->is_searched == b->is_searched &&
	       (a->object || a->mapper_pid == b->mapper_pid);
}

void op_space_map(struct op_space *space, const struct op_mapping *mapping)
{
	/* `mapping` may point into the space, which is about to change. */
	struct op_mapping fresh = *mapping;
	const struct op_mapping *old = op_space_overlap(space, fresh.start, fresh.end);

	if (fresh.start >= fresh.end || (old && are_equal(old, &fresh)))
		return;
	op_object_share(fresh.object);
	if (old)
		op_space_unmap(space, fresh.start, fresh.end);
	insert(space, &fresh);
}

const struct op_mapping *op_space_overlap(const struct op_space *space, uint64_t start,
					  uint64_t end)
{
	struct op_space_node *node = space->root, *following = NULL;

	if (!node)
		return NULL;
	while (node->height) {
		size_t count = count_up_to(node, start), at = count - (count > 0);

		if (at + 1 < node->len)
			following = op_space_branches(node)[at + 1].node;
		node = op_space_branches(node)[at].node;
	}
	size_t count = count_up_to(node, start);

	if (count && start < op_space_mappings(node)[count - 1].end)
		return &op_space_mappings(node)[count - 1];
	if (count == node->len) {
		if (!following)
			return NULL;
		for (node = following, count = 0; node->height;)
			node = op_space_branches(node)->node;
	}
	return op_space_mappings(node)[count].start < end ? &op_space_mappings(node)[count] : NULL;
}

void op_space_copy(struct op_space *empty, const struct op_space *from)
{
	*empty = *from;
	if (from->root)
		from->root->references++;
}

void op_space_update(struct op_space *space, const struct op_space *model)
{
	uint64_t gap_start = 0;

	OP_EACH_MAPPING (mapping, model) {
		op_space_unmap(space, gap_start, mapping->start);
		op_space_map(space, mapping);
		gap_start = mapping->end;
	}
	op_space_unmap(space, gap_start, UINT64_MAX);
}

void op_space_deinit(struct op_space *space)
{
	release(space->root);
	*space = (struct op_space){ 0 };
}
