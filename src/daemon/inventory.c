#include "daemon/inventory.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/places.h"
#include "base/text.h"
#include "daemon/confine.h"
#include "daemon/plugin.h"

#include <sched.h>
#include <sys/sysinfo.h>

static bool belongs_to(const struct device *device, const struct plugin *plugin)
{
    return strcmp(device->plugin, plugin->entry->key) == 0;
}

struct plugin *inventory_plugin_of(const struct daemon *daemon, const struct device *device)
{
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->state != PLUGIN_RETIRED && belongs_to(device, daemon->plugins[i]))
            return daemon->plugins[i];
    return NULL;
}

bool inventory_is_discovering(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->state == PLUGIN_STARTING)
            return true;
    return false;
}

bool inventory_is_registered(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->state == PLUGIN_STARTING && !daemon->plugins[i]->registered)
            return false;
    return true;
}

bool inventory_is_guarded(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->state == PLUGIN_STARTING && daemon->plugins[i]->guards.size == 0)
            return false;
    return true;
}

void inventory_set_drain(struct daemon *daemon, struct device *device, const char *reason)
{
    daemon->devices_unsaved |= text_assign(&device->drain_reason, reason);
    daemon->should_schedule = true;
}

static bool share_a_node(const struct device *a, const struct device *b)
{
    VECTOR_FOREACH(const struct node_range, ours, &a->nodes)
        VECTOR_FOREACH(const struct node_range, theirs, &b->nodes)
            if (memcmp(ours, theirs, sizeof *ours) == 0)
                return true;
    return false;
}

/* A device that was kept offline for having this one's node can now be used. */
static void probe_sharers(const struct daemon *daemon, const struct device *leaving)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (device != leaving && device->health == HEALTH_FAULTY && share_a_node(device, leaving) &&
            inventory_plugin_of(daemon, device))
            plugin_probe(inventory_plugin_of(daemon, device));
}

void inventory_settle(struct daemon *daemon)
{
    auto_buffer struct buffer managed = {0};

    for (struct device *device = daemon->machine.devices, *next; device; device = next) {
        next = device->hh.next;
        if (!inventory_plugin_of(daemon, device)) {
            device->obsolete = true;
            text_assign(&device->fault, "it is no longer in the config");
        }
        /* Until every plugin has spoken, it may only have moved to another entry of the config. */
        if (device->obsolete && !device->holder && !inventory_is_discovering(daemon)) {
            probe_sharers(daemon, device);
            machine_remove_device(&daemon->machine, device);
            daemon->devices_unsaved = true;
        } else {
            buffer_append(&managed, device->nodes.data, device->nodes.size);
        }
    }
    for (size_t i = 0; i < daemon->n_plugins; i++) {
        const struct plugin *plugin = daemon->plugins[i];

        buffer_append(&managed, plugin->guards.data, plugin->guards.size);
        buffer_append(&managed, plugin->rejected_nodes.data, plugin->rejected_nodes.size);
    }

    daemon->should_schedule = true;
    if (inventory_is_guarded(daemon) && buffer_assign(&daemon->managed_nodes, managed.data, managed.size))
        confine_refresh_filters(daemon);
}

static void set_health(struct device *device, enum device_health health, const char *fault)
{
    device->health = health;
    if (text_assign(&device->fault, fault) && health == HEALTH_FAULTY)
        log_line("device %s is offline: %s", device->name, fault);
}

static bool is_valid_id(const char *id)
{
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, id ?: "");
    return id && *id && strlen(id) < DEVICE_ID_MAX && !strpbrk(id, ", ") && printable.size == strlen(id);
}

/* Another id for the same node, as after a rename in the config, would give it a second holder. */
static char *find_conflict(const struct machine *machine, const struct device *device)
{
    MACHINE_FOREACH_DEVICE(other, machine)
        if (other != device && (other->health == HEALTH_OK || (other->holder && !device->holder)) &&
            share_a_node(device, other))
            return must_format("it has the same device node as %s", other->name);
    return NULL;
}

static bool describe_device(struct device *device, const struct plugin *plugin, size_t resource,
                            const json_t *report)
{
    auto_buffer struct buffer nodes = {0}, paths = {0};
    auto_free char *name = json_dup_bytes(json_object_get(report, "name"));
    bool changed = device->resource != resource;

    device->resource = resource;
    device->confirmed = true;
    device->obsolete = false;
    changed |= text_assign(&device->plugin, plugin->entry->key);
    changed |= text_assign(&device->name, is_valid_id(name) ? name : device->id);

    plugin_read_ranges(json_object_get(report, "nodes"), &nodes);
    json_to_strings(json_object_get(report, "paths"), &paths);
    /* A device that has vanished keeps its last numbers, so that it is still denied if it comes back. */
    if (nodes.size > 0 || !json_object_get(report, "fault"))
        changed |= buffer_assign(&device->nodes, nodes.data, nodes.size);
    changed |= buffer_assign(&device->paths, paths.data, paths.size);
    buffer_clear(&device->attributes);
    json_to_strings(json_object_get(report, "attributes"), &device->attributes);
    return changed;
}

static int merge_device(struct daemon *daemon, const struct plugin *plugin, const json_t *report,
                        struct allot_error *err)
{
    struct machine *machine = &daemon->machine;
    auto_free char *id = json_dup_bytes(json_object_get(report, "id"));
    if (!is_valid_id(id))
        return error_say(err, EINVAL, "'%s' is not a valid device id", id ?: "");

    const struct device *known = machine_device(machine, id);
    if (known && known->confirmed && (!belongs_to(known, plugin) || known->health != HEALTH_UNKNOWN))
        return error_say(err, EEXIST, "device %s is already reported by %s", id, known->plugin);

    int resource = machine_ensure_resource(machine, plugin->resource);
    if (resource < 0 || (!known && HASH_COUNT(machine->devices) == DEVICES_MAX))
        return error_say(err, ENOSPC, "%s is past the limit of %d devices and %d resources", id, DEVICES_MAX,
                         RESOURCES_MAX);
    machine->resources[resource].of_devices = true;

    struct device *device = machine_append_device(machine, id);
    if (!known)
        device->drain_reason = store_drain_reason(daemon->store, id);
    daemon->devices_unsaved |= describe_device(device, plugin, (size_t)resource, report);

    auto_free char *fault =
        json_dup_bytes(json_object_get(report, "fault")) ?: find_conflict(machine, device);
    set_health(device, fault ? HEALTH_FAULTY : HEALTH_OK, fault);
    return 0;
}

static void merge_devices(struct daemon *daemon, struct plugin *plugin, const json_t *reports)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (belongs_to(device, plugin))
            device->health = HEALTH_UNKNOWN;

    buffer_clear(&plugin->rejected_nodes);
    for (size_t i = 0; i < json_array_size(reports); i++) {
        struct allot_error err;
        if (merge_device(daemon, plugin, json_array_get(reports, i), &err) < 0) {
            text_assign(&plugin->problem, err.message);
            plugin_read_ranges(json_object_get(json_array_get(reports, i), "nodes"), &plugin->rejected_nodes);
        }
    }

    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (belongs_to(device, plugin) && device->health == HEALTH_UNKNOWN) {
            device->obsolete = !device->confirmed || device->nodes.size == 0;
            set_health(device, HEALTH_FAULTY, "its plugin no longer finds it");
        }
}

/* Returns how many devices that concerns. */
static size_t lose_sight_of_devices(struct daemon *daemon, const struct plugin *plugin, const char *problem)
{
    auto_free char *fault = must_format("plugin %s: %s", plugin->entry->key, problem);
    size_t count = 0;

    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (belongs_to(device, plugin)) {
            set_health(device, HEALTH_UNKNOWN, fault);
            count++;
        }
    return count;
}

int inventory_check_resource(const struct config *config, const struct plugin *plugin,
                             struct allot_error *err)
{
    for (size_t i = 0; i < config->resources.count; i++)
        if (strcmp(config->resources.items[i].name, plugin->resource) == 0)
            return error_say(err, EINVAL,
                             "%s:%zu: %s is counted by plugin %s, so it cannot be under 'resources' too",
                             config->path, config->resources_line, plugin->resource, plugin->entry->key);
    return 0;
}

int inventory_check_config(const struct daemon *daemon, const struct config *config, struct allot_error *err)
{
    auto_buffer struct buffer provided = {0};
    bool is_complete = true;

    for (struct plugin *const *plugin = daemon->plugins; plugin < daemon->plugins + daemon->n_plugins;
         plugin++) {
        int resource = machine_find_resource(&daemon->machine, (*plugin)->resource);

        if (resource >= 0 && daemon->machine.resources[resource].of_devices &&
            inventory_check_resource(config, *plugin, err) < 0)
            return -EINVAL;
        strings_add(&provided, (*plugin)->resource);
        is_complete &= (*plugin)->registered || (*plugin)->state == PLUGIN_RETIRED;
    }
    /* A plugin that has failed to load may be the one that provides it. */
    return is_complete ? config_check_resources(config, &provided, err) : 0;
}

static void on_plugin_news(struct plugin *plugin, const json_t *devices, void *userdata)
{
    struct daemon *daemon = userdata;
    bool was_asked_for = plugin->entry->line > 0;

    if (plugin->misconfigured && was_asked_for) {
        error_format(&daemon->fatal, 0, "%s", plugin->problem);
        daemon->stopping = true;
    } else if (json_array_size(devices) > 0 &&
               inventory_check_resource(daemon->config, plugin, &daemon->fatal) < 0) {
        daemon->stopping = true;
    } else if (devices) {
        merge_devices(daemon, plugin, devices);
    } else if (plugin->state == PLUGIN_FAILED) {
        size_t known = lose_sight_of_devices(daemon, plugin, plugin->problem);

        if (!was_asked_for && plugin->misconfigured)
            plugin_retire(plugin);
        else if (!was_asked_for && plugin->no_hardware && known == 0)
            plugin_doze(plugin);
    }
    if (!daemon->stopping && !daemon->server.is_open)
        daemon->stopping = inventory_check_config(daemon, daemon->config, &daemon->fatal) < 0;
    if (daemon->stopping)
        return;
    if (plugin->state != PLUGIN_RETIRED && text_assign(&plugin->logged_problem, plugin->problem))
        log_line("plugin %s: %s", plugin->entry->key, plugin->problem ?: "working again");
    inventory_settle(daemon);
}

int inventory_start_plugins(struct daemon *daemon, struct allot_error *err)
{
    int r = installed_path(PLUGIN_HOST_PROGRAM, daemon->plugin_host, err);
    if (r < 0)
        return r;

    struct plugin_setup setup = {daemon->event,    daemon->config, daemon->plugin_host,
                                 daemon->enforced, on_plugin_news, daemon};
    for (size_t i = 0; i < daemon->config->n_plugins; i++) {
        daemon->plugins[daemon->n_plugins++] = plugin_new(&setup, &daemon->config->plugins[i]);
        lose_sight_of_devices(daemon, daemon->plugins[i], "it has not answered yet");
    }
    return daemon->n_plugins > 0 ? 0 : inventory_check_config(daemon, daemon->config, err);
}

void inventory_set_totals(struct daemon *daemon)
{
    struct machine *machine = &daemon->machine;
    const struct amounts *configured = &daemon->config->resources;
    struct sysinfo system;
    cpu_set_t cpus;

    for (size_t i = 0; i < machine->n_resources; i++)
        machine->resources[i].total = 0;
    sysinfo(&system);
    machine->resources[VCORES_INDEX].total =
        sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs();
    machine->resources[MEMORY_INDEX].total = (uint64_t)system.totalram * system.mem_unit >> 20;

    for (const struct named_amount *item = configured->items; item < configured->items + configured->count;
         item++) {
        int resource = machine_ensure_resource(machine, item->name);

        if (resource >= 0)
            machine->resources[resource].total = item->amount;
    }
}

int inventory_load(struct daemon *daemon, struct allot_error *err)
{
    struct machine *machine = &daemon->machine;

    machine_init(machine, 0, 0);
    inventory_set_totals(daemon);

    int r = store_load_devices(daemon->store, machine, err);
    MACHINE_FOREACH_DEVICE(device, machine) {
        machine->resources[device->resource].of_devices = machine->resources[device->resource].total == 0;
        buffer_append(&daemon->managed_nodes, device->nodes.data, device->nodes.size);
    }
    return r;
}
