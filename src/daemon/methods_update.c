/* Changing a job that is waiting or running. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/bookings.h"
#include "daemon/callers.h"
#include "daemon/confine.h"
#include "daemon/history.h"
#include "daemon/hooks.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lifecycle.h"
#include "daemon/methods.h"
#include "daemon/pools.h"
#include "daemon/programming.h"
#include "daemon/queues.h"
#include "ledger/ledger.h"
#include "loop/events.h"
#include "sched/admission.h"
#include "sched/explain.h"

#include <inttypes.h>

/* A running job's change, while the plugins prepare any new devices. */
struct change {
    struct request request;
    struct request extra; /* what it needs on top of what the job has; already in the ledger */
    uint64_t time_limit_usec;
    int priority;
};

static void change_free(struct change **change)
{
    if (!*change)
        return;
    request_done(&(*change)->request);
    request_done(&(*change)->extra);
    free(*change);
}

/* A waiting job may have its cgroup already. */
static int set_limits(const struct live_job *live, const struct change *change, struct allot_error *err)
{
    const struct tree *tree = &live->daemon->tree;
    struct allot_error unused;

    int r = job_cgroup_set_limits(tree, live->job.id, confine_limits(&change->request), err);
    if (r < 0)
        job_cgroup_set_limits(tree, live->job.id, confine_limits(&live->job.request), &unused);
    return r;
}

static void adopt_change(struct live_job *live, const struct change *change)
{
    /* A filter opens to new devices only when the grant is on disk. */
    live->amended = true;
    request_copy(&live->job.request, &change->request);
    live->job.priority = change->priority;
    if (change->time_limit_usec != UNSET)
        live->job.time_limit_usec = change->time_limit_usec;
    jobs_touch(live);
}

static int apply_to_running(struct live_job *live, const struct change *change,
                            const struct hook_result *result, struct allot_error *err)
{
    struct daemon *daemon = live->daemon;
    struct job *job = &live->job;

    if (job->state != ALLOT_RUNNING)
        return error_say(err, EINVAL, "job %" PRIu64 " has ended", job->id);
    if (result->problem)
        return error_say(err, EIO, "%s", result->problem);

    int r = set_limits(live, change, err);
    if (r < 0)
        return r;

    ledger_refund(&daemon->machine, &job->request);
    adopt_change(live, change);
    ledger_charge(&daemon->machine, &job->request);
    programming_note_holder(live, &result->ids);
    buffer_append(&job->devices, result->ids.data, result->ids.size);
    buffer_append(&job->runtime_nodes, result->nodes.data, result->nodes.size);

    /* For `allot exec`. Of two settings of a variable, the first counts. */
    auto_buffer struct buffer variables = {0};
    buffer_append(&variables, result->environment.data, result->environment.size);
    buffer_append(&variables, job->runtime_env.data, job->runtime_env.size);
    buffer_assign(&job->runtime_env, variables.data, variables.size);
    history_note_growth(live, &change->extra);
    return 0;
}

static void on_extra_prepared(struct live_job *live, const struct hook_result *result, void *userdata)
{
    __attribute__((cleanup(change_free))) struct change *change = userdata;
    struct allot_error err;

    if (live->daemon->stopping)
        return;
    ledger_refund(&live->daemon->machine, &change->extra);
    live->daemon->should_schedule = true;

    int r = apply_to_running(live, change, result, &err);
    queues_count_running(live);
    for (struct connection *connection = live->callers, *next; connection; connection = next) {
        next = connection->next_waiting;
        if (connection->role == ROLE_UPDATE && r < 0)
            connection_fail(connection, r, &err);
        else if (connection->role == ROLE_UPDATE)
            callers_reply_when_saved(connection, json_object(), live->job.id);
    }
    if (r < 0)
        hooks_release(live, &result->ids);
}

static int find_extra(const struct live_job *live, struct change *change, struct allot_error *err)
{
    const struct machine *machine = &live->daemon->machine;

    for (size_t i = 0; i < machine->n_resources; i++) {
        uint64_t has = request_amount(&live->job.request, i), wants = request_amount(&change->request, i);

        if (wants != has && has % machine->resources[i].unit != 0)
            return error_say(err, EINVAL, "job %" PRIu64 " is running on part of a GPU, which cannot change",
                             live->job.id);
        if (wants < has && machine->resources[i].of_devices)
            return error_say(err, EINVAL, "job %" PRIu64 " is running, so it cannot give up a %s",
                             live->job.id, machine->resources[i].name);
        if (wants > has)
            request_set_amount(&change->extra, i, wants - has);
    }
    MACHINE_FOREACH_DEVICE(device, machine)
        if (device->takes_bitstreams && live->job.request.bitstream.size > 0 &&
            request_amount(&change->extra, device->resource) > 0)
            return error_say(err, EINVAL,
                             "job %" PRIu64 " is running with a bitstream, so it cannot gain a card",
                             live->job.id);
    buffer_assign(&change->extra.conditions, change->request.conditions.data,
                  change->request.conditions.size);
    STRINGS_FOREACH(id, &change->request.pins)
        if (!strings_contain(&live->job.devices, id))
            strings_add(&change->extra.pins, id);
    return 0;
}

/* Takes `*change` if it returns 0. It never waits: two growing jobs could wait for each other for ever. */
static int change_running(struct connection *connection, struct live_job *live, struct change **change,
                          struct allot_error *err)
{
    struct daemon *daemon = live->daemon;
    auto_buffer struct buffer devices = {0}, why_not = {0}, pins = {0};
    const struct request *extra = &(*change)->extra;

    int r = find_extra(live, *change, err);
    if (r < 0)
        return r;

    /* Which booked devices it may have goes by the limit that it is about to have. */
    uint64_t old_limit_usec = live->job.time_limit_usec;
    if ((*change)->time_limit_usec != UNSET)
        live->job.time_limit_usec = (*change)->time_limit_usec;
    bool can_grow = explain_growth(daemon->scheduler, &live->ticket, extra, date_usec(), &devices, &why_not);
    live->job.time_limit_usec = old_limit_usec;
    if (!can_grow)
        return error_say(err, EBUSY, "job %" PRIu64 " cannot grow now; the addition: %s", live->job.id,
                         buffer_text(&why_not));

    /* Until it is known whether the change holds, its queue is charged for the old and the new. */
    auto_request struct request both = {0};
    request_copy(&both, &live->job.request);
    VECTOR_FOREACH(const struct demand, more, &extra->demands)
        request_set_amount(&both, more->resource, request_amount(&both, more->resource) + more->amount);
    scheduler_start(daemon->scheduler, &live->ticket, &both, date_usec());

    ledger_charge(&daemon->machine, extra);
    ledger_take(&daemon->machine, &live->job, &devices);
    buffer_append(&pins, extra->pins.data, extra->pins.size);
    connection_defer(connection, ROLE_UPDATE, &live->callers);
    hooks_allocate(live, &devices, &pins, on_extra_prepared, take_pointer(change));
    return 0;
}

static int describe_change(const struct live_job *live, json_t *resources, const struct buffer *devices,
                           struct change *change, struct allot_error *err)
{
    struct request *request = &change->request;

    request_copy(request, &live->job.request);
    if (!resources && devices->size == 0)
        return 0;

    /* What a running job has counts as named, so that naming more adds to it. A waiting job's
     * are replaced. */
    if (live->job.state == ALLOT_RUNNING)
        buffer_assign(&request->pins, live->job.devices.data, devices->size ? live->job.devices.size : 0);
    else if (devices->size > 0)
        buffer_clear(&request->pins);
    return parameters_amend_request(&live->daemon->machine, resources, devices, request, err);
}

/* Only what is being changed is judged, since a reload may have tightened the rest. */
static int admit_change(struct live_job *live, struct change *change, bool changes_request,
                        struct allot_error *err)
{
    struct job *job = &live->job, changed = *job;
    const struct live_job *passed = jobs_find(live->daemon, job->passed_job);

    changed.request = changes_request ? change->request : (struct request){0};
    changed.time_limit_usec = change->time_limit_usec == UNSET ? 1 : change->time_limit_usec;
    int r = admission_check_job(live->daemon->scheduler, &changed, err);
    if (r < 0 || change->time_limit_usec == UNSET)
        return r;

    change->time_limit_usec = changed.time_limit_usec;
    if ((r = bookings_check_extension(live, change->time_limit_usec, err)) < 0)
        return r;
    if (!passed || passed->job.state != ALLOT_WAITING)
        job->passed_job = 0;
    else if (!changed.time_limit_usec || job->started_usec + changed.time_limit_usec > job->must_end_usec)
        return error_say(err, EBUSY,
                         "job %" PRIu64 " started ahead of job %" PRIu64
                         " because it would end in time; while that waits, its limit can be at most %s",
                         job->id, job->passed_job,
                         format_duration(usec_between(job->started_usec, job->must_end_usec)).text);
    return 0;
}

int method_update(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    __attribute__((cleanup(change_free))) struct change *change = must_calloc(1, sizeof *change);
    auto_buffer struct buffer devices = {0};
    auto_job struct job saved = {0};
    json_t *resources = NULL;
    uint64_t id;

    change->time_limit_usec = UNSET;
    change->priority = INT_MIN;
    int r = parameters_read(
        parameters,
        (struct parameter[]){{"id", PARAMETER_NUMBER, &id, true},
                             {"resources", PARAMETER_OBJECT, &resources},
                             {"devices", PARAMETER_STRINGS, &devices},
                             {"time_limit_usec", PARAMETER_DURATION, &change->time_limit_usec},
                             {"priority", PARAMETER_PRIORITY, &change->priority},
                             {0}},
        err);
    if (r == 0)
        r = methods_load_own_job(connection, id, RIGHT_TO_MANAGE, "update it", &saved, err);
    if (r < 0)
        return r;

    struct live_job *live = jobs_find(connection->daemon, id);
    if (!live || job_state_is_final(live->job.state) || live->job.cancelling)
        return error_say(err, EINVAL, "job %" PRIu64 " has ended or is being cancelled", id);
    if (live->job.pool)
        return error_say(err, EINVAL, "job %" PRIu64 " is of pool %s, whose jobs cannot be changed", id,
                         live->job.pool);
    if (live->job.starts_usec && live->job.state == ALLOT_WAITING)
        return error_say(err, EINVAL,
                         "job %" PRIu64 " is a booking that has not begun; cancel it and book again", id);
    if (live->job.kind == JOB_HOLD && change->time_limit_usec == 0)
        return error_say(err, EINVAL, "job %" PRIu64 " is a hold, which always has a time limit", id);
    if (live->hooks_running || (live->phase != PHASE_QUEUED && live->phase != PHASE_RUNNING))
        return METHOD_LATER;

    /* For the same reason as below, a job that has just been told to go must first have its process. */
    if (resources && live->phase == PHASE_RUNNING && live->has_cgroup &&
        !job_cgroup_is_populated(&live->daemon->tree, id)) {
        timer_set(live->daemon->event, &live->daemon->retry_timer, 10 * USEC_PER_MSEC, timer_only_wakes,
                  NULL);
        return METHOD_LATER;
    }

    if (change->priority == INT_MIN)
        change->priority = live->job.priority;
    r = pools_check_pins(live->daemon, NULL, &devices, err);
    if (r == 0)
        r = describe_change(live, resources, &devices, change, err);
    if (r == 0)
        r = admit_change(live, change, resources || devices.size > 0, err);
    if (r < 0)
        return r;
    if (live->phase == PHASE_RUNNING)
        return change_running(connection, live, &change, err);

    /* A process that is not born yet would miss a new v1 cgroup, so it is made again at the start. */
    if (resources)
        launch_unstage(live);
    r = set_limits(live, change, err);
    if (r < 0)
        return r;
    scheduler_remove(live->daemon->scheduler, &live->ticket, date_usec());
    adopt_change(live, change);
    lifecycle_enqueue(live);
    callers_reply_when_saved(connection, json_object(), id);
    return 0;
}
