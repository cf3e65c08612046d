#include "simulate/outcome.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sched/replay.h"

#include <sys/param.h>

#define USEC_PER_HOUR 3600e6

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

static int compare_arrivals(const void *a, const void *b)
{
    const struct arrival *left = a, *right = b;

    return compare_numbers(&left->submitted_usec, &right->submitted_usec)
               ?: (left->position < right->position ? -1 : 1);
}

static struct request take_request(const struct workload *workload, struct arrival *arrival)
{
    struct request request = arrival->request;

    arrival->request = (struct request){0};
    for (size_t i = 0; i < workload->machine.n_resources; i++)
        if (!workload->size_sources[i] && request_amount(&request, i) > 0)
            request_set_amount(&request, i, 0);
    return request;
}

static struct replay_job make_job(const struct workload *workload, struct arrival *arrival, uint64_t id)
{
    struct job job = {
        .id = id,
        .uid = arrival->route->uid,
        .queue = must(strdup(queue_spec_label(arrival->route->queue))),
        .priority = arrival->priority,
        .no_borrow = arrival->no_borrow,
        .request = take_request(workload, arrival),
        .time_limit_usec = arrival->time_limit_usec,
        .submitted_usec = arrival->submitted_usec,
    };
    return (struct replay_job){job, arrival->duration_usec};
}

static void count_refusal(struct tally *tally, const char *reason)
{
    tally->n_jobs++;
    if (tally->n_refused++ == 0)
        text_assign(&tally->first_refusal, reason);
}

static void count_job(struct tally *tally, const struct machine *machine, const struct replay_job *played)
{
    const struct job *job = &played->job;
    if (job->state == ALLOT_FAILED) {
        count_refusal(tally, job->reason);
        return;
    }

    tally->n_jobs++;
    tally->n_never_started += job->state == ALLOT_WAITING;
    tally->n_timed_out += job->state == ALLOT_TIMEOUT;
    tally->n_preemptions += job->preemptions;
    if (job->state != ALLOT_WAITING)
        buffer_append(&tally->waited_usec, &played->waited_usec, sizeof played->waited_usec);
    VECTOR_FOREACH(const struct demand, demand, &job->request.demands) {
        double amount = (double)demand->amount / (double)machine->resources[demand->resource].unit;

        tally->used_hours[demand->resource] += amount * (double)played->ran_usec / USEC_PER_HOUR;
        tally->lost_hours[demand->resource] += amount * (double)played->wasted_usec / USEC_PER_HOUR;
    }
}

/* Percentiles are by nearest rank, so each is some job's wait. */
static struct waits summarise_waits(struct buffer *waited_usec)
{
    uint64_t *sorted = (uint64_t *)(void *)waited_usec->data;
    size_t count = waited_usec->size / sizeof *sorted;
    double sum = 0;
    if (count == 0)
        return (struct waits){0};

    qsort(sorted, count, sizeof *sorted, compare_numbers);
    for (size_t i = 0; i < count; i++)
        sum += (double)sorted[i];
    return (struct waits){(uint64_t)(sum / (double)count), sorted[(count - 1) / 2],
                          sorted[(count * 95 - 1) / 100], sorted[count - 1]};
}

/* The jobs are those of the arrivals that have a queue, in the same order. */
static void sum_up(struct outcome *outcome, const struct workload *workload, const struct replay_job *job)
{
    uint64_t first_usec = USEC_NEVER;

    outcome->n_tallies = workload->config->policy.queues.size / sizeof(struct queue_spec *);
    outcome->tallies = must_calloc(outcome->n_tallies, sizeof *outcome->tallies);
    POLICY_FOREACH_QUEUE(queue, &workload->config->policy)
        outcome->tallies[(*queue)->position].queue = *queue;

    VECTOR_FOREACH(const struct arrival, arrival, &workload->arrivals) {
        first_usec = MIN(first_usec, arrival->submitted_usec);
        if (!arrival->route->queue) {
            count_refusal(outcome->tallies, arrival->route->refusal);
            continue;
        }
        for (const struct queue_spec *queue = arrival->route->queue; queue; queue = queue->parent)
            count_job(&outcome->tallies[queue->position], &workload->machine, job);
        outcome->span_usec = MAX(outcome->span_usec, usec_between(first_usec, job->job.ended_usec));
        job++;
    }
    for (size_t i = 0; i < outcome->n_tallies; i++)
        outcome->tallies[i].waits = summarise_waits(&outcome->tallies[i].waited_usec);
}

void outcome_simulate(struct outcome *outcome, struct workload *workload)
{
    auto_free struct replay_job *jobs = must_calloc(workload->n_arrivals + 1, sizeof *jobs);
    size_t n_jobs = 0;

    if (workload->n_arrivals > 0)
        qsort(workload->arrivals.data, workload->n_arrivals, sizeof(struct arrival), compare_arrivals);
    VECTOR_FOREACH(struct arrival, arrival, &workload->arrivals)
        if (arrival->route->queue) {
            jobs[n_jobs] = make_job(workload, arrival, n_jobs + 1);
            n_jobs++;
        }

    replay_run(&(struct replay){&workload->config->policy, &workload->machine, jobs, n_jobs, .admits = true});
    sum_up(outcome, workload, jobs);
    for (size_t i = 0; i < n_jobs; i++)
        job_done(&jobs[i].job);
}

void outcome_done(struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_tallies; i++) {
        free(outcome->tallies[i].first_refusal);
        buffer_clear(&outcome->tallies[i].waited_usec);
    }
    free(outcome->tallies);
}

double outcome_share(const struct outcome *outcome, const struct tally *tally, const struct machine *machine,
                     size_t resource)
{
    double supply_hours = (double)machine->resources[resource].total /
                          (double)machine->resources[resource].unit * (double)outcome->span_usec /
                          USEC_PER_HOUR;

    return supply_hours > 0 ? tally->used_hours[resource] / supply_hours : 0;
}
