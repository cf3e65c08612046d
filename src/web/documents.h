/* What the server makes of a snapshot. */
#pragma once

#include "web/source.h"

/* The page's data. */
json_t *overview_document(const struct snapshot *snapshot, unsigned hours, bool with_commands);

/* A NodeManager's record of a resource. */
json_t *yarn_document(const struct snapshot *snapshot, const char *resource);

/* Prometheus's text format. With no snapshot, only `allot_up 0`. */
void metrics_write(const struct snapshot *snapshot, struct buffer *out);
