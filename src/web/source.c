#include "web/source.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/table.h"
#include "client/client.h"

#include <poll.h>
#include <sys/param.h>

#define SNAPSHOT_LIFE_USEC (500 * USEC_PER_MSEC)
#define PATIENCE_SECONDS 3

#define WAITING_JOBS_MAX 50
#define RUNS_MAX 2000

unsigned subject_hours(enum subject subject)
{
    static const unsigned hours[SUBJECTS] = {
        [SUBJECT_HOUR] = 1, [SUBJECT_SIX_HOURS] = 6, [SUBJECT_DAY] = 24, [SUBJECT_WEEK] = 168};

    return hours[subject];
}

static void make_printable(json_t *json)
{
    const char *key;
    json_t *member;
    size_t i;

    json_object_foreach(json, key, member)
        make_printable(member);
    json_array_foreach(json, i, member)
        make_printable(member);
    if (json_is_string(json)) {
        auto_free char *bytes = json_dup_bytes(json);
        auto_buffer struct buffer text = {0};

        text_append_printable(&text, bytes ?: "");
        json_string_set(json, buffer_text(&text));
    }
}

/* Takes `parameters`. Unlike client_call, it neither waits for a daemon to come back nor waits long for one
 * that hangs. */
static int ask(struct allot_client *client, const char *method, json_t *parameters, json_t **ret_reply,
               struct allot_error *err)
{
    uint64_t deadline_usec = steady_usec() + PATIENCE_SECONDS * USEC_PER_SEC;
    auto_json json_t *call = client_new_call(method, parameters), *message = NULL;

    int r = client_send(client, call, err);
    if (r < 0)
        return r;
    while ((r = stream_receive(&client->stream, &message, err)) == -EAGAIN)
        if (poll(&(struct pollfd){client->stream.fd, POLLIN}, 1, poll_timeout(deadline_usec)) == 0)
            return error_say(err, ETIMEDOUT, "allotd has not answered in %d seconds", PATIENCE_SECONDS);
    if (r < 0)
        return r;
    make_printable(message);
    return client_read_reply(client, message, ret_reply, err);
}

struct id_range {
    uint64_t first, last; /* 0 if it is empty */
};

/* Spans the jobs above `after` that hold a device. */
static struct id_range holders_above(const json_t *devices, uint64_t after)
{
    struct id_range range = {0};

    JSON_FOREACH_AT(device, devices, "devices")
        JSON_FOREACH_AT(job, device, "jobs") {
            uint64_t id = (uint64_t)json_integer_value(job);

            if (id > after)
                range = (struct id_range){range.first ? MIN(range.first, id) : id, MAX(range.last, id)};
        }
    return range;
}

/* Each page starts at a holder, so that the daemon need not go through all the waiting jobs between them. */
static int list_holders(struct allot_client *client, struct snapshot *snapshot, struct allot_error *err)
{
    snapshot->running = json_pack("{s:[]}", "jobs");
    for (struct id_range ids = holders_above(snapshot->devices, 0); ids.first > 0;) {
        auto_json json_t *page = NULL;

        int r = ask(client, "ListJobs",
                    json_pack("{s:{s:I, s:I, s:[s]}}", "filter", "first", (json_int_t)ids.first, "last",
                              (json_int_t)ids.last, "states", "running"),
                    &page, err);
        if (r < 0)
            return r;
        json_array_extend(json_object_get(snapshot->running, "jobs"), json_object_get(page, "jobs"));
        ids = holders_above(snapshot->devices, json_number_at(page, "next") ?: UINT64_MAX);
    }
    return 0;
}

/* An array counts as running from its first task on, though the rest still wait. */
static bool is_waiting(const json_t *job)
{
    return strcmp(json_text_at(job, "state"), "waiting") == 0 ||
           json_number_at(json_object_get(job, "tasks"), "waiting") > 0;
}

static int list_waiting(struct allot_client *client, struct snapshot *snapshot, struct allot_error *err)
{
    json_t *jobs = json_array();
    uint64_t after = 0;

    snapshot->waiting = json_pack("{s:o}", "jobs", jobs);
    do {
        auto_json json_t *page = NULL;

        int r = ask(client, "ListJobs",
                    json_pack("{s:I, s:i}", "after", (json_int_t)after, "limit", 2 * WAITING_JOBS_MAX), &page,
                    err);
        if (r < 0)
            return r;
        JSON_FOREACH_AT(job, page, "jobs")
            if (is_waiting(job) && json_array_size(jobs) < WAITING_JOBS_MAX)
                json_array_append(jobs, job);
        after = json_number_at(page, "next");
    } while (after > 0 && json_array_size(jobs) < WAITING_JOBS_MAX);
    return 0;
}

static int fill_snapshot(struct allot_client *client, enum subject subject, struct snapshot *snapshot,
                         struct allot_error *err)
{
    uint64_t since_usec = usec_between(USEC_PER_SEC * 3600 * subject_hours(subject), date_usec());
    bool is_page = subject_hours(subject) > 0;

    /* Only someone who is watching is worth the plugins' taking their readings again. */
    int r = ask(client, "ListDevices", json_pack("{s:b}", "refresh", is_page), &snapshot->devices, err);
    if (r == 0 && subject != SUBJECT_YARN)
        r = ask(client, "GetMachine", json_object(), &snapshot->machine, err);
    if (r == 0 && subject != SUBJECT_YARN)
        r = ask(client, "ListQueues", json_object(), &snapshot->queues, err);
    if (r == 0 && subject != SUBJECT_METRICS)
        r = list_holders(client, snapshot, err);
    if (r == 0 && is_page)
        r = list_waiting(client, snapshot, err);
    /* The rest is worth showing even while the daemon is catching up on its history. */
    if (r == 0 && is_page &&
        ask(client, "ListRuns",
            json_pack("{s:I, s:i}", "since_usec", (json_int_t)since_usec, "limit", RUNS_MAX), &snapshot->runs,
            err) < 0)
        snapshot->runs = json_pack("{s:s}", "problem", err->message);
    return r;
}

static int take_snapshot(struct source *source, enum subject subject, struct allot_error *err)
{
    int fd = route_connect(&source->route);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return error_say(err, fd, "allotd is not running");
    if (fd < 0)
        return error_set(err, fd, "cannot connect to allotd");

    struct allot_client *client = must_calloc(1, sizeof *client);
    stream_init(&client->stream, fd, REPLY_MAX_BYTES);
    int r = fill_snapshot(client, subject, &source->snapshots[subject], err);
    allot_disconnect(client);
    return r;
}

static void clear_snapshot(struct snapshot *snapshot)
{
    json_t *replies[] = {snapshot->machine, snapshot->queues,  snapshot->devices,
                         snapshot->running, snapshot->waiting, snapshot->runs};

    for (size_t i = 0; i < ELEMENTS(replies); i++)
        json_decref(replies[i]);
    *snapshot = (struct snapshot){0};
}

const struct snapshot *source_look(struct source *source, enum subject subject)
{
    struct snapshot *snapshot = &source->snapshots[subject];

    if (steady_usec() < source->retry_usec)
        return NULL;
    if (steady_usec() < snapshot->expires_usec)
        return snapshot;

    clear_snapshot(snapshot);
    if (take_snapshot(source, subject, &source->outage) < 0) {
        source->retry_usec = steady_usec() + SNAPSHOT_LIFE_USEC;
        return NULL;
    }
    snapshot->expires_usec = steady_usec() + SNAPSHOT_LIFE_USEC;
    return snapshot;
}

void source_done(struct source *source)
{
    for (size_t i = 0; i < SUBJECTS; i++)
        clear_snapshot(&source->snapshots[i]);
    route_close(&source->route);
}

double holder_share(const json_t *device, size_t i)
{
    const json_t *share = json_array_get(json_object_get(device, "shares"), i);

    return share ? json_number_value(share) : 1;
}

json_t *view_user(const json_t *uid)
{
    json_t *name = json_bytes(user_name((uint64_t)json_integer_value(uid)));

    make_printable(name);
    return name;
}
