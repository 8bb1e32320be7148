#include "libdb/images/pack.h"

#include "libdb/keeper.h"
#include "libutil/file.h"

#include <errno.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <zstd.h>

#define FRAME_BYTES (512 * OP_KIB) /* Each is a zstd frame of its own. */
#define ZSTD_LEVEL 1

static void free_compressor(ZSTD_CCtx **compressor)
{
	ZSTD_freeCCtx(*compressor);
}

/* Adds what it writes to `*written`. */
static struct op_error *compress_part(struct op_packing *packing, int fd, uint64_t size,
				      uint64_t *written)
{
	OP_AUTO(free_compressor) ZSTD_CCtx *compressor = ZSTD_createCCtx();
	size_t most_plain = OP_MIN(size, FRAME_BYTES), most_packed = ZSTD_compressBound(most_plain);
	OP_AUTO_FREE uint8_t *plain = op_resize(NULL, 1, most_plain + most_packed);

	for (uint64_t step; size; size -= step, packing->done_bytes += step) {
		step = OP_MIN(size, FRAME_BYTES);
		if (!compressor || !op_read_at(fd, plain, step, packing->done_bytes))
			return op_fail("the file could not be read");
		size_t packed = ZSTD_compressCCtx(compressor, plain + most_plain, most_packed,
						  plain, step, ZSTD_LEVEL);

		if (ZSTD_isError(packed) ||
		    !op_write_all(packing->draft.fd, plain + most_plain, packed))
			return op_fail("no copy could be made");
		*written += packed;
	}
	return NULL;
}

static struct op_error *finish(struct op_packing *packing, const struct op_original *original,
			       const char *suffix)
{
	OP_TRY(op_check_original(original, packing->name));
	op_set_readers(packing->draft.fd, original->origin);
	OP_TRY(op_draft_publish(&packing->draft, packing->name, suffix));
	op_ledger_set_copy(op_keeper_ledger(packing->draft.session->keeper), packing->name, true);
	op_pack_end(packing);
	return NULL;
}

struct op_error *op_pack_step(struct op_packing *packing, const struct op_session *session,
			      const struct op_original *original, const char *name,
			      uint64_t *credit_bytes)
{
	uint64_t left = (uint64_t)original->seen->st_size - packing->done_bytes, written = 0;
	uint64_t step = OP_MIN(left, *credit_bytes);
	struct op_ledger *ledger = op_keeper_ledger(session->keeper);
	/* Machine code shrinks to under half. If this does not, a later step asks for more. */
	struct op_copy_request request = { .bytes = OP_MAX(step, left / 2) + OP_FILE_OVERHEAD,
					   .owner_uid = op_kept_owner(name) };

	if (op_ledger_may_evict(ledger, name, op_now_ns()))
		request.worth = op_ledger_worth(ledger, name);
	snprintf(request.name, sizeof request.name, "%s", name);
	OP_TRY(op_check_disk(session, request.bytes));
	OP_TRY(op_keeper_admit_copy(session->keeper, &request));
	if (!*packing->name) {
		snprintf(packing->name, sizeof packing->name, "%s", name);
		OP_TRY(op_draft_open(&packing->draft, session));
		/* A reflink takes no room while the original lasts, but is counted in full. */
		if (!ioctl(packing->draft.fd, FICLONE, original->fd)) {
			request.bytes = left + OP_FILE_OVERHEAD - request.bytes;
			if (!op_failed(op_keeper_admit_copy(session->keeper, &request)))
				return finish(packing, original, "");
			op_draft_close(&packing->draft);
			OP_TRY(op_draft_open(&packing->draft, session));
			request.bytes = left + OP_FILE_OVERHEAD - request.bytes;
		}
	}
	struct op_error *err = compress_part(packing, original->fd, step, &written);

	*credit_bytes -= step;
	op_keeper_refund(session->keeper,
			 request.bytes - OP_MIN(request.bytes, written + OP_FILE_OVERHEAD));
	OP_TRY(err);
	return step == left ? finish(packing, original, OP_PACKED_SUFFIX)
			    : op_check_unchanged(original->fd, original->seen);
}

void op_pack_end(struct op_packing *packing)
{
	op_draft_close(&packing->draft);
	*packing = (struct op_packing){ 0 };
}
