/*
 * What is known of each GPU, in NVML's order. A GPU that fails or hangs keeps what it last said about itself,
 * and never has more than one probe.
 */
#pragma once

#include "probe.h"

#define INVENTORY_MAX_GPUS (NVIDIA_LAST_GPU_MINOR + 1)

struct gpu {
    struct gpu_facts facts;     /* all unknown until it has answered once */
    char fault[GPU_FAULT_SIZE]; /* empty if it is usable */
    struct probe probe;
};

struct inventory {
    struct nvml nvml;
    unsigned n_gpus;
    struct gpu gpus[INVENTORY_MAX_GPUS];
};

/* Fails only for what concerns the whole driver; one GPU's trouble becomes its fault. */
int inventory_refresh(struct inventory *inventory, double timeout_seconds, const struct allot_host *host,
                      struct allot_error *err);

/* Takes NULL. Leaves everything in place if a probe is still stuck. */
void inventory_free(struct inventory *inventory);
