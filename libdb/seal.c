/* Turns the journal into a segment: written aside, synced, and then renamed into place. */
#include "libdb/segment.h"

#include "libutil/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define ASIDE ".sealing"
#define DAMAGED_JOURNAL "journal.damaged"
#define BLOCK_TARGET (256 * OP_KIB) /* of offsets; it bounds what one flipped byte can cost */

struct output {
	uint32_t image, event, cpu, unused; /* the key */
	uint64_t samples;
	struct op_row_columns columns;
	struct op_buffer blocks;
};

struct sealing {
	struct op_codec codec;
	struct op_index index;
	OP_VEC(struct output) outputs;
	OP_VEC(uint32_t) first_alike; /* for each image, the first with its path and kept file */
};

static void sealing_deinit(struct sealing *sealing)
{
	OP_EACH (output, sealing->outputs) {
		op_put_rows_block(&sealing->codec, &output->blocks, &output->columns);
		free(output->blocks.at);
	}
	free(sealing->outputs.at);
	free(sealing->index.slots);
	free(sealing->first_alike.at);
	op_codec_deinit(&sealing->codec);
}

/* One image can have several entries: it may have been mapped, forgotten and mapped again. */
static void find_alike_images(struct sealing *sealing, const struct op_tables *tables)
{
	struct name {
		const char *path, *kept; /* interned */
		uint32_t first;
	};
	OP_AUTO_FREE OP_VEC(struct name) names = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };

	OP_EACH (image, tables->images) {
		struct name name = { image->path, image->kept,
				     (uint32_t)(image - tables->images.at) };
		uint32_t number = OP_INTERN(index, names, &name, offsetof(struct name, first));

		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): interning has added it
		OP_PUSH(sealing->first_alike, names.at[number].first);
	}
}

static void sort_group(void *context, const struct op_segment *segment,
		       const struct op_group *group)
{
	struct sealing *sealing = context;
	const struct op_context *of = &segment->tables.contexts.at[group->context];
	struct output key = { .image = sealing->first_alike.at[group->image],
			      .event = of->event,
			      .cpu = of->cpu };
	uint32_t number =
		OP_INTERN(sealing->index, sealing->outputs, &key, offsetof(struct output, samples));
	struct output *output = &sealing->outputs.at[number];

	op_columns_add(&output->columns, group);
	for (size_t i = 0; i < group->row_count; i++)
		output->samples += group->rows[i].samples;
	if (output->columns.offsets.len >= BLOCK_TARGET)
		op_put_rows_block(&sealing->codec, &output->blocks, &output->columns);
}

static void put_name_part(struct op_buffer *out, const char *text)
{
	for (size_t i = 0; text[i] && i < 48; i++)
		op_put(out,
		       isalnum((unsigned char)text[i]) || strchr("+-.", text[i]) ? &text[i] : "_",
		       1);
}

/* The numbers make the name unique. The rest is for people, and no reader relies on it. */
static char *name_output(const struct op_segment *segment, const struct output *output)
{
	struct op_buffer name = { 0 };

	op_put_format(&name, "%u-", output->image);
	put_name_part(&name, op_base_name(segment->tables.images.at[output->image].path));
	op_put_format(&name, ".%u-", output->event);
	put_name_part(&name, segment->header.events[output->event].name);
	if (output->cpu != OP_MERGED)
		op_put_format(&name, ".cpu%u", output->cpu);
	return op_buffer_text(&name);
}

/* Starts the write-back at once, so that syncing all the files later takes about one wait. */
static struct op_error *write_new(int dir, const char *name, const struct op_buffer *bytes)
{
	OP_AUTO_CLOSE int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0 || fchmod(fd, 0644) || !op_write_all(fd, bytes->at, bytes->len))
		return op_fail_errno("cannot write %s", name);
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return NULL;
}

static struct op_error *sync_all(int dir)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	OP_TRY(op_list_dir(dir, ".", &names));
	op_list_add(&names, ".");
	OP_EACH (name, names) {
		OP_AUTO_CLOSE int fd = openat(dir, *name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

		if (fd < 0 || fsync(fd))
			return op_fail_errno("cannot sync %s", *name);
	}
	return NULL;
}

static struct op_error *write_files(int dir, struct op_segment_file *journal)
{
	OP_AUTO(sealing_deinit) struct sealing sealing = { 0 };
	OP_AUTO_FREE struct op_buffer list = { 0 };
	OP_AUTO_FREE struct op_buffer tables = { 0 };
	struct op_block_walk walk = { .in = op_buffer_cursor(&journal->bytes) };
	struct op_block block;

	find_alike_images(&sealing, &journal->segment.tables);
	op_segment_visit_rows(journal, walk.in, true,
			      &(struct op_reading){ .group = sort_group, .context = &sealing });
	OP_EACH (output, sealing.outputs) {
		OP_AUTO_FREE char *name = name_output(&journal->segment, output);
		OP_AUTO_FREE struct op_buffer entry = { 0 };

		op_put_rows_block(&sealing.codec, &output->blocks, &output->columns);
		OP_TRY(write_new(dir, name, &output->blocks));
		op_put_cstring(&entry, name);
		op_put_varint(&entry, output->samples);
		op_put_sized(&list, entry.at, entry.len);
	}
	while (op_block_next(&walk, &block))
		if (block.type != OP_BLOCK_ROWS)
			op_put(&tables, block.whole.at, block.whole.left);
	op_block_put(&sealing.codec, &tables, OP_BLOCK_FILES, &list, 1);
	OP_TRY(write_new(dir, OP_TABLES_FILE, &tables));
	return sync_all(dir);
}

static struct op_error *write_segment(int set_dir, struct op_segment_file *journal)
{
	const struct op_segment *segment = &journal->segment;
	OP_AUTO_FREE char *name =
		op_format("%010" PRIu64 "-%010" PRIu64, segment->header.first_sequence,
			  segment->windows.at[segment->windows.len - 1].last_sequence);

	if (!faccessat(set_dir, name, F_OK, 0)) /* a crash came just before the journal's removal */
		return NULL;
	OP_TRY(op_remove_tree(set_dir, ASIDE));
	if (mkdirat(set_dir, ASIDE, 0755))
		return op_fail_errno("cannot create a segment");
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, ASIDE);

	if (dir < 0 || fchmod(dir, 0755))
		return op_fail_errno("cannot create a segment");
	OP_TRY(write_files(dir, journal));
	if (renameat(set_dir, ASIDE, set_dir, name) || fsync(set_dir))
		return op_fail_errno("cannot put the segment %s in place", name);
	return NULL;
}

struct op_error *op_seal_journal(int set_dir)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file journal = { 0 };
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_CLOSE int fd = op_open_regular(set_dir, OP_JOURNAL, O_NOFOLLOW);

	if (fd < 0)
		return errno == ENOENT ? NULL : op_fail_errno("cannot open the journal");
	OP_TRY(op_wrap(op_read_fd(fd, OP_MOST_FILE_BYTES, &journal.bytes), "the journal"));
	OP_TRY(op_segment_file_decode(&journal, &strings, false));
	if (journal.has_header && journal.segment.windows.len) {
		struct op_error *err = write_segment(set_dir, &journal);

		if (err) {
			op_failed(op_remove_tree(set_dir, ASIDE));
			return op_wrap(err, "cannot seal the journal");
		}
	}
	if (journal.damaged ? renameat(set_dir, OP_JOURNAL, set_dir, DAMAGED_JOURNAL)
			    : unlinkat(set_dir, OP_JOURNAL, 0))
		return op_fail_errno("cannot remove the sealed journal");
	return NULL;
}
