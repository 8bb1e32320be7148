/* libexplain, on made-up evidence and stacks whose causes are known. */
#include "tests/unit/support.h"

#include "libexplain/grouping.h"
#include "libexplain/revision.h"
#include "libexplain/wording.h"
#include "libutil/clock.h"

#include <math.h>

#define STEPS 360 /* An hour. */
#define STEP_SECONDS 10
#define MB ((double)OP_MIB)
#define START_NS (1768014000 * OP_SECOND)

struct world {
	struct op_evidence evidence;
	struct op_findings findings;
	uint64_t random;
};

static void world_deinit(struct world *world)
{
	op_findings_deinit(&world->findings);
	op_evidence_deinit(&world->evidence);
}

static uint64_t time_of(uint32_t step)
{
	return START_NS + (uint64_t)step * STEP_SECONDS * OP_SECOND;
}

static uint32_t actor(struct world *world, const char *name, uint32_t since_step)
{
	return op_evidence_actor(
		&world->evidence,
		(struct op_actor){ name, name, "root", "/",
				   .since_wall_ns = since_step ? time_of(since_step) : 1 });
}

/* Adds a rate, give or take a quarter of it, to some steps. */
static void add(struct world *world, enum op_measure measure, uint32_t who, struct op_steps steps,
		double rate)
{
	for (uint32_t i = steps.first; i < steps.end; i++)
		op_evidence_add(&world->evidence, (struct op_series){ NULL, measure, .actor = who },
				i,
				rate * STEP_SECONDS *
					(0.75 + (double)random_below(&world->random, 1000) / 2000));
}

static const struct op_steps always = { 0, STEPS }, incident = { 200, 230 };

/* A steady machine, with a database and a web server. */
static struct world steady(uint64_t seed)
{
	struct world world = { .evidence = { .cpus = 2, .memory_bytes = 4096 * MB },
			       .random = seed };

	for (uint32_t i = 0; i < STEPS; i++)
		OP_PUSH(world.evidence.steps, { time_of(i), time_of(i + 1), STEP_SECONDS });
	for (int i = 0; i < 2; i++) {
		uint32_t who = actor(&world, i ? "web" : "db", 0);

		add(&world, OP_M_CPU, who, always, 0.4);
		add(&world, OP_M_CPU_WAIT, who, always, 0.05);
		add(&world, OP_M_SWITCHES, who, always, 500);
		add(&world, i ? OP_M_NETWORK : OP_M_SYNC, who, always, 0.2);
		add(&world, OP_M_WRITTEN, who, always, 10 * MB);
	}
	add(&world, OP_M_CPU_BUSY, OP_MACHINE, always, 0.4);
	return world;
}

static size_t ask(struct world *world, struct op_steps period, bool is_pointed)
{
	op_findings_deinit(&world->findings);
	op_make_findings(&world->evidence,
			 &(struct op_question){ period, .is_pointed = is_pointed },
			 &world->findings);
	return world->findings.len;
}

static void assert_finding(struct world *world, size_t rank, const char *kind, const char *culprit,
			   const char *victim)
{
	const struct op_finding *finding = &world->findings.at[rank];
	OP_AUTO_FREE char *symptom = op_describe_symptom(&world->evidence, finding);
	bool has_victim = !victim;

	assert_non_null(symptom);
	assert_string_equal(op_kind_of(finding), kind);
	assert_int_equal(finding->culprit, culprit ? actor(world, culprit, STEPS) : OP_MACHINE);
	OP_EACH (clue, finding->clues)
		has_victim |= victim && op_is_effect(finding, clue) &&
			      clue->episode.series->actor == actor(world, victim, STEPS);
	assert_true(has_victim);
}

static void a_steady_hour_has_no_findings_in_any_period(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 40; seed++) {
		OP_AUTO(world_deinit) struct world world = steady(seed);
		uint32_t first = (uint32_t)random_below(&world.random, STEPS - 1);

		assert_int_equal(ask(&world, always, false), 0);
		assert_int_equal(ask(&world,
				     (struct op_steps){
					     first, first + 1 +
							    (uint32_t)random_below(&world.random,
										   STEPS - first) },
				     true),
				 0);
	}
}

static void a_hog_is_found_wherever_it_runs_and_its_victims_are_not_blamed(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 40; seed++) {
		OP_AUTO(world_deinit) struct world world = steady(seed);
		uint32_t first = 70 + (uint32_t)random_below(&world.random, 200);
		struct op_steps steps = { first,
					  first + 3 + (uint32_t)random_below(&world.random, 85) };

		add(&world, OP_M_CPU, actor(&world, "hog", first), steps, 1.2);
		add(&world, OP_M_CPU_BUSY, OP_MACHINE, steps, 0.6);
		add(&world, OP_M_CPU_WAIT, actor(&world, "db", 0), steps, 2);
		assert_int_equal(ask(&world, always, false), 1);
		assert_finding(&world, 0, "cpu", "hog", "db");
		assert_memory_equal(&world.findings.at->steps, &steps, sizeof steps);
		assert_int_equal(ask(&world, (struct op_steps){ first + 1, first + 2 }, true), 1);
		assert_int_equal(ask(&world, (struct op_steps){ 20, first - 1 }, true), 0);
	}
}

static void slow_syncs_are_an_effect_of_a_backup_and_a_lock_is_another_incident(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	add(&world, OP_M_READ, actor(&world, "backup", incident.first), incident, 150 * MB);
	add(&world, OP_M_SYNC, actor(&world, "db", 0), incident, 3);
	add(&world, OP_M_LOCK, actor(&world, "web", 0), incident, 0.8);
	assert_int_equal(ask(&world, always, false), 2);
	assert_finding(&world, 0, "read", "backup", "db");
	assert_finding(&world, 1, "lock", "web", NULL);
}

static void a_parked_thread_of_a_new_program_is_no_wait_for_a_lock(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);
	uint32_t emulator = actor(&world, "emulator", incident.first);

	(void)state;
	add(&world, OP_M_CPU, emulator, incident, 0.5);
	add(&world, OP_M_LOCK, emulator, incident, 1);
	add(&world, OP_M_LOCK, actor(&world, "idler", incident.first), incident, 1);
	add(&world, OP_M_LOCK, actor(&world, "opscoped", 0), incident, 1);
	ask(&world, always, false);
	OP_EACH (finding, world.findings)
		finding->is_examined = true;
	op_revise_findings(&world.evidence, &world.findings);
	assert_int_equal(world.findings.len, 1);
	assert_finding(&world, 0, "cpu", "emulator", NULL);
}

static uint32_t new_in_script(struct world *world, const char *name)
{
	return op_evidence_actor(&world->evidence,
				 (struct op_actor){ name, "run.sh", "root", "/",
						    .since_wall_ns = time_of(incident.first) });
}

static void the_programs_of_a_job_are_not_blamed_for_each_others_waits(void **state)
{
	static const enum op_measure waits[] = { OP_M_LOCK, OP_M_NETWORK, OP_M_SYNC };

	(void)state;
	/* The wait is first the lesser of the two episodes, and then the greater. */
	for (size_t i = 0; i < 2 * OP_LEN(waits); i++) {
		OP_AUTO(world_deinit) struct world world = steady(1);
		uint32_t swarm = new_in_script(&world, NULL), waiter = new_in_script(&world, "w");
		enum op_measure wait = waits[i / 2];

		add(&world, OP_M_CPU, swarm, incident, 0.8);
		add(&world, OP_M_SWITCHES, waiter, incident, 10);
		add(&world, wait, waiter, incident, i % 2 ? 2 : 0.3);
		assert_int_equal(ask(&world, always, false), wait == OP_M_LOCK ? 2 : 1);
		OP_EACH (finding, world.findings)
			OP_EACH (clue, finding->clues)
				assert_false(op_is_effect(finding, clue));
		if (wait == OP_M_NETWORK)
			assert_int_equal(world.findings.at->culprit, swarm);
	}
}

static void a_program_that_is_asked_about_is_not_merged_with_its_job(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);
	uint32_t writer = new_in_script(&world, "writer");

	(void)state;
	add(&world, OP_M_CPU, new_in_script(&world, NULL), incident, 1);
	add(&world, OP_M_WRITTEN, writer, incident, 20 * MB);
	world.evidence.actors.at[writer].is_selected = true;
	op_make_findings(&world.evidence, &(struct op_question){ always, .is_narrowed = true },
			 &world.findings);
	assert_int_equal(world.findings.len, 1);
	assert_int_equal(world.findings.at->culprit, writer);
}

static void two_hogs_share_the_rise_though_others_fall(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	world.evidence.cpus = 8;
	add(&world, OP_M_CPU, actor(&world, "batch", 195), (struct op_steps){ 195, 200 }, 2.3);
	add(&world, OP_M_CPU, actor(&world, "one", incident.first), incident, 2);
	add(&world, OP_M_CPU, actor(&world, "two", incident.first), incident, 2);
	add(&world, OP_M_CPU_BUSY, OP_MACHINE, incident, 0.5);
	assert_int_equal(ask(&world, incident, false), 2);
	OP_EACH (finding, world.findings) {
		OP_AUTO_FREE char *cause = op_describe_cause(&world.evidence, finding);

		assert_in_range(strtol(strchr(cause, ':') + 1, NULL, 10), 44, 56);
	}
}

static void a_job_that_only_waits_in_syncs_is_not_blamed_for_a_slow_disk(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	add(&world, OP_M_CPU, new_in_script(&world, NULL), incident, 1);
	add(&world, OP_M_SYNC, new_in_script(&world, "w"), incident, 0.3);
	add(&world, OP_M_DISK_WAIT, actor(&world, "web", 0), incident, 0.6);
	assert_int_equal(ask(&world, always, false), 2);
	assert_finding(&world, 1, "disk-wait", NULL, "web");
}

static void steal_time_and_a_slow_disk_end_outside_the_machine(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	add(&world, OP_M_STEAL, OP_MACHINE, incident, 0.4);
	add(&world, OP_M_CPU_WAIT, actor(&world, "web", 0), incident, 1);
	add(&world, OP_M_DISK_WAIT, actor(&world, "db", 0), (struct op_steps){ 300, 320 }, 1);
	assert_int_equal(ask(&world, always, false), 2);
	assert_finding(&world, 0, "steal", NULL, "web");
	assert_finding(&world, 1, "disk-wait", NULL, "db");
	assert_false(op_is_confident(&world.findings.at[0]) ||
		     op_is_confident(&world.findings.at[1]));
}

static void interrupts_and_their_kernel_thread_are_one_finding(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);
	uint32_t thread = actor(&world, "[ksoftirqd]", 0);

	(void)state;
	world.evidence.actors.at[thread].is_kernel = true;
	add(&world, OP_M_INTERRUPTS, OP_MACHINE, incident, 0.4);
	add(&world, OP_M_CPU, thread, incident, 0.6);
	add(&world, OP_M_CPU_WAIT, actor(&world, "web", 0), incident, 1);
	assert_int_equal(ask(&world, always, false), 1);
	assert_finding(&world, 0, "interrupts", NULL, "web");
}

static void the_program_that_grew_is_blamed_for_the_kill_of_another(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);
	struct op_series leak = { NULL, OP_M_MEMORY, .actor = actor(&world, "web", 0) };

	(void)state;
	for (uint32_t i = 0; i < STEPS; i++)
		op_evidence_add(&world.evidence, leak, i, (100 + 10 * OP_MIN(i, 300)) * MB);
	OP_PUSH(world.evidence.changes,
		{ time_of(300), "the OOM killer ended db (PID 7), which held 2 GB",
		  OP_CHANGE_OOM_KILL });
	assert_int_equal(ask(&world, always, false), 1);
	assert_finding(&world, 0, "oom-kill", "web", NULL);
}

static void a_new_leaker_has_one_figure_for_its_growth(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);
	struct op_series leak = { NULL, OP_M_MEMORY, .actor = actor(&world, "cache", 200) };

	(void)state;
	for (uint32_t i = 200; i < STEPS; i++)
		op_evidence_add(&world.evidence, leak, i, (50 + 25 * (OP_MIN(i, 230) - 200)) * MB);
	assert_int_equal(ask(&world, always, false), 1);
	OP_AUTO_FREE char *symptom = op_describe_symptom(&world.evidence, world.findings.at);
	OP_AUTO_FREE char *deed = op_describe_deed(world.findings.at->clues.at);

	assert_string_equal(symptom, "cache started, and grew from 50.0 MB to 800.0 MB of memory.");
	assert_string_equal(deed, "grew by 750.0 MB");
}

static void a_kill_that_nothing_explains_has_no_culprit(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	OP_PUSH(world.evidence.changes,
		{ time_of(300), "the OOM killer ended db (PID 7), which held 2 GB",
		  OP_CHANGE_OOM_KILL });
	assert_int_equal(ask(&world, always, false), 1);
	assert_finding(&world, 0, "oom-kill", NULL, NULL);
}

static void a_small_rise_is_not_blamed_for_a_shortage(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);
	char name[] = "a";

	(void)state;
	world.evidence.cpus = 8;
	for (; *name <= 'z'; ++*name)
		add(&world, OP_M_CPU, actor(&world, name, 0), incident, 0.15);
	add(&world, OP_M_CPU, actor(&world, "web", 0), incident, 0.6);
	add(&world, OP_M_CPU_BUSY, OP_MACHINE, incident, 0.56);
	add(&world, OP_M_CPU_WAIT, actor(&world, "db", 0), incident, 2);
	assert_int_equal(ask(&world, always, false), 2);
	assert_finding(&world, 0, "cpu-busy", NULL, "db");
}

static void a_service_that_moves_to_a_new_container_is_no_news(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	for (uint32_t i = 0; i < 2; i++) {
		uint32_t who = op_evidence_actor(
			&world.evidence,
			(struct op_actor){ "app", "app", "root", i ? "/new" : "/old",
					   .since_wall_ns = time_of(200 * i) });

		add(&world, OP_M_CPU, who, (struct op_steps){ 200 * i, i ? STEPS : 200 }, 0.7);
		for (uint32_t step = 200 * i; step < (i ? STEPS : 200); step++)
			op_evidence_add(&world.evidence,
					(struct op_series){ NULL, OP_M_MEMORY, .actor = who }, step,
					700 * MB);
	}
	assert_int_equal(ask(&world, always, false), 0);
}

static void a_job_every_five_minutes_is_usual(void **state)
{
	OP_AUTO(world_deinit) struct world world = steady(1);

	(void)state;
	for (uint32_t i = 10; i < STEPS; i += 30)
		add(&world, OP_M_CPU, actor(&world, "cron", 10), (struct op_steps){ i, i + 3 },
		    0.9);
	assert_int_equal(ask(&world, always, false), 12);
	OP_EACH (finding, world.findings)
		assert_true(op_is_usual(finding));
}

struct made_up_stack {
	const char *frames[4]; /* From the leaf. A name that starts with "k_" is the kernel's. */
	double samples[OP_SIDES];
	bool is_cut;
};

static struct op_whereabouts descend(const struct made_up_stack *stacks, size_t count)
{
	OP_AUTO(op_descent_deinit) struct op_descent descent = { .seconds = { 10, 10 } };

	for (const struct made_up_stack *stack = stacks; stack < stacks + count; stack++)
		for (int side = 0; side < OP_SIDES; side++) {
			OP_PUSH(descent.stacks,
				{ (uint32_t)descent.frames.len, 0, side, stack->samples[side] / 49,
				  stack->samples[side], stack->is_cut });
			for (size_t i = 0; i < OP_LEN(stack->frames) && stack->frames[i]; i++)
				op_descent_add_frame(
					&descent,
					(struct op_descent_function){
						*stack->frames[i] ? stack->frames[i] : NULL,
						.rank = op_starts_with(stack->frames[i], "k_")
								? OP_CODE_KERNEL
								: OP_CODE_PROGRAM });
		}
	struct op_whereabouts found = op_descend(&descent);

	free(found.path.at);
	return found;
}

#define DESCEND(...)                                                                               \
	descend((struct made_up_stack[]){ __VA_ARGS__ },                                           \
		OP_LEN(((struct made_up_stack[]){ __VA_ARGS__ })))

static void the_descent_names_the_function_that_changed_or_says_why_not(void **state)
{
	static const char main_[] = "main", copy[] = "copy", render[] = "render", parse[] = "parse",
			  third[] = "third";

	(void)state;
	/* Its callee has risen as much, but has other callers too. */
	assert_ptr_equal(DESCEND({ { copy, render, main_ }, { 30, 300 }, false },
				 { { copy, parse, main_ }, { 100, 100 }, false })
				 .function,
			 render);
	assert_ptr_equal(DESCEND({ { "k_read", copy, render, main_ }, { 0, 300 }, false }).function,
			 copy);
	assert_ptr_equal(DESCEND({ { render, main_ }, { 20, 300 }, false },
				 { { parse, main_ }, { 470, 190 }, false })
				 .function,
			 render);
	assert_int_equal(DESCEND({ { render, main_ }, { 50, 150 }, false },
				 { { parse, main_ }, { 50, 150 }, false },
				 { { third, main_ }, { 50, 150 }, false })
				 .end,
			 OP_SPREAD_OUT);
	/* The samples of two kinds of thread are not few, though no frame is in most of them. */
	assert_int_equal(DESCEND({ { render, main_ }, { 0, 300 }, false },
				 { { parse, third }, { 0, 300 }, false })
				 .end,
			 OP_SPREAD_OUT);
	assert_int_equal(DESCEND({ { render, main_ }, { 5, 12 }, false }).end, OP_TOO_FEW_SAMPLES);
	/* A caller is not new because the usual stacks were cut before it. */
	assert_ptr_equal(DESCEND({ { copy, render, main_ }, { 10, 400 }, false },
				 { { copy }, { 150, 0 }, true })
				 .function,
			 copy);
	assert_int_equal(DESCEND({ { "", main_ }, { 0, 300 }, false }).end, OP_UNNAMED_CODE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_steady_hour_has_no_findings_in_any_period),
		cmocka_unit_test(a_hog_is_found_wherever_it_runs_and_its_victims_are_not_blamed),
		cmocka_unit_test(
			slow_syncs_are_an_effect_of_a_backup_and_a_lock_is_another_incident),
		cmocka_unit_test(a_parked_thread_of_a_new_program_is_no_wait_for_a_lock),
		cmocka_unit_test(the_programs_of_a_job_are_not_blamed_for_each_others_waits),
		cmocka_unit_test(a_program_that_is_asked_about_is_not_merged_with_its_job),
		cmocka_unit_test(two_hogs_share_the_rise_though_others_fall),
		cmocka_unit_test(a_job_that_only_waits_in_syncs_is_not_blamed_for_a_slow_disk),
		cmocka_unit_test(steal_time_and_a_slow_disk_end_outside_the_machine),
		cmocka_unit_test(interrupts_and_their_kernel_thread_are_one_finding),
		cmocka_unit_test(the_program_that_grew_is_blamed_for_the_kill_of_another),
		cmocka_unit_test(a_new_leaker_has_one_figure_for_its_growth),
		cmocka_unit_test(a_kill_that_nothing_explains_has_no_culprit),
		cmocka_unit_test(a_small_rise_is_not_blamed_for_a_shortage),
		cmocka_unit_test(a_service_that_moves_to_a_new_container_is_no_news),
		cmocka_unit_test(a_job_every_five_minutes_is_usual),
		cmocka_unit_test(the_descent_names_the_function_that_changed_or_says_why_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
