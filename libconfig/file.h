/*
 * The settings files. opctl stores a session's settings in the file "config" in the session
 * directory, and the daemon reads that file when it starts or reloads. The service instead reads
 * /etc/opscope.conf and then its drop-ins. All have the syntax of syntax.h.
 */
#pragma once

#include "libconfig/settings.h"

#define OP_CONFIG_FILE "config"

/* Reads a session's settings. A missing file is no error. */
struct op_error *op_settings_load(struct op_settings *settings, int session_dir);
/* Adds the paths of the service's files that exist, in the order in which they are read. */
void op_service_config_files(struct op_list *paths);
/* Reads these files of the service, of which a later one wins, with its preset by default. */
struct op_error *op_settings_load_files(struct op_settings *settings, const struct op_list *paths);
/* Does that with all the service's files. */
struct op_error *op_settings_load_service(struct op_settings *settings);
/* Replaces a session's file atomically, unless the file already holds these settings. */
struct op_error *op_settings_store(const struct op_settings *settings, int session_dir);
