#include "bench/made_up.h"

#define DISKS 4
#define INTERFACES 2
#define CGROUPS 40
#define LEVEL_KIB 100000 /* What a gauge of memory is near. */

static uint64_t noise(struct made_up *server, uint64_t below)
{
	return op_mix(2, ++server->random * 0x9e3779b97f4a7c15) % below;
}

/* Every counter and gauge of a busy subject changes in every window, as real ones do at worst. */
static struct op_subject *add_subject(struct made_up *server, struct op_sweep *sweep,
				      struct op_subject_key key, bool is_busy)
{
	struct op_subject *subject = op_sweep_subject(sweep, key.kind, key.number, key.name);
	const struct op_subject_kind_info *kind = &op_subject_kinds[key.kind];

	for (unsigned metric = 0; metric < kind->metric_count; metric++)
		if (kind->metrics[metric].type != OP_FACT)
			op_metrics_set(&sweep->metrics, subject, metric,
				       (kind->metrics[metric].type == OP_GAUGE ? LEVEL_KIB : 0) +
					       (is_busy ? noise(server, 200) : 0));
	return subject;
}

static void add_named(struct made_up *server, struct op_sweep *sweep, enum op_subject_kind kind,
		      const char *prefix, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		OP_AUTO_FREE char *name = op_format("%s%u", prefix, i);

		add_subject(server, sweep, (struct op_subject_key){ name, kind, 0 },
			    i < server->programs);
	}
}

static void describe(const struct made_up *server, struct op_sweep *sweep, uint32_t number)
{
	OP_AUTO_FREE char *name = number < server->workers
					  ? op_format("worker%u", number % server->programs)
					  : op_format("sleeper%u", number % CGROUPS);
	OP_AUTO_FREE char *line = op_format("/usr/bin/%s --number=%u", name, number);
	OP_AUTO_FREE char *cgroup = op_format("/system.slice/%s.service", name);

	op_sweep_add_process(sweep,
			     &(struct op_process_info){ name, line, "www", cgroup, "", name,
							server->start_wall_ns,
							OP_MADE_UP_PID + number, 1, .uid = 33 });
}

static void add_process(struct made_up *server, struct op_sweep *sweep, uint32_t number,
			uint64_t spike_kib)
{
	static const unsigned ones[] = { OP_PROCESS_THREADS, OP_PROCESS_LIVING },
			      zeros[] = { OP_PROCESS_SWAPPED, OP_PROCESS_EXITS, OP_PROCESS_FAILURES,
					  OP_PROCESS_MAJOR_FAULTS, OP_PROCESS_READ };
	bool is_busy = number < server->workers;
	struct op_metrics *metrics = &sweep->metrics;
	struct op_subject *subject = add_subject(
		server, sweep, (struct op_subject_key){ NULL, OP_OF_PROCESS, number }, is_busy);
	uint64_t fair_us = server->window_ns / 1000 * server->cpus / server->workers;

	for (size_t i = 0; i < OP_LEN(ones); i++)
		op_metrics_set(metrics, subject, ones[i], 1);
	for (size_t i = 0; i < OP_LEN(zeros); i++)
		op_metrics_set(metrics, subject, zeros[i], 0);
	op_metrics_set(metrics, subject, OP_PROCESS_CPU,
		       is_busy ? fair_us / 2 + noise(server, fair_us) : 0);
	if (!spike_kib)
		return;
	op_metrics_set(metrics, subject, OP_PROCESS_RESIDENT, LEVEL_KIB + spike_kib);
	op_metrics_set(metrics, subject, OP_PROCESS_WRITTEN, 2 * spike_kib);
}

static void answer(struct op_metric_source *source, struct op_sweep *sweep)
{
	struct made_up *server = (struct made_up *)source;
	uint64_t spike_kib = server->now_ns == server->spike_ns ? OP_MADE_UP_SPIKE_KIB : 0;

	if (!op_sweep_claim(sweep))
		return;
	struct op_subject *machine =
		add_subject(server, sweep, (struct op_subject_key){ .kind = OP_OF_MACHINE }, true);

	op_metrics_set(&sweep->metrics, machine, OP_MACHINE_MEMORY, 64 * OP_MIB);
	if (spike_kib) {
		op_metrics_set(&sweep->metrics, machine, OP_MACHINE_USED, LEVEL_KIB + spike_kib);
		op_metrics_set(&sweep->metrics, machine, OP_MACHINE_WRITTEN, 2 * spike_kib);
	}
	for (uint32_t cpu = 0; cpu < server->cpus; cpu++)
		add_subject(server, sweep, (struct op_subject_key){ NULL, OP_OF_CPU, cpu }, true);
	add_named(server, sweep, OP_OF_DISK, "disk", DISKS);
	add_named(server, sweep, OP_OF_NET, "eth", INTERFACES);
	add_named(server, sweep, OP_OF_CGROUP, "/system.slice/unit", CGROUPS);
	for (uint32_t number = 0; number < 3 * server->workers; number++) {
		if (server->segment != sweep->segment + 1)
			describe(server, sweep, number);
		add_process(server, sweep, number, number ? 0 : spike_kib);
	}
	OP_EACH (sampled, sweep->sampled)
		sampled->process = (uint32_t)sampled->pid - OP_MADE_UP_PID + 1;
	server->segment = sweep->segment + 1;
	server->now_ns += server->window_ns;
	sweep->metrics.measured_ns = server->window_ns;
	op_sweep_finish(sweep);
}

static void do_nothing(struct op_metric_source *source)
{
	(void)source;
}

void made_up_init(struct made_up *server)
{
	server->source = (struct op_metric_source){ do_nothing, do_nothing, answer };
}
