/*
 * Nothing that node installs has these offsets, so they were read from live objects. The rest come
 * from the binary's v8dbg_ symbols. These versions are those of node 20, 22 and 24.
 */
{ "11.3", { .last_function_type = 2081, .script_line_offset = 24, .script_id = 64, .scope_flags = 12, .scope_variables = 32,
	.bytecode_positions = 32, .code_deoptimization = 16, .code_positions = 24, .code_start = 40, .code_flags = 48, .code_size = 56 } },
{ "12.4", { .script_line_offset = 24, .script_id = 64, .scope_flags = 12, .scope_variables = 32,
	.bytecode_positions = 24, .code_deoptimization = 8, .code_positions = 16 } },
{ "13.6", { .script_line_offset = 24, .script_id = 64, .scope_flags = 8, .scope_variables = 48, .scope_start = 32,
	.bytecode_positions = 24, .code_deoptimization = 8, .code_positions = 16, .wrapper_shared = 8 } },
