/* What a container needs besides its GPUs' own nodes: the driver's control nodes, and its libraries. */
#pragma once

#include "settings.h"

void container_describe(const struct allot_host *host, const struct settings *settings,
                        const struct allot_grant *grant, struct allot_container_spec *spec);
