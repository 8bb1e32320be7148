#include "librecord/capture/object.h"

#include "libutil/clock.h"
#include "libutil/file.h"

struct op_object *op_object_new(enum op_image_kind kind, const char *path)
{
	struct op_object *object = OP_NEW(struct op_object);

	*object = (struct op_object){
		.references = 1, .kind = kind, .path = op_strdup(path), .fd = -1, .kept_fd = -1
	};
	object->origin.readers = (struct op_readers){ OP_NOBODY, OP_NOBODY };
	return object;
}

struct op_object *op_object_unnamed(const char *path, const char *problem)
{
	struct op_object *object = op_object_new(OP_IMAGE_UNNAMED, path);

	object->problem = op_strdup(problem);
	object->wanted = true;
	return object;
}

struct op_object *op_object_share(struct op_object *object)
{
	if (object)
		__atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
	return object;
}

void op_object_release(struct op_object *object)
{
	if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL))
		return;
	op_keeper_unpin(object->pinned_by, object->kept.name);
	op_close_at(&object->fd);
	op_close_at(&object->kept_fd);
	free(object->path);
	free(object->debug_path);
	free(object->symbols.at);
	free(object->problem);
	free(object);
}

void op_object_retry(struct op_object *object)
{
	if (object && __atomic_exchange_n(&object->may_retry, false, __ATOMIC_ACQUIRE)) {
		object->wanted = false;
		__atomic_store_n(&object->failed_ns, 0, __ATOMIC_RELAXED);
	}
}

bool op_same_file_state(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_dev == b->st_dev && a->st_size == b->st_size &&
	       op_timespec_ns(a->st_mtim) == op_timespec_ns(b->st_mtim);
}

char *op_snapshot_name(uint64_t number)
{
	return op_format(OP_SNAPSHOT_PREFIX "%" PRIu64, number);
}

int op_object_open_snapshot(const struct op_object *object, int images_dir)
{
	uint64_t number = __atomic_load_n(&object->snapshot, __ATOMIC_ACQUIRE);
	OP_AUTO_FREE char *name = number ? op_snapshot_name(number) : NULL;

	return name ? op_open_regular(images_dir, name, O_NOFOLLOW) : -1;
}

int op_object_open(const struct op_object *object, int images_dir)
{
	int copy = __atomic_load_n(&object->is_kept, __ATOMIC_ACQUIRE)
			   ? op_open_regular(images_dir, object->kept.name, O_NOFOLLOW)
			   : op_object_open_snapshot(object, images_dir);

	if (copy >= 0)
		return copy;
	OP_AUTO_CLOSE int fd = object->fd < 0 ? -1 : op_reopen(object->fd);
	struct stat now;

	return fd >= 0 && !fstat(fd, &now) && op_same_file_state(&now, &object->seen)
		       ? op_take_fd(&fd)
		       : -1;
}

struct op_image_info op_object_describe(const struct op_object *object)
{
	struct op_image_info info = {
		.kind = object->kind,
		.path = object->path,
		.kept = object->kept.name,
		.problem = object->problem,
		.debug_path = object->debug_path,
		.build_id = object->kept.build_id,
		.owner_uid = object->origin.owner_uid,
		.modified_wall_ns = op_timespec_ns(object->seen.st_mtim),
		.base_ns = object->base_ns,
	};

	memcpy(info.identity, object->kept.identity, sizeof info.identity);
	return info;
}
