/* Internal to libformat: one piece of hostile text, in CSV or JSON. NULL and "" are an empty cell.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

void op_put_csv_text(FILE *out, const char *raw);
json_t *op_json_text(const char *raw);
