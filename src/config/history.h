/* The `history` section. */
#pragma once

#include <stdint.h>

struct document;
struct yaml_node_s;

/* Sets `keep_usec` only if the section names it: to USEC_NEVER for "forever". */
int read_history(struct document *document, const struct yaml_node_s *node, uint64_t *keep_usec);
