/*
 * With nvidia-drm loaded, a GPU can also be opened as /dev/dri/cardN and renderDN. These are found in sysfs,
 * which answers whatever state the driver is in.
 */
#pragma once

#include <allot/plugin.h>

/* One card node and one render node. */
#define DRM_MAX_NODES 2

struct drm_node {
    char name[32];
    uint32_t major;
    uint32_t minor;
};

/* Returns how many nodes the GPU has, or a negative errno. */
int drm_find_nodes(const char *sys_dir, const char *pci_address, struct drm_node ret_nodes[DRM_MAX_NODES]);

/* Guards the nodes of every GPU that the driver is bound to, including those that NVML will not describe. */
int drm_guard_all(const char *sys_dir, struct allot_registry *registry);
