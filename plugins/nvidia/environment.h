/* The variables that point CUDA and NVIDIA's container tools at a job's GPUs. They never need the driver. */
#pragma once

#include <allot/plugin.h>

int environment_set(const struct allot_host *host, const struct allot_grant *grant,
                    struct allot_runtime_spec *spec, struct allot_error *err);
