#include "simulate/size.h"

static const char from_flags[] = "-r", from_config[] = "config", from_daemon[] = "daemon";

static void add_supply(struct workload *workload, const char *name, uint64_t amount, const char *source)
{
    int index = machine_ensure_resource(&workload->machine, name);

    if (index >= 0 && (!workload->size_sources[index] || workload->size_sources[index] == source)) {
        workload->machine.resources[index].total += amount * workload->machine.resources[index].unit;
        workload->size_sources[index] = source;
    }
}

static void add_amounts(struct workload *workload, const struct amounts *amounts, const char *source)
{
    for (size_t i = 0; i < amounts->count; i++)
        add_supply(workload, amounts->items[i].name, amounts->items[i].amount, source);
}

void size_from_flags(struct workload *workload, const struct amounts *amounts)
{
    add_amounts(workload, amounts, from_flags);
}

static const struct buffer *option_values(const struct plugin_entry *entry, const char *name)
{
    VECTOR_FOREACH(const struct plugin_option, option, &entry->options)
        if (strcmp(option->name, name) == 0)
            return &option->values;
    return NULL;
}

static int add_static_devices(struct workload *workload, const struct plugin_entry *entry,
                              struct allot_error *err)
{
    const struct buffer *resource = option_values(entry, "resource"), *nodes = option_values(entry, "nodes"),
                        *count = option_values(entry, "count");
    uint64_t amount = nodes ? strings_count(nodes) : 0;
    char name[RESOURCE_NAME_MAX];
    if (!resource || !nodes == !count)
        return error_say(err, EINVAL, "static needs a 'resource', and either 'nodes' or 'count'");

    int r = resource_canonical_name(buffer_text(resource), name, err);
    if (r == 0 && count)
        r = parse_count(buffer_text(count), &amount, err);
    if (r == 0)
        add_supply(workload, name, amount, from_config);
    return r;
}

int size_from_config(struct workload *workload, struct allot_error *err)
{
    const struct config *config = workload->config;

    add_amounts(workload, &config->resources, from_config);
    for (const struct plugin_entry *entry = config->plugins; entry < config->plugins + config->n_plugins;
         entry++) {
        int r =
            entry->line && strcmp(entry->name, "static") == 0 ? add_static_devices(workload, entry, err) : 0;
        if (r < 0)
            return error_wrap(err, r, "%s:%zu", config->path, entry->line);
    }
    return 0;
}

void size_from_daemon(struct workload *workload, const json_t *resources)
{
    for (size_t i = 0; i < json_array_size(resources); i++) {
        const json_t *resource = json_array_get(resources, i);

        if (!json_object_get(resource, "pool"))
            add_supply(workload, json_text_at(resource, "name"), json_number_at(resource, "total"),
                       from_daemon);
    }
}

const char *size_find_unknown(const struct workload *workload, size_t first)
{
    for (size_t i = first; i < workload->machine.n_resources; i++)
        if (workload->is_wanted[i] && !workload->size_sources[i])
            return workload->machine.resources[i].name;
    return NULL;
}
