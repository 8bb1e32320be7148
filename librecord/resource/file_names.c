#include "librecord/resource/file_names.h"

#include "libmetrics/machine/mounts.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#define MINOR_BITS 20 /* The kernel's own encoding of a device has its minor number in these. */
#define MOUNTS_STALE_NS OP_MINUTE
/* They are read again after this, for a file that is on none. */
#define MOUNTS_RETRY_NS OP_SECOND
#define LARGE_BYTES (4 * OP_MIB)
#define LARGE_SHARE 4 /* A window may add this many times more files, if they are large. */

struct op_mount {
	char *device, *root, *point; /* The root is the part of the file system that is mounted. */
};

struct op_met_file {
	uint64_t hash, bytes;
	bool is_named;
};

static void forget_mounts(struct op_file_names *names)
{
	OP_EACH (mount, names->mounts) {
		free(mount->device);
		free(mount->root);
		free(mount->point);
	}
	names->mounts.len = 0;
}

/* Returns a copy of a directory's path in which the root directory is "". */
static char *as_prefix(const char *path)
{
	return op_strdup(strcmp(path, "/") != 0 ? path : "");
}

static void read_mounts(struct op_file_names *names, uint64_t now_ns)
{
	OP_AUTO_FREE char *text = op_read_text("/proc/self/mountinfo");
	struct op_mount_line mount;

	forget_mounts(names);
	names->mounts_read_ns = now_ns;
	for (char *rest = text, *line; rest && (line = op_next_line(&rest));)
		if (op_parse_mount(line, &mount))
			OP_PUSH(names->mounts, { op_strdup(mount.device), as_prefix(mount.root),
						 as_prefix(mount.point) });
}

/* Of the mounts that show the file, this returns the one that shows most of its file system. */
static const struct op_mount *mount_of(const struct op_file_names *names, const char *device,
				       const char *path)
{
	const struct op_mount *best = NULL;

	OP_EACH (mount, names->mounts)
		if (!strcmp(mount->device, device) && op_starts_with(path, mount->root) &&
		    strchr("/", path[strlen(mount->root)]) &&
		    (!best || strlen(mount->root) < strlen(best->root)))
			best = mount;
	return best;
}

static char *name_device(const char *device)
{
	OP_AUTO_FREE char *facts = op_read_text("/sys/dev/block/%s/uevent", device);
	const char *line = facts ? strstr(facts, "DEVNAME=") : NULL;

	if (!line)
		return op_format("[device %s]", device);
	line += strlen("DEVNAME=");
	return op_format("/dev/%.*s", (int)strcspn(line, "\n"), line);
}

/* Returns the path within the file system. */
static char *join_names(const struct op_resource_sample *sample)
{
	char *path = op_strdup("");

	for (struct op_cursor in = op_cursor_over(sample->names, sizeof sample->names);;) {
		const char *name = op_take_cstring(&in);

		if (in.overrun || !*name)
			return path;
		OP_AUTO_FREE char *inner = path;

		path = op_format("/%s%s", name, inner);
	}
}

static char *path_of(struct op_file_names *names, const struct op_resource_sample *sample)
{
	const struct op_resource_head *head = &sample->head;
	OP_AUTO_FREE char *device =
		op_format("%u:%u", head->device >> MINOR_BITS, head->device % (1U << MINOR_BITS));

	if (head->file == OP_FILE_DEVICE)
		return name_device(device);
	OP_AUTO_FREE char *path = join_names(sample);

	if (head->file == OP_FILE_PARTLY_NAMED)
		return op_format("...%s", path);
	if (head->time_ns >
	    names->mounts_read_ns +
		    (mount_of(names, device, path) ? MOUNTS_STALE_NS : MOUNTS_RETRY_NS))
		read_mounts(names, head->time_ns);
	const struct op_mount *mount = mount_of(names, device, path);

	if (!mount)
		return op_format("[device %s]%s", device, path);
	const char *rest = path + strlen(mount->root);

	return op_format("%s%s", *mount->point || *rest ? mount->point : "/", rest);
}

char *op_file_name(struct op_file_names *names, const struct op_resource_sample *sample,
		   uint64_t bytes)
{
	if (sample->head.file == OP_FILE_UNKNOWN)
		return NULL;
	char *path = path_of(names, sample);
	struct op_met_file key = { op_hash_bytes(path, strlen(path)), 0, false };
	uint32_t number = OP_INTERN(names->index, names->met, &key, sizeof key.hash);
	struct op_met_file *file = &names->met.at[number];

	file->bytes += bytes;
	if (!file->is_named &&
	    names->added < names->most_new * (file->bytes >= LARGE_BYTES ? LARGE_SHARE : 1)) {
		file->is_named = true;
		names->added++;
	}
	if (file->is_named)
		return path;
	free(path);
	return NULL;
}

void op_file_names_end_window(struct op_file_names *names)
{
	size_t count = names->met.len;

	if (names->added < names->most_new)
		count = 0; /* No file was refused, so there is no candidate to forget. */
	names->added = 0;
	if (!count)
		return;
	op_file_names_end_segment(names);
	for (size_t i = 0; i < count; i++) {
		struct op_met_file file = names->met.at[i];

		if (file.is_named)
			OP_INTERN(names->index, names->met, &file, sizeof file.hash);
	}
}

void op_file_names_end_segment(struct op_file_names *names)
{
	names->met.len = 0;
	op_index_clear(&names->index);
}

void op_file_names_deinit(struct op_file_names *names)
{
	forget_mounts(names);
	free(names->mounts.at);
	free(names->met.at);
	free(names->index.slots);
}
