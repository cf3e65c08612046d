#include "environment.h"

#define INSTANCE_PREFIX "MIG-"

/* CUDA numbers only the GPUs that it can open. If those are just the job's, they are always 0 to n-1, which
 * suits programs that parse the variable as integers. Otherwise only UUIDs name the right ones for sure. */
static bool can_count_from_zero(const struct settings *settings, const struct allot_grant *grant)
{
    for (size_t i = 0; i < grant->n_ids; i++)
        if (strncmp(grant->ids[i], INSTANCE_PREFIX, strlen(INSTANCE_PREFIX)) == 0)
            return false;
    return grant->confined && settings_manage_all(settings);
}

void environment_set(const struct settings *settings, const struct allot_grant *grant,
                     struct allot_runtime_spec *spec)
{
    auto_buffer struct buffer uuids = {0}, positions = {0};
    bool by_position = grant->n_ids > 0 && can_count_from_zero(settings, grant);

    for (size_t i = 0; i < grant->n_ids; i++) {
        buffer_printf(&uuids, "%s%s", i > 0 ? "," : "", grant->ids[i]);
        buffer_printf(&positions, "%s%zu", i > 0 ? "," : "", i);
    }

    spec->set_env(spec, "CUDA_VISIBLE_DEVICES", buffer_text(by_position ? &positions : &uuids));
    spec->set_env(spec, "ALLOT_GPU_UUIDS", buffer_text(&uuids));
    /* A container may be set up outside the job's cgroup, where positions mean other GPUs. */
    spec->set_env(spec, "NVIDIA_VISIBLE_DEVICES", grant->n_ids > 0 ? uuids.data : "void");
    /* CUDA's default is fastest first; in PCI order, its device i is the i-th UUID. */
    if (by_position)
        spec->set_env(spec, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}
