#include "nec.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/sysfs.h"

#define DRIVER "ve_drv"

static void guard_cards(const struct nec *nec, struct allot_registry *registry)
{
    int major = sysfs_major(nec->roots.proc, DRIVER);

    if (major >= 0)
        registry->guard(registry, 'c', (uint32_t)major, 0, SYSFS_LAST_MINOR);
}

static void nec_close(void *state)
{
    struct nec *nec = state;

    roots_done(&nec->roots);
    free(nec->script);
    free(nec);
}

static int nec_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                    struct allot_error *err)
{
    struct nec *nec = must_calloc(1, sizeof *nec);

    nec->host = host;
    int r = roots_read(host, &nec->roots, err);
    if (r == 0)
        r = setting_program(host, "script", NULL, &nec->script, err);
    if (r < 0) {
        nec_close(nec);
        return r;
    }

    registry->set_resource(registry, "nec.com/ve");
    guard_cards(nec, registry);
    *ret_state = nec;
    return 0;
}

static int nec_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct nec *nec = state;

    guard_cards(nec, sink->registry);
    return nec->script ? nec_discover_script(nec, sink, err) : nec_discover_sysfs(nec, sink, err);
}

/* Slots are not renumbered when others are hidden, so confinement makes no difference. */
static int nec_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                         struct allot_error *err)
{
    const struct nec *nec = state;
    auto_buffer struct buffer slots = {0};

    for (size_t i = 0; i < grant->n_ids; i++) {
        const char *slot = grant->attribute(grant, i, "slot");
        if (!slot)
            return nec->host->fail(err, ENODEV, "%s has no slot number", grant->ids[i]);
        buffer_printf(&slots, "%s%s", i ? " " : "", slot);
    }

    /* ve_exec refuses any card that is not in this list, and starts a program on VE_NODE_NUMBER. */
    spec->set_env(spec, "_VENODELIST", buffer_text(&slots));
    spec->set_env(spec, "VE_NODE_NUMBER", grant->n_ids > 0 ? grant->attribute(grant, 0, "slot") : NULL);
    spec->set_env(spec, "VEDA_VISIBLE_DEVICES", NULL);
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "nec",
    .options = (const char *const[]){"script", ROOT_SETTINGS, NULL},
    .open = nec_open,
    .discover = nec_discover,
    .allocated = nec_allocated,
    .close = nec_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
};
