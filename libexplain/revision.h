/*
 * Stacks are read only after the findings are made, and their files and wakers may correct those.
 */
#pragma once

#include "libexplain/finding.h"

/* Corrects the findings by what their clues now tell, and ranks them again. */
void op_revise_findings(const struct op_evidence *evidence, struct op_findings *findings);
