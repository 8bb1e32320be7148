#include "libutil/terminal.h"

#include <locale.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <wchar.h>

#define LEAST_WIDTH 40

size_t op_terminal_width(FILE *out)
{
	struct winsize size = { 0 };

	return ioctl(fileno(out), TIOCGWINSZ, &size) || !size.ws_col
		       ? 0
		       : OP_MAX(size.ws_col, LEAST_WIDTH);
}

static locale_t utf8; /* It is made once. The tools themselves run in the C locale. */

static void make_locale(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Returns the size of the first character or escape sequence, and adds its width to `*width`. */
static size_t take_character(const char *text, size_t size, size_t *width)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *end = *text == '\033' ? memchr(text, 'm', size) : NULL;
	wchar_t letter;

	if (end)
		return (size_t)(end - text) + 1;
	if (!(*text & 0x80))
		return ++*width, 1;
	pthread_once(&once, make_locale);
	locale_t before = uselocale(utf8);
	size_t taken = mbrtowc(&letter, text, size, &(mbstate_t){ 0 });
	int columns = taken <= size ? wcwidth(letter) : 1;

	uselocale(before);
	*width += columns < 0 ? 1 : (size_t)columns;
	return taken <= size ? taken : 1;
}

size_t op_display_width(const char *text, size_t size)
{
	size_t width = 0;

	for (size_t at = 0; at < size;)
		at += take_character(text + at, size - at, &width);
	return width;
}

void op_cut_to_width(struct op_buffer *text, size_t start, size_t width)
{
	const char *all = op_buffer_text(text);
	size_t end = start;

	if (op_display_width(all + start, text->len - start) <= width)
		return;
	bool has_color = strchr(all + start, '\033');

	for (size_t used = 0, size;
	     size = take_character(all + end, text->len - end, &used), used < width;)
		end += size;
	text->len = end;
	op_put_format(text, OP_CUT_MARK "%s", has_color ? "\033[0m" : "");
}

void op_put_wrapped(FILE *out, const char *text, size_t indent)
{
	size_t width = op_terminal_width(out);

	for (size_t used = 0; width && *text;) {
		size_t gap = strspn(text, " "), word = strcspn(text + gap, " ");
		size_t columns = op_display_width(text + gap, word);

		if (used > indent && used + gap + columns > width) {
			fprintf(out, "\n%*s", (int)indent, "");
			text += gap;
			used = indent;
			gap = 0;
		}
		fwrite(text, 1, gap + word, out);
		text += gap + word;
		used += gap + columns;
	}
	fprintf(out, "%s\n", text);
}
