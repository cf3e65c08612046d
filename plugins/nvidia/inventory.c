#include "inventory.h"

#include "base/clock.h"
#include "base/units.h"

#include <stdio.h>

/* Indexes shift when a GPU is removed. A remembered UUID or minor that answers elsewhere is out of date. */
static void forget_namesakes(struct inventory *inventory, const struct gpu_facts *facts)
{
    for (unsigned i = 0; i < NVIDIA_GPU_MINORS; i++) {
        struct gpu_facts *other = &inventory->gpus[i].facts;
        bool same_minor = facts->has_minor && other->has_minor && facts->minor == other->minor;

        if (same_minor || (other->unit.uuid[0] && strcmp(facts->unit.uuid, other->unit.uuid) == 0))
            facts_done(other);
    }
}

static void accept_probe(struct inventory *inventory, struct gpu *gpu)
{
    struct probe *probe = &gpu->probe;
    /* Half an answer would make a known GPU lose its instances. */
    bool keeps_facts = probe->fault[0] && strcmp(gpu->facts.unit.uuid, probe->facts.unit.uuid) == 0;

    memcpy(gpu->fault, probe->fault, sizeof gpu->fault);
    gpu->facts.failure = probe->facts.failure;
    if (!probe->identified || keeps_facts)
        return;
    facts_done(&gpu->facts);
    forget_namesakes(inventory, &probe->facts);
    gpu->facts = probe->facts;
    probe->facts = (struct gpu_facts){0};
}

/* Returns whether there is a new probe to wait for. A stuck one has had its time, and its fault stands. */
static bool restart_probe(struct inventory *inventory, unsigned index)
{
    struct gpu *gpu = &inventory->gpus[index];

    if (gpu->probe.task.running) {
        if (!task_join(&gpu->probe.task, 0))
            return false;
        accept_probe(inventory, gpu);
    }

    int r = probe_start(&gpu->probe, &inventory->nvml, index);
    if (r < 0)
        snprintf(gpu->fault, sizeof gpu->fault, "cannot start a thread to check it: %s", strerror(-r));
    return r == 0;
}

static void probe_all(struct inventory *inventory, uint64_t timeout_usec)
{
    uint64_t deadline_usec = steady_usec() + timeout_usec;
    bool started[NVIDIA_GPU_MINORS] = {0};

    for (unsigned i = 0; i < inventory->n_gpus; i++)
        started[i] = restart_probe(inventory, i);

    for (unsigned i = 0; i < inventory->n_gpus; i++) {
        struct gpu *gpu = &inventory->gpus[i];

        if (!started[i])
            continue;
        if (task_join(&gpu->probe.task, deadline_usec))
            accept_probe(inventory, gpu);
        else
            snprintf(gpu->fault, sizeof gpu->fault,
                     "the driver did not answer for it within %s; look for NVRM in the kernel's log",
                     format_duration(timeout_usec).text);
    }
}

int inventory_refresh(struct inventory *inventory, uint64_t timeout_usec, struct allot_error *err)
{
    /* NVML stays attached between checks. Starting it is a call for all GPUs at once, so doing that each
     * time would let one GPU that has hung since take the others with it. */
    struct nvml *nvml = &inventory->nvml;
    int r = nvml_attach(nvml, err);
    if (r < 0)
        return r;

    unsigned count;
    nvml_status status = nvml->get_count(&count);
    if (status != NVML_OK)
        return error_say(err, EIO, "cannot count the GPUs: %s (NVML error %u)", nvml->error_string(status),
                         status);
    if (count == 0)
        return error_say(err, ENODEV, "the NVIDIA driver found no GPU");
    if (count > NVIDIA_GPU_MINORS)
        return error_say(err, EIO, "NVML counts %u GPUs, more than the driver can have", count);

    inventory->n_gpus = count;
    probe_all(inventory, timeout_usec);
    return 0;
}
