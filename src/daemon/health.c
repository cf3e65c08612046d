#include "daemon/health.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/callers.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"

/* A device that keeps coming and going must not make a job's record grow for ever. */
#define WARNING_MAX_BYTES 2048

void health_warn(struct live_job *live, const char *news)
{
    struct job *job = &live->job;
    if (job->state != ALLOT_RUNNING)
        return;
    if (job->warning && (strstr(job->warning, news) || strlen(job->warning) > WARNING_MAX_BYTES))
        return;

    auto_free char *earlier = job->warning;
    job->warning = must_format("%s%s%s", earlier ?: "", earlier ? "; " : "", news);
    jobs_touch(live);
    logs_append_line(&live->daemon->logs, job->id, news);
    callers_notify(live, news);
}

/* They are left running: they may have other devices, and work to save. */
static void tell_holders(struct daemon *daemon, const struct device *device, const char *event,
                         const char *cause)
{
    auto_free char *news = must_format("device %s %s: %s", device->name, event, cause);

    VECTOR_FOREACH(const struct holding, holding, &device->holdings)
        health_warn(jobs_find(daemon, holding->job_id), news);
}

void health_set(struct daemon *daemon, struct device *device, enum device_health health, const char *fault)
{
    device->health = health;
    if (!text_assign(&device->fault, fault) || health != HEALTH_FAULTY)
        return;

    log_line("device %s is offline: %s", device->name, fault);
    /* It may have been reset. */
    inventory_forget_bitstream(daemon, device);
    if (!device->is_fenced)
        tell_holders(daemon, device, "is offline", fault);
}

void health_set_drain(struct daemon *daemon, struct device *device, const char *reason)
{
    daemon->devices_unsaved |= text_assign(&device->drain_reason, reason) || device->is_fenced;
    daemon->should_schedule = true;
    device->is_fenced = false;
    device->failed_loads = 0;
}

void health_fence(struct daemon *daemon, struct device *device, const char *failure)
{
    if (device->is_fenced)
        return;

    health_set_drain(daemon, device, failure);
    device->is_fenced = daemon->devices_unsaved = true;
    log_line("device %s is fenced: %s", device->name, failure);
    inventory_forget_bitstream(daemon, device);
    tell_holders(daemon, device, "has failed", failure);
}
