/* Describes one GPU to allot: its id, its nodes and its attributes. */
#pragma once

#include "inventory.h"
#include "settings.h"

void report_gpu(const struct gpu *gpu, unsigned index, const struct settings *settings, bool enforced,
                struct allot_device_sink *sink);
