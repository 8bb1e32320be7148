/*
 * Internal to libpp: a cache from places to symbols, so that a symbol table is searched once for a
 * function and not once for each sample in it.
 *
 * A span is a range of offsets in one image that all have the same symbol. Each image's offsets are
 * divided into pages, which are found by hashing, and each page lists its spans in order. A zeroed
 * `op_spans` is empty.
 */
#pragma once

#include "libimage/image.h"
#include "libutil/intern.h"

#define OP_SPAN_PAGE 4096 /* The size of a page. No span crosses from one page into the next. */

struct op_span {
	uint16_t start, end; /* Offsets within the span's page. The end is exclusive. */
	uint32_t symbol;
	/*
	 * The loader notes here the row to which it last added samples from this span. `context` is
	 * that row's context plus one, or 0 if there is no such row yet.
	 */
	uint32_t context, row;
};

struct op_span_page {
	/* The page's key. Its number is an offset divided by OP_SPAN_PAGE. */
	uint64_t number, image;
	struct op_span *spans; /* They are in order, and do not overlap. */
	uint32_t count;
};

struct op_spans {
	OP_VEC(struct op_span_page) pages;
	struct op_index index;
	/*
	 * The page of the last search, or NULL, and the position in it at which that search ended.
	 * Offsets mostly rise, so the next search continues from there.
	 */
	struct op_span_page *page;
	uint32_t at;
	struct op_span single; /* It holds the latest one-byte span, which is not worth caching. */
};

/* Makes a page the current one for `op_spans_find`, or leaves none current if it has no spans. */
void op_spans_seek_page(struct op_spans *spans, uint32_t image, uint64_t page_number);

/*
 * Returns the span around a place, or NULL if none is cached. It is borrowed until the next
 * addition.
 */
static inline struct op_span *op_spans_find(struct op_spans *spans, uint32_t image, uint64_t offset)
{
	uint64_t within = offset % OP_SPAN_PAGE;

	if (!spans->page || spans->page->number != offset / OP_SPAN_PAGE ||
	    spans->page->image != image)
		op_spans_seek_page(spans, image, offset / OP_SPAN_PAGE);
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

/* Returns how many bytes lie between `offset`, which is inside the span, and the span's end. */
static inline uint64_t op_span_rest(const struct op_span *span, uint64_t offset)
{
	return span->end - offset % OP_SPAN_PAGE;
}

/*
 * Caches and returns the span around a place. Call it only directly after `op_spans_find` has
 * failed for that place. `alike` is a range of offsets that includes `offset` and has `symbol`
 * throughout. It is clipped to the page and to the neighbouring spans.
 */
struct op_span *op_spans_add(struct op_spans *spans, uint32_t image, uint64_t offset,
			     struct op_range alike, uint32_t symbol);
void op_spans_deinit(struct op_spans *spans);
