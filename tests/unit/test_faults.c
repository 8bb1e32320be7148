/*
 * Appends, seals, merges and removes, with each call that changes the disk failing in turn, and
 * with a crash at each. This program's own write, fsync and so on take the place of libc's.
 */
#include "tests/unit/support.h"

#include "libdb/retention/retention.h"
#include "libdb/segment/reader.h"
#include "libdb/segment/writer.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEGMENTS 4
#define WINDOWS_EACH 3
#define WINDOWS (SEGMENTS * WINDOWS_EACH)
#define ROWS 1200
/*
 * Each window has one digit of the sum of all samples to itself, so the sum tells which are there.
 */
#define DIGIT_SHIFT(window) (20 + 2 * (window))

static struct {
	long calls, first_bad, bad_count;
	int errnum; /* 0 for a crash */
	bool has_logged_removal;
} fault;

static bool strikes(void)
{
	if (!fault.bad_count || ++fault.calls < fault.first_bad ||
	    fault.calls >= fault.first_bad + fault.bad_count)
		return false;
	if (!fault.errnum)
		_exit(EXIT_SUCCESS);
	errno = fault.errnum;
	return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t write(int fd, const void *bytes, size_t size)
{
	if (fault.bad_count && fault.calls + 1 == fault.first_bad)
		syscall(SYS_write, fd, bytes, size / 2);
	return strikes() ? -1 : syscall(SYS_write, fd, bytes, size);
}

int fsync(int fd)
{
	return fd < 0 || strikes() ? -1 : 0;
}

int fdatasync(int fd)
{
	return fsync(fd);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return strikes() ? -1 : (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, 0);
}

int unlinkat(int dir, const char *name, int flags)
{
	return strikes() ? -1 : (int)syscall(SYS_unlinkat, dir, name, flags);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
	return strikes() ? -1 : (int)syscall(SYS_mkdirat, dir, name, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static struct op_error *append(struct op_writer *writer, uint32_t window)
{
	struct op_commit commit = { .window = { .start_wall_ns = OP_DAY + 10 * OP_SECOND * window,
						.length_ns = 10 * OP_SECOND } };
	struct op_row rows[ROWS];
	uint64_t seed = 3;

	for (size_t i = 0; i < ROWS; i++) {
		rows[i] = (struct op_row){ i ? rows[i - 1].offset + (random_next(&seed) >> 16) : 0,
					   1, 0, i ? 1 : 1ULL << DIGIT_SHIFT(window),
					   op_mix(i, window) >> 16 };
		commit.window.counts[0].samples += rows[i].samples;
	}
	if (window % WINDOWS_EACH == 0) {
		OP_PUSH(commit.fresh.images, { OP_IMAGE_ELF, "/bin/program", .owner_uid = 0 });
		OP_PUSH(commit.fresh.texts, "/");
		OP_PUSH(commit.fresh.contexts, { .cpu = OP_MERGED });
		OP_PUSH(commit.fresh.nodes, { .offset = 16 });
	}
	OP_PUSH(commit.groups, { .row_count = ROWS, .rows = rows });
	struct op_error *err = op_writer_append(writer, &commit);

	op_tables_deinit(&commit.fresh);
	free(commit.groups.at);
	return err;
}

static bool never(void *unused)
{
	return unused;
}

static bool is_never_pinned(void *unused, const char *name, bool remove)
{
	(void)name, (void)remove;
	return never(unused);
}

static void hear(void *unused, const char *text)
{
	(void)unused;
	fault.has_logged_removal |= op_starts_with(text, "removed");
}

static struct op_error *tidy(const struct op_session *session, uint64_t most_bytes)
{
	OP_AUTO_LIST struct op_list damaged = { 0 };

	return op_tidy(&(struct op_tidying){ session, &(struct op_limits){ .bytes = most_bytes },
					     &(struct op_notes){ hear, NULL }, 0, &damaged,
					     is_never_pinned, never, .context = NULL });
}

static struct op_error *open_writer(const struct op_session *session, struct op_writer **writer)
{
	return op_writer_open(session, OP_CURRENT,
			      &(struct op_header){ .stack_depth = 8,
						   .event_count = 1,
						   .events[0].name = "cycles" },
			      writer);
}

/* Sets a bit in `*acknowledged` for each window that it was told is on disk. */
static void work(const struct op_session *session, uint64_t most_bytes, uint64_t *acknowledged)
{
	struct op_writer *writer;

	while (op_failed(open_writer(session, &writer)))
		;
	for (uint32_t window = 0; window < WINDOWS; window++) {
		if (!op_failed(append(writer, window)))
			*acknowledged |= 1U << window;
		if (window % WINDOWS_EACH == WINDOWS_EACH - 1)
			op_failed(op_writer_seal(writer));
	}
	op_writer_free(writer);
	op_failed(tidy(session, most_bytes));
}

struct found {
	uint64_t samples, lost, grains;
};

static bool see_segment(void *context, const struct op_segment *segment)
{
	struct found *found = context;

	found->grains |= 1U << segment->header.grain;
	OP_EACH (window, segment->windows)
		found->lost += window->counts[0].lost;
	return true;
}

static void see_group(void *context, const struct op_segment *segment, const struct op_group *group)
{
	(void)segment;
	for (size_t i = 0; i < group->row_count; i++)
		((struct found *)context)->samples += group->rows[i].samples;
}

/* A bit for each window in the sum. Each must be there whole, and once. */
static uint64_t windows_in(uint64_t sum)
{
	uint64_t windows = 0;

	for (unsigned window = 0; window < WINDOWS; window++) {
		assert_in_range(sum >> DIGIT_SHIFT(window) & 3, 0, 1);
		windows |= (sum >> DIGIT_SHIFT(window) & 1) << window;
	}
	assert_int_equal(sum % (1U << DIGIT_SHIFT(0)), (ROWS - 1) * __builtin_popcountll(windows));
	return windows;
}

static struct found read_back(const struct op_session *session)
{
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_LIST struct op_list damage = { 0 };
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, OP_CURRENT);
	struct found found = { 0 };

	if (dir >= 0)
		assert_ok(op_samples_read(dir, "",
					  &(struct op_reading){ see_segment, see_group, &found,
								true, &strings, NULL, &damage,
								.wants = NULL }));
	assert_int_equal(damage.len, 0);
	return (struct found){ windows_in(found.samples), windows_in(found.lost), found.grains };
}

static void check(const struct op_session *session, uint64_t acknowledged, bool may_remove)
{
	struct found found = read_back(session), again;
	uint64_t oldest = found.samples & -found.samples;
	struct op_writer *writer;

	/* What retention removes is always the oldest. */
	assert_int_equal(acknowledged & ~found.samples & (may_remove ? ~(oldest - 1) : ~0ULL), 0);
	assert_in_range(__builtin_popcountll(found.samples & ~acknowledged), 0, !fault.errnum);
	assert_int_equal(found.samples & found.lost, 0);
	if (!may_remove && fault.errnum && acknowledged >> (WINDOWS - 1))
		assert_int_equal(found.samples | found.lost, (1U << WINDOWS) - 1);

	/* The next start carries on by itself, and clears away what was left. */
	assert_ok(open_writer(session, &writer));
	op_writer_free(writer);
	assert_ok(tidy(session, 0));
	again = read_back(session);
	assert_int_equal(again.samples, found.samples);
	assert_int_equal(again.lost, found.lost);

	OP_AUTO_LIST struct op_list names = { 0 };

	assert_ok(op_list_dir(session->samples, OP_CURRENT, &names));
	OP_EACH (name, names)
		assert_in_range(**name, '0', '9');
}

/* Returns how many calls it made, if it did not crash. */
static long run_once(const struct op_session *session, uint64_t most_bytes, bool may_remove)
{
	uint64_t *acknowledged = mmap(NULL, sizeof *acknowledged, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	long bad_count = fault.bad_count;
	int status = 0;

	fault.calls = fault.bad_count = 0;
	assert_ok(op_session_remove_set(session, OP_CURRENT));
	fault.bad_count = bad_count;
	pid_t child = fault.errnum ? 0 : fork();

	if (!child)
		work(session, most_bytes, acknowledged);
	if (!child && !fault.errnum)
		_exit(EXIT_SUCCESS);
	fault.bad_count = 0;
	assert_true(!child || (waitpid(child, &status, 0) == child && !status));
	check(session, *acknowledged, fault.errnum ? fault.has_logged_removal : may_remove);
	munmap(acknowledged, sizeof *acknowledged);
	return fault.calls;
}

static long run_without_faults(const struct op_session *session, uint64_t most_bytes,
			       bool may_remove)
{
	fault = (__typeof__(fault)){ .first_bad = 1000000, .bad_count = 1, .errnum = EIO };
	return run_once(session, most_bytes, may_remove);
}

static void try_each_call(const char *folder, int errnum, long bad_count, bool removes)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;

	assert_ok(op_session_create(&session, folder));
	run_without_faults(&session, 0, false);
	uint64_t most_bytes = op_disk_use(session.samples, OP_CURRENT) / (removes ? 2 : 1);
	long calls = run_without_faults(&session, most_bytes, removes);
	struct found clean = read_back(&session);

	assert_true(calls > 80 && (removes || clean.grains > 1));
	assert_int_equal(clean.samples != (1U << WINDOWS) - 1, removes);
	for (long call = 1; call <= calls; call++) {
		fault = (__typeof__(fault)){ 0, call, bad_count, errnum, false };
		run_once(&session, most_bytes, removes);
	}
}

static void each_call_fails(void **state)
{
	try_each_call(*state, EIO, 1, false);
}

static void the_disk_is_full_for_a_while(void **state)
{
	try_each_call(*state, ENOSPC, 6, false);
}

static void each_call_fails_while_removing(void **state)
{
	try_each_call(*state, EIO, 1, true);
}

static void a_crash_while_sealing_or_merging(void **state)
{
	try_each_call(*state, 0, 1, false);
}

static void a_crash_while_removing(void **state)
{
	try_each_call(*state, 0, 1, true);
}

/* The tidying happens once the reader has listed the segments and read the first. */
struct interrupted {
	struct found found;
	const struct op_session *session;
	uint64_t most_bytes;
};

static void tidy_once(void *context, const struct op_segment *segment)
{
	struct interrupted *reader = context;

	(void)segment;
	assert_ok(tidy(reader->session, reader->most_bytes));
	reader->most_bytes = 0;
}

static void a_reader_follows_a_merge_or_starts_again(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;

	assert_ok(op_session_create(&session, *state));
	for (uint64_t divisor = 1; divisor <= 3; divisor += 2) {
		OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
		OP_AUTO_LIST struct op_list damage = { 0 };

		run_without_faults(&session, 0, false);
		OP_AUTO_CLOSE int dir = op_open_dir(session.samples, OP_CURRENT);
		struct interrupted reader = { { 0 },
					      &session,
					      op_disk_use(dir, ".") * 9 / 10 / divisor };
		struct op_error *err = op_samples_read(
			dir, "",
			&(struct op_reading){ see_segment, see_group, &reader, true, &strings,
					      tidy_once, &damage, NULL, .event = NULL });

		assert_int_equal(damage.len, 0);
		if (divisor > 1) {
			expect_error(err, "merged or removed");
			continue;
		}
		assert_ok(err);
		assert_true(reader.found.grains > 1);
		assert_int_equal(windows_in(reader.found.samples), (1U << WINDOWS) - 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(each_call_fails),
		IN_FOLDER(each_call_fails_while_removing),
		IN_FOLDER(the_disk_is_full_for_a_while),
		IN_FOLDER(a_crash_while_sealing_or_merging),
		IN_FOLDER(a_crash_while_removing),
		IN_FOLDER(a_reader_follows_a_merge_or_starts_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
