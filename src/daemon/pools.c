#include "daemon/pools.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/arrays.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "model/condition.h"

#include <inttypes.h>

const char *pools_of(const struct daemon *daemon, const struct device *device)
{
    const struct device_pool *pool = pools_holding(&daemon->config->pools, device);

    return pool ? pool->name : NULL;
}

int pools_resource_for(struct daemon *daemon, const struct device *device, const char *reported)
{
    struct machine *machine = &daemon->machine;
    struct device *known = machine_device(machine, device->id);
    const char *pool = known && known->holder ? resource_pool(&machine->resources[known->resource])
                                              : pools_of(daemon, device);
    auto_free char *name = pool ? must_format("%s%c%s", reported, POOL_MARK, pool) : must(strdup(reported));

    int resource = machine_ensure_resource(machine, name);
    if (resource < 0)
        return resource;
    machine->resources[resource].of_devices = true;
    if (known)
        known->awaits_pool = !pool && pools_of(daemon, device);
    daemon->may_have_stray_pins |=
        daemon->config->pools.size > 0 && (!known || known->resource != (size_t)resource);
    return resource;
}

void pools_on_given_back(struct daemon *daemon, struct device *device)
{
    const struct resource *counted = &daemon->machine.resources[device->resource];
    if (strcmp(resource_pool(counted) ?: "", pools_of(daemon, device) ?: "") == 0)
        return;

    int resource = pools_resource_for(daemon, device, resource_public_name(counted).text);
    if (resource < 0) {
        device->health = HEALTH_FAULTY;
        text_assign(&device->fault, "there are too many resources for it to change pools");
        return;
    }
    device->resource = (size_t)resource;
    daemon->machine.generation++;
    daemon->devices_unsaved = true;
}

int pools_check_pins(const struct daemon *daemon, const char *pool, const struct buffer *pins,
                     struct allot_error *err)
{
    STRINGS_FOREACH(pin, pins) {
        const struct device *device = machine_find_device(&daemon->machine, pin);
        if (!device)
            continue;

        const char *actual = pools_of(daemon, device),
                   *former = resource_pool(&daemon->machine.resources[device->resource]);
        if (pool && strcmp(pool, actual ?: "") != 0)
            return error_say(err, ERANGE, "%s is not in pool %s", device->name, pool);
        if (!pool && actual)
            return error_say(err, ERANGE, "%s is in pool %s, so only %s gives it out", device->name, actual,
                             actual);
        if (!pool && former)
            return error_say(err, ERANGE, "%s stays in pool %s until its job ends", device->name, former);
    }
    return 0;
}

void pools_explain_refusal(const struct daemon *daemon, const struct request *request,
                           struct allot_error *err)
{
    const struct machine *machine = &daemon->machine;
    struct supply supply[RESOURCES_MAX];

    machine_supply(machine, supply);
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        for (size_t i = 0; i < machine->n_resources; i++) {
            const char *asked = machine->resources[demand->resource].name;
            const struct resource *pooled = &machine->resources[i];
            struct allot_error so_far = *err;

            if (resource_pool(pooled) && supply[i].total > 0 &&
                strcmp(resource_public_name(pooled).text, asked) == 0)
                error_format(err, 0, "%s; pool %s has %" PRIu64 " %s, which local jobs never get",
                             so_far.message, resource_pool(pooled), supply[i].total, asked);
        }
}

int pools_admit(const struct daemon *daemon, struct job *job, struct allot_error *err)
{
    const struct machine *machine = &daemon->machine;

    if (!pools_find(&daemon->config->pools, job->pool))
        return error_say(err, EINVAL, "the config has no pool '%s'", job->pool);
    VECTOR_FOREACH(const struct demand, demand, &job->request.demands)
        if (demand->resource > MEMORY_INDEX && request_unpinned(&job->request, machine, *demand) > 0)
            return error_say(err, EINVAL,
                             "a pool's job names its devices, and counts only vcores and memory");
    text_assign(&job->queue, "");
    return 0;
}

int pools_check_fit(const struct daemon *daemon, const struct job *job, struct allot_error *err)
{
    STRINGS_FOREACH(id, &job->request.pins) {
        const struct device *device = machine_device(&daemon->machine, id);
        auto_buffer struct buffer conditions = {};
        if (request_accepts(&daemon->machine, &job->request, device))
            continue;

        conditions_describe(&daemon->machine, &job->request, device->resource, &conditions);
        return error_say(err, ERANGE, "%s is not a device%s", device->name, buffer_text(&conditions));
    }
    return 0;
}

int pools_check_cancel(const struct live_job *live, struct allot_error *err)
{
    const struct job *job = &live->job;

    if (job_is_claim(job) && job->state == ALLOT_RUNNING &&
        pools_find(&live->daemon->config->pools, job->pool))
        return error_say(err, EPERM, "job %" PRIu64 " stands for %s, which only %s can stop", job->id,
                         job->name, job->pool);
    return 0;
}

bool pools_enqueue(struct live_job *live)
{
    struct daemon *daemon = live->daemon;
    struct allot_error unused;

    daemon->may_have_stray_pins |=
        pools_check_pins(daemon, live->job.pool, &live->job.request.pins, &unused) < 0;
    if (live->job.pool)
        buffer_append(&daemon->pool_line, &live->job.id, sizeof live->job.id);
    return live->job.pool != NULL;
}

/* Left in its queue, such a job would be given some other device instead. */
static void end_strays(struct daemon *daemon)
{
    struct allot_error err;

    daemon->may_have_stray_pins = false;
    DAEMON_FOREACH_JOB(live, daemon) {
        const struct job *job = &live->job;
        if (live->phase != PHASE_QUEUED || pools_check_pins(daemon, job->pool, &job->request.pins, &err) == 0)
            continue;

        /* An array must not end before its tasks. */
        if (arrays_running(job) == 0)
            lifecycle_end(live, ALLOT_FAILED, ALLOT_EXIT_FAILURE, err.message);
        else if (!job->cancelling && job->tasks.made < job->tasks.total)
            arrays_stop_making(live, err.message);
    }
}

struct live_job *pools_next(struct daemon *daemon)
{
    struct live_job *next = NULL;
    struct buffer rest = {0};

    if (daemon->may_have_stray_pins)
        end_strays(daemon);
    VECTOR_FOREACH(const uint64_t, id, &daemon->pool_line) {
        struct live_job *live = jobs_find(daemon, *id);

        if (!live || live->phase != PHASE_QUEUED)
            continue;
        if (!next && !live->ticket.absent && !jobs_awaited_pin(live))
            next = live;
        else
            buffer_append(&rest, id, sizeof *id);
    }
    buffer_clear(&daemon->pool_line);
    daemon->pool_line = rest;
    return next;
}

void pools_explain_wait(const struct live_job *live, struct buffer *text)
{
    const char *id = jobs_awaited_pin(live);
    const struct device *device = id ? machine_device(&live->daemon->machine, id) : NULL;

    if (!id)
        buffer_printf(text, live->ticket.absent ? "its client has not reconnected" : "it is about to start");
    else if (!device)
        buffer_printf(text, "%s has gone", id);
    else if (!device_in_service(device))
        buffer_printf(text, "%s is %s (%s)", device->name, device_state_name(device),
                      device_reason(device) ?: "");
    else
        buffer_printf(text, "%s is held by job %" PRIu64, device->name, device->holder);
}
