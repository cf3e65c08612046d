#include "health.h"

static void read_recovery_action(const struct nvml *nvml, struct gpu_facts *facts)
{
    unsigned action;

    if (nvml_read_field(nvml, facts->handle, NVML_FIELD_RECOVERY_ACTION, &action) != NVML_OK)
        return;
    if (action == NVML_RECOVER_BY_RESET || action == NVML_RECOVER_BY_DRAIN_AND_RESET)
        facts->failure = "the driver says that the GPU must be reset";
    else if (action == NVML_RECOVER_BY_REBOOT)
        facts->failure = "the driver says that the machine must be rebooted";
    else if (action == NVML_RECOVER_BY_DRAINING_PEERS)
        facts->impediment = "the driver is waiting for its traffic with other GPUs to end";
}

void health_read(const struct nvml *nvml, struct gpu_facts *facts)
{
    unsigned correctable, uncorrectable, is_pending, has_failed;

    read_recovery_action(nvml, facts);
    /* A remapping that only waits for a reset does no harm: the driver keeps the bad page out of use. */
    if (NVML_TRY(nvml->get_remapped_rows, facts->handle, &correctable, &uncorrectable, &is_pending,
                 &has_failed) == NVML_OK &&
        has_failed)
        facts->failure = "a bad row of its memory could not be remapped";
}
