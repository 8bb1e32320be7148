/*
 * Where each runtime keeps what its reader (bpf/runtimes) needs. The recorder fills these in
 * (librecord/runtime). Unless a comment says otherwise, a member is an offset in bytes, and its
 * name is that of a structure and then of a field. A 64-bit member is an address in the runtime's
 * ELF file.
 */
#pragma once

#include <stdint.h>

struct op_python_layout {
	uint64_t runtime;
	uint32_t minor; /* The 12 of Python 3.12. */
	uint32_t runtime_interpreters, interpreter_next, interpreter_threads;
	uint32_t thread_next, thread_id, thread_frame;
	uint32_t cframe_frame; /* In 3.11 and 3.12, `thread_frame` leads to the frame through this.
				*/
	uint32_t frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry;
	uint32_t code_name, code_file, code_first_line, code_lines, code_first_traced;
	uint32_t code_size;		   /* The bytecode follows a code object, since 3.11. */
	uint32_t ascii_size, unicode_size; /* The characters follow these two kinds of string. */
};

/* Every offset comes from the tables that the JVM exports for debuggers. */
struct op_hotspot_layout {
	uint64_t heaps, interpreter; /* CodeCache::_heaps and AbstractInterpreter::_code. */
	uint32_t excluded_bytes;     /* How many low values no byte of an UNSIGNED5 number has. */
	uint32_t array_length, array_data, queue_start, queue_size;
	uint32_t heap_memory, heap_map, heap_segment_bits, space_low, space_high, block_size;
	uint32_t blob_size, blob_header_size, blob_frame_size, blob_frame_complete;
	/* Since JDK 23 the next two are offsets from the blob, and before that they are pointers.
	 */
	uint32_t blob_code, nmethod_entry;
	/* With that change, the debugging information moved out of the blob. Otherwise these are 0.
	 */
	uint32_t nmethod_immutable, blob_mutable;
	uint32_t nmethod_size, nmethod_method, nmethod_id, nmethod_original_pc, nmethod_stubs;
	uint32_t nmethod_pcs, nmethod_pcs_end, nmethod_scopes, nmethod_metadata;
	uint32_t pc_size, pc_offset, pc_scope;
	uint32_t method_constant; /* The next fields are those of this ConstMethod. */
	uint32_t constant_size, constant_words, constant_pool, constant_flags, constant_code_size;
	uint32_t constant_name, constant_signature;
	uint32_t pool_size, pool_holder, pool_file, class_file; /* One of the last two is 0. */
	uint32_t class_name, symbol_length, symbol_body;
};

struct op_v8_layout {
	/* These are instance types. */
	uint32_t first_function_type, last_function_type, shared_type, scope_type, script_type;
	uint32_t bytecode_type;
	uint32_t baseline_kind; /* The kinds of optimised code follow this one. */
	uint32_t function_shared, shared_name, shared_script;
	uint32_t script_source, script_name, script_line_offset, script_id;
	uint32_t scope_flags, scope_variables;
	uint32_t scope_start; /* It is 0 if the position follows the variables. */
	uint32_t bytecode_positions, bytecode_data, stream_instructions;
	uint32_t code_deoptimization, code_positions, code_start, code_flags, code_size;
	/* These are indexes in a code object's deoptimization data. */
	uint32_t literals_index, id_index, shared_index, inlinings_index;
	uint32_t wrapper_shared; /* If it is not 0, `shared_index` leads to a wrapper. */
};

struct op_php_layout {
	uint64_t globals;
	uint32_t globals_frame, frame_opline, frame_function, frame_flags, frame_previous;
	uint32_t frame_this, function_line, generator_frame, generator_inner;
	uint32_t top_flag; /* This flag says that C code called the frame. */
	uint32_t function_name, function_scope, function_file, function_opcodes, function_count;
	uint32_t class_name, opline_size, opline_line, string_length, string_bytes;
};

struct op_ruby_layout {
	uint64_t context_index; /* The module and offset of the thread-local ruby_current_ec. */
	uint32_t context_stack, context_stack_size, context_frame, context_error;
	uint32_t frame_size, frame_pc, frame_iseq, frame_environment;
	uint32_t iseq_body, body_size, body_code, body_path, body_label;
	uint32_t body_infos, body_info_count, body_info_index, info_size, entry_owner;
	uint32_t string_length, string_pointer, string_bytes, array_items, array_pointer;
	uint32_t string_short_length; /* The length of an embedded string, or 0 if the flags have
					 it. */
	uint32_t singleton_flag;
	/* Since 3.3 a class has fields for these two. Before that, they are its first variables. */
	uint32_t class_path, class_attached;
	uint32_t class_variables;
	/* In 3.2 that is an array, whose names are in shapes. */
	uint32_t context_thread, thread_machine, machine_shapes;
	uint32_t shape_size, shape_name, shape_count, shape_parent;
	uint32_t class_extension, table_entries; /* In 3.1 it is a hash table in the extension. */
};

struct op_perl_layout {
	uint64_t interpreter; /* PL_curinterp, which is the main thread's. */
	uint32_t perl_cop, perl_stack, perl_top_env;
	uint32_t stack_contexts, stack_previous, stack_sub_index;
	uint32_t context_size, context_old_cop, context_cv, context_old_depth, context_old_index;
	uint32_t context_eval_flags;
	uint32_t sub_type, format_type, eval_type, require_op, eval_op,
		do_op; /* These are constants. */
	uint32_t stack_index, cv_start, op_type, statement_op;
	uint32_t cop_line, cop_file;
	uint32_t cv_flags, cv_named_flag, cv_glob, cv_stash, cv_file, cv_depth;
	uint32_t glob_name, glob_stash;
	uint32_t hash_max, hash_aux; /* If the second is 0, that structure follows the buckets. */
	uint32_t aux_name, aux_name_count, key_length, key_bytes;
};

union op_runtime_layout {
	struct op_python_layout python;
	struct op_hotspot_layout hotspot;
	struct op_v8_layout v8;
	struct op_php_layout php;
	struct op_ruby_layout ruby;
	struct op_perl_layout perl;
};
