/*
 * Orders functions for the linker by call-chain clustering (Ottoni and Maher, 2017). From the
 * hottest function down, each function's cluster is appended to the cluster of its most frequent
 * caller. The clusters are then sorted by density, which is samples per byte.
 */
#include "libfdo/feedback.h"

#define MOST_CLUSTER_BYTES OP_MIB
/* A merge may lower the density of the caller's cluster by at most this factor. */
#define MOST_DILUTION 8

struct function {
	const struct op_routine *routine; /* NULL if the profile never saw the function. */
	uint64_t heat;			  /* Its samples, or its executed instructions. */
	uint64_t calls;			  /* The calls from `caller`. */
	struct function *caller;	  /* Its most frequent caller, or NULL. */
	struct function *next;		  /* The next function in its cluster. */
	struct function *leader; /* The union-find link towards its cluster's first function. */
	/* In a cluster's first function, these describe the whole cluster. */
	struct function *last;
	uint64_t cluster_heat, bytes;
};

static struct function *function_at(struct function *all, const struct op_binary *binary,
				    uint64_t address)
{
	const struct op_routine *routine = address ? op_binary_routine_at(binary, address) : NULL;
	struct function *function = routine ? &all[routine - binary->routines.at] : NULL;

	if (function && !function->routine)
		*function = (struct function){ routine, .leader = function, function,
					       .bytes = routine->end - routine->start };
	return function;
}

static struct function *leader_of(struct function *function)
{
	while (function->leader != function)
		function = function->leader = function->leader->leader;
	return function;
}

static double density(uint64_t heat, uint64_t bytes)
{
	return (double)(heat + 1) / (double)(bytes + 1);
}

static void join_caller(struct function *callee)
{
	struct function *first = leader_of(callee->caller), *second = leader_of(callee);
	uint64_t bytes = first->bytes + second->bytes,
		 heat = first->cluster_heat + second->cluster_heat;

	if (first == second || bytes > MOST_CLUSTER_BYTES ||
	    MOST_DILUTION * density(heat, bytes) < density(first->cluster_heat, first->bytes))
		return;
	first->last->next = second;
	first->last = second->last;
	first->bytes = bytes;
	first->cluster_heat = heat;
	second->leader = first;
}

static int hottest_first(const void *first, const void *second)
{
	const struct function *a = *(struct function *const *)first,
			      *b = *(struct function *const *)second;

	return a->heat != b->heat     ? OP_COMPARE(b->heat, a->heat)
	       : a->calls != b->calls ? OP_COMPARE(b->calls, a->calls)
				      : OP_COMPARE(a, b);
}

static int densest_first(const void *first, const void *second)
{
	const struct function *a = *(struct function *const *)first,
			      *b = *(struct function *const *)second;
	int order =
		OP_COMPARE(density(b->cluster_heat, b->bytes), density(a->cluster_heat, a->bytes));

	return order ? order : OP_COMPARE(a, b);
}

static void weigh(struct function *all, const struct op_usage *usage)
{
	const struct op_flows *counts = usage->runs.len ? &usage->runs : &usage->samples;

	OP_EACH (flow, *counts) {
		struct function *function = function_at(all, usage->binary, flow->from);

		if (function)
			function->cluster_heat = function->heat += flow->count;
	}
	OP_EACH (call, usage->calls) {
		struct function *caller = function_at(all, usage->binary, call->from),
				*callee = function_at(all, usage->binary, call->to);

		if (callee && callee != caller && call->count > callee->calls) {
			callee->caller = caller;
			callee->calls = call->count;
		}
	}
}

struct op_error *op_write_function_order(FILE *out, const struct op_usage *usage)
{
	size_t count = usage->binary->routines.len;
	OP_AUTO_FREE struct function *all = op_alloc(count, sizeof *all);
	OP_AUTO_FREE OP_VEC(void *) order = { 0 };
	struct op_strings written = { 0 };

	weigh(all, usage);
	for (size_t i = 0; i < count; i++)
		if (all[i].routine)
			OP_PUSH(order, &all[i]);
	OP_SORT(order, hottest_first);
	OP_EACH (function, order)
		if (((struct function *)*function)->caller)
			join_caller(*function);
	OP_SORT(order, densest_first);
	OP_EACH (entry, order) {
		const struct function *leader = *entry;

		for (const struct function *at = leader; at && leader->leader == leader;
		     at = at->next) {
			size_t known = written.by_hash.len;
			OP_AUTO_FREE char *name =
				op_printable(op_strings_add(&written, at->routine->name));

			/* Local functions may share a name, and one line orders them all. */
			if (written.by_hash.len > known)
				fprintf(out, "%s\n", name);
		}
	}
	op_strings_deinit(&written);
	return NULL;
}
