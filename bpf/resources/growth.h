/*
 * The hooks of the event memory. A process grows when it is given a page and its count of resident
 * pages rises in the same fault. A sample's page is then followed as a "token", and when the kernel
 * frees it, the whole sample is taken back. That holds however the memory is moved or released.
 */
#pragma once

#include "bpf/programs/page_counts.h"
#include "bpf/resources/hooks.h"

#define GFP_MOVABLE 8 /* Pages for processes and for files have this flag. */
#define MAPPING_IS_ANONYMOUS 1
#define TOKEN_BUCKETS 2048
#define TOKEN_WAYS 8
#define SHARERS 1024
#define LEAST_FALL (1 << 20)
#define SITE_WORDS 24 /* This much of the stack goes into the key of a site. */

struct mm_struct___counts {
	struct percpu_counter rss_stat[PAGE_KINDS];
	unsigned long start_code, end_code;
} RELOCATED;

struct task_rss_stat {
	int count[PAGE_KINDS];
} RELOCATED;

struct task_struct___faults {
	unsigned long min_flt, maj_flt;
	struct task_rss_stat rss_stat; /* Only kernels before 6.2 have it. */
} RELOCATED;

struct page {
	void *mapping;
	unsigned long private;
} RELOCATED;

struct folio___placed {
	unsigned long index;
} RELOCATED;

/* The newest token comes first, and a new one pushes the last one out. */
struct bucket {
	__u64 pages[TOKEN_WAYS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, TOKEN_BUCKETS);
	__type(key, __u32);
	__type(value, struct bucket);
} tokens SEC(".maps");

/* While the hooks are detached, this holds the place of each token. See `freeze_bucket`. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, TOKEN_BUCKETS);
	__type(key, __u32);
	__type(value, struct bucket);
} frozen SEC(".maps");

/* An address space's shared memory: its last level, and the highest since a fall was reported. */
struct sharer {
	__u64 key, level, peak;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SHARERS);
	__type(key, __u32);
	__type(value, struct sharer);
} sharers SEC(".maps");

static __always_inline __u64 at_least_zero(long long count)
{
	return count < 0 ? 0 : count;
}

/* The kernel adds to these counts in batches, so they may lag by some dozens of pages. */
static __always_inline struct op_levels levels_of(const struct op_resource_state *state, void *mm)
{
	struct mm_struct___counts *now = mm;
	long counts[PAGE_KINDS] = { 0 };

	if (bpf_core_field_exists(now->rss_stat[0].count)) {
		counts[ANONYMOUS_PAGES] = BPF_CORE_READ(now, rss_stat[ANONYMOUS_PAGES].count);
		counts[SWAPPED_PAGES] = BPF_CORE_READ(now, rss_stat[SWAPPED_PAGES].count);
		counts[SHARED_PAGES] = BPF_CORE_READ(now, rss_stat[SHARED_PAGES].count);
	} else {
		bpf_core_read(counts, sizeof counts,
			      &((struct mm_struct___before_6_2 *)mm)->rss_stat.count);
	}
	return (struct op_levels){ at_least_zero(counts[ANONYMOUS_PAGES] + counts[SWAPPED_PAGES]) *
					   state->page_size,
				   at_least_zero(counts[SHARED_PAGES]) * state->page_size };
}

static __always_inline __u64 faults_of(struct task_struct *task)
{
	struct task_struct___faults *counts = (void *)task;

	return counts->min_flt + counts->maj_flt;
}

static __always_inline struct bucket *bucket_of(__u64 page)
{
	__u32 slot = mix(0, page) % TOKEN_BUCKETS;

	return bpf_map_lookup_elem(&tokens, &slot);
}

/* Returns the token that had to make room, or 0. */
static __always_inline __u64 follow_page(__u64 page)
{
	struct bucket *bucket = bucket_of(page);

	for (int way = 0; bucket && page && way < TOKEN_WAYS; way++)
		page = __sync_lock_test_and_set(&bucket->pages[way], page);
	return page;
}

/*
 * Tells the places in a process apart without unwinding, by some registers and by those words near
 * the top of the stack that point into the main program. Each has its own budget, so code that
 * churns through memory does not make the samples of a slow leak rare.
 */
__noinline __u64 site_of_current(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mm_struct___counts *mm = (void *)task->mm;
	__u64 sp = entry_register(task, SP_WORD), words[SITE_WORDS];
	__u64 start = mm->start_code, size = mm->end_code - start;
	__u64 hash = mix(sp % PAGE, entry_register(task, PC_WORD) >> 8);

	__u64 length = entry_register(task, THIRD_WORD); /* In memset and memcpy it is that. */

	for (int shift = 16; shift < 32; shift += 2)
		hash += (-(length >> shift) & ~-(length >> 32)) >> 63;
	bpf_probe_read_user(words, sizeof words, (void *)sp);
	for (int i = 0; i < SITE_WORDS; i++) { /* A branch here would slow the verifier. */
		__u64 offset = words[i] - start, is_code = ((offset - size) & ~offset) >> 63;

		barrier_var(is_code);
		hash = hash * 0x100000001b3 + offset * is_code;
	}
	return hash;
}

/* A page of a file has a mapping by now, and one that comes back from swap has an entry there. */
static __always_inline bool is_new_and_anonymous(struct page *page)
{
	__u64 mapping = (__u64)BPF_CORE_READ(page, mapping);

	return (!mapping || mapping & MAPPING_IS_ANONYMOUS) && !BPF_CORE_READ(page, private);
}

/* The page of shared memory may be 0. */
static __always_inline int grow(void *context, struct op_resource_state *state,
				struct watched *thread, enum op_reason kind, __u64 page,
				__u64 bytes)
{
	bytes = weigh(&thread->growth, bytes, state->paces[OP_PACE_MEMORY].shift);
	if (!bytes || (kind != OP_REASON_SHARED && !is_new_and_anonymous((void *)page)))
		return 0;
	bytes = choose(OP_PACE_MEMORY, site_of_current(), scaled(state, OP_MEMORY_HOOKS, bytes));
	if (!bytes)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct op_resource_head head = { .resource = OP_MEMORY, .reason = kind, .weight = bytes };

	head.token = page;
	head.evicted_token = follow_page(page);
	head.levels = levels_of(state, task->mm);
	return finish_sample(context, &tracepoint_unwinder, begin_sample(state, &head));
}

/*
 * Before Linux 6.2 a thread counts its small pages by itself, with no tracepoint, and passes them
 * on later. So each new page stands for the one before it, if that turned out to be anonymous.
 */
static __always_inline void count_cached(struct watched *thread, struct task_struct *task)
{
	int cached = ((struct task_struct___faults *)task)->rss_stat.count[ANONYMOUS_PAGES];

	if (cached > thread->cached_pages)
		thread->owed_pages = 1;
	thread->cached_pages = cached;
}

static __always_inline bool has_cached_counts(void)
{
	return bpf_core_field_exists(((struct task_struct___faults *)0)->rss_stat);
}

SEC("raw_tp/mm_page_alloc")
int memory_on_new_page(struct bpf_raw_tracepoint_args *context)
{
	BEGIN_HOOK(OP_MEMORY_HOOKS);
	struct task_struct *task = bpf_get_current_task_btf();
	struct watched *thread = context->args[2] & GFP_MOVABLE ? watched_of(state, task) : NULL;

	if (!thread)
		return 0;
	thread->page = context->args[0];
	thread->order = context->args[1];
	thread->faults = faults_of(task);
	if (!has_cached_counts() || thread->order || !thread->page)
		return 0;
	count_cached(thread, task);
	if (!thread->owed_pages)
		return 0;
	thread->owed_pages = 0;
	return grow(context, state, thread, OP_REASON_ANONYMOUS, thread->page, state->page_size);
}

/* Returns by how much the shared memory has risen, and reports a fall. */
static __always_inline __u64 follow_shared(const struct op_resource_state *state,
					   struct task_struct *task)
{
	struct op_resource_head head = { .news = OP_NEWS_LEVELS };
	__u64 key = mix(task->group_leader->start_time, task->self_exec_id);
	__u32 slot = key % SHARERS;
	struct sharer *sharer = bpf_map_lookup_elem(&sharers, &slot);

	if (!sharer)
		return 0;
	head.levels = levels_of(state, task->mm);
	__u64 level = head.levels.shared, before = sharer->key == key ? sharer->level : level;

	if (sharer->key != key || level > sharer->peak)
		sharer->peak = level;
	sharer->key = key;
	sharer->level = level;
	if (level + LEAST_FALL <= sharer->peak) {
		sharer->peak = level;
		identify(state, task, &head);
		send_head(&head);
	}
	return level > before ? level - before : 0;
}

/* Runs whenever a count of resident pages changes, in either direction. */
SEC("raw_tp/rss_stat")
int memory_on_count(struct bpf_raw_tracepoint_args *context)
{
	BEGIN_HOOK(OP_MEMORY_HOOKS);
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 kind = context->args[1];

	if ((kind != ANONYMOUS_PAGES && kind != SHARED_PAGES) || task->flags & PF_EXITING ||
	    context->args[0] != (__u64)task->mm)
		return 0;
	struct watched *thread = watched_of(state, task);

	if (!thread)
		return 0;
	__u64 page = thread->faults == faults_of(task) ? thread->page : 0, bytes;
	enum op_reason reason = thread->order ? OP_REASON_HUGE : OP_REASON_ANONYMOUS;

	thread->page = 0;
	if (kind == SHARED_PAGES) {
		reason = OP_REASON_SHARED;
		bytes = follow_shared(state, task);
	} else if (has_cached_counts() && !(page && thread->order)) {
		count_cached(thread, task);
		thread->cached_pages = 0; /* The thread is passing its count on. */
		return 0;
	} else {
		bytes = page ? state->page_size << thread->order : 0;
	}
	return bytes ? grow(context, state, thread, reason, page, bytes) : 0;
}

SEC("raw_tp/mm_page_free")
int memory_on_free_page(struct bpf_raw_tracepoint_args *context)
{
	BEGIN_HOOK(OP_MEMORY_HOOKS);
	__u64 page = context->args[0];
	struct bucket *bucket = bucket_of(page);
	bool is_token = false;

	for (int way = 0; bucket && way < TOKEN_WAYS; way++) {
		if (bucket->pages[way] == page) {
			bucket->pages[way] = 0;
			is_token = true;
		}
	}
	if (!is_token)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct op_resource_head head = { .news = OP_NEWS_FREED };
	struct watched *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	/* The page is swapped out or moved, so its owner still has the memory. */
	bool is_taken =
		task->flags & (PF_KTHREAD | PF_MEMALLOC) || (thread && thread->is_migrating);

	if (is_taken || task->flags & PF_EXITING)
		head.news = OP_NEWS_FORGOTTEN;
	head.token = page;
	head.levels = levels_of(state, task->mm);
	identify(state, task, &head);
	head.pid = is_taken ? 0 : head.pid;
	send_head(&head);
	return 0;
}

static __always_inline int note_migration(bool is_migrating)
{
	struct watched *thread =
		bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);

	if (thread)
		thread->is_migrating = is_migrating;
	return 0;
}

/* NUMA balancing moves a page in the thread that touches it. Some kernels have no migration. */
SEC("raw_tp/mm_migrate_pages_start")
int memory_on_migration_if_able(void *context)
{
	return note_migration(true);
}

SEC("raw_tp/mm_migrate_pages")
int memory_after_migration_if_able(void *context)
{
	return note_migration(false);
}

/* Returns a hash of what a page holds: the mapping, and the position in that. */
static __always_inline __u64 place_of(__u64 page)
{
	return mix(mix(0, (__u64)BPF_CORE_READ((struct page *)page, mapping)),
		   BPF_CORE_READ((struct folio___placed *)page, index));
}

/*
 * Nothing reports a freed page while the hooks are detached. So each token's place is noted before,
 * and one that has another place afterwards was given back.
 */
static long freeze_bucket(__u32 slot, bool *thaws)
{
	struct bucket *bucket = bpf_map_lookup_elem(&tokens, &slot);
	struct bucket *places = bpf_map_lookup_elem(&frozen, &slot);

	for (int way = 0; bucket && places && way < TOKEN_WAYS; way++) {
		struct op_resource_head head = { .news = OP_NEWS_FREED };

		head.token = bucket->pages[way];
		if (!head.token)
			continue;
		__u64 place = place_of(head.token);

		if (*thaws && place != places->pages[way]) {
			bucket->pages[way] = 0;
			head.time_ns = bpf_ktime_get_ns();
			send_head(&head);
		}
		places->pages[way] = place;
	}
	return 0;
}

/* Older kernels give the victim's ID, and newer ones its task. */
SEC("raw_tp/mark_victim")
int always_on_oom_kill(struct bpf_raw_tracepoint_args *context)
{
	BEGIN_HOOK(OP_MEMORY_HOOKS);
	struct task_struct *victim = (void *)context->args[0];
	struct op_resource_head head = { .news = OP_NEWS_OOM_KILL, .time_ns = bpf_ktime_get_ns() };

	if ((__u64)victim >> 32) {
		head.pid = local_id(state, BPF_CORE_READ(victim, group_leader));
		head.levels = levels_of(state, BPF_CORE_READ(victim, mm));
	} else if (!state->pid_level) {
		head.pid = (__u64)victim;
	}
	if (state->is_on)
		send_head(&head);
	return 0;
}
