/* Describes one GPU to allot: as one device, or as one for each of its MIG instances. */
#pragma once

#include "capabilities.h"
#include "events.h"
#include "inventory.h"

struct description {
    const struct gpu *gpu;
    unsigned index;
    const struct buffer *incidents; /* of struct incident */
    const struct capabilities *capabilities;
    const struct roots *roots;
    bool enforced;
};

void describe_gpu(const struct description *description, struct allot_device_sink *sink);
