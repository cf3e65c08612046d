/*
 * A stand-in for libnvidia-ml.so.1. Every call reads the file named by $ALLOT_STANDIN_NVML, so a test changes
 * the machine by renaming another file over it:
 *
 *     driver STATE                  how nvmlInit and the count behave
 *     gpu UUID MINOR PCI STATE      one line for each GPU, in index order
 *
 * A STATE is `ok`, an NVML error number, or `hang`, which blocks until the file says otherwise and adds the
 * caller's pid to FILE.hangs. A GPU may also be `mig`, `no-memory` or `no-minor`.
 */
#include "nvidia/nvml.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Declares a function with the type that the plugin expects of it. */
#define EXPORT(member, name) __attribute__((visibility("default"))) typeof(*((struct nvml *)0)->member) name

EXPORT(init, nvmlInit_v2);
EXPORT(shutdown, nvmlShutdown);
EXPORT(error_string, nvmlErrorString);
EXPORT(get_count, nvmlDeviceGetCount_v2);
EXPORT(get_handle, nvmlDeviceGetHandleByIndex_v2);
EXPORT(get_uuid, nvmlDeviceGetUUID);
EXPORT(get_name, nvmlDeviceGetName);
EXPORT(get_minor, nvmlDeviceGetMinorNumber);
EXPORT(get_pci, nvmlDeviceGetPciInfo_v3);
EXPORT(get_memory, nvmlDeviceGetMemoryInfo);
EXPORT(get_mig_mode, nvmlDeviceGetMigMode);

enum {
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    INSUFFICIENT_SIZE = 7,
    GPU_IS_LOST = 15
};

#define MAX_GPUS 16
#define POLL_USEC 20000

struct gpu {
    char uuid[NVML_UUID_SIZE];
    unsigned minor, domain, bus, device;
    char state[16];
};

struct machine {
    char driver_state[16];
    unsigned n_gpus;
    struct gpu gpus[MAX_GPUS];
};

static atomic_int attachments;

/* With no file, there is no driver. */
static struct machine read_machine(void)
{
    const char *path = getenv("ALLOT_STANDIN_NVML");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return (struct machine){.driver_state = "9"};

    struct machine machine = {.driver_state = "ok"};
    char line[256];
    while (machine.n_gpus < MAX_GPUS && fgets(line, sizeof line, file)) {
        struct gpu *gpu = &machine.gpus[machine.n_gpus];

        // NOLINTNEXTLINE(cert-err34-c): the tests write this file
        if (sscanf(line, "gpu %95s %u %x:%x:%x.0 %15s", gpu->uuid, &gpu->minor, &gpu->domain, &gpu->bus,
                   &gpu->device, gpu->state) == 6)
            machine.n_gpus++;
        else if (sscanf(line, "driver %15s", machine.driver_state) != 1)
            abort();
    }
    fclose(file);
    return machine;
}

static void note_hang(void)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s.hangs", getenv("ALLOT_STANDIN_NVML"));
    FILE *file = fopen(path, "ae");
    if (!file)
        abort();
    fprintf(file, "%d\n", getpid());
    fclose(file);
}

/* Returns whether the call must look at the file again. */
static bool keep_hanging(const char *state, bool *noted)
{
    if (strcmp(state, "hang") != 0)
        return false;
    if (!*noted)
        note_hang();
    *noted = true;
    usleep(POLL_USEC);
    return true;
}

static int ask_driver(struct machine *ret_machine)
{
    bool noted = false;

    do
        *ret_machine = read_machine();
    while (keep_hanging(ret_machine->driver_state, &noted));
    return (int)strtol(ret_machine->driver_state, NULL, 10);
}

/* A handle is the index plus one, so that none is NULL. */
static int ask_gpu(struct nvml_device *device, struct gpu *ret_gpu)
{
    uintptr_t index = (uintptr_t)device - 1;
    bool noted = false;

    if (attachments == 0)
        return UNINITIALIZED;
    do {
        struct machine machine = read_machine();
        if (index >= machine.n_gpus)
            return INVALID_ARGUMENT;
        *ret_gpu = machine.gpus[index];
    } while (keep_hanging(ret_gpu->state, &noted));
    return (int)strtol(ret_gpu->state, NULL, 10);
}

static int copy_text(const char *text, char *buffer, unsigned size)
{
    return snprintf(buffer, size, "%s", text) < (int)size ? NVML_OK : INSUFFICIENT_SIZE;
}

int nvmlInit_v2(void)
{
    struct machine machine;

    int status = ask_driver(&machine);
    if (status == NVML_OK)
        attachments++;
    return status;
}

int nvmlShutdown(void)
{
    if (attachments > 0)
        attachments--;
    return NVML_OK;
}

const char *nvmlErrorString(int status)
{
    return status == GPU_IS_LOST ? "GPU is lost" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *ret_count)
{
    struct machine machine;

    int status = attachments > 0 ? ask_driver(&machine) : UNINITIALIZED;
    if (status == NVML_OK)
        *ret_count = machine.n_gpus;
    return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **ret_device)
{
    struct nvml_device *device =
        (struct nvml_device *)((uintptr_t)index + 1); // NOLINT(performance-no-int-to-ptr): an opaque handle
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    if (status == NVML_OK)
        *ret_device = device;
    return status;
}

int nvmlDeviceGetUUID(struct nvml_device *device, char *ret_uuid, unsigned size)
{
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    return status == NVML_OK ? copy_text(gpu.uuid, ret_uuid, size) : status;
}

int nvmlDeviceGetName(struct nvml_device *device, char *ret_name, unsigned size)
{
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    return status == NVML_OK ? copy_text("Stand-in GPU", ret_name, size) : status;
}

int nvmlDeviceGetMinorNumber(struct nvml_device *device, unsigned *ret_minor)
{
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    if (status != NVML_OK)
        return status;
    if (strcmp(gpu.state, "no-minor") == 0)
        return NVML_NOT_SUPPORTED;
    *ret_minor = gpu.minor;
    return NVML_OK;
}

int nvmlDeviceGetPciInfo_v3(struct nvml_device *device, struct nvml_pci *ret_pci)
{
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    if (status != NVML_OK)
        return status;
    *ret_pci = (struct nvml_pci){.domain = gpu.domain, .bus = gpu.bus, .device = gpu.device};
    snprintf(ret_pci->address, sizeof ret_pci->address, "%08X:%02X:%02X.0", gpu.domain, gpu.bus, gpu.device);
    return NVML_OK;
}

int nvmlDeviceGetMemoryInfo(struct nvml_device *device, struct nvml_memory *ret_memory)
{
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    if (status != NVML_OK)
        return status;
    if (strcmp(gpu.state, "no-memory") == 0)
        return NVML_NOT_SUPPORTED;
    *ret_memory = (struct nvml_memory){80ULL << 30, 79ULL << 30, 1ULL << 30};
    return NVML_OK;
}

int nvmlDeviceGetMigMode(struct nvml_device *device, unsigned *ret_current, unsigned *ret_pending)
{
    struct gpu gpu;

    int status = ask_gpu(device, &gpu);
    if (status != NVML_OK)
        return status;
    if (strcmp(gpu.state, "mig") != 0)
        return NVML_NOT_SUPPORTED;
    *ret_current = *ret_pending = NVML_MIG_ENABLED;
    return NVML_OK;
}
