/* Reduces one row of DWARF call frame information, as libdw gives it, to an unwind rule. */
#pragma once

#include "librecord/unwind/rule.h"

#include <elfutils/libdw.h>

/* Fills in a zeroed rule, and returns the ELF address at which the row ends. */
uint64_t reduce_row(const struct op_arch *arch, Dwarf_Frame *frame, struct op_rule *rule);
