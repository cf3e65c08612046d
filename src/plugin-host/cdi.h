/* The Container Device Interface specs that vendors' own tools have installed. */
#pragma once

#include "protocol/json.h"

/* The container edits for a device such as "nvidia.com/gpu=GPU-1b2c": its spec's, then its own. NULL if no
 * spec that can be read has it. `cache` is an object that keeps files until they change. */
json_t *cdi_find_edits(json_t *cache, const char *name);
