#include "libimage/spelling.h"

#include "libutil/text.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz_" DIGITS

unsigned op_language_shown_by(const char *name)
{
	if (op_starts_with(name, "__gnat_") || (*name == 'a' && !strcmp(name, "adainit")))
		return OP_USES_ADA;
	return (*name == 's' && !strcmp(name, "stg_upd_frame_info")) ||
			       (*name == 'Z' && !strcmp(name, "ZCMain_main_info"))
		       ? OP_USES_HASKELL
		       : 0;
}

bool op_spelling_depends_on_language(const char *name)
{
	return strstr(name + strspn(name, "_"), "__") || op_starts_with(name, "_ada_") ||
	       op_ends_with(name, "_info");
}

/* Appends `size` bytes of a name, with a dot in place of each `separator`. */
static void put_dotted(struct op_buffer *out, const char *name, size_t size, const char *separator)
{
	for (const char *end = name + size; name < end;) {
		bool is_separator = op_starts_with(name, separator);

		op_put(out, is_separator ? "." : name, 1);
		name += is_separator ? strlen(separator) : 1;
	}
}

/* gfortran: __solver_MOD_step is solver::step, as gdb spells it. */
static char *in_fortran(const char *name)
{
	const char *middle = strstr(name, "_MOD_");

	return op_starts_with(name, "__") && middle > name + 2 &&
			       name + strspn(name, LOWER_CASE) == middle + 1 && middle[5]
		       ? op_format("%.*s::%s", (int)(middle - name - 2), name + 2, middle + 5)
		       : NULL;
}

/* Free Pascal: SHAPES$_$TBOX_$__$$_AREA$LONGINT$$DOUBLE is SHAPES.TBOX.AREA(LONGINT). */
static char *in_pascal(const char *name)
{
	const char *routine = strstr(name, "_$$_");
	struct op_buffer out = { 0 };

	if (!routine || !isupper((unsigned char)*name))
		return NULL;
	name += op_starts_with(name, "P$") ? 2 : 0;
	for (const char *at = name; at < routine;) {
		size_t skipped = op_starts_with(at, "$_$") || op_starts_with(at, "_$_") ? 3 : 0;

		op_put(&out, skipped ? "." : at, 1);
		at += OP_MAX(skipped, 1);
	}
	routine += 4;
	const char *result = strstr(routine, "$$"), *at = routine + strcspn(routine, "$");
	const char *end = result ? result : strchr(routine, '\0');

	op_put_format(&out, "%s%.*s", out.len && out.at[out.len - 1] == '.' ? "" : ".",
		      (int)(at - routine), routine);
	for (const char *first = at; at < end; at++)
		op_put_format(&out, "%.*s%s", *at == '$' && at > first ? 2 : 1,
			      *at != '$'   ? at
			      : at > first ? ", "
					   : "(",
			      at + 1 == end ? ")" : "");
	return op_buffer_text(&out);
}

/* OCaml: camlStdlib__List__map_462, or from version 5 camlStdlib__List.map_462. */
static char *in_ocaml(const char *name)
{
	const char *number = strrchr(name, '_');
	struct op_buffer out = { 0 };

	if (!op_starts_with(name, "caml") || !isupper((unsigned char)name[4]) ||
	    (!strstr(name, "__") && !strchr(name, '.')))
		return NULL;
	bool is_numbered = number && number[1] && !number[1 + strspn(number + 1, DIGITS)];

	put_dotted(&out, name + 4, is_numbered ? (size_t)(number - name - 4) : strlen(name + 4),
		   "__");
	/* Only their numbers tell anonymous functions apart. */
	if (is_numbered && op_ends_with(op_buffer_text(&out), ".fun"))
		op_put_format(&out, "%s", number);
	return op_buffer_text(&out);
}

/* GNAT: shapes__area is shapes.area, and its second overload shapes__area__2 is shapes.area.2. */
static char *in_ada(const char *name)
{
	struct op_buffer out = { 0 };

	if (op_starts_with(name, "_ada_"))
		name += 5;
	else if (!islower((unsigned char)*name) || !strstr(name, "__") || strstr(name, "___"))
		return NULL;
	put_dotted(&out, name, strlen(name), "__");
	return op_buffer_text(&out);
}

/* GHC: base_GHCziList_zdwlenAcc_info is GHC.List.$wlenAcc, in the package base. */
static char *in_haskell(const char *name)
{
	static const char codes[] = "abcdeghilmnpqrstuvzLRMNCZ",
			  meanings[] = "&|^$=>#.<-!+'\\/*_%z()[]:Z";
	struct op_buffer out = { 0 };

	if (!op_ends_with(name, "_info"))
		return NULL;
	const char *module = isupper((unsigned char)*name) ? name : strchr(name, '_') + 1;
	const char *end = strrchr(name, '_');

	if (!isupper((unsigned char)*module) || strchr(module, '_') == end ||
	    op_starts_with(name, "stg_"))
		return NULL;
	for (const char *at = module; at < end; at++) {
		const char *code = *at == 'z' || *at == 'Z' ? strchr(codes, at[1]) : NULL;

		op_put(&out, code ? meanings + (code - codes) : *at == '_' ? "." : at, 1);
		at += code != NULL;
	}
	return op_buffer_text(&out);
}

char *op_respell(const char *name, unsigned languages)
{
	const char *stub = strstr(name, "$plt"); /* The mold linker gives its stubs symbols. */
	char *spelled;

	if (stub && (!stub[4] || !strcmp(stub + 4, "got")))
		return op_format("%.*s@plt", (int)(stub - name), name);
	/* Go's linker marks the functions that are written in assembly. */
	if (op_ends_with(name, ".abi0"))
		return op_memdup(name, strlen(name) - strlen(".abi0"));
	if ((spelled = in_fortran(name)) || (spelled = in_pascal(name)) ||
	    (spelled = in_ocaml(name)) || (languages & OP_USES_ADA && (spelled = in_ada(name))))
		return spelled;
	return languages & OP_USES_HASKELL ? in_haskell(name) : NULL;
}
