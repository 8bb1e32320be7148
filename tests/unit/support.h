/* What the unit tests share. */
#pragma once

#include "libutil/file.h"

#include <setjmp.h>

#include <cmocka.h>

#define assert_ok(call) expect_no_error(call, #call)
void expect_no_error(struct op_error *err, const char *what);
/* Also frees the error. */
void expect_error(struct op_error *err, const char *phrase);

/* Seeded, so that a failure can be repeated. */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t limit);
/*
 * Changes a few bytes, and sometimes cuts the end off. The result is in a block of its exact size.
 */
struct op_buffer mutated(uint64_t *state, struct op_cursor original);

/* cmocka fixtures: `*state` is the path of a new directory. */
int make_folder(void **state);
int remove_folder(void **state);
#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)
void write_file(const char *folder, const char *name, const void *bytes, size_t size);
