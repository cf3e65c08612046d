#include "environment.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum naming {
    BY_UUID,
    BY_POSITION
};

/* Returns a comma-separated list for the caller to free, or NULL when out of memory. */
static char *list_gpus(const struct allot_grant *grant, enum naming naming)
{
    char *text = NULL;
    size_t size;

    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    for (size_t i = 0; i < grant->n_ids; i++) {
        if (i > 0)
            fputc(',', stream);
        if (naming == BY_UUID)
            fputs(grant->ids[i], stream);
        else
            fprintf(stream, "%zu", i);
    }

    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}

int environment_set(const struct allot_host *host, const struct allot_grant *grant,
                    struct allot_runtime_spec *spec, struct allot_error *err)
{
    /* CUDA numbers only the GPUs that it can open, so a confined job's are always 0 to n-1. That suits
     * programs which parse the variable as integers. Unconfined, only UUIDs name the right GPUs for sure. */
    char *cuda_list = list_gpus(grant, grant->confined ? BY_POSITION : BY_UUID);
    char *uuids = list_gpus(grant, BY_UUID);
    int r = 0;

    if (cuda_list && uuids) {
        spec->set_env(spec, "CUDA_VISIBLE_DEVICES", cuda_list);
        spec->set_env(spec, "ALLOT_GPU_UUIDS", uuids);
        /* A container may be set up outside the job's cgroup, where positions mean other GPUs. */
        spec->set_env(spec, "NVIDIA_VISIBLE_DEVICES", grant->n_ids > 0 ? uuids : "void");
        /* CUDA's default is fastest first; in PCI order, its device i is the i-th UUID. */
        if (grant->confined && grant->n_ids > 0)
            spec->set_env(spec, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    } else {
        r = host->fail(err, ENOMEM, "out of memory");
    }
    free(cuda_list);
    free(uuids);
    return r;
}
