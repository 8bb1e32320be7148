#include "librecord/capture/upkeep.h"

#include "libdb/images/lists.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

/* A binary earns a copy with this many samples, and one more for each so many bytes of its size. */
#define LEAST_SAMPLES 8
#define BYTES_A_SAMPLE (32 * OP_KIB)
/* zstd takes about 4 ms for a megabyte of machine code, so this rate costs 0.05% of one CPU. */
#define PACKED_BYTES_A_SECOND (128 * OP_KIB)
#define FIRST_CREDIT_BYTES (4 * OP_MIB)
#define MOST_CREDIT_BYTES (16 * OP_MIB)
#define LONGEST_PAUSE_NS (3 * OP_MINUTE) /* A large copy that cannot go on is then given up. */
#define FILE_TIME_STEP_NS (20 * OP_MS)

void op_known_binaries_add(struct op_known_binaries *binaries, struct op_object *object)
{
	if (object->kind != OP_IMAGE_ELF ||
	    !__atomic_load_n(&object->is_identified, __ATOMIC_ACQUIRE))
		return;
	bool has_failed = __atomic_load_n(&object->failed_ns, __ATOMIC_RELAXED);
	/* The vDSO has no path by which it could be opened again. */
	bool needs_fd = object->fd >= 0 && (object->samples || has_failed || *object->path != '/');
	struct op_known_binary binary = {
		.path = op_strdup(object->path),
		.seen = object->seen,
		.origin = object->origin,
		.fd = needs_fd ? fcntl(object->fd, F_DUPFD_CLOEXEC, 0) : -1,
		.samples = object->samples,
		.has_failed = has_failed,
	};

	memcpy(binary.name, object->kept.name, sizeof binary.name);
	object->samples = 0;
	OP_PUSH(*binaries, binary);
}

void op_known_binaries_deinit(struct op_known_binaries *binaries)
{
	OP_EACH (binary, *binaries) {
		free(binary->path);
		op_close_at(&binary->fd);
	}
	free(binaries->at);
}

static struct op_error *restore(const struct op_upkeep *upkeep, struct op_object *object)
{
	const struct op_session *session = upkeep->session;
	OP_AUTO_CLOSE int deleted = op_take_fd(&object->kept_fd);

	if (op_kept_exists(session->images, object->kept.name, OP_DROPPED_SUFFIX))
		return op_fail_as(ENOSPC, OP_OVER_FAIR_SHARE);
	struct op_error *err = op_restore_kept(session, object->kept.name, deleted);

	object->kept_fd = err ? op_take_fd(&deleted)
			      : op_open_regular(session->images, object->kept.name, O_NOFOLLOW);
	if (!err)
		op_note(upkeep->notes, "restored the names of %s, which had been deleted",
			object->path);
	return err;
}

/* Lets go of the objects that nothing else refers to. */
static void sweep_held(struct op_upkeep *upkeep)
{
	upkeep->swept_count = 0;
	OP_EACH (object, upkeep->held) {
		if (__atomic_load_n(&(*object)->references, __ATOMIC_ACQUIRE) == 1)
			op_object_release(*object);
		else
			upkeep->held.at[upkeep->swept_count++] = *object;
	}
	upkeep->held.len = upkeep->swept_count;
}

struct op_error *op_upkeep_hold(struct op_upkeep *upkeep, struct op_object *object)
{
	int images_dir = upkeep->session->images;

	if (object->kept_fd >= 0)
		return op_kept_exists(images_dir, object->kept.name, "") ? NULL
									 : restore(upkeep, object);
	if (object->is_held)
		return op_kept_exists(images_dir, object->kept.name, "")
			       ? NULL
			       : op_fail_as(ENOSPC, OP_OVER_FAIR_SHARE);
	if (!upkeep->session->keeper)
		return NULL;
	if (upkeep->held.len > 2 * upkeep->swept_count + 16)
		sweep_held(upkeep);
	object->kept_fd = op_open_regular(images_dir, object->kept.name, O_NOFOLLOW);
	object->is_held = object->kept_fd >= 0;
	if (object->is_held)
		OP_PUSH(upkeep->held, op_object_share(object));
	return NULL;
}

/* Opens the file that the recorder held, or else the one at its path if that is the same. */
static int open_original(const struct op_known_binary *binary)
{
	OP_AUTO_CLOSE int by_path = binary->fd < 0 ? open(binary->path, O_PATH | O_CLOEXEC) : -1;
	int fd = binary->fd < 0 ? by_path : binary->fd;
	struct stat now;

	return fd >= 0 && !fstat(fd, &now) && op_same_file_state(&now, &binary->seen)
		       ? op_reopen(fd)
		       : -1;
}

static bool has_copy(const struct op_upkeep *upkeep, const char *name)
{
	return op_kept_exists(upkeep->session->images, name, "") ||
	       op_kept_exists(upkeep->session->images, name, OP_PACKED_SUFFIX);
}

/* Returns false if the binary still lacks names, and another attempt may make them. */
static bool mend(const struct op_upkeep *upkeep, const struct op_known_binary *binary)
{
	const struct op_session *session = upkeep->session;
	struct op_ledger *ledger = op_keeper_ledger(session->keeper);
	bool is_copied;

	if (op_kept_exists(session->images, binary->name, OP_NAMES_SUFFIX) ||
	    op_kept_exists(session->images, binary->name, ""))
		return true;
	/* Names that the keeper removed are only worth asking for while they are in use. */
	if (!binary->samples && op_kept_exists(session->images, binary->name, OP_DROPPED_SUFFIX))
		return true;
	if (!op_ledger_may_attempt(ledger, binary->name))
		return false;
	OP_AUTO_CLOSE int fd = open_original(binary);

	if (fd < 0)
		return true;
	op_keeper_pin(session->keeper, binary->name);
	bool is_mended = !op_failed(op_keep_binary(
		session, &(struct op_original){ fd, &binary->seen, .origin = &binary->origin },
		binary->name, upkeep->postpones_copies, &is_copied));

	op_keeper_unpin(session->keeper, binary->name);
	if (is_mended)
		op_note(upkeep->notes, "kept the names of %s, which were missing", binary->path);
	return is_mended;
}

/*
 * Checking every file is needless while images/ has not changed. Returns its time of change, or 0
 * if that is so recent that another change could go unnoticed.
 */
static uint64_t settled_change_time(const struct op_upkeep *upkeep)
{
	struct stat dir = { 0 };

	fstat(upkeep->session->images, &dir);
	uint64_t changed_wall_ns = op_timespec_ns(dir.st_ctim);

	return changed_wall_ns + FILE_TIME_STEP_NS < op_clock_ns(CLOCK_REALTIME) ? changed_wall_ns
										 : 0;
}

void op_upkeep_restore_held(struct op_upkeep *upkeep)
{
	uint64_t changed_wall_ns = settled_change_time(upkeep);
	bool has_changed = !changed_wall_ns || changed_wall_ns != upkeep->held_checked_wall_ns;
	bool is_whole = true;

	OP_EACH (object, upkeep->held)
		if (has_changed && (*object)->kept_fd >= 0)
			is_whole &= !op_failed(op_upkeep_hold(upkeep, *object));
	upkeep->held_checked_wall_ns = is_whole ? changed_wall_ns : 0;
	sweep_held(upkeep);
}

static void mend_all(struct op_upkeep *upkeep, const struct op_known_binaries *binaries)
{
	uint64_t changed_wall_ns = settled_change_time(upkeep);
	bool has_changed = !changed_wall_ns || changed_wall_ns != upkeep->checked_wall_ns;
	bool is_whole = true;

	OP_EACH (binary, *binaries)
		if (has_changed || binary->has_failed || binary->samples)
			is_whole &= mend(upkeep, binary);
	upkeep->checked_wall_ns = is_whole ? changed_wall_ns : 0;
}

/* Returns whether it made any progress. */
static bool pack(struct op_upkeep *upkeep, struct op_packing *packing,
		 const struct op_known_binary *binary)
{
	OP_AUTO_CLOSE int fd = open_original(binary);

	if (fd < 0)
		return false;
	struct op_error *err =
		op_pack_step(packing, upkeep->session,
			     &(struct op_original){ fd, &binary->seen, .origin = &binary->origin },
			     binary->name, &upkeep->credit_bytes);

	if (err && (err->errnum != ENOSPC || !packing->done_bytes))
		op_pack_end(packing);
	if (err && err->errnum != ENOSPC)
		op_ledger_note_attempt(op_keeper_ledger(upkeep->session->keeper), binary->name,
				       OP_ATTEMPT_FAILED);
	return !op_failed(err);
}

/* A copy that the ledger lists and that is missing was deleted, so it has been earned before. */
static bool wants_copy(const struct op_upkeep *upkeep, const struct op_known_binary *binary,
		       bool may_be_deleted)
{
	struct op_ledger *ledger = op_keeper_ledger(upkeep->session->keeper);
	uint64_t price = LEAST_SAMPLES + (uint64_t)binary->seen.st_size / BYTES_A_SAMPLE;

	if (op_ledger_has_copy(ledger, binary->name) ? !may_be_deleted && !binary->samples
						     : binary->heat < (double)price)
		return false;
	return !has_copy(upkeep, binary->name) && op_ledger_may_attempt(ledger, binary->name) &&
	       !op_ledger_is_displaced(ledger, binary->name, op_now_ns()) &&
	       op_kept_exists(upkeep->session->images, binary->name, OP_NAMES_SUFFIX);
}

static int by_heat_of_a_byte(const void *first, const void *second)
{
	const struct op_known_binary *a = first, *b = second;

	return OP_COMPARE(b->heat * (double)a->seen.st_size, a->heat * (double)b->seen.st_size);
}

static void add_credit(struct op_upkeep *upkeep, uint64_t now_ns)
{
	uint64_t earned = upkeep->credited_ns ? (now_ns - upkeep->credited_ns) / OP_MS *
							PACKED_BYTES_A_SECOND / 1000
					      : FIRST_CREDIT_BYTES;

	upkeep->credit_bytes = OP_MIN(upkeep->credit_bytes + earned, MOST_CREDIT_BYTES);
	upkeep->credited_ns = now_ns;
}

/* The copies that the credit covers come first, and one larger copy gets what is left of it. */
static void pack_earned(struct op_upkeep *upkeep, struct op_known_binaries *binaries,
			bool may_be_deleted)
{
	const struct op_known_binary *large = NULL;
	uint64_t now_ns = op_now_ns();

	add_credit(upkeep, now_ns);
	OP_SORT(*binaries, by_heat_of_a_byte);
	OP_EACH (binary, *binaries) {
		OP_AUTO(op_pack_end) struct op_packing small = { 0 };

		if (!strcmp(binary->name, upkeep->large.name))
			large = large && large->fd >= 0 ? large : binary;
		else if (!wants_copy(upkeep, binary, may_be_deleted))
			continue;
		else if ((uint64_t)binary->seen.st_size <= upkeep->credit_bytes)
			pack(upkeep, &small, binary);
		else if (!*upkeep->large.name && upkeep->credit_bytes &&
			 pack(upkeep, &upkeep->large, binary))
			upkeep->large_step_ns = now_ns;
	}
	if (large && upkeep->credit_bytes && pack(upkeep, &upkeep->large, large))
		upkeep->large_step_ns = now_ns;
	if (*upkeep->large.name && now_ns > upkeep->large_step_ns + LONGEST_PAUSE_NS) {
		op_ledger_note_attempt(op_keeper_ledger(upkeep->session->keeper),
				       upkeep->large.name, OP_ATTEMPT_FAILED);
		op_pack_end(&upkeep->large);
	}
}

void op_upkeep_run(struct op_upkeep *upkeep, struct op_known_binaries *binaries, bool makes_copies)
{
	struct op_ledger *ledger = op_keeper_ledger(upkeep->session->keeper);
	uint64_t checked_wall_ns = upkeep->checked_wall_ns;

	upkeep->postpones_copies = !makes_copies;
	if (!binaries->are_being_kept)
		mend_all(upkeep, binaries);
	bool has_changed = !checked_wall_ns || checked_wall_ns != upkeep->checked_wall_ns;

	OP_EACH (binary, *binaries) {
		struct stat now;

		binary->heat = op_ledger_add_samples(
			ledger, binary->name, (uint64_t)binary->seen.st_size, binary->samples);
		if (binary->fd >= 0 && !fstat(binary->fd, &now))
			op_ledger_set_original(ledger, binary->name,
					       !now.st_nlink ||
						       !op_same_file_state(&now, &binary->seen));
	}
	if (makes_copies)
		pack_earned(upkeep, binaries, has_changed);
	op_ledger_save_news(ledger, upkeep->session->images);
}

void op_upkeep_deinit(struct op_upkeep *upkeep)
{
	OP_EACH (object, upkeep->held)
		op_object_release(*object);
	free(upkeep->held.at);
	op_pack_end(&upkeep->large);
}
