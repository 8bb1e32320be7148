#include "libdb/images/binary.h"

#include "libdb/images/draft.h"
#include "libdb/images/indexer.h"
#include "libdb/keeper.h"
#include "libutil/file.h"
#include "libutil/map.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define LEAST_STAMPED_BYTES OP_MIB /* A smaller file is hashed in well under a millisecond. */
/* File times are coarse, so a file that changed this lately could change again unnoticed. */
#define SETTLING_NS (2 * OP_SECOND)

/*
 * Returns the file's stamp (ledger.h), or 0. No user can set the time of a file's last change of
 * status. Read-only images give all their files one time, so the build ID is needed too.
 */
static uint64_t stamp_of(const struct stat *file, const struct op_build_id *id)
{
	uint64_t changed_wall_ns = op_timespec_ns(file->st_ctim);
	const uint64_t attributes[] = { file->st_dev,
					file->st_ino,
					file->st_uid,
					(uint64_t)file->st_size,
					op_timespec_ns(file->st_mtim),
					changed_wall_ns,
					op_hash_bytes(id->bytes, id->size) };

	if (!id->size || (uint64_t)file->st_size < LEAST_STAMPED_BYTES ||
	    changed_wall_ns + SETTLING_NS > op_clock_ns(CLOCK_REALTIME))
		return 0;
	return op_hash_bytes(attributes, sizeof attributes) | 1;
}

static bool recall(struct op_ledger *ledger, uint64_t stamp, struct op_kept *kept)
{
	OP_AUTO_FREE char *name = stamp ? op_ledger_find_stamp(ledger, stamp) : NULL;

	if (!name || strspn(name, "0123456789abcdef") != OP_HASH_DIGITS ||
	    strlen(name) >= sizeof kept->name)
		return false;
	memcpy(kept->name, name, strlen(name) + 1);
	for (size_t i = 0; i < OP_HASH_SIZE; i++) {
		char digits[] = { name[2 * i], name[2 * i + 1], '\0' };

		kept->identity[i] = (uint8_t)strtoul(digits, NULL, 16);
	}
	return true;
}

static struct op_error *hash_binary(const struct op_original *original, const struct op_elf *elf,
				    struct op_kept *kept)
{
	char identity_hex[OP_HASH_DIGITS + 1], contents_hex[OP_HASH_DIGITS + 1];
	uint64_t size = (uint64_t)original->seen->st_size;
	uint8_t contents[OP_HASH_SIZE];

	if (size > OP_MOST_KEPT_BYTES)
		return op_fail("the file is larger than 2 GB");
	/* Some file systems report no blocks for any file. */
	if (original->seen->st_blocks && op_is_sparse(original->seen))
		return op_fail("the file is nearly all holes");
	OP_TRY(op_elf_hash(original->fd, elf, size, kept->identity, contents));
	snprintf(kept->name, sizeof kept->name, "%s-%s-%u",
		 op_hex(identity_hex, kept->identity, OP_HASH_SIZE),
		 op_hex(contents_hex, contents, OP_HASH_SIZE), original->origin->owner_uid);
	return NULL;
}

/* A file that has changed explains any other failure, so this replaces `err`. */
static struct op_error *unless_changed(const struct op_original *original, struct op_error *err)
{
	struct op_error *change = op_check_unchanged(original->fd, original->seen);

	if (change)
		op_error_free(err);
	return change ? change : err;
}

struct op_error *op_identify_binary(const struct op_session *session,
				    const struct op_original *original, struct op_kept *kept)
{
	struct op_ledger *ledger = op_keeper_ledger(session->keeper);
	struct op_kept found = { 0 };
	struct stat now;
	struct op_elf elf;
	struct op_error *err = op_elf_read(original->fd, &elf);
	uint64_t stamp = err || fstat(original->fd, &now) ? 0 : stamp_of(&now, &elf.build_id);
	bool is_recalled = recall(ledger, stamp, &found);

	if (!err && !is_recalled)
		err = hash_binary(original, &elf, &found);
	err = unless_changed(original, err);
	*kept = err ? (struct op_kept){ 0 } : found;
	if (!err || err->errnum != ESTALE)
		kept->build_id = elf.build_id;
	OP_TRY(err);
	op_keeper_pin(session->keeper, kept->name);
	if (stamp && !is_recalled)
		op_ledger_set_stamp(ledger, kept->name, stamp);
	return NULL;
}

static void unmark_dropped(const struct op_session *session, const char *name)
{
	OP_AUTO_FREE char *mark = op_format("%s" OP_DROPPED_SUFFIX, name);

	unlinkat(session->images, mark, 0);
}

static struct op_error *write_copy(const struct op_session *session,
				   const struct op_original *original, const char *name)
{
	struct op_copy_request request = { (uint64_t)original->seen->st_size + OP_FILE_OVERHEAD,
					   .owner_uid = original->origin->owner_uid,
					   .may_wait = true };
	OP_AUTO_DRAFT struct op_draft draft = { 0 };

	OP_TRY(op_check_disk(session, request.bytes));
	OP_TRY(op_keeper_admit_copy(session->keeper, &request));
	OP_TRY(op_draft_open(&draft, session));
	OP_TRY(unless_changed(
		original, op_copy_bytes(draft.fd, original->fd, (uint64_t)original->seen->st_size)
				  ? NULL
				  : op_fail_errno("no copy could be made")));
	OP_TRY(op_check_original(original, name));
	op_set_readers(draft.fd, original->origin);
	OP_TRY(op_draft_publish(&draft, name, ""));
	unmark_dropped(session, name);
	op_ledger_set_copy(op_keeper_ledger(session->keeper), name, true);
	return NULL;
}

static struct op_error *build_index(const struct op_session *session, int fd, const char *name,
				    struct op_buffer *index)
{
	struct op_ledger *ledger = op_keeper_ledger(session->keeper);

	if (!op_ledger_may_attempt(ledger, name))
		return op_fail_as(EAGAIN, "its names could not be indexed a moment ago");
	struct op_error *err = op_build_index(fd, index);

	if (err)
		op_ledger_note_attempt(ledger, name,
				       err->errnum == OP_UNINDEXABLE ? OP_ATTEMPT_BAD_FILE
								     : OP_ATTEMPT_FAILED);
	return err;
}

static struct op_error *publish_index(struct op_draft *draft, const char *name,
				      const struct op_buffer *index)
{
	if (!op_write_all(draft->fd, index->at, index->len))
		return op_fail_errno("its names index could not be written");
	OP_TRY(op_draft_publish(draft, name, OP_NAMES_SUFFIX));
	unmark_dropped(draft->session, name);
	op_ledger_note_attempt(op_keeper_ledger(draft->session->keeper), name, OP_ATTEMPT_WORKED);
	return NULL;
}

static struct op_error *write_index(const struct op_session *session,
				    const struct op_original *original, const char *name)
{
	OP_AUTO_FREE struct op_buffer index = { 0 };
	OP_AUTO_DRAFT struct op_draft draft = { 0 };

	/* A user who will be refused is refused before the helper has spent any time. */
	OP_TRY(op_keeper_admit(session->keeper, op_kept_owner(name), OP_FILE_OVERHEAD));
	OP_TRY(unless_changed(original, build_index(session, original->fd, name, &index)));
	struct op_error *err = op_check_original(original, name);

	if (!err)
		err = op_keeper_admit(session->keeper, op_kept_owner(name), index.len);
	if (!err)
		err = op_draft_open(&draft, session);
	if (!err) {
		op_set_readers(draft.fd, original->origin);
		err = publish_index(&draft, name, &index);
	}
	if (err) /* The index would only be built in vain again. */
		op_ledger_note_attempt(op_keeper_ledger(session->keeper), name, OP_ATTEMPT_FAILED);
	return err;
}

struct op_error *op_keep_binary(const struct op_session *session,
				const struct op_original *original, const char *name,
				bool postpones_copy, bool *is_copied)
{
	OP_AUTO_FREE char *index = op_format("%s" OP_NAMES_SUFFIX, name);
	OP_AUTO_FREE char *packed = op_format("%s" OP_PACKED_SUFFIX, name);
	bool copies_first =
		!postpones_copy && !op_keeper_earns_copies(session->keeper) &&
		!op_ledger_is_displaced(op_keeper_ledger(session->keeper), name, op_now_ns());
	bool has_index = op_reuse_kept(session, index, original->origin);

	op_widen_readers(session, packed, original->origin);
	if (has_index && !copies_first)
		op_widen_readers(session, name, original->origin);
	/* Checking a copy means reading all of it, which an index makes needless. */
	*is_copied = (copies_first || !has_index) && op_reuse_kept(session, name, original->origin);
	if (*is_copied ||
	    (has_index && (!copies_first || op_kept_exists(session->images, packed, ""))))
		return NULL;
	struct op_error *err = copies_first ? write_copy(session, original, name)
					    : write_index(session, original, name);

	*is_copied = copies_first && !err;
	if (!err || has_index) {
		op_error_free(err);
		return NULL;
	}
	if (err->errnum == ESTALE || (!copies_first && err->errnum == ENOSPC))
		return err;
	/* Either form gives the names, and the keeper indexes a copy before it evicts it. */
	if (copies_first) {
		op_error_free(err);
		return write_index(session, original, name);
	}
	*is_copied = !op_failed(write_copy(session, original, name));
	if (*is_copied)
		op_note_error(op_keeper_notes(session->keeper),
			      op_wrap(err, "warning: %s is copied whole", name));
	return *is_copied ? NULL : err;
}

struct op_error *op_index_copy(const struct op_session *session, const char *file, bool may_remove)
{
	OP_AUTO_FREE char *name = op_kept_name_of(file);
	OP_AUTO_FREE char *index_file = op_format("%s" OP_NAMES_SUFFIX, name);
	OP_AUTO_FREE struct op_buffer index = { 0 };
	OP_AUTO_DRAFT struct op_draft draft = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	if (!op_failed(op_kept_check(session->images, index_file)))
		return NULL;
	OP_AUTO_CLOSE int copy = op_open_regular(session->images, file, O_NOFOLLOW);

	OP_TRY(op_kept_open_elf(session->images, file, &fd));
	OP_TRY(build_index(session, fd, name, &index));
	OP_TRY(op_draft_open(&draft, session));
	op_grant_alike(draft.fd, copy);
	struct op_error *err = publish_index(&draft, name, &index);

	if (!err)
		return NULL;
	if (err->errnum != ENOSPC || !may_remove) {
		/* A full disk causes no pause, because evicting the copy is what makes room. */
		if (err->errnum != ENOSPC)
			op_ledger_note_attempt(op_keeper_ledger(session->keeper), name,
					       OP_ATTEMPT_FAILED);
		return err;
	}
	op_error_free(err);
	op_close_at(&copy);
	op_close_at(&fd);
	unlinkat(session->images, file, 0);
	lseek(draft.fd, 0, SEEK_SET);
	if (!op_failed(publish_index(&draft, name, &index)))
		return NULL;
	op_kept_mark_dropped(session->images, name);
	return op_fail_as(ENODATA,
			  "the disk was too full for its names index, even without the copy");
}

struct op_error *op_take_snapshot(const struct op_session *session,
				  const struct op_original *original, const char *name)
{
	uint64_t size = (uint64_t)original->seen->st_size;

	OP_TRY(op_keeper_lend(session->keeper, size + OP_FILE_OVERHEAD));
	op_keeper_pin(session->keeper, name);
	unlinkat(session->images, name, 0);
	OP_AUTO_CLOSE int fd =
		openat(session->images, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct op_error *err = unless_changed(
		original,
		fd >= 0 && op_copy_bytes(fd, original->fd, size) &&
				!futimens(fd, (struct timespec[]){ original->seen->st_atim,
								   original->seen->st_mtim })
			? NULL
			: op_fail_errno("no copy could be made"));

	if (err)
		op_remove_snapshot(session, name);
	return err;
}

void op_remove_snapshot(const struct op_session *session, const char *name)
{
	op_keeper_refund(session->keeper, op_disk_use(session->images, name));
	unlinkat(session->images, name, 0);
	op_keeper_unpin(session->keeper, name);
}
