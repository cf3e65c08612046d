#include "guards.h"

#include "capabilities.h"
#include "common/report.h"
#include "common/sysfs.h"

static void guard_all_but(struct allot_registry *registry, uint32_t major, const bool *is_spared,
                          uint32_t count)
{
    for (uint32_t minor = 0; minor < count; minor++) {
        uint32_t first = minor;

        while (minor < count && !is_spared[minor])
            minor++;
        if (minor > first)
            registry->guard(registry, 'c', major, first, minor - 1);
    }
}

/* Only the driver knows a card's minor. But indexes are in PCI order, which sysfs can tell. */
static void guard_listed_drm_nodes(const struct settings *settings, struct allot_registry *registry)
{
    const char *sys = settings->roots.sys;
    auto_buffer struct buffer addresses = {0};
    auto_report struct report found = {0};
    unsigned index = 0;

    sysfs_list(&addresses, SYSFS_PCI_ADDRESS, "%s/bus/pci/drivers/nvidia", sys);
    STRINGS_FOREACH(address, &addresses)
        if (settings_listing_at(settings, index++))
            report_drm_nodes(&found, report_text(&found, "%s/bus/pci/devices/%s", sys, address), "");
    VECTOR_FOREACH(const struct allot_node, node, &found.nodes)
        registry->guard(registry, 'c', node->major, node->minor, node->minor);
}

/* Marks the nodes of every GPU that the list leaves out. */
static void spare_unlisted(const struct settings *settings, bool gpus[NVIDIA_GPU_MINORS],
                           bool instances[CAPABILITY_MINORS])
{
    struct capabilities capabilities = capabilities_read(settings->roots.proc);

    for (unsigned minor = 0; minor < NVIDIA_GPU_MINORS; minor++) {
        gpus[minor] = !settings_listing_of(settings, minor);
        if (gpus[minor])
            capabilities_mark_gpu(&capabilities, minor, instances);
    }
    capabilities_done(&capabilities);
}

int guards_register(const struct settings *settings, struct allot_registry *registry)
{
    bool spared_gpus[NVIDIA_GPU_MINORS] = {0}, spared_capabilities[CAPABILITY_MINORS] = {0};
    int major = capabilities_major(settings->roots.proc);

    if (settings_manage_all(settings)) {
        guard_drm_nodes(registry, settings->roots.sys, "nvidia");
    } else {
        guard_listed_drm_nodes(settings, registry);
        spare_unlisted(settings, spared_gpus, spared_capabilities);
    }
    guard_all_but(registry, NVIDIA_MAJOR, spared_gpus, NVIDIA_GPU_MINORS);
    if (major >= 0)
        guard_all_but(registry, (uint32_t)major, spared_capabilities, CAPABILITY_MINORS);
    return major;
}
