/*
 * Internal to libformat: one piece of hostile text, in CSV or JSON. NULL and "" are an empty cell.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

void op_put_csv_text(FILE *out, const char *raw);
json_t *op_json_text(const char *raw);

static inline json_t *op_json_number(uint64_t number)
{
	return json_integer(number < INT64_MAX ? (json_int_t)number : INT64_MAX);
}
