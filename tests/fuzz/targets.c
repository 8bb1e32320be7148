#include "tests/fuzz/targets.h"

#include "libconfig/describe.h"
#include "libconfig/syntax.h"
#include "libelfid/eh_frame_hdr.h"
#include "libelfid/gopclntab.h"
#include "libimage/indexed.h"
#include "libimage/jit_log.h"
#include "libpp/query/spec.h"
#include "librecord/process/map_lines.h"
#include "librecord/source/perf_file.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <stdio.h>
#include <unistd.h>

/* So that the sanitizer sees a pointer that leads outside the input. */
static void touch(struct op_cursor bytes)
{
	volatile uint64_t hash = bytes.left ? op_hash_bytes(bytes.at, bytes.left) : 0;

	(void)hash;
}

static void touch_text(const char *text)
{
	touch(op_cursor_over(text, text ? strlen(text) + 1 : 0));
}

static void touch_record(void *unused, const struct op_record *record)
{
	(void)unused;
	if (record->type == PERF_RECORD_SAMPLE) {
		touch(record->sample.chain);
		touch(record->sample.user_regs);
		touch(record->sample.user_stack);
		touch(record->sample.counts);
	} else if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) {
		touch(record->mmap.build_id);
		touch_text(record->mmap.path);
	} else if (record->type == PERF_RECORD_COMM) {
		touch_text(record->comm);
	} else if (record->type == PERF_RECORD_KSYMBOL) {
		touch_text(record->ksymbol.name);
	} else if (record->type == OP_RECORD_CGROUP) {
		touch_text(record->cgroup.path);
	}
}

static void fuzz_records(struct op_cursor in)
{
	struct op_stream stream = { .first.sample_type = op_take_u32(&in) };
	struct op_record record;

	stream.first.read_format = op_take_u8(&in);
	stream.first.branch_sample_type = op_take_u32(&in);
	stream.first.user_regs_mask = op_take_u16(&in);
	stream.first.sample_id_all = op_take_u8(&in) & 1;
	for (struct op_cursor bytes; !(bytes = op_take_record(&in)).overrun;)
		if (op_decode_record(&stream, bytes, &record))
			touch_record(NULL, &record);
}

static void ignore_loss(void *unused, const struct op_loss *loss)
{
	(void)unused, (void)loss;
}

static void fuzz_perf_data(struct op_cursor in)
{
	OP_AUTO(op_perf_file_close) struct op_perf_file file = { 0 };
	OP_AUTO_CLOSE int fd = op_memory_file(in.at, in.left);
	const struct op_sink sink = { .record = touch_record, .loss = ignore_loss };

	lseek(fd, 0, SEEK_SET);
	for (bool has_failed = op_failed(op_perf_file_open(&file, fd));
	     !has_failed && !file.source.is_over;)
		has_failed = op_failed(file.source.read(&file.source, &sink));
}

static void walk_go_table(struct op_cursor file, const struct op_elf *elf)
{
	struct op_go_function function;
	struct op_go_table table;

	for (uint64_t i = 0; op_go_table_find(file, elf, &table) && i < table.count && i < 4; i++) {
		if (!op_go_function_at(&table, i, &function) ||
		    !op_go_function_find(&table, function.start, &function))
			continue;
		touch_text(function.name);
		op_go_frame_size(&table, &function, function.start, &(int64_t){ 0 },
				 &(uint64_t){ 0 });
	}
}

static void fuzz_elf(struct op_cursor in)
{
	OP_AUTO_CLOSE int fd = op_memory_file(in.at, in.left);
	uint8_t identity[OP_HASH_SIZE];
	struct op_elf elf;
	uint64_t vaddr;

	struct op_fde_table table = op_fde_table_open(in, 0);

	op_fde_table_previous(&table, op_fde_table_next(&table, in.left));
	op_build_id_from_notes(in, &elf.build_id);
	if (op_failed(op_elf_read(fd, &elf)))
		return;
	op_failed(op_elf_identity(fd, &elf, identity));
	walk_go_table(in, &elf);
	if (op_elf_offset_to_vaddr(&elf, in.left / 2, &vaddr))
		op_elf_vaddr_to_offset(&elf, vaddr, &vaddr);
}

/* The input is the payloads of an index's three blocks, which then get their right checksums. */
static void fuzz_names(struct op_cursor in)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO(op_names_deinit) struct op_names names = { 0 };
	OP_AUTO_FREE struct op_buffer file = { 0 };
	struct op_symbols symbols = { 0 };
	struct op_range alike;
	uint64_t elf_vaddr;

	for (enum op_block_type type = OP_BLOCK_FUNCTION_RANGES; type <= OP_BLOCK_ELF_LAYOUT;
	     type++) {
		struct op_cursor part = op_take_sized(&in);

		op_block_put(&codec, &file, type,
			     &(struct op_buffer){ (uint8_t *)part.at, part.left, 0 }, 1);
	}
	if (op_failed(op_names_decode(op_buffer_cursor(&file), &names)))
		return;
	op_symbols_load(&symbols, (struct op_symbol_source){ .names = &names },
			(struct op_symbol_source){ 0 });
	OP_EACH (range, names.ranges) {
		if (!op_elf_offset_to_vaddr(&names.layout, range->offset, &elf_vaddr))
			continue;
		const char *found[] = { op_names_find(&names, elf_vaddr, &alike).name,
					op_symbols_find(&symbols, elf_vaddr, &alike).name };

		for (size_t i = 0; i < OP_LEN(found); i++)
			touch_text(found[i] ? found[i] : "");
	}
	op_symbols_deinit(&symbols);
}

static void fuzz_jit(struct op_cursor in)
{
	OP_AUTO(op_jit_log_deinit) struct op_jit_log log = { 0 };
	enum op_unnamed why;

	op_jit_log_parse(&log, in);
	for (size_t i = 0; i < log.functions.len && i < 20; i++) {
		uint64_t address = log.functions.at[i].start;
		const struct op_jit_function *found =
			op_jit_log_find(&log, (struct op_place){ address, 0 }, &why);

		if (found) {
			touch_text(found->name);
			touch(found->code);
			touch_text(op_jit_location(found, address).file);
		}
	}
}

/* The input is two versions of a perf map. Taking one twice in a row must need no line. */
static void fuzz_map_lines(struct op_cursor in)
{
	OP_AUTO(op_map_lines_deinit) struct op_map_lines lines = { 0 };

	for (int i = 0; i < 4; i++) {
		OP_AUTO_FREE struct op_buffer text = { 0 };
		OP_AUTO_FREE struct op_buffer needed = { 0 };

		op_put(&text, in.at, i < 2 ? in.left / 2 : in.left);
		op_map_lines_take(&lines, &text, &needed);
		if (i % 2 && needed.len)
			abort();
	}
}

static void fuzz_spec(struct op_cursor in)
{
	OP_AUTO(op_spec_deinit) struct op_spec spec = { 0 };
	OP_AUTO(op_spec_deinit) struct op_spec older = { 0 };
	OP_AUTO(op_events_deinit) struct op_events events = { 0 };
	OP_AUTO_FREE char *text = op_memdup(in.at, in.left);
	OP_AUTO_LIST struct op_list words = { 0 };

	op_failed(op_events_parse(text, &events));
	op_list_split(&words, text, ' ');
	if (op_failed(op_spec_parse(&words, &spec, &older, &(bool){ false })))
		return;
	op_term_has_cgroup(&spec.terms[OP_TAG_CGROUP], "/a/b");
	op_term_has_number(&spec.terms[OP_TAG_CPU], 1, true);
}

static void fuzz_settings(struct op_cursor in)
{
	OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };
	OP_AUTO(op_settings_deinit) struct op_settings again = { 0 };
	OP_AUTO(op_config_deinit) struct op_config config = { 0 };
	OP_AUTO_FREE char *text = op_memdup(in.at, in.left);
	OP_AUTO_LIST struct op_list lines = { 0 };
	uint64_t size;

	op_parse_size(text, &size);
	op_failed(op_settings_from_text(&settings, text, "file"));
	op_failed(op_config_parse(&config, &settings));
	op_failed(op_settings_describe(&settings, &lines));
	OP_AUTO_FREE char *stored = op_settings_to_text(&settings);

	if (op_failed(op_settings_from_text(&again, stored, "file")))
		abort();
}

static void fuzz_time(struct op_cursor in)
{
	OP_AUTO_FREE char *text = op_memdup(in.at, in.left);
	uint64_t now_ns = 1798192800 * OP_SECOND, wall_ns, again_ns;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	if (op_failed(op_parse_time(text, now_ns, in.left % 2 ? now_ns - OP_DAY : 0, &wall_ns)))
		return;
	if (wall_ns / OP_DAY < 365UL * 290 &&
	    (op_failed(op_parse_time(op_time_text(wall_ns).text, now_ns, 0, &again_ns)) ||
	     again_ns != wall_ns - wall_ns % OP_SECOND))
		abort();
}

fuzz_target *fuzz_target_named(const char *name)
{
	static const struct {
		const char *name;
		fuzz_target *run;
	} targets[] = { { "store", fuzz_store },
			{ "records", fuzz_records },
			{ "perf-data", fuzz_perf_data },
			{ "elf", fuzz_elf },
			{ "jit", fuzz_jit },
			{ "map-lines", fuzz_map_lines },
			{ "names", fuzz_names },
			{ "scripts", fuzz_scripts },
			{ "runtime-binary", fuzz_runtime_binary },
			{ "spec", fuzz_spec },
			{ "settings", fuzz_settings },
			{ "time", fuzz_time } };

	for (size_t i = 0; name && i < OP_LEN(targets); i++)
		if (!strcmp(name, targets[i].name))
			return targets[i].run;
	fprintf(stderr, "FUZZ_TARGET must name a folder in tests/fuzz/cases\n");
	exit(EXIT_FAILURE);
}
