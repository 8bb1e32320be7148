/* The part of a profile's page that holds its metrics. It is `Metrics` in viewer/types.d.ts. */
#pragma once

#include "libformat/report.h"

#include <jansson.h>

/* Returns JSON's null if the profile has no metrics. */
json_t *op_metrics_json(const struct op_report *report);
