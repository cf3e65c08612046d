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

/* Of a guarantee, a job that may borrow takes nothing from the booking: it becomes a borrower. */
static uint64_t used_at_start(const struct scheduler *scheduler, const struct pool *pool,
                              const struct job *job, size_t resource)
{
    uint64_t used = 0;

    for (const struct ticket *ticket = scheduler->running; ticket; ticket = ticket->next)
        if (ticket->ends_usec > job->starts_usec && pool_contains(pool, ticket) &&
            (pool->kind != POOL_GUARANTEE || ticket->job->no_borrow))
            used += pool_share_of(scheduler, pool, ticket, resource);
    return used;
}

/* No limit holds a booking back at its time, so they are judged now. */
static int check_limits(struct scheduler *scheduler, const struct job *job, struct allot_error *err)
{
    auto_buffer struct buffer text = {0};

    for (struct pool *pool = &tree_account(scheduler, job->queue, job->uid)->pool; pool; pool = pool->wider)
        NEEDS_FOREACH(need, &job->request.demands) {
            const struct slot *slot = pool_slot(scheduler, pool, need.resource);
            uint64_t used = used_at_start(scheduler, pool, job, need.resource);
            if (slot->limit == NO_LIMIT || !pool_limits_job(scheduler, pool, job, need.resource) ||
                used + need.amount <= slot->nominal)
                continue;

            if (pool->kind == POOL_MACHINE)
                buffer_printf(&text, "this machine has room for %s",
                              slot_amount(scheduler, need.resource, slot->nominal).text);
            else
                pool_describe_limit(scheduler, pool, need.resource, slot->nominal, &text);
            return error_say(err, EBUSY, "that time is not free: %s, of which running jobs may still have %s",
                             text.data, slot_amount(scheduler, need.resource, used).text);
        }
    return 0;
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

    int r = check_limits(scheduler, job, err);
    if (r == 0)
        devices_choose(scheduler, job, &job->request, devices);
    return r;
}
