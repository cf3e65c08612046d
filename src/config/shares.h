#pragma once

#include "config/document.h"
#include "model/policy.h"

/* Any of the ways to write a capacity or limit: one share, a mapping, or YARN's list. */
int read_shares(struct document *document, const yaml_node_t *node, const char *what, struct shares *shares);
