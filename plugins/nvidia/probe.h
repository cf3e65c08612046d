/* One look at one GPU, as a task. */
#pragma once

#include "facts.h"
#include "task.h"

#define GPU_FAULT_SIZE 256

struct probe {
    struct task task;
    const struct nvml *nvml;
    unsigned index;
    bool identified; /* `facts` says which GPU it is, though there may be a fault too */
    struct gpu_facts facts;
    char fault[GPU_FAULT_SIZE]; /* empty if the GPU has answered all that it must */
};

/* The probe must be idle. It and `nvml` must stay where they are until it has ended. */
int probe_start(struct probe *probe, const struct nvml *nvml, unsigned index);
