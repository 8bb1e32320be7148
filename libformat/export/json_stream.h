/*
 * What the JSON reports share. Each is written an item at a time, so it is never in memory whole.
 */
#pragma once

#include "libformat/report.h"
#include "libformat/values.h"

/* An array that is being written. `count` is the number of its items so far. */
struct op_json_list {
	FILE *out;
	size_t count;
};

/* Writes `before`, and returns the list, which then has no items. */
struct op_json_list *op_json_begin_list(struct op_json_list *stream, const char *before);
/* Writes the item, and releases it. */
void op_json_put_item(struct op_json_list *stream, json_t *item);
/* Writes a note as an item. It suits `struct op_notes`. */
void op_json_put_note(void *stream, const char *note);

/* Opens the document, and writes the machine and the span. */
void op_json_put_opening(FILE *out, const struct op_profile *profile);
/* Writes that, the events and the notes on the profile. It leaves the array `notes` open. */
void op_json_put_heading(const struct op_report *report, struct op_json_list *notes);

json_t *op_json_stretch(struct op_time_range span);
json_t *op_json_span(const struct op_coverage *coverage);
json_t *op_json_happening(const struct op_happened *happened);
/* Moves the members of `more` into `object`, releases `more`, and returns `object`. */
json_t *op_json_joined(json_t *object, json_t *more);

static inline json_int_t op_json_int(uint64_t value)
{
	return (json_int_t)OP_MIN(value, INT64_MAX);
}
