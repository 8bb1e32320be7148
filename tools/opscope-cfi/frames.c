#include "tools/opscope-cfi/frames.h"

#include "libelfid/eh_frame_hdr.h"
#include "libelfid/gopclntab.h"
#include "libutil/text.h"
#include "tools/opscope-cfi/prologue.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#define ENTRY_CODE_BYTES 128
#define FUNCTION_ALIGNMENT 16

struct frames {
	struct op_elf layout;
	const struct op_arch *arch;
	Elf *elf;
	struct op_cursor bytes;
	Dwarf_CFI *eh_frame, *debug_frame;
	struct op_fde_table table;
	/* The last range of addresses that was found to have no rules in .eh_frame. */
	uint64_t gap_start, gap_end;
	Dwarf *dwarf;
	bool has_debug_frame, is_go;
	struct op_go_table go;
	struct prologues prologues;
	uint64_t entry, entry_end; /* start-up code that has no unwind information */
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
	/* opening it may decompress every section */
	if (frames->has_debug_frame && !frames->is_go) {
		frames->has_debug_frame = false;
		frames->dwarf = dwarf_begin_elf(frames->elf, DWARF_C_READ, NULL);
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

static void look_at_sections(struct frames *frames)
{
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(frames->elf, &names))
		return;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(frames->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(frames->elf, names, header.sh_name)
					   : NULL;

		frames->has_debug_frame |= name && op_ends_with(name, "debug_frame");
		frames->is_go |= name && op_is_go_section(name);
	}
	frames->is_go =
		frames->is_go && op_go_table_find(frames->bytes, &frames->layout, &frames->go);
}

static void find_search_table(struct frames *frames)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(frames->elf, i, &header); i++)
		if (header.p_type == PT_GNU_EH_FRAME)
			frames->table = op_fde_table_open(
				op_cursor_from(frames->bytes, header.p_offset), header.p_vaddr);
}

struct frames *frames_open(int fd)
{
	struct frames *frames = OP_NEW(struct frames);
	GElf_Ehdr header;

	elf_version(EV_CURRENT);
	if (op_failed(op_elf_read(fd, &frames->layout)))
		return frames;
	frames->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	if (!gelf_getehdr(frames->elf, &header) || elf_cntl(frames->elf, ELF_C_FDREAD))
		return frames;
	frames->arch = op_arch_of(frames->layout.machine);
	frames->bytes.at = (const uint8_t *)elf_rawfile(frames->elf, &frames->bytes.left);
	frames->eh_frame = dwarf_getcfi_elf(frames->elf);
	frames->prologues = (struct prologues){ frames->elf, &frames->layout, frames->bytes,
						.has_functions = false };
	look_at_sections(frames);
	find_search_table(frames);
	frames->entry = frames->entry_end = header.e_entry;
	while (frames->entry && frames->entry_end - frames->entry < ENTRY_CODE_BYTES &&
	       (frames->eh_frame || frames->debug_frame)) {
		if (has_rules(frames, frames->entry_end))
			return frames;
		frames->entry_end++;
	}
	frames->entry_end = frames->entry; /* with no information nearby, its end is not known */
	return frames;
}

void frames_close(void *untyped)
{
	struct frames *frames = untyped;

	if (frames->eh_frame)
		dwarf_cfi_end(frames->eh_frame);
	dwarf_end(frames->dwarf);
	elf_end(frames->elf);
	free(frames->prologues.functions.at);
	free(frames);
}

static bool fits(Dwarf_Word number)
{
	return (int64_t)number == (int32_t)number;
}

static bool reduce_cfa(Dwarf_Frame *frame, struct op_rule *rule)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || !count || count > OP_MOST_CFA_STEPS)
		return false;
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		uint8_t atom = op->atom;
		Dwarf_Word number = op->number;

		if (atom == DW_OP_bregx && number < 32) {
			atom = (uint8_t)(DW_OP_breg0 + number);
			number = op->number2;
		} else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
			number = atom - DW_OP_lit0;
			atom = DW_OP_consts;
		} else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
			atom = DW_OP_consts;
		}
		if (!fits(number))
			return false;
		rule->cfa[rule->cfa_step_count++] = (struct op_cfa_step){ atom, (int32_t)number };
	}
	return true;
}

/* Takes the forms that occur in practice: a register or the CFA, plus a constant. */
static bool reduce_location(const Dwarf_Op *ops, size_t count, struct op_saved_register *saved)
{
	Dwarf_Word offset = 0;

	saved->base = OP_BASE_CFA;
	saved->in_memory = true;
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_plus_uconst) {
			offset += op->number;
		} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
			saved->base = op->atom - DW_OP_breg0;
			offset = op->number;
		} else if (op->atom == DW_OP_regx && op->number < OP_REGISTER_COUNT) {
			saved->base = (uint8_t)op->number;
			saved->in_memory = false;
		} else if (op->atom == DW_OP_stack_value) {
			saved->in_memory = false;
		} else if (op->atom != DW_OP_call_frame_cfa) {
			return false;
		}
	}
	saved->offset = (int32_t)offset;
	return fits(offset);
}

static enum op_rule_kind reduce(const struct op_arch *arch, Dwarf_Frame *frame, int return_column,
				bool is_signal, struct op_rule *rule)
{
	if (!reduce_cfa(frame, rule))
		return OP_RULE_UNUSABLE;
	for (uint8_t number = 0; number < OP_REGISTER_COUNT; number++) {
		struct op_saved_register saved = { .number = number };
		bool is_return = number == arch->return_address;
		Dwarf_Op room[3], *ops;
		size_t count;

		if (!is_return && !(arch->preserved >> number & 1) &&
		    !(is_signal && number < arch->return_address))
			continue;
		if (dwarf_frame_register(frame, is_return ? return_column : number, room, &ops,
					 &count))
			return OP_RULE_UNUSABLE;
		/*
		 * libdw calls some preserved registers undefined where the information is silent.
		 */
		if (!count && is_return && ops)
			return OP_RULE_OUTERMOST;
		if (!count && is_return && return_column != number &&
		    return_column < OP_REGISTER_COUNT)
			saved.base = (uint8_t)return_column;
		else if (!count)
			continue;
		else if (!reduce_location(ops, count, &saved))
			return OP_RULE_UNUSABLE;
		if (number != arch->sp || saved.in_memory || saved.base != OP_BASE_CFA ||
		    saved.offset)
			rule->saved[rule->saved_count++] = saved;
	}
	return is_signal ? OP_RULE_SIGNAL : OP_RULE_STEP;
}

static bool go_rule(const struct frames *frames, uint64_t elf_vaddr, struct op_rule *rule,
		    uint64_t *until)
{
	const struct op_arch *arch = frames->arch;
	struct op_go_function function;
	int64_t size;

	if (!frames->is_go || !op_go_function_find(&frames->go, elf_vaddr, &function) ||
	    !op_go_frame_size(&frames->go, &function, elf_vaddr, &size, until) || size < 0 ||
	    size > INT32_MAX / 2)
		return false;
	int32_t word = arch->word, moved = (int32_t)size;

	rule->kind = function.is_outermost     ? OP_RULE_OUTERMOST
		     : function.switches_stack ? OP_RULE_SWITCH
					       : OP_RULE_STEP;
	rule->cfa[rule->cfa_step_count++] =
		(struct op_cfa_step){ (uint8_t)(DW_OP_breg0 + arch->sp),
				      arch->has_link_register ? moved : moved + word };
	if (!arch->has_link_register || moved)
		rule->saved[rule->saved_count++] =
			(struct op_saved_register){ arch->return_address, OP_BASE_CFA, true,
						    arch->has_link_register ? -moved : -word };
	return true;
}

/*
 * The arm64 vDSO gives its signal trampoline no unwind information. It is known by its two
 * instructions, and the kernel's frame has the registers at fixed places above the stack pointer.
 */
static bool arm64_signal_rule(const struct frames *frames, uint64_t file_offset,
			      struct op_rule *rule)
{
	const uint64_t sigreturn = 0xd4000001d2801168; /* mov x8, #139; svc #0 */
	const int32_t registers_at = 128 + 176 + 8;    /* siginfo, ucontext's head, fault address */
	bool found = false;

	/* The handler returns to the first instruction, so its caller is looked up one before. */
	for (uint64_t at = file_offset / 4 * 4 - 4;
	     frames->layout.machine == EM_AARCH64 && at != file_offset / 4 * 4 + 8; at += 4) {
		struct op_cursor in = op_cursor_from(frames->bytes, at);

		found |= op_take_u64(&in) == sigreturn;
	}
	if (!found)
		return false;
	rule->kind = OP_RULE_SIGNAL;
	rule->cfa[rule->cfa_step_count++] = (struct op_cfa_step){ DW_OP_breg31, 0 };
	for (uint8_t number = 0; number < OP_REGISTER_COUNT; number++)
		rule->saved[rule->saved_count++] =
			(struct op_saved_register){ number, OP_BASE_CFA, true,
						    registers_at + 8 * number };
	return true;
}

/*
 * Most gaps in the information only align the next function, and are not worth reading symbols for.
 * Returns how many bytes of such a gap are left, or 0.
 */
static uint64_t padding_at(struct frames *frames, uint64_t elf_vaddr)
{
	uint64_t aligned = (elf_vaddr | 15) + 1, end = elf_vaddr + 1;

	if (!has_rules(frames, aligned) || !has_rules(frames, (elf_vaddr & ~15ULL) - 1))
		return 0;
	while (end < aligned && !has_rules(frames, end))
		end++;
	return end - elf_vaddr;
}

/*
 * Returns for how many bytes from `elf_vaddr` the frame pointer's rule holds, given that the
 * prologue's verdict holds until `until`. Any other source of rules must be asked at each address.
 */
static uint64_t frame_pointer_run(const struct frames *frames, uint64_t elf_vaddr, uint64_t until)
{
	if (frames->is_go || frames->debug_frame)
		return 1;
	if (frames->layout.machine == EM_AARCH64) /* The next instruction may be the trampoline. */
		return 4 - elf_vaddr % 4;
	if (frames->eh_frame)
		until = OP_MIN(until, op_fde_table_next(&frames->table, elf_vaddr));
	if (frames->entry > elf_vaddr)
		until = OP_MIN(until, frames->entry);
	return until > elf_vaddr ? until - elf_vaddr : 1;
}

/* Returns for how many bytes the rule holds. */
static uint64_t rule_at(struct frames *frames, uint64_t file_offset, struct op_rule *rule)
{
	uint64_t elf_vaddr, until;
	bool is_signal;

	*rule = (struct op_rule){ .kind = frames->arch ? OP_RULE_NONE : OP_RULE_UNUSABLE };
	if (!frames->arch || !op_elf_offset_to_vaddr(&frames->layout, file_offset, &elf_vaddr))
		return 1;
	if (go_rule(frames, elf_vaddr, rule, &until))
		return until - elf_vaddr;
	if (arm64_signal_rule(frames, file_offset, rule))
		return 1;

	OP_AUTO_FREE Dwarf_Frame *frame = find_frame(frames, elf_vaddr);

	if (!frame && elf_vaddr >= frames->entry && elf_vaddr < frames->entry_end) {
		rule->kind = OP_RULE_OUTERMOST;
		return 1;
	}
	if (!frame) {
		uint64_t padding = padding_at(frames, elf_vaddr);

		if (!padding &&
		    prologue_has_run(&frames->prologues, elf_vaddr, has_rules, frames, &until))
			return frame_pointer_run(frames, elf_vaddr, until);
		rule->kind = OP_RULE_UNUSABLE;
		return padding && frames->entry - elf_vaddr >= padding ? padding : 1;
	}
	int return_column = dwarf_frame_info(frame, NULL, &until, &is_signal);

	rule->kind = (uint8_t)reduce(frames->arch, frame, return_column, is_signal, rule);
	return until > elf_vaddr ? until - elf_vaddr : 1;
}

void frames_answer(struct frames *frames, uint64_t span_offset, struct op_buffer *answer)
{
	OP_AUTO_FREE struct op_buffer encoded = { 0 };
	OP_AUTO_FREE struct op_buffer rows = { 0 };
	struct op_rule rule;
	uint8_t last_kind = OP_RULE_STEP;

	for (uint64_t at = 0, length; at < OP_RULE_SPAN; at += OP_MIN(length, OP_RULE_SPAN)) {
		length = rule_at(frames, span_offset + at, &rule);
		if (answer->len + rows.len > OP_MOST_ANSWER_BYTES - 2 * OP_KIB) {
			rule = (struct op_rule){ .kind = OP_RULE_UNUSABLE };
			length = OP_RULE_SPAN;
		}
		if (rule.kind != last_kind || rule.cfa_step_count) {
			encoded.len = 0;
			op_put_rule(&encoded, &rule);
			op_put_uint(&rows, at, 2);
			op_put_sized(&rows, encoded.at, encoded.len);
		}
		last_kind = rule.kind;
	}
	op_put_sized(answer, rows.at, rows.len);
}
