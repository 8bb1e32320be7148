/*
 * Writes single values in the ways that several formats share. A `raw` text may hold any bytes,
 * because names come from the profiled programs; the functions here make it printable.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Writes one CSV field that no spreadsheet will run as a formula. NULL makes an empty field. */
void op_put_csv_text(FILE *out, const char *raw);
/*
 * Writes the members of a JSON object as a line of CSV, and releases the object. With
 * `with_header`, a line of their names comes first.
 */
void op_put_csv_row(FILE *out, json_t *row, bool with_header);
/* Returns a JSON string, or JSON's null for NULL and "". The caller owns the reference. */
json_t *op_json_text(const char *raw);

/* Returns a JSON integer, capped at Jansson's limit of INT64_MAX. The caller owns the reference. */
static inline json_t *op_json_number(uint64_t number)
{
	return json_integer(number < INT64_MAX ? (json_int_t)number : INT64_MAX);
}

/* Fills and returns `text` with 8 hex digits, or with 16 if the address needs more than 8. */
const char *op_address_text(char text[17], uint64_t address);
