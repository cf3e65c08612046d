/*
 * The part of NVIDIA's management library that allot calls. It is opened at run time, so the build needs
 * nothing from NVIDIA. tests/e2e/test_nvidia_header.py compares all that is declared here with their header.
 */
#pragma once

#include <allot/error.h>

/* Their enumerations are all unsigned. */
typedef unsigned nvml_status;

enum {
    NVML_OK = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_TOO_SMALL = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_TIMEOUT = 10,
    NVML_GPU_IS_LOST = 15,
    NVML_VERSION_MISMATCH = 18,
    NVML_NO_GPU_FOUND = 28,
};

enum {
    NVML_PATH_BOARD = 0,
    NVML_PATH_SWITCH = 10,
    NVML_PATH_SWITCHES = 20,
    NVML_PATH_HOST_BRIDGE = 30,
    NVML_PATH_NODE = 40,
    NVML_PATH_SYSTEM = 50,
};

enum {
    NVML_RECOVER_BY_RESET = 1,
    NVML_RECOVER_BY_REBOOT = 2,
    NVML_RECOVER_BY_DRAINING_PEERS = 3,
    NVML_RECOVER_BY_DRAIN_AND_RESET = 4,
};

#define NVML_UUID_SIZE 96
#define NVML_NAME_SIZE 96
#define NVML_MIG_ENABLED 1
#define NVML_LINK_UP 1
#define NVML_LINK_TO_SWITCH 2
#define NVML_SCOPE_NODE 0
#define NVML_SENSOR_DIE 0
#define NVML_FIELD_SWITCH_LINKS 147
#define NVML_FIELD_RECOVERY_ACTION 230
#define NVML_EVENT_DOUBLE_BIT_ECC 0x2ULL
#define NVML_EVENT_XID 0x8ULL
#define NVML_UNKNOWN_BYTES (~0ULL)
#define NVML_MEMORY_V2 ((unsigned)sizeof(struct nvml_memory_v2) | 2U << 24)

struct nvml_device;
struct nvml_event_set;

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

struct nvml_memory_v2 {
    unsigned version;
    unsigned long long total_bytes;
    unsigned long long reserved_bytes;
    unsigned long long free_bytes;
    unsigned long long used_bytes;
};

struct nvml_utilization {
    unsigned compute_percent;
    unsigned memory_percent;
};

struct nvml_process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
};

struct nvml_event {
    struct nvml_device *device;
    unsigned long long type;
    unsigned long long xid;
    unsigned gpu_instance;
    unsigned compute_instance;
};

/* Theirs ends in a union of eight bytes. The fields that allot asks for all use its unsigned member. */
struct nvml_field {
    unsigned id;
    unsigned scope;
    long long timestamp_usec;
    long long latency_usec;
    unsigned value_type;
    nvml_status status;
    unsigned value;
};

/* Each is a member of struct nvml, a symbol and its parameters. All return a status. */
// clang-format off
#define NVML_REQUIRED_CALLS(CALL) \
    CALL(init, nvmlInit_v2, void) \
    CALL(get_count, nvmlDeviceGetCount_v2, unsigned *ret_count) \
    CALL(get_handle, nvmlDeviceGetHandleByIndex_v2, unsigned index, struct nvml_device **ret_device) \
    CALL(get_uuid, nvmlDeviceGetUUID, struct nvml_device *, char *ret_uuid, unsigned size) \
    CALL(get_name, nvmlDeviceGetName, struct nvml_device *, char *ret_name, unsigned size) \
    CALL(get_minor, nvmlDeviceGetMinorNumber, struct nvml_device *, unsigned *ret_minor) \
    CALL(get_pci, nvmlDeviceGetPciInfo_v3, struct nvml_device *, struct nvml_pci *) \
    CALL(get_memory, nvmlDeviceGetMemoryInfo, struct nvml_device *, struct nvml_memory *)

/* An older driver lacks some of these. Make them through NVML_TRY. */
#define NVML_OPTIONAL_CALLS(CALL) \
    CALL(get_memory_v2, nvmlDeviceGetMemoryInfo_v2, struct nvml_device *, struct nvml_memory_v2 *) \
    CALL(get_utilization, nvmlDeviceGetUtilizationRates, struct nvml_device *, struct nvml_utilization *) \
    CALL(get_temperature, nvmlDeviceGetTemperature, struct nvml_device *, unsigned sensor, \
         unsigned *ret_celsius) \
    CALL(get_power, nvmlDeviceGetPowerUsage, struct nvml_device *, unsigned *ret_milliwatts) \
    CALL(get_compute_processes, nvmlDeviceGetComputeRunningProcesses_v3, struct nvml_device *, \
         unsigned *count, struct nvml_process *) \
    CALL(get_graphics_processes, nvmlDeviceGetGraphicsRunningProcesses_v3, struct nvml_device *, \
         unsigned *count, struct nvml_process *) \
    CALL(get_mps_processes, nvmlDeviceGetMPSComputeRunningProcesses_v3, struct nvml_device *, \
         unsigned *count, struct nvml_process *) \
    CALL(get_mig_mode, nvmlDeviceGetMigMode, struct nvml_device *, unsigned *ret_current, \
         unsigned *ret_pending) \
    CALL(get_mig_capacity, nvmlDeviceGetMaxMigDeviceCount, struct nvml_device *, unsigned *ret_count) \
    CALL(get_mig_handle, nvmlDeviceGetMigDeviceHandleByIndex, struct nvml_device *, unsigned index, \
         struct nvml_device **ret_instance) \
    CALL(get_gpu_instance, nvmlDeviceGetGpuInstanceId, struct nvml_device *, unsigned *ret_id) \
    CALL(get_compute_instance, nvmlDeviceGetComputeInstanceId, struct nvml_device *, unsigned *ret_id) \
    CALL(get_path, nvmlDeviceGetTopologyCommonAncestor, struct nvml_device *, struct nvml_device *, \
         unsigned *ret_path) \
    CALL(get_cpus, nvmlDeviceGetCpuAffinity, struct nvml_device *, unsigned n_words, \
         unsigned long *ret_mask) \
    CALL(get_numa_nodes, nvmlDeviceGetMemoryAffinity, struct nvml_device *, unsigned n_words, \
         unsigned long *ret_mask, unsigned scope) \
    CALL(get_link_state, nvmlDeviceGetNvLinkState, struct nvml_device *, unsigned link, unsigned *ret_state) \
    CALL(get_link_type, nvmlDeviceGetNvLinkRemoteDeviceType, struct nvml_device *, unsigned link, \
         unsigned *ret_type) \
    CALL(get_link_peer, nvmlDeviceGetNvLinkRemotePciInfo_v2, struct nvml_device *, unsigned link, \
         struct nvml_pci *) \
    CALL(get_fields, nvmlDeviceGetFieldValues, struct nvml_device *, int count, struct nvml_field *) \
    CALL(get_remapped_rows, nvmlDeviceGetRemappedRows, struct nvml_device *, unsigned *ret_correctable, \
         unsigned *ret_uncorrectable, unsigned *ret_is_pending, unsigned *ret_has_failed) \
    CALL(get_event_types, nvmlDeviceGetSupportedEventTypes, struct nvml_device *, \
         unsigned long long *ret_types) \
    CALL(create_event_set, nvmlEventSetCreate, struct nvml_event_set **ret_set) \
    CALL(register_events, nvmlDeviceRegisterEvents, struct nvml_device *, unsigned long long types, \
         struct nvml_event_set *) \
    CALL(await_event, nvmlEventSetWait_v2, struct nvml_event_set *, struct nvml_event *, \
         unsigned timeout_msec) \
    CALL(free_event_set, nvmlEventSetFree, struct nvml_event_set *)
// clang-format on

#define NVML_CALLS(CALL) NVML_REQUIRED_CALLS(CALL) NVML_OPTIONAL_CALLS(CALL)
#define NVML_MEMBER(member, symbol, ...) nvml_status (*member)(__VA_ARGS__);
#define NVML_TRY(function, ...) ((function) ? (function)(__VA_ARGS__) : NVML_NOT_SUPPORTED)

/* Any of these may block for ever. All may be called from several threads at once. */
struct nvml {
    void *library; /* NULL unless attached */
    const char *(*error_string)(nvml_status status);
    NVML_CALLS(NVML_MEMBER)
};

/* Loads and starts the library, for good, unless that is done. -ENODEV means no library, driver or GPU. */
int nvml_attach(struct nvml *nvml, struct allot_error *err);

/* As NVML_TRY would, for one field. */
nvml_status nvml_read_field(const struct nvml *nvml, struct nvml_device *device, unsigned id,
                            unsigned *ret_value);
