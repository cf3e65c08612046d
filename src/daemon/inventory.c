#include "daemon/inventory.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "base/text.h"
#include "daemon/bookings.h"
#include "daemon/confine.h"
#include "daemon/health.h"
#include "daemon/history.h"
#include "daemon/idle.h"
#include "daemon/logins.h"
#include "daemon/lookout.h"
#include "daemon/merge.h"
#include "plugins/plugin.h"
#include "plugins/reports.h"

#include <sched.h>
#include <sys/sysinfo.h>

bool inventory_belongs_to(const struct device *device, const struct plugin *plugin)
{
    return strcmp(device->plugin, plugin->entry->key) == 0;
}

struct plugin *inventory_plugin_of(const struct daemon *daemon, const struct device *device)
{
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->state != PLUGIN_RETIRED && inventory_belongs_to(device, daemon->plugins[i]))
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

void inventory_forget_bitstream(struct daemon *daemon, struct device *device)
{
    daemon->devices_unsaved |= device->bitstream.size > 0;
    buffer_clear(&device->bitstream);
}

/* A device that was kept offline for having this one's node can now be used. */
static void probe_sharers(const struct daemon *daemon, const struct device *leaving)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (device != leaving && device->health == HEALTH_FAULTY && devices_share_a_node(device, leaving) &&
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
            buffer_append(&managed, device->shared_nodes.data, device->shared_nodes.size);
        }
    }
    for (size_t i = 0; i < daemon->n_plugins; i++) {
        const struct plugin *plugin = daemon->plugins[i];

        buffer_append(&managed, plugin->guards.data, plugin->guards.size);
        buffer_append(&managed, plugin->rejected_nodes.data, plugin->rejected_nodes.size);
    }

    bookings_refresh(daemon);
    daemon->should_schedule = true;
    if (inventory_is_guarded(daemon) && buffer_assign(&daemon->managed_nodes, managed.data, managed.size)) {
        confine_refresh_filters(daemon);
        logins_refresh(daemon);
    }
}

/* Returns how many devices that concerns. */
static size_t lose_sight_of_devices(struct daemon *daemon, const struct plugin *plugin, const char *problem)
{
    auto_free char *fault = must_format("plugin %s: %s", plugin->entry->key, problem);
    size_t count = 0;

    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (inventory_belongs_to(device, plugin)) {
            health_set(daemon, device, HEALTH_UNKNOWN, fault);
            buffer_clear(&device->readings);
            buffer_clear(&device->processes);
            count++;
        }
    return count;
}

/* GPUs and FPGAs have many vendors, and an admin may pool what they like. Otherwise two plugins with one name
 * for their devices would pass for each other by accident. */
static bool claim_same_resource(const struct plugin *a, const struct plugin *b)
{
    return strcmp(a->resource, b->resource) == 0 && strcmp(a->resource, RESOURCE_GPU) != 0 &&
           strcmp(a->resource, RESOURCE_FPGA) != 0 && strcmp(a->entry->path, b->entry->path) != 0 &&
           !plugin_entry_sets(a->entry, "resource") && !plugin_entry_sets(b->entry, "resource");
}

int inventory_check_resource(const struct config *config, const struct plugin *plugin,
                             struct plugin *const *others, size_t n_others, struct allot_error *err)
{
    for (size_t i = 0; i < n_others; i++)
        if (claim_same_resource(plugin, others[i]))
            return error_say(err, EEXIST, "resource %s is already registered by plugin %s", plugin->resource,
                             others[i]->entry->key);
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
            inventory_check_resource(config, *plugin, NULL, 0, err) < 0)
            return -EINVAL;
        strings_add(&provided, (*plugin)->resource);
        is_complete &= (*plugin)->registered || (*plugin)->state == PLUGIN_RETIRED;
    }
    /* A plugin that has failed to load may be the one that provides it. */
    return is_complete ? config_check_resources(config, &provided, err) : 0;
}

static void take_discovery(struct daemon *daemon, struct plugin *plugin, const json_t *reports)
{
    struct plugin *rivals[PLUGINS_MAX];
    struct allot_error err;
    size_t n_rivals = 0;

    /* Whichever has devices first keeps the name. */
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->has_offered)
            rivals[n_rivals++] = daemon->plugins[i];
    if (json_array_size(reports) > 0 &&
        inventory_check_resource(daemon->config, plugin, rivals, n_rivals, &err) < 0) {
        merge_devices(daemon, plugin, NULL);
        merge_reject_all(plugin, reports, err.message);
        plugin->state = PLUGIN_FAILED;
    } else {
        merge_devices(daemon, plugin, reports);
        history_note_readings(daemon, plugin);
        lookout_take_discovery(daemon, plugin, reports);
        plugin->has_offered |= json_array_size(reports) > 0;
    }
}

static void on_plugin_news(struct plugin *plugin, const json_t *devices, void *userdata)
{
    struct daemon *daemon = userdata;
    bool was_asked_for = plugin->entry->line > 0;

    if (plugin->misconfigured && was_asked_for) {
        error_format(&daemon->fatal, 0, "%s", plugin->problem);
        daemon->stopping = true;
    } else if (json_array_size(devices) > 0 && plugin_entry_sets(plugin->entry, "resource") &&
               inventory_check_resource(daemon->config, plugin, NULL, 0, &daemon->fatal) < 0) {
        /* The config contradicts itself. */
        daemon->stopping = true;
    } else if (devices) {
        take_discovery(daemon, plugin, devices);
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
    idle_take_readings(daemon, plugin);
    if (plugin->state != PLUGIN_RETIRED && text_assign(&plugin->logged_problem, plugin->problem))
        log_line("plugin %s: %s", plugin->entry->key, plugin->problem ?: "working again");
    inventory_settle(daemon);
}

int inventory_start_plugins(struct daemon *daemon, struct allot_error *err)
{
    int r = installed_path(PLUGIN_HOST_PROGRAM, daemon->plugin_host, err);
    if (r < 0)
        return r;

    struct plugin_setup setup = {daemon->event,  daemon->config, daemon->plugin_host,    daemon->enforced,
                                 on_plugin_news, daemon,         daemon->state_directory};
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
            machine->resources[resource].total = item->amount * machine->resources[resource].unit;
    }
}

int inventory_load(struct daemon *daemon, struct allot_error *err)
{
    struct machine *machine = &daemon->machine;

    machine_init(machine, 0, 0);
    machine->shares_gpus = true;
    inventory_set_totals(daemon);

    auto_free char *boot = boot_id(), *last_boot = store_setting(daemon->store, "boot");
    bool has_rebooted = !last_boot || strcmp(boot, last_boot) != 0;
    store_set_setting(daemon->store, "boot", boot);
    daemon->devices_unsaved |= has_rebooted;

    int r = store_load_devices(daemon->store, machine, err);
    MACHINE_FOREACH_DEVICE(device, machine) {
        machine->resources[device->resource].of_devices = machine->resources[device->resource].total == 0;
        buffer_append(&daemon->managed_nodes, device->nodes.data, device->nodes.size);
        buffer_append(&daemon->managed_nodes, device->shared_nodes.data, device->shared_nodes.size);
        if (has_rebooted)
            inventory_forget_bitstream(daemon, device);
    }
    return r;
}
