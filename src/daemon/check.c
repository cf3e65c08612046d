#include "daemon/check.h"

#include "base/places.h"
#include "base/scratch.h"
#include "base/text.h"
#include "daemon/inventory.h"
#include "plugins/plugin.h"

struct check {
    struct buffer ids; /* strings: every device seen so far */
    struct plugin *earlier[PLUGINS_MAX];
    size_t n_earlier;
    struct allot_error *err;
    int result;
};

static void check_devices(struct check *check, const struct plugin *plugin, const json_t *devices)
{
    const char *path = plugin->setup.config->path;

    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const char *id = json_text_at(device, "id");

        if (strings_contain(&check->ids, id))
            check->result =
                error_say(check->err, EINVAL, "%s:%zu: an earlier entry has a device named %s too", path,
                          plugin->entry->line, id);
        strings_add(&check->ids, id);
        if (json_object_get(device, "fault"))
            log_line("%s:%zu: note: %s would be offline: %s", path, plugin->entry->line, id,
                     json_text_at(device, "fault"));
    }
}

static void on_plugin_news(struct plugin *plugin, const json_t *devices, void *userdata)
{
    struct check *check = userdata;
    const char *path = plugin->setup.config->path;

    if (plugin->misconfigured)
        check->result = error_say(check->err, EINVAL, "%s", plugin->problem);
    else if (!plugin->registered)
        check->result = error_say(check->err, EINVAL, "%s:%zu: plugin %s: %s", path, plugin->entry->line,
                                  plugin->entry->key, plugin->problem);
    else if (plugin->state == PLUGIN_FAILED)
        log_line("%s:%zu: note: plugin %s: %s", path, plugin->entry->line, plugin->entry->key,
                 plugin->problem);
    else if ((check->result = inventory_check_resource(plugin->setup.config, plugin, check->earlier,
                                                       check->n_earlier, check->err)) == 0)
        check_devices(check, plugin, devices);
    else if (check->result == -EEXIST)
        error_prefix(check->err, "%s:%zu: plugin %s", path, plugin->entry->line, plugin->entry->key);
}

int check_plugins(struct daemon *daemon, struct allot_error *err)
{
    struct check check = {.err = err,
                          .result = installed_path(PLUGIN_HOST_PROGRAM, daemon->plugin_host, err)};
    auto_buffer struct buffer provided = {0};
    auto_scratch char *state_directory = NULL;

    if (check.result == 0)
        check.result = scratch_create(&state_directory, err);
    struct plugin_setup setup = {daemon->event,  daemon->config, daemon->plugin_host, true,
                                 on_plugin_news, &check,         state_directory};

    for (size_t i = 0; check.result == 0 && i < daemon->config->n_plugins && daemon->config->plugins[i].line;
         i++) {
        struct plugin *plugin = plugin_new(&setup, &daemon->config->plugins[i]);

        while (check.result == 0 && plugin->state == PLUGIN_STARTING) {
            int r = sd_event_run(daemon->event, UINT64_MAX);
            if (r < 0)
                check.result = error_set(err, r, "the event loop failed");
        }
        strings_add(&provided, plugin->resource);
        plugin_retire(plugin);
        check.earlier[check.n_earlier++] = plugin;
    }
    for (size_t i = 0; i < check.n_earlier; i++)
        plugin_free(check.earlier[i]);
    if (check.result == 0)
        check.result = config_check_resources(daemon->config, &provided, err);
    buffer_clear(&check.ids);
    return check.result;
}
