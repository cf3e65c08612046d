/*
 * Intel GPUs: the PCI functions of the i915 and xe drivers, known by address.
 *
 * The DRM major is every graphics driver's, so only the nodes of these cards can be guarded.
 */
#include "clients.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/pci.h"
#include "common/settings.h"
#include "common/sysfs.h"

#include <fnmatch.h>

/* An empty mask would show every GPU, but an index that no GPU has is skipped. */
#define MASK_OF_NO_GPU "9999"

struct intel {
    const struct allot_host *host;
    struct roots roots;
    char *pci_ids;
    bool offers_integrated;
};

/* Every processor's own GPU has this address. */
static bool is_integrated(const char *path)
{
    return fnmatch("0000:00:02.?", basename(path), 0) == 0;
}

/* In the order that Level Zero numbers them: cards by address, then the integrated GPU. Returns whether one
 * was left out. */
static bool list_gpus(const struct intel *intel, struct buffer *paths)
{
    auto_buffer struct buffer all = {0};

    pci_list_bound(&all, intel->roots.sys, "@(i915|xe)");
    STRINGS_FOREACH(path, &all)
        if (!is_integrated(path))
            strings_add(paths, path);
    STRINGS_FOREACH(path, &all)
        if (is_integrated(path) && intel->offers_integrated)
            strings_add(paths, path);
    return paths->size < all.size;
}

static void intel_close(void *state)
{
    struct intel *intel = state;

    roots_done(&intel->roots);
    free(intel->pci_ids);
    free(intel);
}

static int intel_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                      struct allot_error *err)
{
    struct intel *intel = must_calloc(1, sizeof *intel);
    auto_buffer struct buffer paths = {0};

    intel->host = host;
    int r = roots_read(host, &intel->roots, err);
    if (r == 0)
        r = setting_path(host, "pci-ids", NULL, &intel->pci_ids, err);
    if (r == 0)
        r = setting_flag(host, "integrated", false, &intel->offers_integrated, err);
    if (r < 0) {
        intel_close(intel);
        return r;
    }

    registry->set_resource(registry, "gpu");
    list_gpus(intel, &paths);
    STRINGS_FOREACH(path, &paths)
        guard_drm_nodes_at(registry, path);
    *ret_state = intel;
    return 0;
}

static int intel_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct intel *intel = state;
    auto_buffer struct buffer paths = {0}, clients = {0};
    unsigned index = 0;

    bool has_integrated = list_gpus(intel, &paths);
    if (paths.size == 0)
        return intel->host->fail(err, ENODEV, "%s",
                                 has_integrated ? "the only Intel GPU is integrated; set 'integrated: true'"
                                                : "no GPU has the i915 or xe driver");

    clients_find(&intel->roots, &clients);
    STRINGS_FOREACH(path, &paths) {
        auto_report struct report report = {.device.sysfs_path = path};
        auto_free char *model = pci_model(path, intel->pci_ids), *driver = sysfs_link_name("%s/driver", path);

        report.device.id = report_text(&report, "intel-%s", basename(path));
        report_attribute(&report, "vendor", "intel");
        report_attribute(&report, "model", "%s", model);
        report_attribute(&report, "driver", "%s", driver ?: "");
        report_attribute(&report, "integrated", "%s", is_integrated(path) ? "yes" : "no");
        if (report_gpu_nodes(&report, path, intel->roots.dev)) {
            report.device.name = report_text(&report, "intel%u", index);
            report_attribute(&report, "index", "%u", index++);
        }
        pci_report_sensors(&report, path);
        clients_report(&clients, basename(path), &report);
        report_send(&report, sink);
    }
    return 0;
}

static int intel_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                           struct allot_error *err)
{
    const struct intel *intel = state;
    auto_buffer struct buffer mask = {0};

    if (grant->n_ids == 0) {
        spec->set_env(spec, "ZE_AFFINITY_MASK", MASK_OF_NO_GPU);
        return 0;
    }

    /* This order would put the integrated GPU first. */
    spec->set_env(spec, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", NULL);
    /* The runtime skips what it cannot open, and a mask could hide half of a card with two tiles. */
    if (grant->confined) {
        spec->set_env(spec, "ZE_AFFINITY_MASK", NULL);
        return 0;
    }

    for (size_t i = 0; i < grant->n_ids; i++) {
        const char *index = grant->attribute(grant, i, "index");
        if (!index)
            return intel->host->fail(err, ENODEV, "%s has no render node", grant->ids[i]);
        buffer_printf(&mask, "%s%s", i ? "," : "", index);
    }
    spec->set_env(spec, "ZE_AFFINITY_MASK", mask.data);
    /* In the other hierarchies an index is a tile's, not a card's. */
    spec->set_env(spec, "ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "intel",
    .options = (const char *const[]){"integrated", "pci-ids", ROOT_SETTINGS, NULL},
    .open = intel_open,
    .discover = intel_discover,
    .allocated = intel_allocated,
    .close = intel_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
};
