/* The search table of .eh_frame_hdr, against a linear search of generated tables. */
#include "tests/unit/support.h"

#include "libelfid/eh_frame_hdr.h"
#include "libutil/buffer.h"
#include "libutil/map.h"

#define SECTION 0x1000

static void neighbours_match_a_linear_search(void **state)
{
	(void)state;
	for (uint64_t count = 1; count < 40; count++) {
		OP_AUTO_FREE struct op_buffer bytes = { 0 };
		uint64_t starts[40], start = SECTION - 100;

		op_put(&bytes, "\x01\x1b\x03\x3b....", 8);
		op_put_uint(&bytes, count, 4);
		for (uint64_t i = 0; i < count; i++) {
			starts[i] = start += 1 + op_mix(count << 32, i) % 20;
			op_put_uint(&bytes, start - SECTION, 4);
			op_put_uint(&bytes, 0, 4);
		}
		struct op_fde_table table = op_fde_table_open(op_buffer_cursor(&bytes), SECTION);

		for (uint64_t at = SECTION - 110, below = 0; at < start + 10; at++) {
			below += below < count && starts[below] == at;
			assert_int_equal(op_fde_table_previous(&table, at),
					 below ? starts[below - 1] : 0);
			assert_int_equal(op_fde_table_next(&table, at),
					 below < count ? starts[below] : UINT64_MAX);
		}
		/* A table that is cut short, or has other encodings, promises no gap. */
		table = op_fde_table_open(op_cursor_over(bytes.at, bytes.len - 1), SECTION);
		assert_int_equal(op_fde_table_next(&table, start), start + 1);
		bytes.at[3] ^= 7;
		table = op_fde_table_open(op_buffer_cursor(&bytes), SECTION);
		assert_int_equal(op_fde_table_next(&table, start), start + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(neighbours_match_a_linear_search) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
