#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define DECISIONS_AT_ONCE_MAX 1000
#define UNTIMED_SECONDS_MAX 100

static void copy_sizes(const struct queue_status *status, void *userdata)
{
    struct trial *trial = userdata;

    memcpy(trial->guarantee[status->spec->position], status->guarantee, sizeof trial->guarantee[0]);
    memcpy(trial->maximum[status->spec->position], status->maximum, sizeof trial->maximum[0]);
}

static void read_sizes(struct trial *trial)
{
    scheduler_visit_queues(world_scheduler(trial->world), copy_sizes, trial);
    POLICY_FOREACH_QUEUE(queue, &trial->world->policy) {
        const uint64_t *owned = trial->guarantee[(*queue)->position];

        trial_note(trial, "%s owns gpu %" PRIu64 " fpga %" PRIu64 " vcores %" PRIu64 " memory %" PRIu64,
                   (*queue)->path, owned[GPU_INDEX], owned[FPGA_INDEX], owned[VCORES_INDEX],
                   owned[MEMORY_INDEX]);
    }
    check_division(trial);
}

void trial_init(struct trial *trial, unsigned seed)
{
    *trial = (struct trial){seed, seed * 2654435761U};
    generate_world(trial);
    read_sizes(trial);
    memcpy(trial->full_guarantee, trial->guarantee, sizeof trial->guarantee);
}

void trial_done(struct trial *trial)
{
    world_free(trial->world);
    buffer_clear(&trial->log);
}

void trial_note(struct trial *trial, const char *format, ...)
{
    char line[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    buffer_printf(&trial->log, "%" PRIu64 "s: %s\n", trial->world->now_usec / USEC_PER_SEC, line);
}

static void print_job(struct world *world, const struct world_job *job)
{
    auto_buffer struct buffer text = {0};

    if (is_running(job))
        strings_join(&job->job.devices, " ", &text);
    else
        explain(world, job->job.id, &text);
    fprintf(stderr,
            "job %" PRIu64 " in %s, user %u priority %d: gpu %" PRIu64 " %s fpga %" PRIu64 " vcores %" PRIu64
            " memory %" PRIu64 " limit %" PRIu64 "s%s; %s: %s\n",
            job->job.id, job->job.queue, job->job.uid, job->job.priority, need(job, GPU_INDEX),
            buffer_text(&job->job.request.pins), need(job, FPGA_INDEX), need(job, VCORES_INDEX),
            need(job, MEMORY_INDEX), job->job.time_limit_usec / USEC_PER_SEC,
            job->job.no_borrow ? " no-borrow" : "",
            job->is_leaving   ? "leaving"
            : is_running(job) ? "running"
                              : "waiting",
            buffer_text(&text));
}

void trial_fail(struct trial *trial, const char *promise, const struct world_job *job)
{
    fputs(buffer_text(&trial->log), stderr);
    WORLD_FOREACH_JOB(live, trial->world)
        print_job(trial->world, live);
    fail_msg("ALLOT_SEED=%u breaks \"%s\" (job %" PRIu64 ")", trial->seed, promise, job ? job->job.id : 0);
}

uint64_t trial_submit(struct trial *trial, struct ask ask)
{
    uint64_t id = submit_ask(trial->world, ask);

    if (id)
        trial_note(trial, "%" PRIu64 " joins %s", id, ask.queue);
    return id;
}

void trial_finish(struct trial *trial, struct world_job *job)
{
    trial_note(trial, "%" PRIu64 " ends", job->job.id);
    finish(trial->world, job->job.id);
}

void trial_drain(struct trial *trial, const char *device, bool drained)
{
    trial_note(trial, "%s is %s", device, drained ? "drained" : "resumed");
    set_drained(trial->world, device, drained);
    read_sizes(trial);

    /* The guarantees have changed, so what they promised starts afresh. */
    WORLD_FOREACH_JOB(job, trial->world)
        job->guarantee_due_usec = job->claim_due_usec = 0;
}

static void choose_stop(struct trial *trial, struct world_job *job)
{
    uint64_t limit_usec = job->job.time_limit_usec;

    if (trial->jobs_run_to_limits || (limit_usec && roll(trial, 2)))
        job->stops_usec = limit_usec ? job->job.started_usec + limit_usec : USEC_NEVER;
    else
        job->stops_usec =
            job->job.started_usec +
            SECONDS(1 + roll(trial, (unsigned)(limit_usec / USEC_PER_SEC) ?: UNTIMED_SECONDS_MAX));
}

void trial_run_jobs_to_limits(struct trial *trial)
{
    trial_note(trial, "jobs now run to their limits");
    trial->jobs_run_to_limits = true;
    WORLD_FOREACH_JOB(job, trial->world)
        if (is_running(job) && !job->is_leaving)
            choose_stop(trial, job);
}

/* Cancels a backfilled job instead, to see when the one that it would have passed starts without it. */
static void refuse_backfill(struct trial *trial, const struct decision *decision)
{
    trial->refused_passed_job = decision->passed_job;
    trial->refused_until_usec = trial->world->now_usec + decision->ticket->job->time_limit_usec;
    trial_note(trial, "%" PRIu64 " would pass %" PRIu64 " until %" PRIu64 "s", decision->ticket->job->id,
               decision->passed_job, trial->refused_until_usec / USEC_PER_SEC);
    trial_finish(trial, job_of(decision->ticket));
    trial_run_jobs_to_limits(trial);
}

static void start(struct trial *trial, const struct decision *decision)
{
    struct world_job *job = job_of(decision->ticket);

    check_start(trial, decision);
    if (decision->passed_job && trial->backfills_until_refusal && --trial->backfills_until_refusal == 0) {
        refuse_backfill(trial, decision);
        return;
    }
    if (job->job.id == trial->refused_passed_job && trial->world->now_usec < trial->refused_until_usec &&
        !job->is_claiming)
        trial_fail(trial, "backfill never delays the job that it passes", job);

    trial_note(trial, "%" PRIu64 " starts, passing %" PRIu64, job->job.id, decision->passed_job);
    carry_out(trial->world, decision);
    choose_stop(trial, job);
    job->guarantee_due_usec = job->claim_due_usec = 0;
}

static void reclaim(struct trial *trial, const struct decision *decision)
{
    struct world *world = trial->world;

    trial_note(trial, "%" PRIu64 " claims", decision->ticket->job->id);
    check_victims(trial, decision);
    note_claim(trial, decision);
    carry_out(world, decision);
    VECTOR_FOREACH(struct ticket *, ticket, &decision->victims) {
        struct world_job *victim = job_of(*ticket);
        uint64_t stops_usec = world->now_usec + world->policy.grace_usec * roll(trial, 3) / 2;

        trial_note(trial, "%" PRIu64 " is preempted", victim->job.id);
        victim->stops_usec = MIN(victim->stops_usec, stops_usec);
        trial->n_preempted++;
        /* Backfill goes by time limits, and cannot foresee that a job will be cut short. */
        trial->refused_passed_job = 0;
    }
}

static struct world_job *next_to_stop(const struct world *world)
{
    struct world_job *next = NULL;

    WORLD_FOREACH_JOB(job, world)
        if (is_running(job) && job->stops_usec < (next ? next->stops_usec : USEC_NEVER))
            next = job;
    return next;
}

void trial_settle(struct trial *trial)
{
    struct world *world = trial->world;

    for (unsigned count = 0;; count++) {
        auto_decision struct decision decision = {0};

        scheduler_decide(world->scheduler, world->now_usec, &decision);
        if (decision.kind == DECIDE_NOTHING)
            break;
        if (count == DECISIONS_AT_ONCE_MAX)
            trial_fail(trial, "decisions come to an end", job_of(decision.ticket));
        (decision.kind == DECIDE_START ? start : reclaim)(trial, &decision);
    }

    WORLD_FOREACH_JOB(job, world)
        job->is_claiming = job->ticket.state == TICKET_CLAIMING;
    check_survey_agrees(trial);
    if (!trial->is_endless)
        check_nothing_idles(trial);

    const struct world_job *next = next_to_stop(world);
    if (!trial->is_endless && (!next || next->stops_usec > world->now_usec)) {
        check_guarantees(trial);
        check_claims(trial);
    }
}

bool trial_step(struct trial *trial, uint64_t until_usec)
{
    struct world_job *next = next_to_stop(trial->world);
    if (!next || next->stops_usec > until_usec)
        return false;

    trial->world->now_usec = next->stops_usec;
    trial_finish(trial, next);
    trial_settle(trial);
    return true;
}
