/* V8, as node builds it: without compressed pointers. */
#include "librecord/runtime/module.h"

#include "libutil/text.h"

#include <stdio.h>

#define LEAST_BUILTIN_BYTES (512 * OP_KIB)
#define CONSTANT_PREFIX "v8dbg_"

/* V8 exports many offsets for debuggers. A row has those that it leaves out. */
static const struct version {
	const char *name;
	struct op_v8_layout layout;
} versions[] = {
#include "librecord/runtime/versions/v8.inc"
};

#define CONSTANT(member, prefix)                                                                   \
	{                                                                                          \
		offsetof(struct op_v8_layout, member), prefix                                      \
	}

/* A symbol's name ends with the type of its field, which changes often. */
static const struct constant {
	size_t offset;
	const char *prefix;
} constants[] = {
	CONSTANT(first_function_type, "type_JSFunction__JS_FUNCTION_TYPE"),
	CONSTANT(last_function_type, "LastJSFunctionType"),
	CONSTANT(shared_type, "type_SharedFunctionInfo__"),
	CONSTANT(scope_type, "type_ScopeInfo__"),
	CONSTANT(script_type, "type_Script__"),
	CONSTANT(bytecode_type, "type_BytecodeArray__"),
	CONSTANT(baseline_kind, "CodeKindBaseline"),
	CONSTANT(function_shared, "class_JSFunction__shared__"),
	CONSTANT(shared_name, "class_SharedFunctionInfo__name_or_scope_info__"),
	CONSTANT(shared_script, "class_SharedFunctionInfo__script_"),
	CONSTANT(script_source, "class_Script__source__"),
	CONSTANT(script_name, "class_Script__name__"),
	CONSTANT(bytecode_data, "class_BytecodeArray__data__"),
	CONSTANT(stream_instructions, "class_InstructionStream__instruction_start__"),
	CONSTANT(code_start, "class_Code__instruction_start__"),
	CONSTANT(code_flags, "class_Code__flags__"),
	CONSTANT(code_size, "class_Code__instruction_size__"),
	CONSTANT(literals_index, "DeoptimizationDataLiteralArrayIndex"),
	CONSTANT(id_index, "DeoptimizationDataOptimizationIdIndex"),
	CONSTANT(shared_index, "DeoptimizationDataSharedFunctionInfoIndex"),
	CONSTANT(shared_index, "DeoptimizationDataWrappedSharedFunctionInfoIndex"),
	CONSTANT(inlinings_index, "DeoptimizationDataInliningPositionsIndex"),
};

struct reading {
	const struct op_exports *file;
	struct op_v8_layout *layout;
};

static uint32_t *member_for(struct op_v8_layout *layout, const struct constant *constant)
{
	return (uint32_t *)((char *)layout + constant->offset);
}

static void take_constant(void *context, const char *name, struct op_extent extent)
{
	const struct reading *reading = context;

	for (size_t i = 0; i < OP_LEN(constants) && op_starts_with(name, CONSTANT_PREFIX); i++)
		if (op_starts_with(name + strlen(CONSTANT_PREFIX), constants[i].prefix))
			*member_for(reading->layout, &constants[i]) =
				(uint32_t)op_exports_number(reading->file, extent.start, 4);
}

/* The built-in code that V8 generated when it was built is the one large gap in the unwind table.
 */
static bool find_builtins(const struct op_exports *file, struct op_interpreter *interpreter)
{
	uint64_t end, entry = op_fde_table_widest(&file->functions, &end);
	/* An FDE has its length, its CIE and its start, and then the size of its code. */
	uint64_t start = op_fde_table_previous(&file->functions, end - 1) +
			 op_exports_number(file, entry + 12, 4);

	if (start > end || end - start < LEAST_BUILTIN_BYTES ||
	    !op_elf_vaddr_to_offset(&file->elf, start, &interpreter->generated_start))
		return false;
	interpreter->generated_end = interpreter->generated_start + end - start;
	return true;
}

static unsigned number_called(const struct op_exports *file, const char *name)
{
	return (unsigned)op_exports_number(file, op_exports_find(file, name).start, 4);
}

static enum op_verdict examine(const struct op_exports *file, struct op_build *build)
{
	struct op_v8_layout *layout = &build->interpreter.layout.v8;
	const struct version *row = versions;

	if (!op_exports_find(file, "_ZN2v88internal7Version6major_E").start)
		return OP_OTHER_FILE;
	snprintf(build->version, sizeof build->version, "%u.%u",
		 number_called(file, "_ZN2v88internal7Version6major_E"),
		 number_called(file, "_ZN2v88internal7Version6minor_E"));
	while (row < versions + OP_LEN(versions) && strcmp(row->name, build->version) != 0)
		row++;
	if (row == versions + OP_LEN(versions) || number_called(file, "v8dbg_SmiShiftSize") != 31)
		return OP_UNRECOGNISED;
	*layout = row->layout;
	op_exports_each(file, take_constant, &(struct reading){ file, layout });
	for (size_t i = 0; i < OP_LEN(constants); i++)
		if (!*member_for(layout, &constants[i]))
			return OP_UNRECOGNISED;
	return find_builtins(file, &build->interpreter) ? OP_RECOGNISED : OP_UNRECOGNISED;
}

/* A file has many anonymous functions, so their lines tell them apart. */
static void name(const struct op_described *function, struct op_buffer *name,
		 struct op_buffer *file)
{
	const char *path = function->texts[OP_FIELD_FILE];

	if (*function->texts[OP_FIELD_NAME])
		op_put_format(name, "%s", function->texts[OP_FIELD_NAME]);
	else if (!(uint32_t)function->number)
		op_put_format(name, "(top level)");
	else if (function->first_line)
		op_put_format(name, "(anonymous:%u)", function->first_line);
	else
		op_put_format(name, "(anonymous)");
	op_put_format(file, "%s",
		      path + (op_starts_with(path, "file:///") ? strlen("file://") : 0));
}

const struct op_runtime op_v8 = { "V8", (const char *const[]){ "node", NULL }, OP_ON_STACK,
				  .examine = examine, .name = name };
