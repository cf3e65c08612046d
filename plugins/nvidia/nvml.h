/*
 * The part of NVIDIA's management library that allot calls. It is opened at run time, so the build needs
 * nothing from NVIDIA. Layouts and numbers are those of NVML API 13.
 */
#pragma once

#include <allot/plugin.h>

enum nvml_status {
    NVML_OK = 0,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_VERSION_MISMATCH = 18,
    NVML_NO_GPU_FOUND = 28,
};

#define NVML_UUID_SIZE 96
#define NVML_NAME_SIZE 96
#define NVML_MIG_ENABLED 1

struct nvml_device;

struct nvml_pci {
    char short_address[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    char address[32];
};

struct nvml_memory {
    unsigned long long total_bytes;
    unsigned long long free_bytes;
    unsigned long long used_bytes;
};

/* Any of these may block for ever. All may be called from several threads at once. */
struct nvml {
    void *library; /* NULL unless attached */
    int (*init)(void);
    int (*shutdown)(void);
    const char *(*error_string)(int status);
    int (*get_count)(unsigned *ret_count);
    int (*get_handle)(unsigned index, struct nvml_device **ret_device);
    int (*get_uuid)(struct nvml_device *device, char *ret_uuid, unsigned size);
    int (*get_name)(struct nvml_device *device, char *ret_name, unsigned size);
    int (*get_minor)(struct nvml_device *device, unsigned *ret_minor);
    int (*get_pci)(struct nvml_device *device, struct nvml_pci *ret_pci);
    int (*get_memory)(struct nvml_device *device, struct nvml_memory *ret_memory);
    /* NULL with a driver that is older than MIG. */
    int (*get_mig_mode)(struct nvml_device *device, unsigned *ret_current, unsigned *ret_pending);
};

/* Loads and starts the library unless that is done. -ENODEV means no library, no driver or no GPU. */
int nvml_attach(struct nvml *nvml, const struct allot_host *host, struct allot_error *err);

/* No call may be in progress. */
void nvml_detach(struct nvml *nvml);
