/*
 * Reads the calling thread's hardware counters with no system call: by rdpmc on x86-64, and from
 * system registers on arm64. <linux/perf_event.h> describes the protocol.
 */
#include "libpmu/counting/counters.h"

#if defined(__x86_64__)
static uint64_t read_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

static uint64_t read_register(uint32_t number)
{
	return __builtin_ia32_rdpmc((int)number);
}
#else
/* An mrs instruction names its register, so each of the 31 counters needs a case of its own. */
#define READ(name)                                                                                 \
	__asm__ volatile("mrs %0, " name : "=r"(value));                                           \
	break
#define ONE(n)                                                                                     \
	case n:                                                                                    \
		READ("pmevcntr" #n "_el0");
#define FIVE(a, b, c, d, e) ONE(a) ONE(b) ONE(c) ONE(d) ONE(e)
#define TEN(t) FIVE(t##0, t##1, t##2, t##3, t##4) FIVE(t##5, t##6, t##7, t##8, t##9)

static uint64_t read_register(uint32_t number)
{
	uint64_t value;

	switch (number) {
		TEN()
		TEN(1)
		TEN(2)
		ONE(30)
	default:
		READ("pmccntr_el0");
	}
	return value;
}

static uint64_t read_ticks(void)
{
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}
#endif

/* Returns the time since the kernel last wrote the page's times, or 0 if the page cannot tell. */
static uint64_t passed_ns(const volatile struct perf_event_mmap_page *page)
{
	if (!page->cap_user_time)
		return 0;
	uint64_t ticks = read_ticks();

#ifdef PERF_ATTR_SIZE_VER7
	if (page->cap_user_time_short)
		ticks = page->time_cycles + ((ticks - page->time_cycles) & page->time_mask);
#endif
	return page->time_offset +
	       (uint64_t)((__uint128_t)ticks * page->time_mult >> page->time_shift);
}

/*
 * `lock` is a sequence count. The kernel changes it whenever it reschedules the event, which may
 * happen between any two of these loads.
 */
static bool read_page(const volatile struct perf_event_mmap_page *page, struct op_count *count)
{
	uint32_t lock;

	do {
		lock = page->lock;
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		uint32_t index = page->index, unused_bits = 64 - page->pmc_width;

		uint64_t since_ns = passed_ns(page);

		/*
		 * The times may date from when the event was last scheduled in. That is good enough
		 * only while they are equal, so that no scaling is needed.
		 */
		*count = (struct op_count){ (uint64_t)page->offset, page->time_enabled + since_ns,
					    page->time_running + since_ns, OP_COUNT_RAW };
		if (!index || !page->cap_user_rdpmc || unused_bits > 63 ||
		    count->enabled_ns != count->running_ns)
			return false;
#ifdef __x86_64__
		if ((index - 1) >> 29 & 1) /* The top-down register holds shares, not a count. */
			return false;
#else
		/* Older assemblers do not know the fixed instruction counter's register. */
		if (index > 32)
			return false;
#endif
		count->value += (uint64_t)((int64_t)(read_register(index - 1) << unused_bits) >>
					   unused_bits);
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
	} while (page->lock != lock);
	return true;
}

bool op_counters_read_own(const struct op_counters *counters, struct op_count *counts)
{
	for (size_t i = 0; counters->has_pages && i < counters->event_count; i++)
		if (!read_page(counters->groups.at->members.at[i].page, &counts[i]))
			return false;
	return counters->has_pages;
}
