/* A stand-in for libnvidia-ml.so.1: the questions about the driver and its GPUs. See description.h. */
#include "description.h"
#include "exports.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define UNINITIALIZED 1
#define LINKS_MAX 18
#define MIG_CAPACITY 7
#define WORD_BITS (sizeof(unsigned long) * CHAR_BIT)

static atomic_bool is_started;

static nvml_status ask_text(struct nvml_device *device, const char *key, char *ret_text, unsigned size)
{
    struct value value;

    return ask(device, key, &value)
               ?: snprintf(ret_text, size, "%s", value.text) < (int)size ? NVML_OK
                                                                         : NVML_TOO_SMALL;
}

/* For a value that is `count` numbers. */
static nvml_status ask_numbers(struct nvml_device *device, const char *key, unsigned long long *ret_numbers,
                               size_t count)
{
    struct value value;
    char *rest = value.text;

    nvml_status status = ask(device, key, &value);
    for (size_t i = 0; status == NVML_OK && i < count; i++)
        ret_numbers[i] = strtoull(rest, &rest, 10);
    return status;
}

static nvml_status ask_number(struct nvml_device *device, const char *key, unsigned *ret_number)
{
    unsigned long long number;

    nvml_status status = ask_numbers(device, key, &number, 1);
    if (status == NVML_OK)
        *ret_number = (unsigned)number;
    return status;
}

static struct nvml_pci parse_address(const char *address)
{
    struct nvml_pci pci = {0};
    char *rest;

    pci.domain = (unsigned)strtoul(address, &rest, 16);
    pci.bus = (unsigned)strtoul(rest + 1, &rest, 16);
    pci.device = (unsigned)strtoul(rest + 1, &rest, 16);
    snprintf(pci.address, sizeof pci.address, "%08X:%02X:%02X.0", pci.domain, pci.bus, pci.device);
    return pci;
}

nvml_status nvmlInit_v2(void)
{
    struct value value;

    nvml_status status = ask(NULL, "state", &value);
    is_started = status == NVML_OK;
    return status;
}

const char *nvmlErrorString(nvml_status status)
{
    return status == NVML_GPU_IS_LOST ? "GPU is lost" : "Unknown Error";
}

nvml_status nvmlDeviceGetCount_v2(unsigned *ret_count)
{
    return is_started ? ask_number(NULL, "count", ret_count) : UNINITIALIZED;
}

static nvml_status give_handle(struct nvml_device *device, struct nvml_device **ret_device)
{
    struct value value;

    nvml_status status = is_started ? ask(device, "state", &value) : UNINITIALIZED;
    if (status == NVML_OK)
        *ret_device = device;
    return status;
}

nvml_status nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **ret_device)
{
    return give_handle(handle_of(index, -1), ret_device);
}

nvml_status nvmlDeviceGetUUID(struct nvml_device *device, char *ret_uuid, unsigned size)
{
    return ask_text(device, "uuid", ret_uuid, size);
}

nvml_status nvmlDeviceGetName(struct nvml_device *device, char *ret_name, unsigned size)
{
    return ask_text(device, "name", ret_name, size);
}

nvml_status nvmlDeviceGetMinorNumber(struct nvml_device *device, unsigned *ret_minor)
{
    return ask_number(device, "minor", ret_minor);
}

nvml_status nvmlDeviceGetPciInfo_v3(struct nvml_device *device, struct nvml_pci *ret_pci)
{
    struct value value;

    nvml_status status = ask(device, "pci", &value);
    if (status == NVML_OK)
        *ret_pci = parse_address(value.text);
    return status;
}

/* Usage */

/* `memory` is the total, the used and the reserved, in MiB. The first version counts the last as used. */
nvml_status nvmlDeviceGetMemoryInfo(struct nvml_device *device, struct nvml_memory *ret_memory)
{
    unsigned long long mib[3];

    nvml_status status = ask_numbers(device, "memory", mib, 3);
    if (status == NVML_OK)
        *ret_memory =
            (struct nvml_memory){mib[0] << 20, (mib[0] - mib[1] - mib[2]) << 20, (mib[1] + mib[2]) << 20};
    return status;
}

/* Built with OLD_DRIVER, it lacks some functions, as older drivers do. */
#ifndef OLD_DRIVER
nvml_status nvmlDeviceGetMemoryInfo_v2(struct nvml_device *device, struct nvml_memory_v2 *memory)
{
    unsigned long long mib[3];

    nvml_status status =
        memory->version == NVML_MEMORY_V2 ? ask_numbers(device, "memory", mib, 3) : NVML_INVALID_ARGUMENT;
    if (status == NVML_OK)
        *memory = (struct nvml_memory_v2){NVML_MEMORY_V2, mib[0] << 20, mib[2] << 20,
                                          (mib[0] - mib[1] - mib[2]) << 20, mib[1] << 20};
    return status;
}

/* The value is a pid and its MiB, again and again. -1 MiB is unknown. */
static nvml_status list_processes(struct nvml_device *device, const char *key, unsigned *count,
                                  struct nvml_process *processes)
{
    struct value value;
    unsigned room = *count;

    nvml_status status = ask(device, key, &value);
    if (status != NVML_OK)
        return status;

    *count = 0;
    for (char *rest = value.text; *rest; ++*count) {
        unsigned pid = (unsigned)strtoul(rest, &rest, 10);
        long long mib = strtoll(rest, &rest, 10);

        if (*count < room)
            processes[*count] =
                (struct nvml_process){pid, mib < 0 ? NVML_UNKNOWN_BYTES : (unsigned long long)mib << 20};
    }
    return *count > room ? NVML_TOO_SMALL : NVML_OK;
}

nvml_status nvmlDeviceGetComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                                    struct nvml_process *processes)
{
    return list_processes(device, "compute", count, processes);
}

nvml_status nvmlDeviceGetGraphicsRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                                     struct nvml_process *processes)
{
    return list_processes(device, "graphics", count, processes);
}

nvml_status nvmlDeviceGetMPSComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                                       struct nvml_process *processes)
{
    return list_processes(device, "mps", count, processes);
}
#endif

nvml_status nvmlDeviceGetUtilizationRates(struct nvml_device *device,
                                          struct nvml_utilization *ret_utilization)
{
    ret_utilization->memory_percent = 0;
    return ask_number(device, "utilization", &ret_utilization->compute_percent);
}

nvml_status nvmlDeviceGetTemperature(struct nvml_device *device, unsigned sensor, unsigned *ret_celsius)
{
    return sensor == NVML_SENSOR_DIE ? ask_number(device, "temperature", ret_celsius) : NVML_INVALID_ARGUMENT;
}

nvml_status nvmlDeviceGetPowerUsage(struct nvml_device *device, unsigned *ret_milliwatts)
{
    return ask_number(device, "milliwatts", ret_milliwatts);
}

/* MIG */

nvml_status nvmlDeviceGetMigMode(struct nvml_device *device, unsigned *ret_current, unsigned *ret_pending)
{
    return ask_number(device, "mig", ret_current) ?: ask_number(device, "mig", ret_pending);
}

nvml_status nvmlDeviceGetMaxMigDeviceCount(struct nvml_device *device, unsigned *ret_count)
{
    struct value value;

    *ret_count = MIG_CAPACITY;
    return ask(device, "mig", &value);
}

nvml_status nvmlDeviceGetMigDeviceHandleByIndex(struct nvml_device *device, unsigned index,
                                                struct nvml_device **ret_instance)
{
    struct value value;

    return ask(device, "mig", &value) ?: give_handle(handle_of(gpu_of(device), (int)index), ret_instance);
}

nvml_status nvmlDeviceGetGpuInstanceId(struct nvml_device *device, unsigned *ret_id)
{
    return ask_number(device, "gi", ret_id);
}

nvml_status nvmlDeviceGetComputeInstanceId(struct nvml_device *device, unsigned *ret_id)
{
    return ask_number(device, "ci", ret_id);
}

/* Topology */

/* `pathN` leads to GPU N. Both ends are asked, so that trouble at either shows. */
nvml_status nvmlDeviceGetTopologyCommonAncestor(struct nvml_device *a, struct nvml_device *b,
                                                unsigned *ret_path)
{
    char there[16], back[16];

    snprintf(there, sizeof there, "path%u", gpu_of(b));
    snprintf(back, sizeof back, "path%u", gpu_of(a));
    return ask_number(a, there, ret_path) ?: ask_number(b, back, ret_path);
}

/* The value is a list such as 0-19,40-59. */
static nvml_status ask_mask(struct nvml_device *device, const char *key, unsigned n_words,
                            unsigned long *ret_mask)
{
    struct value value;

    nvml_status status = ask(device, key, &value);
    if (status != NVML_OK)
        return status;

    memset(ret_mask, 0, n_words * sizeof *ret_mask);
    for (char *rest = value.text; *rest; rest += *rest == ',') {
        unsigned long bit = strtoul(rest, &rest, 10),
                      last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : bit;

        for (; bit <= last && bit < n_words * WORD_BITS; bit++)
            ret_mask[bit / WORD_BITS] |= 1UL << bit % WORD_BITS;
    }
    return NVML_OK;
}

nvml_status nvmlDeviceGetCpuAffinity(struct nvml_device *device, unsigned n_words, unsigned long *ret_mask)
{
    return ask_mask(device, "cpus", n_words, ret_mask);
}

nvml_status nvmlDeviceGetMemoryAffinity(struct nvml_device *device, unsigned n_words, unsigned long *ret_mask,
                                        unsigned scope)
{
    return scope == NVML_SCOPE_NODE ? ask_mask(device, "numa", n_words, ret_mask) : NVML_INVALID_ARGUMENT;
}

/* `linkN` is up or down, gpu or switch, and the far end's PCI address. */
static nvml_status ask_link(struct nvml_device *device, unsigned link, struct value *ret_value)
{
    char key[16];

    snprintf(key, sizeof key, "link%u", link);
    return link < LINKS_MAX ? ask(device, key, ret_value) : NVML_INVALID_ARGUMENT;
}

nvml_status nvmlDeviceGetNvLinkState(struct nvml_device *device, unsigned link, unsigned *ret_state)
{
    struct value value;

    nvml_status status = ask_link(device, link, &value);
    if (status == NVML_OK)
        *ret_state = strstr(value.text, "up") ? NVML_LINK_UP : 0;
    return status;
}

#ifndef OLD_DRIVER
nvml_status nvmlDeviceGetNvLinkRemoteDeviceType(struct nvml_device *device, unsigned link, unsigned *ret_type)
{
    struct value value;

    nvml_status status = ask_link(device, link, &value);
    if (status == NVML_OK)
        *ret_type = strstr(value.text, "switch") ? NVML_LINK_TO_SWITCH : 0;
    return status;
}
#endif

nvml_status nvmlDeviceGetNvLinkRemotePciInfo_v2(struct nvml_device *device, unsigned link,
                                                struct nvml_pci *ret_pci)
{
    struct value value;

    nvml_status status = ask_link(device, link, &value);
    if (status == NVML_OK)
        *ret_pci = parse_address(strrchr(value.text, ' ') + 1);
    return status;
}

/* Health */

nvml_status nvmlDeviceGetFieldValues(struct nvml_device *device, int count, struct nvml_field *fields)
{
    for (int i = 0; i < count; i++) {
        char key[16];

        snprintf(key, sizeof key, "field%u", fields[i].id);
        fields[i].status = ask_number(device, key, &fields[i].value);
    }
    return NVML_OK;
}

nvml_status nvmlDeviceGetRemappedRows(struct nvml_device *device, unsigned *ret_correctable,
                                      unsigned *ret_uncorrectable, unsigned *ret_is_pending,
                                      unsigned *ret_has_failed)
{
    *ret_correctable = *ret_uncorrectable = 0;
    return ask_number(device, "remap_pending", ret_is_pending)
               ?: ask_number(device, "remap_failed", ret_has_failed);
}
