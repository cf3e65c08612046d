#include "daemon/runtime_spec.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/methods.h"
#include "daemon/pools.h"
#include "plugins/plugin.h"
#include "plugins/reports.h"

#include <allot/plugin.h>
#include <inttypes.h>

static const char *const lists[] = {"nodes", "mounts", "volumes", "cdi_devices", "hooks", "warnings"};

struct answer {
    struct spec_inquiry *inquiry;
    const struct plugin *plugin;
    json_t *spec;
    char *problem;
};

struct spec_inquiry {
    unsigned references; /* the connection's, and one for each call under way */
    json_t *spec;        /* what is known without the plugins */
    struct answer answers[PLUGINS_MAX];
};

struct question {
    struct job job; /* a real one, or one that only has the devices and the caller's uid */
    bool prepares, inlines_cdi, lacks_cdi;
};

void spec_inquiry_free(struct spec_inquiry *inquiry)
{
    if (!inquiry || --inquiry->references > 0)
        return;

    for (size_t i = 0; i < PLUGINS_MAX; i++) {
        json_decref(inquiry->answers[i].spec);
        free(inquiry->answers[i].problem);
    }
    json_decref(inquiry->spec);
    free(inquiry);
}

static void on_described(const json_t *reply, const char *problem, void *userdata)
{
    struct answer *answer = userdata;

    answer->spec = json_incref(json_object_get(reply, "spec"));
    text_assign(&answer->problem, problem);
    spec_inquiry_free(answer->inquiry);
}

static void ask(struct answer *answer, const struct daemon *daemon, struct plugin *plugin,
                const struct question *question)
{
    const struct job *job = &question->job;
    auto_buffer struct buffer ids = {};
    bool allocates = plugin->has_allocated && (plugin->allocates_all || question->prepares);

    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (strings_contain(&job->devices, device->id) && inventory_belongs_to(device, plugin))
            strings_add(&ids, device->id);
    answer->plugin = plugin;
    if (ids.size == 0 || !(allocates || plugin->has_describe_container))
        return;
    if (plugin->state != PLUGIN_READY) {
        text_assign(&answer->problem, plugin->problem ?: "it is not ready");
        return;
    }

    json_t *request = reports_grant_request("describe_container", &daemon->machine, &ids);
    json_object_update_new(request,
                           json_pack("{s:I, s:I, s:b, s:b, s:b, s:b, s:b}", "job",
                                     (json_int_t)(job->id ?: ALLOT_NOT_A_JOB), "uid", (json_int_t)job->uid,
                                     "confined", true, "container", true, "allocate", allocates, "inline_cdi",
                                     question->inlines_cdi, "without_cdi", question->lacks_cdi));
    answer->inquiry->references++;
    plugin_call(plugin, request, on_described, answer);
}

static struct spec_inquiry *begin(const struct daemon *daemon, const struct question *question)
{
    struct spec_inquiry *inquiry = must_calloc(1, sizeof *inquiry);
    auto_buffer struct buffer variables = {}, paths = {};

    if (question->job.id)
        launch_variables(daemon, &question->job, &variables);
    else
        launch_device_variables(daemon, &question->job, &variables);
    launch_node_paths(&daemon->machine, &question->job, &paths);
    inquiry->references = 1;
    inquiry->spec = must(json_pack("{s:o, s:o}", "environment", json_from_strings(&variables), "nodes",
                                   json_from_strings(&paths)));
    for (size_t i = 0; i < daemon->n_plugins; i++) {
        inquiry->answers[i].inquiry = inquiry;
        ask(&inquiry->answers[i], daemon, daemon->plugins[i], question);
    }
    return inquiry;
}

static int find_devices(const struct connection *connection, const struct buffer *names,
                        struct question *question, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    auto_buffer struct buffer ids = {};

    if (!connection->peer.identity.is_admin)
        return error_say(err, EPERM, "only an admin may ask what containers need of devices outside a job");
    STRINGS_FOREACH(name, names) {
        const struct device *device = machine_find_device(&daemon->machine, name);

        if (!device)
            return inventory_is_discovering(daemon) ? METHOD_LATER
                                                    : error_say(err, ENOENT, "there is no device '%s'", name);
        if (!inventory_plugin_of(daemon, device))
            return error_say(err, ENOENT, "the config no longer has the plugin of %s", device->name);
        if (question->prepares && !pools_of(daemon, device))
            return error_say(err, EINVAL, "%s is in no pool, so it is prepared only for jobs", device->name);
        if (!strings_contain(&ids, device->id))
            strings_add(&ids, device->id);
    }
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (strings_contain(&ids, device->id))
            strings_add(&question->job.devices, device->id);
    question->job.uid = connection->peer.identity.uid;
    return 0;
}

static int read_question(const struct connection *connection, json_t *parameters, struct question *question,
                         struct allot_error *err)
{
    auto_buffer struct buffer names = {};
    uint64_t id = UNSET;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"devices", PARAMETER_STRINGS, &names},
                                                 {"job", PARAMETER_NUMBER, &id},
                                                 {"prepare", PARAMETER_BOOLEAN, &question->prepares},
                                                 {"inline_cdi", PARAMETER_BOOLEAN, &question->inlines_cdi},
                                                 {"without_cdi", PARAMETER_BOOLEAN, &question->lacks_cdi},
                                                 {}},
                            err);
    if (r < 0 || id == UNSET)
        return r < 0 ? r : find_devices(connection, &names, question, err);
    if (names.size > 0 || question->prepares)
        return error_say(err, EINVAL, "'job' goes with neither 'devices' nor 'prepare'");

    r = methods_load_own_job(connection, id, RIGHT_OF_OWNER, "ask what its container needs", &question->job,
                             err);
    if (r == 0 && question->job.state != ALLOT_RUNNING)
        return error_say(err, EINVAL, "job %" PRIu64 " is not running", id);
    return r;
}

static bool is_listed(const json_t *list, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), wanted))
            return true;
    return false;
}

static int merge(json_t *whole, const json_t *part, struct allot_error *err)
{
    json_t *variables = json_object_get(whole, "environment"), *item;
    const char *ours = json_text_at(whole, "runtime"), *theirs = json_text_at(part, "runtime");
    size_t i;

    json_array_foreach(json_object_get(part, "environment"), i, item) {
        const char *setting = json_string_value(item) ?: "";
        size_t length = strcspn(setting, "=");
        auto_free char *name = must(strndup(setting, length));

        if (setting[length])
            json_object_set_new(variables, name,
                                json_stringn(setting + length + 1, json_string_length(item) - length - 1));
        else
            json_object_del(variables, setting);
    }
    for (size_t list = 0; list < ELEMENTS(lists); list++)
        json_array_foreach(json_object_get(part, lists[list]), i, item)
            if (!is_listed(json_object_get(whole, lists[list]), item))
                json_array_append(json_object_get(whole, lists[list]), item);

    if (*ours && *theirs && strcmp(ours, theirs) != 0)
        return error_say(err, EINVAL, "the devices need two container runtimes, %s and %s", ours, theirs);
    if (*theirs)
        json_object_set_new(whole, "runtime", json_string(theirs));
    return 0;
}

/* Nodes can be numbered anew at a boot, which a vendor's spec knows nothing of. */
static int check_cdi_nodes(const struct machine *machine, const json_t *whole, const json_t *part,
                           struct allot_error *err)
{
    const json_t *node;
    size_t i;

    json_array_foreach(json_object_get(part, "cdi_nodes"), i, node) {
        if (!json_is_string(node) || is_listed(json_object_get(whole, "nodes"), node))
            continue;
        MACHINE_FOREACH_DEVICE(device, machine)
            if (strings_contain(&device->paths, json_string_value(node)))
                return error_say(err, EIO,
                                 "the vendor's CDI spec would add %s, which belongs to %s; an admin must "
                                 "generate that spec again",
                                 json_string_value(node), device->name);
    }
    return 0;
}

static int conclude(struct connection *connection, const struct spec_inquiry *inquiry,
                    struct allot_error *err)
{
    auto_json json_t *spec = must(json_pack("{s:{}}", "environment"));

    for (size_t i = 0; i < ELEMENTS(lists); i++)
        json_object_set_new(spec, lists[i], json_array());

    int r = merge(spec, inquiry->spec, err);
    for (size_t i = 0; r == 0 && i < PLUGINS_MAX; i++) {
        const struct answer *answer = &inquiry->answers[i];

        if (answer->problem)
            return error_say(err, EIO, "plugin %s: %s", answer->plugin->entry->key, answer->problem);
        r = merge(spec, answer->spec, err);
        if (r == 0)
            r = check_cdi_nodes(&connection->daemon->machine, spec, answer->spec, err);
    }
    if (r == 0)
        connection_reply(connection, json_pack("{s:O}", "spec", spec));
    return r;
}

/* After a restart, a plugin must discover before it can be asked. */
static bool awaits_discovery(const struct daemon *daemon, const struct job *job)
{
    STRINGS_FOREACH(id, &job->devices) {
        const struct device *device = machine_device(&daemon->machine, id);
        const struct plugin *plugin = device ? inventory_plugin_of(daemon, device) : NULL;

        if (plugin && plugin->state == PLUGIN_STARTING)
            return true;
    }
    return false;
}

int method_get_runtime_spec(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    if (!connection->inquiry) {
        struct question question = {};

        int r = read_question(connection, parameters, &question, err);
        if (r == 0 && awaits_discovery(connection->daemon, &question.job))
            r = METHOD_LATER;
        if (r == 0)
            connection->inquiry = begin(connection->daemon, &question);
        job_done(&question.job);
        if (r != 0)
            return r;
    }
    if (connection->inquiry->references > 1)
        return METHOD_LATER;

    struct spec_inquiry *inquiry = take_pointer(&connection->inquiry);
    int r = conclude(connection, inquiry, err);
    spec_inquiry_free(inquiry);
    return r;
}
