#include "tools/opscope-cfi/frames.h"

#include "libelfid/eh_frame_hdr.h"
#include "tools/opscope-cfi/framed.h"
#include "tools/opscope-cfi/go.h"
#include "tools/opscope-cfi/prologue.h"
#include "tools/opscope-cfi/proof.h"
#include "tools/opscope-cfi/reduce.h"
#include "tools/opscope-cfi/sections.h"
#include "tools/opscope-cfi/trampolines.h"

#define ENTRY_CODE_BYTES 128
#define FUNCTION_ALIGNMENT 16
/* So much code without unwind information is a compiler's, and thorough proofs would cost too much.
 */
#define LARGE_GAP (256 * OP_KIB)

struct frames {
	struct code code;
	Dwarf_CFI *eh_frame, *debug_frame;
	struct op_fde_table table;
	/* The last range of addresses that was found to have no rules in .eh_frame. */
	uint64_t gap_start, gap_end;
	Dwarf *dwarf;
	bool is_go;
	struct op_go_table go;
	struct sections sections;
	bool is_judged, is_framed; /* The second is the result of `is_framed` for .text. */
	struct extent padded; /* The last function that was found in this span by its padding. */
	struct functions functions;
	struct proof proof;
	struct prologue_search prologues;
	uint64_t entry, entry_end; /* The start-up code, if it has no unwind information. */
};

static bool is_in_gap(const struct frames *frames, uint64_t elf_vaddr)
{
	return elf_vaddr >= frames->gap_start && elf_vaddr < frames->gap_end;
}

/*
 * Remembers the gap around an address that has no rule, because libdw takes as long to find nothing
 * as to find a rule. The gap ends at the next entry of the table, and starts where the previous
 * entry's rules end. Most gaps are only padding, so that start is sought only in a long one.
 */
static void measure_gap(struct frames *frames, uint64_t elf_vaddr)
{
	uint64_t end = op_fde_table_next(&frames->table, elf_vaddr);
	uint64_t low = op_fde_table_previous(&frames->table, elf_vaddr), high = elf_vaddr;
	bool is_long = end - elf_vaddr > FUNCTION_ALIGNMENT || end == frames->gap_end;

	while (frames->table.entries.left && is_long && low < high) {
		uint64_t middle = low + (high - low) / 2;
		OP_AUTO_FREE Dwarf_Frame *frame = NULL;

		if (dwarf_cfi_addrframe(frames->eh_frame, middle, &frame))
			high = middle;
		else
			low = middle + 1;
	}
	frames->gap_start = high;
	frames->gap_end = end;
}

static Dwarf_Frame *find_frame(struct frames *frames, uint64_t elf_vaddr)
{
	Dwarf_Frame *frame;

	if (frames->eh_frame && !is_in_gap(frames, elf_vaddr)) {
		if (!dwarf_cfi_addrframe(frames->eh_frame, elf_vaddr, &frame))
			return frame;
		measure_gap(frames, elf_vaddr);
	}
	/* Opening it may decompress every section. */
	if (frames->sections.has_debug_frame && !frames->is_go) {
		frames->sections.has_debug_frame = false;
		frames->dwarf = dwarf_begin_elf(frames->code.elf, DWARF_C_READ, NULL);
		frames->debug_frame = dwarf_getcfi(frames->dwarf);
	}
	return frames->debug_frame && !dwarf_cfi_addrframe(frames->debug_frame, elf_vaddr, &frame)
		       ? frame
		       : NULL;
}

static bool has_rules(void *frames, uint64_t elf_vaddr)
{
	OP_AUTO_FREE Dwarf_Frame *frame = find_frame(frames, elf_vaddr);

	return frame;
}

static void find_search_table(struct frames *frames)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(frames->code.elf, i, &header); i++)
		if (header.p_type == PT_GNU_EH_FRAME)
			frames->table = op_fde_table_open(
				op_cursor_from(frames->code.bytes, header.p_offset),
				header.p_vaddr);
}

/*
 * Returns the size of start-up code that has no information nearby, or 0 if that is not known. On
 * x86 the C library's clears the frame pointer first, and halts after its one call.
 */
static uint64_t start_up_size(const struct code *code, uint64_t entry)
{
	struct op_cursor in = code_at(code, entry);
	size_t size = OP_MIN(in.left, ENTRY_CODE_BYTES);

	if (code->layout.machine != EM_X86_64 || size < 6 || !memmem(in.at, 6, "\x31\xed", 2))
		return 0;
	for (size_t at = 6; at < size; at++)
		if (in.at[at] == 0xf4 && (in.at[at - 5] == 0xe8 || in.at[at - 5] == 0x15))
			return at + 1;
	return 0;
}

struct frames *frames_open(int fd)
{
	struct frames *frames = OP_NEW(struct frames);
	GElf_Ehdr header;

	elf_version(EV_CURRENT);
	if (op_failed(op_elf_read(fd, &frames->code.layout)))
		return frames;
	frames->code.elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	if (!gelf_getehdr(frames->code.elf, &header) || elf_cntl(frames->code.elf, ELF_C_FDREAD))
		return frames;
	frames->code.arch = op_arch_of(frames->code.layout.machine);
	frames->code.bytes.at =
		(const uint8_t *)elf_rawfile(frames->code.elf, &frames->code.bytes.left);
	find_search_table(frames);
	frames->eh_frame = open_eh_frame(&frames->code, frames->table.entries.left);
	frames->sections = read_sections(&frames->code);
	frames->is_go = frames->sections.has_go_table &&
			op_go_table_find(frames->code.bytes, &frames->code.layout, &frames->go);
	frames->entry = frames->entry_end = header.e_entry;
	while (frames->entry && frames->entry_end - frames->entry < ENTRY_CODE_BYTES &&
	       (frames->eh_frame || frames->debug_frame)) {
		if (has_rules(frames, frames->entry_end))
			return frames;
		frames->entry_end++;
	}
	frames->entry_end = frames->entry + start_up_size(&frames->code, frames->entry);
	return frames;
}

void frames_close(void *untyped)
{
	struct frames *frames = untyped;

	if (frames->eh_frame)
		dwarf_cfi_end(frames->eh_frame);
	dwarf_end(frames->dwarf);
	elf_end(frames->code.elf);
	free(frames->sections.code.at);
	free(frames->functions.starts.at);
	proof_clear(&frames->proof);
	free(frames);
}

/*
 * Most gaps in the information only align the next function, and are not worth decoding. Returns
 * how many bytes of such a gap are left, or 0.
 */
static uint64_t padding_at(struct frames *frames, uint64_t elf_vaddr)
{
	static const char starts_of_nops[] = "\x66\x0f\x90\xcc\x8d\x1f";
	uint64_t aligned = (elf_vaddr | 15) + 1, end = elf_vaddr + 1;
	struct op_cursor in = code_at(&frames->code, elf_vaddr);

	if (!strchr(starts_of_nops, op_take_u8(&in)) || !has_rules(frames, aligned) ||
	    !has_rules(frames, elf_vaddr - 1))
		return 0;
	while (end < aligned && !has_rules(frames, end))
		end++;
	return end - elf_vaddr;
}

/* Returns the code without unwind information around an address in a section. */
static struct extent uncovered_around(struct frames *frames, const struct code_section *section,
				      uint64_t elf_vaddr)
{
	struct extent extent = extent_around(&frames->functions, &frames->code, elf_vaddr);

	extent.start = OP_MAX(extent.start, section->start);
	extent.end = OP_MIN(extent.end, section->end);
	if (frames->table.entries.left && is_in_gap(frames, elf_vaddr)) {
		extent.start = OP_MAX(extent.start, frames->gap_start);
		extent.end = OP_MIN(extent.end, frames->gap_end);
	}
	return extent;
}

static bool is_in_large_gap(const struct frames *frames, uint64_t elf_vaddr)
{
	struct extent gap = frames->sections.text;

	if (frames->table.entries.left && is_in_gap(frames, elf_vaddr)) {
		gap.start = OP_MAX(gap.start, frames->gap_start);
		gap.end = OP_MIN(gap.end, frames->gap_end);
	}
	return elf_vaddr >= gap.start && elf_vaddr < gap.end && gap.end - gap.start >= LARGE_GAP;
}

static bool has_framed_text(struct frames *frames)
{
	if (!frames->is_judged)
		frames->is_framed = is_framed(&frames->code, frames->sections.text.start,
					      frames->sections.text.end);
	frames->is_judged = true;
	return frames->is_framed;
}

/* Follows the frame pointer, except at a frame's edges. `ruling->until` can only come closer. */
static void follow(struct frames *frames, const struct extent *extent, uint64_t elf_vaddr,
		   struct ruling *ruling)
{
	struct ruling edge = { .until = ruling->until };

	if (frames->code.layout.machine == EM_X86_64 &&
	    edge_rule(&frames->code, extent, elf_vaddr, &edge))
		*ruling = edge;
	else if (prologue_has_run(&frames->prologues, &frames->code, extent, elf_vaddr))
		*ruling = (struct ruling){ .rule.kind = OP_RULE_NONE,
					   .until = OP_MIN(ruling->until, edge.until) };
	else
		ruling->until = elf_vaddr + 1;
}

/* Only the places that may have no frame need a proof here. */
static void rule_in_framed_code(struct frames *frames, struct extent extent, uint64_t elf_vaddr,
				struct ruling *ruling)
{
	const struct code *code = &frames->code;

	if (elf_vaddr >= frames->padded.end)
		frames->padded =
			extent.is_function ? extent : between_paddings(code, extent, elf_vaddr);
	extent = frames->padded;
	if (edge_rule(code, &extent, elf_vaddr, ruling))
		return;
	uint64_t next_edge = ruling->until;
	bool has_frame = starts_with_prologue(code, extent.start) ||
			 prologue_has_run(&frames->prologues, code, &extent, elf_vaddr);
	bool is_proved = (!has_frame || may_be_frameless(code, &extent, elf_vaddr)) &&
			 prove_rule(&frames->proof, code, &extent, false, elf_vaddr, ruling);

	if (!is_proved && has_frame)
		ruling->rule.kind = OP_RULE_NONE;
	ruling->until = is_proved || has_frame ? OP_MIN(ruling->until, next_edge) : elf_vaddr + 1;
}

/* Finds a rule for code that has no unwind information. */
static void infer_from_code(struct frames *frames, const struct code_section *section,
			    uint64_t elf_vaddr, struct ruling *ruling)
{
	uint64_t padding = padding_at(frames, elf_vaddr);

	ruling->until = elf_vaddr + padding;
	if (padding)
		return;
	/* The test for padding may have moved the remembered gap, and this moves it back. */
	has_rules(frames, elf_vaddr);
	struct extent extent = uncovered_around(frames, section, elf_vaddr);

	frames->proof.is_hasty = is_in_large_gap(frames, elf_vaddr);
	if (extent.is_generated) {
		ruling->rule.kind = OP_RULE_NONE;
		ruling->until = extent.end;
	} else if (frames->proof.is_hasty && has_framed_text(frames)) {
		rule_in_framed_code(frames, extent, elf_vaddr, ruling);
	} else if (!prove_rule(&frames->proof, &frames->code, &extent, section->is_plt, elf_vaddr,
			       ruling)) {
		follow(frames, &extent, elf_vaddr, ruling);
	}
}

/*
 * Deals with an address that has no unwind information. The recorder also asks about words on a
 * stack that only look like return addresses, and decoding data as code would take very long.
 */
static void infer_rule(struct frames *frames, uint64_t elf_vaddr, struct ruling *ruling)
{
	const struct code_section *section = code_section_from(&frames->sections, elf_vaddr);

	ruling->rule.kind = OP_RULE_UNUSABLE;
	if (section && section->start <= elf_vaddr)
		infer_from_code(frames, section, elf_vaddr, ruling);
	else
		ruling->until = section ? section->start : UINT64_MAX;
	if (frames->table.entries.left)
		ruling->until = OP_MIN(ruling->until, op_fde_table_next(&frames->table, elf_vaddr));
	/* These sources of rules do not say where their next rule starts. */
	if (frames->is_go || frames->debug_frame ||
	    (frames->eh_frame && !frames->table.entries.left))
		ruling->until = elf_vaddr + 1;
}

static struct ruling rule_at(struct frames *frames, uint64_t file_offset, uint64_t elf_vaddr)
{
	struct ruling ruling = { .until = elf_vaddr + 1 };

	if ((frames->is_go && go_rule(&frames->code, &frames->go, elf_vaddr, &ruling)) ||
	    signal_trampoline_rule(&frames->code, file_offset, &ruling.rule))
		return ruling;

	OP_AUTO_FREE Dwarf_Frame *frame = find_frame(frames, elf_vaddr);

	if (frame) {
		ruling.until = reduce_row(frames->code.arch, frame, &ruling.rule);
		ruling.starts_function =
			!frames->table.entries.left || is_in_gap(frames, elf_vaddr) ||
			op_fde_table_previous(&frames->table, elf_vaddr) == elf_vaddr;
	} else if (elf_vaddr >= frames->entry && elf_vaddr < frames->entry_end) {
		ruling.rule.kind = OP_RULE_OUTERMOST;
		ruling.until = frames->entry_end;
	} else {
		infer_rule(frames, elf_vaddr, &ruling);
		if (frames->entry > elf_vaddr)
			ruling.until = OP_MIN(ruling.until, frames->entry);
		if (frames->code.arch->has_link_register) /* The trampoline may come next. */
			ruling.until = OP_MIN(ruling.until, (elf_vaddr | 3) + 1);
	}
	return ruling;
}

/* Appends a row, unless it says what the last row said. `last` holds that row's encoded rule. */
static void put_row(struct op_buffer *rows, struct op_buffer *last, uint64_t at,
		    const struct ruling *ruling)
{
	size_t before = last->len;

	op_put_rule(last, &ruling->rule);
	size_t size = last->len - before;
	bool is_same = size == before && !memcmp(last->at, last->at + before, size);

	memmove(last->at, last->at + before, size);
	last->len = size;
	if (is_same && !(ruling->starts_function && ruling->rule.cfa_step_count))
		return;
	op_put_uint(rows, at | (ruling->starts_function ? OP_ROW_STARTS_FUNCTION : 0), 2);
	op_put_sized(rows, last->at, last->len);
}

/*
 * Returns the next file offset at which a segment starts or ends. Addresses jump there in a file
 * from lld or mold, so no rule may reach past it.
 */
static uint64_t next_segment_edge(const struct op_elf *layout, uint64_t file_offset)
{
	uint64_t next = UINT64_MAX;

	for (size_t i = 0; i < layout->segment_count; i++) {
		uint64_t start = layout->segments[i].file_offset;
		uint64_t edge = start > file_offset ? start : start + layout->segments[i].file_size;

		if (edge > file_offset)
			next = OP_MIN(next, edge);
	}
	return next;
}

void frames_answer(struct frames *frames, uint64_t span_offset, struct op_buffer *answer)
{
	const struct code *code = &frames->code;
	OP_AUTO_FREE struct op_buffer last = { 0 };
	OP_AUTO_FREE struct op_buffer rows = { 0 };
	uint64_t end = span_offset + OP_RULE_SPAN;
	uint64_t before_entry = find_coroutine_entry(code, span_offset + 1, end) - 1;
	struct offsets landing = { 0 };
	uint64_t segment_edge = 0;

	for (uint64_t offset = span_offset, length; offset - span_offset < OP_RULE_SPAN;
	     offset += length) {
		struct ruling ruling = { .rule.kind = OP_RULE_UNUSABLE };
		uint64_t elf_vaddr = 0;

		if (offset >= segment_edge)
			segment_edge = next_segment_edge(&code->layout, offset);
		if (offset >= landing.end)
			landing = find_landing(code, offset, end);
		if (!code->arch || answer->len + rows.len > OP_MOST_ANSWER_BYTES - 2 * OP_KIB)
			ruling.until = OP_RULE_SPAN;
		else if (offset >= landing.start)
			ruling.until = landing.end - offset;
		else if (offset == before_entry)
			ruling.rule.kind = OP_RULE_BEFORE_ENTRY;
		else if (op_elf_offset_to_vaddr(&code->layout, offset, &elf_vaddr))
			ruling = rule_at(frames, offset, elf_vaddr);
		else
			ruling.rule.kind = OP_RULE_NONE;
		length = ruling.until > elf_vaddr ? OP_MIN(ruling.until - elf_vaddr, OP_RULE_SPAN)
						  : 1;
		if (segment_edge > offset)
			length = OP_MIN(length, segment_edge - offset);
		if (before_entry > offset)
			length = OP_MIN(length, before_entry - offset);
		if (landing.start > offset)
			length = OP_MIN(length, landing.start - offset);
		put_row(&rows, &last, offset - span_offset, &ruling);
	}
	op_put_sized(answer, rows.at, rows.len);
	frames->padded.end = 0;
	proof_clear(&frames->proof);
}
