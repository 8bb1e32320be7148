#include "librecord/capture/kallsyms.h"

#include "libutil/file.h"
#include "libutil/intern.h"

#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_BPF_FUNCTIONS 256

struct symbol {
	uint64_t address;
	uint32_t name; /* An offset in the table's `names`. It also gives the order in kallsyms. */
	uint16_t module; /* An index in the table's `modules`; 0 for the kernel itself. */
	bool is_code;
};

/* The parsed contents of kallsyms. */
struct table {
	OP_VEC(struct symbol) symbols;
	struct op_buffer names;	 /* Each name ends with a NUL. */
	struct op_list modules;	 /* Names such as "[ext4]". The first is empty. */
	uint64_t text, text_end; /* The addresses of _text and _etext, or 0. */
};

/* Parses a line of the form "ADDRESS TYPE NAME", which a tab and "[MODULE]" may follow. */
static void add_line(struct table *table, char *line)
{
	char *at = line;
	uint64_t address = op_take_hex(&at);

	if (!address || strnlen(at, 3) < 3)
		return;
	char *name = at + 2, *end = name + strcspn(name, "\t\n");
	const char *module = *end == '\t' ? op_trim(end + 1) : "";
	size_t number = *module ? table->modules.len - 1 : 0;

	*end = '\0';
	if (strcmp(table->modules.at[number], module) != 0 && table->modules.len < UINT16_MAX) {
		op_list_add(&table->modules, module); /* A module's symbols are adjacent. */
		number++;
	}
	if (!*module && (!strcmp(name, "_text") || (!table->text && !strcmp(name, "_stext"))))
		table->text = address;
	if (!*module && !strcmp(name, "_etext"))
		table->text_end = address;
	if (*name == '$' || (!*module && table->text_end && address > table->text_end))
		return;
	OP_PUSH(table->symbols,
		{ address, (uint32_t)table->names.len, (uint16_t)number, strchr("tTwW", *at) });
	op_put_cstring(&table->names, name);
}

static int compare_symbols(const void *first, const void *second)
{
	const struct symbol *a = first, *b = second;

	return a->address != b->address ? OP_COMPARE(a->address, b->address)
					: OP_COMPARE(a->name, b->name);
}

/* The linker's markers for the bounds of sections share their addresses with real functions. */
static bool is_section_marker(const char *name)
{
	return *name == '_' &&
	       (op_ends_with(name, "_text_start") || op_ends_with(name, "_text_end") ||
		!strcmp(name, "_text") || !strcmp(name, "_stext") || !strcmp(name, "_etext"));
}

static void put_hex(struct op_buffer *out, uint64_t value)
{
	char digits[17];
	size_t at = sizeof digits - 1;

	digits[at] = ' ';
	do
		digits[--at] = "0123456789abcdef"[value & 15];
	while (value >>= 4);
	op_put(out, digits + at, sizeof digits - at);
}

static void put_symbol(struct op_buffer *out, uint64_t offset, uint64_t size, const char *name)
{
	put_hex(out, offset);
	put_hex(out, size);
	op_put(out, name, strlen(name));
	op_put(out, "\n", 1);
}

/*
 * Writes the symbol list of the mapping's object. A symbol extends to the next symbol. Of several
 * symbols at one address the last is used, as in perf. A module's mapping is trimmed to its code.
 */
static void list_symbols(const struct table *table, uint16_t module, struct op_mapping *mapping)
{
	const struct symbol *all = table->symbols.at, *best = NULL;
	uint64_t end = mapping->start;

	for (size_t i = OP_COUNT_UP_TO(table->symbols, mapping->start - 1);
	     i < table->symbols.len && all[i].address < mapping->end; i++) {
		uint64_t next = i + 1 < table->symbols.len ? all[i + 1].address : mapping->end;

		if (all[i].module != module)
			break;
		if (all[i].is_code && !is_section_marker((char *)table->names.at + all[i].name))
			best = &all[i];
		if (next == all[i].address || !best)
			continue;
		/* A module's last symbol ends with its page, since anything may follow. */
		if (module && (i + 1 == table->symbols.len || all[i + 1].module != module))
			next = OP_MIN(next, (best->address | 4095) + 1);
		end = OP_MIN(next, mapping->end);
		put_symbol(&mapping->object->symbols, best->address - mapping->start,
			   end - best->address, (char *)table->names.at + best->name);
		best = NULL;
	}
	if (module)
		mapping->end = end;
}

static void map_and_release(struct op_space *space, const struct op_mapping *mapping)
{
	mapping->object->symbols_hash =
		op_hash_bytes(mapping->object->symbols.at, mapping->object->symbols.len);
	op_space_map(space, mapping);
	op_object_release(mapping->object);
}

/* Parses the next line of /proc/modules: "NAME SIZE USERS DEPENDENTS STATE ADDRESS". */
static bool next_module(char **rest, char name[64], uint64_t *start, uint64_t *size)
{
	for (char *line; (line = op_next_line(rest));) {
		const char *address = strstr(line, " 0x"), *space = strchr(line, ' ');

		if (!address || !space)
			continue;
		snprintf(name, 64, "[%.*s]", (int)OP_MIN(space - line, 60), line);
		*size = strtoull(space, NULL, 10);
		*start = strtoull(address, NULL, 16);
		return true;
	}
	return false;
}

uint64_t op_kallsyms_modules_hash(const char *proc)
{
	OP_AUTO_FREE char *text = op_read_text("%s/modules", proc);
	char name[64], *rest = text;
	uint64_t hash = 0, start, size;

	while (next_module(&rest, name, &start, &size)) {
		/*
		 * A module that is rebuilt and reloaded may have the same name, address and size,
		 * but its directory in /sys gets a new inode.
		 */
		OP_AUTO_FREE char *path =
			op_format("/sys/module/%.*s", (int)strlen(name) - 2, name + 1);
		struct stat info = { 0 };

		stat(path, &info);
		hash = op_mix(op_mix(op_mix(hash, op_hash_bytes(name, strlen(name))), start ^ size),
			      info.st_ino);
	}
	return hash;
}

static void map_modules(const char *proc, const struct table *table, struct op_space *space)
{
	OP_AUTO_FREE char *text = op_read_text("%s/modules", proc);
	char name[64], *rest = text;
	uint64_t start, size;

	while (next_module(&rest, name, &start, &size)) {
		for (size_t number = 1; start && number < table->modules.len; number++) {
			if (strcmp(table->modules.at[number], name) != 0)
				continue;
			struct op_mapping mapping = {
				start, start + size, .object = op_object_new(OP_IMAGE_MODULE, name)
			};

			list_symbols(table, (uint16_t)number, &mapping);
			map_and_release(space, &mapping);
		}
	}
}

struct op_mapping op_kallsyms_generated_code(const char *name, uint64_t start, uint64_t size)
{
	struct op_mapping mapping = {
		start, start + size,
		.object = op_object_new(OP_IMAGE_MODULE,
					op_starts_with(name, "bpf_") ? "[bpf]" : "[generated]")
	};

	put_symbol(&mapping.object->symbols, 0, size, name);
	mapping.object->symbols_hash =
		op_hash_bytes(mapping.object->symbols.at, mapping.object->symbols.len);
	return mapping;
}

static void map_bpf_program(int fd, const struct table *table, struct op_space *space)
{
	uint64_t starts[MOST_BPF_FUNCTIONS] = { 0 };
	uint32_t sizes[MOST_BPF_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MOST_BPF_FUNCTIONS,
				      .nr_jited_func_lens = MOST_BPF_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)starts,
				      .jited_func_lens = (uintptr_t)sizes };
	union bpf_attr attr = { .info = { .bpf_fd = (uint32_t)fd,
					  .info_len = sizeof info,
					  .info = (uintptr_t)&info } };

	if (fd < 0 || syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof attr.info))
		return;
	for (size_t i = 0; i < MOST_BPF_FUNCTIONS && starts[i]; i++) {
		size_t count = OP_COUNT_UP_TO(table->symbols, starts[i]);

		if (!count || table->symbols.at[count - 1].address != starts[i])
			continue;
		struct op_mapping mapping = op_kallsyms_generated_code(
			(char *)table->names.at + table->symbols.at[count - 1].name, starts[i],
			sizes[i]);

		map_and_release(space, &mapping);
	}
}

/*
 * Maps the loaded BPF programs. kallsyms gives no sizes, and unlisted code lies between the
 * programs, so the kernel is asked for the size of each.
 */
static void map_bpf(const struct table *table, struct op_space *space)
{
	for (uint32_t id = 0; op_list_has(&table->modules, "[bpf]");) {
		union bpf_attr attr = { .start_id = id, .next_id = 0, .open_flags = 0 };
		size_t size = offsetof(union bpf_attr, open_flags) + sizeof attr.open_flags;

		if (syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attr, size))
			return;
		attr.prog_id = id = attr.next_id;
		attr.next_id = 0;
		OP_AUTO_CLOSE int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &attr, size);

		map_bpf_program(fd, table, space);
	}
}

static void sort_symbols(struct table *table)
{
	/* Without modules the symbols are already in order, and the sort can be skipped. */
	size_t sorted = 0;

	while (sorted + 1 < table->symbols.len &&
	       compare_symbols(&table->symbols.at[sorted], &table->symbols.at[sorted + 1]) <= 0)
		sorted++;
	if (sorted + 1 < table->symbols.len)
		OP_SORT(table->symbols, compare_symbols);
}

static struct op_mapping map_text(uint64_t start, uint64_t end)
{
	struct op_mapping text = { start, end,
				   .object = op_object_new(OP_IMAGE_KERNEL, OP_KERNEL_PATH) };

	op_running_kernel_build_id(&text.object->kept.build_id);
	return text;
}

bool op_kallsyms_load_text_bounds(const char *proc, struct op_space *space)
{
	OP_AUTO_FREE char *path = op_format("%s/kallsyms", proc);
	OP_AUTO_FREE char *memory = op_read_text("%s/iomem", proc);
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	char first_lines[1024] = "\n", *rest = memory;
	uint64_t size = 0;

	for (char *line; (line = op_next_line(&rest));)
		if (op_ends_with(line, ": Kernel code") && strchr(line, '-'))
			size = strtoull(strchr(line, '-') + 1, NULL, 16) - strtoull(line, NULL, 16);
	char *text = read(fd, first_lines + 1, sizeof first_lines - 2) > 0
			     ? strstr(first_lines, " _text\n")
			     : NULL;

	while (text && text[-1] != '\n')
		text--;
	uint64_t start = text ? op_take_hex(&text) : 0;

	if (!start || !size)
		return false;
	struct op_mapping mapping = map_text(start, start + size + 1);

	map_and_release(space, &mapping);
	return true;
}

void op_kallsyms_list_text(const char *proc, struct op_buffer *symbols)
{
	OP_AUTO(op_space_deinit) struct op_space space = { 0 };

	op_kallsyms_load(proc, &space);
	OP_EACH_MAPPING (mapping, &space)
		if (mapping->object->kind == OP_IMAGE_KERNEL)
			op_put(symbols, mapping->object->symbols.at, mapping->object->symbols.len);
}

void op_kallsyms_load(const char *proc, struct op_space *space)
{
	OP_AUTO_FREE char *path = op_format("%s/kallsyms", proc);
	OP_AUTO_FREE char *line = NULL;
	struct table table = { 0 };
	FILE *file = fopen(path, "re");
	size_t line_size = 0;

	if (!file)
		return;
	OP_AUTO_FREE char *buffer = op_alloc(64 * OP_KIB, 1);

	/* The default buffer would read 1 KB at a time. */
	setvbuf(file, buffer, _IOFBF, 64 * OP_KIB);
	op_list_add(&table.modules, "");
	while (getline(&line, &line_size, file) > 0)
		add_line(&table, line);
	fclose(file);
	sort_symbols(&table);
	if (table.text && table.text_end > table.text) {
		struct op_mapping kernel = map_text(table.text, table.text_end);
		list_symbols(&table, 0, &kernel);
		map_and_release(space, &kernel);
		map_modules(proc, &table, space);
		map_bpf(&table, space);
	}
	free(table.symbols.at);
	free(table.names.at);
	op_list_deinit(&table.modules);
}
