#include "plugin-host/container.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugin-host/cdi.h"
#include "plugin-host/collect.h"

struct container {
    struct allot_container_spec public;
    struct runtime runtime;
    json_t *spec;
    json_t *cdi_cache; /* NULL if the engine cannot use CDI */
    bool inlines_cdi;
};

static void add(struct allot_container_spec *public, const char *list, json_t *item)
{
    json_array_append_new(json_object_get(((struct container *)public)->spec, list), item);
}

static bool is_absolute(struct allot_container_spec *public, const char *path)
{
    bool is = path && path[0] == '/';

    if (!is)
        error_format(&((struct container *)public)->runtime.problem, 0, "'%s' is not an absolute path",
                     path ?: "");
    return is;
}

static void add_mount(struct allot_container_spec *public, const char *host_path, const char *container_path,
                      int is_writable)
{
    if (is_absolute(public, host_path) && is_absolute(public, container_path))
        add(public, "mounts",
            json_pack("{s:o, s:o, s:b}", "host_path", json_bytes(host_path), "container_path",
                      json_bytes(container_path), "read_only", !is_writable));
}

static void add_volume(struct allot_container_spec *public, const char *name, const char *driver,
                       const char *container_path, int is_writable)
{
    if (!name || !*name)
        error_format(&((struct container *)public)->runtime.problem, 0, "a volume needs a name");
    else if (is_absolute(public, container_path))
        add(public, "volumes",
            json_pack("{s:o, s:o*, s:o, s:b}", "name", json_bytes(name), "driver", json_bytes(driver),
                      "container_path", json_bytes(container_path), "read_only", !is_writable));
}

static void set_runtime(struct allot_container_spec *public, const char *name)
{
    json_object_set_new(((struct container *)public)->spec, "runtime", json_bytes(name));
}

static void warn(struct allot_container_spec *public, const char *message)
{
    add(public, "warnings", json_bytes(message));
}

static bool has_option(const json_t *mount, const char *option)
{
    auto_buffer struct buffer options = {};

    json_to_strings(json_object_get(mount, "options"), &options);
    return strings_contain(&options, option);
}

/* Not its nodes, whose numbers may be those of an earlier boot. */
static void inline_edits(struct allot_container_spec *public, const json_t *edits)
{
    const json_t *item;
    size_t i;

    json_array_foreach(json_object_get(edits, "env"), i, item)
        if (strchr(json_string_value(item) ?: "", '='))
            add(public, "environment", json_deep_copy(item));
    json_array_foreach(json_object_get(edits, "mounts"), i, item)
        if (has_option(item, "bind") || has_option(item, "rbind"))
            add_mount(public, json_text_at(item, "hostPath"), json_text_at(item, "containerPath"),
                      !has_option(item, "ro"));
    json_array_foreach(json_object_get(edits, "hooks"), i, item)
        add(public, "hooks",
            json_pack("{s:s, s:s, s:O*, s:O*}", "stage", json_text_at(item, "hookName"), "path",
                      json_text_at(item, "path"), "arguments", json_object_get(item, "args"), "environment",
                      json_object_get(item, "env")));
}

static void list_nodes(struct allot_container_spec *public, const json_t *edits)
{
    const json_t *node;
    size_t i;

    json_array_foreach(json_object_get(edits, "deviceNodes"), i, node)
        add(public, "cdi_nodes",
            json_deep_copy(json_object_get(node, "hostPath") ?: json_object_get(node, "path")));
}

static int add_cdi_device(struct allot_container_spec *public, const char *name)
{
    const struct container *container = (const struct container *)public;
    auto_json json_t *edits = container->cdi_cache ? cdi_find_edits(container->cdi_cache, name ?: "") : NULL;

    if (edits && !container->inlines_cdi)
        add(public, "cdi_devices", json_bytes(name));
    for (size_t i = 0; i < json_array_size(edits); i++)
        (container->inlines_cdi ? inline_edits : list_nodes)(public, json_array_get(edits, i));
    return edits != NULL;
}

int container_describe(struct host *host, const struct allot_grant *grant, const json_t *request,
                       json_t *reply, struct allot_error *err)
{
    const struct allot_plugin *plugin = &host->plugin;
    json_t *spec = must(json_pack("{s:[], s:[], s:[], s:[], s:[], s:[]}", "mounts", "volumes", "cdi_devices",
                                  "cdi_nodes", "hooks", "warnings"));
    host->cdi_cache = host->cdi_cache ?: json_object();
    struct container container = {
        .public = {sizeof container.public, &container.runtime.spec, add_mount, add_volume, set_runtime,
                   add_cdi_device, warn},
        .runtime = runtime_into(spec),
        .spec = spec,
        .cdi_cache = json_is_true(json_object_get(request, "without_cdi")) ? NULL : host->cdi_cache,
        .inlines_cdi = json_is_true(json_object_get(request, "inline_cdi")),
    };
    int r = 0;

    json_object_set_new(reply, "spec", spec);
    if (plugin->allocated && json_is_true(json_object_get(request, "allocate")))
        r = plugin->allocated(host->state, grant, &container.runtime.spec, err);
    if (r >= 0 && plugin->describe_container)
        r = plugin->describe_container(host->state, grant, &container.public, err);
    json_object_set(spec, "nodes", json_object_get(spec, "node_paths"));
    json_object_del(spec, "node_paths");
    return runtime_result(&container.runtime, r, err);
}
