#include "daemon/lifecycle.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/linger.h"
#include "base/text.h"
#include "daemon/arrays.h"
#include "daemon/bookings.h"
#include "daemon/confine.h"
#include "daemon/dependencies.h"
#include "daemon/history.h"
#include "daemon/hooks.h"
#include "daemon/instance.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lease.h"
#include "daemon/outsiders.h"
#include "daemon/pools.h"
#include "daemon/preempt.h"
#include "daemon/programming.h"
#include "daemon/queues.h"
#include "daemon/supervise.h"
#include "daemon/views.h"
#include "ledger/ledger.h"
#include "loop/events.h"
#include "model/bitstream.h"
#include "sched/explain.h"

#include <inttypes.h>
#include <sys/param.h>

#define STARTS_PER_TURN 32
#define FAILED_STARTS_MAX 3
#define RECONNECT_GRACE_USEC (5 * USEC_PER_SEC)
#define SHORTAGE_PAUSE_USEC USEC_PER_SEC
#define DISCOVERY_POLL_USEC (50 * USEC_PER_MSEC)

static uint64_t wait_left_usec(const struct job *job)
{
    return job->wait_timeout_usec && !job_has_run_before(job) && !job->tasks.made
               ? usec_between(date_usec(), job->submitted_usec + job->wait_timeout_usec)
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
    explain_prepare(live->daemon->scheduler, date_usec());
    view_wait_reason(live, &reason);
    lifecycle_end(live, ALLOT_TIMEOUT, ALLOT_EXIT_WAIT_TIMEOUT, buffer_text(&reason));
    return 0;
}

static void show_to_scheduler(struct live_job *live)
{
    const struct job *job = &live->job;

    if (job->kind == JOB_ARRAY && (job->cancelling || job->tasks.made == job->tasks.total))
        return;
    if (job->dependencies.size > 0 || job->starts_usec ||
        (job->kind == JOB_ARRAY && !arrays_can_make_task(live)))
        scheduler_block(live->daemon->scheduler, &live->ticket);
    else
        scheduler_enqueue(live->daemon->scheduler, &live->ticket);
}

void lifecycle_enqueue(struct live_job *live)
{
    struct daemon *daemon = live->daemon;

    scheduler_remove(daemon->scheduler, &live->ticket, date_usec());
    live->phase = PHASE_QUEUED;
    live->ticket.absent = job_kind_has_client(live->job.kind) && !job_is_claim(&live->job) && !live->callers;
    if (!pools_enqueue(live))
        show_to_scheduler(live);
    bookings_note(live);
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

/* After a change to the config, only discovery tells which entry a device is of, and so how to clean it up.
 */
static bool awaits_first_discovery(const struct live_job *live)
{
    STRINGS_FOREACH(id, &live->job.held)
        if (!machine_device(&live->daemon->machine, id)->confirmed)
            return inventory_is_discovering(live->daemon);
    return false;
}

void lifecycle_settle(struct live_job *live)
{
    struct daemon *daemon = live->daemon;

    if (live->hooks_running || live->job.state == ALLOT_RUNNING || daemon->stopping)
        return;

    live->phase = PHASE_RELEASING;
    scheduler_mark_leaving(daemon->scheduler, &live->ticket, date_usec());
    launch_unstage(live);
    ledger_begin_release(&daemon->machine, &live->job.held);
    if (!confine_evict(live, on_cgroup_change))
        return;

    if (live->charged)
        ledger_refund(&daemon->machine, &live->job.request);
    live->charged = false;
    daemon->should_schedule = true;

    if (live->job.held.size > 0 && awaits_first_discovery(live)) {
        timer_set(daemon->event, &live->timer, DISCOVERY_POLL_USEC, on_settle_due, live);
    } else if (live->job.held.size > 0) {
        hooks_release(live, &live->job.held);
    } else if (live->job.state == ALLOT_WAITING) {
        confine_remove(live);
        lifecycle_enqueue(live);
    } else {
        scheduler_remove(daemon->scheduler, &live->ticket, date_usec());
        live->phase = PHASE_FINISHED;
        jobs_touch(live);
    }
}

/* Returns whether the job waits again. */
static bool try_again(struct live_job *live, enum allot_state state, int exit_code, const char *reason)
{
    struct job *job = &live->job;
    if (job->state != ALLOT_RUNNING || state == ALLOT_DONE || state == ALLOT_CANCELLED ||
        job->attempts >= job->retries || (job->cancelling && !job->preempted_for))
        return false;

    auto_free char *status = must_format("it exited with %d", exit_code);
    auto_free char *news = must_format("%s; retry %" PRIu64 " of %" PRIu64 " follows", reason ?: status,
                                       ++job->attempts, job->retries);
    logs_append_line(&live->daemon->logs, job->id, news);
    history_note_rerun(live, job_state_name(state), job->ended_usec);
    source_clear(&live->timer);
    text_assign(&job->reason, NULL);
    job->ended_usec = job->preempted_for = 0;
    job->cancelling = live->was_staged = false;
    lifecycle_roll_back(live, NULL);
    return true;
}

void lifecycle_end(struct live_job *live, enum allot_state state, int exit_code, const char *reason)
{
    struct job *job = &live->job;

    if (try_again(live, state, exit_code, reason))
        return;
    /* That is how a hold is meant to end. */
    if (job->kind == JOB_HOLD && job->state == ALLOT_RUNNING && state == ALLOT_TIMEOUT) {
        state = ALLOT_DONE;
        exit_code = 0;
    }
    if (live->phase == PHASE_QUEUED)
        scheduler_remove(live->daemon->scheduler, &live->ticket, date_usec());
    source_clear(&live->timer);
    if (live->process)
        outsiders_note_lease_end(live);
    source_clear(&live->process);
    linger_close_fd(&live->lifeline_fd);
    job->state = state;
    job->exit_code = exit_code;
    job->ended_usec = job->ended_usec ?: date_usec();
    if (reason || state != ALLOT_CANCELLED)
        text_assign(&job->reason, reason);
    jobs_touch(live);
    bookings_note(live);
    dependencies_on_end(live);
    arrays_on_end(live);
    lifecycle_settle(live);
}

void lifecycle_cancel(struct live_job *live, uint64_t grace_usec, const char *reason)
{
    struct job *job = &live->job;

    if (job->state == ALLOT_WAITING && job->kind == JOB_ARRAY) {
        arrays_cancel(live, grace_usec, reason);
    } else if (job->state == ALLOT_WAITING) {
        lifecycle_end(live, ALLOT_CANCELLED, 128 + SIGTERM, reason);
    } else if (job->state == ALLOT_RUNNING) {
        if (!job->cancelling || job->preempted_for)
            text_assign(&job->reason, reason);
        job->preempted_for = 0;
        job->grace_usec = job->cancelling ? MIN(job->grace_usec, grace_usec) : grace_usec;
        job->cancelling = true;
        jobs_touch(live);
        scheduler_mark_leaving(live->daemon->scheduler, &live->ticket, job_stop_by_usec(job, date_usec()));
        /* Not held back until it is saved: the job being cancelled may be what has filled the disk. */
        (job->kind == JOB_LEASE ? lease_stop : supervise_cancel)(live);
    }
}

void lifecycle_roll_back(struct live_job *live, const char *problem)
{
    struct job *job = &live->job;

    job->started_usec = job->passed_job = job->must_end_usec = 0;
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

void lifecycle_stall(struct daemon *daemon, const char *shortage)
{
    log_line("no job can start: %s", shortage);
    text_assign(&daemon->stall, shortage);
    timer_set(daemon->event, &daemon->stall_timer, SHORTAGE_PAUSE_USEC, on_stall_over, daemon);
}

/* These would fail every job in the queue, one after another, for no fault of theirs. */
static bool is_shortage(int error)
{
    return error == -ENOSPC || error == -EDQUOT || error == -EMFILE || error == -ENFILE || error == -ENOMEM ||
           error == -EAGAIN;
}

/* Preparing can take minutes, in which a device may have failed, or a card been reset. */
static bool devices_are_still_ready(const struct live_job *live)
{
    const struct buffer *bitstream = &live->job.request.bitstream;

    STRINGS_FOREACH(id, &live->job.held) {
        const struct device *device = machine_device(&live->daemon->machine, id);

        if (device->health == HEALTH_FAULTY || device->is_fenced ||
            (bitstream->size > 0 && device->takes_bitstreams &&
             !bitstream_is_same(bitstream, &device->bitstream)))
            return false;
    }
    return true;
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
    if (result->problem || !devices_are_still_ready(live)) {
        lifecycle_roll_back(live, result->problem);
        return;
    }

    buffer_assign(&job->devices, result->ids.data, result->ids.size);
    buffer_assign(&job->runtime_env, result->environment.data, result->environment.size);
    buffer_assign(&job->runtime_nodes, result->nodes.data, result->nodes.size);
    int r = job->kind == JOB_LEASE ? 0 : launch_prepare(live, &err);
    if (is_shortage(r))
        lifecycle_stall(daemon, err.message);
    if (r < 0) {
        lifecycle_roll_back(live, is_shortage(r) ? NULL : err.message);
        return;
    }

    programming_note_holder(live, &job->devices);
    live->left_no_trace = false;
    job->state = ALLOT_RUNNING;
    job->started_usec = date_usec();
    job->ready_usec = MAX(job->ready_usec, job->starts_usec);
    bookings_on_start(live);
    live->phase = PHASE_STARTING;
    /* Its time limit runs from now, and only now can it be preempted. */
    queues_count_running(live);
    daemon->should_schedule = true;
    live->amended |= job->passed_job != 0;
    jobs_touch(live);
}

static void on_cards_ready(struct live_job *live, const char *problem, bool may_retry)
{
    auto_buffer struct buffer ids = {0};

    buffer_append(&ids, live->job.held.data, live->job.held.size);
    if (live->job.state != ALLOT_WAITING || live->daemon->stopping)
        lifecycle_settle(live);
    else if (!problem)
        hooks_allocate(live, &ids, &live->job.request.pins, on_devices_prepared, NULL);
    else if (may_retry)
        lifecycle_roll_back(live, NULL);
    else
        lifecycle_end(live, ALLOT_FAILED, ALLOT_EXIT_FAILURE, problem);
}

static void prepare(struct live_job *live, const struct buffer *devices)
{
    source_clear(&live->timer);
    live->phase = PHASE_PREPARING;
    live->left_no_trace = true;
    ledger_take(&live->daemon->machine, &live->job, devices);
    queues_count_running(live);
    programming_begin(live, on_cards_ready);
}

static void grant(struct daemon *daemon, const struct decision *decision)
{
    struct live_job *live = jobs_find(daemon, decision->ticket->job->id);
    if (live->job.kind == JOB_ARRAY && !(live = arrays_make_task(live)))
        return;

    live->job.passed_job = decision->passed_job;
    live->job.must_end_usec = decision->must_end_usec;
    live->charged = true;
    ledger_charge(&daemon->machine, &live->job.request);
    prepare(live, &decision->devices);
}

void lifecycle_schedule(struct daemon *daemon)
{
    for (int decided = 0; decided < STARTS_PER_TURN; decided++) {
        auto_decision struct decision decision = {0};
        bool may_start = !daemon->stall && inventory_is_guarded(daemon) && !lookout_is_awaited(daemon);
        struct live_job *pooled = may_start ? pools_next(daemon) : NULL;

        if (pooled) {
            prepare(pooled, &pooled->job.request.pins);
            continue;
        }
        if (may_start && !bookings_decide(daemon, &decision))
            scheduler_decide(daemon->scheduler, date_usec(), &decision);
        if (decision.kind == DECIDE_NOTHING) {
            daemon->should_schedule = false;
            return;
        }
        (decision.kind == DECIDE_START ? grant : preempt_victims)(daemon, &decision);
    }
}

void lifecycle_on_saved(struct live_job *live)
{
    bool was_amended = live->amended;

    if (live->job.kind == JOB_ARRAY && live->command && live->job.state == ALLOT_WAITING) {
        jobs_drop_command(live);
        lifecycle_enqueue(live);
    }
    programming_on_saved(live);
    /* If that has let it start, the start is not on disk yet. */
    if (live->job.state != ALLOT_RUNNING || live->unsaved)
        return;
    live->amended = false;

    if (live->job.kind == JOB_LEASE) {
        if (was_amended && live->job.cancelling) {
            lease_stop(live);
            return;
        }
        live->phase = PHASE_RUNNING;
        lease_apply_time_limit(live);
        return;
    }
    if (was_amended) {
        confine_refresh_filter(live);
        supervise_send_time_limit(live);
        supervise_cancel(live);
    }
    if (live->phase == PHASE_STARTING && supervise_go(live))
        live->phase = PHASE_RUNNING;
}
