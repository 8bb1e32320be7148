#include "libdb/images/lists.h"

#include "libdb/images/draft.h"
#include "libdb/keeper.h"
#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static struct op_error *make_room(const struct op_session *session, const char *name, uint64_t size)
{
	OP_TRY(op_check_disk(session, size));
	return op_keeper_admit(session->keeper, op_kept_owner(name), size);
}

struct op_error *op_restore_kept(const struct op_session *session, const char *name, int deleted)
{
	OP_AUTO_DRAFT struct op_draft draft = { 0 };
	struct stat info;

	OP_TRY(op_draft_open(&draft, session));
	if (fstat(deleted, &info) || !op_copy_bytes(draft.fd, deleted, (uint64_t)info.st_size))
		return op_fail_errno("no copy could be made");
	op_keeper_count(session->keeper, (uint64_t)info.st_size);
	op_grant_alike(draft.fd, deleted);
	return op_draft_publish(&draft, name, "");
}

static struct op_error *write_symbols(const struct op_session *session, const char *name, int fd,
				      uint64_t size)
{
	static const struct op_origin kernel = { .public = true };
	OP_AUTO_DRAFT struct op_draft draft = { 0 };

	if (op_reuse_kept(session, name, &kernel))
		return NULL;
	OP_TRY(make_room(session, name, size + OP_FILE_OVERHEAD));
	OP_TRY(op_draft_open(&draft, session));
	if (!op_copy_bytes(draft.fd, fd, size))
		return op_fail_errno("no copy could be made");
	op_set_readers(draft.fd, &kernel);
	return op_draft_publish(&draft, name, "");
}

static void name_symbols(char name[OP_KEPT_NAME_SIZE], const struct op_kept *kept)
{
	const struct op_build_id *id = &kept->build_id;
	char hex[2 * OP_HASH_DIGITS + 1];

	op_hex(hex, id->size ? id->bytes : kept->identity,
	       id->size ? OP_MIN(id->size, OP_HASH_DIGITS) : OP_HASH_SIZE);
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
	op_keeper_pin(session->keeper, name);
	struct op_error *err = write_symbols(session, name, fd, size);

	if (err)
		op_keeper_unpin(session->keeper, name);
	else
		memcpy(kept->name, name, sizeof name);
	return err;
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
	OP_TRY(make_room(session, name, block.len));
	OP_AUTO_CLOSE int fd = openat(session->images, name,
				      O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || fstat(fd, &info))
		return op_fail_errno("no copy could be made");
	op_keeper_count(session->keeper, info.st_size ? 0 : OP_FILE_OVERHEAD);
	if (!info.st_size || !origin->public)
		op_set_readers(fd, origin);
	if (op_write_all(fd, block.at, block.len))
		return NULL;
	struct op_error *err = op_fail_errno("no copy could be made");

	return ftruncate(fd, info.st_size) ? op_wrap(err, "the log ends in part of a block") : err;
}
