#include "libimage/demangle.h"

#include "libutil/text.h"

#include <bfd.h>
#include <setjmp.h>
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

/* The demangler's use of the stack grows with the name, and its output can grow exponentially. */
#define LONGEST_MANGLED (32 * OP_KIB)
#define LONGEST_DEMANGLED OP_MIB
#define OPTIONS (DMGL_PARAMS | DMGL_ANSI)

struct sink {
	struct op_buffer *out;
	jmp_buf too_long;
};

static void collect(const char *text, size_t size, void *context)
{
	struct sink *sink = context;

	if (sink->out->len > LONGEST_DEMANGLED)
		longjmp(sink->too_long, 1);
	op_put(sink->out, text, size);
}

static bool demangle_into(struct op_buffer *out, const char *name)
{
	struct sink sink = { .out = out };

	if (setjmp(sink.too_long))
		return false;
	/* A legacy Rust name is also a valid C++ one, so Rust goes first. */
	if (rust_demangle_callback(name, OPTIONS, collect, &sink))
		return true;
	out->len = 0;
	return cplus_demangle_v3_callback(name, OPTIONS | DMGL_NO_RECURSE_LIMIT, collect, &sink);
}

static void cut(char *from, const char *to)
{
	memmove(from, to, strlen(to) + 1);
}

/* What follows the '>' that closes the first '<', or NULL. */
static char *past_arguments(char *text)
{
	for (int depth = 0; *text; text++) {
		depth += *text == '<';
		if (*text == '>' && !--depth)
			return text + 1;
	}
	return NULL;
}

/* Whether the innermost bracket that is open at `at` is a template's, and not a function's. */
static bool is_in_template(const char *name, const char *at)
{
	for (int depth = 0; at-- > name;) {
		depth += (*at == '>' || *at == ')') - (*at == '<' || *at == '(');
		if (depth < 0)
			return *at == '<';
	}
	return false;
}

static void shorten(char *name)
{
	static const char *const defaults[] = { ", std::allocator<", ", std::char_traits<",
						", std::less<",	     ", std::equal_to<",
						", std::hash<",	     ", std::default_delete<" };
	static const char *const replacements[][2] = {
		{ "std::__cxx11::", "" },
		{ "std::__1::", "" },
		{ "std::", "" },
		{ " >", ">" },
		{ "basic_string<char>", "string" },
		{ "basic_string<wchar_t>", "wstring" },
		{ "basic_string_view<char>", "string_view" },
		{ "basic_ostream<char>", "ostream" },
		{ "basic_istream<char>", "istream" },
	};

	for (size_t i = 0; i < OP_LEN(defaults); i++)
		for (char *at = name, *end;
		     (at = strstr(at, defaults[i])) && (end = past_arguments(at));)
			if (is_in_template(name, at))
				cut(at, end);
			else
				at++;
	for (size_t i = 0; i < OP_LEN(replacements); i++) {
		size_t kept = strlen(replacements[i][1]);

		for (char *at = name; (at = strstr(at, replacements[i][0]));) {
			if (i < 3 && at > name && !strchr(" <(,*&", at[-1])) { /* as in "mystd::" */
				at++;
				continue;
			}
			cut(at + kept, at + strlen(replacements[i][0]));
			memcpy(at, replacements[i][1], kept);
		}
	}
}

static bool is_symbol_version(const char *suffix)
{
	suffix += strspn(suffix, "@");
	return *suffix >= 'A' && *suffix <= 'Z' &&
	       !suffix[strspn(suffix, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")];
}

char *op_demangle(const char *name, enum op_demangle how)
{
	const char *suffix = strchrnul(name, '@');
	OP_AUTO_FREE char *core = op_memdup(name, (size_t)(suffix - name));
	OP_AUTO_FREE struct op_buffer out = { 0 };
	OP_AUTO_FREE char *in_d = NULL;

	if (is_symbol_version(suffix))
		suffix = "";
	if (how == OP_DEMANGLE_NONE || *core != '_' || strlen(core) > LONGEST_MANGLED)
		return op_format("%s%s", core, suffix);
	if (core[1] == 'D' && strlen(core) < OP_KIB &&
	    (in_d = bfd_demangle(NULL, core, OPTIONS | DMGL_DLANG)))
		return op_format("%s%s", in_d, suffix);
	if (!demangle_into(&out, core))
		return op_format("%s%s", core, suffix);
	if (how == OP_DEMANGLE_SMART && out.len <= LONGEST_MANGLED)
		shorten(op_buffer_text(&out));
	else
		op_buffer_text(&out);
	return op_format("%s%s", (char *)out.at, suffix);
}
