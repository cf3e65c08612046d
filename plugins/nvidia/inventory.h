/*
 * What is known of each GPU, in NVML's order. A GPU that fails or hangs keeps what it last said about itself,
 * and never has more than one probe.
 */
#pragma once

#include "probe.h"

struct gpu {
    struct gpu_facts facts;     /* all unknown until it has answered once */
    char fault[GPU_FAULT_SIZE]; /* empty if the facts are fresh */
    struct probe probe;
};

struct inventory {
    struct nvml nvml;
    unsigned n_gpus;
    struct gpu gpus[NVIDIA_GPU_MINORS];
};

/* Fails only for what concerns the whole driver; one GPU's trouble becomes its fault. */
int inventory_refresh(struct inventory *inventory, uint64_t timeout_usec, struct allot_error *err);
