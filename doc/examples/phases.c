/*
 * Counts the two phases of a program.
 *   cc phases.c $(pkg-config --cflags --libs opscope) -o phases
 *   OPSCOPE_EVENTS=task-clock,page-faults OPSCOPE_OUTPUT=regions.json ./phases
 */
#include <inttypes.h>
#include <opscope.h>
#include <stdio.h>

static volatile double numbers[1000000];

int main(void)
{
	uint64_t counts[2];
	opscope_set *set;
	double sum = 0;

	if (opscope_open("task-clock,page-faults", &set) < 0 || opscope_start(set) < 0) {
		fprintf(stderr, "%s\n", opscope_error());
		return 1;
	}
	opscope_region_begin("fill");
	for (int i = 0; i < 1000000; i++)
		numbers[i] = i + 1;
	opscope_region_end("fill");

	opscope_mark("filled");
	opscope_region_begin("sum");
	for (int i = 0; i < 1000000; i++)
		sum += numbers[i];
	opscope_region_end("sum");

	opscope_stop(set, counts);
	printf("sum %.0f\n", sum);
	for (int i = 0; i < opscope_size(set); i++)
		printf("%s %" PRIu64 "\n", opscope_name(set, i), counts[i]);
	opscope_close(set);
	return 0;
}
