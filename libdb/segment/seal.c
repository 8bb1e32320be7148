#include "libdb/segment/seal.h"

#include "libdb/segment/builder.h"

#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define ASIDE ".sealing" /* The segment's name while it is being written. */

static void add_group(void *builder, const struct op_segment *segment, const struct op_group *group)
{
	(void)segment;
	op_builder_add(builder, group);
}

static struct op_error *write_segment(int set_dir, struct op_segment_file *journal)
{
	OP_AUTO_FREE struct op_segment_names sealed = { 0 };
	OP_AUTO_FREE struct op_buffer tables = { 0 };
	struct op_block_walk walk = { .in = op_buffer_cursor(&journal->bytes) };
	struct op_block block;

	OP_TRY(op_segments_list(set_dir, &sealed, NULL));
	/* An earlier attempt renamed the segment into place, but may not have synced it. */
	if (op_segments_reach(&sealed, journal->segment.header.first_sequence))
		return fsync(set_dir) ? op_fail_errno("cannot sync") : NULL;
	struct op_builder *builder = op_builder_new(&journal->segment);

	op_segment_visit_rows(
		journal, walk.in, true,
		&(struct op_reading){ .group = add_group, .context = builder, .copies = true });
	/* Blocks other than rows are copied unchanged, whatever their format. */
	while (op_block_next(&walk, &block))
		if (block.type != OP_BLOCK_ROWS)
			op_put(&tables, block.whole.at, block.whole.left);
	struct op_error *err = op_builder_write(builder, set_dir, ASIDE, &tables);

	op_builder_free(builder);
	return err;
}

struct op_error *op_seal_journal(int set_dir)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file journal = { 0 };
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_CLOSE int fd = op_open_regular(set_dir, OP_JOURNAL, O_NOFOLLOW);

	if (fd < 0)
		return errno == ENOENT ? NULL : op_fail_errno("cannot open the journal");
	OP_TRY(op_wrap(op_read_fd(fd, OP_MOST_FILE_BYTES, &journal.bytes), "the journal"));
	OP_TRY(op_segment_file_decode(&journal, &strings, OP_AS_STORED));
	if (journal.has_header && journal.segment.windows.len)
		OP_TRY(op_wrap(write_segment(set_dir, &journal), "cannot seal the journal"));
	if (journal.damaged ? renameat(set_dir, OP_JOURNAL, set_dir, OP_DAMAGED_JOURNAL)
			    : unlinkat(set_dir, OP_JOURNAL, 0))
		return op_fail_errno("cannot remove the sealed journal");
	return NULL;
}
