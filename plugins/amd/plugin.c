#include "amd.h"
#include "kfd.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/pci.h"
#include "common/sysfs.h"

/* A card that can be partitioned has these in every mode. Those not in use belong to no device, yet they lead
 * to the card. */
static void find_partition_nodes(const struct amd *amd, struct report *found)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, KFD_PARTITION_DEVICE, "%s/devices/platform", amd->roots.sys);
    STRINGS_FOREACH(name, &names)
        report_drm_nodes(found, report_text(found, "%s/devices/platform/%s", amd->roots.sys, name),
                         amd->roots.dev);
}

/* The DRM major is every graphics driver's, so only the nodes that are AMD's can be guarded. */
static void guard_gpus(const struct amd *amd, struct allot_registry *registry)
{
    auto_buffer struct buffer cards = {0};
    auto_report struct report partitions = {0};

    pci_list_bound(&cards, amd->roots.sys, "amdgpu");
    STRINGS_FOREACH(path, &cards)
        if (amd_offers(amd, path))
            guard_drm_nodes_at(registry, path);

    find_partition_nodes(amd, &partitions);
    VECTOR_FOREACH(const struct allot_node, node, &partitions.nodes)
        registry->guard(registry, 'c', node->major, node->minor, node->minor);
}

static int amd_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    struct amd *amd = state;

    /* That we are called again shows that the daemon has had the last report. */
    error_counts_save(&amd->errors);
    guard_gpus(amd, sink->registry);

    int r = amd_report_all(amd, sink, err);
    if (amd->errors.is_unsaved)
        amd->host->wake(amd->host);
    return r;
}

static void amd_close(void *state)
{
    struct amd *amd = state;

    error_counts_done(&amd->errors);
    roots_done(&amd->roots);
    free(amd->pci_ids);
    free(amd);
}

static int amd_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                    struct allot_error *err)
{
    struct amd *amd = must_calloc(1, sizeof *amd);

    amd->host = host;
    int r = roots_read(host, &amd->roots, err);
    if (r == 0)
        r = setting_path(host, "pci-ids", NULL, &amd->pci_ids, err);
    if (r == 0)
        r = setting_flag(host, "integrated", false, &amd->offers_integrated, err);
    if (r < 0) {
        amd_close(amd);
        return r;
    }

    error_counts_load(&amd->errors, host->state_dir, amd->roots.proc);
    registry->set_resource(registry, "gpu");
    guard_gpus(amd, registry);
    *ret_state = amd;
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "amd",
    .options = (const char *const[]){"integrated", "pci-ids", ROOT_SETTINGS, NULL},
    .open = amd_open,
    .discover = amd_discover,
    .allocated = amd_allocated,
    .close = amd_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
};
