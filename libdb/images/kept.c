#include "libdb/images/kept.h"

#include "libdb/keeper.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FILE_OVERHEAD 4096 /* Allows for the unused part of a file's last disk block. */
#define HEX_SIZE (2 * OP_HASH_SIZE)
#define LEAVE_FREE (64 * OP_MIB) /* Copies leave this much of the disk free for samples. */

static void set_permissions(int fd, const struct op_origin *origin)
{
	/* If this fails, only the copy's owner can read it. */
	if (origin->public)
		fchmod(fd, 0644);
	else
		op_grant_by_list(fd, origin->readers, 6, 4);
}

/* Fails with ENOSPC if `size` more bytes do not fit on the disk, or under the size limit. */
static struct op_error *make_room(const struct op_session *session, uint64_t size)
{
	struct statvfs disk;

	if (fstatvfs(session->images, &disk) || !disk.f_blocks ||
	    disk.f_bavail * disk.f_frsize >=
		    size + OP_MIN(LEAVE_FREE, disk.f_blocks * disk.f_frsize / 8))
		return op_keeper_admit(session->keeper, size);
	return op_fail_as(ENOSPC, "the disk was too full for a copy");
}

static bool is_unchanged(int fd, const struct stat *seen)
{
	struct stat now;

	return !seen || (!fstat(fd, &now) && now.st_size == seen->st_size &&
			 op_timespec_ns(now.st_mtim) == op_timespec_ns(seen->st_mtim));
}

static struct op_error *changed(void)
{
	return op_fail_as(ESTALE, "the file was overwritten before it could be read");
}

/* Copies `fd` to `name` by way of the temporary name `aside`, unless the copy exists already. */
static struct op_error *write_copy(const struct op_session *session, const char *aside,
				   const char *name, int fd, uint64_t size, const struct stat *seen,
				   const struct op_origin *origin)
{
	int images_dir = session->images;
	/* A damaged copy is made again. */
	OP_AUTO_CLOSE int copy = op_failed(op_kept_check(images_dir, name))
					 ? -1
					 : op_open_regular(images_dir, name, O_NOFOLLOW);

	if (copy >= 0) {
		struct stat info;
		bool has_readers =
			origin->readers.uid != OP_NOBODY || origin->readers.gid != OP_NOBODY;

		/* Another original with the same contents may let more people read. */
		if (!fstat(copy, &info) && !(info.st_mode & S_IROTH) &&
		    (origin->public || has_readers))
			set_permissions(copy, origin);
		return NULL;
	}
	OP_TRY(make_room(session, size + FILE_OVERHEAD));
	unlinkat(images_dir, aside, 0);
	copy = openat(images_dir, aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	bool copied = copy >= 0 && op_copy_bytes(copy, fd, size);
	struct op_error *err = is_unchanged(fd, seen) ? NULL : changed();

	if (!err && copied)
		set_permissions(copy, origin);
	if (!err && (!copied || fdatasync(copy) || renameat(images_dir, aside, images_dir, name)))
		err = op_fail_errno("no copy could be made");
	if (err)
		unlinkat(images_dir, aside, 0);
	return err;
}

/* Makes a copy while both its names are pinned. On success, its final name stays pinned. */
static struct op_error *copy_in(const struct op_session *session,
				const char name[OP_KEPT_NAME_SIZE], int fd, uint64_t size,
				const struct stat *seen, const struct op_origin *origin,
				struct op_kept *kept)
{
	OP_AUTO_FREE char *aside = op_format(".copying.%d", gettid());

	op_keeper_pin(session->keeper, name);
	op_keeper_pin(session->keeper, aside);
	struct op_error *err = write_copy(session, aside, name, fd, size, seen, origin);

	op_keeper_unpin(session->keeper, aside);
	if (err)
		op_keeper_unpin(session->keeper, name);
	else
		memcpy(kept->name, name, OP_KEPT_NAME_SIZE);
	return err;
}

struct op_error *op_keep_elf(const struct op_session *session, int fd, const struct stat *seen,
			     const struct op_origin *origin, struct op_kept *kept)
{
	uint8_t identity[OP_HASH_SIZE], contents[OP_HASH_SIZE];
	char identity_hex[HEX_SIZE + 1], contents_hex[HEX_SIZE + 1], name[OP_KEPT_NAME_SIZE];
	uint64_t size = (uint64_t)seen->st_size;
	struct op_elf elf;

	*kept = (struct op_kept){ 0 };
	struct op_error *err = op_elf_read(fd, &elf);

	if (!err && size > OP_MOST_KEPT_BYTES)
		err = op_fail("the file is larger than 2 GB");
	/* Some file systems report no blocks for any file. */
	if (!err && seen->st_blocks && op_is_hollow(seen))
		err = op_fail("the file is nearly all holes");
	if (!err)
		err = op_elf_identity(fd, &elf, identity);
	if (!err)
		err = op_hash_file(fd, size, contents);
	if (!is_unchanged(fd, seen)) {
		op_error_free(err);
		return changed();
	}
	kept->build_id = elf.build_id;
	OP_TRY(err);
	memcpy(kept->identity, identity, sizeof identity);
	snprintf(name, sizeof name, "%s-%s-%u", op_hex(identity_hex, identity, sizeof identity),
		 op_hex(contents_hex, contents, sizeof contents), origin->owner_uid);
	return copy_in(session, name, fd, size, seen, origin, kept);
}

static void name_symbols(char name[OP_KEPT_NAME_SIZE], const struct op_kept *kept)
{
	const struct op_build_id *id = &kept->build_id;
	char hex[2 * HEX_SIZE + 1];

	op_hex(hex, id->size ? id->bytes : kept->identity,
	       id->size ? OP_MIN(id->size, HEX_SIZE) : OP_HASH_SIZE);
	snprintf(name, OP_KEPT_NAME_SIZE, "%s.symbols", hex);
}

bool op_keep_known_symbols(const struct op_session *session, struct op_kept *kept)
{
	char name[OP_KEPT_NAME_SIZE];

	name_symbols(name, kept);
	op_keeper_pin(session->keeper, name);
	if (!kept->build_id.size || op_failed(op_kept_check(session->images, name))) {
		op_keeper_unpin(session->keeper, name);
		return false;
	}
	memcpy(kept->name, name, sizeof name);
	return true;
}

struct op_error *op_keep_symbols(const struct op_session *session, const void *text, size_t size,
				 struct op_kept *kept)
{
	char name[OP_KEPT_NAME_SIZE], heading[OP_SYMBOLS_HEADING_SIZE + 1];

	if (!size)
		return op_fail("the kernel listed no symbols for it");
	op_symbols_heading(heading, text, size);
	OP_AUTO_CLOSE int fd = op_memory_file(heading, OP_SYMBOLS_HEADING_SIZE);

	if (fd < 0 || !op_write_all(fd, text, size))
		return op_fail_errno("no copy could be made");
	size += OP_SYMBOLS_HEADING_SIZE;
	if (!kept->build_id.size)
		OP_TRY(op_hash_file(fd, size, kept->identity));
	name_symbols(name, kept);
	return copy_in(session, name, fd, size, NULL, &(struct op_origin){ .public = true }, kept);
}

void op_keep_log_end(const struct op_session *session, const char *name)
{
	OP_AUTO_CLOSE int fd =
		openat(session->images, name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);

	/* A zero byte looks like a torn write, and nearly always fits on a full disk. */
	op_write_all(fd, "", 1);
}

struct op_error *op_keep_piece(const struct op_session *session, const char *name,
			       const struct op_origin *origin, struct op_codec *codec,
			       const struct op_buffer *piece)
{
	OP_AUTO_FREE struct op_buffer block = { 0 };
	struct stat info;

	op_block_put(codec, &block, OP_BLOCK_JIT_PIECE, piece, 1);
	OP_TRY(make_room(session, block.len));
	OP_AUTO_CLOSE int fd = openat(session->images, name,
				      O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || fstat(fd, &info))
		return op_fail_errno("no copy could be made");
	op_keeper_count(session->keeper, info.st_size ? 0 : FILE_OVERHEAD);
	if (!info.st_size || !origin->public)
		set_permissions(fd, origin);
	if (op_write_all(fd, block.at, block.len))
		return NULL;
	struct op_error *err = op_fail_errno("no copy could be made");

	return ftruncate(fd, info.st_size) ? op_wrap(err, "the log ends in part of a block") : err;
}
