#include "libcli/setup.h"

#include "libconfig/types.h"
#include "libctl/control.h"
#include "libpmu/events/isolation.h"
#include "libpmu/events/names.h"
#include "libpmu/sampling/prepare.h"
#include "librecord/budget.h"
#include "librecord/unwind/cfi_client.h"
#include "libutil/file.h"

#include <grp.h>
#include <unistd.h>

struct op_limits op_setup_limits(const struct op_config *config)
{
	return (struct op_limits){ .bytes = config->max_bytes,
				   .age_ns = config->retain_ns,
				   .keep_free = config->keep_free,
				   .earns_copies = config->preset == OP_PRESET_SERVICE,
				   .are_defaults = !config->is_given[OP_SET_MAX_SIZE] ||
						   !config->is_given[OP_SET_RETAIN] };
}

static struct op_error *find_readers(const struct op_config *config, struct op_readers *readers)
{
	const char *name = config->read_group;
	const struct group *group = name ? getgrnam(name) : NULL;
	uint64_t gid = group ? group->gr_gid : OP_NOBODY;

	if (name && !group && (!op_parse_u64(name, &gid) || gid >= OP_NOBODY))
		return op_remedy(op_fail("--read-group: there is no group '%s'", name),
				 "give a group's name or number, or none");
	*readers = (struct op_readers){ config->read_user ? (uint32_t)config->read_user : OP_NOBODY,
					(uint32_t)gid };
	return NULL;
}

struct op_error *op_setup_share(struct op_session *session, struct op_readers readers)
{
	OP_TRY(op_session_share(session, readers));
	OP_TRY(op_session_share_file(session, OP_CONFIG_FILE));
	OP_TRY(op_session_share_file(session, OP_LOG_FILE));
	return op_session_share_file(session, OP_CONTROL_SOCKET);
}

/* A flat profile needs the unwinder too, to find the script that is running. */
static enum op_unwinding choose_unwinding(const struct op_setup *setup, bool has_resources)
{
	const struct op_config *config = &setup->config;
	bool has_stacks = setup->recording.header.stack_depth;

	if (!setup->events.len || config->unwind > OP_CHOOSE_BPF ||
	    (!has_stacks && !config->scripts && !has_resources))
		return OP_FROM_COPIES;
	return has_stacks && config->unwind == OP_CHOOSE_BPF ? OP_IN_KERNEL : OP_IN_KERNEL_IF_ABLE;
}

static struct op_error *set_up_stacks(struct op_setup *setup)
{
	struct op_header *header = &setup->recording.header;
	bool by_frame_pointer = setup->config.unwind == OP_CHOOSE_FRAME_POINTERS;
	bool has_resources = false;
	uint64_t depth = setup->config.stack_depth;

	OP_EACH (event, setup->events)
		has_resources |= op_is_resource(event->kind);
	if (!depth && (op_header_has_kind(header, OP_EVENT_WAIT) ||
		       (has_resources && !setup->config.is_given[OP_SET_CALLGRAPH])))
		depth = OP_USUAL_DEPTH;
	header->stack_depth = (uint32_t)depth;
	header->stack_size = setup->sampling.stack_size =
		depth && !by_frame_pointer ? (uint32_t)setup->config.stack_bytes : 0;
	setup->sampling.unwind = !depth		    ? OP_UNWIND_NONE
				 : by_frame_pointer ? OP_UNWIND_FRAME_POINTER
						    : OP_UNWIND_CFI;
	setup->recording.names_scripts = setup->config.scripts;
	setup->recording.unwinding = choose_unwinding(setup, has_resources);
	return header->stack_size ? op_cfi_check_installed() : NULL;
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

/* Adds the event of a resource, unless it is there or there is no room. */
static void add_resource(struct op_setup *setup, const char *name)
{
	OP_EACH (event, setup->events)
		if (!strcmp(event->name, name))
			return;
	if (setup->events.len + setup->config.branches < OP_MOST_EVENTS)
		op_failed(op_events_parse(name, &setup->events));
}

/* The syncs are recorded with the I/O. */
static void add_watched(struct op_setup *setup)
{
	unsigned watched = setup->config.watched;

	OP_EACH (event, setup->events)
		if (op_resource_look_up(event) && event->kind == OP_EVENT_IO)
			watched |= OP_WATCHES_IO;
	if (watched & OP_WATCHES_MEMORY)
		add_resource(setup, "memory");
	if (watched & OP_WATCHES_IO) {
		add_resource(setup, "io");
		add_resource(setup, OP_SYNC_EVENT);
	}
	if (watched & OP_WATCHES_WAITS)
		add_resource(setup, "wait");
}

static struct op_error *set_up_events(struct op_setup *setup, int pid)
{
	const struct op_config *config = &setup->config;
	struct op_header *header = &setup->recording.header;
	struct op_event_use use = { .machine = &header->machine,
				    .frequency = config->frequency,
				    .system_wide = pid < 0,
				    .insists = config->is_given[OP_SET_PRECISE],
				    .avoids_precision = config->stack_depth ||
							config->preset == OP_PRESET_SERVICE,
				    .precise = (unsigned)config->precise,
				    .with_branches = config->branches,
				    .with_data = config->data_addresses };

	OP_EACH (event, config->events)
		OP_PUSH(setup->events, op_event_copy(event));
	add_watched(setup);
	setup->leaves_kernel_out = pid >= 0 && !op_may_sample_kernel();
	OP_EACH (event, setup->events)
		event->kernel &= !setup->leaves_kernel_out || !event->user;
	OP_TRY(op_events_prepare(&setup->events, &use));
	setup->sampling.with_data = use.with_data;
	op_header_set_events(header, &setup->events);
	if (use.with_branches && !op_header_add_branches(header))
		return op_remedy(op_fail("--branches takes the place of an event"),
				 "give one event fewer");
	header->separate = config->separate | (use.with_data ? OP_SEPARATE_DATA : 0);
	OP_EACH (event, setup->events)
		if (event->forces_separation)
			header->separate |=
				OP_SEPARATE_LIB | OP_SEPARATE_CPU |
				(config->separate & OP_SEPARATE_CPU ? 0 : OP_SEPARATE_CPU_FORCED);
	return NULL;
}

/* A CPU that is offline now is skipped or not as it would be if it were online. */
static struct op_error *set_up_cpus(struct op_setup *setup)
{
	const struct op_cpu_choice *choice = &setup->config.cpus;
	struct op_header *header = &setup->recording.header;
	OP_AUTO_FREE struct op_cpus online = { 0 };
	OP_AUTO_FREE struct op_cpus shown = { 0 };

	if (choice->skips_isolated)
		op_cpus_isolated(&setup->skipped);
	for (uint32_t cpu = 0; choice->listed.len && cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
		if (!op_cpus_have(&choice->listed, cpu))
			OP_PUSH(setup->skipped, cpu);
	op_cpus_online(&online);
	OP_EACH (cpu, online)
		if (op_cpus_have(&setup->skipped, *cpu))
			OP_PUSH(shown, *cpu);
	OP_AUTO_FREE char *all = op_cpus_text(&online);

	if (shown.len == online.len)
		return op_remedy(op_fail("--cpus chooses none of the CPUs that are online"),
				 "give some of %s, or all", all);
	setup->sampling.skipped_cpus = setup->skipped.len ? &setup->skipped : NULL;
	header->skipped_cpus = setup->skipped_text = shown.len ? op_cpus_text(&shown) : NULL;
	header->skipped_count = (uint32_t)shown.len;
	return NULL;
}

struct op_error *op_setup_init(struct op_setup *setup, const struct op_settings *settings, int pid)
{
	const struct op_config *config = &setup->config;

	*setup = (struct op_setup){ 0 };
	OP_TRY(op_config_parse(&setup->config, settings));
	setup->limits = op_setup_limits(config);
	setup->sampling = (struct op_sampling){ .events = &setup->events,
						.pid = pid,
						.ring_samples = config->ring_samples,
						.watershed = config->watershed_samples };
	setup->recording = (struct op_recording){
		.only_images = &config->images,
		.vmlinux = config->vmlinux,
		.kernel_range = { config->kernel_range[0], config->kernel_range[1] },
		.window_ns = config->window_ns,
		.resources = { .rate = config->frequency, .names_files = config->command_lines },
	};
	op_machine_describe(&setup->recording.header.machine);
	setup->recording.most_bytes =
		config->max_memory == OP_AUTO_SIZE
			? op_budget_auto_bytes(setup->recording.header.machine.cpu_count)
			: config->max_memory;
	setup->recording.most_cpus =
		config->max_cpu / 100 * setup->recording.header.machine.cpu_count;
	setup->recording.has_budget = setup->config.max_cpu > 0 || setup->recording.most_bytes;
	OP_TRY(find_readers(config, &setup->readers));
	if (config->vmlinux)
		OP_TRY(check_vmlinux(config->vmlinux));
	OP_TRY(set_up_cpus(setup));
	OP_TRY(set_up_events(setup, pid));
	return set_up_stacks(setup);
}

struct op_error *op_setup_init_for_probes(struct op_setup *setup, bool with_stacks,
					  const char *stack_size, int pid)
{
	OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };

	*setup = (struct op_setup){ .sampling = { .events = &setup->events, .pid = pid } };
	op_machine_describe(&setup->recording.header.machine);
	op_settings_set(&settings, OP_SET_CALLGRAPH, with_stacks ? "64" : NULL);
	op_settings_set(&settings, OP_SET_STACK_SIZE, stack_size ? stack_size : "8K");
	OP_TRY(op_config_parse(&setup->config, &settings));
	return set_up_stacks(setup);
}

/* Checks one setting against this machine, with all the others at their defaults. */
static struct op_error *check_alone(const struct op_settings *settings, enum op_setting_id id)
{
	OP_AUTO(op_setup_deinit) struct op_setup setup = { 0 };
	struct op_settings alone = { 0 };

	alone.values[id] = settings->values[id];
	if (id == OP_SET_PRECISE) /* Whether a precise level works depends on the events. */
		alone.values[OP_SET_EVENT] = settings->values[OP_SET_EVENT];
	return op_setup_init(&setup, &alone, -1);
}

struct op_error *op_setup_check_lines(const struct op_settings *settings)
{
	/* If even the defaults fail on this machine, no line is to blame. */
	if (op_failed(check_alone(&(struct op_settings){ 0 }, OP_SET_EVENT)))
		return NULL;
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		if (settings->origins[id])
			OP_TRY(op_wrap(check_alone(settings, id), "%s", settings->origins[id]));
	return NULL;
}

struct op_error *op_setup_load(const char *session_dir, struct op_settings *settings)
{
	if (!op_is_history_dir(session_dir)) {
		OP_AUTO_CLOSE int dir = open(session_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		return dir < 0 ? NULL : op_settings_load(settings, dir);
	}
	OP_TRY(op_settings_load_service(settings));
	return op_setup_check_lines(settings);
}

struct op_error *op_setup_try(struct op_setup *setup, const struct op_notes *notes)
{
	struct op_equipment equipment = { 0 };
	struct op_recording recording = setup->recording;

	recording.notes = notes;
	struct op_error *err = op_equipment_open(&equipment, &setup->sampling, &recording);

	op_equipment_close(&equipment);
	return err;
}

void op_setup_deinit(struct op_setup *setup)
{
	op_events_deinit(&setup->events);
	op_config_deinit(&setup->config);
	free(setup->skipped.at);
	free(setup->skipped_text);
}

char *op_setup_describe_cpus(const struct op_setup *setup)
{
	if (!setup->skipped_text)
		return NULL;
	return op_format(
		"Not sampling CPU %s, %s.", setup->skipped_text,
		setup->config.cpus.skips_isolated
			? "which isolcpus or nohz_full sets apart; cpus=all samples there too"
			: "which the setting cpus leaves out");
}

void op_setup_explain(const struct op_setup *setup, const struct op_notes *notes)
{
	OP_AUTO_FREE char *skipped = op_setup_describe_cpus(setup);

	if (skipped)
		op_note(notes, "%s", skipped);
	OP_EACH (event, setup->events) {
		if (!event->forces_separation)
			continue;
		if (!setup->config.is_given[OP_SET_SEPARATE] ||
		    !(setup->config.separate & OP_SEPARATE_LIB))
			op_note(notes, "Forcing required option --separate=lib with %s",
				event->name);
		if (!(setup->config.separate & OP_SEPARATE_CPU))
			op_note(notes, "Forcing required option --separate=cpu with %s",
				event->name);
		break;
	}
	op_events_explain(&setup->events, notes);
	OP_EACH (event, setup->events)
		if (setup->sampling.with_data && !op_event_gives_data(event) &&
		    !op_is_resource(event->kind))
			op_note(notes,
				"warning: %s gives no data addresses here; page-faults does, and "
				"so do precise memory events such as mem-loads",
				event->name);
	if (setup->leaves_kernel_out)
		op_note(notes, "Time in the kernel is left out: sampling it needs root, or "
			       "kernel.perf_event_paranoid at 1 or less.");
}
