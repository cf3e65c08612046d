/* What preemption promises to claimants, and to the jobs that it must leave alone. */
#include "trial.h"

/* Counting the jobs of its queue that started earlier, and those that cannot be preempted. */
static bool is_borrower(const struct trial *trial, const struct world_job *job, size_t resource)
{
    uint64_t held = 0;

    WORLD_FOREACH_JOB(other, trial->world)
        if (is_running(other) && !other->is_leaving && other->queue == job->queue &&
            (other->start_number <= job->start_number || other->job.no_borrow))
            held += need(other, resource);
    return need(job, resource) && held > trial->guarantee[job->queue->position][resource];
}

void check_victims(struct trial *trial, const struct decision *decision)
{
    const struct world_job *claimant = job_of(decision->ticket);

    if (!trial->world->policy.preempts)
        trial_fail(trial, "nothing is reclaimed without preemption", claimant);

    VECTOR_FOREACH(struct ticket *, ticket, &decision->victims) {
        const struct world_job *victim = job_of(*ticket);
        bool borrows = false;

        for (size_t i = 0; i < WORLD_RESOURCES; i++)
            borrows |= need(claimant, i) && any_queue_names(trial, i) && is_borrower(trial, victim, i);
        if (!is_running(victim) || victim->is_leaving || victim->job.no_borrow || !borrows)
            trial_fail(trial, "only a job that borrows what the claimant needs is preempted", victim);
    }
}

/* Within its own queue's guarantee, in all that any queue is guaranteed. */
static bool is_within_own_guarantee(const struct trial *trial, const struct world_job *job,
                                    bool counts_those_ahead)
{
    bool is_named = false;

    for (size_t i = 0; i < WORLD_RESOURCES; i++) {
        uint64_t wanted = need(job, i);
        if (!wanted || !any_queue_names(trial, i))
            continue;

        WORLD_FOREACH_JOB(other, trial->world)
            if (other != job && other->queue == job->queue &&
                (is_running(other) ||
                 (counts_those_ahead && (other->is_claiming || may_be_ahead_in_queue(other, job)))))
                wanted += need(other, i);
        if (wanted > trial->guarantee[job->queue->position][i])
            return false;
        is_named = true;
    }
    return is_named;
}

/* A guarantee gives no right to a named device, to a place under a user's or a job limit, or to a resource of
 * which no queue has a guarantee. */
static bool contends_for_what_is_not_guaranteed(const struct trial *trial, const struct world_job *job)
{
    LIMITS_FOREACH(limit, job)
        for (size_t i = 0; i <= JOBS; i++) {
            uint64_t wanted = 0;
            if (!need(job, i) || (limit.kind != LIMIT_USER && any_queue_names(trial, i)))
                continue;

            WORLD_FOREACH_JOB(other, trial->world)
                if (limit_covers(limit, other))
                    wanted += need(other, i);
            if (wanted > limit_size(trial, limit, job, i))
                return true;
        }
    return job->job.request.pins.size > 0;
}

/* As can happen once a device has gone out of service. */
static bool no_borrow_jobs_pass_a_guarantee(const struct trial *trial, const struct world_job *job)
{
    WORLD_FOREACH_JOB(safe, trial->world)
        for (size_t i = 0; is_running(safe) && safe->job.no_borrow && i < WORLD_RESOURCES; i++) {
            uint64_t held = 0, owned = trial->guarantee[safe->queue->position][i];

            WORLD_FOREACH_JOB(other, trial->world)
                if (is_running(other) && other->job.no_borrow && other->queue == safe->queue)
                    held += need(other, i);
            if (need(job, i) && any_queue_names(trial, i) && held > owned)
                return true;
        }
    return false;
}

void check_guarantees(struct trial *trial)
{
    const struct world *world = trial->world;

    WORLD_FOREACH_JOB(job, world) {
        if (!world->policy.preempts || is_running(job) || !is_within_own_guarantee(trial, job, true) ||
            contends_for_what_is_not_guaranteed(trial, job) || no_borrow_jobs_pass_a_guarantee(trial, job))
            job->guarantee_due_usec = 0;
        else if (!job->guarantee_due_usec)
            job->guarantee_due_usec = world->now_usec + world->policy.grace_usec;
        else if (world->now_usec >= job->guarantee_due_usec)
            trial_fail(trial, "a job within its queue's guarantee starts within the grace", job);
    }
}

void note_claim(struct trial *trial, const struct decision *decision)
{
    struct world_job *claimant = job_of(decision->ticket);

    /* Its own guarantee outranks a claim that rests on an ancestor's, or borrows some other resource. */
    if (!claimant->is_claiming && is_within_own_guarantee(trial, claimant, false))
        WORLD_FOREACH_JOB(other, trial->world)
            if (other->claim_due_usec && !other->claim_is_its_own)
                other->claim_due_usec = 0;

    if (decision->victims.size > 0 && !claimant->claim_due_usec) {
        claimant->claim_due_usec = trial->world->now_usec + trial->world->policy.grace_usec;
        claimant->claim_is_its_own = is_within_own_guarantee(trial, claimant, true);
    }
}

void check_claims(struct trial *trial)
{
    WORLD_FOREACH_JOB(job, trial->world)
        if (job->claim_due_usec && trial->world->now_usec >= job->claim_due_usec)
            trial_fail(trial, "a job for which others are preempted starts within the grace", job);
}
