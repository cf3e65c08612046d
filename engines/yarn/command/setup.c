/* The Hadoop settings that fit this node's pool. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/places.h"
#include "base/text.h"
#include "command/command.h"
#include "common/cfg.h"
#include "model/resource.h"

#include <inttypes.h>

#define NODE "yarn.nodemanager."
#define EXECUTOR NODE "linux-container-executor."
#define HANDLERS NODE "resource-plugins"
#define HIERARCHY "hadoop-yarn"
#define PLUGIN_CLASS "io.allot.yarn.AllotDevicePlugin"

struct setup {
    struct buffer site, types, scheduler, cfg;           /* the files */
    struct buffer type_names, handlers, offers, classes; /* lists that are gathered for them */
};

static void setup_done(struct setup *setup)
{
    struct buffer *all[] = {&setup->site,       &setup->types,    &setup->scheduler, &setup->cfg,
                            &setup->type_names, &setup->handlers, &setup->offers,    &setup->classes};

    for (size_t i = 0; i < ELEMENTS(all); i++)
        buffer_clear(all[i]);
}

static void add_property(struct buffer *xml, const char *name, const char *value)
{
    buffer_printf(xml, "  <property><name>%s</name><value>", name);
    for (; *value; value++)
        if (strchr("<>&", *value))
            buffer_printf(xml, "&#%d;", *value);
        else
            buffer_append(xml, value, 1);
    buffer_printf(xml, "</value></property>\n");
}

#define add_item(list, ...)                                                                                  \
    (buffer_printf(list, "%s", (list)->size ? "," : ""), buffer_printf(list, __VA_ARGS__))

static char *joined(const json_t *settings, const char *key)
{
    auto_buffer struct buffer items = {0}, text = {0};

    json_to_strings(json_object_get(settings, key), &items);
    strings_join(&items, ",", &text);
    return must(strdup(buffer_text(&text)));
}

/* Hadoop's own handlers know a device by its minor alone. 0 if that would not do. */
static uint32_t common_major(const struct yarn_devices *devices, const char *resource)
{
    uint32_t major = 0;

    POOL_FOREACH(device, devices, resource) {
        if (device->major == 0 || device->number.text[0] != 'c' || (major && device->major != major))
            return 0;
        major = device->major;
    }
    return major;
}

/* The driver's, which YARN gives to Docker. */
static uint32_t index_of(const struct yarn_device *gpu)
{
    const char *index = json_text_at(json_object_get(gpu->view, "attributes"), "index");

    return *index ? (uint32_t)strtoul(index, NULL, 10) : gpu->minor;
}

static void use_hadoops_handler(struct setup *setup, const struct yarn_devices *devices, const char *resource)
{
    auto_buffer struct buffer minors = {0}, listed = {0};
    bool is_gpu = strcmp(resource, RESOURCE_GPU) == 0;

    POOL_FOREACH(device, devices, resource) {
        add_item(&minors, "%u", device->minor);
        if (is_gpu)
            add_item(&listed, "%u:%u", index_of(device), device->minor);
        else
            add_item(&listed, "%s/%u:%u", device->id, device->major, device->minor);
    }
    add_item(&setup->type_names, "yarn.io/%s", resource);
    add_item(&setup->handlers, "yarn.io/%s", resource);
    add_property(&setup->site,
                 is_gpu ? HANDLERS ".gpu.allowed-gpu-devices" : HANDLERS ".fpga.available-devices",
                 buffer_text(&listed));
    buffer_printf(
        &setup->cfg,
        "\n[%s]\nmodule.enabled=true\n%s.major-device-number=%u\n%s.allowed-device-minor-numbers=%s\n",
        resource, resource, common_major(devices, resource), resource, buffer_text(&minors));
}

static int add_resource(struct setup *setup, const struct yarn_devices *devices, const char *resource,
                        const struct setup_options *options, struct allot_error *err)
{
    bool is_gpu = strcmp(resource, RESOURCE_GPU) == 0, is_fpga = strcmp(resource, RESOURCE_FPGA) == 0;

    if ((is_gpu && !options->gpu_name) || (is_fpga && options->hadoop_fpga)) {
        if (!common_major(devices, resource))
            return error_say(err, EINVAL,
                             "Hadoop's %s handler needs device nodes that have one major number; %s",
                             resource, is_gpu ? "add --gpu-as allot/gpu" : "leave out --hadoop-fpga");
        use_hadoops_handler(setup, devices, resource);
        return 0;
    }

    const char *name = is_gpu ? options->gpu_name : is_fpga ? "yarn.io/fpga" : resource;
    add_item(&setup->type_names, "%s", name);
    add_item(&setup->offers, "%s=%s", name, resource);
    add_item(&setup->classes, PLUGIN_CLASS);
    return 0;
}

static int add_basics(struct setup *setup, const json_t *settings, const char *socket_path,
                      struct allot_error *err)
{
    auto_free char *local_dirs = joined(settings, "local_dirs"), *log_dirs = joined(settings, "log_dirs"),
                   *banned = joined(settings, "banned_users"),
                   *allowed = joined(settings, "allowed_system_users"),
                   *cgroups = must_format("%.*s/allot-cgroups", (int)strcspn(local_dirs, ","), local_dirs);
    char executor[PATH_MAX];
    int r = installed_path("libexec/allot/allot-yarn-executor", executor, err);
    if (r < 0)
        return r;

    const char *const properties[][2] = {
        {NODE "container-executor.class", "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"},
        {EXECUTOR "path", executor},
        {EXECUTOR "cgroups.mount", "false"},
        {EXECUTOR "cgroups.v2.enabled", "false"},
        {EXECUTOR "cgroups.mount-path", cgroups},
        {EXECUTOR "cgroups.hierarchy", "/" HIERARCHY},
        {NODE "local-dirs", local_dirs},
        {NODE "log-dirs", log_dirs},
        {NODE "resource.cpu.enabled", "true"},
        {NODE "resource.memory.enabled", "true"},
    };
    for (size_t i = 0; i < ELEMENTS(properties); i++)
        add_property(&setup->site, properties[i][0], properties[i][1]);
    add_property(&setup->scheduler, "yarn.scheduler.capacity.resource-calculator",
                 "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator");
    buffer_printf(&setup->cfg,
                  "min.user.id=%" PRIu64
                  "\nbanned.users=%s\nallowed.system.users=%s\n\n[allot]\nsocket=%s\n\n"
                  "[cgroups]\nroot=%s\nyarn-hierarchy=" HIERARCHY "\n",
                  json_number_at(settings, "min_user_id"), banned, allowed, socket_path, cgroups);
    return 0;
}

static int add_lists(struct setup *setup, const char *socket_path, struct allot_error *err)
{
    char program[PATH_MAX];
    int r = installed_path("bin/allot", program, err);

    add_property(&setup->types, "yarn.resource-types", buffer_text(&setup->type_names));
    if (setup->handlers.size > 0)
        add_property(&setup->site, HANDLERS, setup->handlers.data);
    if (r < 0 || setup->offers.size == 0)
        return r;

    add_property(&setup->site, NODE "pluggable-device-framework.enabled", "true");
    add_property(&setup->site, NODE "pluggable-device-framework.device-classes", setup->classes.data);
    add_property(&setup->site, "allot.resources", setup->offers.data);
    add_property(&setup->site, "allot.program", program);
    add_property(&setup->site, "allot.socket", socket_path);
    buffer_printf(&setup->cfg, "\n[devices]\nmodule.enabled=true\n");
    return 0;
}

static int print_files(const struct setup *setup, const char *only, struct allot_error *err)
{
    const struct {
        const char *name, *heading;
        const struct buffer *text;
    } files[] = {
        {"yarn-site.xml", "Add to yarn-site.xml on this node", &setup->site},
        {"resource-types.xml", "Add to resource-types.xml everywhere, with the other nodes' types",
         &setup->types},
        {"capacity-scheduler.xml", "Add to capacity-scheduler.xml on the ResourceManager", &setup->scheduler},
        {CFG_NAME, "Save as " CFG_SYSTEM_PATH, &setup->cfg},
    };
    bool is_known = !only;

    for (size_t i = 0; i < ELEMENTS(files); i++) {
        if (!only)
            printf("%s== %s ==\n\n%s", i ? "\n" : "", files[i].heading, files[i].text->data);
        else if (strcmp(only, files[i].name) == 0)
            is_known = printf(files[i].text == &setup->cfg ? "%s" : "<configuration>\n%s</configuration>\n",
                              files[i].text->data) != 0;
    }
    return is_known ? 0
                    : error_say(err, EINVAL, "there are no settings for '%s'; see 'allot yarn --help'", only);
}

static int check_options(const json_t *yarn, const struct setup_options *options, struct allot_error *err)
{
    auto_free char *missing = joined(yarn, "missing");
    char canonical[RESOURCE_NAME_MAX];

    if (*missing)
        return error_say(err, ENOENT,
                         "pool " YARN_POOL " names %s, which this machine lacks; see 'allot devices'",
                         missing);
    if (json_number_at(json_object_get(yarn, "settings"), "uid") == UINT32_MAX)
        return error_say(err, ENOENT, "the 'user' under 'yarn' in allotd's config does not exist");
    if (options->gpu_name && strcmp(options->gpu_name, "yarn.io/gpu") == 0)
        return error_say(err, EINVAL, "a NodeManager does not start if a plugin is named yarn.io/gpu");
    return options->gpu_name ? resource_canonical_name(options->gpu_name, canonical, err) : 0;
}

int setup_print(struct cli *cli, const json_t *yarn, const struct yarn_devices *devices,
                const struct setup_options *options)
{
    __attribute__((cleanup(setup_done))) struct setup setup = {0};
    auto_free char *socket_path = realpath(cli->client->socket_path, NULL);
    auto_buffer struct buffer resources = {0};

    int r = socket_path ? check_options(yarn, options, &cli->err)
                        : error_set(&cli->err, errno, "cannot find %s", cli->client->socket_path);
    if (r == 0)
        r = add_basics(&setup, json_object_get(yarn, "settings"), socket_path, &cli->err);
    VECTOR_FOREACH(const struct yarn_device, device, &devices->all)
        if (r == 0 && device->in_pool && !strings_contain(&resources, device->resource)) {
            strings_add(&resources, device->resource);
            r = add_resource(&setup, devices, device->resource, options, &cli->err);
        }
    if (r == 0)
        r = add_lists(&setup, socket_path, &cli->err);
    if (r == 0 && resources.size == 0)
        log_line("pool " YARN_POOL " has no devices, so containers will get none");
    return r < 0 ? r : print_files(&setup, options->file, &cli->err);
}
