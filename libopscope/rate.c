/* opscope_rate, opscope_flops and opscope_ipc. Each thread has a meter for each list of events. */
#include "libopscope/internal.h"

#include "libutil/clock.h"

#include <errno.h>

struct reading {
	uint64_t real_ns, cpu_ns, counts[2];
};

struct meter {
	char *events;
	opscope_set *set;
	struct reading first, before, last;
};

struct meters {
	OP_VEC(struct meter) all;
	unsigned forks;
};

static pthread_key_t key;

static void free_meters(void *untyped)
{
	struct meters *meters = untyped;

	OP_EACH (meter, meters->all) {
		opscope_close(meter->set);
		free(meter->events);
	}
	free(meters->all.at);
	free(meters);
}

static void make_key(void)
{
	pthread_key_create(&key, free_meters);
}

static struct meters *own_meters(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_key);
	struct meters *meters = pthread_getspecific(key);

	if (meters && meters->forks == own_forks)
		return meters;
	if (meters)
		free_meters(meters);
	pthread_setspecific(key, NULL); /* in case memory runs out */
	pthread_setspecific(key, meters = OP_NEW(struct meters));
	meters->forks = own_forks;
	return meters;
}

static struct reading read_clocks(void)
{
	return (struct reading){ op_now_ns(), op_clock_ns(CLOCK_THREAD_CPUTIME_ID), { 0 } };
}

struct search {
	const char *events;
	struct meter *meter;
};

/* Finds the thread's meter for the events, or adds a meter that has no set yet. */
static struct op_error *find_meter(void *context)
{
	struct search *search = context;
	struct meters *meters = own_meters();

	OP_EACH (known, meters->all)
		if (!strcmp(known->events, search->events))
			search->meter = known;
	if (!search->meter) {
		OP_PUSH(meters->all, { .events = op_strdup(search->events) });
		search->meter = &meters->all.at[meters->all.len - 1];
	}
	return NULL;
}

static int start_meter(struct meter *meter, int size)
{
	int code = opscope_open(meter->events, &meter->set);

	if (!code && opscope_size(meter->set) != size)
		code = own_refuse(EINVAL, "a rate is of one event; give no more");
	meter->first = meter->before = meter->last = read_clocks();
	if (code || (code = opscope_start(meter->set))) {
		opscope_close(meter->set);
		meter->set = NULL;
	}
	return code;
}

/* Each interval is scaled by itself, because an event's share of time on a counter may change. */
static int advance_meter(struct meter *meter)
{
	struct reading now = read_clocks();

	memcpy(now.counts, meter->last.counts, sizeof now.counts);
	int code = opscope_accumulate(meter->set, now.counts);

	if (!code) {
		meter->before = meter->last;
		meter->last = now;
	}
	/* If the event was never on a counter since the last call, that call's answer stands. */
	return code == -EAGAIN && meter->last.real_ns != meter->first.real_ns ? 0 : code;
}

/*
 * With two events, the rate is the first's count divided by the second's. With one, it is the count
 * for each `unit_ns` of CPU time.
 */
static int measure(const char *events, int size, double unit_ns, double *real_seconds,
		   double *cpu_seconds, uint64_t *count, double *rate)
{
	struct search search = { events, NULL };
	int code = own_call(find_meter, &search);

	if (code)
		return code;
	struct meter *meter = search.meter;
	code = meter->set ? advance_meter(meter) : start_meter(meter, size);
	if (code)
		return code;
	struct reading first = meter->first, last = meter->before, now = meter->last;
	double base = size == 2 ? (double)now.counts[1] - (double)last.counts[1]
				: (double)(now.cpu_ns - last.cpu_ns) / unit_ns;

	if (real_seconds)
		*real_seconds = (double)(now.real_ns - first.real_ns) / OP_SECOND;
	if (cpu_seconds)
		*cpu_seconds = (double)(now.cpu_ns - first.cpu_ns) / OP_SECOND;
	if (count)
		*count = now.counts[0];
	if (rate)
		*rate = base > 0 ? ((double)now.counts[0] - (double)last.counts[0]) / base : 0;
	return 0;
}

int opscope_rate(const char *event, double *real_seconds, double *cpu_seconds, uint64_t *count,
		 double *per_cpu_second)
{
	return event ? measure(event, 1, OP_SECOND, real_seconds, cpu_seconds, count,
			       per_cpu_second)
		     : own_refuse(EINVAL, "the event is NULL");
}

int opscope_flops(double *real_seconds, double *cpu_seconds, uint64_t *operations, double *mflops)
{
	return measure("PAPI_FP_OPS", 1, 1000, real_seconds, cpu_seconds, operations, mflops);
}

int opscope_ipc(double *real_seconds, double *cpu_seconds, uint64_t *instructions, double *ipc)
{
	return measure("{instructions,cycles}", 2, 0, real_seconds, cpu_seconds, instructions, ipc);
}
