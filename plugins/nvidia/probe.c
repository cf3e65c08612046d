#include "probe.h"

#include <assert.h>
#include <stdio.h>

/* Takes the status of an NVML call, and records a failure as the GPU's fault. */
static bool check(struct probe *probe, const char *action, int status)
{
    if (status != NVML_OK)
        snprintf(probe->fault, sizeof probe->fault, "cannot %s: %s (NVML error %d)", action,
                 probe->nvml->error_string(status), status);
    return status == NVML_OK;
}

static bool read_minor(struct probe *probe, struct nvml_device *device)
{
    struct gpu_facts *facts = &probe->facts;

    int status = probe->nvml->get_minor(device, &facts->minor);
    if (status == NVML_NOT_SUPPORTED)
        return true;
    if (!check(probe, "read its minor number", status))
        return false;
    if (facts->minor > NVIDIA_LAST_GPU_MINOR) {
        snprintf(probe->fault, sizeof probe->fault, "NVML gives it minor number %u, which no GPU can have",
                 facts->minor);
        return false;
    }
    facts->has_minor = true;
    return true;
}

static bool read_pci_address(struct probe *probe, struct nvml_device *device)
{
    struct nvml_pci pci;

    int status = probe->nvml->get_pci(device, &pci);
    if (status == NVML_NOT_SUPPORTED)
        return true;
    if (!check(probe, "read its PCI address", status))
        return false;

    /* NVML's own text is upper case with a longer domain, and it too takes the function to be 0. */
    snprintf(probe->facts.pci_address, sizeof probe->facts.pci_address, "%04x:%02x:%02x.0", pci.domain,
             pci.bus, pci.device);
    return true;
}

static bool read_identity(struct probe *probe, struct nvml_device *device)
{
    const struct nvml *nvml = probe->nvml;
    struct gpu_facts *facts = &probe->facts;

    return check(probe, "read its UUID", nvml->get_uuid(device, facts->uuid, sizeof facts->uuid)) &&
           check(probe, "read its model", nvml->get_name(device, facts->model, sizeof facts->model)) &&
           read_minor(probe, device) && read_pci_address(probe, device);
}

static bool read_memory(struct probe *probe, struct nvml_device *device)
{
    struct nvml_memory memory;

    /* A GPU that shares the system's memory has no figure, and one in MIG mode keeps it for admins. */
    int status = probe->nvml->get_memory(device, &memory);
    if (status == NVML_NOT_SUPPORTED || status == NVML_NO_PERMISSION)
        return true;
    if (!check(probe, "read its memory size", status))
        return false;
    probe->facts.memory_bytes = memory.total_bytes;
    return true;
}

static void refuse_mig_mode(struct probe *probe, struct nvml_device *device)
{
    unsigned current, pending;

    if (!probe->nvml->get_mig_mode)
        return;
    int status = probe->nvml->get_mig_mode(device, &current, &pending);
    if (status == NVML_NOT_SUPPORTED || !check(probe, "read its MIG mode", status))
        return;
    if (current == NVML_MIG_ENABLED)
        snprintf(probe->fault, sizeof probe->fault,
                 "it is in MIG mode, and allot hands out only whole GPUs; "
                 "`nvidia-smi -i %u -mig 0` turns that off",
                 probe->index);
}

static void *read_gpu(void *argument)
{
    struct probe *probe = argument;
    struct nvml_device *device;

    probe->identified = check(probe, "reach it", probe->nvml->get_handle(probe->index, &device)) &&
                        read_identity(probe, device);
    if (probe->identified && read_memory(probe, device))
        refuse_mig_mode(probe, device);
    return NULL;
}

int probe_start(struct probe *probe, const struct nvml *nvml, unsigned index)
{
    assert(!probe->running);
    *probe = (struct probe){.nvml = nvml, .index = index};

    int error = pthread_create(&probe->thread, NULL, read_gpu, probe);
    probe->running = error == 0;
    return -error;
}

bool probe_join(struct probe *probe, const struct timespec *deadline)
{
    assert(probe->running);

    int error = deadline ? pthread_clockjoin_np(probe->thread, NULL, CLOCK_MONOTONIC, deadline)
                         : pthread_tryjoin_np(probe->thread, NULL);
    probe->running = error != 0;
    return error == 0;
}
