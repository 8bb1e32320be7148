/* The notes that go with a report of memory, I/O or waits. */
#pragma once

#include "libpp/model/profile.h"

void op_profile_explain_resources(const struct op_profile *profile, const struct op_notes *notes);
