#include "libimage/image_files.h"

#include "libdb/images/kept.h"
#include "libdb/keeper.h"
#include "libimage/file/find.h"
#include "libutil/file.h"

#include <errno.h>

/* Says why the session's files give no names. `errnum` tells how reading the index failed. */
static void note_no_file(struct op_image_files *files, int errnum)
{
	int dir = files->search->images_dir;
	OP_AUTO_CLOSE int fd = op_open_regular(dir, files->info.kept, O_NOFOLLOW);
	bool is_closed = errnum == EACCES || (fd < 0 && errno == EACCES);

	files->problem = op_strdup(
		*files->info.problem		       ? files->info.problem
		: files->info.kind == OP_IMAGE_DAMAGED ? "its entry in the session is damaged"
		: fd >= 0			       ? "the session's copy of it is damaged"
		: is_closed
			? "you may not read the original, so you may not read the session's copy"
		: errnum == EBADMSG ? "the session's index of its names is damaged"
		: op_kept_exists(dir, files->info.kept, OP_DROPPED_SUFFIX)
			? "its names were removed, because " OP_OVER_FAIR_SHARE
			: "the session's copy of it is missing");
}

static void parse_list(struct op_image_files *files)
{
	char *rest = op_buffer_text(&files->list_text);

	/* Few lines are under 16 bytes, so the kernel's long list is seldom copied as it grows. */
	OP_RESERVE(files->list, files->list_text.len / 16);
	for (char *line; (line = op_next_line(&rest));) {
		uint64_t start = op_take_hex(&line), size = op_take_hex(&line);

		if (*line && (!files->list.len || start >= files->list.at[files->list.len - 1].end))
			OP_PUSH(files->list, { start, start + size, line });
	}
}

static void find_vmlinux(struct op_image_files *files)
{
	if (files->info.kind != OP_IMAGE_KERNEL || files->has_looked_for_vmlinux)
		return;
	files->has_looked_for_vmlinux = true;
	files->code = op_find_vmlinux(&files->info, files->search);
	if (files->code && !op_elf_symbol_value(files->code, "_text", &files->kernel_text)) {
		op_elf_file_close(files->code);
		files->code = NULL;
	}
}

static void open_jit(struct op_image_files *files)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	bool is_whole;
	struct op_error *err =
		op_kept_read_log(files->search->images_dir, files->info.kept, &bytes, &is_whole);

	op_jit_log_parse(&files->jit, op_buffer_cursor(&bytes));
	files->jit.is_cut = !is_whole;
	if (err &&
	    (err->errnum == EACCES ||
	     op_kept_exists(files->search->images_dir, files->info.kept, OP_DROPPED_SUFFIX) ||
	     (err->errnum == ENOENT && *files->info.problem)))
		note_no_file(files, 0);
	if (err && err->errnum == EBADMSG)
		op_note(files->search->notes,
			"warning: the session's copy of the JIT map of %s is damaged, so later "
			"samples are unnamed",
			files->info.path);
	op_error_free(err);
	if (files->jit.damaged)
		op_note(files->search->notes,
			"warning: %" PRIu64 " entries in the JIT map of %s could not be read",
			files->jit.damaged, files->info.path);
}

struct op_elf_file *op_image_files_code(struct op_image_files *files)
{
	if (files->info.kind == OP_IMAGE_ELF && !files->has_looked_for_code)
		files->code = op_find_code(&files->info, files->search);
	files->has_looked_for_code = true;
	find_vmlinux(files);
	return files->code;
}

static void open_elf(struct op_image_files *files)
{
	struct op_error *err =
		op_names_read(files->search->images_dir, files->info.kept, &files->names);
	int errnum = err ? err->errnum : 0;

	files->has_index = !op_failed(err);
	if (errnum == EBADMSG)
		op_note(files->search->notes,
			"warning: the session's index of the names of %s is damaged, and is not "
			"used",
			files->info.path);
	if (!files->has_index && !op_image_files_code(files))
		note_no_file(files, errnum);
}

void op_image_files_open(struct op_image_files *files)
{
	if (files->has_opened)
		return;
	files->has_opened = true;
	if (files->info.kind == OP_IMAGE_JIT) {
		open_jit(files);
		return;
	}
	if (files->info.kind == OP_IMAGE_ELF) {
		open_elf(files);
		return;
	}
	if (!op_failed(op_kept_read_symbols(files->search->images_dir, files->info.kept,
					    &files->list_text)))
		parse_list(files);
	else
		find_vmlinux(files);
	if (!files->code && !files->list.len)
		note_no_file(files, 0);
}

const struct op_elf *op_image_files_layout(const struct op_image_files *files)
{
	return files->has_index ? &files->names.layout : files->code ? &files->code->layout : NULL;
}

void op_image_files_deinit(struct op_image_files *files)
{
	op_names_deinit(&files->names);
	op_elf_file_close(files->code);
	op_jit_log_deinit(&files->jit);
	free(files->list_text.at);
	free(files->list.at);
	free(files->problem);
}
