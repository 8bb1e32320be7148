/* Says which stored rows show each measure of the evidence. */
#include "tools/opwhy/opwhy.h"

static const struct shown_by table[OP_MEASURES] = {
	[OP_M_READ] = { "io", OP_EVENT_IO, OP_REASON_READ },
	[OP_M_WRITTEN] = { "io", OP_EVENT_IO, OP_REASON_WRITE },
	[OP_M_SYNC] = { OP_SYNC_EVENT, OP_EVENT_SYNC, OP_NO_REASON },
	[OP_M_MEMORY] = { "memory", OP_EVENT_MEMORY, OP_NO_REASON },
	[OP_M_LOCK] = { "wait", OP_EVENT_SAMPLED_WAIT, OP_REASON_LOCK },
	[OP_M_NETWORK] = { "wait", OP_EVENT_SAMPLED_WAIT, OP_REASON_NETWORK },
	[OP_M_THROTTLED] = { "wait", OP_EVENT_SAMPLED_WAIT, OP_REASON_THROTTLED },
	[OP_M_DISK_WAIT] = { "wait", OP_EVENT_SAMPLED_WAIT, OP_REASON_DISK },
	[OP_M_CPU_WAIT] = { "wait", OP_EVENT_SAMPLED_WAIT, OP_REASON_RUN_QUEUE },
};

struct shown_by shown_by(enum op_measure measure)
{
	return table[measure].event ? table[measure] : (struct shown_by){ .kind = OP_EVENT_CPU };
}

enum op_measure measure_of_wait(enum op_reason reason)
{
	/* Waits for a CPU come from the metrics, which are exact. */
	for (enum op_measure measure = OP_M_LOCK; measure < OP_M_CPU_WAIT; measure++)
		if (table[measure].reason == reason)
			return measure;
	return reason == OP_REASON_SYNC ? OP_M_SYNC : OP_MEASURES;
}
