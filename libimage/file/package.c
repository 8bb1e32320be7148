#include "libimage/file/package.h"

#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/program.h"

/* Returns the first line that the program prints if it succeeds, or NULL. The caller frees it. */
static char *ask(const char *const *argv)
{
	OP_AUTO_RUN struct op_run run = { argv, .limit_ns = 10 * OP_SECOND };
	char *rest = op_failed(op_run_to_success(&run)) ? NULL : op_buffer_text(&run.out);

	return rest && *rest ? op_strdup(op_next_line(&rest)) : NULL;
}

#define ASK(...) ask((const char *const[]){ __VA_ARGS__, NULL })

static bool is_installed_build(const struct op_image_info *info)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, info->path, 0);
	struct op_elf elf;

	return fd >= 0 && !op_failed(op_elf_read(fd, &elf)) &&
	       op_build_id_matches(&elf.build_id, &info->build_id);
}

/* dpkg may list a file in /usr/lib under /lib, which is a link to that. */
static char *debian_owner(const char *path)
{
	char *line = ASK("dpkg-query", "--search", path);

	if (!line && op_starts_with(path, "/usr/"))
		line = ASK("dpkg-query", "--search", path + strlen("/usr"));
	if (line && (op_starts_with(line, "diversion") || !strstr(line, ": /"))) {
		free(line);
		return NULL;
	}
	if (line)
		*strstr(line, ": /") = '\0';
	return line;
}

/* Most packages have an automatic one called NAME-dbgsym. A few, or their sources, have a NAME-dbg
 * instead. */
static char *debian_package(const char *path)
{
	OP_AUTO_FREE char *owner = debian_owner(path);
	OP_AUTO_FREE char *fields =
		owner ? ASK("dpkg-query", "--show",
			    "--showformat=${Package} ${source:Package} ${Version}", owner)
		      : NULL;
	OP_AUTO_LIST struct op_list words = { 0 };

	op_list_split(&words, fields ? fields : "", ' ');
	if (words.len != 3)
		return NULL;
	for (size_t i = 0; i < 2; i++) {
		OP_AUTO_FREE char *name = op_format("%s-dbg", words.at[i]);
		OP_AUTO_FREE char *known = ASK("apt-cache", "--no-all-versions", "show", name);

		if (known)
			return op_format("%s=%s", name, words.at[2]);
	}
	return op_format("%s-dbgsym=%s", words.at[0], words.at[2]);
}

char *op_debug_package(const struct op_image_info *info)
{
	if (*info->path != '/' || !is_installed_build(info))
		return NULL;
	char *package = debian_package(info->path);

	return package ? package
		       : ASK("rpm", "--query",
			     "--queryformat=%{NAME}-debuginfo-%{VERSION}-%{RELEASE}.%{ARCH}\\n",
			     "--file", info->path);
}
