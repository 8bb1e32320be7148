/* Finds and runs llvm-bolt. */
#include "tools/opfdo/opfdo.h"

#include "libutil/file.h"

#define OLDEST_BOLT 19
#define INSTALL_BOLT                                                                               \
	"install the package bolt-19 or a later one, or set OPSCOPE_LLVM to the directory that "   \
	"has llvm-bolt"

struct op_error *bolt_find(char **path)
{
	*path = op_find_llvm("llvm-bolt");
	if (!*path)
		return op_remedy(op_fail("llvm-bolt is not installed"), INSTALL_BOLT);
	OP_AUTO_RUN struct op_run run = { .argv = (const char *[]){ *path, "--version", NULL } };

	OP_TRY(op_remedy(op_run_to_success(&run), INSTALL_BOLT));
	const char *version = strstr(op_buffer_text(&run.out), "LLVM version ");
	unsigned long major = version ? strtoul(version + strlen("LLVM version "), NULL, 10) : 0;

	return major >= OLDEST_BOLT ? NULL
				    : op_remedy(op_fail("%s is not of LLVM %d or later, and older "
							"ones have miscompiled programs",
							*path, OLDEST_BOLT),
						INSTALL_BOLT);
}

struct op_error *bolt_check_input(const struct op_binary *binary)
{
	const struct op_elf_file *file = binary->file;
	const char *path = binary->info.path;

	if (op_elf_has_contents(file, ".bolt.org.text") ||
	    op_elf_has_contents(file, ".note.bolt_info"))
		return op_remedy(op_fail("%s has been through BOLT already", path),
				 "give the file as it was linked");
	if (!file->layout.is_64 || !file->layout.segment_count ||
	    op_elf_has_contents(file, ".gopclntab"))
		return op_remedy(
			op_fail("BOLT cannot rewrite %s", path),
			"give a linked 64-bit program or library that is not written in Go");
	if (!op_elf_has_contents(file, ".rela.text"))
		return op_remedy(op_fail("%s has no relocations, without which its functions "
					 "cannot be moved",
					 path),
				 "link it with -Wl,-q");
	return NULL;
}

/* It gets only the stage's own paths, none of which can be taken for a flag. */
static struct op_error *run_bolt(const struct job *job, struct op_list *words)
{
	OP_AUTO_FREE char *line = op_list_join(words, " ");

	OP_PUSH(*words, NULL);
	OP_AUTO_RUN struct op_run run = { (const char *const *)words->at, .limit_ns = NO_LIMIT };
	struct op_error *err = op_run_to_success(&run);

	for (size_t i = 0; job->verbose && i < 3; i++)
		for (char *rest = i ? op_buffer_text(i == 1 ? &run.out : &run.err) : line, *said;
		     (said = op_next_line(&rest));)
			op_say(stderr, "%s", said);
	return op_remedy(err, "give --verbose to see all that it said; with GCC, build with "
			      "-fno-reorder-blocks-and-partition");
}

static void begin_words(struct op_list *words, const char *bolt, const char *input,
			const char *output)
{
	op_list_add(words, bolt);
	op_list_add(words, input);
	op_list_add(words, "-o");
	op_list_add(words, output);
}

struct op_error *bolt_instrument(const char *bolt, const struct job *job, const char *input,
				 const char *prefix, const char *output)
{
	OP_AUTO_LIST struct op_list words = { 0 };

	begin_words(&words, bolt, input, output);
	op_list_add(&words, "-instrument");
	OP_PUSH(words,
		op_format("-instrumentation-file=%s%s", prefix, job->dump_seconds ? ".fdata" : ""));
	op_list_add(&words, job->dump_seconds ? "-instrumentation-no-counters-clear"
					      : "-instrumentation-file-append-pid");
	if (job->dump_seconds)
		OP_PUSH(words,
			op_format("-instrumentation-sleep-time=%" PRIu64, job->dump_seconds));
	return run_bolt(job, &words);
}

struct op_error *bolt_optimize(const char *bolt, const struct job *job, const char *input,
			       const char *counts, const char *output)
{
	/* Each level adds to those before it. BOLT always drops no-ops and shortens branches. */
	static const char *const levels[] = {
		"-update-debug-sections -reorder-blocks=ext-tsp -reorder-functions=cdsort",
		("-split-functions -split-all-cold -split-eh "
		 "-peepholes=double-jumps,useless-branches -align-blocks"),
		"-icf -inline-small-functions -indirect-call-promotion=all -simplify-rodata-loads",
	};
	OP_AUTO_LIST struct op_list words = { 0 };

	begin_words(&words, bolt, input, output);
	OP_PUSH(words, op_format("-data=%s", counts));
	for (size_t i = 0; i < job->level && i < OP_LEN(levels); i++)
		op_list_split(&words, levels[i], ' ');
	return run_bolt(job, &words);
}
