/* Devices that are promised for a set time. Until then they take only jobs that will have ended. */
#include "sched/state.h"

#include <inttypes.h>

const struct booking *bookings_in_the_way(const struct scheduler *scheduler, const struct job *job,
                                          const struct device *device)
{
    VECTOR_FOREACH(const struct booking, booking, &device->bookings)
        if (!job->time_limit_usec ||
            scheduler->now_usec + job->time_limit_usec + DEFAULT_GRACE_USEC > booking->starts_usec)
            return booking;
    return NULL;
}

/* Appends what is in the way, if anything is. */
static bool collides(const struct scheduler *scheduler, const struct job *job, const struct device *device,
                     struct buffer *text)
{
    VECTOR_FOREACH(const struct booking, other, &device->bookings)
        if (other->starts_usec < job->starts_usec + job->time_limit_usec &&
            job->starts_usec < other->ends_usec) {
            booking_describe(device, other, text);
            return true;
        }
    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        const struct ticket *holder = running_ticket(scheduler, holding->job_id);

        if (holder && holder->ends_usec > job->starts_usec) {
            buffer_printf(text, "%s is held by job %" PRIu64 "%s%s", device->name, holding->job_id,
                          holder->ends_usec == USEC_NEVER ? ", which has no time limit" : " until ",
                          holder->ends_usec == USEC_NEVER ? "" : format_date(holder->ends_usec).text);
            return true;
        }
    }
    return false;
}

enum availability bookings_availability(const struct scheduler *scheduler, const struct job *job,
                                        const struct device *device)
{
    auto_buffer struct buffer unused = {0};

    return collides(scheduler, job, device, &unused) ? DEVICE_HELD : DEVICE_AVAILABLE;
}

static void name_obstacle(const struct scheduler *scheduler, const struct job *job,
                          const struct device *device, struct buffer *text)
{
    if (selection_availability(scheduler, job, device) == DEVICE_AVAILABLE)
        return;

    buffer_printf(text, "%s", text->size ? "; " : "");
    if (!device_in_service(device) || !collides(scheduler, job, device, text))
        buffer_printf(text, "%s is %s", device->name, device_state_name(device));
}

int scheduler_plan_booking(struct scheduler *scheduler, const struct job *job, uint64_t now_usec,
                           struct buffer *devices, struct allot_error *err)
{
    auto_buffer struct buffer obstacles = {0};
    struct narrowing narrowing;

    scheduler->now_usec = now_usec;
    capacity_refresh(scheduler);
    STRINGS_FOREACH(id, &job->request.pins)
        name_obstacle(scheduler, job, machine_device(scheduler->machine, id), &obstacles);
    VECTOR_FOREACH(const struct demand, need, &job->request.demands)
        if (selection_narrow(scheduler, job, &job->request, *need, &narrowing) &&
            narrowing.available < narrowing.wanted)
            NARROWING_FOREACH(device, &narrowing)
                name_obstacle(scheduler, job, *device, &obstacles);
    if (obstacles.size > 0)
        return error_say(err, EBUSY, "that time is not free: %s", obstacles.data);

    devices_choose(scheduler, job, &job->request, devices);
    return 0;
}
