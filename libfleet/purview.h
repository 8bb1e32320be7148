/* Internal to libfleet: which batches and windows a query selects, as SQL. */
#pragma once

#include "libfleet/server.h"
#include "libpp/model/profile.h"

/* Zeroed is empty. */
struct op_purview {
	uint64_t since_ns, until_ns;
	char *batches; /* a condition on `batches`: selected, and neither repeated nor replaced */
	char *rows;    /* one on `samples` and `totals`, for the days and the cgroups */
};

struct op_error *op_purview_init(struct op_purview *purview, struct op_server *server,
				 const struct op_query *query);
void op_purview_deinit(struct op_purview *purview);
/* Whether a window with this start and length overlaps the period. The caller frees it. */
char *op_purview_overlaps(const struct op_purview *purview, const char *start, const char *length);
