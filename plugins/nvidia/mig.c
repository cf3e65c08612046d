#include "mig.h"

#include "usage.h"

#include <stdio.h>

#define PROFILE_MARK "MIG "

/* NVML calls an instance "NVIDIA A100-SXM4-40GB MIG 1g.5gb". */
static void read_profile(const struct nvml *nvml, struct nvml_device *device, struct instance *instance)
{
    char name[NVML_NAME_SIZE];
    const char *mark =
        nvml->get_name(device, name, sizeof name) == NVML_OK ? strstr(name, PROFILE_MARK) : NULL;

    snprintf(instance->profile, sizeof instance->profile, "%s",
             mark ? mark + strlen(PROFILE_MARK) : "unknown");
}

static nvml_status add_instance(const struct nvml *nvml, struct gpu_facts *facts, unsigned index)
{
    struct instance instance = {.index = index};
    struct nvml_device *device = NULL;

    nvml_status status = NVML_TRY(nvml->get_mig_handle, facts->handle, index, &device);
    if (status == NVML_OK)
        status = nvml->get_uuid(device, instance.unit.uuid, sizeof instance.unit.uuid);
    if (status == NVML_OK)
        status = NVML_TRY(nvml->get_gpu_instance, device, &instance.gpu_instance);
    if (status == NVML_OK)
        status = NVML_TRY(nvml->get_compute_instance, device, &instance.compute_instance);
    if (status != NVML_OK)
        return status;

    read_profile(nvml, device, &instance);
    usage_read_memory(nvml, device, &instance.unit);
    usage_read_processes(nvml, device, &instance.unit);
    buffer_append(&facts->instances, &instance, sizeof instance);
    return NVML_OK;
}

nvml_status mig_read(const struct nvml *nvml, struct gpu_facts *facts)
{
    unsigned current, pending, capacity = 0;

    nvml_status status = NVML_TRY(nvml->get_mig_mode, facts->handle, &current, &pending);
    if (status != NVML_OK || current != NVML_MIG_ENABLED)
        return status == NVML_NOT_SUPPORTED ? NVML_OK : status;

    facts->is_in_mig_mode = true;
    status = NVML_TRY(nvml->get_mig_capacity, facts->handle, &capacity);
    for (unsigned i = 0; status == NVML_OK && i < capacity; i++)
        if (add_instance(nvml, facts, i) == NVML_GPU_IS_LOST)
            status = NVML_GPU_IS_LOST;
    return status;
}
