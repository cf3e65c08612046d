/* The machine and its devices. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/blame.h"
#include "daemon/callers.h"
#include "daemon/confine.h"
#include "daemon/health.h"
#include "daemon/instance.h"
#include "daemon/inventory.h"
#include "daemon/methods.h"
#include "daemon/numa.h"
#include "daemon/views.h"
#include "plugins/plugin.h"

#define DRAIN_REASON_MAX_BYTES 200
#define READINGS_FRESH_USEC (2 * USEC_PER_SEC)

static const char *isolation_name(const struct daemon *daemon)
{
    return daemon->enforced ? "enforced" : "advisory";
}

void methods_list_in_order(const struct daemon *daemon, struct buffer *devices)
{
    for (size_t i = 0; i <= daemon->n_plugins; i++)
        MACHINE_FOREACH_DEVICE(device, &daemon->machine)
            if (inventory_plugin_of(daemon, device) == (i < daemon->n_plugins ? daemon->plugins[i] : NULL))
                buffer_append(devices, &device, sizeof(struct device *));
}

int method_list_devices(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    bool refreshes = false;
    int r = parameters_read(parameters, (struct parameter[]){{"refresh", PARAMETER_BOOLEAN, &refreshes}, {0}},
                            err);
    if (r < 0)
        return r;

    MACHINE_FOREACH_DEVICE(device, &daemon->machine) {
        struct plugin *plugin = refreshes ? inventory_plugin_of(daemon, device) : NULL;

        if (plugin && plugin->state == PLUGIN_READY && !plugin->is_probing && device->health == HEALTH_OK &&
            date_usec() > device->read_usec + READINGS_FRESH_USEC)
            plugin_probe(plugin);
    }

    auto_buffer struct buffer listed = {0};
    json_t *devices = json_array();
    methods_list_in_order(daemon, &listed);
    VECTOR_FOREACH(const struct device *, device, &listed)
        json_array_append_new(devices, view_device(daemon, *device));
    connection_reply(connection,
                     json_pack("{s:o, s:s}", "devices", devices, "isolation", isolation_name(daemon)));
    return 0;
}

int method_get_topology(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;

    auto_buffer struct buffer listed = {0};
    json_t *devices = json_array();
    methods_list_in_order(daemon, &listed);
    VECTOR_FOREACH(const struct device *, device, &listed) {
        json_t *view = view_device(daemon, *device), *links = json_object();
        int numa_node = numa_node_of(daemon, *device);

        VECTOR_FOREACH(const struct device *, other, &listed)
            if (device_link(*device, *other) > 0)
                json_object_set_new(links, (*other)->id, json_integer(device_link(*device, *other)));
        json_object_set_new(view, "links", links);
        if (numa_node >= 0)
            json_object_set_new(view, "numa_node", json_integer(numa_node));
        json_array_append_new(devices, view);
    }
    connection_reply(connection,
                     json_pack("{s:o, s:o}", "numa_nodes", numa_view_nodes(daemon), "devices", devices));
    return 0;
}

static int set_drain(struct connection *connection, json_t *parameters, bool drain, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_free char *name = NULL, *reason = NULL;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"device", PARAMETER_BYTES, &name, true},
                                                 {drain ? "reason" : NULL, PARAMETER_BYTES, &reason},
                                                 {0}},
                            err);
    if (r < 0)
        return r;
    if (!connection->peer.identity.is_admin)
        return error_say(err, EPERM, "only an admin may drain or resume a device");
    if (reason && strlen(reason) > DRAIN_REASON_MAX_BYTES)
        return error_say(err, EINVAL, "the reason is longer than the limit of %d bytes",
                         DRAIN_REASON_MAX_BYTES);

    struct device *device = machine_find_device(&daemon->machine, name);
    if (!device)
        return inventory_is_discovering(daemon)
                   ? METHOD_LATER
                   : error_say(err, ENOENT, "there is no device '%s'; see 'allot devices'", name);

    bool was_fenced = device->is_fenced;
    health_set_drain(daemon, device, !drain ? NULL : reason && *reason ? reason : "by an admin");
    if (!drain)
        blame_forgive(daemon, device);
    struct plugin *plugin = inventory_plugin_of(daemon, device);
    if (!drain && plugin && (was_fenced || device->health != HEALTH_OK))
        plugin_probe(plugin);
    callers_reply_when_saved(connection, json_pack("{s:o}", "device", view_device(daemon, device)), 0);
    return 0;
}

int method_drain(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    return set_drain(connection, parameters, true, err);
}

int method_resume(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    return set_drain(connection, parameters, false, err);
}

int method_get_machine(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    static const char *const state_names[] = {
        [PLUGIN_STARTING] = "starting", [PLUGIN_READY] = "ready", [PLUGIN_FAILED] = "failed"};
    const struct daemon *daemon = connection->daemon;
    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;

    struct supply supply[RESOURCES_MAX];
    json_t *resources = json_array(), *plugins = json_array();
    machine_supply(&daemon->machine, supply);
    for (size_t i = 0; i < daemon->machine.n_resources; i++)
        if (supply[i].total > 0)
            json_array_append_new(resources,
                                  json_pack("{s:s, s:s*, s:o, s:o}", "name",
                                            resource_public_name(&daemon->machine.resources[i]).text, "pool",
                                            resource_pool(&daemon->machine.resources[i]), "total",
                                            view_amount(&daemon->machine, i, supply[i].total), "used",
                                            view_amount(&daemon->machine, i, supply[i].used)));
    for (struct plugin *const *plugin = daemon->plugins; plugin < daemon->plugins + daemon->n_plugins;
         plugin++)
        if ((*plugin)->state < ELEMENTS(state_names))
            json_array_append_new(
                plugins, json_pack("{s:o, s:s, s:o?}", "name", json_bytes((*plugin)->entry->key), "state",
                                   state_names[(*plugin)->state], "reason", json_bytes((*plugin)->problem)));

    auto_free char *notice = confine_notice(daemon, NULL);
    connection_reply(connection,
                     json_pack("{s:s, s:i, s:b, s:o, s:s, s:o?, s:o, s:o}", "version", ALLOT_VERSION, "pid",
                               getpid(), "private", !instance_serves_all_users(daemon->is_private),
                               "state_directory", json_bytes(daemon->state_directory), "isolation",
                               isolation_name(daemon), "notice", json_bytes(notice), "resources", resources,
                               "plugins", plugins));
    return 0;
}
