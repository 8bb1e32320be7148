#include "libcli/setup.h"

#include "libcli/cli.h"
#include "libctl/control.h"
#include "librecord/unwind/rules.h"
#include "libutil/file.h"

#include "libpmu/sampling/prepare.h"
#include "libutil/when.h"

#include <ctype.h>
#include <grp.h>
#include <strings.h>

#define UNDER_APPLICATION (OP_SEPARATE_LIB | OP_SEPARATE_KERNEL)
#define MOST_BUFFER_SAMPLES (16 * OP_MIB)
#define LEAST_STACK_SIZE 64

struct op_error *op_separate_parse(const char *text, unsigned *separate)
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
	bool has_none = false;
	unsigned chosen;

	*separate = 0;
	op_list_split(&list, text ? text : "", ',');
	if (text && !list.len)
		op_list_add(&list, "");
	OP_EACH (word, list) {
		OP_TRY(op_cli_choose("separate", *word, words, &chosen));
		*separate |= flags[chosen];
		has_none |= !chosen;
	}
	/* Asking for CPUs or threads alone says nothing about libraries, so those stay as they
	 * were. */
	if (!has_none && !(*separate & UNDER_APPLICATION))
		*separate |= UNDER_APPLICATION;
	return NULL;
}

char *op_separate_text(unsigned separate)
{
	static const char *const words[] = { "library", "kernel", "thread", "cpu" };
	OP_AUTO_LIST struct op_list list = { 0 };

	for (size_t i = 0; i < OP_LEN(words); i++)
		if (separate >> i & 1)
			op_list_add(&list, words[i]);
	return list.len ? op_list_join(&list, " ") : op_strdup("none");
}

struct op_error *op_check_topics(char **values)
{
	static const char *const topics[] = { "all",   "debug",	 "record",  "convert", "misc",
					      "sfile", "arcs",	 "samples", "module",  "ext",
					      "bfd",   "level1", "stats",   "xml",     NULL };
	OP_AUTO_LIST struct op_list list = { 0 };
	unsigned chosen;

	op_split_values(values, &list);
	OP_EACH (topic, list)
		OP_TRY(op_cli_choose("verbose", *topic, topics, &chosen));
	return NULL;
}

static struct op_error *number_of(const struct op_settings *settings, enum op_setting setting,
				  uint64_t least, uint64_t most, uint64_t *number)
{
	*number = 0;
	return settings->values[setting]
		       ? op_cli_number(op_setting_key(setting), settings->values[setting], least,
				       most, number)
		       : NULL;
}

static bool says_none(const char *text)
{
	static const char *const words[] = { "none", "0", "off", "unlimited", "forever" };

	for (size_t i = 0; text && i < OP_LEN(words); i++)
		if (!strcasecmp(text, words[i]))
			return true;
	return false;
}

struct op_error *op_setup_limits(const struct op_settings *settings, struct op_limits *limits)
{
	const char *size = settings->values[OP_SET_MAX_SIZE],
		   *age = settings->values[OP_SET_RETAIN];

	*limits = (struct op_limits){ says_none(size) ? 0 : OP_DEFAULT_MOST_BYTES,
				      says_none(age) ? 0 : OP_DEFAULT_MOST_AGE_NS, !size || !age };
	if (age && strchr(age, 'M') && !isalpha((unsigned char)strchr(age, 'M')[1]))
		return op_remedy(op_fail("--retain=%s is ambiguous", age),
				 "write min for minutes, or mo for months");
	if (size && limits->bytes &&
	    (!op_parse_size(size, &limits->bytes) || limits->bytes < OP_MIB ||
	     limits->bytes > OP_MIB * OP_GIB))
		return op_remedy(op_fail("--max-size does not take '%s'", size),
				 "give a size of 1M or more, such as 500M or 2G; or none");
	if (age && limits->age_ns &&
	    (!op_parse_duration(age, OP_DAY, &limits->age_ns) || limits->age_ns < OP_SECOND))
		return op_remedy(op_fail("--retain does not take '%s'", age),
				 "give a length of time, such as 14d or 12h; or none");
	return NULL;
}

static struct op_error *parse_window(const char *text, uint64_t *window_ns)
{
	if (!text || (op_parse_duration(text, OP_SECOND, window_ns) && *window_ns >= OP_SECOND &&
		      *window_ns <= OP_HOUR))
		return NULL;
	return op_remedy(op_fail("--window does not take '%s'", text), "give 1 to 3600 seconds");
}

static struct op_error *readers_of(const struct op_settings *settings, struct op_readers *readers)
{
	const char *name = settings->values[OP_SET_READ_GROUP];
	const struct group *group = name ? getgrnam(name) : NULL;
	uint64_t uid, gid = group ? group->gr_gid : OP_NOBODY;

	OP_TRY(number_of(settings, OP_SET_READ_USER, 0, OP_NOBODY - 1, &uid));
	if (name && !group && (!op_parse_u64(name, &gid) || gid >= OP_NOBODY))
		return op_remedy(op_fail("--read-group: there is no group '%s'", name),
				 "give a group's name or number, or none");
	*readers = (struct op_readers){ uid ? (uint32_t)uid : OP_NOBODY, (uint32_t)gid };
	return NULL;
}

struct op_error *op_setup_share(struct op_session *session, struct op_readers readers)
{
	OP_TRY(op_session_share(session, readers));
	OP_TRY(op_session_share_file(session, OP_CONFIG_FILE));
	OP_TRY(op_session_share_file(session, OP_LOG_FILE));
	return op_session_share_file(session, OP_CONTROL_SOCKET);
}

static struct op_error *set_up_stacks(struct op_setup *setup, const struct op_settings *settings)
{
	static const char *const methods[] = { "dwarf", "fp", NULL };
	const char *size_text = settings->values[OP_SET_STACK_SIZE],
		   *method = settings->values[OP_SET_UNWIND];
	struct op_header *header = &setup->recording.header;
	uint64_t depth = 0, size = OP_DEFAULT_STACK_SIZE;
	unsigned by_frame_pointer;

	if (!says_none(settings->values[OP_SET_CALLGRAPH]))
		OP_TRY(number_of(settings, OP_SET_CALLGRAPH, 0, OP_MOST_DEPTH, &depth));
	if (!depth && header->separate & OP_SEPARATE_WAITS)
		depth = OP_USUAL_DEPTH;
	OP_TRY(op_cli_choose("unwind", method ? method : "dwarf", methods, &by_frame_pointer));
	if (size_text && (!op_parse_size(size_text, &size) || size < LEAST_STACK_SIZE ||
			  size > OP_MOST_STACK_SIZE))
		return op_remedy(op_fail("--stack-size does not take '%s'", size_text),
				 "give from %d bytes to 64K, which is the kernel's limit",
				 LEAST_STACK_SIZE);
	header->stack_depth = (uint32_t)depth;
	header->stack_size = setup->sampling.stack_size =
		depth && !by_frame_pointer ? (uint32_t)size : 0;
	setup->sampling.unwind = !depth		    ? OP_UNWIND_NONE
				 : by_frame_pointer ? OP_UNWIND_FRAME_POINTER
						    : OP_UNWIND_CFI;
	return header->stack_size ? op_rules_check_helper() : NULL;
}

static struct op_error *check_vmlinux(const char *path)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	struct op_build_id running;
	struct op_elf elf;
	struct op_error *err = fd < 0 ? op_fail_errno("cannot open it") : op_elf_read(fd, &elf);

	op_running_kernel_build_id(&running);
	if (!err && running.size && !op_build_id_matches(&running, &elf.build_id))
		err = op_fail("its build ID is not the running kernel's");
	return op_remedy(op_wrap(err, "--vmlinux=%s", path),
			 "give this kernel's uncompressed ELF image, or use --no-vmlinux: kernel "
			 "functions are named without one");
}

static struct op_error *parse_kernel_range(const char *text, uint64_t range[2])
{
	OP_AUTO_LIST struct op_list ends = { 0 };
	bool parsed = true;

	op_list_split(&ends, text, ',');
	for (size_t i = 0; i < 2 && ends.len == 2; i++) {
		OP_AUTO_FREE char *hex =
			op_format("%s%s", strncasecmp(ends.at[i], "0x", 2) ? "0x" : "", ends.at[i]);

		parsed &= op_parse_u64(hex, &range[i]);
	}
	if (parsed && range[0] < range[1])
		return NULL;
	return op_remedy(op_fail("--kernel-range does not take '%s'", text),
			 "give START,END in hex, with START the lower");
}

static struct op_error *switch_of(const struct op_settings *settings, enum op_setting setting,
				  bool *is_on)
{
	static const char *const answers[] = { "no",   "yes", "off", "on", "false",
					       "true", "0",   "1",   NULL };
	unsigned answer;

	OP_TRY(op_cli_choose(op_setting_key(setting),
			     settings->values[setting] ? settings->values[setting] : "no", answers,
			     &answer));
	*is_on = answer % 2;
	return NULL;
}

static struct op_error *set_up_precision(struct op_event_use *use,
					 const struct op_settings *settings)
{
	uint64_t level;

	OP_TRY(number_of(settings, OP_SET_PRECISE, 0, 3, &level));
	use->insists = settings->values[OP_SET_PRECISE];
	use->precise = (unsigned)level;
	OP_TRY(switch_of(settings, OP_SET_BRANCHES, &use->with_branches));
	return switch_of(settings, OP_SET_DATA_ADDRESSES, &use->with_data);
}

static struct op_error *set_up_events(struct op_setup *setup, const struct op_settings *settings,
				      int pid)
{
	struct op_header *header = &setup->recording.header;
	struct op_event_use use = { .machine = &header->machine, .system_wide = pid < 0 };
	const char *list = settings->values[OP_SET_EVENT];

	OP_TRY(number_of(settings, OP_SET_FREQUENCY, 1, UINT32_MAX, &use.frequency));
	OP_TRY(op_events_parse(list ? list : "default", &setup->events));
	setup->leaves_kernel_out = pid >= 0 && !op_may_sample_kernel();
	OP_EACH (event, setup->events)
		event->kernel &= !setup->leaves_kernel_out || !event->user;
	OP_TRY(set_up_precision(&use, settings));
	OP_TRY(op_events_prepare(&setup->events, &use));
	setup->sampling.with_data = use.with_data;
	op_header_set_events(header, &setup->events);
	if (use.with_branches && !op_header_add_branches(header))
		return op_remedy(op_fail("--branches takes the place of an event"),
				 "give one event fewer");
	OP_TRY(op_separate_parse(settings->values[OP_SET_SEPARATE], &setup->chosen_separate));
	header->separate = setup->chosen_separate | (use.with_data ? OP_SEPARATE_DATA : 0);
	OP_EACH (event, setup->events)
		header->separate |= event->kind == OP_EVENT_WAIT ? OP_SEPARATE_WAITS : 0;
	OP_EACH (event, setup->events)
		if (event->forces_separation)
			header->separate |=
				OP_SEPARATE_LIB | OP_SEPARATE_CPU |
				(setup->chosen_separate & OP_SEPARATE_CPU ? 0
									  : OP_SEPARATE_CPU_FORCED);
	setup->names_lib =
		settings->values[OP_SET_SEPARATE] && setup->chosen_separate & OP_SEPARATE_LIB;
	return NULL;
}

struct op_error *op_setup_init(struct op_setup *setup, const struct op_settings *settings, int pid)
{
	char *const *values = settings->values;

	*setup = (struct op_setup){ .sampling = { .events = &setup->events, .pid = pid },
				    .recording = { .only_images = &setup->only_images,
						   .vmlinux = values[OP_SET_VMLINUX] } };
	op_machine_describe(&setup->recording.header.machine);
	OP_TRY(readers_of(settings, &setup->readers));
	OP_TRY(op_setup_limits(settings, &setup->limits));
	OP_TRY(parse_window(values[OP_SET_WINDOW], &setup->recording.window_ns));
	OP_TRY(number_of(settings, OP_SET_BUFFER_SIZE, 0, MOST_BUFFER_SAMPLES,
			 &setup->queue_samples));
	OP_TRY(number_of(settings, OP_SET_CPU_BUFFER_SIZE, 0, MOST_BUFFER_SAMPLES,
			 &setup->sampling.ring_samples));
	OP_TRY(number_of(settings, OP_SET_BUFFER_WATERSHED, 0, MOST_BUFFER_SAMPLES,
			 &setup->sampling.watershed));
	if (values[OP_SET_VMLINUX])
		OP_TRY(check_vmlinux(values[OP_SET_VMLINUX]));
	if (values[OP_SET_KERNEL_RANGE])
		OP_TRY(parse_kernel_range(values[OP_SET_KERNEL_RANGE],
					  setup->recording.kernel_range));
	if (values[OP_SET_IMAGE] && strcasecmp(values[OP_SET_IMAGE], "all") != 0)
		op_list_split(&setup->only_images, values[OP_SET_IMAGE], ',');
	OP_TRY(set_up_events(setup, settings, pid));
	return set_up_stacks(setup, settings);
}

struct op_error *op_setup_init_for_probes(struct op_setup *setup, bool with_stacks,
					  const char *stack_size, int pid)
{
	struct op_settings settings = { 0 };

	*setup = (struct op_setup){ .sampling = { .events = &setup->events, .pid = pid } };
	op_machine_describe(&setup->recording.header.machine);
	settings.values[OP_SET_CALLGRAPH] = with_stacks ? "64" : NULL;
	settings.values[OP_SET_STACK_SIZE] = stack_size ? (char *)stack_size : "8K";
	return set_up_stacks(setup, &settings);
}

static struct op_error *check_alone(const struct op_settings *settings, enum op_setting setting)
{
	OP_AUTO(op_setup_deinit) struct op_setup setup = { 0 };
	struct op_settings alone = { 0 };

	alone.values[setting] = settings->values[setting];
	if (setting == OP_SET_PRECISE) /* it means nothing without the events */
		alone.values[OP_SET_EVENT] = settings->values[OP_SET_EVENT];
	return op_setup_init(&setup, &alone, -1);
}

struct op_error *op_setup_load(const char *session_dir, struct op_settings *settings)
{
	if (!op_is_history_dir(session_dir)) {
		OP_AUTO_CLOSE int dir = open(session_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		return dir < 0 ? NULL : op_settings_load(settings, dir);
	}
	OP_TRY(op_settings_load_service(settings, OP_SERVICE_CONFIG));
	if (op_failed(check_alone(&(struct op_settings){ 0 }, OP_SET_EVENT)))
		return NULL; /* no line is to blame for that */
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++)
		if (settings->lines[i])
			OP_TRY(op_wrap(check_alone(settings, i), OP_SERVICE_CONFIG ": line %u",
				       settings->lines[i]));
	return NULL;
}

void op_setup_deinit(struct op_setup *setup)
{
	op_events_deinit(&setup->events);
	op_list_deinit(&setup->only_images);
}

void op_setup_explain(const struct op_setup *setup, const struct op_notes *notes)
{
	OP_EACH (event, setup->events) {
		if (!event->forces_separation)
			continue;
		if (!setup->names_lib)
			op_note(notes, "Forcing required option --separate=lib with %s",
				event->name);
		if (!(setup->chosen_separate & OP_SEPARATE_CPU))
			op_note(notes, "Forcing required option --separate=cpu with %s",
				event->name);
		break;
	}
	op_events_explain(&setup->events, notes);
	OP_EACH (event, setup->events)
		if (setup->sampling.with_data && !op_event_gives_data(event))
			op_note(notes,
				"warning: %s gives no data addresses here; page-faults does, and "
				"so do precise memory events such as mem-loads",
				event->name);
	if (setup->leaves_kernel_out)
		op_note(notes, "Time in the kernel is left out: sampling it needs root, or "
			       "kernel.perf_event_paranoid at 1 or less.");
}
