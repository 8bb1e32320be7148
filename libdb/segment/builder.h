/*
 * Internal to libdb: writes a sealed segment. A builder sorts groups of rows into sample files, one
 * for each image, event and CPU. It writes the directory under a temporary name, syncs it, and then
 * renames it, so that a reader sees all of the segment or none.
 */
#pragma once

#include "libdb/segment/file.h"

struct op_builder;

/*
 * The caller owns the builder, which borrows the segment. The segment's tables may grow until it is
 * written. Its strings must be interned, because they are compared by address.
 */
struct op_builder *op_builder_new(const struct op_segment *segment);
void op_builder_free(struct op_builder *builder);
/* Encodes a group into its sample file, in memory. */
void op_builder_add(struct op_builder *builder, const struct op_group *group);
/* Appends the blocks of all the rows, for a roll-up, which is one file. */
void op_builder_put_rows(struct op_builder *builder, struct op_buffer *out);
/*
 * Writes the segment, which must have a window, into the set's directory. `aside` is the temporary
 * name. `tables` holds the segment's blocks other than rows, and the list of sample files is
 * appended to it.
 */
struct op_error *op_builder_write(struct op_builder *builder, int set_dir, const char *aside,
				  struct op_buffer *tables);
