/* What one look at a GPU has found. Zeroed means that nothing is known, and so do empty text and a zero size.
 */
#pragma once

#include "base/buffer.h"
#include "nvml.h"

#include <allot/plugin.h>

/* The driver keeps the minors above these for its control nodes. */
#define NVIDIA_MAJOR 195
#define NVIDIA_GPU_MINORS 248

#define PCI_ADDRESS_SIZE 32
#define BYTES_PER_MIB (1024 * 1024)

/* What a whole GPU and a MIG instance both have. */
struct unit {
    char uuid[NVML_UUID_SIZE];
    unsigned long long memory_bytes;
    struct buffer readings;  /* of struct allot_reading, with names that are constants */
    struct buffer processes; /* of struct allot_process */
    struct buffer users;     /* of uint32_t: those of them that compute */
};

struct instance {
    struct unit unit;
    unsigned index; /* within its GPU, as nvidia-smi numbers it */
    unsigned gpu_instance;
    unsigned compute_instance;
    char profile[NVML_NAME_SIZE];
};

struct gpu_facts {
    struct nvml_device *handle;
    struct unit unit;
    char model[NVML_NAME_SIZE];
    char pci_address[PCI_ADDRESS_SIZE];
    bool has_minor;
    unsigned minor;

    bool is_in_mig_mode;
    struct buffer instances; /* of struct instance */

    struct buffer cpus, numa_node; /* text */
    struct buffer link_peers;      /* strings: the PCI address at the far end of each direct NVLink */
    unsigned n_switch_links;

    /* Constants, or NULL. The first passes by itself; the second needs an admin. */
    const char *impediment, *failure;
};

void facts_done(struct gpu_facts *facts);

/* Spells the address as sysfs does. */
void format_pci_address(const struct nvml_pci *pci, char ret_address[PCI_ADDRESS_SIZE]);
