/*
 * The two settings files. opctl stores a session's settings in the file "config" in the session
 * directory, and the daemon reads that file when it starts. The service reads /etc/opscope.conf
 * instead. Both files have the syntax of syntax.h.
 */
#pragma once

#include "libconfig/settings.h"

#define OP_CONFIG_FILE "config"

/* Reads a session's settings. A missing file is no error. */
struct op_error *op_settings_load(struct op_settings *settings, int session_dir);
/* Reads the service's settings, with its preset by default. A missing file is no error. */
struct op_error *op_settings_load_service(struct op_settings *settings);
/* Replaces a session's file atomically, unless the file already holds these settings. */
struct op_error *op_settings_store(const struct op_settings *settings, int session_dir);
