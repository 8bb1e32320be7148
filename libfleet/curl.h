/*
 * Internal to libfleet: loads libcurl with dlopen when a server is first contacted. libcurl needs
 * some thirty other libraries, and linking it would add a tenth to the time of every local report.
 */
#pragma once

#include "libutil/error.h"

#include <curl/curl.h>

// clang-format off
#define OP_CURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) X(easy_strerror) \
	X(free) X(slist_append) X(slist_free_all) X(url) X(url_cleanup) X(url_get) X(url_set)
// clang-format on

/* Each member points to the function that has its name after "curl_". */
struct op_curl {
#define OP_CURL_MEMBER(name) __typeof__(curl_##name) *(name);
	OP_CURL_FUNCTIONS(OP_CURL_MEMBER)
};

/* The caller frees `*curl`. The library is never unloaded. */
struct op_error *op_curl_load(struct op_curl **curl);
