/* Writes a trace's summary as tables of text. A name may be long, so it comes last in its line. */
#include "libformat/text/text.h"
#include "libtrace/write/fields.h"
#include "libtrace/write/formats.h"

#define MOST_CALLERS 3
#define BAR_WIDTH 40
#define BRIEF(span_ns) op_brief_duration(span_ns).text

static void put_name(FILE *out, const char *name)
{
	op_put_owned_line(out, "  ", op_strdup(name));
}

/* Starts a table, and returns how many of its rows to show. */
static size_t begin_table(const struct op_trace_output *output, const char *title, size_t rows)
{
	if (rows > output->top)
		fprintf(output->out, "\n%s (%" PRIu64 " of %zu; --top shows more):\n", title,
			output->top, rows);
	else if (rows)
		fprintf(output->out, "\n%s:\n", title);
	return OP_MIN(rows, output->top);
}

static int busiest_first(const void *untyped_a, const void *untyped_b)
{
	const struct op_trace_thread *a = untyped_a, *b = untyped_b;
	uint64_t of_a = a->state_ns[OP_STATE_RUNNING], of_b = b->state_ns[OP_STATE_RUNNING];

	return of_a != of_b ? OP_COMPARE(of_b, of_a) : OP_COMPARE(a->tid, b->tid);
}

static void put_threads(const struct op_trace_output *output, const struct op_trace *trace)
{
	OP_AUTO_FREE OP_VEC(struct op_trace_thread) shown = { 0 };

	OP_EACH (thread, trace->threads)
		if ((*thread)->was_selected && op_trace_has_states(trace) &&
		    (!output->filter.groups || output->filter.groups & 1U << OP_GROUP_SCHED))
			OP_PUSH(shown, **thread);
	OP_SORT(shown, busiest_first);
	shown.len = begin_table(output, "Threads", shown.len);
	if (shown.len)
		fprintf(output->out, "%8s%8s%10s%10s%10s%10s%10s%9s%9s  name\n", "pid", "tid",
			"running", "CPU wait", "sleeping", "uninterr.", "unknown", "blocks",
			"preempts");
	OP_EACH (thread, shown) {
		fprintf(output->out, "%8u%8u", thread->pid, thread->tid);
		for (size_t i = 1; i <= OP_STATE_COUNT; i++)
			fprintf(output->out, "%10s",
				thread->state_ns[i % OP_STATE_COUNT]
					? BRIEF(thread->state_ns[i % OP_STATE_COUNT])
					: "-");
		fprintf(output->out, " %8" PRIu64 " %8" PRIu64, thread->blocks,
			thread->preemptions);
		put_name(output->out, thread->name);
	}
}

static void put_durations_heading(FILE *out, const char *count)
{
	fprintf(out, "%9s%10s%10s", count, "total", "longest");
}

static void put_durations(FILE *out, const struct op_durations *is)
{
	fprintf(out, "%9" PRIu64 "%10s%10s", is->count, BRIEF(is->total_ns), BRIEF(is->longest_ns));
}

static void put_timed_name(FILE *out, const struct op_durations *is, const char *name)
{
	OP_AUTO_FREE char *text =
		is->unfinished ? op_format("%s (%" PRIu64 " unfinished)", name, is->unfinished)
			       : op_strdup(name);

	put_name(out, text);
}

static void put_holders(const struct op_trace_output *output, const struct op_trace_lock *lock)
{
	for (size_t i = 0; i < OP_MIN(lock->holders.len, OP_MAX(MOST_CALLERS, output->top / 10));
	     i++) {
		const struct op_trace_holder *holder = &lock->holders.at[i];
		OP_AUTO_FREE char *text =
			op_format("  held by %u %s, released in %s", holder->thread->tid,
				  holder->thread->name, holder->chain);

		put_durations(output->out, &holder->is);
		put_name(output->out, text);
	}
}

static void put_locks(const struct op_trace_output *output, const char *title,
		      const struct op_trace_lock *locks, size_t count)
{
	FILE *out = output->out;

	count = begin_table(output, title, count);
	for (size_t i = 0; i < count; i++) {
		const struct op_trace_lock *lock = &locks[i];
		OP_AUTO_FREE char *name = op_format(
			"%s %s%s%#" PRIx64 "%s%s of process %" PRIu64, lock->kind,
			lock->variable ? lock->variable : "", lock->variable ? " at " : "",
			lock->address, lock->mapping ? " in " : "",
			lock->mapping ? lock->mapping : "", lock->pid);

		if (!i) {
			put_durations_heading(out, "waits");
			put_name(out, "futex, and its callers");
		}
		put_durations(out, &lock->is);
		put_timed_name(out, &lock->is, name);
		for (size_t j = 0;
		     j < OP_MIN(lock->callers.len, OP_MAX(MOST_CALLERS, output->top / 10)); j++) {
			put_durations(out, &lock->callers.at[j].is);
			fputs("  ", out);
			put_name(out, lock->callers.at[j].chain);
		}
		put_holders(output, lock);
	}
}

static void put_files(const struct op_trace_output *output, const struct op_trace_summary *summary)
{
	size_t count = begin_table(output, "Files, pipes and sockets", summary->files.len);

	for (size_t i = 0; i < count; i++) {
		const struct op_trace_file *file = &summary->files.at[i];

		if (!i) {
			put_durations_heading(output->out, "calls");
			fprintf(output->out, "%9s%13s%9s%13s%8s  name\n", "reads", "bytes",
				"writes", "bytes", "errors");
		}
		put_durations(output->out, &file->is);
		fprintf(output->out,
			" %8" PRIu64 " %12" PRIu64 " %8" PRIu64 " %12" PRIu64 " %7" PRIu64,
			file->reads, file->read_bytes, file->writes, file->written_bytes,
			file->errors);
		put_timed_name(output->out, &file->is, file->name);
	}
}

static void put_totals(const struct op_trace_output *output, const struct op_trace_summary *summary,
		       enum op_total_kind kind, const char *title)
{
	size_t count = begin_table(output, title, summary->totals[kind].len);

	for (size_t i = 0; i < count; i++) {
		const struct op_trace_total *total = &summary->totals[kind].at[i];

		if (!i && kind < OP_TOTAL_SIGNAL) {
			put_durations_heading(output->out, "calls");
			put_name(output->out, "name");
		} else if (!i) {
			fputs(kind == OP_TOTAL_SIGNAL ? " received      sent  name\n"
						      : "    minor     major  function\n",
			      output->out);
		}
		if (kind < OP_TOTAL_SIGNAL)
			put_durations(output->out, &total->is);
		else
			fprintf(output->out, "%9" PRIu64 " %9" PRIu64, total->is.count,
				total->other);
		put_timed_name(output->out, &total->is, total->name);
	}
}

static void put_histogram(FILE *out, const struct op_trace_total *total)
{
	size_t first = OP_BUCKETS, end = 0;
	uint64_t most = 1;

	for (size_t i = 0; i < OP_BUCKETS; i++) {
		first = total->buckets[i] ? OP_MIN(first, i) : first;
		end = total->buckets[i] ? i + 1 : end;
		most = OP_MAX(most, total->buckets[i]);
	}
	op_put_owned_line(out, "\nLatency of ",
			  op_format("%s (%" PRIu64 ", %s in all):", total->name, total->is.count,
				    BRIEF(total->is.total_ns)));
	for (size_t i = first; i < end; i++) {
		fprintf(out, "  under %8s %10" PRIu64 "%s", BRIEF(OP_BUCKET_END_NS(i)),
			total->buckets[i], total->buckets[i] ? " " : "");
		for (uint64_t mark = 0; mark * most < total->buckets[i] * BAR_WIDTH; mark++)
			fputc('#', out);
		fputc('\n', out);
	}
}

void op_put_trace_text(const struct op_trace_output *output, const struct op_trace_summary *summary)
{
	const struct op_trace *trace = &summary->trace;
	size_t locks = 0;

	op_put_owned_line(output->out, "",
			  op_format("Trace on %s from %s: %s, %" PRIu64 " events, %" PRIu64 " lost",
				    trace->host, op_time_text(trace->origin_wall_ns).text,
				    BRIEF(trace->end_ns), trace->events, trace->lost));
	if (trace->since_ns || trace->until_ns < trace->end_ns)
		fprintf(output->out, "Only from %.6f s to %.6f s\n",
			(double)trace->since_ns / OP_SECOND,
			(double)OP_MIN(trace->until_ns, trace->end_ns) / OP_SECOND);
	put_threads(output, trace);
	while (locks < summary->locks.len && !strcmp(summary->locks.at[locks].kind, "lock"))
		locks++;
	put_locks(output, "Contended locks", summary->locks.at, locks);
	if (locks < summary->locks.len)
		put_locks(output, "Other waits on futexes", summary->locks.at + locks,
			  summary->locks.len - locks);
	put_files(output, summary);
	put_totals(output, summary, OP_TOTAL_FUNCTION, "Functions");
	put_totals(output, summary, OP_TOTAL_REGION, "Regions");
	put_totals(output, summary, OP_TOTAL_SIGNAL, "Signals");
	put_totals(output, summary, OP_TOTAL_FAULTS, "Page faults");
	for (size_t i = 0, count = begin_table(output, "Marks", summary->marks.len); i < count;
	     i++) {
		fprintf(output->out, "%12.6f s", (double)summary->marks.at[i].time_ns / OP_SECOND);
		put_name(output->out, summary->marks.at[i].text);
	}
	for (enum op_total_kind kind = 0; kind < OP_TOTAL_SIGNAL; kind++)
		for (size_t i = 0; i < OP_MIN(summary->totals[kind].len, output->top); i++)
			if (summary->totals[kind].at[i].is.count > 1)
				put_histogram(output->out, &summary->totals[kind].at[i]);
}
