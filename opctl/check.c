/* Carries out --check-config, which finds what would stop a daemon from starting. It changes
 * nothing. */
#include "opctl/opctl.h"

#include "libutil/file.h"

#include <unistd.h>

static struct op_error *load(const char *session_dir, const char *file,
			     struct op_settings *settings)
{
	OP_AUTO_LIST struct op_list paths = { 0 };

	if (file && access(file, R_OK))
		return op_remedy(op_fail_errno("cannot read %s", file),
				 "give a file like " OP_SERVICE_CONFIG
				 ", or none to check the service's own");
	if (!file && !op_is_history_dir(session_dir)) {
		if (access(session_dir, X_OK))
			return op_remedy(op_fail_errno("cannot read %s", session_dir),
					 "give a session directory, or leave --session-dir out to "
					 "check the service");
		op_say(stdout, "Checking %s/" OP_CONFIG_FILE, session_dir);
		return op_setup_load(session_dir, settings);
	}
	if (file)
		op_list_add(&paths, file);
	else
		op_service_config_files(&paths);
	OP_EACH (path, paths)
		op_say(stdout, "Checking %s", *path);
	if (!paths.len)
		puts("There is no " OP_SERVICE_CONFIG " and no drop-in, so the defaults apply.");
	return op_settings_load_files(settings, &paths);
}

struct op_error *check_config(const char *session_dir, const char *file)
{
	OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };
	OP_AUTO(op_setup_deinit) struct op_setup setup = { 0 };

	OP_TRY(load(session_dir, file, &settings));
	if (geteuid()) {
		OP_TRY(op_config_parse(&setup.config, &settings));
		puts("The syntax is right. Run this as root to try the settings on this machine.");
		return NULL;
	}
	op_raise_limits();
	OP_TRY(op_setup_check_lines(&settings));
	OP_TRY(op_setup_init(&setup, &settings, -1));
	op_setup_explain(&setup, &op_to_stdout);
	OP_TRY(op_setup_try(&setup, &op_to_stdout));
	puts("The settings work on this machine.");
	return NULL;
}
