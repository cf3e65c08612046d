/* What must never be passed, whatever the order. */
#include "trial.h"

void check_division(struct trial *trial)
{
    POLICY_FOREACH_QUEUE(item, &trial->world->policy)
        for (size_t i = 0; i < WORLD_RESOURCES; i++) {
            const struct queue_spec *queue = *item;
            struct share written = shares_of(&queue->maximum, trial->world->machine.resources[i].name);
            uint64_t guarantee = trial->guarantee[queue->position][i],
                     maximum = trial->maximum[queue->position][i];
            uint64_t handed_down = 0;

            POLICY_FOREACH_QUEUE(child, &trial->world->policy)
                if ((*child)->parent == queue)
                    handed_down += trial->guarantee[(*child)->position][i];
            if (handed_down > guarantee || guarantee > maximum)
                trial_fail(trial, "guarantees fit their parent's, and their own maximum", NULL);
            if ((written.kind == SHARE_ABSOLUTE && maximum > written.value) ||
                (queue->parent && maximum > trial->maximum[queue->parent->position][i]))
                trial_fail(trial, "a maximum is no more than was written, or than its parent's", NULL);
        }
}

void check_start(struct trial *trial, const struct decision *decision)
{
    const struct world_job *job = job_of(decision->ticket);
    uint64_t granted[WORLD_RESOURCES] = {0};

    if (is_running(job) || !fits_now(trial, job))
        trial_fail(trial, "no maximum, user limit or no-borrow job's guarantee is passed", job);

    STRINGS_FOREACH(id, &decision->devices) {
        const struct device *device = machine_device(&trial->world->machine, id);

        granted[device->resource]++;
        WORLD_FOREACH_JOB(other, trial->world)
            if (!device_in_service(device) || (is_running(other) && strings_contain(&other->job.devices, id)))
                trial_fail(trial, "no device is granted twice, or while out of service", job);
    }
    STRINGS_FOREACH(pin, &job->job.request.pins)
        if (!strings_contain(&decision->devices, pin))
            trial_fail(trial, "a job gets the devices that it names", job);
    if (granted[GPU_INDEX] != need(job, GPU_INDEX) || granted[FPGA_INDEX] != need(job, FPGA_INDEX))
        trial_fail(trial, "a job gets as many devices as it asks for", job);

    if (decision->passed_job && (!job->job.time_limit_usec ||
                                 trial->world->now_usec + job->job.time_limit_usec > decision->must_end_usec))
        trial_fail(trial, "a backfilled job's time limit ends before the passed job is due", job);
}
