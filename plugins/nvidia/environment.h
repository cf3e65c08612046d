/* The variables that point CUDA and NVIDIA's container tools at a job's GPUs. They never need the driver. */
#pragma once

#include "settings.h"

void environment_set(const struct settings *settings, const struct allot_grant *grant,
                     struct allot_runtime_spec *spec);
