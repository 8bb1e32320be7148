#include "libpp/model/spans.h"

#define KEY_SIZE offsetof(struct op_span_page, spans)

void op_spans_seek_page(struct op_spans *spans, uint32_t image, uint64_t page_number)
{
	struct op_span_page key = { page_number, image, NULL, 0 };
	uint32_t number = OP_LOOK_UP(spans->index, spans->pages, &key, KEY_SIZE);

	spans->page = number < spans->pages.len ? &spans->pages.at[number] : NULL;
	spans->at = 0;
}

struct op_span *op_spans_add(struct op_spans *spans, uint32_t image, uint64_t offset,
			     struct op_range alike, uint32_t symbol)
{
	struct op_span_page key = { offset / OP_SPAN_PAGE, image, NULL, 0 };
	uint64_t base = key.number * OP_SPAN_PAGE;

	/* A one-byte span is seldom needed again. A JIT's offset, for example, includes a time. */
	if (alike.end - alike.start == 1) {
		spans->single = (struct op_span){ (uint16_t)(offset - base),
						  (uint16_t)(offset - base + 1), symbol, 0, 0 };
		return &spans->single;
	}
	uint32_t number = OP_INTERN(spans->index, spans->pages, &key, KEY_SIZE), at = spans->at;

	if (!spans->pages.at) /* Static analysers cannot tell that OP_INTERN has added a page. */
		__builtin_unreachable();
	struct op_span_page *page = spans->page = &spans->pages.at[number];
	uint64_t floor = at ? page->spans[at - 1].end : 0,
		 ceiling = at < page->count ? page->spans[at].start : OP_SPAN_PAGE;

	if (page->count % 4 == 0)
		page->spans = op_resize(page->spans, page->count + 4, sizeof *page->spans);
	memmove(page->spans + at + 1, page->spans + at, (page->count++ - at) * sizeof *page->spans);
	page->spans[at] =
		(struct op_span){ (uint16_t)(OP_MAX(alike.start, base + floor) - base),
				  (uint16_t)OP_MIN(alike.end - base, ceiling), symbol, 0, 0 };
	return &page->spans[at];
}

void op_spans_deinit(struct op_spans *spans)
{
	OP_EACH (page, spans->pages)
		free(page->spans);
	free(spans->pages.at);
	free(spans->index.slots);
}
