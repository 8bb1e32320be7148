#include "libpmu/sampling/sampler.h"

#include "libpmu/events/isolation.h"
#include "libpmu/sampling/plan.h"
#include "libpmu/sampling/prepare.h"
#include "libutil/file.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MOST_SHRINKS 10
/* The raw code of Intel's event mem-loads-aux. */
#define MEM_LOADS_AUX 0x8203

struct tasks {
	int *at;
	size_t len, cap;
};

static void close_channel(struct op_channel *channel)
{
	op_ring_unmap(&channel->ring);
	OP_EACH (fd, channel->fds)
		close(*fd);
	OP_EACH (fd, channel->helper_fds)
		close(*fd);
	channel->fds.len = channel->helper_fds.len = 0;
	channel->lost_in_records = channel->lost_reported = 0;
	channel->checked_head = channel->checked_enabled_ns = 0;
}

/* From Sapphire Rapids on, loads can be sampled only in a group that mem-loads-aux leads. */
static int open_behind_aux(struct op_channel *channel, struct perf_event_attr *attr, int task)
{
	struct perf_event_attr aux = { .type = attr->type,
				       .config = MEM_LOADS_AUX,
				       .inherit = attr->inherit,
				       .exclude_kernel = attr->exclude_kernel,
				       .exclude_hv = attr->exclude_hv,
				       .use_clockid = 1,
				       .clockid = attr->clockid };
	int leader = op_perf_event_open(&aux, task, (int)channel->stream.cpu);

	if (leader < 0)
		return -1;
	OP_PUSH(channel->helper_fds, leader);
	return op_perf_event_open_in(attr, task, (int)channel->stream.cpu, leader);
}

/* Gives `fd` to the channel. The first descriptor gets the ring, and later ones write to it too. */
static struct op_error *join_ring(const struct op_sampler *sampler, struct op_channel *channel,
				  int fd, uint64_t size, struct op_layout layout)
{
	OP_PUSH(channel->fds, fd);
	if (channel->fds.len > 1)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, *channel->fds.at)
			       ? op_fail_errno("cannot share a ring between threads")
			       : NULL;
	channel->stream.first = layout;
	if (!op_ring_map(&channel->ring, fd, size)) {
		struct op_error *err =
			op_fail_errno("cannot map a ring of %" PRIu64 " KB", size / OP_KIB);

		err->errnum = ENOMEM;
		return op_remedy(err, "raise the limit on locked memory (ulimit -l) or "
				      "kernel.perf_event_mlock_kb, or end other profilers");
	}
	if (epoll_ctl(channel->use == OP_FOR_SIDE_BAND ? sampler->side_band_poll
						       : sampler->sample_poll,
		      EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }))
		return op_fail_errno("cannot watch a ring");
	return NULL;
}

static bool add_attachments(const struct op_attacher *attacher, struct op_channel *channel, int fd)
{
	uint32_t event = channel->stream.first.event, cpu = channel->stream.cpu;
	struct perf_event_attr attr = op_attachment_attr();

	if (channel->fds.len == 1) {
		int output = op_perf_event_open(&attr, -1, (int)cpu);

		if (output < 0)
			return false;
		OP_PUSH(channel->helper_fds, output);
		if (ioctl(output, PERF_EVENT_IOC_SET_OUTPUT, fd) ||
		    ioctl(output, PERF_EVENT_IOC_ID, &channel->attachment_id) ||
		    !attacher->attach(attacher->context, event, cpu, output, true))
			return false;
	}
	return attacher->attach(attacher->context, event, cpu, fd, false);
}

static struct op_error *open_event(struct op_sampler *sampler, struct op_channel *channel, int task)
{
	const struct op_event *event =
		channel->use == OP_FOR_SIDE_BAND
			? NULL
			: &sampler->how.events->at[channel->stream.first.event];
	struct perf_event_attr attr = op_event_attr(sampler, event);
	uint64_t size = op_size_ring(sampler, event, channel, &attr);

	if (!op_aim_at_cpu(&sampler->topology, &attr, channel->stream.cpu))
		return NULL;
	int fd = op_perf_event_open(&attr, task, (int)channel->stream.cpu);

	if (fd < 0 && errno == ENODATA)
		fd = open_behind_aux(channel, &attr, task);
	if (fd < 0 && errno == ESRCH) /* The thread has just ended. */
		return NULL;
	if (fd < 0)
		return op_explain_open_failure(event ? event->name : "dummy", task < 0, "sample");
	struct op_layout layout = op_layout_of(&attr, channel->stream.first.event);

	layout.has_attachments = op_has_attachments(&sampler->how, event);
	OP_TRY(join_ring(sampler, channel, fd, size, layout));
	if (layout.has_attachments && !add_attachments(&sampler->how.attacher, channel, fd))
		return op_remedy(op_fail_errno("cannot attach the BPF unwinder to %s", event->name),
				 "give --unwind=dwarf");
	if (event && event->kind == OP_EVENT_WAIT &&
	    !op_run_open_hook(&sampler->how.off_cpu_hook, fd, channel->stream.cpu))
		return op_fail_errno("cannot attach the BPF filter");
	return NULL;
}

static struct op_error *open_probe(struct op_sampler *sampler, struct op_channel *channel,
				   const struct op_probe *probe, int task)
{
	const struct op_probes *probes = sampler->how.probes;
	struct op_layout *layout = &sampler->probe_layouts[probe - probes->at];
	struct perf_event_attr attr = op_probe_attr(sampler, probe);
	uint64_t size = op_size_probe_ring(sampler, channel, &attr), id;
	int fd = op_perf_event_open(&attr, task, (int)channel->stream.cpu);

	if (fd < 0 && errno == ESRCH)
		return NULL;
	if (fd < 0 && probe->path && errno != EMFILE)
		return op_remedy(op_fail_errno("cannot put a probe on %s", probe->name),
				 "run as root; if the kernel cannot step over its first "
				 "instruction, choose a caller");
	if (fd < 0)
		return op_explain_open_failure(probe->name, task < 0, "trace");
	OP_TRY(join_ring(sampler, channel, fd, size, *layout));
	if (ioctl(fd, PERF_EVENT_IOC_ID, &id) || !op_probe_attach(probe, fd, channel->stream.cpu))
		return op_fail_errno("cannot set %s up", probe->name);

	op_map_put(&channel->stream.layout_by_id, id, layout);
	return NULL;
}

/*
 * Opens a hook-only probe. One disabled descriptor is enough, because a tracepoint runs a program
 * that is attached to it on every CPU and for every task.
 */
static struct op_error *open_for_hook(struct op_channel *channel, const struct op_probe *probe)
{
	struct perf_event_attr attr = probe->attr;

	attr.disabled = 1;
	int fd = op_perf_event_open(&attr, 0, -1);

	if (fd >= 0)
		OP_PUSH(channel->helper_fds, fd);
	return fd >= 0 && op_probe_attach(probe, fd, 0)
		       ? NULL
		       : op_explain_open_failure(probe->name, false, "trace");
}

static bool is_for(const struct op_channel *channel, const struct op_probe *probe)
{
	return channel->use == (probe->with_stack ? OP_FOR_STACK_PROBES : OP_FOR_PROBES);
}

/*
 * Opens the channel's events for one thread. A `task` of -1 opens those that are CPU-wide: all of
 * them in a system-wide recording, and otherwise only some probes.
 */
static struct op_error *open_channel(struct op_sampler *sampler, struct op_channel *channel,
				     int task)
{
	if (op_skips_cpu(&sampler->how, channel->stream.cpu))
		channel->generation = op_cpu_generation(channel->stream.cpu);
	if (channel->use < OP_FOR_PROBES)
		return (task < 0) == (sampler->how.pid < 0) ? open_event(sampler, channel, task)
							    : NULL;
	OP_EACH (probe, *sampler->how.probes)
		if (!probe->is_hook_only && is_for(channel, probe) &&
		    (task < 0) == (probe->is_cpu_wide || sampler->how.pid < 0))
			OP_TRY(open_probe(sampler, channel, probe, task));
	return NULL;
}

static void add_channel(struct op_sampler *sampler, enum op_channel_use use, uint32_t event,
			uint32_t cpu)
{
	struct op_channel *channel = OP_NEW(struct op_channel);

	channel->use = use;
	channel->stream = (struct op_stream){ .first.event = event, .cpu = cpu };
	OP_PUSH(sampler->channels, channel);
}

static void add_channels(struct op_sampler *sampler, uint32_t cpu)
{
	OP_EACH (channel, sampler->channels)
		if ((*channel)->stream.cpu == cpu)
			return;
	add_channel(sampler, OP_FOR_SIDE_BAND, 0, cpu);
	for (uint32_t i = 0; i < sampler->how.events->len; i++)
		if (sampler->how.events->at[i].kind == OP_EVENT_WAIT ||
		    (!op_is_resource(sampler->how.events->at[i].kind) &&
		     !op_skips_cpu(&sampler->how, cpu)))
			add_channel(sampler, OP_FOR_SAMPLES, i, cpu);
	for (enum op_channel_use use = OP_FOR_PROBES;
	     sampler->how.probes && use <= OP_FOR_STACK_PROBES; use++) {
		bool is_needed = false;

		OP_EACH (probe, *sampler->how.probes)
			is_needed |= is_for(&(struct op_channel){ .use = use }, probe);
		if (is_needed)
			add_channel(sampler, use, 0, cpu);
	}
}

static void make_probe_layouts(struct op_sampler *sampler)
{
	const struct op_probes *probes = sampler->how.probes;

	sampler->probe_layouts = op_alloc(probes ? probes->len : 0, sizeof *sampler->probe_layouts);
	for (size_t i = 0; probes && i < probes->len; i++) {
		struct perf_event_attr attr = op_probe_attr(sampler, &probes->at[i]);

		sampler->probe_layouts[i] = op_layout_of(&attr, 0);
		sampler->probe_layouts[i].probe = &probes->at[i];
	}
}

/*
 * Adds a process's threads. They are listed only once: a
 * thread that starts later inherits its creator's events, and opening it too would count it twice.
 */
static void list_tasks(int pid, struct tasks *tasks)
{
	OP_AUTO_FREE char *path = op_format("/proc/%d/task", pid);
	OP_AUTO_LIST struct op_list names = { 0 };

	if (pid >= 0)
		op_failed(op_list_dir(AT_FDCWD, path, &names));
	OP_EACH (name, names)
		OP_PUSH(*tasks, (int)strtol(*name, NULL, 10));
}

static struct op_error *open_all(struct op_sampler *sampler)
{
	OP_AUTO_FREE struct tasks tasks = { 0 };

	OP_PUSH(tasks, -1); /* It stands for the CPU-wide events. */
	list_tasks(sampler->how.pid, &tasks);
	for (size_t i = 1; i < sampler->how.pids.len; i++)
		list_tasks(sampler->how.pids.at[i], &tasks);
	OP_EACH (task, tasks)
		OP_EACH (channel, sampler->channels)
			OP_TRY(open_channel(sampler, *channel, *task));
	if (!sampler->channels.len || !sampler->channels.at[0]->fds.len)
		return op_remedy(op_fail("there is no process %d", sampler->how.pid),
				 "give the ID of a running process");
	for (size_t i = 0; sampler->how.probes && i < sampler->how.probes->len; i++)
		if (sampler->how.probes->at[i].is_hook_only)
			OP_TRY(open_for_hook(sampler->channels.at[0], &sampler->how.probes->at[i]));
	return NULL;
}

static bool kernel_accepts(uint64_t sample_type, uint64_t read_format)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = sample_type,
					.read_format = read_format,
					.disabled = 1,
					.exclude_kernel = 1,
					.exclude_hv = 1 };
	OP_AUTO_CLOSE int fd = op_perf_event_open(&attr, 0, -1);

	return fd >= 0;
}

/*
 * A sample's cgroup is that of the perf_event controller. If the controller is on a cgroup v1
 * hierarchy, its cgroups are not systemd's units, and are of no use.
 */
static bool samples_can_name_cgroups(void)
{
	OP_AUTO_FREE char *own = op_read_text("/proc/self/cgroup");

	return own && !strstr(own, "perf_event") &&
	       (op_starts_with(own, "0::") || strstr(own, "\n0::")) &&
	       kernel_accepts(OP_SAMPLE_CGROUP, 0);
}

/* Returns the size that all the rings would have. Each has one more page, for its header. */
static uint64_t planned_ring_bytes(const struct op_sampler *sampler)
{
	uint64_t bytes = 0;

	OP_EACH (each, sampler->channels) {
		struct op_channel *channel = *each;
		const struct op_event *event =
			channel->use == OP_FOR_SAMPLES
				? &sampler->how.events->at[channel->stream.first.event]
				: NULL;
		struct perf_event_attr attr = op_event_attr(sampler, event);

		bytes += (uint64_t)getpagesize() +
			 (channel->use < OP_FOR_PROBES
				  ? op_size_ring(sampler, event, channel, &attr)
				  : op_size_probe_ring(sampler, channel, &attr));
	}
	return bytes;
}

static void fit_rings(struct op_sampler *sampler)
{
	while (sampler->how.most_ring_bytes && sampler->shrink < MOST_SHRINKS &&
	       planned_ring_bytes(sampler) > sampler->how.most_ring_bytes)
		sampler->shrink++;
	sampler->planned_shrink = sampler->shrink;
}

struct op_error *op_sampler_open(const struct op_sampling *how, struct op_sampler **out)
{
	struct op_sampler *sampler = OP_NEW(struct op_sampler);
	OP_AUTO_FREE struct op_cpus cpus = { 0 };

	sampler->how = *how;
	op_topology_read(&sampler->topology);
	sampler->sample_poll = epoll_create1(EPOLL_CLOEXEC);
	sampler->side_band_poll = epoll_create1(EPOLL_CLOEXEC);
	sampler->with_cgroups = samples_can_name_cgroups();
	sampler->with_lost_count = kernel_accepts(0, OP_FORMAT_LOST);
	make_probe_layouts(sampler);
	op_cpus_online(&cpus);
	OP_EACH (cpu, cpus)
		add_channels(sampler, *cpu);
	fit_rings(sampler);
	struct op_error *err;

	while ((err = open_all(sampler)) && err->errnum == ENOMEM &&
	       sampler->shrink < MOST_SHRINKS) {
		op_error_free(err);
		OP_EACH (channel, sampler->channels)
			close_channel(*channel);
		sampler->shrink++;
	}
	if (err)
		op_sampler_close(sampler);
	*out = err ? NULL : sampler;
	return err;
}

static void enable_channel(const struct op_channel *channel, bool on)
{
	OP_EACH (fd, channel->fds)
		ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static void set_rate(const struct op_sampler *sampler, const struct op_channel *channel)
{
	if (channel->use != OP_FOR_SAMPLES)
		return;
	const struct op_event *event = &sampler->how.events->at[channel->stream.first.event];
	uint64_t value = event->attr.freq
				 ? OP_MAX(event->attr.sample_freq >> sampler->rate_halvings, 1)
				 : event->attr.sample_period << sampler->rate_halvings;

	/*
	 * A new period makes a software counter overflow at its very next event, and that sample
	 * would count as a whole period. So counted events keep their period.
	 */
	if (event->kind == OP_EVENT_CPU)
		OP_EACH (fd, channel->fds)
			ioctl(*fd, PERF_EVENT_IOC_PERIOD, &value);
}

void op_sampler_lower_rate(struct op_sampler *sampler, unsigned halvings)
{
	if (halvings == sampler->rate_halvings)
		return;
	sampler->rate_halvings = halvings;
	OP_EACH (channel, sampler->channels)
		set_rate(sampler, *channel);
}

uint64_t op_sampler_ring_bytes(const struct op_sampler *sampler)
{
	uint64_t bytes = 0;

	OP_EACH (channel, sampler->channels)
		if ((*channel)->ring.control)
			bytes += (*channel)->ring.size + (uint64_t)getpagesize();
	return bytes;
}

void op_sampler_enable_side_band(struct op_sampler *sampler, bool on)
{
	OP_EACH (channel, sampler->channels)
		if ((*channel)->use == OP_FOR_SIDE_BAND)
			enable_channel(*channel, on);
}

void op_sampler_enable_samples(struct op_sampler *sampler, bool on)
{
	OP_EACH (channel, sampler->channels)
		if ((*channel)->use != OP_FOR_SIDE_BAND)
			enable_channel(*channel, on);
	op_busy_meter_switch(&sampler->busy, &sampler->how, on);
	sampler->enabled = on;
}

/* What read() gives for an event. `lost` stays 0 unless the sampler is `with_lost_count`. */
struct reading {
	uint64_t count, enabled_ns, lost;
};

static struct reading read_event(int fd)
{
	struct reading reading = { 0 };

	return read(fd, &reading, sizeof reading) > 0 ? reading : (struct reading){ 0 };
}

/*
 * A process's events are enabled only while it runs, on whichever CPU, and their time includes its
 * descendants'. It does not tell user code from kernel code.
 */
uint64_t op_sampler_busy_ns(struct op_sampler *sampler)
{
	size_t first = op_first_cycles(&sampler->how);
	uint64_t busy_ns = 0;

	if (sampler->how.pid < 0)
		return op_busy_meter_read(&sampler->busy, &sampler->how);
	if (first == sampler->how.events->len || !sampler->how.events->at[first].kernel ||
	    !sampler->how.events->at[first].user)
		return 0;
	OP_EACH (channel, sampler->channels) {
		if ((*channel)->use != OP_FOR_SAMPLES || (*channel)->stream.first.event != first)
			continue;
		OP_EACH (fd, (*channel)->fds)
			busy_ns += read_event(*fd).enabled_ns;
		break;
	}
	return busy_ns;
}

/* An event whose CPU went offline stays silent for good, and its enabled time stands still. */
static bool has_died(const struct op_sampler *sampler, struct op_channel *channel)
{
	if (!channel->fds.len)
		return true;
	if (op_skips_cpu(&sampler->how, channel->stream.cpu))
		return channel->generation != op_cpu_generation(channel->stream.cpu);
	if (channel->ring.head != channel->checked_head) {
		channel->checked_head = channel->ring.head;
		channel->checked_enabled_ns = 0;
		return false;
	}
	uint64_t before = channel->checked_enabled_ns ? channel->checked_enabled_ns
						      : read_event(*channel->fds.at).enabled_ns;

	channel->checked_enabled_ns = read_event(*channel->fds.at).enabled_ns;
	return channel->checked_enabled_ns == before;
}

bool op_sampler_follow_cpus(struct op_sampler *sampler)
{
	OP_AUTO_FREE struct op_cpus cpus = { 0 };
	bool opened = false;

	if (sampler->how.pid >= 0 || !sampler->enabled)
		return false;
	op_cpus_online(&cpus);
	/* A PMU lists only those of its CPUs that are online. */
	if (sampler->topology.core_types > 1) {
		op_topology_deinit(&sampler->topology);
		op_topology_read(&sampler->topology);
	}
	OP_EACH (cpu, cpus)
		add_channels(sampler, *cpu);
	for (size_t i = 0; i < sampler->channels.len; i++) {
		struct op_channel *channel = sampler->channels.at[i];

		if (channel->is_retired || !has_died(sampler, channel))
			continue;
		close_channel(channel);
		channel->is_retired = channel->stream.layout_by_id.len;
		if (channel->is_retired) {
			add_channel(sampler, channel->use, 0, channel->stream.cpu);
			continue;
		}
		if (op_failed(open_channel(sampler, channel, -1)))
			close_channel(channel);
		if (sampler->rate_halvings)
			set_rate(sampler, channel);
		enable_channel(channel, true);
		opened |= channel->use == OP_FOR_SIDE_BAND && channel->fds.len;
	}
	return opened;
}

uint64_t op_channel_take_lost(struct op_channel *channel, bool ask_kernel)
{
	uint64_t total = 0;

	if (ask_kernel)
		OP_EACH (fd, channel->fds)
			total += read_event(*fd).lost;
	total = OP_MAX(total, channel->lost_in_records);

	uint64_t fresh = total > channel->lost_reported ? total - channel->lost_reported : 0;

	channel->lost_reported += fresh;
	return fresh;
}

void op_sampler_close(struct op_sampler *sampler)
{
	if (!sampler)
		return;
	OP_EACH (channel, sampler->channels) {
		close_channel(*channel);
		free((*channel)->fds.at);
		free((*channel)->helper_fds.at);
		free((*channel)->stream.layout_by_id.slots);
		free(*channel);
	}
	free(sampler->channels.at);
	free(sampler->probe_layouts);
	op_topology_deinit(&sampler->topology);
	op_close_at(&sampler->sample_poll);
	op_close_at(&sampler->side_band_poll);
	free(sampler);
}
