#include "container.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define RUNTIME_PROGRAM "/usr/bin/nvidia-container-runtime"

static bool add_if_present(const struct settings *settings, const char *name,
                           struct allot_container_spec *spec)
{
    auto_free char *path = must_format("%s/%s", settings->roots.dev, name);
    bool is_present = access(path, F_OK) == 0;

    if (is_present)
        spec->runtime->add_node(spec->runtime, &(struct allot_node){path});
    return is_present;
}

static void add_control_nodes(const struct allot_host *host, const struct settings *settings,
                              struct allot_container_spec *spec)
{
    struct allot_error unused;

    /* CUDA loads this module when it first needs it, which it cannot do from inside a container. */
    if (strcmp(settings->roots.dev, "/dev") == 0 && access("/dev/nvidia-uvm", F_OK) < 0)
        host->run(host, (const char *[]){"nvidia-modprobe", "-u", "-c=0", NULL}, NULL, NULL, &unused);

    add_if_present(settings, "nvidiactl", spec);
    add_if_present(settings, "nvidia-modeset", spec);
    if (!add_if_present(settings, "nvidia-uvm", spec))
        spec->warn(spec, "CUDA will not start in a container, since there is no nvidia-uvm node; "
                         "run 'nvidia-modprobe -u -c=0' on the host");
    add_if_present(settings, "nvidia-uvm-tools", spec);
}

void container_describe(const struct allot_host *host, const struct settings *settings,
                        const struct allot_grant *grant, struct allot_container_spec *spec)
{
    size_t n_described = 0;

    add_control_nodes(host, settings, spec);
    /* Never by index, which may have been another GPU's when the spec was written. */
    for (size_t i = 0; i < grant->n_ids; i++) {
        auto_free char *name = must_format("nvidia.com/gpu=%s", grant->ids[i]);

        n_described += spec->add_cdi_device(spec, name) != 0;
    }

    if (n_described > 0)
        return;
    if (access(RUNTIME_PROGRAM, X_OK) == 0)
        spec->set_runtime(spec, "nvidia");
    else
        spec->warn(
            spec,
            "the container gets no NVIDIA driver libraries: that needs NVIDIA's container toolkit, "
            "with its runtime or with a CDI spec that the engine can use and that names the GPUs by UUID "
            "('nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml')");
}
