/* Collects what a plugin says that a container needs. */
#pragma once

#include "plugin-host/host.h"

/* The reply gains "spec", which has the members of the protocol's RuntimeSpec, and in "cdi_nodes" the
 * paths of the nodes that its CDI devices would bring. */
int container_describe(struct host *host, const struct allot_grant *grant, const json_t *request,
                       json_t *reply, struct allot_error *err);
