/* Loads the plugin, and gives it its settings and the host's other services. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugin-host/host.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/param.h>

struct option {
    char *name;
    struct buffer values;
    char **array;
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

static void wake(const struct allot_host *public)
{
    if (!atomic_exchange(&((struct host *)public)->is_woken, true))
        host_send(json_pack("{s:b}", "news", true));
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
    STRINGS_FOREACH(option, &known)
        buffer_printf(&listed, "%s, ", option);

    json_object_foreach(options, name, values) {
        if (!strings_contain(&known, name))
            return reject_option(&host->public, name, err,
                                 "unknown key '%s'; this plugin takes %stimeout, interval, program-timeout, "
                                 "cleanup, cleanup-timeout and cleanup-keeps-bitstream",
                                 name, buffer_text(&listed));

        struct option option = {must(strdup(name))};
        json_to_strings(values, &option.values);
        option.array = strings_array(&option.values);
        buffer_append(&host->options, &option, sizeof option);
    }
    return 0;
}

int host_load(struct host *host, const json_t *request, struct allot_error *err)
{
    auto_free char *path = json_dup_bytes(json_object_get(request, "path"));

    host->config_dir = json_dup_bytes(json_object_get(request, "config_dir"));
    host->state_dir = json_dup_bytes(json_object_get(request, "state_dir"));
    host->public = (struct allot_host){
        .size = sizeof host->public,
        .enforced = json_is_true(json_object_get(request, "enforced")),
        .config_dir = host->config_dir,
        .option = find_option,
        .reject_option = reject_option,
        .fail = fail,
        .is_listed = json_is_true(json_object_get(request, "listed")),
        .wake = wake,
        .run = host_run,
        .state_dir = host->state_dir,
    };
    int r = load_plugin(host, path, err);
    if (r < 0)
        return r;
    if (!host->plugin.open || !host->plugin.discover)
        return error_say(err, ENOEXEC, "%s lacks 'open' or 'discover'", path);
    return read_options(host, json_object_get(request, "options"), err);
}
