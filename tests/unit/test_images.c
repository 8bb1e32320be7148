/* Kernel symbols and modules from a made-up /proc, ELF identity, and JIT logs. */
#include "tests/unit/support.h"

#include "libimage/jit_log.h"
#include "librecord/process/kernel.h"
#include "libutil/clock.h"

#define CORE                                                                                       \
	"ffff0000 T _text\nffff0000 T first\nffff0100 t second\nffff0100 T __sched_text_start\n"   \
	"ffff0200 T _etext\nffff9000 D data\n"

static void write_proc(const char *folder, const char *symbols, const char *modules)
{
	write_file(folder, "kallsyms", symbols, strlen(symbols));
	write_file(folder, "modules", modules, strlen(modules));
}

static void expect_place(struct op_kernel *kernel, uint64_t address, uint64_t time_ns,
			 const char *wanted)
{
	struct op_frame frame = op_kernel_place(kernel, address, time_ns);
	OP_AUTO_FREE char *found = op_format("%s+%" PRIx64 " %s", frame.object->path, frame.offset,
					     op_buffer_text(&frame.object->symbols));

	assert_string_equal(found, wanted);
}

static void modules_come_and_go(void **state)
{
	OP_AUTO(op_kernel_deinit) struct op_kernel kernel = { .proc = *state };

	write_proc(*state, CORE, "");
	expect_place(&kernel, 0xffff0104, op_now_ns(),
		     "/proc/kallsyms+104 0 100 first\n100 100 second\n");
	expect_place(&kernel, 0xc0010, op_now_ns(), "[kernel]+0 ");

	write_proc(*state,
		   CORE "c0040 t later\t[loop]\nc0000 t early\t[loop]\nc2000 d table\t[loop]\n",
		   "loop 16384 0 - Live 0xc0000\n");
	expect_place(&kernel, 0xc0050, op_now_ns(), "[loop]+50 0 40 early\n40 1fc0 later\n");

	/* A sample from before the change was seen could be of either module. */
	write_proc(*state, CORE "c0000 t other\t[tun]\n", "tun 16384 0 - Live 0xc0000\n");
	expect_place(&kernel, 0xc0050, op_now_ns(), "[kernel]+0 ");
	expect_place(&kernel, 0xc0050, op_now_ns(), "[tun]+50 0 1000 other\n");
}

static void hidden_addresses_name_nothing(void **state)
{
	OP_AUTO(op_kernel_deinit) struct op_kernel kernel = { .proc = *state };

	write_proc(*state, "0000 T _text\n0000 T first\n0000 T _etext\n", "");
	assert_int_equal(op_kernel_place(&kernel, 0xffff0000, 1).object->kind, OP_IMAGE_UNNAMED);
}

static void damaged_elf_headers_stay_in_bounds(void **state)
{
	OP_AUTO_FREE struct op_buffer self = { 0 };
	uint64_t seed = 10, identified = 0;

	(void)state;
	assert_ok(op_read_file(AT_FDCWD, "/bin/true", 64 * OP_MIB, &self));
	for (int i = 0; i < 2000; i++) {
		OP_AUTO_FREE struct op_buffer bytes = mutated(&seed, op_cursor_over(self.at, 1024));
		uint8_t identity[OP_HASH_SIZE];
		struct op_elf elf;

		op_put(&bytes, self.at + 1024, i % 2 ? OP_MIN(self.len, 64 * OP_KIB) - 1024 : 0);
		OP_AUTO_CLOSE int fd = op_memory_file(bytes.at, bytes.len);

		identified += !op_failed(op_elf_read(fd, &elf)) &&
			      !op_failed(op_elf_identity(fd, &elf, identity));
		assert_true(elf.segment_count <= OP_LEN(elf.segments) &&
			    elf.build_id.size <= OP_BUILD_ID_MAX);
	}
	assert_in_range(identified, 1, 1999);
}

static void put_piece(struct op_buffer *log, uint8_t flags, uint64_t earliest_tick,
		      uint64_t latest_tick, const void *bytes, size_t size)
{
	op_put_uint(log, flags, 1);
	op_put_uint(log, earliest_tick * OP_JIT_TICK_NS, 8);
	op_put_uint(log, latest_tick * OP_JIT_TICK_NS, 8);
	op_put_uint(log, size, 4);
	op_put(log, bytes, size);
}

static void make_jit_log(struct op_buffer *log)
{
	static const char first[] = "0x1000 0X10 old name\r\nnonsense\n2000 10 spl",
			  second[] = "it\n1008 10 new\n";
	/* A header, a load of "jd" at 0x9000 in tick 5, and its move to 0xa000 in tick 7. */
	static const uint64_t dump[] = { 0x14a695444,
					 62ULL << 32 | 40,
					 0,
					 0,
					 0,
					 64ULL << 32,
					 5 * OP_JIT_TICK_NS,
					 0,
					 0x9000,
					 0x9000,
					 4,
					 77,
					 0x646a,
					 64ULL << 32 | 1,
					 7 * OP_JIT_TICK_NS,
					 0,
					 0xa000,
					 0x9000,
					 0xa000,
					 4,
					 77 };

	put_piece(log, OP_JIT_RESTART, 2, 3, first, sizeof first - 1);
	put_piece(log, OP_JIT_DUMP | OP_JIT_RESTART, 50, 50, dump, sizeof dump);
	put_piece(log, 0, 10, 12, second, sizeof second - 1);
}

static void jit_names_depend_on_the_time(void **state)
{
	static const struct {
		uint64_t address, tick;
		const char *name;
	} cases[] = { { 0x1000, 0, "old name" }, { 0x1008, 0, "" },	{ 0x1008, 9, "old name" },
		      { 0x1008, 11, "" },	 { 0x1008, 12, "new" }, { 0x1018, 20, "" },
		      { 0x2000, 1, "split" },	 { 0x9000, 3, "" },	{ 0x9003, 6, "jd" },
		      { 0xa000, 8, "jd" } };
	OP_AUTO(op_jit_log_deinit) struct op_jit_log log = { 0 };
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	enum op_unnamed why;
	uint64_t seed = 11;

	(void)state;
	make_jit_log(&bytes);
	op_jit_log_parse(&log, op_buffer_cursor(&bytes));
	assert_int_equal(log.damaged, 1);
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		const struct op_jit_function *found = op_jit_log_find(
			&log,
			(struct op_place){ OP_JIT_OFFSET(cases[i].address, cases[i].tick), 0 },
			&why);

		assert_string_equal(found ? found->name : "", cases[i].name);
	}
	for (int i = 0; i < 20000; i++) {
		OP_AUTO(op_jit_log_deinit) struct op_jit_log damaged = { 0 };
		OP_AUTO_FREE struct op_buffer other = mutated(&seed, op_buffer_cursor(&bytes));

		op_jit_log_parse(&damaged, op_buffer_cursor(&other));
		const struct op_jit_function *found = op_jit_log_find(
			&damaged, (struct op_place){ OP_JIT_OFFSET(0x9001, 6), 0 }, &why);

		assert_true(!found || (found->start <= 0x9001 && found->end > 0x9001));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(modules_come_and_go),
		IN_FOLDER(hidden_addresses_name_nothing),
		cmocka_unit_test(damaged_elf_headers_stay_in_bounds),
		cmocka_unit_test(jit_names_depend_on_the_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
