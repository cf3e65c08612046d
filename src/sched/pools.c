/* Whether a job fits its chain of pools, and what it keeps in them when it does not. */
#include "sched/state.h"

#include <sys/param.h>

/* A backfilled job starts a moment after the decision, and takes a moment to clear away. */
#define BACKFILL_MARGIN_USEC (100 * USEC_PER_MSEC)

uint64_t pools_device_kept_for(const struct scheduler *scheduler, const struct device *device)
{
    VECTOR_FOREACH(const struct kept_device, kept, &scheduler->kept_devices)
        if (kept->device == device)
            return kept->job_id;
    return 0;
}

/* Its time limit does not cover programming its cards. */
static uint64_t known_length_usec(const struct job *job)
{
    return job->request.bitstream.size > 0 ? 0 : job->time_limit_usec;
}

static bool ends_in_time(const struct scheduler *scheduler, uint64_t time_limit_usec, const struct slot *slot)
{
    return time_limit_usec > 0 &&
           time_limit_usec <= minus(slot->kept_until_usec, scheduler->now_usec + BACKFILL_MARGIN_USEC);
}

static bool shuts_out(const struct scheduler *scheduler, const struct slot *slot, uint64_t time_limit_usec)
{
    return slot->kept > 0 && slot->used + slot->kept >= slot->limit &&
           !ends_in_time(scheduler, time_limit_usec, slot);
}

bool pool_limits_job(const struct scheduler *scheduler, const struct pool *pool, const struct job *job,
                     size_t resource)
{
    return pool->kind != POOL_GUARANTEE || (job->no_borrow && resource != JOB_SLOT &&
                                            scheduler->is_guaranteed[resource] && !pool->queue->own_spec);
}

/* A job that may borrow is held back by a guarantee only behind one that may not, and is waiting for room in
 * it. */
static bool binds(const struct scheduler *scheduler, const struct pool *pool, const struct slot *slot,
                  const struct job *job, size_t resource)
{
    return slot->limit != NO_LIMIT && (slot->kept > 0 || pool_limits_job(scheduler, pool, job, resource));
}

static void keep_worse(struct obstacle *worst, struct obstacle other)
{
    if (other.kind != OBSTACLE_NONE && (worst->kind == OBSTACLE_NONE || other.kind < worst->kind))
        *worst = other;
}

static struct obstacle pin_obstacle(const struct scheduler *scheduler, const struct job *job, const char *id)
{
    static const enum obstacle_kind kinds[] = {[DEVICE_AVAILABLE] = OBSTACLE_NONE,
                                               [DEVICE_KEPT] = OBSTACLE_BEHIND,
                                               [DEVICE_HELD] = OBSTACLE_PIN_HELD,
                                               [DEVICE_UNAVAILABLE] = OBSTACLE_PIN_OUT_OF_SERVICE};
    const struct device *device = machine_device(scheduler->machine, id);

    return (struct obstacle){kinds[selection_availability(scheduler, job, device)], &scheduler->root->maximum,
                             .pin = id, .ahead = pools_device_kept_for(scheduler, device)};
}

static struct obstacle match_obstacle(struct scheduler *scheduler, const struct job *job,
                                      const struct request *request, struct demand need)
{
    struct obstacle obstacle = {OBSTACLE_NONE, &scheduler->root->maximum, need};
    struct narrowing narrowing;

    if (!selection_narrow(scheduler, job, request, need, &narrowing) ||
        narrowing.available >= narrowing.wanted)
        return obstacle;
    obstacle.kind = narrowing.in_service < narrowing.wanted ? OBSTACLE_TOO_FEW_MATCH
                    : narrowing.free < narrowing.wanted     ? OBSTACLE_MATCHES_HELD
                                                            : OBSTACLE_BEHIND;
    NARROWING_FOREACH(device, &narrowing)
        obstacle.ahead = obstacle.ahead ?: pools_device_kept_for(scheduler, *device);
    return obstacle;
}

static struct obstacle fit_slot(struct scheduler *scheduler, struct pool *pool, const struct ticket *ticket,
                                struct demand need, struct fit *fit)
{
    const struct slot *slot = pool_slot(scheduler, pool, need.resource);
    const struct job *job = ticket->job;
    struct obstacle obstacle = {OBSTACLE_NONE, pool, need, .ahead = slot->kept_for};
    bool is_growing = ticket->state == TICKET_RUNNING || ticket->state == TICKET_LEAVING;
    uint64_t room = minus(slot->limit, slot->used);

    if (!binds(scheduler, pool, slot, job, need.resource) || (is_growing && need.resource == JOB_SLOT) ||
        need.amount <= minus(room, slot->kept))
        return obstacle;

    bool is_limit = pool_limits_job(scheduler, pool, job, need.resource);
    if (is_limit && need.amount > slot->limit) {
        obstacle.kind = OBSTACLE_OVER_LIMIT;
    } else if (is_limit && need.amount > room) {
        obstacle.kind = OBSTACLE_FULL;
    } else if (is_growing || !ends_in_time(scheduler, known_length_usec(job), slot)) {
        obstacle.kind = OBSTACLE_KEPT;
    } else if (!fit->passed_job || slot->kept_until_usec < fit->must_end_usec) {
        fit->passed_job = slot->kept_for;
        fit->must_end_usec = slot->kept_until_usec;
    }
    fit->is_shut_out |= shuts_out(scheduler, slot, known_length_usec(job));
    return obstacle;
}

struct fit pools_fit(struct scheduler *scheduler, const struct ticket *ticket, const struct request *request)
{
    struct fit fit = {0};

    for (struct pool *pool = &ticket->account->pool; pool; pool = pool->wider) {
        struct obstacle worst = {OBSTACLE_NONE};

        if (pool->kind == POOL_MACHINE) {
            STRINGS_FOREACH(id, &request->pins)
                keep_worse(&worst, pin_obstacle(scheduler, ticket->job, id));
            VECTOR_FOREACH(const struct demand, need, &request->demands)
                keep_worse(&worst, match_obstacle(scheduler, ticket->job, request, *need));
        }
        NEEDS_FOREACH(need, &request->demands)
            keep_worse(&worst, fit_slot(scheduler, pool, ticket, need, &fit));

        /* The narrowest pool that is in the way is to blame, unless the job cannot fit a wider one at all. */
        if (fit.obstacle.kind == OBSTACLE_NONE ||
            (obstacle_is_lasting(&worst) && !obstacle_is_lasting(&fit.obstacle)))
            fit.obstacle = worst;
    }
    if (fit.obstacle.kind == OBSTACLE_NONE && ticket->absent)
        fit.obstacle.kind = OBSTACLE_CLIENT_ABSENT;
    return fit;
}

/* When the pool will have room for this much, if jobs run to their time limits; 0 if it has now, or they do
 * not tell. */
static uint64_t room_due_usec(const struct scheduler *scheduler, const struct pool *pool,
                              const struct slot *slot, struct demand need)
{
    uint64_t missing = minus(slot->used + need.amount, slot->limit), unseen = scheduler->n_leaving;

    /* A job that has been told to end seldom takes its whole grace. */
    for (const struct ticket *ticket = scheduler->ending; ticket && missing > 0 && unseen > 0;
         ticket = ticket->next_ending)
        if (ticket->state == TICKET_LEAVING) {
            unseen--;
            if (pool_contains(pool, ticket))
                missing = minus(missing, pool_share_of(scheduler, pool, ticket, need.resource));
        }
    if (missing == 0)
        return 0;

    for (const struct ticket *ticket = scheduler->ending; ticket; ticket = ticket->next_ending) {
        if (ticket->state == TICKET_RUNNING && pool_contains(pool, ticket))
            missing = minus(missing, pool_share_of(scheduler, pool, ticket, need.resource));
        if (missing == 0)
            return ticket->ends_usec;
    }
    return 0;
}

uint64_t pool_share_of(const struct scheduler *scheduler, const struct pool *pool,
                       const struct ticket *ticket, size_t resource)
{
    uint64_t count = 0;

    if (resource == JOB_SLOT)
        return 1;
    if (pool->kind != POOL_MACHINE || !scheduler->machine->resources[resource].of_devices)
        return request_amount(&(struct request){ticket->demands}, resource);

    STRINGS_FOREACH(id, &ticket->job->held) {
        const struct device *device = machine_device(scheduler->machine, id);

        if (device && device->resource == resource && device_in_service(device))
            count += machine_amount_of(scheduler->machine, device, device_share_of(device, ticket->job->id));
    }
    return count;
}

/* The soonest that the job could start, or a time already past if that is not known. */
static uint64_t start_due_usec(const struct scheduler *scheduler, const struct ticket *ticket)
{
    uint64_t due_usec = 0;

    /* A claimant's victims, and a named device's holder, may go at any moment. */
    if (scheduler->n_timed == 0 || ticket->state == TICKET_CLAIMING || ticket->job->request.pins.size > 0)
        return 0;

    for (struct pool *pool = &ticket->account->pool; pool; pool = pool->wider)
        NEEDS_FOREACH(need, &ticket->job->request.demands) {
            const struct slot *slot = pool_slot(scheduler, pool, need.resource);

            if (pool_limits_job(scheduler, pool, ticket->job, need.resource))
                due_usec = MAX(due_usec, room_due_usec(scheduler, pool, slot, need));
        }
    return due_usec;
}

static void promise(struct slot *slot, const struct ticket *ticket, uint64_t amount)
{
    if (ticket->state != TICKET_CLAIMING)
        return;
    slot->promised += amount;
    slot->promised_firmly += ticket->claim_is_firm ? amount : 0;
}

static void keep_amount(struct slot *slot, const struct ticket *ticket, uint64_t amount, uint64_t until_usec)
{
    if (amount == 0)
        return;
    if (slot->kept == 0)
        slot->kept_for = ticket->job->id;
    slot->kept_until_usec = slot->kept ? MIN(slot->kept_until_usec, until_usec) : until_usec;
    slot->kept += amount;
    promise(slot, ticket, amount);
}

/* What is left of a shared device is kept too, or jobs that share would never let it empty. Returns how much.
 */
static uint64_t keep_device(struct scheduler *scheduler, const struct ticket *ticket,
                            const struct device *device)
{
    uint64_t room = machine_amount_of(scheduler->machine, device, device_room(device));
    if (room == 0 || pools_device_kept_for(scheduler, device))
        return 0;

    buffer_append(&scheduler->kept_devices, &(struct kept_device){device, ticket->job->id},
                  sizeof(struct kept_device));
    keep_amount(pool_slot(scheduler, &scheduler->root->maximum, device->resource), ticket, room, 0);
    return room;
}

static void await_amount(struct scheduler *scheduler, const struct ticket *ticket, size_t resource,
                         uint64_t amount)
{
    struct slot *slot = pool_slot(scheduler, &scheduler->root->maximum, resource);

    /* So that jobs with a better right have others to take when these come free. */
    if (ticket->is_senior)
        keep_amount(slot, ticket, amount, 0);
    else
        promise(slot, ticket, amount);
}

static uint64_t amount_of_each(const struct scheduler *scheduler, const struct ticket *ticket,
                               size_t resource)
{
    return MIN(request_amount(&ticket->job->request, resource), scheduler->machine->resources[resource].unit);
}

static void keep_pins(struct scheduler *scheduler, const struct ticket *ticket)
{
    STRINGS_FOREACH(id, &ticket->job->request.pins) {
        const struct device *device = machine_device(scheduler->machine, id);
        uint64_t kept = keep_device(scheduler, ticket, device);

        await_amount(scheduler, ticket, device->resource,
                     minus(amount_of_each(scheduler, ticket, device->resource), kept));
    }
}

static const struct device *roomiest(const struct scheduler *scheduler, const struct job *job,
                                     const struct narrowing *narrowing)
{
    const struct device *best = NULL;

    NARROWING_FOREACH(device, narrowing)
        if (device_room(*device) > (best ? device_room(best) : 0) &&
            !pools_device_kept_for(scheduler, *device) && !bookings_in_the_way(scheduler, job, *device))
            best = *device;
    return best;
}

/* A job that cannot take just any device keeps particular ones, and leaves the rest to others. Returns how
 * much of its need is left to keep by count. */
static uint64_t keep_matches(struct scheduler *scheduler, const struct ticket *ticket, struct demand need)
{
    const struct request *request = &ticket->job->request;
    struct narrowing narrowing;
    if (need.resource == JOB_SLOT)
        return need.amount;

    uint64_t each = amount_of_each(scheduler, ticket, need.resource);
    uint64_t missing = each * request_unpinned(request, scheduler->machine, need);
    if (!selection_narrow(scheduler, ticket->job, request, need, &narrowing))
        return missing;

    for (const struct device *device;
         narrowing.wanted-- > 0 && (device = roomiest(scheduler, ticket->job, &narrowing));)
        missing = minus(missing, keep_device(scheduler, ticket, device));
    await_amount(scheduler, ticket, need.resource, missing);
    return 0;
}

static bool keeps_anything(const struct scheduler *scheduler, const struct ticket *ticket,
                           const struct fit *fit)
{
    if (obstacle_is_lasting(&fit->obstacle))
        return false;
    if (ticket->state == TICKET_CLAIMING)
        return true;
    /* What it kept would stand idle until others had been served, or had tired of using what is theirs. */
    return (!fit->is_shut_out || ticket->is_senior) && !guarantee_crowds_out(scheduler, ticket);
}

void pools_keep(struct scheduler *scheduler, const struct ticket *ticket, const struct fit *fit)
{
    const struct obstacle *obstacle = &fit->obstacle;
    const struct job *job = ticket->job;
    if (!keeps_anything(scheduler, ticket, fit))
        return;
    scheduler->keeps_something = true;

    /* Held up by a limit of its own, it has no call on the pools beyond that. */
    const struct pool *beyond =
        obstacle->pool && ticket->state != TICKET_CLAIMING ? obstacle->pool->wider : NULL;
    uint64_t until_usec = start_due_usec(scheduler, ticket);

    for (struct pool *pool = &ticket->account->pool; pool && pool != beyond; pool = pool->wider) {
        if (pool->kind == POOL_MACHINE)
            keep_pins(scheduler, ticket);
        NEEDS_FOREACH(need, &job->request.demands) {
            struct slot *slot = pool_slot(scheduler, pool, need.resource);
            uint64_t amount =
                pool->kind == POOL_MACHINE ? keep_matches(scheduler, ticket, need) : need.amount;

            if (slot->limit != NO_LIMIT && pool_limits_job(scheduler, pool, job, need.resource))
                keep_amount(slot, ticket, amount, until_usec);
        }
    }
}

static bool slot_exhausted_for(const struct scheduler *scheduler, const struct slot *slot, uint64_t least,
                               const struct queue *queue)
{
    /* When no job anywhere can start, it does not matter what each would keep. */
    if (!queue->parent && minus(slot->limit, slot->used) < least)
        return true;
    return least > 0 && shuts_out(scheduler, slot, queue->shortest_usec);
}

bool pools_exhausted_for(const struct scheduler *scheduler, struct queue *queue)
{
    for (struct pool *pool = &queue->maximum; pool; pool = pool->wider) {
        if (slot_exhausted_for(scheduler, pool_slot(scheduler, pool, JOB_SLOT), 1, queue))
            return true;
        for (size_t i = 0; i < scheduler->n_resources; i++)
            if (slot_exhausted_for(scheduler, pool_slot(scheduler, pool, i), queue->maximum.slots[i].least,
                                   queue))
                return true;
    }
    return false;
}
