#include "description.h"

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POLL_USEC 20000
#define HANGS UINT_MAX
#define INSTANCE_SHIFT 8

struct nvml_device *handle_of(unsigned gpu, int instance)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an opaque handle, which is never NULL
    return (struct nvml_device *)((uintptr_t)(instance + 1) << INSTANCE_SHIFT | (gpu + 1));
}

unsigned gpu_of(const struct nvml_device *device)
{
    return (uintptr_t)device % (1 << INSTANCE_SHIFT) - 1;
}

FILE *open_beside(const char *suffix, const char *mode)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s.%s", getenv("ALLOT_STANDIN_NVML"), suffix);
    FILE *file = fopen(path, mode);
    if (!file)
        abort();
    return file;
}

static nvml_status find(FILE *file, const struct nvml_device *device, const char *key,
                        struct value *ret_value)
{
    unsigned instance = (uintptr_t)device >> INSTANCE_SHIFT;
    char prefix[64], line[VALUE_SIZE];

    int length = !device    ? snprintf(prefix, sizeof prefix, "driver %s ", key)
                 : instance ? snprintf(prefix, sizeof prefix, "%u.%u %s ", gpu_of(device), instance - 1, key)
                            : snprintf(prefix, sizeof prefix, "%u %s ", gpu_of(device), key);
    fseek(file, 0, SEEK_SET);
    while (fgets(line, sizeof line, file)) {
        const char *text = line + length;

        if (strncmp(line, prefix, (size_t)length) != 0)
            continue;
        line[strcspn(line, "\n")] = '\0';
        if (text[0] == '!')
            return strcmp(text, "!hang") == 0 ? HANGS : (nvml_status)strtoul(text + 1, NULL, 10);
        snprintf(ret_value->text, sizeof ret_value->text, "%s", text);
        return NVML_OK;
    }
    return strcmp(key, "state") == 0 ? NOT_FOUND : NVML_NOT_SUPPORTED;
}

static nvml_status look_up(const struct nvml_device *device, const char *key, bool may_hang,
                           struct value *ret_value)
{
    const char *path = getenv("ALLOT_STANDIN_NVML");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return NVML_DRIVER_NOT_LOADED;

    nvml_status status = find(file, device, "state", ret_value);
    if (status == NVML_OK || (status == HANGS && !may_hang))
        status = find(file, device, key, ret_value);
    fclose(file);
    return status == HANGS && !may_hang ? NVML_OK : status;
}

nvml_status peek(const struct nvml_device *device, const char *key, struct value *ret_value)
{
    return look_up(device, key, false, ret_value);
}

nvml_status ask(const struct nvml_device *device, const char *key, struct value *ret_value)
{
    nvml_status status = look_up(device, key, true, ret_value);

    if (status == HANGS) {
        FILE *hangs = open_beside("hangs", "ae");

        fprintf(hangs, "%d\n", getpid());
        fclose(hangs);
    }
    for (; status == HANGS; status = look_up(device, key, true, ret_value))
        usleep(POLL_USEC);
    return status;
}
