/*
 * The scheduler's promises, over random trees and workloads. Every decision of every test here goes through
 * all the checks. ALLOT_SEEDS sets how many seeds to try, ALLOT_SEED the first, and ALLOT_PROPERTY a pattern
 * for the tests to run.
 */
#include "trial.h"

#include <stdlib.h>

#define QUICK_SEEDS 100
#define EVENTS 80
#define PREEMPTIONS_PER_JOB_MAX 10
#define STREAM_DEPTH 2
#define STREAM_STARTS_MAX 20000

static unsigned setting(const char *name, unsigned otherwise)
{
    const char *text = getenv(name);

    return text ? (unsigned)strtoul(text, NULL, 10) : otherwise;
}

static void for_each_seed(void (*play)(struct trial *trial))
{
    unsigned first = setting("ALLOT_SEED", 1),
             count = setting("ALLOT_SEEDS", getenv("ALLOT_SEED") ? 1 : QUICK_SEEDS);

    for (unsigned seed = first; seed - first < count; seed++) {
        auto_trial struct trial trial;

        trial_init(&trial, seed);
        play(&trial);
    }
}

static void cancel_a_waiting_job(struct trial *trial)
{
    WORLD_FOREACH_JOB(job, trial->world)
        if (!is_running(job) && roll(trial, 4) == 0) {
            trial_finish(trial, job);
            return;
        }
}

static void play_events(struct trial *trial)
{
    unsigned gap_seconds = 2 + roll(trial, 25);

    for (int i = 0; i < EVENTS; i++) {
        uint64_t usec = trial->world->now_usec + SECONDS(roll(trial, gap_seconds));
        unsigned event = roll(trial, 25);

        while (!trial->jobs_run_to_limits && trial_step(trial, usec))
            continue;
        if (trial->jobs_run_to_limits)
            return;

        trial->world->now_usec = usec;
        if (event == 0) {
            const char *device = generate_device(trial);
            trial_drain(trial, device, !machine_device(&trial->world->machine, device)->drain_reason);
        } else if (event == 1) {
            cancel_a_waiting_job(trial);
        } else {
            trial_submit(trial, generate_ask(trial));
        }
        /* Several things may happen between two turns of the daemon. */
        if (roll(trial, 4) == 0)
            trial_submit(trial, generate_ask(trial));
        trial_settle(trial);
    }
}

static void play_out(struct trial *trial)
{
    uint64_t preemptions_max = trial->n_preempted + PREEMPTIONS_PER_JOB_MAX * trial->world->last_id;

    while (trial_step(trial, USEC_NEVER))
        if (trial->n_preempted > preemptions_max)
            trial_fail(trial, "preemption never cycles", NULL);
}

static void play_to_the_end(struct trial *trial)
{
    play_events(trial);
    MACHINE_FOREACH_DEVICE(device, &trial->world->machine)
        if (device->drain_reason)
            trial_drain(trial, device->id, false);
    trial_settle(trial);
    play_out(trial);
    if (trial->world->jobs)
        trial_fail(trial, "every job that was admitted runs to its end", trial->world->jobs);
}

static void every_job_runs_in_the_end(void **state)
{
    for_each_seed(play_to_the_end);
}

static void play_with_jobs_that_stay(struct trial *trial)
{
    play_events(trial);
    trial_run_jobs_to_limits(trial);
    play_out(trial);
}

static void preemption_stops_though_jobs_never_end(void **state)
{
    for_each_seed(play_with_jobs_that_stay);
}

static void play_without_one_backfill(struct trial *trial)
{
    trial->backfills_until_refusal = 1 + roll(trial, 3);
    play_events(trial);
    while (trial_step(trial, trial->refused_until_usec))
        continue;
}

static void a_passed_job_would_not_have_started_sooner(void **state)
{
    for_each_seed(play_without_one_backfill);
}

/* Guarantees go first, so jobs within them can keep a borrower out for ever: by filling them, or by taking
 * something that they do not measure. */
static bool guarantees_leave_room_for(const struct trial *trial, const struct world_job *job)
{
    bool is_within_own = true, is_measured = true;

    POLICY_FOREACH_QUEUE(queue, &trial->world->policy)
        is_measured &= !is_inside(job->queue, *queue) || (*queue)->max_running == NO_LIMIT;
    for (size_t i = 0; i < WORLD_RESOURCES; i++) {
        is_within_own &= need(job, i) <= trial->guarantee[job->queue->position][i];
        for (size_t j = 0; need(job, i) && j < WORLD_RESOURCES; j++)
            POLICY_FOREACH_QUEUE(queue, &trial->world->policy)
                is_measured &= queue_names(trial, *queue, i) || !queue_names(trial, *queue, j);
    }
    is_measured &= job->queue->rules.user_max_running == NO_LIMIT && !job->queue->user_limit.line;
    return is_within_own || (is_measured && fits_beside_guarantees(trial, job, false));
}

static void top_up_stream(struct trial *trial, const struct queue_spec *queue)
{
    unsigned n_waiting = 0;

    WORLD_FOREACH_JOB(job, trial->world)
        n_waiting += job->queue == queue && !is_running(job);
    for (; n_waiting <= STREAM_DEPTH; n_waiting++) {
        struct ask ask = generate_ask(trial);

        trial_submit(trial,
                     (struct ask){queue_spec_label(queue), .gpu = ask.gpu > 0, .vcores = ask.vcores > 0,
                                  .uid = ask.uid, .priority = ask.priority, .seconds = ask.seconds});
    }
}

static bool step_stream(struct trial *trial, unsigned streaming)
{
    for (size_t i = 0; i < trial->n_leaves; i++)
        if (streaming & 1U << i)
            top_up_stream(trial, trial->leaves[i]);
    trial_settle(trial);
    return trial_step(trial, USEC_NEVER);
}

static void play_endless_stream(struct trial *trial)
{
    struct world *world = trial->world;
    unsigned streaming = roll(trial, 1U << trial->n_leaves);

    streaming |= roll(trial, 1U << trial->n_leaves);
    trial->is_endless = true;
    for (int i = 0; i < EVENTS / 4; i++) {
        struct ask ask = generate_ask(trial);

        step_stream(trial, streaming);
        ask.gpu += ask.gpu ? roll(trial, 4) : 0;
        uint64_t id = trial_submit(trial, ask), since = world->n_starts;
        struct world_job *job = job_with_id(world, id);

        if (job && !guarantees_leave_room_for(trial, job)) {
            trial_finish(trial, job);
            continue;
        }
        while ((job = job_with_id(world, id)) && !job->start_number)
            if (!step_stream(trial, streaming) || world->n_starts > since + STREAM_STARTS_MAX)
                trial_fail(trial, "no job starves", job);
        if (world->n_starts > since + EVENTS)
            return;
    }
}

static void no_job_starves_in_an_endless_stream_of_small_ones(void **state)
{
    for_each_seed(play_endless_stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_job_runs_in_the_end),
        cmocka_unit_test(preemption_stops_though_jobs_never_end),
        cmocka_unit_test(a_passed_job_would_not_have_started_sooner),
        cmocka_unit_test(no_job_starves_in_an_endless_stream_of_small_ones),
    };

    cmocka_set_test_filter(getenv("ALLOT_PROPERTY"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
