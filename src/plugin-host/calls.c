/* The daemon's requests, as calls of the plugin. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugin-host/collect.h"
#include "plugin-host/container.h"
#include "plugin-host/discovery.h"

struct grant {
    struct allot_grant public;
    struct buffer ids;
    struct buffer *attributes; /* one list of pairs for each id */
};

static const char *grant_attribute(const struct allot_grant *public, size_t index, const char *name)
{
    return index < public->n_ids ? pairs_find(&((const struct grant *)public)->attributes[index], name)
                                 : NULL;
}

static void grant_read(struct grant *grant, const json_t *request)
{
    json_to_strings(json_object_get(request, "ids"), &grant->ids);
    grant->public = (struct allot_grant){
        .size = sizeof grant->public,
        .job_id = json_number_at(request, "job"),
        .uid = (uint32_t)json_number_at(request, "uid"),
        .ids = (const char *const *)strings_array(&grant->ids),
        .n_ids = strings_count(&grant->ids),
        .confined = json_is_true(json_object_get(request, "confined")),
        .spread = json_is_true(json_object_get(request, "spread")),
        .attribute = grant_attribute,
        .container = json_is_true(json_object_get(request, "container")),
    };
    grant->attributes = must_calloc(grant->public.n_ids + 1, sizeof *grant->attributes);
    for (size_t i = 0; i < grant->public.n_ids; i++)
        json_to_strings(json_array_get(json_object_get(request, "attributes"), i), &grant->attributes[i]);
}

static void grant_done(struct grant *grant)
{
    for (size_t i = 0; i < grant->public.n_ids; i++)
        buffer_clear(&grant->attributes[i]);
    free(grant->attributes);
    free((void *)grant->public.ids);
    buffer_clear(&grant->ids);
}

static int call_allocated(const struct host *host, const struct allot_grant *grant, json_t *reply,
                          struct allot_error *err)
{
    struct runtime runtime = runtime_into(reply);
    int r = host->plugin.allocated ? host->plugin.allocated(host->state, grant, &runtime.spec, err) : 0;

    return runtime_result(&runtime, r, err);
}

static int call_open(struct host *host, const json_t *request, const struct allot_grant *nothing,
                     json_t *reply, struct allot_error *err)
{
    struct registration registration = registration_into(reply);

    int r = host_load(host, request, err);
    if (r >= 0)
        r = host->plugin.open(&host->public, &registration.registry, &host->state, err);
    if (r < 0)
        return r;

    host->is_open = true;
    json_object_set_new(reply, "allocated", json_boolean(host->plugin.allocated));
    json_object_set_new(reply, "released", json_boolean(host->plugin.released));
    json_object_set_new(reply, "choose", json_boolean(host->plugin.choose));
    json_object_set_new(reply, "program", json_boolean(host->plugin.program));
    json_object_set_new(reply, "read_image", json_boolean(host->plugin.read_image));
    json_object_set_new(reply, "describe_container", json_boolean(host->plugin.describe_container));
    json_object_set_new(reply, "suffix", json_bytes(host->plugin.bitstream_suffix ?: ""));
    json_object_set_new(reply, "apart", json_boolean(host->plugin.flags & ALLOT_PLUGIN_DISCOVERS_APART));
    json_object_set_new(reply, "all", json_boolean(host->plugin.flags & ALLOT_PLUGIN_ALLOCATES_ALL));
    return call_allocated(host, nothing, reply, err);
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

static void set_text(json_t *reply, const char *key, char *text, size_t size)
{
    text[size - 1] = '\0';
    json_object_set_new(reply, key, json_bytes(text));
}

static int call_inspect(const struct host *host, const char *path, json_t *reply, struct allot_error *err)
{
    struct allot_bitstream bitstream = {sizeof bitstream};
    int r = host->plugin.inspect ? host->plugin.inspect(host->state, path, &bitstream, err) : 0;

    set_text(reply, "image", bitstream.image, sizeof bitstream.image);
    set_text(reply, "attribute", bitstream.attribute, sizeof bitstream.attribute);
    set_text(reply, "value", bitstream.value, sizeof bitstream.value);
    return r;
}

static int call_read_image(const struct host *host, const struct allot_grant *card, json_t *reply,
                           struct allot_error *err)
{
    char image[ALLOT_IMAGE_SIZE] = "";
    if (!host->plugin.read_image)
        return 0;

    int r = host->plugin.read_image(host->state, card, image, err);
    set_text(reply, "image", image, sizeof image);
    return r;
}

static int call_program(struct host *host, const struct allot_grant *card, const char *path, json_t *reply,
                        struct allot_error *err)
{
    /* Vendors' tools go by the suffix. */
    auto_free char *named = must_format("%s%s", path, host->plugin.bitstream_suffix ?: "");
    if (symlink(basename(path), named) < 0 && errno != EEXIST)
        return error_set(err, errno, "cannot create %s", named);

    host->shows_progress = true;
    int r = host->plugin.program(host->state, card, named, err);
    host->shows_progress = false;
    return r < 0 ? r : call_read_image(host, card, reply, err);
}

/* This process is for that alone, so it may take on the command's surroundings. */
static int run_command(struct host *host, const json_t *request, struct allot_error *err)
{
    auto_buffer struct buffer words = {0}, variables = {0};
    auto_free char *directory = json_dup_bytes(json_object_get(request, "directory"));

    json_to_strings(json_object_get(request, "argv"), &words);
    json_to_strings(json_object_get(request, "variables"), &variables);
    PAIRS_FOREACH(name, value, &variables)
        setenv(name, value, true);
    if (chdir(directory) < 0)
        return error_set(err, errno, "cannot enter %s", directory);

    auto_free char **argv = strings_array(&words);
    return host_run(&host->public, (const char *const *)argv, NULL, NULL, err);
}

int host_dispatch(struct host *host, const json_t *request, json_t *reply, struct allot_error *err)
{
    __attribute__((cleanup(grant_done))) struct grant grant = {0};
    auto_free char *path = json_dup_bytes(json_object_get(request, "path"));
    const char *method = json_text_at(request, "method");

    grant_read(&grant, request);
    if (strcmp(method, "run") == 0)
        return run_command(host, request, err);
    if (strcmp(method, "look") == 0)
        return lookout_look(&host->lookout, request, reply);
    if (strcmp(method, "open") == 0)
        return call_open(host, request, &grant.public, reply, err);
    if (!host->is_open)
        return error_say(err, EINVAL, "the plugin is not open");

    if (strcmp(method, "discover") == 0) {
        host->is_woken = false;
        return discovery_run(host, reply, err);
    }
    if (strcmp(method, "allocated") == 0)
        return call_allocated(host, &grant.public, reply, err);
    if (strcmp(method, "describe_container") == 0)
        return container_describe(host, &grant.public, request, reply, err);
    if (strcmp(method, "choose") == 0 && host->plugin.choose)
        return call_choose(host, &grant.public, json_number_at(request, "count"), reply, err);
    if (strcmp(method, "released") == 0 && host->plugin.released)
        return host->plugin.released(host->state, &grant.public, err);
    if (strcmp(method, "inspect") == 0)
        return call_inspect(host, path, reply, err);
    if (strcmp(method, "read_image") == 0)
        return call_read_image(host, &grant.public, reply, err);
    if (strcmp(method, "program") == 0)
        return host->plugin.program ? call_program(host, &grant.public, path, reply, err)
                                    : error_say(err, ENOTSUP, "the plugin cannot program cards");
    return 0;
}
