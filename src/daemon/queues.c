#include "daemon/queues.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sched/replay.h"

/* An estimate plays the whole queue forward, which must not hold the daemon up. */
#define ESTIMATE_JOBS_MAX 5000

void queues_count_running(struct live_job *live)
{
    struct scheduler *scheduler = live->daemon->scheduler;

    if (live->job.pool)
        return;
    scheduler_start(scheduler, &live->ticket, &live->job.request, date_usec());
    if (live->job.cancelling)
        scheduler_mark_leaving(scheduler, &live->ticket, job_stop_by_usec(&live->job, date_usec()));
}

static void restore_usage(const char *queue, uid_t uid, struct usage usage, void *scheduler)
{
    scheduler_set_usage(scheduler, queue, uid, usage);
}

void queues_load_usage(struct daemon *daemon)
{
    store_visit_usage(daemon->store, restore_usage, daemon->scheduler);
}

void queues_save_usage(const struct live_job *live)
{
    struct usage usage;

    if (!live->job.pool &&
        scheduler_get_usage(live->daemon->scheduler, live->job.queue, live->job.uid, &usage) &&
        usage.as_of_usec)
        store_save_usage(live->daemon->store, live->job.queue, live->job.uid, usage);
}

void queues_rebuild(struct daemon *daemon)
{
    /* Each running job or lease costs a descriptor, and one that asks for next to nothing always fits. */
    policy_cap_user_jobs(&daemon->config->policy, daemon->server.connections_per_user);

    struct scheduler *old = daemon->scheduler,
                     *fresh = scheduler_new(&daemon->config->policy, &daemon->machine);
    uint64_t now_usec = date_usec();

    DAEMON_FOREACH_JOB(live, daemon) {
        struct ticket *ticket = &live->ticket, was = *ticket;
        auto_request struct request charged = {0};

        if (live->unsaved)
            queues_save_usage(live);
        buffer_append(&charged.demands, ticket->demands.data, ticket->demands.size);
        scheduler_remove(old, ticket, now_usec);
        if (was.state == TICKET_WAITING || was.state == TICKET_CLAIMING)
            scheduler_enqueue(fresh, ticket);
        else if (was.state == TICKET_BLOCKED)
            scheduler_block(fresh, ticket);
        else if (was.state != TICKET_OUT)
            scheduler_start(fresh, ticket, &charged, now_usec);
        if (was.state == TICKET_LEAVING)
            scheduler_mark_leaving(fresh, ticket, was.ends_usec);
    }
    scheduler_free(old);
    daemon->scheduler = fresh;
    daemon->should_schedule = true;
    queues_load_usage(daemon);
}

/* Borrows from the live job, and leaves out its pins: the replay counts devices and does not name them. */
static struct replay_job as_replay_job(const struct live_job *live)
{
    const struct job *job = &live->job;
    bool is_waiting = live->phase == PHASE_QUEUED;
    uint64_t started_usec = is_waiting ? 0 : live->ticket.started_usec;

    return (struct replay_job){
        .job = {.id = job->id,
                .state = is_waiting ? ALLOT_WAITING : ALLOT_RUNNING,
                .uid = job->uid,
                .queue = job->queue,
                .priority = job->priority,
                .no_borrow = job->no_borrow,
                .request = {job->request.demands},
                .time_limit_usec = job->time_limit_usec,
                .started_usec = started_usec},
        .duration_usec = live->ticket.state == TICKET_LEAVING
                             ? usec_between(started_usec, live->ticket.ends_usec)
                             : USEC_NEVER,
    };
}

uint64_t queues_estimate_start(const struct live_job *target)
{
    const struct daemon *daemon = target->daemon;
    if ((target->ticket.state != TICKET_WAITING && target->ticket.state != TICKET_CLAIMING) ||
        target->job.request.pins.size > 0 || target->job.request.conditions.size > 0 ||
        HASH_COUNT(daemon->jobs) > ESTIMATE_JOBS_MAX)
        return 0;

    struct supply supply[RESOURCES_MAX];
    struct machine machine = daemon->machine;
    machine_supply(&daemon->machine, supply);
    machine.devices = NULL;
    for (size_t i = 0; i < machine.n_resources; i++) {
        if (supply[i].is_uneven && request_amount(&target->job.request, i) > 0)
            return 0;
        machine.resources[i].of_devices = false;
        machine.resources[i].total = supply[i].in_service;
        machine.resources[i].used = 0;
    }

    auto_free struct replay_job *jobs = must_calloc(HASH_COUNT(daemon->jobs), sizeof *jobs);
    struct replay replay = {&daemon->config->policy, &machine, jobs, .start_usec = date_usec()};
    DAEMON_FOREACH_JOB(live, daemon) {
        if (live == target)
            replay.stop_when = &jobs[replay.n_jobs];
        /* An array ahead would be played as one job, and make the estimate far too hopeful. */
        if (live->job.kind == JOB_ARRAY && live->job.id < target->job.id &&
            live->job.tasks.made < live->job.tasks.total)
            return 0;
        if (live->ticket.state != TICKET_OUT && live->ticket.state != TICKET_BLOCKED)
            jobs[replay.n_jobs++] = as_replay_job(live);
    }
    replay_run(&replay);
    return replay.stop_when ? replay.stop_when->job.started_usec : 0;
}
