/* The sections of the config that make up the policy. */
#pragma once

#include "config/document.h"
#include "model/policy.h"

/* With no node or an empty one, the policy gets the one queue `default`. */
int read_queues(struct document *document, const yaml_node_t *node, struct policy *policy);
/* After the queues. */
int read_mappings(struct document *document, const yaml_node_t *node, struct policy *policy);
int read_preemption(struct document *document, const yaml_node_t *node, struct policy *policy);

/* What must hold between a queue's settings, and between those of its children, for each resource in `known`.
 * Any other is an error if `is_final`, and is otherwise left until the plugins have named theirs. */
int validate_queues(const char *path, const struct policy *policy, const struct buffer *known, bool is_final,
                    struct allot_error *err);
