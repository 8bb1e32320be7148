/* The blocks of metrics, and the sums of metrics over time and over subjects. */
#include "tests/unit/support.h"

#include "libdb/format/metric_blocks.h"

#define WINDOWS 150 /* It is more than two key blocks' worth. */

static const char *const names[] = { NULL, "a", "b", "sda" };

static uint64_t random_figure(uint64_t *seed)
{
	return random_below(seed, 3) ? 7 : random_next(seed) >> (2 + random_below(seed, 62));
}

static void add_random_subject(uint64_t *seed, struct op_metrics *metrics)
{
	struct op_subject_key key = { names[random_below(seed, OP_LEN(names))],
				      (uint32_t)random_below(seed, OP_SUBJECT_KINDS),
				      (uint32_t)random_below(seed, 3) };
	const struct op_subject_kind_info *kind = &op_subject_kinds[key.kind];
	struct op_subject *subject = op_metrics_subject(metrics, key);
	bool is_idle = random_below(seed, 2);

	for (unsigned metric = 0; metric < kind->metric_count; metric++) {
		bool is_counter = kind->metrics[metric].type == OP_COUNTER;

		if (!is_idle && !random_below(seed, 20))
			continue;
		op_metrics_set(metrics, subject, metric,
			       is_idle ? !is_counter : random_figure(seed));
		if (is_idle || random_below(seed, 4))
			continue;
		struct op_value *value = &op_values_of(metrics, subject)[metric];

		value->most += random_figure(seed);
		value->least = random_below(seed, value->least);
	}
}

/* Random windows, and their blocks. */
struct history {
	struct op_metrics windows[WINDOWS];
	struct op_buffer blocks[WINDOWS];
	struct op_segment segment;
};

static void make_history(struct history *history, uint64_t seed)
{
	OP_AUTO(op_metric_encoder_deinit) struct op_metric_encoder encoder = { 0 };
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };

	for (uint32_t i = 0; i < WINDOWS; i++) {
		history->windows[i].measured_ns = 1000 * (1 + random_below(&seed, OP_SECOND));
		for (uint64_t left = random_below(&seed, 150); left; left--)
			add_random_subject(&seed, &history->windows[i]);
		op_put_metrics_block(&encoder, &codec, &history->blocks[i], i,
				     &history->windows[i]);
		OP_PUSH(history->segment.windows, { .first_sequence = i, .last_sequence = i });
		OP_PUSH(history->segment.metric_blocks, op_buffer_cursor(&history->blocks[i]));
	}
}

static void history_deinit(struct history *history)
{
	for (size_t i = 0; i < WINDOWS; i++) {
		op_metrics_deinit(&history->windows[i]);
		free(history->blocks[i].at);
	}
	free(history->segment.windows.at);
	free(history->segment.metric_blocks.at);
}

static void expect_subject(const struct op_metrics *read, const struct op_subject *subject,
			   const struct op_metrics *written)
{
	struct op_subject_key key = subject->key;

	for (size_t i = 0; i < OP_LEN(names); i++)
		key.name = op_same_text(key.name, names[i]) ? names[i] : key.name;
	const struct op_subject *original = op_metrics_find(written, key);

	assert_non_null(original);
	assert_int_equal(subject->present, original->present);
	for (unsigned metric = 0; metric < op_subject_kinds[key.kind].metric_count; metric++)
		assert_memory_equal(&op_values_of(read, subject)[metric],
				    &op_values_of(written, original)[metric],
				    sizeof(struct op_value));
}

/* Checks every window that the walk gives, and returns how many there were. */
static size_t count_true_windows(const struct history *history, unsigned kinds)
{
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_METRIC_WALK struct op_metric_walk walk = { &history->segment, kinds,
							   .strings = &strings };
	size_t count = 0;

	for (; op_metric_walk_next(&walk); count++) {
		const struct op_metrics *written = &history->windows[walk.window];
		size_t wanted = 0;

		OP_EACH (subject, written->subjects)
			wanted += kinds >> subject->key.kind & 1;
		assert_int_equal(walk.metrics.subjects.len, wanted);
		assert_int_equal(walk.metrics.measured_ns, written->measured_ns);
		OP_EACH (subject, walk.metrics.subjects)
			expect_subject(&walk.metrics, subject, written);
	}
	assert_false(walk.has_unknown);
	return count;
}

static void blocks_come_back_as_they_were(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 8; seed++) {
		OP_AUTO(history_deinit) struct history history = { 0 };

		make_history(&history, seed << 32);
		assert_int_equal(count_true_windows(&history, OP_ALL_SUBJECTS), WINDOWS);
		assert_int_equal(count_true_windows(&history, 1U << seed), WINDOWS);
	}
}

static void a_lost_block_costs_only_those_before_the_next_key_block(void **state)
{
	OP_AUTO(history_deinit) struct history history = { 0 };
	struct op_cursor *blocks;

	(void)state;
	make_history(&history, 0);
	blocks = history.segment.metric_blocks.at;
	memmove(blocks + 60, blocks + 61,
		(--history.segment.metric_blocks.len - 60) * sizeof *blocks);
	assert_int_equal(count_true_windows(&history, OP_ALL_SUBJECTS), WINDOWS - 4);
}

static void crafted_blocks_do_no_harm(void **state)
{
	OP_AUTO(history_deinit) struct history history = { 0 };
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	uint64_t seed = 5, refused = 0;

	(void)state;
	make_history(&history, seed);
	history.segment.metric_blocks.len = 3;
	for (int round = 0; round < 2000; round++) {
		OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
		OP_AUTO_METRIC_WALK struct op_metric_walk walk = { &history.segment,
								   OP_ALL_SUBJECTS,
								   .strings = &strings };
		OP_AUTO(op_metrics_deinit) struct op_metrics sum = { 0 };
		OP_AUTO_FREE struct op_buffer crafted = { 0 };
		struct op_block block;

		op_block_next(&(struct op_block_walk){ .in = op_buffer_cursor(&history.blocks[1]) },
			      &block);
		OP_AUTO_FREE struct op_buffer payload =
			mutated(&seed, op_block_payload(&codec, &block));

		op_block_put(&codec, &crafted, OP_BLOCK_METRICS, &payload, 1);
		history.segment.metric_blocks.at[1] = op_buffer_cursor(&crafted);
		while (op_metric_walk_next(&walk))
			op_metrics_merge(&sum, &walk.metrics);
		refused += walk.is_damaged;
	}
	assert_true(refused > 500);
}

static const struct op_subject_key first = { NULL, OP_OF_PROCESS, 1 },
				   second = { NULL, OP_OF_PROCESS, 2 };

static void set_process(struct op_metrics *metrics, struct op_subject_key key, uint64_t written,
			uint64_t resident)
{
	struct op_subject *subject = op_metrics_subject(metrics, key);

	metrics->measured_ns = 10 * OP_SECOND;
	op_metrics_set(metrics, subject, OP_PROCESS_WRITTEN, written);
	op_metrics_set(metrics, subject, OP_PROCESS_RESIDENT, resident);
}

static void expect_figures(const struct op_metrics *metrics, struct op_subject_key key,
			   unsigned metric, struct op_value expected)
{
	const struct op_value *value =
		&op_values_of(metrics, op_metrics_find(metrics, key))[metric];

	assert_int_equal(value->value, expected.value);
	assert_int_equal(value->least, expected.least);
	assert_int_equal(value->most, expected.most);
}

static void merging_twice_keeps_sums_and_peaks(void **state)
{
	static const uint64_t figures[][2] = { { 5, 100 }, { 900, 700 }, { 0, 50 }, { 20, 60 } };
	OP_AUTO(op_metrics_deinit) struct op_metrics whole = { 0 };
	OP_AUTO(op_metrics_deinit) struct op_metrics half = { 0 };
	OP_AUTO(op_metrics_deinit) struct op_metrics window = { 0 };

	(void)state;
	for (size_t i = 0; i < OP_LEN(figures); i++) {
		op_metrics_clear(&window);
		set_process(&window, first, figures[i][0], figures[i][1]);
		if (!i)
			set_process(&window, second, 1, 300);
		op_metrics_merge(&half, &window);
		if (i % 2 == 0)
			continue;
		op_metrics_end_merging(&half);
		op_metrics_merge(&whole, &half);
		op_metrics_clear(&half);
	}
	op_metrics_end_merging(&whole);
	assert_int_equal(whole.measured_ns, 40 * OP_SECOND);
	expect_figures(&whole, first, OP_PROCESS_WRITTEN, (struct op_value){ 925, 0, 900 });
	expect_figures(&whole, first, OP_PROCESS_RESIDENT, (struct op_value){ 60, 50, 700 });
	expect_figures(&whole, second, OP_PROCESS_RESIDENT, (struct op_value){ 0, 0, 300 });
	assert_false(op_subject_has(op_metrics_find(&whole, first), OP_PROCESS_READ));
}

static void joined_peaks_are_only_those_that_are_certain(void **state)
{
	OP_AUTO(op_metrics_deinit) struct op_metrics two = { 0 };
	OP_AUTO(op_metrics_deinit) struct op_metrics group = { 0 };

	(void)state;
	set_process(&two, first, 1, 100);
	set_process(&two, second, 2, 10);
	two.values.at[two.subjects.at[0].first + OP_PROCESS_RESIDENT].most = 500;
	two.values.at[two.subjects.at[1].first + OP_PROCESS_RESIDENT].most = 400;
	OP_EACH (subject, two.subjects)
		op_metrics_join(&group, first, &two, subject);
	expect_figures(&group, first, OP_PROCESS_WRITTEN, (struct op_value){ 3, 0, 0 });
	expect_figures(&group, first, OP_PROCESS_RESIDENT, (struct op_value){ 110, 110, 510 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blocks_come_back_as_they_were),
		cmocka_unit_test(a_lost_block_costs_only_those_before_the_next_key_block),
		cmocka_unit_test(crafted_blocks_do_no_harm),
		cmocka_unit_test(merging_twice_keeps_sums_and_peaks),
		cmocka_unit_test(joined_peaks_are_only_those_that_are_certain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
