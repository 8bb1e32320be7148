/* The memory of the drain's queue. */
#include "tests/unit/support.h"

#include "librecord/source/chunks.h"

/* Has `count` chunks busy at once, and then releases them. */
static void use(struct op_chunks *pool, size_t count)
{
	struct op_chunk *taken[100];
	size_t busy_count;

	for (size_t i = 0; i < count; i++) {
		taken[i] = op_chunks_take(pool, &busy_count);
		assert_int_equal(busy_count, i + 1);
	}
	for (size_t i = 0; i < count; i++)
		op_chunk_release(taken[i]);
}

static void what_a_burst_took_is_given_back(void **state)
{
	static const struct {
		size_t needed, kept;
	} periods[] = { { 3, 3 }, { 100, 100 }, { 100, 100 }, { 3, 3 }, { 3, 3 }, { 0, 0 } };
	struct op_chunks pool = OP_NO_CHUNKS;

	(void)state;
	for (size_t i = 0; i < OP_LEN(periods); i++) {
		size_t most_kept = OP_MAX(pool.spare_count, periods[i].needed);

		use(&pool, periods[i].needed);
		op_chunks_tend(&pool, (i + 1) * OP_SPARE_CHUNK_NS - 1);
		assert_int_equal(pool.spare_count, most_kept);
		op_chunks_tend(&pool, (i + 1) * OP_SPARE_CHUNK_NS);
		assert_int_equal(pool.spare_count, periods[i].kept);
	}
}

static void a_chunk_is_busy_until_its_last_release(void **state)
{
	struct op_chunks pool = OP_NO_CHUNKS;
	size_t busy_count;
	struct op_chunk *chunk = op_chunks_take(&pool, &busy_count);

	(void)state;
	op_chunk_hold(chunk);
	op_chunk_release(chunk);
	op_chunks_trim(&pool);
	assert_int_equal(op_chunks_tend(&pool, OP_SPARE_CHUNK_NS), 1);
	op_chunk_release(chunk);
	assert_int_equal(op_chunks_tend(&pool, OP_SPARE_CHUNK_NS), 0);
	op_chunks_trim(&pool);
	assert_int_equal(pool.spare_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_a_burst_took_is_given_back),
		cmocka_unit_test(a_chunk_is_busy_until_its_last_release),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
