/* Decides which episodes are causes, and which are their symptoms and effects. */
#pragma once

#include "libexplain/finding.h"

/* Groups the episodes of the question's period into findings, and ranks them. */
void op_make_findings(const struct op_evidence *evidence, const struct op_question *question,
		      struct op_findings *findings);
