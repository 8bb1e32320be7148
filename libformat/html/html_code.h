/* The data of the code view in a profile's page. */
#pragma once

#include "libformat/report.h"
#include "libpp/views/digest.h"

#include <jansson.h>

/*
 * Returns the hottest functions' instructions, source lines and pipeline models, in the shape of
 * `Code` in viewer/types.d.ts. The caller owns the reference.
 */
json_t *op_code_json(const struct op_report *report, const struct op_digest *digest);
