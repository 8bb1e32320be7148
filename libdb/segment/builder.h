/* Internal to libdb: makes a segment's directory. It is written aside, synced, and then renamed. */
#pragma once

#include "libdb/segment/file.h"

struct op_builder;

/* The segment is borrowed. Its tables may grow until it is written; its strings are interned. */
struct op_builder *op_builder_new(const struct op_segment *segment);
void op_builder_free(struct op_builder *builder);
void op_builder_add(struct op_builder *builder, const struct op_group *group);
/* `tables` holds the segment's blocks other than rows, and is added to. It needs a window. */
struct op_error *op_builder_write(struct op_builder *builder, int set_dir, const char *aside,
				  struct op_buffer *tables);
