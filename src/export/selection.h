/* Which devices Slurm may be given, and in what order. Devices are as GetTopology shows them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "protocol/json.h"

/* If there is such a pool, only its devices are Slurm's. If not, those in no pool are. */
#define SLURM_POOL "slurm"

/* Gives an object with an array of devices for each resource. Either all in an array have nodes, or none has.
 * `notes` gets a string for each device that is left out. */
int selection_make(const json_t *devices, json_t **ret_groups, struct buffer *notes, struct allot_error *err);

static inline const char *attribute_of(const json_t *device, const char *name)
{
    return json_text_at(json_object_get(device, "attributes"), name);
}

static inline json_t *nodes_of(const json_t *device)
{
    return json_object_get(device, "nodes");
}
