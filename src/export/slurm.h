/* This machine's devices as Slurm's gres.conf. docs/clusters.md gives the rules. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "protocol/json.h"

/* `devices` is from GetTopology. `node_name` is NULL for a file that serves this machine alone. `notes` gets
 * strings for the user, even on failure. */
int slurm_export(const json_t *devices, const char *node_name, struct buffer *text, struct buffer *notes,
                 struct allot_error *err);
