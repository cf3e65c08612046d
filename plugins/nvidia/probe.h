/* Reads one GPU through NVML on a thread of its own, so that a call which never returns stalls no
 * other GPU. */
#pragma once

#include "nvml.h"

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

/* The driver keeps the minors above this for its control nodes. */
#define NVIDIA_MAJOR 195
#define NVIDIA_LAST_GPU_MINOR 247

#define GPU_FAULT_SIZE 256

/* Text that is empty, and a memory size of zero, are unknown. */
struct gpu_facts {
    char uuid[NVML_UUID_SIZE];
    char model[NVML_NAME_SIZE];
    char pci_address[32]; /* as sysfs spells it */
    bool has_minor;
    unsigned minor;
    unsigned long long memory_bytes;
};

struct probe {
    bool running;
    pthread_t thread;
    /* While it runs, the rest is the thread's. */
    const struct nvml *nvml;
    unsigned index;
    bool identified; /* `facts` is fit to use, though there may be a fault too */
    struct gpu_facts facts;
    char fault[GPU_FAULT_SIZE]; /* empty if the GPU is usable */
};

/* The probe must not be running. It and `nvml` must stay where they are until it has ended. */
int probe_start(struct probe *probe, const struct nvml *nvml, unsigned index);

/* Whether a running probe has ended by the deadline, on CLOCK_MONOTONIC. NULL does not wait. */
bool probe_join(struct probe *probe, const struct timespec *deadline);
