/* The store: what is written comes back, and damage never invents or doubles a sample. */
#include "tests/unit/support.h"

#include "libdb/segment/file.h"
#include "libdb/segment/reader.h"
#include "libdb/segment/writer.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define WINDOWS 4
#define ROWS 40

struct sums {
	uint64_t samples, checksum, lost, damaged;
};

static void add_rows(struct sums *sums, const struct op_group *group, const char *path)
{
	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		sums->samples += row->samples;
		sums->checksum += op_mix(op_mix(op_mix(row->offset, row->caller), row->weight),
					 op_hash_bytes(path, strlen(path)));
	}
}

static struct op_error *append_window(struct op_writer *writer, uint64_t *seed, uint32_t number,
				      struct sums *sums)
{
	OP_AUTO_FREE char *path = op_format("/bin/program%u", number);
	struct op_commit commit = { .window.counts[0].lost = 1 };
	struct op_row rows[ROWS];
	uint64_t before = sums->samples;

	for (size_t i = 0; i < ROWS; i++) {
		rows[i] = (struct op_row){ .offset = (i ? rows[i - 1].offset : 0) +
						     (random_next(seed) >> (8 + i)),
					   .caller = (uint32_t)random_below(seed, number + 2),
					   .samples = 1 + random_below(seed, 300) };
		rows[i].weight = number % 2 ? random_next(seed) >> 20 : rows[i].samples * 1000;
	}
	OP_PUSH(commit.fresh.images, { OP_IMAGE_ELF, path, .owner_uid = number });
	OP_PUSH(commit.fresh.texts, "/");
	OP_PUSH(commit.fresh.contexts, { .application = number,
					 .cgroup = number,
					 .cpu = number % 2,
					 .tgid = OP_MERGED,
					 .tid = OP_MERGED });
	OP_PUSH(commit.fresh.nodes, { 16ULL * number, op_native_code_id(number), number });
	OP_PUSH(commit.groups, { .context = number,
				 .code = op_native_code_id(number),
				 .row_count = ROWS,
				 .rows = rows });
	add_rows(sums, commit.groups.at, path);
	commit.window.counts[0].samples = sums->samples - before;
	sums->lost++;

	struct op_error *err = op_writer_append(writer, &commit);

	op_tables_deinit(&commit.fresh);
	free(commit.groups.at);
	return err;
}

static bool see_segment(void *context, const struct op_segment *segment)
{
	OP_EACH (window, segment->windows)
		((struct sums *)context)->lost += window->counts[0].lost;
	return true;
}

static void see_group(void *context, const struct op_segment *segment, const struct op_group *group)
{
	add_rows(context, group, segment->tables.images.at[group->code.number].path);
}

static struct sums read_back(const struct op_session *session)
{
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_LIST struct op_list damage = { 0 };
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, OP_CURRENT);
	struct sums sums = { 0 };

	assert_ok(
		op_samples_read(dir, "",
				&(struct op_reading){ see_segment, see_group, &sums, true, &strings,
						      NULL, &damage, NULL, .event = NULL }));
	sums.damaged = damage.len;
	return sums;
}

static struct op_writer *open_writer(struct op_session *session, const char *folder)
{
	struct op_writer *writer;

	if (session->dir < 0)
		assert_ok(op_session_create(session, folder));
	assert_ok(op_writer_open(
		session, OP_CURRENT,
		&(struct op_header){ .event_count = 1, .events[0].name = "cycles" }, &writer));
	return writer;
}

/* `after[i]` is what the first i windows hold. */
static void write_journal(struct op_session *session, const char *folder,
			  struct sums after[WINDOWS + 1], struct op_buffer *journal)
{
	struct op_writer *writer = open_writer(session, folder);
	uint64_t seed = 5;

	after[0] = (struct sums){ 0 };
	for (uint32_t i = 0; i < WINDOWS; i++) {
		after[i + 1] = after[i];
		assert_ok(append_window(writer, &seed, i, &after[i + 1]));
	}
	op_writer_free(writer);
	assert_ok(op_read_file(session->samples, "current/journal", OP_MIB, journal));
}

static void expect_sums(struct sums found, struct sums wanted)
{
	assert_memory_equal(&found, &wanted, sizeof found);
}

static void sealing_keeps_everything_once(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE struct op_buffer journal = { 0 };
	struct sums after[WINDOWS + 1];

	write_journal(&session, *state, after, &journal);
	expect_sums(read_back(&session), after[WINDOWS]);
	op_writer_free(open_writer(&session, *state));
	assert_int_equal(faccessat(session.samples,
				   "current/0000000000-0000000003/1-program1.0-cycles.cpu1", F_OK,
				   0),
			 0);
	expect_sums(read_back(&session), after[WINDOWS]);

	/* As if a crash had come between the segment's rename and the journal's removal. */
	write_file(*state, "samples/current/journal", journal.at, journal.len);
	expect_sums(read_back(&session), after[WINDOWS]);
	op_writer_free(open_writer(&session, *state));
	expect_sums(read_back(&session), after[WINDOWS]);
}

static void a_journal_cut_anywhere_gives_whole_windows(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE struct op_buffer journal = { 0 };
	struct sums after[WINDOWS + 1];

	write_journal(&session, *state, after, &journal);
	for (size_t length = journal.len; length--;) {
		journal.at[length] = 0;
		for (int padded = 0; padded < 2; padded++) {
			write_file(*state, "samples/current/journal", journal.at,
				   padded ? journal.len : length);
			struct sums found = read_back(&session);

			assert_in_range(found.lost, 0, WINDOWS);
			expect_sums(found, after[found.lost]);
		}
	}
}

static void a_flipped_byte_is_noticed_and_costs_its_block(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE struct op_buffer journal = { 0 };
	struct sums after[WINDOWS + 1];
	uint64_t largest = 0;

	write_journal(&session, *state, after, &journal);
	for (size_t i = 0; i < WINDOWS; i++)
		largest = OP_MAX(largest, after[i + 1].samples - after[i].samples);
	for (size_t at = 0; at < journal.len; at++) {
		journal.at[at] ^= 0x10;
		write_file(*state, "samples/current/journal", journal.at, journal.len);
		journal.at[at] ^= 0x10;
		struct sums found = read_back(&session);

		assert_int_equal(found.damaged, 1);
		assert_in_range(found.samples, after[WINDOWS].samples - largest,
				after[WINDOWS].samples);
	}
}

static void sealing_does_not_hide_damage(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE struct op_buffer journal = { 0 };
	struct sums after[WINDOWS + 1];

	write_journal(&session, *state, after, &journal);
	journal.at[journal.len - 100] ^= 1; /* in the last window's rows */
	write_file(*state, "samples/current/journal", journal.at, journal.len);
	op_writer_free(open_writer(&session, *state));
	struct sums found = read_back(&session);

	assert_int_equal(found.samples, after[WINDOWS - 1].samples);
	assert_int_equal(found.damaged, 1);
}

static void a_failed_write_is_counted_as_lost(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	struct op_writer *writer = open_writer(&session, *state);
	struct sums kept = { 0 }, dropped = { 0 };
	struct rlimit before;
	struct stat journal;
	uint64_t seed = 6;

	assert_ok(append_window(writer, &seed, 0, &kept));
	signal(SIGXFSZ, SIG_IGN);
	assert_int_equal(fstatat(session.samples, "current/journal", &journal, 0), 0);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ (rlim_t)journal.st_size + 100, before.rlim_max });
	struct op_error *err = append_window(writer, &seed, 1, &dropped);
	setrlimit(RLIMIT_FSIZE, &before);
	expect_error(err, "cannot write to the journal");
	assert_ok(append_window(writer, &seed, 2, &kept));
	assert_ok(op_writer_seal(writer));
	op_writer_free(writer);
	kept.lost += dropped.lost + dropped.samples;
	expect_sums(read_back(&session), kept);
}

/* With right checksums, so that the damage reaches the decoders. */
static void crafted_payloads_stay_in_bounds(void **state)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer journal = { 0 };
	struct sums after[WINDOWS + 1];
	uint64_t seed = 7, survived = 0;

	write_journal(&session, *state, after, &journal);
	for (int round = 0; round < 1500; round++) {
		OP_AUTO_FREE struct op_buffer crafted = { 0 };
		struct op_block_walk walk = { .in = op_buffer_cursor(&journal) };
		struct op_block block;

		while (op_block_next(&walk, &block)) {
			OP_AUTO_FREE struct op_buffer payload =
				mutated(&seed, op_block_payload(&codec, &block));

			if (random_below(&seed, 8))
				op_put(&crafted, block.whole.at, block.whole.left);
			else
				op_block_put(&codec, &crafted, block.type, &payload, 1);
		}
		write_file(*state, "samples/current/journal", crafted.at, crafted.len);
		survived += read_back(&session).samples > 0;
	}
	assert_true(survived > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(sealing_keeps_everything_once),
		IN_FOLDER(a_journal_cut_anywhere_gives_whole_windows),
		IN_FOLDER(a_flipped_byte_is_noticed_and_costs_its_block),
		IN_FOLDER(a_failed_write_is_counted_as_lost),
		IN_FOLDER(crafted_payloads_stay_in_bounds),
		IN_FOLDER(sealing_does_not_hide_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
