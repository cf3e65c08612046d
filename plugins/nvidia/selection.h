/* Which GPUs the `gpus` setting hands to allot, and which of its pairs match nothing. Zeroed is fresh. */
#pragma once

#include "inventory.h"
#include "settings.h"

struct selection {
    /* By minor. A GPU whose pair has matched stays managed when another's removal shifts its index. */
    bool has_matched[NVIDIA_GPU_MINORS];
};

bool selection_includes(struct selection *selection, const struct settings *settings, const struct gpu *gpu,
                        unsigned index);

/* Reports a faulty placeholder for each such pair. Call it after asking about every GPU. */
void selection_report_mismatches(const struct selection *selection, const struct settings *settings,
                                 const struct inventory *inventory, struct allot_device_sink *sink);
