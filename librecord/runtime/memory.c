#include "librecord/runtime/memory.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/map.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define PAGE 4096
#define PIECE_BYTES (64 * OP_KIB)
#define MOST_SOURCE_BYTES (64 * OP_MIB)
#define MOST_LINES 500000
#define MOST_BACKLOG 16
#define PATIENCE_NS (100 * OP_MS) /* The recorder waits at most this long in each second. */

struct job {
	uint32_t tid;
	struct op_source_text text;
	struct op_line_starts starts;
	char *path;
	bool has_read;
	bool is_abandoned; /* Whichever thread sets this second frees the job. Atomic. */
};

/* Returns whether the worker can take another job. */
static bool prepare(struct op_memory_reader *reader)
{
	uint64_t now_ns = op_now_ns();

	if (!reader->worker)
		reader->worker = op_worker_start("op-memory");
	if (now_ns - reader->recent_since_ns > OP_SECOND) {
		memset(reader->recent, 0, sizeof reader->recent);
		reader->recent_since_ns = now_ns;
		reader->waited_ns = 0;
	}
	return op_worker_backlog(reader->worker) < MOST_BACKLOG;
}

static void run_page_in(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;

	op_proc_read_memory(job->tid, job->text.address, job->text.start, 1);
}

void op_memory_page_in(struct op_memory_reader *reader, uint64_t address)
{
	uint64_t key = op_mix(reader->tid, address / PAGE),
		 *recent = &reader->recent[key % OP_LEN(reader->recent)];

	/* A slot serves once a second, which bounds the work that a process can cause. */
	if (address < PAGE || !prepare(reader) || *recent)
		return;
	*recent = key;
	op_worker_add(reader->worker, run_page_in,
		      op_memdup(&(struct job){ reader->tid, .text.address = address },
				sizeof(struct job)));
}

static bool starts_as_it_did(const struct job *job, uint64_t size)
{
	uint8_t start[sizeof job->text.start];

	size = OP_MIN(size, sizeof start);
	return op_proc_read_memory(job->tid, job->text.address, start, size) &&
	       !memcmp(start, job->text.start, size);
}

/* The collector may move the text and reuse its place, so its start is checked first and last. */
static bool read_lines(struct job *job)
{
	uint64_t width = job->text.width, size = job->text.length * width;
	OP_AUTO_FREE uint8_t *piece = op_alloc(PIECE_BYTES, 1);

	if (width - 1 > 1 || size > MOST_SOURCE_BYTES)
		return false;
	OP_PUSH(job->starts, { 0, 1 });
	for (uint64_t done = 0, step; done < size; done += step) {
		step = OP_MIN(size - done, PIECE_BYTES);
		if (!op_proc_read_memory(job->tid, job->text.address + done, piece, step) ||
		    (!done &&
		     memcmp(piece, job->text.start, OP_MIN(step, sizeof job->text.start)) != 0))
			return false;
		for (const uint8_t *at = piece;
		     (at = memchr(at, '\n', step - (size_t)(at - piece))); at++) {
			uint64_t offset = (uint64_t)(at - piece);

			if (job->starts.len == MOST_LINES)
				return false;
			if (width == 1 || (offset % 2 == 0 && !at[1]))
				OP_PUSH(job->starts, { (uint32_t)((done + offset) / width + 1),
						       (uint32_t)job->starts.len + 1 });
		}
	}
	return starts_as_it_did(job, size);
}

static void abandon(struct job *job)
{
	if (!__atomic_exchange_n(&job->is_abandoned, true, __ATOMIC_ACQ_REL))
		return;
	free(job->starts.at);
	free(job->path);
	free(job);
}

static void run_find_lines(void *argument)
{
	struct job *job = argument;

	job->has_read = read_lines(job);
	abandon(job);
}

/* Returns whether the job has succeeded in time. The caller then abandons it in any case. */
static bool run_briefly(struct op_memory_reader *reader, void (*run)(void *job), struct job *job)
{
	if (!prepare(reader) || reader->waited_ns >= PATIENCE_NS) {
		job->is_abandoned = true;
		return false;
	}
	uint64_t began_ns = op_now_ns();
	bool has_run = op_worker_await(reader->worker, op_worker_add(reader->worker, run, job),
				       PATIENCE_NS - reader->waited_ns);

	reader->waited_ns += op_now_ns() - began_ns;
	return has_run && job->has_read;
}

bool op_memory_find_lines(struct op_memory_reader *reader, const struct op_source_text *text,
			  struct op_line_starts *starts)
{
	struct job *job = op_memdup(&(struct job){ reader->tid, .text = *text }, sizeof *job);
	bool has_read = run_briefly(reader, run_find_lines, job);

	if (has_read) {
		*starts = job->starts;
		job->starts.at = NULL;
	}
	abandon(job);
	return has_read;
}

/* The process may have changed its directory since it read the file, so the file must be there. */
static void run_find_file(void *argument)
{
	struct job *job = argument;
	OP_AUTO_FREE char *link = op_format("/proc/%u/cwd", job->tid);
	OP_AUTO_CLOSE int directory = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const char *relative = job->path + (op_starts_with(job->path, "./") ? 2 : 0);
	OP_AUTO_CLOSE int file = op_open_beneath(directory, relative);
	char path[PATH_MAX] = "";

	job->has_read = file >= 0 && readlink(link, path, sizeof path - 1) > 0;
	OP_AUTO_FREE char *given = job->path;

	job->path = op_format("%s/%s", strcmp(path, "/") ? path : "", relative);
	abandon(job);
}

char *op_memory_find_file(struct op_memory_reader *reader, const char *path)
{
	struct job *job =
		op_memdup(&(struct job){ reader->tid, .path = op_strdup(path) }, sizeof *job);
	char *found = run_briefly(reader, run_find_file, job) ? op_strdup(job->path) : NULL;

	abandon(job);
	return found;
}

void op_memory_reader_deinit(struct op_memory_reader *reader)
{
	op_worker_finish(reader->worker);
}
