/*
 * What joins each two GPUs. NVML tells a PCIe path only when asked about both ends, and either may hang. So
 * each pair is a task of its own, and an answer is kept: cards do not move.
 */
#pragma once

#include "facts.h"

#include <stdint.h>

struct path;

struct links {
    struct path *paths;
};

/* `gpus` is of const struct gpu_facts *, for GPUs that have just answered and been added to the sink. A pair
 * that NVML does not describe is left for allot to work out from sysfs. */
void links_report(struct links *links, const struct nvml *nvml, const struct buffer *gpus,
                  uint64_t timeout_usec, struct allot_device_sink *sink);
