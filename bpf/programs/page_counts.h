/* The kernel's counts of the pages in an address space, which changed their form in Linux 6.2. */
#pragma once

#include "kernel.h"

enum { FILE_PAGES, ANONYMOUS_PAGES, SWAPPED_PAGES, SHARED_PAGES, PAGE_KINDS };

struct percpu_counter {
	long long count;
} RELOCATED;

typedef struct {
	long counter;
} RELOCATED atomic_long_t;

struct mm_rss_stat {
	atomic_long_t count[PAGE_KINDS];
} RELOCATED;

struct mm_struct___before_6_2 {
	struct mm_rss_stat rss_stat;
} RELOCATED;
