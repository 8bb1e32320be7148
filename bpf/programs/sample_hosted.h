/* The end of sample.h, in user space (hosted.h). */
#pragma once

#define MOST_HOSTED_WALK_NS (20 * OP_MS)
#define JOINED(first, second) first##second
#define HOSTED(runtime) JOINED(op_hosted_, runtime)

_Static_assert(sizeof(struct workspace) <= OP_WORKSPACE_BYTES, "the workspace must fit");

#ifdef RUNTIME
struct op_cursor HOSTED(RUNTIME)(const struct op_host *given, const struct op_thread *thread)
{
	(void)thread;
	host = given;
	walk_thread(&workspaces, &rules, MOST_HOSTED_WALK_NS);
	finish_attachment(&workspaces);
	return op_cursor_over(workspaces.out, workspaces.size & ~7ULL);
}
#else
#define LIST_HOSTED(runtime) HOSTED(runtime),

struct op_cursor op_hosted_native(const struct op_host *given, const struct op_thread *thread)
{
	static op_hosted_walk *const readers[] = { OP_EACH_RUNTIME(LIST_HOSTED) };
	struct workspace *space = given->workspace;

	host = given;
	space->thread = *thread;
	space->began_ns = op_now_ns();
	space->script.interpreter.serial = 0;
	begin_task(space, 0);
	if (!space->script.interpreter.serial)
		walk_thread(space, &rules, MOST_HOSTED_WALK_NS);
	if (space->script.interpreter.serial)
		return readers[space->script.interpreter.runtime % OP_RUNTIME_COUNT](given, thread);
	finish_attachment(space);
	return op_cursor_over(space->out, space->size & ~7ULL);
}
#endif
