#include "librecord/process/pruning.h"

#include "librecord/capture/proc.h"
#include "libutil/file.h"

#define LEAST_GROWTH 1024    /* Fewer dead mappings than this are not worth reading /proc for. */
#define MOST_MAPPINGS 262144 /* This is four times the kernel's default limit for a process. */
#define FIRST_INTERVAL_NS (4 * OP_SECOND)

/* Removes the mappings that overlap nothing in `live`, or with NULL the anonymous mappings. */
static void prune(struct op_space *space, const struct op_space *live)
{
	uint64_t from = 0;

	for (const struct op_mapping *mapping;
	     (mapping = op_space_overlap(space, from, UINT64_MAX));) {
		from = mapping->end;
		if (live ? !op_space_overlap(live, mapping->start, from) : !mapping->object)
			op_space_unmap(space, mapping->start, from);
	}
}

void op_pruning_map(struct op_pruning *pruning, struct op_space *space,
		    const struct op_mapping *mapping, uint64_t time_ns)
{
	/* An import has no /proc to ask. Looking through the whole space is done only seldom. */
	if (space->len >= MOST_MAPPINGS && pruning->overflows++ % (MOST_MAPPINGS / 4) == 0)
		prune(space, NULL);
	if (space->len >= MOST_MAPPINGS) {
		/* What was there before must not lend its name to the new mapping. */
		for (const struct op_mapping *old;
		     (old = op_space_overlap(space, mapping->start, mapping->end));)
			op_space_unmap(space, old->start, old->end);
		if (space->len >= MOST_MAPPINGS)
			return;
	}
	op_space_map(space, mapping);
	if (pruning->taken_ns && time_ns >= pruning->begun_ns)
		op_space_map(&pruning->live,
			     &(struct op_mapping){ .start = mapping->start, .end = mapping->end });
}

static void take_snapshot(struct op_pruning *pruning, uint32_t pid, bool is_code)
{
	uint64_t begun_ns = op_now_ns();
	OP_AUTO_FREE char *maps = op_read_text("/proc/%u/maps", op_proc_live_thread(pid));
	struct op_mmap map;
	char *rest = maps;

	for (char *line; (line = op_next_line(&rest));)
		if (op_proc_parse_mapping(line, &map) && (map.executable || !is_code))
			op_space_map(&pruning->live,
				     &(struct op_mapping){ .start = map.start,
							   .end = map.start + map.size });
	/* A process that has exited, or cannot be read, shows no mappings and proves nothing. */
	if (pruning->live.len) {
		pruning->begun_ns = begun_ns;
		pruning->taken_ns = op_now_ns();
	}
}

void op_pruning_step(struct op_pruning *pruning, struct op_space *space, uint32_t pid, bool is_code,
		     uint64_t now_ns)
{
	if (pruning->taken_ns) {
		if (now_ns <= pruning->taken_ns)
			return;
		prune(space, &pruning->live);
		op_space_deinit(&pruning->live);
		pruning->taken_ns = 0;
		pruning->settled_len = OP_MIN(pruning->settled_len, space->len);
		return;
	}
	/*
	 * Growth is counted in proportion, so that the cost for each mapping is constant. A child
	 * that has not grown is left alone, because pruning would end the sharing with its parent.
	 */
	bool has_grown =
		space->len >= pruning->settled_len + pruning->settled_len / 2 + LEAST_GROWTH;

	if (!has_grown &&
	    (space->len < LEAST_GROWTH || !pruning->next_ns || now_ns < pruning->next_ns))
		return;
	/* What is live now may be unmapped later, so the check is repeated, ever more rarely. */
	pruning->interval_ns = has_grown ? FIRST_INTERVAL_NS : 2 * pruning->interval_ns;
	pruning->next_ns = now_ns + pruning->interval_ns;
	pruning->settled_len = space->len;
	take_snapshot(pruning, pid, is_code);
}

void op_pruning_deinit(struct op_pruning *pruning)
{
	op_space_deinit(&pruning->live);
	*pruning = (struct op_pruning){ 0 };
}
