/* Names a job's GPUs to ROCm, which numbers from 0 those that the process can open, in KFD's order. */
#include "amd.h"

#include "base/cleanup.h"

static long number_of(const struct allot_grant *grant, size_t i, const char *attribute)
{
    return strtol(grant->attribute(grant, i, attribute) ?: "0", NULL, 10);
}

/* A confined job can open its own GPUs and, unless it is a container, those that allot leaves alone. */
static long unmanaged_before(const struct allot_grant *grant, size_t i)
{
    return grant->container ? 0 : number_of(grant, i, "unmanaged_before");
}

static long position_of(const struct allot_grant *grant, size_t i)
{
    long index = number_of(grant, i, "index");
    if (!grant->confined)
        return index;

    long position = unmanaged_before(grant, i);
    for (size_t other = 0; other < grant->n_ids; other++)
        position += number_of(grant, other, "index") < index;
    return position;
}

int amd_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                  struct allot_error *err)
{
    static const char *const later_filters[] = {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                                                "HIP_VISIBLE_DEVICES"};
    const struct amd *amd = state;
    auto_buffer struct buffer list = {0};

    for (size_t i = 0; i < grant->n_ids; i++) {
        if (!grant->attribute(grant, i, "index"))
            return amd->host->fail(err, ENODEV, "ROCm cannot see %s", grant->ids[i]);

        /* Some programs parse the list as integers, so a UUID is for when the position rests on GPUs that are
         * not the job's. */
        const char *uuid = grant->attribute(grant, i, "uuid");
        if (uuid && (!grant->confined || unmanaged_before(grant, i) > 0))
            buffer_printf(&list, "%s%s", i ? "," : "", uuid);
        else
            buffer_printf(&list, "%s%ld", i ? "," : "", position_of(grant, i));
    }
    spec->set_env(spec, "ROCR_VISIBLE_DEVICES", buffer_text(&list));

    /* These would pick again from what is left. A job with no AMD GPU may need them for another vendor's. */
    for (size_t i = 0; grant->n_ids > 0 && i < ELEMENTS(later_filters); i++)
        spec->set_env(spec, later_filters[i], NULL);
    return 0;
}
