/* The page's data. Members are copied by name, so nothing that the daemon learns to say is published by
 * accident. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "web/documents.h"

#include <sys/utsname.h>

#define MEMBERS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A uid becomes `user`. */
static json_t *pick(const json_t *object, const char *const *members)
{
    json_t *view = must(json_object());

    for (; *members; members++) {
        json_t *value = json_object_get(object, *members);

        if (value && strcmp(*members, "uid") == 0)
            json_object_set_new(view, "user", view_user(value));
        else if (value && !json_is_null(value))
            json_object_set(view, *members, value);
    }
    return view;
}

static json_t *pick_each(const json_t *object, const char *key, const char *const *members)
{
    json_t *views = json_array();

    JSON_FOREACH_AT(item, object, key)
        json_array_append_new(views, pick(item, members));
    return views;
}

static json_t *view_holders(const json_t *device)
{
    json_t *views = json_array();

    JSON_FOREACH_AT(job, device, "jobs") {
        size_t i = json_array_size(views);

        json_array_append_new(views, json_pack("{s:O, s:o, s:f}", "job", job, "user",
                                               view_user(json_array_get(json_object_get(device, "uids"), i)),
                                               "share", holder_share(device, i)));
    }
    return views;
}

static json_t *view_devices(const json_t *reply)
{
    json_t *views = json_array();

    JSON_FOREACH_AT(device, reply, "devices") {
        json_t *view = pick(
            device, MEMBERS("id", "name", "resource", "state", "reason", "pool", "readings", "read_usec"));

        json_object_update_new(
            view, pick(json_object_get(device, "attributes"), MEMBERS("model", "memory", "partition")));
        json_object_set(view, "bitstream", json_object_get(json_object_get(device, "bitstream"), "name"));
        json_object_set_new(view, "holders", view_holders(device));
        json_object_set_new(view, "outsiders",
                            pick_each(device, "outsiders", MEMBERS("pid", "uid", "name", "memory")));
        json_object_set_new(view, "bookings",
                            pick_each(device, "bookings", MEMBERS("job", "uid", "starts_usec", "ends_usec")));
        json_array_append_new(views, view);
    }
    return views;
}

static json_t *view_jobs(const json_t *reply, bool with_commands)
{
    return pick_each(reply, "jobs",
                     MEMBERS("id", "kind", "name", "uid", "queue", "pool", "resources", "share", "devices",
                             "reason", "warning", "array", "task", "tasks", "submitted_usec", "started_usec",
                             "starts_usec", "time_limit_usec", with_commands ? "command" : NULL));
}

json_t *overview_document(const struct snapshot *snapshot, unsigned hours, bool with_commands)
{
    json_t *view = pick(snapshot->machine, MEMBERS("version", "isolation", "resources", "plugins"));
    struct utsname host;

    uname(&host);
    json_object_set_new(view, "host", json_string(host.nodename));
    json_object_set_new(view, "now_usec", json_integer((json_int_t)date_usec()));
    json_object_set_new(view, "hours", json_integer(hours));
    json_object_set_new(view, "devices", view_devices(snapshot->devices));
    json_object_set_new(
        view, "queues",
        pick_each(snapshot->queues, "queues",
                  MEMBERS("path", "state", "guarantee", "maximum", "used", "running", "waiting")));
    json_object_set_new(view, "running", view_jobs(snapshot->running, with_commands));
    json_object_set_new(view, "waiting", view_jobs(snapshot->waiting, with_commands));
    json_object_set_new(view, "runs",
                        pick_each(snapshot->runs, "runs",
                                  MEMBERS("job", "name", "uid", "queue", "devices", "share", "started_usec",
                                          "ended_usec", "state")));
    json_object_set(view, "runs_problem", json_object_get(snapshot->runs, "problem"));
    json_object_set(view, "more_runs", json_object_get(snapshot->runs, "truncated"));
    return view;
}
