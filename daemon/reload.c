/* Makes the daemon read its settings again, on the controller's thread. */
#include "daemon/daemon.h"

#include "daemon/cost.h"
#include "libutil/lock.h"

#include <malloc.h>

static void log_changes(const struct op_notes *notes, const struct op_settings *old,
			const struct op_settings *next)
{
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		const char *before = op_settings_value(old, id),
			   *after = op_settings_value(next, id);

		if (!op_same_text(before, after))
			op_note(notes, "reloaded: %s is now %s, and was %s",
				op_setting_table[id].key, after ? after : "the default",
				before ? before : "the default");
	}
}

/* Does all that can fail, so that a failure leaves the running shift as it is. */
static struct op_error *open_next(struct daemon *daemon, struct shift *next)
{
	struct op_recording recording = daemon->shift->setup.recording;

	recording.takes_over = true;
	OP_TRY(shift_open(next, &recording));
	return op_setup_share(&daemon->session, next->setup.readers);
}

/* Returns the shift that has ended. */
static struct shift *change_shift(struct daemon *daemon, struct shift *next)
{
	struct shift *old = daemon->shift;

	op_keeper_set_limits(daemon->session.keeper, next->setup.limits);
	/* The store has logged any failure to write. */
	op_failed(op_live_take_over(next->live, old->live));
	OP_LOCK(&daemon->shift_lock);
	daemon->past_bpf_ns += cost_measure(old->live, old->monitor).cpu_ns[COST_BPF];
	governor_init(&next->governor, &next->setup, next->live, next->monitor, &daemon->log.notes);
	governor_forget_cost(&next->governor);
	daemon->shift = next;
	return old;
}

struct op_error *daemon_reload(struct daemon *daemon, bool *has_changed)
{
	struct shift *spare;
	struct op_error *err = shift_load(daemon->session.path, &spare);

	*has_changed =
		!err && op_settings_need_reload(&daemon->shift->settings, &spare->settings, true);
	if (*has_changed)
		err = open_next(daemon, spare);
	if (*has_changed && !err) {
		spare = change_shift(daemon, spare);
		log_changes(&daemon->log.notes, &spare->settings, &daemon->shift->settings);
		op_setup_explain(&daemon->shift->setup, &daemon->log.notes);
	}
	op_failed(shift_close(spare));
	malloc_trim(0);
	err = op_wrap(err, "the daemon keeps its old settings");
	if (err)
		op_note(&daemon->log.notes, "warning: %s", err->message);
	return err;
}
