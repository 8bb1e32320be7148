/* The state of opscoped, which records the whole machine into one session directory. */
#pragma once

#include "daemon/log.h"
#include "libcli/setup.h"
#include "libctl/control.h"

struct daemon {
	struct op_session session;
	struct op_settings settings; /* As they were when the daemon started. */
	struct op_setup setup;
	struct log log;
	struct op_control_server control;
	struct op_live *live; /* The running recording. */
	uint64_t started_ns;  /* On the clock of `op_now_ns`. */
	bool ending;	      /* The main loop is to stop. */
};

/* Answers a request from the control socket. Its context is the `struct daemon`. */
op_request_handler daemon_answer;
