#include "daemon/callers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lifecycle.h"
#include "daemon/views.h"

#include <inttypes.h>

#define UNSUCCESSFUL_LISTED 20

void callers_reply_when_saved(struct connection *connection, json_t *parameters, uint64_t job_id)
{
    connection->kept = must(parameters);
    connection->job_id = job_id;
    connection_defer(connection, ROLE_SAVE, &connection->daemon->server.awaiting_save);
}

/* Takes `parameters`. */
static void reply_with_job(struct connection *connection, json_t *parameters, bool is_last)
{
    struct allot_error err;
    auto_free char *notice = take_pointer(&connection->notice);
    bool wants_job =
        connection->role == ROLE_SAVE ? connection->job_id != 0 : connection->role != ROLE_SUBMIT;

    int r = wants_job ? view_add_job(connection->daemon, connection->job_id, false, parameters, &err) : 0;
    if (notice)
        json_object_set_new(parameters, "notice", json_bytes(notice));
    if (r < 0) {
        json_decref(parameters);
        connection_fail(connection, r, &err);
    } else {
        (is_last ? connection_reply : connection_reply_more)(connection, parameters);
    }
}

void callers_confirm_changes(struct daemon *daemon, const struct allot_error *failure)
{
    for (struct connection *connection; (connection = daemon->server.awaiting_save);) {
        json_t *parameters = take_pointer(&connection->kept);
        struct allot_error err;

        if (!failure) {
            reply_with_job(connection, parameters, true);
            continue;
        }
        json_decref(parameters);
        connection_fail(connection,
                        error_say(&err, EIO, "%s; the change is under way, but a restart now would forget it",
                                  failure->message),
                        &err);
    }
}

static json_t *describe_grant(const struct daemon *daemon, const struct job *job)
{
    auto_buffer struct buffer paths = {0}, variables = {0};

    launch_node_paths(&daemon->machine, job, &paths);
    launch_variables(daemon, job, &variables);
    return json_pack("{s:o, s:o}", "nodes", json_from_strings(&paths), "environment",
                     json_from_strings(&variables));
}

/* `live` is saved as it stands, or is NULL for a job that is over. */
static void answer_if_due(struct connection *connection, const struct live_job *live)
{
    enum caller_role role = connection->role;

    if (role == ROLE_UPDATE || (live && live->unsaved))
        return;
    if (role == ROLE_SUBMIT) {
        reply_with_job(connection, json_pack("{s:I}", "id", (json_int_t)connection->job_id), true);
    } else if (!live || job_state_is_final(live->job.state) ||
               (role == ROLE_WAIT_FOR_START && (live->phase == PHASE_RUNNING || live->job.tasks.made > 0))) {
        reply_with_job(connection, json_object(), true);
    } else if (role == ROLE_ACQUIRE && live->phase == PHASE_RUNNING) {
        reply_with_job(connection, describe_grant(connection->daemon, &live->job), true);
    } else if (role == ROLE_RUN && !connection->greeted) {
        connection->greeted = true;
        if (live->phase == PHASE_QUEUED || live->programming || connection->notice)
            reply_with_job(connection, json_object(), false);
    }
}

void callers_follow(struct connection *connection, enum caller_role role, uint64_t job_id)
{
    struct live_job *live = jobs_find(connection->daemon, job_id);

    connection->job_id = job_id;
    connection->greeted = false;
    connection->role = role;
    if (live && !live->discarded)
        connection_defer(connection, role, &live->callers);
    if (!connection->waiting_list)
        answer_if_due(connection, NULL);
    else
        answer_if_due(connection, live);
}

static int list_unsuccessful(struct job *job, const struct buffer *argv, void *userdata,
                             struct allot_error *err)
{
    struct job_listing *listing = userdata;

    json_array_append_new(listing->jobs, view_job(listing, job, argv));
    return json_array_size(listing->jobs) == UNSUCCESSFUL_LISTED;
}

/* Each user has a mark: the range of ids that their last WaitAll judged. Without it, one failure would spoil
 * every later verdict; and a call repeated because its reply was lost must judge the same jobs. */
static int judge_batch(struct connection *connection, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_free char *key = must_format("waited-%u", connection->peer.identity.uid);
    auto_free char *mark = store_setting(daemon->store, key);
    char *rest;
    uint64_t judged_after = strtoull(mark ?: "0 0", &rest, 10), judged_last = strtoull(rest, NULL, 10);
    struct job_query query = {SELECT_UNSUCCESSFUL, judged_last, connection->last_id,
                              connection->peer.identity.uid};
    struct batch_tally tally = {0};

    int r = store_tally_batch(daemon->store, query.uid, query.after_id, query.last_id, &tally, err);
    if (r == 0 && tally.total == 0) {
        query.after_id = judged_after;
        query.last_id = judged_last;
        r = store_tally_batch(daemon->store, query.uid, query.after_id, query.last_id, &tally, err);
    }

    auto_json json_t *jobs = json_array();
    if (r == 0 && tally.unsuccessful > 0)
        r = store_visit_jobs(daemon->store, &daemon->machine, query, list_unsuccessful,
                             &(struct job_listing){daemon, jobs}, err);
    if (r < 0)
        return r;

    auto_free char *new_mark = must_format("%" PRIu64 " %" PRIu64, query.after_id, query.last_id);
    /* A job that waits for others has not ended itself, so its owner must still be told of it. */
    if (!jobs_find(daemon, connection->job_id))
        store_set_setting(daemon->store, key, new_mark);
    callers_reply_when_saved(connection,
                             json_pack("{s:I, s:I, s:O}", "total", (json_int_t)tally.total, "unsuccessful",
                                       (json_int_t)tally.unsuccessful, "jobs", jobs),
                             0);
    return 0;
}

static bool is_awaited(const struct connection *connection, const struct job *job)
{
    return job->uid == connection->peer.identity.uid && job->kind != JOB_LEASE && job->kind != JOB_HOLD &&
           !job->array_id && job->id <= connection->last_id && job->id != connection->job_id;
}

static void judge_if_due(struct connection *connection)
{
    struct allot_error err;
    int r = connection->remaining == 0 ? judge_batch(connection, &err) : 0;

    if (r < 0)
        connection_fail(connection, r, &err);
}

void callers_wait_for_all(struct connection *connection, uint64_t except_id)
{
    struct daemon *daemon = connection->daemon;
    const struct live_job *own = jobs_find(daemon, except_id);

    connection->job_id = own && own->job.array_id ? own->job.array_id : except_id;
    connection->last_id = daemon->last_job_id;
    connection->remaining = 0;
    DAEMON_FOREACH_JOB(live, daemon)
        connection->remaining += !live->announced && is_awaited(connection, &live->job);
    connection_defer(connection, ROLE_WAIT_ALL, &daemon->server.awaiting_all);
    judge_if_due(connection);
}

void callers_on_saved(struct live_job *live)
{
    for (struct connection *connection = live->callers, *next; connection; connection = next) {
        next = connection->next_waiting;
        answer_if_due(connection, live);
    }
    if (live->announced || live->unsaved || !job_state_is_final(live->job.state))
        return;

    live->announced = true;
    for (struct connection *connection = live->daemon->server.awaiting_all, *next; connection;
         connection = next) {
        next = connection->next_waiting;
        if (is_awaited(connection, &live->job)) {
            connection->remaining--;
            judge_if_due(connection);
        }
    }
}

void callers_notify(const struct live_job *live, const char *notice)
{
    for (struct connection *connection = live->callers, *next; connection; connection = next) {
        next = connection->next_waiting;
        if (connection->role == ROLE_RUN && connection->greeted) {
            text_assign(&connection->notice, notice);
            reply_with_job(connection, json_object(), false);
        }
    }
}

void callers_refuse(struct live_job *live, const struct allot_error *err)
{
    while (live->callers)
        connection_fail(live->callers, EIO, err);
}

void callers_on_hangup(struct daemon *daemon, enum caller_role role, uint64_t job_id)
{
    struct live_job *live = role == ROLE_RUN || role == ROLE_ACQUIRE ? jobs_find(daemon, job_id) : NULL;

    if (live)
        lifecycle_cancel(live, DEFAULT_GRACE_USEC, REASON_CLIENT_GONE);
}
