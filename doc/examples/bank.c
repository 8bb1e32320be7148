/* A workload for the tutorial: four tellers share a ledger. With any argument they do it better. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#define TELLERS 4
#define CUSTOMERS 500

pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long ledger;
static bool is_better;

static __attribute__((noinline)) unsigned long check_signature(unsigned long seed)
{
	for (unsigned long i = 1; i < 100000; i++)
		seed = seed * 31 / (i | 1) + i;
	return seed;
}

static __attribute__((noinline)) unsigned long count_notes(unsigned long seed)
{
	for (unsigned long i = 1; i < 25000; i++)
		seed = seed * 17 / (i | 1) + i;
	return seed;
}

/* The first way checks each signature twice, and holds the lock meanwhile. */
static void *teller(void *unused)
{
	for (unsigned long i = 0; i < CUSTOMERS; i++) {
		unsigned long amount = check_signature(count_notes(i));

		pthread_mutex_lock(&ledger_lock);
		ledger += is_better ? amount : check_signature(ledger + amount);
		pthread_mutex_unlock(&ledger_lock);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t tellers[TELLERS];

	is_better = argc > 1;
	for (int i = 0; i < TELLERS; i++)
		pthread_create(&tellers[i], NULL, teller, NULL);
	for (int i = 0; i < TELLERS; i++)
		pthread_join(tellers[i], NULL);
	printf("%s: served %d customers\n", argv[0], TELLERS * CUSTOMERS);
	return 0;
}
