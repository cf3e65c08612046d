#include "plugins.h"

#include "fuzz.h"

#include <dlfcn.h>
#include <stdarg.h>

struct setting {
    char *name;
    struct buffer values;
    char **array;
};

struct findings {
    struct allot_device_sink sink;
    struct allot_grant grant;
    struct buffer ids;        /* strings: of the usable devices */
    struct buffer attributes; /* pairs: "POSITION NAME", and the value */
};

static const char *const *find_option(const struct allot_host *public, const char *name)
{
    VECTOR_FOREACH(const struct setting, setting, &((const struct fake_host *)public)->settings)
        if (strcmp(setting->name, name) == 0)
            return (const char *const *)setting->array;
    return nullptr;
}

[[gnu::format(printf, 4, 5)]] static int reject_option(const struct allot_host *public, const char *name,
                                                       struct allot_error *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return -EINVAL;
}

[[gnu::format(printf, 3, 4)]] static int fail(struct allot_error *err, int errnum, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return error_code(errnum);
}

static void wake(const struct allot_host *public)
{
}

static int run(const struct allot_host *public, const char *const *argv, const char *input,
               const char **ret_output, struct allot_error *err)
{
    if (ret_output)
        *ret_output = ((const struct fake_host *)public)->output;
    return 0;
}

void fake_host_init(struct fake_host *host, const char *settings, const char *output)
{
    /* The first of a name stands. */
    auto_free char *lines = must_format("dev=dev\nproc=proc\nsys=sys\npci-ids=pci.ids\n%s", settings);

    *host = (struct fake_host){{.size = sizeof host->public,
                                .enforced = true,
                                .config_dir = scratch_folder(),
                                .option = find_option,
                                .reject_option = reject_option,
                                .fail = fail,
                                .is_listed = true,
                                .wake = wake,
                                .run = run,
                                .state_dir = scratch_folder()},
                               .output = output};
    for (char *rest = lines; rest;) {
        char *values = strsep(&rest, "\n");
        struct setting setting = {must(strdup(strsep(&values, "=")))};

        while (values)
            strings_add(&setting.values, strsep(&values, ";"));
        setting.array = strings_array(&setting.values);
        buffer_append(&host->settings, &setting, sizeof setting);
    }
}

void fake_host_done(struct fake_host *host)
{
    VECTOR_FOREACH(struct setting, setting, &host->settings) {
        free(setting->name);
        free((void *)setting->array);
        buffer_clear(&setting->values);
    }
    buffer_clear(&host->settings);
}

/* So that the sanitizers see whether it is whole. */
static void touch(const char *text)
{
    [[maybe_unused]] volatile size_t length = text ? strlen(text) : 0;
}

static void set_resource(struct allot_registry *registry, const char *name)
{
    touch(name);
}

static void guard(struct allot_registry *registry, char type, uint32_t major, uint32_t first_minor,
                  uint32_t last_minor)
{
    assert((type == 'c' || type == 'b') && first_minor <= last_minor);
}

static void add_device(struct allot_device_sink *sink, const struct allot_device *device)
{
    struct findings *findings = (struct findings *)sink;

    touch(device->name);
    touch(device->fault);
    touch(device->failure);
    touch(device->sysfs_path);
    for (size_t i = 0; i < device->n_nodes; i++)
        touch(device->nodes[i].path);
    for (size_t i = 0; i < device->n_shared_nodes; i++)
        touch(device->shared_nodes[i].path);
    for (size_t i = 0; i < device->n_readings; i++)
        touch(device->readings[i].name);
    if (!device->id || device->fault)
        return;

    for (size_t i = 0; i < device->n_attributes; i++)
        buffer_printf(&findings->attributes, "%zu %s%c%s%c", findings->grant.n_ids,
                      device->attributes[i].name, '\0', device->attributes[i].value, '\0');
    strings_add(&findings->ids, device->id);
    findings->grant.n_ids++;
}

static void add_link(struct allot_device_sink *sink, const char *id, const char *other_id, unsigned score)
{
    touch(id);
    touch(other_id);
}

static const char *find_attribute(const struct allot_grant *grant, size_t index, const char *name)
{
    const struct findings *findings = (const void *)((const char *)grant - offsetof(struct findings, grant));
    auto_free char *key = must_format("%zu %s", index, name);

    return pairs_find(&findings->attributes, key);
}

static void set_env(struct allot_runtime_spec *spec, const char *name, const char *value)
{
    assert(*name && !strchr(name, '='));
    touch(value);
}

static void add_node(struct allot_runtime_spec *spec, const struct allot_node *node)
{
    touch(node->path);
}

static const struct allot_plugin *load(const char *name)
{
    auto_free char *path = must_format(PLUGINS_BUILD "/%s/%s.so", name, name);
    const struct allot_plugin *plugin = dlsym(must(dlopen(path, RTLD_NOW | RTLD_LOCAL)), "allot_plugin");

    return must((void *)plugin);
}

size_t plugin_exercise(const char *name, const char *settings, const char *output)
{
    const struct allot_plugin *plugin = load(name);
    struct allot_registry registry = {sizeof registry, set_resource, guard};
    struct allot_runtime_spec spec = {sizeof spec, set_env, add_node};
    struct findings findings = {{sizeof findings.sink, add_device, add_link, &registry},
                                {sizeof findings.grant, .attribute = find_attribute}};
    auto_fake_host struct fake_host host;
    struct allot_error err;
    void *state;

    fake_host_init(&host, settings, output);
    if (!succeeds(plugin->open(&host.public, &registry, &state, &err), &err))
        return 0;
    succeeds(plugin->discover(state, &findings.sink, &err), &err);

    auto_free char **ids = strings_array(&findings.ids);
    findings.grant.ids = (const char *const *)ids;
    if (plugin->allocated)
        succeeds(plugin->allocated(state, &findings.grant, &spec, &err), &err);
    if (plugin->read_image && findings.grant.n_ids == 1)
        succeeds(plugin->read_image(state, &findings.grant, (char[ALLOT_IMAGE_SIZE]){}, &err), &err);
    plugin->close(state);
    buffer_clear(&findings.ids);
    buffer_clear(&findings.attributes);
    return findings.grant.n_ids;
}
