/*
 * Whole NVIDIA GPUs, known by UUID. Only `discover` calls the driver.
 *
 * The nodes that all GPUs share (nvidiactl, nvidia-modeset, nvidia-uvm) are neither guarded nor listed. The
 * driver lets a process use a GPU only if it has opened that GPU's own node, so they can stay open to every
 * job, whatever major they get and whenever they are created.
 */
#include "drm.h"
#include "environment.h"
#include "inventory.h"
#include "report.h"
#include "settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct nvidia {
    const struct allot_host *host;
    struct settings settings;
    struct inventory *inventory;
};

static int nvidia_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                       struct allot_error *err)
{
    struct settings settings;
    int r = settings_read(host, &settings, err);
    if (r < 0)
        return r;

    registry->set_resource(registry, "gpu");
    registry->guard(registry, 'c', NVIDIA_MAJOR, 0, NVIDIA_LAST_GPU_MINOR);
    r = drm_guard_all(settings.sys_dir, registry);
    if (r < 0)
        return host->fail(err, -r, "cannot list the NVIDIA driver's GPUs under %s: %s", settings.sys_dir,
                          strerror(-r));

    struct nvidia *nvidia = malloc(sizeof *nvidia);
    struct inventory *inventory = calloc(1, sizeof *inventory);
    if (!nvidia || !inventory) {
        free(nvidia);
        free(inventory);
        return host->fail(err, ENOMEM, "out of memory");
    }
    *nvidia = (struct nvidia){.host = host, .settings = settings, .inventory = inventory};
    *ret_state = nvidia;
    return 0;
}

static int nvidia_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    struct nvidia *nvidia = state;
    struct inventory *inventory = nvidia->inventory;

    int r = inventory_refresh(inventory, nvidia->settings.probe_timeout_seconds, nvidia->host, err);
    if (r < 0)
        return r;
    for (unsigned i = 0; i < inventory->n_gpus; i++)
        report_gpu(&inventory->gpus[i], i, &nvidia->settings, nvidia->host->enforced, sink);
    return 0;
}

static int nvidia_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                            struct allot_error *err)
{
    const struct nvidia *nvidia = state;

    return environment_set(nvidia->host, grant, spec, err);
}

static void nvidia_close(void *state)
{
    struct nvidia *nvidia = state;

    inventory_free(nvidia->inventory);
    free(nvidia);
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "nvidia",
    .options = settings_names,
    .open = nvidia_open,
    .discover = nvidia_discover,
    .allocated = nvidia_allocated,
    .close = nvidia_close,
};
