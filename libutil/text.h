/* Strings: lists, numbers as people type them, and making hostile bytes safe to show. */
#pragma once

#include "libutil/buffer.h"

/* A list that owns its strings. Zeroed is empty. */
struct op_list {
	char **at;
	size_t len, cap;
};

void op_list_add(struct op_list *list, const char *text);
/* Adds the trimmed parts of `text` that are not empty. A backslash protects a separator. */
void op_list_split(struct op_list *list, const char *text, char separator);
bool op_list_has(const struct op_list *list, const char *text);
void op_list_sort(struct op_list *list);
char *op_list_join(const struct op_list *list, const char *separator);
void op_list_deinit(struct op_list *list);
#define OP_AUTO_LIST OP_AUTO(op_list_deinit)

char *op_trim(char *text);			 /* In place. */
bool op_same_text(const char *a, const char *b); /* Either may be NULL. */
bool op_starts_with(const char *text, const char *prefix);
bool op_ends_with(const char *text, const char *suffix);
const char *op_base_name(const char *path);
/* In place, for a file that someone edited: drops a byte-order mark, and makes a lone CR end a line
 * and a no-break space a space. */
char *op_tidy_typed_text(char *text);
/* Cuts the next line off `*rest`, in place, without its LF or CRLF. NULL at the end. */
char *op_next_line(char **rest);

/* Reads hex digits and the space after them, unchecked and quickly, for lists of 100,000 lines. */
static inline uint64_t op_take_hex(char **at)
{
	uint64_t value = 0;

	for (; **at > ' '; ++*at)
		value = value << 4 | (uint64_t)((**at & 15) + (**at >> 6) * 9);
	*at += **at == ' ';
	return value;
}

/* Decimal or 0x hex, with spaces around it and underscores in it allowed. */
bool op_parse_u64(const char *text, uint64_t *value);
/* The same with an optional K, M, G or T (also KB, KiB), in powers of 1024; then also "1.5G". */
bool op_parse_size(const char *text, uint64_t *bytes);
char *op_format_size(uint64_t bytes);
/* Writes 2 * size digits and a NUL. */
char *op_hex(char *out, const uint8_t *bytes, size_t size);

/* Edits between two words, ignoring case. Only their first 63 bytes count. */
unsigned op_edit_distance(const char *a, const char *b);

/*
 * Appends `text` with control characters, direction overrides and bytes that are not UTF-8
 * written as \xNN. The result is safe in a terminal and valid in XML and JSON.
 */
void op_put_printable(struct op_buffer *out, const char *text);
char *op_printable(const char *text);
/* For a line of source: tabs and bytes of other encodings are kept as they are. */
void op_put_source_line(struct op_buffer *out, const char *text, size_t size);
/* The same where the result must be UTF-8: those bytes are escaped too. */
void op_put_source_text(struct op_buffer *out, const char *text, size_t size);
