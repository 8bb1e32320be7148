#include "libpp/views/data.h"

#define LEVELS 16 /* A source is a level, plus this for a miss. */

const char *op_data_source_name(unsigned source)
{
#define LEVEL(level, name) [level] = { name, name " miss" }
	static const char *const names[OP_FROM_COUNT][2] = {
		LEVEL(OP_FROM_L1, "L1"),
		LEVEL(OP_FROM_FILL_BUFFER, "fill buffer"),
		LEVEL(OP_FROM_L2, "L2"),
		LEVEL(OP_FROM_L3, "L3"),
		LEVEL(OP_FROM_L4, "L4"),
		LEVEL(OP_FROM_CACHE, "cache"),
		LEVEL(OP_FROM_REMOTE_CACHE, "remote cache"),
		LEVEL(OP_FROM_RAM, "RAM"),
		LEVEL(OP_FROM_REMOTE_RAM, "remote RAM"),
		LEVEL(OP_FROM_FAR_MEMORY, "far memory"),
		LEVEL(OP_FROM_IO, "I/O"),
	};
	unsigned level = source % LEVELS;

	return level < OP_FROM_COUNT ? names[level][source != level] : NULL;
}

const char *op_data_usual_source(const struct op_data_line *line)
{
	unsigned usual = 0;

	for (unsigned source = 0; source < OP_LEN(line->by_source); source++)
		usual = line->by_source[source] > line->by_source[usual] ? source : usual;
	return op_data_source_name(usual);
}

static struct op_data_line key_of(struct op_profile *profile, const struct op_profile_row *row,
				  bool by_mapping)
{
	const struct op_profile_context *context = &profile->contexts.at[row->context];
	struct op_data_line key = { op_profile_image_name(profile, context->application, true),
				    op_profile_image_name(profile, row->image, true),
				    .event = context->event };
	struct op_symbol variable = { 0 };
	bool is_inside = true;

	if (profile->images.at[row->image].info.kind == OP_IMAGE_ELF)
		variable = op_image_variable(op_profile_open_image(profile, row->image),
					     row->offset, &is_inside);
	/* Anonymous memory directly after a file may be its .bss, or may lie there by chance. */
	if (context->access.is_anonymous && (!is_inside || variable.unnamed == OP_UNNAMED_NO_FILE))
		key.mapping = OP_ANONYMOUS_PATH;
	key.mapping = op_strings_add(&profile->strings, key.mapping);
	if (variable.name && !by_mapping) {
		OP_AUTO_FREE char *name =
			op_demangle(variable.name, profile->query->naming.demangle);

		key.variable = op_strings_add(&profile->strings, name);
		key.start = variable.start;
	}
	return key;
}

static int by_event_and_weight(const void *untyped_a, const void *untyped_b)
{
	const struct op_data_line *a = untyped_a, *b = untyped_b;

	return a->event != b->event	  ? OP_COMPARE(a->event, b->event)
	       : a->weight != b->weight	  ? OP_COMPARE(b->weight, a->weight)
	       : a->mapping != b->mapping ? strcmp(a->mapping, b->mapping)
					  : OP_COMPARE(a->start, b->start);
}

struct op_error *op_data_lines(struct op_data_lines *lines, struct op_profile *profile,
			       bool by_mapping, double threshold)
{
	OP_AUTO_FREE struct op_index index = { 0 };
	size_t left = 0;

	if (!profile->has_data_addresses)
		return op_remedy(op_fail("the session has no data addresses"),
				 "record with --data-addresses, as in: operf --data-addresses -e "
				 "page-faults:1 COMMAND");
	OP_EACH (row, profile->rows) {
		struct op_data_line key = key_of(profile, row, by_mapping);
		uint32_t number =
			OP_INTERN(index, *lines, &key, offsetof(struct op_data_line, samples));
		struct op_data_line *line = &lines->at[number];
		struct op_access access = profile->contexts.at[row->context].access;

		line->samples += row->samples;
		line->weight += row->weight;
		line->timed_samples += access.latency ? row->samples : 0;
		line->latency_sum += (uint64_t)access.latency * row->samples;
		line->by_source[access.level % LEVELS + LEVELS * access.is_miss] += row->samples;
	}
	OP_EACH (line, *lines) {
		line->percent = op_percent(line->weight, profile->events.at[line->event].weight);
		if (line->percent >= threshold)
			lines->at[left++] = *line;
	}
	lines->len = left;
	OP_SORT(*lines, by_event_and_weight);
	return left ? NULL
		    : op_remedy(op_fail("nothing reaches --threshold=%g", threshold),
				"give a lower one");
}
