/*
 * Internal to libfleet: libcurl, loaded when a server is first asked. It needs some thirty other
 * libraries, which would add a tenth to the time of every local report.
 */
#pragma once

#include "libutil/error.h"

#include <curl/curl.h>

// clang-format off
#define OP_CURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) X(easy_strerror) \
	X(free) X(slist_append) X(slist_free_all) X(url) X(url_cleanup) X(url_get) X(url_set)
// clang-format on

struct op_curl {
#define OP_CURL_MEMBER(name) __typeof__(curl_##name) *(name);
	OP_CURL_FUNCTIONS(OP_CURL_MEMBER)
};

/* The caller frees it. The library stays. */
struct op_error *op_curl_load(struct op_curl **curl);
