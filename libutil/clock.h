/*
 * Clocks, in nanoseconds. A time named `*_ns` is on CLOCK_MONOTONIC, and one named `*_wall_ns` is
 * wall-clock time since 1970.
 */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define OP_MS ((uint64_t)1000000)
#define OP_SECOND (1000 * OP_MS)
#define OP_MINUTE (60 * OP_SECOND)
#define OP_HOUR (60 * OP_MINUTE)
#define OP_DAY (24 * OP_HOUR)

static inline double op_timeval_seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static inline uint64_t op_timespec_ns(struct timespec time)
{
	return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * OP_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t op_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return op_timespec_ns(now);
}

static inline uint64_t op_now_ns(void)
{
	return op_clock_ns(CLOCK_MONOTONIC);
}

/* Returns what to add to a monotonic time to get wall-clock time, as the clock is set now. */
static inline uint64_t op_wall_offset_ns(void)
{
	return op_clock_ns(CLOCK_REALTIME) - op_now_ns();
}

/* A signal may end the sleep early. */
static inline void op_sleep_ns(uint64_t span_ns)
{
	nanosleep(&(struct timespec){ (time_t)(span_ns / OP_SECOND), (long)(span_ns % OP_SECOND) },
		  NULL);
}
