#include "export/selection.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "model/resource.h"

#include <unistd.h>

static bool member_is(const json_t *device, const char *member, const char *text)
{
    return strcmp(json_text_at(device, member), text) == 0;
}

static bool any_has(const json_t *devices, const char *member, const char *text)
{
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (member_is(json_array_get(devices, i), member, text))
            return true;
    return false;
}

static bool any_has_nodes(const json_t *devices, const char *resource)
{
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (member_is(json_array_get(devices, i), "resource", resource) &&
            json_array_size(nodes_of(json_array_get(devices, i))) > 0)
            return true;
    return false;
}

/* To be freed; NULL if it may be given. */
static char *why_left_out(const json_t *device, const json_t *devices, const char *pool)
{
    const char *resource = json_text_at(device, "resource");

    if (!member_is(device, "pool", pool))
        return *pool ? must_format("is not in pool %s", pool)
                     : must_format("is in pool %s", json_text_at(device, "pool"));
    if (member_is(device, "state", "offline") || member_is(device, "state", "fenced"))
        return must_format("is %s", json_text_at(device, "state"));
    if (json_array_size(nodes_of(device)) == 0 &&
        (strcmp(resource, RESOURCE_GPU) == 0 || any_has_nodes(devices, resource)))
        return must_format("has no device node");
    return nullptr;
}

static bool lists_node(const json_t *group, const json_t *node)
{
    for (size_t i = 0; i < json_array_size(group); i++) {
        const json_t *nodes = nodes_of(json_array_get(group, i));

        for (size_t j = 0; j < json_array_size(nodes); j++)
            if (json_equal(json_array_get(nodes, j), node))
                return true;
    }
    return false;
}

/* A device that has vanished is still listed, though its nodes are gone or another's. */
static bool stays_open(const json_t *device, const json_t *group)
{
    for (size_t i = 0; i < json_array_size(nodes_of(device)); i++) {
        const json_t *node = json_array_get(nodes_of(device), i);
        auto_free char *path = json_dup_bytes(node);

        if (path && access(path, F_OK) == 0 && !lists_node(group, node))
            return true;
    }
    return false;
}

/* -1 if its vendor's runtime has no number for it. */
static long index_of(const json_t *device)
{
    return *attribute_of(device, "index") ? strtol(attribute_of(device, "index"), nullptr, 10) : -1;
}

/* Slurm tells a job its devices by position, so the order must be the runtime's, and not that of the nodes.
 */
static void insert_in_order(json_t *group, json_t *device)
{
    size_t at = json_array_size(group);

    while (at > 0 && member_is(json_array_get(group, at - 1), "plugin", json_text_at(device, "plugin")) &&
           index_of(json_array_get(group, at - 1)) > index_of(device))
        at--;
    json_array_insert(group, at, device);
}

/* allot has not been told of every GPU. */
static const json_t *find_after_gap(const json_t *gpus)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i), *previous = i ? json_array_get(gpus, i - 1) : nullptr;
        bool follows = member_is(previous, "plugin", json_text_at(gpu, "plugin"));

        if (index_of(gpu) > (follows ? index_of(previous) + 1 : 0) || *attribute_of(gpu, "unmanaged_before"))
            return gpu;
    }
    return nullptr;
}

/* Slurm denies a job only the nodes that it knows of. A GPU that it was not given would be open to every job,
 * and would take the number by which a job is told its own. */
static int check_all_gpus(const json_t *gpus, const json_t *devices, const char *pool,
                          struct allot_error *err)
{
    for (size_t i = 0; gpus && i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        auto_free char *why = why_left_out(device, devices, pool);

        if (why && member_is(device, "resource", RESOURCE_GPU) && stays_open(device, gpus))
            return error_say(
                err, EINVAL,
                "%s %s, but Slurm must have all of the GPUs or none: its jobs could use one that "
                "was left out",
                json_text_at(device, "name"), why);
    }

    const json_t *after_gap = find_after_gap(gpus);
    return after_gap ? error_say(err, EINVAL,
                                 "the GPU before %s is missing from 'allot devices' or out of service, so "
                                 "Slurm would misnumber the rest",
                                 json_text_at(after_gap, "name"))
                     : 0;
}

int selection_make(const json_t *devices, json_t **ret_groups, struct buffer *notes, struct allot_error *err)
{
    const char *pool = any_has(devices, "pool", SLURM_POOL) ? SLURM_POOL : "";
    auto_json json_t *groups = must(json_object());

    for (size_t i = 0; i < json_array_size(devices); i++) {
        json_t *device = json_array_get(devices, i);
        const char *name = json_text_at(device, "name"), *resource = json_text_at(device, "resource");
        auto_free char *why = why_left_out(device, devices, pool);

        if (why) {
            buffer_printf(notes, "%s is left out: it %s%c", name, why, '\0');
            continue;
        }
        if (member_is(device, "state", "drained") || member_is(device, "state", "draining"))
            buffer_printf(notes, "%s is drained, which Slurm will not know%c", name, '\0');
        if (!json_object_get(groups, resource))
            json_object_set_new(groups, resource, json_array());
        insert_in_order(json_object_get(groups, resource), device);
    }

    if (json_object_size(groups) == 0)
        return error_say(err, ENODEV, "there is no device to give to Slurm; see 'allot devices'");
    int r = check_all_gpus(json_object_get(groups, RESOURCE_GPU), devices, pool, err);
    if (r < 0)
        return r;
    if (!*pool)
        strings_add(notes,
                    "allot's own jobs can get these devices too; before Slurm uses them, stop allotd or "
                    "set 'pools: {" SLURM_POOL ": all}'");
    *ret_groups = take_pointer(&groups);
    return 0;
}
