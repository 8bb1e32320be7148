/*
 * CPUs that the administrator has set apart for work that must not be interrupted. The kernel's
 * parameter isolcpus keeps the scheduler off them, and nohz_full stops their scheduler tick.
 */
#pragma once

#include "libpmu/events/machine.h"

/* Fills an empty array with the CPUs of both kinds, in order. */
void op_cpus_isolated(struct op_cpus *cpus);
/*
 * Tells whether any CPU is nohz_full. While any event on the machine is in frequency mode, the
 * kernel keeps the tick running on all of those, because it adjusts the period at each tick.
 */
bool op_has_tickless_cpus(void);
/* Keeps the calling thread, and those that it starts, off the isolated CPUs if it has any other. */
void op_avoid_isolated_cpus(void);
/*
 * Returns a number that changes each time that the CPU comes online, or 0 while it is offline.
 * Unlike reading one of the CPU's events, this does not interrupt it.
 */
uint64_t op_cpu_generation(uint32_t cpu);
