#include "sched/explain.h"

#include "sched/state.h"

#include <inttypes.h>
#include <stdio.h>

#define NAMED_MAX 4

static void name_holders(const struct scheduler *scheduler, const struct obstacle *obstacle,
                         struct buffer *text)
{
    size_t count = 0;

    for (const struct ticket *ticket = scheduler->running; ticket; ticket = ticket->next) {
        if (!pool_contains(obstacle->pool, ticket) ||
            pool_share_of(scheduler, obstacle->pool, ticket, obstacle->wanted.resource) == 0)
            continue;
        if (count++ == NAMED_MAX) {
            buffer_printf(text, " and others");
            return;
        }
        buffer_printf(text, "%s %" PRIu64 "%s", count > 1 ? "," : "; held by job", ticket->job->id,
                      ticket->state != TICKET_LEAVING       ? ""
                      : ticket->job->state == ALLOT_RUNNING ? " (ending)"
                                                            : " (releasing)");
    }
}

static void describe_outage(const struct device *device, struct buffer *text)
{
    buffer_printf(text, "%s is %s (%s)", device->name, device_state_name(device),
                  device_reason(device) ?: "");
}

static void name_outages(const struct machine *machine, size_t resource, bool only_occupied,
                         struct buffer *text)
{
    size_t count = 0;

    MACHINE_FOREACH_DEVICE(device, machine)
        if (device->resource == resource && !device_in_service(device) &&
            (device->occupation || !only_occupied) && count++ < NAMED_MAX) {
            buffer_printf(text, "; ");
            describe_outage(device, text);
        }
    if (count > NAMED_MAX)
        buffer_printf(text, "; and %zu more", count - NAMED_MAX);
}

static struct short_text bare_amount(const struct scheduler *scheduler, size_t resource, uint64_t amount)
{
    return resource == JOB_SLOT ? format_amount("", amount)
                                : machine_format_amount(scheduler->machine, resource, amount);
}

void booking_describe(const struct device *device, const struct booking *booking, struct buffer *text)
{
    buffer_printf(text, "%s is booked by job %" PRIu64 " from %s for %s", device->name, booking->job_id,
                  format_date(booking->starts_usec).text,
                  format_duration(booking->ends_usec - booking->starts_usec).text);
}

static void describe_unavailable(const struct scheduler *scheduler, const struct job *job,
                                 const struct device *device, struct buffer *text)
{
    const struct booking *booking =
        device_in_service(device) ? bookings_in_the_way(scheduler, job, device) : NULL;

    if (booking)
        booking_describe(device, booking, text);
    else
        describe_outage(device, text);
    if (booking && booking->starts_usec > scheduler->now_usec)
        buffer_printf(text, ", and takes only jobs whose time limit ends before that");
}

struct short_text slot_amount(const struct scheduler *scheduler, size_t resource, uint64_t amount)
{
    const char *name = resource == JOB_SLOT ? amount == 1 ? "running job" : "running jobs"
                                            : scheduler->machine->resources[resource].name;
    struct short_text result;

    snprintf(result.text, sizeof result.text, "%.24s %.63s", bare_amount(scheduler, resource, amount).text,
             name);
    return result;
}

void pool_describe_limit(const struct scheduler *scheduler, const struct pool *pool, size_t resource,
                         uint64_t limit, struct buffer *text)
{
    static const char *const formats[] = {
        [POOL_USER] = "queue %s allows each user %s",
        [POOL_GUARANTEE] = "it may not borrow, and queue %s is guaranteed %s",
        [POOL_MAXIMUM] = "queue %s has a maximum of %s",
    };

    buffer_printf(text, formats[pool->kind], queue_spec_label(pool->queue->spec),
                  slot_amount(scheduler, resource, limit).text);
}

static void explain_shortage(const struct scheduler *scheduler, const struct obstacle *obstacle,
                             struct buffer *text)
{
    size_t resource = obstacle->wanted.resource;
    const struct slot *slot = pool_slot(scheduler, obstacle->pool, resource);

    if (obstacle->pool->kind != POOL_MACHINE) {
        pool_describe_limit(scheduler, obstacle->pool, resource, slot->limit, text);
        if (resource != JOB_SLOT)
            buffer_printf(text, "; it needs %s, with %s in use",
                          bare_amount(scheduler, resource, obstacle->wanted.amount).text,
                          bare_amount(scheduler, resource, slot->used).text);
    } else if (obstacle->kind == OBSTACLE_OVER_LIMIT) {
        buffer_printf(text, "needs %s, %s in service",
                      slot_amount(scheduler, resource, obstacle->wanted.amount).text,
                      bare_amount(scheduler, resource, slot->limit).text);
        name_outages(scheduler->machine, resource, false, text);
    } else {
        buffer_printf(text, "needs %s, %s of %s free",
                      slot_amount(scheduler, resource, obstacle->wanted.amount).text,
                      bare_amount(scheduler, resource, minus(slot->limit, slot->used)).text,
                      bare_amount(scheduler, resource, slot->nominal).text);
    }
    if (obstacle->kind == OBSTACLE_FULL)
        name_holders(scheduler, obstacle, text);
    if (obstacle->kind == OBSTACLE_FULL && obstacle->pool->kind == POOL_MACHINE)
        name_outages(scheduler->machine, resource, true, text);
}

void narrowing_describe(const struct scheduler *scheduler, const struct request *request, struct demand need,
                        const struct narrowing *narrowing, struct buffer *text)
{
    uint64_t n_accepted = 0;

    buffer_printf(text, "%s", slot_amount(scheduler, need.resource, need.amount).text);
    conditions_describe(scheduler->machine, request, need.resource, text);
    MACHINE_FOREACH_DEVICE(device, scheduler->machine)
        n_accepted +=
            device->resource == need.resource && request_accepts(scheduler->machine, request, device);
    if (n_accepted > narrowing->count)
        buffer_printf(text, narrowing->wanted > 1 ? " of one kind" : " that is whole");
}

static void explain_matches(struct scheduler *scheduler, const struct job *job, const struct request *request,
                            const struct obstacle *obstacle, struct buffer *text)
{
    bool is_lasting = obstacle_is_lasting(obstacle);
    struct narrowing narrowing = {0};
    size_t n_named = 0;

    selection_narrow(scheduler, job, request, obstacle->wanted, &narrowing);
    buffer_printf(text, "needs ");
    narrowing_describe(scheduler, request, obstacle->wanted, &narrowing, text);
    buffer_printf(text, ", %" PRIu64 " of %" PRIu64 " %s", is_lasting ? narrowing.in_service : narrowing.free,
                  narrowing.total, is_lasting ? "in service" : "free");
    NARROWING_FOREACH(device, &narrowing) {
        bool is_out = is_lasting || (*device)->occupation;

        if (selection_availability(scheduler, job, *device) != (is_out ? DEVICE_UNAVAILABLE : DEVICE_HELD) ||
            n_named++ >= NAMED_MAX)
            continue;
        buffer_printf(text, "; ");
        if (is_out)
            describe_unavailable(scheduler, job, *device, text);
        else
            buffer_printf(text, "%s is held by job %" PRIu64 "%s", (*device)->name, (*device)->holder,
                          (*device)->holdings.size > sizeof(struct holding) ? " and others" : "");
    }
}

static void explain_obstacle(struct scheduler *scheduler, const struct job *job,
                             const struct request *request, const struct obstacle *obstacle,
                             struct buffer *text)
{
    const struct device *pin = obstacle->pin ? machine_device(scheduler->machine, obstacle->pin) : NULL;

    switch (obstacle->kind) {
    case OBSTACLE_NONE:
        buffer_printf(text, "about to start");
        return;
    case OBSTACLE_CLIENT_ABSENT:
        buffer_printf(text, "its client has not reconnected since the daemon restarted");
        return;
    case OBSTACLE_BEHIND:
        buffer_printf(text, "behind job %" PRIu64, obstacle->ahead);
        return;
    case OBSTACLE_KEPT:
        buffer_printf(text, "needs %s; what is free is kept for job %" PRIu64 ", which goes first",
                      obstacle->wanted.resource == JOB_SLOT
                          ? "a place among the queue's running jobs"
                          : slot_amount(scheduler, obstacle->wanted.resource, obstacle->wanted.amount).text,
                      obstacle->ahead);
        return;
    case OBSTACLE_PIN_OUT_OF_SERVICE:
        if (pin)
            describe_unavailable(scheduler, job, pin, text);
        else
            buffer_printf(text, "needs device %s, which the machine no longer has", obstacle->pin);
        return;
    case OBSTACLE_PIN_HELD:
        if (pin)
            buffer_printf(text, "needs %s, held by job %" PRIu64, pin->name, pin->holder);
        break;
    case OBSTACLE_TOO_FEW_MATCH:
    case OBSTACLE_MATCHES_HELD:
        explain_matches(scheduler, job, request, obstacle, text);
        break;
    case OBSTACLE_OVER_LIMIT:
    case OBSTACLE_FULL:
        explain_shortage(scheduler, obstacle, text);
        break;
    }
    if (obstacle->ahead && !obstacle_is_lasting(obstacle))
        buffer_printf(text, "; behind job %" PRIu64, obstacle->ahead);
}

void explain_prepare(struct scheduler *scheduler, uint64_t now_usec)
{
    pass_survey(scheduler, now_usec);
}

void explain_wait(struct scheduler *scheduler, const struct ticket *ticket, struct buffer *text)
{
    if (!ticket->lane) {
        buffer_printf(text,
                      "it is within its guarantee, and starts when the jobs that are making way have ended");
        return;
    }

    struct obstacle obstacle = ticket->lane->obstacle;
    if (ticket != ticket->lane->tickets && obstacle.kind != OBSTACLE_KEPT) {
        obstacle.ahead = ticket->prev->job->id;
        if (obstacle.kind == OBSTACLE_NONE || obstacle.kind == OBSTACLE_CLIENT_ABSENT)
            obstacle.kind = OBSTACLE_BEHIND;
    }
    explain_obstacle(scheduler, ticket->job, &ticket->job->request, &obstacle, text);
}

bool explain_growth(struct scheduler *scheduler, const struct ticket *ticket, const struct request *extra,
                    uint64_t now_usec, struct buffer *devices, struct buffer *why_not)
{
    pass_survey(scheduler, now_usec);

    struct fit fit = pools_fit(scheduler, ticket, extra);
    if (fit.obstacle.kind == OBSTACLE_NONE)
        devices_choose(scheduler, ticket->job, extra, devices);
    else
        explain_obstacle(scheduler, ticket->job, extra, &fit.obstacle, why_not);
    return fit.obstacle.kind == OBSTACLE_NONE;
}
