#include "librecord/tally/held.h"

#include "libpmu/sampling/probe.h"
#include "librecord/capture/proc.h"
#include "libutil/file.h"

/* A stack may end at any multiple of this size, so it is read one piece at a time. */
#define PIECE 4096

struct op_held *op_hold(struct op_frame leaf, struct op_callers callers)
{
	struct op_held *held = op_alloc(1, sizeof *held + (callers.count + 1) * sizeof leaf);

	held->references = 1;
	held->cut = callers.cut;
	if (leaf.object)
		held->frames[held->count++] = leaf;
	for (size_t i = 0; i < callers.count; i++)
		held->frames[held->count++] = callers.frames[i];
	for (size_t i = 0; i < held->count; i++)
		op_object_share(held->frames[i].object);
	return held;
}

struct op_held *op_hold_sample(struct op_stacks *stacks, struct op_processes *all,
			       const struct op_record *record)
{
	struct op_process *process = op_processes_sampled(all, record->pid);
	struct op_frame leaf = { 0 };

	if (!op_record_in_kernel(record)) {
		process->in_exec = false;
		leaf = op_process_place(all, process, record, record->sample.address);
		leaf.object = leaf.object ? leaf.object : all->unmapped;
	}
	return op_hold(leaf, op_stacks_callers(stacks, process, record));
}

struct op_held *op_held_share(struct op_held *held)
{
	if (held)
		held->references++;
	return held;
}

void op_held_release(struct op_held *held)
{
	if (!held || --held->references)
		return;
	for (size_t i = 0; i < held->count; i++)
		op_object_release(held->frames[i].object);
	free(held);
}

uint32_t op_held_caller(struct op_held *held, struct op_tally *tally)
{
	if (held && held->count && held->numbered_in != tally->segments + 1) {
		held->numbered_in = tally->segments + 1;
		held->caller = op_tally_callers(tally, 0, held->frames + 1, held->count - 1);
	}
	return held ? held->caller : 0;
}

uint32_t op_held_node(struct op_held *held, struct op_tally *tally)
{
	return held && held->count
		       ? op_tally_callers(tally, op_held_caller(held, tally), held->frames, 1)
		       : 0;
}

static void copy_stack(uint32_t tid, uint64_t from, size_t most, struct op_buffer *copy)
{
	OP_RESERVE(*copy, most + 16);
	for (size_t step; copy->len < most; copy->len += step) {
		step = OP_MIN(most - copy->len, PIECE - (from + copy->len) % PIECE);
		if (!op_proc_read_memory(tid, from + copy->len, copy->at + copy->len, step))
			break;
	}
}

bool op_read_blocked(struct op_stacks *stacks, struct op_processes *all, uint32_t pid, uint32_t tid,
		     size_t stack_size, struct op_blocked *blocked)
{
	static const struct op_layout layout = { PERF_SAMPLE_STACK_USER,
						 .user_regs_mask = 1ULL << OP_PERF_REG_SP |
								   1ULL << OP_PERF_REG_PC };
	OP_AUTO_FREE char *text = op_read_text("/proc/%u/syscall", tid);
	OP_AUTO_FREE struct op_buffer copy = { 0 };
	/* The file has the call's number, six arguments unless that is -1, and two registers. */
	uint64_t words[9] = { 0 };
	size_t count = 0;

	for (char *at = text; at && *at && *at != 'r' && count < OP_LEN(words);)
		words[count++] = strtoull(at, &at, 0);
	if (count < 3)
		return false;
	const uint64_t *registers = words + count - 2;

	copy_stack(tid, registers[0], stack_size, &copy);
	struct op_record record = { op_now_ns(),
				    PERF_RECORD_SAMPLE,
				    pid,
				    tid,
				    .misc = PERF_RECORD_MISC_USER,
				    &layout,
				    .sample = { .address = registers[1],
						.user_regs = op_cursor_over(registers, 16),
						.user_stack = op_buffer_cursor(&copy),
						.stack_field_end = copy.at + stack_size + 8,
						.user_is_32_bit = op_process_is_32_bit(
							op_processes_sampled(all, pid)) } };

	*blocked = (struct op_blocked){
		op_hold_sample(stacks, all, &record), record.time_ns, words[0], { 0 }
	};
	memcpy(blocked->arguments, words + 1, sizeof blocked->arguments);
	return true;
}
