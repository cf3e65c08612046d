#include "daemon/bookings.h"

#include "base/clock.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "loop/events.h"
#include "sched/admission.h"

#include <inttypes.h>
#include <sys/param.h>

/* Timers do not follow the date when it is set, or run while the machine sleeps. */
#define RECHECK_USEC (60 * USEC_PER_SEC)

#define FOREACH_BOOKING(live, daemon) VECTOR_FOREACH(struct live_job *, live, &(daemon)->bookings)

static uint64_t end_of(const struct job *job)
{
    return job->starts_usec + job->time_limit_usec;
}

/* Every device that a queue has booked, for whatever time, is closed to long jobs now. So together they must
 * fit its guarantee, and those of one user that user's limit. */
static int check_with_others(struct daemon *daemon, const struct job *job, bool only_own,
                             struct allot_error *err)
{
    const struct machine *machine = &daemon->machine;
    auto_request struct request all = {0};

    request_copy(&all, &job->request);
    buffer_clear(&all.conditions);
    FOREACH_BOOKING(other, daemon)
        STRINGS_FOREACH(id, &(*other)->job.request.pins) {
            const struct device *device = machine_device(machine, id);
            if (!device || strcmp((*other)->job.queue, job->queue) != 0 || strings_contain(&all.pins, id) ||
                (only_own && (*other)->job.uid != job->uid))
                continue;

            strings_add(&all.pins, id);
            request_set_amount(&all, device->resource,
                               request_amount(&all, device->resource) +
                                   machine_amount_of(machine, device, WHOLE_DEVICE));
        }

    struct job together = *job;
    together.request = all;
    int r = only_own ? admission_check_job(daemon->scheduler, &together, err)
                     : admission_check_queue(daemon->scheduler, &together, err);
    return r < 0 ? error_wrap(err, r, "with %s other bookings", only_own ? "your" : "the queue's") : 0;
}

int bookings_admit(struct daemon *daemon, struct job *job, struct allot_error *err)
{
    uint64_t now_usec = date_usec(), ahead_usec = admission_rules(daemon->scheduler, job)->book_ahead_usec;
    auto_buffer struct buffer devices = {0};

    if (job->starts_usec <= now_usec)
        return error_say(err, EINVAL, "%s has passed", format_date(job->starts_usec).text);
    if (ahead_usec == 0)
        return error_say(err, EPERM, "queue %s takes no bookings", job->queue);
    if (job->starts_usec > now_usec + ahead_usec)
        return error_say(err, ERANGE, "queue %s takes bookings up to %s ahead", job->queue,
                         format_duration(ahead_usec).text);

    int r = scheduler_plan_booking(daemon->scheduler, job, now_usec, &devices, err);
    if (r < 0)
        return r;
    if (devices.size == 0)
        return error_say(err, EINVAL, "a booking is for devices; add -g 1");
    buffer_assign(&job->request.pins, devices.data, devices.size);
    r = check_with_others(daemon, job, false, err);
    return r < 0 ? r : check_with_others(daemon, job, true, err);
}

void bookings_refresh(struct daemon *daemon)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        buffer_clear(&device->bookings);
    FOREACH_BOOKING(live, daemon) {
        const struct job *job = &(*live)->job;

        STRINGS_FOREACH(id, &job->request.pins) {
            struct device *device = machine_device(&daemon->machine, id);

            if (device)
                buffer_append(&device->bookings,
                              &(struct booking){job->id, job->uid, job->starts_usec, end_of(job)},
                              sizeof(struct booking));
        }
    }
    daemon->should_schedule = true;
}

void bookings_note(struct live_job *live)
{
    struct daemon *daemon = live->daemon;
    struct buffer waiting = {0};
    if (!live->job.starts_usec)
        return;

    FOREACH_BOOKING(other, daemon)
        if (*other != live)
            buffer_append(&waiting, other, sizeof(struct live_job *));
    if (live->job.state == ALLOT_WAITING)
        buffer_append(&waiting, &live, sizeof(struct live_job *));
    buffer_clear(&daemon->bookings);
    daemon->bookings = waiting;
    bookings_refresh(daemon);
}

static int on_booking_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    ((struct daemon *)userdata)->should_schedule = true;
    return 0;
}

bool bookings_decide(struct daemon *daemon, struct decision *decision)
{
    uint64_t now_usec = date_usec(), next_usec = now_usec + RECHECK_USEC;

    FOREACH_BOOKING(item, daemon) {
        struct live_job *live = *item;
        struct job *job = &live->job;
        if (live->phase != PHASE_QUEUED)
            continue;

        if (now_usec >= end_of(job)) {
            lifecycle_end(live, ALLOT_TIMEOUT, ALLOT_EXIT_WAIT_TIMEOUT,
                          "its time passed before its devices were free");
            return bookings_decide(daemon, decision);
        }
        if (now_usec >= job->starts_usec && !jobs_awaited_pin(live)) {
            *decision = (struct decision){DECIDE_START, &live->ticket};
            buffer_append(&decision->devices, job->request.pins.data, job->request.pins.size);
            return true;
        }
        next_usec = MIN(next_usec, now_usec < job->starts_usec ? job->starts_usec : end_of(job));
    }
    if (daemon->bookings.size > 0)
        timer_set(daemon->event, &daemon->booking_timer, next_usec - now_usec, on_booking_due, daemon);
    return false;
}

void bookings_on_start(struct live_job *live)
{
    struct job *job = &live->job;
    if (!job->starts_usec)
        return;

    job->time_limit_usec = MAX(usec_between(job->started_usec, end_of(job)), 1);
    job->starts_usec = job->started_usec;
    live->amended = true;
    bookings_note(live);
}

int bookings_check_extension(const struct live_job *live, uint64_t time_limit_usec, struct allot_error *err)
{
    const struct job *job = &live->job;

    STRINGS_FOREACH(id, &job->held) {
        const struct device *device = machine_device(&live->daemon->machine, id);

        VECTOR_FOREACH(const struct booking, booking, &device->bookings)
            if (!time_limit_usec || job->started_usec + time_limit_usec > booking->starts_usec)
                return error_say(err, EBUSY,
                                 "%s is booked by job %" PRIu64 " from %s, so the limit can be at most %s",
                                 device->name, booking->job_id, format_date(booking->starts_usec).text,
                                 format_duration(usec_between(job->started_usec, booking->starts_usec)).text);
    }
    return 0;
}

void bookings_explain(const struct live_job *live, struct buffer *text)
{
    const char *id = date_usec() < live->job.starts_usec ? NULL : jobs_awaited_pin(live);
    const struct device *device = id ? machine_device(&live->daemon->machine, id) : NULL;

    buffer_printf(text, "booked for %s", format_date(live->job.starts_usec).text);
    if (id)
        buffer_printf(text, ", but %s is %s", device ? device->name : id,
                      device ? device_state_name(device) : "gone");
}
