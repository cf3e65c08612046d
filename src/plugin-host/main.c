/*
 * allot-plugin-host: runs one plugin, so that a crash or a hang in vendor code is this process's alone.
 * The daemon sends one request at a time on descriptor 3. A reply that has "error" is a failure.
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/spawn.h"
#include "plugin-host/collect.h"
#include "protocol/stream.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/param.h>
#include <sys/prctl.h>

struct option {
    char *name;
    struct buffer values;
    char **array;
};

struct host {
    struct allot_host public;
    struct allot_plugin plugin;
    void *state;
    bool is_open;
    struct buffer options; /* of struct option */
    char *config_dir;
    char *rejected_option;
};

static const char *const *find_option(const struct allot_host *public, const char *name)
{
    VECTOR_FOREACH(const struct option, option, &((const struct host *)public)->options)
        if (strcmp(option->name, name) == 0)
            return (const char *const *)option->array;
    return NULL;
}

__attribute__((format(printf, 4, 5))) static int reject_option(const struct allot_host *public,
                                                               const char *name, struct allot_error *err,
                                                               const char *format, ...)
{
    va_list arguments;

    text_assign(&((struct host *)public)->rejected_option, name ?: "");
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return -EINVAL;
}

__attribute__((format(printf, 3, 4))) static int fail(struct allot_error *err, int errnum, const char *format,
                                                      ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return error_code(errnum);
}

static int load_plugin(struct host *host, const char *path, struct allot_error *err)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct allot_plugin *table = library ? dlsym(library, "allot_plugin") : NULL;
    if (!table)
        return error_say(err, ENOEXEC, "%s", dlerror());
    if (table->abi != ALLOT_PLUGIN_ABI)
        return error_say(err, ENOEXEC, "%s is for plugin ABI %u, and this allot has %d", path, table->abi,
                         ALLOT_PLUGIN_ABI);

    memcpy(&host->plugin, table, MIN(table->size, sizeof host->plugin));
    return 0;
}

static int read_options(struct host *host, json_t *options, struct allot_error *err)
{
    auto_buffer struct buffer known = {0}, listed = {0};
    const char *name;
    json_t *values;

    for (const char *const *option = host->plugin.options; option && *option; option++)
        strings_add(&known, *option);
    strings_add(&known, "timeout");
    strings_add(&known, "interval");
    strings_join(&known, ", ", &listed);

    json_object_foreach(options, name, values) {
        if (!strings_contain(&known, name))
            return reject_option(&host->public, name, err, "unknown key '%s'; this plugin takes %s", name,
                                 buffer_text(&listed));

        struct option option = {must(strdup(name))};
        json_to_strings(values, &option.values);
        option.array = strings_array(&option.values);
        buffer_append(&host->options, &option, sizeof option);
    }
    return 0;
}

static int call_allocated(const struct host *host, const struct allot_grant *grant, json_t *reply,
                          struct allot_error *err)
{
    struct runtime runtime = runtime_into(reply);
    int r = host->plugin.allocated ? host->plugin.allocated(host->state, grant, &runtime.spec, err) : 0;

    return r >= 0 && runtime.problem.message[0] ? error_say(err, EINVAL, "%s", runtime.problem.message) : r;
}

static int call_open(struct host *host, const json_t *request, json_t *reply, struct allot_error *err)
{
    auto_free char *path = json_dup_bytes(json_object_get(request, "path"));
    struct registration registration = registration_into(reply);

    host->config_dir = json_dup_bytes(json_object_get(request, "config_dir"));
    host->public =
        (struct allot_host){sizeof host->public, json_is_true(json_object_get(request, "enforced")),
                            host->config_dir,    find_option,
                            reject_option,       fail};
    int r = load_plugin(host, path, err);
    if (r < 0)
        return r;
    if (!host->plugin.open || !host->plugin.discover)
        return error_say(err, ENOEXEC, "%s lacks 'open' or 'discover'", path);

    r = read_options(host, json_object_get(request, "options"), err);
    if (r >= 0)
        r = host->plugin.open(&host->public, &registration.registry, &host->state, err);
    if (r < 0)
        return r;

    host->is_open = true;
    json_object_set_new(reply, "allocated", json_boolean(host->plugin.allocated));
    json_object_set_new(reply, "released", json_boolean(host->plugin.released));
    json_object_set_new(reply, "choose", json_boolean(host->plugin.choose));
    return call_allocated(
        host, &(struct allot_grant){sizeof(struct allot_grant), .ids = (const char *[]){NULL}}, reply, err);
}

static int call_choose(const struct host *host, const struct allot_grant *candidates, size_t count,
                       json_t *reply, struct allot_error *err)
{
    auto_free size_t *indexes = must_calloc(count, sizeof *indexes);
    auto_json json_t *ids = json_array();

    int r = host->plugin.choose(host->state, candidates, count, indexes, err);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        if (indexes[i] >= candidates->n_ids)
            return error_say(err, EINVAL, "it chose a device that it was not offered");
        json_array_append_new(ids, json_bytes(candidates->ids[indexes[i]]));
    }
    json_object_set(reply, "ids", ids);
    return r;
}

static int dispatch(struct host *host, const json_t *request, json_t *reply, struct allot_error *err)
{
    const char *method = json_text_at(request, "method");
    if (strcmp(method, "open") == 0)
        return call_open(host, request, reply, err);
    if (!host->is_open)
        return error_say(err, EINVAL, "the plugin is not open");
    if (strcmp(method, "discover") == 0) {
        struct discovery discovery = discovery_into(reply);
        return host->plugin.discover(host->state, &discovery.sink, err);
    }

    auto_buffer struct buffer id_list = {0};
    json_to_strings(json_object_get(request, "ids"), &id_list);
    auto_free char **ids = strings_array(&id_list);
    struct allot_grant grant = {sizeof grant,
                                json_number_at(request, "job"),
                                (uint32_t)json_number_at(request, "uid"),
                                (const char *const *)ids,
                                strings_count(&id_list),
                                json_is_true(json_object_get(request, "confined"))};

    if (strcmp(method, "allocated") == 0)
        return call_allocated(host, &grant, reply, err);
    if (strcmp(method, "choose") == 0 && host->plugin.choose)
        return call_choose(host, &grant, json_number_at(request, "count"), reply, err);
    if (strcmp(method, "released") == 0 && host->plugin.released)
        return host->plugin.released(host->state, &grant, err);
    return 0;
}

static int answer(struct host *host, struct stream *stream, const json_t *request)
{
    struct allot_error err = {""};
    auto_json json_t *reply = json_object();

    int r = dispatch(host, request, reply, &err);
    if (r < 0) {
        err.message[sizeof err.message - 1] = '\0';
        json_decref(reply);
        reply =
            json_pack("{s:o, s:i, s:o*}", "error", json_bytes(err.message[0] ? err.message : strerror(-r)),
                      "errno", -r, "option", json_bytes(host->rejected_option));
    }
    r = stream_queue(stream, reply);
    return r < 0 ? r : stream_flush(stream);
}

int main(void)
{
    struct host host = {0};
    struct stream stream;
    struct allot_error err;

    /* Stuck in a driver, we would not notice the daemon's end, and each restart would leave one more
     * of us. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (fcntl(SPAWN_FIRST_FD, F_SETFD, FD_CLOEXEC) < 0) {
        fputs("allot-plugin-host is started by allotd.\n", stderr);
        return EXIT_FAILURE;
    }

    stream_init(&stream, SPAWN_FIRST_FD, REQUEST_MAX_BYTES);
    for (;;) {
        auto_json json_t *request = NULL;
        if (stream_receive(&stream, &request, &err) < 0 || answer(&host, &stream, request) < 0)
            break;
    }
    if (host.is_open && host.plugin.close)
        host.plugin.close(host.state);
    /* A vendor library's exit handlers can hang as well as its calls. */
    _exit(EXIT_SUCCESS);
}
