/*
 * The stand-in NVML's events. A test appends lines to FILE.events:
 *
 *     UUID TYPE XID GPU_INSTANCE COMPUTE_INSTANCE
 *
 * A set gets those that come after its registration, which is noted in FILE.watched.
 */
#include "description.h"
#include "exports.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POLL_MSEC 50

struct nvml_event_set {
    struct nvml_device *device;
    struct value uuid;
    unsigned long long types;
    FILE *file;
};

nvml_status nvmlDeviceGetSupportedEventTypes(struct nvml_device *device, unsigned long long *ret_types)
{
    struct value value;

    nvml_status status = peek(device, "event_types", &value);
    if (status == NVML_OK)
        *ret_types = strtoull(value.text, NULL, 10);
    return status;
}

nvml_status nvmlEventSetCreate(struct nvml_event_set **ret_set)
{
    *ret_set = calloc(1, sizeof **ret_set);
    if (!*ret_set)
        abort();
    (*ret_set)->file = open_beside("events", "a+e");
    return NVML_OK;
}

nvml_status nvmlEventSetFree(struct nvml_event_set *set)
{
    fclose(set->file);
    free(set);
    return NVML_OK;
}

nvml_status nvmlDeviceRegisterEvents(struct nvml_device *device, unsigned long long types,
                                     struct nvml_event_set *set)
{
    unsigned long long supported;

    nvml_status status =
        nvmlDeviceGetSupportedEventTypes(device, &supported) ?: peek(device, "uuid", &set->uuid);
    if (status != NVML_OK)
        return status;
    if (types & ~supported)
        return NVML_NOT_SUPPORTED;

    set->device = device;
    set->types = types;
    fseek(set->file, 0, SEEK_END);
    FILE *watched = open_beside("watched", "ae");
    fprintf(watched, "%s %d\n", set->uuid.text, getpid());
    fclose(watched);
    return NVML_OK;
}

static bool next_event(struct nvml_event_set *set, struct nvml_event *ret_event)
{
    char line[256];

    clearerr(set->file);
    while (fgets(line, sizeof line, set->file)) {
        struct nvml_event event = {set->device};
        char *rest = line;
        const char *uuid = strsep(&rest, " ");

        event.type = strtoull(rest, &rest, 10);
        event.xid = strtoull(rest, &rest, 10);
        event.gpu_instance = (unsigned)strtoul(rest, &rest, 10);
        event.compute_instance = (unsigned)strtoul(rest, &rest, 10);
        if (strcmp(uuid, set->uuid.text) == 0 && event.type & set->types) {
            *ret_event = event;
            return true;
        }
    }
    return false;
}

nvml_status nvmlEventSetWait_v2(struct nvml_event_set *set, struct nvml_event *ret_event,
                                unsigned timeout_msec)
{
    for (unsigned waited_msec = 0; waited_msec < timeout_msec; waited_msec += POLL_MSEC) {
        struct value value;

        /* Asked first, so that an event written before the GPU was lost is still delivered. */
        nvml_status status = peek(set->device, "state", &value);
        if (next_event(set, ret_event))
            return NVML_OK;
        if (status != NVML_OK)
            return status;
        usleep(POLL_MSEC * 1000);
    }
    return NVML_TIMEOUT;
}
