#include "bpf/tasks.h"

#include "bpf/loader.h"
#include "libutil/file.h"

#ifdef HAVE_BPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define INITIAL_PID_NAMESPACE 0xeffffffc /* The kernel gives it this fixed inode number. */

struct op_task_feed {
	struct op_bpf bpf;
	OP_VEC(struct bpf_link *) links;
	int lister; /* The descriptor of the iterator's link. */
	int ring_fd, totals_fd;
	struct ring_buffer *ring;

	/* These are for the drain that is under way. */
	struct op_cursor listed; /* The listed threads that have not been visited yet. */
	op_task_visitor *visit;
	void *context;
};

static void visit_listed_until(struct op_task_feed *feed, uint64_t time_ns)
{
	const struct op_task_record *next;

	while (feed->listed.left >= sizeof *next &&
	       (next = (const void *)feed->listed.at)->time_ns <= time_ns) {
		op_take(&feed->listed, sizeof *next);
		feed->visit(feed->context, next, (struct op_cursor){ 0 });
	}
}

static int take_record(void *context, void *bytes, size_t size)
{
	struct op_task_feed *feed = context;
	const struct op_task_record *record = bytes;

	visit_listed_until(feed, record->time_ns);
	feed->visit(feed->context, record, op_cursor_over(record + 1, size - sizeof *record));
	return 0;
}

static struct op_error *attach(struct op_task_feed *feed)
{
	struct bpf_program *program;
	struct stat namespace;

	/* The records have the IDs of the initial namespace, which would not match the samples'. */
	if (!stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != INITIAL_PID_NAMESPACE)
		return op_fail("the daemon runs in a PID namespace");
	OP_TRY(op_bpf_load(&feed->bpf, OP_BPF_TASKS));
	feed->ring_fd = bpf_object__find_map_fd_by_name(feed->bpf.object, "ring");
	feed->totals_fd = bpf_object__find_map_fd_by_name(feed->bpf.object, "totals");
	feed->ring = ring_buffer__new(feed->ring_fd, take_record, feed, NULL);
	if (!feed->ring)
		return op_fail_errno("cannot map the BPF program's ring");
	bpf_object__for_each_program(program, feed->bpf.object)
	{
		struct bpf_link *link = bpf_program__attach(program);

		if (libbpf_get_error(link))
			return op_fail_errno("cannot attach the BPF program");
		OP_PUSH(feed->links, link);
		if (!strcmp(bpf_program__name(program), "list"))
			feed->lister = bpf_link__fd(link);
	}
	return NULL;
}

struct op_error *op_task_feed_open(struct op_task_feed **out)
{
	struct op_task_feed *feed = OP_NEW(struct op_task_feed);
	struct op_error *err = attach(feed);

	if (err)
		op_task_feed_close(feed);
	else
		*out = feed;
	return err;
}

void op_task_feed_close(struct op_task_feed *feed)
{
	if (!feed)
		return;
	OP_EACH (link, feed->links)
		bpf_link__destroy(*link);
	free(feed->links.at);
	ring_buffer__free(feed->ring);
	op_bpf_close(&feed->bpf);
	free(feed);
}

int op_task_feed_fd(const struct op_task_feed *feed)
{
	return feed->ring_fd;
}

bool op_task_feed_drain(struct op_task_feed *feed, bool lists, op_task_visitor *visit,
			void *context)
{
	OP_AUTO_CLOSE int fd = lists ? bpf_iter_create(feed->lister) : -1;
	OP_AUTO_FREE struct op_buffer listed = { 0 };
	bool is_listed = fd >= 0 && !op_failed(op_read_fd(fd, OP_GIB, &listed));

	feed->listed = op_buffer_cursor(&listed);
	feed->visit = visit;
	feed->context = context;
	ring_buffer__consume(feed->ring);
	visit_listed_until(feed, UINT64_MAX);
	return is_listed;
}

struct op_task_totals op_task_feed_totals(const struct op_task_feed *feed)
{
	struct op_task_totals totals = { 0 };

	bpf_map_lookup_elem(feed->totals_fd, &(uint32_t){ 0 }, &totals);
	return totals;
}
#else /* In a build without BPF no feed opens, so the rest is never called. */
struct op_error *op_task_feed_open(struct op_task_feed **out)
{
	(void)out;
	return op_bpf_load(NULL, OP_BPF_TASKS);
}

void op_task_feed_close(struct op_task_feed *feed)
{
	(void)feed;
}

int op_task_feed_fd(const struct op_task_feed *feed)
{
	(void)feed;
	return -1;
}

bool op_task_feed_drain(struct op_task_feed *feed, bool lists, op_task_visitor *visit,
			void *context)
{
	(void)feed, (void)lists, (void)visit, (void)context;
	return false;
}

struct op_task_totals op_task_feed_totals(const struct op_task_feed *feed)
{
	(void)feed;
	return (struct op_task_totals){ 0 };
}
#endif
