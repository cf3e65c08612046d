/* A job that fits waits only because what it needs is kept for jobs that the rules put ahead of it. */
#include "sched/explain.h"
#include "trial.h"

#include <math.h>

#define SHARE_TOLERANCE 1e-9

/* Leaving aside the jobs ahead of it, so this errs towards yes. */
static bool may_be_within_a_guarantee(const struct trial *trial, const struct world_job *job)
{
    for (const struct queue_spec *queue = job->queue; queue->parent; queue = queue->parent) {
        bool is_named = false, fits = true;

        for (size_t i = 0; i < WORLD_RESOURCES; i++)
            if (need(job, i) && queue_names(trial, queue, i)) {
                is_named = true;
                fits &= queue_used(trial, queue, i) + need(job, i) <= trial->guarantee[queue->position][i];
            }
        if (is_named && fits)
            return true;
    }
    return false;
}

/* Counting every job that may be ahead of it, so this errs towards no. */
static bool is_surely_within_guarantee(const struct trial *trial, const struct world_job *job)
{
    bool is_named = false;

    for (size_t i = 0; i < WORLD_RESOURCES; i++) {
        uint64_t wanted = need(job, i);
        if (!wanted || !queue_names(trial, job->queue, i))
            continue;

        WORLD_FOREACH_JOB(other, trial->world)
            if (other->queue == job->queue &&
                (is_running(other) || other->is_claiming || may_be_ahead_in_queue(other, job)))
                wanted += need(other, i);
        if (wanted > trial->guarantee[job->queue->position][i])
            return false;
        is_named = true;
    }
    return is_named;
}

static double relative_share(const struct trial *trial, const struct queue_spec *queue)
{
    double used = 0, guaranteed = SHARE_TOLERANCE;

    for (size_t i = 0; i < WORLD_RESOURCES; i++) {
        double total = fmax((double)trial->maximum[0][i], 1);

        used = fmax(used, (double)queue_used(trial, queue, i) / total);
        guaranteed = fmax(guaranteed, (double)trial->guarantee[queue->position][i] / total);
    }
    return used / guaranteed;
}

static const struct queue_spec *branch_apart_from(const struct queue_spec *queue,
                                                  const struct queue_spec *other)
{
    return is_inside(other, queue->parent) ? queue : branch_apart_from(queue->parent, other);
}

static bool may_go_first(const struct trial *trial, const struct world_job *job,
                         const struct world_job *other)
{
    if (job->is_claiming || other->is_claiming)
        return job->is_claiming;

    bool is_guaranteed = may_be_within_a_guarantee(trial, job);
    if (is_guaranteed != is_surely_within_guarantee(trial, other))
        return is_guaranteed;
    if (job->queue == other->queue)
        return may_be_ahead_in_queue(job, other);
    return relative_share(trial, branch_apart_from(job->queue, other->queue)) <=
           relative_share(trial, branch_apart_from(other->queue, job->queue)) * (1 + SHARE_TOLERANCE);
}

static bool may_keep(const struct trial *trial, const struct world_job *job, struct limit shared)
{
    if (!limit_covers(shared, job) || !fits_idle_machine(trial, job))
        return false;
    if (job->is_claiming)
        return true;

    LIMITS_FOREACH(limit, job) {
        if (limit.kind == shared.kind && limit.queue == shared.queue)
            break;
        if (!fits_limit(trial, limit, job))
            return false;
    }
    return fits_beside_guarantees(trial, job, true);
}

static bool is_kept_from(const struct trial *trial, const struct world_job *job, struct limit limit)
{
    uint64_t kept[JOBS + 1] = {0}, size[JOBS + 1];

    for (size_t i = 0; i <= JOBS; i++)
        size[i] = limit_size(trial, limit, job, i);

    WORLD_FOREACH_JOB(other, trial->world) {
        if (other == job || is_running(other) || !may_keep(trial, other, limit) ||
            !(may_go_first(trial, other, job) || (other->is_claiming && job->is_claiming)))
            continue;
        STRINGS_FOREACH(pin, &other->job.request.pins)
            if (!limit.queue->parent && strings_contain(&job->job.request.pins, pin))
                return true;
        for (size_t i = 0; i <= JOBS; i++)
            if (limit_size(trial, limit, other, i) != NO_LIMIT) {
                size[i] = limit_size(trial, limit, other, i);
                kept[i] += need(other, i);
            }
    }
    for (size_t i = 0; i <= JOBS; i++)
        if (need(job, i) && kept[i] && limit_used(trial, limit, i) + kept[i] + need(job, i) > size[i])
            return true;
    return false;
}

void check_nothing_idles(struct trial *trial)
{
    const struct world_job *fitting = NULL;
    bool awaits_room = false;

    WORLD_FOREACH_JOB(job, trial->world) {
        if (is_running(job))
            continue;
        if (!fits_now(trial, job)) {
            awaits_room = awaits_room || fits_idle_machine(trial, job);
            continue;
        }

        bool is_kept = false;
        LIMITS_FOREACH(limit, job)
            is_kept = is_kept || is_kept_from(trial, job, limit);
        if (!is_kept)
            trial_fail(trial, "a job that fits waits only for what jobs ahead of it need", job);
        fitting = job;
    }
    if (fitting && !awaits_room)
        trial_fail(trial, "jobs that fit do not all wait for each other", fitting);
}

void check_survey_agrees(struct trial *trial)
{
    explain_prepare(trial->world->scheduler, trial->world->now_usec);
    WORLD_FOREACH_JOB(job, trial->world) {
        auto_buffer struct buffer text = {0};

        if (is_running(job))
            continue;
        explain_wait(trial->world->scheduler, &job->ticket, &text);
        if (text.size == 0 || strcmp(text.data, "about to start") == 0)
            trial_fail(trial, "every job left waiting has an obstacle in the unpruned survey", job);
    }
}
