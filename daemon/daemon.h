/* The daemon's state, and its answers to requests. */
#pragma once

#include "daemon/log.h"
#include "libcli/setup.h"
#include "libctl/control.h"

struct daemon {
	struct op_session session;
	struct op_settings settings;
	struct op_setup setup;
	struct log log;
	struct op_control_server control;
	struct op_live *live;
	uint64_t started_ns;
	bool ending;
};

op_request_handler daemon_answer;
