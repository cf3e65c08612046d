#include "probe.h"

#include "health.h"
#include "mig.h"
#include "usage.h"
#include "wiring.h"

#include <stdio.h>

/* Takes the status of an NVML call, and records a failure as the GPU's fault. */
static bool check(struct probe *probe, const char *action, nvml_status status)
{
    if (status != NVML_OK)
        snprintf(probe->fault, sizeof probe->fault, "cannot %s: %s (NVML error %u)", action,
                 probe->nvml->error_string(status), status);
    return status == NVML_OK;
}

static bool read_minor(struct probe *probe)
{
    struct gpu_facts *facts = &probe->facts;

    nvml_status status = probe->nvml->get_minor(facts->handle, &facts->minor);
    if (status == NVML_NOT_SUPPORTED)
        return true;
    if (!check(probe, "read its minor number", status))
        return false;
    if (facts->minor >= NVIDIA_GPU_MINORS) {
        snprintf(probe->fault, sizeof probe->fault, "NVML gives it minor number %u, which no GPU can have",
                 facts->minor);
        return false;
    }
    facts->has_minor = true;
    return true;
}

static bool read_pci_address(struct probe *probe)
{
    struct nvml_pci pci;

    nvml_status status = probe->nvml->get_pci(probe->facts.handle, &pci);
    if (status == NVML_OK)
        format_pci_address(&pci, probe->facts.pci_address);
    return status == NVML_NOT_SUPPORTED || check(probe, "read its PCI address", status);
}

static bool read_identity(struct probe *probe)
{
    const struct nvml *nvml = probe->nvml;
    struct gpu_facts *facts = &probe->facts;

    return check(probe, "reach it", nvml->get_handle(probe->index, &facts->handle)) &&
           check(probe, "read its UUID", nvml->get_uuid(facts->handle, facts->unit.uuid, NVML_UUID_SIZE)) &&
           check(probe, "read its model", nvml->get_name(facts->handle, facts->model, NVML_NAME_SIZE)) &&
           read_minor(probe) && read_pci_address(probe);
}

static bool read_memory(struct probe *probe)
{
    nvml_status status = usage_read_memory(probe->nvml, probe->facts.handle, &probe->facts.unit);

    /* A GPU that shares the system's memory has no figure, and one in MIG mode keeps it for admins. */
    return status == NVML_NOT_SUPPORTED || status == NVML_NO_PERMISSION ||
           check(probe, "read its memory size", status);
}

static void *read_gpu(void *argument)
{
    struct probe *probe = argument;
    const struct nvml *nvml = probe->nvml;
    struct gpu_facts *facts = &probe->facts;

    probe->identified = read_identity(probe);
    if (!probe->identified)
        return NULL;

    /* Before anything else can fail: a GPU that needs a reset refuses most other questions. */
    health_read(nvml, facts);
    if (!check(probe, "read its MIG instances", mig_read(nvml, facts)) || !read_memory(probe))
        return NULL;
    usage_read_sensors(nvml, facts);
    if (!facts->is_in_mig_mode)
        usage_read_processes(nvml, facts->handle, &facts->unit);
    wiring_read(nvml, facts);
    return NULL;
}

int probe_start(struct probe *probe, const struct nvml *nvml, unsigned index)
{
    facts_done(&probe->facts);
    *probe = (struct probe){.nvml = nvml, .index = index};
    return task_start(&probe->task, read_gpu, probe);
}
