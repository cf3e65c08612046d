/* Devices that the config lists: device nodes of any kind, or a count of things that have none. */
#include <allot/plugin.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define COUNT_MAX 1024

struct static_device {
    char *id;
    char *path; /* NULL for a device with no node */
};

struct static_devices {
    size_t count;
    struct static_device devices[COUNT_MAX];
};

static void static_close(void *state)
{
    struct static_devices *list = state;

    for (size_t i = 0; i < list->count; i++) {
        free(list->devices[i].id);
        free(list->devices[i].path);
    }
    free(list);
}

static int add_node(const struct allot_host *host, struct static_devices *list, const char *written,
                    struct allot_error *err)
{
    const char *id = basename(written);
    if (list->count == COUNT_MAX)
        return host->reject_option(host, "nodes", err, "more nodes than the limit of %d", COUNT_MAX);
    if (!*id || strpbrk(id, ", *?[") || strchr(written, ','))
        return host->reject_option(host, "nodes", err,
                                   "'%s' is not one path; list each, as in [/dev/a, /dev/b]", written);
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->devices[i].id, id) == 0)
            return host->reject_option(host, "nodes", err,
                                       "two nodes are named %s, and a device's id is its file name", id);

    char *path;
    int is_relative = written[0] != '/';
    if (asprintf(&path, "%s%s%s", is_relative ? host->config_dir : "", is_relative ? "/" : "", written) < 0)
        return -ENOMEM;
    struct static_device *device = &list->devices[list->count++];
    *device = (struct static_device){strdup(id), path};
    if (!device->id)
        return -ENOMEM;

    /* A missing node is only an unplugged device, but this is a mistake. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode))
        return host->reject_option(host, "nodes", err, "%s is not a device node", path);
    return 0;
}

static int add_counted(const struct allot_host *host, struct static_devices *list, const char *resource,
                       const char *const *count, struct allot_error *err)
{
    char *end = NULL;
    long wanted = count[0] && !count[1] ? strtol(count[0], &end, 10) : -1;
    if (wanted < 0 || wanted > COUNT_MAX || *end)
        return host->reject_option(host, "count", err, "count must be a whole number from 0 to %d",
                                   COUNT_MAX);

    for (long i = 0; i < wanted; i++) {
        char *id;
        if (asprintf(&id, "%s%ld", basename(resource), i) < 0)
            return -ENOMEM;
        for (char *letter = id; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        list->devices[list->count++].id = id;
    }
    return 0;
}

static int static_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                       struct allot_error *err)
{
    const char *const *resource = host->option(host, "resource");
    const char *const *nodes = host->option(host, "nodes"), *const *count = host->option(host, "count");
    if (!resource || !resource[0] || resource[1])
        return host->reject_option(host, "resource", err, "static needs one 'resource', such as gpu");
    if (!nodes == !count)
        return host->reject_option(host, "count", err, "static needs either 'nodes' or 'count'");

    struct static_devices *list = calloc(1, sizeof *list);
    if (!list)
        return -ENOMEM;

    int r = count ? add_counted(host, list, resource[0], count, err) : 0;
    for (size_t i = 0; r == 0 && nodes && nodes[i]; i++)
        r = add_node(host, list, nodes[i], err);
    if (r < 0) {
        static_close(list);
        return r;
    }
    registry->set_resource(registry, resource[0]);
    *ret_state = list;
    return 0;
}

static int static_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct static_devices *list = state;

    for (const struct static_device *device = list->devices; device < list->devices + list->count; device++)
        sink->add(sink, &(struct allot_device){.size = sizeof(struct allot_device),
                                               .id = device->id,
                                               .nodes = &(struct allot_node){.path = device->path},
                                               .n_nodes = device->path != NULL});
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "static",
    .options = (const char *const[]){"resource", "nodes", "count", NULL},
    .open = static_open,
    .discover = static_discover,
    .close = static_close,
};
