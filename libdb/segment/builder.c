#include "libdb/segment/builder.h"

#include "libdb/segment/outline.h"
#include "libutil/file.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

/* A block ends once its offsets take this many bytes, which bounds what one bad byte can cost. */
#define BLOCK_TARGET (16 * OP_KIB)

/*
 * The rows whose leaf is not native share a file. So do all those of a folded segment, where a file
 * for each image would be mostly an empty disk block.
 */
#define NO_IMAGE UINT32_MAX

/* One sample file. */
struct output {
	uint32_t image, event, cpu, unused; /* These are the key. */
	uint64_t samples;
	struct op_row_columns columns; /* The rows that are not in a block yet. */
	struct op_buffer blocks;
};

/* Maps an image's path and kept file to the first table entry that has them. */
struct image_name {
	const char *path, *kept; /* These are interned, and are the key. */
	uint32_t first;
};

struct op_builder {
	const struct op_segment *segment;
	struct op_codec codec;
	struct op_index index;
	OP_VEC(struct output) outputs;
	struct op_index name_index;
	OP_VEC(struct image_name) names;
};

void op_builder_free(struct op_builder *builder)
{
	OP_EACH (output, builder->outputs) {
		op_row_columns_deinit(&output->columns);
		free(output->blocks.at);
	}
	free(builder->outputs.at);
	free(builder->index.slots);
	free(builder->names.at);
	free(builder->name_index.slots);
	op_codec_deinit(&builder->codec);
	free(builder);
}

struct op_builder *op_builder_new(const struct op_segment *segment)
{
	struct op_builder *builder = OP_NEW(struct op_builder);

	builder->segment = segment;
	return builder;
}

/*
 * Returns the first table entry for the same image. An image has several entries if it was mapped,
 * forgotten and mapped again.
 */
static uint32_t first_alike(struct op_builder *builder, uint32_t entry)
{
	const struct op_image_info *image = &builder->segment->tables.images.at[entry];
	struct image_name name = { image->path, image->kept, entry };
	uint32_t number = OP_INTERN(builder->name_index, builder->names, &name,
				    offsetof(struct image_name, first));

	return builder->names.at ? builder->names.at[number].first : entry;
}

void op_builder_add(struct op_builder *builder, const struct op_group *group)
{
	const struct op_context *of = &builder->segment->tables.contexts.at[group->context];
	struct output key = { .image = group->code.type == OP_FRAME_NATIVE &&
						       !op_segment_is_folded(builder->segment)
					       ? first_alike(builder, group->code.number)
					       : NO_IMAGE,
			      .event = of->event,
			      .cpu = of->cpu };
	uint32_t number =
		OP_INTERN(builder->index, builder->outputs, &key, offsetof(struct output, samples));
	struct output *output = &builder->outputs.at[number];

	op_columns_add(&output->columns, group);
	for (size_t i = 0; i < group->row_count; i++)
		output->samples += group->rows[i].samples;
	if (output->columns.offsets.len >= BLOCK_TARGET)
		op_put_rows_block(&builder->codec, &output->blocks, &output->columns);
}

void op_builder_put_rows(struct op_builder *builder, struct op_buffer *out)
{
	OP_EACH (output, builder->outputs) {
		op_put_rows_block(&builder->codec, &output->blocks, &output->columns);
		op_put(out, output->blocks.at, output->blocks.len);
	}
}

static void put_name_part(struct op_buffer *out, const char *text)
{
	for (size_t i = 0; text[i] && i < 48; i++)
		op_put(out,
		       isalnum((unsigned char)text[i]) || strchr("+-.", text[i]) ? &text[i] : "_",
		       1);
}

/*
 * Returns a sample file's name, which the caller frees. The numbers make the name unique. The rest
 * is for people, and no reader relies on it.
 */
static char *name_output(const struct op_segment *segment, const struct output *output)
{
	struct op_buffer name = { 0 };

	if (output->image == NO_IMAGE) {
		op_put_format(&name, "rows");
	} else {
		op_put_format(&name, "%u-", output->image);
		put_name_part(&name, op_base_name(segment->tables.images.at[output->image].path));
	}
	op_put_format(&name, ".%u-", output->event);
	put_name_part(&name, segment->header.events[output->event].name);
	if (output->cpu != OP_MERGED)
		op_put_format(&name, ".cpu%u", output->cpu);
	return op_buffer_text(&name);
}

/* Writes a new file and starts its write-back at once, so that the later syncs overlap. */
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

static struct op_error *write_files(struct op_builder *builder, int dir, struct op_buffer *tables)
{
	OP_AUTO_FREE struct op_buffer list = { 0 };
	OP_AUTO_FREE struct op_buffer outline = { 0 };

	if (dir < 0 || fchmod(dir, 0755))
		return op_fail_errno("cannot create a segment");
	OP_EACH (output, builder->outputs) {
		OP_AUTO_FREE char *name = name_output(builder->segment, output);
		OP_AUTO_FREE struct op_buffer entry = { 0 };

		op_put_rows_block(&builder->codec, &output->blocks, &output->columns);
		OP_TRY(write_new(dir, name, &output->blocks));
		op_put_cstring(&entry, name);
		op_put_varint(&entry, output->samples);
		op_put_sized(&list, entry.at, entry.len);
	}
	op_block_put(&builder->codec, tables, OP_BLOCK_FILES, &list, 1);
	OP_TRY(write_new(dir, OP_TABLES_FILE, tables));
	/* The outline gives the segment's size, and takes a block of the disk itself. */
	op_put_outline_blocks(&builder->codec, &outline, builder->segment,
			      op_disk_use(dir, ".") + 4096);
	if (!builder->segment->header.predates_limits)
		OP_TRY(write_new(dir, OP_OUTLINE_FILE, &outline));
	return sync_all(dir);
}

struct op_error *op_builder_write(struct op_builder *builder, int set_dir, const char *aside,
				  struct op_buffer *tables)
{
	struct op_segment_name name = op_segment_name_of(builder->segment);

	OP_TRY(op_remove_tree(set_dir, aside));
	OP_AUTO_CLOSE int dir = mkdirat(set_dir, aside, 0755) ? -1 : op_open_dir(set_dir, aside);
	struct op_error *err = write_files(builder, dir, tables);

	if (!err && (renameat(set_dir, aside, set_dir, name.text) || fsync(set_dir)))
		err = op_fail_errno("cannot put the segment %s in place", name.text);
	if (err)
		op_failed(op_remove_tree(set_dir, aside));
	return err;
}
