/* The machine that a recording was made on, as each segment describes it. */
#pragma once

#include <stdint.h>

struct op_machine {
	char host[65], arch[65], kernel_release[65]; /* As uname(2) gives them. */
	char cpu_model[96];
	char boot_id[40];   /* The kernel's random ID of the boot, or "". */
	uint32_t cpu_khz;   /* The CPUs' top clock rate; 0 if it is unknown. */
	uint32_t cpu_count; /* How many CPUs were online. */
};
