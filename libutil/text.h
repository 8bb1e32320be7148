/* Strings: lists, numbers as people type them, and making hostile bytes safe to show. */
#pragma once

#include "libutil/buffer.h"

/* A list that owns its strings. Zeroed is empty. */
struct op_list {
	char **at;
	size_t len, cap;
};

/* Appends a copy of `text`. */
void op_list_add(struct op_list *list, const char *text);
/* Adds the trimmed parts of `text` that are not empty. A backslash protects a separator. */
void op_list_split(struct op_list *list, const char *text, char separator);
bool op_list_has(const struct op_list *list, const char *text);
void op_list_sort(struct op_list *list);
/* Returns the strings with `separator` between them. The caller frees the result. */
char *op_list_join(const struct op_list *list, const char *separator);
void op_list_deinit(struct op_list *list);
#define OP_AUTO_LIST OP_AUTO(op_list_deinit)

/* Cuts white space off the end of `text`, in place, and returns its first other character. */
char *op_trim(char *text);
/* Tells whether two strings are equal. Either may be NULL, which equals only NULL. */
bool op_same_text(const char *a, const char *b);
/* It is inline so that most texts are refused by one comparison, with no call. */
static inline bool op_starts_with(const char *text, const char *prefix)
{
	return !*prefix || (*text == *prefix && !strncmp(text, prefix, strlen(prefix)));
}

bool op_ends_with(const char *text, const char *suffix);
/* Returns what follows the last slash, as a pointer into `path`. */
const char *op_base_name(const char *path);
/*
 * Cleans up, in place, the text of a file that someone edited. A lone CR becomes LF, and a no-break
 * space becomes spaces. Returns the start of the text, after any byte-order mark.
 */
char *op_tidy_typed_text(char *text);
/* Cuts the next line off `*rest`, in place, and returns it without its LF or CRLF; or NULL. */
char *op_next_line(char **rest);

/*
 * Takes hexadecimal digits and the space after them. It checks nothing, for the sake of speed on
 * the kernel's long lists, such as /proc/kallsyms.
 */
static inline uint64_t op_take_hex(char **at)
{
	uint64_t value = 0;

	for (; **at > ' '; ++*at)
		value = value << 4 | (uint64_t)((**at & 15) + (**at >> 6) * 9);
	*at += **at == ' ';
	return value;
}

/* Parses a decimal or 0x number, which may have spaces around it and underscores in it. */
bool op_parse_u64(const char *text, uint64_t *value);
/* Parses a size such as 4096, 64K, 10MiB or 1.5G. K, M, G and T are powers of 1024. */
bool op_parse_size(const char *text, uint64_t *bytes);
/* Returns text such as "1.5 MB", in powers of 1024. The caller frees it. */
char *op_format_size(uint64_t bytes);
/* Writes 2 * `size` hexadecimal digits and a NUL to `out`, and returns `out`. */
char *op_hex(char *out, const uint8_t *bytes, size_t size);

/* Returns the Levenshtein distance between the first 63 bytes of two words, ignoring case. */
unsigned op_edit_distance(const char *a, const char *b);

/*
 * Appends `text` with control characters, direction overrides and bytes that are not UTF-8
 * written as \xNN. The result is safe in a terminal and valid in XML and JSON.
 */
void op_put_printable(struct op_buffer *out, const char *text);
/* Returns `text` escaped in the same way. The caller frees the result. */
char *op_printable(const char *text);
/* Appends `word` so that a shell reads it back as one word, in quotes if it needs them. */
void op_put_shell_word(struct op_buffer *out, const char *word);
/* Appends a line of source code, escaped likewise, but keeps tabs and bytes of other encodings. */
void op_put_source_line(struct op_buffer *out, const char *text, size_t size);
/* Appends a line of source code as valid UTF-8: it keeps tabs, and escapes those other bytes. */
void op_put_source_text(struct op_buffer *out, const char *text, size_t size);
