#include "daemon/merge.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/health.h"
#include "daemon/inventory.h"
#include "daemon/pools.h"
#include "model/bitstream.h"
#include "plugins/reports.h"

static void keep_denied(struct plugin *plugin, const struct device *device)
{
    buffer_append(&plugin->rejected_nodes, device->nodes.data, device->nodes.size);
    buffer_append(&plugin->rejected_nodes, device->shared_nodes.data, device->shared_nodes.size);
}

static bool yields_to(const struct daemon *daemon, const struct device *device, const struct plugin *plugin)
{
    const struct plugin *own = inventory_plugin_of(daemon, device);

    return !device->holder && own && own->entry > plugin->entry;
}

/* Another id for the same hardware, from two plugins or after a rename in the config, would give it a second
 * holder. It goes to the earlier entry of the config, whichever answered first, but never from under a job.
 */
static const struct device *find_owner(struct daemon *daemon, const struct plugin *plugin,
                                       const struct device *seen, const struct device *known)
{
    bool is_held = known && known->holder;

    MACHINE_FOREACH_DEVICE(other, &daemon->machine) {
        if (other == known || (other->health != HEALTH_OK && (!other->holder || is_held)))
            continue;
        if (!devices_share_a_node(seen, other) &&
            (inventory_belongs_to(other, plugin) || !devices_share_a_pci_address(seen, other)))
            continue;
        if (!yields_to(daemon, other, plugin))
            return other;

        auto_free char *fault = must_format("it is the same device as %s", seen->name);
        health_set(daemon, other, HEALTH_FAULTY, fault);
        other->obsolete = plugin->entry->line == 0;
    }
    return NULL;
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer first = *a;

    *a = *b;
    *b = first;
}

/* Returns whether anything that is stored has changed. */
static bool describe(struct device *device, const struct plugin *plugin, size_t resource, struct device *seen)
{
    bool changed = device->resource != resource;

    device->resource = resource;
    device->confirmed = true;
    device->obsolete = false;
    device->takes_bitstreams = plugin->has_program;
    changed |= text_assign(&device->plugin, plugin->entry->key);
    changed |= text_assign(&device->name, seen->name);
    changed |= buffer_assign(&device->paths, seen->paths.data, seen->paths.size);

    /* A device that has vanished keeps its last numbers, so that it is still denied if it comes back, and its
     * attributes, so that the jobs which ask by them wait for it. */
    if (seen->nodes.size > 0 || !seen->fault) {
        /* Under the same alias, it may be another card. */
        if (buffer_assign(&device->nodes, seen->nodes.data, seen->nodes.size) ||
            (device_attribute(device, "pci") && !devices_share_a_pci_address(device, seen))) {
            buffer_clear(&device->bitstream);
            changed = true;
        }
        changed |= buffer_assign(&device->shared_nodes, seen->shared_nodes.data, seen->shared_nodes.size);
    }
    if (seen->attributes.size >= device->attributes.size || !seen->fault)
        changed |= buffer_assign(&device->attributes, seen->attributes.data, seen->attributes.size);

    device->fabric = plugin;
    device->read_usec = date_usec();
    device->position = seen->position;
    swap(&device->links, &seen->links);
    swap(&device->readings, &seen->readings);
    swap(&device->processes, &seen->processes);
    return changed;
}

/* While it has a holder, the report may be from before that job's programming. */
static void compare_image(struct daemon *daemon, struct device *device)
{
    const char *image = device_attribute(device, "image");

    if (image && device->bitstream.size > 0 && !device->holder &&
        strcasecmp(image, bitstream_image(&device->bitstream)) != 0)
        inventory_forget_bitstream(daemon, device);
}

static int merge_device(struct daemon *daemon, struct plugin *plugin, struct device *seen,
                        struct allot_error *err)
{
    struct machine *machine = &daemon->machine;
    const struct device *known = machine_device(machine, seen->id);
    if (known && known->confirmed &&
        (!inventory_belongs_to(known, plugin) || known->health != HEALTH_UNKNOWN))
        return error_say(err, EEXIST, "device %s is already reported by %s", seen->id, known->plugin);

    /* With no config, two plugins that see one card are nobody's mistake. */
    const struct device *owner = seen->fault ? NULL : find_owner(daemon, plugin, seen, known);
    if (owner && !known && plugin->entry->line == 0 && !inventory_belongs_to(owner, plugin)) {
        keep_denied(plugin, seen);
        return 0;
    }
    if (owner)
        seen->fault =
            must_format("it has the same %s as %s",
                        devices_share_a_node(seen, owner) ? "device node" : "PCI address", owner->name);

    int reported = machine_ensure_resource(machine, plugin->resource);
    int resource = reported < 0 ? reported : pools_resource_for(daemon, seen, plugin->resource);
    if (resource < 0 || (!known && HASH_COUNT(machine->devices) == DEVICES_MAX))
        return error_say(err, ENOSPC, "%s is past the limit of %d devices and %d resources", seen->id,
                         DEVICES_MAX, RESOURCES_MAX);
    machine->resources[reported].of_devices = true;

    struct device *device = machine_append_device(machine, seen->id);
    if (!known)
        store_load_drain(daemon->store, device);
    daemon->devices_unsaved |= describe(device, plugin, (size_t)resource, seen);
    compare_image(daemon, device);
    if (seen->drain_reason)
        health_fence(daemon, device, seen->drain_reason);
    health_set(daemon, device, seen->fault ? HEALTH_FAULTY : HEALTH_OK, seen->fault);
    return 0;
}

/* A card that has been partitioned, or a partition that has been removed, has not failed. */
static bool was_repartitioned(const struct machine *machine, const struct device *missing)
{
    MACHINE_FOREACH_DEVICE(device, machine)
        if (device->health == HEALTH_OK && devices_share_a_pci_address(device, missing) &&
            (device_is_partition(device) || device_is_partition(missing)))
            return true;
    return false;
}

void merge_devices(struct daemon *daemon, struct plugin *plugin, const json_t *reports)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (inventory_belongs_to(device, plugin))
            device->health = HEALTH_UNKNOWN;

    buffer_clear(&plugin->rejected_nodes);
    for (size_t i = 0; i < json_array_size(reports); i++) {
        auto_device struct device seen = {.position = i};
        struct allot_error err;

        if (reports_read_device(json_array_get(reports, i), &seen, &err) < 0 ||
            merge_device(daemon, plugin, &seen, &err) < 0) {
            text_assign(&plugin->problem, err.message);
            keep_denied(plugin, &seen);
        }
    }

    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (inventory_belongs_to(device, plugin) && device->health == HEALTH_UNKNOWN) {
            device->obsolete =
                !device->confirmed || device->nodes.size == 0 || was_repartitioned(&daemon->machine, device);
            device->fabric = NULL;
            buffer_clear(&device->links);
            buffer_clear(&device->readings);
            buffer_clear(&device->processes);
            health_set(daemon, device, HEALTH_FAULTY, "its plugin no longer finds it");
        }
}

void merge_reject_all(struct plugin *plugin, const json_t *reports, const char *problem)
{
    buffer_clear(&plugin->rejected_nodes);
    for (size_t i = 0; i < json_array_size(reports); i++) {
        auto_device struct device seen = {0};
        struct allot_error unused;

        reports_read_device(json_array_get(reports, i), &seen, &unused);
        keep_denied(plugin, &seen);
    }
    text_assign(&plugin->problem, problem);
}
