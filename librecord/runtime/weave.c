#include "librecord/runtime/weave.h"

/* A group's host is the position of a native frame, from the leaf, or one of these. */
#define OUTSIDE (UINT16_MAX - 1) /* It is beyond the end of a native stack that was cut. */
#define NOWHERE UINT16_MAX

struct loom {
	const struct op_weaving *in;
	const struct op_interpreter *interpreter;
	size_t count;			 /* The number of native frames. */
	size_t first_group, group_count; /* A group before the first is left out. */
	struct group {
		uint16_t end; /* The position after its last script frame. */
		uint16_t host;
	} groups[OP_MOST_SCRIPT_FRAMES + 1];
};

static struct op_frame native_at(const struct loom *loom, size_t at)
{
	return at ? loom->in->callers.frames[at - 1] : loom->in->leaf;
}

static bool is_interpreter(const struct loom *loom, struct op_frame frame)
{
	return frame.object && frame.object->interpreter_key == loom->in->build->file_key;
}

static bool is_jit(struct op_frame frame)
{
	return frame.object && frame.object->kind == OP_IMAGE_JIT;
}

static bool is_generated(const struct loom *loom, struct op_frame frame)
{
	return is_jit(frame) ||
	       (is_interpreter(loom, frame) && frame.offset >= loom->interpreter->generated_start &&
		frame.offset < loom->interpreter->generated_end);
}

static bool is_loop(const struct loom *loom, struct op_frame frame)
{
	const struct op_extent *hosts = loom->in->build->hosts;
	uint64_t elf_vaddr = frame.offset + loom->interpreter->code_shift;

	for (size_t i = 0; i < OP_MOST_HOSTS && is_interpreter(loom, frame); i++)
		if (elf_vaddr >= hosts[i].start && elf_vaddr < hosts[i].end)
			return true;
	return false;
}

static bool can_host(const struct loom *loom, size_t at, size_t group)
{
	struct op_frame frame = native_at(loom, at);
	uint32_t marks = loom->in->script->at[loom->groups[group].end - 1].marks;

	return loom->interpreter->frames == OP_ON_HEAP
		       ? is_loop(loom, frame)
		       : is_generated(loom, frame) && op_host_bits(frame.offset) >> OP_MARK_BITS ==
							      marks >> OP_MARK_BITS;
}

static void find_groups(struct loom *loom)
{
	const struct op_script_stack *script = loom->in->script;
	size_t len = loom->in->depth ? OP_MIN(script->len, OP_MOST_SCRIPT_FRAMES)
				     : OP_MIN(script->len, 1);

	for (size_t i = 0; i < len; i++)
		if (script->at[i].marks & OP_ENDS_GROUP || i + 1 == len)
			loom->groups[loom->group_count++] =
				(struct group){ (uint16_t)(i + 1), NOWHERE };
}

/*
 * An interpreter's loop has no script frame yet as it starts, and none left as it ends. That shows
 * as one loop too many, and an idle frame as one too few. Returns where to start looking for hosts.
 */
static size_t skip_idle(struct loom *loom)
{
	size_t loops = 0, first = 0;

	for (size_t at = loom->count; at--;)
		if (is_loop(loom, native_at(loom, at))) {
			loops++;
			first = at;
		}
	if (loom->in->script->is_cut || loom->in->callers.cut || !loom->in->depth)
		return 0;
	if (loops && loops + 1 == loom->group_count &&
	    op_runtimes[loom->interpreter->runtime]->has_idle_frames)
		loom->first_group = 1;
	return loops == loom->group_count + 1 ? first + 1 : 0;
}

/* Without a host of its own, a group stays with the one before, or at the innermost runtime frame.
 */
static uint16_t fallback_host(const struct loom *loom, size_t matched)
{
	if (loom->in->callers.cut || !loom->in->depth)
		return OUTSIDE;
	if (matched > loom->first_group)
		return loom->groups[matched - 1].host;
	for (size_t at = 0; at < loom->count; at++)
		if (is_interpreter(loom, native_at(loom, at)) || is_jit(native_at(loom, at)))
			return (uint16_t)at;
	return OUTSIDE;
}

/* Hosts are matched from the leaf, and if the native stack has a gap, from the root too. */
static void find_hosts(struct loom *loom)
{
	size_t at = skip_idle(loom), matched = loom->first_group, unmatched = loom->group_count;

	for (; at < loom->count && matched < unmatched && native_at(loom, at).object; at++)
		if (can_host(loom, at, matched))
			loom->groups[matched++].host = (uint16_t)at;
	if (at < loom->count && matched < unmatched) {
		for (size_t back = loom->count; --back > at && matched < unmatched &&
						!loom->in->script->is_cut &&
						!loom->in->callers.cut;)
			if (can_host(loom, back, unmatched - 1))
				loom->groups[--unmatched].host = (uint16_t)back;
		while (matched < unmatched)
			loom->groups[matched++].host = (uint16_t)at;
		return;
	}
	for (uint16_t host = fallback_host(loom, matched); matched < unmatched; matched++)
		loom->groups[matched].host = host;
}

static void put_group(const struct loom *loom, size_t group, struct op_woven *out)
{
	for (size_t i = group ? loom->groups[group - 1].end : 0; i < loom->groups[group].end; i++)
		OP_PUSH(*out, { OP_FRAME_SCRIPT, .function = loom->in->script->at[i].function,
				loom->in->script->at[i].line });
}

/* Tells whether a cut stack lacks nothing but dispatch frames before the group that comes next. */
static bool reaches_runtime(const struct loom *loom, size_t group)
{
	struct op_frame last = native_at(loom, loom->count - 1);

	/* Generated code beyond the cut was reached by frame pointers, which may have skipped a
	 * frame. */
	return loom->interpreter->frames == OP_ON_HEAP
		       ? is_interpreter(loom, last) || is_jit(last)
		       : group && loom->groups[group - 1].host == loom->count - 1;
}

static void interleave(const struct loom *loom, struct op_woven *out)
{
	bool is_cut = loom->in->script->is_cut && loom->in->depth;
	size_t group = loom->first_group;

	for (size_t at = 0; at < loom->count; at++) {
		struct op_frame frame = native_at(loom, at);

		for (; group < loom->group_count && loom->groups[group].host == at; group++)
			put_group(loom, group, out);
		OP_PUSH(*out, { frame.object ? OP_FRAME_NATIVE : OP_FRAME_GAP,
				{ frame.object },
				frame.offset });
		/* The native frames further out would seem to be the callers of the last script
		 * frame. */
		if (is_cut && group && group == loom->group_count)
			break;
	}
	if (group < loom->group_count && loom->in->depth && !reaches_runtime(loom, group))
		OP_PUSH(*out, { OP_FRAME_GAP, { NULL }, 0 });
	for (; group < loom->group_count; group++)
		put_group(loom, group, out);
	out->cut = loom->in->callers.cut ? loom->in->callers.cut : is_cut ? OP_CUT_DEPTH : OP_WHOLE;
}

/* Tells whether a frame may be a part of the runtime's dispatch. `callee` may be NULL. */
static bool may_dispatch(const struct loom *loom, const struct op_woven_frame *woven,
			 const struct op_woven_frame *callee)
{
	struct op_frame frame = { woven->object, woven->offset };

	if (woven->type != OP_FRAME_NATIVE)
		return false;
	/*
	 * Generated V8 code that calls C belongs to a script function. If the reader has missed
	 * that function, the frame stays visible, so that no false caller appears.
	 */
	if (loom->interpreter->frames == OP_ON_STACK && is_jit(frame) && callee &&
	    callee->type == OP_FRAME_NATIVE && callee->object->kind == OP_IMAGE_ELF &&
	    !is_generated(loom, (struct op_frame){ callee->object, callee->offset }))
		return false;
	if (loom->interpreter->frames != OP_ON_HEAP)
		return is_generated(loom, frame) && (!is_jit(frame) || !loom->in->has_jit_names ||
						     (callee && callee->type == OP_FRAME_SCRIPT));
	/* With -X perf, Python calls its loop through a generated trampoline. */
	return is_interpreter(loom, frame) ||
	       (is_jit(frame) &&
		(op_runtimes[loom->interpreter->runtime]->compiles ||
		 (callee && callee->type != OP_FRAME_SCRIPT &&
		  is_loop(loom, (struct op_frame){ callee->object, callee->offset }))));
}

/*
 * A run of the runtime's frames is dispatch if it touches a script frame. Otherwise native code has
 * called it as a library. The thread's entry is always shown.
 */
static void mark_dispatch(const struct loom *loom, struct op_woven *out)
{
	size_t end = out->len - (!out->cut && loom->in->depth && out->len > 1);

	for (size_t first = 0, last; first < end; first = last + 1) {
		for (last = first; last < end && may_dispatch(loom, &out->at[last],
							      last ? &out->at[last - 1] : NULL);)
			last++;
		bool touches = (first && out->at[first - 1].type == OP_FRAME_SCRIPT) ||
			       (last < out->len && out->at[last].type == OP_FRAME_SCRIPT);

		for (size_t at = first; touches && at < last; at++)
			out->at[at].type = OP_FRAME_DISPATCH;
	}
}

static bool is_shown(const struct op_woven_frame *frame)
{
	return frame->type != OP_FRAME_DISPATCH;
}

/* Keeps the leaf and the root of a stack that has too many frames to show. */
static void fit_depth(size_t depth, struct op_woven *out)
{
	size_t shown = 0,
	       roots = out->cut || depth < OP_LEAST_DEPTH_WITH_GAP ? 0 : op_root_frames(depth);
	size_t inner = 0, outer = out->len;

	OP_EACH (frame, *out)
		shown += is_shown(frame);
	if (!depth || shown <= depth)
		return;
	for (shown = 0; shown < depth - roots - !!roots; inner++)
		shown += is_shown(&out->at[inner]);
	for (shown = 0; shown < roots;)
		shown += is_shown(&out->at[--outer]);
	if (roots)
		out->at[inner++] = (struct op_woven_frame){ .type = OP_FRAME_GAP };
	else if (!out->cut)
		out->cut = OP_CUT_DEPTH;
	memmove(out->at + inner, out->at + outer, (out->len - outer) * sizeof *out->at);
	out->len -= outer - inner;
}

/* The leaf that is stored is the one that reports show by default. */
static void raise_leaf(struct op_woven *out)
{
	size_t hidden = 0;

	while (hidden < out->len && !is_shown(&out->at[hidden]))
		out->at[hidden++].type = OP_FRAME_BELOW_LEAF;
	if (!hidden || hidden == out->len)
		return;
	struct op_woven_frame leaf = out->at[hidden];

	memmove(out->at + 1, out->at, hidden * sizeof leaf);
	out->at[0] = leaf;
}

void op_weave(const struct op_weaving *weaving, struct op_woven *out)
{
	struct loom loom; /* Its groups are many, and are set as they are needed. */

	loom.in = weaving;
	loom.interpreter = &weaving->build->interpreter;
	loom.count = weaving->callers.count + 1;
	loom.first_group = loom.group_count = out->len = 0;
	find_groups(&loom);
	find_hosts(&loom);
	interleave(&loom, out);
	mark_dispatch(&loom, out);
	fit_depth(weaving->depth, out);
	raise_leaf(out);
}
