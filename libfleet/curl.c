#include "libfleet/curl.h"

#include <dlfcn.h>

struct op_error *op_curl_load(struct op_curl **curl)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);
	struct op_curl found;
	bool is_whole = library;

#define FIND(name) is_whole = is_whole && (found.name = dlsym(library, "curl_" #name));
	OP_CURL_FUNCTIONS(FIND)
	if (!is_whole)
		return op_remedy(
			op_fail("cannot load libcurl: %s", dlerror()),
			"install libcurl 7.62 or later (Debian: libcurl4, Fedora: libcurl)");
	*curl = op_memdup(&found, sizeof found);
	return NULL;
}
