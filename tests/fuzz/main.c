/* With libFuzzer, its entry point. Without, it runs the files that are given. */
#include "tests/fuzz/targets.h"

#include "libutil/file.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	fuzz_target_named(getenv("FUZZ_TARGET"))(op_cursor_over(bytes, size));
	return 0;
}

#ifndef WITH_LIBFUZZER
int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		OP_AUTO_FREE struct op_buffer bytes = { 0 };

		if (op_failed(op_read_file(AT_FDCWD, argv[i], OP_MIB, &bytes)))
			return EXIT_FAILURE;
		OP_AUTO_FREE uint8_t *exact = op_alloc(bytes.len, 1);

		memcpy(exact, bytes.at, bytes.len);
		LLVMFuzzerTestOneInput(exact, bytes.len);
	}
	printf("%d cases\n", argc - 1);
	return EXIT_SUCCESS;
}
#endif
