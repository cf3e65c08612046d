#include "daemon/watchers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/digest.h"
#include "daemon/methods.h"
#include "daemon/views.h"

#include <inttypes.h>
#include <sys/socket.h>

#define UNREAD_MAX_BYTES ((size_t)4 << 20)
#define WATCHERS_PER_USER_MAX 16

/* What watchers were last told of each job and device, as digests, so that they hear only of changes. */
struct told {
    json_t *jobs, *devices;
};

static int digest_json(const char *text, size_t size, void *userdata)
{
    uint64_t *so_far = userdata;

    *so_far = digest(*so_far, text, size);
    return 0;
}

/* Not its readings or its holders' processes, which change at every look. */
static uint64_t digest_device(const struct device *device)
{
    uint64_t so_far = digest_text(digest_text(1, device_state_name(device)), device_reason(device));

    so_far = digest(so_far, &device->health, sizeof device->health);
    so_far = digest(so_far, device->holdings.data, device->holdings.size);
    so_far = digest(so_far, device->bitstream.data, device->bitstream.size);
    VECTOR_FOREACH(const struct booking, booking, &device->bookings)
        so_far = digest(so_far, (uint64_t[]){booking->job_id, booking->ends_usec}, 2 * sizeof(uint64_t));
    VECTOR_FOREACH(const struct device_process, outsider, &device->outsiders)
        so_far = digest(so_far, &outsider->pid, sizeof outsider->pid);
    return so_far;
}

static bool is_news(json_t *told, const char *key, uint64_t state)
{
    const json_t *last = json_object_get(told, key);

    if (last && json_integer_value(last) == (json_int_t)state)
        return false;
    json_object_set_new_nocheck(told, key, json_integer((json_int_t)state));
    return true;
}

/* It could not be told why, being too far behind to read that. What was queued for it is freed at once, since
 * sending now fails. */
static void drop(struct connection *watcher)
{
    shutdown(watcher->stream.fd, SHUT_RDWR);
    connection_reply(watcher, json_object());
}

/* Takes `view`. */
static void tell_all(struct daemon *daemon, const char *kind, json_t *view)
{
    auto_json json_t *reply = must(json_pack("{s:{s:I, s:s, s:o}}", "event", "time_usec",
                                             (json_int_t)date_usec(), "kind", kind, kind, view));

    for (struct connection *watcher = daemon->server.watchers, *next; watcher; watcher = next) {
        next = watcher->next_waiting;
        if (stream_unused(&watcher->stream.output) > UNREAD_MAX_BYTES)
            drop(watcher);
        else
            connection_reply_more(watcher, json_incref(reply));
    }
}

void watchers_on_job_saved(const struct live_job *live)
{
    struct daemon *daemon = live->daemon;
    if (!daemon->server.watchers || live->discarded)
        return;

    auto_json json_t *holder = must(json_object());
    auto_free char *key = must_format("%" PRIu64, live->job.id);
    struct allot_error unused;
    uint64_t state = 1;

    if (view_add_job(daemon, live->job.id, false, holder, &unused) == 0) {
        json_dump_callback(holder, digest_json, &state, JSON_COMPACT);
        if (is_news(daemon->told->jobs, key, state))
            tell_all(daemon, "job", json_incref(json_object_get(holder, "job")));
    }
    if (live->phase == PHASE_FINISHED && !live->unsaved)
        json_object_del(daemon->told->jobs, key);
}

void watchers_end_turn(struct daemon *daemon)
{
    if (!daemon->server.watchers) {
        watchers_done(daemon);
        return;
    }

    json_t *told = daemon->told->devices, *state;
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (is_news(told, device->id, digest_device(device)))
            tell_all(daemon, "device", view_device(daemon, device));

    const char *id;
    void *next;
    if (json_object_size(told) > HASH_COUNT(daemon->machine.devices)) {
        json_object_foreach_safe(told, next, id, state)
        {
            if (!machine_device(&daemon->machine, id))
                json_object_del(told, id);
        }
    }
}

void watchers_done(struct daemon *daemon)
{
    if (!daemon->told)
        return;
    json_decref(daemon->told->jobs);
    json_decref(daemon->told->devices);
    free(take_pointer(&daemon->told));
}

int method_watch(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    size_t n_own = 0;

    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;
    if (!connection->wants_more || connection->oneway)
        return error_say(err, EINVAL, "Watch must be called with 'more'");
    for (const struct connection *other = daemon->server.watchers; other; other = other->next_waiting)
        n_own += other->peer.identity.uid == connection->peer.identity.uid;
    if (n_own >= WATCHERS_PER_USER_MAX)
        return error_say(err, EBUSY, "you have reached the limit of %d watchers", WATCHERS_PER_USER_MAX);

    if (!daemon->server.watchers) {
        watchers_done(daemon);
        daemon->told = must_calloc(1, sizeof *daemon->told);
        *daemon->told = (struct told){must(json_object()), must(json_object())};
        MACHINE_FOREACH_DEVICE(device, &daemon->machine)
            is_news(daemon->told->devices, device->id, digest_device(device));
    }
    connection_defer(connection, ROLE_WATCH, &daemon->server.watchers);
    connection_reply_more(connection, json_object());
    return 0;
}
