#include "libconfig/types.h"

#include "libdb/disk.h"
#include "libdb/format/model.h"
#include "libpmu/events/event.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#define UNDER_APPLICATION (OP_SEPARATE_LIB | OP_SEPARATE_KERNEL)
#define MONTH_NS (30 * OP_DAY)

static struct op_error *refuse(const char *flag, const char *value)
{
	return op_fail("--%s does not take '%s'", flag, value);
}

struct op_error *op_flag_choice(const char *flag, const char *value, const char *const *choices,
				unsigned *chosen)
{
	OP_AUTO_FREE char *copy = op_strdup(value);
	OP_AUTO_LIST struct op_list all = { 0 };
	const char *trimmed = op_trim(copy);

	for (*chosen = 0; choices[*chosen]; ++*chosen) {
		if (!strcasecmp(trimmed, choices[*chosen]))
			return NULL;
		op_list_add(&all, choices[*chosen]);
	}
	OP_AUTO_FREE char *names = op_list_join(&all, ", ");

	return op_remedy(refuse(flag, value), "give one of: %s", names);
}

struct op_error *op_flag_number(const char *flag, const char *value, uint64_t least, uint64_t most,
				uint64_t *number)
{
	if (op_parse_u64(value, number) && *number >= least && *number <= most)
		return NULL;
	return op_remedy(refuse(flag, value), "give a whole number from %" PRIu64 " to %" PRIu64,
			 least, most);
}

static bool turns_off(const struct op_setting *setting, const char *text)
{
	static const char *const words[] = { "none", "0", "off", "unlimited", "forever" };

	for (size_t i = 0; setting->takes_none && i < OP_LEN(words); i++)
		if (!strcasecmp(text, words[i]))
			return true;
	return false;
}

static struct op_error *parse_number(const struct op_setting *setting, const char *text,
				     void *number)
{
	if (turns_off(setting, text))
		return NULL;
	return op_flag_number(setting->key, text, setting->least, setting->most, number);
}

const struct op_setting_type op_type_number = { .parse = parse_number };

static bool is_in_range(const struct op_setting *setting, const uint64_t *value)
{
	return *value >= setting->least && *value <= setting->most;
}

static struct op_error *parse_size(const struct op_setting *setting, const char *text, void *bytes)
{
	if (turns_off(setting, text) || (op_parse_size(text, bytes) && is_in_range(setting, bytes)))
		return NULL;
	return op_remedy(refuse(setting->key, text), "%s", setting->remedy);
}

static char *format_size(const void *field)
{
	const uint64_t *bytes = field;

	return *bytes ? op_format_size(*bytes) : op_strdup("none");
}

const struct op_setting_type op_type_size = { .parse = parse_size, .format = format_size };

static struct op_error *parse_size_or_auto(const struct op_setting *setting, const char *text,
					   void *bytes)
{
	if (strcasecmp(text, "auto") != 0)
		return parse_size(setting, text, bytes);
	*(uint64_t *)bytes = OP_AUTO_SIZE;
	return NULL;
}

const struct op_setting_type op_type_size_or_auto = { .parse = parse_size_or_auto };

static struct op_error *parse_percent(const struct op_setting *setting, const char *text,
				      void *field)
{
	if (turns_off(setting, text))
		return NULL;
	char *end;
	double percent = strtod(text, &end);

	end += strspn(end, " ");
	if (!(percent >= 0.001 && percent <= 100) || end[*end == '%'])
		return op_remedy(refuse(setting->key, text), "%s", setting->remedy);
	*(double *)field = percent;
	return NULL;
}

static char *format_percent(const void *field)
{
	return *(const double *)field > 0 ? op_format("%g%% of all CPUs", *(const double *)field)
					  : op_strdup("none");
}

const struct op_setting_type op_type_percent = { .parse = parse_percent, .format = format_percent };

static bool parse_share(const char *text, struct op_keep_free *space)
{
	char *end;

	*space = (struct op_keep_free){ strtod(text, &end), UINT64_MAX };
	return isdigit((unsigned char)*text) && !strcmp(end + strspn(end, " "), "%") &&
	       space->percent < 100;
}

static struct op_error *parse_free_space(const struct op_setting *setting, const char *text,
					 void *field)
{
	struct op_keep_free *space = field;

	if (turns_off(setting, text))
		return NULL;
	if (!strcasecmp(text, "auto")) {
		*space = (struct op_keep_free){ 5, 4 * OP_GIB };
		return NULL;
	}
	space->percent = 100;
	/* A bare small number is more likely a slip for a percentage than a count of bytes. */
	if (!(strchr(text, '%') ? parse_share(text, space)
				: op_parse_size(text, &space->most_bytes)) ||
	    space->most_bytes < OP_MIB)
		return op_remedy(refuse(setting->key, text), "%s", setting->remedy);
	if (space->percent <= 0)
		*space = (struct op_keep_free){ 0 };
	return NULL;
}

const struct op_setting_type op_type_free_space = { .parse = parse_free_space };

static struct op_error *parse_duration(const struct op_setting *setting, const char *text,
				       void *span_ns)
{
	const char *capital_m = strchr(text, 'M');

	if (setting->most >= MONTH_NS && capital_m && !isalpha((unsigned char)capital_m[1]))
		return op_remedy(op_fail("--%s=%s is ambiguous", setting->key, text),
				 "write min for minutes, or mo for months");
	if (turns_off(setting, text) || (op_parse_duration(text, setting->bare_unit_ns, span_ns) &&
					 is_in_range(setting, span_ns)))
		return NULL;
	return op_remedy(refuse(setting->key, text), "%s", setting->remedy);
}

static char *format_duration(const void *field)
{
	const uint64_t *span_ns = field;

	return op_strdup(*span_ns ? op_duration_text(*span_ns).text : "none");
}

const struct op_setting_type op_type_duration = { .parse = parse_duration,
						  .format = format_duration };

static struct op_error *parse_choice(const struct op_setting *setting, const char *text,
				     void *chosen)
{
	return op_flag_choice(setting->key, text, setting->choices, chosen);
}

const struct op_setting_type op_type_choice = { .parse = parse_choice };

static struct op_error *parse_switch(const struct op_setting *setting, const char *text,
				     void *is_on)
{
	static const char *const answers[] = { "no",   "yes", "off", "on", "false",
					       "true", "0",   "1",   NULL };
	unsigned answer;

	OP_TRY(op_flag_choice(setting->key, text, answers, &answer));
	*(bool *)is_on = answer % 2;
	return NULL;
}

const struct op_setting_type op_type_switch = { .parse = parse_switch };

static struct op_error *copy_text(const struct op_setting *setting, const char *text, void *copy)
{
	(void)setting;
	*(char **)copy = op_strdup(text);
	return NULL;
}

const struct op_setting_type op_type_name = { .parse = copy_text,
					      .release = op_free_at,
					      .is_free_text = true };

const struct op_setting_type op_type_path = {
	.parse = copy_text, .release = op_free_at, .resolve = op_absolute_path, .is_free_text = true
};

static struct op_error *parse_images(const struct op_setting *setting, const char *text,
				     void *images)
{
	(void)setting;
	if (strcasecmp(text, "all") != 0)
		op_list_split(images, text, ',');
	return NULL;
}

static void release_images(void *images)
{
	op_list_deinit(images);
}

/* Links are resolved too, because the kernel reports the real path of each mapping. */
static char *resolve_images(const char *text)
{
	OP_AUTO_LIST struct op_list given = { 0 };
	struct op_buffer joined = { 0 };

	op_list_split(&given, text, ',');
	OP_EACH (image, given) {
		bool is_path = strchr(*image, '/')
				       ? !strchr("*?", **image)
				       : strcasecmp(*image, "all") != 0 && !access(*image, X_OK);
		OP_AUTO_FREE char *path = is_path ? op_absolute_path(*image) : op_strdup(*image);

		op_put(&joined, ",", image != given.at);
		for (const char *at = path; *at; at++)
			op_put(&joined, *at == ',' ? "\\," : at, *at == ',' ? 2 : 1);
	}
	return op_buffer_text(&joined);
}

const struct op_setting_type op_type_images = { .parse = parse_images,
						.release = release_images,
						.resolve = resolve_images,
						.is_list = true,
						.is_free_text = true };

static struct op_error *parse_events(const struct op_setting *setting, const char *text,
				     void *events)
{
	(void)setting;
	return op_events_parse(text, events);
}

static void release_events(void *events)
{
	op_events_deinit(events);
}

static char *format_events(const void *field)
{
	const struct op_events *events = field;
	OP_AUTO_LIST struct op_list specs = { 0 };

	OP_EACH (event, *events)
		OP_PUSH(specs, op_event_spec(event));
	return op_list_join(&specs, "\n");
}

const struct op_setting_type op_type_events = {
	.parse = parse_events, .release = release_events, .format = format_events, .is_list = true
};

static struct op_error *parse_separate(const struct op_setting *setting, const char *text,
				       void *field)
{
	static const char *const words[] = { "none",   "lib", "library", "kernel",
					     "thread", "cpu", "all",	 NULL };
	static const unsigned flags[] = { 0,
					  OP_SEPARATE_LIB,
					  OP_SEPARATE_LIB,
					  UNDER_APPLICATION,
					  OP_SEPARATE_THREAD,
					  OP_SEPARATE_CPU,
					  UNDER_APPLICATION | OP_SEPARATE_THREAD |
						  OP_SEPARATE_CPU };
	OP_AUTO_LIST struct op_list list = { 0 };
	unsigned *separate = field, chosen;
	bool has_none = false;

	op_list_split(&list, text, ',');
	if (!list.len)
		op_list_add(&list, "");
	OP_EACH (word, list) {
		OP_TRY(op_flag_choice(setting->key, *word, words, &chosen));
		*separate |= flags[chosen];
		has_none |= !chosen;
	}
	/* "cpu" and "thread" say nothing about libraries and the kernel, which keep the default. */
	if (!has_none && !(*separate & UNDER_APPLICATION))
		*separate |= UNDER_APPLICATION;
	return NULL;
}

static char *format_separate(const void *field)
{
	static const char *const words[] = { "library", "kernel", "thread", "cpu" };
	OP_AUTO_LIST struct op_list list = { 0 };
	const unsigned *separate = field;

	for (size_t i = 0; i < OP_LEN(words); i++)
		if (*separate >> i & 1)
			op_list_add(&list, words[i]);
	return list.len ? op_list_join(&list, " ") : op_strdup("none");
}

const struct op_setting_type op_type_separate = { .parse = parse_separate,
						  .format = format_separate,
						  .is_list = true };

static struct op_error *parse_choices(const struct op_setting *setting, const char *text,
				      void *field)
{
	OP_AUTO_LIST struct op_list list = { 0 };
	unsigned chosen;

	op_list_split(&list, text, ',');
	if (!list.len)
		op_list_add(&list, "");
	OP_EACH (word, list) {
		OP_TRY(op_flag_choice(setting->key, *word, setting->choices, &chosen));
		*(unsigned *)field |= 1U << chosen >> 1;
	}
	return NULL;
}

const struct op_setting_type op_type_choices = { .parse = parse_choices, .is_list = true };

static struct op_error *parse_address_range(const struct op_setting *setting, const char *text,
					    void *field)
{
	OP_AUTO_LIST struct op_list ends = { 0 };
	uint64_t *range = field;
	bool parsed = true;

	op_list_split(&ends, text, ',');
	for (size_t i = 0; i < 2 && ends.len == 2; i++) {
		OP_AUTO_FREE char *hex =
			op_format("%s%s", strncasecmp(ends.at[i], "0x", 2) ? "0x" : "", ends.at[i]);

		parsed &= op_parse_u64(hex, &range[i]);
	}
	if (parsed && range[0] < range[1])
		return NULL;
	return op_remedy(refuse(setting->key, text), "give START,END in hex, with START the lower");
}

const struct op_setting_type op_type_address_range = { .parse = parse_address_range };

static struct op_error *parse_cpus(const struct op_setting *setting, const char *text, void *field)
{
	struct op_cpu_choice *choice = field;
	OP_AUTO_FREE struct op_buffer list = { 0 };

	choice->skips_isolated = !strcasecmp(text, "auto");
	if (choice->skips_isolated || !strcasecmp(text, "all"))
		return NULL;
	/* Spaces separate CPUs too, as in systemd's settings, unless they are beside a dash. */
	for (const char *at = text; *at; at++)
		if (!isblank((unsigned char)*at))
			op_put(&list, at, 1);
		else if (list.len && isdigit(list.at[list.len - 1]) &&
			 isdigit((unsigned char)at[1]))
			op_put(&list, ",", 1);
	if (!op_cpus_parse(op_buffer_text(&list), &choice->listed))
		return op_remedy(refuse(setting->key, text),
				 "give CPUs such as 0-3,8; all; or auto, for all but the isolated");
	op_cpus_sort(&choice->listed);
	return NULL;
}

static void release_cpus(void *field)
{
	free(((struct op_cpu_choice *)field)->listed.at);
}

const struct op_setting_type op_type_cpus = { .parse = parse_cpus, .release = release_cpus };
