/* Reads a JVM's layout from the tables that it fills in for debuggers as it starts. */
#pragma once

#include "librecord/runtime/module.h"

/* `build->tables` has the addresses of gHotSpotVMStructs and gHotSpotVMTypes. */
enum op_verdict op_hotspot_read_tables(uint32_t pid, uint64_t bias, struct op_build *build);
