#include "sched/vacancy.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "ledger/ledger.h"
#include "sched/state.h"

#include <sys/param.h>

/* These bound a trial's cost. Whatever they leave out has its turn when these have started. */
#define WAITERS_PER_LANE_MAX 64
#define WAITERS_MAX 4096

/* A job in a trial. It shares all that it points to with the real one, except `held`. */
struct stand_in {
    struct ticket ticket;
    struct job job;
    size_t waiter; /* its position, if it waits */
    struct stand_in *next;
};

struct trial {
    struct policy policy;
    struct machine machine;
    struct scheduler *scheduler;
    struct stand_in *stand_ins;
    uint64_t now_usec, last_id;
};

struct question {
    struct scheduler *scheduler;
    uint64_t now_usec;
    struct buffer waiters; /* of const struct ticket * */
    size_t n_waiters;
};

static void copy_machine(struct machine *copy, const struct machine *machine)
{
    *copy = *machine;
    copy->devices = NULL;
    MACHINE_FOREACH_DEVICE(device, machine) {
        struct device *twin = must_calloc(1, sizeof *twin);

        *twin = *device;
        twin->holdings = (struct buffer){0};
        buffer_append(&twin->holdings, device->holdings.data, device->holdings.size);
        HASH_ADD_KEYPTR(hh, copy->devices, twin->id, strlen(twin->id), twin);
    }
}

static void trial_done(struct trial *trial)
{
    for (struct stand_in *each = trial->stand_ins, *next; each; each = next) {
        next = each->next;
        scheduler_remove(trial->scheduler, &each->ticket, trial->now_usec);
        buffer_clear(&each->job.held);
        free(each);
    }
    scheduler_free(trial->scheduler);

    struct device *twin = trial->machine.devices;
    HASH_CLEAR(hh, trial->machine.devices);
    for (struct device *next; twin; twin = next) {
        next = twin->hh.next;
        buffer_clear(&twin->holdings);
        free(twin);
    }
}

static struct stand_in *add_stand_in(struct trial *trial, const struct job *job)
{
    struct stand_in *added = must_calloc(1, sizeof *added);

    *added = (struct stand_in){{&added->job}, *job, .next = trial->stand_ins};
    added->job.held = (struct buffer){0};
    buffer_append(&added->job.held, job->held.data, job->held.size);
    return trial->stand_ins = added;
}

bool tickets_contain(const struct buffer *tickets, const struct ticket *ticket)
{
    VECTOR_FOREACH(const struct ticket *, each, tickets)
        if (*each == ticket)
            return true;
    return false;
}

static void add_running(struct trial *trial, const struct ticket *ticket, bool keeps_devices, bool keeps_rest)
{
    struct stand_in *twin = add_stand_in(trial, ticket->job);
    auto_request struct request kept = {0};

    VECTOR_FOREACH(const struct demand, demand, &ticket->demands) {
        struct resource *resource = &trial->machine.resources[demand->resource];

        if (resource->of_devices ? keeps_devices : keeps_rest)
            request_set_amount(&kept, demand->resource, demand->amount);
        else if (ticket->job->state == ALLOT_RUNNING)
            resource->used = minus(resource->used, demand->amount);
    }
    if (keeps_devices)
        scheduler_start(trial->scheduler, &twin->ticket, &kept, trial->now_usec);
    else
        ledger_give_back(&trial->machine, &twin->job, &ticket->job->held);
}

/* More than one for an array. */
static uint64_t starts_wanted(const struct job *job)
{
    const struct task_counts *tasks = &job->tasks;
    uint64_t running = tasks->made - tasks->done - tasks->failed;

    if (job->kind != JOB_ARRAY)
        return 1;
    return MIN(tasks->total - tasks->made,
               tasks->most_at_once ? minus(tasks->most_at_once, running) : WAITERS_PER_LANE_MAX);
}

/* Returns false if it has nothing to do. */
static bool start_next(struct trial *trial, uint64_t *starts)
{
    auto_decision struct decision decision = {0};

    scheduler_decide(trial->scheduler, trial->now_usec, &decision);
    if (decision.kind != DECIDE_START)
        return false;

    struct stand_in *waiter = (struct stand_in *)decision.ticket,
                    *started = add_stand_in(trial, &waiter->job);
    if (++starts[waiter->waiter] >= starts_wanted(&waiter->job))
        scheduler_remove(trial->scheduler, &waiter->ticket, trial->now_usec);
    started->job.id = --trial->last_id;
    started->job.started_usec = trial->now_usec;
    ledger_charge(&trial->machine, &started->job.request);
    ledger_take(&trial->machine, &started->job, &decision.devices);
    scheduler_start(trial->scheduler, &started->ticket, &started->job.request, trial->now_usec);
    return true;
}

/* How often each waiter starts once the leaving jobs and these have gone. The caller frees it. */
static uint64_t *try_without(const struct question *question, const struct buffer *gone, bool frees_devices)
{
    const struct scheduler *real = question->scheduler;
    uint64_t *starts = must_calloc(question->n_waiters, sizeof *starts);
    struct trial trial = {*real->policy, .now_usec = question->now_usec, .last_id = UINT64_MAX};
    size_t position = 0;

    trial.policy.preempts = false;
    copy_machine(&trial.machine, real->machine);
    trial.scheduler = scheduler_new(&trial.policy, &trial.machine);
    for (const struct ticket *ticket = real->running; ticket; ticket = ticket->next) {
        bool stays = ticket->state == TICKET_RUNNING, is_gone = tickets_contain(gone, ticket);

        add_running(&trial, ticket, stays && !(is_gone && frees_devices), stays && !is_gone);
    }
    VECTOR_FOREACH(const struct ticket *, ticket, &question->waiters) {
        struct stand_in *twin = add_stand_in(&trial, (*ticket)->job);
        struct usage usage;

        twin->waiter = position++;
        twin->ticket.absent = (*ticket)->absent;
        scheduler_enqueue(trial.scheduler, &twin->ticket);
        if (scheduler_get_usage(question->scheduler, twin->job.queue, twin->job.uid, &usage))
            scheduler_set_usage(trial.scheduler, twin->job.queue, twin->job.uid, usage);
    }
    while (start_next(&trial, starts))
        continue;
    trial_done(&trial);
    return starts;
}

static void add_waiter(struct question *question, const struct ticket *ticket)
{
    if (question->n_waiters < WAITERS_MAX && starts_wanted(ticket->job) > 0) {
        buffer_append(&question->waiters, &ticket, sizeof(const struct ticket *));
        question->n_waiters++;
    }
}

static void list_waiters(struct question *question)
{
    for (const struct ticket *ticket = question->scheduler->claimants; ticket; ticket = ticket->next)
        add_waiter(question, ticket);
    for (const struct lane *lane = question->scheduler->lanes; lane; lane = lane->hh.next) {
        const struct ticket *ticket = lane->tickets;

        for (size_t count = 0; ticket && count < WAITERS_PER_LANE_MAX; count++, ticket = ticket->next)
            add_waiter(question, ticket);
    }
}

static bool suffice(const struct question *question, const struct buffer *gone, const uint64_t *goal)
{
    auto_free uint64_t *starts = try_without(question, gone, true);

    for (size_t i = 0; i < question->n_waiters; i++)
        if (starts[i] < goal[i])
            return false;
    return true;
}

static void spare_unneeded(const struct question *question, struct buffer *holders)
{
    auto_free uint64_t *goal = try_without(question, holders, true);
    auto_free uint64_t *without_devices = try_without(question, holders, false);
    auto_buffer struct buffer all = {0};

    for (size_t i = 0; i < question->n_waiters; i++)
        goal[i] = goal[i] > without_devices[i] ? goal[i] : 0;
    if (suffice(question, &(struct buffer){0}, goal))
        buffer_clear(holders);

    buffer_append(&all, holders->data, holders->size);
    VECTOR_FOREACH(const struct ticket *, spared, &all) {
        auto_buffer struct buffer others = {0};

        VECTOR_FOREACH(const struct ticket *, holder, holders)
            if (*holder != *spared)
                buffer_append(&others, holder, sizeof(const struct ticket *));
        if (suffice(question, &others, goal))
            buffer_assign(holders, others.data, others.size);
    }
}

void vacancy_narrow(struct scheduler *scheduler, uint64_t now_usec, struct buffer *holders)
{
    struct question question = {scheduler, now_usec};

    if (holders->size > 0)
        list_waiters(&question);
    if (question.n_waiters > 0)
        spare_unneeded(&question, holders);
    else
        buffer_clear(holders);
    buffer_clear(&question.waiters);
}
