#include "libpmu/events/event.h"

#include <ctype.h>
#include <strings.h>

#define SYNTAX "write NAME[:COUNT[:MASK[:KERNEL[:USER]]]], as in cycles:1000000"
#define COUNTED_SYNTAX                                                                             \
	"write NAME[:MASK[:KERNEL[:USER]]], as in instructions:0:0:1 or instructions:u"
#define LONGEST_LIST 4096

struct parsing {
	struct op_events *events;
	bool is_counted; /* The specifications have no COUNT field. */
	uint32_t group;	 /* The number of the {a,b} that is being parsed, or 0. */
};

/*
 * Splits at each `separator` outside /.../ and {...}, and keeps empty parts. Returns false if the
 * slashes or braces are unbalanced.
 */
static bool split_outside(const char *text, char separator, struct op_list *parts)
{
	bool in_terms = false, in_group = false;

	for (const char *at = text;; at++) {
		if (*at == '/')
			in_terms = !in_terms;
		if (*at == '{' || *at == '}') {
			if (in_group == (*at == '{'))
				return false;
			in_group = !in_group;
		}
		if (*at && (*at != separator || in_terms || in_group))
			continue;
		OP_AUTO_FREE char *part = op_memdup(text, (size_t)(at - text));

		op_list_add(parts, op_trim(part));
		text = at + 1;
		if (!*at)
			return !in_terms && !in_group;
	}
}

/* A name may contain colons, so it runs up to the first field that is a number or is empty. */
static bool ends_name(const char *field)
{
	uint64_t number;

	/* Unit masks such as 4K start with a digit, so a number is a field with nothing else. */
	return op_parse_u64(field, &number) || !field[strspn(field, "0123456789+-.")];
}

static struct op_error *parse_switch(const char *field, const char *what, bool *value)
{
	if (*field && strcmp(field, "0") != 0 && strcmp(field, "1") != 0)
		return op_remedy(op_fail("%s must be 0 or 1, not '%s'", what, field), SYNTAX);
	if (*field)
		*value = *field == '1';
	return NULL;
}

static struct op_error *parse_fields(char **fields, size_t count, struct op_event *event)
{
	if (count > 4)
		return op_remedy(op_fail("too many fields"), SYNTAX);
	if (count > 0 && *fields[0] &&
	    (!op_parse_u64(fields[0], &event->count) || !event->count || event->count > INT64_MAX))
		return op_remedy(op_fail("the count must be a whole number above zero and below "
					 "2^63, not %s",
					 fields[0]),
				 "give the events for each sample, or no count for about 1000 "
				 "samples a second");
	if (count > 1 && *fields[1] && !op_parse_u64(fields[1], &event->unit_mask)) {
		event->unit_mask = 0;
		event->mask_name = op_strdup(fields[1]);
	}
	OP_TRY(parse_switch(count > 2 ? fields[2] : "", "KERNEL", &event->kernel));
	OP_TRY(parse_switch(count > 3 ? fields[3] : "", "USER", &event->user));
	if (!event->kernel && !event->user)
		return op_remedy(op_fail("neither kernel nor user code is chosen"),
				 "set KERNEL or USER to 1");
	return NULL;
}

/*
 * Applies perf's modifiers, or returns false if the field is something else. u and k choose user
 * and kernel code, and each p raises the precise level.
 */
static bool take_letters(const char *field, struct op_event *event)
{
	unsigned precise = 0;

	for (const char *at = field; *at; at++)
		precise += tolower((unsigned char)*at) == 'p';
	if (field[strspn(field, "ukpUKP")] || precise > 3 || strlen(field) > precise + 2)
		return false;
	event->kernel = strpbrk(field, "kK") || !strpbrk(field, "uU");
	event->user = strpbrk(field, "uU") || !strpbrk(field, "kK");
	event->precise = (uint8_t)precise;
	return true;
}

static struct op_error *parse_event(const char *text, const struct parsing *how)
{
	OP_AUTO_LIST struct op_list fields = { 0 };
	OP_AUTO_LIST struct op_list numbers = { 0 };
	struct op_event event = { .kernel = true, .user = true, .group = how->group };
	size_t name_end = 1;

	if (!split_outside(text, ':', &fields) || !fields.len || !*fields.at[0])
		return op_remedy(op_fail("the name is missing"), SYNTAX);
	if (!how->is_counted && how->events->len == OP_MOST_EVENTS)
		return op_fail("at most %d events can be sampled at once", OP_MOST_EVENTS);
	while (name_end < fields.len && !ends_name(fields.at[name_end]))
		name_end++;
	struct op_list name = { fields.at, name_end, 0 };

	name.len -= name_end > 1 && take_letters(fields.at[name_end - 1], &event);
	event.name = op_list_join(&name, ":");
	OP_PUSH(*how->events, event);
	if (how->is_counted)
		op_list_add(&numbers, ""); /* It stands for the missing COUNT. */
	if (how->is_counted && name.len > 1 && fields.len - name_end == 2)
		op_list_add(&numbers, ""); /* The MASK was given as a part of the name. */
	for (size_t i = name_end; i < fields.len; i++)
		op_list_add(&numbers, fields.at[i]);
	return parse_fields(numbers.at, numbers.len, &how->events->at[how->events->len - 1]);
}

/* What follows the closing brace applies to each member. */
static struct op_error *parse_group(char *text, const struct parsing *how)
{
	OP_AUTO_LIST struct op_list members = { 0 };
	char *close = strchr(text, '}');

	*close = '\0';
	split_outside(text + 1, ',', &members);
	OP_EACH (member, members) {
		OP_AUTO_FREE char *whole = op_format("%s%s", *member, close + 1);

		OP_TRY(op_wrap(parse_event(whole, how), "event '%s'", whole));
	}
	return NULL;
}

static struct op_error *parse_list(const char *list, struct parsing how)
{
	uint32_t groups = 0;
	OP_AUTO_LIST struct op_list items = { 0 };

	if (strlen(list) > LONGEST_LIST)
		return op_fail("an event list may be at most %d bytes long", LONGEST_LIST);
	if (!split_outside(list, ',', &items))
		return op_remedy(op_fail("event '%s': a brace or slash is not closed", list),
				 SYNTAX);
	OP_EACH (item, items) {
		if (item != items.at && isdigit((unsigned char)**item) && strcspn(*item, ":") == 3)
			return op_remedy(op_fail("event '%s': a comma starts the next event", list),
					 "write the count without commas");
		how.group = **item == '{' ? ++groups : 0;
		if (how.group)
			OP_TRY(parse_group(*item, &how));
		else if (**item || item == items.at)
			OP_TRY(op_wrap(parse_event(*item, &how), "event '%s'", *item));
	}
	return NULL;
}

struct op_error *op_events_parse(const char *list, struct op_events *events)
{
	return parse_list(list, (struct parsing){ .events = events });
}

struct op_error *op_events_parse_counted(const char *list, struct op_events *events)
{
	return op_remedy(parse_list(list, (struct parsing){ .events = events, .is_counted = true }),
			 COUNTED_SYNTAX);
}

char *op_event_spec(const struct op_event *event)
{
	OP_AUTO_FREE char *count = event->count ? op_format("%" PRIu64, event->count) : NULL;
	OP_AUTO_FREE char *mask = op_format("%" PRIu64, event->unit_mask);

	return op_format("%s%.*s:%s:%s:%d:%d", event->name, event->precise ? event->precise + 1 : 0,
			 ":ppp", count ? count : "", event->mask_name ? event->mask_name : mask,
			 event->kernel, event->user);
}

void op_event_found(struct op_event *event, const char *proper_name, const char *description)
{
	char *name = op_strdup(proper_name);

	free(event->name);
	free(event->description);
	event->name = name;
	event->description = op_strdup(description);
}

struct op_event op_event_copy(const struct op_event *event)
{
	struct op_event copy = *event;

	copy.name = op_strdup(event->name);
	copy.mask_name = op_strdup(event->mask_name);
	copy.description = op_strdup(event->description);
	copy.scale_unit = op_strdup(event->scale_unit);
	return copy;
}

void op_event_deinit(struct op_event *event)
{
	free(event->name);
	free(event->mask_name);
	free(event->description);
	free(event->scale_unit);
}

void op_events_deinit(struct op_events *events)
{
	OP_EACH (event, *events)
		op_event_deinit(event);
	free(events->at);
	*events = (struct op_events){ 0 };
}
