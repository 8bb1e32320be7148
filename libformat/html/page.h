/* Internal to libformat: the one HTML file that holds the viewer, from viewer/, and its data. */
#pragma once

#include "libformat/values.h"
#include "libpmu/events/machine.h"
#include "libutil/text.h"

/* Makes the whole file. viewer/types.d.ts describes `data`. */
void op_page_make(struct op_buffer *page, const char *title, const json_t *data);
void op_page_write(FILE *out, const char *title, const json_t *data);

char *op_describe_machine(const struct op_machine *machine); /* The caller frees it. */

/* Appends to the array that is called `name` in a table of columns, which is an object. */
void op_column_add(json_t *table, const char *name, json_t *value);
/* Makes a table with these columns, empty. The names are separated by spaces. */
json_t *op_columns_json(const char *names);
/* For `struct op_notes`: appends the text to the array. */
void op_note_to_json(void *array, const char *text);

/* Numbers each distinct text, so that a column can refer to it. Zeroed is empty. */
struct op_texts {
	json_t *list, *numbers;
};

json_t *op_text_number(struct op_texts *texts, const char *raw);
json_t *op_texts_finish(struct op_texts *texts); /* The array. Leaves it empty. */
