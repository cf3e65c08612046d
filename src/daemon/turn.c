/* One turn: handle the events that are ready, schedule, commit once, and then act on what was committed. */
#include "daemon/turn.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/callers.h"
#include "daemon/confine.h"
#include "daemon/dates.h"
#include "daemon/dependencies.h"
#include "daemon/history.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lifecycle.h"
#include "daemon/logins.h"
#include "daemon/queues.h"
#include "daemon/retention.h"
#include "daemon/room.h"
#include "daemon/server.h"
#include "daemon/shims.h"
#include "daemon/watchers.h"
#include "loop/events.h"

#define EVENTS_PER_TURN 256
#define SAVE_RETRY_USEC (500 * USEC_PER_MSEC)

static bool has_unsaved(const struct daemon *daemon)
{
    return daemon->unsaved || daemon->devices_unsaved || daemon->server.awaiting_save ||
           daemon->shims.finished;
}

static int commit(struct daemon *daemon, struct allot_error *err)
{
    /* A job's end and what follows from it are saved together. */
    dependencies_settle(daemon);
    if (daemon->devices_unsaved)
        store_save_devices(daemon->store, &daemon->machine);

    for (const struct live_job *live = daemon->unsaved; live; live = live->next_unsaved) {
        bool active = live->phase != PHASE_FINISHED;

        if (live->discarded)
            continue;
        queues_save_usage(live);
        if (live->command && live->repeats_id)
            store_mark_retried(daemon->store, live->repeats_id, live->job.id);
        if (live->command) {
            room_charge(live);
            store_insert_job(daemon->store, &daemon->machine, &live->job, live->command, active);
        } else {
            store_update_job(daemon->store, &daemon->machine, &live->job, active);
        }
    }
    dates_write(daemon);
    history_write(daemon);
    return store_commit(daemon->store, err);
}

static void act_on_saved(struct daemon *daemon)
{
    auto_buffer struct buffer saved = {0};
    bool has_lease = false;

    daemon->devices_unsaved = daemon->boot_date_unsaved = false;
    history_on_saved(daemon);
    for (struct live_job *live = take_pointer(&daemon->unsaved); live; live = live->next_unsaved) {
        live->unsaved = false;
        has_lease |= live->job.kind == JOB_LEASE;
        buffer_append(&saved, &live, sizeof(struct live_job *));
    }
    if (has_lease)
        logins_refresh(daemon);

    /* Starts come first, since a device is idle until then. */
    VECTOR_FOREACH(struct live_job *, live, &saved)
        lifecycle_on_saved(*live);
    callers_confirm_changes(daemon, NULL);
    VECTOR_FOREACH(struct live_job *, live, &saved) {
        /* Not sooner: it is slow, and until the end is saved it holds the evidence of a kill for memory. */
        if (job_state_is_final((*live)->job.state) && !(*live)->unsaved)
            confine_remove(*live);
        jobs_drop_command(*live);
        callers_on_saved(*live);
        watchers_on_job_saved(*live);
        if ((*live)->phase == PHASE_FINISHED && !(*live)->unsaved) {
            history_note_finished(*live);
            jobs_forget(*live);
        }
    }
    shims_on_saved(daemon);
}

/* Returns whether there were any. */
static bool refuse_submissions(struct daemon *daemon, const struct allot_error *err)
{
    bool any = false;

    for (struct live_job *live = daemon->unsaved; live; live = live->next_unsaved)
        if (live->command && !live->discarded && !live->job.array_id) {
            live->discarded = any = true;
            callers_refuse(live, err);
            lifecycle_cancel(live, 0, err->message);
        }
    return any;
}

/* What cannot be saved stays unsaved in memory and is tried again, except new jobs, which are
 * refused whole. */
static void save(struct daemon *daemon)
{
    struct allot_error err;
    int r = commit(daemon, &err);

    /* The failure itself may have made room in the log. */
    if (r < 0 && (refuse_submissions(daemon, &err) || !daemon->store_failing))
        r = commit(daemon, &err);
    if ((r < 0) != daemon->store_failing)
        log_line("%s", r < 0 ? err.message : "the store can be written again");
    daemon->store_failing = r < 0;

    if (r < 0) {
        callers_confirm_changes(daemon, &err);
        timer_set(daemon->event, &daemon->save_timer, SAVE_RETRY_USEC, timer_only_wakes, NULL);
    } else {
        act_on_saved(daemon);
    }
}

static void finish_turn(struct daemon *daemon)
{
    dependencies_settle(daemon);
    if (daemon->should_schedule)
        lifecycle_schedule(daemon);
    if (has_unsaved(daemon))
        save(daemon);
    room_replenish(daemon);
    server_end_turn(daemon);
    if (!has_unsaved(daemon))
        watchers_end_turn(daemon);
    if (!daemon->should_schedule && !has_unsaved(daemon)) {
        history_work(daemon);
        retention_work(daemon);
        launch_stage_next(daemon);
    }
}

/* As sd_event_run, but a clock that was set during the wait is noticed before any handler reads it. */
static int handle_first_event(struct daemon *daemon, uint64_t timeout_usec)
{
    int r = sd_event_prepare(daemon->event);
    if (r == 0)
        r = sd_event_wait(daemon->event, timeout_usec);
    if (r >= 0)
        dates_follow_clock(daemon);
    return r > 0 ? sd_event_dispatch(daemon->event) : r;
}

int turn_loop(struct daemon *daemon, struct allot_error *err)
{
    bool has_served = false;

    room_replenish(daemon);
    while (!daemon->stopping) {
        bool has_work =
            has_served || daemon->should_schedule || (has_unsaved(daemon) && !daemon->store_failing);
        int r = handle_first_event(daemon, has_work || daemon->server.busy_users ? 0 : UINT64_MAX);
        has_work |= r > 0;

        /* Whatever else is ready shares the commit. */
        for (int handled = 1; r > 0 && handled < EVENTS_PER_TURN && !daemon->stopping; handled++)
            r = sd_event_run(daemon->event, 0);
        if (r < 0)
            return error_set(err, r, "the event loop failed");
        if (has_work && !daemon->stopping)
            finish_turn(daemon);
        /* Last, so that no reply or start of this turn waits for a costly call. */
        has_served = !daemon->stopping && server_serve_line(daemon);
    }
    *err = daemon->fatal;
    return err->message[0] ? -EINVAL : 0;
}
