/*
 * The table of settings, their parsers and the syntax of their files. With --print-table, this
 * program prints the table instead, for the tests of the documentation.
 */
#include "tests/unit/support.h"

#include "libconfig/describe.h"
#include "libconfig/file.h"
#include "libconfig/syntax.h"
#include "libdb/format/model.h"
#include "libutil/clock.h"

#include <stdio.h>

#define AUTO_SETTINGS OP_AUTO(op_settings_deinit) struct op_settings
#define AUTO_CONFIG OP_AUTO(op_config_deinit) struct op_config
/* The first line of the files that release 0.1.0 wrote. */
#define OLD "# Written by opctl. The daemon reads this when it starts.\n"

static void every_row_is_complete(void **state)
{
	(void)state;
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		const struct op_setting *setting = &op_setting_table[id];

		assert_true(setting->key && setting->type);
		assert_true(!setting->flags[OP_FOR_OPCTL].is_offered ||
			    (setting->help && setting->value_name));
		for (enum op_setting_id other = 0; other < id; other++) {
			assert_string_not_equal(setting->key, op_setting_table[other].key);
			assert_int_not_equal(setting->offset, op_setting_table[other].offset);
		}
	}
}

static void defaults_fill_the_struct(void **state)
{
	AUTO_CONFIG config = { 0 };

	(void)state;
	assert_ok(op_config_parse(&config, &(struct op_settings){ 0 }));
	assert_string_equal(config.events.at[0].name, "CPU_CLK_UNHALTED");
	assert_int_equal(config.frequency, 997);
	assert_int_equal(config.separate, OP_SEPARATE_LIB | OP_SEPARATE_KERNEL);
	assert_int_equal(config.stack_bytes, 32 * OP_KIB);
	assert_int_equal(config.window_ns, 10 * OP_SECOND);
	assert_int_equal(config.max_bytes, OP_GIB);
	assert_int_equal(config.retain_ns, 14 * OP_DAY);
	assert_false(config.stack_depth || config.images.len || config.is_given[OP_SET_RETAIN]);
}

static void a_preset_lies_between_the_defaults_and_the_user(void **state)
{
	struct op_settings plain = { .values[OP_SET_PRESET] = "service" }, changed = plain,
			   spelled_out = plain;
	AUTO_CONFIG config = { 0 };

	(void)state;
	changed.values[OP_SET_FREQUENCY] = "99";
	spelled_out.values[OP_SET_FREQUENCY] = "49";
	assert_ok(op_config_parse(&config, &changed));
	assert_true(config.frequency == 99 && config.stack_depth == 256);
	assert_true(config.max_bytes == OP_GIB && !config.is_given[OP_SET_CALLGRAPH]);
	assert_true(op_settings_need_reload(&plain, &changed, false));
	assert_false(op_settings_need_reload(&plain, &spelled_out, false));
}

static void each_type_is_parsed(void **state)
{
	AUTO_SETTINGS settings = { 0 };
	AUTO_CONFIG config = { 0 };

	(void)state;
	assert_ok(op_settings_from_text(&settings,
					"event = a:5, b\nfrequency = 1_000\nseparate = none, cpu\n"
					"image = /a\\,b, c\nunwind = FP\nkernel-range = 10,0x20\n"
					"max-size = 1.5 GB\nretain = forever\nwindow = 2 min\n"
					"branches = on\nread-group = adm\n",
					"file"));
	assert_ok(op_config_parse(&config, &settings));
	assert_true(config.events.len == 2 && config.events.at[0].count == 5);
	assert_int_equal(config.frequency, 1000);
	assert_int_equal(config.separate, OP_SEPARATE_CPU);
	assert_int_equal(config.images.len, 2);
	assert_string_equal(config.images.at[0], "/a,b");
	assert_int_equal(config.unwind, OP_CHOOSE_FRAME_POINTERS);
	assert_true(config.kernel_range[0] == 0x10 && config.kernel_range[1] == 0x20);
	assert_int_equal(config.max_bytes, 3 * OP_GIB / 2);
	assert_true(!config.retain_ns && config.is_given[OP_SET_RETAIN]);
	assert_int_equal(config.window_ns, 2 * OP_MINUTE);
	assert_true(config.branches && !config.data_addresses);
	assert_string_equal(config.read_group, "adm");
}

static void lines_give_their_values(void **state)
{
	static const struct {
		const char *text;
		enum op_setting_id id;
		const char *value; /* NULL if the setting ends up unset */
	} cases[] = {
		{ "frequency = 99  # busy host", OP_SET_FREQUENCY, "99" },
		{ "frequency = 99 ; busy host", OP_SET_FREQUENCY, "99" },
		{ "frequency: 99", OP_SET_FREQUENCY, "99" },
		{ "max-size = \"2G\"", OP_SET_MAX_SIZE, "2G" },
		{ "\xef\xbb\xbf --Max_Size\t=\xc2\xa0'2G' # it's\r\n", OP_SET_MAX_SIZE, "2G" },
		{ "window = 5\n    retain = 3d\n", OP_SET_RETAIN, "3d" },
		{ "; one\rretain = 2d\rretain = 3d\r", OP_SET_RETAIN, "3d" },
		{ "retain = 2d\nretain = # unset", OP_SET_RETAIN, NULL },
		{ "retain = none", OP_SET_RETAIN, "none" },
		{ "read-group = \"None\"", OP_SET_READ_GROUP, NULL },
		{ "event = cycles:5000:0:1:1", OP_SET_EVENT, "cycles:5000:0:1:1" },
		{ "image = /a#b ;c=d # e", OP_SET_IMAGE, "/a#b ;c=d" },
		{ "image=\"/a #\"\"b\xc2\xa0\" # c", OP_SET_IMAGE, "/a #\"b\xc2\xa0" },
		{ OLD "image=/a #b ;c\r\n", OP_SET_IMAGE, "/a #b ;c" },
		{ OLD "image=\"a\"\xc2\xa0\xff", OP_SET_IMAGE, "\"a\"\xc2\xa0\xff" },
		{ OLD "  IMAGE=/a #b", OP_SET_IMAGE, "/a #b" },
		{ OLD "image=none", OP_SET_IMAGE, "none" },
		{ "# mine\n" OLD "vmlinux=/a #b", OP_SET_VMLINUX, "/a #b" },
		{ OLD "image = \"/a\" # b", OP_SET_IMAGE, "/a" },
		{ OLD "frequency=99 # busy host", OP_SET_FREQUENCY, "99" },
		{ OLD "max-size=\"2G\"", OP_SET_MAX_SIZE, "2G" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		AUTO_SETTINGS settings = { 0 };

		assert_ok(op_settings_from_text(&settings, cases[i].text, "file"));
		if (!op_same_text(settings.values[cases[i].id], cases[i].value))
			fail_msg("%s gave %s", cases[i].text, settings.values[cases[i].id]);
	}
}

static void the_first_bad_line_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ "\n\nretain 3d\nretian = 3d", "line 3: 'retain 3d' is not KEY=VALUE" },
		{ "retian = 3d\nretain 3d",
		  "line 1: unknown key 'retian'; the nearest is 'retain'" },
		{ "event cycles:5000", "line 1: 'event cycles:5000' is not KEY=VALUE" },
		{ "#\r\n[main] window = 5", "line 2: '[main] window = 5' is not KEY=VALUE" },
		{ "image = a,\n  b", "line 2: 'b' is not KEY=VALUE" },
		{ "image = \"a\", \"b\"", "line 1: '\"b\"' follows the closing quote" },
		{ "window = 5\nfrequency = 0", "file: line 2: --frequency does not take '0'" },
		{ "retain = 3M", "file: line 1: --retain=3M is ambiguous" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		AUTO_SETTINGS settings = { 0 };
		AUTO_CONFIG config = { 0 };
		struct op_error *err = op_settings_from_text(&settings, cases[i][0], "file");

		expect_error(err ? err : op_config_parse(&config, &settings), cases[i][1]);
	}
}

/* Random text that is rich in what the syntax treats specially. It is trimmed, and on one line. */
static char *random_value(uint64_t *seed, bool is_free_text)
{
	static const char *const pieces[] = { " ", "\t", "#", ";",  "\"", "'",	  "=",
					      ":", "[",	 ",", "\\", "/a", "\xff", "\xc2\xa0" };
	OP_AUTO_FREE struct op_buffer text = { 0 };
	/* Only a path or a name keeps a no-break space, which is the last piece. */
	size_t choices = OP_LEN(pieces) - !is_free_text;

	for (uint64_t n = random_below(seed, random_below(seed, 10) ? 8 : 2000); n; n--)
		op_put_format(&text, "%s", pieces[random_below(seed, choices)]);
	const char *value = op_trim(op_buffer_text(&text));

	return *value ? op_strdup(value) : NULL;
}

static void stored_settings_load_unchanged(void **state)
{
	OP_AUTO_CLOSE int dir = op_open_dir(AT_FDCWD, *state);
	uint64_t seed = 1;

	for (int i = 0; i < 1000; i++) {
		AUTO_SETTINGS settings = { 0 };
		AUTO_SETTINGS loaded = { 0 };

		for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
			settings.values[id] =
				random_value(&seed, op_setting_table[id].type->is_free_text);
		OP_AUTO_FREE char *text = op_settings_to_text(&settings);

		if (i % 100) { /* Most rounds skip the disk, because a store syncs the file. */
			assert_ok(op_settings_from_text(&loaded, text, "file"));
		} else {
			assert_ok(op_settings_store(&settings, dir));
			assert_ok(op_settings_load(&loaded, dir));
		}
		assert_true(op_settings_equal(&loaded, &settings));
	}
}

static void paths_in_old_files_are_literal(void **state)
{
	uint64_t seed = 2;

	(void)state;
	for (int i = 0; i < 3000; i++) {
		AUTO_SETTINGS settings = { 0 };
		OP_AUTO_FREE char *value = random_value(&seed, true);
		OP_AUTO_FREE char *text = op_format(OLD "image=%s\nwindow=5\n", value ? value : "");

		assert_ok(op_settings_from_text(&settings, text, "file"));
		assert_true(op_same_text(settings.values[OP_SET_IMAGE], value));
		assert_string_equal(settings.values[OP_SET_WINDOW], "5");
	}
}

static void an_image_named_none_survives_a_rewrite(void **state)
{
	OP_AUTO_FREE char *text =
		op_settings_to_text(&(struct op_settings){ .values[OP_SET_IMAGE] = "none" });
	AUTO_SETTINGS settings = { 0 };
	AUTO_CONFIG config = { 0 };

	(void)state;
	assert_ok(op_settings_from_text(&settings, text, "file"));
	assert_ok(op_config_parse(&config, &settings));
	assert_true(config.images.len == 1 && op_list_has(&config.images, "none"));
}

static void damaged_text_is_read_or_explained(void **state)
{
	static const char sample[] =
		OLD "image=/a #b\r\n event = \"cycles:5,{a,b}\" # c\nmax-size = 2G\nretain: 3d\n"
		    "separate = cpu\nkernel-range = '1,2'\n";
	uint64_t seed = 3;

	(void)state;
	for (int i = 0; i < 10000; i++) {
		OP_AUTO_FREE struct op_buffer text =
			mutated(&seed, op_cursor_over(sample, sizeof sample - 1));
		AUTO_SETTINGS settings = { 0 };
		AUTO_CONFIG config = { 0 };
		OP_AUTO_LIST struct op_list lines = { 0 };
		struct op_error *err =
			op_settings_from_text(&settings, op_buffer_text(&text), "file");

		assert_true(!err || op_starts_with(err->message, "line "));
		op_error_free(err);
		err = op_config_parse(&config, &settings);
		assert_true(!err || (op_starts_with(err->message, "file: line ") && err->remedy));
		assert_true(!op_failed(op_settings_describe(&settings, &lines)) || err);
		op_error_free(err);
	}
}

/* Prints each setting's key, default and value in the service's preset, with tabs between. */
static int print_table(void)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		const struct op_setting *setting = &op_setting_table[id];
		const char *in_preset = setting->presets[OP_PRESET_SERVICE];

		printf("%s\t%s\t%s\n", setting->key,
		       setting->default_text ? setting->default_text : "",
		       in_preset ? in_preset : "");
	}
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_is_complete),
		cmocka_unit_test(defaults_fill_the_struct),
		cmocka_unit_test(a_preset_lies_between_the_defaults_and_the_user),
		cmocka_unit_test(each_type_is_parsed),
		cmocka_unit_test(lines_give_their_values),
		cmocka_unit_test(the_first_bad_line_is_named),
		IN_FOLDER(stored_settings_load_unchanged),
		cmocka_unit_test(paths_in_old_files_are_literal),
		cmocka_unit_test(an_image_named_none_survives_a_rewrite),
		cmocka_unit_test(damaged_text_is_read_or_explained),
	};

	if (argc == 2 && !strcmp(argv[1], "--print-table"))
		return print_table();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
