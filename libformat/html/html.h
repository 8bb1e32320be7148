/* Internal to libformat: between the parts of a profile's page. */
#pragma once

#include "libformat/html/page.h"
#include "libformat/report.h"
#include "libpp/views/digest.h"

/* The hottest functions' instructions, source lines and models. */
json_t *op_code_json(const struct op_report *report, const struct op_digest *digest);
