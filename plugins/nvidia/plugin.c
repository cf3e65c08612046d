/*
 * NVIDIA GPUs and their MIG instances, through NVML. There is no `close`: threads may be inside the driver at
 * any time, and only the end of the process is sure to stop them.
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "container.h"
#include "describe.h"
#include "environment.h"
#include "guards.h"
#include "links.h"
#include "selection.h"

struct nvidia {
    const struct allot_host *host;
    struct settings settings;
    int guarded_major;
    struct inventory inventory;
    struct selection selection;
    struct events events;
    struct links links;
};

static int nvidia_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                       struct allot_error *err)
{
    auto_free struct nvidia *nvidia = must_calloc(1, sizeof *nvidia);

    int r = settings_read(host, &nvidia->settings, err);
    if (r < 0) {
        settings_done(&nvidia->settings);
        return r;
    }

    registry->set_resource(registry, "gpu");
    nvidia->host = host;
    nvidia->guarded_major = guards_register(&nvidia->settings, registry);
    nvidia->events = (struct events){host, &nvidia->inventory.nvml, &nvidia->settings};
    *ret_state = take_pointer(&nvidia);
    return 0;
}

static bool uses_mig(const struct inventory *inventory)
{
    for (unsigned i = 0; i < inventory->n_gpus; i++)
        if (inventory->gpus[i].facts.is_in_mig_mode)
            return true;
    return false;
}

static int nvidia_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    struct nvidia *nvidia = state;
    const struct settings *settings = &nvidia->settings;
    struct inventory *inventory = &nvidia->inventory;

    int r = inventory_refresh(inventory, settings->probe_timeout_usec, err);
    if (r < 0)
        return r;

    struct capabilities capabilities =
        uses_mig(inventory) ? capabilities_read(settings->roots.proc) : (struct capabilities){.major = -1};
    /* Capability nodes have no major until the driver is loaded, which may be NVML's own doing. */
    if (capabilities.major >= 0 && capabilities.major != nvidia->guarded_major)
        nvidia->guarded_major = guards_register(settings, sink->registry);

    auto_buffer struct buffer answering = {0};
    for (unsigned i = 0; i < inventory->n_gpus; i++) {
        const struct gpu *gpu = &inventory->gpus[i];
        const struct gpu_facts *facts = &gpu->facts;

        if (!selection_includes(&nvidia->selection, settings, gpu, i))
            continue;
        if (!gpu->fault[0] && facts->unit.uuid[0]) {
            events_watch(&nvidia->events, facts);
            buffer_append(&answering, &facts, sizeof(const struct gpu_facts *));
        }
        auto_buffer struct buffer incidents = events_take(&nvidia->events, facts);
        describe_gpu(&(struct description){gpu, i, &incidents, &capabilities, &settings->roots,
                                           nvidia->host->enforced},
                     sink);
    }
    capabilities_done(&capabilities);
    selection_report_mismatches(&nvidia->selection, settings, inventory, sink);
    links_report(&nvidia->links, &inventory->nvml, &answering, settings->probe_timeout_usec, sink);
    return 0;
}

static int nvidia_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                            struct allot_error *err)
{
    const struct nvidia *nvidia = state;

    environment_set(&nvidia->settings, grant, spec);
    return 0;
}

static int nvidia_describe_container(void *state, const struct allot_grant *grant,
                                     struct allot_container_spec *spec, struct allot_error *err)
{
    const struct nvidia *nvidia = state;

    container_describe(nvidia->host, &nvidia->settings, grant, spec);
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "nvidia",
    .options = settings_names,
    .open = nvidia_open,
    .discover = nvidia_discover,
    .allocated = nvidia_allocated,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
    .describe_container = nvidia_describe_container,
};
