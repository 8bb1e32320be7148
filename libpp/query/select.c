#include "libpp/query/select.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#define BIT(tag) (1U << (tag))
#define MOST_LISTED 12
#define MOST_HELD_IMAGES 500
#define NEAREST_IMAGES 4

/* "libc" fits libc.so.6 and libc-2.31.so, and "python3" fits python3.11. */
static bool is_known_as(const char *path, const char *word)
{
	const char *name = op_base_name(path), *rest = name + OP_MIN(strlen(word), strlen(name));

	if (!strcasecmp(word, "kernel") || !strcasecmp(word, "vmlinux"))
		return !strcmp(name, "kallsyms") || op_starts_with(name, "vmlinux") ||
		       op_starts_with(name, "[kernel");
	return !strncasecmp(name, word, strlen(word)) &&
	       (!*rest || op_starts_with(rest, ".so") ||
		isdigit((unsigned char)rest[*rest == '.' || *rest == '-']));
}

op_term_set op_select_path_matches(const struct op_spec *spec, const char *path, bool is_loose)
{
	op_term_set matches = 0;

	OP_EACH (value, spec->terms[OP_TAG_IMAGE].values)
		matches |= is_loose && is_known_as(path, *value) ? BIT(OP_TAG_IMAGE) : 0;
	for (enum op_tag tag = OP_TAG_IMAGE; tag <= OP_TAG_LIB_IMAGE_EXCLUDE; tag++)
		matches |= op_term_has_path(&spec->terms[tag], path) ? BIT(tag) : 0;
	return matches;
}

/* Returns the tag as a set of refusing terms, or the empty set if the term accepted the value. */
static op_term_set unless(bool accepted, enum op_tag tag)
{
	return accepted ? 0 : BIT(tag);
}

op_term_set op_select_event(const struct op_spec *spec, const struct op_event_info *event)
{
	const struct op_term *terms = spec->terms;
	bool named = op_term_has_name(&terms[OP_TAG_EVENT], event->name) ||
		     (*event->stand_in && op_term_has_name(&terms[OP_TAG_EVENT], event->stand_in));

	/* event:cycles selects any cycle counter, and any event that has a stand-in. */
	named |= (*event->stand_in || event->unit == OP_UNIT_CYCLES) &&
		 op_term_has_name(&terms[OP_TAG_EVENT], "cycles");
	return unless(named, OP_TAG_EVENT) |
	       unless(op_term_has_number(&terms[OP_TAG_COUNT],
					 event->count ? event->count : event->period, true),
		      OP_TAG_COUNT) |
	       unless(op_term_has_number(&terms[OP_TAG_UNIT_MASK], event->unit_mask, true),
		      OP_TAG_UNIT_MASK);
}

op_term_set op_select_context(const struct op_spec *spec, const struct op_context *context,
			      const char *cgroup)
{
	const struct op_term *terms = spec->terms;

	return unless(op_term_has_number(&terms[OP_TAG_CPU], context->cpu,
					 context->cpu != OP_MERGED),
		      OP_TAG_CPU) |
	       unless(op_term_has_number(&terms[OP_TAG_TID], context->tid,
					 context->tid != OP_MERGED),
		      OP_TAG_TID) |
	       unless(op_term_has_cgroup(&terms[OP_TAG_CGROUP], cgroup), OP_TAG_CGROUP);
}

op_term_set op_select_process(const struct op_spec *spec, const struct op_process_info *process)
{
	op_term_set refused =
		unless(op_term_has_number(&spec->terms[OP_TAG_TGID], process->pid, process->pid),
		       OP_TAG_TGID);

	for (enum op_group_key key = OP_KEY_PROCESS; key < OP_PROCESS_KEYS; key++)
		refused |= unless(op_term_has_process(spec, key, process), op_tag_of_key(key));
	return refused;
}

op_term_set op_select_image(const struct op_query *query, op_term_set application_matches,
			    op_term_set image_matches, bool is_dependent)
{
	const struct op_term *terms = query->select.spec.terms;
	op_term_set either = application_matches | image_matches,
		    as_library = is_dependent ? image_matches : 0;

	return unless(!terms[OP_TAG_IMAGE].text || either & BIT(OP_TAG_IMAGE), OP_TAG_IMAGE) |
	       unless(!terms[OP_TAG_LIB_IMAGE].text || as_library & BIT(OP_TAG_LIB_IMAGE),
		      OP_TAG_LIB_IMAGE) |
	       (either & BIT(OP_TAG_IMAGE_EXCLUDE)) | (as_library & BIT(OP_TAG_LIB_IMAGE_EXCLUDE)) |
	       (query->select.exclude_dependent && is_dependent ? BIT(OP_TERM_DEPENDENT) : 0);
}

/* Keeps one value more than is listed, so that the message can say that there are more. */
static void hold(struct op_list *list, const char *text)
{
	if (*text && list->len <= MOST_LISTED && !op_list_has(list, text))
		op_list_add(list, text);
}

static void hold_number(struct op_list *list, uint64_t number, bool is_known)
{
	OP_AUTO_FREE char *text = op_format("%" PRIu64, number);

	if (is_known)
		hold(list, text);
}

static void hold_image(struct op_holdings *holdings, const char *path)
{
	struct op_list *names = &holdings->image_names;

	if (!op_map_put(&holdings->seen_paths, (uintptr_t)path, holdings) &&
	    names->len < MOST_HELD_IMAGES && !op_list_has(names, op_base_name(path)))
		op_list_add(names, op_base_name(path));
}

void op_holdings_add(struct op_holdings *holdings, const struct op_event_info *event,
		     const struct op_context *context, const char *cgroup, const char *application,
		     const char *image)
{
	struct op_list *held = holdings->held;

	hold_image(holdings, application);
	hold_image(holdings, image);
	hold(&held[OP_TAG_IMAGE], application);
	if (strcmp(application, image) != 0)
		hold(&held[OP_TAG_LIB_IMAGE], image);
	hold(&held[OP_TAG_EVENT], event->name);
	hold(&held[OP_TAG_CGROUP], cgroup);
	hold_number(&held[OP_TAG_COUNT], event->count ? event->count : event->period, true);
	hold_number(&held[OP_TAG_UNIT_MASK], event->unit_mask, true);
	hold_number(&held[OP_TAG_CPU], context->cpu, context->cpu != OP_MERGED);
	hold_number(&held[OP_TAG_TGID], context->tgid, context->tgid != OP_MERGED);
	hold_number(&held[OP_TAG_TID], context->tid, context->tid != OP_MERGED);
}

void op_holdings_add_process(struct op_holdings *holdings, const struct op_process_info *process)
{
	hold_number(&holdings->held[OP_TAG_TGID], process->pid, process->pid);
	for (enum op_group_key key = OP_KEY_PROCESS; key < OP_PROCESS_KEYS; key++) {
		struct op_list *held = &holdings->held[op_tag_of_key(key)];
		OP_AUTO_FREE char *name =
			held->len <= MOST_LISTED ? op_group_of_process(process, key) : NULL;

		if (name && *name != '[' && (process->pid || key != OP_KEY_PROCESS))
			hold(held, name);
	}
}

void op_holdings_add_label(struct op_holdings *holdings, enum op_group_key key, const char *value)
{
	if (*value != '[')
		hold(&holdings->held[op_tag_of_key(key)], value);
}

static unsigned distance_of(const char *word, const char *name)
{
	return strcasestr(name, word) ? 0 : op_edit_distance(word, name);
}

static int nearest_first(const void *a, const void *b, void *word)
{
	return OP_COMPARE(distance_of(word, *(char *const *)a),
			  distance_of(word, *(char *const *)b));
}

/* The error's errnum is ENOMSG. */
static struct op_error *explain_image(const struct op_holdings *holdings,
				      const struct op_term *term)
{
	struct op_list nearest = holdings->image_names;

	qsort_r(nearest.at, nearest.len, sizeof *nearest.at, nearest_first,
		(char *)op_base_name(term->values.at[0]));
	nearest.len = OP_MIN(nearest.len, NEAREST_IMAGES);
	OP_AUTO_FREE char *names = op_list_join(&nearest, ", ");

	return op_remedy(
		op_fail_as(ENOMSG, "no sample files found: no sample matches '%s'", term->text),
		"the nearest that the session holds: %s; opreport alone lists them all", names);
}

static struct op_error *explain_term(const struct op_holdings *holdings, enum op_tag tag,
				     const char *text)
{
	struct op_error *err = op_fail("no sample files found: no sample matches '%s'", text);
	struct op_list held =
		holdings->held[tag == OP_TAG_IMAGE_EXCLUDE || tag == OP_TAG_LIB_IMAGE_EXCLUDE
				       ? tag - 1
				       : tag];
	bool has_more = held.len > MOST_LISTED;

	/* The event was recorded, but has nothing for the other terms. */
	if (tag == OP_TAG_EVENT && op_list_has(&held, text + strcspn(text, ":") + 1))
		return op_remedy(err,
				 "that event has no samples there; choose a longer period or "
				 "other terms, since a small amount, or a daemon that is short "
				 "of --max-cpu, may leave none");
	held.len -= has_more;
	OP_AUTO_FREE char *names = op_list_join(&held, ", ");

	if (held.len)
		return op_remedy(err, "the session holds: %s%s", names,
				 has_more ? " and more" : "");
	if (tag == OP_TAG_CPU)
		return op_remedy(err, "CPUs are not apart in this report; record with "
				      "--separate=cpu (operf: --separate-cpu)");
	if (tag == OP_TAG_PROCESS)
		return op_remedy(err, "PIDs were not recorded; use operf --separate-thread, "
				      "or " OP_NO_PROCESSES_REMEDY);
	if (tag == OP_TAG_USER || tag == OP_TAG_JOB)
		return op_remedy(err, OP_NO_PROCESSES_REMEDY);
	if (tag == OP_TAG_TGID || tag == OP_TAG_TID)
		return op_remedy(err, "threads are not apart in this report; record with "
				      "--separate=thread (operf: --separate-thread)");
	return op_remedy(err, "the session holds nothing of the kind; leave the term out");
}

struct op_error *op_holdings_explain(const struct op_holdings *holdings,
				     const struct op_query *query)
{
	if (holdings->image_names.len && !(holdings->satisfied & BIT(OP_TAG_IMAGE)))
		return explain_image(holdings, &query->select.spec.terms[OP_TAG_IMAGE]);
	for (enum op_tag tag = 0; tag < OP_TAG_SESSION; tag++)
		if (query->select.spec.terms[tag].text && !(holdings->satisfied & BIT(tag)))
			return explain_term(holdings, tag, query->select.spec.terms[tag].text);
	if (holdings->lone_refusals & BIT(OP_TERM_DEPENDENT))
		return op_remedy(op_fail("no sample files found: --exclude-dependent leaves out "
					 "all that the terms select"),
				 "leave it out");
	for (enum op_tag tag = 0; tag < OP_TAG_SESSION; tag++)
		if (holdings->lone_refusals & BIT(tag) && query->select.spec.terms[tag].text)
			return op_wrap(
				explain_term(holdings, tag, query->select.spec.terms[tag].text),
				"within what the other terms select");
	return op_remedy(op_fail("no sample files found: no sample matches all the terms"),
			 "leave some out; with none, opreport shows what the session holds");
}

void op_holdings_deinit(struct op_holdings *holdings)
{
	for (size_t i = 0; i < OP_TAG_KINDS; i++)
		op_list_deinit(&holdings->held[i]);
	op_list_deinit(&holdings->image_names);
	free(holdings->seen_paths.slots);
}
