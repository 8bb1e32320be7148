/* The recorder's half of script frames: what it makes of a reader's output, and of a runtime's
 * binary. */
#include "tests/fuzz/targets.h"

#include "librecord/runtime/weave.h"
#include "libutil/file.h"

#include <unistd.h>

static bool make_up_lines(void *unused, const struct op_source_text *text,
			  struct op_line_starts *starts)
{
	(void)unused;
	for (uint32_t i = 0; i < text->length % 50; i++)
		OP_PUSH(*starts, { 10 * i, i + 1 });
	return text->length % 50;
}

/* The input chooses a runtime, a depth and a native stack, and the rest is a sample's script
 * frames. */
void fuzz_scripts(struct op_cursor in)
{
	static uint64_t known[OP_KNOWN_SLOTS];
	struct op_object objects[] = { { .kind = OP_IMAGE_ELF },
				       { .kind = OP_IMAGE_ELF, .interpreter_key = 1 },
				       { .kind = OP_IMAGE_JIT } };
	struct op_build build = { 1, .hosts = { { 0, 2 } },
				  .interpreter = { .runtime = op_take_u8(&in) % OP_RUNTIME_COUNT,
						   .generated_start = 2,
						   .generated_end = 4 } };
	struct op_script_cache *cache = op_script_cache_new(known);
	struct op_script_stack stack = { 0 };
	struct op_woven woven = { 0 };
	struct op_frame frames[32];
	struct op_weaving weaving = { &build,
				      { objects, 0 },
				      { frames, .count = op_take_u8(&in) % OP_LEN(frames) },
				      &stack,
				      .depth = op_take_u8(&in) };

	build.interpreter.frames = (uint16_t)op_runtimes[build.interpreter.runtime]->frames;
	build.interpreter.layout.python.minor = 8 + op_take_u8(&in) % 7;
	weaving.callers.cut = op_take_u8(&in) % 2;
	for (size_t i = 0; i < weaving.callers.count; i++) {
		uint8_t choice = op_take_u8(&in);

		frames[i] = (struct op_frame){ choice % 4 < 3 ? &objects[choice % 4] : NULL,
					       choice / 4 % 8 };
	}
	for (int round = 0; round < 2; round++) { /* The second finds what the first has defined. */
		op_script_cache_look_up(cache,
					&(struct op_script_sample){ in, &build.interpreter,
								    make_up_lines, NULL, NULL },
					&stack);
		op_weave(&weaving, &woven);
		if (!woven.len ||
		    (woven.at->type != OP_FRAME_NATIVE && woven.at->type != OP_FRAME_SCRIPT) ||
		    (!weaving.depth && woven.len > weaving.callers.count + 2))
			abort();
		OP_EACH (frame, woven)
			if (frame->type == OP_FRAME_SCRIPT &&
			    (!strlen(frame->function->file) ||
			     strlen(frame->function->name) > 2UL * OP_MOST_TEXT))
				abort();
	}
	op_script_cache_free(cache);
	free(stack.at);
	free(woven.at);
}

void fuzz_runtime_binary(struct op_cursor in)
{
	OP_AUTO_CLOSE int fd = op_memory_file(in.at, in.left);
	OP_AUTO(op_exports_deinit) struct op_exports file;

	if (!op_exports_read(fd, &file))
		return;
	for (size_t i = 0; i < OP_RUNTIME_COUNT; i++)
		op_runtimes[i]->examine(&file, &(struct op_build){ 0 });
}
