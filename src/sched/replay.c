#include "sched/replay.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "ledger/ledger.h"
#include "sched/admission.h"

#include <sys/param.h>

struct stop {
    uint64_t usec;
    struct replay_job *job;
};

struct world {
    const struct replay *replay;
    struct scheduler *scheduler;
    uint64_t now_usec;
    struct buffer
        stops; /* a binary heap of struct stop; an entry is stale once its job's `stops_usec` differs */
};

static struct replay_job *job_of(const struct ticket *ticket)
{
    return (struct replay_job *)ticket->job;
}

static void stop_at(struct world *world, struct replay_job *job, uint64_t usec)
{
    struct stop stop = {usec, job};
    size_t at = world->stops.size / sizeof stop;

    job->stops_usec = usec;
    if (usec == USEC_NEVER)
        return;
    buffer_append(&world->stops, &stop, sizeof stop);

    struct stop *heap = (struct stop *)(void *)world->stops.data;
    for (; at > 0 && heap[(at - 1) / 2].usec > usec; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = stop;
}

static uint64_t next_stop_usec(const struct world *world)
{
    return world->stops.size ? ((const struct stop *)(void *)world->stops.data)->usec : USEC_NEVER;
}

static struct stop take_next_stop(struct world *world)
{
    struct stop *heap = (struct stop *)(void *)world->stops.data, first = heap[0];
    size_t count = (world->stops.size -= sizeof first) / sizeof first, at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].usec < heap[child].usec;
        if (heap[child].usec >= heap[count].usec)
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

static uint64_t natural_end_usec(const struct replay_job *job)
{
    uint64_t usec = MIN(job->duration_usec, job->job.time_limit_usec ?: USEC_NEVER);

    return usec == USEC_NEVER ? usec : job->job.started_usec + usec;
}

static void occupy(struct world *world, struct replay_job *job)
{
    job->job.state = ALLOT_RUNNING;
    ledger_charge(world->replay->machine, &job->job.request);
    scheduler_start(world->scheduler, &job->ticket, &job->job.request, world->now_usec);
    stop_at(world, job, MAX(natural_end_usec(job), world->now_usec));
}

static void enqueue(struct world *world, struct replay_job *job)
{
    job->job.state = ALLOT_WAITING;
    job->job.started_usec = 0;
    job->queued_usec = world->now_usec;
    scheduler_enqueue(world->scheduler, &job->ticket);
}

static void arrive(struct world *world, struct replay_job *job)
{
    struct allot_error err;

    job->ticket = (struct ticket){&job->job};
    if (job->job.state == ALLOT_RUNNING) {
        occupy(world, job);
    } else if (world->replay->admits && (admission_check_job(world->scheduler, &job->job, &err) < 0 ||
                                         admission_check_room(world->scheduler, &job->job, &err) < 0)) {
        job->job.state = ALLOT_FAILED;
        text_assign(&job->job.reason, err.message);
    } else {
        enqueue(world, job);
    }
}

static void leave(struct world *world, struct replay_job *job)
{
    uint64_t ran_usec = usec_between(job->job.started_usec, world->now_usec);

    job->ran_usec += ran_usec;
    job->stops_usec = USEC_NEVER;
    ledger_refund(world->replay->machine, &job->job.request);
    scheduler_remove(world->scheduler, &job->ticket, world->now_usec);

    if (world->now_usec < natural_end_usec(job)) {
        job->job.preemptions++;
        job->wasted_usec += ran_usec;
        enqueue(world, job);
    } else {
        job->job.state = ran_usec < job->duration_usec ? ALLOT_TIMEOUT : ALLOT_DONE;
        job->job.ended_usec = world->now_usec;
    }
}

/* Returns false when there is nothing to do. */
static bool carry_out_decision(struct world *world)
{
    auto_decision struct decision decision = {0};

    scheduler_decide(world->scheduler, world->now_usec, &decision);
    if (decision.kind == DECIDE_START) {
        struct replay_job *job = job_of(decision.ticket);

        job->waited_usec += world->now_usec - job->queued_usec;
        job->job.started_usec = world->now_usec;
        occupy(world, job);
    }
    VECTOR_FOREACH(struct ticket *, victim, &decision.victims)
        if ((*victim)->ends_usec < job_of(*victim)->stops_usec)
            stop_at(world, job_of(*victim), (*victim)->ends_usec);
    return decision.kind != DECIDE_NOTHING;
}

void replay_run(const struct replay *replay)
{
    struct world world = {replay, scheduler_new(replay->policy, replay->machine), replay->start_usec};
    struct replay_job *next = replay->jobs, *end = replay->jobs + replay->n_jobs;

    while (!replay->stop_when || replay->stop_when->job.state != ALLOT_RUNNING) {
        uint64_t usec = MIN(next < end ? next->job.submitted_usec : USEC_NEVER, next_stop_usec(&world));
        if (usec == USEC_NEVER)
            break;

        world.now_usec = MAX(usec, world.now_usec);
        while (world.stops.data && next_stop_usec(&world) <= world.now_usec) {
            struct stop stop = take_next_stop(&world);
            if (stop.job->stops_usec == stop.usec)
                leave(&world, stop.job);
        }
        while (next < end && next->job.submitted_usec <= world.now_usec)
            arrive(&world, next++);
        while (carry_out_decision(&world))
            continue;
    }

    for (struct replay_job *job = replay->jobs; job < next; job++)
        scheduler_remove(world.scheduler, &job->ticket, world.now_usec);
    scheduler_free(world.scheduler);
    buffer_clear(&world.stops);
}
