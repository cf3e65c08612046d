#include "plugins/plugin.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "loop/events.h"
#include "plugins/reports.h"

#include <sys/param.h>

#define BACKOFF_FIRST_USEC (100 * USEC_PER_MSEC)
#define BACKOFF_MAX_USEC (30 * USEC_PER_SEC)
#define PROBE_SOON_USEC (100 * USEC_PER_MSEC)

static int on_probe_due(sd_event_source *source, uint64_t usec, void *userdata);

static void probe_after(struct plugin *plugin, uint64_t delay_usec)
{
    if (plugin->state != PLUGIN_RETIRED)
        timer_set(plugin->setup.event, &plugin->next_probe, delay_usec, on_probe_due, plugin);
}

static void report_failure(struct plugin *plugin, const char *problem)
{
    plugin->state = PLUGIN_FAILED;
    text_assign(&plugin->problem, problem);
    plugin->backoff_usec = MIN(MAX(2 * plugin->backoff_usec, BACKOFF_FIRST_USEC), BACKOFF_MAX_USEC);
    probe_after(plugin, MIN(plugin->backoff_usec, plugin->entry->interval_usec));
    plugin->setup.observe(plugin, NULL, plugin->setup.userdata);
}

static void on_monitor_lost(const char *problem, void *userdata)
{
    report_failure(userdata, problem);
}

static void on_monitor_news(const json_t *message, void *userdata)
{
    plugin_probe_soon(userdata);
}

json_t *plugin_open_request(const struct plugin *plugin)
{
    json_t *options = json_object();

    VECTOR_FOREACH(const struct plugin_option, option, &plugin->entry->options)
        json_object_set_new(options, option->name, json_from_strings(&option->values));
    return json_pack("{s:s, s:o, s:o, s:b, s:b, s:o, s:o}", "method", "open", "path",
                     json_bytes(plugin->entry->path), "config_dir",
                     json_bytes(plugin->setup.config->directory ?: "/"), "enforced", plugin->setup.enforced,
                     "listed", plugin->entry->line > 0, "options", options, "state_dir",
                     json_bytes(plugin->setup.state_directory));
}

static bool ensure_host(const struct plugin *plugin, struct worker *worker)
{
    return worker_ensure(worker, (char *[]){(char *)plugin->setup.host_program, plugin->entry->key, NULL});
}

/* If it does not open, its calls say why. */
static void ensure_open(const struct plugin *plugin, struct worker *worker, worker_reply_handler *handle,
                        void *userdata)
{
    if (ensure_host(plugin, worker))
        worker_call_first(worker, plugin_open_request(plugin), plugin->entry->timeout_usec, handle, userdata);
}

static void lose_unless_opened(const json_t *reply, const char *problem, void *worker)
{
    if (reply && problem)
        worker_lose(worker, problem);
}

struct worker *plugin_new_worker(const struct plugin *plugin, bool opens, struct worker_observer observer)
{
    struct worker *worker = worker_new(plugin->setup.event, observer);

    if (opens)
        ensure_open(plugin, worker, lose_unless_opened, worker);
    else
        ensure_host(plugin, worker);
    return worker;
}

static void ensure_servant(const struct plugin *plugin)
{
    if (plugin->state != PLUGIN_RETIRED)
        ensure_open(plugin, plugin->servant, lose_unless_opened, plugin->servant);
}

void plugin_call_apart(struct plugin *plugin, json_t *request, worker_reply_handler *handle, void *userdata)
{
    ensure_servant(plugin);
    worker_call(plugin->servant, request, plugin->entry->timeout_usec, handle, userdata);
}

void plugin_call(struct plugin *plugin, json_t *request, worker_reply_handler *handle, void *userdata)
{
    if (plugin->discovers_apart)
        plugin_call_apart(plugin, request, handle, userdata);
    else
        worker_call(plugin->monitor, request, plugin->entry->timeout_usec, handle, userdata);
}

static void refuse_settings(struct plugin *plugin, const char *option_name, const char *problem)
{
    size_t line = plugin->entry->line;

    VECTOR_FOREACH(const struct plugin_option, option, &plugin->entry->options)
        if (strcmp(option->name, option_name) == 0)
            line = option->line;

    auto_free char *placed = must_format("%s:%zu: %s", plugin->setup.config->path ?: "", line, problem);
    plugin->misconfigured = plugin->state == PLUGIN_STARTING;
    worker_lose(plugin->monitor, placed);
}

/* It is a mistake in the config only if the name came from there. */
static void refuse_resource(struct plugin *plugin, const char *problem)
{
    if (plugin_entry_sets(plugin->entry, "resource"))
        refuse_settings(plugin, "resource", problem);
    else
        worker_lose(plugin->monitor, problem);
}

static void on_opened(const json_t *reply, const char *problem, void *userdata)
{
    struct plugin *plugin = userdata;
    struct allot_error err;

    if (!reply)
        return;
    if (problem && json_object_get(reply, "option")) {
        refuse_settings(plugin, json_text_at(reply, "option"), problem);
    } else if (problem) {
        worker_lose(plugin->monitor, problem);
    } else if (reports_read_resource(reply, plugin->resource, &err) < 0) {
        refuse_resource(plugin, err.message);
    } else {
        buffer_clear(&plugin->guards);
        buffer_clear(&plugin->idle_env);
        reports_add_guards(reply, &plugin->guards);
        json_to_strings(json_object_get(reply, "environment"), &plugin->idle_env);
        plugin->has_allocated = json_is_true(json_object_get(reply, "allocated"));
        plugin->allocates_all = json_is_true(json_object_get(reply, "all"));
        plugin->has_released = json_is_true(json_object_get(reply, "released"));
        plugin->has_choose = json_is_true(json_object_get(reply, "choose"));
        plugin->has_program = json_is_true(json_object_get(reply, "program"));
        plugin->has_read_image = json_is_true(json_object_get(reply, "read_image"));
        plugin->has_describe_container = json_is_true(json_object_get(reply, "describe_container"));
        plugin->discovers_apart = json_is_true(json_object_get(reply, "apart"));
        text_assign(&plugin->bitstream_suffix, json_text_at(reply, "suffix"));
        plugin->registered = true;
        plugin->setup.observe(plugin, NULL, plugin->setup.userdata);
    }
}

static void on_discovered(const json_t *reply, const char *problem, void *userdata)
{
    struct plugin *plugin = userdata;
    const json_t *devices = json_object_get(reply, "devices");
    bool was_stale = plugin->probe_is_stale;

    plugin->is_probing = plugin->probe_is_stale = false;
    if (!reply)
        return;
    reports_add_guards(reply, &plugin->guards);
    plugin->no_hardware = json_number_at(reply, "errno") == ENODEV;
    if (!json_is_array(devices)) {
        report_failure(plugin, problem ?: "it sent no list of devices");
        return;
    }
    plugin->state = PLUGIN_READY;
    plugin->backoff_usec = 0;
    text_assign(&plugin->problem, NULL);
    probe_after(plugin, MIN(plugin->entry->interval_usec, was_stale ? PROBE_SOON_USEC : USEC_NEVER));
    /* Now, so that the first job does not wait for it. */
    if (json_array_size(devices) > 0 && plugin->discovers_apart && plugin->has_allocated)
        ensure_servant(plugin);
    plugin->setup.observe(plugin, devices, plugin->setup.userdata);
}

static void call_monitor(struct plugin *plugin, const char *method, worker_reply_handler *handle,
                         void *userdata)
{
    worker_call(plugin->monitor, json_pack("{s:s}", "method", method), plugin->entry->timeout_usec, handle,
                userdata);
}

void plugin_probe(struct plugin *plugin)
{
    if (plugin->state == PLUGIN_RETIRED)
        return;
    plugin->probe_is_stale = plugin->is_probing;
    if (!plugin->is_probing)
        call_monitor(plugin, "discover", on_discovered, plugin);
    plugin->is_probing = true;
}

void plugin_probe_soon(struct plugin *plugin)
{
    uint64_t due_usec = 0;

    if (plugin->next_probe)
        sd_event_source_get_time(plugin->next_probe, &due_usec);
    if (plugin->is_probing)
        plugin->probe_is_stale = true;
    else if (due_usec > steady_usec() + PROBE_SOON_USEC)
        probe_after(plugin, PROBE_SOON_USEC);
}

void plugin_await_probe(struct plugin *plugin, worker_reply_handler *handle, void *userdata)
{
    plugin_probe(plugin);
    call_monitor(plugin, "ping", handle, userdata);
}

static int on_probe_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct plugin *plugin = userdata;

    ensure_open(plugin, plugin->monitor, on_opened, plugin);
    if (!plugin->is_probing)
        plugin_probe(plugin);
    return 0;
}

struct plugin *plugin_new(const struct plugin_setup *setup, const struct plugin_entry *entry)
{
    struct plugin *plugin = must_calloc(1, sizeof *plugin);

    *plugin = (struct plugin){*setup, entry};
    plugin->monitor =
        worker_new(setup->event, (struct worker_observer){on_monitor_news, on_monitor_lost, plugin});
    plugin->servant = worker_new(setup->event, (struct worker_observer){0});
    probe_after(plugin, 0);
    return plugin;
}

void plugin_doze(struct plugin *plugin)
{
    plugin->state = PLUGIN_DORMANT;
    text_assign(&plugin->problem, NULL);
    worker_stop(plugin->monitor);
    probe_after(plugin, plugin->entry->interval_usec);
}

void plugin_retire(struct plugin *plugin)
{
    plugin->state = PLUGIN_RETIRED;
    source_clear(&plugin->next_probe);
    worker_stop(plugin->monitor);
    worker_stop(plugin->servant);
    buffer_clear(&plugin->guards);
    buffer_clear(&plugin->rejected_nodes);
    buffer_clear(&plugin->idle_env);
}

void plugin_free(struct plugin *plugin)
{
    plugin_retire(plugin);
    worker_free(plugin->servant);
    worker_free(plugin->monitor);
    free(plugin->bitstream_suffix);
    free(plugin->problem);
    free(plugin->logged_problem);
    free(plugin);
}
