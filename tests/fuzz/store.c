/*
 * The input is a journal with no checksums, which a fuzzer could not guess: for each block a type,
 * a size of two bytes and the payload. Type 0 is put in as it is. The journal is then read, sealed
 * and made coarser, and must hold the same samples at each step.
 */
#include "tests/fuzz/targets.h"

#include "libdb/retention/coarsen.h"
#include "libdb/retention/verify.h"
#include "libdb/segment/file.h"
#include "libdb/segment/seal.h"
#include "libpp/load/load.h"
#include "libpp/views/caveats.h"
#include "libtrace/write/output.h"
#include "libutil/file.h"

#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define IS_FORMAT_2 0x80 /* In the byte that gives a block's type. */

/* Changes the version of the block at the end of the journal, and mends its checksum. */
static void make_format_1(struct op_buffer *journal, size_t start)
{
	uint8_t *block = journal->at + start;

	block[12] = 1;
	uint64_t checksum = XXH3_64bits(block + 12, journal->len - start - 12);

	memcpy(block + 4, &checksum, sizeof checksum);
}

static void write_journal(int set_dir, struct op_cursor in)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer journal = { 0 };
	OP_AUTO_CLOSE int fd = openat(set_dir, OP_JOURNAL, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	while (in.left) {
		uint8_t type = op_take_u8(&in);
		uint64_t size = op_take_u16(&in);
		struct op_cursor part = op_take_part(&in, OP_MIN(size, in.left));
		struct op_buffer payload = { (uint8_t *)part.at, part.left, 0 };
		size_t start = journal.len;

		if (type)
			op_block_put(&codec, &journal, type & ~IS_FORMAT_2, &payload, 1);
		else
			op_put(&journal, part.at, part.left);
		if (type && !(type & IS_FORMAT_2))
			make_format_1(&journal, start);
	}
	op_write_all(fd, journal.at, journal.len);
}

static uint64_t count_samples(const struct op_session *session)
{
	OP_AUTO(op_verify_result_deinit) struct op_verify_result result = { 0 };

	op_failed(op_verify(session, &result));
	return result.samples;
}

static void report(const char *session_dir, enum op_depth depth)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	const struct op_notes quiet = { 0 };
	struct op_query query = { .origin.session_dir = session_dir,
				  .group.depth = depth,
				  .group.has_timeline = depth == OP_DEPTH_SYMBOLS,
				  .notes = &quiet };

	if (op_failed(op_profile_load(&query, &profile)))
		return;
	op_profile_explain_span(profile, &quiet);
	op_profile_explain(profile, &quiet);
}

static void begin_output(const struct op_trace_output *output)
{
	(void)output;
}

static void report_trace(const char *session_dir)
{
	const struct op_notes quiet = { 0 };
	struct op_trace_output output = { fopen("/dev/null", "we"), .session_dir = session_dir,
					  .top = 5, .notes = &quiet, .begin = begin_output };

	op_failed(op_write_trace_list(&output));
	op_failed(op_write_trace_report(&output));
	output.format = OP_TRACE_AS_CHROME;
	op_failed(op_write_trace_report(&output));
	fclose(output.out);
}

static void exercise(const struct op_session *session, int set_dir)
{
	uint64_t samples = count_samples(session);

	report(session->path, OP_DEPTH_STACKS);
	report(session->path, OP_DEPTH_SYMBOLS);
	report_trace(session->path);
	if (op_failed(op_seal_journal(set_dir)))
		return;
	for (bool goes_on = true; goes_on;) {
		OP_AUTO(op_outlines_deinit) struct op_outlines outlines = { 0 };
		struct op_segment_name made;
		size_t used;

		if (op_failed(op_outlines_read(set_dir, &outlines)) ||
		    (outlines.len && count_samples(session) != samples))
			abort();
		goes_on = outlines.len && op_grain_info(outlines.at->name.grain)->next &&
			  !op_failed(op_coarsen(set_dir,
						&(struct op_coarsening){ outlines.at, .count = 1 },
						&used, &made));
	}
	report(session->path, OP_DEPTH_STACKS);
}

void fuzz_store(struct op_cursor in)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	char folder[] = "/dev/shm/opscope-fuzz-XXXXXX";
	OP_AUTO_CLOSE int set_dir = -1;

	if (!mkdtemp(folder) || op_session_create(&session, folder) ||
	    op_session_make_set(&session, OP_CURRENT, &set_dir))
		abort();
	write_journal(set_dir, in);
	exercise(&session, set_dir);
	op_failed(op_remove_tree(AT_FDCWD, folder));
}
