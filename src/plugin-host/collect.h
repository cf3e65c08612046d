/* The objects that a plugin reports into. Each builds part of the host's reply to the daemon. */
#pragma once

#include "protocol/json.h"

#include <allot/plugin.h>

struct registration {
    struct allot_registry registry;
    json_t *reply; /* gains "resource" and "guards" */
};

struct runtime {
    struct allot_runtime_spec spec;
    json_t *reply;              /* gains "environment", "nodes" and "node_paths" */
    struct allot_error problem; /* what the plugin got wrong, if anything */
};

struct registration registration_into(json_t *reply);
struct runtime runtime_into(json_t *reply);
/* The result of a call that was given it and returned `r`. */
int runtime_result(const struct runtime *runtime, int r, struct allot_error *err);

/* Adds an empty one to `object`. */
json_t *collect_array(json_t *object, const char *key);
int collect_node(json_t *ranges, const struct allot_node *node, struct allot_error *err);
