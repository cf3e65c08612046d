#include "inventory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NSEC_PER_SEC 1000000000LL

static struct timespec deadline_after(double seconds)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    long long nsec = now.tv_nsec + (long long)(seconds * NSEC_PER_SEC);
    return (struct timespec){.tv_sec = now.tv_sec + nsec / NSEC_PER_SEC, .tv_nsec = nsec % NSEC_PER_SEC};
}

/* Indexes shift when a GPU is removed. A remembered UUID or minor that answers elsewhere is out of date. */
static void forget_namesakes(struct inventory *inventory, const struct gpu_facts *facts)
{
    for (unsigned i = 0; i < INVENTORY_MAX_GPUS; i++) {
        struct gpu *other = &inventory->gpus[i];
        bool same_minor = facts->has_minor && other->facts.has_minor && facts->minor == other->facts.minor;

        if (same_minor || (other->facts.uuid[0] && strcmp(facts->uuid, other->facts.uuid) == 0))
            other->facts = (struct gpu_facts){0};
    }
}

static void accept_probe(struct inventory *inventory, struct gpu *gpu)
{
    if (gpu->probe.identified) {
        forget_namesakes(inventory, &gpu->probe.facts);
        gpu->facts = gpu->probe.facts;
    }
    memcpy(gpu->fault, gpu->probe.fault, sizeof gpu->fault);
}

/* Returns whether there is a new probe to wait for. A stuck one has had its time, and its fault stands. */
static bool restart_probe(struct inventory *inventory, unsigned index)
{
    struct gpu *gpu = &inventory->gpus[index];

    if (gpu->probe.running) {
        if (!probe_join(&gpu->probe, NULL))
            return false;
        accept_probe(inventory, gpu);
    }

    int r = probe_start(&gpu->probe, &inventory->nvml, index);
    if (r < 0)
        snprintf(gpu->fault, sizeof gpu->fault, "cannot start a thread to check it: %s", strerror(-r));
    return r == 0;
}

static void probe_all(struct inventory *inventory, double timeout_seconds)
{
    struct timespec deadline = deadline_after(timeout_seconds);
    bool started[INVENTORY_MAX_GPUS] = {0};

    for (unsigned i = 0; i < inventory->n_gpus; i++)
        started[i] = restart_probe(inventory, i);

    for (unsigned i = 0; i < inventory->n_gpus; i++) {
        struct gpu *gpu = &inventory->gpus[i];

        if (!started[i])
            continue;
        if (probe_join(&gpu->probe, &deadline))
            accept_probe(inventory, gpu);
        else
            snprintf(gpu->fault, sizeof gpu->fault,
                     "the driver did not answer for it within %g s; look for NVRM in the kernel's log",
                     timeout_seconds);
    }
}

int inventory_refresh(struct inventory *inventory, double timeout_seconds, const struct allot_host *host,
                      struct allot_error *err)
{
    /* NVML stays attached between checks. Starting it is a call for all GPUs at once, so doing that each
     * time would let one GPU that has hung since take the others with it. */
    struct nvml *nvml = &inventory->nvml;
    int r = nvml_attach(nvml, host, err);
    if (r < 0)
        return r;

    unsigned count;
    int status = nvml->get_count(&count);
    if (status != NVML_OK)
        return host->fail(err, EIO, "cannot count the GPUs: %s (NVML error %d)", nvml->error_string(status),
                          status);
    if (count == 0)
        return host->fail(err, ENODEV, "the NVIDIA driver found no GPU");
    if (count > INVENTORY_MAX_GPUS)
        return host->fail(err, EIO, "NVML counts %u GPUs, more than the driver can have", count);

    inventory->n_gpus = count;
    probe_all(inventory, timeout_seconds);
    return 0;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    for (unsigned i = 0; i < INVENTORY_MAX_GPUS; i++) {
        struct probe *probe = &inventory->gpus[i].probe;

        if (probe->running && !probe_join(probe, NULL))
            return;
    }
    nvml_detach(&inventory->nvml);
    free(inventory);
}
