/* Asks this machine's package manager, which is dpkg or rpm, where a binary's debug symbols are. */
#pragma once

#include "libdb/format/frame.h"

/*
 * Returns the debug package, with its version, as apt or dnf takes it. It is NULL unless a package
 * has installed the recorded build at the recorded path. The caller frees it.
 */
char *op_debug_package(const struct op_image_info *info);
