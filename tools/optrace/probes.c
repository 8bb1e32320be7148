/* Chooses the probes for the wanted kinds of event, among those that this user and kernel allow. */
#include "tools/optrace/optrace.h"

#include "bpf/probes.h"
#include "libpmu/events/tracepoint.h"

#define KIND(name) (1ULL << OP_TRACE_##name)
#define ON_FILES (UINT64_MAX << OP_TRACE_READ)

struct planning {
	struct op_tracing *tracing;
	struct op_list *missing; /* Notes for the user on what is not traced, and why. */
	bool is_privileged;
	struct op_list refused; /* What is not traced for lack of privilege. */
};

static bool wants(const struct op_tracing *tracing, uint64_t kinds)
{
	for (size_t i = 0; i < OP_GROUP_COUNT; i++)
		if (tracing->kinds[i] & kinds)
			return true;
	return false;
}

static void turn_off(struct op_tracing *tracing, uint64_t kinds)
{
	for (size_t i = 0; i < OP_GROUP_COUNT; i++)
		tracing->kinds[i] &= ~kinds;
}

/* The BPF program, if it is loaded, records system calls in place of their tracepoints. */
static struct op_error *add_probe(struct op_tracing *tracing, enum op_probe_role role,
				  const char *filter)
{
	if (tracing->bpf.object && (role == OP_PROBE_CALL_ENTRY || role == OP_PROBE_CALL_EXIT))
		return op_probes_add_call_program(&tracing->probes, role, &tracing->bpf);
	return op_probes_add(&tracing->probes, role, filter);
}

/*
 * Adds a tracepoint if any of the kinds of event in `for_kinds` is wanted. If the tracepoint is not
 * available, those kinds are turned off, and `what` names them in a note. Frees `filter`.
 */
static void add_tracepoint(struct planning *planning, enum op_probe_role role, uint64_t for_kinds,
			   const char *what, char *filter)
{
	OP_AUTO_FREE char *owned = filter;

	if (!wants(planning->tracing, for_kinds))
		return;
	struct op_error *err =
		planning->is_privileged ? add_probe(planning->tracing, role, filter) : NULL;

	if (!planning->is_privileged)
		op_list_add(&planning->refused, what);
	if (err)
		OP_PUSH(*planning->missing, op_format("%s are not traced: %s", what, err->message));
	if ((op_failed(err) || !planning->is_privileged) && role != OP_PROBE_BLOCKING)
		turn_off(planning->tracing, for_kinds);
}

static char *calls_filter(const struct op_tracing *tracing)
{
	struct op_buffer text = { 0 };

	for (const struct op_traced_call *call = op_traced_calls; call->kind; call++)
		if (op_tracing_has(tracing, call->kind))
			op_put_format(&text, "%sid==%d", text.len ? "||" : "", call->number);
	return op_buffer_text(&text);
}

static struct op_error *load_bpf(struct planning *planning)
{
	struct op_bpf *bpf = &planning->tracing->bpf;

	if (!planning->is_privileged || !wants(planning->tracing, ON_FILES))
		return NULL;
	for (const struct op_traced_call *call = op_traced_calls; call->kind; call++)
		if (op_tracing_has(planning->tracing, call->kind))
			bpf->settings.fd_arguments[call->number] =
				(uint8_t)((1U << call->reads | 1U << call->writes |
					   1U << call->other) >>
					  1);
	struct op_error *err = op_bpf_load(bpf, OP_BPF_CALLS);

	if (err)
		OP_PUSH(*planning->missing,
			op_format("files are not named, nor pipes told from them: %s",
				  err->message));
	return op_failed(err) ? NULL : op_probes_add_call_output(&planning->tracing->probes, bpf);
}

static void add_tracepoints(struct planning *planning)
{
	const struct op_tracing *tracing = planning->tracing;

	/* In a PID namespace, this tracepoint also tells which thread a wake-up is for. */
	add_tracepoint(planning, OP_PROBE_BLOCKING, KIND(BLOCK) | KIND(WAKE), "the kinds of sleep",
		       op_format("prev_state & %d", op_sees_kernel_tids() ? 2 : 3));
	add_tracepoint(planning, OP_PROBE_WAKING, KIND(WAKE), "wake-ups", NULL);
	add_tracepoint(planning, OP_PROBE_FUTEX, KIND(FUTEX) | KIND(FUTEX_WAKE), "locks",
		       op_futex_filter(tracing));
	add_tracepoint(planning, OP_PROBE_CALL_ENTRY, ON_FILES, "calls on files, pipes and sockets",
		       calls_filter(tracing));
	add_tracepoint(planning, OP_PROBE_CALL_EXIT, ON_FILES, "calls on files, pipes and sockets",
		       calls_filter(tracing));
	add_tracepoint(planning, OP_PROBE_FUTEX_EXIT, KIND(FUTEX), "locks", NULL);
	add_tracepoint(planning, OP_PROBE_SIGNAL_SENT, KIND(KILL), "sent signals", NULL);
	add_tracepoint(planning, OP_PROBE_SIGNAL_TAKEN, KIND(SIGNAL), "received signals", NULL);
}

static struct op_error *add_functions(const struct job *job, struct planning *planning)
{
	struct op_tracing *tracing = planning->tracing;

	if (!job->selection.functions.len)
		turn_off(tracing, KIND(CALL));
	if (wants(tracing, KIND(CALL)) && !planning->is_privileged) {
		op_list_add(&planning->refused, "functions");
		turn_off(tracing, KIND(CALL));
	}
	for (size_t i = 0; wants(tracing, KIND(CALL)) && i < job->selection.functions.len; i++)
		OP_TRY(add_function(job, job->selection.functions.at[i], &tracing->probes,
				    planning->missing));
	return NULL;
}

static struct op_error *add_the_rest(const struct job *job, struct planning *planning)
{
	struct op_tracing *tracing = planning->tracing;

	if (wants(tracing, KIND(RUN) | KIND(BLOCK) | KIND(PREEMPT) | KIND(WAKE)))
		OP_TRY(op_probes_add(&tracing->probes, OP_PROBE_SWITCH, NULL));
	if (wants(tracing, KIND(MINOR_FAULT)))
		OP_TRY(op_probes_add(&tracing->probes, OP_PROBE_MINOR_FAULT, NULL));
	if (wants(tracing, KIND(MAJOR_FAULT)))
		OP_TRY(op_probes_add(&tracing->probes, OP_PROBE_MAJOR_FAULT, NULL));
	if (job->pid && tracing->kinds[OP_GROUP_USER])
		op_list_add(planning->missing, "regions and marks are not traced: they reach only "
					       "an optrace that started the program");
	if (job->pid)
		tracing->kinds[OP_GROUP_USER] = 0;
	return tracing->kinds[OP_GROUP_USER] ? op_notebook_create(&tracing->notebook) : NULL;
}

struct op_error *plan_probes(const struct job *job, struct op_tracing *tracing,
			     struct op_list *missing)
{
	OP_AUTO_CLOSE int tracepoints = op_open_tracepoints();
	struct planning planning = {
		tracing, missing, tracepoints >= 0 && op_may_sample_kernel(), { 0 }
	};

	memcpy(tracing->kinds, job->selection.kinds, sizeof tracing->kinds);
	OP_TRY(load_bpf(&planning));
	add_tracepoints(&planning);
	struct op_error *err = add_functions(job, &planning);
	OP_AUTO_FREE char *refused = op_list_join(&planning.refused, "; ");

	op_list_deinit(&planning.refused);
	OP_TRY(err);
	if (*refused)
		OP_PUSH(*missing, op_format("these need root, and are not traced: %s", refused));
	OP_TRY(add_the_rest(job, &planning));
	if (wants(tracing, ~tracing->kinds[OP_GROUP_TRACE]))
		return NULL;
	return op_remedy(op_fail("there is nothing to trace%s%s", missing->len ? ": " : "",
				 missing->len ? missing->at[0] : ""),
			 *refused ? "run as root, or trace the groups sched, fault and user"
				  : "turn a group on, or give a --function");
}
