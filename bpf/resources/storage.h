/*
 * The hooks of the event io. A buffered write is counted as its page is dirtied. A read or a direct
 * write is counted as the thread submits it to the block layer. The amounts are those that the
 * kernel adds to /proc/PID/io, so what is flushed or passed between devices is not counted again.
 */
#pragma once

#include "bpf/resources/files.h"

#define OPERATION_MASK 255
enum { READING, WRITING };

#ifdef OP_FOR_ARM64
#define DIRECT_FLAG 0200000
#else
#define DIRECT_FLAG 040000
#endif

enum pageflags { PG_head };

struct folio {
	unsigned long _flags_1;
	unsigned char _folio_order; /* Only kernels before 6.6 have it. */
} RELOCATED;

struct page___cached {
	struct address_space *mapping;
} RELOCATED;

struct bio_vec {
	struct page___cached *bv_page;
} RELOCATED;

struct bvec_iter {
	unsigned bi_size;
} RELOCATED;

struct bio {
	unsigned bi_opf;
	struct bvec_iter bi_iter;
	struct bio_vec *bi_io_vec;
	void *bi_private;
} RELOCATED;

struct task_io_accounting {
	__u64 read_bytes, write_bytes, syscw;
} RELOCATED;

struct task_struct___io {
	struct task_io_accounting ioac;
	struct files_struct *files;
} RELOCATED;

static __always_inline __u64 word_in_kernel(const void *address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof word, address);
	return word;
}

static __always_inline __u32 order_of(struct folio *folio)
{
	/* A folio's first word is its flags. */
	if (!(word_in_kernel(folio) >> bpf_core_enum_value(enum pageflags, PG_head) & 1))
		return 0;
	return bpf_core_field_exists(folio->_folio_order) ? BPF_CORE_READ(folio, _folio_order)
							  : BPF_CORE_READ(folio, _flags_1) & 255;
}

/* Returns the thread's state, whose count of written bytes starts from the present. */
static __always_inline struct watched *counting_thread(const struct op_resource_state *state)
{
	struct task_struct___io *task = (void *)bpf_get_current_task_btf();
	struct watched *thread = watched_of(state, (void *)task);

	if (thread && !thread->has_counters) {
		thread->has_counters = true;
		thread->write_bytes = task->ioac.write_bytes;
	}
	return thread;
}

/* Returns the workspace if the bytes are to be a sample. */
static __always_inline struct workspace *transfer(struct op_resource_state *state,
						  struct watched *thread, bool is_read, __u64 bytes)
{
	struct op_resource_head head = { .resource = OP_IO,
					 .reason = is_read ? OP_REASON_READ : OP_REASON_WRITE };

	bytes = weigh(is_read ? &thread->reads : &thread->writes, bytes,
		      state->paces[OP_PACE_IO].shift);
	head.weight = bytes ? choose(OP_PACE_IO, is_read, scaled(state, OP_IO_HOOKS, bytes)) : 0;
	return head.weight ? begin_sample(state, &head) : NULL;
}

/* The kernel adds the folio to the thread's count just after this. */
SEC("raw_tp/writeback_dirty_folio")
int io_on_dirty(struct bpf_raw_tracepoint_args *context)
{
	BEGIN_HOOK(OP_IO_HOOKS);
	struct watched *thread = counting_thread(state);

	if (!thread)
		return 0;
	__u64 bytes = state->page_size << order_of((void *)context->args[0]);
	struct address_space *mapping = (void *)context->args[1];
	struct workspace *space = transfer(state, thread, false, bytes);

	thread->write_bytes += bytes;
	if (space)
		name_file((__u64)BPF_CORE_READ(mapping, host));
	return finish_sample(context, &tracepoint_unwinder, space);
}

/*
 * A direct transfer's private data starts with its struct kiocb, and that with its file. Any other
 * reads into a page of its file, unless that is swap.
 */
static __always_inline __u64 inode_of(struct bio *bio, bool is_read)
{
	struct file___open *file =
		(void *)word_in_kernel((void *)word_in_kernel(BPF_CORE_READ(bio, bi_private)));
	struct address_space *mapping = BPF_CORE_READ(file, f_mapping);
	struct inode___named *inode = BPF_CORE_READ(mapping, host);

	if (inode && BPF_CORE_READ(inode, i_mapping) == mapping &&
	    BPF_CORE_READ(file, f_flags) & DIRECT_FLAG)
		return (__u64)inode;
	mapping = BPF_CORE_READ(bio, bi_io_vec, bv_page, mapping);
	return is_read && (__u64)mapping % 8 == 0 ? (__u64)BPF_CORE_READ(mapping, host) : 0;
}

SEC("raw_tp/block_bio_queue")
int io_on_submit(struct bpf_raw_tracepoint_args *context)
{
	BEGIN_HOOK(OP_IO_HOOKS);
	struct task_struct___io *task = (void *)bpf_get_current_task_btf();
	struct watched *thread = counting_thread(state);
	struct bio *bio = (void *)context->args[0];
	__u32 operation = BPF_CORE_READ(bio, bi_opf) & OPERATION_MASK;

	if (!thread || operation > WRITING)
		return 0;
	bool is_read = operation == READING;
	__u64 *seen = is_read ? &thread->read_bytes : &thread->write_bytes;
	__u64 read_bytes = task->ioac.read_bytes, write_bytes = task->ioac.write_bytes;

	barrier_var(read_bytes);
	barrier_var(write_bytes);
	__u64 total = is_read ? read_bytes : write_bytes,
	      size = BPF_CORE_READ(bio, bi_iter.bi_size);
	__u64 bytes = total > *seen ? total - *seen : 0;
	struct workspace *space = transfer(state, thread, is_read, bytes < size ? bytes : size);

	*seen = total;
	if (space)
		name_file(inode_of(bio, is_read));
	return finish_sample(context, &tracepoint_unwinder, space);
}
