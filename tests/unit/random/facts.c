#include "trial.h"

#include <sys/param.h>

uint64_t need(const struct world_job *job, size_t resource)
{
    return resource == JOBS ? 1 : request_amount(&job->job.request, resource);
}

bool is_running(const struct world_job *job)
{
    return job->job.state == ALLOT_RUNNING;
}

bool is_inside(const struct queue_spec *inner, const struct queue_spec *outer)
{
    return inner && (inner == outer || is_inside(inner->parent, outer));
}

uint64_t queue_used(const struct trial *trial, const struct queue_spec *queue, size_t resource)
{
    uint64_t used = 0;

    WORLD_FOREACH_JOB(job, trial->world)
        if (is_running(job) && is_inside(job->queue, queue))
            used += need(job, resource);
    return used;
}

bool queue_names(const struct trial *trial, const struct queue_spec *queue, size_t resource)
{
    return resource != JOBS && queue_spec_guarantees(queue, trial->world->machine.resources[resource].name);
}

bool any_queue_names(const struct trial *trial, size_t resource)
{
    POLICY_FOREACH_QUEUE(queue, &trial->world->policy)
        if ((*queue)->parent && queue_names(trial, *queue, resource))
            return true;
    return false;
}

bool may_be_ahead_in_queue(const struct world_job *job, const struct world_job *of)
{
    if (job->queue->rules.order == ORDER_PRIORITY && job->job.priority != of->job.priority)
        return job->job.priority > of->job.priority;
    return job->job.id < of->job.id || (job->queue->rules.order == ORDER_FAIR && job->job.uid != of->job.uid);
}

struct limit wider_limit(struct limit limit)
{
    if (limit.kind == LIMIT_MAXIMUM)
        return (struct limit){LIMIT_MAXIMUM, limit.queue->parent};
    return (struct limit){limit.kind == LIMIT_USER ? LIMIT_GUARANTEE : LIMIT_MAXIMUM, limit.queue};
}

bool limit_covers(struct limit limit, const struct world_job *job)
{
    return is_inside(job->queue, limit.queue) && (limit.kind != LIMIT_USER || job->job.uid == limit.uid);
}

static uint64_t count_devices(const struct trial *trial, size_t resource, bool only_held)
{
    uint64_t count = 0;

    MACHINE_FOREACH_DEVICE(device, &trial->world->machine)
        count += device->resource == resource && !device->drain_reason && (device->holder || !only_held);
    return count;
}

static bool counts_devices(const struct trial *trial, struct limit limit, size_t resource)
{
    return !limit.queue->parent && resource != JOBS && trial->world->machine.resources[resource].of_devices;
}

static uint64_t user_limit(const struct trial *trial, const struct queue_spec *queue, size_t resource)
{
    struct share share = shares_of(&queue->user_limit, trial->world->machine.resources[resource].name);
    uint64_t guarantee = trial->full_guarantee[queue->position][resource];

    if (share.kind == SHARE_PERCENT && guarantee > 0)
        return (share.value * guarantee + WHOLE_PERCENT - 1) / WHOLE_PERCENT;
    return share.kind == SHARE_ABSOLUTE ? share.value : NO_LIMIT;
}

uint64_t limit_size(const struct trial *trial, struct limit limit, const struct world_job *job,
                    size_t resource)
{
    const struct queue_spec *queue = limit.queue;

    if (limit.kind == LIMIT_USER)
        return resource == JOBS ? queue->rules.user_max_running : user_limit(trial, queue, resource);
    if (limit.kind == LIMIT_GUARANTEE)
        return job->job.no_borrow && any_queue_names(trial, resource)
                   ? trial->guarantee[queue->position][resource]
                   : NO_LIMIT;
    if (resource == JOBS)
        return queue->max_running;
    if (counts_devices(trial, limit, resource))
        return count_devices(trial, resource, false);

    /* One that is only its parent's is checked there, where devices out of service are left out. */
    uint64_t maximum = trial->maximum[queue->position][resource];
    return queue->parent && maximum == trial->maximum[queue->parent->position][resource] ? NO_LIMIT : maximum;
}

uint64_t limit_used(const struct trial *trial, struct limit limit, size_t resource)
{
    uint64_t used = 0;

    if (counts_devices(trial, limit, resource))
        return count_devices(trial, resource, true);
    WORLD_FOREACH_JOB(job, trial->world)
        if (is_running(job) && limit_covers(limit, job))
            used += need(job, resource);
    return used;
}

bool fits_limit(const struct trial *trial, struct limit limit, const struct world_job *job)
{
    for (size_t i = 0; i <= JOBS; i++) {
        uint64_t size = need(job, i) ? limit_size(trial, limit, job, i) : NO_LIMIT;

        if (size != NO_LIMIT && limit_used(trial, limit, i) + need(job, i) > size)
            return false;
    }
    return true;
}

bool fits_now(const struct trial *trial, const struct world_job *job)
{
    STRINGS_FOREACH(pin, &job->job.request.pins)
        if (!device_is_free(machine_device(&trial->world->machine, pin)))
            return false;
    LIMITS_FOREACH(limit, job)
        if (!fits_limit(trial, limit, job))
            return false;
    return true;
}

bool fits_idle_machine(const struct trial *trial, const struct world_job *job)
{
    STRINGS_FOREACH(pin, &job->job.request.pins)
        if (!device_in_service(machine_device(&trial->world->machine, pin)))
            return false;
    LIMITS_FOREACH(limit, job)
        for (size_t i = 0; i <= JOBS; i++)
            if (need(job, i) && need(job, i) > limit_size(trial, limit, job, i))
                return false;
    return true;
}

bool fits_beside_guarantees(const struct trial *trial, const struct world_job *job, bool only_held)
{
    for (size_t i = 0; i < WORLD_RESOURCES; i++) {
        uint64_t wanted = need(job, i);

        for (const struct queue_spec *queue = job->queue; wanted > 0 && queue->parent;
             queue = queue->parent) {
            POLICY_FOREACH_QUEUE(other, &trial->world->policy)
                if (*other != queue && (*other)->parent == queue->parent)
                    wanted += MIN(trial->guarantee[(*other)->position][i],
                                  only_held ? queue_used(trial, *other, i) : NO_LIMIT);
            if (wanted > limit_size(trial, (struct limit){LIMIT_MAXIMUM, queue->parent}, job, i))
                return false;
        }
    }
    return true;
}
