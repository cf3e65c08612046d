/* The objects that a plugin reports into. Each builds part of the host's reply to the daemon. */
#pragma once

#include "protocol/json.h"

#include <allot/plugin.h>

struct registration {
    struct allot_registry registry;
    json_t *reply; /* gains "resource" and "guards" */
};

struct discovery {
    struct allot_device_sink sink;
    json_t *devices;
};

struct runtime {
    struct allot_runtime_spec spec;
    json_t *reply;              /* gains "environment" and "nodes" */
    struct allot_error problem; /* what the plugin got wrong, if anything */
};

struct registration registration_into(json_t *reply);
struct discovery discovery_into(json_t *reply);
struct runtime runtime_into(json_t *reply);
