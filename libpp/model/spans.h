/*
 * Internal to libpp: remembers which stretches of each image belong to which symbol, so that a
 * symbol table is searched once for a function and not once for each sample in it. Zeroed is empty.
 */
#pragma once

#include "libimage/image.h"
#include "libutil/intern.h"

#define OP_SPAN_PAGE 4096 /* no span crosses a multiple of it */

struct op_span {
	uint16_t start, end; /* within its page */
	uint32_t symbol;
	uint32_t context, row; /* the loader's: a context plus one, or 0, and its row there */
};

struct op_span_page {
	uint64_t number, image;
	struct op_span *spans; /* in order, with no overlap */
	uint32_t count;
};

struct op_spans {
	OP_VEC(struct op_span_page) pages;
	struct op_index index;
	/* Offsets mostly rise, so a search goes on from the last one. */
	struct op_span_page *page;
	uint32_t at;
	struct op_span single; /* for a span of one byte, which is not worth keeping */
};

void op_spans_turn_to(struct op_spans *spans, uint32_t image, uint64_t page_number);

/* NULL if it is not known yet. Borrowed until the next addition. */
static inline struct op_span *op_spans_find(struct op_spans *spans, uint32_t image, uint64_t offset)
{
	uint64_t within = offset % OP_SPAN_PAGE;

	if (!spans->page || spans->page->number != offset / OP_SPAN_PAGE ||
	    spans->page->image != image)
		op_spans_turn_to(spans, image, offset / OP_SPAN_PAGE);
	const struct op_span_page *page = spans->page;

	if (!page)
		return NULL;
	uint32_t at = spans->at;

	if (at && page->spans[at - 1].end > within)
		at = 0;
	while (at < page->count && page->spans[at].end <= within)
		at++;
	spans->at = at;
	return at < page->count && page->spans[at].start <= within ? &page->spans[at] : NULL;
}

/* How many bytes it has from an offset in it on. */
static inline uint64_t op_span_rest(const struct op_span *span, uint64_t offset)
{
	return span->end - offset % OP_SPAN_PAGE;
}

/* Follows a search for that offset that found nothing. `alike` holds the offset. */
struct op_span *op_spans_add(struct op_spans *spans, uint32_t image, uint64_t offset,
			     struct op_range alike, uint32_t symbol);
void op_spans_deinit(struct op_spans *spans);
