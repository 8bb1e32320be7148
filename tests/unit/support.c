#include "tests/unit/support.h"

#include "libutil/map.h"

void expect_no_error(struct op_error *err, const char *what)
{
	if (err)
		fail_msg("%s: %s", what, err->message);
}

void expect_error(struct op_error *err, const char *phrase)
{
	if (!err || !strstr(err->message, phrase))
		fail_msg("wanted an error with '%s', got '%s'", phrase,
			 err ? err->message : "none");
	op_error_free(err);
}

uint64_t random_next(uint64_t *state)
{
	return op_mix(0x1234567, ++*state * 0x9e3779b97f4a7c15);
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
	return limit ? random_next(state) % limit : 0;
}

struct op_buffer mutated(uint64_t *state, struct op_cursor original)
{
	size_t size = random_below(state, 4) ? original.left : random_below(state, original.left);
	struct op_buffer copy = { op_alloc(size, 1), size, size };

	memcpy(copy.at, original.at, size);
	for (uint64_t left = 1 + random_below(state, 4); size && left; left--)
		copy.at[random_below(state, size)] =
			random_below(state, 2) ? 0xff : (uint8_t)random_next(state);
	return copy;
}

int make_folder(void **state)
{
	*state = op_strdup("/tmp/opscope-unit-XXXXXX");
	return !mkdtemp(*state);
}

int remove_folder(void **state)
{
	OP_AUTO_FREE char *path = *state;

	return op_failed(op_remove_tree(AT_FDCWD, path));
}

void write_file(const char *folder, const char *name, const void *bytes, size_t size)
{
	OP_AUTO_FREE char *path = op_format("%s/%s", folder, name);
	OP_AUTO_FREE char *parent = op_memdup(path, (size_t)(op_base_name(path) - path));

	assert_ok(op_make_dirs(parent, 0755));
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	assert_true(op_write_all(fd, bytes, size));
}
