#include "daemon/shift.h"

struct op_error *shift_load(const char *session_dir, struct shift **out)
{
	struct shift *shift = *out = OP_NEW(struct shift);

	OP_TRY(op_setup_load(session_dir, &shift->settings));
	return op_setup_init(&shift->setup, &shift->settings, -1);
}

struct op_error *shift_open(struct shift *shift, const struct op_recording *recording)
{
	struct op_setup *setup = &shift->setup;

	setup->recording.set = OP_CURRENT;
	setup->recording.session = recording->session;
	setup->recording.notes = recording->notes;
	setup->recording.verbose = recording->verbose;
	setup->recording.takes_over = recording->takes_over;
	if (setup->config.watched & OP_WATCHES_METRICS) {
		shift->monitor =
			op_monitor_new((struct op_collecting){ setup->config.command_lines, "" });
		setup->recording.metrics = op_monitor_source(shift->monitor);
	}
	return op_live_open(&setup->sampling, &setup->recording, setup->config.queue_samples,
			    &shift->live);
}

struct op_error *shift_close(struct shift *shift)
{
	if (!shift)
		return NULL;
	struct op_error *err = op_live_close(shift->live);

	op_monitor_free(shift->monitor);
	op_setup_deinit(&shift->setup);
	op_settings_deinit(&shift->settings);
	free(shift);
	return err;
}
