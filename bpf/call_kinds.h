/* What each system call of this architecture may wait for. */
#pragma once

#include "bpf/programs/resource_record.h"

/* Sets the enum op_call_kind of each call that has one. */
void op_list_call_kinds(uint8_t kinds[OP_KNOWN_CALLS]);
