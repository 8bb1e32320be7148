/* Event specifications, and the encodings behind names. */
#include "tests/unit/support.h"

#include "libpmu/events/names.h"
#include "libpmu/events/sysfs.h"

static char *respell(const struct op_events *events)
{
	OP_AUTO_LIST struct op_list specs = { 0 };

	OP_EACH (event, *events)
		OP_PUSH(specs, op_event_spec(event));
	return op_list_join(&specs, ",");
}

static void specifications(void **state)
{
	static const char *const cases[][2] = {
		{ "cycles", "cycles::0:1:1" },
		{ " SPU_CYCLES : 100000 \r", "SPU_CYCLES:100000:0:1:1" },
		{ "a:5:0x1f:0:1,b::::0", "a:5:31:0:1,b::0:1:0" },
		{ "sched:sched_switch:1", "sched:sched_switch:1:0:1:1" },
		{ "9p:9p_req", "9p:9p_req::0:1:1" },
		{ "DTLB:4K:1000:ANY", "DTLB:4K:1000:ANY:1:1" },
		{ "cpu/event=1,umask=2/:7,x", "cpu/event=1,umask=2/:7:0:1:1,x::0:1:1" },
		{ "{a,b}:9,c:u", "a:9:0:1:1,b:9:0:1:1,c::0:0:1" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO(op_events_deinit) struct op_events events = { 0 };

		assert_ok(op_events_parse(cases[i][0], &events));
		OP_AUTO_FREE char *text = respell(&events);

		assert_string_equal(text, cases[i][1]);
	}
}

static void any_text_is_parsed_or_explained(void **state)
{
	static const char sample[] = "{a:b,c}:100:0x2:1:0,cpu/x=1,y/::M,d:k";
	uint64_t seed = 4;

	(void)state;
	for (int i = 0; i < 20000; i++) {
		OP_AUTO_FREE struct op_buffer text =
			mutated(&seed, op_cursor_over(sample, sizeof sample - 1));
		OP_AUTO(op_events_deinit) struct op_events events = { 0 };
		struct op_error *err = op_events_parse(op_buffer_text(&text), &events);

		assert_true(err ? err->remedy != NULL : events.len > 0);
		op_error_free(err);
	}
}

static void encodings(void **state)
{
	static const struct {
		const char *text, *name;
		uint32_t type;
		uint64_t config;
	} cases[] = {
		{ "spu_cycles", "SPU_CYCLES", PERF_TYPE_HARDWARE, 0 },
		{ "Branch-Misses", "branch-misses", PERF_TYPE_HARDWARE, 5 },
		{ "llc-store-misses", "LLC-store-misses", PERF_TYPE_HW_CACHE, 0x10102 },
		{ "cs", "cs", PERF_TYPE_SOFTWARE, 3 },
		{ "R1A8", "r1a8", PERF_TYPE_RAW, 0x1a8 },
#ifdef __x86_64__
		{ "0xc4::0x20", "rc4", PERF_TYPE_RAW, 0x20c4 },
		{ "br_inst_retired:near_taken:5", "BR_INST_RETIRED:NEAR_TAKEN", PERF_TYPE_RAW,
		  0x20c4 },
		{ "BR_INST_RETIRED:5:NEAR_CALL", "BR_INST_RETIRED:NEAR_CALL", PERF_TYPE_RAW,
		  0x02c4 },
#endif
	};

	(void)state;
	setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
	setenv("LIBPFM_FORCE_PMU", "skl", 1);
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO(op_events_deinit) struct op_events events = { 0 };

		assert_ok(op_events_parse(cases[i].text, &events));
		assert_ok(op_event_look_up(events.at));
		assert_string_equal(events.at->name, cases[i].name);
		assert_int_equal(events.at->attr.type, cases[i].type);
		assert_int_equal(events.at->attr.config & 0xfffff, cases[i].config);
	}
}

static void sysfs_events(void **state)
{
	static const char *const files[][2] = {
		{ "cpu/type", "4\n" },
		{ "cpu/format/event", "config:0-7,32-35\n" },
		{ "cpu/format/edge", "config:18\n" },
		{ "cpu/format/ldlat", "config1:0-15\n" },
		{ "cpu/events/mem-loads", "event=0x1cd,ldlat=3\n" },
	};
	OP_AUTO(op_events_deinit) struct op_events events = { 0 };

	for (size_t i = 0; i < OP_LEN(files); i++)
		write_file(*state, files[i][0], files[i][1], strlen(files[i][1]));
	assert_ok(op_events_parse("CPU/Mem-Loads,edge,ldlat=30/,cpu/event=0x1000/,cpu/what/",
				  &events));
	assert_ok(op_sysfs_look_up(*state, &events.at[0]));
	assert_int_equal(events.at[0].attr.type, 4);
	assert_int_equal(events.at[0].attr.config, 0x1000400cd);
	assert_int_equal(events.at[0].attr.config1, 30);
	expect_error(op_sysfs_look_up(*state, &events.at[1]), "does not fit");
	expect_error(op_sysfs_look_up(*state, &events.at[2]), "'what'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(specifications),
		cmocka_unit_test(any_text_is_parsed_or_explained),
		cmocka_unit_test(encodings),
		IN_FOLDER(sysfs_events),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
