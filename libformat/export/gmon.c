#include "libformat/export/gmon.h"

#include "libpp/views/calls.h"

#include <elf.h>

#define BIN_BYTES 2
/* A histogram record covers this much code. gprof needs their ranges to be equal or disjoint. */
#define RECORD_BYTES 1024
#define BINS (RECORD_BYTES / BIN_BYTES)
enum { TAG_HISTOGRAM, TAG_ARC };

struct hit {
	uint64_t address, samples;
};

/*
 * A bin holds only 16 bits, so this repeats the record until the bins are empty. gprof adds up
 * records of the same range. `word` is the size of an address in bytes.
 */
static void put_histograms(struct op_buffer *out, size_t word, uint64_t start, uint64_t bins[BINS],
			   const char *unit)
{
	for (bool more = true; more;) {
		more = false;
		op_put_uint(out, TAG_HISTOGRAM, 1);
		op_put_uint(out, start, word);
		op_put_uint(out, start + RECORD_BYTES, word);
		op_put_uint(out, BINS, 4);
		op_put_uint(out, 1, 4); /* The rate: one count is one of the unit named next. */
		op_put(out, unit, strlen(unit));
		op_put(out, (char[15]){ 0 }, 15 - strlen(unit));
		op_put(out, "1", 1);
		for (size_t i = 0; i < BINS; i++) {
			uint64_t part = OP_MIN(bins[i], UINT16_MAX);

			op_put_uint(out, part, 2);
			more |= (bins[i] -= part) != 0;
		}
	}
}

static void put_arc(struct op_buffer *out, size_t word, uint64_t from, uint64_t to,
		    uint64_t samples)
{
	op_put_uint(out, TAG_ARC, 1);
	op_put_uint(out, from, word);
	op_put_uint(out, to, word);
	op_put_uint(out, OP_MIN(samples, UINT32_MAX), 4);
}

/*
 * Returns the start of the nearest bin that lies wholly within the symbol, because gprof splits a
 * shared bin's samples between the functions.
 */
static uint64_t bin_within(const struct op_symbol *symbol, uint64_t address)
{
	uint64_t bin = address / BIN_BYTES * BIN_BYTES;

	if (bin < symbol->start)
		return bin + BIN_BYTES;
	return bin + BIN_BYTES > symbol->end && bin >= symbol->start + BIN_BYTES ? bin - BIN_BYTES
										 : bin;
}

static bool is_listed(const struct op_profile *profile, uint32_t symbol, uint32_t image)
{
	return profile->symbols.at[symbol].image == image && profile->symbols.at[symbol].is.name;
}

struct op_error *op_make_gmon(struct op_profile *profile, uint32_t image, double threshold,
			      struct op_buffer *out)
{
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };
	OP_AUTO(op_call_graph_deinit) struct op_call_graph graph = { 0 };
	OP_AUTO_TABLE struct op_table addresses = { 0 };
	OP_AUTO_FREE OP_VEC(struct hit) hits = { 0 };
	OP_AUTO_FREE bool *is_shown = op_symbols_reaching(profile, threshold);
	uint32_t event = op_columns_single_event(profile, profile->query->notes);
	uint64_t bins[BINS] = { 0 };
	size_t word = 8;
	/* A bin has 16 bits, so bytes and microseconds are given in thousands. */
	const struct op_event_info *info = &profile->events.at[event].info;
	uint64_t divisor = op_counts_amounts(info->kind) ? 1000 : 1;
	const char *unit = divisor == 1 ? "samples" : info->unit == OP_UNIT_BYTES ? "kB" : "ms";

	op_columns_init(&columns, profile, 0);
	op_call_graph_build(&graph, profile, &columns, OP_BY_IMAGE | OP_BY_SYMBOL);
	op_table_build(&addresses, profile, &columns, OP_BY_IMAGE | OP_BY_SYMBOL | OP_BY_ADDRESS);
	OP_EACH (line, addresses.lines)
		if (is_listed(profile, line->key.symbol, image) && is_shown[line->key.symbol])
			OP_PUSH(hits, { bin_within(&profile->symbols.at[line->key.symbol].is,
						   line->key.address),
					op_table_cell(&addresses, line, event).samples / divisor });
	if (!hits.len)
		return op_remedy(op_fail("no named function of %s has samples%s",
					 op_profile_image_name(profile, image, true),
					 threshold > 0 ? " above the threshold" : ""),
				 "gprof needs a binary with symbols; opreport --symbols shows what "
				 "there is");
	if (op_image_code(op_profile_open_image(profile, image), (struct op_place){ 0 }).machine ==
	    EM_386)
		word = 4;
	op_put(out, (char[20]){ "gmon\1" }, 20);
	OP_SORT_BY_KEY(hits);
	OP_EACH (hit, hits) {
		bins[hit->address % RECORD_BYTES / BIN_BYTES] += hit->samples;
		if (hit + 1 == hits.at + hits.len ||
		    hit[1].address / RECORD_BYTES != hit->address / RECORD_BYTES)
			put_histograms(out, word, hit->address / RECORD_BYTES * RECORD_BYTES, bins,
				       unit);
	}
	/* gprof refuses a file that has no arc, so an empty one is always written. */
	put_arc(out, word, hits.at->address, hits.at->address, 0);
	OP_EACH (arc, graph.callees.lines)
		if (is_listed(profile, arc->key.symbol, image) &&
		    is_listed(profile, arc->key.other, image))
			put_arc(out, word, profile->symbols.at[arc->key.symbol].is.start,
				profile->symbols.at[arc->key.other].is.start,
				op_table_cell(&graph.callees, arc, event).samples / divisor);
	return NULL;
}
