/* Devices that the config lists: device nodes of any kind, or a count of things that have none. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/units.h"
#include "common/report.h"
#include "common/settings.h"
#include "matrix.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>

#define COUNT_MAX 1024

struct static_devices {
    size_t count;
    struct report devices[COUNT_MAX];
    struct matrix matrix;
};

static void static_close(void *state)
{
    struct static_devices *list = state;

    for (size_t i = 0; i < list->count; i++)
        report_done(&list->devices[i]);
    matrix_done(&list->matrix);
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
        if (strcmp(list->devices[i].device.id, id) == 0)
            return host->reject_option(host, "nodes", err,
                                       "two nodes are named %s, and a device's id is its file name", id);

    struct report *report = &list->devices[list->count++];
    const char *path = written[0] == '/' ? written : report_text(report, "%s/%s", host->config_dir, written);
    report->device.id = id;
    report_node(report, (struct allot_node){path});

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

    auto_free char *stem = must(strdup(basename(resource)));
    for (char *letter = stem; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    for (long i = 0; i < wanted; i++) {
        struct report *report = &list->devices[list->count++];
        report->device.id = report_text(report, "%s%ld", stem, i);
    }
    return 0;
}

/* The setting has one value for all devices, or one for each; "none" leaves a device without. */
static int add_attribute(const struct allot_host *host, struct static_devices *list, const char *name,
                         number_parser *parse, struct allot_error *err)
{
    const char *const *values = host->option(host, name);
    size_t n_values = 0;
    if (!values)
        return 0;

    while (values[n_values])
        n_values++;
    if (n_values == 0 || (n_values != 1 && n_values != list->count))
        return host->reject_option(host, name, err,
                                   "%s takes one value, or one for each of the %zu devices, not %zu", name,
                                   list->count, n_values);

    for (size_t i = 0; i < list->count; i++) {
        const char *value = values[i < n_values ? i : 0];
        struct allot_error cause;
        uint64_t number;

        if (strcasecmp(value, "none") == 0)
            continue;
        if (!parse)
            report_attribute(&list->devices[i], name, "%s", value);
        else if (parse(value, &number, &cause) == 0)
            report_attribute(&list->devices[i], name, "%" PRIu64, number);
        else
            return host->reject_option(host, name, err, "%s: %s", name, cause.message);
    }
    return 0;
}

static int add_topology(const struct allot_host *host, struct static_devices *list, struct allot_error *err)
{
    auto_free char *path = NULL;
    struct allot_error cause;
    int r = setting_path(host, "topology", NULL, &path, err);
    if (r < 0 || !path)
        return r;
    if (matrix_read(path, list->count, &list->matrix, &cause) < 0)
        return host->reject_option(host, "topology", err, "%s", cause.message);

    /* The file's NUMA nodes and CPUs may be another machine's, so the setting overrules both. */
    for (size_t i = 0; i < list->count && !host->option(host, "numa"); i++) {
        report_attribute(&list->devices[i], "numa", "%s", list->matrix.gpus[i].numa ?: "");
        report_attribute(&list->devices[i], "cpus", "%s", list->matrix.gpus[i].cpus ?: "");
    }
    return 0;
}

static int describe(const struct allot_host *host, struct static_devices *list, struct allot_error *err)
{
    static const struct {
        const char *name;
        number_parser *parse;
    } attributes[] = {{"vendor"}, {"model"}, {"memory", parse_memory}, {"partition"}, {"numa", parse_count}};

    for (size_t i = 0; i < ELEMENTS(attributes); i++) {
        int r = add_attribute(host, list, attributes[i].name, attributes[i].parse, err);
        if (r < 0)
            return r;
    }
    return add_topology(host, list, err);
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

    struct static_devices *list = must_calloc(1, sizeof *list);
    int r = count ? add_counted(host, list, resource[0], count, err) : 0;
    for (size_t i = 0; r == 0 && nodes && nodes[i]; i++)
        r = add_node(host, list, nodes[i], err);
    if (r == 0)
        r = describe(host, list, err);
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
    struct static_devices *list = state;
    const struct matrix *matrix = &list->matrix;

    for (size_t i = 0; i < list->count; i++)
        report_send(&list->devices[i], sink);
    for (size_t i = 0; i < matrix->n_gpus; i++)
        for (size_t j = 0; j < i; j++)
            sink->link(sink, list->devices[j].device.id, list->devices[i].device.id,
                       matrix->scores[i * matrix->n_gpus + j]);
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "static",
    .options = (const char *const[]){"resource", "nodes", "count", "topology", "vendor", "model", "memory",
                                     "partition", "numa", NULL},
    .open = static_open,
    .discover = static_discover,
    .close = static_close,
};
