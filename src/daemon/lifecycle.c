#include "daemon/lifecycle.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/confine.h"
#include "daemon/events.h"
#include "daemon/hooks.h"
#include "daemon/instance.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lease.h"
#include "daemon/supervise.h"
#include "daemon/views.h"
#include "ledger/ledger.h"

#include <sys/param.h>

#define STARTS_PER_TURN 32
#define FAILED_STARTS_MAX 3
#define RECONNECT_GRACE_USEC (5 * USEC_PER_SEC)
#define SHORTAGE_PAUSE_USEC USEC_PER_SEC

static uint64_t wait_left_usec(const struct job *job)
{
    return job->wait_timeout_usec ? usec_between(date_usec(), job->submitted_usec + job->wait_timeout_usec)
                                  : USEC_NEVER;
}

static int on_waited_too_long(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct live_job *live = userdata;
    auto_buffer struct buffer reason = {0};

    if (live->ticket.absent && wait_left_usec(&live->job) > 0) {
        lifecycle_cancel(live, 0, "its client did not come back after the daemon restarted");
        return 0;
    }
    buffer_printf(&reason, "it did not start within %s: ", format_duration(live->job.wait_timeout_usec).text);
    view_wait_reason(live, &reason);
    lifecycle_end(live, ALLOT_TIMEOUT, ALLOT_EXIT_WAIT_TIMEOUT, buffer_text(&reason));
    return 0;
}

void lifecycle_enqueue(struct live_job *live)
{
    struct daemon *daemon = live->daemon;

    queue_remove(&daemon->queue, &live->ticket);
    live->phase = PHASE_QUEUED;
    live->ticket.absent = live->job.kind != JOB_BATCH && !live->callers;
    queue_add(&daemon->queue, &daemon->machine, &live->ticket);
    daemon->should_schedule = true;

    /* Never at once, so that even the shortest timeout lets a job start on devices that are free. */
    uint64_t patience_usec =
        MIN(wait_left_usec(&live->job), live->ticket.absent ? RECONNECT_GRACE_USEC : USEC_NEVER);
    source_clear(&live->timer);
    if (patience_usec != USEC_NEVER)
        timer_set(daemon->event, &live->timer, MAX(patience_usec, 10 * USEC_PER_MSEC), on_waited_too_long,
                  live);
}

static int on_cgroup_change(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    lifecycle_settle(userdata);
    return 0;
}

static int on_settle_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    lifecycle_settle(userdata);
    return 0;
}

void lifecycle_settle_later(struct live_job *live)
{
    timer_set(live->daemon->event, &live->timer, SHORTAGE_PAUSE_USEC, on_settle_due, live);
}

void lifecycle_settle(struct live_job *live)
{
    struct daemon *daemon = live->daemon;

    if (live->hooks_running || live->job.state == ALLOT_RUNNING || daemon->stopping)
        return;

    live->phase = PHASE_RELEASING;
    launch_unstage(live);
    ledger_begin_release(&daemon->machine, &live->job.held);
    if (!confine_evict(live, on_cgroup_change))
        return;

    if (live->charged)
        ledger_refund(&daemon->machine, &live->job.request);
    live->charged = false;
    daemon->should_schedule = true;

    if (live->job.held.size > 0) {
        hooks_release(live, &live->job.held);
    } else if (live->job.state == ALLOT_WAITING) {
        confine_remove(live);
        lifecycle_enqueue(live);
    } else {
        live->phase = PHASE_FINISHED;
        jobs_touch(live);
    }
}

void lifecycle_end(struct live_job *live, enum allot_state state, int exit_code, const char *reason)
{
    struct job *job = &live->job;

    queue_remove(&live->daemon->queue, &live->ticket);
    source_clear(&live->timer);
    source_clear(&live->process);
    close_fd(&live->lifeline_fd);
    job->state = state;
    job->exit_code = exit_code;
    job->ended_usec = job->ended_usec ?: date_usec();
    if (reason || state != ALLOT_CANCELLED)
        text_assign(&job->reason, reason);
    jobs_touch(live);
    lifecycle_settle(live);
}

void lifecycle_cancel(struct live_job *live, uint64_t grace_usec, const char *reason)
{
    struct job *job = &live->job;

    if (job->state == ALLOT_WAITING) {
        lifecycle_end(live, ALLOT_CANCELLED, 128 + SIGTERM, reason);
    } else if (job->state == ALLOT_RUNNING) {
        if (job->cancelling && grace_usec >= job->grace_usec)
            return;
        if (!job->cancelling)
            text_assign(&job->reason, reason);
        job->cancelling = true;
        job->grace_usec = grace_usec;
        jobs_touch(live);
        /* Not held back until it is saved: the job being cancelled may be what has filled the disk. */
        (job->kind == JOB_LEASE ? lease_stop : supervise_cancel)(live);
    }
}

void lifecycle_roll_back(struct live_job *live, const char *problem)
{
    struct job *job = &live->job;

    job->started_usec = 0;
    buffer_clear(&job->devices);
    if (job->kind != JOB_LEASE)
        text_assign(&job->witness, NULL);

    if (job->cancelling) {
        lifecycle_end(live, ALLOT_CANCELLED, 128 + SIGTERM, NULL);
    } else if (problem && ++live->failed_starts >= FAILED_STARTS_MAX) {
        lifecycle_end(live, ALLOT_FAILED, ALLOT_EXIT_FAILURE, problem);
    } else {
        job->state = ALLOT_WAITING;
        jobs_touch(live);
        lifecycle_settle(live);
    }
}

static int on_stall_over(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct daemon *daemon = userdata;

    instance_repair(daemon);
    text_assign(&daemon->stall, NULL);
    daemon->should_schedule = true;
    return 0;
}

/* These would fail every job in the queue, one after another, for no fault of theirs. */
static bool is_shortage(int error)
{
    return error == -ENOSPC || error == -EDQUOT || error == -EMFILE || error == -ENFILE || error == -ENOMEM ||
           error == -EAGAIN;
}

static void on_devices_prepared(struct live_job *live, const struct hook_result *result, void *userdata)
{
    struct daemon *daemon = live->daemon;
    struct job *job = &live->job;
    struct allot_error err;

    if (job->state != ALLOT_WAITING || daemon->stopping) {
        lifecycle_settle(live);
        return;
    }
    if (result->problem) {
        lifecycle_roll_back(live, result->problem);
        return;
    }

    buffer_assign(&job->devices, result->ids.data, result->ids.size);
    buffer_assign(&job->runtime_env, result->environment.data, result->environment.size);
    buffer_assign(&job->runtime_nodes, result->nodes.data, result->nodes.size);
    int r = job->kind == JOB_LEASE ? 0 : launch_prepare(live, &err);
    if (is_shortage(r)) {
        log_line("no job can start: %s", err.message);
        text_assign(&daemon->stall, err.message);
        timer_set(daemon->event, &daemon->stall_timer, SHORTAGE_PAUSE_USEC, on_stall_over, daemon);
    }
    if (r < 0) {
        lifecycle_roll_back(live, is_shortage(r) ? NULL : err.message);
        return;
    }

    job->state = ALLOT_RUNNING;
    job->started_usec = date_usec();
    live->phase = PHASE_STARTING;
    jobs_touch(live);
}

void lifecycle_schedule(struct daemon *daemon)
{
    for (int started = 0; started < STARTS_PER_TURN; started++) {
        auto_buffer struct buffer devices = {0};
        const struct ticket *ticket = daemon->stall || !inventory_is_guarded(daemon)
                                          ? NULL
                                          : queue_next(&daemon->queue, &daemon->machine, &devices);
        if (!ticket) {
            daemon->should_schedule = false;
            return;
        }

        struct live_job *live = jobs_find(daemon, ticket->job->id);
        queue_remove(&daemon->queue, &live->ticket);
        source_clear(&live->timer);
        live->phase = PHASE_PREPARING;
        live->charged = true;
        ledger_charge(&daemon->machine, &live->job.request);
        ledger_take(&daemon->machine, &live->job, &devices);
        hooks_allocate(live, &devices, &live->job.request.pins, on_devices_prepared, NULL);
    }
}

void lifecycle_on_saved(struct live_job *live)
{
    if (live->job.state != ALLOT_RUNNING)
        return;

    if (live->job.kind == JOB_LEASE) {
        live->phase = PHASE_RUNNING;
        lease_apply_time_limit(live);
        return;
    }
    if (live->amended) {
        live->amended = false;
        confine_refresh_filter(live);
        supervise_send_time_limit(live);
    }
    if (live->phase == PHASE_STARTING && supervise_go(live))
        live->phase = PHASE_RUNNING;
}
