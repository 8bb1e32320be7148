/*
 * A page is one self-contained HTML file: the script and style sheet from viewer/, and the JSON
 * data that the script draws. viewer/types.d.ts describes that data.
 */
#pragma once

#include "libformat/values.h"
#include "libpmu/events/machine.h"
#include "libutil/text.h"

/* Replaces the buffer's contents with the whole page. */
void op_page_make(struct op_buffer *page, const char *title, const json_t *data);
/* Writes the whole page to a stream. */
void op_page_write(FILE *out, const char *title, const json_t *data);

/* Describes the CPU and the kernel in one line. The caller frees the text. */
char *op_describe_machine(const struct op_machine *machine);

/*
 * A page stores a large table by column, as a JSON object with an array for each column. This
 * returns an empty table, which the caller owns. Spaces separate the `names` of its columns.
 */
json_t *op_json_table(const char *names);
/* Appends `value` to the table's array called `name`, and takes over the reference. */
void op_json_table_add(json_t *table, const char *name, json_t *value);
/* A callback for `struct op_notes` that appends each note to a JSON array. */
void op_note_to_json(void *array, const char *text);

/* Stores each distinct string once, so that a column can hold indexes. A zeroed table is empty. */
struct op_string_table {
	json_t *list;	 /* An array of the strings. */
	json_t *numbers; /* An object that maps each string to its index. */
};

/* Returns the string's index, and adds the string if it is new. The caller owns the reference. */
json_t *op_string_table_index(struct op_string_table *texts, const char *raw);
/* Returns the array of strings, which the caller owns, and leaves the table empty. */
json_t *op_string_table_finish(struct op_string_table *texts);
